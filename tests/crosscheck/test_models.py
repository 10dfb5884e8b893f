"""`solve` and `evaluate` on both back ends, which must agree within their own error bounds."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from tests.generators import (
    NOMINAL,
    assert_rejected,
    each_ball_and_none,
    episodic_cases,
    fewer,
    model_cases,
)

import drqi


def assert_agree(found, expected):
    atol = found.error_bound + expected.error_bound
    assert atol < 1e-6
    np.testing.assert_allclose(found.values, expected.values, rtol=0, atol=atol)
    assert found.start_value == pytest.approx(expected.start_value, rel=1e-15, abs=atol)


def check(solver, case, **options):
    found, expected = case.run(solver, **options), case.run(drqi.reference, **options)
    assert_agree(found, expected)
    if case.policy is None:
        # Ties may be broken differently, so each side judges the other's policy by its value.
        for policy, judge in ((found.policy, drqi.reference), (expected.policy, drqi.fast)):
            earned = replace(case, policy=policy).run(judge, **options)
            assert_agree(earned, replace(expected, error_bound=4e-7))


@each_ball_and_none
@fewer(5)
@given(st.data())
def test_discounted(name, data):
    check(drqi.fast, data.draw(model_cases(name)))


@each_ball_and_none
@fewer(5)
@given(st.data())
def test_finite_horizon(name, data):
    case = data.draw(model_cases(name, gammas=(1, 0.9)))
    check(drqi.fast, case, horizon=data.draw(st.sampled_from([3, 1, 2])))


@each_ball_and_none
@fewer(10)
@given(st.data())
def test_a_model_and_a_policy_for_each_step(name, data):
    case = data.draw(model_cases(name, gammas=(1, 0.9)))
    p, allowed = case.arguments["transitions"], case.arguments["allowed"]
    stages = [case.changed(rewards=np.cos(p + step)).mdp for step in range(3)]
    weights = np.random.default_rng(0).random((3, *allowed.shape)) * allowed
    policy = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    found, expected = (
        side.evaluate(stages, policy, case.ball) for side in (drqi.fast, drqi.reference)
    )
    assert_agree(found, expected)
    atol = found.error_bound + expected.error_bound
    np.testing.assert_allclose(found.q, expected.q, rtol=0, atol=atol)


@each_ball_and_none
@fewer(4)
@given(st.data())
def test_total_reward(name, data):
    check(drqi.fast, data.draw(episodic_cases(name)))


def check_limit(solver, case):
    total = case.run(solver)
    near, nearer = (case.changed(gamma=1 - gap).run(drqi.fast, tol=1e-5) for gap in (1e-4, 1e-7))
    atol = total.error_bound + nearer.error_bound + np.abs(nearer.values - near.values).max()
    np.testing.assert_allclose(total.values, nearer.values, rtol=0, atol=atol)


@each_ball_and_none
@fewer(2)
@given(st.data())
def test_total_reward_with_fines_is_the_limit_of_discounted_values(name, data):
    """This covers free loops that nature can leave for a fine, where the reference gives up."""
    case = data.draw(episodic_cases(name))
    check_limit(drqi.fast, case.changed(rewards=-case.arguments["rewards"]))


def test_a_solver_that_never_waits_in_a_free_loop_is_rejected():
    def impatient(mdp, ball):
        """Takes the fixed point in which every episode is worth at most the smallest fine."""
        right = drqi.solve(mdp, ball)
        return replace(right, values=np.minimum(right.values, -1))

    def run(case):
        fined = replace(case.changed(rewards=-case.arguments["rewards"]), policy=None)
        check_limit(SimpleNamespace(solve=impatient), fined)

    assert_rejected(run, episodic_cases(NOMINAL))


def changing(change):
    """A solver that does `change` to each right solution."""
    return SimpleNamespace(
        solve=lambda *args, **options: change(drqi.solve(*args, **options)),
        evaluate=lambda *args, **options: change(drqi.evaluate(*args, **options)),
    )


WRONG = {
    "stops early": changing(lambda s: replace(s, values=s.values * (1 - 1e-6))),
    "starts uniformly": changing(lambda s: replace(s, start_value=s.values.mean())),
    "rounds a policy to its likeliest action": SimpleNamespace(
        solve=drqi.solve,
        evaluate=lambda mdp, policy, ball: drqi.evaluate(
            mdp, np.where(policy.any(axis=1), policy.argmax(axis=1), -1), ball
        ),
    ),
    "returns the nominal policy": SimpleNamespace(
        solve=lambda mdp, ball: replace(drqi.solve(mdp, ball), policy=drqi.solve(mdp).policy),
        evaluate=drqi.evaluate,
    ),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_solver_is_rejected(fault):
    assert_rejected(lambda case: check(WRONG[fault], case), model_cases("tv"))
