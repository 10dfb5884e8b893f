"""Uncertainty sets with every outcome written out, so that no solver meets an implicit one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.balls import Ball
from drqi.core.errors import InputError
from drqi.core.problem import Sets

MAX_OUTCOMES = 20_000_000
EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class OutcomeRows:
    """Rows of outcomes, end to end. `sizes` and `radius` are per row, the other arrays per outcome.

    A row holds only the outcomes that its ball might use. Intervals alone read `lower` and `upper`.
    """

    ball: type[Ball]
    sizes: Ints
    radius: Floats
    columns: Ints
    centre: Floats
    lower: Floats
    upper: Floats
    metric: Floats | None = None
    constraints: Callable[[Any, Floats, float], Any] | None = None
    is_box: bool = False
    weights: Floats | None = None

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def rounding(self) -> float:
        """A bound on the relative error of a few operations on each outcome and then a `total`."""
        return 8 * EPS + 2 * int(self.sizes.max(initial=0)) * float(np.finfo(np.longdouble).eps)

    def spread(self, per_row: Floats) -> Floats:
        return np.repeat(per_row, self.sizes)

    def total(self, terms: Floats | Bools) -> Floats:
        return self._reduce(np.add, terms)

    def least(self, terms: Floats) -> Floats:
        return self._reduce(np.minimum, terms)

    def greatest(self, terms: Floats) -> Floats:
        return self._reduce(np.maximum, terms)

    def normalised(self, weights: Floats) -> Floats:
        return weights / self.spread(self.total(weights))

    def take(self, wanted: Bools) -> tuple["OutcomeRows", Bools]:
        """Some of the rows, and which outcomes are theirs."""
        kept = np.repeat(wanted, self.sizes)
        part = replace(self.keeping(kept), sizes=self.sizes[wanted], radius=self.radius[wanted])
        return part, kept

    def keeping(self, kept: Bools) -> "OutcomeRows":
        """The same rows with only some of their outcomes."""
        return replace(
            self,
            sizes=np.bincount(self.owners[kept], minlength=len(self.sizes)),
            columns=self.columns[kept],
            centre=self.centre[kept],
            lower=self.lower[kept],
            upper=self.upper[kept],
            weights=None if self.weights is None else self.weights[kept],
        )

    def _reduce(self, ufunc: np.ufunc, terms: Floats | Bools) -> Floats:
        """An empty row gives 0."""
        result, filled = np.zeros(len(self.sizes)), self.sizes > 0
        result[filled] = ufunc.reduceat(terms.astype(np.longdouble), self.starts[filled])
        return result


def written_out(sets: Sets, used: Bools) -> tuple[OutcomeRows, Ints]:
    """The `used` rows, the others being empty, and each outcome's entry in the table, or -1."""
    table = sets.table
    owners, columns, entries = _outcomes(sets, used)

    def read(listed: Floats | None, unlisted: Floats | None = None) -> Floats:
        return per_outcome(entries, owners, listed, unlisted)

    centre = read(table.weights) + (0 if sets.uniform is None else sets.uniform[owners])
    sizes = np.bincount(owners, minlength=table.n_rows)
    lower, upper = read(sets.lower), read(sets.upper, sets.unlisted_upper)
    rows = OutcomeRows(sets.ball, sizes, sets.radius, columns, centre, lower, upper, sets.metric)
    if isinstance(sets.weights, np.ndarray):
        rows = replace(rows, weights=sets.weights[columns])
    elif sets.weights is not None:
        rows = replace(rows, weights=read(sets.entry_weights()))
    if sets.upper is not None:
        rows, possible = replace(rows, is_box=True), upper > 0
    elif sets.constraints is not None:
        return replace(rows, constraints=sets.constraints), entries
    else:
        rows = replace(rows, centre=rows.normalised(centre))
        roams = (sets.radius[owners] > 0) | (sets.metric is not None)
        possible = (centre > 0) | (roams & sets.ball.leaves_support)
    return rows.keeping(possible), entries[possible]


def per_outcome(
    entries: Ints, owners: Ints, listed: Floats | Bools | None, unlisted: Floats | None = None
) -> Floats:
    """`listed` by entry of the table, and elsewhere `unlisted` by row. None stands for zeros."""
    result = np.zeros(len(entries)) if unlisted is None else unlisted[owners].astype(np.float64)
    result[entries >= 0] = 0 if listed is None else listed[entries[entries >= 0]]
    return result


def _outcomes(sets: Sets, used: Bools) -> tuple[Ints, Ints, Ints]:
    """The row, the column and the table entry of each outcome, sorted by row."""
    table = sets.table
    owners = np.repeat(np.arange(table.n_rows), np.diff(table.indptr))
    entries = np.flatnonzero(used[owners])
    owners, columns = owners[entries], table.columns[entries].astype(np.int64)
    if not sets.open or (not sets.ball.leaves_support and sets.uniform is None):
        return owners, columns, entries
    if table.n_rows * table.width > MAX_OUTCOMES:
        raise InputError(
            f"the reference writes out all {table.n_rows:,} x {table.width:,} outcomes, and its "
            f"limit is {MAX_OUTCOMES:,}: use the fast back end, or a ball on the nominal support"
        )
    unlisted = np.repeat(used[:, None], table.width, axis=1)
    unlisted[owners, columns] = False
    more_owners, more_columns = np.nonzero(unlisted)
    owners = np.concatenate((owners, more_owners))
    order = np.argsort(owners, kind="stable")
    entries = np.concatenate((entries, np.full(len(more_owners), -1)))
    return owners[order], np.concatenate((columns, more_columns))[order], entries[order]
