"""The fast and the reference form of each method, on generated logs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from tests import tolerances
from tests.methods.logs import log_of, values, world

import drqi
from drqi.fast import lcb

ROWS = st.tuples(
    st.integers(0, 2),
    st.integers(0, 1),
    st.sampled_from([-1.0, 0.0, 0.3, 2.0]),
    st.integers(0, 2),
    st.sampled_from([False, False, False, True]),
    st.sampled_from([1, 7, 300, 10**6]),
    st.integers(0, 1),
)
HORIZONS = st.sampled_from([{}, {"horizon": 3}, {"horizon": 2, "stationary": False}])
CONSTANTS = st.sampled_from([1e-6, 1e-3, 0.1, None])
MASKS = st.sampled_from([None, [[1, 1], [0, 1], [1, 0]], [[1, 1], [1, 1], [0, 0]]])
SHARED = st.fixed_dictionaries(
    {
        "gamma": st.sampled_from([0, 0.3, 0.7]),
        "allowed": MASKS,
        "rewards": st.sampled_from([None, [[0, 1], [-1, 0.5], [2, 0]]]),
        "return_range": st.sampled_from([None, (-1, 2)]),
        "reward_range": st.just((-1, 2)),
    }
)


@st.composite
def logs(draw):
    *columns, ends, counts, steps = zip(*draw(st.lists(ROWS, min_size=1, max_size=16)), strict=True)
    spaces = {"state_space": 3, "action_space": 2}
    return drqi.Log(*columns, terminated=ends, counts=counts, steps=steps, **spaces)


def check(data, tolerance, **options):
    options = {"seed": 0} | options
    fast, plain = (drqi.fit(data, backend=name, **options) for name in ("fast", "reference"))
    assert_allclose(values(fast), values(plain), atol=tolerance, rtol=0)
    assert (fast.lower_bound is None) == (plain.lower_bound is None)
    return fast, plain


@given(logs(), SHARED, CONSTANTS, st.integers(0, 3))
def test_split_vi_lcb(data, shared, constant, seed):
    check(data, 1e-12, method="vi-lcb", penalty_constant=constant, seed=seed, **shared)


@given(logs(), SHARED, HORIZONS, CONSTANTS)
def test_bernstein(data, shared, horizon, constant):
    # Each form may stop anywhere within tol of the fixed point.
    options = {"method": "vi-lcb-bernstein", "penalty_constant": constant, "tol": 1e-10}
    check(data, 2e-10, **options, **shared, **horizon)


@given(
    logs(),
    SHARED,
    HORIZONS,
    st.sampled_from(
        [
            {"method": "evi"},
            {"method": "clone"},
            {"method": "vi-lcb", "split": False, "penalty_constant": 1e-3},
        ]
    ),
)
def test_nominal_planning(data, shared, horizon, options):
    check(data, 1e-7, **options, **shared, **horizon)


@settings(max_examples=settings().max_examples // 2)
@given(logs(), SHARED, st.sampled_from([0.05, 1]), st.sampled_from([0, 1e-3]), st.booleans())
def test_robust_planning(data, shared, sigma, constant, finite):
    length = {"horizon": 2, "stationary": False} if finite else {"iterations": 2}
    options = {"method": "drvi-lcb", "sigma": sigma, "penalty_constant": constant}
    # Two sweeps of two inner problems each, over targets that span at most 10.
    check(data, 4 * 10 * tolerances.CLARABEL, **options, **shared, **length)


def test_the_forms_of_the_folds_choose_the_same_actions():
    transitions, rewards = world(0, 6, 4)
    data = log_of(np.random.default_rng(0).multinomial(300, transitions), rewards)
    options = {"method": "vi-lcb", "penalty_constant": 1e-4, "gamma": 0.7, "reward_range": (0, 1)}
    fast, plain = check(data, 1e-12, **options)
    assert dict(fast.policy) == dict(plain.policy)
    assert len(set(fast.policy.values())) > 1


def _reusing_the_first_fold(folds, *rest, original=lcb.fold_iteration):
    dealt = list(folds)
    return original(dealt[:1] * len(dealt), *rest)


def _without_the_floor(problem, *rest, original=lcb.variance_iteration):
    return original(replace(problem, floor=-np.inf), *rest)


def _halving_the_variance(problem, penalty, *rest, original=lcb.variance_iteration):
    return original(problem, lambda variance: penalty(variance / 2), *rest)


@pytest.mark.parametrize(
    ("method", "constant", "function", "wrong"),
    [
        ("vi-lcb", 1e-4, "fold_iteration", _reusing_the_first_fold),
        ("vi-lcb-bernstein", 144, "variance_iteration", _without_the_floor),
        ("vi-lcb-bernstein", 1e-4, "variance_iteration", _halving_the_variance),
    ],
)
def test_a_wrong_fast_form_is_caught(monkeypatch, method, constant, function, wrong):
    transitions, rewards = world(0)
    data = log_of(np.random.default_rng(0).multinomial(300, transitions), rewards)
    monkeypatch.setattr(lcb, function, wrong)
    with pytest.raises(AssertionError):
        check(data, 1e-7, method=method, penalty_constant=constant, gamma=0.7, reward_range=(0, 1))
