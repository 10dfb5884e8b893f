"""The reference back end: primal programmes inside plain loops. See `drqi.core.problem`."""

from collections.abc import Sequence

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import SolverError
from drqi.core.problem import FixedPoint, Iterate, Problem
from drqi.reference import episodic, nature
from drqi.reference.game import Game, sweep
from drqi.reference.strategies import equilibrium

_DEFAULT_TOL = 1e-8
# Without a stated tolerance, a bound beyond this share of the values' size is a failure.
_USELESS = 1e-4

inner = nature.inner


def bellman(problem: Problem, values: Floats) -> Floats:
    return _step(Game.of(problem), None, values)[0]


def iterate(
    problem: Problem, policy: Floats | None, start: Floats, sweeps: int, until: float = 0
) -> Iterate:
    """Robust Q-iteration: Q_(k+1) = r + gamma min P.V_k, and V_(k+1) = max Q_(k+1)."""
    game = Game.of(problem)
    values, q, error, done = start, game.q(np.repeat(start, problem.n_actions)), 0.0, 0
    moved = np.inf
    while done < sweeps and moved >= until:
        # The solver's noise must not keep V moving for ever.
        q, following, step_error = _step(game, policy, values, moved / 4 if until else np.inf)
        values, moved = following, np.abs(following - values).max()
        error, done = game.gamma * error + step_error, done + 1
    return Iterate(values, q, error, done)


def backward(stages: Sequence[Problem], policy: Floats | None) -> Iterate:
    horizon, (n_states, n_actions) = len(stages), stages[0].allowed.shape
    values, errors = np.zeros((horizon + 1, n_states)), np.zeros(horizon + 1)
    q = np.zeros((horizon, n_states, n_actions))
    game = Game.of(stages[-1])
    for h in reversed(range(horizon)):
        if h + 1 < horizon and stages[h] is not stages[h + 1]:
            game = Game.of(stages[h])
        q[h], values[h], error = _step(game, None if policy is None else policy[h], values[h + 1])
        errors[h] = game.gamma * errors[h + 1] + error
    return Iterate(values[:-1], q, float(errors.max()), horizon)


def fixed_point(problem: Problem, policy: Floats | None, tol: float | None) -> FixedPoint:
    game = Game.of(problem)
    if game.gamma == 1:
        point = episodic.total_reward(game, policy)
    else:
        point = _discounted(game, policy, tol or _DEFAULT_TOL)
    size = max(game.scale, float(np.abs(point.values).max()))
    wanted = tol or max(_DEFAULT_TOL, _USELESS * size)
    if not point.error_bound <= wanted:
        raise SolverError(
            f"the reference can prove an error of {point.error_bound:.2g}, not {wanted:.2g}"
        )
    return point


def _step(
    game: Game, policy: Floats | None, values: Floats, accuracy: float = np.inf
) -> tuple[Floats, Floats, float]:
    """The next Q and V, and a bound on their error."""
    found = sweep(game, values, game.used(None), accuracy)
    q = game.q(found.expectations)
    return q, game.state_values(q, policy), found.error


def _discounted(game: Game, policy: Floats | None, tol: float) -> FixedPoint:
    """T is a contraction, so V is within |T V - V| / (1 - gamma) of its fixed point."""
    values, sweeps, rows = np.zeros(len(game.allowed)), 0, 0
    residual = tol * (1 - game.gamma)
    # Only the last few sweeps need gaps as narrow as the tolerance.
    for accuracy in (np.inf, residual / 4, 0):
        found = equilibrium(game, policy, values, accuracy)
        values, sweeps, rows = found.values, sweeps + found.sweeps, rows + found.rows_evaluated
        if found.residual <= residual:
            break
    error = found.residual / (1 - game.gamma)
    return FixedPoint(values, found.actions(game.allowed), error, sweeps, rows)
