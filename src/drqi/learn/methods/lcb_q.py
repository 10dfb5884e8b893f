"""Pessimistic Q-learning: one pass over the rows, with a penalty and no model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from drqi.confidence import penalties
from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.rows import Rows
from drqi.fast import lcb
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset
from drqi.learn.methods import plug_in, replay
from drqi.learn.methods.method import Learned, Method

_TUNED = "The penalty constant is not 1"


@dataclass(frozen=True, eq=False)
class LcbQ(Method):
    """LCB-Q of Shi, Li, Wei, Chen and Chi, "Pessimistic Q-Learning for Offline Reinforcement
    Learning", with a penalty whose constant is proved in the manual.
    """

    penalty_constant: float = 1.0

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        if data.iterations is not None:
            raise InputError("lcb-q makes one pass over the log, so leave out iterations")
        delta = budget.share("penalties", 0.5).spend_on()
        actions, values, q = plug_in.greedy(data, self._highest_estimates(data, delta))
        if reasons := plug_in.obstacles({_TUNED: self.penalty_constant != 1} | replay.unmet(data)):
            return Learned(actions, values, q, None, reasons)
        start = Start(data)
        bound = start.for_any_values(values, budget.share("start", 0.5).spend_on())
        return Learned(actions, values, q, bound, (*replay.assumptions(data), start.assumption))

    def _highest_estimates(self, data: Dataset, delta: float) -> Floats:
        """An estimate can fall again, so a value belongs to the action that once reached it."""
        steps, spread, size = plug_in.steps(data), plug_in.spread(data), data.horizon or 1
        floors = np.array([data.ranges.floor(step) for step in range(size)])
        ceilings = np.array([data.ranges.ceiling(step) for step in range(size)])
        highest = np.where(data.allowed[..., None], floors, -np.inf)
        tables = np.zeros_like(highest), highest
        values = np.zeros((data.n_states + 1, size + (data.horizon is not None)))
        values[np.flatnonzero(data.allowed.any(axis=1)), :size] = floors
        span = size if data.stationary else 1  # A stationary model's row serves every step.
        for rows, n, events in _numbered(data, span):
            penalty = self.penalty_constant * penalties.q_learning(n, events, steps, spread, delta)
            moves = rows["step"], rows["state"], rows["action"], rows["next_state"]
            gains, rates = rows["reward"] - penalty, (steps + 1) / (steps + n)
            lcb.q_learning(moves, gains, rates, data.gamma, span, ceilings, tables, values)
        by_step = np.ascontiguousarray(np.moveaxis(highest, -1, 0))
        return by_step if data.horizon else by_step[0]


def _numbered(data: Dataset, span: int) -> Iterator[tuple[Rows, Floats, Floats]]:
    """The rows of allowed pairs, the number of each one's visit, and the union that it is part of.

    Without declared spaces, the j-th cell to appear gets 1 / (j (j + 1)) of delta. The number of
    all cells will not do, since a penalty must not depend on later rows.
    """
    visits, found = replay.Visits(data), 0
    events = np.full(len(visits.counts), float(data.n_declared_pairs * (data.horizon or 1)))
    for batch in replay.batches(data):
        rows = batch.take(data.allowed[batch["state"], batch["action"]])
        cells, numbers = visits.add(rows)
        if not data.declared:
            new = cells[numbers == 1]
            ranks = found + np.arange(1.0, len(new) + 1)
            events[new], found = span * ranks * (ranks + 1), found + len(new)
        yield rows, numbers.astype(np.float64), events[cells]
