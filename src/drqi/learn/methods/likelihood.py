"""The likelihood certificate: bounds that cover one policy's value, not the whole model.

They cost no factor of S, but hold only for a policy that does not depend on the rows that certify
it. So `learn` chooses the policy on the earlier part of the log and certifies it on the later one.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

from drqi.confidence.budget import Budget
from drqi.core import policy as policies
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.core.policy import Policy, one_hot
from drqi.io.policies import as_policy
from drqi.learn.bounds import holdout, pairwise, planning
from drqi.learn.bounds.holdout import Parts
from drqi.learn.bounds.policy_bound import AnyPolicy, FixedPolicy, WholeRows
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset
from drqi.learn.methods.method import Learned, Method

Learner: TypeAlias = Callable[[Log, float, float], Policy | Callable[[Any], Hashable]]
LEARNING_SHARE = 0.5
_NO_PEEKING = "The learner knew nothing of the log but the part that it was given."
_NO_HOLDOUT = (
    "A table of counts cannot be split in time, so the bound pays for all policies at once. If "
    "the pairs were drawn independently, declaring that tightens it."
)


@dataclass(frozen=True, eq=False)
class HeldOut(Method):
    keeps_unknown = True

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        _refuse_iterations(data, "method likelihood, which runs to convergence")
        parts = holdout.divide(data, LEARNING_SHARE)
        if parts is None:
            return _without_holdout(data, budget)
        actions, _, q = choose(data, parts)
        values, lower = held_out(data, one_hot(actions, data.n_actions), parts).bounds(data, budget)
        return Learned(
            actions, values, q, lower, (Start(data).assumption, *parts.assumptions), parts
        )


@dataclass(frozen=True, eq=False)
class UsersLearner(Method):
    """Any function from a log to a policy, in the place of `choose`."""

    keeps_unknown = True
    function: Learner

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        _refuse_iterations(data, "a learner of your own")
        parts = holdout.divide(data, LEARNING_SHARE)
        log = holdout.earlier_log(data, parts)
        policy = _probabilities(data, log, self.function(log, data.gamma, data.delta))
        bound = AnyPolicy(policy, None) if parts is None else held_out(data, policy, parts)
        values, lower = bound.bounds(data, budget)
        notes = (_NO_HOLDOUT,) if parts is None else (_NO_PEEKING, *parts.assumptions)
        return Learned(policy, values, None, lower, (Start(data).assumption, *notes), parts)


def _probabilities(data: Dataset, log: Log, policy: Policy | Callable[[Any], Hashable]) -> Floats:
    """An array goes by number if all labels are numbers, and else by the order of the log's."""
    if callable(policy):
        policy = {state: policy(state) for state in log.state_space}
    is_numbered = all(isinstance(label, int) for label in (*log.state_space, *log.action_space))
    steps = policies.by_label(as_policy(policy), data.horizon, None if is_numbered else log)
    # What the log has never named counts at its worst, as does any state without an action.
    for step in steps if not data.declared else ():
        states, actions = (set(map(str, space)) for space in (data.state_space, data.action_space))
        for state, shares in list(step.items()):
            if str(state) not in states or not actions >= set(map(str, shares)):
                del step[state]
    return data.probabilities(steps)


def _refuse_iterations(data: Dataset, method: str) -> None:
    if data.iterations is not None:
        raise InputError(f"iterations does not apply to {method}")


def choose(data: Dataset, parts: Parts) -> planning.Plan:
    """The policy that the earlier part suggests."""
    cautious = pairwise.problems(data, parts.earlier, data.allowed, None)
    return planning.plan(data, cautious, parts.earlier)


def held_out(data: Dataset, policy: Floats, parts: Parts) -> FixedPolicy:
    """The later part as evidence for a policy that depends only on the earlier one."""
    # Which pairs share delta must be settled before the later part is seen.
    trusted = (policy > 0) & ((parts.earlier.visits > 0) | (data.rewards is not None))
    n_events = parts.candidates * (trusted.sum() + 1)  # One for each pair, and one for the start.
    return FixedPolicy(policy, parts.later, trusted, n_events, parts)


def _without_holdout(data: Dataset, budget: Budget) -> Learned:
    """Certify every policy at once, so that any of them may be chosen."""
    model = WholeRows(data, budget.share("whole rows"), data.allowed)
    plan = planning.plan(data, model.problems, data.counted)
    notes = (Start(data).assumption, _NO_HOLDOUT)
    return Learned(*plan, model.at_start(plan.values), notes)
