"""Kullback-Leibler: nature's weights are p exp(-y / lambda), normalised.

    min P.y = max over lambda >= 0 of -lambda log E exp(-y / lambda) - lambda radius

The tilt is the range of y over lambda.
"""

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.core.balls import KL
from drqi.core.problem import Sets
from drqi.fast.balls import exits
from drqi.fast.balls.elementary import BOOST, VANISHING, decay
from drqi.fast.balls.panels import TERMS, memo_shape, scaled, series
from drqi.fast.balls.tilting import NARROWEST, Point, Scaled, scale_row, search
from drqi.fast.compiling import add, helper, kernel, lesser
from drqi.fast.layout import Answer, Field, Kernel, Model, Report, Row, Scratch, SweepJob
from drqi.fast.sweep import each_state, keep_centre

_LN_BOOST = float(np.log(BOOST))


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    width = row.high - row.low
    if width < NARROWEST:
        keep_centre(row, field)
        return Answer(row.low, 0.0, width, 0.0)
    unit = scale_row(row, row.radius, field, scratch)
    if row.radius == 0:
        keep_centre(row, field)
        return Answer(row.low + width * unit.mean, np.inf, 3 * unit.rounding * width, 0.0)
    listed = len(row.p) if len(row.mass) else 0
    if row.radius >= 1 - unit.at_zero and row.radius >= -np.log(unit.at_zero):
        for k in range(listed):
            row.mass[k] = unit.q[k] / unit.at_zero if unit.z[k] == 0 else 0.0
        return Answer(row.low, 0.0, 3 * unit.rounding * width, 0.0)
    value, error, tilt, point = search(_measure, unit, row, field, scratch)
    for k in range(listed):
        row.mass[k] = unit.q[k] * decay(tilt * unit.z[k])[0] / point.norm
    return Answer(row.low + width * value, width / tilt, width * error, 0.0)


@helper
def _measure(unit: Scaled, tilt: float, field: Field, scratch: Scratch) -> Point:
    norm = lost = first = second = 0.0
    for k in range(len(unit.q)):
        t = tilt * unit.z[k]
        boosted, less_one = decay(t)
        weight = unit.q[k] * boosted
        norm, lost = add(norm, weight), add(lost, unit.q[k] * less_one)
        first, second = add(first, weight * t), add(second, weight * t * t)
    if unit.each > 0:
        sums, x = series(_split, tilt, field, scratch)
        rest, slope, curve = 0.0, sums[TERMS - 1], 0.0
        for power in range(TERMS - 1, 1, -1):
            step = x / (power - 1)
            rest = (rest + sums[power]) * (x / power)
            curve = sums[power] + curve * step
            slope = sums[power - 1] + slope * step
        rest = (rest + sums[1]) * x
        norm += unit.each * (sums[0] + rest)
        lost += unit.each * (sums[TERMS] + rest / BOOST)
        first += unit.each * (1 - x) * slope
        second += unit.each * (1 - x) ** 2 * curve
    if lost > -0.5:
        ln_norm = np.log1p(lost)
    else:
        ln_norm = np.log(norm / BOOST) if norm > 1e-200 else np.log(norm) - _LN_BOOST
    mean, square = first / norm, second / norm
    variance = square - mean * mean
    bend = 3 + lesser(tilt, VANISHING) if variance > 100 * unit.rounding * square else np.inf
    dual = (-ln_norm - unit.radius) / tilt
    return Point(-ln_norm - mean, variance, mean / tilt, dual, mean - ln_norm, bend, norm)


@helper
def _split(z: float, tilt: float) -> tuple[float, float, float]:
    boosted, less_one = decay(tilt * z)
    return boosted, tilt * z, less_one


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _exit_distance(sets: Sets, barred: Bools) -> Floats:
    return np.log1p(exits.odds(sets, barred))


KERNELS = {
    KL: lambda sets: Kernel(
        _sweep,
        scaled,
        _exit_distance,
        leaves=False,
        memo=memo_shape(sets),
        slope=lambda row: (row.dual, 0.0),
    )
}
