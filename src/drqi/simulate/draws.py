"""Draws from the rows of a sparse table of probabilities, one at a time or as counts."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from drqi.core.arrays import Floats, Ints

_BLOCK = 4096


class Lottery:
    """One distribution per CSR row. A draw is an index into `weights`, never one of weight 0."""

    def __init__(self, indptr: Ints, weights: Floats) -> None:
        self._entries = np.flatnonzero(weights > 0)
        self._bounds = np.searchsorted(self._entries, indptr)
        self._edges = np.concatenate(([0.0], np.cumsum(weights[self._entries])))
        # Indexing a memoryview gives plain numbers, several times faster than indexing an array.
        self._views = tuple(part.data for part in (self._entries, self._bounds, self._edges))

    @classmethod
    def dense(cls, rows: Floats) -> "Lottery":
        """From distributions along the last axis. A draw is an index into the flattened array."""
        return cls(np.arange(0, rows.size + 1, rows.shape[-1]), rows.ravel())

    def draw(self, row: int, uniform: float) -> int:
        entries, bounds, edges = self._views
        first, stop = bounds[row], bounds[row + 1]
        point = edges[first] + uniform * (edges[stop] - edges[first])
        return entries[bisect_right(edges, point, first + 1, stop) - 1]

    def draws(self, rows: Ints, uniforms: Floats) -> Ints:
        first, stop = self._bounds[rows], self._bounds[rows + 1]
        points = self._edges[first] + uniforms * (self._edges[stop] - self._edges[first])
        after = np.minimum(np.searchsorted(self._edges, points, "right"), stop)
        return np.asarray(self._entries[after - 1])


class Shares:
    """One distribution per CSR row, over whose entries a number of draws is split."""

    def __init__(self, indptr: Ints, weights: Floats) -> None:
        # From its last entry back, each row learns what share an entry has of those still to come.
        lengths, rest = np.diff(indptr), np.zeros(len(indptr) - 1)
        self._size = len(weights)
        self._places: list[tuple[Ints, Ints, Floats]] = []
        for place in reversed(range(int(lengths.max(initial=0)))):
            rows = np.flatnonzero(lengths > place)
            rows = rows[weights[indptr[rows] + place] > 0]
            entries = indptr[rows] + place
            rest[rows] += weights[entries]
            self._places.append((rows, entries, weights[entries] / rest[rows]))

    @classmethod
    def dense(cls, rows: Floats) -> "Shares":
        return cls(np.arange(0, rows.size + 1, rows.shape[-1]), rows.ravel())

    def split(self, totals: Ints, rng: np.random.Generator) -> Ints:
        """A multinomial count for each entry. One of weight 0 gets none, however many there are."""
        left, counts = np.array(totals), np.zeros(self._size, dtype=np.int64)
        for rows, entries, shares in reversed(self._places):
            counts[entries] = rng.binomial(left[rows], shares)
            left[rows] -= counts[entries]
        return counts


def multinomial(total: int, weights: Floats, rng: np.random.Generator) -> Ints:
    """NumPy gives what rounding leaves over to the last entry, so that must be a likely one."""
    order = np.argsort(weights, kind="stable")
    counts = np.empty(len(weights), dtype=np.int64)
    counts[order] = rng.multinomial(total, weights[order] / weights.sum())
    return counts


def uniforms(rng: np.random.Generator) -> Iterator[float]:
    """An endless stream of uniform numbers, drawn in blocks."""
    return chain.from_iterable(rng.random(_BLOCK).tolist() for _ in count())
