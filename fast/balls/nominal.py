"""No uncertainty: the expectation under the centre."""

import math

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import Nominal
from drqi.fast.balls import exits
from drqi.fast.compiling import ROUNDOFF, add, helper, kernel
from drqi.fast.layout import Answer, Field, Kernel, Model, Report, Row, Scratch, SweepJob
from drqi.fast.sweep import centre_mass, each_state, keep_centre


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    excess = row.each * field.summary[0, 0] if row.each > 0 else 0.0
    for k in range(len(row.p)):
        excess = add(excess, row.p[k] * (row.y[k] - row.low))
    excess /= centre_mass(row, field)
    keep_centre(row, field)
    return Answer(row.low + excess, 0.0, (2 * len(row.p) + 8) * ROUNDOFF * excess, 0.0)


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _total_excess(worth: Floats) -> Floats:
    return np.full((1, 1), math.fsum(worth - worth.min()))


KERNELS = {Nominal: lambda _: Kernel(_sweep, _total_excess, exits.mass, leaves=False)}
