"""The discounted solver: its error bound against exact fractions, and the work that it saves."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import drqi
from drqi.core.balls import BALLS, Nominal
from drqi.core.lowering import problem_of
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.fast import backend, discounted
from drqi.simulate.worlds import random_mdp


def two_states(gamma, scale):
    """Both states move alike, so TV's worst case is known, and the values are rational."""
    rewards, radius = np.array([0.1, 0.7]) * scale, 0.125
    mdp = drqi.MDP([[[0.25, 0.75]]] * 2, rewards[:, None], gamma)
    low, high, discount = map(Fraction, (*rewards, gamma))
    future = discount / (1 - discount) * (Fraction(3, 8) * low + Fraction(5, 8) * high)
    return mdp, drqi.TV(radius), [low + future, high + future]


def check_bound(solution, exact):
    errors = [abs(Fraction(found) - x) for found, x in zip(solution.values, exact, strict=True)]
    assert max(errors) <= solution.error_bound


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("gamma", [0.3, 0.99, 0.999999])
def test_the_error_bound_covers_rounding(gamma, scale):
    mdp, ball, exact = two_states(gamma, scale)
    solution = drqi.solve(mdp, ball)
    check_bound(solution, exact)
    assert solution.error_bound <= max(1e-8, 1e-14 * float(exact[1]) / (1 - gamma))


def test_a_bound_that_leaves_out_rounding_is_rejected():
    mdp, ball, exact = two_states(0.99, 1e9)
    with pytest.raises(AssertionError):
        check_bound(replace(drqi.solve(mdp, ball), error_bound=1e-8), exact)


def ring(size, gamma):
    """Each of two actions steps to a neighbour or stays, so values travel slowly."""
    rng, rows = np.random.default_rng(0), np.arange(2 * size)
    columns = (rows[:, None] // 2 + [-1, 0, 1]) % size
    weights = rng.dirichlet(np.ones(3), 2 * size)
    moves = sparse.csr_array((weights.ravel(), (rows.repeat(3), columns.ravel())))
    return drqi.MDP(moves, rng.random((size, 2)), gamma)


@pytest.mark.parametrize("size", [40, 200])
@pytest.mark.parametrize("ball", [None, drqi.TV(0.05, support="nominal")], ids=["nominal", "tv"])
def test_a_slowly_mixing_model_takes_few_sweeps(size, ball):
    mdp = ring(size, 0.999)
    solution = drqi.solve(mdp, ball)
    assert solution.sweeps < 150  # Plain iteration needs some 25,000.
    assert np.abs(solution.q.max(axis=1) - solution.values).max() <= 2e-8


@pytest.mark.parametrize("proposal", [np.zeros_like, lambda residual: -50 * residual])
def test_useless_proposals_cost_time_but_not_accuracy(proposal, monkeypatch):
    mdp = ring(20, 0.95)
    expected = drqi.solve(mdp)
    monkeypatch.setattr(discounted.Chain, "advance", lambda *arguments: False)
    monkeypatch.setattr(discounted, "best_response", lambda _, values, *rest: proposal(values))
    found = drqi.solve(mdp)
    assert found.sweeps > expected.sweeps
    assert np.abs(found.values - expected.values).max() <= found.error_bound + expected.error_bound


def test_rows_that_cannot_win_are_skipped():
    mdp = random_mdp(50, 10, 10, 0.99, seed=0)
    point = backend.fixed_point(problem_of(mdp, drqi.TV(0.05)), None, 1e-8)
    assert point.sweeps < 30
    assert point.rows_evaluated < 0.3 * point.sweeps * mdp.allowed.size


def test_running_out_of_sweeps_is_an_error(monkeypatch):
    monkeypatch.setattr(discounted, "_MOST_SWEEPS", 3)
    with pytest.raises(drqi.SolverError, match="after 3 sweeps"):
        drqi.solve(ring(20, 0.99))


@pytest.mark.parametrize("kind", ["tv", "kl", "chi2", "likelihood"])
def test_an_add_l_centre_is_never_written_out(kind):
    size = 3000
    table = SparseRows.of(sparse.csr_array(0.5 * sparse.eye_array(size)))
    sets = Sets(
        BALLS.get(kind, Nominal), table, np.full(size, 0.1), True, np.full(size, 0.5 / size)
    )
    problem = Problem(sets, np.ones((size, 1), dtype=bool), 0.9, np.zeros(size))
    values = np.linspace(0, 1, size)
    backend.bellman(problem, values)  # Compiles.
    tracemalloc.start()
    backend.bellman(problem, values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size**2  # A byte for each entry of the dense centre.


def seesaw(gamma):
    """Two states that swap, so that plain sweeps converge no faster than gamma."""
    return problem_of(drqi.MDP([[[0, 1]], [[1, 0]]], [[1], [-1]], gamma), None)


@pytest.mark.parametrize(("gamma", "tol"), [(0.999, 100), (0.99, 1e-3), (0.95, 1e-10)])
def test_failing_proposals_are_tried_ever_less_often(gamma, tol, monkeypatch):
    proposals = []

    def useless(*arguments):
        proposals.append(arguments)
        return np.array([5.0, -5.0])

    monkeypatch.setattr(discounted, "best_response", useless)
    point = backend.fixed_point(seesaw(gamma), None, tol)
    assert np.abs(point.values - np.array([1, -1]) / (1 + gamma)).max() <= point.error_bound <= tol
    plain = np.log(tol * (1 - gamma)) / np.log(gamma)
    assert point.sweeps - len(proposals) < plain + 5
    # The stretches of plain sweeps double, from 48, and 12 proposals come before each.
    assert len(proposals) == 12 * np.ceil(np.log2(plain / 48 + 1))


@pytest.mark.parametrize("gamma", [0.9, 0.99])
def test_sweeps_that_stop_improving_end_soon(gamma, monkeypatch):
    apply, rng, sweeps = discounted.Operator.apply, np.random.default_rng(0), []

    def noisy(operator, values, *arguments, **options):
        sweeps.append(values)
        assert len(sweeps) < 4000
        return apply(operator, values, *arguments, **options).round(4) + rng.normal(0, 1e-6, 2)

    monkeypatch.setattr(discounted.Operator, "apply", noisy)
    assert discounted.fixed_point(seesaw(gamma), None, 1e-12, None).error_bound > 1e-12
