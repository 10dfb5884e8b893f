"""LM-DRQI through `fit` and `drqi fit`."""

import json
import pickle

import numpy as np
import pytest
from scipy import stats

import drqi
from drqi.confidence import linear as confidence
from drqi.core.linear import FORMS, LinearMDP
from drqi.io.declared import read_features
from drqi.io.logs import write_log
from drqi.learn.methods import linear_features
from drqi.simulate.linear import random_linear_mdp, sample_linear, true_values

MODEL = random_linear_mdp(12, 3, 4, 0.8, seed=5)
LOG = sample_linear(MODEL, 20_000)
BOTH_FORMS = pytest.mark.parametrize("form", FORMS)


def fit(log=LOG, **changes):
    settings = {"gamma": 0.8, "reward_range": (0, 1), "features": MODEL.features}
    return drqi.fit(log, method="lm-drqi", **settings | changes)


def relabelled(log, name=lambda state: state):
    """The same rows without declared spaces."""
    states, next_states = ([name(s) for s in column] for column in (log.states, log.next_states))
    return drqi.Log(states, log.actions, log.rewards, next_states)


def ending_mdp(model, low, high, ending):
    """Feature 0 ends the episode with that chance, and each reward is `low` or `high`."""
    going = model.measures * np.r_[1 - ending, np.ones(model.dimension - 1)][:, None]
    moves = np.concatenate((model.features @ going, ending * model.features[..., :1]), axis=-1)
    chance = (model.features @ model.theta)[..., None]
    joint = np.stack((moves * (1 - chance), moves * chance), axis=-1)
    states, actions, targets, is_high = np.nonzero(joint)
    return drqi.MDP._from_outcomes(
        model.n_states,
        model.n_actions,
        states=states,
        actions=actions,
        next_states=targets % model.n_states,
        probabilities=joint[joint > 0],
        rewards=np.where(is_high, high, low),
        terminated=targets == model.n_states,
        gamma=model.gamma,
    )


def infinite_log(mdp):
    table = mdp.outcomes
    pairs = np.repeat(np.arange(table.n_rows), np.diff(table.indptr))
    return drqi.Log(
        *np.divmod(pairs, mdp.n_actions),
        table.rewards,
        table.columns,
        terminated=table.ends,
        counts=np.round(table.weights * 1e13),
        state_space=mdp.n_states,
        action_space=mdp.n_actions,
    )


@BOTH_FORMS
@pytest.mark.parametrize("theta", [MODEL.theta, None], ids=["known", "unknown"])
def test_the_back_ends_agree(form, theta):
    fast, reference = (
        fit(form=form, theta=theta, iterations=8, backend=name) for name in ("fast", "reference")
    )
    assert dict(fast.policy) == dict(reference.policy)
    assert np.asarray(fast.values) == pytest.approx(np.asarray(reference.values), abs=1e-9)
    assert fast.lower_bound > 0


@BOTH_FORMS
@pytest.mark.parametrize(("low", "high", "ending"), [(0, 1, 0), (0, 1, 0.5), (-3, -1, 0.5)])
@pytest.mark.parametrize("is_known", [True, False])
def test_infinite_data_gives_the_optimum(form, low, high, ending, is_known):
    mdp = ending_mdp(MODEL, low, high, ending)
    best, theta = drqi.solve(mdp), low + (high - low) * MODEL.theta if is_known else None
    found = fit(
        infinite_log(mdp), form=form, theta=theta, reward_range=(low, high), start=mdp.start
    )
    assert np.asarray(found.policy).tolist() == best.policy.tolist()
    assert best.start_value - 0.005 < found.lower_bound <= best.start_value


def test_the_optimum_is_not_the_best_immediate_reward():
    myopic = (MODEL.features @ MODEL.theta).argmax(axis=1)
    assert (true_values(MODEL) - true_values(MODEL, myopic)).mean() > 0.005


@BOTH_FORMS
@pytest.mark.parametrize("mode", ["independent", "trajectories"])
@pytest.mark.deep(but_one_in=3)
def test_the_bound_holds_at_its_rate_and_fails_with_shrunk_radii(form, mode, monkeypatch):
    model = random_linear_mdp(4, 2, 2, 0.5, seed=3)
    mdp, delta, runs = ending_mdp(model, -1, 2, 0.3), 0.1, 25
    logs = [drqi.sample(mdp, 2000, mode=mode, seed=seed) for seed in range(runs)]
    settings = {"gamma": 0.5, "reward_range": (-1, 2), "features": model.features, "delta": delta}
    settings["sampling"] = "independent" if mode == "independent" else "adaptive"

    def chance_of_so_many_failures():
        failures = 0
        for log in logs:
            found = fit(log, form=form, iterations=15, **settings)
            truth = drqi.evaluate(mdp, found.policy)
            assert found.lower_bound is None or found.lower_bound > -2
            failures += bool(
                (np.asarray(found.values) > truth.values).any()
                or (found.lower_bound or -np.inf) > truth.start_value
            )
        return stats.binomtest(failures, runs, delta, alternative="greater").pvalue

    assert chance_of_so_many_failures() > 0.01
    noise = confidence._noise
    monkeypatch.setattr(confidence, "_noise", lambda *given: noise(*given) / 1000)
    assert chance_of_so_many_failures() < 0.01


@BOTH_FORMS
def test_every_iterate_is_a_bound_and_they_rise(form):
    fits = [fit(form=form, theta=MODEL.theta, iterations=k) for k in (1, 2, 5, None)]
    for found in fits:
        assert (np.asarray(found.values) <= true_values(MODEL, found.policy)).all()
    assert (np.diff([np.asarray(found.values) for found in fits], axis=0) > 0).all()


@BOTH_FORMS
def test_an_array_a_mapping_and_a_function_agree(form):
    mapping = {pair: MODEL.features[pair] for pair in np.ndindex(12, 3)}
    buffer = np.empty(4)

    def reusing_one_buffer(state, action):
        buffer[:] = MODEL.features[state, action]
        return buffer

    expected = fit(form=form).lower_bound
    for features in (mapping, reusing_one_buffer, MODEL.features.tolist()):
        assert fit(form=form, features=features).lower_bound == pytest.approx(expected, abs=1e-12)
    assert fit(relabelled(LOG), form=form).lower_bound == pytest.approx(expected, abs=1e-12)


def test_form_b_answers_for_states_that_were_never_logged():
    model = random_linear_mdp(20_000, 3, 3, 0.5, seed=0)
    log = relabelled(sample_linear(model, 5000), lambda state: ("cell", int(state)))
    logged = {state for _, state in log.state_space}
    start = min(set(range(20_000)) - logged)
    found = fit(
        log,
        gamma=0.5,
        features=lambda state, action: model.features[state[1], action],
        theta=model.theta,
        start=("cell", start),
    )
    assert len(found.policy) == len(logged) + 1
    policy = [found.policy["cell", state] for state in range(0, 20_000, 40)]
    greedy = (model.features @ found.policy.weights).argmax(axis=1)
    assert policy == greedy[::40].tolist()
    truth = true_values(model, greedy)
    values = np.array([found.values["cell", state] for state in range(0, 20_000, 40)])
    assert (values > (model.features[::40] @ model.theta).max(axis=1)).all()
    assert (values <= truth[::40]).all()
    assert found.lower_bound == found.values["cell", start] <= truth[start]


def test_an_estimated_start_costs_nothing_per_state():
    model = random_linear_mdp(20_000, 2, 2, 0.5, seed=1)
    log = sample_linear(model, 10_000, mode="trajectories", max_steps=2)
    settings = {"gamma": 0.5, "features": model.features, "theta": model.theta}
    found, declared = fit(log, **settings), fit(log, start=model.start, **settings)
    assert declared.lower_bound - 0.15 < found.lower_bound < declared.lower_bound


def test_compact_storage_is_paid_for(monkeypatch):
    settings = {"features": lambda s, a: MODEL.features[s, a], "theta": MODEL.theta}
    exact = fit(**settings).lower_bound
    monkeypatch.setattr(linear_features, "_COMPACT_FROM", 0)
    assert exact - 1e-4 < fit(**settings).lower_bound < exact - 1e-6


def test_a_state_without_actions_counts_although_it_was_never_logged():
    log = drqi.Log(["on"] * 50, [0] * 50, [1.0] * 50, ["on"] * 50)
    settings = {"features": lambda state, action: [1], "theta": [1], "start": "on"}
    assert fit(log, **settings).lower_bound == pytest.approx(5)
    found = fit(log, states=["on", "off"], allowed={"off": []}, **settings)
    assert found.lower_bound < 4
    assert found.policy["off"] is None


def test_only_allowed_actions_are_chosen():
    allowed = np.ones((12, 3), dtype=bool)
    allowed[np.arange(12), np.asarray(fit().policy)] = False
    features = MODEL.features * allowed[..., None]
    assert allowed[np.arange(12), np.asarray(fit(allowed=allowed, features=features).policy)].all()


def test_a_log_of_forbidden_or_final_rows_only_gives_the_floor():
    settings = {"features": lambda state, action: np.eye(2)[action], "actions": 2}
    final = drqi.Log([0], [0], [1.0], [None], terminated=[True])
    assert fit(final, **settings).lower_bound == 0
    assert fit(drqi.Log([0], [0], [1.0], [0]), allowed={0: [1]}, **settings).lower_bound == 0


def test_a_mapping_gives_a_policy_for_all_that_it_lists():
    features = {(s, a): np.eye(2)[(s == "new") ^ a] for s in ("old", "new") for a in (0, 1)}
    found = fit(drqi.Log(["old"], [0], [0.0], ["old"]), features=features, theta=[0, 1])
    policy = pickle.loads(pickle.dumps(found.policy))
    assert dict(policy) == {"old": 1, "new": 0}
    assert policy["unknown"] is None
    assert policy.origin.data_hash == found.data_hash


def test_ties_go_to_the_action_logged_most_often():
    log = drqi.Log([0, 0, 0], [0, 1, 1], [0.0] * 3, [0, 0, 0])
    for ties, expected in (("logged", 1), ("lowest", 0)):
        policy = fit(log, features=lambda s, a: [0.3 + a / 7, 0.7 - a / 7], ties=ties).policy
        assert policy[0] == policy["elsewhere"] == expected


@BOTH_FORMS
def test_a_scaled_radius_proves_nothing(form):
    scaled = fit(form=form, radius_scale=0.1)
    assert scaled.lower_bound is None
    assert "scaled" in scaled.assumptions[0]
    assert (np.asarray(scaled.values) > np.asarray(fit(form=form).values)).all()


def test_a_log_that_contradicts_the_features_gets_no_bound():
    # One feature for two absorbing states would credit the poor one with half the rich one's value.
    log = drqi.Log([0, 1], [0, 0], [0.0, 1.0], [0, 1], counts=[10_000, 10_000])
    found = fit(log, features=lambda state, action: [1], start=0)
    assert found.values[0] > 1
    assert found.lower_bound is None
    assert [check.id for check in found.checks if check.status == "refuted"] == ["linearity"]


def test_an_empty_set_is_widened_and_reported():
    log = drqi.Log(
        [0, 1], [0, 0], [0.0, 0.0], [2, 0], counts=[10_000] * 2, state_space=3, action_space=1
    )
    found = fit(log, features=[[[1, 0]], [[0.5, 0.5]], [[0, 1]]], theta=[1, 0], form="A")
    assert found.lower_bound is None
    assert "feature 1, so that radius was raised" in found.assumptions[0]


def edited(vector):
    features = MODEL.features.copy()
    features[5, 2] = vector
    return features


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": None}, "needs features"),
        ({"features": edited([0.5, 0.4, 0, 0])}, "state 5, action 2 sum to 0.9.*mixes"),
        ({"features": edited([1.5, -0.5, 0, 0])}, "state 5, action 2 hold -0.5"),
        ({"features": edited(np.nan)}, r"nan at index \[5, 2"),
        ({"features": lambda s, a: [np.nan if s == 5 else 1]}, "state 5, action 0 hold nan"),
        ({"features": lambda s, a: [1, 0, 0][: 2 + a]}, "action 1 must be 2 numbers"),
        ({"features": MODEL.features[:-1]}, r"shape \(12, 3, d\)"),
        ({"features": {(0, 0): [1.0]}}, "no features are given for state 0, action 1"),
        ({"features": {0: [1.0]}}, "pairs as its keys"),
        ({"theta": [1, 0]}, "each of 4 features"),
        ({"theta": [2, 2, 2, 2]}, "reward 2, outside"),
        ({"form": "C"}, "form must be one of A, B"),
        ({"horizon": 5}, "no horizon"),
        ({"rewards": np.zeros((12, 3))}, "as theta"),
        ({"log": relabelled(LOG), "features": lambda s, a: [1], "form": "A"}, "declare the states"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(drqi.InputError, match=message):
        fit(**changes)


def test_the_command_reads_features_from_a_file(cli, tmp_path):
    short = sample_linear(MODEL, 3000)
    write_log(short, tmp_path / "log.csv")
    rows = [f"{s};{a};" + ";".join(map(str, MODEL.features[s, a])) for s, a in np.ndindex(12, 3)]
    text = "\r\n".join(["\ufeffState;Action;w;x;y;z", *reversed(rows)]).replace(".", ",")
    (tmp_path / "phi.csv").write_text(text, encoding="utf-8", newline="")
    arguments = ["--gamma", 0.8, "--reward-range", 0, 1, "--states", 12, "--actions", 3, "--json"]
    linear = ["--method", "lm-drqi", "--features", tmp_path / "phi.csv", "--form", "A"]
    linear += ["--theta", ",".join(map(str, MODEL.theta)), "-o", tmp_path / "out"]
    status, out, err = cli("fit", tmp_path / "log.csv", *arguments, *linear)
    assert status == 0, err
    expected = fit(short, form="A", theta=MODEL.theta)
    assert json.loads(out)["lower_bound"] == pytest.approx(expected.lower_bound)
    assert json.loads(out)["policy"] == expected.document()["policy"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action\n0,0\n", "a column for each feature"),
        ("state,action,x,y\n0,0,1,0\n0,0,0,1\n", "listed again"),
        ("state,action,x,y\n0,0,1,high\n", "high"),
    ],
)
def test_a_bad_feature_file_names_its_cause(tmp_path, text, message):
    (tmp_path / "phi.csv").write_text(text)
    with pytest.raises(drqi.InputError, match=message):
        read_features(tmp_path / "phi.csv")


def test_exact_values_match_the_tabular_solver():
    mdp, policy = MODEL.tabular(), np.full((12, 3), 1 / 3)
    assert true_values(MODEL) == pytest.approx(drqi.solve(mdp).values, abs=1e-8)
    assert true_values(MODEL, policy) == pytest.approx(drqi.evaluate(mdp, policy).values, abs=1e-8)
    with pytest.raises(drqi.InputError, match="measure 0 sums to 2"):
        LinearMDP(MODEL.features, 2 * MODEL.measures, MODEL.theta, 0.8)
