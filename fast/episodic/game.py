"""A model's rows as a game: nature's replies, and which outcomes it can cause or rule out.

Values are pairs of floats, and a target is taken as its difference from the row's own state. The
kernels' errors then shrink with those differences, which is what a long episode needs.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints, entry_rows, reduce_rows
from drqi.core.problem import Problem
from drqi.core.sparse_rows import SparseRows
from drqi.fast import packing
from drqi.fast.balls.exits import ROUNDED_RADIUS, total
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.episodic.listing import nth_unlisted, only_allowed, with_spares, within_reach
from drqi.fast.menus.menu import Discount
from drqi.fast.menus.solver import Unsolved
from drqi.fast.operator import Operator

# What rounding leaves of an outcome that nature has removed.
_DUST = 4 * ROUNDOFF
# An outcome of infinite value is first put this many ranges beyond the others, and then this many.
_DETERRENTS = (1.0, 1e4)
_UNDERFLOW = 1e-290


@dataclass(frozen=True, eq=False)
class Look:
    """One sweep. By row, Q - V is within `error` of `gain`, and `replies` attains it.

    By entry, the target less V is within `doubts` of `targets`.
    """

    gain: Floats
    error: Floats
    replies: SparseRows
    targets: Floats
    doubts: Floats


class Game:
    """The `table` lists each outcome with its whole reward, and nature uses no others.

    A row of an open set gets spare entries, for whichever unlisted columns nature likes best.
    `barred` marks the states of infinite value, and last an ending if that has one. Nature keeps
    away from them, and their values are passed as 0.
    """

    def __init__(self, problem: Problem, barred: Bools | None = None) -> None:
        problem = packing.simplified(problem, explicit=True)
        if problem.sets.open and problem.sets.weights is not None:
            # The best receiver need not be the cheapest.
            problem = replace(problem, sets=packing.closed(problem))
        self.problem = problem = only_allowed(problem)
        sets, table, self.sign = problem.sets, problem.sets.table, 1 - 2 * problem.optimistic
        self.barred = np.zeros(problem.n_states + 1, np.bool_) if barred is None else barred
        self.unlisted = problem.pair_rewards
        if problem.unlisted_rewards is not None:
            self.unlisted = problem.pair_rewards + problem.unlisted_rewards
        by_outcome = table.rewards is not None or problem.unlisted_rewards is not None
        self._sums_rewards = by_outcome and bool(problem.pair_rewards.any())
        paid = problem.pair_rewards[entry_rows(table.indptr)]
        paid = paid if table.rewards is None else paid + table.rewards
        ends = np.zeros(len(paid), np.bool_) if table.ends is None else table.ends
        self._listed = table = replace(table, rewards=paid, ends=ends)
        self._open = np.flatnonzero(problem.allowed if sets.open else [])
        if sets.metric is not None:
            keys = self._open[:, None] * table.width + np.arange(table.width)
            table, self._open = table.listing(keys.ravel(), self.unlisted), self._open[:0]
        # The row of each spare entry, and its place among that row's.
        self._open = self._open.repeat(packing.receivers(sets)[self._open])
        self._turns = np.arange(len(self._open)) - np.searchsorted(self._open, self._open)
        self.table = table = with_spares(table, self._open)
        self.sets = replace(sets, table=table, open=False)
        self.rows = entry_rows(table.indptr)
        self._states, self._seen = self.rows // problem.n_actions, np.zeros(len(self.rows))
        # The kernels see the targets as rewards, which `look` writes anew each time.
        shown = replace(self.sets, table=replace(table, rewards=self._seen, ends=None))
        unpaid = np.zeros(table.n_rows)
        self.operator = Operator(
            Problem(shown, problem.allowed, 0, unpaid, optimistic=self.sign < 0)
        )

    def look(self, values: Floats, discount: Discount, origins: Floats | None = None) -> Look:
        """Targets are measured from `origins`, by default the values of their own states."""
        table = self._listing(self.barred[:-1], *(self.sign * values.T))
        targets, doubts = self.targets(table, values, discount, origins)
        is_barred = self.barred[self.heads(table)]
        for deterrent in _DETERRENTS:
            self._seen[:] = self._deterring(targets, is_barred, deterrent)
            masses = self._replies()
            if not masses[is_barred].any():
                break
        else:
            raise Unsolved("nature can only just avoid the states of infinite value")
        gain = np.where(self.problem.allowed.ravel(), self.operator.q, 0)
        error = self.operator.row_errors() + self._greatest(doubts * ~is_barred) + _UNDERFLOW
        # This much more covers the rounding of a policy's mean.
        error += 2 * self.problem.n_actions * ROUNDOFF * np.abs(gain)
        return Look(gain, error, replace(table, weights=masses), targets, doubts)

    def targets(
        self, table: SparseRows, values: Floats, discount: Discount, origins: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Each entry's target less the value of its state, and a bound on its error."""
        assert table.rewards is not None
        heads, own = self.heads(table), (values if origins is None else origins)[self._states]
        there = np.vstack((values, np.zeros(2)))[heads]
        large, small = (there - own).T
        # Knuth's two-sum recovers the rounding of `large`, which matters if a reward cancels it.
        taken = large - there[:, 0]
        lost = (there[:, 0] - (large - taken)) - (own[:, 0] + taken)
        waiting = discount.leak * (discount.beyond - there[:, 0]) * (heads < table.width)
        terms = (table.rewards + large, lost, small, waiting)
        size = sum(map(np.abs, terms)) + np.abs(table.rewards) * self._sums_rewards
        return terms[0] + (lost + small) + waiting, 8 * ROUNDOFF * size

    def bound_on_q(self, values: Floats, side: int) -> Floats:
        """An upper bound (`side` 1) or a lower bound (-1) on Q, which is exact where Q is 0."""
        zeros, gamma = np.zeros((len(values), 2)), self.problem.gamma
        look = self.look(np.column_stack((values, zeros[:, 0])), Discount(gamma, 1 - gamma), zeros)
        beyond = side * look.gain + 2 * look.error
        beyond = np.where(self.is_level(look, side), np.minimum(beyond, 0), beyond)
        return side * beyond.reshape(self.problem.allowed.shape)

    def is_level(self, look: Look, side: int) -> Bools:
        """The rows in which no target need lie above V (`side` 1), or below it (-1).

        On a cycle without reward Q equals V, which no rounded sum can confirm. This compares single
        outcomes, and takes nature at its word: it avoids the others if it gains by that.
        """
        is_barred = self.barred[self.heads(look.replies)]
        is_beyond = side * look.targets + look.doubts > 0
        is_willing = side == self.sign
        return self._avoids(
            is_beyond | is_barred if is_willing else is_beyond & ~is_barred, is_willing
        )

    def keeps(self, inside: Bools, is_willing: bool, *, paying: bool | None = None) -> Bools:
        """The rows that can keep play `inside` if nature is willing, and otherwise must.

        The last of the marks is for an ending. `paying`, if given, is the mark of every outcome
        that has a reward, wherever it leads.
        """
        table = self._listing(inside[:-1] != is_willing)
        leaves = ~inside[self.heads(table)]
        if paying is not None:
            leaves = np.where(table.rewards != 0, not paying, leaves)
        return self._avoids(leaves, is_willing)

    @cached_property
    def possible(self) -> Bools:
        """Every entry that can get mass. Only a ball of the user's own may deny it to some."""
        sets, centre = self.sets, self.table.weights > 0
        if sets.upper is not None and sets.lower is not None:
            is_slack = total(sets, sets.lower) * (1 + ROUNDED_RADIUS) < 1
            return (sets.lower > 0) | ((sets.upper > 0) & is_slack[self.rows])
        if sets.constraints is not None:
            return np.ones_like(centre)
        if not self.operator.kernel.leaves:
            return centre
        moves = centre | (sets.radius > 0)[self.rows]
        return moves if sets.metric is None else within_reach(sets, moves)

    def _avoids(self, outcomes: Bools, is_willing: bool) -> Bools:
        if not is_willing:
            return np.asarray(total(self.sets, outcomes & self.possible) == 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            needed = self.operator.kernel.exit_distance(self.sets, outcomes)
        return needed <= self.sets.radius * (1 + ROUNDED_RADIUS)

    def _replies(self) -> Floats:
        operator, size = self.operator, len(self.rows)
        choice = operator.blank_choice(self.problem.allowed.astype(np.float64))
        operator.apply(np.zeros(self.problem.n_states), every=True, choice=choice)
        masses = np.bincount(choice.outcome, choice.mass, size)[:size]
        required = 0 if self.sets.lower is None else self.sets.lower
        is_centre = masses == self.table.weights
        return np.where((masses > _DUST) | is_centre, masses, required)

    def _deterring(self, targets: Floats, is_barred: Bools, deterrent: float) -> Floats:
        """The targets, with those that are barred made the dearest for nature."""
        if not is_barred.any():
            return targets
        dearest, cheapest = (
            side * self._greatest(np.where(is_barred, -np.inf, side * self.sign * targets))
            for side in (1, -1)
        )
        dearest, cheapest = np.where(np.isfinite(dearest), (dearest, cheapest), 0)
        spread = np.maximum(dearest - cheapest, 2.0**-20 * np.abs(dearest)) + 1e-190
        return np.where(is_barred, self.sign * (dearest + deterrent * spread)[self.rows], targets)

    def _greatest(self, by_entry: Floats) -> Floats:
        return reduce_rows(np.maximum, self.table.indptr, by_entry)

    def heads(self, table: SparseRows) -> Ints:
        assert table.ends is not None
        return np.where(table.ends, table.width, table.columns)

    def _listing(self, *keys: Floats | Bools) -> SparseRows:
        """The table, with each row's spares on its unlisted columns that are least by `keys`."""
        table, rows = self.table, self._open
        if not len(rows):
            return table
        assert table.rewards is not None
        assert table.ends is not None
        found = nth_unlisted(self._listed, np.lexsort(keys[::-1]), rows, self._turns)
        spares = table.indptr[rows + 1] - 1 - self._turns
        rows, spares, found = rows[found >= 0], spares[found >= 0], found[found >= 0]
        columns, rewards, ends = table.columns.copy(), table.rewards.copy(), table.ends.copy()
        columns[spares], rewards[spares], ends[spares] = found, self.unlisted[rows], False
        return replace(table, columns=columns, rewards=rewards, ends=ends)
