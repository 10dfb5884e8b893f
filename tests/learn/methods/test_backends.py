"""The fast and the reference form of each method, on generated logs."""

from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from tests import tolerances
from tests.learn.methods.logs import values

import drqi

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
