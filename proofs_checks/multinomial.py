"""Exact probabilities for a row's counts, by listing every outcome of n draws."""

from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse, special

from drqi.confidence.radii import likelihood_radius
from drqi.confidence.sets import confidence_sets
from drqi.core.arrays import Floats, frozen
from drqi.core.balls import BALLS
from drqi.core.problem import Sets
from drqi.core.sparse_rows import SparseRows

# D(p, q) along the last axis. "line" is the transport cost when state i is |i - j| from state j.
DIVERGENCES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "tv": lambda p, q: np.abs(p - q).sum(axis=-1) / 2,
    "wasserstein": lambda p, q: np.maximum(p - q, 0).sum(axis=-1),
    "line": lambda p, q: np.abs(np.cumsum(p - q, axis=-1)).sum(axis=-1),
    "kl": lambda p, q: special.rel_entr(p, q).sum(axis=-1),
    "chi2": lambda p, q: ((p - q) ** 2 / q).sum(axis=-1),
    "likelihood": lambda p, q: special.rel_entr(q, p).sum(axis=-1),
}
# A truth that lies on the boundary of a set is inside it, whichever way it was rounded.
BOUNDARY = 1 + 1e-12


@cache
def compositions(n: int, k: int) -> Floats:
    """Every way to spread n draws over k outcomes, one in each row."""
    bars = np.array(list(combinations(range(n + k - 1), k - 1)), dtype=np.float64)
    return frozen(np.diff(bars, prepend=-1, append=n + k - 1) - 1)


def chances(counts: Floats, truth: Floats) -> Floats:
    orders = special.gammaln(counts.sum(axis=1) + 1) - special.gammaln(counts + 1).sum(axis=1)
    return np.asarray(np.exp(orders + special.xlogy(counts, truth).sum(axis=1)))


def estimate(counts: Floats, added: float = 0) -> Floats:
    return np.asarray((counts + added) / (counts + added).sum(axis=-1, keepdims=True))


def truths(n: int, k: int) -> list[Floats]:
    """Even and uneven distributions, and those whose rare outcomes n draws can just miss."""
    shapes = [ratio ** np.arange(k) for ratio in (1.0, 0.8, 0.5, 0.2, 0.0)]
    for expected in np.geomspace(0.5, 1024, 23):
        if expected * k < n:
            shapes.append(np.append(n - expected * (k - 1), np.full(k - 1, expected)))
    return [shape / shape.sum() for shape in shapes]


def quantile(values: Floats, weights: Floats, level: float) -> float:
    """The least x such that the values above x have a weight of at most `level`."""
    order = np.argsort(-values)
    return float(values[order[np.argmax(np.cumsum(weights[order]) > level)]])


def least_radius(ball: str, n: int, k: int, level: float, added: float = 0) -> float:
    """The least radius that misses none of `truths` more often than `level`."""
    counts = compositions(n, k)
    centres = estimate(counts, added)
    return max(
        quantile(DIVERGENCES[ball](truth, centres), chances(counts, truth), level)
        for truth in truths(n, k)
    )


def library_sets(ball: str, counts: Floats, level: float, delta: float, fixed_n: bool) -> Sets:
    """The sets that `fit` builds from each row of counts."""
    table = SparseRows.of(sparse.csr_array(counts))
    positions = np.arange(float(table.width))
    metric = np.abs(positions[:, None] - positions) if ball == "line" else None
    kind = "wasserstein" if ball == "line" else ball
    return confidence_sets(
        BALLS[kind], table, level, delta=delta, independent=fixed_n, metric=metric
    )


def gauge(
    ball: str, counts: Floats, level: float, delta: float, fixed_n: bool = True
) -> Callable[[Floats], Floats]:
    """For a truth, the factor on each row's set that would just reach it. Above 1 is a miss."""
    if ball == "likelihood":
        radius = likelihood_radius(counts.sum(axis=1), -np.log(level))
        return lambda truth: DIVERGENCES[ball](truth, estimate(counts)) / radius
    sets = library_sets(ball, counts, level, delta, fixed_n)
    centres = sets.table.matrix().toarray() + (0 if sets.uniform is None else sets.uniform[:, None])
    if sets.lower is None or sets.upper is None or sets.unlisted_upper is None:
        return lambda truth: DIVERGENCES[ball](truth, centres) / sets.radius
    lower, upper = np.zeros(counts.shape), np.zeros(counts.shape) + sets.unlisted_upper[:, None]
    lower[counts > 0], upper[counts > 0] = sets.lower, sets.upper

    def in_box(truth: Floats) -> Floats:
        room = np.where(truth > centres, upper - centres, centres - lower)
        return np.asarray((np.abs(truth - centres) / np.maximum(room, 1e-300)).max(axis=1))

    return in_box
