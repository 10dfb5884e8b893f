import math
import re
from dataclasses import replace

import pytest

from drqi.proofs_checks.claim import FAULTS, MEANINGS, Judgement
from drqi.proofs_checks.registry import CLAIMS

NUMBERED = [
    *(f"lemma-{number}" for number in range(1, 13)),
    *(f"proposition-{number}" for number in range(1, 6)),
    *(f"theorem-{number}" for number in range(1, 8)),
    "corollary-1",
    "eq-10",
    "eq-12",
]


def table(result, title):
    (found,) = [each for each in result.finding.tables if each.title == title]
    return [dict(zip(found.header, row, strict=True)) for row in found.rows]


def test_every_verdict_is_the_recorded_one(quick_results):
    found = {name: result.finding.verdict for name, result in quick_results.items()}
    assert found == {name: CLAIMS[name].recorded for name in quick_results}


def test_every_numbered_result_has_a_claim():
    assert set(NUMBERED) <= set(CLAIMS)


def test_every_failure_has_a_witness_and_a_repair_that_stands(quick_results):
    for result in quick_results.values():
        assert (result.claim.repair is not None) == (result.finding.verdict in FAULTS)
        if result.claim.repair:
            assert result.finding.witness
            assert CLAIMS[result.claim.repair].recorded in ("holds", "order-only")


@pytest.mark.parametrize(
    ("name", "left", "right"),
    [
        ("lemma-4", math.log(3 / 2), 0),
        # The radius at 1.02 times 2.5e12 rows, against sqrt(100 C* 2 log(2 S^2 A/delta) H^4 / N).
        ("theorem-1", 0.999 * math.sqrt(1004020.6 / 2.55e12), math.sqrt(3200 * 1004034 / 1e16)),
        ("eq-11", 2 * math.sqrt(2), 2),
        ("eq-14", 1 / 9 - 0.001, 0.02 / 0.81),
    ],
)
def test_witnesses_have_their_closed_forms(quick_results, name, left, right):
    witness = quick_results[name].finding.witness
    assert (witness["left"], witness["right"]) == pytest.approx((left, right), rel=1e-4)


def test_the_hard_family_follows_the_rate_of_theorem_3(quick_results):
    rows = table(quick_results["theorem-3-converged"], "On the hard family")
    fitted = {row["parameter"]: row["fitted exponent"] for row in rows}
    in_horizon = math.log(0.95 * 20**2 / (0.8 * 5**2), 4)  # Of gamma H^2, from H = 5 to 20.
    assert fitted == pytest.approx({"N": -0.5, "S": 1, "C*": 0.5, "H": in_horizon}, abs=0.15)


def test_a_bound_above_the_horizon_is_never_counted_as_a_pass(quick_results):
    result = quick_results["theorem-3-converged"]
    horizons = {
        row["model"]: row["H"] for row in table(result, "Where the bound begins to say something")
    }
    rows = table(result, "The bound against the loss")
    assert set(horizons) == {"FrozenLake", "random", "linear", "hard"}
    assert max(row["N"] for row in rows) == 10**12
    vacuous = [row["bound"] >= horizons[row["model"]] for row in rows]
    assert [row["violations"].startswith("none possible") for row in rows] == vacuous
    assert f"of {4 * vacuous.count(False)} informative runs" in result.finding.summary


def test_the_manual_counts_the_verdicts(pytestconfig):
    page = (pytestconfig.rootpath / "docs/theory/claims.md").read_text(encoding="utf-8")
    shown = {name: int(count) for name, count in re.findall(r"\| `([a-z-]+)` \| (\d+) \|", page)}
    assert shown == {name: [c.recorded for c in CLAIMS.values()].count(name) for name in MEANINGS}


def test_the_errata_page_shows_every_failure_of_the_sources(pytestconfig):
    page = (pytestconfig.rootpath / "docs/theory/errata.md").read_text(encoding="utf-8")
    shown = set(re.findall(r"drqi claims ([a-z][\w-]+)", page))
    faulty = {claim.id for claim in CLAIMS.values() if claim.recorded in FAULTS}
    assert faulty <= shown <= set(CLAIMS)
    failures = page.partition("## Statements that fail")[2].partition("## ")[0]
    failing = {claim.id for claim in CLAIMS.values() if claim.recorded == "fails"}
    assert set(re.findall(r"drqi claims ([a-z][\w-]+)", failures)) == failing


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("theorem-1", "unstated-hypothesis"),
        ("theorem-2", "order-only"),
        ("theorem-5-pinsker", "holds"),
        ("theorem-6-distance", "holds"),
        ("theorem-7-converged", "order-only"),
        ("lemma-5", "unstated-hypothesis"),
        ("lemma-9", "holds"),
        ("assumption-1", "restrictive"),
        ("slides-robust", "holds"),
    ],
)
def test_nothing_fails_without_a_witness_that_meets_its_hypotheses(quick_results, name, verdict):
    assert quick_results[name].finding.verdict == verdict


def test_the_recorded_kind_names_a_fault_but_cannot_make_one():
    def judged(name, found):
        return replace(CLAIMS[name], check=lambda quick: Judgement(found, "")).judge(True).verdict

    assert (judged("eq-9", "fails"), judged("eq-9", "holds")) == ("misprint", "holds")
    assert judged("eq-14", "inconclusive") == "inconclusive"
    assert judged("lemma-2", "fails") == "fails"
