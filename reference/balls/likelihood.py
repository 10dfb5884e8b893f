"""Likelihood: minimise P.y subject to sum q log(q / P) <= radius."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import kl_div, rel_entr, xlogy

from drqi.core.arrays import Floats
from drqi.core.balls import Likelihood
from drqi.reference.balls import precise_row, programme
from drqi.reference.balls.divergence import Divergence
from drqi.reference.balls.precise_row import STEEPEST, PreciseAnswer, PreciseRow, Real
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    q, by_row = rows.centre, programme.sums(rows.owners, len(rows.sizes))
    seen = np.flatnonzero(q)
    p = cp.Variable(len(y), nonneg=True)
    whole = by_row @ p == 1
    within = by_row[:, seen] @ cp.rel_entr(q[seen], p[seen]) <= rows.radius
    programme.minimise(y @ p, [whole, within], programme.CLARABEL)

    found = programme.distribution(rows, p)
    feasible = programme.pulled_inside(rows, found, np.abs(rows.total(rel_entr(q, found))))
    eta = np.minimum(-programme.multiplier(whole), 0)
    logs = np.asarray(xlogy(q, y - rows.spread(eta)), dtype=np.float64)
    bound = eta + np.exp(rows.total(logs) - rows.radius)
    # The logarithms are about as large as log(1 - eta), and so are their rounding errors.
    rounding = rows.rounding * (1 - eta) * (1 + np.log1p(-eta))
    return programme.Proposal(feasible, eta, bound - rounding)


def precisely(row: PreciseRow) -> PreciseAnswer:
    """P is proportional to q / (y - eta), and any mass left over goes to the cheapest outcome."""
    if not row.radius:
        return precise_row.at_centre(row, -mp.inf)
    support = row.support

    def mean_log(eta: Real) -> Real:
        return mp.fsum(q * mp.log(y - eta) for q, y in support)

    def divergence(tilt: Real) -> Real:
        return mean_log(-1 / tilt) + mp.log(mp.fsum(q / (y + 1 / tilt) for q, y in support))

    eta = (
        -1 / precise_row.crossing(divergence, row.radius)
        if row.radius < mp.inf
        else -mp.exp(-STEEPEST)
    )
    scale = mp.exp(mean_log(eta) - row.radius)
    p = [q * scale / (y - eta) for q, y in zip(row.q, row.y, strict=True)]
    if (total := mp.fsum(p)) < 1 - mpf(1e-22):
        p[row.y.index(0)] += 1 - total
    else:
        p = [share / total for share in p]
    return PreciseAnswer(p, precise_row.relative_entropy(row.q, p), eta, eta + scale)


def _expression(rows: OutcomeRows, p: Any) -> Any:
    seen, by_row = np.flatnonzero(rows.centre), programme.sums(rows.owners, len(rows.sizes))
    unseen = by_row @ cp.multiply(rows.centre == 0, p)
    return by_row[:, seen] @ cp.kl_div(rows.centre[seen], p[seen]) + unseen


def _cheapest(rows: OutcomeRows, price: Floats, slopes: Floats) -> Floats:
    room = price - slopes
    return np.where(room > price * rows.centre, price * rows.centre / room, 1)


_DIVERGENCE = Divergence(_expression, lambda rows, p: rows.total(kl_div(rows.centre, p)), _cheapest)
SOLVERS = {Likelihood: programme.Solvers(primal, precisely, is_conic=True, divergence=_DIVERGENCE)}
