"""The Euclidean ball: minimise P.y subject to |P - q| <= radius.

For any mu >= 0, with z = y - mu, the minimum is at least q.z - radius |z - mean z|.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import L2
from drqi.reference.balls import programme
from drqi.reference.balls.divergence import Divergence
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow, at_centre
from drqi.reference.balls.precision import mp, mpf
from drqi.reference.rows import OutcomeRows


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    q, by_row = rows.centre, programme.sums(rows.owners, len(rows.sizes))
    radius = np.minimum(rows.radius, 2)
    step = cp.Variable((len(rows.sizes), int(rows.sizes.max())))
    places = np.arange(len(y)) - rows.starts[rows.owners]
    p = q + cp.multiply(rows.spread(radius), step[rows.owners, places])
    positive, within = p >= 0, cp.norm(step, 2, axis=1) <= 1
    programme.minimise(y @ p, [positive, by_row @ p == 1, within], programme.CLARABEL)

    found = programme.distribution(rows, p)
    feasible = programme.pulled_inside(rows, found, np.sqrt(rows.total((found - q) ** 2)))
    z = y - np.clip(programme.multiplier(positive), 0, y)
    length = np.sqrt(rows.total((z - rows.spread(rows.total(z) / rows.sizes)) ** 2))
    return programme.Proposal(feasible, length / radius, rows.total(q * z) - radius * length)


def precisely(row: PreciseRow) -> PreciseAnswer:
    """P is max(q - (y - eta) / lambda, 0). Solve without the max, drop what is negative, repeat."""
    if not row.radius:
        return at_centre(row, mp.inf)
    q, y, radius = row.q, row.y, min(row.radius, 2)
    kept, dropped = list(range(len(q))), list[int]()
    while True:
        lift, mean = (
            mp.fsum(x) / len(kept) for x in ([q[j] for j in dropped], [y[j] for j in kept])
        )
        spare = radius**2 - mp.fsum(q[j] ** 2 for j in dropped) - len(kept) * lift**2
        scatter = mp.fsum((y[j] - mean) ** 2 for j in kept)
        price = mp.sqrt(scatter / spare) if scatter else mpf(0)
        masses = {j: q[j] + lift - ((y[j] - mean) / price if price else 0) for j in kept}
        if min(masses.values()) >= 0:
            break
        dropped += [j for j in kept if masses[j] < 0]
        kept = [j for j in kept if masses[j] >= 0]
    p = [masses.get(j, mpf(0)) for j in range(len(q))]
    distance = mp.sqrt(mp.fsum((mine - theirs) ** 2 for mine, theirs in zip(p, q, strict=True)))
    z = [min(y[j], mean + price * (lift + q[j])) for j in range(len(q))]
    middle = mp.fsum(z) / len(z)
    bound = mp.fdot(q, z) - radius * mp.sqrt(mp.fsum((x - middle) ** 2 for x in z))
    return PreciseAnswer(p, distance, price, bound)


def _expression(rows: OutcomeRows, p: Any) -> Any:
    """Each row is padded with zeros to the length of the longest."""
    shape = (len(rows.sizes), int(rows.sizes.max()))
    cells = rows.owners * shape[1] + np.arange(len(rows.owners)) - rows.starts[rows.owners]
    padded = programme.sums(cells, shape[0] * shape[1]) @ (p - rows.centre)
    return cp.norm(cp.reshape(padded, shape, order="C"), 2, axis=1)


_DIVERGENCE = Divergence(
    _expression, lambda rows, p: np.sqrt(rows.total((p - rows.centre) ** 2)), None
)
SOLVERS = {
    L2: programme.Solvers(
        primal, precisely, is_conic=True, has_multiplier=True, divergence=_DIVERGENCE
    )
}
