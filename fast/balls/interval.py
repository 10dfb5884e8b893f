"""Intervals: each outcome gets its lower bound, and what is left goes to the cheapest first.

    min P.y = lower.y + max over eta of (1 - sum lower) eta - sum (upper - lower) (eta - y)_+

A bound on the unlisted columns is laid on every column, and taken off the listed ones again.
"""

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.core.balls import Interval
from drqi.core.problem import Sets
from drqi.fast.balls import exits
from drqi.fast.balls.fill import Atoms, fill, share_taken
from drqi.fast.balls.ranks import ranked
from drqi.fast.compiling import ROUNDOFF, add, greater, helper, kernel
from drqi.fast.layout import Answer, Field, Kernel, Model, Report, Row, Scratch, SweepJob
from drqi.fast.sweep import centre_mass, each_state


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    n = len(row.p)
    lower, room = model.lower[row.start : row.start + n], scratch.masses[:n]
    required = excess = 0.0
    for k in range(n):
        room[k] = row.p[k] - lower[k] - row.each
        required, excess = add(required, lower[k]), add(excess, lower[k] * (row.y[k] - row.low))
    budget, capacity = greater(1 - required, 0.0), centre_mass(row, field) - n * row.each - required
    atoms = Atoms(row.y, room, row.each, field.summary, row.low, row.high, capacity)
    cut = fill(atoms, budget, row.warm)
    value = row.low + (excess + budget * (cut.threshold - row.low) - cut.saving)
    for k in range(n if len(row.mass) else 0):
        row.mass[k] = lower[k] + (row.p[k] - lower[k]) * share_taken(cut, budget, row.y[k])
    error = (4 * n + 24) * (1 + 2 * n * row.each) * ROUNDOFF * (row.high - row.low)
    return Answer(value, cut.threshold, error, 0.0)


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _exit_distance(sets: Sets, barred: Bools) -> Floats:
    assert sets.lower is not None
    assert sets.upper is not None
    room = exits.total(sets, sets.upper * ~barred) * (1 + exits.ROUNDED_RADIUS)
    return np.where((room >= 1) & (exits.total(sets, sets.lower * barred) == 0), 0, np.nan)


KERNELS = {Interval: lambda _: Kernel(_sweep, ranked, _exit_distance, leaves=False)}
