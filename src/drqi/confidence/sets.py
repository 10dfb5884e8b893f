"""DRQI's confidence sets: for each ball, a centre and a radius from the counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from drqi.confidence import radii
from drqi.confidence.revealed import revealed
from drqi.core.arrays import Bools, Floats, Ints, entry_rows, reduce_rows
from drqi.core.balls import KL, TV, Ball, ChiSquare, Interval, Wasserstein
from drqi.core.problem import Sets
from drqi.core.sparse_rows import SparseRows


@dataclass(frozen=True)
class _Rows:
    counts: SparseRows
    n: Floats
    k: Floats
    level: Floats
    open: bool
    delta: float
    metric: Floats | None
    unlisted: "_Unlisted | None"


@dataclass(frozen=True)
class _Unlisted:
    """What holds a row's true law when its outcomes were not listed in advance.

    `distance` is from the frequencies, in total variation. All is 0 or empty for the other rows.
    """

    applies: Bools
    distance: Floats
    box: radii.Box


def confidence_sets(
    ball: type[Ball],
    counts: SparseRows,
    level: float,
    *,
    delta: float,
    independent: bool,
    open: bool = True,
    metric: Floats | None = None,
    unlisted_draws: Floats | None = None,
) -> Sets:
    """Sets that each miss their row's true distribution with probability at most `level`.

    `counts` has the counts as its weights. A row's outcomes are all columns if `open`, or else
    those it lists. Unless `independent`, the level holds however the number of draws came about.
    `delta` only sets chi-square's centre, which adds log(1 / delta) to each count.

    Where `unlisted_draws` is positive, the row's columns were chosen by looking at the data, or
    some of that many draws are missing from the counts. Its set is widened to hold Lemma 3's.
    """
    n = radii.draws(counts)
    k = np.full(len(n), float(counts.width)) if open else np.maximum(np.diff(counts.indptr), 1.0)
    levels = np.full(len(n), level) if independent else radii.any_time(level, n)
    unlisted = None
    if unlisted_draws is not None and unlisted_draws.any():
        unlisted = _unlisted(counts, level, unlisted_draws)
    sets = BUILDERS[ball](_Rows(counts, n, k, levels, open, delta, metric, unlisted))
    return replace(sets, radius=np.where(n > 0, sets.radius, np.inf))


def scaled(sets: Sets, scale: float) -> Sets:
    """The sets shrunk or widened about their centres. They no longer promise any coverage."""
    if sets.lower is None or sets.upper is None:
        radius = sets.radius.copy()
        radius[np.isfinite(radius)] *= scale
        return replace(sets, radius=radius if scale else np.zeros_like(radius))
    rows = entry_rows(sets.table.indptr)
    uniform = np.zeros(len(sets.radius)) if sets.uniform is None else sets.uniform
    centre = sets.table.weights + uniform[rows]
    drawn = np.isfinite(sets.radius)
    factor = np.where(drawn, scale, 1)

    def stretch(bound: Floats, about: Floats, by: Floats) -> Floats:
        return np.clip(about + by * (bound - about), 0, 1)

    unlisted = sets.unlisted_upper
    return replace(
        sets,
        lower=stretch(sets.lower, centre, factor[rows]),
        upper=stretch(sets.upper, centre, factor[rows]),
        unlisted_upper=None if unlisted is None else stretch(unlisted, uniform, factor),
    )


def centres(sets: Sets, rows: Ints) -> Floats:
    """These rows' centres, with a column for each outcome."""
    table = sets.table
    matrix = sparse.csr_array(
        (table.weights, table.columns, table.indptr), (table.n_rows, table.width)
    )
    dense = matrix[rows].toarray()
    return np.asarray(dense if sets.uniform is None else dense + sets.uniform[rows, None])


def radii_of(sets: Sets) -> Floats:
    """The radii, capped where a ball holds everything. A box's is its greatest half-width."""
    if sets.lower is None or sets.upper is None:
        diameter = 1.0 if sets.metric is None else sets.metric.max()
        widest = diameter if sets.ball.leaves_support else np.inf
        return np.asarray(np.minimum(sets.radius, widest))
    centre = sets.table.weights
    sides = np.maximum(sets.upper - centre, centre - sets.lower)
    radii = reduce_rows(np.maximum, sets.table.indptr, sides)
    if sets.unlisted_upper is not None:
        has_unlisted = np.diff(sets.table.indptr) < sets.table.width
        radii = np.maximum(radii, sets.unlisted_upper * has_unlisted)
    return np.where(np.isfinite(sets.radius), radii, 1.0)


def _around(ball: type[Ball], rows: _Rows, added: float, radius: Floats) -> Sets:
    """Sets around the estimate that adds `added` to each count; uniform for a row without draws."""
    extra = np.where(rows.n > 0, added, 1.0)
    total = rows.n + extra * rows.k
    row = entry_rows(rows.counts.indptr)
    weights, uniform = rows.counts.weights / total[row], extra / total
    if rows.open:
        table = replace(rows.counts, weights=weights)
        return Sets(ball, table, radius, open=True, uniform=uniform if uniform.any() else None)
    return Sets(ball, replace(rows.counts, weights=weights + uniform[row]), radius)


def _unlisted(counts: SparseRows, level: float, draws: Floats) -> _Unlisted:
    applies, row = draws > 0, entry_rows(counts.indptr)
    ball = revealed(counts, -float(np.log(level)), np.maximum(draws, radii.draws(counts)))
    shares = counts.weights / np.maximum(radii.draws(counts), 1)[row]
    shift = reduce_rows(np.add, counts.indptr, np.abs(shares - ball.centre)) / 2
    distance = np.minimum(np.sqrt(ball.radius / 2) + shift, 1)  # Pinsker's inequality.
    lower, upper = radii.kl_interval(ball.centre, ball.radius[row])
    box = (
        np.where(applies[row], lower, 1),
        upper * applies[row],
        -np.expm1(-ball.radius) * applies,
    )
    return _Unlisted(applies, distance * applies, box)


def _distance(rows: _Rows) -> Floats | float:
    return 0.0 if rows.unlisted is None else rows.unlisted.distance


def _box(rows: _Rows) -> radii.Box:
    lower, upper, zero_upper = radii.box(rows.counts, rows.k, rows.level)
    if rows.unlisted is None:
        return lower, upper, zero_upper
    least, most, zero_most = rows.unlisted.box
    return np.minimum(lower, least), np.maximum(upper, most), np.maximum(zero_upper, zero_most)


def _divergence(
    ball: type[Ball], divergence: radii.Divergence, rows: _Rows, added: float, radius: Floats
) -> Sets:
    if rows.unlisted is not None:
        wider = radii.radius_around_box(rows.counts, rows.k, _box(rows), added, divergence)
        radius = np.where(rows.unlisted.applies, wider, radius)
    return _around(ball, rows, added, radius)


def _tv(rows: _Rows) -> Sets:
    radius = radii.tv_radius(rows.n, rows.k, rows.level)
    return _around(TV, rows, 0, np.maximum(radius, _distance(rows)))


def _wasserstein(rows: _Rows) -> Sets:
    diameter = 1.0 if rows.metric is None else float(rows.metric.max())
    radius = radii.wasserstein_radius(rows.n, rows.k, rows.level, diameter)
    radius = np.maximum(radius, diameter * _distance(rows))
    return replace(_around(Wasserstein, rows, 0, radius), metric=rows.metric)


def _kl(rows: _Rows) -> Sets:
    return _divergence(
        KL, radii.KULLBACK_LEIBLER, rows, 1, radii.kl_radius(rows.counts, rows.k, rows.level)
    )


def _chi2(rows: _Rows) -> Sets:
    added = float(np.log(1 / rows.delta))
    radius = radii.chi2_radius(rows.counts, rows.k, rows.level, added)
    return _divergence(ChiSquare, radii.CHI_SQUARE, rows, added, radius)


def _interval(rows: _Rows) -> Sets:
    lower, upper, zero_upper = _box(rows)
    sets = _around(Interval, rows, 0, np.zeros(len(rows.n)))
    return replace(sets, lower=lower, upper=upper, unlisted_upper=zero_upper if rows.open else None)


BUILDERS: dict[type[Ball], Callable[[_Rows], Sets]] = {
    TV: _tv,
    Wasserstein: _wasserstein,
    KL: _kl,
    ChiSquare: _chi2,
    Interval: _interval,
}
