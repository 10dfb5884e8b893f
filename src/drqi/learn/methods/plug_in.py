"""Planning in the log's own model, with or without a penalty and a KL ball around each row.

A pair that was never logged pays the least reward, unless rewards are known, and leads to every
state alike: Eq. (6) of Panaganti et al. All such pairs share that row, so it is stored once, as a
column after the states whose value is kept consistent with theirs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from drqi.core.arrays import Floats, row_pointers
from drqi.core.balls import KL, Nominal
from drqi.core.counts import ENDED, Counts
from drqi.core.errors import InputError
from drqi.core.lazy import Lazy
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.learn.bounds import planning
from drqi.learn.bounds.planning import Plan
from drqi.learn.dataset import Dataset

_UNDISCOUNTED_SWEEPS = 20_000
_ACCURACY = 1e-10  # As a share of the range of the values.
TUNED = "The penalty constant is not the published one"


def with_rewards(data: Dataset, counted: Counts) -> Counts:
    """The counts, paying the known rewards if there are any."""
    if data.rewards is None:
        return counted
    return replace(counted, rewards=data.rewards.ravel()[counted.pairs]).merged()


def problems(
    data: Dataset,
    stages: Sequence[Counts],
    penalties: Sequence[Floats] | None = None,
    sigma: float | None = None,
) -> Sequence[Problem]:
    """One problem per step, from the counts (and one penalty per pair) for each model."""
    size, ranges = data.allowed.size, data.ranges
    ball, radius = (Nominal, np.zeros(size)) if sigma is None else (KL, np.full(size, sigma))
    sets = Lazy(
        len(stages), lambda at: Sets(ball, _table(data, with_rewards(data, stages[at])), radius)
    )
    # Only a penalty, or a log at odds with the declared returns, can push a value out of range.
    bounded = ranges.returns is not None

    def at_step(step: int) -> Problem:
        return Problem(
            sets[step % len(sets)],
            data.allowed,
            data.gamma,
            np.zeros(size) if penalties is None else -penalties[step % len(sets)],
            fixed_values=np.zeros(1),
            floor=ranges.floor(step) if bounded or penalties is not None else -np.inf,
            ceiling=ranges.ceiling(step) if bounded else np.inf,
        )

    return Lazy(data.horizon or 1, at_step)


def plan(data: Dataset, stages: Sequence[Problem]) -> Plan:
    if not any(_has_unlogged_pairs(problem) for problem in stages):
        return planning.plan(data, stages, data.counted)
    if data.horizon is not None:
        return greedy(data, _backward(data, stages))
    if data.iterations is not None or data.gamma == 1:
        return greedy(data, _iterate(data, stages[0]))
    return planning.plan(data, [_consistent(data, stages[0])], data.counted)


def greedy(data: Dataset, q: Floats) -> Plan:
    return Plan(data.greedy(q, data.counted), _best(data, q), q)


def floor_values(data: Dataset) -> Floats:
    return np.where(data.allowed.any(axis=1), data.ranges.floor(), 0.0)


def spread(data: Dataset) -> float:
    """The range of reward + gamma V(next state): the sources' H, when rewards lie in [0, 1]."""
    ranges = data.ranges
    later = max(ranges.ceiling(1), 0) - min(ranges.floor(1), 0)
    return ranges.reward[1] - ranges.reward[0] + data.gamma * later


def _table(data: Dataset, counted: Counts) -> SparseRows:
    n = counted.visits.ravel()
    unlogged = np.flatnonzero(n == 0)
    paid = np.full(len(n), data.ranges.reward[0]) if data.rewards is None else data.rewards.ravel()
    rows = np.concatenate((counted.pairs, unlogged))
    order = np.argsort(rows, kind="stable")
    targets = np.concatenate((counted.next_states, np.full(len(unlogged), data.n_states)))[order]
    return SparseRows(
        row_pointers(rows[order], len(n)),
        np.maximum(targets, 0).astype(np.int32),
        np.concatenate((counted.counts / n[counted.pairs], np.ones(len(unlogged))))[order],
        data.n_states + 1,
        np.concatenate((counted.rewards, paid[unlogged]))[order],
        targets == ENDED,
    )


def _has_unlogged_pairs(problem: Problem) -> bool:
    table = problem.sets.table
    return bool((table.columns[table.indptr[:-1]] == problem.n_states)[problem.allowed.flat].any())


def _anywhere(data: Dataset, problem: Problem, values: Floats) -> float:
    """The value of moving to every state alike."""
    size, shares = data.n_states, data.states.weights / len(data.states.declared)
    if problem.sets.ball is Nominal:
        return float(np.average(values, weights=data.states.weights))
    row = SparseRows(np.array([0, size]), np.arange(size, dtype=np.int32), shares, size)
    return float(data.backend.inner(Sets(KL, row, problem.sets.radius[:1]), values).value[0])


def _pinned(problem: Problem, anywhere: float) -> Problem:
    return replace(problem, fixed_values=np.array([anywhere]))


def _consistent(data: Dataset, problem: Problem) -> Problem:
    """The shared row's value is the fixed point of a contraction of one number."""

    def excess(anywhere: float) -> float:
        point = data.backend.fixed_point(_pinned(problem, anywhere), None, data.tol)
        return _anywhere(data, problem, point.values) - anywhere

    margin = spread(data) or 1.0
    low, high = min(data.ranges.floor(), 0) - margin, max(data.ranges.ceiling(), 0) + margin
    return _pinned(problem, optimize.brentq(excess, low, high, xtol=_ACCURACY * margin))


def _backup(data: Dataset, problem: Problem, values: Floats) -> Floats:
    return data.backend.bellman(_pinned(problem, _anywhere(data, problem, values)), values)


def _backward(data: Dataset, stages: Sequence[Problem]) -> Floats:
    q, values = np.empty((len(stages), *data.allowed.shape)), np.zeros(data.n_states)
    for step in reversed(range(len(stages))):
        q[step] = _backup(data, stages[step], values)
        values = _best(data, q[step])
    return q


def _iterate(data: Dataset, problem: Problem) -> Floats:
    values = floor_values(data)
    until = 0 if data.iterations else data.tol or _ACCURACY * spread(data)
    for _ in range(data.iterations or _UNDISCOUNTED_SWEEPS):
        q = _backup(data, problem, values)
        before, values = values, _best(data, q)
        if np.abs(values - before).max() <= until:
            break
    return q


def _best(data: Dataset, q: Floats) -> Floats:
    return np.where(data.allowed.any(axis=1), q.max(axis=-1), 0.0)


def steps(data: Dataset) -> float:
    """The horizon, or the effective one."""
    if data.horizon is not None:
        return data.horizon
    if data.gamma == 1:
        raise InputError("this method's penalty needs a horizon, or a gamma below 1")
    return 1 / (1 - data.gamma)


def obstacles(conditions: Mapping[str, bool]) -> tuple[str, ...]:
    """A sentence for each of the reasons against a bound that applies."""
    return tuple(f"{reason}, so nothing is proved." for reason, met in conditions.items() if met)
