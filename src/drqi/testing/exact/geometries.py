"""Balls whose divergence has one term for each state, and what all geometries are made of.

A guessed distribution may lie just outside a ball. Every divergence is convex, so its mixture with
a member, in the share that interpolates their divergences to the radius, is a member.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.testing.exact import rational
from drqi.testing.exact.case import Candidate, Case, Line, Shareable
from drqi.testing.exact.rational import ZERO, Bounds, dot, rationals


class Point(NamedTuple):
    """A distribution's exact mean of u, and an upper bound on its divergence."""

    value: Fraction
    divergence: Fraction


def pour(room: Floats, order: Ints, mass: float) -> Floats:
    """How much of `mass` each entry takes when they are filled in `order`."""
    taken, rooms = np.zeros(len(room)), room[order]
    taken[order] = np.minimum(np.maximum(mass - (rooms.cumsum() - rooms), 0), rooms)
    return taken


def excesses(signed: Floats, states: object) -> list[Fraction]:
    """u on those states."""
    least = Fraction(signed.min())
    return [value - least for value in rationals(signed[np.asarray(states)])]


def best_member(points: list[Point], radius: Fraction) -> Fraction:
    inside = [point for point in points if point.divergence <= radius]
    outside = [point for point in points if point.divergence > radius]
    mixtures = [
        a.value + (b.value - a.value) * (radius - a.divergence) / (b.divergence - a.divergence)
        for a in inside
        for b in outside
    ]
    return min([point.value for point in inside] + mixtures)


@dataclass(frozen=True)
class Divergence(Shareable):
    """The ball D(P, q) <= radius.

    optimum: from (q, w, r), the guess.
    dual: from (q, u, r, x), a proved lower bound on the least mean of u.
    slope: from (r, x, that bound), how steeply it falls with r. It must be convex in r.
    term: bounds on one term of D, or None where it is infinite. It is convex in P's entry.
    rough_terms: all the terms, in floating point.
    """

    optimum: Callable[[Floats, Floats, float], Candidate]
    dual: Callable[[list[Fraction], list[Fraction], Fraction, Fraction], Fraction]
    slope: Callable[[Fraction, Fraction, Fraction], Fraction]
    term: Callable[[Fraction, Fraction], Bounds | None]
    rough_terms: Callable[[Floats, Floats], Floats]

    def guess(self, row: Case, q: Floats, w: Floats) -> Candidate:
        return self.optimum(q, w, float(row.radius[0]))

    def bounds(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
        radius, support = Fraction(row.radius[0]), row.p[0] > 0
        q, u = rational.normalised(row.p[0][support]), excesses(signed, support)
        points = [Point(dot(q, u), ZERO)]
        for weights in (guess.distribution, *guess.ends):
            kept = np.where(row.reachable & np.isfinite(weights), np.maximum(weights, 0), 0)
            used = support | (kept > 0)
            if kept.any():
                other = rational.normalised(kept[used])
                distance = self._enclosed(other, rational.normalised(row.p[0][used]))
                if distance is not None:
                    points.append(Point(dot(other, excesses(signed, used)), distance[1]))
        height, slope = self.line(row, signed, guess, dual)
        return height - slope * radius, best_member(points, radius)

    def line(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Line:
        if not dual:
            return Line(ZERO, ZERO)
        radius, support = Fraction(row.radius[0]), row.p[0] > 0
        q, u = rational.normalised(row.p[0][support]), excesses(signed, support)
        bound = self.dual(q, u, radius, dual)
        slope = self.slope(radius, dual, bound)
        return Line(bound + slope * radius, slope)

    def distance(self, row: Case, other: Floats) -> float:
        with np.errstate(all="ignore"):
            return float(self.rough_terms(other, row.p[0]).sum())

    def excludes(self, row: Case, other: Floats, slack: float) -> bool:
        if self.distance(row, other) <= row.radius[0]:  # This spares most members the exact look.
            return False
        # Each term of the divergence is least at the point within the slack nearest to the centre.
        centre, margin = rational.normalised(row.p[0]), Fraction(slack)
        entries = zip(rationals(other), centre, strict=True)
        distance = self._enclosed([min(max(y, x - margin), x + margin) for x, y in entries], centre)
        return distance is None or distance[0] > Fraction(row.radius[0])

    def _enclosed(self, other: Sequence[Fraction], centre: Sequence[Fraction]) -> Bounds | None:
        """Bounds on D(other, centre), or None where it is infinite."""
        low = high = ZERO
        for x, y in zip(other, centre, strict=True):
            term = (ZERO, ZERO) if x == y else self.term(x, y)
            if term is None:
                return None
            low, high = low + term[0], high + term[1]
        return low, high
