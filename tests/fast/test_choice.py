"""Nature's recorded choice, and the linear system made from it, against plain dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from tests.generators import assert_rejected, each_ball_and_none, problem_cases

from drqi.core.arrays import entry_rows
from drqi.core.balls import BALLS, Nominal
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.fast import backend, frozen
from drqi.fast.operator import Operator
from drqi.reference import backend as reference


def worst_rows(problem, values):
    operator = Operator(problem, explicit=True)
    return operator.as_table(operator.choose(values, problem.allowed.astype(np.float64))[1])


def check_rows(worst_rows, case):
    problem = replace(case.problem, floor=-np.inf, ceiling=np.inf)
    table, used = worst_rows(problem, case.values), problem.allowed.ravel()
    targets = problem.gamma * np.append(case.values, problem.fixed_values)[table.columns]
    targets *= 1 if table.ends is None else ~table.ends
    targets += 0 if table.rewards is None else table.rewards
    rows = entry_rows(table.indptr)
    assert_allclose(np.bincount(rows, table.weights, len(used)), used, atol=1e-12)
    q = problem.pair_rewards + np.bincount(rows, table.weights * targets, len(used))
    assert_allclose(q[used], backend.bellman(problem, case.values)[problem.allowed], atol=1e-10)


@each_ball_and_none
@given(st.data())
def test_the_worst_rows_with_their_rewards_and_endings_attain_q(name, data):
    check_rows(worst_rows, data.draw(problem_cases(name)))


def test_worst_rows_that_forget_their_endings_are_rejected():
    def wrong(*arguments):
        return replace(worst_rows(*arguments), ends=None)

    assert_rejected(lambda case: check_rows(wrong, case), problem_cases("tv"))


def smoothed(kind, share=0.3):
    """Four states and two actions. Each row lists two columns, and one of them may weigh 0."""
    rng = np.random.default_rng(0)
    columns = np.sort([rng.choice(4, 2, replace=False) for _ in range(8)]).astype(np.int32)
    first = np.array([0, 0.1, 0.3, 0.5, 0.6, 0.8, 0.9, 1])
    weights = (1 - share) * np.transpose([first, 1 - first]).ravel()
    table, uniform = (
        SparseRows(2 * np.arange(9), columns.ravel(), weights, 4),
        np.full(8, share / 4),
    )
    sets = Sets(BALLS.get(kind, Nominal), table, np.full(8, 0.05), True, uniform if share else None)
    if kind == "interval":
        bounds = {"lower": 0.8 * weights, "upper": weights + 0.2, "unlisted_upper": uniform + 0.05}
        sets = replace(sets, **bounds)
    return Problem(sets, np.ones((4, 2), bool), 0.9, rng.random(8))


VALUES = np.array([3.0, -2.0, 0.5, 1.0])
KINDS = ["tv", "kl", "chi2", "likelihood", "interval"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0, 0.3])
def test_a_reward_for_unlisted_outcomes_is_not_paid_on_listed_ones(kind, share):
    problem = replace(smoothed(kind, share), unlisted_rewards=np.linspace(-6, 2, 8))
    expected = reference.bellman(problem, VALUES)
    assert_allclose(backend.bellman(problem, VALUES), expected, atol=1e-7)
    table = worst_rows(problem, VALUES)
    is_listed = np.isin(table.keys(), problem.sets.table.keys())
    paid = np.where(is_listed, 0, problem.unlisted_rewards[entry_rows(table.indptr)])
    assert np.array_equal(table.rewards, paid)


@pytest.mark.parametrize(
    ("kind", "listed"),
    [("kl", 3), ("chi2", 3), ("kl", 2), ("chi2", 2), ("nominal", 2), ("interval", 2)],
)
@pytest.mark.parametrize("is_open", [False, True])
def test_the_value_of_an_impossible_outcome_costs_no_accuracy(kind, listed, is_open):
    def swept(listed, far):
        weights = np.array([0.4, 0.6, 0])[:listed]
        table = SparseRows(np.array([0, listed]), np.arange(listed, dtype=np.int32), weights, 3)
        sets = Sets(BALLS.get(kind, Nominal), table, np.array([0.1]), is_open)
        if kind == "interval":
            sets = replace(sets, lower=weights - 0.1, upper=weights + 0.1)
        problem = Problem(sets, np.ones((1, 1), bool), 1, np.zeros(1), None, np.array([1, far]))
        return backend.iterate(problem, None, np.zeros(1), 1)

    for far in (-1e15, 1e15):
        found = swept(listed, far)
        assert abs(found.q - swept(2, 0.0).q) <= 2 * found.error_bound < 1e-12


def chain_of(problem, values, policy):
    operator = Operator(problem)
    swept, choice = operator.choose(values, policy)
    return swept, frozen.Chain(operator, choice)


def step(chain, change):
    moved = np.zeros(len(change))
    chain.advance(moved, change, 0.0, True, 1)
    return moved


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_a_chain_keeps_the_mass_and_the_expectation_of_the_choice(kind, share, scale):
    problem, policy = smoothed(kind, share), np.tile([0.25, 0.75], (4, 1))
    swept, chain = chain_of(problem, scale * VALUES, policy)
    rewards = (policy * problem.pair_rewards.reshape(4, 2)).sum(axis=1)
    assert_allclose(step(chain, np.ones(4)), problem.gamma, rtol=1e-6)
    assert_allclose(step(chain, scale * VALUES), swept - rewards, atol=1e-6 * scale)


def test_a_chain_stops_at_an_ending_and_at_a_clipped_value():
    table = SparseRows(np.array([0, 2, 3]), np.int32([0, 1, 0]), np.array([0.25, 0.75, 1]), 2)
    sets = Sets(Nominal, replace(table, ends=np.array([False, True, False])), np.zeros(2))
    problem = Problem(sets, np.ones((2, 1), bool), 0.5, np.array([0.0, 9]), ceiling=5)
    _, chain = chain_of(problem, np.zeros(2), np.ones((2, 1)))
    assert step(chain, np.array([8.0, 128])).tolist() == [1, 0]
