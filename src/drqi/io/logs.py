"""Reading and writing logs of transitions.

A table is read once, batch by batch, in memory that need not grow with its length.
"""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from drqi.core import labels
from drqi.core.arrays import Ints
from drqi.core.errors import InputError
from drqi.core.labels import Coded, Labels
from drqi.core.log import Log
from drqi.core.meaning.settle import arrange, settle
from drqi.core.meaning.terms import Form
from drqi.core.rows import Rows, Storage, head, mapped
from drqi.core.source import Source
from drqi.io import lookalikes
from drqi.io.clocks import Clocks
from drqi.io.encoding import STEM, encode
from drqi.io.flags import Flags
from drqi.io.tables.database import Disk
from drqi.io.tables.headers import ColumnNames
from drqi.io.tables.table import Table, write_table
from drqi.io.tables.vocabulary import Vocabulary
from drqi.io.times import DAY_FIRST, MONTH_FIRST

_REQUIRED = ("state", "action", "reward")
_OPTIONAL = ("next_state", "terminated", "truncated", "episode", "step", "count")


class Reading(NamedTuple):
    """The options of `read_log`."""

    columns: ColumnNames | None
    endings: str | None
    autoreset: bool | None
    state_space: int | Iterable[Any] | None
    action_space: int | Iterable[Any] | None
    tabular: bool
    encoding: str | None


class LogStream(Source):
    """`columns` has the source's names for each part, and `rows_read` its number of rows."""

    def __init__(self, source: Any, reading: Reading, storage: Storage) -> None:
        columns, endings, autoreset, state_space, action_space, tabular, codec = reading
        table, chosen = _table(source, columns, codec), columns or {}
        flags = Flags(table, chosen)
        header = table.reader.header
        self.columns = flags.by_part() | {
            part: [header[at] for at in found]
            for part, found in table.parts.items()
            if part not in flags.names
        }
        unused = [at for at in table.unused if header[at] not in flags.names.values()]
        self.others = {header[at]: table.include(at) for at in unused}
        states, actions = Vocabulary("state"), Vocabulary("action")
        clocks = Clocks(table, chosen)
        written = storage.keep(
            encode(table, states, actions, flags, clocks, list(self.others.values()), tabular)
        )
        if STEM in next(iter(written)):
            self.others[",".join(self.columns["episode"])] = STEM
        self.rows_read = sum(map(len, written))
        known = table.reader.spaces or (None, None)
        state_space = known[0] if state_space is None else state_space
        action_space = known[1] if action_space is None else action_space
        self.declared = state_space is not None and action_space is not None
        self.state_space, state_indices = _space(states, state_space)
        self.action_space, action_indices = _space(actions, action_space)
        rules = flags.rules(written)
        time, clock = clocks.settled() or (None, None)

        def translated(rows: Rows) -> Rows:
            never = np.zeros(len(rows), dtype=np.bool_)
            found = {"terminated": never, "truncated": never}
            found |= {name: rule(rows) for name, rule in rules.items()}
            return rows.without(*flags.names, DAY_FIRST, MONTH_FIRST).plus(
                state=state_indices[rows["state"]],
                action=action_indices[rows["action"]],
                next_state=state_indices[rows["next_state"]],
                **found,
                **({"time": rows[time]} if time else {}),
            )

        parts = frozenset([*table.parts, *rules])
        places, copies = table.reader.places, table.reader.copies
        options = (endings, autoreset, copies, clock, "step" in chosen)
        self.form = Form(table.name, parts, self.state_space, places, *options)
        batches = mapped(translated, written)
        if "next_state" in table and "episode" not in table:
            _require_next_states(batches, self.form)
        self.arranged = arrange(batches, self.form, storage)
        if clock and self.arranged.is_timed:
            self.form = replace(self.form, parts=parts | {"time"})
            self.columns.setdefault("time", clock.name.split(","))
        meaning = settle(self.arranged, storage)
        first = head(batches)
        timed = self.columns.get("time", ())
        idle = {name: key for name, key in self.others.items() if name not in timed}
        doubts = list(lookalikes.questions(first, self.form, meaning, idle, chosen))
        doubts += flags.about_done(first, meaning.has_steps or meaning.order == "trajectories")
        self.meaning = replace(
            meaning,
            questions=(*flags.questions, *clocks.questions, *doubts, *meaning.questions),
            notes=(*meaning.notes, *states.doubts(), *actions.doubts()),
        )
        if not len(self):
            raise InputError(f"{table.name} holds no transition: every count is 0")


def _table(source: Any, columns: ColumnNames | None, codec: str | None) -> Table:
    # Unless it is mapped, a column named time is left to `Clocks`, since it may be a duration.
    optional = (*_OPTIONAL, "time") if columns and "time" in columns else _OPTIONAL
    table = Table(source, _REQUIRED, optional, columns=columns or {}, encoding=codec)
    if "next_state" in table:
        widths = [len(table.parts[part]) for part in ("state", "next_state")]
        if widths[0] != widths[1]:
            raise InputError("state has {} columns, but next_state has {}".format(*widths))
    return table


def _require_next_states(batches: Iterable[Rows], form: Form) -> None:
    for rows in batches:
        is_blank = (rows["next_state"] < 0) & ~rows.stops
        if is_blank.any() and form.endings != "terminated":
            raise InputError(
                f"{form.at(rows['row'][is_blank.argmax()])}: next_state has no value, and the row "
                "is not marked as terminated or truncated"
            )


def _space(vocabulary: Vocabulary, declared: int | Iterable[Any] | None) -> tuple[Labels, Ints]:
    if declared is None:
        space, indices = vocabulary.space()
    else:
        space = labels.space(declared, f"{vocabulary.kind}_space")
        found = labels.indices(vocabulary.labels, space, f"{vocabulary.kind} in the log,")
        indices = np.append(found, -1)
    return space, indices.astype(np.int32)


def read_log(
    source: Any,
    *,
    columns: ColumnNames | None = None,
    endings: str | None = None,
    autoreset: bool | None = None,
    state_space: int | Iterable[Any] | None = None,
    action_space: int | Iterable[Any] | None = None,
    tabular: bool = True,
    encoding: str | None = None,
) -> Log:
    """Read a table of logged transitions into memory.

    The columns are state, action and reward, and optionally next_state, terminated, truncated,
    episode, step, time and count. Where a table can be read in two ways, `fit` and `certify` raise
    an InputError that names the option which settles it.

    Args:
        source: A file, a data frame, a mapping of arrays, a replay buffer or a Minari dataset.
        columns: The source's own name for a column, several names for a tuple, or `[]` for none.
        endings: "terminated" if an episode that closes without a flag ended there, and "truncated"
            if the recording stopped. Without ids or flags, each row is then an episode, or the log
            is one trajectory.
        autoreset: Whether the row after each ending is a vector environment's filler, to be left
            out.
        state_space: All the states, or their number. By default, those that the source shows.
        action_space: The same for the actions.
        tabular: False lifts the limits on states and actions, for a method that works on features.
        encoding: That of a text file, such as "cp1252" or "utf-16", if it is not UTF-8.

    Examples:
        >>> rows = {"ward": ["a", "b"], "action": [0, 1], "reward": [0, 1], "terminated": [0, 1]}
        >>> read_log(rows, columns={"state": "ward"}).next_states.tolist()
        ['b', None]
    """
    reading = Reading(columns, endings, autoreset, state_space, action_space, tabular, encoding)
    return Log.of(LogStream(source, reading, Storage()))


def scan_log(
    source: Any,
    *,
    columns: ColumnNames | None = None,
    endings: str | None = None,
    autoreset: bool | None = None,
    state_space: int | Iterable[Any] | None = None,
    action_space: int | Iterable[Any] | None = None,
    tabular: bool = True,
    encoding: str | None = None,
) -> LogStream:
    """Open a log that may be larger than memory. The arguments are those of `read_log`.

    The result is for `fit` and `certify`, and its rows wait in a temporary file.

    Examples:
        >>> len(scan_log({"state": [0, 1], "action": [0, 0], "reward": [0, 1], "done": [0, 1]}))
        2
    """
    reading = Reading(columns, endings, autoreset, state_space, action_space, tabular, encoding)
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
