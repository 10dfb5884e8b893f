"""Running a back end on a task's problems: one if the horizon is infinite, else one per step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.policy import one_hot
from drqi.core.problem import Problem
from drqi.core.tally import Tally
from drqi.learn.task import Task

# Without a discount every iterate is already a valid bound, so stopping early only loosens it.
_UNDISCOUNTED_SWEEPS = 20_000
_UNDISCOUNTED_STEP = 1e-10
# Without a discount, a free loop would tie with the action that gets somewhere.
_NEARLY_ONE = 1 - 1e-7


class Plan(NamedTuple):
    """Actions that are greedy for `q`, and their values."""

    actions: Ints
    values: Floats
    q: Floats


def plan(task: Task, problems: Sequence[Problem], tally: Tally) -> Plan:
    """Its values are at most those of its actions under `problems`."""
    backend, first = task.backend, problems[0]
    if task.horizon is not None:
        run = backend.backward(problems, None)
    elif task.iterations is not None:
        run = backend.iterate(first, None, _outermost(task, first), task.iterations)
        # Iterates from the floor only rise, so each is a lower bound for its own greedy policy.
        # Without a discount that policy could wait for ever, and it has to be evaluated.
        if task.gamma < 1:
            values = _safe(task, first, run.values, run.error_bound)
            return Plan(task.greedy(run.q, tally), values, run.q)
    elif task.gamma == 1:
        impatient = replace(first, gamma=_NEARLY_ONE)
        run = backend.iterate(impatient, None, _outermost(task, first), *_patience(task))
    else:
        point = backend.fixed_point(first, None, task.tol)
        q = backend.bellman(first, point.values)
        actions = task.greedy(q, tally, 2 * point.error_bound)
        return Plan(actions, bound(task, problems, one_hot(actions, task.n_actions)), q)
    actions = task.greedy(run.q, tally, 2 * run.error_bound / run.sweeps)
    return Plan(actions, bound(task, problems, one_hot(actions, task.n_actions)), run.q)


def bound(task: Task, problems: Sequence[Problem], policy: Floats | None) -> Floats:
    """A policy's values under `problems`, rounded down; rounded up if they are optimistic."""
    backend, first = task.backend, problems[0]
    if task.horizon is None and task.gamma < 1:
        point = backend.fixed_point(first, policy, task.tol)
        return _safe(task, first, point.values, point.error_bound)
    if task.horizon is None:
        run = backend.iterate(first, policy, _outermost(task, first), *_patience(task))
    else:
        run = backend.backward(problems, policy)
    return _safe(task, first, run.values, run.error_bound)


def _patience(task: Task) -> tuple[int, float]:
    width = task.ranges.ceiling() - task.ranges.floor()
    return _UNDISCOUNTED_SWEEPS, task.tol or _UNDISCOUNTED_STEP * (width or 1)


def _outermost(task: Task, problem: Problem) -> Floats:
    limit = task.ranges.ceiling() if problem.optimistic else task.ranges.floor()
    return np.where(task.allowed.any(axis=1), limit, 0.0)


def _safe(task: Task, problem: Problem, values: Floats, error: float) -> Floats:
    limit = task.ranges.ceiling if problem.optimistic else task.ranges.floor
    limits = np.reshape([limit(step) for step in range(task.horizon or 1)], (*values.shape[:-1], 1))
    if problem.optimistic:
        safe = np.minimum(values + error, limits)
    else:
        safe = np.maximum(values - error, limits)
    return np.where(task.allowed.any(axis=1), safe, 0.0)
