"""The balls that bound each probability by itself. No bound is stored: the centre gives them.

    LInf            q - radius <= P <= q + radius
    CVaR            P <= q / (1 - radius)
    Contamination   P >= (1 - radius) q

Each is solved as an interval is. They share one kernel, which is compiled once.
"""

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.balls import Contamination, CVaR, LInf
from drqi.core.problem import Sets
from drqi.fast.balls import exits
from drqi.fast.balls.fill import Atoms, fill, share_taken
from drqi.fast.balls.ranks import cheapest_columns
from drqi.fast.compiling import ROUNDOFF, add, helper, kernel, lesser
from drqi.fast.layout import (
    PLACED,
    Answer,
    Field,
    Kernel,
    Model,
    Report,
    Row,
    Scratch,
    SweepJob,
    lines,
)
from drqi.fast.sweep import each_state, mark_listed, unlisted_reward

_LINF, _CVAR, _CONTAMINATION = range(3)


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    if row.radius >= 1:
        return Answer(row.least, row.least, 0.0, 1.0)
    error = (8 * len(row.p) + 24) * ROUNDOFF * (row.high - row.least)
    if model.variant == _LINF:
        return _linf(row, model, field, scratch, 2 * error)
    if model.variant == _CVAR:
        return _cvar(row, field, error)
    return _contamination(row, error)


@helper
def _contamination(row: Row, error: float) -> Answer:
    kept, excess = (1 - row.radius) / row.total, 0.0
    for k in range(len(row.p)):
        excess = add(excess, row.p[k] * (row.y[k] - row.least))
    for k in range(len(row.p) if len(row.mass) else 0):
        row.mass[k] = kept * row.p[k]
    return Answer(row.least + kept * excess, row.least, error, row.radius)


@helper
def _cvar(row: Row, field: Field, error: float) -> Answer:
    kept = (1 - row.radius) * row.total
    atoms = Atoms(row.y, row.p, 0.0, field.summary, row.low, row.high, row.total)
    cut = fill(atoms, kept, row.warm)
    for k in range(len(row.p) if len(row.mass) else 0):
        row.mass[k] = row.p[k] / kept * share_taken(cut, kept, row.y[k])
    return Answer(cut.threshold - cut.saving / kept, cut.threshold, error, 0.0)


@helper
def _linf(row: Row, model: Model, field: Field, scratch: Scratch, error: float) -> Answer:
    """Each of n entries gives up at most the radius, so at most n unlisted columns get any."""
    n, radius, scale = len(row.p), row.radius, 1 / row.total
    y, room, budget, excess = scratch.memo[0], scratch.memo[1], 0.0, 0.0
    for k in range(n):
        q = row.p[k] * scale
        freed = lesser(q, radius)
        y[k], room[k] = row.y[k], freed + radius
        budget, excess = add(budget, freed), add(excess, (q - freed) * (row.y[k] - row.least))
    size, dearest = n, row.high
    if model.open and budget > 0:
        mark, reward = mark_listed(row, model, scratch), unlisted_reward(model, row.number)
        for column in field.cheapest:
            target = field.worth[column] + reward
            if target >= row.high:
                break
            if scratch.dated[column] == mark:
                continue
            if len(row.mass):
                row.outcome[size] = len(model.columns) + column
            y[size], room[size], size = target, radius, size + 1
            if size == 2 * n or (size - n) * radius >= budget:
                dearest = target
                break
    capacity = budget + size * radius
    atoms = Atoms(y[:size], room[:size], 0.0, field.summary, row.least, dearest, capacity)
    cut = fill(atoms, budget, row.warm)
    for k in range(size if len(row.mass) else 0):
        row.mass[k] = room[k] * share_taken(cut, budget, y[k])
        if k < n:
            q = row.p[k] * scale
            row.mass[k], row.outcome[k] = row.mass[k] + (q - lesser(q, radius)), row.start + k
    value = row.least + (excess + budget * (cut.threshold - row.least) - cut.saving)
    return Answer(value, cut.threshold, error, PLACED)


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _linf_exit(sets: Sets, barred: Bools) -> Floats:
    shared = exits.mass(sets, barred) / exits.total(sets, ~barred)
    return np.maximum(exits.greatest(sets, sets.table.weights * barred), shared)


def _contamination_exit(sets: Sets, barred: Bools) -> Floats:
    return np.sign(exits.mass(sets, barred))


def _survey(worth: Floats, longest: int, _: bool) -> tuple[Ints, Floats]:
    return cheapest_columns(worth, 2 * longest + 1), np.empty((0, 0))


def _receivers(sets: Sets) -> Ints:
    listed = np.diff(sets.table.indptr)
    return np.asarray(np.minimum(listed, sets.table.width - listed))


KERNELS = {
    LInf: lambda sets: Kernel(
        _sweep,
        None,
        _linf_exit,
        leaves=True,
        memo=lines(sets, 2),
        variant=_LINF,
        survey=_survey,
        receivers=_receivers,
    ),
    CVaR: lambda _: Kernel(_sweep, None, exits.mass, leaves=False, variant=_CVAR),
    Contamination: lambda _: Kernel(
        _sweep, None, _contamination_exit, leaves=True, variant=_CONTAMINATION
    ),
}
