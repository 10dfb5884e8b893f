"""Bounds that must be tight enough to decide with, and what is said of those that are not."""

import numpy as np
import pytest
from scipy.sparse.linalg import splu
from tests.learn import traps

import drqi
from drqi.confidence import bets
from drqi.simulate.sound import SoundLog
from drqi.simulate.worlds import paper_behaviour


@pytest.fixture(scope="module")
def lake():
    mdp = drqi.from_gymnasium("FrozenLake-v1", gamma=0.99)
    best = np.asarray(drqi.solve(mdp).policy)

    def sample(rows, seed=0):
        return drqi.sample(mdp, rows, policy=paper_behaviour(mdp, best), seed=seed, max_steps=100)

    return mdp, best, sample


def trial(treated_wins):
    arms, wins = np.repeat([1, 0], [21_307, 21_387]), np.zeros(42_694)
    wins[:treated_wins] = wins[21_307 : 21_307 + 189] = 1
    order = np.random.default_rng(0).permutation(len(arms))
    return traps.bandit([0, 0], arms[order], wins[order]).log


@pytest.mark.parametrize(("wins", "verdict"), [(267, "better"), (215, "not shown")])
def test_a_randomised_trial_is_settled_at_z_3_7_and_not_at_1_3(wins, verdict):
    given = {"baseline": [0], "learned_here": False, "gamma": 0, "reward_range": (0, 1)}
    found = drqi.certify(trial(wins), [1], **given)
    assert found.verdict == verdict
    assert found.lower_bound - found.baseline_upper_bound < min(found.gain_lower_bound, 0)
    assert found.gain_lower_bound < wins / 21_307 - 189 / 21_387


def test_one_changed_state_is_shown_to_gain(lake):
    mdp, best, sample = lake
    worse = np.where(np.arange(16) == 1, 2, best)
    gain = drqi.evaluate(mdp, best).start_value - drqi.evaluate(mdp, worse).start_value
    given = {"baseline": worse, "learned_here": False, "gamma": 0.99, "return_range": (0, 1)}
    assert 0.015 < drqi.certify(sample(100_000), best, **given).gain_lower_bound < gain < 0.051


def with_a_horizon(lake, seed):
    _, best, sample = lake
    given = {"horizon": 50, "learned_here": False, "gamma": 0.99, "reward_range": (0, 1)}
    return drqi.certify(sample(10_000, seed), best, **given)


def test_with_a_horizon_the_joint_bound_is_several_times_the_pairwise_one(lake):
    found, value = with_a_horizon(lake, 0), drqi.evaluate(*lake[:2], horizon=50).start_value
    assert 4 * found.lower_values[0][0] < found.lower_bound < value


@pytest.mark.deep
def test_with_a_horizon_the_median_bound_on_a_value_of_0_417_is_0_26(lake):
    assert np.median([with_a_horizon(lake, seed).lower_bound for seed in range(21)]) > 0.26


def toll_road(rows=6000):
    """Entering costs 1, which the exit usually repays twice. No return lies outside [-1, 2]."""
    repaid = np.random.default_rng(0).random(rows // 2) < 0.8
    states, rewards = np.tile([0, 1], rows // 2), np.column_stack((-np.ones(rows // 2), 2 * repaid))
    ids = np.arange(rows) // 2
    return SoundLog(states, 0 * ids, rewards.ravel(), 1 + 0 * ids, terminated=states, episodes=ids)


def test_a_reward_below_the_floor_less_the_floor_keeps_the_joint_bound():
    """Measured from the floor, the first target is -1 + x, which has a negative part."""
    found = drqi.certify(toll_road(), [0, 0], learned_here=False, gamma=1, return_range=(-1, 2))
    pairwise = found.lower_values[0]
    assert pairwise + 0.02 < found.lower_bound < 0.6 < found.upper_bound < 0.7


def fleet(rows=12_000):
    """Buses wear, which costs a little, and are rarely renewed, which costs 10."""
    rng, mileage, table = np.random.default_rng(0), 0, []
    for row, (wear, whim) in enumerate(rng.random((rows, 2))):
        mileage *= row % 120 > 0
        renews = whim < (mileage / 70) ** 4
        reached = 0 if renews else mileage + (wear < 0.6)
        cost = 10 if renews else 0.002 * mileage
        table.append((mileage, "renew" if renews else "keep", -cost, reached, row // 120))
        mileage = reached
    *columns, buses = zip(*table, strict=True)
    return drqi.Log(*columns, episodes=buses, truncated=np.arange(rows) % 120 == 119)


def test_an_empty_bound_says_why_and_its_advice_helps():
    log, given = fleet(), {"gamma": 0.99, "reward_range": (-10, 0)}
    empty = drqi.fit(log, **given)
    (advice,) = empty.warnings
    for phrase in ("says little", "floor, -1000", "return_range", 'fallback="logged"', "rows"):
        assert phrase in advice
    deferring = drqi.fit(log, fallback="logged", **given)
    assert empty.lower_bound + 100 < deferring.lower_bound
    assert max(deferring.policy) < max(deferring.policy.deferred)
    assert drqi.fit(log, return_range=(-100, 0), **given).lower_bound > -100


def test_other_causes_of_an_empty_bound_are_named():
    given = {"gamma": 0.9, "reward_range": (0, 1)}
    short = drqi.Log([0, 1] * 4, [0] * 8, [1] * 8, [1, 0] * 4, episodes=[0] * 8)
    assert "declare the start (--start)" in drqi.fit(short, **given).warnings[-1]
    assert "learned_here=False" in drqi.certify(short, {0: {0: 0.5, 1: 0.5}}, **given).warnings[0]
    counts = drqi.Log([0], [0], [1], [0], counts=[3])
    assert "--sampling independent" in drqi.fit(counts, **given).warnings[-1]
    unpaid = drqi.Log([0], [0], [0], [0], counts=[3])
    assert "default method" in drqi.fit(unpaid, method="tv", **given).warnings[-1]


def test_a_useful_bound_draws_no_advice(lake):
    assert drqi.fit(lake[2](10_000), gamma=0.99, reward_range=(0, 1)).warnings == ()
    assert drqi.fit(toll_road(), gamma=0.9, reward_range=(-1, 2)).warnings == ()


@pytest.mark.parametrize(("ending", "gamma", "horizon"), [(0.2, 0.9, 400), (0, 1, 150)])
def test_a_long_horizon_keeps_most_of_the_value(ending, gamma, horizon):
    """Late steps that hardly matter, and a task in which one unseen ending would cost much."""
    rng, size = np.random.default_rng(0), 20_000
    states, ends = rng.integers(3, size=size + 1), rng.random(size) < ending
    log = drqi.Log(states[:-1], np.zeros(size), states[:-1] / 2, states[1:], terminated=ends)
    fit = drqi.fit(log, gamma=gamma, reward_range=(0, 1), horizon=horizon, start=1)
    truth = 0.5 * np.sum((gamma * (1 - ending)) ** np.arange(horizon))
    assert 0.9 * truth < fit.lower_bound < truth


def test_the_planners_memory_is_linear_in_the_horizon(monkeypatch):
    factors = []
    monkeypatch.setattr(bets, "splu", lambda *a, **k: factors.append(splu(*a, **k)) or factors[-1])
    states, ends = np.random.default_rng(0).integers(3, size=(2, 201))
    log = drqi.Log(states[:-1], np.zeros(200), np.ones(200), states[1:], terminated=ends[1:] == 0)
    drqi.fit(log, gamma=0.9, reward_range=(0, 1), horizon=200)
    assert 0 < max(each.nnz for each in factors) < 50 * 200
