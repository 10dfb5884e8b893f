"""The confidence statements of docs/theory/guarantees.md. Each fails with probability at most e."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, gammaln, rel_entr, xlogy

from drqi.reference.algorithms import balls
from drqi.reference.algorithms.setting import UNKNOWN, Bools, Data, Floats, Setting


def frequencies(counts: Floats) -> Floats:
    """Counts divided by their sum along the last axis; all 0 where there are none."""
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1))


def n_events(setting: Setting, data: Data, pairs: Bools, start: bool) -> int:
    """The size of a union bound over some (S, A) pairs, and maybe the start."""
    if setting.declared:
        return int(pairs.sum()) + start
    # The j-th pair that the log reveals may have 1/(j(j + 1)), and each gets the last one's share.
    f = int(data.visits.any(axis=0).sum()) + start
    return f * (f + 1)


def n_rows(setting: Setting, data: Data) -> int:
    """The same for the whole row of each pair in each model, and an estimated start."""
    start = setting.estimates_start(data)
    if setting.declared:
        return len(data.N) * int(setting.allowed.sum()) + start
    return len(data.N) * n_events(setting, data, setting.allowed, start)


def lemma_1_radius(n: Floats, e: float) -> Floats:
    """The radius in KL(q, P) that covers one mean at every sample size n."""
    return np.asarray((np.log(1 / e) + np.log(2) + np.log(n + 1) / 2) / np.maximum(n, 1))


def lemma_1(counts: Floats, y: Floats, y_min: float, e: float) -> Floats:
    """A lower bound on the mean of draws, of which counts[..., j] gave y[j].

    >>> round(float(lemma_1(np.array([50, 50]), np.array([0.0, 1.0]), 0, 0.05)), 3)
    0.332
    """
    q = frequencies(np.insert(counts, 0, 0, axis=-1))  # y_min is one more outcome, never drawn.
    worst = balls.nature(balls.likelihood, q, lemma_1_radius(counts.sum(axis=-1), e))
    return worst(np.insert(y, 0, y_min))


def lemma_3(counts: Floats, e: float) -> tuple[Floats, float]:
    """The centre q and radius in KL(q, P) of a set that holds the whole law at every sample size.

    `counts` is by next state. If no outcome repeats, q is all 0 and the set is everything.

    >>> q, radius = lemma_3(np.array([51.0, 51, 0, 1]), 0.05)
    >>> q, round(radius, 3)
    (array([0.5, 0.5, 0. , 0. ]), 0.15)
    """
    N, c = counts.sum(), counts.copy()
    c[UNKNOWN] = 0  # Such a draw counts in N and nowhere else.
    k, repeats = np.count_nonzero(c), np.maximum(c - 1, 0)
    n, q = repeats.sum(), frequencies(repeats)
    if n == 0:
        return q, 1.0
    i = np.arange(1, 11)
    theta, w = 4.0 ** (i - 1), 1 / (i * (i + 1))
    ln_B = np.max(np.log(w) + k * np.log(theta) + gammaln(theta) - gammaln(N + theta))
    ln_B += gammaln(repeats + 1).sum()
    return q, float((np.log(1 / e) + xlogy(repeats, q).sum() - ln_B) / n)


def clopper_pearson(counts: Floats, e: float) -> tuple[Floats, Floats]:
    """Intervals that hold all k probabilities for a fixed n, with e / (2k) in each tail."""
    n, tail = counts.sum(), e / (2 * len(counts))
    lower = [betaincinv(c, n - c + 1, tail) if c > 0 else 0 for c in counts]
    upper = [1 - betaincinv(n - c, c + 1, tail) if c < n else 1 for c in counts]
    return np.array(lower, dtype=float), np.array(upper, dtype=float)


def subsets_radius(n: float, k: int, e: float) -> float:
    """A radius in total variation for a fixed n: Hoeffding's inequality for each proper subset."""
    if k == 1:
        return 0.0
    return float(min(1, np.sqrt(np.log((2.0**k - 2) / e) / (2 * n))))


def chernoff(mean: float, n: float, e: float) -> float:
    """The least u with n kl(mean, u) <= log(1/e): a bound on a mean in [0, 1], for a fixed n."""

    def excess(u: float) -> float:
        return float(n * (rel_entr(mean, u) + rel_entr(1 - mean, 1 - u)) + np.log(e))

    tiny = 1e-300
    return 0.0 if mean <= tiny or excess(tiny) <= 0 else brentq(excess, tiny, mean, xtol=1e-15)
