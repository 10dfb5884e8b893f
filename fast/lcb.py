"""The pessimistic iterations that no `Problem` expresses.

Only the centres of a problem are read. A penalty maps each row's variance to what the row loses.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from drqi.core.arrays import Floats, Ints, entry_rows
from drqi.core.counts import Counts
from drqi.core.problem import Problem
from drqi.fast.compiling import kernel


@kernel
def number_visits(cells: Ints, visits: Ints, numbers: Ints) -> None:
    """Counts on in `visits`, and gives each row the number of its visit to its cell, from 1."""
    for row in range(len(cells)):
        visits[cells[row]] += 1
        numbers[row] = visits[cells[row]]


@kernel
def q_learning(
    moves: tuple[Ints, Ints, Ints, Ints],
    gains: Floats,
    rates: Floats,
    gamma: float,
    span: int,
    ceilings: Floats,
    tables: tuple[Floats, Floats],
    values: Floats,
) -> None:
    """Each row in turn updates `span` steps from its own on, in place.

    moves: the rows' steps, states, actions and next states. gains: their rewards less penalties.
    tables: the estimates and the highest that they have been, both (S, A, steps).
    values: (S + 1, steps), with the ending last. With a horizon, one more step follows the last.
    """
    steps, states, actions, next_states = moves
    estimates, highest = tables
    ahead = values.shape[1] - len(ceilings)
    for row in range(len(gains)):
        state, action, reached = states[row], actions[row], next_states[row]
        # Earlier steps go first: a row must not meet a value that it has raised itself.
        for step in range(steps[row], steps[row] + span):
            target = gains[row] + gamma * values[reached, step + ahead]
            estimate = (1 - rates[row]) * estimates[state, action, step] + rates[row] * target
            estimates[state, action, step] = estimate
            if estimate > highest[state, action, step]:
                highest[state, action, step] = min(estimate, ceilings[step])
                values[state, step] = max(values[state, step], highest[state, action, step])


def fold_iteration(
    folds: Iterable[Counts],
    penalty: Callable[[Floats], Floats],
    gamma: float,
    actions: Ints,
    values: Floats,
) -> tuple[Ints, Floats]:
    """One sweep on each fold, which changes a state only if it raises its value.

    Here `penalty` takes numbers of draws. A pair that a fold lacks sits that sweep out.
    """
    actions, worth = actions.copy(), np.append(values, 0.0)  # An ending has index -1.
    for fold in folds:
        firsts = np.flatnonzero(np.diff(fold.pairs, prepend=-1))
        n = np.add.reduceat(fold.counts.astype(np.float64), firsts)
        targets = fold.rewards + gamma * worth[fold.next_states]
        q = np.add.reduceat(fold.counts * targets, firsts) / n - penalty(n)
        states = fold.states[firsts]
        ranked = np.lexsort((-q, states))
        best = ranked[np.diff(states[ranked], prepend=-1) != 0]
        rising = best[q[best] > worth[states[best]]]
        actions[states[rising]], worth[states[rising]] = fold.actions[firsts[rising]], q[rising]
    return actions, worth[:-1]


def variance_iteration(
    problem: Problem, penalty: Callable[[Floats], Floats], start: Floats, sweeps: int, until: float
) -> Floats:
    """The variance is that of reward + V(next state), without the discount, as in Li et al."""
    operator, values = _Operator(problem, penalty, 1.0), start
    for _ in range(sweeps):
        q, raised = operator(values)
        if np.abs(raised - values).max() <= until:
            break
        values = raised
    return q


def variance_backward(
    stages: Sequence[Problem], penalties: Sequence[Callable[[Floats], Floats]]
) -> Floats:
    q, values = np.empty((len(stages), *stages[0].allowed.shape)), np.zeros(stages[0].n_states)
    for step in reversed(range(len(stages))):
        q[step], values = _Operator(stages[step], penalties[step], stages[step].gamma)(values)
    return q


class _Operator:
    """V -> (Q, max Q), with the variance taken of reward + `discount` V(next state)."""

    def __init__(
        self, problem: Problem, penalty: Callable[[Floats], Floats], discount: float
    ) -> None:
        table = problem.sets.table
        self._problem, self._penalty, self._discount = problem, penalty, discount
        self._rows, self._weights = entry_rows(table.indptr), table.weights
        self._columns = np.where(False if table.ends is None else table.ends, -1, table.columns)
        paid = np.zeros(len(table.weights)) if table.rewards is None else table.rewards
        mean_paid = self._mean(paid)
        self._surplus = paid - mean_paid[self._rows]
        self._rewards = problem.pair_rewards + mean_paid
        self._acts = problem.allowed.any(axis=1)

    def __call__(self, values: Floats) -> tuple[Floats, Floats]:
        problem = self._problem
        later = np.concatenate((values, problem.fixed_values, [0.0]))[self._columns]
        expected = self._mean(later)
        # Centring first keeps a small variance accurate next to large values.
        deviations = self._surplus + self._discount * (later - expected[self._rows])
        penalties = self._penalty(self._mean(deviations**2))
        rows = np.maximum(self._rewards + problem.gamma * expected - penalties, problem.floor)
        clipped = np.minimum(rows, problem.ceiling).reshape(problem.allowed.shape)
        q = np.where(problem.allowed, clipped, -np.inf)
        return q, np.where(self._acts, q.max(axis=1), 0.0)

    def _mean(self, entries: Floats) -> Floats:
        sums = np.bincount(self._rows, self._weights * entries, self._problem.allowed.size)
        return sums.astype(np.float64, copy=False)
