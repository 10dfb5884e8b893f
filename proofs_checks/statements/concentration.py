"""Lemmas 1 to 6: how fast counts settle, with exact probabilities in place of samples."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import sympy

from drqi.proofs_checks import claim, multinomial
from drqi.proofs_checks.claim import Judgement, ResultTable
from drqi.proofs_checks.judging import Instance, inequality, open_constant
from drqi.proofs_checks.multinomial import BOUNDARY, DIVERGENCES, chances, compositions, truths

# Deep enough in the tail for the lower-order terms of a quantile to have faded.
SMALL_LEVELS = (1e-32, 1e-64, 1e-128, 1e-256)
_MANY_DRAWS = 100_000


def sizes(quick: bool) -> list[tuple[int, int]]:
    """Numbers of draws and of outcomes for which every count vector can be listed."""
    few = [(1, 2), (3, 2), (10, 2), (100, 2), (1000, 2), (5, 3), (40, 3), (16, 4), (10, 5)]
    return few if quick else [*few, (30, 2), (10_000, 2), (15, 3), (200, 3), (50, 4), (25, 5)]


def tail_draws(level: float) -> list[int]:
    """A universal constant must serve every n, and the hardest n grows with log(1/level)."""
    return [round(-times * math.log(level)) for times in (2, 8)]


def _moment_constant(k: float) -> float:
    return float(1 + k * 2 ** (k + 1) + k ** (k + 1) + k * (16 * (k + 1) / math.e) ** (k + 1))


def check_inverse_moments(
    quick: bool, *, constant: Callable[[float], float] = _moment_constant
) -> Judgement:
    cases, rows = [], []
    for k in (0, 0.5, 1, 2, 4):
        least = 0.0
        for n in (1, 10, 100, 1000) if quick else (1, 3, 10, 30, 100, 1000, 10_000):
            counts = compositions(n, 2)
            for p in np.geomspace(0.1 / n, 1, 25 if quick else 200).tolist():
                moment = chances(counts, np.array([p, 1 - p])) @ np.maximum(counts[:, 0], 1) ** -k
                cases.append(Instance(moment * (n * p) ** k, constant(k), {"k": k, "N": n, "p": p}))
                least = max(least, cases[-1].left)
        rows.append((k, constant(k), least))
    return inequality(
        cases,
        "E max(n, 1)^-k times (N p)^k",
        "c_k",
        ResultTable("The constant", ("k", "stated", "least that sufficed"), rows),
    )


def check_hoeffding(quick: bool, *, factor: float = 2) -> Judgement:
    """Two-point variables are the extreme case, and the law of their sum is a convolution."""
    cases = []
    lengths = (1, 4, 30) if quick else (1, 2, 4, 10, 30, 100)
    for n, p, widest in product(lengths, (0.05, 0.3, 0.5, 0.8), (1, 3)):
        widths, law = np.arange(n) % widest + 1, np.ones(1)
        for width in widths:
            law = np.convolve(law, [1 - p, *[0] * (width - 1), p])
        excess = np.arange(len(law)) - p * widths.sum()
        for t in excess[excess > 0].tolist():
            bound = math.exp(-factor * t**2 / (widths**2).sum())
            inputs = {"n": n, "p": p, "widest range": widest, "t": t}
            cases.append(Instance(law[excess >= t].sum(), bound, inputs))
            cases.append(Instance(law[np.abs(excess) >= t].sum(), 2 * bound, inputs))
    return inequality(cases, "the tail probability", "the bound")


def check_total_variation(quick: bool, *, scale: float = 1) -> Judgement:
    cases, rows = [], []
    for (n, k), delta in product(sizes(quick), (0.9, 0.1, 0.001)):
        counts = compositions(n, k)
        radius = scale * math.sqrt(max(k, 2 * math.log(2 / delta)) / n)
        for truth in truths(n, k):
            missed = DIVERGENCES["tv"](truth, multinomial.estimate(counts)) > radius * BOUNDARY
            inputs = {"N": n, "P": truth.tolist()}
            cases.append(Instance(chances(counts, truth)[missed].sum(), delta, inputs))
        if delta == 0.1:
            rows.append((k, n, radius, multinomial.least_radius("tv", n, k, delta)))
    header = ("k", "N", "epsilon", "least that sufficed")
    return inequality(
        cases, "the chance of a miss", "delta", ResultTable("At delta = 0.1", header, sorted(rows))
    )


def _along_each_axis(needed: Callable[[int, int, float], float], least_n: int) -> Judgement:
    return open_constant(
        {
            "N": {n: needed(n, 2, 0.1) for n in (least_n, 64, 512, 4096)},
            "k": {k: needed(20, k, 0.1) for k in (2, 3, 4, 5)},
            "log(1/delta)": {
                -math.log(level): max(needed(n, 2, level) for n in tail_draws(level))
                for level in SMALL_LEVELS
            },
        }
    )


def check_add_one_once(quick: bool) -> Judgement:
    """A certain outcome makes the estimate certain too, and log N = 0 cancels any C."""
    truth = np.array([1.0, 0.0])
    centre = multinomial.estimate(truth, 1)
    inputs = {"N": 1, "P": truth.tolist(), "estimate": centre.tolist()}
    case = Instance(float(DIVERGENCES["kl"](truth, centre)), math.log(1), inputs)
    return inequality([case], "the divergence at N = 1", "the radius")


def check_add_one(quick: bool, *, power: float = 1) -> Judgement:
    def needed(n: int, k: int, delta: float) -> float:
        shape = k * math.log(k / delta) * math.log(n) / n**power
        return float(multinomial.least_radius("kl", n, k, delta, 1) / shape)

    return _along_each_axis(needed, 2)


def check_add_log(quick: bool, *, power: float = 1) -> Judgement:
    def needed(n: int, k: int, delta: float) -> float:
        radius = multinomial.least_radius("chi2", n, k, delta, -math.log(delta))
        return float(radius * n**power / (k * math.log(k / delta)))

    return _along_each_axis(needed, 16)


def radius_for_rare_outcomes(k: int, rows: int, delta: float, level: float) -> float:
    """n times a chi-square radius that is too small for `rows` rows to miss only at `level`.

    Each row has k - 1 outcomes so rare that, with probability above `level`, one of them is never
    drawn. (Counts are negatively associated, so treating them as independent understates that
    probability.) That outcome's own term is then a lower bound on the divergence.
    """
    added = -math.log(delta)
    undrawn = -math.expm1(math.log1p(-level) / (rows * (k - 1)))
    rare = -math.expm1(math.log(undrawn) / _MANY_DRAWS) * (1 - 1e-9)
    centre = added / (_MANY_DRAWS + k * added)
    return _MANY_DRAWS * (rare - centre) ** 2 / centre


def check_add_log_near_one(quick: bool) -> Judgement:
    k = 9
    needed = {
        1 / (1 - delta): radius_for_rare_outcomes(k, 1, delta, delta) / (k * math.log(k / delta))
        for delta in (0.9, 0.99, 0.999, 0.9999)
    }
    return open_constant({"1/(1 - delta)": needed})


def check_euclidean_transport(quick: bool, *, dimension: int = 3) -> Judgement:
    """Balls of radius r around any N points hold at most N vol r^d of the unit cube's mass."""
    r, n = sympy.symbols("r N", positive=True)
    half = sympy.Rational(dimension, 2)
    volume = sympy.pi**half / sympy.gamma(half + 1)
    reach = (n * volume) ** sympy.Rational(-1, dimension)
    distance = sympy.integrate(1 - n * volume * r**dimension, (r, 0, reach))
    needed = sympy.simplify(distance**2 * n / (dimension * sympy.log(20)))  # At delta = 0.05.
    least: dict[float, float] = {
        10**power: float(needed.subs(n, 10**power)) for power in (3, 6, 9, 12)
    }
    if sympy.limit(needed, n, sympy.oo) != sympy.oo:
        return open_constant({"N": least})
    factor, power = (sympy.N(part, 3) for part in needed.as_coeff_exponent(n))
    summary = (
        f"at delta = 0.05 every sample needs c_1 >= {factor} N^{power}, so no c_1 serves all N"
    )
    witness = {"p": "uniform on the unit cube", "d": dimension, "delta": 0.05}
    table = ResultTable("No smaller c_1 serves", ("N", "c_1"), list(least.items()))
    return Judgement("fails", summary, witness, [table])


_DRAWS = "N independent draws over k outcomes."
_ADD_ONE = "The add-1 estimate has KL(P, estimate) <= C k log(k/delta) log(N) / N"
_ADD_LOG = "The add-L estimate has chi2(P, estimate) <= C k log(k/delta) / N"
_UNIVERSAL = "with probability 1 - delta, for a universal C."

CLAIMS = [
    claim.enumerated(
        "lemma-1",
        "E max(n, 1)^-k <= c_k / (N p)^k, with c_k = 1 + k 2^(k+1) + k^(k+1) + "
        "k (16 (k + 1)/e)^(k+1).",
        "n is Binomial(N, p), and k >= 0.",
        check_inverse_moments,
    ),
    claim.enumerated(
        "lemma-2",
        "A centred sum reaches t with probability at most exp(-2 t^2 / sum (b_i - a_i)^2), and "
        "leaves (-t, t) with at most twice that.",
        "The terms are independent, and term i lies in [a_i, b_i].",
        check_hoeffding,
    ),
    claim.enumerated(
        "lemma-3",
        "If N >= max(k, 2 log(2/delta)) / epsilon^2, the empirical distribution is within epsilon "
        "of P in total variation with probability 1 - delta.",
        _DRAWS,
        check_total_variation,
    ),
    claim.enumerated(
        "lemma-4",
        f"{_ADD_ONE} {_UNIVERSAL}",
        _DRAWS,
        check_add_one_once,
        "unstated-hypothesis",
        remark="The paper restates this from Bhattacharyya et al. It needs N >= 2, since log 1 is "
        "0. Proposition 3 goes on to the total log N, and is not affected.",
    ),
    claim.enumerated(
        "lemma-4-repaired",
        f"{_ADD_ONE} {_UNIVERSAL}",
        f"{_DRAWS} N >= 2.",
        check_add_one,
        "order-only",
    ),
    claim.enumerated(
        "lemma-5",
        f"{_ADD_LOG} {_UNIVERSAL}",
        f"{_DRAWS} L = log(1/delta), for any delta in (0, 1]. The witness has N = 100,000 and "
        "k = 9, with 8 rare outcomes.",
        check_add_log_near_one,
        "unstated-hypothesis",
        remark="The witness needs delta >= 0.9, where L nears 0. L = Theta(log(1/delta)) speaks of "
        "a small delta, so the lemma needs only delta bounded away from 1.",
    ),
    claim.enumerated(
        "lemma-5-repaired",
        f"{_ADD_LOG} {_UNIVERSAL}",
        f"{_DRAWS} L = log(1/delta), and delta <= 0.1.",
        check_add_log,
        "order-only",
    ),
    claim.symbolic(
        "lemma-6",
        "The empirical distribution of N points in d dimensions is within "
        "sqrt(c_1 d log(1/delta) / N) of the true one in Wasserstein distance.",
        "Euclidean cost; c_1 depends only on an exponential moment. The witness is the uniform "
        "distribution on the unit cube with d = 3, and applies to every sample.",
        check_euclidean_transport,
        "fails",
        repair="coverage-wasserstein",
        remark="The verdict is on the paper's restatement of Lei's Corollary 5.2, not on that "
        "source. Under the discrete metric of Section 3 the same witness is at distance 1. "
        "Proposition 2 and Theorem 4 need only finitely many points, and are not affected.",
    ),
]
