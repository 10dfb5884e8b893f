"""Questions about a model that replace its discounted reward, and the problems that they become."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from drqi.core import labels
from drqi.core.arrays import Bools, Floats, entry_rows
from drqi.core.balls import Ball, solved_as
from drqi.core.errors import InputError, choose
from drqi.core.lowering import problem_of, sets_of
from drqi.core.mdp import MDP
from drqi.core.problem import Problem
from drqi.core.rectangular import SRectangular


class Lowered(NamedTuple):
    """The agent maximises `problem`, whose values times `sign` answer the question."""

    problem: Problem
    sign: int = 1
    limits: tuple[float, float] = (-np.inf, np.inf)


@dataclass(frozen=True)
class Reach:
    """The probability of coming to a target without entering a state to avoid.

    The model's rewards and discount play no part. With a horizon, the target must be reached within
    so many steps.

    Attributes:
        target: One of the model's `labels`, a state, a list of those, or S booleans.
        avoid: Likewise. A state that is in both counts as a target.
        minimize: Whether the agent seeks the least probability.

    >>> import drqi
    >>> lake = drqi.from_gymnasium("FrozenLake-v1", gamma=1)
    >>> round(drqi.solve(lake, objective=drqi.Reach(15)).start_value, 6)
    0.823529
    """

    target: Any
    _: KW_ONLY
    avoid: Any = None
    minimize: bool = False

    def _lowered(self, mdp: MDP, ball: Ball | None, is_bounded: bool) -> Lowered:
        target, sign = _states(mdp, self.target, "target"), _sign(self.minimize)
        stopped = target if self.avoid is None else target | _states(mdp, self.avoid, "avoid")
        problem = _until(mdp, ball, target, stopped, None, np.zeros(mdp.table.n_rows), None)
        return Lowered(replace(problem, terminal_values=np.where(target, sign, 0.0)), sign, (0, 1))


@dataclass(frozen=True)
class RewardUntil:
    """The expected sum of rewards until play comes to a target, without a discount.

    As in model checkers, any chance of missing the target makes the sum infinite. The rewards must
    all have one sign, which is that of the infinity. With a horizon, the sum stops there at the
    latest and is always finite.

    Attributes:
        target: One of the model's `labels`, a state, a list of those, or S booleans.
        reward: One of the model's `reward_models`, if it has several.
        minimize: Whether the rewards are costs, of which the agent seeks the least.
    """

    target: Any
    _: KW_ONLY
    reward: str | None = None
    minimize: bool = False

    def _lowered(self, mdp: MDP, ball: Ball | None, is_bounded: bool) -> Lowered:
        target, sign = _states(mdp, self.target, "target"), _sign(self.minimize)
        paid, rewards, unlisted = mdp.paid(self.reward), mdp.table.rewards, mdp.unlisted_rewards
        problem = _until(mdp, ball, target, target, rewards, paid, unlisted)
        trend = 0 if is_bounded else _trend(problem)
        if trend and ball is not None and solved_as(ball) is Ball:
            raise InputError(
                "RewardUntil must know which transitions nature can rule out, which a ball's "
                "constraints do not say: use a built-in ball, or a horizon"
            )
        problem = problem if sign > 0 else _negated(problem)
        if not trend:
            return Lowered(problem, sign)
        endless = sign * trend * np.inf
        terminal = np.where(target, 0, endless)
        limits = (0, np.inf) if trend > 0 else (-np.inf, 0)
        return Lowered(replace(problem, terminal_values=terminal, endless=endless), sign, limits)


Objective = Reach | RewardUntil


def lowered(
    mdp: MDP,
    ball: Ball | SRectangular | None,
    objective: Objective | None = None,
    nature: str = "worst",
    is_bounded: bool = False,
) -> Lowered:
    """The problem that answers a question. It `is_bounded` if it has a horizon."""
    choose(nature, "nature", ("worst", "best"))
    if isinstance(ball, SRectangular):
        by_pair, budgets = ball._by_pair(mdp.n_states, mdp.n_actions)
        found = lowered(mdp, by_pair, objective, nature, is_bounded)
        if found.problem.gamma == 1 and not is_bounded:
            needed = "a horizon" if objective else "a discount below 1, or a horizon"
            raise InputError(f"here an s-rectangular set needs {needed}")
        return found._replace(problem=replace(found.problem, budgets=budgets))
    if ball is None and not mdp._has_centre:
        ball = mdp.intervals
    if objective is None:
        found = Lowered(problem_of(mdp, ball))
    elif isinstance(objective, Objective):
        found = objective._lowered(mdp, ball, is_bounded)
    else:
        raise InputError(f"objective must be a drqi.Reach or a drqi.RewardUntil, not {objective!r}")
    if nature == "worst":
        return found
    return found._replace(problem=replace(found.problem, optimistic=True))


def _sign(minimize: bool) -> int:
    choose(
        bool(minimize) if isinstance(minimize, np.bool_) else minimize, "minimize", (False, True)
    )
    return -1 if minimize else 1


def _states(mdp: MDP, named: Any, role: str) -> Bools:
    """The states that a label, a state, a list of those or a mask stands for."""
    is_many = isinstance(named, Iterable) and not isinstance(named, str | tuple)
    names = list(named) if is_many else [named]
    if is_many and set(map(type, names)) in ({bool}, {np.bool_}):
        if len(names) != mdp.n_states:
            raise InputError(f"{role} has {len(names)} booleans for {mdp.n_states} states")
        return np.array(names)
    marked, states = np.zeros(mdp.n_states, np.bool_), []
    for name in names:
        if isinstance(name, str) and name in mdp.labels:
            marked[mdp.labels[name]] = True
        else:
            states.append(name)
    if states:
        found = labels.find(states, mdp.state_space)
        if mdp.labels and (found < 0).any():
            known = ", ".join(map(repr, list(mdp.labels)[:20]))
            raise InputError(
                f"{role} {states[int(found.argmin())]!r} is neither a state nor a label; the "
                f"labels are {known}"
            )
        marked[found if found.min() >= 0 else labels.indices(states, mdp.state_space, "state")] = (
            True
        )
    return marked


def _until(
    mdp: MDP,
    ball: Ball | None,
    target: Bools,
    stopped: Bools,
    rewards: Floats | None,
    paid: Floats,
    unlisted: Floats | None,
) -> Problem:
    """Play without a discount, in which the `stopped` states have no action."""
    table = mdp.table
    if table.ends is not None:
        # A transition that ends the episode in a target has arrived.
        table = replace(table, ends=table.ends & ~target[table.columns])
    if table.rewards is not rewards:
        table = replace(table, rewards=rewards)
    allowed = mdp.allowed.copy()
    allowed[stopped] = False
    sets = sets_of(table, ball, mdp.name_row, mdp.allowed, unlisted)
    return Problem(sets, allowed, 1.0, paid, unlisted if sets.open else None)


def _trend(problem: Problem) -> int:
    """1 if no reward is negative, and otherwise -1 if none is positive."""
    table, paid = problem.sets.table, problem.pair_rewards * problem.allowed.ravel()
    if table.rewards is not None:
        paid = table.rewards[problem.allowed.ravel()[entry_rows(table.indptr)]]
    if paid.min(initial=0) >= 0:
        return 1
    if paid.max() <= 0:
        return -1
    raise InputError(
        "RewardUntil needs rewards of one sign, since missing the target counts as an infinity of "
        "that sign. For both signs, end episodes at the target and solve with gamma 1 alone"
    )


def _negated(problem: Problem) -> Problem:
    sets, unlisted = problem.sets, problem.unlisted_rewards
    if sets.table.rewards is not None:
        sets = replace(sets, table=replace(sets.table, rewards=-sets.table.rewards))
    unlisted = None if unlisted is None else -unlisted
    return replace(
        problem, sets=sets, pair_rewards=-problem.pair_rewards, unlisted_rewards=unlisted
    )
