"""Total variation: nature keeps the cheapest 1 - radius of the centre and moves the rest to the
least target m.

    min P.y = max over eta of E min(y, eta) - radius (eta - m)
"""

from drqi.core.balls import TV
from drqi.fast.balls import exits, weighted_tv
from drqi.fast.balls.fill import Atoms, fill, share_taken
from drqi.fast.balls.ranks import ranked
from drqi.fast.compiling import ROUNDOFF, helper, kernel
from drqi.fast.layout import Answer, Field, Kernel, Model, Report, Row, Scratch, SweepJob
from drqi.fast.sweep import centre_mass, each_state, keep_centre


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    if row.radius >= 1:
        return Answer(row.least, row.least, 0.0, 1.0)
    if row.high == row.least:
        keep_centre(row, field)
        return Answer(row.least, row.least, 0.0, 0.0)
    total, kept = centre_mass(row, field), 1 - row.radius
    atoms = Atoms(row.y, row.p, row.each, field.summary, row.low, row.high, total)
    cut = fill(atoms, kept * total, row.warm)
    value = row.least + (kept * (cut.threshold - row.least) - cut.saving / total)
    for k in range(len(row.p) if len(row.mass) else 0):
        row.mass[k] = row.p[k] / total * share_taken(cut, kept * total, row.y[k])
    error = (4 * len(row.p) + 24) * ROUNDOFF * (row.high - row.least)
    return Answer(value, cut.threshold, error, row.radius)


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


KERNEL = Kernel(_sweep, ranked, exits.mass, leaves=True, slope=weighted_tv.slope)
KERNELS = {TV: lambda sets: KERNEL if sets.weights is None else weighted_tv.kernel_for(sets)}
