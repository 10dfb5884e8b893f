"""When a method gives a lower bound, and whether that bound stays below the truth."""

import numpy as np
import pytest
from scipy import stats
from tests.learn.methods.logs import DEFAULTS, endless, log_of, values, world

import drqi
from drqi.confidence import penalties

DELTA, TRIALS = 0.05, 40
# Failing this often has probability under 0.001 for a method that keeps its promise.
TOO_OFTEN = stats.binom.isf(0.001, TRIALS, DELTA) + 1
BY_STEP = {"horizon": 3, "stationary": False}
PROVED = {
    "split": ("hoeffding", {"method": "vi-lcb"}),
    "unsplit": ("hoeffding", {"method": "vi-lcb", "split": False}),
    "hoeffding by step": ("hoeffding", {"method": "vi-lcb", **BY_STEP}),
    "bernstein": ("bernstein", {"method": "vi-lcb-bernstein"}),
    "bernstein by step": ("episodic_bernstein", {"method": "vi-lcb-bernstein", **BY_STEP}),
}


def overestimates(options, draws=10**10):
    """How often the claim from state 0 exceeds the truth, among many equally good actions."""
    transitions, rewards = np.full((2, 12, 2), 0.5), np.repeat([[0.0], [1.0]], 12, axis=1)
    horizon = options.get("horizon")
    truth = drqi.solve(drqi.MDP(transitions, rewards, 0.5), horizon=horizon, tol=1e-12).values.flat[
        0
    ]
    rng, claims = np.random.default_rng(0), []
    for seed in range(TRIALS):
        counts = rng.multinomial(
            np.full((horizon, 2, 12) if horizon else (2, 12), draws), [0.5] * 2
        )
        known = {"rewards": rewards, "start": 0, "sampling": "independent", "seed": seed}
        result = drqi.fit(log_of(counts, rewards), gamma=0.5, delta=DELTA, **known, **options)
        assert (result.lower_bound is None) == ("sigma" in options)
        claims.append(values(result).flat[0] if "sigma" in options else result.lower_bound)
    assert min(claims) > 0.8 * truth, "a claim near the floor would pass for nothing"
    return sum(claim > truth for claim in claims)


@pytest.mark.parametrize("name", PROVED)
@pytest.mark.deep(but_one_in=3)
def test_the_bound_stays_below_the_truth(name):
    assert overestimates(PROVED[name][1]) < TOO_OFTEN


@pytest.mark.parametrize("name", PROVED)
@pytest.mark.deep(but_one_in=3)
def test_a_penalty_that_is_too_small_fails_the_same_check(monkeypatch, name):
    function, options = PROVED[name]
    published = getattr(penalties, function)
    monkeypatch.setattr(penalties, function, lambda *a, **k: 1e-4 * published(*a, **k))
    assert overestimates(options) >= TOO_OFTEN


@pytest.mark.parametrize(("method", "holds"), [("drvi-lcb", True), ("drvi", False)])
def test_only_the_penalty_keeps_drvi_below_the_robust_value(method, holds):
    transitions, rewards = np.full((2, 12, 2), 0.5), np.repeat([[0.0], [1.0]], 12, axis=1)
    truth = drqi.solve(drqi.MDP(transitions, rewards, 0.8), drqi.KL(0.1)).values[0]
    rng, claims = np.random.default_rng(0), []
    for _ in range(TRIALS):
        data = log_of(rng.multinomial(10**8, transitions), rewards)
        claims.append(drqi.fit(data, method=method, sigma=0.1, **DEFAULTS).values[0])
    assert min(claims) > 0.5 * truth
    assert (sum(claim > truth for claim in claims) < TOO_OFTEN) == holds


def fitted(**options):
    transitions, rewards = world(0)
    known = {"rewards": rewards, "sampling": "independent", "start": 0}
    data = log_of(endless(np.array([transitions] * 3)), rewards)
    return drqi.fit(data, **DEFAULTS | known | options)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "vi-lcb", "penalty_constant": 2000},
        {"method": "vi-lcb", "sampling": "adaptive", "rewards": None},
        {"method": "vi-lcb", "sampling": "adaptive", "split": False, "reward_range": (-1, 1)},
        {"method": "vi-lcb-bernstein", "penalty_constant": 144, "reward_range": (0, 3)},
        {"method": "vi-lcb-bernstein", "rewards": None, "reward_range": (-1, 1), **BY_STEP},
    ],
    ids=str,
)
def test_a_proved_bound_is_the_value_of_the_start(options):
    result = fitted(**options)
    assert result.lower_bound == values(result).flat[0] > 1


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"method": "evi"}, "taken for the truth"),
        ({"method": "clone"}, "copies the log"),
        ({"method": "drvi", "sigma": 0.1}, "error of the log's frequencies"),
        ({"method": "drvi-lcb", "sigma": 0.1}, "No penalty constant has been published"),
        ({"method": "vi-lcb", "penalty_constant": 3000}, "not the published one"),
        ({"method": "vi-lcb-bernstein", "penalty_constant": 16}, "not the published one"),
        ({"method": "vi-lcb-bernstein", "sampling": "adaptive"}, "drawn independently"),
        ({"method": "vi-lcb-bernstein", "rewards": None}, "rewards are not declared"),
        ({"method": "vi-lcb-bernstein", "reward_range": (-1, 1)}, "does not begin at 0"),
        ({"method": "vi-lcb-bernstein", "return_range": (0, 5)}, "range of returns"),
        ({"method": "vi-lcb-bernstein", "gamma": 0.4}, "below 1/2"),
        ({"method": "vi-lcb-bernstein", "iterations": 3}, "stopped early"),
        ({"method": "vi-lcb-bernstein", "horizon": 3}, "reuses the same rows"),
    ],
    ids=str,
)
def test_no_bound_without_a_proof(options, reason):
    result = fitted(**options)
    assert result.lower_bound is None
    assert any(reason in sentence for sentence in result.assumptions)


@pytest.mark.parametrize(("sampling", "proved"), [("independent", True), ("adaptive", False)])
def test_with_very_many_states_only_independent_folds_give_a_bound(sampling, proved):
    data = drqi.Log([0, 1], [0, 0], [0, 1], [1, 0], state_space=40_000, action_space=1)
    result = drqi.fit(data, method="vi-lcb", sampling=sampling, **DEFAULTS)
    assert (result.lower_bound is not None) == proved


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "drvi"}, "need sigma"),
        ({"method": "drvi-lcb", "sigma": 0}, "sigma must be positive"),
        ({"method": "vi-lcb", "split": True, "horizon": 3}, "leave out split"),
        ({"method": "vi-lcb", "gamma": 1, "return_range": (0, 9)}, "needs a horizon"),
        ({"method": "vi-lcb-bernstein", "gamma": 1, "return_range": (0, 9)}, "needs a horizon"),
    ],
    ids=str,
)
def test_refusals(options, message):
    with pytest.raises(drqi.InputError, match=message):
        fitted(**options)
