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
from drqi.learn.bounds import pairwise
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset


class WholeRows:
    """Creating this spends the budget, on the rewards, the next states and an estimated start.

    Pairs that are not `trusted` are taken at their worst.
    """

    def __init__(self, data: Dataset, budget: Budget, trusted: Bools, upper: bool = False) -> None:
        self._task, self._upper = data, upper
        stages = data.stages(data.tally)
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

    def _model(self, stage: Tally, ln_rewards: float | None) -> tuple[Dataset, Tally, Floats]:
        """The dataset with its mean rewards bounded, the centres as counts, and the radii."""
        data = self._task
        if ln_rewards is not None:
            extreme = data.ranges.extreme_reward(self._upper)
            means = pairwise.mean_bounds(data, stage, extreme, ln_rewards, self._upper)
            data = replace(data, rewards=means.reshape(data.allowed.shape))
        known = stage.select(stage.next_states != UNKNOWN)
        moves = replace(known, rewards=np.zeros(len(known.counts))).merged()
        columns = np.zeros(len(moves.counts), dtype=np.int32)
        counts = Table(
            row_pointers(moves.pairs, data.allowed.size),
            columns,
            moves.counts.astype(np.float64),
            1,
        )
        ball = revealed(counts, self._ln_inverse, stage.visits.ravel().astype(np.float64))
        return data, replace(moves, counts=moves.counts - 1).select(moves.counts > 1), ball.radius
