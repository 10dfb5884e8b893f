"""The ambiguity set of one pair in DRQI: its centre, Eq. (6), and its radius.

The paper states the radius only for total variation, Eq. (9). The others are those of "DRQI with
the other balls" in docs/theory/guarantees.md.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import kl_div

from drqi.reference.algorithms.lemmas import clopper_pearson, subsets_radius
from drqi.reference.algorithms.setting import Floats


@dataclass(frozen=True)
class RowSet:
    """A ball for `tv`, `wasserstein`, `kl` or `chi2`, and the box for `interval`."""

    centre: Floats
    radius: float
    lower: Floats
    upper: Floats


def row_set(ball: str, counts: Floats, e: float, delta: float) -> RowSet:
    """A set that holds the true row with probability 1 - e, if the number of draws is fixed.

    A Wasserstein radius is for a metric of diameter 1.

    >>> round(row_set("tv", np.array([300.0, 100.0]), 0.05, 0.05).radius, 4)
    0.1358
    """
    n, k = counts.sum(), len(counts)
    L = {"kl": 1, "chi2": np.log(1 / delta)}.get(ball, 0)
    q = (counts + L) / (n + L * k) if n >= 1 else np.full(k, 1 / k)  # Eq. (6), or add-L
    lower, upper = clopper_pearson(counts, e)
    t = np.log(2 * k / e)
    if n == 0:
        radius = _farthest_corner(ball, q)  # Eq. (9) prints 0 here; see docs/theory/errata.md.
    elif ball == "tv":
        radius = min(1, np.sqrt(max(k, 2 * np.log(2 / e)) / n))  # Eq. (9)
    elif ball == "wasserstein":
        radius = subsets_radius(n, k, e)
    elif ball == "kl":
        radius = min(_around_box(ball, q, lower, upper), k * t * (1 + np.log(2 * t + 2)) / n)
    elif ball == "chi2":
        x = max(t - L, 0) / np.sqrt(L)
        B = max(2 * t + L, (x + np.sqrt(x**2 + 2 * t)) ** 2)
        radius = min(
            _around_box(ball, q, lower, upper), ((n + k * L) * k * B - (k * L) ** 2) / n**2
        )
    else:
        radius = 1.0  # An interval has no use for one.
    return RowSet(q, float(radius), lower, upper)


def widened(ball: str, row: RowSet, q: Floats, rho: float) -> RowSet:
    """The same set, grown until it holds every P with KL(q, P) <= rho (the set of Lemma 3)."""
    if not q.any():
        rho = np.inf
    if ball in ("tv", "wasserstein"):
        pinsker = min(1, np.sqrt(rho / 2) + np.abs(q - row.centre).sum() / 2)
        return replace(row, radius=max(row.radius, pinsker))
    lower, upper = np.zeros_like(q), np.ones_like(q)
    if rho < 1:
        # (q - p)^2 <= 2 rho max(q, p), solved for p, and the same for 1 - q and 1 - p.
        def down(q: Floats) -> Floats:
            return np.asarray(q - np.sqrt(2 * rho * q))

        def up(q: Floats) -> Floats:
            return np.asarray(q + rho + np.sqrt(rho**2 + 2 * rho * q))

        lower = np.maximum(down(q), 1 - up(1 - q)).clip(0, 1)
        upper = np.minimum(up(q), 1 - down(1 - q)).clip(0, 1)
    upper = np.where(row.lower == 0, 1 - np.exp(-rho), upper)  # It never occurred.
    lower, upper = np.minimum(row.lower, lower), np.maximum(row.upper, upper)
    radius = 1.0 if ball == "interval" else _around_box(ball, row.centre, lower, upper)
    return RowSet(row.centre, radius, lower, upper)


def _around_box(ball: str, q: Floats, lower: Floats, upper: Floats) -> float:
    """A KL or chi-square radius that holds the box. Each term is convex, so it peaks at an end."""
    ends = np.array([lower, upper])
    terms = kl_div(ends, q) if ball == "kl" else (ends - q) ** 2 / q
    return float(min(terms.max(axis=0).sum(), _farthest_corner(ball, q)))


def _farthest_corner(ball: str, q: Floats) -> float:
    """The radius from which the ball is the whole simplex."""
    return float({"kl": -np.log(q.min()), "chi2": 1 / q.min() - 1}.get(ball, 1))
