"""`drqi inspect`: look at a log before learning from it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from drqi.cli import options
from drqi.cli.output import complain, print_json, say

_COLUMNS_SHOWN = 30
_WITHOUT_EPISODES = {
    "trajectories": "Most rows follow from the one before, but nothing marks several episodes.",
    "unlinked": "Nothing shows that rows follow one another: they may be single, or shuffled.",
    "counts": "A table of counts has no order.",
}


def command(
    context: Context,
    log: Annotated[Path, Argument(metavar="LOG", help="The log: a file or a Minari folder.")],
    column: options.Column = None,
    endings: options.Endings = None,
    autoreset: options.Autoreset = None,
    encoding: options.Encoding = None,
    examples: Annotated[
        int, Option(min=0, metavar="N", help="How many rows or pairs of a kind to list.")
    ] = 5,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a log's coverage, its episodes and its suspicious rows."""
    from drqi.io.inspection import inspect

    report = inspect(options.open_log(context.params), examples)
    if as_json:
        print_json(report)
    else:
        sections = (_overview, _coverage, _episodes, _suspicious)
        say("\n\n".join("\n".join(section(report)) for section in sections))
        for question in report["questions"]:
            say(f"\nTo settle before a fit: {question}.")
    for warning in report["warnings"]:
        complain(f"warning: {warning}")


def _overview(report: dict[str, Any]) -> Iterator[str]:
    yield (
        "Transitions: {transitions:,}. States: {states:,}. Actions: {actions:,}. "
        "Distinct outcomes: {distinct_outcomes:,}.".format(**report)
    )
    yield "Rewards: {min:g} to {max:g}, mean {mean:.4g}.".format(**report["rewards"])
    parts = [
        part if names == [part] else f"{part} from {' and '.join(map(repr, names))}"
        for part, names in report["columns"].items()
    ]
    yield f"Columns: {', '.join(parts)}."
    if unused := report["unused_columns"]:
        more = f", and {len(unused) - _COLUMNS_SHOWN:,} more" if unused[_COLUMNS_SHOWN:] else ""
        yield f"Not used: {', '.join(map(repr, unused[:_COLUMNS_SHOWN]))}{more}."


def _coverage(report: dict[str, Any]) -> Iterator[str]:
    from drqi.io.inspection import FEW_VISITS

    coverage = report["coverage"]
    yield (
        "Coverage: {visited_pairs:,} of the {pairs:,} pairs in the {acting_states:,} states where "
        "the log acts.".format(**coverage)
    )
    yield "  Visits to those: {min:,} to {max:,}, median {median:,.0f}.".format(
        **coverage["visits"]
    )
    yield f"  Pairs with fewer than {FEW_VISITS} visits: {coverage['rare_pairs']:,}. Least visited:"
    for pair in coverage["least_visited"]:
        yield "    state {state!r}, action {action!r}: {visits:,}".format(**pair)
    if count := coverage["dead_ends"]["count"]:
        listed = [repr(state) for state in coverage["dead_ends"]["examples"]]
        if len(listed) < count:
            listed.append("...")
        yield f"  States reached, but never acted in: {count:,} ({', '.join(listed)})."
        yield "  They count at the worst value. If episodes end there, mark those rows terminated."


def _episodes(report: dict[str, Any]) -> Iterator[str]:
    episodes = report["episodes"]
    if episodes is None:
        yield f"Episodes: not known. {_WITHOUT_EPISODES[report['order']]}"
        return
    yield (
        "Episodes: {count:,} ({terminated:,} terminated, {truncated:,} truncated, {unmarked:,} "
        "without a flag).".format(**episodes)
    )
    if episodes["unmarked_are"]:
        yield "  Those without a flag are read as cut off. If they ended, use --endings terminated."
    if episodes["first_step"]:
        yield "  No row has step 0, so step 1 is read as an episode's first."
    yield "  Length: {min:,} to {max:,}, mean {mean:,.1f}.".format(**episodes["length"])
    yield f"  Start states: {episodes['start_states']:,}."


def _suspicious(report: dict[str, Any]) -> Iterator[str]:
    if not report["suspicious"]:
        is_checked = report["order"] == "trajectories"
        yield f"Suspicious rows: {'none' if is_checked else 'only trajectories can show any'}."
    for found in report["suspicious"]:
        yield "Suspicious rows ({kind}): {count:,}.".format(**found)
        for example in found["examples"]:
            yield "  {place}: {problem}".format(**example)
