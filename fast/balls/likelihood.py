"""The likelihood ball: nature's weights are p / (y - eta), and any rest goes to the least target m.

    min P.y = max over eta <= m of eta + exp(E log(y - eta) - radius)

The tilt is the range of y over m - eta.
"""

import numpy as np

from drqi.core.balls import Likelihood
from drqi.fast.balls import exits
from drqi.fast.balls.elementary import logarithm
from drqi.fast.balls.panels import TERMS, memo_shape, scaled, series
from drqi.fast.balls.tilting import NARROWEST, STEEPEST, Point, Scaled, scale_row, search
from drqi.fast.compiling import add, greater, helper, kernel, lesser
from drqi.fast.layout import Answer, Field, Kernel, Model, Report, Row, Scratch, SweepJob
from drqi.fast.sweep import each_state, keep_centre

# A greater radius changes the value by less than exp(-100) of the range.
_WIDEST = 100.0
# An outcome of the centre must keep some mass, or the divergence would be infinite.
_LEAST_MASS = 1e-307


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    width = row.high - row.least
    if row.radius == np.inf:
        return Answer(row.least, row.least, 0.0, 1.0)
    if width < NARROWEST:
        keep_centre(row, field)
        return Answer(row.least, row.least, width, 0.0)
    unit = scale_row(row, lesser(row.radius, _WIDEST), field, scratch)
    if row.radius == 0 or unit.mean == 0:
        keep_centre(row, field)
        dual = -np.inf if unit.mean > 0 else row.least
        return Answer(row.least + width * unit.mean, dual, 3 * unit.rounding * width, 0.0)
    value, error, tilt, point = search(_measure, unit, row, field, scratch)
    spill = 0.0
    if len(row.mass):
        unspent = greater(unit.radius - point.divergence, 0.0) if tilt >= STEEPEST else 0.0
        spill, kept = -np.expm1(-unspent), np.exp(-unspent) / point.norm
        for k in range(len(row.p)):
            mass = unit.q[k] * kept / (1 + tilt * unit.z[k])
            row.mass[k] = greater(mass, lesser(unit.q[k], _LEAST_MASS))
    return Answer(row.least + width * value, row.least - width / tilt, width * error, spill)


@helper
def _split(z: float, tilt: float) -> tuple[float, float, float]:
    """w = 1 / (1 + tilt z), 1 - w, and log(1 + tilt z), less log(tilt) if that is positive."""
    base, part = lesser(1 / tilt, 1.0), lesser(tilt, 1.0) * z
    whole = base + part
    inverse = 1 / whole
    return base * inverse, part * inverse, logarithm(whole) + (part - (whole - base)) * inverse


@helper
def _measure(unit: Scaled, tilt: float, field: Field, scratch: Scratch) -> Point:
    norm = lost = both = logs = 0.0
    for k in range(len(unit.q)):
        w, v, log = _split(unit.z[k], tilt)
        weight = unit.q[k] * w
        norm, both = add(norm, weight), add(both, weight * v)
        lost, logs = add(lost, unit.q[k] * v), add(logs, unit.q[k] * log)
    if unit.each > 0:
        sums, x = series(_split, tilt, field, scratch)
        all_w, all_v, all_both, all_logs = sums[0], 0.0, 0.0, sums[TERMS]
        moment, power = sums[TERMS + 1], 1.0
        for k in range(1, TERMS):
            all_v, all_both = all_v + power * moment, all_both + k * power * sums[k]
            power *= x
            all_w, all_logs = all_w + power * sums[k], all_logs - power * moment / k
            moment -= sums[k]
        if tilt > 1:
            all_logs -= len(field.worth) * np.log1p(-x)
        norm, logs = norm + unit.each * all_w, logs + unit.each * all_logs
        lost, both = lost + unit.each * (1 - x) * all_v, both + unit.each * (1 - x) * all_both
    if tilt > 1:
        ln_norm, dual = np.log(norm * tilt), np.exp(logs - unit.radius) - 1 / tilt
    else:
        ln_norm, dual = np.log1p(-lost), np.expm1(logs - unit.radius) / tilt
    slope, size = lost - both / norm, abs(logs) + abs(ln_norm) + (tilt > 1)
    bend = 5.0 if slope > 100 * unit.rounding * lost else np.inf
    return Point(logs + ln_norm, slope, lost / (norm * tilt), dual, size, bend, norm)


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


KERNELS = {
    Likelihood: lambda sets: Kernel(
        _sweep,
        scaled,
        exits.all_or_nothing,
        leaves=True,
        memo=memo_shape(sets),
        slope=lambda row: (row.worst - row.dual, 1.0),
    )
}
