"""Wasserstein with a ground metric.

    min P.y = max over lambda >= 0 of E_i min_j (y_j + lambda cost_ij) - lambda radius

A source's best moves are the corners of the lower convex hull of its points (cost_ij, y_j). Each
edge of a hull is an atom whose price is its slope, and the radius is spent on the steepest first.
Row i of the memo holds source i's number of corners and then their columns; its last two rows hold
each column's target and outcome.
"""

from dataclasses import replace

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.core.balls import Wasserstein
from drqi.core.problem import Sets
from drqi.fast.balls import exits, tv
from drqi.fast.balls.fill import Atoms, Cut, fill
from drqi.fast.compiling import ROUNDOFF, helper, kernel, lesser
from drqi.fast.layout import PLACED, Answer, Field, Kernel, Model, Report, Row, Scratch, SweepJob
from drqi.fast.sweep import each_state, no_summary, pays_by_outcome, unlisted_reward


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    # Where all rows see the same targets, a hull serves the whole sweep.
    shared = model.open and not pays_by_outcome(model)
    targets = field.worth if shared else _targets(row, model, field, scratch.memo[-2])
    excess = capacity = steepest = 0.0
    edges = 0
    for k in range(len(row.p)):
        source, weight = model.columns[row.start + k], row.p[k] / row.total
        if weight == 0:
            continue
        hull, cost = scratch.memo[source], model.metric[source]
        if not shared or scratch.dated[source] != field.stamp:
            _build_hull(hull, model, source, targets)
            scratch.dated[source] = field.stamp
        excess += weight * (targets[int(hull[1])] - row.least)
        for corner in range(1, int(hull[0])):
            near, far = int(hull[corner]), int(hull[corner + 1])
            scratch.atoms[edges] = slope = _slope(cost, targets, near, far)
            scratch.masses[edges] = length = weight * (cost[far] - cost[near])
            edges, capacity, steepest = edges + 1, capacity + length, lesser(steepest, slope)
    # One more edge, which is level, takes any radius that the others leave.
    budget = lesser(row.radius, 2 * capacity)
    scratch.atoms[edges], scratch.masses[edges] = 0.0, budget
    slopes, lengths = scratch.atoms[: edges + 1], scratch.masses[: edges + 1]
    atoms = Atoms(slopes, lengths, 0.0, field.summary, steepest, 0.0, capacity + budget)
    cut = fill(atoms, budget, row.warm)
    if len(row.mass):
        _transport(row, model, scratch, cut, budget - cut.below)
    value = row.least + (excess + budget * cut.threshold - cut.saving)
    error = (4 * len(row.p) + 2 * edges + 24) * ROUNDOFF * (row.high - row.least)
    return Answer(value, 0.0 - cut.threshold, error, PLACED)


@helper
def _targets(row: Row, model: Model, field: Field, targets: Floats) -> Floats:
    """Each column's target in this row; infinite where nature may not go."""
    unlisted = unlisted_reward(model, row.number) if model.open else np.inf
    for column in range(len(field.worth)):
        targets[column] = field.worth[column] + unlisted
    for k in range(len(row.p)):
        targets[model.columns[row.start + k]] = row.y[k]
    return targets


@helper
def _slope(cost: Floats, targets: Floats, near: int, far: int) -> float:
    return float((targets[far] - targets[near]) / (cost[far] - cost[near]))


@helper
def _build_hull(hull: Floats, model: Model, source: int, targets: Floats) -> None:
    cost, corners, lowest = model.metric[source], 1, targets[source]
    hull[1] = source
    for column in model.by_cost[source]:
        if targets[column] >= lowest or cost[column] == np.inf:
            continue
        lowest = targets[column]
        corners -= cost[column] == cost[int(hull[corners])]
        while corners > 1:
            near, far = int(hull[corners - 1]), int(hull[corners])
            if _slope(cost, targets, near, far) < _slope(cost, targets, far, column):
                break
            corners -= 1
        corners += 1
        hull[corners] = column
    hull[0] = corners


@helper
def _transport(row: Row, model: Model, scratch: Scratch, cut: Cut, left: float) -> None:
    """Move each source along its edges steeper than the cut. At most one source is split."""
    n, outcomes, edge = len(row.p), scratch.memo[-1], 0
    for column in range(len(model.metric)):
        outcomes[column] = len(model.columns) + column
    for k in range(n):
        outcomes[model.columns[row.start + k]] = row.start + k
    for k in range(n):
        hull, weight = scratch.memo[model.columns[row.start + k]], row.p[k] / row.total
        if weight == 0:
            continue
        reached = 1
        for corner in range(2, int(hull[0]) + 1):
            slope, length = scratch.atoms[edge], scratch.masses[edge]
            edge += 1
            if slope < cut.threshold:
                reached = corner
            elif slope == cut.threshold and left >= length:
                reached, left = corner, left - length
            elif slope == cut.threshold and left > 0:
                row.mass[n], row.outcome[n] = weight * (left / length), outcomes[int(hull[corner])]
                weight, left = weight - row.mass[n], -1.0
        row.mass[k], row.outcome[k] = weight, outcomes[int(hull[reached])]


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _exit_distance(sets: Sets, barred: Bools) -> Floats:
    assert sets.metric is not None
    table, costs = sets.table, exits.mass(sets, barred)
    for row in np.flatnonzero(costs > 0):
        span = slice(table.indptr[row], table.indptr[row + 1])
        columns, weights, out = table.columns[span], table.weights[span], barred[span]
        moved = out & (weights > 0)
        costs[row] = weights[moved] @ sets.metric[np.ix_(columns[moved], columns[~out])].min(axis=1)
    return np.where(costs < np.inf, costs, np.nan)


def _kernel(sets: Sets) -> Kernel:
    if sets.metric is None:
        return replace(tv.KERNEL, has_relative_dual=True)
    memo = (sets.table.width + 2, sets.table.width + 1)
    return Kernel(_sweep, no_summary, _exit_distance, leaves=True, memo=memo)


KERNELS = {Wasserstein: _kernel}
