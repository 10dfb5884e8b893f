"""The checks must reject every vector that is not a bound, including other Bellman fixed points."""

from dataclasses import replace

import numpy as np
import pytest

import drqi
from drqi.core.lowering import problem_of
from drqi.fast.episodic import proof, solver
from drqi.fast.episodic.moves import Moves
from drqi.fast.episodic.support import can_cap, must_reach

WAIT, LEAVE = np.array([[1.0, 0], [0, 0]]), np.array([[0, 1.0], [0, 0]])


def wait_or_leave(reward, ball=None):
    p = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    mdp = drqi.MDP(p, [[0, reward], [0, 0]], gamma=1, allowed=[[1, 1], [0, 0]])
    return problem_of(mdp, ball)


@pytest.mark.parametrize(
    ("reward", "upper", "is_bound"),
    [
        (1, [1.001, 0], True),
        (1, [0.999, 0], False),
        (1, [0.5, -1], False),  # A terminal state is worth 0.
        (-1, [0, 0], True),
        (-1, [-0.5, 0], False),  # It solves V = T V, but waiting earns 0.
    ],
)
def test_upper_bounds(reward, upper, is_bound):
    assert proof.above(wait_or_leave(reward), None, np.array(upper, float)).all() == is_bound


@pytest.mark.parametrize(
    ("policy", "lower", "is_bound"),
    [
        (LEAVE, [0.999, 0], True),
        (LEAVE, [1.001, 0], False),
        (LEAVE, [1.5, 1], False),
        (WAIT, [0, 0], True),
        (WAIT, [0.999, 0], False),  # Greedy for the optimal values, but it never collects.
    ],
)
def test_lower_bounds(policy, lower, is_bound):
    assert proof.below(wait_or_leave(1), policy, np.array(lower, float)).all() == is_bound


@pytest.mark.parametrize(
    ("ball", "can_leave"),
    [
        (None, False),
        (drqi.TV(0), False),
        (drqi.TV(1e-300), True),
        (drqi.TV(1, support="nominal"), False),
        (drqi.KL(np.inf), False),
        (drqi.Likelihood(1e-9), True),
        (drqi.Wasserstein(0, metric=np.zeros((2, 2))), True),
        (drqi.Wasserstein(0, metric=1 - np.eye(2)), False),
        (drqi.Interval([0, 0], [1, 1]), True),
    ],
)
def test_any_leak_from_a_cycle_is_seen(ball, can_leave):
    values, waiting = np.array([0.0, -1]), WAIT.ravel() > 0
    assert must_reach(wait_or_leave(0, ball), values, values, waiting)[0] != can_leave


@pytest.mark.parametrize("ball", [None, drqi.KL(np.inf), drqi.TV(np.inf, support="nominal")])
def test_no_radius_caps_a_row_whose_only_outcome_is_too_high(ball):
    zeros = np.zeros(2)
    assert not can_cap(wait_or_leave(1, ball), zeros, zeros, LEAVE.ravel() > 0).any()


@pytest.mark.parametrize("shift", [-1e-6, 1e-6])
def test_a_wrong_search_gives_an_error_and_not_a_wrong_number(monkeypatch, shift):
    right = solver.best_response
    monkeypatch.setattr(solver, "best_response", lambda *args: right(*args) + shift)
    with pytest.raises(drqi.SolverError):
        solver.fixed_point(wait_or_leave(1), None, None)


def test_a_clipped_problem_is_refused():
    with pytest.raises(drqi.SolverError, match="only the worst case of a model"):
        solver.fixed_point(replace(wait_or_leave(1), floor=0.0), None, None)


@pytest.mark.parametrize(("radius", "is_capped"), [(1.09, False), (1.1, True)])
def test_each_barred_outcome_moves_to_its_own_nearest_permitted_one(radius, is_capped):
    # State 0 is 1 away from state 1, and state 3 is 3 away from state 2.
    places = np.array([0, 1, 4, 7])
    mdp = drqi.MDP([[[0.2, 0.1, 0.4, 0.3]]] * 4, np.zeros((4, 1)), gamma=1)
    problem = problem_of(mdp, drqi.Wasserstein(radius, np.abs(places[:, None] - places)))
    capped = can_cap(problem, np.array([1.0, 0, 0, 1]), np.zeros(4), np.ones(4, dtype=bool))
    assert capped.tolist() == [is_capped] * 4


@pytest.mark.parametrize(("ball", "is_trapped"), [(None, True), (drqi.TV(0.1), False)])
def test_a_gain_is_endless_only_where_nature_has_no_way_out(ball, is_trapped):
    # State 1 loops and pays, state 0 leads to it, and state 2 is terminal.
    p, allowed = [[[0, 1, 0]], [[0, 1, 0]], [[0, 0, 1]]], [[1], [1], [0]]
    mdp = drqi.MDP(p, [[1], [1], [0]], gamma=1, allowed=allowed)
    moves, policy = Moves.of(mdp.table, mdp.pair_rewards), np.array(allowed, float)
    found = proof.endless_gain(problem_of(mdp, ball), policy, np.zeros(3), moves)
    assert found.tolist() == [is_trapped, is_trapped, False]
