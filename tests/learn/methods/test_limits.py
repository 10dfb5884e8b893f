"""What each method must reduce to. The expected values come from `solve` on an explicit model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.learn.methods.logs import DEFAULTS, actions, endless, log_of, patchy, values, world

import drqi
from drqi.simulate.worlds import gambler

NOMINAL = [
    {"method": "evi"},
    {"method": "vi-lcb", "split": False, "penalty_constant": 0},
    {"method": "vi-lcb-bernstein", "penalty_constant": 0},
    {"method": "drvi", "sigma": 0},
    {"method": "drvi-lcb", "sigma": 0, "penalty_constant": 0},
]
PUBLISHED = [
    {"method": "evi"},
    {"method": "vi-lcb"},
    {"method": "vi-lcb", "split": False},
    {"method": "vi-lcb-bernstein"},
    {"method": "drvi", "sigma": 0.2},
    {"method": "drvi-lcb", "sigma": 0.2},
]


def name(options):
    return "-".join(map(str, options.values()))


def ball(options):
    return drqi.KL(options["sigma"]) if options.get("sigma") else None


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("options", [*NOMINAL, {"method": "drvi", "sigma": 0.3}], ids=name)
def test_without_a_penalty_the_model_is_that_of_equation_6(options, horizon):
    counts, rewards, estimate = patchy(0)
    expected = drqi.solve(drqi.MDP(estimate, rewards, 0.8), ball(options), horizon=horizon)
    data = log_of(counts, rewards)
    result = drqi.fit(data, rewards=rewards, horizon=horizon, **options, **DEFAULTS)
    assert_allclose(values(result), expected.values, atol=1e-7)
    assert (actions(result) == expected.policy).all()
    assert result.lower_bound is None


@pytest.mark.parametrize(
    "options",
    [
        {"method": "vi-lcb", "split": False, "penalty_constant": 1e-3},
        {"method": "vi-lcb-bernstein", "penalty_constant": 1e-3},
        {"method": "drvi", "sigma": 1e-3},
        {"method": "drvi-lcb", "sigma": 1e-3, "penalty_constant": 1e-6},
    ],
    ids=name,
)
def test_any_penalty_or_ball_at_all_fails_that_check(options):
    counts, rewards, estimate = patchy(0)
    nominal = drqi.solve(drqi.MDP(estimate, rewards, 0.8)).values
    result = drqi.fit(log_of(counts, rewards), rewards=rewards, **options, **DEFAULTS)
    assert (values(result) < nominal - 1e-4).all()


def test_an_unlogged_pair_pays_the_least_reward():
    counts, rewards, estimate = patchy(1)
    paid = np.where(counts.any(axis=-1), rewards, -1)
    result = drqi.fit(log_of(counts, rewards), method="evi", gamma=0.8, reward_range=(-1, 1))
    assert_allclose(values(result), drqi.solve(drqi.MDP(estimate, paid, 0.8)).values, atol=1e-7)


@pytest.mark.parametrize("options", NOMINAL, ids=name)
def test_iterations_stop_early(options):
    counts, rewards, estimate = patchy(2)
    three_steps = drqi.solve(drqi.MDP(estimate, rewards, 0.8), horizon=3).values[0]
    data = log_of(counts, rewards)
    result = drqi.fit(data, rewards=rewards, iterations=3, **options, **DEFAULTS)
    assert_allclose(values(result), three_steps, atol=1e-9)


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("options", PUBLISHED, ids=name)
def test_endless_data_gives_the_optimum(options, known):
    transitions, rewards = world(3)
    # Where an action leads matters more than what it pays.
    rewards = rewards + np.array([[-3], [-2], [-1], [0]])
    best = drqi.solve(drqi.MDP(transitions, rewards, 0.8), ball(options))
    data, given = log_of(endless(transitions), rewards), rewards if known else None
    result = drqi.fit(data, gamma=0.8, reward_range=(-3, 1), rewards=given, **options)
    assert (actions(result) == best.policy).all()
    # The largest penalty, that of a fold, is about 0.005 here, and it is paid for 5 steps.
    assert_allclose(values(result), best.values, atol=0.03)
    greedy = rewards.argmax(axis=1)
    assert (greedy != best.policy).any(), "a method that ignored the future must fail here"


@pytest.mark.parametrize("options", PUBLISHED[:1] + PUBLISHED[2:], ids=name)
def test_endless_data_gives_the_optimum_of_a_kernel_that_depends_on_the_step(options):
    rewards, kernels = world(3)[1], np.array([world(seed)[0] for seed in (3, 4, 5)])
    best = drqi.solve([drqi.MDP(kernel, rewards, 1) for kernel in kernels], ball(options))
    data = log_of(endless(kernels), rewards)
    settings = {"gamma": 1, "horizon": 3, "reward_range": (0, 1), **options}
    result = drqi.fit(data, stationary=False, **settings)
    assert (actions(result) == best.policy).all()
    assert_allclose(values(result), best.values, atol=1e-3)
    pooled = drqi.fit(data, **settings)
    assert np.abs(values(pooled) - best.values).max() > 1e-2


def test_nature_also_shifts_the_transitions_that_pay():
    game = gambler(0.5, goal=6)
    pairs = np.argwhere(game.allowed) + np.array([0, 1])
    rows = [(s, stake, s + sign * stake) for s, stake in pairs for sign in (-1, 1)]
    states, stakes, reached = np.transpose(rows)
    fair = drqi.Log(states, stakes, reached == 6, reached, terminated=reached % 6 == 0)
    settings = {"gamma": 1, "horizon": 4, "reward_range": (0, 1), "allowed": game.allowed}
    result = drqi.fit(fair, method="drvi", sigma=0.1, states=7, actions=[1, 2, 3], **settings)
    assert_allclose(values(result), drqi.solve(game, drqi.KL(0.1), horizon=4).values, atol=1e-9)


def test_nature_does_not_shift_the_noise_of_a_reward():
    noisy = drqi.Log([0, 0], [0, 0], [0, 1], [0, 0])
    assert drqi.fit(noisy, method="drvi", sigma=1, **DEFAULTS).values[0] == pytest.approx(2.5)


def test_evi_without_a_discount():
    # From state 0, action 0 wins half of the time; the unlogged action 1 leads anywhere.
    data = drqi.Log([0, 0, 1], [0, 0, 1], [0, 0, 1], [1, None, None], terminated=[0, 1, 1])
    result = drqi.fit(data, method="evi", gamma=1, reward_range=(0, 1), return_range=(0, 1))
    assert_allclose(values(result), [1, 1], atol=1e-8)
    assert result.policy[0] == 1
