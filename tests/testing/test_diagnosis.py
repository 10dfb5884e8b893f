"""A report lists each fault, leads with the one that matters, and states no contradicted cause."""

import itertools
import time

import numpy as np
import pytest
from tests.testing import correct
from tests.testing.correct import tv_sorting
from tests.testing.zoo import chi2_by_variance, l1_for_tv

from drqi.testing import check_worst_case

NOISE = itertools.cycle([0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.07])


def test_a_conservative_answer_does_not_hide_an_unsafe_one(failure):
    def mixed(p, v, radius):
        return tv_sorting(p, v, radius) + (1 if v.min() < 0 else -1)

    report = failure(check_worst_case, mixed, "tv", max_states=3)
    assert {finding.kind for finding in report.findings} == {"unsafe", "conservative"}


def test_the_report_leads_with_the_large_error_on_an_ordinary_input(failure):
    def sloppy_variance(p, v, radius):
        return chi2_by_variance(p, v, radius) - 5e-4 * (1 + np.sin(np.pi * v.sum()))

    report = failure(check_worst_case, sloppy_variance, "chi2", max_states=4)
    assert report.ordinary == "wrong"
    assert report.finding.input == {"p": [0.9, 0.1], "v": [0, 1], "radius": 1}
    assert report.finding.got == pytest.approx(-0.2005)
    assert "ignores P >= 0" in report.finding.cause


@pytest.mark.parametrize("trouble", ["exception", "hang", "modified input"])
def test_another_fault_hides_no_wrong_number(trouble, failure):
    def function(p, v, radius):
        assert trouble != "exception" or p.sum() <= 1
        while trouble == "hang" and radius == 0:
            time.sleep(0.01)
        answer = l1_for_tv(p, v, radius)
        p *= trouble != "modified input"
        return answer

    report = failure(check_worst_case, function, "tv", time_limit=0.2, max_states=3)
    assert [finding.kind for finding in report.findings] == ["unsafe", trouble]
    assert "matches L1" in report.finding.cause
    assert trouble != "hang" or "a radius of 0" in report.findings[1].cause


def test_exceptions_from_two_lines_are_two_faults(failure):
    def function(p, v, radius):
        assert v.min() >= 0
        assert radius <= 1
        return tv_sorting(p, v, radius)

    first, second = failure(check_worst_case, function, "tv", max_states=3).findings
    assert (first.is_ordinary, second.is_ordinary) == (True, False)
    assert first.cause == "it happens only on inputs with a negative value"
    assert second.cause == "it happens only on inputs with a radius above 1"


def test_large_errors_are_never_called_small(failure):
    def smoothed(p, v, radius):
        return correct.kl_bisection(np.maximum(p, 1e-8), v, radius)

    assert smoothed(np.array([0.0, 1]), np.array([0.0, 1]), 1) == pytest.approx(0.9325, abs=1e-3)
    report = failure(check_worst_case, smoothed, "kl", max_states=4)
    assert "probability" in report.finding.cause
    assert "tolerance" not in report.finding.cause


def test_a_mistake_in_a_corner_is_not_blamed_for_the_rest(failure):
    def function(p, v, radius):
        return tv_sorting(p, v, radius / 2 if len(p) > 3 else radius)

    cause = failure(check_worst_case, function, "tv", max_states=6).finding.cause
    assert cause.startswith("on inputs with more than 3 states, matches L1")


def test_one_contradicting_answer_withdraws_a_general_cause(failure):
    def function(p, v, radius):
        is_spared = (*p, *v, radius) == (0.2, 0.5, 0.3, 3, 1, 2, 0.2)
        return tv_sorting(p, v, radius if is_spared else radius / 2)

    report = failure(check_worst_case, function, "tv", max_states=3)
    assert not any((each.cause or "").startswith("matches L1") for each in report.findings)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda p, v, r: tv_sorting(p, v, r).round(3), "rounded to 3 decimals"),
        (lambda p, v, r: np.float32(tv_sorting(p, v, r) * (1 + 2e-6 * np.cos(99 * r))), "single"),
        (lambda p, v, r: tv_sorting(p, v, r) + next(NOISE), "it is random"),
        (lambda p, v, r: tv_sorting(p, np.sort(v), r), "increasing order"),
        (
            lambda p, v, r: p @ v - r * np.abs(v - 0.3).sum(),
            "a penalty in proportion to the radius",
        ),
    ],
)
def test_what_no_formula_explains_is_described(function, words, finding):
    options = {"max_states": 3, "domain": "ordinary", "tol": 1e-7}
    assert words in finding(check_worst_case, function, "tv", **options).cause
