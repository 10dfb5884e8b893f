"""Empirical value iteration: plan as if the log's frequencies were the truth."""

from drqi.confidence.budget import Budget
from drqi.learn import plug_in
from drqi.learn.task import Learned, Task

_NO_BOUND = (
    "The log's frequencies are taken for the truth, so nothing is proved, and the values are "
    "often too high."
)


def learn(task: Task, budget: Budget) -> Learned:
    plan = plug_in.plan(task, plug_in.problems(task, task.stages(task.tally)))
    return Learned(*plan, None, (_NO_BOUND,))
