"""Chi-square: nature's weights are p (eta - y)_+, normalised.

    min P.y = max over eta of eta - sqrt((1 + radius) E (eta - y)_+^2)

Let the targets up to eta have mass a, mean mu and deviation sigma, and let d = (1 + radius) a - 1.
Then eta = mu + sigma / sqrt(d), and the value is mu - sigma sqrt(d). Any set of cheapest targets
with d > 0 gives an eta that is not too low, and from there the sets shrink to the right one.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import ChiSquare
from drqi.fast.balls import exits
from drqi.fast.balls.ranks import SCALE, count_up_to, ranked
from drqi.fast.compiling import ROUNDOFF, add, greater, helper, kernel, lesser
from drqi.fast.layout import Answer, Field, Kernel, Model, Report, Row, Scratch, Solved, SweepJob
from drqi.fast.sweep import centre_mass, each_state, keep_centre

# A narrower row counts as constant, since SCALE over its width would overflow.
_NARROWEST = 1e-200


class _Active(NamedTuple):
    """The targets up to a cut: the mass in and out, scaled moments, and those next to the cut."""

    inside: float
    outside: float
    mean: float
    variance: float
    last: float
    following: float


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    width = row.high - row.low
    if width < _NARROWEST:
        keep_centre(row, field)
        return Answer(row.low, row.low, width, 0.0)
    if row.radius == np.inf:
        return Answer(row.low, row.low, 0.0, 1.0)
    scale, total = SCALE / width, centre_mass(row, field)
    cut, origin = row.high - row.warm[0] * width, row.low + (0.5 + row.warm[1]) * width
    cut, shrinking = greater(cut, row.low), False
    while True:
        active = _active(row, field, cut, origin, scale)
        spare = (row.radius * active.inside - active.outside) / total
        if spare < 0 and not shrinking:
            cut, shrinking = row.high, True
            continue
        mean = active.mean / scale
        # The variance is accurate only from moments about a point near the mean.
        if active.last > row.low and active.mean**2 > 4 * active.variance:
            moved, origin = origin + mean != origin, origin + mean
            if moved:
                continue
        sigma, root = np.sqrt(greater(active.variance, 0.0)), np.sqrt(greater(spare, 0.0))
        offset = mean + sigma / root / scale if root > 0 else np.inf
        if active.last == row.low:
            break
        cut = origin + offset
        if cut - origin > offset:
            cut = np.nextafter(cut, -np.inf)
        if cut >= active.last and (shrinking or cut < active.following or active.outside == 0):
            break
        cut, shrinking = greater(cut, row.low), True
    row.warm[0] = (row.high - 0.5 * active.last - 0.5 * lesser(active.following, row.high)) / width
    row.warm[1] = (origin + mean - row.low) / width - 0.5
    error = (16 * len(row.p) + 96) * ROUNDOFF * width
    if active.last == row.low:
        _reweigh(row, active, row.low, 0.0)
        return Answer(row.low, row.low, error, 0.0)
    _reweigh(row, active, origin, root / sigma * scale if sigma > 0 else 0.0)
    dual = lesser(origin + offset, active.following)
    return Answer(origin + (mean - sigma * root / scale), dual, error, 0.0)


@helper
def _active(row: Row, field: Field, cut: float, origin: float, scale: float) -> _Active:
    inside = outside = first = second = 0.0
    last, following = -np.inf, np.inf
    for k in range(len(row.p)):
        y, p = row.y[k], row.p[k]
        weight, distance = p if y <= cut else 0.0, (y - origin) * scale
        inside, outside = add(inside, weight), add(outside, p - weight)
        first, second = add(first, weight * distance), add(second, weight * distance * distance)
        last = greater(last, y if y <= cut else -np.inf)
        following = lesser(following, np.inf if y <= cut else y)
    if row.each > 0:
        count, worth = count_up_to(field.summary, cut), field.summary[0]
        last = worth[count - 1]
        following = worth[count] if count < len(worth) else np.inf
        distance = (last - origin - field.summary[1, count - 1] / count) * scale
        inside, outside = inside + row.each * count, outside + row.each * (len(worth) - count)
        first += row.each * count * distance
        second += row.each * (field.summary[2, count - 1] + count * distance * distance)
    mean = first / inside
    return _Active(inside, outside, mean, second / inside - mean * mean, last, following)


@helper
def _reweigh(row: Row, active: _Active, origin: float, slope: float) -> None:
    mean = active.mean / SCALE * (row.high - row.low)
    for k in range(len(row.p) if len(row.mass) else 0):
        if row.y[k] <= active.last:
            tilt = 1 - slope * (row.y[k] - origin - mean)
            row.mass[k] = greater(row.p[k] / active.inside * tilt, 0.0)


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _slope(row: Solved) -> tuple[Floats, Floats]:
    return (row.dual - row.worst) / (2 + 2 * row.radius), 1 / (1 + row.radius)


KERNELS = {ChiSquare: lambda _: Kernel(_sweep, ranked, exits.odds, leaves=False, slope=_slope)}
