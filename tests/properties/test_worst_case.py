"""What any right solver of the inner problem does, each with a wrong one that does not."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import rel_entr
from tests import tolerances
from tests.generators import (
    METRIC,
    WEIGHTED,
    assert_rejected,
    each_ball,
    fewer,
    row_cases,
    usual_radii,
    weights_of,
)

import drqi


def value(solve, case, **changes):
    return solve(*replace(case, **changes).arguments).value


def slack(*vectors):
    return sum(tolerances.allowance(tolerances.MPMATH, v) for v in vectors)


def assert_equal(found, expected, *vectors):
    np.testing.assert_allclose(found, expected, rtol=0, atol=slack(*vectors))


def transport_cost(p, q, metric):
    size = len(q)
    marginals = np.vstack((np.repeat(np.eye(size), size, axis=1), np.tile(np.eye(size), size)))
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(metric.ravel(), A_eq=marginals, b_eq=np.append(q, p), options=options).fun


def chi_square(p, q, _):
    return np.inf if p[q == 0].any() else ((p - q)[q > 0] ** 2 / q[q > 0]).sum()


DISTANCES = {
    "tv": lambda p, q, _: np.abs(p - q).sum() / 2,
    "wasserstein": lambda p, q, _: np.maximum(p - q, 0).sum(),
    "kl": lambda p, q, _: rel_entr(p, q).sum(),
    "chi2": chi_square,
    # A mass that underflows to 0 stands for one that is merely tiny.
    "likelihood": lambda p, q, _: rel_entr(q, np.maximum(p, 1e-300)).sum(),
    "interval": lambda p, q, _: np.abs(p - q).max(),
    "l2": lambda p, q, _: np.linalg.norm(p - q),
    "linf": lambda p, q, _: np.abs(p - q).max(),
    "cvar": lambda p, q, _: 1 - (q[p > 0] / p[p > 0]).min(),
    "contamination": lambda p, q, _: 1 - (p[q > 0] / q[q > 0]).min(),
    METRIC: transport_cost,
    WEIGHTED: lambda p, q, metric: weights_of(metric) @ np.abs(p - q) / 2,
}


def monotone_in_v(solve, case):
    raised = case.v + (np.arange(len(case.v)) % 2) * np.ptp(case.v) / 3
    assert (value(solve, case, v=raised) >= value(solve, case) - slack(case.v, raised)).all()


def monotone_in_the_radius(solve, case):
    wider = value(solve, case, radius=1.5 * case.radius + 0.01)
    assert (wider <= value(solve, case) + slack(case.v, case.v)).all()


def shift_and_scale(solve, case):
    for scale, shift in ((1e4, 0), (1, -1e4), (1e-4, 1)):
        moved, expected = scale * case.v + shift, scale * value(solve, case) + shift
        assert_equal(value(solve, case, v=moved), expected, moved, scale * case.v)


def permutation_of_states(solve, case):
    order = np.random.default_rng(0).permutation(len(case.v))
    support = case.support if isinstance(case.support, str) else case.support[:, order]
    metric = case.metric[np.ix_(order, order)]
    found = value(solve, case, p=case.p[:, order], v=case.v[order], support=support, metric=metric)
    assert_equal(found, value(solve, case), case.v, case.v)


def radius_zero_is_nominal(solve, case):
    no_free_moves = np.maximum(case.metric, 0.1 - 0.1 * np.eye(len(case.v)))
    found = value(solve, case, radius=0 * case.p[:, 0], metric=no_free_moves)
    assert_equal(found, case.p @ case.v, case.v)


def distribution_is_feasible(solve, case):
    worst = solve(*case.arguments).distribution
    assert (worst >= 0).all()
    np.testing.assert_allclose(worst.sum(axis=1), 1, rtol=0, atol=tolerances.MPMATH)
    if not isinstance(case.support, str) or case.support == "nominal":
        assert not worst[~(case.p > 0 if isinstance(case.support, str) else case.support)].any()
    share = tolerances.CLARABEL if case.name == METRIC else tolerances.HIGHS
    for p, q, radius in zip(worst, case.p, case.radius, strict=True):
        assert DISTANCES[case.name](p, q, case.metric) <= radius + share * (1 + radius)


def distribution_attains_the_value(solve, case):
    found = solve(*case.arguments)
    assert_equal(found.distribution @ case.v, found.value, case.v, case.v)


def rows_are_solved_alike_in_any_company_and_format(solve, case):
    together = solve(sparse.csr_array(case.p), case.v, case.ball)
    assert sparse.issparse(together.distribution)
    support = case.support if isinstance(case.support, str) else case.support[-1]
    alone = value(solve, case, p=case.p[-1], radius=case.radius[-1], support=support)
    assert_equal(together.value[-1], alone, case.v, case.v)


def altered(change):
    """A solver that returns `change(right answer, p, v)`."""
    return lambda p, v, ball: replace(
        drqi.worst_case(p, v, ball), **change(drqi.worst_case(p, v, ball), p, v)
    )


def mean_minus_a_lipschitz_term(p, v, ball):
    return replace(drqi.worst_case(p, v, ball), value=p @ v - ball.radius * np.ptp(v))


def nominal_at_large_radii(p, v, ball):
    return drqi.worst_case(p, v, drqi.TV(np.where(ball.radius < 0.4, ball.radius, 0)))


def with_ball(make):
    return lambda p, v, ball: drqi.worst_case(p, v, make(ball))


WRONG_FOR = {
    monotone_in_v: mean_minus_a_lipschitz_term,
    monotone_in_the_radius: nominal_at_large_radii,
    shift_and_scale: altered(lambda right, p, v: {"value": np.maximum(right.value, 0)}),
    permutation_of_states: lambda p, v, ball: drqi.worst_case(p, np.sort(v), ball),
    radius_zero_is_nominal: with_ball(lambda ball: drqi.TV(np.maximum(ball.radius, 1e-9))),
    distribution_is_feasible: with_ball(lambda b: drqi.TV(1.001 * b.radius, support=b.support)),
    distribution_attains_the_value: altered(lambda right, p, v: {"distribution": p}),
    rows_are_solved_alike_in_any_company_and_format: with_ball(
        lambda ball: drqi.TV(ball.radius.flat[0], support=ball.support)
    ),
}


@each_ball
@given(st.data())
def test_every_property(name, data):
    case = data.draw(row_cases(name))
    for holds in WRONG_FOR:
        holds(drqi.worst_case, case)


@pytest.mark.parametrize("holds", WRONG_FOR)
def test_each_property_rejects_a_wrong_solver(holds):
    assert_rejected(lambda case: holds(WRONG_FOR[holds], case), row_cases("tv", usual_radii))


@each_ball
@fewer(10)
@given(st.data())
def test_the_reference_gives_a_feasible_distribution_that_attains_its_value(name, data):
    case = data.draw(row_cases(name))
    distribution_is_feasible(drqi.reference.worst_case, case)
    distribution_attains_the_value(drqi.reference.worst_case, case)


def check_discrete_wasserstein(case, cost=1):
    tv = drqi.worst_case(*case.arguments).value
    discrete = cost * (1 - np.eye(len(case.v)))
    assert_equal(value(drqi.worst_case, case, name="wasserstein"), tv, case.v, case.v)
    assert_equal(value(drqi.worst_case, case, name=METRIC, metric=discrete), tv, case.v, case.v)


@given(row_cases("tv"))
def test_discrete_wasserstein_is_total_variation(case):
    check_discrete_wasserstein(case)


def test_the_l1_convention_is_not_total_variation():
    assert_rejected(lambda case: check_discrete_wasserstein(case, cost=2), row_cases("tv"))


@each_ball
@fewer(4)
@given(st.data())
def test_the_best_case_lies_above_the_centre_and_is_attained(name, data):
    case = data.draw(row_cases(name))
    assert (value(drqi.best_case, case) >= case.p @ case.v - slack(case.v)).all()
    distribution_is_feasible(drqi.best_case, case)
    distribution_attains_the_value(drqi.best_case, case)
