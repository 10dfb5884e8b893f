"""Where a policy goes in the log's own model. It guides bets and advice, and proves nothing."""

import numpy as np
from scipy import sparse

from drqi.core.arrays import Csr, Floats
from drqi.core.tally import Tally
from drqi.learn.task import Task

_MAX_STEPS = 2_000
_NEGLIGIBLE = 1e-6


def moves(tally: Tally) -> Csr:
    """The empirical (S * A, S) transition matrix; endings and unvisited pairs lead nowhere."""
    going = tally.select(tally.next_states >= 0)
    shares = going.counts / tally.visits.ravel()[going.pairs]
    shape = (tally.visits.size, tally.n_states)
    return sparse.csr_array((shares, (going.pairs, going.next_states)), shape=shape)


def first_states(task: Task, tally: Tally) -> Floats:
    """The declared start, or else the logged one, or else the logged states."""
    if task.start is not None:
        return task.start
    seen = tally.starts if tally.starts is not None and tally.starts.any() else tally.visits.sum(1)
    return np.asarray(seen / max(seen.sum(), 1))


def occupancy(task: Task, tally: Tally, policy: Floats) -> Floats:
    """The expected discounted visits to each pair, shaped like `policy`."""
    backwards = [moves(stage).T for stage in task.stages(tally)]
    here, visits = first_states(task, tally), np.zeros(policy.shape)
    for step in range(task.horizon or _MAX_STEPS):
        at = ... if task.horizon is None else step
        acting = here[:, None] * policy[at]
        visits[at] += acting
        here = task.gamma * np.asarray(backwards[step % len(backwards)] @ acting.ravel())
        if here.sum() < _NEGLIGIBLE:
            break
    return visits
