"""The options that commands share, and the library arguments that they stand for."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from drqi.core.errors import InputError

if TYPE_CHECKING:
    from drqi.io.logs import LogStream

LogFile = Annotated[
    Path, Argument(metavar="LOG", help="CSV, a workbook, Parquet, Feather, JSON Lines or Minari.")
]
Gamma = Annotated[float, Option(help="The discount, from 0 to 1.")]
RewardRange = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="The least and greatest reward that could ever occur."),
]
ReturnRange = Annotated[
    tuple[float, float] | None,
    Option(metavar="LOW HIGH", help="The same for the discounted return from any step on."),
]
Delta = Annotated[float, Option(help="The chance that the bounds may be wrong.")]
Horizon = Annotated[int | None, Option(help="Count only this many steps.")]
Stationary = Annotated[
    bool, Option("--stationary/--by-step", help="With a horizon: one model, or one per step.")
]
Sampling = Annotated[
    str, Option(help="adaptive, or independent if no outcome affected which pairs were logged.")
]
Stopping = Annotated[
    str,
    Option(help="planned, or any if logging may have been stopped because of what the log showed."),
]
Fallback = Annotated[
    str | None,
    Option(help="logged: act as the logged behaviour does wherever the policy makes no choice."),
]
States = Annotated[int | None, Option(metavar="S", help="The states are 0 to S - 1.")]
Actions = Annotated[int | None, Option(metavar="A", help="The actions are 0 to A - 1.")]
Allowed = Annotated[Path | None, Option(help="A table of allowed pairs: state, action.")]
Rewards = Annotated[Path | None, Option(help="Known expected rewards: state, action, reward.")]
Support = Annotated[Path | None, Option(help="All possible moves: state, action, next_state.")]
Start = Annotated[str | None, Option(metavar="STATE", help="The state in which episodes start.")]
StartFile = Annotated[Path | None, Option(help="The start distribution: state, probability.")]
Backend = Annotated[str, Option(help="fast or reference.")]
Tol = Annotated[float | None, Option(help="The solver's accuracy; 1e-8 by default.")]
Seed = Annotated[
    int | None, Option(help="For a random split; by default it is drawn and recorded.")
]
Assume = Annotated[
    list[str] | None,
    Option(metavar="CHECK", help="State the bound although this check refutes it. Repeatable."),
]
Column = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="PART=NAME[,NAME]",
        help="The file's own name for a column, as in state=ward. Several names make a tuple, and "
        "none ignores the column. Repeatable.",
    ),
]
Endings = Annotated[
    str | None,
    Option(
        help="terminated or truncated: what an episode's last row means if no flag says so. "
        "Without ids, each row is then an episode, or the log is one trajectory."
    ),
]
Autoreset = Annotated[
    bool | None, Option(help="Whether the row after each ending is a vector environment's filler.")
]
Encoding = Annotated[
    str | None, Option(help="That of the text tables, such as cp1252 or utf-16, if not UTF-8.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]

_COMMAND_ONLY = (
    *("log", "column", "endings", "autoreset", "encoding"),
    *("policy", "baseline", "output", "as_json", "start_file"),
)


def library_arguments(params: Mapping[str, Any]) -> dict[str, Any]:
    """A command's options as keyword arguments, with the files among them read."""
    from drqi.io import declared

    arguments = {name: value for name, value in params.items() if name not in _COMMAND_ONLY}
    if "assume" in arguments:
        arguments["assume"] = arguments["assume"] or ()
    readers = {
        "allowed": declared.read_allowed,
        "rewards": declared.read_rewards,
        "support": declared.read_support,
        "metric": declared.read_metric,
    }
    for name, read in readers.items():
        if params.get(name) is not None:
            arguments[name] = read(params[name], params.get("encoding"))
    if params["start_file"] is not None:
        if params["start"] is not None:
            raise InputError("give --start or --start-file, not both")
        arguments["start"] = declared.read_start(params["start_file"], params.get("encoding"))
    return arguments


def check_outputs(outputs: tuple[Path, ...], params: Mapping[str, Any]) -> None:
    """Refuse, before any work is done, to write over a file that the command reads."""
    from drqi.io.results import result_beside

    names = ("log", "policy", "baseline", "allowed", "rewards", "support", "metric", "features")
    inputs = [Path(params[name]) for name in (*names, "start_file") if params.get(name)]
    policies = [Path(params[name]) for name in ("policy", "baseline") if params.get(name)]
    inputs += filter(None, map(result_beside, policies))
    for output in outputs:
        if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
            raise InputError(f"the output would replace the input {output}")


def open_log(params: Mapping[str, Any], *, tabular: bool = True) -> "LogStream":
    """The log of a command that has these options."""
    from drqi.io.logs import scan_log

    reading = {name: params.get(name) for name in ("endings", "autoreset", "encoding")}
    return scan_log(
        params["log"], columns=column_names(params["column"]), tabular=tabular, **reading
    )


def column_names(options: list[str] | None) -> dict[str, list[str]]:
    """The `columns` argument of the readers. A name with a comma may be put in quotes.

    >>> column_names(['state=x, "y, m"', "reward=pay", "step="])
    {'state': ['x', 'y, m'], 'reward': ['pay'], 'step': []}
    """
    columns: dict[str, list[str]] = {}
    for option in options or ():
        part, equals, names = option.partition("=")
        part = part.strip().lower().replace("-", "_")
        if not equals:
            raise InputError(f"--column takes PART=NAME, as in state=ward, not {option!r}")
        if part in columns:
            raise InputError(f"--column names {part} twice; for a tuple, write {part}=NAME,NAME")
        (listed,) = csv.reader([" ".join(names.splitlines())], skipinitialspace=True)
        columns[part] = [name.strip() for name in listed if name.strip()]
    return columns
