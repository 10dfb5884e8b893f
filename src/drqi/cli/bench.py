"""`drqi bench`: run the benchmark cases, compare two runs, plot many."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from drqi.benchmarks import THRESHOLD, TOL
from drqi.cli.check import load_function
from drqi.cli.output import complain, print_table, say
from drqi.core.errors import InputError

if TYPE_CHECKING:
    from drqi.benchmarks.comparing import Change
    from drqi.benchmarks.runs import Run

command = Typer(
    help="Measure speed, and catch slowdowns and changed answers.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@command.command()
def run(
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Save the run as JSON.")
    ] = None,
    patterns: Annotated[
        list[str] | None,
        Option(
            "--case",
            metavar="TEXT",
            help="Only cases whose name contains TEXT, where * is any text. Repeatable.",
        ),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Only the small cases.")] = False,
    solver: Annotated[
        str | None,
        Option(metavar="MODULE:FUNCTION", help="Run your function(task) in place of drqi."),
    ] = None,
    tol: Annotated[
        float, Option(help="How far a solve's values may be from the exact ones.")
    ] = TOL,
    models: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Add the questions that FOLDER/answers.csv lists."),
    ] = None,
    only_list: Annotated[bool, Option("--list", help="Name the cases and stop.")] = False,
) -> None:
    """Time the cases. The exit status is 1 if one fails or gives a wrong answer."""
    from drqi.benchmarks import cases, runs

    function = None if solver is None else load_function(solver)
    chosen = cases.select(patterns or (), quick=quick, solver=function, tol=tol, models=models)
    if only_list:
        say("\n".join(case.name for case in chosen))
        return
    if output is not None:
        runs.check_output(output)
    result = runs.new_run(solver or runs.OWN_SOLVER)
    try:
        for number, case in enumerate(chosen, 1):
            complain(f"[{number}/{len(chosen)}] {case.name}: {cases.run_case(case, result)}")
    finally:  # An interrupted run keeps its finished cases.
        if output is not None and (result.records or result.failures):
            runs.write_run(result, output)
    if not result.records and not result.failures:
        raise InputError(f"{solver} returned None for every case, so nothing was measured")
    _print_run(result)
    if result.failures:
        raise Exit(1)


@command.command()
def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="The earlier run, or a baseline.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The later run.")],
    threshold: Annotated[
        float, Option(help="The factor beyond the noise that counts as slower.")
    ] = THRESHOLD,
) -> None:
    """Compare two runs. The exit status is 1 if a case is slower, changed, failed or declined."""
    from drqi.benchmarks import comparing, runs

    before, after = runs.read_run(old), runs.read_run(new)
    changes = comparing.compare(before, after, threshold)
    alarms = sum(change.is_alarm for change in changes)
    header = ("case", "old ms", "new ms", "change in ratio", "verdict", "detail")
    print_table(header, map(_change_row, changes))
    for note in comparing.caveats(before, after):
        say(note)
    say(f"{alarms} of {len(changes)} cases raise an alarm.")
    if alarms:
        raise Exit(1)


@command.command()
def plot(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A folder of saved runs.")],
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="A .png, .svg or .pdf file.")
    ] = Path("bench.png"),
) -> None:
    """Plot each case over time."""
    from drqi.benchmarks.plotting import plot_folder

    plot_folder(folder, output)
    complain(f"wrote {output}")


def _print_run(result: "Run") -> None:
    from drqi.benchmarks.runs import OWN_SOLVER
    from drqi.benchmarks.targets import HEADER, figure, target_rows

    rows = [
        (
            name,
            figure(1000 * record.seconds),
            figure(record.ratio),
            record.counts.get("sweeps", ""),
            "" if record.peak_bytes is None else figure(record.peak_bytes / 1e6),
            "\n".join(
                f"{figure(p.ratio)} {peer} ({p.setting})" for peer, p in record.peers.items()
            ),
        )
        for name, record in result.records.items()
    ]
    print_table(("case", "ms", "time / yardstick", "sweeps", "peak MB", "time / peer's"), rows)
    if result.solver == OWN_SOLVER and (targets := target_rows(result)):
        say()
        print_table(HEADER, targets)
    for name, reason in result.failures.items():
        say(f"FAILED {name}: {reason}")


def _change_row(change: "Change") -> tuple[str, ...]:
    from drqi.benchmarks.targets import figure

    old, new, figures = change.old, change.new, ["", "", ""]
    if old is not None and new is not None:
        times = (figure(1000 * record.seconds) for record in (old, new))
        figures = [*times, f"{new.ratio / old.ratio:.2f}x"]
    return (change.case, *figures, change.verdict, change.detail)
