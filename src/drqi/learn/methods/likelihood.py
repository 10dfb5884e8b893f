"""The likelihood certificate: bounds that cover one policy's value, not the whole model.

They cost no factor of S, but hold only for a policy that does not depend on the rows that certify
it. So `learn` chooses the policy on the earlier part of the log and certifies it on the later one.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core import policy as policies
from drqi.core.arrays import Bools, Floats
from drqi.core.counts import Counts
from drqi.core.errors import InputError
from drqi.core.lazy import Lazy
from drqi.core.log import Log
from drqi.core.policy import Policy, one_hot
from drqi.core.problem import Problem
from drqi.core.source import Source
from drqi.io.policies import as_policy
from drqi.learn.bounds import holdout, pairwise, planning
from drqi.learn.bounds.holdout import Parts
from drqi.learn.bounds.policy_bound import AnyPolicy, WholeRows, held_out
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset
from drqi.learn.declarations import Declarations
from drqi.learn.deferring import Deferring
from drqi.learn.methods.method import Learned, Method

Learner: TypeAlias = Callable[[Log, float, float], Policy | Callable[[Any], Hashable]]
LEARNING_SHARE = 0.4
# The radius, times n, for estimates that prove nothing and only have to be cautious.
_CAUTION = 3.0
_LEAST_ROWS = 15
_NO_PEEKING = "The learner knew nothing of the log but the part that it was given."
_NO_HOLDOUT = (
    "A table of counts cannot be split in time, so the bound pays for all policies at once. If "
    "the pairs were drawn independently, declaring that tightens it."
)


@dataclass(frozen=True, eq=False)
class HeldOut(Method):
    keeps_unknown = holds_out = True

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        _refuse_iterations(data, "method likelihood, which runs to convergence")
        parts = divided(data)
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

    keeps_unknown = holds_out = True
    function: Learner

    def declared(self, given: Declarations, log: Source) -> Declarations:
        """Condensed spaces would show the learner which labels the later rows have."""
        return given

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        _refuse_iterations(data, "a learner of your own")
        parts = divided(data)
        log = holdout.earlier_log(data, parts)
        policy = _probabilities(data, log, self.function(log, data.gamma, data.delta))
        bound = AnyPolicy(policy, None) if parts is None else held_out(data, policy, parts)
        values, lower = bound.bounds(data, budget)
        notes = (_NO_HOLDOUT,) if parts is None else (_NO_PEEKING, *parts.assumptions)
        return Learned(policy, values, None, lower, (Start(data).assumption, *notes), parts)


def _probabilities(data: Dataset, log: Log, policy: Policy | Callable[[Any], Hashable]) -> Floats:
    if callable(policy):
        policy = {state: policy(state) for state in log.state_space}
    policy = as_policy(policy)
    spaces = log.state_space, log.action_space
    by_position = policies.goes_by_position(policy, *spaces, data.horizon, declared=data.declared)
    steps = policies.by_label(policy, data.horizon, log if by_position else None)
    # A rule is dropped if the earlier rows lack its action. Later rows must have no say in that.
    for step in steps if not data.declared else ():
        states, actions = (set(map(str, space)) for space in (data.state_space, log.action_space))
        for state, shares in list(step.items()):
            if str(state) not in states or not actions >= set(map(str, shares)):
                del step[state]
    return data.probabilities(steps)


def _refuse_iterations(data: Dataset, method: str) -> None:
    if data.iterations is not None:
        raise InputError(f"iterations does not apply to {method}")


def divided(data: Dataset) -> Parts | None:
    return holdout.divide(data, lambda _: LEARNING_SHARE)


def choose(data: Dataset, parts: Parts) -> planning.Plan:
    """The policy that the earlier part suggests."""
    stages, offered = data.stages(parts.earlier), _Offers(data, parts.earlier)

    def cautious(step: int) -> Problem:
        stage = stages[step % len(stages)]
        radius = _CAUTION / np.maximum(stage.visits.ravel(), 1)
        return pairwise.problem(data, stage, radius, offered.among(stage).ravel(), step, False)

    return offered.kept(planning.plan(data, Lazy(data.horizon or 1, cautious), parts.earlier))


@dataclass(frozen=True, eq=False)
class _Offers:
    """Which actions may be chosen. If the policy can defer, a thin pair is no match for that."""

    data: Dataset
    counted: Counts

    @cached_property
    def defers(self) -> Bools:
        """It does not where the logged behaviour takes actions that are not allowed."""
        is_forbidden = (self.counted.visits > 0) & ~self.data.allowed
        return np.asarray(~is_forbidden.any(axis=1))

    def among(self, stage: Counts) -> Bools:
        if not isinstance(self.data, Deferring):
            return self.data.allowed
        offered = (stage.visits >= _LEAST_ROWS) | ~self.defers[:, None]
        offered[:, -1] = self.defers
        return offered & self.data.allowed

    def kept(self, plan: planning.Plan) -> planning.Plan:
        """Others are worth the floor, so they were chosen only in a tie."""
        if not isinstance(self.data, Deferring):
            return plan
        stages, actions = self.data.stages(self.counted), np.atleast_2d(plan.actions).copy()
        for step, chosen in enumerate(actions):
            offered = self.among(stages[step % len(stages)])
            instead = np.where(self.defers, offered.shape[1] - 1, offered.argmax(axis=1))
            is_kept = offered[np.arange(len(chosen)), chosen] | (chosen < 0)
            actions[step] = np.where(is_kept, chosen, instead)
        return plan._replace(actions=actions.reshape(plan.actions.shape))


def _without_holdout(data: Dataset, budget: Budget) -> Learned:
    """Certify every policy at once, so that any of them may be chosen."""
    offered = _Offers(data, data.counted)
    trusted = np.array([offered.among(stage) for stage in data.stages(data.counted)])
    model = WholeRows(data, budget.share("whole rows"), trusted)
    plan = offered.kept(planning.plan(data, model.problems, data.counted))
    notes = (Start(data).assumption, _NO_HOLDOUT)
    return Learned(*plan, model.at_start(plan.values), notes)
