"""Wasserstein: minimise P.y over the P to which a plan of cost at most the radius moves q."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.balls import Wasserstein
from drqi.reference.balls import programme, tv
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow, Real
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    q, n_rows = rows.centre, len(rows.sizes)
    origin, destination = _moves(rows)
    if rows.metric is None:
        cost = (origin != destination).astype(np.float64)
    else:
        cost = rows.metric[rows.columns[origin], rows.columns[destination]]
        is_open = cost < np.inf
        origin, destination, cost = origin[is_open], destination[is_open], cost[is_open]
    unit = cost.max() or 1.0
    leaving, arriving = programme.sums(origin, len(y)), programme.sums(destination, len(y))
    by_row = programme.sums(rows.owners[origin], n_rows)

    plan = cp.Variable(len(cost), nonneg=True)
    within = by_row @ cp.multiply(cost / unit, plan) <= np.minimum(rows.radius / unit, 1)
    programme.minimise(y[destination] @ plan, [leaving @ plan == q, within], programme.HIGHS)

    # Mass that the solver moved in excess is scaled back, and mass that it forgot stays put.
    moved = np.maximum(programme.optimum(plan), 0)
    moved *= q[origin] / np.maximum(leaving @ moved, q)[origin]
    found = arriving @ moved + np.maximum(q - leaving @ moved, 0)
    in_units = replace(rows, radius=rows.radius / unit)
    feasible = programme.pulled_inside(in_units, found, by_row @ (cost / unit * moved))
    price = np.maximum(programme.multiplier(within), 0) / unit
    cheapest = y.copy()
    np.minimum.at(cheapest, origin, y[destination] + rows.spread(price)[origin] * cost)
    return programme.Proposal(feasible, price, rows.total(q * cheapest) - price * rows.radius)


def _moves(rows: OutcomeRows) -> tuple[Ints, Ints]:
    """Every pair of an outcome that has mass and an outcome of the same row."""
    origins, destinations = [], []
    for start, size in zip(rows.starts, rows.sizes, strict=True):
        outcomes = np.arange(start, start + size)
        sources = outcomes[rows.centre[outcomes] > 0]
        origins.append(np.repeat(sources, size))
        destinations.append(np.tile(outcomes, len(sources)))
    return np.concatenate(origins), np.concatenate(destinations)


def precisely(row: PreciseRow) -> PreciseAnswer:
    """Keep one plan within the budget and one beyond it, until no plan beats their mixture."""
    if row.costs is None:
        return tv.precisely(row)
    costs, masses = row.costs, [q for q, _ in row.support]
    rounded = np.array([float(y) for y in row.y])

    def plan(price: Real) -> tuple[list[Real], Real, Real]:
        """Where the mass goes at this price of transport, its value, and its cost."""
        p, spent = [mpf(0)] * len(row.y), mpf(0)
        for mass, line in zip(masses, costs, strict=True):
            j = _destination(row.y, rounded, line, price)
            p[j], spent = p[j] + mass, spent + mass * float(line[j])
        return p, mp.fdot(p, row.y), spent

    beyond = plan(mpf(0))
    if beyond[2] <= row.radius:
        return PreciseAnswer(beyond[0], beyond[2], mpf(0), beyond[1])
    within = plan(2 / mpf(float(costs[costs > 0].min())))
    while True:
        price = (within[1] - beyond[1]) / (beyond[2] - within[2])
        _, value, spent = best = plan(price)
        if value + price * spent >= within[1] + price * within[2] - mp.eps**0.8:
            break
        within, beyond = (best, beyond) if spent <= row.radius else (within, best)
    share = (row.radius - within[2]) / (beyond[2] - within[2])
    p = [share * far + (1 - share) * near for far, near in zip(beyond[0], within[0], strict=True)]
    distance = share * beyond[2] + (1 - share) * within[2]
    return PreciseAnswer(p, distance, price, value + price * (spent - row.radius))


def _destination(y: list[Real], rounded: Floats, costs: Floats, price: Real) -> int:
    """The j with the least y[j] + price costs[j]. Floats only rule out the clear losers."""
    with np.errstate(over="ignore", invalid="ignore"):
        rough = rounded + min(float(price), np.finfo(np.float64).max) * costs
    rough[costs == np.inf] = np.inf
    close = np.flatnonzero(rough <= rough.min() + 1e-9).tolist()
    return int(min(close, key=lambda j: (y[j] + price * float(costs[j]), costs[j])))


SOLVERS = {
    Wasserstein: programme.Solvers(
        primal, precisely, has_multiplier=True, moves_between_outcomes=True
    )
}
