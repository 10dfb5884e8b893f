"""The joint bound of `drqi.confidence.joint`, applied to a policy and a divided log."""

import numpy as np
from scipy import sparse

from drqi.confidence.bets import choose_bets
from drqi.confidence.draws import Draws
from drqi.confidence.joint import joint_lower_bound
from drqi.core.arrays import Bools, Floats
from drqi.core.tally import UNKNOWN, Tally
from drqi.learn.coarsening import coarsened
from drqi.learn.holdout import Parts
from drqi.learn.task import Task

_ROUNDING = 1e-14
_MAX_OUTCOMES = 100_000  # Beyond this, continuous rewards are put on a grid to save time.


def applies(task: Task, upper: bool) -> bool:
    """Whether there is a start to bound, and no target can lie beyond the floor or the ceiling."""
    if task.horizon is not None or (task.start is None and not task.estimates_start):
        return False
    ranges = task.ranges.negated() if upper else task.ranges
    floor = ranges.floor()
    if task.rewards is None:
        return True
    # A known mean in place of the reward leaves a target that no range of returns speaks of.
    least = ((-1 if upper else 1) * task.rewards)[task.allowed].min()
    return bool(least >= max(floor, (1 - task.gamma) * floor) - _ROUNDING * abs(floor))


def bound(
    task: Task, parts: Parts, policy: Floats, trusted: Bools, ln_inverse: float, upper: bool = False
) -> float | None:
    """A bound on the start value of `policy`. The policy and `trusted` must not depend on the
    later part. The nodes are the trusted pairs, and then the start."""
    sign = -1 if upper else 1
    ranges = task.ranges.negated() if upper else task.ranges
    floor, top = ranges.floor(), ranges.ceiling() - ranges.floor()
    nodes = np.flatnonzero(trusted)
    if not top or not len(nodes):
        return None
    shape = (task.n_states, len(nodes) + 1)
    cells = (nodes // task.n_actions, np.arange(len(nodes)))
    acting = sparse.csr_array((policy.ravel()[nodes], cells), shape=shape)
    # A state without actions is worth 0, which is above the floor unless that is positive.
    base = np.where(task.allowed.any(axis=1), floor, 0.0)

    def draws(tally: Tally) -> Draws:
        seen = tally.select(trusted.ravel()[tally.pairs])
        if len(seen.counts) > _MAX_OUTCOMES:
            seen = coarsened(seen, _MAX_OUTCOMES)
        paid = seen.rewards if task.rewards is None else task.rewards.ravel()[seen.pairs]
        paid, is_unknown = sign * paid, seen.next_states == UNKNOWN
        paid = np.where(is_unknown, np.maximum(paid + task.gamma * min(floor, 0), floor), paid)
        discounts = task.gamma * (seen.next_states >= 0)
        starts = np.zeros(0) if task.start is not None or tally.starts is None else tally.starts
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
    if task.start is None:
        weights, offset = np.append(np.zeros(len(nodes)), 1), floor
    else:
        weights, offset = np.asarray(acting.T @ task.start), float(task.start @ base)
    bets = choose_bets(earlier, weights, parts.expected[np.append(nodes, -1)], ln_inverse)
    return sign * (offset + joint_lower_bound(later, bets, weights, top, ln_inverse))
