"""A sweep's outputs: every run as CSV, the settings as JSON, and the means as a figure."""

import csv
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy import special

from drqi.experiments.sweep import Experiment, Panel, Results, Settings, describe
from drqi.io import outputs
from drqi.io.results import write_result

_CONFIDENCE = 0.95
_MARKERS = "osD^v<>PX*hp"
_DPI = 90
_HEADER = ("panel", "method", "repeat", "seed", "variable", "x", "measure", "y")


class Estimate(NamedTuple):
    """The mean over seeds, and half the width of its t interval."""

    mean: float
    margin: float


Curves = dict[str, dict[float, Estimate]]


def estimate(samples: list[float]) -> Estimate:
    n = len(samples)
    if n == 1:
        return Estimate(samples[0], 0.0)
    quantile = special.stdtrit(n - 1, (1 + _CONFIDENCE) / 2)
    return Estimate(float(np.mean(samples)), float(quantile * np.std(samples, ddof=1) / n**0.5))


def curves(results: Results, panel: str) -> Curves:
    """By method and then by x."""
    samples: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for point in (point for points in results.values() for point in points):
        if point.panel == panel:
            samples[point.method][point.x].append(point.y)
    return {
        method: {x: estimate(ys) for x, ys in sorted(by_x.items())}
        for method, by_x in samples.items()
    }


def check_outputs(experiment: Experiment, output: Path) -> None:
    def is_picture(path: Path) -> bool:
        return outputs.is_figure(path, [_inches(experiment)], _DPI)

    def is_table(path: Path) -> bool:
        return outputs.beginning(path).startswith(",".join(_HEADER).encode() + b"\r\n")

    tests = (is_picture, is_table, outputs.is_document("experiment"))
    for path, is_own in zip(_paths(experiment, output), tests, strict=True):
        outputs.check_replaceable(path, "an output of `drqi reproduce`", is_own)


def write(experiment: Experiment, settings: Settings, results: Results, output: Path) -> list[Path]:
    """Write the three files, and return their paths."""
    check_outputs(experiment, output)
    paths = _paths(experiment, output)
    with outputs.atomic_path(paths[0]) as picture, outputs.atomic_path(paths[1]) as table:
        _figure(experiment, settings, results).savefig(picture, dpi=_DPI)
        _write_rows(experiment, results, table)
    write_result(describe(experiment, settings), paths[2])
    return paths


def _paths(experiment: Experiment, output: Path) -> list[Path]:
    return [output / f"{experiment.name}.{suffix}" for suffix in ("png", "csv", "json")]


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


def _figure(experiment: Experiment, settings: Settings, results: Results) -> Figure:
    rows, columns = _grid(experiment)
    figure = Figure(figsize=_inches(experiment), layout="constrained")
    shown = {name: curves(results, name) for name in experiment.panels}
    methods = dict.fromkeys(method for panel in shown.values() for method in panel)
    palette = colormaps["tab20"]
    styles = {
        # Every other colour of the palette is a pale twin, so those come last.
        method: {"color": palette(2 * i % 20 + i // 10), "marker": _MARKERS[i % len(_MARKERS)]}
        for i, method in enumerate(methods)
    }
    lines: dict[object, Line2D] = {}
    for position, (name, panel) in enumerate(experiment.panels.items(), 1):
        axes = figure.add_subplot(rows, columns, position)
        _draw(axes, panel, shown[name], styles)
        lines |= {line.get_label(): line for line in axes.get_lines()}
    figure.legend(handles=list(lines.values()), loc="outside right center", frameon=False)
    bands = f"means of {settings['seeds']} seeds, with {_CONFIDENCE:.0%} confidence bands"
    figure.suptitle(f"{experiment.title}: {bands}")
    return figure


def _draw(axes: Axes, panel: Panel, shown: Curves, styles: Mapping[str, dict[str, Any]]) -> None:
    for method, curve in shown.items():
        x, (mean, margin) = list(curve), np.transpose(list(curve.values()))
        # Hollow markers keep curves that coincide visible.
        axes.plot(x, mean, label=method, linewidth=1.2, fillstyle="none", **styles[method])
        colour = styles[method]["color"]
        axes.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xscale=panel.x_scale, yscale=panel.y_scale)
    axes.set_title(panel.title, fontsize="medium")
    axes.grid(alpha=0.3)
