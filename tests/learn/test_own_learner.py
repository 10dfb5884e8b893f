"""A user's function in the place of a method."""

import numpy as np
import pandas as pd
import pytest
from tests.learn.logs.worlds import World

import drqi
from drqi.proofs_checks import learning_curve

BANDIT = {"gamma": 0, "reward_range": (0, 1)}


def coins(rows=20_000):
    """200 states with four fair coins each."""
    rng = np.random.default_rng(0)
    states, actions, wins = (rng.integers(size, size=rows) for size in (200, 4, 2))
    return drqi.Log(states, actions, wins, states, terminated=np.ones(rows))


def luckiest(log, gamma, delta):
    rows = pd.DataFrame({"s": log.states, "a": log.actions, "r": log.rewards})
    return rows.groupby(["s", "a"]).r.mean().unstack().idxmax(axis=1)


@pytest.mark.parametrize("sampling", ["adaptive", "independent"])
def test_luck_is_not_certified_unless_the_learner_peeks(sampling):
    log, settings = coins(), BANDIT | {"sampling": sampling, "seed": 0}
    honest = drqi.fit(log, method=luckiest, **settings)
    peeking = drqi.fit(log, method=lambda _, *rest: luckiest(log, *rest), **settings)
    paid = drqi.certify(log, luckiest(log, 0, 0), **settings)
    assert paid.lower_bound < honest.lower_bound < 0.5 < peeking.lower_bound
    assert honest.settings["method"] == "luckiest()"


def test_the_default_choice_as_a_function_gets_the_default_bound():
    rng = np.random.default_rng(4)
    world = World.drawn(rng, 3)
    steps = world.log(rng, 3000, 10).drop(columns="copy")
    log, seen = drqi.read_log(steps), []
    default = drqi.fit(log, **world.arguments)

    def learner(earlier, gamma, delta):
        seen.append((earlier, gamma, delta))
        return dict(default.policy)

    own = drqi.fit(log, method=learner, **world.arguments)
    assert (own.lower_bound, own.ledger, own.origin) == (
        default.lower_bound,
        default.ledger,
        default.origin,
    )
    [(earlier, gamma, delta)] = seen
    assert (len(earlier), gamma, delta) == (1265, world.gamma, 0.05)
    assert earlier.rewards.tolist() == steps.reward[:1265].tolist()
    assert earlier.episodes.tolist() == steps.episode[:1265].tolist()
    assert (earlier.terminated | earlier.truncated)[-1]
    assert drqi.fit(earlier, **world.arguments).lower_bound < world.value(own.policy)


def wards(**reading):
    """Treating pays. The ward "new" and the action "move" occur only in the last row."""
    rows = {"state": ["low", "top"] * 400 + ["new"], "action": ["treat"] * 2 + ["wait"] * 2}
    rows["action"] = rows["action"] * 200 + ["move"]
    rows["reward"] = [float(action == "treat") for action in rows["action"]]
    return drqi.scan_log(rows, endings="terminated", **reading)


@pytest.mark.parametrize(
    "policy",
    [
        lambda _: "treat",
        {"low": np.array(["treat"]), "top": "treat", "elsewhere": "wait"},
        np.array([0, 0]),
        [[1.0, 0.0], [1.0, 0.0]],
        pd.DataFrame({"state": ["low", "top"], "action": "treat"}),
    ],
)
def test_the_learner_sees_no_later_label_and_may_answer_in_any_form(policy):
    def learner(log, gamma, delta):
        assert (log.state_space, log.action_space) == (("low", "top"), ("treat", "wait"))
        return policy

    fit = drqi.fit(wards(), method=learner, **BANDIT)
    assert (fit.policy["low"], fit.policy["top"]) == ("treat", "treat")
    assert 0.9 < fit.lower_bound < 1
    assert "such as 'new'" in fit.warnings[0]


def test_declared_spaces_are_handed_on():
    spaces = {"states": ["top", "new", "low"], "actions": ["move", "wait", "treat"]}

    def learner(log, gamma, delta):
        assert log.states[:2].tolist() == ["low", "top"]
        return np.full(len(log.state_space), 2)

    assert set(drqi.fit(wards(), method=learner, **BANDIT, **spaces).policy.values()) == {"treat"}
    with pytest.raises(drqi.InputError, match="unknown action 'cure'"):
        drqi.fit(wards(), method=lambda *_: {"low": "cure"}, **BANDIT, **spaces)


def test_a_table_of_counts_pays_for_all_policies():
    log = drqi.Log([0] * 3, [0, 0, 1], [0, 1, 0], [0] * 3, counts=[500, 500, 9])
    fit = drqi.fit(log, method=lambda seen, *_: {0: int(len(seen) < 1009)}, **BANDIT)
    assert fit.lower_bound == drqi.fit(log, **BANDIT).lower_bound > 0.4


@pytest.mark.parametrize("horizon", [None, 2])
def test_a_random_policy_is_saved_and_certified_again(horizon, tmp_path):
    mixed = {"treat": 0.75, "wait": 0.25}
    fit = drqi.fit(wards(), method=lambda *_: lambda _: mixed, horizon=horizon, **BANDIT)
    fit.save(tmp_path / "fit.json")
    policy = drqi.load(tmp_path / "fit.json").policy
    assert (policy[1] if horizon else policy)["low"] == mixed
    again = drqi.certify(wards(), policy, horizon=horizon, **BANDIT)
    assert 0.6 < again.lower_bound < fit.lower_bound < 0.75
    assert "held out" in again.ledger[0].purpose


@pytest.mark.parametrize("option", [{"iterations": 3}, {"sigma": 0.1}])
def test_the_options_of_other_methods_are_refused(option):
    with pytest.raises(drqi.InputError, match="does not apply"):
        drqi.fit(wards(), method=luckiest, **BANDIT, **option)


def test_a_random_half_is_a_log_of_the_same_rows():
    rng = np.random.default_rng(0)
    states, reached, ended = rng.integers(3, size=(3, 600))
    log = drqi.Log(states, 0 * states, reached / 2, reached, terminated=ended == 0)

    def learner(half, gamma, delta):
        going = ~half.terminated
        assert 250 < len(half) < 350
        assert 0.55 < going.mean() < 0.8
        assert (half.next_states[going] == 2 * half.rewards[going]).all()
        assert not half.has_episodes
        return [0, 0, 0]

    settings = {"gamma": 0.5, "reward_range": (0, 1), "sampling": "independent", "seed": 0}
    assert drqi.fit(log, method=learner, **settings).lower_bound > 0.3


@pytest.mark.parametrize("policy", [[1, 0], [0, 20, 10]], ids=["by position", "by number"])
def test_fit_and_a_curve_read_an_array_alike(policy):
    """The states are 1 and 2, and the actions 10 and 20. Only 20 in 1 and 10 in 2 pay."""
    rows = {"state": [1, 1, 2, 2], "action": [10, 20] * 2, "next_state": [1, 1, 2, 2]}
    rows["reward"] = [0, 1, 1, 0]
    log = drqi.read_log({name: cells * 50 for name, cells in rows.items()} | {"done": [1] * 200})
    assert dict(drqi.fit(log, method=lambda *_: policy, **BANDIT).policy) == {1: 20, 2: 10}
    mdp = drqi.read_model(rows | {"probability": [1] * 4}, 0.5)
    curve = learning_curve(mdp, None, [8], methods=lambda *_: policy, seeds=1, certified=False)
    assert curve.table["loss"].to_pylist() == pytest.approx([0])
