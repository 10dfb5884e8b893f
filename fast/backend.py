"""The fast back end. `drqi.core.problem.Backend` says what each function promises."""

from collections.abc import Sequence

import numpy as np

from drqi.core import accuracy
from drqi.core.arrays import Floats
from drqi.core.problem import FixedPoint, Inner, Iterate, Problem, Sets
from drqi.core.progress import Progress
from drqi.fast import discounted
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.episodic import infinite, solver as episodic
from drqi.fast.operator import Operator
from drqi.fast.rectangular import solver as rectangular


def inner(sets: Sets, v: Floats) -> Inner:
    # Each row is a state with one action, and the columns' values are passed as they are.
    rows = np.ones((sets.table.n_rows, 1))
    operator = Operator(Problem(sets, rows > 0, 1.0, np.zeros(len(rows))), explicit=True)
    value, choice = operator.choose(v, rows)
    dual = choice.dual - (_least_targets(operator, v) if operator.kernel.has_relative_dual else 0)
    return Inner(value, dual, operator.as_table(choice).matrix())


def _least_targets(operator: Operator, v: Floats) -> Floats:
    table = operator.table
    if operator.problem.sets.open:
        return np.full(table.n_rows, v.min())
    return np.minimum.reduceat(v[table.columns], table.indptr[:-1])


def bellman(problem: Problem, values: Floats) -> Floats:
    if problem.budgets is not None:
        return rectangular.bellman(problem, values)
    if problem.endless:
        return infinite.action_values(problem, values)
    operator = Operator(problem)
    operator.apply(values, every=True)
    return operator.q_table()


def fixed_point(
    problem: Problem, policy: Floats | None, tol: float | None, rtol: float | None = None
) -> FixedPoint:
    if problem.budgets is not None:
        shared = rectangular.fixed_point(problem, policy, tol, rtol)
        accuracy.require(shared.values, shared.by_state, tol, rtol)
        return shared
    point = None
    if problem.gamma < 1:
        point = discounted.fixed_point(problem, policy, tol, rtol)
    # Bounds for each state cost more than one for all, and reach further.
    if point is None or (problem.is_model and (tol or rtol) and not point.meets(tol, rtol)):
        point = episodic.fixed_point(problem, policy, tol, rtol)
    accuracy.require(point.values, point.by_state, tol, rtol)
    return point


def iterate(
    problem: Problem, policy: Floats | None, start: Floats, sweeps: int, until: float = 0
) -> Iterate:
    operator, progress = Operator(problem), Progress()
    values, error = np.array(start, np.float64), 0.0
    if sweeps < 1:
        return Iterate(values, np.where(problem.allowed, values[:, None], -np.inf), 0.0, 0)
    for done in range(1, sweeps + 1):
        before, inherited = values, _inherited(problem, error)
        values = operator.apply(before, policy, every=done == sweeps)
        error = inherited + operator.state_error
        if until and done < sweeps and np.abs(values - before).max() < until:
            values = operator.apply(before, policy, every=True)
            break
        progress.report("sweep %d of at most %d", done, sweeps)
    error = inherited + max(operator.state_error, operator.row_error)
    return Iterate(values, operator.q_table(), error, done)


def backward(
    stages: Sequence[Problem],
    policy: Floats | None,
    final: Floats | None = None,
    *,
    by_state: bool = False,
) -> Iterate:
    if stages[0].budgets is not None:
        return rectangular.backward(stages, policy, final)
    shape = (len(stages), *stages[0].allowed.shape)
    values, q = np.zeros((len(stages) + 1, shape[1])), np.empty(shape)
    values[-1] = 0 if final is None else final
    error = worst = 0.0
    progress = Progress()
    for step in reversed(range(len(stages))):
        if step == len(stages) - 1 or stages[step] is not stages[step + 1]:
            operator = Operator(stages[step])
        acting = None if policy is None else policy[step]
        values[step] = operator.apply(values[step + 1], acting, every=True)
        q[step], inherited = operator.q_table(), _inherited(stages[step], error)
        error = inherited + operator.state_error
        worst = max(worst, error, inherited + operator.row_error)
        progress.report("step %d of %d", len(stages) - step, len(stages))
    errors = episodic.errors_by_step(stages, policy, values) if by_state else None
    return Iterate(
        values[:-1], q, worst, len(stages), None if errors is None else errors.clip(0, worst)
    )


def _inherited(problem: Problem, error: float) -> float:
    """What an error in V becomes in the next sweep, rounded up."""
    return problem.gamma * error * (1 + 4 * ROUNDOFF)
