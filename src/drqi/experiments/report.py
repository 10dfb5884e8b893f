"""A sweep's outputs: every run as CSV, the settings as JSON, and the means as a figure."""

import csv
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from drqi.core.errors import choose
from drqi.experiments.experiment import Experiment, Results, Settings, describe
from drqi.io import outputs
from drqi.io.results import write_result
from drqi.proofs_checks import figures
from drqi.proofs_checks.figures import Estimate

_HEADER = ("panel", "method", "repeat", "seed", "variable", "x", "measure", "y")
_FIRST_DPI = 90
# What the figure calls a variable of the table, if not the same with a capital.
_AXES = {
    "rows": figures.SAMPLES,
    "states": "Number of states $S$",
    "loss": figures.LOSS,
    "robust loss": r"Robust suboptimality $V^{*,\sigma} - V^{\hat\pi,\sigma}$",
    "value - bound": r"$V^{\hat\pi}$ less its certified lower bound",
    "true value": r"True value $V^{\hat\pi}$",
    "lower bound": r"Certified lower bound on $V^{\hat\pi}$",
}

Curves = dict[str, dict[float, Estimate]]


def chosen(experiment: Experiment, names: Sequence[str]) -> list[str]:
    """The curves that these names mean: "drvi" is also "drvi, sigma 0.2"."""
    heads = {method: method.partition(",")[0] for method in experiment.labels}
    for name in names:
        choose(name, "--method", dict.fromkeys([*heads.values(), *heads]), repr)
    return [method for method, head in heads.items() if method in names or head in names]


def curves(
    experiment: Experiment, results: Results, panel: str, methods: Sequence[str] = ()
) -> Curves:
    """By method and then by x."""
    samples: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for point in (point for points in results.values() for point in points):
        if point.panel == panel and (not methods or point.method in methods):
            samples[point.method][point.x].append(point.y)
    limits = experiment.panels[panel].limits
    return {
        method: {x: figures.estimate(ys, limits) for x, ys in sorted(by_x.items())}
        for method, by_x in samples.items()
    }


def check_outputs(experiment: Experiment, output: Path) -> None:
    def is_picture(path: Path) -> bool:
        # The first release did not sign its figures, and is known by their size.
        return figures.is_own(path) or outputs.is_figure(path, [_inches(experiment)], _FIRST_DPI)

    def is_table(path: Path) -> bool:
        return outputs.beginning(path).startswith(",".join(_HEADER).encode() + b"\r\n")

    tests = (figures.is_own, is_picture, is_table, outputs.is_document("experiment"))
    for path, is_own in zip(_paths(experiment, output), tests, strict=True):
        outputs.check_replaceable(path, "an output of `drqi reproduce`", is_own)


def write(
    experiment: Experiment,
    settings: Settings,
    results: Results,
    output: Path,
    methods: Sequence[str] = (),
) -> list[Path]:
    """Write the four files, and return their paths. Only the figure leaves out other methods."""
    check_outputs(experiment, output)
    *pictures, table, record = paths = _paths(experiment, output)
    drawn = figure(experiment, settings, results, methods)
    for picture in pictures:
        figures.save(drawn, picture)
    with outputs.atomic_path(table) as draft:
        _write_rows(experiment, results, draft)
    write_result(describe(experiment, settings), record)
    return paths


def _paths(experiment: Experiment, output: Path) -> list[Path]:
    return [output / f"{experiment.name}.{suffix}" for suffix in ("pdf", "png", "csv", "json")]


def _grid(experiment: Experiment) -> tuple[int, int]:
    columns = experiment.panels_per_row
    return math.ceil(len(experiment.panels) / columns), columns


def _inches(experiment: Experiment) -> tuple[float, float]:
    rows, columns = _grid(experiment)
    return 4.4 * columns + 2.6, 3.4 * rows + 0.6


def _write_rows(experiment: Experiment, results: Results, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(_HEADER)
        for run, points in results.items():
            for name, method, x, y in points:
                panel = experiment.panels[name]
                measured = (panel.x_label, x, panel.y_label, y)
                writer.writerow((name, method, run.repeat, run.seed, *measured))


def figure(
    experiment: Experiment, settings: Settings, results: Results, methods: Sequence[str] = ()
) -> Figure:
    rows, columns = _grid(experiment)
    drawn = Figure(figsize=_inches(experiment), layout="constrained")
    # A method keeps its colour whichever others are shown.
    order = list(dict.fromkeys(point.method for points in results.values() for point in points))
    lines: dict[object, Line2D] = {}
    for position, (name, panel) in enumerate(experiment.panels.items(), 1):
        axes = drawn.add_subplot(rows, columns, position)
        for method, curve in curves(experiment, results, name, methods).items():
            look = figures.style(order.index(method))
            if method.startswith("("):  # A landmark, and no method.
                look |= {"color": "black", "markersize": 3, "linestyle": ":"}
            figures.draw(axes, curve, experiment.labels.get(method, method), look)
        for which, scale in (("x", panel.x_scale), ("y", panel.y_scale)):
            if scale == "log":
                figures.logarithmic(axes, which)
        x_label, y_label = (_AXES.get(n, n.capitalize()) for n in (panel.x_label, panel.y_label))
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_title(panel.title, fontsize="medium")
        axes.grid(alpha=0.3)
        lines |= {line.get_label(): line for line in axes.get_lines()}
    drawn.legend(handles=list(lines.values()), loc="outside right center", frameon=False)
    drawn.suptitle(experiment.title)
    figures.sign(drawn, figures.bands_note(settings["seeds"]))
    return drawn
