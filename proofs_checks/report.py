"""One HTML page that holds every result, with its plots inside it."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from drqi.io import outputs
from drqi.proofs_checks.claim import MEANINGS, Plot, shown
from drqi.proofs_checks.registry import FORMAT_VERSION, ClaimResult


def check_output(path: Path) -> None:
    outputs.check_replaceable(path, "a report of `drqi claims`", _is_report)


def _is_report(path: Path) -> bool:
    marks = (b'<meta name="format_version"', b"<title>drqi claims</title>")
    return all(mark in outputs.beginning(path) for mark in marks)


def write_report(results: Sequence[ClaimResult], quick: bool, path: Path) -> None:
    check_output(path)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("drqi.proofs_checks", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"shown": shown, "png": _png}
    page = templates.get_template("report.html").render(
        results=results, quick=quick, meanings=MEANINGS, format_version=FORMAT_VERSION
    )
    with outputs.atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _png(plot: Plot) -> str:
    """The picture, in Base64."""
    figure = Figure(figsize=(6, 3.8))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.14, top=0.91)
    axes = figure.subplots()
    for name, (x, y) in plot.curves.items():
        (line,) = axes.plot(x, y, marker="o" if len(x) < 20 else None, markersize=4, label=name)
        if name in plot.bounds:
            axes.plot(x, plot.bounds[name], color=line.get_color(), linestyle="--")
    if plot.level:
        axes.axhline(plot.level[1], color="black", linestyle=":", label=plot.level[0])
    axes.set_xscale("log")
    axes.set_yscale("log", nonpositive="mask")
    axes.minorticks_off()
    axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
    axes.legend(fontsize="small")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120, metadata={"Software": None})
    return base64.b64encode(picture.getvalue()).decode()
