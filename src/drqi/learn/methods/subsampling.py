"""Two-fold subsampling: rows of trajectories that are as good as independent draws.

After Algorithm 3 of Li, Shi, Chen, Chi and Wei. There the later half says how many random rows of
each state to keep, which needs a fixed behaviour that looks only at the state. Here the earlier
half says it for each pair, and the first rows that follow are kept, so the collector may adapt
to all earlier rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Ints
from drqi.core.counts import ENDED, Counts
from drqi.core.errors import InputError
from drqi.core.meaning.terms import Meaning
from drqi.core.rows import Rows
from drqi.core.source import Source
from drqi.learn.dataset import Dataset
from drqi.learn.methods import replay

_DEVIATIONS = 10
_FALLS_SHORT = (
    "The later half of the log has far fewer rows of some pair than the earlier half, as when the "
    "behaviour changes, or when a few long episodes hold most of that pair's rows"
)


class Subsample(NamedTuple):
    """The counts of each step; the conditions of their independence, and what that assumes."""

    stages: Sequence[Counts]
    unmet: dict[str, bool]
    assumptions: tuple[str, ...]


def subsample(data: Dataset) -> Subsample:
    horizon = data.horizon
    if horizon is None:
        raise InputError("this method subsamples the log only for a horizon, so leave out split")
    earlier, later = replay.Visits(data), replay.Visits(data)
    level = math.log(horizon * len(data.states.declared) / data.delta)

    def kept() -> Iterator[Rows]:
        ahead = int(data.counted.counts.sum()) // 2
        for batch in replay.batches(data):
            earlier.add(batch.take(slice(ahead)))
            rows, ahead = batch.take(slice(ahead, None)), max(ahead - len(batch), 0)
            cells, numbers = later.add(rows)
            if data.stationary:  # No two steps may share a row.
                rows = rows.plus(step=(numbers - 1) % horizon)
            rows = rows.plus(terminated=rows["next_state"] == ENDED)
            yield rows.take(numbers <= _quota(earlier.counts[cells], level))

    meaning = Meaning(kept(), "unlinked", has_episodes=False, has_steps=True, may_end=True)
    source = Source(data.state_space, data.action_space, True, data.source.form, meaning, {})
    stages = replace(data, stationary=False).stages(source.counted(by_step=True))
    lacking = later.counts < _quota(earlier.counts, level)
    is_short = bool((lacking.reshape(-1, *data.allowed.shape) & data.allowed).any())
    unmet = replay.unmet(data) | {_FALLS_SHORT: is_short}
    return Subsample(stages, unmet, replay.assumptions(data))


def _quota(earlier: Ints, level: float) -> Ints:
    """Eq. (56) of Li et al.: so few rows that the other half almost surely has them too."""
    return np.asarray(np.maximum(earlier - _DEVIATIONS * np.sqrt(earlier * level), 0), np.int64)
