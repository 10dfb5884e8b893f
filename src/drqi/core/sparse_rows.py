"""Sparse rows of outcomes: where each leads, how likely it is, what it pays, whether it ends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from drqi.core import arrays
from drqi.core.arrays import Bools, Columns, Csr, Floats, Ints, entry_rows


@dataclass(frozen=True, eq=False)
class SparseRows:
    """CSR rows, sorted by column. An entry of weight 0 only says what its transition would pay."""

    indptr: Ints
    columns: Columns
    weights: Floats
    width: int
    rewards: Floats | None = None
    ends: Bools | None = None

    @classmethod
    def of(cls, matrix: Csr) -> "SparseRows":
        indptr, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        return cls(indptr, columns, matrix.data, matrix.shape[1])

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def positive(self) -> "SparseRows":
        """This table without its entries of weight 0."""
        return self._pruned or self

    @cached_property
    def _pruned(self) -> "SparseRows | None":
        # None in place of itself: a cycle would keep a large table until the collector runs.
        return None if self.weights.all() else self.select(self.weights > 0)

    def keys(self) -> Ints:
        """Each entry's position in the flattened dense matrix."""
        return entry_rows(self.indptr) * self.width + self.columns

    def matrix(self) -> Csr:
        parts = (self.weights, self.columns, self.indptr)
        result: Csr = sparse.csr_array(parts, shape=(self.n_rows, self.width), copy=True)
        result.sum_duplicates()
        result.eliminate_zeros()
        return result

    def select(self, keep: Bools) -> "SparseRows":
        if keep.all():
            return self
        return self._take(np.flatnonzero(keep), entry_rows(self.indptr)[keep])

    def listing(self, keys: Ints, row_rewards: Floats | None = None) -> "SparseRows":
        """This table with an entry of weight 0 at each of `keys` that it lacks."""
        own = self.keys()
        lacking = keys[np.append(own, -1)[np.searchsorted(own, keys)] != keys]
        if (np.diff(lacking) <= 0).any():
            lacking = np.unique(lacking)
        rows, columns = np.divmod(lacking, self.width)
        if not len(rows):
            return self
        paid = np.zeros(len(rows)) if row_rewards is None else row_rewards[rows]
        joined = SparseRows(
            self.indptr,
            np.concatenate((self.columns, columns.astype(np.int32))),
            np.concatenate((self.weights, np.zeros(len(rows)))),
            self.width,
            None if self.rewards is None else np.concatenate((self.rewards, paid)),
            None if self.ends is None else np.concatenate((self.ends, np.zeros(len(rows), bool))),
        )
        all_keys = np.concatenate((own, lacking))
        order = np.argsort(all_keys, kind="stable")
        return joined._take(order, all_keys[order] // self.width)

    def covering(self, matrix: Csr, row_rewards: Floats | None = None) -> "SparseRows":
        """This table with an entry wherever `matrix` has one."""
        if self._matches(matrix):
            return self
        return self.listing(SparseRows.of(matrix).keys(), row_rewards)

    def read(self, matrix: Csr) -> Floats:
        """The value of `matrix` at each entry."""
        if self._matches(matrix):
            return matrix.data
        if not len(self.columns):
            return np.zeros(0)
        return np.asarray(matrix[entry_rows(self.indptr), self.columns], dtype=np.float64)

    def merged(self) -> "SparseRows":
        """One entry per next state and ending, paying the mean of the rewards it replaces."""
        keys = 2 * self.keys() + (0 if self.ends is None else self.ends)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) == len(keys):
            return self
        kept = self._take(first, entry_rows(self.indptr)[first])
        weights = np.bincount(group, self.weights).astype(np.float64)
        rewards = kept.rewards
        if self.rewards is not None and rewards is not None:
            # Averaging the differences keeps equal rewards exact.
            excess = np.bincount(group, self.weights * (self.rewards - rewards[group]))
            rewards = rewards + excess / np.where(weights > 0, weights, 1)
        return SparseRows(kept.indptr, kept.columns, weights, self.width, rewards, kept.ends)

    def _matches(self, matrix: Csr) -> bool:
        same_sizes = np.array_equal(self.indptr, matrix.indptr)
        return same_sizes and np.array_equal(self.columns, matrix.indices)

    def _take(self, entries: Ints, rows: Ints) -> "SparseRows":
        return SparseRows(
            arrays.row_pointers(rows, self.n_rows),
            self.columns[entries],
            self.weights[entries],
            self.width,
            None if self.rewards is None else self.rewards[entries],
            None if self.ends is None else self.ends[entries],
        )
