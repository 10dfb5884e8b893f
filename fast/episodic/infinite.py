"""The states whose value is not finite."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from drqi.core.arrays import Bools, Floats, Ints, any_in_row
from drqi.core.errors import NotFiniteError
from drqi.core.problem import Problem, Sets
from drqi.fast.balls import exits
from drqi.fast.episodic import proof
from drqi.fast.episodic.game import Game
from drqi.fast.menus import solver
from drqi.fast.menus.menu import Discount, Moves
from drqi.fast.menus.steps import BOTH, Plan


def require_finite(game: Game, given: Floats | None, policy: Floats, potential: Floats) -> None:
    """Refuse a total reward that grows without limit under `policy`, or falls under every policy.

    That takes a set of states in which play stays, and where each step gains, or loses, against
    the `potential`.
    """
    look, size = game.look(potential, Discount()), game.problem.n_states
    table = look.replies
    assert table.ends is not None
    for side, trend, played in ((1, "grows", policy), (-1, "falls", given)):
        used = proof.used_rows(game, played)
        leaks = any_in_row(used & ~proof.drifts(look, played, side, used.shape))
        leaks |= ~used.any(axis=1)
        taken = used.ravel()[game.rows] & (table.weights > 0)
        heads = np.where(table.ends, size, table.columns)[taken]
        tails = game.rows[taken] // game.problem.n_actions
        while (inside := ~_reaching(tails, heads, leaks)).any():  # Each round drops a state.
            stays = game.keeps(inside, is_willing=side != game.sign).reshape(used.shape)
            escapes = inside[:-1] & (used & ~stays).any(axis=1)
            if not escapes.any():
                raise NotFiniteError(int(inside.argmax()), trend)
            leaks = ~inside[:-1] | escapes


def _reaching(tails: Ints, heads: Ints, targets: Bools) -> Bools:
    """The states with a path to a target or to the ending, which is the last node."""
    size, marked = len(targets), np.flatnonzero(targets)
    edges = np.append(heads, np.full(len(marked), size)), np.append(tails, marked)
    graph = sparse.csr_array((np.ones(len(edges[0])), edges), shape=(size + 1, size + 1))
    found = csgraph.breadth_first_order(graph, size, return_predecessors=False)
    return np.bincount(found, minlength=size + 1) > 0


class Settled(NamedTuple):
    """The states that need no solving, with their actions; and the rows open to the others."""

    is_lost: Bools
    is_free: Bools
    actions: Ints
    allowed: Bools


def settled(game: Game, policy: Floats | None, given: Floats) -> Settled:
    """Where play may fail to reach a finite terminal value, and where it arrives with no reward.

    Whoever loses by `endless` tries to arrive, and the other side to prevent it.
    """
    problem, used = game.problem, proof.used_rows(game, policy)
    is_free = np.zeros(problem.n_states, np.bool_)
    if _has_fixed_support(game):
        table = replace(game.table, weights=game.possible.astype(float), rewards=None)
        moves = Moves.of(table, np.zeros(table.n_rows), problem.allowed, policy)
        ends = np.where(np.isinf(given), given, 0)
        found = solver.solve(moves, ends, Plan(BOTH), endless=problem.endless)
        safe = np.append(np.isfinite(found.upper[:, 0]), False)
        actions = np.append(moves.rows, 0)[found.choice] % problem.n_actions
    else:
        safe, actions = _surely_arriving(game, policy, np.isfinite(given), unpaid=False)
        # Staying and arriving may each be affordable, yet not both at once.
        if not _has_uneven_costs(game.sets):
            unpaid, ways = _surely_arriving(game, policy, np.isfinite(given), unpaid=True)
            is_free, actions = unpaid[:-1], np.where(unpaid[:-1], ways, actions)
    stays = game.keeps(safe, _nature_tries(problem)).reshape(used.shape)
    return Settled(~safe[:-1], is_free, actions, used & stays & (safe[:-1] & ~is_free)[:, None])


def _nature_tries(problem: Problem) -> bool:
    return (problem.endless > 0) != problem.optimistic


def action_values(problem: Problem, values: Floats) -> Floats:
    """The Q table from values of which some are `endless`."""
    is_lost = np.append(np.isinf(values), True)
    stays = Game(problem).keeps(~is_lost, _nature_tries(problem)).reshape(problem.allowed.shape)
    game = Game(replace(problem, allowed=problem.allowed & stays), is_lost)
    zeros = np.zeros((len(values), 2))
    finite = np.column_stack((np.where(is_lost[:-1], 0, values), zeros[:, 0]))
    q = game.look(finite, Discount(), zeros).gain.reshape(stays.shape)
    return np.where(problem.allowed, np.where(stays, q, problem.endless), -np.inf)


def _has_uneven_costs(sets: Sets) -> bool:
    return sets.metric is not None or sets.weights is not None


def _has_fixed_support(game: Game) -> bool:
    """Whether every distribution in a row's set has the same outcomes."""
    sets, rows = game.sets, game.rows
    if sets.lower is not None:
        return bool((sets.lower[game.possible] > 0).all())
    if _has_uneven_costs(sets) or not (sets.table.weights[game.possible] > 0).all():
        return False
    weights = np.where(game.possible, sets.table.weights, np.inf)
    rarest = np.lexsort((weights, rows))[np.flatnonzero(np.diff(rows, prepend=-1))]
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = game.operator.kernel.exit_distance(sets, np.bincount(rarest, None, len(rows)) > 0)
    return not (needed <= sets.radius * (1 + exits.ROUNDED_RADIUS)).any()


def _surely_arriving(
    game: Game, policy: Floats | None, is_finite: Bools, unpaid: bool
) -> tuple[Bools, Ints]:
    """The greatest set in which play stays, and from all of which it can come nearer a target.

    The actions serve the agent: they arrive if it tries to, and otherwise miss where they can.
    """
    used, nature_tries = proof.used_rows(game, policy), _nature_tries(game.problem)
    acting, agent_tries = used.any(axis=1), policy is None and game.problem.endless < 0
    targets = np.append(is_finite & ~acting, False)
    safe, actions = np.append(acting, False) | targets, used.argmax(axis=1)
    while True:  # Each round drops a state, or is the last.
        stays, near = (
            game.keeps(safe, nature_tries, paying=False if unpaid else None),
            targets.copy(),
        )
        while True:
            misses = game.keeps(~near, not nature_tries, paying=True if unpaid else None)
            good = (stays & ~misses).reshape(used.shape) & used
            arrives = good.any(axis=1) if agent_tries else (good == used).all(axis=1)
            if not (new := (safe & ~near)[:-1] & arrives).any():
                break
            near[:-1] |= new
            actions[new] = good[new].argmax(axis=1)
        if not (dropped := (safe & ~near)[:-1]).any():
            return safe, actions
        actions[dropped], safe = (used & ~good)[dropped].argmax(axis=1), near
