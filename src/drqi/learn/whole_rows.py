"""Likelihood balls that hold the whole of each row, so that they serve every policy at once.

They are wider than those of `pairwise`, which hold one policy's mean. Rewards are bounded apart
from next states, since they may take any number of values.
"""

from dataclasses import replace

import numpy as np

from drqi.confidence.budget import Budget
from drqi.confidence.revealed import revealed
from drqi.core.arrays import Bools, Floats, row_pointers
from drqi.core.problem import Problem
from drqi.core.table import Table
from drqi.core.tally import UNKNOWN, Tally
from drqi.learn import pairwise
from drqi.learn.start import Start
from drqi.learn.task import Task


class WholeRows:
    """Creating this spends the budget, on the rewards, the next states and an estimated start.

    Pairs that are not `trusted` are taken at their worst.
    """

    def __init__(self, task: Task, budget: Budget, trusted: Bools, upper: bool = False) -> None:
        self._task, self._upper = task, upper
        stages = task.stages(task.tally)
        n_events = task.n_row_events(len(stages))
        share = 1.0 if task.rewards is not None else 0.5
        self._ln_inverse = budget.share("next states and start", share).spend(np.log(n_events))
        ln_rewards = budget.share("rewards", 0.5).spend(np.log(n_events)) if share < 1 else None
        models = [self._model(stage, ln_rewards) for stage in stages]
        by_step = np.broadcast_to(trusted, (task.horizon or 1, *task.allowed.shape))
        self.problems: list[Problem] = [
            pairwise.problem(*models[step % len(models)], used.ravel(), step, upper)
            for step, used in enumerate(by_step)
        ]

    def at_start(self, values: Floats) -> float:
        return Start(self._task).for_whole_row(values, self._ln_inverse, self._upper)

    def _model(self, stage: Tally, ln_rewards: float | None) -> tuple[Task, Tally, Floats]:
        """The task with its mean rewards bounded, the balls' centres as counts, and their radii."""
        task = self._task
        if ln_rewards is not None:
            extreme = task.ranges.reward[self._upper]
            means = pairwise.mean_bounds(task, stage, extreme, ln_rewards, self._upper)
            task = replace(task, rewards=means.reshape(task.allowed.shape))
        known = stage.select(stage.next_states != UNKNOWN)
        moves = replace(known, rewards=np.zeros(len(known.counts))).merged()
        columns = np.zeros(len(moves.counts), dtype=np.int32)
        counts = Table(
            row_pointers(moves.pairs, task.allowed.size),
            columns,
            moves.counts.astype(np.float64),
            1,
        )
        ball = revealed(counts, self._ln_inverse, stage.visits.ravel().astype(np.float64))
        return task, replace(moves, counts=moves.counts - 1).select(moves.counts > 1), ball.radius
