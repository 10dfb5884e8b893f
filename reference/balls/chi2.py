"""Chi-square: minimise P.y subject to sum (P - q)^2 / q <= radius.

Written as P = q + sqrt(radius q) z with |z| <= 1, so that no coefficient is 1 / q.
"""

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import ChiSquare
from drqi.reference.balls import programme
from drqi.reference.balls.divergence import Divergence
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow, at_centre, on_cheapest
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    q, by_row = rows.centre, programme.sums(rows.owners, len(rows.sizes))
    z = cp.Variable((len(rows.sizes), int(rows.sizes.max())))
    places = np.arange(len(y)) - rows.starts[rows.owners]
    p = q + cp.multiply(np.sqrt(rows.spread(rows.radius) * q), z[rows.owners, places])
    whole, within = by_row @ p == 1, cp.norm(z, 2, axis=1) <= 1
    programme.minimise(y @ p, [p >= 0, whole, within], programme.CLARABEL)

    found = programme.distribution(rows, p)
    feasible = programme.pulled_inside(rows, found, rows.total((found - q) ** 2 / q))
    eta = programme.multiplier(within) / rows.radius - programme.multiplier(whole)
    shortfall = np.maximum(rows.spread(eta) - y, 0)
    bound = eta - np.sqrt((1 + rows.radius) * rows.total(q * shortfall**2))
    return programme.Proposal(feasible, eta, bound - rows.rounding * np.abs(eta))


def precisely(row: PreciseRow) -> PreciseAnswer:
    """P is proportional to q max(eta - y, 0). Admit the outcomes below eta one by one."""
    if not row.radius:
        return at_centre(row, mp.inf)
    p, mass = on_cheapest(row)
    if row.radius >= 1 / mass - 1:
        return PreciseAnswer(p, 1 / mass - 1, mpf(0), mpf(0))
    order = row.cheapest_first
    mass = first = second = eta = mpf(0)
    for j, following in zip(order, [*(row.y[j] for j in order[1:]), mp.inf], strict=True):
        q, y = row.q[j], row.y[j]
        mass, first, second = mass + q, first + q * y, second + q * y * y
        if (room := (1 + row.radius) * mass - 1) > 0:
            eta = first / mass + mp.sqrt((second / mass - (first / mass) ** 2) / room)
            if eta <= following:
                break
    shortfalls = [max(eta - y, 0) for y in row.y]
    total = mp.fdot(row.q, shortfalls)
    p = [q * short / total for q, short in zip(row.q, shortfalls, strict=True)]
    distance = mp.fsum((mine - q) ** 2 / q for mine, q in zip(p, row.q, strict=True))
    bound = eta - mp.sqrt((1 + row.radius) * mp.fdot(row.q, [short**2 for short in shortfalls]))
    return PreciseAnswer(p, distance, eta, bound)


_DIVERGENCE = Divergence(
    lambda rows, p: programme.row_totals(rows, cp.square((p - rows.centre) / np.sqrt(rows.centre))),
    lambda rows, p: rows.total((p - rows.centre) ** 2 / rows.centre),
    lambda rows, price, slopes: np.clip(rows.centre * (1 + slopes / (2 * price)), 0, 1),
)
SOLVERS = {ChiSquare: programme.Solvers(primal, precisely, is_conic=True, divergence=_DIVERGENCE)}
