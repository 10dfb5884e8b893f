"""Balls whose divergence has one term for each state, and boxes.

With u = v - min v, the dual of a box is x + lower.(u - x)_+ - upper.(x - u)_+, for any x.

A guessed distribution may lie just outside a ball. Every divergence is convex, so its mixture with
a member, in the share that interpolates their divergences to the radius, is a member.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.testing.exact import rational
from drqi.testing.exact.case import Candidate, Case, Geometry
from drqi.testing.exact.rational import ZERO, Bounds, dot, rationals, total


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
class Divergence(Geometry):
    """The ball D(P, q) <= radius.

    optimum: from (q, w, r), the guess.
    dual: from (q, u, r, x), a proved lower bound on the least mean of u.
    term: bounds on one term of D, or None where it is infinite. It is convex in P's entry.
    rough_terms: all the terms, in floating point.
    """

    optimum: Callable[[Floats, Floats, float], Candidate]
    dual: Callable[[list[Fraction], list[Fraction], Fraction, Fraction], Fraction]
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
        low = self.dual(q, u, radius, dual) if dual else ZERO
        return low, best_member(points, radius)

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


class Box(Geometry):
    """All distributions with lower <= P <= upper."""

    has_box = True

    def guess(self, row: Case, q: Floats, w: Floats) -> Candidate:
        lower, upper = row.box[0][0], row.box[1][0] * row.reachable
        filled = lower + pour(upper - lower, np.argsort(w), 1 - lower.sum())
        return Candidate(filled / filled.sum(), 0.0)

    def bounds(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
        states = np.flatnonzero(row.reachable & (row.box[1][0] > 0))
        states = states[np.argsort(signed[states])]
        u = excesses(signed, states)
        lower, upper = (rationals(bound[0][states]) for bound in row.box)
        return _filled(u, lower, upper)

    def excludes(self, row: Case, other: Floats, slack: float) -> bool:
        lower, upper = row.box[0][0], row.box[1][0]
        beyond = np.flatnonzero((other < lower) | (other > upper))
        limits = zip(*(rationals(part[beyond]) for part in (lower, other, upper)), strict=True)
        return any(max(low - x, x - high) > slack for low, x, high in limits)


@dataclass(frozen=True)
class CentredBox(Geometry):
    """A box whose `ends` follow from an entry of the centre and a radius of at most 1.

    They are given arrays of floats for a guess, and of fractions for a proof.
    """

    ends: Callable[[Any, Any], tuple[Any, Any]]

    def _box(self, q: Any, radius: Any) -> tuple[Any, Any]:
        lower, upper = self.ends(q, min(radius, 1))
        return np.maximum(lower, 0 * q), np.minimum(upper, 0 * q + 1)

    def _exact_box(self, row: Case, states: Any) -> tuple[list[Fraction], list[Fraction]]:
        q = np.array(rational.normalised(row.p[0]))[states]
        lower, upper = self._box(q, Fraction(min(row.radius[0], 1.0)))
        return list(lower), list(upper)

    def guess(self, row: Case, q: Floats, w: Floats) -> Candidate:
        lower, upper = self._box(q, row.radius[0])
        filled = lower + pour(upper * row.reachable - lower, np.argsort(w), 1 - lower.sum())
        return Candidate(filled / filled.sum(), 0.0)

    def bounds(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
        states = np.argsort(signed)[: row.reachable.sum()]
        return _filled(excesses(signed, states), *self._exact_box(row, states))

    def excludes(self, row: Case, other: Floats, slack: float) -> bool:
        limits = zip(rationals(other), *self._exact_box(row, slice(None)), strict=True)
        return any(max(low - x, x - high) > slack for x, low, high in limits)


def _filled(u: list[Fraction], lower: list[Fraction], upper: list[Fraction]) -> Bounds:
    """The dual bound and a member's mean, for states in rising order of u."""
    # Bounds that miss a sum of 1 by rounding mean, like a row, themselves divided by their sum.
    too_much, too_little = max(total(lower), Fraction(1)), min(total(upper), Fraction(1))
    lower, upper = [x / too_much for x in lower], [x / too_little for x in upper]
    member, left, x = list(lower), 1 - total(lower), u[0]
    for j, value in enumerate(u):
        if left:
            added = min(left, upper[j] - lower[j])
            member[j], left, x = member[j] + added, left - added, value
    ends = zip(lower, upper, u, strict=True)
    weights = (low if value > x else high for low, high, value in ends)
    return x + dot(weights, (value - x for value in u)), dot(member, u)
