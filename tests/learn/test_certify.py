import numpy as np
import pandas as pd
import pytest
from tests.learn import traps

import drqi
from drqi.io.policies import read_policy

ARGUMENTS = {"gamma": 0, "reward_range": (0, 1)}


@pytest.fixture(scope="module")
def log():
    """Action 0 wins 8 times in 10 and action 1 wins 3, so the logged behaviour is worth 0.55."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=8000)
    return traps.bandit([0, 0], actions, 1.0 * (rng.random(8000) < 0.8 - 0.5 * actions)).log


@pytest.mark.parametrize(
    ("policy", "value"),
    [({0: 0}, 0.8), ([1], 0.3), ({0: {0: 0.2, 1: 0.8}}, 0.4), ([[0.5, 0.5]], 0.55)],
)
def test_the_bounds_enclose_the_value_closely(log, policy, value):
    found = drqi.certify(log, policy, learned_here=False, **ARGUMENTS)
    assert value - 0.04 < found.lower_bound < value < found.upper_bound < value + 0.04
    assert 0.8 < found.optimum_upper_bound < 0.85
    assert found.loss_upper_bound == found.optimum_upper_bound - found.lower_bound
    assert found.verdict is None


@pytest.mark.parametrize(
    ("policy", "baseline", "verdict"),
    [
        ([0], "logged", "better"),
        ([0], [1], "better"),
        ([0], [0], "not shown"),
        ([1], "logged", "not shown"),
        ([[0.5, 0.5]], "logged", "not shown"),
    ],
)
def test_the_verdict(log, policy, baseline, verdict):
    assert drqi.certify(log, policy, baseline=baseline, **ARGUMENTS).verdict == verdict


def test_a_policy_from_the_same_log_is_recognised(log):
    policy = drqi.fit(log, **ARGUMENTS).policy
    own = drqi.certify(log, policy, baseline="logged", **ARGUMENTS)
    assert any("judged on the later part" in note for note in own.assumptions)
    assert own.verdict == "better"
    other = drqi.certify(log, [1], **ARGUMENTS)
    assert any("all policies at once" in note for note in other.assumptions)
    assert other.lower_bound < drqi.certify(log, [1], learned_here=False, **ARGUMENTS).lower_bound
    denied = drqi.certify(log, policy, baseline="logged", learned_here=False, **ARGUMENTS)
    assert denied.lower_bound == own.lower_bound
    fresh = traps.near_equal_actions(np.random.default_rng(0)).log
    declared = drqi.certify(fresh, policy, learned_here=False, **ARGUMENTS)
    assert any("without looking" in note for note in declared.assumptions)


@pytest.mark.parametrize(
    ("policy", "warning"),
    [
        ({0: "never"}, "never takes"),
        ({"elsewhere": 0}, "no action for 1"),
        ({"elsewhere": 0}, "names 'elsewhere'"),
    ],
)
def test_what_the_log_cannot_speak_for_gets_the_whole_range(log, policy, warning):
    found = drqi.certify(log, policy, start=0, **ARGUMENTS)
    assert (found.lower_bound, found.upper_bound) == (0, 1)
    assert warning in found.warnings[-1]


def test_probabilities_must_sum_to_one(log):
    with pytest.raises(drqi.InputError, match=r"sums to 0\.9"):
        drqi.certify(log, [[0.5, 0.4]], **ARGUMENTS)


def test_a_total_below_a_policy_is_no_state():
    table = {"state": ["a", "b", "Total"], "action": [0, 1, None], "probability": [1, 1, 2]}
    with pytest.raises(drqi.InputError, match="'Total' has no action"):
        read_policy(table)


def test_a_pandas_policy_goes_by_its_index(log):
    expected = drqi.certify(log, {0: 1}, **ARGUMENTS).lower_bound
    for policy in (
        pd.Series({7: 0, 0: 1}),
        pd.DataFrame({1: [0, 1], 0: [1, 0]}, index=[7, 0]),
        pd.DataFrame({"state": [7, 0], "action": [0, 1]}),
    ):
        found = drqi.certify(log, policy, **ARGUMENTS).lower_bound
        assert found == pytest.approx(expected, abs=1e-3)
