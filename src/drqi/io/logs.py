"""Reading and writing logs of transitions."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from drqi.core.labels import Coded
from drqi.core.log import Log
from drqi.core.rows import Memory
from drqi.io.headers import ColumnNames
from drqi.io.spool import Disk
from drqi.io.streams import LogStream, Reading
from drqi.io.tables import write_table


def read_log(
    source: Any,
    *,
    columns: ColumnNames | None = None,
    endings: str | None = None,
    autoreset: bool | None = None,
    state_space: int | Iterable[Any] | None = None,
    action_space: int | Iterable[Any] | None = None,
    tabular: bool = True,
) -> Log:
    """A log in memory, from a file, a data frame, a mapping of arrays or a library's buffer.

    The columns are state, action and reward, and optionally next_state, terminated, truncated,
    episode, step, time and count. Where a table can be read in two ways, `fit` and `certify` raise
    an InputError that names the option which settles it:

    columns: the source's own name for a column, several names for a tuple, or [] for none.
    endings: "terminated" if an episode that closes without a flag ended there, and "truncated" if
        the recording stopped. Without ids or flags, each row is then an episode, or the log is one
        trajectory.
    autoreset: whether the row after each ending is a vector environment's filler, to be left out.

    `tabular=False` lifts the limits on states and actions, for a method that works on features.

    >>> rows = {"ward": ["a", "b"], "action": [0, 1], "reward": [0, 1], "terminated": [0, 1]}
    >>> read_log(rows, columns={"state": "ward"}).next_states.tolist()
    ['b', None]
    """
    reading = Reading(columns, endings, autoreset, state_space, action_space, tabular)
    return Log.of(LogStream(source, reading, Memory()))


def scan_log(
    source: Any,
    *,
    columns: ColumnNames | None = None,
    endings: str | None = None,
    autoreset: bool | None = None,
    state_space: int | Iterable[Any] | None = None,
    action_space: int | Iterable[Any] | None = None,
    tabular: bool = True,
) -> LogStream:
    """Like `read_log`, for `fit` and `certify` on a log that may be larger than memory."""
    reading = Reading(columns, endings, autoreset, state_space, action_space, tabular)
    return LogStream(source, reading, Disk())


def write_log(log: Log, path: str | PathLike[str]) -> None:
    """Write CSV, or TSV, Parquet or JSON Lines if the suffix says so."""
    columns = {
        "episode": log.episodes,
        "step": log.steps,
        "state": Coded(log.state_space, log.state_indices),
        "action": Coded(log.action_space, log.action_indices),
        "reward": log.rewards,
        "next_state": Coded([*log.state_space, None], log.next_indices),
        "terminated": log.terminated if log.meaning.may_end else None,
        "truncated": log.truncated,
        "count": log.counts,
    }
    write_table({name: column for name, column in columns.items() if column is not None}, path)
