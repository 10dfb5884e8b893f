"""DRVI and DRVI-LCB: robust value iteration in a KL ball of fixed radius around the log's model.

From Shi and Chi, "Distributionally Robust Model-Based Offline Reinforcement Learning with
Near-Optimal Sample Complexity". The ball stands for a change of environment, not for the error of
the estimate, so both aim at the robust value of the true model.
"""

from dataclasses import replace

import numpy as np

from drqi.confidence import penalties
from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats, reduce_rows, row_pointers
from drqi.core.errors import InputError
from drqi.core.tally import ENDED, Tally
from drqi.learn import pessimism, plug_in
from drqi.learn.task import Learned, Task

_AIM = "The values estimate the worst case within KL distance {:g} of each row."


def learn(task: Task, budget: Budget) -> Learned:
    sigma = _sigma(task)
    plan = plug_in.plan(task, plug_in.problems(task, _stages(task), None, sigma))
    reason = "Nothing allows for the error of the log's frequencies, so nothing is proved."
    return Learned(*plan, None, (_AIM.format(sigma), reason))


def learn_with_penalty(task: Task, budget: Budget) -> Learned:
    sigma, constant = _sigma(task), task.options.get("penalty_constant", penalties.KL_CONSTANT)
    if constant == 0:
        return learn(task, budget)
    if sigma == 0:
        raise InputError("the penalty of drvi-lcb divides by sigma, so sigma must be positive")
    stages = _stages(task)
    subtracted = [_penalty(task, stage, constant, sigma) for stage in stages]
    plan = plug_in.plan(task, plug_in.problems(task, stages, subtracted, sigma))
    reason = "No penalty constant has been published for this method, so nothing is proved."
    return Learned(*plan, None, (_AIM.format(sigma), reason))


def _sigma(task: Task) -> float:
    if "sigma" not in task.options:
        raise InputError("drvi and drvi-lcb need sigma, the radius of the KL ball")
    return float(task.options["sigma"])


def _stages(task: Task) -> list[Tally]:
    """As in a model, a move pays its mean reward: nature shifts transitions, not reward noise.

    Endings stay apart by reward, which is all that a tally keeps of where they led.
    """
    stages = []
    for stage in task.stages(plug_in.with_rewards(task, task.tally)):
        keys = stage.pairs * (task.n_states + 1) + stage.next_states
        _, move = np.unique(keys, return_inverse=True)
        means = np.bincount(move, stage.counts * stage.rewards) / np.bincount(move, stage.counts)
        rewards = np.where(stage.next_states == ENDED, stage.rewards, means[move])
        stages.append(replace(stage, rewards=rewards).merged())
    return stages


def _penalty(task: Task, stage: Tally, constant: float, sigma: float) -> Floats:
    pointers = row_pointers(stage.pairs, task.allowed.size)
    rarest = reduce_rows(np.minimum, pointers, stage.counts.astype(np.float64))
    shared = (rarest, constant, sigma, task.n_states, len(task.source))
    if task.horizon is None:
        return penalties.kl(*shared, pessimism.steps(task), plug_in.spread(task), task.delta)
    return penalties.episodic_kl(*shared, plug_in.spread(task), task.delta)
