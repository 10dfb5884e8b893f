"""The Wasserstein ball. With u = v - min v, its dual is

E_(i~q) min_j (u_j + x cost_ij) - r x,     for x >= 0.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from drqi.core.arrays import Floats, Ints
from drqi.core.balls import Wasserstein
from drqi.testing.exact import rational
from drqi.testing.exact.case import Candidate, Case, ExactBall, Geometry, line_metric
from drqi.testing.exact.divergences import MASS, TV
from drqi.testing.exact.enclosure import enclose
from drqi.testing.exact.geometries import Point, best_member, excesses
from drqi.testing.exact.rational import Bounds, dot, rationals

_MOST_CUTS = 200


class Transport(Geometry):
    """Without a metric every move costs 1, which is total variation."""

    def guess(self, row: Case, q: Floats, w: Floats) -> Candidate:
        """Cut the concave dual where the lines of a cheap plan and a dear plan cross."""
        if row.metric is None:
            return TV.guess(row, q, w)
        sources, radius = np.flatnonzero(q), float(row.radius[0])
        mass, costs = q[sources], row.metric[sources]
        goals = np.where(row.reachable, w, np.inf)

        def line(targets: Ints) -> tuple[float, float]:
            return float(mass @ w[targets]), float(mass @ costs[np.arange(len(mass)), targets])

        cheap, dear = sources, np.where(w == 0, costs, np.inf).argmin(axis=1)
        price, share = 0.0, 1.0
        n_cuts = _MOST_CUTS if line(dear)[1] > radius else 0
        for _ in range(n_cuts):
            (high, spent), (low, overspent) = line(cheap), line(dear)
            price = max(high - low, 0) / (overspent - spent)
            share = (radius - spent) / (overspent - spent)
            best = (goals + price * costs).argmin(axis=1)
            if line(best) in (line(cheap), line(dear)):
                break
            cheap, dear = (cheap, best) if line(best)[1] > radius else (best, dear)
        targets, shares = np.concatenate((cheap, dear)), np.outer((1 - share, share), mass).ravel()
        moved = np.bincount(targets, shares, len(q)).astype(np.float64)
        return Candidate(moved, price, (cheap, dear))

    def bounds(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
        if row.metric is None:
            return TV.bounds(row, signed, guess, dual)
        radius, sources = Fraction(row.radius[0]), np.flatnonzero(row.p[0])
        q = rational.normalised(row.p[0][sources])
        points = [
            Point(dot(q, excesses(signed, to)), dot(q, rationals(row.metric[sources, to])))
            for to in (sources, *guess.ends)
            if row.reachable[to].all()
        ]

        def down(rounded: Floats) -> Floats:
            return np.maximum(np.nextafter(rounded, -np.inf), 0)

        # There are n^2 terms, so they are floats, each stepped down after its one rounding.
        price = float(dual)
        with np.errstate(all="ignore"):
            offers = down(down(signed - signed.min()) + down(price * row.metric[sources]))
        low = dot(q, rationals(offers.min(axis=1))) - radius * Fraction(price)
        return low, best_member(points, radius)

    def excludes(self, row: Case, other: Floats, slack: float) -> bool:
        """Look for values whose mean under `other` is below their least mean over the ball."""
        if row.metric is None:
            return TV.excludes(row, other, slack)
        is_line = np.array_equal(row.metric, line_metric(row.n_states))
        if is_line and np.abs(np.cumsum(other - row.p[0])).sum() <= row.radius[0]:
            return False
        sources, targets = np.flatnonzero(row.p[0]), np.flatnonzero(other > 0)
        leaving = sparse.kron(sparse.eye_array(len(sources)), np.ones((1, len(targets))))
        arriving = sparse.kron(np.ones((1, len(sources))), sparse.eye_array(len(targets)))
        masses = [part / part.sum() for part in (row.p[0][sources], other[targets])]
        balances: Any = sparse.vstack((leaving, arriving)).tocsr()
        costs = row.metric[np.ix_(sources, targets)].ravel()
        plan = linprog(costs, A_eq=balances, b_eq=np.concatenate(masses))
        if not plan.success:
            return False
        prices = np.asarray(plan.eqlin.marginals)[: len(sources)]
        direction = (prices[:, None] - row.metric[sources]).max(axis=0)
        direction -= np.median(direction)
        values = rationals(direction)
        doubt = Fraction(slack) * rational.total(abs(value) for value in values)
        least = enclose(row.but(v=direction, maximise=False))[0]
        return dot(rationals(other), values) + doubt < least


BALLS = (
    ExactBall(
        "wasserstein",
        "Wasserstein",
        Wasserstein,
        True,
        Transport(),
        ("metric",),
        MASS,
        is_common=True,
    ),
)
