"""Planning in the log's own model, with or without a penalty and a KL ball around each row.

A pair that was never logged pays the least reward, unless rewards are known, and leads to every
state alike: Eq. (6) of Panaganti et al. All such pairs share that row, so it is stored once, as a
column after the states whose value is kept consistent with theirs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from drqi.core.arrays import Floats, row_pointers
from drqi.core.balls import KL, Nominal
from drqi.core.problem import Problem, Sets
from drqi.core.table import Table
from drqi.core.tally import ENDED, Tally
from drqi.learn import iteration
from drqi.learn.iteration import Plan
from drqi.learn.task import Task

_UNDISCOUNTED_SWEEPS = 20_000
_ACCURACY = 1e-10  # As a share of the range of the values.


def with_rewards(task: Task, tally: Tally) -> Tally:
    """The tally, paying the known rewards if there are any."""
    if task.rewards is None:
        return tally
    return replace(tally, rewards=task.rewards.ravel()[tally.pairs]).merged()


def problems(
    task: Task,
    stages: Sequence[Tally],
    penalties: Sequence[Floats] | None = None,
    sigma: float | None = None,
) -> list[Problem]:
    """One problem per step, from one tally (and one penalty per pair) for each model."""
    size, ranges = task.allowed.size, task.ranges
    ball, radius = (Nominal, np.zeros(size)) if sigma is None else (KL, np.full(size, sigma))
    sets = [Sets(ball, _table(task, with_rewards(task, stage)), radius) for stage in stages]
    # Only a penalty, or a log at odds with the declared returns, can push a value out of range.
    bounded = ranges.returns is not None
    return [
        Problem(
            sets[step % len(sets)],
            task.allowed,
            task.gamma,
            np.zeros(size) if penalties is None else -penalties[step % len(sets)],
            fixed_values=np.zeros(1),
            floor=ranges.floor(step) if bounded or penalties is not None else -np.inf,
            ceiling=ranges.ceiling(step) if bounded else np.inf,
        )
        for step in range(task.horizon or 1)
    ]


def plan(task: Task, stages: Sequence[Problem]) -> Plan:
    if not any(_has_unlogged_pairs(problem) for problem in stages):
        return iteration.plan(task, stages, task.tally)
    if task.horizon is not None:
        return greedy(task, _backward(task, stages))
    if task.iterations is not None or task.gamma == 1:
        return greedy(task, _iterate(task, stages[0]))
    return iteration.plan(task, [_consistent(task, stages[0])], task.tally)


def greedy(task: Task, q: Floats) -> Plan:
    return Plan(task.greedy(q, task.tally), _best(task, q), q)


def floor_values(task: Task) -> Floats:
    return np.where(task.allowed.any(axis=1), task.ranges.floor(), 0.0)


def spread(task: Task) -> float:
    """The range of reward + gamma V(next state): the sources' H, when rewards lie in [0, 1]."""
    ranges = task.ranges
    later = max(ranges.ceiling(1), 0) - min(ranges.floor(1), 0)
    return ranges.reward[1] - ranges.reward[0] + task.gamma * later


def _table(task: Task, tally: Tally) -> Table:
    n = tally.visits.ravel()
    unlogged = np.flatnonzero(n == 0)
    paid = np.full(len(n), task.ranges.reward[0]) if task.rewards is None else task.rewards.ravel()
    rows = np.concatenate((tally.pairs, unlogged))
    order = np.argsort(rows, kind="stable")
    targets = np.concatenate((tally.next_states, np.full(len(unlogged), task.n_states)))[order]
    return Table(
        row_pointers(rows[order], len(n)),
        np.maximum(targets, 0).astype(np.int32),
        np.concatenate((tally.counts / n[tally.pairs], np.ones(len(unlogged))))[order],
        task.n_states + 1,
        np.concatenate((tally.rewards, paid[unlogged]))[order],
        targets == ENDED,
    )


def _has_unlogged_pairs(problem: Problem) -> bool:
    table = problem.sets.table
    return bool((table.columns[table.indptr[:-1]] == problem.n_states)[problem.allowed.flat].any())


def _anywhere(task: Task, problem: Problem, values: Floats) -> float:
    """The value of moving to every state alike."""
    if problem.sets.ball is Nominal:
        return float(values.mean())
    size = task.n_states
    row = Table(np.array([0, size]), np.arange(size, dtype=np.int32), np.full(size, 1 / size), size)
    return float(task.backend.inner(Sets(KL, row, problem.sets.radius[:1]), values).value[0])


def _pinned(problem: Problem, anywhere: float) -> Problem:
    return replace(problem, fixed_values=np.array([anywhere]))


def _consistent(task: Task, problem: Problem) -> Problem:
    """The shared row's value is the fixed point of a contraction of one number."""

    def excess(anywhere: float) -> float:
        point = task.backend.fixed_point(_pinned(problem, anywhere), None, task.tol)
        return _anywhere(task, problem, point.values) - anywhere

    margin = spread(task) or 1.0
    low, high = min(task.ranges.floor(), 0) - margin, max(task.ranges.ceiling(), 0) + margin
    return _pinned(problem, optimize.brentq(excess, low, high, xtol=_ACCURACY * margin))


def _backup(task: Task, problem: Problem, values: Floats) -> Floats:
    return task.backend.bellman(_pinned(problem, _anywhere(task, problem, values)), values)


def _backward(task: Task, stages: Sequence[Problem]) -> Floats:
    q, values = np.empty((len(stages), *task.allowed.shape)), np.zeros(task.n_states)
    for step in reversed(range(len(stages))):
        q[step] = _backup(task, stages[step], values)
        values = _best(task, q[step])
    return q


def _iterate(task: Task, problem: Problem) -> Floats:
    values = floor_values(task)
    until = 0 if task.iterations else task.tol or _ACCURACY * spread(task)
    for _ in range(task.iterations or _UNDISCOUNTED_SWEEPS):
        q = _backup(task, problem, values)
        before, values = values, _best(task, q)
        if np.abs(values - before).max() <= until:
            break
    return q


def _best(task: Task, q: Floats) -> Floats:
    return np.where(task.allowed.any(axis=1), q.max(axis=-1), 0.0)
