"""Strategies for both sides of a game, and from them a lower and an upper bound.

Without a discount the Bellman equation has many solutions, and a greedy policy may loop for ever.
So strategies come from games with an ever smaller discount. Each bound is then one side's best
response to the other's strategy, with a tiny bonus for each step. Only `proof` is trusted.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints, reduce_rows
from drqi.core.policy import one_hot
from drqi.core.progress import Progress
from drqi.core.sparse_rows import SparseRows
from drqi.fast.episodic import infinite, proof
from drqi.fast.episodic.game import Game
from drqi.fast.menus import solver
from drqi.fast.menus.menu import Discount, Moves
from drqi.fast.menus.solver import Unsolved
from drqi.fast.menus.steps import ABOVE, Plan

_LEAKS = (1e-9, 1e-18, 1e-27)
_MOST_ROUNDS, _MOST_REPLIES = 1000, 60
# Nature has settled once no value moves by this share of itself.
_SETTLED = 2.0**-40
_LEAST_BONUS, _ALL_BUT = 1e-180, 1e-11


@dataclass(frozen=True, eq=False)
class Enclosure:
    """Bounds as pairs of floats, and actions that secure the lower one."""

    lower: Floats
    upper: Floats
    actions: Ints


def enclosures(
    game: Game, given: Floats | None, terminal: Floats
) -> Iterator[Enclosure | Unsolved]:
    """One attempt for each discount that is tried. `terminal` has no infinite value."""
    search = _Search(game, given, terminal)
    for discount in search.discounts():
        try:
            yield search.attempt(discount)
        except Unsolved as obstacle:
            yield obstacle


class _Search:
    def __init__(self, game: Game, given: Floats | None, terminal: Floats) -> None:
        self._game, self._given, self._terminal = game, given, terminal
        self._problem = problem = game.problem
        self._real = Discount(problem.gamma, 1 - problem.gamma)
        self._unpaid, self._progress = np.zeros(game.table.n_rows), Progress()
        stated = (game.table.rewards, problem.pair_rewards, problem.unlisted_rewards, terminal)
        self._rewards = np.concatenate([part for part in stated if part is not None])
        self._choice: Ints | None = None
        self._replies: SparseRows | None = None

    def discounts(self) -> list[Discount]:
        """Where play must end, a leak is a toll that grows large if it never does."""
        if self._problem.gamma < 1:
            return [self._real]
        toll = np.sign(self._problem.endless) * (np.abs(self._rewards).max() or 1)
        return [Discount(1 - leak, leak, toll / np.sqrt(leak)) for leak in _LEAKS]

    def attempt(self, discount: Discount) -> Enclosure:
        problem = self._problem
        values, actions, replies = self._strategies(discount)
        policy = self._given
        if policy is None:
            policy = one_hot(actions, problem.n_actions) * problem.allowed
        if problem.gamma == 1 and not problem.endless:
            infinite.require_finite(self._game, self._given, policy, values)
        lower = self._bound(replies, policy, -1, np.zeros(problem.n_states, np.bool_))
        # Where the prize is all but sure, play could idle for ages, and the bonus add up.
        is_won = problem.acting & (lower[:, 0] > self._prize * (1 - _ALL_BUT))
        return Enclosure(lower, self._bound(replies, self._given, 1, is_won), actions)

    @cached_property
    def _prize(self) -> float:
        """The most that an episode can earn, where only its last step pays; else infinity."""
        game, problem = self._game, self._problem
        assert game.table.rewards is not None
        heads, paid = game.heads(game.table), game.table.rewards
        goes_on, later = (
            np.append(problem.acting, False)[heads],
            np.append(self._terminal, 0)[heads],
        )
        pays_on = (paid[goes_on] > 0).any() or (problem.sets.open and (game.unlisted > 0).any())
        prize = max((paid + later).max(initial=0), self._terminal.max())
        return np.inf if pays_on or problem.endless or not prize else float(prize)

    def _strategies(self, discount: Discount) -> tuple[Floats, Ints, SparseRows]:
        """Nature improves its replies, and the agent answers each set of them exactly."""
        game, replies = self._game, self._replies
        if replies is None:
            # Under the centre a reward is felt from afar. It need not lie in the set.
            centre = game.table.weights * ~game.barred[game.heads(game.table)]
            values, _ = self._response(replace(game.table, weights=centre), discount)
            replies = game.look(values, discount).replies
        values, actions = self._response(replies, discount)
        for _ in range(_MOST_ROUNDS):
            look = game.look(values, discount)
            targets = game.targets(replies, values, discount)[0]
            held = reduce_rows(np.add, replies.indptr, replies.weights * targets)
            improves = game.sign * (held - look.gain) > look.error
            if not improves.any():
                break
            self._replies = replies = _blended(improves[game.rows], look.replies, replies)
            before, (values, actions) = values[:, 0], self._response(replies, discount)
            if (np.abs(values[:, 0] - before) <= _SETTLED * np.abs(before) + _LEAST_BONUS).all():
                break
        self._replies = replies
        return values, actions, replies

    def _response(self, replies: SparseRows, discount: Discount) -> tuple[Floats, Ints]:
        self._progress.report("sweep %d of nature's replies", self._game.operator.sweeps)
        moves = Moves.of(replies, self._unpaid, self._problem.allowed, self._given)
        found = solver.solve(
            moves, self._terminal, Plan(ABOVE), discount=discount, choice=self._choice
        )
        self._choice = found.choice
        return found.upper, np.append(moves.rows, 0)[found.choice] % self._problem.n_actions

    def _bound(
        self, replies: SparseRows, policy: Floats | None, side: int, is_won: Bools
    ) -> Floats:
        """The best response of whoever gains by `side`, to a menu that grows until it holds."""
        game, problem = self._game, self._problem
        moves, bonus = self._moves(replies, policy, side, ~is_won), np.zeros(game.table.n_rows)
        given = np.where(is_won, self._prize, self._terminal)
        may_rest = side * problem.endless <= 0
        for reply in range(_MOST_REPLIES):
            values = self._values(moves, given, bonus, policy, side)
            values[values[:, 0] - self._prize + values[:, 1] > 0] = self._prize, 0
            if may_rest:
                # A bonus must not blur a value of 0, or lead past it where no reward does.
                is_past = (side * values[:, 0] > 0) & (side * self._rewards <= 0).all()
                values[is_past | (np.abs(values[:, 0]) < solver.NEGLIGIBLE)] = 0
            look = game.look(values, self._real)
            proved = proof.holds(game, look, values, policy, side)
            if proved.all():
                return values
            rests = (values[:, 0] == 0).repeat(problem.n_actions) & game.is_level(look, side)
            needed = np.maximum(2 * look.error, _LEAST_BONUS) * ~(rests & may_rest)
            bonus = np.where(1.5 * bonus < needed, needed, bonus)
            if reply:
                moves = moves.joined(self._moves(look.replies, policy, side, ~proved & ~is_won))
        raise Unsolved("nature can prolong an episode too much for double precision")

    def _moves(self, replies: SparseRows, policy: Floats | None, side: int, states: Bools) -> Moves:
        """The moves of some states, mirrored for a lower bound."""
        assert replies.rewards is not None
        table, allowed = replace(replies, rewards=side * replies.rewards), self._problem.allowed
        table = table.select(states[self._game.rows // self._problem.n_actions])
        moves = Moves.of(table, self._unpaid, allowed, policy)
        kept = states[moves.owners]
        return replace(moves, rows=moves.rows[kept], owners=moves.owners[kept])

    def _values(
        self, moves: Moves, given: Floats, bonus: Floats, policy: Floats | None, side: int
    ) -> Floats:
        if policy is not None and (np.count_nonzero(policy, axis=1) > 1).any():
            bonus = (policy * bonus.reshape(policy.shape)).sum(axis=1)
        moves = replace(moves, bonus=np.tile(bonus, moves.table.n_rows // len(bonus)))
        given, endless = side * given, side * self._problem.endless
        found = solver.solve(moves, given, Plan(ABOVE), discount=self._real, endless=endless).upper
        if not np.isfinite(found).all():
            raise Unsolved("play can go round a cycle whose rewards cancel or nearly cancel")
        return side * found


def _blended(takes: Bools, new: SparseRows, old: SparseRows) -> SparseRows:
    names = ("columns", "weights", "rewards", "ends")
    return replace(old, **{n: np.where(takes, getattr(new, n), getattr(old, n)) for n in names})
