"""One HTML page that holds every result, with its plots inside it."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from drqi.io import outputs
from drqi.proofs_checks import figures
from drqi.proofs_checks.claim import MEANINGS, ONE_SLIP, Plot, shown
from drqi.proofs_checks.registry import FORMAT_VERSION, ClaimResult

_MOST_MARKERS = 20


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
    templates.filters |= {"shown": shown, "pictures": _pictures}
    page = templates.get_template("report.html").render(
        results=results,
        quick=quick,
        meanings=MEANINGS,
        one_slip=ONE_SLIP,
        format_version=FORMAT_VERSION,
        version=figures.VERSION,
    )
    with outputs.atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def figure(plot: Plot, claim_id: str) -> Figure:
    drawn = Figure(figsize=(7.4, 3.8), layout="constrained")
    axes = drawn.subplots()
    for position, (name, (x, y)) in enumerate(plot.curves.items()):
        look = figures.style(position)
        if len(x) > _MOST_MARKERS:
            look["marker"] = None
        axes.plot(x, y, label=name, **look)
        if name in plot.bounds:
            look |= {"linestyle": "--", "marker": None}
            axes.plot(x, plot.bounds[name], label=f"{name}: the bound", **look)
    if plot.level:
        figures.level(axes, plot.level[1], plot.level[0])
    figures.logarithmic(axes, "x")
    figures.logarithmic(axes, "y")
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
    axes.set_title(plot.title, fontsize="medium", loc="left")
    axes.grid(alpha=0.3)
    drawn.legend(fontsize="small", frameon=False, loc="outside right center")
    figures.sign(drawn, f"Claim {claim_id}.")
    return drawn


def _pictures(plot: Plot, claim_id: str) -> dict[str, str]:
    """As PNG and as PDF, in Base64."""
    drawn, found = figure(plot, claim_id), {}
    for kind in ("png", "pdf"):
        figures.write(drawn, picture := io.BytesIO(), kind)
        found[kind] = base64.b64encode(picture.getvalue()).decode()
    return found
