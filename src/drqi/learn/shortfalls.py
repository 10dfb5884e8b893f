"""Which pairs to log next: where a policy's lower bound loses most to the lack of data."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from drqi.core.arrays import Csr, Floats
from drqi.core.counts import Counts
from drqi.core.lazy import Lazy
from drqi.learn.dataset import Dataset

_SHOWN = 5
_MAX_STEPS = 2_000
_NEGLIGIBLE = 1e-6


class Shortfall(NamedTuple):
    """`share` is this pair's part of all that the bounds lose to uncertainty."""

    state: Hashable
    action: Hashable
    visits: int
    share: float


def shortfalls(data: Dataset, policy: Floats, values: Floats) -> tuple[Shortfall, ...]:
    """The gap between the empirical value and the bound is the sum over states of the visits times
    what one empirical step adds to the bound. A state's part goes to its actions by 1 / sqrt(n).
    """
    counted, stages = data.counted, data.stages(data.counted)
    now = np.atleast_2d(values)
    later = now if data.horizon is None else [*now[1:], np.zeros(data.n_states)]
    visits = (
        [occupancy(data, counted, policy)]
        if data.horizon is None
        else _visits(data, counted, policy)
    )
    costs = np.zeros(data.allowed.shape)
    for step, acting in enumerate(visits):
        stage = stages[step % len(stages)]
        # For a pair never logged, the best bound stands in for what data might show.
        q = np.where(stage.visits > 0, _empirical_q(data, stage, later[step]), now[step].max())
        lost = np.maximum((acting * (q - now[step][:, None])).sum(axis=1, keepdims=True), 0)
        blame = acting / np.sqrt(np.maximum(stage.visits, 0.01))
        costs += lost * blame / np.maximum(blame.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    worst = np.argsort(-costs, axis=None, kind="stable")[:_SHOWN]
    return tuple(
        Shortfall(
            data.state_space[state],
            data.action_space[action],
            int(counted.visits[state, action]),
            float(costs[state, action] / costs.sum()),
        )
        for state, action in zip(*np.unravel_index(worst, costs.shape), strict=True)
        if costs[state, action] > 0
    )


def _empirical_q(data: Dataset, counted: Counts, values: Floats) -> Floats:
    onward = (moves(counted) @ values).reshape(data.allowed.shape)
    return np.asarray(mean_rewards(data, counted) + data.gamma * onward)


def mean_rewards(data: Dataset, counted: Counts) -> Floats:
    """By pair: the declared ones, or else those of these rows, with 0 where there are none."""
    if data.rewards is not None:
        return data.rewards
    paid = np.bincount(counted.pairs, counted.rewards * counted.counts, data.allowed.size)
    return np.asarray(paid.reshape(data.allowed.shape) / np.maximum(counted.visits, 1))


def moves(counted: Counts) -> Csr:
    """The empirical (S * A, S) transition matrix; endings and unvisited pairs lead nowhere."""
    going = counted.select(counted.next_states >= 0)
    shares = going.counts / counted.visits.ravel()[going.pairs]
    shape = (counted.visits.size, counted.n_states)
    return sparse.csr_array((shares, (going.pairs, going.next_states)), shape=shape)


def first_states(data: Dataset, counted: Counts) -> Floats:
    """The declared start, or else the logged one, or else the logged states."""
    if data.start is not None:
        return data.start
    seen = (
        counted.starts
        if counted.starts is not None and counted.starts.any()
        else counted.visits.sum(1)
    )
    return np.asarray(seen / max(seen.sum(), 1))


def occupancy(data: Dataset, counted: Counts, policy: Floats) -> Floats:
    """The expected discounted visits to each pair, over all steps."""
    return sum(_visits(data, counted, policy), np.zeros(data.allowed.shape))


def _visits(data: Dataset, counted: Counts, policy: Floats) -> Iterator[Floats]:
    """The same for one step after the other, until hardly any episode is left."""
    stages = data.stages(counted)
    backwards = Lazy(len(stages), lambda step: moves(stages[step]).T)
    here = first_states(data, counted)
    for step in range(data.horizon or _MAX_STEPS):
        acting = here[:, None] * (policy if data.horizon is None else policy[step])
        yield acting
        here = data.gamma * np.asarray(backwards[step % len(backwards)] @ acting.ravel())
        if here.sum() < _NEGLIGIBLE:
            return
