"""One HTML page that holds every result, with its plots inside it."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

from drqi.io import outputs
from drqi.io.outputs import atomic_path
from drqi.proofs_checks.claim import MEANINGS, Plot, shown
from drqi.proofs_checks.registry import FORMAT_VERSION, Result

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em;
       color: #1c2128; background: #fff }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600 }
th, td { text-align: left; vertical-align: top; padding: .2em 1em .2em 0;
         border-bottom: 1px solid #d8dee4 }
section { border-top: 2px solid #d8dee4; margin-top: 2em; overflow-x: auto }
img { width: 34em; max-width: 100% }
b { white-space: nowrap }
.holds { color: #116329 } .fails { color: #b3261e }
.vacuous { color: #57606a } .order-only { color: #8a5a00 }
"""


def check_output(path: Path) -> None:
    outputs.check_replaceable(path, "a report of `drqi claims`", _is_report)


def _is_report(path: Path) -> bool:
    marks = (b'<meta name="format_version"', b"<title>drqi claims</title>")
    return all(mark in outputs.beginning(path) for mark in marks)


def write_report(results: Sequence[Result], quick: bool, path: Path) -> None:
    check_output(path)
    counts = Counter(result.finding.verdict for result in results)
    legend = [(_badge(name), str(counts[name]), escape(text)) for name, text in MEANINGS.items()]
    overview = [
        (_link(r.claim.id), _verdict(r), r.claim.method, escape(r.finding.summary)) for r in results
    ]
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="format_version" content="{FORMAT_VERSION}">
<title>drqi claims</title><style>{_STYLE}</style></head><body>
<h1>drqi claims: {"quick" if quick else "full"} run</h1>
<p>The paper is <i>Bridging Distributionally Robust Learning and Offline RL</i>, by Panaganti, Xu,
Kalathil and Ghavamzadeh. The slides are <i>Offline Reinforcement Learning: Towards Optimal Sample
Complexity and Distributional Robustness</i>, by Shi. H is 1/(1 - gamma).</p>
{_table("Verdicts", ("verdict", "claims", "meaning"), legend)}
{_table("Claims", ("claim", "verdict", "check", "finding"), overview)}
{"".join(map(_section, results))}
</body></html>
"""
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _section(result: Result) -> str:
    claim, finding = result.claim, result.finding
    parts = [
        f'<section id="{claim.id}"><h2>{claim.id}: {_verdict(result)}</h2>',
        f"<p>{escape(claim.statement)} ({escape(claim.source)})</p>",
        f"<p><b>Hypotheses:</b> {escape(claim.hypotheses)}</p>",
        f"<p><b>Found by {claim.method}:</b> {escape(finding.summary)}</p>",
    ]
    if finding.witness:
        rows = [(escape(name), escape(shown(value))) for name, value in finding.witness.items()]
        parts.append(_table("Witness", ("input", "value"), rows))
    if claim.repair:
        parts.append(f"<p><b>Repair:</b> {_link(claim.repair)}</p>")
    for table in finding.tables:
        cells = [[escape(shown(cell)) for cell in row] for row in table.rows]
        parts.append(_table(table.title, table.header, cells))
    return "\n".join([*parts, *map(_image, finding.plots), "</section>"])


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells of `rows` are HTML already."""
    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><caption>{escape(title)}</caption><tr>{head}</tr>\n{body}</table>"


def _link(claim_id: str) -> str:
    return f'<a href="#{claim_id}">{claim_id}</a>'


def _badge(verdict: str) -> str:
    return f'<b class="{verdict}">{verdict}</b>'


def _verdict(result: Result) -> str:
    note = "" if result.as_recorded else f" (recorded: {result.claim.recorded})"
    return _badge(result.finding.verdict) + note


def _image(plot: Plot) -> str:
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
    encoded = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{escape(plot.title)}" src="data:image/png;base64,{encoded}">'
