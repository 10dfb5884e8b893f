"""Fewer distinct rewards, at a cost of second order."""

from dataclasses import replace

import numpy as np

from drqi.core.tally import Tally

_MOST_INTERVALS = 64


def coarsened(tally: Tally, size: int) -> Tally:
    """About `size` entries, with fractional counts: each reward is split between the two nearest
    points of a grid so that its mean stays the same.

    Each pair and next state has its own grid. By Jensen's inequality the split can only lower a sum
    of concave functions of the rewards, such as a gambler's log wealth, so bounds stay valid.
    """
    _, first, group, sizes = np.unique(tally.moves, True, True, True)
    intervals = int(np.clip(size // len(first) - 1, 1, _MOST_INTERVALS))
    if sizes.max() <= intervals + 1:
        return tally
    low, high = tally.rewards[first], tally.rewards[first + sizes - 1]  # Entries are sorted.
    position = intervals * (tally.rewards - low[group]) / np.where(high > low, high - low, 1)[group]
    below = np.minimum(position.astype(np.int64), intervals - 1)
    above_share = np.clip(position - below, 0, 1)
    cells, total = group * (intervals + 1) + below, len(first) * (intervals + 1)
    counts = np.bincount(cells, tally.counts * (1 - above_share), total)
    counts += np.bincount(cells + 1, tally.counts * above_share, total)
    filled = np.flatnonzero(counts)
    groups, points = np.divmod(filled, intervals + 1)
    rewards = np.minimum(low[groups] + (high - low)[groups] * points / intervals, high[groups])
    return replace(tally.select(first[groups]), rewards=rewards, counts=counts[filled])
