"""Balls that spread mass over many unlisted states, on models far wider than their rows."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import sparse
from tests.generators import WEIGHTED, ball_of, fewer, generators, usual_radii

import drqi
from drqi.core.lowering import problem_of
from drqi.fast import backend
from drqi.reference import game
from drqi.simulate.worlds import random_mdp

SPREADING = ["l2", "linf", WEIGHTED]


@st.composite
def wide_cases(draw, name):
    """Few successors among many states. The cheapest are often listed, and values often tie."""
    rng, size = draw(generators), draw(st.integers(4, 24))
    values = rng.normal(size=size).round(draw(st.sampled_from([9, 0])))
    values[rng.random(size) < draw(st.sampled_from([0, 0.8]))] = draw(st.sampled_from([0.1, -9]))
    values[0] = draw(st.sampled_from([values[0], -50, 1e4]))
    p = np.zeros((size, 1, size))
    for row in p:
        row[0, [*rng.integers(size, size=2), rng.choice(values.argsort()[:3])]] = 0.1 + rng.random(
            3
        )
    p /= p.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=p.shape if draw(st.booleans()) else (size, 1)).round(1)
    ends = (rng.random(p.shape) < 0.3) & (p > 0) if draw(st.booleans()) else None
    rewards = rewards * (p > 0) if rewards.ndim == 3 else rewards
    mdp = drqi.MDP(p, rewards, 0.9, terminated=ends, allowed=np.arange(size)[:, None] < 4)
    radius = draw(usual_radii) * rng.choice([1e-6, 0.1, 1, 1], (size, 1))
    ball = ball_of(name, p, radius, metric=4 * rng.random((1, size)))
    return problem_of(mdp, ball), values


@pytest.mark.parametrize("name", SPREADING)
@fewer(4)
@given(st.data())
def test_a_sweep_is_within_its_own_error_bound_of_mpmath(name, data):
    problem, values = data.draw(wide_cases(name))
    used, found = problem.allowed.ravel(), backend.iterate(problem, None, values, 1)
    exact = game.sweep(game.Game.of(problem), values, used, accuracy=0)
    errors = np.abs(found.q.ravel()[used] - exact.expectations[used])
    assert errors.max() <= found.error_bound + exact.error < 1e-11 * (1 + np.abs(values).max())


@pytest.mark.parametrize("by_outcome", [False, True])
def test_no_receiver_is_overlooked_among_many_weighted_states(by_outcome):
    """With weights by row, every state is listed. Here the cheap states are the heavy ones."""
    rng, size = np.random.default_rng(0), 400
    values, moves = rng.random(size), random_mdp(size, 1, 3, 0.9, seed=0).transitions
    weights = np.exp(rng.normal(size=size) - 6 * values)
    paid = moves.multiply(rng.normal(size=size)) if by_outcome else np.zeros((size, 1))
    mdp, radius = drqi.MDP(moves, paid, 0.9), 10 ** rng.uniform(-4, 0, (size, 1))
    found, expected = (
        drqi.bellman(mdp, values, drqi.TV(radius, weights=stated))
        for stated in (weights, np.tile(weights, (size, 1)))
    )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def corridor(size, gamma):
    """Each state pays 1 on ending, and 0 on moving to the next."""
    states = np.arange(size)
    cells = (states.repeat(2), np.column_stack((states, (states + 1) % size)).ravel())
    moves, own = sparse.csr_array((np.full(2 * size, 0.5), cells)), sparse.eye_array(size)
    return drqi.MDP(moves, own, gamma, terminated=own)


@pytest.mark.parametrize(
    ("ball", "gamma", "ending"),
    [
        (drqi.LInf(0.1), 0.5, 0.4),
        (drqi.LInf(0.1), 1, 0.4),
        (drqi.Contamination(0.2), 1, 0.4),
        (drqi.CVaR(1 / 6), 0.5, 0.4),
        (drqi.L2(0.1), 0.5, 0.5 - 0.1 * (1 - 1 / 3001) ** 0.5),
        (drqi.TV(0.2, weights=np.full(3001, 2)), 0.5, 0.4),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_no_row_is_written_out(ball, gamma, ending):
    drqi.solve(corridor(3001, gamma), ball)  # Compiling takes memory too.
    tracemalloc.start()
    solution = drqi.solve(corridor(3001, gamma), ball)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3001**2
    expected = ending / (1 - gamma * (1 - ending))
    assert np.abs(solution.values - expected).max() <= solution.error_bound + 1e-15


@pytest.mark.parametrize("ball", [drqi.L2(0.1), drqi.TV(0.2, weights=np.ones(3001))])
def test_what_would_write_out_every_row_is_refused(ball):
    with pytest.raises(drqi.InputError, match='support="nominal"'):
        drqi.solve(corridor(3001, 1), ball)
