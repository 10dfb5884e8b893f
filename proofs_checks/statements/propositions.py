"""Eq. (9) and Propositions 1 to 4: the paper's balls hold the true model."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

from drqi.proofs_checks import claim, multinomial
from drqi.proofs_checks.claim import Judgement
from drqi.proofs_checks.judging import Instance, inequality, open_constant
from drqi.proofs_checks.multinomial import BOUNDARY, DIVERGENCES, chances, compositions, truths
from drqi.proofs_checks.statements import concentration
from drqi.proofs_checks.statements.concentration import SMALL_LEVELS, sizes, tail_draws

_DELTA = 0.1
_MANY_ACTIONS = [round(1 / level) for level in SMALL_LEVELS]

# The least C for n draws over k states at a level, when `inside` stands in the logarithm.
_NEEDED: dict[str, Callable[[int, int, float, float], float]] = {
    "wasserstein": lambda n, k, level, inside: (
        multinomial.least_radius("wasserstein", n, k, level) ** 2 * n / (k * math.log(1 / inside))
    ),
    "kl": lambda n, k, level, inside: (
        multinomial.least_radius("kl", n, k, level, 1)
        * n
        / (k * math.log(k / inside) * math.log(n))
    ),
    "chi2": lambda n, k, level, inside: (
        multinomial.least_radius("chi2", n, k, level, -math.log(_DELTA))
        * n
        / (k * math.log(k / inside))
    ),
}


def _tv_misses(n: int, k: int, inside: float, unvisited: float) -> Iterator[tuple[float, Any]]:
    counts = compositions(n, k)
    radius = min(1, math.sqrt(max(k, 2 * math.log(2 / inside)) / n)) if n else unvisited
    centres = multinomial.estimate(counts, 0 if n else 1)
    for truth in truths(n, k):
        missed = DIVERGENCES["tv"](truth, centres) > radius * BOUNDARY
        inputs = {"S": k, "N(s,a)": n, "radius": radius, "P": truth.tolist()}
        yield float(chances(counts, truth)[missed].sum()), inputs


def check_all_rows(quick: bool, *, unvisited: float) -> Judgement:
    """Given the visits, the rows miss independently."""
    cases = []
    for (n, k), actions, delta in product([(0, 2), *sizes(quick)], (1, 50), (0.9, 0.05)):
        for chance, inputs in _tv_misses(n, k, delta / (k * actions), unvisited):
            anywhere = 1 - (1 - chance) ** (k * actions)
            cases.append(Instance(anywhere, delta, {**inputs, "A": actions}))
    return inequality(cases, "the chance that some row is missed", "delta")


def check_tv_level(quick: bool) -> Judgement:
    delta = 0.5
    cases = [
        Instance(chance, delta / (2 * actions), {**inputs, "A": actions, "delta": delta})
        for actions in (2, 1000)
        for chance, inputs in _tv_misses(1000, 2, delta, 1)
    ]
    return inequality(cases, "the chance that a row is missed", "delta/(SA)")


def check_open_radius(quick: bool, *, ball: str, union: bool) -> Judgement:
    def needed(n: int, k: int, actions: int) -> float:
        level = _DELTA / (k * actions)
        return _NEEDED[ball](n, k, level, level if union else _DELTA)

    return open_constant(
        {
            "N(s,a)": {n: needed(n, 2, 2) for n in (16, 64, 512, 4096)},
            "S": {k: needed(20, k, 2) for k in (2, 3, 4, 5)},
            "log A": {
                math.log(actions): max(needed(n, 2, actions) for n in tail_draws(1 / actions))
                for actions in _MANY_ACTIONS
            },
        }
    )


def check_chi2_rows(quick: bool) -> Judgement:
    """The centre adds log(1/delta), which does not grow with the number of rows."""

    def needed(actions: int) -> float:
        too_small = concentration.radius_for_rare_outcomes(2, 2 * actions, _DELTA, _DELTA)
        return too_small / (2 * math.log(4 * actions / _DELTA))

    return open_constant({"log A": {math.log(many): needed(many) for many in _MANY_ACTIONS}})


_COVERS = "All rows of the true model lie in their {} balls with probability 1 - delta."
_PAIRS = "Pairs are drawn independently."
_FROM_THEOREM = "The paper states no radius; the proof of Theorem {} uses {}."
_RADII = {
    "wasserstein": "sqrt(C S log(1/delta) / n)",
    "kl": "C S log(S/delta) log(n) / n",
    "chi2": "C S log(S/delta) / n",
}


def _level_claim(
    number: int, ball: str, radius: str, check: Callable[..., Judgement]
) -> claim.Claim:
    return claim.enumerated(
        f"proposition-{number}-level",
        f"A row lies within {radius} of its centre with probability 1 - delta/(SA).",
        f"The {ball} ball after n draws. The logarithm has delta where the level is delta/(SA).",
        check,
        "misprint",
        source=f"Proposition {number}, proof",
        repair=f"coverage-{ball}",
        remark=f"The proof of Theorem {number + 2} has delta/(SA) in the logarithm.",
    )


CLAIMS = [
    claim.enumerated(
        "eq-9",
        _COVERS.format("total variation"),
        "The radius as printed, whose indicator makes it 0 for a pair that was never logged.",
        partial(check_all_rows, unvisited=0),
        "misprint",
        repair="proposition-1",
        remark="The proof of Proposition 1 takes the whole simplex for such a pair.",
    ),
    claim.enumerated(
        "proposition-1",
        _COVERS.format("total variation"),
        f"{_PAIRS} The radius is Eq. (9), and 1 for a pair never logged, as the proof takes it.",
        partial(check_all_rows, unvisited=1),
    ),
    claim.enumerated(
        "proposition-2",
        _COVERS.format("Wasserstein"),
        f"{_PAIRS} {_FROM_THEOREM.format(4, 'sqrt(C S log(SA/delta) / n)')}",
        partial(check_open_radius, ball="wasserstein", union=True),
        "order-only",
    ),
    claim.enumerated(
        "proposition-3",
        _COVERS.format("KL"),
        f"{_PAIRS} {_FROM_THEOREM.format(5, 'C S log(S^2 A/delta) log(N) / n')} N >= 2.",
        partial(check_open_radius, ball="kl", union=True),
        "order-only",
    ),
    claim.enumerated(
        "proposition-4",
        _COVERS.format("chi-square"),
        f"{_PAIRS} {_FROM_THEOREM.format(6, 'C S log(S^2 A/delta) / n')} The centre adds "
        "log(1/delta) to each count. The check has S = 2, delta = 0.1, n = 100,000 and one rare "
        "state in each row.",
        check_chi2_rows,
        "gap",
        repair="coverage-chi2",
        remark="The proof applies Lemma 5 at the level delta/(SA), which needs L = log(SA/delta). "
        "With L = log(1/delta) the radius needs one more logarithm, which matters only where log A "
        "exceeds about S log(1/delta). The check has A from 1e32 to 1e256.",
    ),
    _level_claim(1, "tv", "sqrt(max(S, 2 log(2/delta)) / n)", check_tv_level),
    *(
        _level_claim(number, ball, radius, partial(check_open_radius, ball=ball, union=False))
        for number, (ball, radius) in enumerate(_RADII.items(), 2)
    ),
]
