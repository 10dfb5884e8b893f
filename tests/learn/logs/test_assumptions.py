"""What a bound may assume. Each true value is worked out on paper."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tests.depth import IS_DEEP
from tests.learn.logs.outcomes import COSTS, GAINS, fit, question, refuted, table, without
from tests.learn.logs.test_meanings import just_below, leaving, one_step

import drqi

PAPER = ["tv", "wasserstein", "kl", "chi2", "interval"]
BOUNDED = ["likelihood", *PAPER, "vi-lcb"]


def scattered_starts():
    """Of a million states that stay put, 100 are seen. Elsewhere the usual action pays nothing."""
    rng = np.random.default_rng(0)
    states, actions = rng.choice(10**6, 100).repeat(200), 1 * (rng.random(20_000) < 0.4)
    steps = {"state": states, "action": actions, "reward": actions, "next_state": states}
    return pd.DataFrame(steps | {"episode": np.arange(20_000) // 200})


@pytest.mark.parametrize("method", BOUNDED)
@pytest.mark.parametrize("kind", ["episodes", "counts", "independent"])
def test_states_that_the_log_never_showed(method, kind):
    if kind == "episodes" and method not in ("likelihood", "tv") and not IS_DEEP:
        pytest.skip("make test-deep runs this")
    steps = scattered_starts()
    if kind == "counts":
        steps = steps.drop(columns="episode").value_counts().reset_index()
    log = drqi.read_log(steps)
    arguments = {"gamma": 0.5, "sampling": "independent" if kind == "independent" else "adaptive"}
    found = drqi.fit(log, method=method, **arguments, **GAINS)
    assert found.lower_bound <= 0.0002
    assert drqi.certify(log, found.policy, **arguments, **GAINS).lower_bound <= 0.0002


@pytest.mark.parametrize("method", PAPER)
def test_successors_that_were_each_seen_once(method):
    # The first step leads to one of very many states. Only those in the log get the good action.
    reached = 1 + np.arange(300)
    states, actions = (
        np.append(0 * reached, reached.repeat(2)),
        np.append(0 * reached, [0, 1] * 300),
    )
    counts = np.append(np.ones(300), [2000, 1000] * 300)
    following, ended = np.append(reached, [0] * 600), states > 0
    log = drqi.Log(states, actions, actions, following, terminated=ended, counts=counts)
    assert drqi.fit(log, gamma=0.9, method=method, start=0, **GAINS).lower_bound == 0


@pytest.mark.parametrize(
    "declared",
    [
        {"support": {(0, 0): [0]}, "rewards": {(0, 0): 1}, "states": 1, "actions": 1},
        {"support": [[[1]]], "states": 1, "actions": 1, "method": "interval"},
        {"rewards": [[1]], "method": "tv"},
        {"theta": [1], "features": np.ones((1, 1, 1)), "method": "lm-drqi"},
        {"theta": [1], "features": np.ones((1, 1, 1)), "method": "lm-drqi", "form": "A"},
    ],
)
def test_an_ending_that_was_never_logged(declared):
    steps = one_step(np.ones(100), terminated=np.zeros(100))
    arguments = {"gamma": 0.99, "start": 0} | GAINS | declared
    bound = fit(steps, **arguments).lower_bound
    assert bound < 1 / (1 - 0.99 * 0.995)
    assert fit(without(steps, "terminated"), **arguments).lower_bound > bound


def coins(seed, rows=40_000):
    """400 states with two fair coins each."""
    rng = np.random.default_rng(seed)
    states, actions, wins = (rng.integers(size, size=rows) for size in (400, 2, 2))
    return pd.DataFrame(one_step(wins, state=states, action=actions, next_state=states))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.deep(but_one_in=2)
def test_a_policy_of_unknown_origin_is_paid_for(seed):
    steps = coins(seed, 40_001)
    log, longer = drqi.read_log(steps[:-1]), drqi.read_log(steps)
    means = steps[:-1].groupby(["state", "action"]).reward.mean().unstack()
    fitted = drqi.fit(log, gamma=0, **GAINS)
    own = fitted.policy
    tuned = drqi.certify(log, means.idxmax(axis=1), gamma=0, baseline=means.idxmin(axis=1), **GAINS)
    assert 0.4 < tuned.lower_bound < 0.5 < tuned.baseline_upper_bound
    assert any("learned_here=False" in note for note in tuned.assumptions)
    denied = drqi.certify(log, means.idxmax(axis=1), gamma=0, learned_here=False, **GAINS)
    assert denied.lower_bound > 0.5
    for source, policy in ((log, dict(own)), (longer, own)):
        bound = drqi.certify(source, policy, gamma=0, **GAINS).lower_bound
        assert fitted.lower_bound - 0.005 < bound < 0.5
    soft = (means > 0.5).add(1e-3).div((means > 0.5).add(1e-3).sum(axis=1), axis=0)
    assert drqi.certify(log, soft, gamma=0, **GAINS).lower_bound < 0.5


def test_a_policy_is_judged_on_the_rows_that_were_logged_after_it_was_learned():
    steps = coins(0, 60_000)
    policy = drqi.fit(drqi.read_log(steps[:20_000]), gamma=0, method="evi", **GAINS).policy
    found = drqi.certify(drqi.read_log(steps), policy, gamma=0, **GAINS)
    assert 0.47 < found.lower_bound < 0.5
    assert any("first 20,000 rows" in note for note in found.assumptions)
    shuffled = drqi.read_log(steps.sample(frac=1, random_state=0))
    assert "any policy" in drqi.certify(shuffled, policy, gamma=0, **GAINS).ledger[0].purpose


def crew(episodes=400, length=50):
    """It earns 1 on its first ten steps, and then mostly rests. The action `steady` earns 1/2."""
    steps = leaving(0, 0, limits=[length], episodes=episodes)
    is_steady = np.random.default_rng(0).random(len(steps["step"])) < 0.1
    steps["action"] = np.where(steps["step"] < 10, "work", np.where(is_steady, "steady", "rest"))
    steps["reward"] = (steps["action"] == "work") + (steps["action"] == "steady") / 2
    return steps


@pytest.mark.parametrize("start", [None, 0])
@pytest.mark.parametrize("gamma", [0.8, 0.99])
def test_the_logged_behaviour_is_judged_by_its_returns(gamma, start):
    arguments = {"gamma": gamma, "baseline": "logged", "start": start} | GAINS
    found = drqi.certify(drqi.read_log(crew()), {0: "steady"}, **arguments)
    earned = (1 - gamma**10) / (1 - gamma)
    assert earned < found.baseline_upper_bound < earned + 0.2 + gamma**10 / (1 - gamma)
    assert found.verdict == "not shown"


def test_a_behaviour_with_a_memory_needs_episodes():
    steps = without(crew(), "episode", "step", "truncated")
    found = drqi.certify(drqi.read_log(steps), {0: "steady"}, gamma=0.8, baseline="logged", **GAINS)
    assert (found.verdict, found.baseline_upper_bound) == (None, None)


def test_a_behaviour_that_changed_gets_no_verdict():
    rng = np.random.default_rng(0)
    is_good = (np.arange(12_000) >= 8000) | (rng.random(12_000) < 0.1)
    actions = np.where(is_good, 0, rng.integers(1, 3, 12_000))
    steps = one_step(rng.random(12_000) < np.array([0.9, 0.6, 0.1])[actions], action=actions)
    arguments = {"gamma": 0, "baseline": "logged", "learned_here": False} | GAINS
    found = drqi.certify(drqi.read_log(steps), {0: 1}, **arguments)
    assert (found.verdict, found.baseline_upper_bound) == (None, None)
    assert just_below(found.lower_bound, 0.6)
    assert found.checks[-1][:2] == ("behaviour", "refuted")
    assert drqi.certify(drqi.read_log(steps), {0: 1}, assume="behaviour", **arguments).verdict


def test_returns_outside_their_range_are_refused():
    steps = leaving(0.1, 1)
    steps["reward"] = 1.0 * (steps["reward"] & ~steps["terminated"])
    asked = question(steps, gamma=1, return_range=(0, 1))
    assert ("index 1 has reward 1" in asked, "return_range" in asked) == (True, True)
    counted = pd.DataFrame(without(steps, "episode", "step")).value_counts().reset_index()
    with pytest.raises(drqi.InputError, match="return_range"):
        fit(counted, gamma=0.99, return_range=(0, 1))
    assert "index 0 has reward 1" in question(steps, gamma=0.5, reward_range=(0, 0.5))


@pytest.mark.parametrize("episodes", [6, 500])
def test_returns_at_the_edge_of_their_range_are_not_refused(episodes):
    steps = leaving(0, np.float32(0.1), limits=[400], episodes=episodes)
    assert fit(steps, gamma=0.9, return_range=(0, 1), reward_range=(0, 0.1)).lower_bound <= 1


@pytest.mark.parametrize("flag", ["terminated", "done"])
@pytest.mark.parametrize("task", [{"gamma": 1, "horizon": 10}, {"gamma": 0.9}])
@pytest.mark.parametrize(("length", "episodes"), [(10, 300), (1000, 4)])
def test_an_ending_on_a_fixed_step_is_a_time_limit(flag, task, length, episodes):
    steps = without(leaving(0, -1, limits=[length], episodes=episodes), "terminated")
    steps[flag] = steps.pop("truncated")
    assert "time limit" in refuted(fit(steps, **task, **COSTS))["step"]
    settled = fit(steps, {"columns": {"truncated": flag}}, **task, **COSTS)
    assert settled.lower_bound == pytest.approx(-10)


@pytest.mark.parametrize("n_states", [1, 60, 400])
def test_sorted_rows(n_states):
    rng = np.random.default_rng(0)
    states = rng.integers(n_states, size=3000)
    steps = one_step(np.sort(rng.random(3000)), state=states, next_state=states)
    assert "sorted" in refuted(fit(steps, gamma=0, **GAINS))["drift"]
    assert fit(steps, gamma=0, sampling="independent", seed=0, **GAINS).lower_bound < 0.5


def falling():
    return one_step(np.random.default_rng(0).random(3000) < np.repeat([0.9, 0.1], [2100, 900]))


@pytest.mark.parametrize(
    "method", [*({"method": name} for name in BOUNDED), {"method": "lm-drqi", "features": [[[1]]]}]
)
def test_a_falling_mean_withholds_every_bound_and_keeps_the_policy(method):
    with pytest.warns(UserWarning, match="drift refuted"):
        found = fit(falling(), gamma=0, **method, **GAINS)
    assert "drift" in refuted(found)
    assert found.policy[0] == 0
    overruled = fit(falling(), gamma=0, assume=["drift"], **method, **GAINS)
    assert overruled.lower_bound is not None
    assert any("contradicts this, and drift" in note for note in overruled.assumptions)


def test_the_commands_write_their_files_and_exit_with_one(cli, tmp_path):
    pd.DataFrame(falling()).to_csv(log := tmp_path / "log.csv", index=False)
    task = ("--gamma", 0, "--reward-range", 0, 1)
    status, out, err = cli("fit", log, *task, "-o", tmp_path / "out")
    assert (status, "withheld" in out, "warning: Check drift refuted" in err) == (1, True, True)
    policy = tmp_path / "out" / "policy.csv"
    status, out, _ = cli("certify", log, policy, *task, "--baseline", "logged", "--json")
    found = json.loads(out)
    assert (status, found["lower_bound"], found["verdict"]) == (1, None, None)
    assert {"id": "drift", "status": "refuted"}.items() < found["checks"][1].items()
    assert cli("certify", log, policy, *task, "--assume", "drift")[0] == 0
    status, _, err = cli("fit", log, *task, "--assume", "drfit")
    assert (status, "no check 'drfit'" in err) == (2, True)


def test_actions_that_change_in_opposite_ways():
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=6000)
    wins = rng.random(6000) < np.where(actions == (np.arange(6000) < 3000), 0.6, 0.4)
    assert "drift" in refuted(fit(one_step(wins, action=actions), gamma=0, **GAINS))


@pytest.mark.parametrize("repeat", [lambda rows: rows.repeat(2), lambda rows: np.tile(rows, 2)])
def test_rows_that_occur_twice(repeat):
    steps = coins(0, 10_000)
    assert "history" in refuted(fit(steps.iloc[repeat(np.arange(10_000))], gamma=0, **GAINS))


def football():
    """Drives with four downs to gain ten yards. Teams mostly punt on the fourth."""
    rng, rows = np.random.default_rng(0), []
    for drive in range(3000):
        line, down, needed, is_over = 20, 1, 10, False
        while not is_over:
            punts, gain = down == 4 and rng.random() < 0.9, int(rng.exponential(4.5))
            reached, scores = min(line + gain, 100), not punts and line + gain >= 100
            is_over = punts or scores or (down == 4 and gain < needed)
            rows.append((drive, line // 10, int(punts), 7 * scores, reached // 10, is_over, down))
            line, down, needed = (
                (reached, 1, 10) if gain >= needed else (reached, down + 1, needed - gain)
            )
    return table("episode state action reward next_state terminated down", rows)


def test_a_state_that_leaves_out_the_down():
    arguments = {"gamma": 1, "return_range": (0, 7)}
    assert "add it to the state" in refuted(fit(football(), **arguments))["column:down"]
    assert "history" in refuted(fit(without(football(), "down"), **arguments))


def study(is_confounded=True, size=6000):
    """The treatment adds 0.05, and being poor takes 0.4."""
    rng = np.random.default_rng(0)
    income = rng.lognormal(size=size)
    is_poor = income < 1
    treated = 1 * (rng.random(size) < np.where(is_poor & is_confounded, 0.8, 0.2))
    steps = one_step(rng.random(size) < 0.7 + 0.05 * treated - 0.4 * is_poor, action=treated)
    towns = [f"town {7 * int(rank) % 101}" for rank in stats.rankdata(income) * 100 // size]
    return pd.DataFrame(steps | {"income": income, "poor": is_poor, "town": towns})


@pytest.mark.parametrize("name", ["income", "poor", "town"])
@pytest.mark.parametrize("sampling", ["adaptive", "independent"])
def test_a_confounder_is_named(name, sampling):
    others = [other for other in ("income", "poor", "town") if other != name]
    arguments = {"gamma": 0, "baseline": {0: 1}, "sampling": sampling} | GAINS
    found = drqi.certify(drqi.read_log(study().drop(columns=others)), {0: 0}, **arguments)
    assert (list(refuted(found)), found.verdict) == ([f"column:{name}"], None)
    trial = drqi.certify(drqi.read_log(study(False).drop(columns=others)), {0: 0}, **arguments)
    assert trial.verdict == "not shown"
    assert "drawn afresh" in trial.checks[-2 if trial.checks[-1].id == "behaviour" else -1].message


def test_a_confounder_in_a_table_of_counts():
    counted = study().drop(columns=["income", "town"]).value_counts().reset_index()
    found = fit(counted, {"columns": {"count": "count"}}, gamma=0, **GAINS)
    assert list(refuted(found)) == ["column:poor"]


def test_a_column_that_persists():
    rng, steps = np.random.default_rng(0), leaving(0, 0, limits=[10], episodes=600)
    steps["kind"] = rng.choice(["a", "b"], 600).repeat(10)
    steps["reward"] = rng.random(6000) < np.where(steps["kind"] == "a", 0.7, 0.3)
    assert "persists" in refuted(fit(steps, gamma=0.9, **GAINS))["column:kind"]


@pytest.mark.parametrize("is_linear", [False, True])
def test_residuals_are_pooled_over_states(is_linear):
    rng = np.random.default_rng(0)
    states = rng.integers(100_000, size=30_000)
    x = states / 99_999
    paid = rng.random(30_000) < x if is_linear else (x > 0.2) & (x < 0.8)
    log = drqi.Log(states, 0 * states, paid, states, terminated=np.ones(30_000))
    x = np.linspace(0, 1, 100_000)[:, None]
    features = np.stack((1 - x, x), axis=-1)
    found = drqi.fit(log, gamma=0.5, method="lm-drqi", features=features, start=0, **GAINS)
    assert found.lower_bound == 0 if is_linear else list(refuted(found)) == ["linearity"]


def test_a_random_split_draws_its_seed_and_records_it():
    log = drqi.Log([0, 0], [0, 0], [1, 0], [0, 0], terminated=[1, 1], counts=[500, 100])
    arguments = {"gamma": 0, "sampling": "independent"} | GAINS
    first, second = drqi.fit(log, **arguments), drqi.fit(log, **arguments)
    assert first.settings["seed"] != second.settings["seed"]
    assert drqi.fit(log, seed=first.settings["seed"], **arguments).lower_bound == first.lower_bound
    assert drqi.certify(log, first.policy, **arguments).settings["seed"] == first.settings["seed"]
    assert drqi.fit(log, gamma=0, **GAINS).settings["seed"] is None


def test_rewards_that_storage_rounded():
    log = drqi.read_log(one_step(np.full(200, 0.7, np.float32)))
    declared = {"reward_range": (0.7, 1), "allowed": {1: []}, "start": {0: 0.1, 1: 0.9}}
    assert drqi.fit(log, gamma=0.9, **declared).lower_bound <= 0.07 + 1e-12
    lake = drqi.sample(
        "FrozenLake-v1",
        30_000,
        policy=drqi.solve(drqi.from_gymnasium("FrozenLake-v1", 0.99)).policy,
    )
    bounds = [
        drqi.fit(
            drqi.Log(
                lake.states,
                lake.actions,
                paid,
                lake.next_states,
                terminated=lake.terminated,
                episodes=lake.episodes,
            ),
            gamma=0.99,
            reward_range=(-0.001, 1),
        ).lower_bound
        for paid in (lake.rewards - 0.001, (lake.rewards - 0.001).astype(np.float32))
    ]
    assert bounds[1] == pytest.approx(bounds[0], abs=1e-5)


def test_trajectories_are_not_taken_for_independent_rows():
    log = drqi.sample("FrozenLake-v1", 5000)
    with pytest.warns(UserWarning, match="not independent"):
        found = drqi.fit(log, gamma=0.9, method="tv", sampling="independent", **GAINS)
    assert found.settings["sampling"] == "adaptive"


def test_every_warning_is_raised_at_the_caller():
    with pytest.warns(UserWarning, match="only the floor") as caught:
        found = drqi.fit(drqi.Log([0], [0], [0.0], [0]), gamma=0.9, **GAINS)
    assert [(str(w.message), w.filename) for w in caught] == [(found.warnings[0], __file__)]
