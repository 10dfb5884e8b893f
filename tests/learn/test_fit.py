"""`fit` with the six balls: known answers, declared knowledge and bad input."""

import math
import pickle

import numpy as np
import pytest
from scipy import optimize, stats
from tests.learn import traps

import drqi
from drqi.core.balls import BALLS
from drqi.core.counts import Counts
from drqi.learn.bounds.joint import coarsened
from drqi.learn.methods import METHODS
from drqi.learn.ranges import Ranges
from drqi.simulate.worlds import random_mdp

UNIT = {"gamma": 0.9, "reward_range": (0, 1)}
MOVES = np.array([[[0.7, 0.2], [0.1, 0.5]], [[0.4, 0.4], [0.0, 0.9]]])
REWARDS = np.array([[0.1, -0.4], [0.9, 0.3]])


def endless_data():
    """1e14 draws of each pair, in exact proportion."""
    law = np.dstack((MOVES, 1 - MOVES.sum(axis=2)))
    states, actions, outcomes = np.indices(law.shape).reshape(3, -1)
    counts, rewards = np.round(1e14 * law.ravel()), REWARDS[states, actions]
    return drqi.Log(states, actions, rewards, outcomes % 2, terminated=outcomes == 2, counts=counts)


def by_value_iteration(gamma, steps):
    values = np.zeros(2)
    for _ in range(steps):
        values = (REWARDS + gamma * MOVES @ values).max(axis=1)
    return values


@pytest.mark.parametrize("method", [ball for ball in BALLS if ball in METHODS])
@pytest.mark.parametrize(
    "setting",
    [
        {"gamma": 0.9},
        {"gamma": 0.9, "sampling": "independent"},
        {"gamma": 0.9, "rewards": REWARDS, "support": MOVES > 0},
        {"gamma": 1, "horizon": 4},
        {"gamma": 1, "return_range": (-10, 10)},
    ],
)
def test_with_endless_data_the_bound_is_just_below_the_optimum(method, setting):
    best = by_value_iteration(setting["gamma"], setting.get("horizon", 500))[0]
    fit = drqi.fit(endless_data(), reward_range=(-1, 1), method=method, start=0, **setting)
    assert best - 1e-3 < fit.lower_bound < best


def test_total_variation_on_a_row_that_can_be_solved_on_paper():
    # Staying pays 1. Nature moves the radius to the state that pays nothing.
    log = drqi.Log([0, 0, 1], [0] * 3, [1, 1, 0], [0, 1, 1], counts=[900, 100, 1000])
    fit = drqi.fit(
        log, gamma=0.9, method="tv", rewards=[[1], [0]], start=0, sampling="independent", delta=0.1
    )
    radius = math.sqrt(2 * math.log(2 * 2 / 0.1) / 1000)
    assert fit.lower_bound == pytest.approx(1 / (1 - 0.9 * (0.9 - radius)), abs=1e-7)


def test_the_bound_of_a_coin_from_its_counts():
    log = drqi.Log([0, 0], [0, 0], [1, 0], [0, 0], terminated=[1, 1], counts=[70, 30])
    # Half of delta is for rewards, and half of that for the first pair that the log reveals.
    budget = math.log(4 / 0.05) + math.log(2) + math.log(101) / 2
    exact = optimize.brentq(
        lambda p: 100 * stats.entropy([0.7, 0.3], [p, 1 - p]) - budget, 0.1, 0.7
    )
    assert drqi.fit(log, **UNIT).lower_bound == pytest.approx(exact, abs=1e-7)


def test_more_iterations_only_raise_the_bound():
    arguments = {"gamma": 0.9, "reward_range": (-1, 1), "method": "kl", "start": 0}
    bounds = [drqi.fit(endless_data(), iterations=k, **arguments).lower_bound for k in (1, 5, 25)]
    assert (
        -10 < bounds[0] < bounds[1] < bounds[2] < drqi.fit(endless_data(), **arguments).lower_bound
    )


@pytest.fixture(scope="module")
def lake():
    mdp = drqi.from_gymnasium("FrozenLake-v1", gamma=0.99)
    best = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
    return mdp, drqi.sample(mdp, 100_000, policy=np.eye(4)[best] / 2 + 1 / 8, seed=0)


def test_frozenlake_gets_a_useful_bound(lake):
    mdp, log = lake
    fit = drqi.fit(log, gamma=0.99, reward_range=(0, 1))
    truth = drqi.evaluate(mdp, fit.policy).start_value
    assert 0.45 < fit.lower_bound < truth
    assert truth > 0.53
    assert not fit.warnings
    assert pickle.loads(pickle.dumps(fit.policy)) == fit.policy


@pytest.mark.parametrize("method", ["likelihood", "tv"])
def test_a_declared_start_tightens_the_bound(lake, method):
    arguments = {"gamma": 0.99, "reward_range": (0, 1), "method": method}
    plain = drqi.fit(lake[1], **arguments)
    assert plain.lower_bound + 1e-7 < drqi.fit(lake[1], start=0, **arguments).lower_bound < 0.542


@pytest.mark.parametrize("method", ["likelihood", "tv"])
def test_a_declared_support_tightens_the_values(method):
    mdp = random_mdp(6, 2, 2, 0.9, seed=0)
    log = drqi.sample(mdp, 20_000, max_steps=20)
    plain = drqi.fit(log, method=method, **UNIT)
    supported = drqi.fit(log, method=method, support=mdp.transitions, **UNIT)
    assert plain.values[0] + 1e-3 < supported.values[0] < drqi.solve(mdp).values[0]


@pytest.mark.parametrize("method", ["likelihood", "tv"])
def test_declaring_the_means_of_noisy_rewards_tightens_the_bound(method):
    gains = []
    for seed in range(8):  # On a single log, lucky rewards can outweigh the gain.
        world = traps.noisy_costs(np.random.default_rng(seed), method=method)
        told = drqi.fit(world.log, rewards=world.rewards, **world.arguments)
        gains.append(told.lower_bound - drqi.fit(world.log, **world.arguments).lower_bound)
    assert np.mean(gains) > 0.05


def test_the_later_rows_have_no_say_in_the_policy():
    actions = np.tile([0, 1], 512)
    earlier = np.arange(1024) < 400
    log = traps.bandit([0.5, 0.5], actions, 1.0 * (actions == earlier)).log
    fit = drqi.fit(log, assume="drift", **UNIT)
    assert (fit.policy[0], fit.lower_bound) == (1, 0)
    assert "only the floor" in fit.warnings[-1]


def test_a_known_mean_reward_can_put_a_target_below_the_range_of_returns():
    # From "a", 1 time in 100 the reward is 0 and the next state is worth -1. Otherwise the reward
    # is -2 and the next is worth 1. The mean reward plus the first of these is -2.98.
    log = drqi.Log(
        ["a", "up", "down"], [0] * 3, [-2, 1, -1], ["up", None, None],
        terminated=[0, 1, 1], counts=[10, 10**9, 10**9],
    )  # fmt: skip
    rewards = {("a", 0): -0.5, ("up", 0): 1, ("down", 0): -1}
    fit = drqi.fit(log, gamma=1, return_range=(-1, 1), rewards=rewards, start="a")
    # Ten equal draws have the chance 1/10 in the Chinese restaurant, whose weight is 1/2.
    kept = math.exp(-math.log(3 * 4 / 0.05 * 10 * 2) / 9)
    assert fit.lower_bound == pytest.approx(-0.5 + kept - (1 - kept), abs=1e-6)


def test_a_step_dependent_model_gives_a_step_dependent_policy():
    steps, actions = np.tile([0, 1], 2000), np.random.default_rng(0).integers(2, size=4000)
    log = drqi.Log([0] * 4000, actions, 1.0 * (actions == steps), [0] * 4000, truncated=steps)
    for method in ("likelihood", "interval"):
        fit = drqi.fit(
            log, gamma=1, reward_range=(0, 1), horizon=2, stationary=False, method=method
        )
        assert [rule[0] for rule in fit.policy] == [0, 1]
        assert 1.7 < fit.lower_bound < 2


def test_states_never_seen_get_the_usual_action_and_the_floor():
    log = drqi.Log(["a"] * 3, ["go", "stay", "stay"], [-1, 0, 0], ["b", "a", "a"])
    fit = drqi.fit(log, gamma=0.5, reward_range=(-1, 0), method="tv", allowed={"off": []})
    assert (fit.policy["elsewhere"], fit.values["elsewhere"]) == ("stay", -2)
    assert (fit.policy["off"], fit.values["off"]) == (None, 0)


def test_the_pair_that_lacks_data_is_named_first():
    rows = [("a", "b", 0, 5000), ("b", "c", 0, 12), ("c", None, 1, 5000)]
    states, following, rewards, counts = zip(*rows, strict=True)
    log = drqi.Log(states, ["go"] * 3, rewards, following, terminated=rewards, counts=counts)
    assert drqi.fit(log, start="a", **UNIT).shortfalls[0][:3] == ("b", "go", 12)


@pytest.mark.parametrize("method", ["tv", "interval"])
def test_a_scaled_radius_proves_nothing(method):
    fit = drqi.fit(endless_data(), gamma=0.9, reward_range=(-1, 1), method=method, radius_scale=0)
    assert fit.lower_bound is None
    assert np.asarray(fit.values) == pytest.approx(by_value_iteration(0.9, 500), abs=1e-4)


def test_coarse_rewards_keep_the_mean_and_lower_a_concave_sum():
    rng, zeros = np.random.default_rng(0), np.zeros(500, int)
    entries = (rng.integers(2, size=500), zeros, rng.integers(-1, 2, 500), rng.uniform(1, 2, 500))
    fine = Counts(range(2), range(1), *entries, zeros + 3).merged()
    coarse = coarsened(fine, 60)
    assert len(coarse.counts) <= 60

    def sums(counted, function):
        return np.bincount(
            3 * counted.states + counted.next_states + 1, counted.counts * function(counted.rewards)
        )

    for linear in (np.ones_like, np.positive):
        assert sums(coarse, linear) == pytest.approx(sums(fine, linear))
    assert (sums(coarse, np.log) < sums(fine, np.log)).all()
    assert sums(coarse, np.log) == pytest.approx(sums(fine, np.log), rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "floor", "ceiling"),
    [
        ((0.9, None, (0, 1), None), 0, 10),
        ((0.9, None, (1, 2), None), 1, 20),
        ((0.9, None, (-2, -1), None), -20, -1),
        ((1, 3, (-1, 2), None), -3, 6),
        ((0.9, None, (-1, 1), (-2, 50)), -2, 10),
        ((1, None, None, (0, 1)), 0, 1),
    ],
)
def test_floor_and_ceiling(arguments, floor, ceiling):
    ranges = Ranges.of(*arguments)
    assert (ranges.floor(), ranges.ceiling()) == pytest.approx((floor, ceiling))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gamma": 1.5}, "gamma"),
        ({"gamma": 1}, "return_range"),
        ({"reward_range": None}, "range of the rewards"),
        ({"reward_range": (1, 0)}, "lowest, highest"),
        ({"reward_range": (0, 1)}, "reward -0.4 for state 0, action 1"),
        ({"delta": 0}, "delta"),
        ({"delta": math.nan}, "delta"),
        ({"method": "magic"}, "one of"),
        ({"method": ["kl"]}, "one of"),
        ({"stationary": "no"}, "True or False"),
        ({"allowed": {0: 0}}, "a list of labels"),
        ({"states": 2.0}, "whole number"),
        ({"states": 10**11}, "states are declared, and the limit"),
        ({"sigma": 0.1}, "does not apply"),
        ({"method": "tv", "radius_scale": -1}, "negative"),
        ({"start": 7}, "unknown start state"),
        ({"support": np.broadcast_to([1, 0], (2, 2, 2))}, "outside the declared support"),
        ({"rewards": {(0, 0): 0}}, "no reward is given"),
        ({"states": 1, "actions": 2}, "unknown state"),
    ],
)
def test_bad_input_names_its_cause(change, cause):
    with pytest.raises(drqi.InputError, match=cause):
        drqi.fit(endless_data(), **{"gamma": 0.9, "reward_range": (-1, 1)} | change)


@pytest.mark.parametrize(
    ("declared", "phrase"),
    [
        ({"rewards": [[0.5]]}, "rewards are as declared"),
        ({"support": [[[1]]]}, "only to its declared next states"),
        ({"start": 0}, "start as declared"),
        ({"sampling": "independent"}, "did not depend on any outcome"),
        ({"return_range": (0, 2)}, "return-to-go lies in [0, 2]"),
    ],
)
def test_each_declaration_is_listed_among_the_assumptions(declared, phrase):
    log = drqi.Log([0] * 50, [0] * 50, [0.5] * 50, [0] * 50, terminated=[1] * 50)
    for given in ({}, declared):
        fit = drqi.fit(log, gamma=0.5, reward_range=(0, 1), **given)
        assert any(phrase in note for note in fit.assumptions) == bool(given)
        assert not any("No transition ends" in note for note in fit.assumptions)
        assert not fit.warnings


def test_a_sorted_table_gets_only_the_floor_and_a_hint():
    states = np.arange(4).repeat(50)
    reached = np.random.default_rng(0).integers(4, size=200)
    fit = drqi.fit(
        drqi.Log(states, 0 * states, 0 * states, reached), gamma=0.5, reward_range=(-1, 0)
    )
    assert fit.lower_bound == -2
    assert "only the floor" in fit.warnings[0]
    assert "sorted" in fit.warnings[0]


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"support": {(0, 0): [1], (1, 0): [0]}}, "from state 0 to 0"),
        ({"rewards": [[0.5], [2]]}, "known reward lies outside"),
        ({"rewards": [[-1], [0.5]]}, "known reward lies outside"),
        ({"horizon": 2, "stationary": False}, "step 2, past the horizon"),
        ({"delta": 1.5}, "delta"),
        ({"tol": 0}, "tol must be positive"),
        ({"horizon": 2, "return_range": (0, 0.9)}, "index 1"),
    ],
)
def test_a_declaration_that_the_log_contradicts_is_refused(declared, cause):
    log = drqi.Log([0, 0, 1], [0] * 3, [0.5] * 3, [0, 1, 0], steps=[0, 1, 2])
    assert drqi.fit(log, gamma=1, horizon=2, return_range=(0, 1), tol=0.5).lower_bound is not None
    with pytest.raises(drqi.InputError, match=cause):
        drqi.fit(log, **{"gamma": 0.9, "reward_range": (0, 1)} | declared)


@pytest.mark.parametrize(
    ("returns", "rewards"), [((1, 2), (0, 2)), ((-4, -2), (-4, 0)), ((-2, 4), (-4, 5))]
)
def test_a_range_of_returns_implies_one_of_rewards(returns, rewards):
    """A reward is a return less half of the next one, which is 0 after an ending."""
    ranges = Ranges.of(0.5, None, None, returns)
    assert (ranges.reward, ranges.negated().returns) == (rewards, (-returns[1], -returns[0]))


def test_rows_that_do_not_link_up_can_still_refute_the_range_of_returns():
    log = drqi.Log([0, 1], [0, 0], [1, 0], [0, 1], counts=[10**5] * 2)
    with pytest.raises(drqi.InputError, match=r"worth at least 1\.9"):
        drqi.fit(log, gamma=0.5, reward_range=(0, 1), return_range=(0, 1.5))
