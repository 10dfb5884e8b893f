"""Logged transitions, held in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drqi.core import arrays, labels
from drqi.core.arrays import Bools, Floats, Ints, frozen
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.core.meaning.order import sort_keys
from drqi.core.meaning.settle import arrange, settle
from drqi.core.meaning.terms import Form, Meaning
from drqi.core.rows import Batches, Rows, Storage, in_batches, joined
from drqi.core.source import Source


class Log(Source):
    """One row per transition, in the order in which they happened.

    States and actions are labels: numbers, text or tuples (the rows of a 2-D array are tuples).
    terminated: the episode ended, so nothing follows; the next state may then be None.
    truncated: the recording stopped, although the episode could have gone on.
    episodes: an id per row, whose digits give the order of the episodes. Without ids, the two flags
        mark the episodes if every other row continues where the one before it ended.
    steps: the position in the episode, from 0, where the order of the rows does not give it.
    counts: how often each row occurred, for a table of counts.
    state_space, action_space: all states and actions, as a number or as labels, if known.
    endings, autoreset: as for `read_log`.

    >>> log = Log(["a", "b"], [0, 1], [0.0, 1.0], ["b", "a"])
    >>> log.state_space, len(log)
    (('a', 'b'), 2)
    """

    def __init__(
        self,
        states: Any,
        actions: Any,
        rewards: ArrayLike,
        next_states: Any,
        *,
        terminated: ArrayLike | None = None,
        truncated: ArrayLike | None = None,
        episodes: Any = None,
        steps: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        state_space: int | Iterable[Any] | None = None,
        action_space: int | Iterable[Any] | None = None,
        endings: str | None = None,
        autoreset: bool | None = None,
    ) -> None:
        paid = arrays.floats(rewards, "rewards").reshape(-1)
        size = len(paid)
        if not size:
            raise InputError("the log has no rows")
        columns: dict[str, NDArray[Any]] = {
            "row": np.arange(size),
            "reward": paid,
            "terminated": _flags(terminated, "terminated", size),
            "truncated": _flags(truncated, "truncated", size),
        }
        if counts is not None:
            columns["count"] = _naturals(counts, "counts", size)
            if not columns["count"].any():
                raise InputError("every count of the log is 0")
        if steps is not None:
            columns["step"] = _naturals(steps, "steps", size)
        self.declared = state_space is not None and action_space is not None
        self.state_space, (columns["state"], columns["next_state"]) = _encode(
            {"states": states, "next_states": next_states}, state_space, "state", size
        )
        self.action_space, (columns["action"],) = _encode(
            {"actions": actions}, action_space, "action", size
        )
        _require(columns["state"] >= 0, "state")
        _require(columns["action"] >= 0, "action")
        is_complete = (columns["next_state"] >= 0) | columns["terminated"]
        _require(is_complete, "next state, and is not terminated")
        if episodes is not None:
            ids, (codes,) = _encode({"episodes": episodes}, None, "episode", size)
            _require(codes >= 0, "episode")
            columns["serial"], columns["episode"] = (key[codes] for key in sort_keys(ids))
        flags = {"terminated": terminated, "truncated": truncated}
        parts = frozenset(columns) - {name for name, given in flags.items() if given is None}
        self.form = Form("the log", parts, self.state_space, _places, endings, autoreset)
        self.others = {}
        self._hold(Rows(columns))
        meaning = settle(arrange(in_batches(self._rows), self.form, Storage()), Storage())
        self.meaning = _listed(meaning, meaning.batches)

    @classmethod
    def of(cls, source: Source) -> "Log":
        """The transitions of any source, in memory and in their order."""
        log = cls.__new__(cls)
        log.state_space, log.action_space = source.state_space, source.action_space
        log.declared, log.form, log.others = source.declared, source.form, source.others
        log._hold(joined(source.batches()))
        log.meaning = _listed(source.meaning, in_batches(log._rows))
        return log

    def beginning(self, size: int | None, spaces: tuple[Labels, Labels] | None) -> "Log":
        """The first rows, in these spaces or else in those of their own labels."""
        rows = joined(self.batches()).take(slice(size))
        if self.meaning.order == "trajectories":
            closes = np.append(rows["opens"][1:], True)
            rows = rows.plus(truncated=rows["truncated"] | (closes & ~rows["terminated"]))
        reached = np.setdiff1d(np.append(rows["state"], rows["next_state"]), -1)
        states, actions = spaces or (
            tuple(self.state_space[at] for at in reached.tolist()),
            tuple(self.action_space[at] for at in np.unique(rows["action"]).tolist()),
        )
        index = np.append(labels.find(self.state_space, states), -1)
        rows = rows.plus(
            state=index[rows["state"]],
            next_state=index[rows["next_state"]],
            action=labels.find(self.action_space, actions)[rows["action"]],
        )
        form = replace(self.form, state_space=states)
        meaning = replace(self.meaning, batches=[rows], notes=(), as_written=None)
        return Log.of(Source(states, actions, bool(spaces), form, meaning, self.others))

    def _hold(self, rows: Rows) -> None:
        self._rows = rows
        self.state_indices: Ints = frozen(rows["state"].astype(np.int64, copy=False))
        self.action_indices: Ints = frozen(rows["action"].astype(np.int64, copy=False))
        self.next_indices: Ints = frozen(rows["next_state"].astype(np.int64, copy=False))
        self.rewards: Floats = frozen(rows["reward"])
        self.terminated: Bools = frozen(rows["terminated"])
        self.truncated: Bools = frozen(rows["truncated"])
        self.counts: Ints | None = frozen(rows["count"]) if "count" in self.form else None
        self.steps: Ints | None = frozen(rows["step"]) if "step" in self.form else None

    @property
    def states(self) -> NDArray[Any]:
        return labels.as_array(self.state_space)[self.state_indices]

    @property
    def actions(self) -> NDArray[Any]:
        return labels.as_array(self.action_space)[self.action_indices]

    @property
    def next_states(self) -> NDArray[Any]:
        missing = [None] if (self.next_indices < 0).any() else []
        return labels.as_array([*self.state_space, *missing])[self.next_indices]

    @cached_property
    def episodes(self) -> Ints | None:
        """Each row's episode as a number, or None where the log does not show them."""
        if not self.ordered or not (self.has_episodes or "episode" in self.form):
            return None
        settled = joined(self.batches())
        numbers = np.full(self._rows["row"].max() + 1, -1)
        numbers[settled["row"]] = np.cumsum(settled["opens"]) - 1
        return np.asarray(numbers[self._rows["row"]])


def _listed(meaning: Meaning, batches: Batches) -> Meaning:
    """With nothing left to compute or to read from a file."""
    as_written = None if meaning.as_written is None else list(meaning.as_written)
    return replace(meaning, batches=list(batches), as_written=as_written)


def _places(rows: Sequence[int]) -> list[str]:
    return [f"index {row}" for row in rows]


def _sized(column: NDArray[Any], name: str, size: int) -> NDArray[Any]:
    if len(column) != size:
        raise InputError(f"{name} has {len(column)} rows, but rewards has {size}")
    return column


def _flags(values: ArrayLike | None, name: str, size: int) -> Bools:
    if values is None:
        return np.zeros(size, dtype=np.bool_)
    return _sized(arrays.flags(values, name).reshape(-1), name, size)


def _naturals(values: ArrayLike, name: str, size: int) -> Ints:
    numbers = _sized(arrays.floats(values, name).reshape(-1), name, size)
    if ((numbers < 0) | (numbers % 1 != 0) | (numbers > 2**53)).any():
        raise InputError(f"{name} must be whole numbers from 0 to 2**53")
    return numbers.astype(np.int64)


def _require(present: Bools, what: str) -> None:
    if not present.all():
        raise InputError(f"row {int(present.argmin())} of the log has no {what}")


def _encode(
    columns: dict[str, Any], declared: int | Iterable[Any] | None, kind: str, size: int
) -> tuple[Labels, list[Ints]]:
    """The space that the columns share, and each column as indices into it; -1 where missing."""
    given = list(columns.values())
    space, encoded = _by_number(given, declared) or _by_text(given, declared, kind)
    return space, [frozen(_sized(c, name, size)) for name, c in zip(columns, encoded, strict=True)]


def _by_number(columns: list[Any], declared: Any) -> tuple[Labels, list[Ints]] | None:
    """A shortcut for arrays of integers, which may have millions of labels."""
    if not all(isinstance(c, np.ndarray) and c.ndim == 1 and c.dtype.kind == "i" for c in columns):
        return None
    numbers = np.concatenate(columns, dtype=np.int64)
    if declared is None:
        logged, numbers = np.unique(numbers, return_inverse=True)
        space: Labels = tuple(logged.tolist())
    elif isinstance(declared, int) and ((numbers >= 0) & (numbers < declared)).all():
        space = range(declared)
    else:
        return None
    return space, np.split(numbers, np.cumsum([len(column) for column in columns[:-1]], dtype=int))


def _by_text(columns: list[Any], declared: Any, kind: str) -> tuple[Labels, list[Ints]]:
    parts = [labels.coded(column) for column in columns]
    by_text = {str(label): label for found, _ in parts for label in found if label is not None}
    space: Labels = labels.in_order(by_text.values())
    if declared is not None:
        logged, space = space, labels.space(declared, f"{kind}_space")
        labels.indices(logged, space, f"{kind} in the log,")
    return space, [
        np.where([label is None for label in found], -1, labels.find(found, space))[codes]
        for found, codes in parts
    ]
