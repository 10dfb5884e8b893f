"""The reward until play arrives at a target, where any chance of missing it is worth `endless`.

The states from which arrival is sure are found by two nested loops, and the game among them is an
ordinary total reward. Whoever loses by `endless` tries to arrive, and the other side to prevent it.
"""

from dataclasses import replace

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.balls import Nominal
from drqi.core.errors import SolverError
from drqi.core.problem import FixedPoint, Problem
from drqi.reference import episodic, nature
from drqi.reference.game import Game

# A probability below this is what rounding has left of 0.
_NOTHING = 1e-14


def reward_until(problem: Problem, game: Game, policy: Floats | None) -> FixedPoint:
    used = game.used(policy).reshape(game.allowed.shape)
    safe, ways = _arriving(problem, game, policy, np.ones(len(game.paid), np.bool_))
    kept = confined(game, safe, problem.endless, used & safe[:, None])
    played = None if policy is None else policy * kept.allowed
    point = episodic.total_reward(kept, played, problem.endless)
    actions = np.where(safe | ~used.any(axis=1), point.actions, ways)
    return replace(point, values=np.where(safe, point.values, problem.endless), actions=actions)


def worthless(problem: Problem, game: Game, policy: Floats | None) -> Bools:
    """States in which the total reward is exactly 0, because no outcome on the way has any."""
    if problem.endless:
        return _arriving(problem, game, policy, game.paid == 0)[0]
    states, signs = np.ones(problem.n_states, np.bool_), set(np.sign(game.paid).tolist())
    while (kept := stay_worthless(game, policy, states, signs)).sum() < states.sum():
        states = kept
    return states


def stay_worthless(game: Game, policy: Floats | None, later: Bools, signs: set[float]) -> Bools:
    """The states that are worth 0 if those marked in `later` are.

    If all rewards from here on have one of the `signs`, the side that loses by them shuns them.
    """
    used = game.used(policy).reshape(game.allowed.shape)
    signs = signs - {0}
    counts = (game.paid != 0) | _into(game, ~later)
    is_shunned = len(signs) == 1 and _nature_tries(game, min(signs))
    is_zero = ~_occurs(game, counts, sought=not is_shunned) & used
    can_choose = signs == {-1} and policy is None
    return np.asarray((is_zero == used).all(axis=1) | (can_choose & is_zero.any(axis=1)))


def _arriving(
    problem: Problem, game: Game, policy: Floats | None, usable: Bools
) -> tuple[Bools, Ints]:
    """The states that surely arrive by `usable` outcomes; for the others, an action that misses."""
    assert problem.terminal_values is not None
    used = game.used(policy).reshape(game.allowed.shape)
    targets = ~used.any(axis=1) & np.isfinite(problem.terminal_values)
    agent_tries, tries = (
        policy is None and problem.endless < 0,
        _nature_tries(game, problem.endless),
    )
    safe, ways = targets | used.any(axis=1), used.argmax(axis=1)
    while True:
        stays, near = ~_occurs(game, ~(usable & _into(game, safe)), sought=not tries), targets
        while True:
            good = stays & _occurs(game, usable & _into(game, near), sought=tries)
            arrives = (good & used).any(axis=1) if agent_tries else (good | ~used).all(axis=1)
            if not (safe & arrives & ~near).any():
                break
            near = near | (safe & arrives)
        if np.array_equal(near, safe):
            return safe, ways
        ways, safe = np.where(safe & ~near, (used & ~good).argmax(axis=1), ways), near


def confined(game: Game, safe: Bools, endless: float, among: Bools | None) -> Game:
    """The rows that keep play `safe`, without the outcomes that would leave."""
    leaves = ~_into(game, safe)
    allowed = game.allowed if among is None else among
    allowed = allowed & ~_occurs(game, leaves, sought=not _nature_tries(game, endless))
    is_used = allowed.ravel()[game.rows.owners]
    if (is_used & leaves & (game.rows.centre > 0)).any() and not game.rows.is_box:
        raise SolverError("the reference can keep nature from infinite values only in intervals")
    kept = is_used & ~leaves
    rows, paid, successors = game.rows.keeping(kept), game.paid[kept], game.successors[kept]
    return replace(game, rows=rows, paid=paid, successors=successors, allowed=allowed)


def _nature_tries(game: Game, endless: float) -> bool:
    return (endless > 0) != game.optimistic


def _into(game: Game, states: Bools) -> Bools:
    """The outcomes that lead to one of the states. An ending leads to none."""
    return np.append(states, False)[game.successors]


def _occurs(game: Game, outcomes: Bools, sought: bool) -> Bools:
    """By pair, whether one of the outcomes can occur if nature seeks it, or else shuns it."""
    rows = game.rows
    is_sure = (
        rows.lower > 0 if rows.is_box else (rows.centre > 0) & (sought or rows.ball is Nominal)
    )
    occurs = rows.total(outcomes) > 0
    is_open = occurs & (rows.total(~outcomes) > 0) & (rows.total(outcomes & is_sure) == 0)
    doubtful, theirs = rows.take(is_open)
    reply = nature.worst(
        doubtful, np.where(outcomes[theirs], -1.0 if sought else 1.0, 0), accuracy=0
    )
    occurs[is_open] = np.abs(reply.value) > _NOTHING
    return np.asarray(occurs.reshape(game.allowed.shape))
