"""The Euclidean ball: nature's weights are (q + level - tilt y)_+.

Let the k outcomes that keep mass have targets of mean mu and sum of squares s about it, and let the
others have mass m. Then level = m / k + tilt mu, and radius^2 = sum q^2 over the others + m^2 / k +
tilt^2 s. From any set that holds the right one, dropping what comes out negative leads to it.

The unlisted columns that get mass are the cheapest ones. They are summed as a pool, from running
moments of all columns, and the listed columns are taken off again. So that little cancels, the pool
ends at an unlisted column, and the first few columns are kept out of it and treated as entries.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints, entry_rows
from drqi.core.balls import L2
from drqi.core.problem import Sets
from drqi.fast.balls import exits
from drqi.fast.balls.ranks import SCALE, count_up_to, ranked
from drqi.fast.compiling import ROUNDOFF, add, greater, helper, kernel, lesser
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
from drqi.fast.sweep import each_state, keep_centre, mark_listed, pays_by_outcome, unlisted_reward

# A narrower row counts as constant, a smaller radius as 0, and a smaller sum of squares too.
_NARROWEST, _LEAST_RADIUS, _LEAST_SCATTER = 1e-200, 1e-100, 1e-280
# A search from the last answer need not converge, so after this many sets it starts afresh.
_TRIES = 8


class _Entries(NamedTuple):
    """Targets x = (y - unlisted reward - base) / width in [0, 1], and 1 where mass `stays`.

    `pooled` is the worth of an entry's column if the pool holds it, and otherwise infinite.
    """

    q: Floats
    x: Floats
    stays: Floats
    pooled: Floats
    base: float
    width: float
    mark: int


class _Active(NamedTuple):
    """The outcomes that keep mass: `size` in all, with pooled `columns` up to `last`."""

    size: float
    mean: float
    columns: int
    last: float
    kept_value: float
    dropped: float
    dropped_squares: float
    changes: float


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    reward = unlisted_reward(model, row.number) if model.open else 0.0
    entries = _entries(row, model, field, scratch, reward)
    width, radius = entries.width, lesser(row.radius, 2.0)
    error = 4 * ROUNDOFF * (abs(reward) + abs(row.least) + abs(row.high)) if reward else 0.0
    if width < _NARROWEST:
        keep_centre(row, field)
        return Answer(row.least, 0.0, error + width, 0.0)
    radius = radius if radius > _LEAST_RADIUS else 0.0
    tilt, level = row.warm[0], row.warm[1]
    if tilt == 0:
        tilt, level = _guess(entries, field, radius) if model.open else (0.0, 1.0)
    shrinks, tries, count, scatter, removed = tilt == 0, 0, len(field.worth), 0.0, 0.0
    while True:
        most = count if shrinks and tries else len(field.worth)
        active = _active(entries, field, scratch, tilt, level, most, shrinks and tries > 0)
        if tries and active.changes == 0 and active.columns == count:
            break
        tries, count, lift = tries + 1, active.columns, active.dropped / active.size
        spare = radius * radius - active.dropped_squares - lift * active.dropped
        if not shrinks and (spare < 0 or tries > _TRIES):
            shrinks = tries > _TRIES
            tilt, level, tries = (0.0, 1.0, 0) if shrinks else (0.5 * tilt, level, tries)
            count = -1
            continue
        scatter, removed = _scatter(entries, field, active)
        if scatter < _LEAST_SCATTER or radius == 0:
            tilt, level = 0.0, lift
            break
        tilt = greater(np.sqrt(greater(spare, 0.0) / scatter), tilt if shrinks else 0.0)
        level = lift + tilt * active.mean
    is_spent = tilt > 0 or radius == 0
    row.warm[0], row.warm[1] = tilt if is_spent else _LEAST_SCATTER**-0.5, level
    excess = active.kept_value + active.dropped * active.mean - tilt * scatter
    value = (entries.base + width * excess) + reward
    if len(row.mass):
        _record(row, model, field, entries, tilt, level, value - reward)
    cancelled = removed / scatter if tilt > 0 else 0.0
    error += (16 * len(entries.q) + 96) * (1 + cancelled) * ROUNDOFF * width
    error += 4 * ROUNDOFF * abs(entries.base) + _NARROWEST * (field.high - field.low)
    return Answer(value, np.float64(width) / tilt if is_spent else 0.0, error, PLACED)


@helper
def _guess(entries: _Entries, field: Field, radius: float) -> tuple[float, float]:
    """A tilt and a level. With targets spread evenly, n entries feed sqrt(n S) of S columns."""
    n, pool = len(entries.q), field.summary.shape[1]
    cut = field.summary[0, min(int(np.sqrt(n * pool)), pool - 1)]
    tilt = 2 * radius / np.sqrt(n)
    return tilt, tilt * lesser(
        greater(cut - entries.base, 0.0) / entries.width, 1.0
    ) if tilt else 1.0


@helper
def _entries(row: Row, model: Model, field: Field, scratch: Scratch, reward: float) -> _Entries:
    q, x, pooled = scratch.memo[0], scratch.memo[1], scratch.memo[3]
    n = size = len(row.p)
    base, top, mark, scale = row.least, row.high - reward, 0, 1 / row.total
    for k in range(n):
        q[k], x[k] = row.p[k] * scale, row.y[k] - reward
        pooled[k] = row.y[k] if model.open else np.inf
    if model.open and pays_by_outcome(model):
        base, mark = row.low - reward, mark_listed(row, model, scratch)
        apart = len(field.worth) - field.summary.shape[1]
        if scratch.dated[field.cheapest[apart]] != mark:
            base = lesser(base, field.summary[0, 0])
        for column in field.cheapest[:apart]:
            worth = field.worth[column]
            if scratch.dated[column] != mark and worth <= top:
                q[size], x[size], pooled[size] = 0.0, worth, np.inf
                base, size = lesser(base, worth), size + 1
            scratch.dated[column] = 0
        for k in range(n):
            column = model.columns[row.start + k]
            pooled[k] = field.worth[column] if scratch.dated[column] == mark else np.inf
    scale = 1 / greater(top - base, _NARROWEST)
    for k in range(size):
        x[k] = (x[k] - base) * scale
    mark = mark if model.open else -1
    return _Entries(q[:size], x, scratch.memo[2], pooled, base, top - base, mark)


@helper
def _active(
    entries: _Entries,
    field: Field,
    scratch: Scratch,
    tilt: float,
    level: float,
    most: int,
    shrinks: bool,
) -> _Active:
    """The outcomes whose weight is not negative; if it `shrinks`, only among the last ones."""
    base, scale, summary = entries.base, 1 / entries.width, field.summary
    count, last, size, first = 0, -np.inf, 0.0, 0.0
    if entries.mark >= 0:
        cut = base + entries.width * (level / tilt if level < tilt else 1.0)
        count = min(count_up_to(summary, cut), most)
    if entries.mark > 0:
        pool = field.cheapest[len(field.worth) - summary.shape[1] :]
        while count and scratch.dated[pool[count - 1]] == entries.mark:
            count -= 1
        count = count_up_to(summary, summary[0, count - 1]) if count else 0
    if count:
        last = summary[0, count - 1]
        size, first = count, (count * (last - base) - summary[1, count - 1]) * scale
    kept_value = dropped = squares = changes = 0.0
    for k in range(len(entries.q)):
        q, x, before = entries.q[k], entries.x[k], entries.stays[k]
        stays = (before if shrinks else 1.0) if q + level >= tilt * x else 0.0
        is_pooled = entries.pooled[k] <= last
        twice = (entries.pooled[k] - base) * scale if is_pooled else 0.0
        entries.stays[k], changes = stays, add(changes, 1.0 if stays != before else 0.0)
        size, first = add(size, stays - is_pooled), add(first, stays * x - twice)
        kept_value, gone = add(kept_value, stays * q * x), q - stays * q
        dropped, squares = add(dropped, gone), add(squares, gone * gone)
    mean = greater(first, 0.0) / size
    return _Active(size, mean, count, last, kept_value, dropped, squares, changes)


@helper
def _scatter(entries: _Entries, field: Field, active: _Active) -> tuple[float, float]:
    """The sum of squares about the mean, and how much had to be taken off the pool's."""
    base, scale, summary = entries.base, 1 / entries.width, field.summary
    scatter = removed = 0.0
    if active.columns:
        unit = (summary[0, -1] - summary[0, 0]) / SCALE
        deviation = np.sqrt(summary[2, active.columns - 1]) * unit * scale
        off = (active.last - base - summary[1, active.columns - 1] / active.columns) * scale
        scatter = deviation * deviation + active.columns * (off - active.mean) ** 2
    for k in range(len(entries.q)):
        own, worth = entries.x[k] - active.mean, entries.pooled[k]
        twice = (worth - base) * scale - active.mean if worth <= active.last else 0.0
        scatter, removed = add(scatter, entries.stays[k] * own * own), add(removed, twice * twice)
    return greater(scatter - removed, 0.0), removed


@helper
def _record(
    row: Row, model: Model, field: Field, entries: _Entries, tilt: float, level: float, value: float
) -> None:
    """The unlisted part is sketched by the cheapest column and the mean of all, as a uniform is."""
    n, rest, excess = len(row.p), 1.0, value - field.low
    for k in range(n):
        mass = entries.stays[k] * greater(entries.q[k] + level - tilt * entries.x[k], 0.0)
        row.mass[k], row.outcome[k], rest = mass, row.start + k, rest - mass
        excess -= mass * (entries.base - field.low + entries.x[k] * entries.width)
    if model.open and rest > 0:
        above, listed = field.mean - field.low, len(model.columns)
        row.mass[n + 1] = lesser(greater(excess / above, 0.0), rest) if above > 0 else rest
        row.mass[n], row.outcome[n] = rest - row.mass[n + 1], listed + field.cheapest[0]
        row.outcome[n + 1] = listed + len(field.worth)


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _exit_distance(sets: Sets, barred: Bools) -> Floats:
    """The barred mass is shared equally. It is factored out, since its square may underflow."""
    mass = exits.mass(sets, barred)
    shares = (
        sets.table.weights * barred / np.where(mass > 0, mass, 1)[entry_rows(sets.table.indptr)]
    )
    return mass * np.sqrt(exits.total(sets, shares**2) + 1 / exits.total(sets, ~barred))


def _survey(worth: Floats, longest: int, by_outcome: bool) -> tuple[Ints, Floats]:
    if not by_outcome:
        return np.array([worth.argmin()]), ranked(worth)
    order = np.argsort(worth)
    return order, ranked(worth[order[min(longest + 1, len(worth) - 1) :]])


KERNELS = {
    L2: lambda sets: Kernel(
        _sweep,
        None,
        _exit_distance,
        leaves=True,
        memo=lines(sets, 4),
        survey=_survey,
        is_diffuse=True,
        slope=lambda row: (row.dual * row.radius, 1.0),
    )
}
