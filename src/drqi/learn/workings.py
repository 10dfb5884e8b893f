"""The tables behind a fit, so that users can find the stage at which their own code differs."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from drqi.confidence.sets import centres, radii_of
from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.labels import ByState, Index, Labels
from drqi.core.problem import Sets
from drqi.learn.condensing import Condensed

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class PairIndex:
    """Finds a pair's row, s * A + a, from its labels."""

    states: Condensed
    actions: Condensed
    declared: bool

    @property
    def spaces(self) -> tuple[Labels, Labels]:
        return self.states.declared, self.actions.declared

    @cached_property
    def _indices(self) -> list[ByState[int]]:
        spaces = (self.states, self.actions)
        return [ByState.over(Index(each.declared), each.places, -1) for each in spaces]

    def row(self, pair: tuple[Hashable, Hashable]) -> int:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise KeyError(pair)
        state, action = (index[label] for index, label in zip(self._indices, pair, strict=True))
        if state < 0 or action < 0:
            raise KeyError(pair)
        return state * len(self.actions.kept) + action

    def rows(self) -> Ints:
        """The row of each declared pair, (S, A)."""
        if not self.declared and any(list(each) != list(range(len(each))) for each in self.spaces):
            raise InputError("an array needs declared states and actions; use dict(...)")
        return np.add.outer(self.states.places * len(self.actions.kept), self.actions.places)


class ByPair(Mapping[tuple[Hashable, Hashable], Value], Generic[Value]):
    """A read-only mapping from (state, action). As an array, its first two axes are (S, A).

    >>> spaces = Condensed.whole(["a"]), Condensed.whole(["left", "right"])
    >>> q = ByPair(PairIndex(*spaces, True), np.array([0.5, 1.0]).take)
    >>> q["a", "right"], np.asarray(q).shape
    (1.0, (1, 2))
    """

    def __init__(self, pairs: PairIndex, of_rows: Callable[[Ints], Floats]) -> None:
        self._pairs, self._of_rows = pairs, of_rows

    def __getitem__(self, pair: tuple[Hashable, Hashable]) -> Value:
        entry = self._of_rows(np.array([self._pairs.row(pair)]))[0]
        found: Value = entry if entry.ndim else entry.item()
        return found

    def __iter__(self) -> Iterator[tuple[Hashable, Hashable]]:
        return product(*self._pairs.spaces)

    def __len__(self) -> int:
        return prod(map(len, self._pairs.spaces))

    def __repr__(self) -> str:
        return f"ByPair(<{len(self):,} pairs>)"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        rows = self._pairs.rows()
        table = self._of_rows(rows.ravel())
        return np.asarray(table.reshape(*rows.shape, *table.shape[1:]), dtype=dtype)


def q_by_pair(pairs: PairIndex, q: Floats) -> ByPair[float] | tuple[ByPair[float], ...]:
    if q.ndim == 2:
        return ByPair(pairs, q.take)
    return tuple(ByPair(pairs, step.take) for step in q)


def _centres(states: Condensed, sets: Sets, rows: Ints) -> Floats:
    return centres(sets, rows)[:, states.columns(sets.table.width - len(states.declared))]


def sets_by_pair(pairs: PairIndex, models: Sequence[Sets], horizon: int | None) -> tuple[Any, Any]:
    """The radii and the centres; with a horizon, by step."""
    radii = [ByPair[float](pairs, radii_of(sets).take) for sets in models]
    middles = [ByPair[Floats](pairs, partial(_centres, pairs.states, sets)) for sets in models]
    if horizon is None:
        return radii[0], middles[0]
    repeats = horizon // len(models)
    return tuple(radii * repeats), tuple(middles * repeats)
