"""The inner problem: fast against CVXPY, fast against mpmath, and CVXPY against mpmath."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from tests import tolerances
from tests.generators import (
    CONIC,
    any_sets,
    assert_rejected,
    each_ball,
    fewer,
    generators,
    row_cases,
)

import drqi
from drqi.reference import precise


def reference_share(name):
    return tolerances.CLARABEL if name in CONIC else tolerances.HIGHS


def assert_close(found, expected, share, v):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerances.allowance(share, v))


def check_against_reference(worst_case, case):
    expected = drqi.reference.worst_case(*case.arguments).value
    assert_close(worst_case(*case.arguments).value, expected, reference_share(case.name), case.v)


def check_against_mpmath(worst_case, case):
    expected = precise.worst_case(*case.arguments).value
    assert_close(worst_case(*case.arguments).value, expected, tolerances.MPMATH, case.v)


@each_ball
@given(st.data())
def test_fast_matches_the_reference(name, data):
    check_against_reference(drqi.worst_case, data.draw(row_cases(name)))


@each_ball
@fewer(2)
@given(st.data())
def test_fast_matches_mpmath_on_extreme_rows(name, data):
    check_against_mpmath(drqi.worst_case, data.draw(row_cases(name, extreme=True)))


@each_ball
@fewer(4)
@given(st.data())
def test_the_reference_is_right_on_extreme_rows(name, data):
    check_against_reference(precise.worst_case, data.draw(row_cases(name, extreme=True)))


@each_ball
@fewer(2)
@given(st.data())
def test_fast_matches_mpmath_on_every_layout_of_sets(name, data):
    width = data.draw(st.integers(1, 6))
    sets = data.draw(any_sets(name, 3, width, payments=False))
    v = data.draw(generators).normal(size=width)
    found = drqi.fast.backend.inner(sets, v)
    assert_close(found.value, precise.inner(sets, v).value, tolerances.MPMATH, v)
    assert_close(found.distribution @ v, found.value, tolerances.MPMATH, np.append(v, 0))


@pytest.mark.parametrize(
    ("check", "bias"), [(check_against_reference, 1e-7), (check_against_mpmath, 1e-11)]
)
def test_a_small_bias_is_rejected(check, bias):
    def biased(p, v, ball):
        right = drqi.worst_case(p, v, ball)
        return replace(right, value=right.value + bias * np.ptp(v))

    assert_rejected(lambda case: check(biased, case), row_cases("kl"))
