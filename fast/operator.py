"""A problem's Bellman operator, with what it remembers from one sweep to the next."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.errors import SolverError
from drqi.core.problem import Problem
from drqi.core.sparse_rows import SparseRows
from drqi.fast import packing, threads
from drqi.fast.balls.ranks import cheapest_columns
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.layout import Field, Report, Scratch, SweepJob, read_only

_NO_FLOATS, _NO_INTS, _NO_SUMMARY = np.empty(0), np.empty(0, np.int64), np.empty((0, 0))
_GREEDY = read_only(None, np.float64)
# Kernels may pad a row, or add an atom of their own.
_PADDING = 8
# A vectorised loop turns scalar if two of its arrays lie within a few vectors of each other, and
# then sums in another order. This margin keeps results independent of where arrays are allocated.
_MARGIN = 64
# Sums over the columns, and the differences of values, must not overflow.
_LARGEST = 1e290


@dataclass(frozen=True, eq=False)
class Choice:
    """Nature's choice in `rows`, which a policy takes with `shares`. See `SweepJob.outcome`."""

    rows: Ints
    shares: Floats
    slots: Ints
    mass: Floats
    outcome: Ints
    dual: Floats


class Operator:
    """Sweeps of one problem. It belongs to one caller, and is not to be shared among threads.

    After a sweep, `q` is current in the rows that were evaluated, `state_error` bounds the error of
    each value, and `row_error` that of each evaluated Q. `actions` follows the greedy sweeps.
    With `explicit`, nature's choice is exact even where the centre has a uniform part. `slack`
    lets the next sweeps be less accurate, and say so in their errors.
    """

    def __init__(self, problem: Problem, *, explicit: bool = False) -> None:
        self.problem = problem = packing.simplified(problem, explicit)
        self.table = table = problem.sets.table
        self.kernel = packing.kernel_of(problem.sets)
        self._model = packing.model_of(problem, self.kernel)
        self.is_exact = self._model.is_exact
        self.q = np.full(table.n_rows, -np.inf)
        self.actions = np.zeros(problem.n_states, np.int64)
        self.state_error = self.row_error = self.slack = 0.0
        self.sweeps = self.rows_evaluated = 0
        self._reach, self._warm = np.zeros(table.n_rows), np.zeros((table.n_rows, 2))
        self._reached_from: Floats | None = None
        self._lengths = table.indptr[1:] - table.indptr[:-1]
        self._longest = int(self._lengths.max(initial=0))
        self._per_entry = 1 if problem.sets.metric is None else table.width
        work = table.indptr[:: problem.n_actions] * self._per_entry
        lanes = threads.thread_count(int(work[-1]))
        self._blocks = threads.blocks(work, lanes)
        self._scratch = [self._new_scratch() for _ in range(lanes)]

    def apply(
        self,
        values: Floats,
        policy: Floats | None = None,
        *,
        every: bool = False,
        choice: Choice | None = None,
    ) -> Floats:
        """T V. Rows that cannot matter are skipped, unless `every` Q is wanted."""
        if policy is not None:
            shares = read_only(policy.ravel(), np.float64)
            return self._sweep(values, shares, np.inf if every else 0, 0, choice)
        last, self._reached_from = self._reached_from, values
        if every or last is None:
            return self._sweep(values, _GREEDY, np.inf, 0, choice)
        changes = values - last
        rise = self._rise(changes)
        lag = rise - self.problem.gamma * changes.mean()
        return self._sweep(values, _GREEDY, rise, lag, choice)

    def blank_choice(self, policy: Floats | None) -> Choice:
        """Room for nature's choice in the rows of `policy`, or else of the last best actions."""
        if policy is None:
            rows = np.arange(0, len(self.q), self.problem.n_actions) + self.actions
            shares = np.ones(len(rows))
        else:
            rows = np.flatnonzero(policy)
            shares = policy.ravel()[rows]
        slots = np.zeros(len(self.q) + 1, np.int64)
        slots[rows + 1] = self._slots[rows]
        size = np.cumsum(slots, out=slots)[-1]
        outcome, dual = np.zeros(size, np.int64), np.zeros(len(self.q))
        return Choice(rows, shares, slots, np.zeros(size), outcome, dual)

    def choose(self, values: Floats, policy: Floats) -> tuple[Floats, Choice]:
        """T V under `policy`, and nature's choice in the rows to which the policy gives weight."""
        choice = self.blank_choice(policy)
        return self.apply(values, policy, choice=choice), choice

    def q_table(self) -> Floats:
        return self.q.reshape(self.problem.allowed.shape).copy()

    def row_errors(self) -> Floats:
        """A bound on the error of each Q, after a greedy sweep of every row."""
        # `reach` is Q plus an error of at least three of its roundings, rounded once more.
        return np.where(self.problem.allowed.ravel(), 1.5 * (self._reach - self.q), 0)

    def as_table(self, choice: Choice) -> SparseRows:
        """An explicit choice with one entry for each outcome that has mass."""
        table, entries, used = self.table, len(self.table.columns), choice.mass > 0
        rows = np.repeat(np.arange(table.n_rows), np.diff(choice.slots))[used]
        outcome, mass = choice.outcome[used], choice.mass[used]
        destinations = np.append(table.columns, np.arange(table.width, dtype=np.int32))
        order = np.lexsort((outcome, destinations[outcome], rows))
        rows, outcome, mass = rows[order], outcome[order], mass[order]
        first = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(outcome, prepend=-1))
        rows, outcome, mass = rows[first], outcome[first], np.add.reduceat(mass, first)
        listed, unlisted = outcome < entries, self.problem.unlisted_rewards
        rewards = ends = None
        if table.rewards is not None or unlisted is not None:
            rewards = np.zeros(len(rows)) if unlisted is None else unlisted[rows]
            rewards[listed] = 0 if table.rewards is None else table.rewards[outcome[listed]]
        if table.ends is not None:
            ends = listed & table.ends[np.where(listed, outcome, 0)]
        indptr = np.searchsorted(rows, np.arange(table.n_rows + 1))
        return SparseRows(indptr, destinations[outcome], mass, table.width, rewards, ends)

    @cached_property
    def _slots(self) -> Ints:
        """A row's choice has room for its entries and its receivers, or two of a sketch."""
        return np.asarray(self._lengths + np.maximum(packing.receivers(self.problem.sets), 2))

    @cached_property
    def leaks(self) -> bool:
        """Whether adding c to all values can add less than gamma c to some Q."""
        problem, ends = self.problem, self.table.ends
        clipped = problem.floor > -np.inf or problem.ceiling < np.inf
        return bool(clipped or len(problem.fixed_values) or (ends is not None and ends.any()))

    def _rise(self, changes: Floats) -> float:
        """The most that any Q has risen since the last greedy sweep."""
        change = float(changes.max())
        change = max(change, 0) if self.leaks else change
        return self.problem.gamma * change + 4 * ROUNDOFF * abs(change)

    def _sweep(
        self, values: Floats, shares: Floats, rise: float, lag: float, choice: Choice | None
    ) -> Floats:
        self.sweeps += 1
        field, result = self._field(values), np.empty(self.problem.n_states)
        record = (_NO_INTS, _NO_FLOATS, _NO_INTS, _NO_FLOATS)
        if choice is not None:
            record = (choice.slots, choice.mass, choice.outcome, choice.dual)
        state = (self.q, result, self.actions, self._reach, self._warm)
        job = SweepJob(shares, float(rise), float(lag), *state, *record)

        def run(block: int, lane: int) -> Report:
            first, last = self._blocks[block]
            return self.kernel.sweep(self._model, field, job, self._scratch[lane], first, last)

        state_errors, row_errors, rows = zip(
            *threads.in_lanes(run, len(self._blocks), len(self._scratch)), strict=True
        )
        self.state_error, self.row_error = float(max(state_errors)), float(max(row_errors))
        self.rows_evaluated += int(sum(rows))
        if not math.isfinite(self.row_error):
            raise SolverError("the values are too large for floating-point arithmetic")
        if self.problem.terminal_values is not None:
            return np.where(self.problem.acting, result, self.problem.terminal_values)
        return result

    def _field(self, values: Floats) -> Field:
        model, fixed = self._model, self.problem.fixed_values
        worth = np.concatenate((values, fixed)) if len(fixed) else values
        worth = np.multiply(worth, model.sign * self.problem.gamma, dtype=np.float64)
        cheapest = np.array([worth.argmin()])
        low, high = float(worth[cheapest[0]]), float(worth[worth.argmax()])
        if not max(-low, high) < _LARGEST:
            raise SolverError("the values are too large for floating-point arithmetic")
        by_outcome, summary = bool(len(model.ends) or len(model.unlisted_rewards)), _NO_SUMMARY
        if model.open and self.kernel.survey:
            cheapest, summary = self.kernel.survey(worth, self._longest, by_outcome)
        elif model.open and by_outcome:
            # One of the cheapest `longest` + 1 columns is unlisted in any row.
            cheapest = cheapest_columns(worth, self._longest + 1)
        if len(model.uniform) and self.kernel.summarise:
            summary = self.kernel.summarise(worth)
        mean = low if summary is _NO_SUMMARY else float(worth.mean())
        return Field(worth, low, high, mean, cheapest, summary, self.sweeps, self.slack)

    def _new_scratch(self) -> Scratch:
        atoms, memo = self._longest * self._per_entry, self.kernel.memo
        return Scratch(
            _set_apart(self._longest),
            _set_apart(atoms),
            _set_apart(atoms),
            np.empty(memo),
            np.zeros(max(memo[0], self.table.width), np.int64),
        )


def _set_apart(size: int) -> Floats:
    return np.zeros(size + _PADDING + 2 * _MARGIN)[_MARGIN:-_MARGIN]
