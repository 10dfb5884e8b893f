"""The joint bound of `drqi.confidence.joint`, applied to a policy and a divided log."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from drqi.confidence.bets import Draws, choose_bets
from drqi.confidence.joint import joint_lower_bound
from drqi.core.arrays import Bools, Floats
from drqi.core.counts import UNKNOWN, Counts
from drqi.learn.bounds.holdout import Parts
from drqi.learn.dataset import Dataset

_ROUNDING = 1e-14
_MAX_OUTCOMES = 100_000  # Beyond this, continuous rewards are put on a grid to save time.
_MOST_INTERVALS = 64


def applies(data: Dataset, upper: bool) -> bool:
    """Whether there is a start to bound, and no target can lie beyond the floor or the ceiling."""
    if data.horizon is not None or (data.start is None and not data.estimates_start):
        return False
    ranges = data.ranges.negated() if upper else data.ranges
    floor = ranges.floor()
    if data.rewards is None:
        return True
    # A known mean in place of the reward leaves a target that no range of returns speaks of.
    least = ((-1 if upper else 1) * data.rewards)[data.allowed].min()
    return bool(least >= max(floor, (1 - data.gamma) * floor) - _ROUNDING * abs(floor))


def bound(
    data: Dataset,
    parts: Parts,
    policy: Floats,
    trusted: Bools,
    ln_inverse: float,
    upper: bool = False,
) -> float | None:
    """A bound on the start value of `policy`. The policy and `trusted` must not depend on the
    later part. The nodes are the trusted pairs, and then the start."""
    sign = -1 if upper else 1
    ranges = data.ranges.negated() if upper else data.ranges
    floor, top = ranges.floor(), ranges.ceiling() - ranges.floor()
    nodes = np.flatnonzero(trusted)
    if not top or not len(nodes):
        return None
    shape = (data.n_states, len(nodes) + 1)
    cells = (nodes // data.n_actions, np.arange(len(nodes)))
    acting = sparse.csr_array((policy.ravel()[nodes], cells), shape=shape)
    # A state without actions is worth 0, which is above the floor unless that is positive.
    base = np.where(data.allowed.any(axis=1), floor, 0.0)

    def draws(counted: Counts) -> Draws:
        seen = counted.select(trusted.ravel()[counted.pairs])
        if len(seen.counts) > _MAX_OUTCOMES:
            seen = coarsened(seen, _MAX_OUTCOMES)
        paid = seen.rewards if data.rewards is None else data.rewards.ravel()[seen.pairs]
        paid, is_unknown = sign * paid, seen.next_states == UNKNOWN
        paid = np.where(is_unknown, np.maximum(paid + data.gamma * min(floor, 0), floor), paid)
        discounts = data.gamma * (seen.next_states >= 0)
        starts = np.zeros(0) if data.start is not None or counted.starts is None else counted.starts
        firsts = np.flatnonzero(starts)
        targets = np.concatenate((np.maximum(seen.next_states, 0), firsts))
        discounts = np.concatenate((discounts, np.ones(len(firsts))))
        constants = np.append(paid, np.zeros(len(firsts))) + discounts * base[targets] - floor
        return Draws(
            np.append(np.searchsorted(nodes, seen.pairs), np.full(len(firsts), len(nodes))),
            np.concatenate((seen.counts, starts[firsts])).astype(np.float64),
            np.where(np.abs(constants) > _ROUNDING * abs(floor), constants, 0),
            sparse.csr_array(sparse.diags_array(discounts) @ acting[targets]),
        )

    earlier, later = draws(parts.earlier), draws(parts.later)
    if (earlier.constants < 0).any() or (later.constants < 0).any():
        return None  # A range of returns allows this, but the problem is then not convex.
    if data.start is None:
        weights, offset = np.append(np.zeros(len(nodes)), 1), floor
    else:
        weights, offset = np.asarray(acting.T @ data.start), float(data.start @ base)
    bets = choose_bets(earlier, weights, parts.expected[np.append(nodes, -1)], ln_inverse)
    return sign * (offset + joint_lower_bound(later, bets, weights, top, ln_inverse))


def coarsened(counted: Counts, size: int) -> Counts:
    """About `size` entries, with fractional counts: each reward is split between the two nearest
    points of a grid so that its mean stays the same.

    Each pair and next state has its own grid. By Jensen's inequality the split can only lower a sum
    of concave functions of the rewards, such as a gambler's log wealth, so bounds stay valid.
    """
    _, first, group, sizes = np.unique(counted.moves, True, True, True)
    intervals = int(np.clip(size // len(first) - 1, 1, _MOST_INTERVALS))
    if sizes.max() <= intervals + 1:
        return counted
    low, high = counted.rewards[first], counted.rewards[first + sizes - 1]  # Entries are sorted.
    position = (
        intervals * (counted.rewards - low[group]) / np.where(high > low, high - low, 1)[group]
    )
    below = np.minimum(position.astype(np.int64), intervals - 1)
    above_share = np.clip(position - below, 0, 1)
    cells, total = group * (intervals + 1) + below, len(first) * (intervals + 1)
    counts = np.bincount(cells, counted.counts * (1 - above_share), total)
    counts += np.bincount(cells + 1, counted.counts * above_share, total)
    filled = np.flatnonzero(counts)
    groups, points = np.divmod(filled, intervals + 1)
    rewards = np.minimum(low[groups] + (high - low)[groups] * points / intervals, high[groups])
    return replace(counted.select(first[groups]), rewards=rewards, counts=counts[filled])
