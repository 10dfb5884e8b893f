"""Which rows may speak for a policy, and the likelihood bounds that they give."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaln

from drqi.confidence.budget import Budget
from drqi.core.arrays import Bools, Floats
from drqi.core.policy import one_hot
from drqi.core.tally import Tally
from drqi.learn import iteration, pairwise, pooled
from drqi.learn.holdout import Parts
from drqi.learn.start import Start
from drqi.learn.task import Task
from drqi.learn.whole_rows import WholeRows

_JOINT_SHARE = 0.9


class Bounds(NamedTuple):
    """For each state (and step), and for the start."""

    values: Floats
    start: float


class PolicyBound(Protocol):
    def bounds(self, task: Task, budget: Budget, *, upper: bool = False) -> Bounds: ...


@dataclass(frozen=True, eq=False)
class FixedPolicy:
    """For a policy that does not depend on the rows that bound it.

    policy: probabilities, or None for the optimal policy.
    tally: the rows for the pairwise bound. parts: those for the joint bound, if it can be had.
    trusted: the pairs whose rows count. All others are taken at their worst.
    n_events: the number of ways in which the pairwise bound can fail.
    """

    policy: Floats | None
    tally: Tally
    trusted: Bools
    n_events: float
    parts: Parts | None = None

    def bounds(self, task: Task, budget: Budget, *, upper: bool = False) -> Bounds:
        policy = None if self.policy is None else _completed(task, self.policy)
        joint, share = None, 1.0
        if self.parts is not None and policy is not None and pooled.applies(task, upper):
            ln_inverse = budget.share("joint", _JOINT_SHARE).spend(np.log(self.parts.candidates))
            joint = pooled.bound(task, self.parts, policy, self.trusted, ln_inverse, upper)
            share -= _JOINT_SHARE
        ln_inverse = budget.share("pairwise", share).spend(np.log(self.n_events))
        problems = pairwise.problems(task, self.tally, self.trusted, ln_inverse, upper)
        values = iteration.bound(task, problems, policy)
        start = Start(task).for_fixed_values(values, self.tally.starts, ln_inverse, upper)
        return Bounds(values, _tighter(start, joint, upper))


@dataclass(frozen=True, eq=False)
class AnyPolicy:
    """For a policy that may have been tuned on the log, so that all policies are paid for."""

    policy: Floats
    parts: Parts | None

    def bounds(self, task: Task, budget: Budget, *, upper: bool = False) -> Bounds:
        policy, joint, share = _completed(task, self.policy), None, 1.0
        if self.parts is not None and pooled.applies(task, upper):
            joint = self._joint(task, self.parts, budget.share("joint", 0.5), upper)
            share = 0.5
        model = WholeRows(task, budget.share("whole rows", share), self.policy > 0, upper)
        values = iteration.bound(task, model.problems, policy)
        return Bounds(values, _tighter(model.at_start(values), joint, upper))

    def _joint(self, task: Task, parts: Parts, budget: Budget, upper: bool) -> float | None:
        """A union over the deterministic policies on the pairs of the earlier part."""
        if ((self.policy > 0) & (self.policy < 1)).any():
            return None
        named = (parts.earlier.visits > 0) & task.allowed
        trusted = named & (self.policy > 0)
        ln_inverse = budget.spend(ln_policies(named, trusted) + np.log(parts.candidates))
        return pooled.bound(task, parts, _completed(task, self.policy), trusted, ln_inverse, upper)


def ln_policies(named: Bools, chosen: Bools) -> float:
    """The nats that it takes to single out a choice of at most one named pair in each state.

    They name how many states have a choice, then which, then the choices.
    """
    n, acts = int(named.any(axis=1).sum()), chosen.any(axis=1)
    k = int(acts.sum())
    which = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    how_many = np.log((n - k + 1.0) * (n - k + 2))
    return float(how_many + which + np.log(named.sum(axis=1)[acts]).sum())


def _tighter(bound: float, other: float | None, upper: bool) -> float:
    if other is None:
        return bound
    return min(bound, other) if upper else max(bound, other)


def _completed(task: Task, policy: Floats) -> Floats:
    """The solver needs an action in every state; one that is not trusted counts as the worst."""
    filler = one_hot(task.allowed.argmax(axis=1), task.n_actions) * task.allowed
    return np.where(policy.any(axis=-1, keepdims=True), policy, filler)
