"""Each method against its printed update, written out for dense arrays."""

from math import ceil, log, sqrt

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from tests.learn.methods.logs import DEFAULTS, actions, log_of, values, world

import drqi
from drqi.learn.methods.vi_lcb import folds

H, DELTA, STATES, PAIRS = 5, 0.05, 4, 12


def sampled(draws, steps=()):
    transitions, rewards = world(1)
    counts = np.random.default_rng(1).multinomial(np.full((*steps, 4, 3), draws), transitions)
    return log_of(counts, rewards), counts / draws, rewards


def fixed_point(update):
    v = np.zeros(STATES)
    for _ in range(200):
        v = np.maximum(update(v), 0).max(axis=1)
    assert v.min() > 0, "the penalty must leave something to compare"
    return v


def backward(update):
    v = [np.zeros(STATES)]
    for step in (2, 1, 0):
        v.insert(0, np.maximum(update(step, v[0]), 0).max(axis=1))
    assert v[0].min() > 0, "the penalty must leave something to compare"
    return v[:-1]


def test_unsplit_vi_lcb():
    n = 10**7
    data, p, r = sampled(n)
    level = 2000 * log(2 * (ceil(H * log(PAIRS * n)) + 1) * PAIRS / DELTA)
    expected = fixed_point(lambda v: r + 0.8 * p @ v - H * sqrt(level / n))
    result = drqi.fit(data, method="vi-lcb", split=False, **DEFAULTS)
    assert_allclose(values(result), expected, atol=1e-7)


def test_split_vi_lcb_pays_for_the_size_of_a_fold():
    n = 10**11
    data, p, r = sampled(n)
    sweeps = ceil(H * log(PAIRS * n))
    penalty = H * sqrt(2000 * log(2 * (sweeps + 1) * PAIRS / DELTA) * (sweeps + 1) / n)
    expected = fixed_point(lambda v: r + 0.8 * p @ v - penalty)
    result = drqi.fit(data, method="vi-lcb", **DEFAULTS)
    # A fold's own noise is about a thousandth of its penalty.
    assert_allclose(values(result), expected, atol=H * penalty / 100)


@pytest.mark.parametrize("n", [10**5, 10**9], ids=["linear term", "variance term"])
def test_bernstein(n):
    data, p, r = sampled(n)
    weight = 144 * log(PAIRS * n * H / DELTA) / n

    def update(v):
        width = np.maximum(np.sqrt(weight * (p @ v**2 - (p @ v) ** 2)), 2 * weight * H)
        return r + 0.8 * p @ v - np.minimum(width, H) - 5 / (PAIRS * n)

    result = drqi.fit(data, method="vi-lcb-bernstein", **DEFAULTS)
    assert_allclose(values(result), fixed_point(update), atol=1e-7, rtol=0)


def test_bernstein_by_step():
    n = 10**4
    data, p, r = sampled(n, (3,))
    weight = 16 * log(3 * PAIRS * n * 3 / DELTA) / n

    def update(step, v):
        variance = np.maximum(p[step] @ v**2 - (p[step] @ v) ** 2, 0)
        return r + p[step] @ v - np.sqrt(weight * variance) - weight * 3

    settings = {"gamma": 1, "horizon": 3, "stationary": False, "reward_range": (0, 1)}
    result = drqi.fit(data, method="vi-lcb-bernstein", **settings)
    assert_allclose(values(result), backward(update), atol=1e-12)


def test_drvi_lcb():
    n, sigma = 10**6, 0.5
    data, p, r = sampled(n)
    rows = PAIRS * n
    confidence = log(2 * (1 + sigma) * rows**3 * STATES * H / DELTA)
    width = 0.5 * H / sigma * np.sqrt(confidence / (p.min(axis=-1) * n)) + 4 * H / (sigma * rows)
    b = np.minimum(width, H) + 2 / (sigma * rows)
    expected = fixed_point(lambda v: r + 0.8 * drqi.worst_case(p, v, drqi.KL(sigma)).value - b)
    result = drqi.fit(data, method="drvi-lcb", sigma=sigma, penalty_constant=0.5, **DEFAULTS)
    assert_allclose(values(result), expected, atol=1e-7, rtol=0)


def test_drvi_lcb_by_step():
    n, sigma = 10**6, 0.5
    data, p, r = sampled(n, (3,))
    b = 3 / sigma * np.sqrt(log(3 * PAIRS * n * STATES / DELTA) / (p.min(axis=-1) * n))
    expected = backward(lambda h, v: r + drqi.worst_case(p[h], v, drqi.KL(sigma)).value - b[h])
    settings = {"gamma": 1, "horizon": 3, "stationary": False, "reward_range": (0, 1)}
    result = drqi.fit(data, method="drvi-lcb", sigma=sigma, **settings)
    assert_allclose(values(result), expected, atol=1e-9)


def test_folds_deal_every_row_once_and_evenly():
    counted = log_of(np.full((2, 2, 2), 7000), np.zeros((2, 2))).counted()
    dealt = np.array([fold.counts for fold in folds(counted, 7, 0, np.random.default_rng(0))])
    assert dealt.sum(axis=0).tolist() == [7000] * 8
    assert 0.001 < stats.chisquare(dealt.ravel(), ddof=7).pvalue < 0.999


def test_folds_leave_out_only_the_pairs_with_too_few_rows():
    counted = log_of([[[1, 9000], [40, 40]]] * 2, np.zeros((2, 2))).counted()
    dealt = list(folds(counted, 4, 100, np.random.default_rng(0)))
    assert {int(action) for fold in dealt for action in fold.actions} == {0}
    assert sum(fold.counts.sum() for fold in dealt) == 2 * 9001


def test_clone_takes_the_action_logged_most_and_reports_its_value():
    counts = np.zeros((2, 2, 2), dtype=int)
    counts[0, 0, 0], counts[0, 1, 1], counts[1, 0, 1], counts[1, 1, 1] = 1, 5, 4, 3
    rewards = [[1, 0], [0.5, 1]]
    result = drqi.fit(log_of(counts, rewards), method="clone", ties="lowest", **DEFAULTS)
    assert actions(result).tolist() == [1, 0]
    assert_allclose(values(result), [2, 2.5], atol=1e-7)
    by_step = log_of([counts, counts[:, ::-1]], rewards)
    result = drqi.fit(by_step, method="clone", horizon=2, stationary=False, **DEFAULTS)
    assert actions(result).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(("ties", "expected"), [("logged", 1), ("lowest", 0)])
@pytest.mark.parametrize("method", ["vi-lcb", "vi-lcb-bernstein"])
def test_a_method_that_learns_nothing_falls_back_on_the_tie_rule(method, ties, expected):
    data = log_of([[[5], [2000]]], [[1, 0]])
    result = drqi.fit(data, method=method, ties=ties, **DEFAULTS)
    assert (result.policy[0], result.values[0]) == (expected, 0)
