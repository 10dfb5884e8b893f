"""Methods that state no bound, and serve for comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drqi.confidence import penalties
from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats, reduce_rows, row_pointers
from drqi.core.counts import ENDED, Counts
from drqi.core.errors import InputError
from drqi.core.lazy import Lazy
from drqi.core.policy import one_hot
from drqi.core.problem import Problem
from drqi.learn.dataset import Dataset
from drqi.learn.methods import plug_in, subsampling
from drqi.learn.methods.method import Learned, Method

_NO_BOUND = (
    "The log's frequencies are taken for the truth, so nothing is proved, and the values are "
    "often too high."
)
_COPIED = (
    "The policy copies the log, and its values are those in the log's own model, so nothing is "
    "proved."
)
_AIM = "The values estimate the worst case within KL distance {:g} of each row."


@dataclass(frozen=True, eq=False)
class Evi(Method):
    """Empirical value iteration: plan as if the log's frequencies were the truth."""

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        return unpenalised(data, data.stages(data.counted))


def unpenalised(data: Dataset, stages: Sequence[Counts]) -> Learned:
    return Learned(*plug_in.plan(data, plug_in.problems(data, stages)), None, (_NO_BOUND,))


@dataclass(frozen=True, eq=False)
class Clone(Method):
    """Behaviour cloning: in each state, the action logged most often."""

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        stages = data.stages(data.counted)
        visits = np.empty((len(stages), *data.allowed.shape))
        for step, stage in enumerate(stages):
            visits[step] = stage.visits
        chosen, logged = data.greedy(visits, data.counted), plug_in.problems(data, stages)

        def copying(step: int) -> Problem:
            only = one_hot(chosen[step % len(chosen)], data.n_actions) > 0
            return replace(logged[step], allowed=only)

        problems = Lazy(len(logged), copying)
        plan = plug_in.plan(data, problems)
        return Learned(plan.actions, plan.values, None, None, (_COPIED,))


@dataclass(frozen=True, eq=False)
class Drvi(Method):
    """Robust value iteration in a KL ball of fixed radius around the log's model.

    From Shi and Chi, "Distributionally Robust Model-Based Offline Reinforcement Learning with
    Near-Optimal Sample Complexity". The ball stands for a change of environment, not for the error
    of the estimate, so the aim is the robust value of the true model.
    """

    sigma: float | None = None

    @property
    def radius(self) -> float:
        if self.sigma is None:
            raise InputError("drvi and drvi-lcb need sigma, the radius of the KL ball")
        return float(self.sigma)

    def counts(self, data: Dataset) -> Sequence[Counts]:
        return data.stages(data.counted)

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        sigma, stages = self.radius, _by_move(data, self.counts(data))
        plan = plug_in.plan(data, plug_in.problems(data, stages, None, sigma))
        reason = "Nothing allows for the error of the log's frequencies, so nothing is proved."
        return Learned(*plan, None, (_AIM.format(sigma), reason))


@dataclass(frozen=True, eq=False)
class DrviLcb(Drvi):
    penalty_constant: float = penalties.KL_CONSTANT
    split: bool = False

    def counts(self, data: Dataset) -> Sequence[Counts]:
        return subsampling.subsample(data).stages if self.split else super().counts(data)

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        sigma, constant = self.radius, self.penalty_constant
        if constant == 0:
            return super().learn(data, budget)
        if sigma == 0:
            raise InputError("the penalty of drvi-lcb divides by sigma, so sigma must be positive")
        stages = _by_move(data, self.counts(data))
        subtracted = Lazy(len(stages), lambda step: _penalty(data, stages[step], constant, sigma))
        plan = plug_in.plan(data, plug_in.problems(data, stages, subtracted, sigma))
        reason = "No penalty constant has been published for this method, so nothing is proved."
        return Learned(*plan, None, (_AIM.format(sigma), reason))


def _by_move(data: Dataset, stages: Sequence[Counts]) -> Sequence[Counts]:
    return Lazy(len(stages), lambda at: _with_mean_rewards(plug_in.with_rewards(data, stages[at])))


def _with_mean_rewards(stage: Counts) -> Counts:
    """As in a model, a move pays its mean reward: nature shifts transitions, not reward noise.

    Endings stay apart by reward, which is all that counts keep of where they led.
    """
    _, move = np.unique(stage.moves, return_inverse=True)
    means = np.bincount(move, stage.counts * stage.rewards) / np.bincount(move, stage.counts)
    rewards = np.where(stage.next_states == ENDED, stage.rewards, means[move])
    return replace(stage, rewards=rewards).merged()


def _penalty(data: Dataset, stage: Counts, constant: float, sigma: float) -> Floats:
    pointers = row_pointers(stage.pairs, data.allowed.size)
    rarest = reduce_rows(np.minimum, pointers, stage.counts.astype(np.float64))
    shared = (rarest, constant, sigma, len(data.states.declared), len(data.source))
    if data.horizon is None:
        return penalties.kl(*shared, plug_in.steps(data), plug_in.spread(data), data.delta)
    return penalties.episodic_kl(*shared, plug_in.spread(data), data.delta)
