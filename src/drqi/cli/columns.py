"""The options that say how a log is to be read."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from drqi.core.errors import InputError

if TYPE_CHECKING:
    from drqi.io.logs import LogStream

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="PART=NAME[,NAME]",
        help="The file's own name for a column, as in state=ward. Several names make a tuple, and "
        "none ignores the column. Repeatable.",
    ),
]
EndingsOption = Annotated[
    str | None,
    typer.Option(
        help="terminated or truncated: what an episode's last row means if no flag says so. "
        "Without ids, each row is then an episode, or the log is one trajectory."
    ),
]
AutoresetOption = Annotated[
    bool | None,
    typer.Option(help="Whether the row after each ending is a vector environment's filler."),
]


def open_log(params: Mapping[str, Any], *, tabular: bool = True) -> "LogStream":
    """The log of a command that has these options."""
    from drqi.io.logs import scan_log

    reading = {name: params[name] for name in ("endings", "autoreset")}
    return scan_log(params["log"], columns=parse(params["column"]), tabular=tabular, **reading)


def parse(options: list[str] | None) -> dict[str, list[str]]:
    """The `columns` argument of the readers.

    >>> parse(["state=x, y", "reward=pay", "step="])
    {'state': ['x', 'y'], 'reward': ['pay'], 'step': []}
    """
    columns: dict[str, list[str]] = {}
    for option in options or ():
        part, equals, names = option.partition("=")
        part = part.strip().lower().replace("-", "_")
        if not equals:
            raise InputError(f"--column takes PART=NAME, as in state=ward, not {option!r}")
        if part in columns:
            raise InputError(f"--column names {part} twice; for a tuple, write {part}=NAME,NAME")
        columns[part] = [name.strip() for name in names.split(",") if name.strip()]
    return columns
