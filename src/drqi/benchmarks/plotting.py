"""A folder of runs as a picture of each case over time."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drqi.benchmarks.runs import Run, read_run
from drqi.core.errors import InputError
from drqi.io import outputs

_COLUMNS = 3
_FORMATS = (".png", ".svg", ".pdf")
_MOST_LABELS = 6
_MOST_ROWS = 100
_DPI = 100


def plot_folder(folder: Path, output: Path) -> None:
    """A panel for each model or kind of case, and in it a line for each case and solver."""
    if output.suffix.lower() not in _FORMATS:
        raise InputError(f"{output} must end in one of {', '.join(_FORMATS)}")
    outputs.check_replaceable(output, "a picture of `drqi bench plot`", _is_own_picture)
    runs = sorted(map(read_run, folder.glob("*.json")), key=lambda run: run.time)
    panels = _panels(runs)
    if not panels:
        raise InputError(f"{folder} is not a folder that holds saved runs (*.json) with results")
    columns = min(_COLUMNS, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=_inches(rows, columns), layout="constrained")
    for place, (title, lines) in enumerate(panels.items(), 1):
        _draw(figure.add_subplot(rows, columns, place), title, lines)
    machines = len({tuple(run.machine.values()) for run in runs})
    mixed = f" ({machines} machines: ratios move with hardware)" if machines > 1 else ""
    figure.suptitle(f"Time / yardstick, relative to the first run{mixed}")
    with outputs.atomic_path(output) as draft:
        figure.savefig(draft, dpi=_DPI)


def _inches(rows: int, columns: int) -> tuple[float, float]:
    return 6.4 * columns, 3 * rows + 0.4


def _is_own_picture(path: Path) -> bool:
    sizes = [_inches(1, columns) for columns in range(1, _COLUMNS)]
    sizes += [_inches(rows, _COLUMNS) for rows in range(1, _MOST_ROWS + 1)]
    return outputs.is_figure(path, sizes, _DPI)


def _panels(runs: list[Run]) -> dict[str, dict[str, dict[Any, float]]]:
    panels: dict[str, dict[str, dict[Any, float]]] = defaultdict(lambda: defaultdict(dict))
    several = len({run.solver for run in runs}) > 1
    latest = {name: record.problem for run in runs for name, record in run.records.items()}
    for run in runs:
        for name, record in run.records.items():
            if record.problem == latest[name]:
                group, rest = _panel_and_line(name)
                label = f"{run.solver}: {rest}" if several else rest
                panels[group][label][run.time] = record.ratio
    return panels


def _panel_and_line(name: str) -> tuple[str, str]:
    if "::" in name:  # A test of the fixture goes with the others in its file.
        file, _, test = name.partition("::")
        return file, test
    *group, rest = name.split("/", 2 if name.startswith("solve/") else 1)
    return "/".join(group), rest


def _draw(axes: Axes, title: str, lines: dict[str, dict[Any, float]]) -> None:
    """The lines that moved most are named; the others are grey."""
    scaled = {
        label: [ratio / next(iter(points.values())) for ratio in points.values()]
        for label, points in lines.items()
    }
    named = sorted(scaled, key=lambda label: min(scaled[label]) / max(scaled[label]))[:_MOST_LABELS]
    for label in lines.keys() - named:
        axes.plot(list(lines[label]), scaled[label], ".-", color="0.8", zorder=1)
    handles = [axes.plot(list(lines[label]), scaled[label], "o-")[0] for label in named]
    legend = axes.legend(handles, named, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    for text in (*legend.get_texts(), axes.set_title(title)):
        text.set_parse_math(False)
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0.75), max(high, 1.25))
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    days = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(days)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(days))  # type: ignore[no-untyped-call]
