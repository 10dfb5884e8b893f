"""The s-rectangular Bellman operator, enclosed from both sides. See `splits` for the bounds."""

from dataclasses import replace

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.balls import Nominal
from drqi.core.problem import Problem, Sets
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.frozen import Chain
from drqi.fast.layout import Solved
from drqi.fast.operator import Choice, Operator
from drqi.fast.rectangular import cuts, levels, splits

_MOST_TURNS = 300
# A smaller budget moves no value by as much as rounding does, however it is divided.
_NEGLIGIBLE = 1e-67


class SharedOperator:
    """Sweeps of one problem with budgets, for the best policy or for a given one.

    After a sweep, both T V and what `policy` earns from V are within `error` of the result, and
    `radius` is nature's split, at which `by_pair` works. The next sweep starts from that split.
    `played` is the end of the enclosure that the policy earns against that split.
    """

    def __init__(self, problem: Problem, policy: Floats | None) -> None:
        assert problem.budgets is not None
        shape, sets = problem.allowed.shape, problem.sets
        self._problem, self._is_given = problem, policy is not None
        self._sign = -1.0 if problem.optimistic else 1.0
        paid = self._sign * problem.pair_rewards.reshape(shape)
        self._paid = np.where(problem.allowed, paid, -np.inf)
        self._most_paid = float(np.abs(paid).max(where=problem.allowed, initial=0))
        self.radius = np.zeros(shape)
        self.by_pair = Operator(replace(problem, sets=replace(sets, radius=self.radius.ravel())))
        centres = Sets(Nominal, sets.table.positive, sets.radius)
        self._centres = Operator(replace(problem, sets=centres, unlisted_rewards=None))
        playable = problem.allowed.astype(np.float64) if policy is None else policy
        self._choice = self.by_pair.blank_choice(playable)
        self.policy = np.zeros(shape) if policy is None else np.array(policy)
        self.error, self.sweeps = 0.0, 0
        self._chain: Chain | None = None
        self._values, self.played = np.zeros((2, shape[0]))
        self._slope_rounding = (2 * int(np.diff(sets.table.indptr).max()) + 16) * ROUNDOFF
        budgets = problem.budgets
        # With no budget or an unlimited one, there is nothing to divide.
        self._is_forced: Bools = problem.acting & ((budgets < _NEGLIGIBLE) | np.isinf(budgets))
        value, height, slope, doubt, floor, nominal = np.zeros((6, *shape))
        lower, upper = np.zeros((2, shape[0]))
        by_row = (self.radius, value, height, slope, doubt, floor, nominal, self.policy)
        self._split = splits.Split(budgets, *by_row, lower, upper, np.zeros(shape[0], np.bool_))

    def apply(self, values: Floats, slack: float = 0) -> Floats:
        """T V. A state's search may stop when its bounds are `slack` apart."""
        split, acting, n_actions = self._split, self._problem.acting, self._problem.n_actions
        self.sweeps += 1
        self._centres.apply(values, every=True)
        split.nominal[:] = self._centres.q.reshape(self.radius.shape)
        self._rounding = self._centres.row_error
        self._start_floors(values)
        if self._chain is not None and not self._is_given:
            self._foresee(self._chain, values - self._values)
        self._chain, self._values = None, values
        split.slope[:], split.lower[:] = 0, -np.inf
        np.logical_and(acting, ~self._is_forced, out=split.pending)
        self._start()
        if self._is_forced.any():
            self._settle_forced(values)
        shares = np.empty(n_actions)
        bundle = cuts.empty_bundle(split.pending & self._is_given, n_actions)
        for turn in range(_MOST_TURNS + 1):
            if not split.pending.any():
                break
            self._measure(values, np.flatnonzero((self.radius > 0) & split.pending[:, None]))
            enough, is_last = float(slack + 4 * self._rounding), turn == _MOST_TURNS
            if self._is_given:
                bundle = cuts.with_room(bundle, split.pending)
                cuts.cut(split, bundle, enough, is_last, shares)
            else:
                levels.level_off(split, enough, is_last, shares)
        lower, upper = np.where(acting, split.lower, 0), np.where(acting, split.upper, 0)
        middle = (lower + upper) / 2
        rounding = self._rounding + 2 * (n_actions + 2) * ROUNDOFF * np.abs(middle).max()
        self.error = float(np.abs(upper - lower).max() / 2 + rounding)
        self.played = self._as_values(upper if self._is_given else lower)
        return self._as_values(middle)

    def q_table(self, swept: Floats) -> Floats:
        """The Q of nature's reply, after the sweep that gave `swept`."""
        split = self._split
        if self._is_given:
            return np.where(self.policy > 0, self._sign * split.value, split.nominal)
        return np.minimum(split.nominal, swept[:, None])

    def chain(self) -> Chain:
        """Both players' last choices. The next sweep uses them to foresee its split."""
        rows = np.flatnonzero((self.policy > 0) & ((self.radius > 0) | self._is_forced[:, None]))
        choice = replace(self._choice, rows=rows, shares=self.policy.ravel()[rows])
        self._chain = Chain(self.by_pair, choice)
        return self._chain

    def _as_values(self, found: Floats) -> Floats:
        terminal, values = self._problem.terminal_values, self._sign * found
        return values if terminal is None else np.where(self._problem.acting, values, terminal)

    def _foresee(self, chain: Chain, change: Floats) -> None:
        """Take a turn along the last sweep's lines, moved as far as nature's choice moves them.

        That spares solving every row at a split that is out of date. It proves nothing.
        """
        split, rows, drifts = self._split, chain.rows, self._sign * chain.drifts(change)
        split.value.ravel()[rows] += drifts
        split.height.ravel()[rows] += drifts
        split.pending[:] = self._problem.acting & ~self._is_forced
        unknown = np.flatnonzero((self.radius > 0) & (self.policy * split.slope == 0))
        split.pending[unknown // self._problem.n_actions], split.lower[:] = False, -np.inf
        levels.level_off(split, 0.0, False, np.empty(self._problem.n_actions))

    def _start_floors(self, values: Floats) -> None:
        """Where all rows share their least target, no pass over them has to find it."""
        problem, floor = self._problem, self._split.floor
        sets, by_outcome = problem.sets, problem.unlisted_rewards is not None
        if not sets.open or by_outcome or sets.table.rewards is not None or self.by_pair.leaks:
            floor[:] = -np.inf
            return
        least = problem.gamma * float((self._sign * values).min())
        np.add(self._paid, least, out=floor)
        self._rounding = max(self._rounding, 3 * ROUNDOFF * (abs(least) + self._most_paid))

    def _start(self) -> None:
        """Split the budgets that have no split: by the policy, or all for the best centre."""
        split = self._split
        new = np.flatnonzero(split.pending & (np.einsum("sa->s", self.radius) == 0))
        if self._is_given:
            shares = (self.policy[new] > 0) / (self.policy[new] > 0).sum(axis=1, keepdims=True)
            self.radius[new] = shares * split.budget[new, None] * (1 - 4 * ROUNDOFF)
        else:
            self.radius[new, split.nominal[new].argmax(axis=1)] = split.budget[new]

    def _settle_forced(self, values: Floats) -> None:
        split, forced = self._split, self._is_forced
        played = (self.policy > 0 if self._is_given else self._problem.allowed) & forced[:, None]
        self.radius[forced] = split.budget[forced, None]
        split.value[played] = self._worst(values, np.flatnonzero(played), self._choice)
        if not self._is_given:
            best = np.where(played, split.value, -np.inf)[forced].argmax(axis=1)
            self.policy[forced] = best[:, None] == np.arange(played.shape[1])
        split.lower[forced] = split.upper[forced] = (self.policy * split.value)[forced].sum(axis=1)

    def _measure(self, values: Floats, rows: Ints) -> None:
        """Find the value of these rows at their radii, and a line below each."""
        split, radii, floors = self._split, self.radius.ravel(), self._split.floor.ravel()
        radius, new = radii[rows], rows[floors[rows] == -np.inf]
        if len(new):
            radii[new] = np.inf
            floors[new], radii[rows] = self._worst(values, new, None), radius
        value, floor = self._worst(values, rows, self._choice), floors[rows]
        paid = self._paid.ravel()[rows]
        found = Solved(radius, self._choice.dual[rows], value - paid, floor - paid)
        assert self.by_pair.kernel.slope is not None
        slope, inherited = self.by_pair.kernel.slope(found)
        # The floor is a line too, and takes the place of one that is all but flat, or vertical.
        has_line = (value - floor > self._rounding) & np.isfinite(slope)
        slope = np.where(has_line, np.maximum(slope, 0), 0)
        doubt = has_line * 2 * self._rounding * inherited + self._slope_rounding * slope
        height = np.where(has_line, value + np.maximum(slope - doubt, 0) * radius, floor)
        split.value.ravel()[rows] = value
        # A row on its floor keeps its last line, which tells how much it needs to stay there.
        renewed = np.flatnonzero(has_line | (split.slope.ravel()[rows] == 0))
        rows, doubt = rows[renewed], doubt[renewed]
        split.height.ravel()[rows], split.doubt.ravel()[rows] = height[renewed], doubt
        split.slope.ravel()[rows] = slope[renewed] + doubt

    def _worst(self, values: Floats, rows: Ints, choice: Choice | None) -> Floats:
        """The Q of these rows at their radii, with the sign that nature minimises."""
        wanted = np.zeros(self.radius.size)
        wanted[rows] = 1
        self.by_pair.apply(values, wanted, choice=choice)
        self._rounding = max(self._rounding, self.by_pair.row_error)
        return np.asarray(self._sign * self.by_pair.q[rows])
