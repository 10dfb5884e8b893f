"""The two back ends on problems that use every field of `Problem` and `Sets`."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from tests import tolerances
from tests.generators import CONIC, assert_rejected, each_ball_and_none, fewer, problem_cases

from drqi.fast import backend as fast
from drqi.reference import backend as reference


def check_step(bellman, case):
    problem, table = case.problem, case.problem.sets.table
    parts = (case.values, problem.fixed_values, table.rewards, problem.unlisted_rewards, [0])
    targets = np.concatenate([part for part in parts if part is not None])
    share = tolerances.CLARABEL
    if problem.sets.ball.name not in CONIC:
        share = tolerances.HIGHS
    np.testing.assert_allclose(
        bellman(problem, case.values),
        reference.bellman(problem, case.values),
        rtol=0,
        atol=tolerances.allowance(share, targets),
    )


def assert_within_bounds(found, expected, field="values"):
    atol = found.error_bound + expected.error_bound
    assert atol < 1e-6
    np.testing.assert_allclose(getattr(found, field), getattr(expected, field), rtol=0, atol=atol)


@each_ball_and_none
@given(st.data())
def test_one_bellman_step(name, data):
    check_step(fast.bellman, data.draw(problem_cases(name)))


@each_ball_and_none
@fewer(4)
@given(st.data())
def test_iterates(name, data):
    case = data.draw(problem_cases(name))
    found, expected = (
        side.iterate(case.problem, case.policy, case.values, 3) for side in (fast, reference)
    )
    assert found.sweeps == expected.sweeps == 3
    assert_within_bounds(found, expected)
    assert_within_bounds(found, expected, "q")


@each_ball_and_none
@fewer(4)
@given(st.data())
def test_fixed_points(name, data):
    case = data.draw(problem_cases(name))
    found, expected = (
        side.fixed_point(case.problem, case.policy, 1e-7) for side in (fast, reference)
    )
    assert max(found.error_bound, expected.error_bound) <= 1e-7
    assert_within_bounds(found, expected)
    assert np.array_equal(found.actions < 0, ~case.problem.allowed.any(axis=1))


def with_sets(problem, **fields):
    return replace(problem, sets=replace(problem.sets, **fields))


def with_table(problem, **fields):
    return with_sets(problem, table=replace(problem.sets.table, **fields))


MISREADINGS = {
    "floor": lambda p: replace(p, floor=-np.inf),
    "ceiling": lambda p: replace(p, ceiling=np.inf),
    "optimistic": lambda p: replace(p, optimistic=False),
    "fixed_values": lambda p: replace(p, fixed_values=0 * p.fixed_values),
    "unlisted_rewards": lambda p: replace(p, unlisted_rewards=None),
    "ends": lambda p: with_table(p, ends=None),
    "rewards": lambda p: with_table(p, rewards=None),
    "open": lambda p: with_sets(p, open=p.sets.uniform is not None),
    "radius": lambda p: with_sets(p, radius=p.sets.radius / 2),
}


@pytest.mark.parametrize("field", MISREADINGS)
def test_a_back_end_that_misreads_a_field_is_rejected(field):
    def wrong(problem, values):
        return fast.bellman(MISREADINGS[field](problem), values)

    assert_rejected(lambda case: check_step(wrong, case), problem_cases("tv"))
