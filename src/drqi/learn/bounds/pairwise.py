"""The likelihood ball's Bellman operator on a log: each pair is bounded by itself."""

from collections.abc import Sequence

import numpy as np

from drqi.confidence.radii import likelihood_radius
from drqi.core.arrays import Bools, Floats, Ints, row_pointers
from drqi.core.balls import Likelihood
from drqi.core.counts import ENDED, UNKNOWN, Counts
from drqi.core.lazy import Lazy
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.learn.dataset import Dataset

# The accuracy of the less accurate back end, as a share of the range of the targets.
INNER_ERROR = 1e-8


def problems(
    data: Dataset, counted: Counts, trusted: Bools, ln_inverse: float, upper: bool = False
) -> Sequence[Problem]:
    """One problem per step. Pairs that are not `trusted` sit at the floor, or at the ceiling."""
    stages = data.stages(counted)
    by_step = np.broadcast_to(trusted, (data.horizon or 1, *data.allowed.shape))

    def at_step(step: int) -> Problem:
        stage = stages[step % len(stages)]
        radius = likelihood_radius(stage.visits.ravel(), ln_inverse)
        return problem(data, stage, radius, by_step[step].ravel(), step, upper)

    return Lazy(len(by_step), at_step)


def mean_bounds(
    data: Dataset, counted: Counts, extreme: float, ln_inverse: float, upper: bool
) -> Floats:
    """Lemma 1 for each pair's mean reward, given that no reward lies beyond `extreme`."""
    n = counted.visits.ravel()
    rows = np.append(counted.pairs, np.arange(len(n)))
    order = np.argsort(rows, kind="stable")
    table = SparseRows(
        row_pointers(rows[order], len(n)),
        np.zeros(len(rows), dtype=np.int32),
        np.append(counted.counts / n[counted.pairs], n == 0)[order],
        counted.n_states,
        np.append(counted.rewards, np.full(len(n), extreme))[order],
        np.ones(len(rows), dtype=np.bool_),
    )
    sets = Sets(Likelihood, table, likelihood_radius(n, ln_inverse))
    every = np.ones(counted.visits.shape, dtype=np.bool_)
    one_step = Problem(sets, every, 0.0, np.zeros(len(n)), optimistic=upper)
    bounds = data.backend.bellman(one_step, np.zeros(counted.n_states)).ravel()
    error = INNER_ERROR * np.abs(counted.rewards - extreme).max(initial=0)
    if upper:
        return np.asarray(np.minimum(bounds + error, extreme))
    return np.asarray(np.maximum(bounds - error, extreme))


def problem(
    data: Dataset, counted: Counts, radius: Floats, trusted: Bools, step: int, upper: bool
) -> Problem:
    """Balls of these radii around the counted frequencies."""
    seen = counted.select(trusted[counted.pairs])
    n = counted.visits.ravel() * trusted
    paid = seen.rewards if data.rewards is None else data.rewards.ravel()[seen.pairs]
    is_unknown = seen.next_states == UNKNOWN
    paid = np.where(is_unknown, _with_worst_future(data, paid, step, upper), paid)
    unseen_rows, unseen_targets, unseen_paid = _unseen_outcomes(data, trusted, step, upper)
    rows = np.concatenate((seen.pairs, unseen_rows))
    targets = np.concatenate((seen.next_states, unseen_targets))
    columns = np.maximum(targets, 0)
    order = np.argsort(rows * data.n_states + columns, kind="stable")
    # An unvisited row needs some centre; its infinite radius makes the choice irrelevant.
    spare = (n[unseen_rows] == 0) / np.bincount(unseen_rows)[unseen_rows]
    table = SparseRows(
        row_pointers(rows[order], len(n)),
        columns[order].astype(np.int32),
        np.concatenate((seen.counts / n[seen.pairs], spare))[order],
        data.n_states,
        np.concatenate((paid, unseen_paid))[order],
        (targets < 0)[order],
    )
    clips = data.ranges.returns is not None
    return Problem(
        Sets(Likelihood, table, np.where(n > 0, radius, np.inf)),
        data.allowed,
        data.gamma,
        np.zeros(len(n)),
        floor=data.ranges.floor(step) if clips and not upper else -np.inf,
        ceiling=data.ranges.ceiling(step) if clips and upper else np.inf,
        optimistic=upper,
    )


def _unseen_outcomes(
    data: Dataset, trusted: Bools, step: int, upper: bool
) -> tuple[Ints, Ints, Floats]:
    """Rows, next states and rewards of outcomes that include the most extreme one possible."""
    limit = data.ranges.ceiling if upper else data.ranges.floor
    rows = np.arange(len(trusted))
    ended = np.full(len(rows), ENDED)
    paid = np.full(len(rows), data.ranges.extreme_reward(upper))
    if data.rewards is not None:
        paid = data.rewards.ravel()
    extreme = np.where(trusted, _with_worst_future(data, paid, step, upper), limit(step))
    if data.support is None:
        return rows, ended, extreme
    listed = trusted & ~data.unbounded
    moving, successors = data.support.nonzero()
    moving, successors = moving[listed[moving]], successors[listed[moving]]
    ending = rows[~listed | data.may_end]
    return (
        np.concatenate((moving, ending)),
        np.concatenate((successors, ended[ending])),
        np.concatenate((paid[moving], np.where(listed, paid, extreme)[ending])),
    )


def _with_worst_future(data: Dataset, paid: Floats, step: int, upper: bool) -> Floats:
    """The least targets that can go with these rewards; the greatest if `upper`."""
    limit = data.ranges.ceiling if upper else data.ranges.floor
    outer, inner = (np.maximum, np.minimum) if upper else (np.minimum, np.maximum)
    targets = paid + data.gamma * outer(limit(step + 1), 0)
    # With a mean in place of the reward, a target is no return.
    return np.asarray(inner(targets, limit(step)) if data.rewards is None else targets)
