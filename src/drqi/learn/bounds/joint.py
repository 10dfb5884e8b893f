"""The joint bound of `drqi.confidence.joint`, applied to some policies and a divided log."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drqi.confidence.bets import Planner, Progress
from drqi.confidence.budget import Budget
from drqi.confidence.joint import joint_lower_bound
from drqi.confidence.tickets import Bets, Draws
from drqi.core.counts import UNKNOWN, Counts
from drqi.core.source import added
from drqi.learn.bounds.bases import Bases
from drqi.learn.bounds.chains import Chain, Layout
from drqi.learn.bounds.holdout import Parts
from drqi.learn.dataset import Dataset

_MOST_BATCHES, _LEAST_BATCHES = 32, 6
_USUAL_TICKETS = 400_000  # Every batch keeps its tickets, so a large table gets fewer batches.
MAX_TICKETS = 2_000_000  # The betting ends there, and a bound is valid wherever it ends.
_MAX_OUTCOMES = 5_000  # Beyond this, continuous rewards are put on a grid to save time.
_MOST_INTERVALS = 64


def applies(data: Dataset) -> bool:
    """Whether there is a start to bound."""
    return data.start is not None or data.estimates_start


def bound(
    data: Dataset, parts: Parts, chains: Sequence[Chain], budget: Budget, ln_choices: float = 0
) -> float:
    """A lower bound on the sum of the chains' values at the start, or -inf if they are too large.

    They are among exp(`ln_choices`) that do not depend on the later part.
    """
    ln_inverse = budget.spend(ln_choices - np.log(parts.weight))
    if (data.horizon or 1) * np.count_nonzero(data.counted.visits.any(axis=1)) > MAX_TICKETS:
        return -np.inf
    layout = Layout(data, chains)
    earlier = _few(layout.outcomes(parts.earlier))
    if not len(layout.keys) or layout.n_tickets(earlier) > MAX_TICKETS:
        return -np.inf
    bases = Bases(data, layout, layout.draws(earlier).tickets)
    # The weight may depend on the number of episodes, so the stakes must not depend on it.
    planner = Planner(bases.nodes, layout.seating(), ln_choices + np.log(2 / budget.delta))
    bets = _placed(parts, earlier, layout, bases, planner)
    return bases.offset + joint_lower_bound(bets, bases.nodes, ln_inverse, planner.values)


def _placed(parts: Parts, past: Counts, layout: Layout, bases: Bases, planner: Planner) -> Bets:
    """The bets on the later part. The stakes on each batch come from the rows before it."""

    def draws(outcomes: Counts) -> Draws:
        return bases.shifted(layout.draws(outcomes))

    most = min(np.sqrt(parts.coming) / 4, _USUAL_TICKETS / max(layout.n_tickets(past), 1))
    n_batches = int(np.clip(most, _LEAST_BATCHES, _MOST_BATCHES))
    before = parts.seen / parts.coming
    sure, possible = ((1 + before) * parts.stretch**power - before for power in (-1, 1))
    edges = np.linspace(0, possible, n_batches + 1)
    bets = Bets.on(draws(past.select(past.counts < 0)), np.zeros(len(bases.nodes)))
    for done, batch in zip(edges[:-1].tolist(), parts.batches(edges), strict=True):
        if not len(batch.counts):
            continue
        new = _few(layout.outcomes(batch))
        if len(bets.tickets) + layout.n_tickets(new) > MAX_TICKETS:
            break
        stakes = planner.stakes(draws(past), bets, Progress(before + done, edges[1], sure - done))
        bets += Bets.on(draws(new), stakes)
        past = _few(added([past, new]))
    return bets


def _few(outcomes: Counts) -> Counts:
    if len(outcomes.counts) <= _MAX_OUTCOMES:
        return outcomes
    # A target that may give way to the least one is not linear in the reward.
    is_unknown = outcomes.next_states == UNKNOWN
    known = coarsened(outcomes.select(~is_unknown), _MAX_OUTCOMES)
    return replace(added([known, outcomes.select(is_unknown)]), starts=outcomes.starts)


def coarsened(counted: Counts, size: int) -> Counts:
    """About `size` entries, with fractional counts: each reward is split between the two nearest
    points of a grid so that its mean stays the same.

    Each pair and next state has its own grid. By Jensen's inequality the split can only lower a sum
    of concave functions of the rewards, such as a gambler's log wealth, so bounds stay valid.
    """
    is_first = np.diff(counted.moves, prepend=-1) != 0  # Entries are sorted.
    if counted.steps is not None:
        is_first |= np.diff(counted.steps, prepend=-1) != 0
    first, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    sizes = np.bincount(group)
    intervals = int(np.clip(size // max(len(first), 1) - 1, 1, _MOST_INTERVALS))
    if sizes.max(initial=0) <= intervals + 1:
        return counted
    low, high = counted.rewards[first], counted.rewards[first + sizes - 1]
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
