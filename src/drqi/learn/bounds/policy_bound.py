"""Which rows may speak for a policy, and the likelihood bounds that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import gammaln

from drqi.confidence.budget import Budget
from drqi.confidence.revealed import revealed
from drqi.core.arrays import Bools, Floats, row_pointers
from drqi.core.counts import UNKNOWN, Counts
from drqi.core.lazy import Lazy
from drqi.core.policy import one_hot
from drqi.core.problem import Problem
from drqi.core.sparse_rows import SparseRows
from drqi.learn.bounds import holdout, joint, pairwise, planning
from drqi.learn.bounds.chains import Chain
from drqi.learn.bounds.holdout import Parts
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring

_JOINT_SHARE = 0.9


class Bounds(NamedTuple):
    """For each state (and step), and for the start."""

    values: Floats
    start: float


class Wager(NamedTuple):
    """What the joint bound may bet on: one of exp(`ln_choices`) policies that were fixed before."""

    policy: Floats
    ln_choices: float = 0.0


class PolicyBound(Protocol):
    @property
    def parts(self) -> Parts | None:
        """The joint bound may bet on the later part, or on that of any later cut."""

    def wager(self, data: Dataset, parts: Parts) -> Wager | None: ...

    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds: ...


@dataclass(frozen=True, eq=False)
class FixedPolicy:
    """For a policy that does not depend on the rows that bound it.

    policy: probabilities, or None for the optimal policy.
    counted: the rows for the pairwise bound. trusted: the pairs whose rows count in it; all others
    are taken at their worst. n_events: the number of ways in which it can fail.
    parts, staked: the rows and the part of the policy for the joint bound, if that can be had.
    """

    policy: Floats | None
    counted: Counts
    trusted: Bools
    n_events: float
    parts: Parts | None = None
    staked: Floats | None = None

    def wager(self, data: Dataset, parts: Parts) -> Wager | None:
        return None if self.staked is None else Wager(self.staked)

    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds:
        policy = None if self.policy is None else _completed(data, self.policy)
        jointly, share = _jointly(self, data, budget, _JOINT_SHARE, upper)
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

    def wager(self, data: Dataset, parts: Parts) -> Wager | None:
        """A union over the deterministic policies on the pairs of the earlier part."""
        if ((self.policy > 0) & (self.policy < 1)).any():
            return None
        named = (parts.earlier.visits > 0) & data.allowed
        staked = self.policy * named
        is_stationary = staked.ndim == 2 or (staked == staked[0]).all()
        nats = 0.0 if staked.ndim == 2 else np.log(2)
        for step in staked.reshape(-1, *named.shape)[: 1 if is_stationary else None]:
            # Acting as logged is the rule, so only the exceptions have to be named.
            is_exception = step[:, -1] == 0 if isinstance(data, Deferring) else step.any(axis=1)
            nats += ln_policies(named, is_exception & named.any(axis=1))
        return Wager(staked, float(nats))

    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds:
        jointly, share = _jointly(self, data, budget, 0.5, upper)
        model = WholeRows(data, budget.share("whole rows", share), self.policy > 0, upper)
        values = planning.bound(data, model.problems, _completed(data, self.policy))
        return Bounds(values, _tighter(model.at_start(values), jointly, upper))


def ln_policies(named: Bools, acts: Bools) -> float:
    """The nats that it takes to single out one named pair in each of the states that `acts`.

    They name how many states have a choice, then which, then the choices.
    """
    n, k = int(named.any(axis=1).sum()), int(acts.sum())
    which = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    # Either most states have a choice, or few.
    rank = min(2 * (n - k), 2 * k + 1)
    return float(np.log((rank + 1.0) * (rank + 2)) + which + np.log(named.sum(axis=1)[acts]).sum())


def _jointly(
    bound: PolicyBound, data: Dataset, budget: Budget, share: float, upper: bool
) -> tuple[float | None, float]:
    """The joint bound at that share of the budget if there is one, and the share that is left."""
    if bound.parts is None or not joint.applies(data):
        return None, 1.0
    own, wager = budget.share("joint", share), bound.wager(data, bound.parts)
    if wager is None:
        return None, 1 - share
    chain = Chain(wager.policy, -1 if upper else 1)
    return chain.sign * joint.bound(data, bound.parts, [chain], own, wager.ln_choices), 1 - share


def independent(data: Dataset, policy: Floats, counted: Counts) -> FixedPolicy:
    """All the rows as evidence for a policy that knows nothing of them."""
    used = policy > 0
    # A default action lets the log decide in which states the policy acts.
    n_events = data.n_mean_events(used if used.ndim == 2 else np.max(used, axis=0), counted)
    parts = holdout.divide(data, _warm_up) if joint.applies(data) else None
    return FixedPolicy(policy, counted, used, n_events, parts, policy)


def _warm_up(rows: float) -> float:
    """The share of the rows on which nothing is staked."""
    return float(np.clip(rows**-0.25, 1 / 25, 1 / 4))


def held_out(data: Dataset, policy: Floats, parts: Parts) -> FixedPolicy:
    """The later part as evidence for a policy that depends only on the earlier one."""
    # Which pairs share delta must be settled before the later part is seen.
    trusted = (policy > 0) & ((parts.earlier.visits > 0) | (data.rewards is not None))
    staked = policy * trusted
    if isinstance(data, Deferring):
        staked[..., -1] = policy[..., -1]
    n_events = (trusted.sum() + 1) / parts.weight  # One for each pair, and one for the start.
    return FixedPolicy(policy, parts.later, trusted, n_events, parts, staked)


def _tighter(bound: float, other: float | None, upper: bool) -> float:
    if other is None:
        return bound
    return min(bound, other) if upper else max(bound, other)


def _completed(data: Dataset, policy: Floats) -> Floats:
    """The solver needs an action in every state; one that is not trusted counts as the worst."""
    acts = policy.any(axis=-1, keepdims=True)
    filler = one_hot(data.allowed.argmax(axis=1), data.n_actions) * data.allowed
    return (
        policy
        if (acts | ~filler.any(axis=-1, keepdims=True)).all()
        else np.where(acts, policy, filler)
    )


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

        def problem(step: int) -> Problem:
            model = models[step % len(models)]
            return pairwise.problem(*model, by_step[step].ravel(), step, upper)

        self.problems: Sequence[Problem] = Lazy(len(by_step), problem)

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
