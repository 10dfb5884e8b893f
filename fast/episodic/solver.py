"""The expected total reward (gamma = 1), between two proved bounds.

Without a discount the Bellman equation has many solutions, and a greedy policy may loop for ever.
So strategies come from games with a discount ever nearer to 1. Nature's strategy then gives an
upper bound and the agent's a lower bound, each as the other side's best response with a tiny bonus
per step. Only the checks of `proof` are trusted.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drqi.core.arrays import Floats, entry_rows
from drqi.core.balls import Nominal
from drqi.core.errors import NotFiniteError, SolverError
from drqi.core.policy import one_hot
from drqi.core.problem import FixedPoint, Problem
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.episodic import proof
from drqi.fast.episodic.moves import (
    MOST_ROUNDS,
    TOO_LONG,
    Moves,
    NoCandidate,
    best_response,
    chain_values,
)
from drqi.fast.operator import Operator
from drqi.fast.progress import Progress

_DISCOUNTS = (1 - 1e-6, 1 - 1e-9, 1 - 1e-12)
_DEFAULT_TOL = 1e-8
# Without a `tol`, a gap above this share of the values is a failed search, not rounding.
_WIDEST_GAP, _WIDEST_UNPROVED_GAP = 1e-6, 1e-4
# In rounding allowances: one for the check, one for ignored gains, and two for the arithmetic.
_BONUS = 4
_MOST_REPLIES = 100
# What rounding leaves of an outcome that nature has removed.
_DUST = 4 * ROUNDOFF


@dataclass(frozen=True, eq=False)
class _Enclosure:
    lower: Floats
    upper: Floats
    policy: Floats

    @property
    def gap(self) -> float:
        return float(np.nextafter(np.max(self.upper - self.lower), np.inf))

    @property
    def values(self) -> Floats:
        return np.where((self.lower <= 0) & (self.upper >= 0), 0, (self.lower + self.upper) / 2)


class _Game:
    """Nature's best replies, and how accurate the latest were."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.operator = problem, Operator(problem, explicit=True)
        paid = (problem.pair_rewards, problem.sets.table.rewards, problem.unlisted_rewards)
        stated = [rewards for rewards in paid if rewards is not None]
        self.never_costs = all((rewards >= 0).all() for rewards in stated)
        self._largest_reward = max(float(np.abs(rewards).max(initial=0)) for rewards in stated)
        self._terms = int(np.diff(problem.sets.table.indptr).max()) + 4
        self._progress = Progress()

    def replies(self, values: Floats) -> Moves:
        operator = self.operator
        _, choice = operator.choose(values, self.problem.allowed.astype(np.float64))
        self._progress.report("sweep %d without a discount", operator.sweeps)
        if self.problem.sets.ball is Nominal:
            return self._centres
        table = operator.as_table(choice)
        return Moves.of(table.select(table.weights > _DUST), self.problem.pair_rewards)

    @cached_property
    def _centres(self) -> Moves:
        return Moves.of(self.operator.table, self.problem.pair_rewards)

    @cached_property
    def prize(self) -> float:
        """The most that an episode can earn, where only its last step pays; else infinity."""
        problem, table = self.problem, self.problem.sets.table
        paid = problem.pair_rewards[entry_rows(table.indptr)]
        paid = paid if table.rewards is None else paid + table.rewards
        is_last = problem.allowed.sum(axis=1)[table.columns] == 0
        is_last = is_last if table.ends is None else is_last | table.ends
        unlisted = problem.pair_rewards
        if problem.unlisted_rewards is not None:
            unlisted = unlisted + problem.unlisted_rewards
        pays_on = (paid[~is_last] > 0).any() or (problem.sets.open and (unlisted > 0).any())
        return np.inf if pays_on else float(paid.max(initial=0))

    def slack(self, policy: Floats, values: Floats) -> float:
        """The rounding allowance for a Q near the latest replies."""
        size = float(np.abs(values).max()) + self._largest_reward
        summing = max(self.operator.row_error, ROUNDOFF * size * self._terms)
        return summing + proof.mixing_error(policy, size)


def fixed_point(problem: Problem, policy: Floats | None, tol: float | None) -> FixedPoint:
    """Both `values` and the worst-case total of `actions` are within `error_bound` of the truth."""
    _require_model(problem)
    game = _Game(problem)
    found = _search(game, policy, tol or _DEFAULT_TOL)
    widest = _WIDEST_UNPROVED_GAP if problem.sets.constraints else _WIDEST_GAP
    limit = tol or max(_DEFAULT_TOL, widest * float(np.abs(found.values).max()))
    if found.gap > limit:
        raise SolverError(
            f"with gamma = 1 an error of {found.gap:.2g} can be proved, not {limit:.2g}: "
            "pass a larger tol, a discount or a horizon"
        )
    actions = np.where(problem.allowed.any(axis=1), found.policy.argmax(axis=1), -1)
    work = (game.operator.sweeps, game.operator.rows_evaluated)
    return FixedPoint(found.values, actions, found.gap, *work)


def _require_model(problem: Problem) -> None:
    sets = problem.sets
    is_clipped = np.isfinite((problem.floor, problem.ceiling)).any()
    is_estimate = sets.uniform is not None or sets.unlisted_upper is not None
    if is_clipped or is_estimate or problem.optimistic or len(problem.fixed_values):
        raise SolverError("with gamma = 1 only the worst case of a model has a proved fixed point")


def _search(game: _Game, given: Floats | None, tol: float) -> _Enclosure:
    """The first enclosure within `tol`, or else the narrowest."""
    found: list[_Enclosure] = []
    policy, values, obstacle = given, np.zeros(game.problem.n_states), None
    for gamma in _DISCOUNTS:
        try:
            if policy is None:
                policy, values = _first_guess(game, gamma)
            policy, values, moves = _strategies(game, gamma, policy, values, improve=given is None)
            slack = game.slack(policy, values)
            _require_finite(game, given, policy, values, moves, slack)
            lower = _lower(game, policy, moves, slack)
            menu = _won(_menu(game.problem, given, policy, moves), lower, game.prize, tol)
            found.append(_Enclosure(lower, _upper(game, given, menu, slack), policy))
        except NoCandidate as error:
            obstacle = obstacle or error
        if found and found[-1].gap <= tol:
            break
    if not found:
        raise SolverError(
            f"with gamma = 1 no bound on the total reward can be proved: {obstacle}; "
            "pass a discount or a horizon"
        )
    return min(found, key=lambda enclosure: enclosure.gap)


def _first_guess(game: _Game, gamma: float) -> tuple[Floats, Floats]:
    """Greedy for the values of random play, which show the way to a distant reward."""
    allowed = game.problem.allowed
    moves = game.replies(np.zeros(len(allowed)))
    uniform = allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)
    values = chain_values(moves.played(uniform), gamma)
    return _greedy(game.problem, moves.worth(gamma * values)), values


def _greedy(problem: Problem, q: Floats) -> Floats:
    ranked = np.where(problem.allowed, q.reshape(problem.allowed.shape), -np.inf)
    return one_hot(ranked.argmax(axis=1), problem.n_actions) * problem.allowed


def _strategies(
    game: _Game, gamma: float, policy: Floats, values: Floats, *, improve: bool
) -> tuple[Floats, Floats, Moves]:
    """Strategy iteration with a discount: the agent changes only once nature has settled."""
    moves = game.replies(gamma * values)
    for _ in range(MOST_ROUNDS):
        values = chain_values(moves.played(policy), gamma)
        moves = game.replies(gamma * values)
        q = moves.worth(gamma * values).reshape(policy.shape)
        slack, held = game.slack(policy, values), (policy * q).sum(axis=1)
        if (held < values - slack).any():
            continue
        greedy = _greedy(game.problem, q)
        gains = (greedy * q).sum(axis=1) > held + slack
        if not (improve and gains.any()):
            return policy, values, moves
        policy = np.where(gains[:, None], greedy, policy)
    raise NoCandidate(f"strategy iteration did not settle in {MOST_ROUNDS} rounds")


def _require_finite(
    game: _Game, given: Floats | None, policy: Floats, values: Floats, moves: Moves, slack: float
) -> None:
    traps = {
        "grows": proof.endless_gain(game.problem, policy, values, moves),
        "falls": proof.endless_loss(game.problem, given, values, moves, slack),
    }
    for trend, states in traps.items():
        if states.any():
            raise NotFiniteError(int(states.argmax()), trend)


def _menu(problem: Problem, given: Floats | None, policy: Floats, moves: Moves) -> Moves:
    """What the agent may play against nature's `moves`, its present policy first."""
    others = problem.allowed & (policy == 0) & (given is None)
    return moves.played(policy).joined(moves.take(others.ravel()))


def _won(menu: Moves, lower: Floats, prize: float, tol: float) -> Moves:
    """Let states that are all but sure of the prize take it, as play could idle there for ages."""
    is_sure = lower > prize - tol / 2
    taken = Moves.stops(np.flatnonzero(is_sure), len(lower))
    rest = menu.take(~is_sure[menu.owners])
    return replace(taken, rewards=np.full(is_sure.sum(), prize)).joined(rest)


def _upper(game: _Game, given: Floats | None, menu: Moves, slack: float) -> Floats:
    upper = np.minimum(best_response(menu, _BONUS * slack, slack), game.prize)
    if not proof.above(game.problem, given, upper).all():
        raise NoCandidate(TOO_LONG)
    return upper


def _lower(game: _Game, policy: Floats, moves: Moves, slack: float) -> Floats:
    """Nature's best response to `policy`, from a menu that grows wherever the check fails."""
    menu = moves.played(policy).mirrored()
    for _ in range(_MOST_REPLIES):
        lower = -best_response(menu, _BONUS * slack, slack)
        lower = np.maximum(lower, 0) if game.never_costs else lower
        proved = proof.below(game.problem, policy, lower)
        if proved.all():
            return lower
        menu = menu.joined(game.replies(lower).played(policy).mirrored().take(~proved))
    raise NoCandidate("nature can prolong an episode too much for double precision")
