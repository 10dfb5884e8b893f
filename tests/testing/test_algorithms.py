"""DRQI and LM-DRQI as wholes."""

from functools import partial

import numpy as np
import pytest
from tests.testing.marks import some_deep
from tests.testing.wholes import (
    DRQI_BUGS,
    LINEAR_BUGS,
    algorithm_1,
    equation_9,
    linear_radii,
    lm_drqi,
)

from drqi import InputError
from drqi.reference.algorithms import drqi as tabular, lm_drqi as linear
from drqi.testing import check_drqi, check_lm_drqi, engine, parametrize_with_checks
from drqi.testing.checks import level_of

QUICK_BUGS = [*list(DRQI_BUGS)[:5], "squared counts"]


def triples(log):
    return zip(log.states, log.actions, log.next_states, strict=True)


@pytest.mark.parametrize("name", some_deep(DRQI_BUGS, QUICK_BUGS))
def test_a_bug_in_drqi_is_caught_shrunk_and_placed(name, failure, deep):
    stages, stage, words = DRQI_BUGS[name]
    function = partial(algorithm_1, **stages)
    few = 4 if stage == "centre" else 3  # A centre can be fitted only with 4 states or more.
    (found,) = failure(check_drqi, function, "tv", max_states=300 if deep else few).findings
    assert found.stage == stage
    assert words in found.cause
    assert len(found.input["counts"]) <= (20 if name == "no S in the max" else 4)
    assert failure(check_drqi, function, "tv", inputs=[found.input]).finding.got == found.got


@pytest.mark.parametrize("name", some_deep(LINEAR_BUGS, ["a radius 5% too large"]))
def test_a_bug_in_lm_drqi_is_caught_and_placed(name, failure):
    form, stages, stage, words = LINEAR_BUGS[name]
    function = partial(lm_drqi, form=form, **stages)
    (found,) = failure(check_lm_drqi, function, form=form).findings
    assert found.stage == stage
    assert words in found.cause
    assert (
        failure(check_lm_drqi, function, form=form, inputs=[found.input]).finding.got == found.got
    )


@parametrize_with_checks(algorithm_1, "tv", level="drqi", effort="quick", tol=1e-12)
def test_a_right_drqi_passes_each_check(check):
    assert check().verdict == "pass"


@pytest.mark.parametrize("form", "AB")
def test_a_right_lm_drqi_passes(form, verdict):
    function, options = partial(lm_drqi, form=form), {"form": form, "tol": 1e-7}
    assert verdict("lm_drqi", function, None, ["ordinary", "rare_features"], **options) == "pass"


@pytest.mark.deep
def test_no_seed_raises_a_false_alarm():
    subjects = [("drqi", "tv", {}, algorithm_1)]
    subjects += [("lm_drqi", None, {"form": form}, partial(lm_drqi, form=form)) for form in "AB"]
    for name, ball, options, function in subjects:
        for seed in range(100):
            report = engine.run(
                level_of(name, ball, options | {"seed": seed}), function, ["random"]
            )
            assert report.verdict == "pass", report


@pytest.mark.parametrize("ball", tabular.CONSTRAINTS)
def test_the_expected_q_is_that_of_the_printed_algorithm(ball, verdict):
    def printed(log, *arguments):
        return tabular.printed(triples(log), *arguments, ball)[1]

    assert verdict("drqi", printed, ball, ["unseen_pairs"], tol=1e-6) == "pass"


@pytest.mark.parametrize("form", "AB")
def test_the_expected_q_is_that_of_the_printed_linear_algorithm(form, verdict):
    def printed(log, *arguments):
        return linear.printed(triples(log), *arguments, form)[1]

    some = ["few_rows", "small_delta"]
    assert verdict("lm_drqi", printed, None, some, form=form, tol=1e-6) == "pass"


def test_a_rule_replaces_the_radius(verdict):
    as_printed = partial(algorithm_1, **DRQI_BUGS["radius 0 if unseen"][0])

    def rule(counts, delta):
        return equation_9(counts.sum(axis=2), delta) * counts.any(axis=2)

    assert verdict("drqi", as_printed, "tv", ["unseen_pairs"], radius=rule) == "pass"
    halved = partial(lm_drqi, radius=lambda rho, n: rho / 2)
    options = {"radius": lambda *arguments: linear_radii("B", *arguments) / 2}
    assert verdict("lm_drqi", halved, None, ["ordinary"], **options) == "pass"


def test_the_designed_logs_make_every_term_matter():
    level = level_of("drqi", "tv", {})
    runs = [run for _, run in level.plan(level.designed_checks(), 1, 0)]
    radii = [equation_9(run.visits, run.delta) for run in runs]
    assert all(each.min() < 1 for each in radii)
    assert any((each[run.visits > 0] == 1).any() for each, run in zip(radii, runs, strict=True))
    assert {run.n_states > 2 * np.log(2 * run.visits.size / run.delta) for run in runs} == {0, 1}
    assert any((run.visits == 0).any() for run in runs)


def test_stated_counts_have_a_limit():
    given = {"rewards": [[1]], "gamma": 0.5, "delta": 0.1, "iterations": 1}
    assert level_of("drqi", "tv", {}).read(given | {"counts": [[[10**7]]]}).counts.sum() == 10**7
    with pytest.raises(InputError, match="between 1 and 10,000,000"):
        check_drqi(algorithm_1, inputs=[given | {"counts": [[[10**7 + 1]]]}])
