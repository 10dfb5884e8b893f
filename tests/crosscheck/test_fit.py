"""The whole of DRQI, from a log to a policy and its bound, on both back ends."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from tests import tolerances
from tests.generators import METRIC, assert_rejected, distributions, each_ball, fewer, generators

import drqi
from drqi.core.balls import BALLS

N_STATES, N_ACTIONS = 3, 2
# Each side rounds its values down by up to twice its tolerance, 1e-8, and then solves one more row.
TOLERANCE = 4e-8 + 2 * tolerances.CLARABEL * 5
SETTINGS = {
    "iterations": {"iterations": 4},
    "horizon": {"horizon": 3},
    "undiscounted": {"gamma": 1, "reward_range": None, "return_range": (0, 1)},
    "declared": {
        "states": N_STATES,
        "actions": N_ACTIONS,
        "start": 0,
        "support": np.ones((N_STATES, N_ACTIONS, N_STATES)),
        "sampling": "independent",
    },
}


def random_log(rng, rows, ending):
    p = distributions(rng, (N_STATES, N_ACTIONS, N_STATES))
    p = 0.9 * p + 0.1 / N_STATES
    ends = rng.random(p.shape) < ending
    ends[..., 0] |= ending > 0.5
    rewards = rng.random(p.shape) * (ends if ending > 0.5 else 1)
    return drqi.sample(drqi.MDP(p, rewards, 0.8, terminated=ends), rows, seed=0, max_steps=20)


logs = st.builds(random_log, generators, st.sampled_from([3000, 200, 30_000]), st.just(0.2))


def check(fit, name, log, **settings):
    settings = {"gamma": 0.8, "reward_range": (0, 1), "method": name} | settings
    if name == METRIC:
        places = np.arange(N_STATES) / 4
        settings |= {"method": "wasserstein", "metric": np.abs(places[:, None] - places)}
    found, expected = fit(log, **settings), drqi.fit(log, backend="reference", **settings)
    assert found.lower_bound == pytest.approx(expected.lower_bound, abs=TOLERANCE)
    by_step = (lambda table: table) if "horizon" in settings else (lambda table: [table])
    for mine, theirs in zip(by_step(found.values), by_step(expected.values), strict=True):
        assert dict(mine) == pytest.approx(dict(theirs), abs=TOLERANCE)
    assert found.policy == expected.policy
    return found


@each_ball
@fewer(10)
@given(logs)
def test_fit_to_convergence(name, log):
    check(drqi.fit, name, log)


@pytest.mark.parametrize(
    ("name", "setting"),
    [(n, s) for n in BALLS for s in SETTINGS if (n, s) != ("likelihood", "iterations")],
)
def test_fit_with_a_setting(name, setting):
    log = random_log(np.random.default_rng(0), 5000, 0.7 if setting == "undiscounted" else 0.2)
    assert check(drqi.fit, name, log, **SETTINGS[setting]).lower_bound > 0.05


def with_a_larger_delta(log, **settings):
    return drqi.fit(log, delta=0.051, **settings)


def with_a_raised_bound(log, **settings):
    right = drqi.fit(log, **settings)
    return replace(right, lower_bound=right.lower_bound + 1e-6)


@pytest.mark.parametrize("wrong", [with_a_larger_delta, with_a_raised_bound])
def test_a_wrong_fit_is_rejected(wrong):
    assert_rejected(lambda log: check(wrong, "tv", log, iterations=2), logs)
