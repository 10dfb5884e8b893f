"""Gymnasium's models, ICU-Sepsis and the built-in worlds, against known values."""

import sys

import gymnasium
import numpy as np
import pytest
from tests import environments

import drqi
from drqi.io import sepsis
from drqi.simulate import worlds


@pytest.mark.parametrize(
    ("name", "options", "value"),
    [
        ("FrozenLake-v1", {}, 0.542025932),
        ("FrozenLake-v1", {"success_rate": 1.0}, 0.99**5),
        ("FrozenLake8x8-v1", {}, 0.414640362),
        ("CliffWalking", {}, -12.247897700),
        ("CliffWalking", {"is_slippery": True}, -46.352672182),
        ("Taxi", {}, 6.327464315),
        ("Taxi", {"is_rainy": True}, 2.247629324),
    ],
)
def test_optimal_values_of_gymnasium_models(name, options, value):
    mdp = drqi.from_gymnasium(environments.make(name, **options), gamma=0.99)
    assert drqi.solve(mdp).start_value == pytest.approx(value, abs=2e-8)


def test_an_entry_of_probability_zero_is_outside_the_nominal_support():
    mdp = drqi.from_gymnasium(environments.make("FrozenLake-v1", success_rate=1.0), gamma=0.99)
    assert drqi.solve(mdp, drqi.TV(0.5, support="nominal")).start_value == pytest.approx(0.99**5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "Blackjack-v1", "no transition table"),
        (lambda: environments.make("Taxi", fickle_passenger=True), "fickle_passenger"),
        (
            lambda: gymnasium.wrappers.ClipReward(gymnasium.make("CliffWalking"), -1),
            "ClipReward",
        ),
    ],
)
def test_an_environment_that_its_table_does_not_describe_is_refused(make, message):
    with pytest.raises(drqi.InputError, match=message):
        drqi.from_gymnasium(make(), gamma=0.99)


@pytest.mark.parametrize(
    ("row", "message"),
    [([(1.0, 16, 0, False)], "leads to 16"), ([(1.0, 0)], "must list"), ([(0.9, 0, 0, 0)], "0.9")],
)
def test_a_malformed_table_is_refused(row, message):
    env = gymnasium.make("FrozenLake-v1")
    env.unwrapped.P[3][1] = row
    with pytest.raises(drqi.InputError, match=message):
        drqi.from_gymnasium(env, gamma=0.99)


def test_sepsis_has_the_published_values_and_is_read_without_an_import():
    mdp, clinicians = sepsis.load(gamma=1)
    assert "icu_sepsis" not in sys.modules
    moves = mdp.transitions
    for policy, value in ((clinicians, 0.781845), (worlds.uniform_behaviour(mdp), 0.780071)):
        states, weights = np.arange(moves.shape[0]) // 25, policy.reshape(-1, 1)
        chain = np.zeros((716, 716))
        entries = moves.multiply(weights).tocoo()
        np.add.at(chain, (states[entries.row], entries.col), entries.data)
        values = np.linalg.solve(np.eye(716) - chain, (policy * mdp.rewards).sum(axis=1))
        assert mdp.start @ values == pytest.approx(value, abs=1e-6)


def test_a_missing_sepsis_package_names_the_extra(monkeypatch):
    monkeypatch.setattr(sepsis, "find_spec", lambda name: None)
    with pytest.raises(drqi.InputError, match=r"drqi\[sepsis\]"):
        sepsis.load(gamma=1)


def test_timid_play_wins_as_often_as_the_ruin_formula_says():
    timid = dict.fromkeys(range(1, 10), 1)
    values = drqi.evaluate(worlds.gambler(0.6, goal=10), timid, horizon=500).values[0]
    assert values[1:10] == pytest.approx((1 - (2 / 3) ** np.arange(1, 10)) / (1 - (2 / 3) ** 10))


def test_the_papers_behaviour_policy():
    policy = worlds.paper_behaviour(worlds.frozenlake(0.99), [1] * 16)
    assert policy.tolist() == [[1 / 8, 5 / 8, 1 / 8, 1 / 8]] * 16


@pytest.mark.parametrize("successors", [1, 4, 9])
def test_random_models_have_distinct_successors(successors):
    rows = worlds.random_mdp(9, 2, successors, 0.9, seed=0).transitions
    assert set(np.diff(rows.indptr)) == {successors}
