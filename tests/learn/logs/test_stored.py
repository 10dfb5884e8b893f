"""Saved results open whole, and take the place of nothing but their own kind."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tests.learn.logs.outcomes import GAINS
from tests.learn.logs.test_assumptions import falling

import drqi

STORED = Path(__file__).with_name("stored")
TASK = ("--gamma", 0.5, "--reward-range", 0, 1)


@pytest.fixture
def steps():
    rng = np.random.default_rng(0)
    states = [(4, "go"), (4, 1), "7", 2.5]
    at, actions = rng.integers(4, size=2000), rng.integers(2, size=2000)
    rows = {"state": [states[i] for i in at], "action": np.array(["a", "b"])[actions]}
    return rows | {"reward": 1.0 * (actions == at % 2), "terminated": np.ones(2000, int)}


@pytest.mark.parametrize(
    "more", [{}, {"horizon": 2}, {"method": "evi"}, {"sampling": "independent"}]
)
def test_a_result_comes_back_as_it_was(steps, more, tmp_path):
    log = drqi.read_log(steps)
    fit = drqi.fit(log, gamma=0.5, **GAINS, **more)
    task = {name: value for name, value in more.items() if name != "method"} | GAINS
    certificate = drqi.certify(log, fit.policy, gamma=0.5, baseline="logged", **task)
    for name, result in (("fit", fit), ("certificate", certificate)):
        result.save(tmp_path / name)
        loaded = drqi.load(tmp_path / name)
        assert (type(loaded), loaded.document()) == (type(result), result.document())
        assert pickle.loads(pickle.dumps(result)).document() == result.document()
    policy = drqi.load(tmp_path / "fit").policy
    assert repr(policy) == repr(fit.policy)
    again = drqi.certify(log, policy, gamma=0.5, baseline="logged", **task)
    assert "sampling" in more or again.document() == certificate.document()
    assert again.lower_bound == certificate.lower_bound


def test_a_withheld_result_comes_back(tmp_path):
    drqi.certify(drqi.read_log(falling()), [0], gamma=0, **GAINS).save(tmp_path / "c.json")
    loaded = drqi.load(tmp_path / "c.json")
    assert (loaded.is_withheld, loaded.lower_bound, loaded.lower_values) == (True, None, None)


def test_a_linear_policy_keeps_its_weights_and_guesses_nothing(tmp_path):
    log = drqi.Log([0, 1], [0, 1], [0, 1], [1, 0])
    fit = drqi.fit(log, gamma=0.5, method="lm-drqi", features=lambda s, a: np.eye(2)[a], **GAINS)
    fit.save(tmp_path / "fit.json")
    policy = drqi.load(tmp_path / "fit.json").policy
    assert (dict(policy), policy.weights.tolist()) == (
        dict(fit.policy),
        fit.policy.weights.tolist(),
    )
    with pytest.raises(drqi.InputError, match="weights"):
        policy[2]


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.name)
def test_a_file_of_each_version_opens_whole(path):
    stored, loaded = json.loads(path.read_text()), drqi.load(path)
    again = json.loads(json.dumps(loaded.document()))
    del stored["format_version"], stored["drqi_version"]
    assert {name: again[name] for name in stored} == stored
    if stored["kind"] == "fit" and "weights" not in stored:
        policy = loaded.policy[0] if stored["settings"]["horizon"] else loaded.policy
        assert (policy[4, "go"], list(policy)) == ("a", [7, (4, 1), (4, "go")])
        assert loaded.origin.data_hash == stored["data_hash"]


@pytest.mark.parametrize(
    "content", ["", "[]", "{", '{"format_version": 2, "kind": "fit"}', "[" * 9999]
)
def test_a_damaged_result_is_refused(content, tmp_path):
    (tmp_path / "result.json").write_text(content)
    with pytest.raises(drqi.InputError, match="damaged"):
        drqi.load(tmp_path)


def test_only_an_output_of_the_same_kind_is_replaced(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {"state": 0, "action": [0, 1] * 50, "reward": [0, 1] * 50, "terminated": 1}
    for name in ("week1.csv", "week2.csv"):
        pd.DataFrame(rows).to_csv(name, index=False)
    Path("policy.csv").write_text("state,action\n0,1\n")
    for _ in range(2):
        assert cli("fit", "week1.csv", *TASK, "-o", "out")[0] == 0
        assert cli("certify", "week1.csv", "policy.csv", *TASK, "-o", "c.json")[0] == 0
    assert cli("fit", "week1.csv", *TASK, "-o", "edited")[0] == 0
    Path("edited/policy.csv").write_text("state,action,default_action\n0,0,0\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for command in (
        ("fit", "week1.csv", "-o", "."),
        ("fit", "week1.csv", "-o", "week2.csv"),
        ("fit", "week1.csv", "-o", "c.json"),
        ("fit", "week1.csv", "-o", "edited"),
        ("certify", "week1.csv", "policy.csv", "-o", "out/result.json"),
    ):
        status, _, err = cli(*command, *TASK)
        assert (status, "will not overwrite" in err) == (2, True)
    with pytest.raises(drqi.InputError, match="will not overwrite"):
        drqi.load("out").save("week1.csv")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
    found = json.loads(cli("certify", "week1.csv", "edited/policy.csv", *TASK, "--json")[1])
    assert "any policy" in found["ledger"][0]["purpose"]
