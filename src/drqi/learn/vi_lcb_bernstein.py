"""VI-LCB with a Bernstein penalty, which shrinks with the variance of the next state's value.

Algorithms 1 and 2 of Li, Shi, Chen, Chi and Wei, "Settling the Sample Complexity of Model-Based
Offline Reinforcement Learning".
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from drqi.confidence import penalties
from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats
from drqi.core.problem import Problem
from drqi.learn import evi, pessimism, plug_in
from drqi.learn.start import Start
from drqi.learn.task import Learned, Task

_DEFAULT_TOL = 1e-8


def learn(task: Task, budget: Budget) -> Learned:
    formula, published = penalties.bernstein, penalties.BERNSTEIN_CONSTANT
    if task.horizon is not None:
        formula, published = penalties.episodic_bernstein, penalties.EPISODIC_BERNSTEIN_CONSTANT
    constant = task.options.get("penalty_constant", published)
    if constant == 0:
        return evi.learn(task, budget)
    reasons = pessimism.obstacles({pessimism.TUNED: constant != published} | _unmet(task))
    start, stages = Start(task), task.stages(task.tally)
    delta = budget.share("penalties", 0.5 if task.estimates_start and not reasons else 1).spend_on()
    rows, steps, spread = len(task.source), pessimism.steps(task), plug_in.spread(task)
    penalty = partial(
        formula, constant=constant, rows=rows, steps=steps, spread=spread, delta=delta
    )
    by_model = [partial(penalty, n=stage.visits.ravel().astype(np.float64)) for stage in stages]
    problems = plug_in.problems(task, stages, [np.zeros(task.allowed.size)] * len(stages))
    if task.horizon is None:
        q = _converged(task, problems[0], by_model[0])
    else:
        by_step = by_model * (task.horizon // len(stages))
        q = pessimism.kernels(task).variance_backward(problems, by_step)
    learned = Learned(*plug_in.greedy(task, q), None, reasons)
    if reasons:
        return learned
    level = budget.share("start", 0.5).spend_on() if task.estimates_start else 1.0
    lower_bound = start.for_any_values(learned.values, level)
    return replace(learned, lower_bound=lower_bound, assumptions=(start.assumption,))


def _unmet(task: Task) -> dict[str, bool]:
    """For each condition of the proof, whether the task fails it."""
    shared = {
        "The pairs are not declared to be drawn independently": not task.independent,
        "The log has a single row": len(task.source) < 2,
    }
    if task.horizon is not None:
        reused = task.stationary and task.horizon > 1
        return shared | {"Every step reuses the same rows (the model is stationary)": reused}
    return shared | {
        "The rewards are not declared": task.rewards is None,
        "The range of the rewards does not begin at 0": task.ranges.reward[0] != 0,
        "The penalty is scaled by a range of returns": task.ranges.returns is not None,
        "Gamma is below 1/2": task.gamma < 0.5,
        "The iteration may have stopped early": task.iterations is not None,
    }


def _converged(task: Task, problem: Problem, penalty: Callable[[Floats], Floats]) -> Floats:
    """Q within `tol` of the fixed point, and within the 1 / N that the proof asks for."""
    steps, spread = pessimism.steps(task), plug_in.spread(task) or 1.0
    error = min(task.tol or _DEFAULT_TOL, spread / (steps * len(task.source)))
    sweeps = task.iterations or math.ceil(steps * math.log(spread / error)) + 1
    until = 0 if task.iterations else error / steps
    start = plug_in.floor_values(task)
    q: Floats = pessimism.kernels(task).variance_iteration(problem, penalty, start, sweeps, until)
    return q
