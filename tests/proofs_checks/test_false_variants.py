"""Each kind of check rejects a slightly false form of a claim that it accepts."""

import math
from itertools import product

import numpy as np
import pytest
from scipy import stats
from sympy import sqrt

from drqi.proofs_checks import judging, multinomial
from drqi.proofs_checks.formulas import REPAIRED_TAIL, H, N, S, gamma
from drqi.proofs_checks.registry import CLAIMS
from drqi.proofs_checks.statements import duals
from drqi.proofs_checks.statements.stopping import ever_wrong

VARIANTS = [
    # Exact enumeration
    ("lemma-1", {"constant": lambda k: 1}),
    ("lemma-2", {"factor": 2.5}),
    ("lemma-3", {"scale": 0.3}),
    ("lemma-4-repaired", {"power": 1.5}),
    ("lemma-5-repaired", {"power": 1.5}),
    ("proposition-1", {"unvisited": 0.4}),
    ("proposition-2", {"union": False}),
    *((f"coverage-{ball}", {"scale": 0.7}) for ball in ("tv", "wasserstein", "kl", "chi2")),
    ("coverage-interval", {"scale": 0.9}),
    ("stopping-interval", {"fixed_n": True}),
    ("stopping-likelihood", {"radius": lambda n, log_inverse: log_inverse / np.asarray(n)}),
    ("table-1-lower-bound", {"factor": sqrt(H)}),
    ("slides-vi-lcb-lower-bound", {"factor": sqrt(S)}),
    ("slides-drvi-lcb-lower-bound", {"factor": H}),
    # Symbolic
    ("dual-kl", {"error": 2 * duals.lam * duals.rho}),
    ("dual-tv", {"error": -duals.rho * (duals.eta - duals.v[0])}),
    ("lemma-1-constant", {"used": 15.8}),
    ("theorem-3-recursion", {"horizons": 1}),
    ("derivation-samples", {"power": 1}),
    ("derivation-radii", {"scale": 0.5}),
    ("table-1-comparison", {"ratios": {("drqi", "minimax-clipped"): sqrt(S)}}),
    # Property tests
    ("eq-10", {"sign": 1}),
    ("eq-10-concave", {"sign": 1}),
    ("eq-11-repaired", {"power": 0.4}),
    ("eq-12", {"shift": 0.3}),
    ("eq-14-repaired", {"tail": gamma * REPAIRED_TAIL}),
    ("theorem-5-pinsker", {"bound": lambda kl: 0.99 * math.sqrt(kl / 2)}),
    ("theorem-6-distance", {"bound": lambda chi2: 0.49 * math.sqrt(chi2)}),
    ("lemma-9", {"one_hot": False}),
    ("lemma-9-repaired", {"count": "rank"}),
    ("slides-clipped", {"names": ("C*", "C*_clipped")}),
    ("coverage-diameters", {"scale": 0.9}),
    # Simulation
    ("theorem-3-converged", {"factor": 1e-3}),
    ("theorem-4-converged", {"factor": 1 / sqrt(S)}),
    ("theorem-2-repaired", {"factor": N**-0.5}),
    ("table-1-drqi", {"factor": 1 / sqrt(H)}),
    ("table-1-model-pessimism", {"state_power": 1}),
    ("slides-vi-lcb", {"factor": 1 / sqrt(H)}),
    ("proposition-5", {"extra_power": 0.5}),
    ("theorem-3-steps", {"moment": 0.9}),
    ("certificate-interval", {"inflation": 1.001}),
    ("certificate-likelihood", {"inflation": 1.001}),
]
SLOW = {"theorem-4-converged": [pytest.mark.deep]}


@pytest.mark.parametrize(
    ("name", "change"),
    [pytest.param(name, change, id=name, marks=SLOW.get(name, [])) for name, change in VARIANTS],
)
def test_a_false_variant_fails(name, change):
    assert CLAIMS[name].recorded in ("holds", "order-only")
    finding = CLAIMS[name].check(True, **change)
    # Growth over a finite range never contradicts an open constant.
    assert finding.verdict == ("fails" if CLAIMS[name].recorded == "holds" else "inconclusive")
    assert finding.witness


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("lemma-6", {"dimension": 2}),
        ("theorem-1", {"states": 700}),
        ("lemma-11", {"dimensions": (1,)}),
        ("lemma-12", {"dimensions": (1,)}),
        ("theorem-1-derivation", {"name": "theorem-1-repaired"}),
    ],
)
def test_a_fault_is_not_found_where_it_is_absent(name, change):
    assert CLAIMS[name].check(True, **change).verdict in ("holds", "order-only")


def test_not_a_number_never_passes():
    broken = [judging.Instance(0, 0, {}), judging.Instance(math.nan, 1, {})]
    assert judging.inequality(broken, "", "").verdict == "fails"
    assert judging.equality(broken, "", "").verdict == "fails"
    assert (
        judging.open_constant({"N": {1: 1, 2: 1}, "S": {1: 1, 2: math.nan}}).verdict
        == "inconclusive"
    )


def test_violations_count_in_one_setting_and_in_all_together():
    assert judging.violation_rate([(0, 1000, {}), (4, 4, {})], 0.1).verdict == "fails"
    assert judging.violation_rate([(1, 4, {})] * 50, 0.1).verdict == "fails"
    assert judging.violation_rate([(1, 10, {})] * 50, 0.1).verdict == "holds"
    expected = stats.binomtest(3, 40).proportion_ci(judging.CONFIDENCE)
    assert judging.rate_interval(3, 40) == pytest.approx(tuple(expected))


def test_enumeration_lists_the_whole_multinomial():
    counts, truth = multinomial.compositions(6, 3), np.array([0.2, 0.3, 0.5])
    assert len(np.unique(counts, axis=0)) == math.comb(8, 2)
    assert multinomial.chances(counts, truth) == pytest.approx(
        stats.multinomial.pmf(counts, 6, truth)
    )


def test_the_recursion_agrees_with_listing_every_path():
    truth, rng = (0.2, 0.3, 0.5), np.random.default_rng(0)
    wrong = [rng.random((n + 1, n + 1)) < 0.2 for n in range(1, 7)]
    expected = sum(
        math.prod(truth[draw] for draw in path)
        for path in product(range(3), repeat=6)
        if any(wrong[n - 1][path[:n].count(0), path[:n].count(1)] for n in range(1, 7))
    )
    assert 0.1 < expected < 0.99
    assert ever_wrong(truth, wrong)[-1] == pytest.approx(expected)
