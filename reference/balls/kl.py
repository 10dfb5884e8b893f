"""Kullback-Leibler: minimise P.y subject to sum P log(P / q) <= radius."""

import cvxpy as cp
import numpy as np
from scipy.special import kl_div, rel_entr

from drqi.core.arrays import Floats
from drqi.core.balls import KL
from drqi.reference.balls import precise_row, programme
from drqi.reference.balls.divergence import Divergence
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow, Real
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    q, by_row = rows.centre, programme.sums(rows.owners, len(rows.sizes))
    p = cp.Variable(len(y))
    within = by_row @ cp.rel_entr(p, q) <= rows.radius
    programme.minimise(y @ p, [by_row @ p == 1, within], programme.CLARABEL)

    found = programme.distribution(rows, p)
    feasible = programme.pulled_inside(rows, found, np.abs(rows.total(rel_entr(found, q))))
    price = np.maximum(programme.multiplier(within), np.finfo(np.float64).tiny)
    bound = -price * (np.log(rows.total(q * np.exp(-y / rows.spread(price)))) + rows.radius)
    return programme.Proposal(feasible, price, bound - rows.rounding * price)


def precisely(row: PreciseRow) -> PreciseAnswer:
    """P is proportional to q exp(-y / lambda)."""
    if not row.radius:
        return precise_row.at_centre(row, mp.inf)
    p, mass = precise_row.on_cheapest(row)
    if row.radius >= -mp.log(mass):
        return PreciseAnswer(p, -mp.log(mass), mpf(0), mpf(0))

    def tilted(tilt: Real) -> tuple[list[Real], Real]:
        weights = [q * mp.exp(-tilt * y) for q, y in zip(row.q, row.y, strict=True)]
        return weights, mp.fsum(weights)

    def divergence(tilt: Real) -> Real:
        weights, total = tilted(tilt)
        return -tilt * mp.fdot(weights, row.y) / total - mp.log(total)

    tilt = precise_row.crossing(divergence, row.radius)
    weights, total = tilted(tilt)
    p = [weight / total for weight in weights]
    return PreciseAnswer(
        p, precise_row.relative_entropy(p, row.q), 1 / tilt, -(mp.log(total) + row.radius) / tilt
    )


_DIVERGENCE = Divergence(
    lambda rows, p: programme.row_totals(rows, cp.kl_div(p, rows.centre)),
    lambda rows, p: rows.total(kl_div(p, rows.centre)),
    lambda rows, price, slopes: np.minimum(rows.centre * np.exp(slopes / price), 1),
)
SOLVERS = {
    KL: programme.Solvers(
        primal, precisely, is_conic=True, has_multiplier=True, divergence=_DIVERGENCE
    )
}
