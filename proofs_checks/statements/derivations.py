"""Steps that SymPy works out from their premises, to be compared with what is stated."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import sympy
from scipy import optimize, special
from sympy import E, Max, exp, log, sqrt

from drqi.confidence import radii
from drqi.proofs_checks import claim, formulas, judging
from drqi.proofs_checks.claim import Judgement, ResultTable
from drqi.proofs_checks.formulas import A, C, H, N, S, c, d, delta, epsilon, gamma, p_min, sigma
from drqi.proofs_checks.judging import Instance

x, m, k, n, level, t, L = sympy.symbols("x m k n e t L", positive=True)


def _only_root(expression: Any, unknown: Any) -> Any:
    (root,) = sympy.solve(sympy.expand_log(expression), unknown, check=False, simplify=False)
    return root


def check_moment_constant(quick: bool, *, used: float = 16) -> Judgement:
    """With m = Np, x^-k is Lipschitz above m/2, and n < m/2 has probability below exp(-m/16)."""
    slope = -(x**-k).diff(x)
    near = sympy.simplify(slope.subs(x, m / 2) * m * m**k)
    far = slope.subs(x, 1) * m * exp(-m / 16) * m**k
    peak = far.subs(m, _only_root(sympy.simplify(far.diff(m) / far), m))
    printed = 1 + k * 2 ** (k + 1) + k ** (k + 1) + k * (16 * (k + 1) / E) ** (k + 1)
    steps = {
        "where n >= Np/2": (near, k * 2 ** (k + 1)),
        "the sum, with k^(k+1) to spare": (1 + near + peak + k ** (k + 1), printed),
    }
    at_half = Instance(float(printed.subs(k, sympy.S.Half)), used, {"k": 0.5})
    table = ResultTable("As used in Eq. (18)", ("c at k = 1/2", "used"), [(at_half.left, used)])
    return judging.all_of(
        judging.identities(steps),
        judging.inequality([at_half], "c_k at k = 1/2", "the constant used", table),
    )


def check_recursion(quick: bool, *, horizons: int = 2) -> Judgement:
    """x = gamma P x + 4 gamma H rho, on a chain of two states with symbolic entries."""
    leave, back, first, step = sympy.symbols("a b d0 step")
    moves = sympy.Matrix([[1 - leave, leave], [back, 1 - back]])
    radius, gaps = sympy.Matrix(sympy.symbols("rho:2")), sympy.Matrix(sympy.symbols("x:2"))
    solved = sympy.solve(gaps - gamma * moves * gaps - 4 * gamma / (1 - gamma) * radius, list(gaps))
    unrolled = sympy.factor(first * solved[gaps[0]] + (1 - first) * solved[gaps[1]])
    # The occupancy comes from its own definition: the law of the state at each step, summed.
    chance = sympy.Function("p")
    settled, decay = sympy.symbols("settled decay")
    law = sympy.rsolve(
        chance(step + 1) - decay * chance(step) - settled * (1 - decay),
        chance(step),
        {chance(0): first},
    )
    ratio, index = sympy.Symbol("z"), sympy.Symbol("j", integer=True)
    geometric = sympy.summation(ratio**index, (index, 0, sympy.oo)).args[0].expr
    fading, lasting = law.expand().coeff(decay**step), law.expand().coeff(decay**step, 0)
    series = lasting * geometric.subs(ratio, gamma) + fading * geometric.subs(ratio, gamma * decay)
    there = (1 - gamma) * series.subs({settled: back / (leave + back), decay: 1 - leave - back})
    stated = 4 * gamma / (1 - gamma) ** horizons * (there * radius[0] + (1 - there) * radius[1])
    return judging.identities({"unrolled": (unrolled, sympy.factor(stated))})


_WIDTH = Max(S, 2 * log(2 * S * A / delta))
_LOG_N = sympy.Symbol("log_N", positive=True)
_LINEAR = c**2 * _LOG_N**2 * H**4 * d
_COMPLEXITIES = {
    "theorem-3": 4096 * gamma**2 * H**4 * C * S * _WIDTH,
    "theorem-4": 4096 * gamma**2 * H**4 * C * c * S**2 * log(S * A / delta),
    "theorem-5": 4096 * gamma**2 * H**4 * C * c * S**2 * log(S**2 * A / delta) * _LOG_N,
    "theorem-6": 4096 * gamma**2 * H**4 * C * c * S**2 * log(S**2 * A / delta),
    **{
        f"{formulas.THEOREMS[ball]}-repaired": (
            gamma**2 * H**4 * C * S * Max(2 * width, 8 * log(S / delta), evaluate=False)
        )
        for ball, width in formulas.SQUARED_DIAMETERS.items()
    },
    "theorem-7": _LINEAR * formulas.rank / formulas.coverage,
    "corollary-1": _LINEAR * C * formulas.rank**2 * log(E / delta),
    "vi-lcb": c**2 * S * C * H**5,
    "vi-lcb-bernstein": c**2 * S * C * H**3,
    "minimax-clipped": c**2 * S * C * H**3,
    "drvi-lcb": c**2 * S * C * H**4 / (p_min * sigma**2),
    "minimax-robust": c**2 * S * C * H**2 / (p_min * sigma**2),
}


def _samples(name: str) -> Any:
    """The N at which a bound's statistical term is epsilon, with logarithms of N held fixed."""
    bound = formulas.FORMULAS[name].statistical
    bound = bound.xreplace({part: _LOG_N for part in bound.atoms(log) if part.has(N)})
    factor, falling = (bound**2).as_independent(N, as_Add=False)
    return _only_root(x * falling - epsilon**2, N).subs(x, factor)


def check_complexities(quick: bool, *, power: int = 2) -> Judgement:
    return judging.identities(
        {name: (_samples(name), stated / epsilon**power) for name, stated in _COMPLEXITIES.items()}
    )


def check_first_from_third(quick: bool, *, name: str = "theorem-1") -> Judgement:
    fixed = {gamma: 0.5, H: 2, C: 1, c: 1, epsilon: 1, A: 2}
    # Theorem 3's own constant, 4096 gamma^2, is left out of the comparison.
    third, first = _samples("theorem-3").subs(fixed) / 2**14, _samples(name).subs(fixed) / 2**4
    points = [{S: 2, delta: 0.1}, *({S: s, delta: exp(-(s**2) // 2)} for s in (8, 16, 32))]
    rows = [
        (at[S], float(at[delta]), float(third.subs(at)), float(first.subs(at))) for at in points
    ]
    header = ("S", "delta", "from Theorem 3", "stated")
    needed = {"S": {row[0]: row[2] / row[3] for row in rows[1:]}}
    return judging.open_constant(needed, ResultTable("The factor of N, at A = 2", header, rows))


def _closed_forms() -> dict[str, tuple[Any, Any]]:
    """Two outcomes stand for any number: each identity is a sum over the outcomes."""
    p, count, divergence, bound, a = sympy.symbols("p c D B a", positive=True)
    truth, counts = (p, 1 - p), (count, n - count)
    pairs = list(zip(truth, counts, strict=True))
    chi2 = sum(p_j**2 * (n + 2 * L) / (c_j + L) for p_j, c_j in pairs) - 1
    terms = sum((n * p_j - c_j - L) ** 2 / (c_j + L) for p_j, c_j in pairs)
    total = n**2 * (divergence + 1) / (n + k * L) - n + k * L
    ratios = sympy.symbols("r:2")  # log(n P_j / (c_j + 1))
    kl = sum(p_j * (r + log(1 + 2 / n)) for p_j, r in zip(truth, ratios, strict=True))
    poisson = sum(n * p_j * (r - 1) + c_j + 1 for (p_j, c_j), r in zip(pairs, ratios, strict=True))
    return {
        "chi2: the sum of the terms": (
            sympy.factor(terms),
            sympy.factor(total.subs({divergence: chi2, k: 2})),
        ),
        "chi2: the radius if each term is at most B": (
            _only_root(total - k * bound, divergence),
            ((n + k * L) * k * bound - (k * L) ** 2) / n**2,
        ),
        "chi2: the greatest root of y^2 = 2 a y + 2 t": (
            max(sympy.solve(x**2 - 2 * a * x - 2 * t, x), key=lambda y: y.subs({a: 1, t: 1})),
            a + sqrt(a**2 + 2 * t),
        ),
        "kl: the sum of the terms, less n KL": (
            sympy.expand(poisson - n * kl),
            2 - n * log(1 + 2 / n),
        ),
        "wasserstein: the squared radius, for m subsets": (
            sympy.expand_log(_only_root(log(m * exp(-2 * n * x) / level), x)),
            (log(m) - log(level)) / (2 * n),
        ),
        "tv: the n at which the mean is epsilon/2": (
            _only_root(sqrt(k / n) / 2 - epsilon / 2, n),
            k / epsilon**2,
        ),
        "tv: the n at which the deviation is epsilon/2": (
            sympy.expand_log(_only_root(log(2 * exp(-2 * n * (epsilon / 2) ** 2) / level), n)),
            2 * (log(2) - log(level)) / epsilon**2,
        ),
    }


def _term_bounds(quick: bool, scale: float) -> Iterator[Instance]:
    """Each term at both ends of the means y that have c log(c/y) - c + y <= t."""
    counts = [0, *np.unique(np.geomspace(1, 1e6, 15 if quick else 200).round()).tolist()]
    for count, chance in product(counts, (0.5, 0.05, 1e-3, 1e-12)):
        budget = float(np.log(4 / chance))

        def excess(mean: float, count: float = count, budget: float = budget) -> float:
            return float(special.kl_div(count, mean)) - budget

        low = optimize.brentq(excess, 1e-300, count) if count else 0.0
        for mean in (low, optimize.brentq(excess, count, 4 * (count + budget))):
            inputs = {"count": count, "n P": mean, "level": chance}
            kl = scale * float(radii.kl_closed_form(1, 2, chance)) / 2
            yield Instance(float(special.kl_div(mean, count + 1)), kl, inputs)
            for added in (0.01, 1.0, 10.0):
                term = (mean - count - added) ** 2 / (count + added)
                yield Instance(term, scale * float(radii.chi2_term(2, chance, added)), inputs)
    for draws in counts[1:]:
        # The mixture falls furthest behind the best bet when every draw wins.
        regret = float(np.log(np.pi) - special.betaln(draws + 0.5, 0.5))
        yield Instance(
            regret, scale * draws * float(radii.likelihood_radius(draws, 0)), {"draws": draws}
        )


def check_closed_forms(quick: bool, *, scale: float = 1) -> Judgement:
    steps = _closed_forms()
    at = {n: 500, k: 3, L: 2, m: 6, level: 0.01, sympy.Symbol("B", positive=True): x}
    chi2 = steps["chi2: the radius if each term is at most B"][0].subs(at)
    subsets = steps["wasserstein: the squared radius, for m subsets"][0].subs(at)
    in_use = [
        (chi2.subs(x, float(radii.chi2_term(3, 0.01, 2))), radii.chi2_closed_form(500, 3, 0.01, 2)),
        (sqrt(subsets), radii.wasserstein_radius(500, 3, 0.01)),
    ]
    agreement = judging.equality(
        [Instance(float(derived), float(used), {"n": 500}) for derived, used in in_use],
        "the derived radius",
        "the one in use",
    )
    return judging.all_of(
        judging.identities(steps),
        judging.inequality(_term_bounds(quick, scale), "one outcome's term", "its bound"),
        agreement,
    )


def check_ratios(quick: bool, *, ratios: dict[tuple[str, str], Any]) -> Judgement:
    def rate(name: str) -> Any:
        bound = formulas.FORMULAS[name].statistical.subs(c, 1)
        return bound.xreplace(dict.fromkeys(bound.atoms(log), sympy.S.One))

    return judging.identities(
        {f"{a} / {b}": (rate(a) / rate(b), stated) for (a, b), stated in ratios.items()}
    )


def _comparison(
    claim_id: str, source: str, words: str, ratios: dict[tuple[str, str], Any], remark: str = ""
) -> claim.Claim:
    hypotheses = "Constants and logarithms are dropped, and the coefficients are taken as equal."
    check = partial(check_ratios, ratios=ratios)
    return claim.symbolic(claim_id, words, hypotheses, check, source=source, remark=remark)


CLAIMS = [
    claim.symbolic(
        "lemma-1-constant",
        "Splitting at n = Np/2 gives the constant c_k, and c_k <= 16 at k = 1/2.",
        "Np >= 1; below that the lemma is trivial.",
        check_moment_constant,
        source="Lemma 1 and Eq. (18)",
    ),
    claim.symbolic(
        "theorem-3-recursion",
        "Unrolling x = gamma P x + 4 gamma H rho gives 4 gamma H^2 times the mean of rho under the "
        "occupancy.",
        "Two states, with symbolic transitions, radii and start.",
        check_recursion,
        source="Theorem 3, proof",
    ),
    claim.symbolic(
        "theorem-1-derivation",
        "Theorem 3 gives an N of the order C* H^4 max(S^2, 2 log(2 S^2 A/delta)) / epsilon^2.",
        "A constant factor is free. Along S, log(1/delta) = S^2/2.",
        check_first_from_third,
        "gap",
        repair="theorem-1-repaired",
        remark="Theorem 3 gives S max(S, 2 log(2SA/delta)), which is larger only where "
        "2 log(2SA/delta) exceeds S. Its constant is 4096 gamma^2, and the paper's O() allows 100.",
    ),
    claim.symbolic(
        "derivation-samples",
        "Solving each bound for N gives its sample complexity, of order 1/epsilon^2.",
        "The learner has converged, and logarithms of N are held fixed.",
        check_complexities,
        source="Theorems 2 to 7, Corollary 1, the slides",
    ),
    claim.symbolic(
        "derivation-radii",
        "The closed-form radii follow from a bound on each outcome's term.",
        "Each count c has c log(c/(nP)) - c + nP <= log(2k/e). SymPy derives the sums; the bounds "
        "on single terms, and the regret in the likelihood radius, are tried on a grid.",
        check_closed_forms,
    ),
    _comparison(
        "table-1-comparison",
        "Table 1 and Section 1.2",
        "DRQI's rate is that of Theorems 4 to 6, sqrt(S H) times the best possible, and "
        "1/sqrt(A) times that of model pessimism.",
        {
            **{(f"theorem-{number}", "drqi"): 64 * gamma for number in (4, 5, 6)},
            ("drqi", "minimax-clipped"): sqrt(S * H),
            ("drqi", "model-pessimism"): 1 / sqrt(A),
        },
    ),
    _comparison(
        "table-2-comparison",
        "Table 2, Section 1.2 and Appendix C",
        "Theorem 7 has Theorem 2's rate, which is 1/sqrt(d) times that of reward pessimism, and "
        "Corollary 1 has the rate of model pessimism.",
        {
            ("theorem-7", "theorem-2"): 1,
            ("theorem-2", "linear-reward-pessimism"): 1 / sqrt(d),
            ("corollary-1", "linear-model-pessimism"): 1,
        },
        "The paper takes the coefficients as equal by Lemmas 11 and 12, which are vacuous.",
    ),
    _comparison(
        "slides-comparison",
        "slides",
        "VI-LCB's rate meets its lower bound, and DRVI-LCB's is H times its own.",
        {("vi-lcb-bernstein", "minimax-clipped"): 1, ("drvi-lcb", "minimax-robust"): H},
    ),
]
