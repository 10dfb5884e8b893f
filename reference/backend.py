"""The reference back end: primal programmes inside plain loops. See `drqi.core.problem`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drqi.core import accuracy
from drqi.core.arrays import Floats
from drqi.core.errors import SolverError
from drqi.core.problem import FixedPoint, Iterate, Problem
from drqi.core.progress import Progress
from drqi.reference import arrival, episodic, nature
from drqi.reference.game import Game, sweep
from drqi.reference.rectangular import solver as rectangular
from drqi.reference.strategies import equilibrium

# Without a stated tolerance, a bound beyond this share of the values' size is a failure.
_USELESS = 1e-4

inner = nature.inner


def bellman(problem: Problem, values: Floats) -> Floats:
    if problem.budgets is not None:
        return rectangular.bellman(problem, values)
    game = Game.of(problem)
    if not problem.endless:
        return _step(game, None, values)[0]
    is_safe = np.isfinite(values)
    kept = arrival.confined(game, is_safe, problem.endless, None)
    q = _step(kept, None, np.where(is_safe, values, 0))[0]
    return np.where(game.allowed & ~kept.allowed, problem.endless, q)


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


def backward(
    stages: Sequence[Problem],
    policy: Floats | None,
    final: Floats | None = None,
    *,
    by_state: bool = False,
) -> Iterate:
    if stages[0].budgets is not None:
        return rectangular.backward(stages, policy, final)
    horizon, (n_states, n_actions) = len(stages), stages[0].allowed.shape
    values, errors = np.zeros((horizon + 1, n_states)), np.zeros(horizon + 1)
    q = np.zeros((horizon, n_states, n_actions))
    game, values[-1] = Game.of(stages[-1]), 0 if final is None else final
    is_zero, signs = np.tile(values[-1] == 0, (horizon + 1, 1)), set(np.sign(values[-1]).tolist())
    progress = Progress()
    for h in reversed(range(horizon)):
        progress.report("reference: step %d of %d", horizon - h, horizon)
        if h + 1 < horizon and stages[h] is not stages[h + 1]:
            game = Game.of(stages[h])
        acting = None if policy is None else policy[h]
        q[h], values[h], error = _step(game, acting, values[h + 1])
        errors[h], values[h] = game.gamma * errors[h + 1] + error, values[h] + game.terminal
        if by_state:
            signs |= set(np.sign(game.paid).tolist())
            is_zero[h] = arrival.stay_worthless(game, acting, is_zero[h + 1], signs)
            values[h] = np.where(is_zero[h], game.terminal, values[h])
    each = np.where(is_zero, 0, errors[:, None])[:-1] if by_state else None
    return Iterate(values[:-1], q, float(errors.max()), horizon, each)


def fixed_point(
    problem: Problem, policy: Floats | None, tol: float | None, rtol: float | None = None
) -> FixedPoint:
    game = Game.of(problem)
    if problem.budgets is not None:
        point = rectangular.fixed_point(game, problem.budgets, policy, tol, rtol)
    elif game.gamma < 1:
        point = _discounted(game, policy, tol, rtol)
    elif problem.endless:
        point = arrival.reward_until(problem, game, policy)
    else:
        point = episodic.total_reward(game, policy)
    is_exact = ~game.allowed.any(axis=1) | np.isinf(point.values)
    if rtol is not None:  # No sum can show that a value is exactly 0.
        is_exact |= arrival.worthless(problem, game, policy)
    values = np.where(is_exact & np.isfinite(point.values), game.terminal, point.values)
    point = replace(point, values=values, errors=np.where(is_exact, 0, point.error_bound))
    accuracy.require(point.values, point.by_state, tol, rtol)
    useless = _USELESS * max(game.scale, accuracy.largest(point.values))
    if tol is None and not np.max(point.by_state) <= max(useless, 0 if game.scale else 1e-8):
        raise SolverError(f"the reference can only prove an error of {point.error_bound:.2g}")
    return point


def _step(
    game: Game, policy: Floats | None, values: Floats, gap: float = np.inf
) -> tuple[Floats, Floats, float]:
    """The next Q and V, and a bound on their error."""
    found = sweep(game, values, game.used(None), gap)
    q = game.q(found.expectations)
    return q, game.state_values(q, policy), found.error


def _discounted(
    game: Game, policy: Floats | None, tol: float | None, rtol: float | None
) -> FixedPoint:
    """T is a contraction, so V is within |T V - V| / (1 - gamma) of its fixed point."""
    values, sweeps, rows = np.zeros(len(game.allowed)), 0, 0
    # Only the last few sweeps need gaps as narrow as the tolerance.
    residual = np.inf
    for share in (1, 0.25, 0):
        found = equilibrium(game, policy, values, share * residual)
        values, sweeps, rows = found.values, sweeps + found.sweeps, rows + found.rows_evaluated
        residual = float(np.min(accuracy.aim(values, tol, rtol))) * (1 - game.gamma)
        if found.residual <= residual:
            break
    error = found.residual / (1 - game.gamma)
    return FixedPoint(values, found.actions(game.allowed), error, sweeps, rows)
