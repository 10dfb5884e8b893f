"""Intervals: minimise P.y subject to lower <= P <= upper."""

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import Interval
from drqi.reference.balls import programme
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow, Real
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    return primal_between(rows, y, rows.lower, rows.upper)


def primal_between(
    rows: OutcomeRows, y: Floats, lower: Floats, upper: Floats
) -> programme.Proposal:
    p = cp.Variable(len(y), bounds=[lower, upper])
    whole = programme.sums(rows.owners, len(rows.sizes)) @ p == 1
    programme.minimise(y @ p, [whole], programme.HIGHS)

    feasible = np.clip(programme.optimum(p), lower, upper)
    eta = np.clip(-programme.multiplier(whole), 0, 1)
    excess = y - rows.spread(eta)
    bound = eta + rows.total(np.minimum(lower * excess, upper * excess))
    return programme.Proposal(feasible, eta, bound)


def precisely(row: PreciseRow) -> PreciseAnswer:
    lower, upper = ([mpf(end) for end in ends.tolist()] for ends in (row.lower, row.upper))
    return precisely_between(row, lower, upper)


def precisely_between(row: PreciseRow, lower: list[Real], upper: list[Real]) -> PreciseAnswer:
    """Start from the lower bounds, and fill the cheapest outcomes first."""
    # Bounds that miss a sum of 1 by rounding are taken to reach it.
    too_much, too_little = max(mp.fsum(lower), 1), min(mp.fsum(upper), 1)
    lower, upper = [end / too_much for end in lower], [end / too_little for end in upper]
    p, left, eta = list(lower), 1 - mp.fsum(lower), mpf(0)
    for j in row.cheapest_first:
        if left > 0:
            added = min(upper[j] - lower[j], left)
            p[j], left, eta = p[j] + added, left - added, row.y[j]
    ends = zip(row.y, lower, upper, strict=True)
    bound = eta + mp.fsum(min(low * (y - eta), high * (y - eta)) for y, low, high in ends)
    return PreciseAnswer(p, mpf(0), eta, bound)


SOLVERS = {Interval: programme.Solvers(primal, precisely)}
