"""Expected total reward, for gamma 1, enclosed between the values of two perturbed games.

Without a discount, loops that pay nothing give T V = V many solutions, and a small residual proves
nothing. So every step is charged a toll. If L solves that game to within less than the toll, then
L < T L strictly in the true game: play against the greedy policy either ends or gains without
limit, and the policy earns at least L. Likewise a bonus on every step, with nature's choice held
fixed, gives an upper bound. Loops that pay nothing are dealt with beforehand, from the graph alone.
"""

from dataclasses import replace
from typing import NoReturn

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.balls import Nominal
from drqi.core.errors import NotFiniteError, SolverError
from drqi.core.problem import FixedPoint
from drqi.reference.game import END, Game
from drqi.reference.strategies import Equilibrium, equilibrium

# Both in units of the largest reward. Either side may stop at the limit, so every game is finite.
_LIMIT = 1e10
_FIRST_TOLL = 1e-6
_TOLL_IN_ROUNDINGS = 8


def total_reward(game: Game, policy: Floats | None, endless: float = 0) -> FixedPoint:
    """If `endless` is not 0, it is the worth of never ending, and every value must be finite."""
    clips = np.abs(np.concatenate((game.floor, game.ceiling)))
    game = replace(game, scale=max(game.scale, clips[np.isfinite(clips)].max(initial=0)) or 1.0)
    cautious, safe = _with_right_to_stop(game, policy)
    if endless < 0:
        cautious, safe = game, np.zeros_like(safe)
    rough = _perturbed(game, cautious, policy, -_FIRST_TOLL * game.scale)
    toll = _TOLL_IN_ROUNDINGS * rough.last.error
    start = rough.values if toll < _FIRST_TOLL * game.scale else None
    lower = _perturbed(game, cautious, policy, -toll, start)
    generous, entries = _generous(game, policy, lower, endless)
    bonus = _TOLL_IN_ROUNDINGS * generous.rounding(lower.values)
    upper = _perturbed(game, generous, policy, bonus)
    if lower.residual >= toll or upper.residual >= bonus:
        raise SolverError("with gamma 1, the reference could not enclose this model's values")
    low, high = lower.values, upper.values[entries]
    actions = lower.actions(game.allowed)
    if policy is None:
        # Where stopping at 0 is best, only a safe action really earns it.
        safe = safe.reshape(game.allowed.shape)
        actions = np.where(safe.any(axis=1) & (low <= toll), safe.argmax(axis=1), actions)
    error = float(np.abs(high - low).max()) / 2 + 2 * max(toll, bonus)
    sweeps, rows = rough.sweeps + lower.sweeps, rough.rows_evaluated + lower.rows_evaluated
    return FixedPoint((low + high) / 2, actions, error, sweeps, rows)


def _perturbed(
    original: Game, game: Game, policy: Floats | None, extra: float, start: Floats | None = None
) -> Equilibrium:
    """`game` with `extra` paid on every step. A value at the limit refuses the `original`."""
    limit = _LIMIT * game.scale
    floor, ceiling = np.maximum(game.floor, -limit), np.minimum(game.ceiling, limit)
    game = replace(game, paid=game.paid + extra, floor=floor, ceiling=ceiling)
    if start is None:
        start = game.state_values(game.q(floor), policy)
    # The graph of a chain must be exact, and an interior-point solver leaves no mass at 0.
    found = equilibrium(game, policy, start, accuracy=0)
    if not np.abs(found.values).max() < limit / 2:
        _refuse(original, policy)
    return found


def _refuse(game: Game, policy: Floats | None) -> NoReturn:
    """Finite values stay put as gamma nears 1, and the others grow like 1 / (1 - gamma)."""
    start = np.zeros(len(game.allowed))
    near, nearer = (
        equilibrium(replace(game, gamma=gamma), policy, start, accuracy=0).values
        for gamma in (1 - 1e-9, 1 - 1e-11)
    )
    endless = np.abs(nearer - near) > 1e-3 * game.scale + np.abs(near)
    if endless.any():
        state = int(endless.argmax())
        raise NotFiniteError(state, "grows" if nearer[state] > 0 else "falls")
    raise SolverError(
        "with gamma = 1, play can stay in a loop that pays nothing on average, and the reference "
        "cannot prove the values: pass a discount or a horizon"
    )


def _with_right_to_stop(game: Game, policy: Floats | None) -> tuple[Game, Bools]:
    """The same values, with a floor of 0 on the rows after which the agent need never lose."""
    safe = _keeping_to(game, game.paid >= 0, policy)
    secured = np.maximum(game.floor, np.minimum(game.ceiling, 0))
    return replace(game, floor=np.where(safe, secured, game.floor)), safe


def _keeping_to(game: Game, good: Bools, policy: Floats | None, forced: bool = False) -> Bools:
    """The rows after which only `good` outcomes ever occur, whatever nature does.

    The agent helps, unless it follows a policy or the result must hold when `forced`.
    """
    used = game.used(policy).reshape(game.allowed.shape)
    states = np.ones(len(used), dtype=np.bool_)
    while True:
        bad = ~good | ~np.append(states, True)[game.successors]
        rows = (game.rows.total(bad) == 0).reshape(used.shape) & used
        kept = (rows == used).all(axis=1)
        if policy is None and not forced:
            kept |= rows.any(axis=1)
        if np.array_equal(kept, states):
            return np.asarray(rows.ravel())
        states = kept


def _generous(
    game: Game, policy: Floats | None, lower: Equilibrium, endless: float
) -> tuple[Game, Ints]:
    """A game worth at least as much as `game`, and the state in it that stands for each state."""
    entries, probabilities = np.arange(len(game.allowed)), lower.last.probabilities
    if not game.optimistic:
        occurs = probabilities > 0
        rows = replace(game.rows, ball=Nominal, centre=probabilities).keeping(occurs)
        game = replace(game, rows=rows, paid=game.paid[occurs], successors=game.successors[occurs])
    if policy is None:
        # Where play must end, giving up is worth less than any state.
        giving_up = 2 * lower.values.min() - game.scale if endless < 0 else 0.0
        game, entries = _without_free_loops(game, giving_up)
    if endless >= 0:
        game, _ = _with_right_to_stop(game, policy)
    if not endless and not (game.paid[game.successors != END] > 0).any():
        # Only the last step pays, so no long wait under the bonus can earn more than it does.
        game = replace(game, ceiling=np.minimum(game.ceiling, game.paid.max(initial=0)))
    barren = _keeping_to(game, game.paid <= 0, policy, forced=True)
    at_most = np.minimum(game.ceiling, np.maximum(game.floor, 0))
    return replace(game, ceiling=np.where(barren, at_most, game.ceiling)), entries


def _free_loops(game: Game) -> tuple[Bools, Ints]:
    """The rows of the largest sets in which the agent can wander unpaid, and each state's set."""
    n_states, n_actions = game.allowed.shape
    owners = game.rows.owners
    states = owners // n_actions
    free = (game.paid == 0) & (game.successors != END)
    staying = game.allowed.ravel() & (game.rows.total(~free) == 0)
    while True:
        edges = staying[owners]
        cells = (states[edges], game.successors[edges])
        graph = sparse.csr_array((np.ones(edges.sum()), cells), shape=(n_states, n_states))
        _, sets = csgraph.connected_components(graph, connection="strong")
        leaving = staying & (game.rows.total(sets[states] != sets[game.successors]) > 0)
        if not leaving.any():
            return staying, sets.astype(np.int64)
        staying &= ~leaving


def _without_free_loops(game: Game, giving_up: float) -> tuple[Game, Ints]:
    """Unroll each free loop into a line, which is entered at its first state.

    A state's first row that stayed in the loop now moves on along the line, and at its last state
    ends the episode for `giving_up`. So the agent can take any way out, or none, but cannot circle.
    """
    staying, sets = _free_loops(game)
    n_states, n_actions = game.allowed.shape
    staying = staying.reshape(n_states, n_actions)
    entries, following = np.arange(n_states), np.full(n_states, END)
    looping = staying.any(axis=1)
    for label in np.unique(sets[looping]):
        line = np.flatnonzero(sets == label)
        entries[line], following[line[:-1]] = line[0], line[1:]
    passing = staying & (staying.cumsum(axis=1) == 1)
    owners = game.rows.owners
    successors = np.where(
        passing.ravel()[owners],
        following[owners // n_actions],
        np.append(entries, END)[game.successors],
    )
    allowed = game.allowed & (passing | ~staying)
    paid = np.where(passing.ravel()[owners] & (successors == END), giving_up, game.paid)
    return replace(game, successors=successors, allowed=allowed, paid=paid), entries
