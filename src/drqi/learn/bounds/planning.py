"""Running a back end on a dataset's problems: one if the horizon is infinite, else one per step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.counts import Counts
from drqi.core.policy import one_hot
from drqi.core.problem import Problem
from drqi.learn.dataset import Dataset

# Without a discount every iterate is already a valid bound, so stopping early only loosens it.
_UNDISCOUNTED_SWEEPS = 20_000
_UNDISCOUNTED_STEP = 1e-10
# Without a discount, a free loop would tie with the action that gets somewhere.
_NEARLY_ONE = 1 - 1e-7
_Q_VALUES_AT_ONCE = 2**22


class Plan(NamedTuple):
    """Actions that are greedy for `q`, and their values."""

    actions: Ints
    values: Floats
    q: Floats


def plan(data: Dataset, problems: Sequence[Problem], counted: Counts) -> Plan:
    """Its values are at most those of its actions under `problems`."""
    backend, first = data.backend, problems[0]
    if data.horizon is not None:
        run = backend.backward(problems, None)
    elif data.iterations is not None:
        run = backend.iterate(first, None, _outermost(data, first), data.iterations)
        # Iterates from the floor only rise, so each is a lower bound for its own greedy policy.
        # Without a discount that policy could wait for ever, and it has to be evaluated.
        if data.gamma < 1:
            values = _safe(data, first, run.values, run.error_bound)
            return Plan(data.greedy(run.q, counted), values, run.q)
    elif data.gamma == 1:
        impatient = replace(first, gamma=_NEARLY_ONE)
        run = backend.iterate(impatient, None, _outermost(data, first), *_patience(data))
    else:
        point = backend.fixed_point(first, None, data.tol)
        q = backend.bellman(first, point.values)
        actions = data.greedy(q, counted, 2 * point.error_bound)
        return Plan(actions, bound(data, problems, one_hot(actions, data.n_actions)), q)
    actions = data.greedy(run.q, counted, 2 * run.error_bound / run.sweeps)
    return Plan(actions, bound(data, problems, one_hot(actions, data.n_actions)), run.q)


def bound(data: Dataset, problems: Sequence[Problem], policy: Floats | None) -> Floats:
    """A policy's values under `problems`, rounded down; rounded up if they are optimistic."""
    backend, first = data.backend, problems[0]
    if data.horizon is None and data.gamma < 1:
        point = backend.fixed_point(first, policy, data.tol)
        return _safe(data, first, point.values, point.error_bound)
    if data.horizon is not None:
        return _safe(data, first, *_backward(data, problems, policy))
    run = backend.iterate(first, policy, _outermost(data, first), *_patience(data))
    return _safe(data, first, run.values, run.error_bound)


def _backward(
    data: Dataset, problems: Sequence[Problem], policy: Floats | None
) -> tuple[Floats, float]:
    """The values and their error, some steps at a time, so that no whole table of Q is held."""
    values, error = np.zeros((len(problems) + 1, data.n_states)), 0.0
    length = 1 + _Q_VALUES_AT_ONCE // data.allowed.size
    for end in range(len(problems), 0, -length):
        steps = slice(max(end - length, 0), end)
        acting = None if policy is None else policy[steps]
        run = data.backend.backward(problems[steps], acting, values[end])
        # No step widens the error that it inherits.
        values[steps], error = run.values, error + run.error_bound
    return values[:-1], error


def _patience(data: Dataset) -> tuple[int, float]:
    width = data.ranges.ceiling() - data.ranges.floor()
    return _UNDISCOUNTED_SWEEPS, data.tol or _UNDISCOUNTED_STEP * (width or 1)


def _outermost(data: Dataset, problem: Problem) -> Floats:
    limit = data.ranges.ceiling() if problem.optimistic else data.ranges.floor()
    return np.where(data.allowed.any(axis=1), limit, 0.0)


def _safe(data: Dataset, problem: Problem, values: Floats, error: float) -> Floats:
    limit = data.ranges.ceiling if problem.optimistic else data.ranges.floor
    limits = np.reshape([limit(step) for step in range(data.horizon or 1)], (*values.shape[:-1], 1))
    clip, outwards = (np.minimum, error) if problem.optimistic else (np.maximum, -error)
    safe = values + outwards
    clip(safe, limits, out=safe)
    safe[..., ~data.allowed.any(axis=1)] = 0
    return safe
