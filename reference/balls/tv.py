"""Total variation: minimise P.y subject to sum |P - q| / 2 <= radius."""

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import TV
from drqi.reference.balls import programme
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    q, by_row = rows.centre, programme.sums(rows.owners, len(rows.sizes))
    p = cp.Variable(len(y), nonneg=True)
    within = by_row @ cp.abs(p - q) / 2 <= np.minimum(rows.radius, 1)
    programme.minimise(y @ p, [by_row @ p == 1, within], programme.HIGHS)

    found = programme.distribution(rows, p)
    feasible = programme.pulled_inside(rows, found, rows.total(np.abs(found - q)) / 2)
    eta = np.maximum(programme.multiplier(within), 0)
    bound = rows.total(q * np.minimum(y, rows.spread(eta))) - rows.radius * eta
    return programme.Proposal(feasible, eta, bound)


def precisely(row: PreciseRow) -> PreciseAnswer:
    """Move mass from the dearest outcomes to the cheapest."""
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
    return PreciseAnswer(p, distance if distance > row.radius + mp.eps**0.9 else 0, eta, bound)


SOLVERS = {TV: programme.Solvers(primal, precisely)}
