"""Bellman steps, backward induction and the fixed point, when a state's actions share a budget.

As for a ball around each pair, the last sweep alone proves the bound on the fixed point. It also
holds for the value of that sweep's policy, whose own operator lies in the same enclosure.
"""

from collections.abc import Sequence

import numpy as np

from drqi.core import accuracy
from drqi.core.arrays import Bools, Floats
from drqi.core.errors import SolverError
from drqi.core.problem import FixedPoint, Iterate, Problem
from drqi.core.progress import Progress
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.frozen import best_response
from drqi.fast.menus.solver import Unsolved
from drqi.fast.rectangular.operator import SharedOperator

_MOST_SWEEPS = 100_000
# Newton's method gets this many steps to improve on the best point.
_PATIENCE = 12
_MOST_LINEAR_STEPS = 80


def bellman(problem: Problem, values: Floats) -> Floats:
    operator = SharedOperator(problem, None)
    return operator.q_table(operator.apply(values))


def backward(stages: Sequence[Problem], policy: Floats | None, final: Floats | None) -> Iterate:
    horizon, shape = len(stages), stages[0].allowed.shape
    values, errors = np.zeros((2, horizon + 1, shape[0]))
    q, played = np.empty((horizon, *shape)), np.empty((horizon, *shape))
    values[-1], error, progress = 0 if final is None else final, 0.0, Progress()
    for step in reversed(range(horizon)):
        stage, given = stages[step], None if policy is None else policy[step]
        is_new = step == horizon - 1 or stage is not stages[step + 1]
        if is_new or (given is not None and not np.array_equal(given, played[step + 1])):
            operator = SharedOperator(stage, given)
        values[step] = operator.apply(values[step + 1])
        q[step], played[step] = operator.q_table(values[step]), operator.policy
        error = stage.gamma * error * (1 + 4 * ROUNDOFF) + operator.error
        errors[step] = error * stage.acting
        progress.report("step %d of %d", horizon - step, horizon)
    return Iterate(values[:-1], q, float(errors.max()), horizon, errors[:-1], played)


def fixed_point(
    problem: Problem, policy: Floats | None, tol: float | None, rtol: float | None
) -> FixedPoint:
    """The result may miss the accuracy asked for, if rounding does not permit it.

    Newton's method solves the chain of both players' last choices. It can cycle, so where it fails
    plain sweeps follow from the best point, for twice as long each time.
    """
    operator, gamma, acting = SharedOperator(problem, policy), problem.gamma, problem.acting
    leaks, progress = operator.by_pair.leaks or not acting.all(), Progress()
    values, slack, best = np.zeros(problem.n_states), 0.0, None
    idle, plain, stretch, restart, before = 0, 0, _PATIENCE, values, np.inf
    while True:
        if not leaks:  # Only the differences matter, and the common part would add its rounding.
            values = values - (values.max() + values.min()) / 2
        swept = operator.apply(values, slack)
        change = swept - values
        shift = 0.0 if leaks else float(change.max() + change.min()) / 2
        residual = float(np.abs(change - shift).max())
        shift *= gamma / (1 - gamma)
        bound = (gamma * residual + operator.error) / (1 - gamma)
        bound += 8 * ROUNDOFF * (abs(shift) + bound)
        if not np.isfinite(bound):
            raise SolverError("the values are too large for floating-point arithmetic")
        progress.report("sweep %d: error bound %.2g", operator.sweeps, bound)
        idle = 0 if best is None or bound < gamma * best.error_bound else idle + 1
        if best is None or bound < best.error_bound:
            best, restart = _point(operator, acting, swept, shift, bound), swept
        goal = np.min(accuracy.aim(best.values[acting], tol, rtol)) if acting.any() else np.inf
        is_rounding = not slack and gamma * residual <= 2 * operator.error
        if best.error_bound <= goal or is_rounding:
            return best
        if operator.sweeps >= _MOST_SWEEPS:
            raise SolverError(f"after {_MOST_SWEEPS:,} sweeps the error bound is {bound:g}")
        # Newton's method leaves the square of the residual, so its steps need be no more exact.
        expected = residual * min(residual / (np.ptp(swept) or 1), 0.1)
        enough = float(max(0.1 * expected, 0.25 * (1 - gamma) * goal))
        slack = 0.0 if plain or residual <= 2 * operator.error else enough
        if idle >= _PATIENCE:
            # In exact arithmetic the last stretch would have divided the bound by 7.
            if stretch * (1 - gamma) > 4 and best.error_bound > 0.9 * before:
                return best
            values, idle, plain, before = restart, 0, stretch, best.error_bound
            stretch *= 2
        elif plain:
            values, idle, plain = swept, 0, plain - 1
        else:
            values = _newton(operator, values, enough, leaks)


def _point(
    operator: SharedOperator, acting: Bools, swept: Floats, shift: float, bound: float
) -> FixedPoint:
    policy, q = operator.policy.copy(), operator.q_table(swept) + shift
    actions = np.where(acting, policy.argmax(axis=1), -1)
    work = (operator.sweeps, operator.by_pair.rows_evaluated)
    return FixedPoint(swept + shift, actions, bound, *work, np.where(acting, bound, 0), policy, q)


def _newton(operator: SharedOperator, values: Floats, enough: float, leaks: bool) -> Floats:
    """The values if both players kept to their choices: by linear steps, if those are quick."""
    ahead, change = operator.played.copy(), operator.played - values
    gain = 0.0 if leaks else float(change.mean())
    if operator.chain().advance(ahead, change - gain, enough, leaks, _MOST_LINEAR_STEPS):
        return ahead
    try:
        return best_response(operator.by_pair, values, operator.policy, enough, False, gain)
    except Unsolved:
        return operator.played
