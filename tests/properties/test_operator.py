"""What the robust Bellman operator and its fixed point do, each with a wrong one that does not."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse
from tests import tolerances
from tests.generators import (
    NOMINAL,
    assert_rejected,
    each_ball_and_none,
    fewer,
    generators,
    model_cases,
    problem_cases,
)

import drqi
from drqi.core.balls import BALLS, Nominal
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.fast import backend

# Rewards are standard normal and the vectors below lie in [-20, 20], so targets span less than 60.
SLACK = 2 * tolerances.allowance(tolerances.MPMATH, np.array([-30.0, 30.0]))


def step(solver, case, values):
    return solver.bellman(case.mdp, values, case.ball)[case.arguments["allowed"]]


def some_values(case):
    return 10 * np.sin(1 + np.arange(len(case.metric)) ** 2)


def contraction(solver, case):
    v = some_values(case)
    for change in (np.ones(len(v)), np.cos(v)):
        moved = np.abs(step(solver, case, v + change) - step(solver, case, v))
        assert (moved <= case.arguments["gamma"] * np.abs(change).max() + SLACK).all()


def monotone_in_v(solver, case):
    v = some_values(case)
    for raised in 10 * np.eye(len(v)):
        assert (step(solver, case, v + raised) >= step(solver, case, v) - SLACK).all()


def monotone_in_the_radius(solver, case):
    narrow, wide = case.run(solver), replace(case, radius=case.radius + 0.2).run(solver)
    assert (wide.values <= narrow.values + narrow.error_bound + wide.error_bound).all()


def radius_zero_is_nominal(solver, case):
    no_free_moves = np.maximum(case.metric, 0.1 - 0.1 * np.eye(len(case.metric)))
    found = replace(case, radius=0 * case.radius, metric=no_free_moves).run(solver)
    assert_same(found, replace(case, name=NOMINAL).run(solver))


def shift_and_scale(solver, case):
    case = case.changed(terminated=None, allowed=None)
    case = replace(case, policy=None)
    plain, gamma = case.run(solver), case.arguments["gamma"]
    moved = case.changed(rewards=8 * case.arguments["rewards"] - 16).run(solver)
    expected = 8 * plain.values - 16 / (1 - gamma)
    rounding = 16 * np.spacing(1.0) / (1 - gamma) * 4
    assert_same(
        moved, replace(plain, values=expected, error_bound=8 * plain.error_bound + rounding)
    )


def permutation_of_states(solver, case):
    order = np.roll(np.arange(len(case.metric)), 1)

    def permuted(x):
        if not isinstance(x, np.ndarray):
            return x
        return x[order][..., order] if x.ndim == 3 else x[order]

    renamed = replace(
        case,
        arguments={name: permuted(x) for name, x in case.arguments.items()},
        metric=case.metric[np.ix_(order, order)],
        **{name: permuted(getattr(case, name)) for name in ("radius", "support", "policy")},
    )
    plain = case.run(solver)
    assert_same(renamed.run(solver), replace(plain, values=plain.values[order]))


def error_bound_is_kept(solver, case):
    loose = case.run(solver, tol=1e-2)
    assert loose.error_bound <= 1e-2
    assert_same(loose, case.run(solver))


def assert_same(found, expected):
    atol = found.error_bound + expected.error_bound
    np.testing.assert_allclose(found.values, expected.values, rtol=0, atol=atol)


def with_bellman(bellman):
    return SimpleNamespace(bellman=bellman)


def with_solution(change):
    """A solver that returns `change(right solution, ball, options)`."""

    def wrap(right):
        return lambda *args, **options: change(right(*args, **options), args[-1], options)

    return SimpleNamespace(solve=wrap(drqi.solve), evaluate=wrap(drqi.evaluate))


def plus(extra):
    return with_solution(lambda s, *given: replace(s, values=s.values + extra(s, *given)))


WRONG_FOR = {
    contraction: with_bellman(lambda mdp, v, ball: drqi.bellman(mdp, 1.001 * v, ball)),
    monotone_in_v: with_bellman(lambda mdp, v, ball: drqi.bellman(mdp, v) - 0.3 * np.ptp(v)),
    monotone_in_the_radius: plus(lambda s, ball, _: ball.radius.mean() / 100),
    radius_zero_is_nominal: plus(lambda s, ball, _: 1e-6 * (ball is not None)),
    shift_and_scale: plus(lambda s, *_: np.maximum(-s.values, 0)),
    permutation_of_states: plus(lambda s, *_: 1e-6 * np.arange(len(s.values))),
    error_bound_is_kept: plus(lambda s, ball, options: 2 * options.get("tol", 0)),
}


@each_ball_and_none
@fewer(2)
@given(st.data())
def test_every_property(name, data):
    case = data.draw(model_cases(name))
    for holds in WRONG_FOR:
        holds(drqi.fast, case)


@pytest.mark.parametrize("holds", WRONG_FOR)
def test_each_property_rejects_a_wrong_solver(holds):
    assert_rejected(lambda case: holds(WRONG_FOR[holds], case), model_cases("tv"))


def check_warm_equals_cold(iterate, problem, values, sweeps=12):
    """`iterate` carries each row's dual from sweep to sweep, and `bellman` starts afresh."""
    warm = iterate(problem, None, values, sweeps)
    for _ in range(sweeps):
        q = backend.bellman(problem, values)
        values = np.where(problem.allowed.any(axis=1), q.max(axis=1), 0)
    np.testing.assert_allclose(warm.q, q, rtol=0, atol=warm.error_bound + sweeps * SLACK)


@each_ball_and_none
@given(st.data())
def test_warm_equals_cold(name, data):
    case = data.draw(problem_cases(name))
    check_warm_equals_cold(backend.iterate, case.problem, 10 * case.values)


@pytest.mark.parametrize("kind", ["tv", "kl", "chi2"])
@fewer(10)
@given(generators)
def test_warm_equals_cold_with_many_states_and_large_radii(kind, rng):
    size = 10_000
    cells = (np.repeat(np.arange(size), 3), rng.integers(size, size=3 * size))
    table = SparseRows.of(sparse.csr_array((np.full(3 * size, 0.3), cells), shape=(size, size)))
    sets = Sets(
        BALLS.get(kind, Nominal),
        table,
        10 ** rng.uniform(-2, 4, size),
        True,
        np.full(size, 0.1 / size),
    )
    problem = Problem(sets, np.ones((size, 1), dtype=bool), 0.9, rng.random(size))
    check_warm_equals_cold(backend.iterate, problem, rng.normal(size=size), sweeps=4)


def test_a_stale_warm_start_is_rejected():
    def stale(problem, policy, values, sweeps):
        return backend.iterate(problem, policy, values, sweeps - 1)

    assert_rejected(
        lambda case: check_warm_equals_cold(stale, case.problem, case.values), problem_cases("kl")
    )
