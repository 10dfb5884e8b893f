"""Total variation: minimise P.y subject to sum w |P - q| / 2 <= radius.

With a price eta on distance, an outcome keeps its mass or sends it to the j of least
y_j + eta w_j / 2, and pays eta w / 2 for leaving.
"""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import TV
from drqi.reference.balls import programme
from drqi.reference.balls.divergence import Divergence
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow, Real
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    q, by_row = rows.centre, programme.sums(rows.owners, len(rows.sizes))
    p = cp.Variable(len(y), nonneg=True)
    weights = np.ones(len(y)) if rows.weights is None else rows.weights
    unit = rows.greatest(weights)
    halves, radius = weights / rows.spread(2 * unit), np.minimum(rows.radius / unit, 1)
    within = by_row @ cp.multiply(halves, cp.abs(p - q)) <= radius
    programme.minimise(y @ p, [by_row @ p == 1, within], programme.HIGHS)

    found = programme.distribution(rows, p)
    feasible = programme.pulled_inside(rows, found, rows.total(weights * np.abs(found - q)) / 2)
    eta = np.maximum(programme.multiplier(within), 0)
    tolls = rows.spread(eta) * halves
    moved = rows.spread(rows.least(y + tolls)) + tolls
    bound = rows.total(q * np.minimum(y, moved)) - radius * eta
    return programme.Proposal(feasible, eta / unit, bound)


def precisely(row: PreciseRow) -> PreciseAnswer:
    """Move mass from the dearest outcomes to the cheapest."""
    if row.weights is not None:
        return _weighted(row, [weight / 2 for weight in row.weights])
    cheapest, *others = row.cheapest_first
    p, budget, eta = list(row.q), row.radius, mpf(0)
    for j in reversed(others):
        moved = min(p[j], budget)
        p[j], p[cheapest], budget = p[j] - moved, p[cheapest] + moved, budget - moved
        if p[j]:
            eta = row.y[j]
            break
    distance = mp.fsum(abs(mine - q) for mine, q in zip(p, row.q, strict=True)) / 2
    bound = mp.fsum(q * min(y, eta) for q, y in row.support) - (row.radius * eta if eta else 0)
    return PreciseAnswer(p, distance, eta, bound)


class _Plan(NamedTuple):
    """The best distribution at some price on distance."""

    p: list[Real]
    value: Real
    distance: Real


def _weighted(row: PreciseRow, halves: list[Real]) -> PreciseAnswer:
    """Mix a plan inside the ball with one outside, once no third beats them at their own price."""

    def plan(p: list[Real]) -> _Plan:
        moves = [abs(mine - q) for mine, q in zip(p, row.q, strict=True)]
        return _Plan(p, mp.fdot(p, row.y), mp.fdot(moves, halves))

    def best_at(eta: Real) -> tuple[_Plan, Real]:
        entering = [y + eta * half for y, half in zip(row.y, halves, strict=True)]
        least = min(entering)
        moved = [least + eta * half for half in halves]
        p = [q if y <= cost else mpf(0) for q, y, cost in zip(row.q, row.y, moved, strict=True)]
        p[entering.index(least)] += mp.fsum(q - kept for q, kept in zip(row.q, p, strict=True))
        return plan(p), mp.fdot(row.q, map(min, row.y, moved))

    inside, outside = plan(row.q), best_at(mpf(0))[0]
    if outside.distance <= row.radius:
        return PreciseAnswer(outside.p, outside.distance, mpf(0), mpf(0))
    while True:
        eta = (inside.value - outside.value) / (outside.distance - inside.distance)
        third, cost = best_at(eta)
        is_better = cost < inside.value + eta * inside.distance - mp.eps**0.9
        if not (is_better and inside.distance < third.distance < outside.distance):
            break
        inside, outside = (third, outside) if third.distance <= row.radius else (inside, third)
    share = (row.radius - inside.distance) / (outside.distance - inside.distance)
    mixed = plan([a + share * (b - a) for a, b in zip(inside.p, outside.p, strict=True)])
    distance = mixed.distance if mixed.distance > row.radius + max(halves) * mp.eps**0.9 else 0
    return PreciseAnswer(mixed.p, distance, eta, cost - eta * row.radius)


def _tolls(rows: OutcomeRows) -> Floats:
    return np.full(len(rows.centre), 0.5) if rows.weights is None else rows.weights / 2


def _cheapest(rows: OutcomeRows, price: Floats, slopes: Floats) -> Floats:
    return np.where(np.abs(slopes) <= price * _tolls(rows), rows.centre, slopes > 0)


_DIVERGENCE = Divergence(
    lambda rows, p: programme.row_totals(rows, cp.multiply(_tolls(rows), cp.abs(p - rows.centre))),
    lambda rows, p: rows.total(_tolls(rows) * np.abs(p - rows.centre)),
    _cheapest,
)
SOLVERS = {TV: programme.Solvers(primal, precisely, divergence=_DIVERGENCE)}
