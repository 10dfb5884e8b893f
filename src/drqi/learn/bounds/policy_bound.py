"""Which rows may speak for a policy, and the likelihood bounds that they give."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaln

from drqi.confidence.budget import Budget
from drqi.confidence.revealed import revealed
from drqi.core.arrays import Bools, Floats, row_pointers
from drqi.core.counts import UNKNOWN, Counts
from drqi.core.policy import one_hot
from drqi.core.problem import Problem
from drqi.core.sparse_rows import SparseRows
from drqi.learn.bounds import joint, pairwise, planning
from drqi.learn.bounds.holdout import Parts
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset

_JOINT_SHARE = 0.9


class Bounds(NamedTuple):
    """For each state (and step), and for the start."""

    values: Floats
    start: float


class PolicyBound(Protocol):
    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds: ...


@dataclass(frozen=True, eq=False)
class FixedPolicy:
    """For a policy that does not depend on the rows that bound it.

    policy: probabilities, or None for the optimal policy.
    counted: the rows for the pairwise bound. parts: those for the joint bound, if it can be had.
    trusted: the pairs whose rows count. All others are taken at their worst.
    n_events: the number of ways in which the pairwise bound can fail.
    """

    policy: Floats | None
    counted: Counts
    trusted: Bools
    n_events: float
    parts: Parts | None = None

    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds:
        policy = None if self.policy is None else _completed(data, self.policy)
        jointly, share = None, 1.0
        if self.parts is not None and policy is not None and joint.applies(data, upper):
            ln_inverse = budget.share("joint", _JOINT_SHARE).spend(np.log(self.parts.candidates))
            jointly = joint.bound(data, self.parts, policy, self.trusted, ln_inverse, upper)
            share -= _JOINT_SHARE
        ln_inverse = budget.share("pairwise", share).spend(np.log(self.n_events))
        problems = pairwise.problems(data, self.counted, self.trusted, ln_inverse, upper)
        values = planning.bound(data, problems, policy)
        start = Start(data).for_fixed_values(values, self.counted.starts, ln_inverse, upper)
        return Bounds(values, _tighter(start, jointly, upper))


@dataclass(frozen=True, eq=False)
class AnyPolicy:
    """For a policy that may have been tuned on the log, so that all policies are paid for."""

    policy: Floats
    parts: Parts | None

    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds:
        policy, jointly, share = _completed(data, self.policy), None, 1.0
        if self.parts is not None and joint.applies(data, upper):
            jointly = self._joint(data, self.parts, budget.share("joint", 0.5), upper)
            share = 0.5
        model = WholeRows(data, budget.share("whole rows", share), self.policy > 0, upper)
        values = planning.bound(data, model.problems, policy)
        return Bounds(values, _tighter(model.at_start(values), jointly, upper))

    def _joint(self, data: Dataset, parts: Parts, budget: Budget, upper: bool) -> float | None:
        """A union over the deterministic policies on the pairs of the earlier part."""
        if ((self.policy > 0) & (self.policy < 1)).any():
            return None
        named = (parts.earlier.visits > 0) & data.allowed
        trusted = named & (self.policy > 0)
        ln_inverse = budget.spend(ln_policies(named, trusted) + np.log(parts.candidates))
        return joint.bound(data, parts, _completed(data, self.policy), trusted, ln_inverse, upper)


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


def _completed(data: Dataset, policy: Floats) -> Floats:
    """The solver needs an action in every state; one that is not trusted counts as the worst."""
    filler = one_hot(data.allowed.argmax(axis=1), data.n_actions) * data.allowed
    return np.where(policy.any(axis=-1, keepdims=True), policy, filler)


class WholeRows:
    """Likelihood balls that hold the whole of each row, so that they serve every policy at once.

    Creating this spends the budget, on the rewards, the next states and an estimated start. Rewards
    are bounded apart, since they may take any number of values.
    Pairs that are not `trusted` are taken at their worst.
    """

    def __init__(self, data: Dataset, budget: Budget, trusted: Bools, upper: bool = False) -> None:
        self._task, self._upper = data, upper
        stages = data.stages(data.counted)
        n_events = data.n_row_events(len(stages))
        share = 1.0 if data.rewards is not None else 0.5
        self._ln_inverse = budget.share("next states and start", share).spend(np.log(n_events))
        ln_rewards = budget.share("rewards", 0.5).spend(np.log(n_events)) if share < 1 else None
        models = [self._model(stage, ln_rewards) for stage in stages]
        by_step = np.broadcast_to(trusted, (data.horizon or 1, *data.allowed.shape))
        self.problems: list[Problem] = [
            pairwise.problem(*models[step % len(models)], used.ravel(), step, upper)
            for step, used in enumerate(by_step)
        ]

    def at_start(self, values: Floats) -> float:
        return Start(self._task).for_whole_row(values, self._ln_inverse, self._upper)

    def _model(self, stage: Counts, ln_rewards: float | None) -> tuple[Dataset, Counts, Floats]:
        """The dataset with its mean rewards bounded, the centres as counts, and the radii."""
        data = self._task
        if ln_rewards is not None:
            extreme = data.ranges.extreme_reward(self._upper)
            means = pairwise.mean_bounds(data, stage, extreme, ln_rewards, self._upper)
            data = replace(data, rewards=means.reshape(data.allowed.shape))
        known = stage.select(stage.next_states != UNKNOWN)
        moves = replace(known, rewards=np.zeros(len(known.counts))).merged()
        columns = np.zeros(len(moves.counts), dtype=np.int32)
        counts = SparseRows(
            row_pointers(moves.pairs, data.allowed.size),
            columns,
            moves.counts.astype(np.float64),
            1,
        )
        ball = revealed(counts, self._ln_inverse, stage.visits.ravel().astype(np.float64))
        return data, replace(moves, counts=moves.counts - 1).select(moves.counts > 1), ball.radius
