"""Acting as logged: what a policy says of it, when it is refused, and what it is worth."""

import csv
import json
import pickle

import numpy as np
import pytest

import drqi
from drqi.core.policy import AS_LOGGED
from drqi.io.policies import read_policy

UNIT = {"gamma": 0, "reward_range": (0, 1)}
# Doses 0 to 19 are tried in "rare" and all cure 7 times in 10. In "common", dose 1 is the best.
CURES = {"common": np.r_[0.4, 0.9, np.zeros(18)], "rare": np.full(20, 0.7)}
LOGGED_VALUE = 0.9 * 0.65 + 0.1 * 0.7


def clinic(rows=3000):
    rng = np.random.default_rng(0)
    is_rare = rng.random(rows) < 0.1
    doses = np.where(is_rare, rng.integers(20, size=rows), rng.integers(2, size=rows))
    cured = rng.random(rows) < np.where(is_rare, 0.7, CURES["common"][doses])
    wards = np.where(is_rare, "rare", "common")
    return {"episode": np.arange(rows), "state": wards, "action": doses, "reward": 1.0 * cured} | {
        "next_state": wards,
        "terminated": np.ones(rows, bool),
    }


@pytest.fixture(scope="module")
def log():
    return drqi.read_log(clinic())


@pytest.fixture(scope="module")
def fit(log):
    return drqi.fit(log, fallback="logged", **UNIT)


def test_the_policy_defers_where_the_data_are_thin_and_its_bound_gains(log, fit):
    assert (dict(fit.policy), fit.policy.deferred) == ({"common": 1}, ("rare",))
    assert fit.policy["rare"] is fit.policy["never seen"] is AS_LOGGED
    assert drqi.fit(log, **UNIT).lower_bound + 0.02 < fit.lower_bound < 0.9 * 0.9 + 0.1 * 0.7
    assert 0.4 < fit.values["rare"] < 0.7
    assert fit.q["common", 1] > fit.q["common", 0]
    assert "behaviour" in [check.id for check in fit.checks]
    assert any("looked only at the state" in sentence for sentence in fit.assumptions)


def test_a_policy_that_lists_only_its_changes_is_bounded_on_request(log):
    given = {"learned_here": False, "baseline": "logged", "start": {"common": 0.5, "rare": 0.5}}
    silent = drqi.certify(log, {"common": 1}, **given, **UNIT)
    asked = drqi.certify(log, {"common": 1}, fallback="logged", **given, **UNIT)
    assert (silent.lower_bound < 0.45, silent.upper_bound > 0.95) == (True, True)
    assert 0.73 < asked.lower_bound < 0.8 < asked.upper_bound < 0.87
    assert 0.09 < asked.gain_lower_bound < 0.125
    assert (silent.verdict, asked.verdict, asked.warnings) == ("not shown", "better", ())


def test_a_policy_without_any_choice_is_the_logged_behaviour(log):
    found = drqi.certify(log, {}, baseline="logged", fallback="logged", **UNIT)
    assert found.lower_bound < LOGGED_VALUE < found.upper_bound < found.lower_bound + 0.1
    assert -0.02 < found.gain_lower_bound <= 0


def test_a_misspelt_state_is_pointed_out(log):
    found = drqi.certify(log, {"comon": 1}, fallback="logged", learned_here=False, **UNIT)
    assert "'comon', where the log never acts" in found.warnings[-1]


def test_a_fitted_policy_brings_its_fallback_and_a_baseline_does_not_share_it(log, fit):
    found = drqi.certify(log, fit.policy, baseline={"common": 0}, **UNIT)
    assert any("judged on the later part" in note for note in found.assumptions)
    assert found.lower_bound == pytest.approx(fit.lower_bound, abs=0.02)
    asked = drqi.certify(log, fit.policy, baseline={"common": 0}, fallback="logged", **UNIT)
    assert asked.baseline_upper_bound < found.baseline_upper_bound


def test_a_learner_defers_in_the_states_that_it_leaves_out(log, fit):
    own = drqi.fit(log, method=lambda *_: {"common": 1}, fallback="logged", **UNIT)
    assert (own.lower_bound, own.policy.deferred) == (fit.lower_bound, ("rare",))


@pytest.mark.parametrize("more", [{}, {"horizon": 2}])
def test_a_saved_policy_says_where_it_defers(cli, tmp_path, more):
    path, out = tmp_path / "log.csv", tmp_path / "out"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([clinic().keys(), *zip(*clinic().values(), strict=True)])
    known = ["--gamma", 0.1, "--reward-range", 0, 1, *(("--horizon", 2) if more else ())]
    status, text, _ = cli("fit", path, *known, "--fallback", "logged", "-o", out)
    assert status == 0
    assert "acts as the logged behaviour does" in text
    assert "1 of the logged ones: rare" in " ".join(text.split())

    def first(table):
        return table[0] if more else table

    document = json.loads((out / "result.json").read_text())
    assert (first(document["policy"]), first(document["deferred"])) == ({"common": 1}, ["rare"])
    assert document["settings"]["fallback"] == "logged"
    loaded = drqi.load(out)
    assert json.loads(json.dumps(loaded.document())) == document
    for policy in (
        loaded.policy,
        read_policy(out / "policy.csv"),
        pickle.loads(pickle.dumps(loaded.policy)),
    ):
        assert (dict(first(policy)), first(policy).deferred) == ({"common": 1}, ("rare",))
        assert first(policy)["rare"] is AS_LOGGED
    text = cli("certify", path, out / "policy.csv", *known, "--baseline", "logged")[1]
    assert "gain over the baseline is at least 0." in text
    assert "Verdict against the baseline: better" in text
    assert "judged on the later part" in " ".join(text.split())


def test_an_action_that_is_called_as_logged_is_an_action():
    table = clinic() | {"action": np.where(clinic()["action"] == 1, "as logged", "other")}
    policy = drqi.fit(drqi.read_log(table), fallback="logged", **UNIT).policy
    assert policy["common"] == "as logged"
    assert "common" not in policy.deferred


def test_a_behaviour_that_changes_withholds_every_bound():
    table = clinic()
    order = np.argsort(table["action"] == 1, kind="stable")
    log = drqi.read_log(
        {name: column[order] for name, column in table.items()} | {"episode": table["episode"]}
    )
    given = UNIT | {"fallback": "logged", "start": "common"}
    assert drqi.fit(log, **given).lower_bound is None
    assert drqi.certify(log, {"common": 1}, **given).lower_bound is None
    assert drqi.certify(log, {"common": 1}, assume="behaviour", **given).lower_bound > 0.8


def test_it_does_not_defer_to_a_behaviour_that_takes_forbidden_actions(log):
    fit = drqi.fit(log, fallback="logged", allowed={"rare": [3, 4]}, **UNIT)
    assert fit.policy["rare"] in (3, 4)


def test_a_table_of_counts_can_defer_too(log):
    rows = log.counted()
    columns = np.array(log.state_space)[rows.states], rows.actions, rows.rewards, 0 * rows.states
    counts = drqi.Log(*columns, terminated=1 + 0 * rows.states, counts=rows.counts)
    fit = drqi.fit(counts, fallback="logged", start="rare", **UNIT)
    assert "rare" in fit.policy.deferred
    assert 0.5 < fit.lower_bound < 0.7


def test_what_cannot_defer_is_refused(log, fit):
    with pytest.raises(drqi.InputError, match="fallback does not apply to method tv"):
        drqi.fit(log, fallback="logged", method="tv", **UNIT)
    with pytest.raises(drqi.InputError, match="fallback"):
        drqi.certify(log, {}, fallback="random", **UNIT)
    with pytest.raises(drqi.InputError, match="only a log can judge"):
        drqi.evaluate(drqi.MDP(np.ones((1, 1, 1)), np.ones((1, 1)), 0.5), fit.policy)
    with pytest.raises(drqi.InputError, match="default_action or a fallback"):
        read_policy({"state": [0], "action": [0], "default_action": [1], "fallback": ["logged"]})
    rewards = {(state, 3): 0.5 for state in CURES}
    with pytest.raises(drqi.InputError, match="what acting as logged earns"):
        drqi.fit(
            log, fallback="logged", rewards=rewards, allowed=dict.fromkeys(CURES, (3,)), **UNIT
        )
