"""The search that the KL and likelihood balls share.

Targets are mapped to z in [0, 1]. Nature's choices form a curve indexed by a tilt b > 0, along
which the divergence rises and the expectation falls. Newton's method in log b, inside a bracket,
finds where the divergence meets the radius. Every stop comes with a bound on the duality gap.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from drqi.core.arrays import Floats
from drqi.fast.balls.panels import roundings
from drqi.fast.compiling import ROUNDOFF, add, greater, helper, lesser, template
from drqi.fast.layout import Field, Row, Scratch
from drqi.fast.sweep import centre_mass

# A narrower row counts as constant, since the inverse of its width would overflow.
NARROWEST = 1e-300
# At this tilt the dual is within 1e-27 of its limit.
STEEPEST = 1e30
_GAP = 16 * ROUNDOFF
_MOST_STEPS = 200
_LANES = 4


class Scaled(NamedTuple):
    """A row with weights that sum to 1, padded with zeros to a whole number of vectors.

    `rounding` bounds the relative error of a sum over it. `at_zero` is the mass at z = 0.
    """

    q: Floats
    z: Floats
    each: float
    radius: float
    mean: float
    variance: float
    at_zero: float
    rounding: float


class Point(NamedTuple):
    """The curve at one tilt.

    slope: the derivative of the divergence in log tilt.
    primal, dual: the expectation there, and the dual objective.
    size: the sum of the terms that cancel in the divergence.
    bend: bounds the derivative of log(tilt slope) in log tilt; infinite if the slope is doubtful.
    norm: what the tilted weights sum to.
    """

    divergence: float
    slope: float
    primal: float
    dual: float
    size: float
    bend: float
    norm: float


Measure: TypeAlias = Callable[[Scaled, float, Field, Scratch], Point]


@helper
def scale_row(row: Row, radius: float, field: Field, scratch: Scratch) -> Scaled:
    n, q, z = len(row.p), scratch.masses, scratch.atoms
    per_mass, per_width = 1 / centre_mass(row, field), 1 / (row.high - row.least)
    mean = square = at_zero = 0.0
    for k in range(n):
        weight, level = row.p[k] * per_mass, (row.y[k] - row.least) * per_width
        q[k], z[k] = weight, level
        mean, square = add(mean, weight * level), add(square, weight * level * level)
        at_zero = add(at_zero, weight if level == 0 else 0.0)
    for k in range(_LANES - 1):
        q[n + k] = z[n + k] = 0.0
    each, terms, padded = row.each * per_mass, n + 16, (n + _LANES - 1) // _LANES * _LANES
    if each > 0:
        sums, terms = field.summary[0, -3:], terms + roundings(field)
        mean, square = mean + each * sums[0], square + each * sums[1]
        at_zero += each * sums[2]
    variance = square - mean * mean
    return Scaled(q[:padded], z[:padded], each, radius, mean, variance, at_zero, terms * ROUNDOFF)


@template
def search(
    measure: Measure, scaled: Scaled, row: Row, field: Field, scratch: Scratch
) -> tuple[float, float, float, Point]:
    """The least expectation of z, its error, and the last tilt with its point.

    Where nature's choice is wanted, the search goes on until that choice is feasible to rounding.
    """
    # Neither divergence exceeds tilt^2 / 8.
    low, high = np.sqrt(scaled.radius), 2 * STEEPEST
    cold = np.sqrt(2 * scaled.radius) / np.sqrt(greater(scaled.variance, 1e-8))
    tilt = lesser(greater(cold * row.warm[0] if row.warm[0] > 0 else cold, low), STEEPEST)
    low, stride = 0.5 * low, 2.0
    for step in range(_MOST_STEPS + 1):
        point = measure(scaled, tilt, field, scratch)
        miss = scaled.radius - point.divergence
        move = miss / point.slope
        value, gap = _estimate(scaled, point, tilt, miss, move)
        low, high = (tilt, high) if miss > 0 else (low, tilt)
        settled = abs(miss) <= np.sqrt(scaled.rounding * ROUNDOFF) * point.size
        stuck = low >= STEEPEST or high - low <= 4 * ROUNDOFF * high or step == _MOST_STEPS
        is_near = gap * (row.high - row.least) < field.slack or (gap <= _GAP and not len(row.mass))
        if settled or stuck or is_near:
            break
        tilt, stride = _next_tilt(point, tilt, miss, move, stride)
        if not low < tilt < high or (step > 40 and step & 1):
            tilt = lesser(np.sqrt(low) * np.sqrt(high), STEEPEST)
    row.warm[0] = tilt * (1 + move if abs(move) < 1e-3 else 1.0) / cold
    return value, gap + 6 * scaled.rounding, tilt, point


@helper
def _estimate(
    scaled: Scaled, point: Point, tilt: float, miss: float, move: float
) -> tuple[float, float]:
    """A value and a bound on its error, from the convexity of the value in the radius."""
    if point.slope > 0 and abs(move) * point.bend <= 0.1:
        lift = miss * move / tilt
        return point.dual + 0.5 * lift, lift * abs(move) * point.bend
    over = greater(scaled.rounding * point.size - miss, 0.0)
    diluted = over / greater(point.divergence, over) * (scaled.mean - point.primal) if over else 0.0
    return point.dual, greater(miss / tilt, 0.0) + abs(diluted)


@helper
def _next_tilt(
    point: Point, tilt: float, miss: float, move: float, stride: float
) -> tuple[float, float]:
    """Newton's step on the log of the divergence, within a stride that grows while it binds."""
    if point.slope > 0 and point.divergence > 0:
        relative = miss / point.divergence
        if abs(relative) < 0.1 and abs(move) < 0.1:
            move *= 1 - relative * (0.5 - relative / 3)
            return lesser(tilt * (1 + move * (1 + move * (0.5 + move / 6))), STEEPEST), stride
        move = np.log1p(relative) * point.divergence / point.slope
        if abs(move) < stride:
            return lesser(tilt * np.exp(move), STEEPEST), stride
    return lesser(tilt * np.exp(stride if miss > 0 else -stride), STEEPEST), 2 * stride
