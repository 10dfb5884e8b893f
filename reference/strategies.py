"""Robust policy iteration (Hoffman and Karp's scheme for stochastic games).

The maximiser fixes a strategy, the minimiser finds its best reply by policy iteration of its own,
and the maximiser improves. A floor is the maximiser's option to stop and take it, and a ceiling is
the minimiser's. Nothing here is trusted: callers prove their bounds from the final residual.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.errors import SolverError
from drqi.core.progress import Progress
from drqi.reference.game import END, Game, Sweep, sweep

_REPLY_STEPS = 100
_SPARE_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class Strategy:
    """The maximiser's choices: (S, A) weights, the rows that take the floor, and for an optimistic
    game the distributions."""

    weights: Floats
    floored: Bools
    probabilities: Floats


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """`residual` bounds |T V - V| for V = `values`, and `last` is the sweep that shows it."""

    values: Floats
    weights: Floats
    last: Sweep
    residual: float
    sweeps: int
    rows_evaluated: int

    def actions(self, allowed: Bools) -> Ints:
        return np.where(allowed.any(axis=1), self.weights.argmax(axis=1), -1)


def equilibrium(
    game: Game, policy: Floats | None, values: Floats, accuracy: float = np.inf
) -> Equilibrium:
    """Improve from `values` until no choice gains more than the error of a sweep."""
    used, strategy = game.used(policy), None
    sweeps, rows_evaluated, progress = 0, 0, Progress()
    for _ in range(_SPARE_ROUNDS + 2 * len(values)):
        last = sweep(game, values, used, accuracy)
        sweeps, rows_evaluated = sweeps + 1, rows_evaluated + int(used.sum())
        progress.report("reference: sweep %d", sweeps)
        better = _improved(game, policy, strategy, values, last)
        if better is strategy:
            change = game.state_values(game.q(last.expectations), policy) - values
            residual = float(np.abs(change).max()) + last.error
            return Equilibrium(values, better.weights, last, residual, sweeps, rows_evaluated)
        strategy = better
        values, steps = _best_reply(game, strategy, values, last, accuracy)
        sweeps += steps
        rows_evaluated += steps * int(np.count_nonzero(strategy.weights))
    raise SolverError("the reference's policy iteration did not settle")


def _improved(
    game: Game, policy: Floats | None, old: Strategy | None, values: Floats, last: Sweep
) -> Strategy:
    """A choice changes only for a clear gain, so that ties cannot cycle; `old` if none does."""
    margin = 2 * last.error
    q = game.q(last.expectations)
    floored = last.expectations <= game.floor + margin
    weights = policy
    if weights is None:
        first_best = (q >= q.max(axis=1, keepdims=True) - margin / 2).argmax(axis=1)
        weights = (first_best[:, None] == np.arange(q.shape[1])) * game.allowed.astype(np.float64)
    if old is None:
        return Strategy(weights, floored, last.probabilities)
    held = last.expectations
    if game.optimistic:
        held = game.rows.total(old.probabilities * game.targets(values))
    old_q = np.where(old.floored, game.floor, np.minimum(held, game.ceiling)).reshape(q.shape)
    switches = game.state_values(q, policy) > game.state_values(old_q, old.weights) + margin
    if not switches.any():
        return old
    # In an action that is not played yet, every choice is new.
    renewed = ((q > old_q + margin) | (old.weights == 0)).ravel()
    return Strategy(
        np.where(switches[:, None], weights, old.weights),
        np.where(renewed, floored, old.floored),
        np.where(renewed[game.rows.owners], last.probabilities, old.probabilities),
    )


def _best_reply(
    game: Game, strategy: Strategy, values: Floats, last: Sweep, accuracy: float
) -> tuple[Floats, int]:
    """The values of `strategy` against the minimiser, and the number of sweeps that it took."""
    played = game.used(strategy.weights) & ~strategy.floored
    probabilities = strategy.probabilities if game.optimistic else last.probabilities
    capped = last.expectations > game.ceiling
    for step in range(1, _REPLY_STEPS + 1):
        values = chain_values(game, strategy, probabilities, capped)
        if game.optimistic:
            expectations = game.rows.total(probabilities * game.targets(values))
            error = game.rounding(values)
        else:
            last = sweep(game, values, played, accuracy)
            expectations, probabilities, error = last.expectations, last.probabilities, last.error
        capped = expectations > game.ceiling
        q = np.where(strategy.floored, game.floor, np.minimum(expectations, game.ceiling))
        reached = game.state_values(q.reshape(game.allowed.shape), strategy.weights)
        if (values - reached).max() <= 2 * error:
            return values, step
    return values, _REPLY_STEPS


def chain_values(game: Game, strategy: Strategy, probabilities: Floats, capped: Bools) -> Floats:
    """Solve the linear system that is left when every choice is fixed."""
    n_states, n_actions = game.allowed.shape
    stopped = strategy.floored | capped
    mass = game.rows.spread(strategy.weights.ravel() * ~stopped) * probabilities
    states, moving = game.rows.owners // n_actions, (mass > 0) & (game.successors != END)
    cells = (states[moving], game.successors[moving])
    moves = sparse.csc_array((game.gamma * mass[moving], cells), shape=(n_states, n_states))
    if game.gamma == 1:
        exits = (strategy.weights * stopped.reshape(n_states, -1)).sum(axis=1) > 0
        exits[states[(mass > 0) & ~moving]] = True
        endless = _closed_classes(moves, exits | ~game.allowed.any(axis=1))
        if endless.any():
            # Improvement closes only loops that gain, and from those the minimiser must stop.
            return chain_values(game, strategy, probabilities, capped | endless.repeat(n_actions))
    earned = np.where(capped, game.ceiling, game.rows.total(probabilities * game.paid))
    earned = np.where(strategy.floored, game.floor, earned).reshape(n_states, n_actions)
    rewards = game.state_values(earned, strategy.weights)
    try:
        factors = splu(sparse.eye_array(n_states, format="csc") - moves)
    except RuntimeError as error:
        raise SolverError("a loop is left too rarely for its value to be computed") from error
    values = factors.solve(rewards)
    wide = values.astype(np.longdouble)
    residual = rewards + moves.astype(np.longdouble) @ wide - wide
    return np.asarray(values + factors.solve(residual.astype(np.float64)))


def _closed_classes(moves: "sparse.csc_array[np.float64]", exits: Bools) -> Bools:
    """The states of the classes that a chain never leaves."""
    _, classes = csgraph.connected_components(moves, connection="strong")
    sources, targets = moves.nonzero()
    leaking = np.concatenate(
        (classes[exits], classes[sources][classes[sources] != classes[targets]])
    )
    return ~np.isin(classes, leaking)
