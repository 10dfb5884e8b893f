"""Bellman steps, backward induction and the fixed point, when a state's actions share a budget."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drqi.core import accuracy
from drqi.core.arrays import Floats
from drqi.core.problem import FixedPoint, Iterate, Problem
from drqi.core.progress import Progress
from drqi.reference.game import Game
from drqi.reference.rectangular import saddle
from drqi.reference.strategies import Strategy, chain_values

# Newton's method gets this many steps to improve on the best point.
_PATIENCE = 5


@dataclass(frozen=True, eq=False)
class _Step:
    """T V and what `policy` earns from V are both within `error` of `values`."""

    values: Floats
    q: Floats
    policy: Floats
    probabilities: Floats
    error: float


def bellman(problem: Problem, values: Floats) -> Floats:
    assert problem.budgets is not None
    return _step(Game.of(problem), problem.budgets, None, values).q


def backward(stages: Sequence[Problem], policy: Floats | None, final: Floats | None) -> Iterate:
    horizon, shape = len(stages), stages[0].allowed.shape
    values, errors = np.zeros((horizon + 1, shape[0])), np.zeros(horizon + 1)
    q, played = np.zeros((2, horizon, *shape))
    values[-1], progress = 0 if final is None else final, Progress()
    for h in reversed(range(horizon)):
        progress.report("reference: step %d of %d", horizon - h, horizon)
        game, budgets = Game.of(stages[h]), stages[h].budgets
        assert budgets is not None
        step = _step(game, budgets, None if policy is None else policy[h], values[h + 1])
        values[h], q[h], played[h] = step.values + game.terminal, step.q, step.policy
        errors[h] = game.gamma * errors[h + 1] + step.error
    each = np.array([stage.acting for stage in stages]) * errors[:-1, None]
    return Iterate(values[:-1], q, float(errors.max()), horizon, each, played)


def fixed_point(
    game: Game, budgets: Floats, policy: Floats | None, tol: float | None, rtol: float | None
) -> FixedPoint:
    """V is within |T V - V| / (1 - gamma) of the fixed point, wherever it came from.

    Newton's method solves the chain of both players' last choices. It can cycle, so where it fails
    plain steps follow from the best point, for twice as long each time.
    """
    values, never = np.zeros(len(budgets)), np.zeros(game.allowed.size, np.bool_)
    least, idle, plain, stretch, sweeps, progress = np.inf, 0, 0, _PATIENCE, 0, Progress()
    while True:
        step, sweeps = _step(game, budgets, policy, values), sweeps + 1
        progress.report("reference: sweep %d", sweeps)
        change = float(np.abs(step.values - values).max())
        idle = 0 if change + step.error < game.gamma * least else idle + 1
        if change + step.error < least:
            least, best = change + step.error, step
        error = max(least / (1 - game.gamma), 0)
        if change <= 4 * step.error or accuracy.is_met(best.values, error, tol, rtol):
            break
        if idle >= _PATIENCE and not plain:
            step, plain, stretch, idle = best, stretch, 2 * stretch, 0
        if plain:
            values, plain, idle = step.values, plain - 1, 0
        else:
            strategy = Strategy(step.policy, never, step.probabilities)
            values = chain_values(game, strategy, step.probabilities, never)
    actions = np.where(game.allowed.any(axis=1), best.policy.argmax(axis=1), -1)
    work = sweeps * int(game.used(policy).sum())
    return FixedPoint(best.values, actions, error, sweeps, work, None, best.policy, best.q)


def _step(game: Game, budgets: Floats, policy: Floats | None, values: Floats) -> _Step:
    sign, targets = -1 if game.optimistic else 1, game.targets(values)
    used = game.used(policy)[game.rows.owners]
    shares = None if policy is None else policy.ravel()
    found = saddle.solve(game.rows.keeping(used), sign * targets[used], budgets, shares)
    middle, probabilities = sign * (found.lower + found.upper) / 2, game.rows.centre.copy()
    probabilities[used] = found.probabilities
    if policy is None:
        q = np.minimum(game.q(game.rows.total(game.rows.centre * targets)), middle[:, None])
    else:
        q = game.q(game.rows.total(probabilities * targets))
    error = float((found.upper - found.lower).max()) / 2 + game.rounding(values)
    return _Step(middle, q, found.policy.reshape(q.shape), probabilities, error)
