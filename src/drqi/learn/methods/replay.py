"""A log row by row, for the methods whose proofs follow the order of events."""

import math
from collections.abc import Iterator

import numpy as np

from drqi.core import labels
from drqi.core.arrays import Ints
from drqi.core.counts import ENDED, UNKNOWN
from drqi.core.errors import InputError
from drqi.core.rows import BATCH_ROWS, Rows
from drqi.core.source import next_states
from drqi.fast import lcb
from drqi.learn.dataset import Dataset

# A short table of counts can stand for more rows than could ever be gone through.
MAX_COUNTED_ROWS = 1_000_000_000
_LOST_ORDER = (
    "A table of counts has lost the order of events, and its pairs are not declared to be drawn "
    "independently"
)
_EPISODES = (
    "The episodes are taken in the order of their times, their ids or the rows. That order does "
    "not depend on what happened in them, and no episode's actions depended on a later episode."
)
_ROWS = (
    "The rows are in the order in which they happened: not sorted, and not shuffled from "
    "trajectories."
)


def batches(data: Dataset) -> Iterator[Rows]:
    """The rows of `data.counted`, indexed as there, and paying the known rewards if there are any.

    Independent rows may have been sorted, and counts have no order, so both are shuffled. The step
    is 0 throughout for a stationary model.
    """
    is_shuffled = data.independent or not data.source.ordered
    for rows in _shuffled(data) if is_shuffled else _as_logged(data):
        if data.rewards is None:
            yield rows
        else:
            yield rows.plus(reward=data.rewards[rows["state"], rows["action"]])


def unmet(data: Dataset) -> dict[str, bool]:
    """Whether each outcome may fail to be a fresh draw, given the rows that come before it."""
    return {_LOST_ORDER: not (data.independent or data.source.ordered)}


def assumptions(data: Dataset) -> tuple[str, ...]:
    if data.independent:
        return ()
    return (_EPISODES if data.source.has_episodes else _ROWS,)


class Visits:
    """The rows so far of each cell: a pair, or a pair at one step if the model depends on that."""

    def __init__(self, data: Dataset) -> None:
        self._shape = (1 if data.stationary else data.horizon or 1, *data.allowed.shape)
        self.counts = np.zeros(math.prod(self._shape), dtype=np.int64)

    def add(self, rows: Rows) -> tuple[Ints, Ints]:
        """Each row's cell, and the number of its visit there, from 1."""
        cells = np.ravel_multi_index((rows["step"], rows["state"], rows["action"]), self._shape)
        numbers = np.empty_like(cells)
        lcb.number_visits(cells, self.counts, numbers)
        return cells, numbers


def _as_logged(data: Dataset) -> Iterator[Rows]:
    source, counted = data.source, data.counted  # Counting checks the log against the declarations.
    state = np.append(labels.find(source.state_space, counted.state_space), (UNKNOWN, ENDED))
    action = labels.find(source.action_space, counted.action_space)
    for rows in source.batches():
        reached = state[next_states(rows)]
        indexed = {
            "row": rows["row"],
            "step": np.zeros_like(reached) if data.stationary else rows["step"].astype(np.int64),
            "state": state[rows["state"]],
            "action": action[rows["action"]],
            "reward": np.clip(rows["reward"], *data.ranges.reward),
            "next_state": np.maximum(reached, ENDED),
        }
        yield Rows(indexed).take((reached != UNKNOWN) | data.is_myopic)


def _shuffled(data: Dataset) -> Iterator[Rows]:
    """Dealing the rows into batches at random, and shuffling each, never lists them all at once."""
    counted, size = data.counted, len(data.source)
    if size > MAX_COUNTED_ROWS and not data.source.ordered:
        raise InputError(
            f"this method takes the rows one by one, so a table of counts may stand for at most "
            f"{MAX_COUNTED_ROWS:,}, not {size:,}. Use vi-lcb or vi-lcb-bernstein on the whole table"
        )
    entries, left, rng = np.arange(len(counted.counts)), counted.counts, data.generator()
    table = Rows(
        {
            "row": entries,
            "step": np.zeros_like(entries) if counted.steps is None else counted.steps,
            "state": counted.states,
            "action": counted.actions,
            "reward": counted.rewards,
            "next_state": counted.next_states,
        }
    )
    for remaining in range(math.ceil(size / max(BATCH_ROWS, len(entries))), 0, -1):
        taken = rng.binomial(left, 1 / remaining)
        left = left - taken
        yield table.take(rng.permutation(np.repeat(entries, taken)))
