"""Radii of balls that hold a row's true distribution, from its counts.

Throughout, a row has `n` draws over `k` outcomes, and its ball may miss the truth with probability
`level` for an n that was fixed in advance. `any_time` gives a level that needs no such n.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.special import rel_entr

from drqi.core.arrays import Floats, entry_rows, reduce_rows
from drqi.core.sparse_rows import SparseRows

# Lower and upper bounds for each entry, and for each row the upper bound of an entry that it lacks.
Box: TypeAlias = tuple[Floats, Floats, Floats]
_BISECTIONS = 60


class Divergence(NamedTuple):
    """A sum of terms that are convex in P_j, and its value at outcome j's corner, from q_j."""

    term: Callable[[Floats, Floats], Floats]
    of_corner: Callable[[Floats], Floats]


# The term is p log(p / q) - p + q, written so that it stays accurate when p is close to q.
KULLBACK_LEIBLER = Divergence(
    lambda p, q: special.xlog1py(p, (p - q) / q) - (p - q), lambda q: -np.log(q)
)
CHI_SQUARE = Divergence(lambda p, q: (p - q) ** 2 / q, lambda q: 1 / q - 1)


def any_time(level: ArrayLike, n: ArrayLike) -> Floats:
    """A level for each n such that the levels of n = 1, 2, ... add up to `level`."""
    draws = _at_least_one(n)
    return np.asarray(np.asarray(level) / (draws * (draws + 1)))


def tv_radius(n: ArrayLike, k: ArrayLike, level: ArrayLike) -> Floats:
    """Eq. (9) of Panaganti et al., with radius 1 where there are no draws."""
    spread = np.maximum(k, 2 * np.log(2 / np.asarray(level)))
    return np.asarray(np.minimum(1, np.sqrt(spread / _at_least_one(n))))


def wasserstein_radius(n: ArrayLike, k: ArrayLike, level: ArrayLike, diameter: float = 1) -> Floats:
    """Hoeffding's inequality for each of the 2^k - 2 proper subsets, times the longest move."""
    sizes = np.maximum(k, 2)
    ln_subsets = sizes * np.log(2) + np.log1p(-np.exp2(1.0 - sizes))
    moved = np.sqrt((ln_subsets - np.log(level)) / (2 * _at_least_one(n)))
    return diameter * np.where(np.asarray(n) > 0, np.minimum(1, moved), 1)


def clopper_pearson(count: ArrayLike, n: ArrayLike, tail: ArrayLike) -> tuple[Floats, Floats]:
    """The exact binomial interval that misses on each side with probability at most `tail`."""
    hits = np.asarray(count, dtype=np.float64)
    misses = np.asarray(n, dtype=np.float64) - hits
    lower = _beta_quantile(_at_least_one(hits), misses + 1, tail, upper=False)
    upper = _beta_quantile(hits + 1, _at_least_one(misses), tail, upper=True)
    return np.where(hits > 0, lower, 0), np.where(misses > 0, upper, 1)


def _beta_quantile(a: Floats, b: Floats, tail: ArrayLike, *, upper: bool) -> Floats:
    """A point beyond which Beta(a, b) has at most `tail`, as the forward function confirms.

    SciPy's inverse is only a first guess: at a = 1000 and b = 1e9 it is off by a factor of 2.
    """
    inverse = special.betainccinv if upper else special.betaincinv
    beyond = special.betaincc if upper else special.betainc
    shape = np.broadcast_shapes(np.shape(a), np.shape(b), np.shape(tail))
    a, b, tails = (np.broadcast_to(np.asarray(x, np.float64), shape).ravel() for x in (a, b, tail))
    points = inverse(a, b, tails)
    masses = beyond(a, b, points)
    for nudge in (1e-14, 1e-12, 1e-10):  # Most guesses miss by rounding alone.
        at = masses > tails
        points[at] = np.minimum(1, points[at] * (1 + nudge if upper else 1 - nudge))
        masses[at] = beyond(a[at], b[at], points[at])
    at = ~((masses <= tails) & (masses >= 0.99 * tails))
    if at.any():
        # Floats are ordered as their bits are, so 62 halvings of [0, 1] leave two neighbours.
        safe = np.full(at.sum(), 1.0 if upper else 0.0).view(np.int64)
        unsafe = np.full(at.sum(), 0.0 if upper else 1.0).view(np.int64)
        a, b, tails = a[at], b[at], tails[at]
        for _ in range(62):
            middle = (safe + unsafe) // 2
            holds = beyond(a, b, middle.view(np.float64)) <= tails
            safe, unsafe = np.where(holds, middle, safe), np.where(holds, unsafe, middle)
        points[at] = safe.view(np.float64)
    return np.asarray(points.reshape(shape))


def box(counts: SparseRows, k: ArrayLike, level: ArrayLike) -> Box:
    """Simultaneous bounds: lower and upper for each entry, and per row the upper for a count of 0.

    `counts` has the counts as its weights; the rest of a row's k outcomes were never drawn.
    """
    n, rows = draws(counts), entry_rows(counts.indptr)
    tail = np.broadcast_to(np.asarray(level) / (2 * np.asarray(k)), n.shape)
    lower, upper = clopper_pearson(counts.weights, n[rows], tail[rows])
    return lower, upper, np.where(n > 0, -np.expm1(np.log(tail) / _at_least_one(n)), 1)


def kl_interval(share: Floats, radius: Floats) -> tuple[Floats, Floats]:
    """An interval around all p with kl(share, p) <= radius, since kl >= (share - p)^2 / (2 max)."""

    def ends(q: Floats) -> tuple[Floats, Floats]:
        return q - np.sqrt(2 * q * capped), q + capped + np.sqrt(capped**2 + 2 * q * capped)

    capped, share = np.minimum(radius, 1), np.clip(share, 0, 1)
    (low, high), (other_low, other_high) = ends(share), ends(1 - share)
    is_whole = radius >= 1
    low = np.where(is_whole, 0, np.maximum(np.maximum(low, 1 - other_high), 0))
    return low, np.where(is_whole, 1, np.minimum(np.minimum(high, 1 - other_low), 1))


def kl_radius(counts: SparseRows, k: ArrayLike, level: ArrayLike) -> Floats:
    """A radius for KL(P, q) around the add-1 estimate q."""
    around = radius_around_box(counts, k, box(counts, k, level), 1, KULLBACK_LEIBLER)
    return np.minimum(around, kl_closed_form(draws(counts), k, level))


def chi2_radius(counts: SparseRows, k: ArrayLike, level: ArrayLike, added: float) -> Floats:
    """A radius for the chi-square divergence from the estimate with `added` more of each count."""
    around = radius_around_box(counts, k, box(counts, k, level), added, CHI_SQUARE)
    return np.minimum(around, chi2_closed_form(draws(counts), k, level, added))


def kl_closed_form(n: ArrayLike, k: ArrayLike, level: ArrayLike) -> Floats:
    """A wider KL radius that depends on the counts only through n."""
    t = np.log(2 * np.asarray(k) / np.asarray(level))
    radius = np.asarray(k) * t * (1 + np.log(2 * t + 2)) / _at_least_one(n)
    return np.where(np.asarray(n) > 0, radius, np.inf)


def chi2_closed_form(n: ArrayLike, k: ArrayLike, level: ArrayLike, added: float) -> Floats:
    """A wider chi-square radius that depends on the counts only through n."""
    sizes, seen = np.asarray(k), _at_least_one(n)
    padding = sizes * added
    radius = ((seen + padding) * sizes * chi2_term(k, level, added) - padding**2) / seen**2
    return np.where(np.asarray(n) > 0, radius, np.inf)


def chi2_term(k: ArrayLike, level: ArrayLike, added: float) -> Floats:
    """B: a bound on (n P_j - c_j - added)^2 / (c_j + added) for all outcomes j at once."""
    t = np.log(2 * np.asarray(k) / np.asarray(level))
    excess = np.maximum(t - added, 0) / np.sqrt(added)
    return np.asarray(np.maximum(2 * t + added, (excess + np.sqrt(excess**2 + 2 * t)) ** 2))


def draws(counts: SparseRows) -> Floats:
    return reduce_rows(np.add, counts.indptr, counts.weights)


def radius_around_box(
    counts: SparseRows, k: ArrayLike, ends: Box, added: float, divergence: Divergence
) -> Floats:
    """A radius that holds every distribution in the box: each term peaks at an end."""
    term = divergence.term
    lower, upper, zero_upper = ends
    total = np.maximum(draws(counts) + added * np.asarray(k), added)
    centre = (counts.weights + added) / total[entry_rows(counts.indptr)]
    peaks = np.maximum(term(lower, centre), term(upper, centre))
    undrawn, zero_centre = np.asarray(k) - np.diff(counts.indptr), added / total
    zero_peak = np.maximum(zero_centre, term(zero_upper, zero_centre))  # Both terms are q at P = 0.
    least = np.where(undrawn > 0, zero_centre, reduce_rows(np.minimum, counts.indptr, centre))
    farthest = reduce_rows(np.add, counts.indptr, peaks) + undrawn * zero_peak
    return np.asarray(np.minimum(farthest, divergence.of_corner(np.where(least > 0, least, 1))))


def _at_least_one(n: ArrayLike) -> Floats:
    return np.maximum(np.asarray(n, dtype=np.float64), 1)


def likelihood_radius(n: ArrayLike, ln_inverse_level: ArrayLike) -> Floats:
    """A radius for KL(q, P), where q is the empirical law and P may also use the least target.

    For targets fixed in advance, the worst case exceeds the true mean at some n with probability at
    most the level, which is passed as log(1/level) because a union over policies underflows. The
    ball need not hold the true distribution. The last two terms are the regret of a Beta(1/2, 1/2)
    mixture of bets.
    """
    draws = np.asarray(n, dtype=np.float64)
    budget = np.asarray(ln_inverse_level) + np.log(2) + np.log1p(draws) / 2
    return np.where(draws > 0, budget / np.maximum(draws, 1), np.inf)


def mean_lower_bound(mean: Floats, n: Floats, level: Floats, low: float, high: float) -> Floats:
    """Exceeds the true mean with probability at most `level`, for n draws within [low, high].

    This is Hoeffding's inequality in its sharp form: n kl(sample mean, true mean) <= log(1/level),
    with both means mapped to [0, 1].
    """
    bound = np.full(len(mean), float(low))
    informative = (n > 0) & (mean > low)
    if high == low:
        return bound
    share = np.minimum((mean[informative] - low) / (high - low), 1)
    budget = -np.log(level[informative]) / n[informative]
    rejected, accepted = np.zeros(len(share)), share
    for _ in range(_BISECTIONS):
        middle = (rejected + accepted) / 2
        too_low = rel_entr(share, middle) + rel_entr(1 - share, 1 - middle) > budget
        rejected = np.where(too_low, middle, rejected)
        accepted = np.where(too_low, accepted, middle)
    bound[informative] += (high - low) * rejected
    return bound
