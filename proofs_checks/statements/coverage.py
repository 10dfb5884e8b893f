"""The radii that this library uses: how often each ball really holds the truth, and its width."""

import math
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from drqi.fast import backend
from drqi.proofs_checks import claim, formulas, judging, multinomial
from drqi.proofs_checks.claim import Judgement, Plot, ResultTable
from drqi.proofs_checks.judging import Instance, inequality
from drqi.proofs_checks.multinomial import BOUNDARY, chances, compositions, truths
from drqi.proofs_checks.statements.concentration import sizes

# Each delta with a row's share of it: among 2, 2 and 64 rows.
_LEVELS = ((0.99, 0.495), (0.2, 0.1), (0.05, 0.05 / 64))
_HEADER = ("outcomes", "draws", "promised", "least coverage", "least factor on the radius")


def check_coverage(quick: bool, *, ball: str, scale: float = 1) -> Judgement:
    cases, rows = [], []
    shapes = [*sizes(quick), (12, 8)] if ball == "likelihood" else sizes(quick)
    for (delta, level), (n, k) in product(_LEVELS, sorted(shapes, key=lambda shape: shape[::-1])):
        counts, worst, least = compositions(n, k), 0.0, 0.0
        costs = ("wasserstein", "line") if ball == "wasserstein" else (ball,)
        for reach, truth in product(
            [multinomial.gauge(c, counts, level, delta) for c in costs], truths(n, k)
        ):
            factors, weights = reach(truth) / scale, chances(counts, truth)
            missed = float(weights[factors > BOUNDARY].sum())
            cases.append(Instance(missed, level, {"n": n, "P": truth.tolist()}))
            worst, least = (
                max(worst, missed),
                max(least, multinomial.quantile(factors, weights, level)),
            )
        rows.append((k, n, 1 - level, 1 - worst, least))
    curves = {}
    for _, level in _LEVELS:
        coin = [row for row in rows if row[0] == 2 and row[2] == 1 - level]
        curves[f"level {level:.2g}"] = ([row[1] for row in coin], [row[4] for row in coin])
    title = f"The share of the {ball} radius that would suffice, for two outcomes"
    plot = Plot(title, "Draws n", "Least factor on the radius", curves, ("the radius in use", 1))
    found = inequality(
        cases, "the chance of a miss", "the level", ResultTable("Real coverage", _HEADER, rows)
    )
    if found.verdict == "holds":
        sufficient = f"; {max(row[4] for row in rows):.2f} of the radius would have sufficed"
        found = replace(found, summary=found.summary + sufficient)
    return replace(found, plots=[plot])


def check_diameters(quick: bool, *, scale: float = 1) -> Judgement:
    """With three states, total variation is the greatest difference in one state's probability."""
    cases = []
    shares = compositions(4 if quick else 20, 3)
    counts = np.concatenate([shares * times for times in (1, 30, 1000, 10**6)])
    for (ball, width), delta in product(formulas.SQUARED_DIAMETERS.items(), (0.9, 0.01)):
        sets = multinomial.library_sets(ball, counts, delta / 6, delta, fixed_n=True)
        ends = [(backend.inner(sets, v).value, backend.inner(sets, -v).value) for v in np.eye(3)]
        diameters = np.max([-low - high for low, high in ends], axis=0)
        stated = float(width.subs({formulas.S: 3, formulas.A: 2, formulas.delta: delta}))
        for row, diameter in zip(counts.tolist(), diameters.tolist(), strict=True):
            inputs = {"ball": ball, "delta": delta, "counts": row}
            cases.append(Instance(diameter, scale * math.sqrt(stated / sum(row)), inputs))
    return inequality(cases, "the diameter", "sqrt(W / n)")


_RADII = {
    "tv": "Eq. (9)",
    "wasserstein": "the diameter times sqrt(log((2^k - 2)/e) / (2n)), on the discrete metric and "
    "on a line",
    "kl": "the least of the closed form and the greatest divergence over the Clopper-Pearson box",
    "chi2": "the least of the closed form and the greatest divergence over the Clopper-Pearson box",
    "interval": "a Clopper-Pearson interval for each outcome, with e/(2k) in each tail",
}

CLAIMS = [
    *(
        claim.enumerated(
            f"coverage-{ball}",
            f"The {ball} set misses the true row with probability at most its level e.",
            f"n independent draws over k outcomes, n fixed beforehand. The radius is {radius}.",
            partial(check_coverage, ball=ball),
        )
        for ball, radius in _RADII.items()
    ),
    claim.enumerated(
        "coverage-likelihood",
        "The likelihood set can miss the true row more often than its level e. It is made to cover "
        "one expectation, which stopping-likelihood checks.",
        "n independent draws over k outcomes, n fixed beforehand. The radius is (log(1/e) + log 2 "
        "+ log(n + 1)/2) / n.",
        lambda quick: judging.counterexample(check_coverage(quick, ball="likelihood")),
    ),
    claim.tested(
        "coverage-diameters",
        "Two members of a ball are at most sqrt(W / n) apart in total variation, with the W of the "
        "repaired Theorems 3 to 6.",
        "The library's radii after n draws over three states; the solver finds each diameter.",
        check_diameters,
    ),
]
