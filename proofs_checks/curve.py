"""A finished learning curve: its numbers, its figure and its files."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from drqi.core.arrays import Floats
from drqi.core.errors import choose
from drqi.io import outputs
from drqi.proofs_checks.formulas import FORMULAS
from drqi.proofs_checks.setting import Setting

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = ("method", "size", "seed", "loss", "lower_bound")
_DASHES = ((0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))


@dataclass(frozen=True, eq=False)
class Curve:
    """What `learning_curve` measured.

    Attributes:
        table: An Arrow table with a row for each run of each method. Its columns are `method`,
            `size`, `seed`, `loss` and `lower_bound`, which is null where nothing is proved.
        sizes: The numbers of transitions, as they were given.
        bounds: For each theorem that was asked for, its bound on the loss at each size.
        setting: The inputs of those bounds, if there are any.
        optimum: The value of an optimal policy from the start.
        greatest_loss: No policy loses more, so a bound above it says nothing.
    """

    table: pa.Table
    sizes: tuple[int, ...]
    bounds: dict[str, Floats]
    setting: Setting | None
    optimum: float
    greatest_loss: float

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(self.table["method"].to_pylist()))

    def by_size(self, method: str, column: str = "loss") -> dict[int, list[float]]:
        """One method's numbers in a column, for each size that has any."""
        choose(method, "method", self.methods)
        found = defaultdict(list)
        for row in self.table.to_pylist():
            if row["method"] == method and row[column] is not None:
                found[row["size"]].append(row[column])
        return dict(sorted(found.items()))

    def certified(self, method: str) -> dict[int, float]:
        """By size, the optimum less the mean lower bound: the most loss that the bounds allow."""
        proved = self.by_size(method, "lower_bound")
        return {size: self.optimum - float(np.mean(each)) for size, each in proved.items()}

    def plot(self, ax: "Axes | None" = None, *, methods: Iterable[str] | None = None) -> "Axes":
        """Draw each method's loss, the loss that its lower bound certifies, and each theorem.

        Bands are 95% t intervals of the mean over seeds, cut to the possible losses.

        Args:
            ax: Matplotlib axes; by default those of a new pyplot figure.
            methods: The labels of the methods to show; by default all.
        """
        if ax is None:
            from matplotlib import pyplot

            return self._whole(pyplot.figure, methods)
        self._draw(ax, methods)
        ax.legend(fontsize="small")
        return ax

    def save(self, path: str | PathLike[str], *, methods: Iterable[str] | None = None) -> None:
        """Write the figure as PDF, PNG or SVG, or the table as CSV, by the ending of `path`.

        It replaces no file but drqi's own figure or table.
        """
        from matplotlib.figure import Figure

        from drqi.proofs_checks import figures

        file = Path(path)
        check_output(file)
        if file.suffix.lower() != ".csv":
            figures.save(self._whole(Figure, methods).figure, file)
            return
        at = {size: position for position, size in enumerate(self.sizes)}
        with outputs.atomic_path(file) as draft, draft.open("w", newline="", encoding="utf-8") as f:
            writer = csv.writer(f)
            writer.writerow([*self.table.column_names, *self.bounds])
            for row in self.table.to_pylist():
                bounds = [bound[at[row["size"]]] for bound in self.bounds.values()]
                writer.writerow([*(row | {"method": _as_text(row["method"])}).values(), *bounds])

    def _whole(self, new_figure: Callable[..., "Figure"], methods: Iterable[str] | None) -> "Axes":
        from drqi.proofs_checks import figures

        figure = new_figure(figsize=(7.4, 4), layout="constrained")
        self._draw(axes := figure.add_subplot(), methods)
        axes.legend(fontsize="small", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
        figures.sign(figure, figures.bands_note(len(set(self.table["seed"].to_pylist()))))
        return axes

    def _draw(self, axes: "Axes", methods: Iterable[str] | None) -> None:
        from drqi.proofs_checks import figures

        limits = (0, self.greatest_loss)
        for method in [methods] if isinstance(methods, str) else methods or self.methods:
            losses = {n: figures.estimate(each, limits) for n, each in self.by_size(method).items()}
            look, label = figures.style(self.methods.index(method)), figures.literal(method)
            figures.draw(axes, losses, label, look)
            if proved := self.certified(method):
                look |= {"linestyle": "--", "linewidth": 1, "markersize": 3}
                axes.plot(list(proved), list(proved.values()), label=f"{label}, certified", **look)
        order = np.argsort(self.sizes)
        for position, (name, bound) in enumerate(self.bounds.items()):
            look = {"color": "black", "linestyle": _DASHES[position % len(_DASHES)], "marker": "."}
            label = self._title(name) + ("" if np.isfinite(bound).any() else ": infinite")
            axes.plot(np.array(self.sizes)[order], bound[order], label=label, **look)
        figures.level(axes, self.greatest_loss, "Greatest possible loss")
        axes.set(xlabel=figures.SAMPLES, ylabel=figures.LOSS)
        figures.logarithmic(axes, "x")
        figures.logarithmic(axes, "y")
        axes.grid(alpha=0.3)

    def _title(self, bound: str) -> str:
        kind, _, rest = bound.partition("-")
        title = f"Rate of {bound}"
        if kind in ("theorem", "corollary"):
            title = f"{kind.title()} {rest.replace('-', ', ')}"
        if self.setting is not None and FORMULAS[bound].is_open:
            title += f" (c = {self.setting.constant:g})"
        return title


def check_output(path: Path) -> None:
    from drqi.proofs_checks import figures

    choose(path.suffix[1:].lower(), "the ending of the file's name", (*figures.FORMATS, "csv"))
    if path.suffix.lower() == ".csv":
        start = ",".join(COLUMNS).encode()
        outputs.check_replaceable(
            path, "the table of a curve", lambda file: outputs.beginning(file).startswith(start)
        )
    else:
        outputs.check_replaceable(path, "a figure that drqi drew", figures.is_own)


def _as_text(label: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{label}" if label.startswith(tuple("=+-@\t\r")) else label
