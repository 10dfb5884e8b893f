"""One row in mpmath: scaled to [0, 1], solved from its optimality conditions, and judged.

A ball's solver gives a distribution and a dual point. The distance of the one and the bound of the
other are worked out from their definitions, so a wrong solution shows as a duality gap.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from scipy.optimize import brentq

from drqi.core.arrays import Floats
from drqi.core.errors import SolverError
from drqi.reference.balls.precision import digits, mp, mpf
from drqi.reference.rows import OutcomeRows

Real: TypeAlias = Any

# A tilt of exp(128) leaves a gap of exp(-128), so the search need go no further.
STEEPEST = 128.0

# As a share of the range of the targets.
GAP = 1e-20

_SPARE_DIGITS = 50


@dataclass(frozen=True, eq=False)
class PreciseRow:
    """`costs` has a line for each outcome with mass; None is the discrete metric."""

    q: list[Real]
    y: list[Real]
    radius: Real
    lower: Floats
    upper: Floats
    costs: Floats | None
    weights: list[Real] | None = None

    @property
    def support(self) -> list[tuple[Real, Real]]:
        return [(q, y) for q, y in zip(self.q, self.y, strict=True) if q]

    @property
    def cheapest_first(self) -> list[int]:
        return sorted(range(len(self.y)), key=self.y.__getitem__)


@dataclass(frozen=True, eq=False)
class PreciseAnswer:
    probabilities: list[Real]
    distance: Real
    dual: Real
    bound: Real


PreciseSolver: TypeAlias = Callable[[PreciseRow], PreciseAnswer]


def at_centre(row: PreciseRow, dual: Real) -> PreciseAnswer:
    return PreciseAnswer(row.q, mpf(0), dual, mp.fdot(row.q, row.y))


def on_cheapest(row: PreciseRow) -> tuple[list[Real], Real]:
    """The centre, given that the outcome is one of the cheapest; and the chance of that."""
    mass = mp.fsum(q for q, y in row.support if not y)
    return [mpf(0) if y else q / mass for q, y in zip(row.q, row.y, strict=True)], mass


def relative_entropy(first: list[Real], second: list[Real]) -> Real:
    pairs = zip(first, second, strict=True)
    return mp.fsum(a * mp.log(a / b) if b else mp.inf for a, b in pairs if a)


def crossing(divergence: Callable[[Real], Real], radius: Real) -> Real:
    """The tilt at which a divergence that rises from 0 meets the radius."""

    @cache
    def excess(ln_tilt: Real) -> Real:
        return mp.log(max(divergence(mp.exp(ln_tilt)) / radius, mp.eps))

    low, high = -2.0, 2.0
    while excess(low) > 0:
        low, high = 2 * low, low
    while excess(high) < 0:
        if high >= STEEPEST:
            return mp.exp(high)
        low, high = high, 4 * high
    root = brentq(lambda t: float(excess(t)), low, high, xtol=1e-14, maxiter=500, disp=False)
    # One Newton step doubles the digits of the float.
    nudge = mpf(1e-18)
    slope = (excess(root + nudge) - excess(root)) / nudge
    return mp.exp(root - excess(root) / slope if abs(excess(root)) < 1e-9 * slope else root)


def solve(
    solver: PreciseSolver, is_multiplier: bool, rows: OutcomeRows, index: int, at: slice, y: Floats
) -> tuple[float, float, Floats]:
    """The value, the dual and the worst distribution of the row whose outcomes lie `at`."""
    centre, radius = rows.centre[at], float(rows.radius[index])
    if y.min() == y.max() and not rows.is_box:
        return float(y[0]), 0.0 if is_multiplier else float(y[0]), centre
    with digits(_digits(centre, radius)):
        low = mpf(float(y.min()))
        span = mpf(float(y.max())) - low or mpf(1)
        weights, columns = _exact(centre), rows.columns[at]
        mass = mp.fsum(weights) or 1
        row = PreciseRow(
            [weight / mass for weight in weights],
            [(target - low) / span for target in _exact(y)],
            mpf(0 if rows.is_box else radius),
            rows.lower[at],
            rows.upper[at],
            None if rows.metric is None else rows.metric[np.ix_(columns[centre > 0], columns)],
            None if rows.weights is None else _exact(rows.weights[at]),
        )
        answer = solver(row)
        p = _judged(rows.ball.name, row, answer)
        value = low + span * mp.fdot(p, row.y)
        dual = span * answer.dual + (0 if is_multiplier else low)
        # An outcome that stays possible must not underflow to an impossible one.
        masses = [max(float(share), math.ulp(0)) if share else 0.0 for share in p]
        return float(value), float(dual), np.array(masses)


def _judged(kind: str, row: PreciseRow, answer: PreciseAnswer) -> list[Any]:
    """The distribution, moved into the ball, if the dual bound shows that it is the worst."""
    p = answer.probabilities
    # Making up for mere rounding would turn an outcome that nature rules out into a possible one.
    if answer.distance > row.radius + (1 + row.radius) * mp.eps**0.9:
        share = row.radius / answer.distance
        p = [share * mine + (1 - share) * q for mine, q in zip(p, row.q, strict=True)]
    gap = abs(mp.fdot(p, row.y) - answer.bound) + abs(mp.fsum(p) - 1) - min(*p, 0)
    if not gap <= GAP:
        raise SolverError(
            f"the reference could not solve a {kind} row of {len(p)} outcomes: its duality gap "
            f"is {float(gap):.1e} of the range of the values"
        )
    return p


def _digits(centre: Floats, radius: float) -> int:
    """Enough to resolve the radius, and the square of the rarest outcome, next to 1."""
    rarest = centre[centre > 0].min(initial=1)
    for_radius = abs(math.log10(radius)) if 0 < radius < math.inf else 0
    return int(_SPARE_DIGITS + for_radius - 2 * math.log10(rarest))


def _exact(numbers: Floats) -> list[Any]:
    return [mpf(number) for number in numbers.tolist()]
