"""Boxes. With u = v - min v, the dual is x + lower.(u - x)_+ - upper.(x - u)_+, for any x."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from drqi.core import balls
from drqi.core.arrays import Floats
from drqi.testing.exact import rational
from drqi.testing.exact.case import Candidate, Case, ExactBall, Geometry
from drqi.testing.exact.geometries import excesses, pour
from drqi.testing.exact.rational import Bounds, dot, rationals, total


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


_LINF = CentredBox(lambda q, r: (q - r, q + r))
_CVAR = CentredBox(lambda q, r: (0, q / (1 - r) if r < 1 else 1))
_MIXED = CentredBox(lambda q, r: ((1 - r) * q, 1))
BALLS = (
    ExactBall("interval", "interval", balls.Interval, True, Box(), is_common=True),
    ExactBall("linf", "L-infinity", balls.LInf, True, _LINF),
    ExactBall("cvar", "CVaR", balls.CVaR, False, _CVAR, largest_radius=1),
    ExactBall(
        "contamination", "contamination", balls.Contamination, True, _MIXED, largest_radius=1
    ),
)
