"""Proved bounds on min P.v over a ball, and proofs that a distribution lies outside one.

A member of the ball bounds the minimum above, and a dual point below. Both are guessed in floating
point and verified exactly. The duals of the divergences are in `balls`; with its notation,

    a metric     E_(i~q) min_j (u_j + x cost_ij) - r x     for x >= 0
    a box        x + lower.(u - x)_+ - upper.(x - u)_+     for any x

A guessed distribution may lie just outside the ball. Every divergence is convex, so its mixture
with a member, in the share that interpolates their divergences to r, is a member.
"""

from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from drqi.core.arrays import Floats, Ints
from drqi.testing.exact import rational
from drqi.testing.exact.balls import Candidate, pour
from drqi.testing.exact.case import Case
from drqi.testing.exact.rational import ZERO, Bounds, dot, rationals, total

_MOST_CUTS = 200


def guess(row: Case) -> Candidate:
    """The optimum in floating point, with the reachable values mapped to span [0, 1]."""
    reach, q = row.reachable, row.p[0] / row.p[0].sum()
    signed = row.sign * row.v
    spread = np.ptp(signed[reach])
    if spread == 0:
        return Candidate(q, 0.0)
    w = np.where(reach, (signed - signed[reach].min()) / spread, 2.0)
    with np.errstate(all="ignore"):
        if row.lower is not None:
            return _guess_in_box(w, row)
        if row.metric is not None:
            return _guess_transport(q, w, float(row.radius[0]), row)
        return row.divergence.guess(q, w, float(row.radius[0]))


def estimate(row: Case) -> float:
    """The row's optimal value, unverified."""
    base = row.v[row.reachable].min()
    return float(base + guess(row).distribution @ (row.v - base))


def _guess_in_box(w: Floats, row: Case) -> Candidate:
    lower, upper = row.box[0][0], row.box[1][0] * row.reachable
    filled = lower + pour(upper - lower, np.argsort(w), 1 - lower.sum())
    return Candidate(filled / filled.sum(), 0.0)


def _guess_transport(q: Floats, w: Floats, radius: float, row: Case) -> Candidate:
    """Cut the concave dual where the lines of a cheap plan and a dear plan cross."""
    assert row.metric is not None
    sources = np.flatnonzero(q)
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
    return Candidate(np.bincount(targets, shares, len(q)).astype(np.float64), price, (cheap, dear))


class _Point(NamedTuple):
    """A distribution's exact mean of u, and an upper bound on its divergence."""

    value: Fraction
    divergence: Fraction


@lru_cache(maxsize=20_000)
def enclose(row: Case) -> Bounds:
    """Bounds on the optimal value of a case with one row."""
    return verify(row, guess(row))


def verify(row: Case, guess: Candidate) -> Bounds:
    """The bounds that `guess` proves. They hold however wrong it is."""
    signed = np.where(row.reachable, row.sign * row.v, np.inf)
    least = Fraction(signed.min())
    spread = Fraction(signed[row.reachable].max()) - least
    dual = spread * Fraction(guess.dual) if 0 < guess.dual < np.inf else ZERO
    if not spread:
        low = high = ZERO
    elif row.lower is not None:
        low, high = _interval(row, signed)
    elif row.metric is not None:
        low, high = _transport(row, signed, guess, dual)
    else:
        low, high = _divergence_ball(row, signed, guess, dual)
    low, high = least + max(low, ZERO), least + high
    return (-high, -low) if row.maximise else (low, high)


def _excesses(signed: Floats, states: object) -> list[Fraction]:
    least = Fraction(signed.min())
    return [value - least for value in rationals(signed[np.asarray(states)])]


def _best_member(points: list[_Point], radius: Fraction) -> Fraction:
    inside = [point for point in points if point.divergence <= radius]
    outside = [point for point in points if point.divergence > radius]
    mixtures = [
        a.value + (b.value - a.value) * (radius - a.divergence) / (b.divergence - a.divergence)
        for a in inside
        for b in outside
    ]
    return min([point.value for point in inside] + mixtures)


def _divergence_ball(row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
    radius, support = Fraction(row.radius[0]), row.p[0] > 0
    q, u = rational.normalised(row.p[0][support]), _excesses(signed, support)
    points = [_Point(dot(q, u), ZERO)]
    for weights in (guess.distribution, *guess.ends):
        kept = np.where(row.reachable & np.isfinite(weights), np.maximum(weights, 0), 0)
        used = support | (kept > 0)
        if kept.any():
            other = rational.normalised(kept[used])
            bounds = row.divergence.bounds(other, rational.normalised(row.p[0][used]))
            if bounds is not None:
                points.append(_Point(dot(other, _excesses(signed, used)), bounds[1]))
    low = row.divergence.dual(q, u, radius, dual) if dual else ZERO
    return low, _best_member(points, radius)


def _transport(row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
    assert row.metric is not None
    radius, sources = Fraction(row.radius[0]), np.flatnonzero(row.p[0])
    q = rational.normalised(row.p[0][sources])
    points = [
        _Point(dot(q, _excesses(signed, targets)), dot(q, rationals(row.metric[sources, targets])))
        for targets in (sources, *guess.ends)
        if row.reachable[targets].all()
    ]

    def down(rounded: Floats) -> Floats:
        return np.maximum(np.nextafter(rounded, -np.inf), 0)

    # There are n^2 terms, so they are floats, each stepped down after its one rounding.
    price = float(dual)
    with np.errstate(all="ignore"):
        offers = down(down(signed - signed.min()) + down(price * row.metric[sources]))
    low = dot(q, rationals(offers.min(axis=1))) - radius * Fraction(price)
    return low, _best_member(points, radius)


def _interval(row: Case, signed: Floats) -> Bounds:
    states = np.flatnonzero(row.reachable & (row.box[1][0] > 0))
    states = states[np.argsort(signed[states])]
    u = _excesses(signed, states)
    lower, upper = (rationals(bound[0][states]) for bound in row.box)
    # Bounds that miss a sum of 1 by rounding mean, like a row, themselves divided by their sum.
    too_much, too_little = max(total(lower), Fraction(1)), min(total(upper), Fraction(1))
    lower, upper = [x / too_much for x in lower], [x / too_little for x in upper]
    member, left, x = list(lower), 1 - total(lower), u[0]
    for j, value in enumerate(u):
        if left:
            added = min(left, upper[j] - lower[j])
            member[j], left, x = member[j] + added, left - added, value
    weights = (low if value > x else high for low, high, value in zip(lower, upper, u, strict=True))
    return x + dot(weights, (value - x for value in u)), dot(member, u)


def is_outside(row: Case, other: Floats, slack: float) -> bool:
    """Is it proved that each member of the ball differs from `other` by over `slack` somewhere?"""
    if (other[~row.reachable] > slack).any():
        return True
    if row.metric is not None:
        return _is_separated(row, other, slack)
    margin, entries = Fraction(slack), rational.rationals(other)
    if row.lower is not None:
        lower, upper = (rational.rationals(bound[0]) for bound in row.box)
        limits = zip(lower, entries, upper, strict=True)
        return any(not low - margin <= x <= high + margin for low, x, high in limits)
    # Each term of the divergence is least at the point within the margin nearest to the centre.
    centre = rational.normalised(row.p[0])
    nearest = [min(max(y, x - margin), x + margin) for x, y in zip(entries, centre, strict=True)]
    bounds = row.divergence.bounds(nearest, centre)
    return bounds is None or bounds[0] > Fraction(row.radius[0])


def _is_separated(row: Case, other: Floats, slack: float) -> bool:
    """Look for values whose mean under `other` is below their least mean over the ball."""
    assert row.metric is not None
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
    values = rational.rationals(direction)
    doubt = Fraction(slack) * rational.total(abs(value) for value in values)
    least = enclose(row.but(v=direction, maximise=False))[0]
    return rational.dot(rational.rationals(other), values) + doubt < least
