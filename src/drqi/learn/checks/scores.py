"""Outcomes, actions and starts as numbers in [0, 1], and the groups within which they are compared.

Everything here is indexed by the log's own spaces.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from drqi.core.arrays import Floats, Ints
from drqi.core.counts import ENDED, UNKNOWN, Counts
from drqi.core.rows import Rows

REWARD, ENDING, NEXT_STATE = "the reward", "whether the episode ends", "the next state"
Score: TypeAlias = tuple[str, Callable[[Rows], Floats]]

_MOST_GROUPS = 50_000
_MOST_KEYS_IN_A_TABLE = 2**22
_SWEEPS = 30


@dataclass(frozen=True, eq=False)
class Scoring:
    scores: list[Score]

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.scores]

    def __call__(self, rows: Rows) -> Floats:
        return np.stack([score(rows) for _, score in self.scores], axis=1, dtype=np.float64)


def of_outcomes(counted: Counts, values: Floats | None, *, with_rewards: bool) -> Scoring:
    """`values` says how good each state is; None if what follows a row does not matter."""
    scores: list[Score] = []
    low, width = counted.rewards.min(), np.ptp(counted.rewards)
    if with_rewards and width:
        scores.append((REWARD, lambda rows: (rows["reward"] - low) / width))
    if values is None:
        return Scoring(scores)
    has_ended = counted.next_states == ENDED
    if has_ended.any() and not has_ended.all():
        scores.append((ENDING, lambda rows: rows["terminated"]))
    # An unknown next state has no score. A few may borrow one without tipping any test.
    unknown = counted.counts[counted.next_states == UNKNOWN].sum()
    reached = np.unique(counted.next_states[counted.next_states >= 0])
    if len(reached) > 1 and unknown <= 0.1 * np.sqrt(counted.counts.sum()):
        for by_state in _varied(values, reached):
            table = np.append(by_state, by_state[reached].mean())
            scores.append((NEXT_STATE, _looked_up(table)))
    return Scoring(scores)


def _looked_up(table: Floats) -> Callable[[Rows], Floats]:
    """The last entry is for a row without a next state."""
    return lambda rows: table.take(np.where(rows["terminated"], -1, rows["next_state"]))


def of_starts(counted: Counts, values: Floats) -> Scoring:
    starts = np.flatnonzero(counted.starts if counted.starts is not None else [])
    return by_label("the state in which an episode starts", "state", _varied(values, starts))


def of_actions(counted: Counts) -> Scoring:
    taken = np.flatnonzero(counted.visits.any(axis=0))
    scoring = by_label("the action", "action", _varied(np.linspace(0, 1, counted.n_actions), taken))
    if len(taken) > 1:
        shares = counted.visits / np.maximum(counted.visits.max(axis=1, keepdims=True), 1)
        scoring.scores.append(("the action", lambda rows: shares[rows["state"], rows["action"]]))
    return scoring


def by_label(name: str, column: str, tables: list[Floats]) -> Scoring:
    def looked_up(table: Floats) -> Score:
        return name, lambda rows: table[rows[column]]

    return Scoring([looked_up(table) for table in tables])


def _varied(values: Floats, among: Ints) -> list[Floats]:
    """The values scaled to [0, 1], and arbitrary numbers, which tell equal values apart."""
    if len(among) < 2:
        return []
    arbitrary = np.zeros(len(values))
    arbitrary[among] = np.random.default_rng(0).permutation(len(among)) / (len(among) - 1)
    width = np.ptp(values[among])
    if len(among) == 2 or width <= 1e-9 * np.abs(values[among]).max():
        return [arbitrary]
    return [np.clip((values - values[among].min()) / width, 0, 1), arbitrary]


def logged_values(counted: Counts, gamma: float) -> Floats:
    """Roughly what each state is worth under the logged behaviour."""
    visits = np.maximum(counted.visits.sum(axis=1), 1)
    paid = np.bincount(counted.states, counted.rewards * counted.counts, counted.n_states) / visits
    going = counted.select(counted.next_states >= 0)
    shape = (counted.n_states, counted.n_states)
    entries = (going.counts / visits[going.states], (going.states, going.next_states))
    moves, values = sparse.csr_array(entries, shape), paid
    for _ in range(_SWEEPS):
        values = paid + gamma * (moves @ values)
    return np.asarray(values)


class Grouping:
    """Numbers the combinations of some columns, or the most frequent ones if there are too many.

    `sizes` has each column's number of values; `columns` has those of the counts, and `count`.
    """

    def __init__(self, sizes: Mapping[str, int], columns: Mapping[str, Ints]) -> None:
        self._sizes = sizes
        keys, inverse = np.unique(self._keys(columns), return_inverse=True)
        counts = np.bincount(inverse, columns["count"])
        self.repeats = int(counts.sum() - len(counts))
        self.warm_up = 0
        if len(keys) > _MOST_GROUPS:
            self.warm_up = int(np.partition(counts, -_MOST_GROUPS - 1)[-_MOST_GROUPS - 1])
        self._listed = keys[counts > self.warm_up]
        self.size = max(len(self._listed), 1)
        self._table = None
        if (span := int(np.prod(list(sizes.values()), dtype=np.float64))) <= _MOST_KEYS_IN_A_TABLE:
            self._table = np.full(span, -1)
            self._table[self._listed] = np.arange(len(self._listed))

    def __call__(self, rows: Rows) -> Ints:
        keys = self._keys(rows.columns)
        if self._table is not None:
            return self._table[keys]
        places = np.searchsorted(self._listed, keys)
        return np.where(np.append(self._listed, -1)[places] == keys, places, -1)

    def _keys(self, columns: Mapping[str, Ints]) -> Ints:
        keys = np.zeros(len(columns["state"]), dtype=np.int64)
        for name, size in self._sizes.items():
            keys = keys * size + columns[name]
        return keys


def grouping(counted: Counts, *names: str) -> Grouping:
    """By some of state and action, and by step if the counts are."""
    columns = {"state": counted.states, "action": counted.actions, "count": counted.counts}
    sizes = {"state": counted.n_states, "action": counted.n_actions}
    sizes = {name: sizes[name] for name in names}
    if counted.steps is not None:
        columns["step"], sizes["step"] = counted.steps, int(counted.steps.max()) + 1
    return Grouping(sizes, columns)
