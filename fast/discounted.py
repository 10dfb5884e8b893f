"""The fixed point of a discounted problem, with a proved bound on its error.

The bound comes from one sweep alone. With d = T V - V, the fixed point lies between
T V + min d gamma / (1 - gamma) and T V + max d gamma / (1 - gamma), where 0 counts among the d if
the problem leaks. So V may come from anywhere: from sweeps and linear steps while those converge
quickly, and otherwise from the agent's best response to nature's latest choice. If that stops
improving the bound, plain sweeps resume from the best point, for twice as long each time.
"""

import math
from typing import NamedTuple

import numpy as np

from drqi.core import accuracy
from drqi.core.arrays import Floats, Ints, any_in_row
from drqi.core.errors import SolverError
from drqi.core.policy import one_hot
from drqi.core.problem import FixedPoint, Problem
from drqi.core.progress import Progress
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.frozen import Chain, best_response
from drqi.fast.menus.solver import Unsolved
from drqi.fast.operator import Choice, Operator

_MOST_SWEEPS = 1_000_000
# Sweeps are slow if each keeps more than this share of the residual.
_SLOW = 0.6
# If only the discount shrinks the residual, sweeps may end before a reward has reached every state.
_UNMIXED = 0.95
# Linear steps begin when fewer states than this share change their action; so many may follow.
_UNSETTLED, _MOST_STEPS = 0.1, 80
# Best responses are given this many rounds to improve the bound.
_PATIENCE = 12
# With more entries for each state than this, the first rounds leave it to sweeps to change actions.
_LONG, _NARROW_ROUNDS = 16, 10


class _Estimate(NamedTuple):
    """The fixed point is within `moving` + `rounding` of `values` + `shift`."""

    values: Floats
    actions: Ints
    shift: float
    moving: float
    rounding: float
    goal: float

    @property
    def bound(self) -> float:
        return self.moving + self.rounding


def fixed_point(
    problem: Problem, policy: Floats | None, tol: float | None, rtol: float | None
) -> FixedPoint:
    """The result may miss the accuracy asked for, if rounding does not permit it."""
    return _Solver(problem, policy, tol, rtol).run()


class _Solver:
    def __init__(
        self, problem: Problem, policy: Floats | None, tol: float | None, rtol: float | None
    ) -> None:
        self._operator, self._policy, self._tol, self._rtol = (
            Operator(problem),
            policy,
            tol and float(tol),
            rtol,
        )
        self._gamma = float(problem.gamma)
        self._acting = problem.acting if policy is None else any_in_row(policy > 0)
        self._leaks = self._operator.leaks or not self._acting.all()
        self._progress = Progress()

    def run(self) -> FixedPoint:
        best = self._judge(np.zeros(len(self._acting)))
        stretch = 4 * _PATIENCE
        best = self._while_quick(best)
        while not self._is_done(best):
            before = best.bound
            best = self._plainly(self._by_responses(best), stretch)
            # In exact arithmetic such a stretch would have divided the bound by 7.
            if stretch * (1 - self._gamma) > 2 and best.bound > 0.9 * before:
                break
            stretch *= 2
        actions = best.actions if self._policy is None else self._policy.argmax(axis=1)
        work = (self._operator.sweeps, self._operator.rows_evaluated)
        values = best.values + best.shift
        errors = np.where(self._acting, best.bound, 0)
        return FixedPoint(values, np.where(self._acting, actions, -1), best.bound, *work, errors)

    def _while_quick(self, best: _Estimate) -> _Estimate:
        """Sweeps and, once they are slow or the policy has settled, linear steps between them."""
        values, unmixed, records, chain, rate = best.values, 0, False, None, 0.3
        while not self._is_done(best):
            choice = self._operator.blank_choice(self._policy) if records else None
            # Plain sweeps gain so little each that they need not be exact.
            slack = 0.1 * best.moving * min(rate, 0.3) if chain is None else 0
            latest = self._judge(values, choice, slack if slack > best.goal else 0)
            if latest.bound >= best.bound or self._is_done(latest):
                return min(best, latest, key=lambda estimate: estimate.bound)
            rate = latest.bound / best.bound
            unmixed = unmixed + 1 if rate > _UNMIXED * self._gamma else 0
            if unmixed == 2:
                return latest
            changed = np.count_nonzero(latest.actions != best.actions)
            is_due = changed < _UNSETTLED * len(values) or rate > _SLOW
            # A chain serves twice, and only where it can save several sweeps.
            records = is_due and not records and latest.bound * rate**2 > latest.goal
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
        enough = max(swept.moving * min(relative, 0.1), 0.25 * swept.goal)
        enough *= (1 - self._gamma) / self._gamma
        return values if chain.advance(values, change, enough, self._leaks, _MOST_STEPS) else None

    def _by_responses(self, best: _Estimate) -> _Estimate:
        operator, latest, idle, rounds = self._operator, best, 0, 0
        problem = operator.problem
        narrow = _NARROW_ROUNDS if len(operator.table.columns) > _LONG * problem.n_states else 0
        while not self._is_done(best) and idle < _PATIENCE:
            policy, enough = self._policy, 0.25 * max(latest.goal, latest.rounding)
            if policy is None and rounds < narrow:
                policy = one_hot(latest.actions, problem.n_actions) * self._acting[:, None]
            # Choices that will change again need no exact answer.
            if rounds < narrow or not operator.is_exact:
                size = (1 - self._gamma) * latest.moving / (np.ptp(latest.values) or 1)
                enough = max(enough, latest.moving * min(size, 0.03))
            try:
                residual, is_first = (1 - self._gamma) * enough, rounds == narrow
                values = best_response(operator, latest.values, policy, residual, is_first)
            except Unsolved:
                break
            latest, rounds = self._judge(values), rounds + 1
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

    def _judge(self, values: Floats, choice: Choice | None = None, slack: float = 0) -> _Estimate:
        """One sweep, which may add `slack` to the bound to save time."""
        operator = self._operator
        operator.slack = float(slack * (1 - self._gamma))
        swept = operator.apply(values, self._policy, choice=choice)
        operator.slack = 0.0
        shift, moving = self._extrapolate(swept - values)
        rounding = operator.state_error / (1 - self._gamma) + 8 * ROUNDOFF * (abs(shift) + moving)
        if slack and moving <= rounding:  # The slack must not pass for the limit of rounding.
            return self._judge(values, choice)
        goal = self._goal(swept, shift)
        estimate = _Estimate(swept, operator.actions.copy(), shift, moving, rounding, goal)
        if not math.isfinite(estimate.bound):
            raise SolverError("the values are too large for floating-point arithmetic")
        if operator.sweeps > _MOST_SWEEPS:
            raise SolverError(
                f"after {_MOST_SWEEPS:,} sweeps the error bound is {estimate.bound:g}"
            )
        self._progress.report("sweep %d: error bound %.2g", operator.sweeps, estimate.bound)
        return estimate

    def _goal(self, values: Floats, shift: float) -> float:
        if self._tol is not None and self._rtol is None:
            return self._tol
        aim = accuracy.aim(values + shift, self._tol, self._rtol)
        return aim if isinstance(aim, float) else float(aim[self._acting].min(initial=np.inf))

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
        hopeless = best.rounding > best.goal and best.moving <= best.rounding
        return best.bound <= best.goal or hopeless
