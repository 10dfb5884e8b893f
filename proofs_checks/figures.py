"""One look for every figure: the claims' plots, the experiments and the user's own curves."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from matplotlib import rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from scipy import special

from drqi.io import outputs
from drqi.io.results import header

VERSION = header("figure")["drqi_version"]
CONFIDENCE = 0.95
FORMATS = ("pdf", "png", "svg")
SAMPLES = "Number of transitions $N$"
LOSS = r"Suboptimality $V^* - V^{\hat\pi}$"

_DPI = 200
_MARK = "A figure by drqi"
# Okabe and Ito's colours, which readers with a colour deficiency can tell apart, and some more.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#777777", "#882255", "#999933", "#AA44FF", "#8C510A", "#88DD44"),
)
_MARKERS = "osD^v<>PX*hp"
_MOST_DECADES = 12


class Estimate(NamedTuple):
    """The mean over seeds, and the ends of its confidence interval."""

    mean: float
    low: float
    high: float


def estimate(samples: Sequence[float], limits: tuple[float, float]) -> Estimate:
    """The t interval, cut to the `limits` that no true mean can pass."""
    n, mean = len(samples), float(np.mean(samples))
    if n == 1:
        return Estimate(mean, mean, mean)
    margin = float(special.stdtrit(n - 1, (1 + CONFIDENCE) / 2) * np.std(samples, ddof=1) / n**0.5)
    return Estimate(mean, *np.clip([mean - margin, mean + margin], *limits).tolist())


def style(position: int) -> dict[str, Any]:
    """Hollow markers keep curves that coincide visible."""
    return {
        "color": _COLOURS[position % len(_COLOURS)],
        "marker": _MARKERS[position % len(_MARKERS)],
        "markersize": 5,
        "fillstyle": "none",
        "linewidth": 1.3,
    }


def literal(text: str) -> str:
    """A user's label, which Matplotlib would typeset if it had dollars, or hide if it began `_`."""
    escaped = text.replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def draw(axes: Axes, curve: Mapping[Any, Estimate], label: str, look: dict[str, Any]) -> None:
    x, (mean, low, high) = list(curve), np.transpose(list(curve.values()))
    axes.plot(x, mean, label=label, **look)
    axes.fill_between(x, low, high, color=look["color"], alpha=0.15, linewidth=0)


def level(axes: Axes, height: float, label: str) -> None:
    axes.axhline(height, color="#999999", linewidth=0.8, label=label, gid="level", zorder=1)


def bands_note(seeds: int) -> str:
    if seeds == 1:
        return "One seed."
    return f"Means of {seeds} seeds, with {CONFIDENCE:.0%} confidence bands."


def logarithmic(axes: Axes, which: str) -> None:
    """A logarithmic axis for what is drawn, with numbers on it however short it is.

    If a curve or a band touches 0, the axis is linear from there to its first power of ten.
    """
    axis: Axis = axes.xaxis if which == "x" else axes.yaxis
    columns = [np.asarray(line.get_xydata())[:, "xy".index(which)] for line in axes.get_lines()]
    if which == "x":  # A horizontal line has no place of its own along x.
        columns = [
            c for c, line in zip(columns, axes.get_lines(), strict=True) if not line.get_gid()
        ]
    ends = axes.dataLim.intervalx if which == "x" else axes.dataLim.intervaly  # With the bands.
    values = np.concatenate([np.maximum(ends, 0), *columns])
    values = values[np.isfinite(values)]
    positive = values[values > 0] if (values > 0).any() else np.ones(1)
    top = float(positive.max())
    bottom = max(float(positive.min()), top / 10**_MOST_DECADES if which == "y" else 0)
    set_scale = axes.set_xscale if which == "x" else axes.set_yscale
    set_limits = axes.set_xlim if which == "x" else axes.set_ylim
    margin = max(top / bottom, 2) ** 0.05
    if (values < bottom).any():
        first = 10.0 ** math.floor(math.log10(bottom))
        set_scale("symlog", linthresh=first, linscale=max(math.log10(top / first) / 12, 0.3))
        set_limits(-0.3 * first, max(top, 10 * first) * margin)
        step = math.ceil(max(math.log10(top / first), 1) / 8)
        powers = 10.0 ** np.arange(step - 1, math.log10(top / first) + 1.001, step)
        axis.set_major_locator(ticker.FixedLocator([0, *(first * powers)]))
        axis.set_minor_locator(ticker.NullLocator())
        return
    set_scale("log")
    set_limits(bottom / margin, top * margin)
    axis.set_minor_formatter(ticker.NullFormatter())
    if top / bottom < 100:
        few = ticker.MaxNLocator(5) if top / bottom < 10 else ticker.LogLocator(subs=(1, 2, 5))
        axis.set_major_locator(few)
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.6g}"))
        axis.set_minor_locator(ticker.NullLocator())


def sign(figure: Any, note: str = "") -> None:
    """The version, and how to read the figure, below everything else."""
    text = f"{note} drqi {VERSION}".strip()
    figure.supxlabel(text, x=0.99, ha="right", fontsize="x-small", color="#555555")


def write(figure: Figure, target: Path | IO[bytes], kind: str) -> None:
    """The same figure gives the same bytes. Its fonts are of a type that publishers accept."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind, {})
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": _MARK}):
        metadata = {"Creator": f"{_MARK} {VERSION}", **undated}
        figure.savefig(target, format=kind, dpi=_DPI, metadata=metadata)


def is_own(path: Path) -> bool:
    return _MARK.encode() in path.read_bytes()


def save(figure: Any, path: Path) -> None:
    with outputs.atomic_path(path) as draft:
        write(figure, draft, path.suffix[1:].lower())
