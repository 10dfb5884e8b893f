"""The fixed point of a discounted problem, with a proved bound on its error.

The bound comes from one sweep alone. With d = T V - V, the fixed point lies between
T V + min d gamma / (1 - gamma) and T V + max d gamma / (1 - gamma), where 0 counts among the d if
the problem leaks. So V may come from anywhere: from sweeps and linear steps while those converge
quickly, and otherwise from policy iteration for both players. If that stops improving the bound,
plain sweeps resume from the best point, for twice as long each time.
"""

import math
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.errors import SolverError
from drqi.core.problem import FixedPoint, Problem
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.frozen import Chain
from drqi.fast.operator import Choice, Operator
from drqi.fast.progress import Progress

_DEFAULT_TOLERANCE = 1e-8
_MOST_SWEEPS = 1_000_000
# Sweeps are slow if each keeps more than this share of the residual, and many are still to come.
_SLOW, _MANY = 0.6, 10
# Linear steps begin when fewer states than this share change their action; so many may follow.
_UNSETTLED, _MOST_STEPS = 0.1, 30
# Policy iteration is given this many rounds to improve the bound, and nature this many replies.
_PATIENCE, _REPLIES = 12, 8


class _Estimate(NamedTuple):
    """The fixed point is within `moving` + `rounding` of `values` + `shift`."""

    values: Floats
    actions: Ints
    shift: float
    moving: float
    rounding: float

    @property
    def bound(self) -> float:
        return self.moving + self.rounding


def fixed_point(problem: Problem, policy: Floats | None, tol: float | None) -> FixedPoint:
    return _Solver(problem, policy, tol).run()


class _Solver:
    def __init__(self, problem: Problem, policy: Floats | None, tol: float | None) -> None:
        self._operator, self._policy, self._tol = Operator(problem), policy, tol
        self._goal, self._gamma = tol or _DEFAULT_TOLERANCE, float(problem.gamma)
        usable = problem.allowed if policy is None else problem.allowed & (policy > 0)
        # Reducing along a short axis is slow, and seldom needed.
        self._acting = np.full(len(usable), True if usable.all() else usable.any(axis=1))
        self._leaks = self._operator.leaks or not self._acting.all()
        self._progress = Progress()

    def run(self) -> FixedPoint:
        best = self._judge(np.zeros(len(self._acting)))
        stretch = 4 * _PATIENCE
        best = self._while_quick(best)
        while not self._is_done(best):
            before = best.bound
            best = self._plainly(self._by_policies(best), stretch)
            # In exact arithmetic such a stretch would have divided the bound by 7.
            if stretch * (1 - self._gamma) > 2 and best.bound > 0.9 * before:
                break
            stretch *= 2
        if self._tol is not None and best.bound > self._tol:
            raise SolverError(f"rounding permits an error of {best.bound:g}, not {self._tol:g}")
        actions = best.actions if self._policy is None else self._policy.argmax(axis=1)
        work = (self._operator.sweeps, self._operator.rows_evaluated)
        values = best.values + best.shift
        return FixedPoint(values, np.where(self._acting, actions, -1), best.bound, *work)

    def _while_quick(self, best: _Estimate) -> _Estimate:
        """Sweeps and, once the policy has nearly settled, cheap linear steps between them."""
        values, slow, records, chain = best.values, 0, False, None
        while not self._is_done(best) and slow < 2:
            choice = self._operator.blank_choice(self._policy) if records else None
            latest = self._judge(values, choice)
            if latest.bound >= best.bound or self._is_done(latest):
                return min(best, latest, key=lambda estimate: estimate.bound)
            rate = latest.bound / best.bound
            slow = slow + 1 if rate > _SLOW and latest.bound * rate**_MANY > self._goal else 0
            is_settled = np.mean(latest.actions != best.actions) < _UNSETTLED
            # A chain serves twice, and only where it can save several sweeps.
            records = is_settled and not records and latest.bound * rate**2 > self._goal
            chain = chain if choice is None else Chain(self._operator, choice)
            ahead = latest.values if chain is None else self._ahead(chain, latest, values)
            if ahead is None:
                return latest
            best, values = latest, ahead
        return best

    def _ahead(self, chain: Chain, swept: _Estimate, before: Floats) -> Floats | None:
        """Where further sweeps would lead if no choice changed; None if they are slow too."""
        values, change = swept.values.copy(), swept.values - before
        change -= 0 if self._leaks else change.mean()
        # As in Newton's method, the error that the choices leave falls with the square.
        relative = float(np.ptp(change) / (np.ptp(values) or 1))
        enough = max(swept.moving * min(relative, 0.1), 0.25 * self._goal)
        for _ in range(_MOST_STEPS):
            change = chain.step(change)
            values += change
            if self._extrapolate(change)[1] <= enough:
                return values
        return None

    def _by_policies(self, best: _Estimate) -> _Estimate:
        latest, idle = best, 0
        while not self._is_done(best) and idle < _PATIENCE:
            latest = self._judge(self._evaluated(latest))
            idle = 0 if latest.bound < self._gamma * best.bound else idle + 1
            best = latest if latest.bound < best.bound else best
        return best

    def _plainly(self, best: _Estimate, sweeps: int) -> _Estimate:
        latest = best
        for _ in range(sweeps):
            if self._is_done(best):
                break
            latest = self._judge(latest.values)
            best = latest if latest.bound < best.bound else best
        return best

    def _evaluated(self, estimate: _Estimate) -> Floats:
        """Roughly the robust values of the estimate's policy, by policy iteration for nature."""
        operator, policy, values = self._operator, self._policy, estimate.values
        if policy is None:
            policy = np.zeros(operator.problem.allowed.shape)
            policy[np.arange(len(values)), estimate.actions] = self._acting
        enough = max(0.05 * estimate.moving, 0.25 * self._goal, 0.25 * estimate.rounding)
        for reply in range(_REPLIES):
            swept, choice = operator.choose(values, policy)
            residual = swept - values
            shift, moving = self._extrapolate(residual)
            if moving == 0 or (reply and moving <= enough):
                return swept
            # Where constants pass through the operator, the final shift takes care of them.
            level = shift * (1 - self._gamma) / self._gamma
            values = values + Chain(operator, choice).solve(residual - level)
        return values

    def _judge(self, values: Floats, choice: Choice | None = None) -> _Estimate:
        operator = self._operator
        swept = operator.apply(values, self._policy, choice=choice)
        shift, moving = self._extrapolate(swept - values)
        rounding = operator.state_error / (1 - self._gamma) + 8 * ROUNDOFF * (abs(shift) + moving)
        estimate = _Estimate(swept, operator.actions.copy(), shift, moving, rounding)
        if not math.isfinite(estimate.bound):
            raise SolverError("the values are too large for floating-point arithmetic")
        if operator.sweeps > _MOST_SWEEPS:
            raise SolverError(
                f"after {_MOST_SWEEPS:,} sweeps the error bound is {estimate.bound:g}"
            )
        self._progress.report("sweep %d: error bound %.2g", operator.sweeps, estimate.bound)
        return estimate

    def _extrapolate(self, residual: Floats) -> tuple[float, float]:
        """What to add to T V, and how far the fixed point can then be in exact arithmetic."""
        factor = self._gamma / (1 - self._gamma)
        low, high = float(residual.min()), float(residual.max())
        # Without a shift, states whose values are already exact keep them.
        if self._leaks or low <= 0 <= high:
            return 0.0, factor * max(high, -low)
        return factor * (low + high) / 2, factor * (high - low) / 2

    def _is_done(self, best: _Estimate) -> bool:
        """Whether the goal is met, or so little but rounding is left that it cannot be."""
        hopeless = best.rounding > self._goal and best.moving <= best.rounding
        return best.bound <= self._goal or hopeless
