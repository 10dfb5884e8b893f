"""Behaviour cloning: in each state, the action logged most often."""

from dataclasses import replace

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core.policy import one_hot
from drqi.learn import plug_in
from drqi.learn.task import Learned, Task

_NO_BOUND = (
    "The policy copies the log, and its values are those in the log's own model, so nothing is "
    "proved."
)


def learn(task: Task, budget: Budget) -> Learned:
    stages = task.stages(task.tally)
    visits = np.stack([stage.visits for stage in stages]).astype(np.float64)
    chosen = one_hot(task.greedy(visits, task.tally), task.n_actions) > 0
    problems = [
        replace(problem, allowed=chosen[step % len(chosen)])
        for step, problem in enumerate(plug_in.problems(task, stages))
    ]
    plan = plug_in.plan(task, problems)
    return Learned(plan.actions, plan.values, None, None, (_NO_BOUND,))
