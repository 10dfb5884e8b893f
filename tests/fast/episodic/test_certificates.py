"""The checks must reject every vector that is not a bound, including other Bellman fixed points."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from tests.generators import ball_of, distributions, each_ball_and_none

import drqi
from drqi.core.lowering import problem_of
from drqi.core.sparse_rows import SparseRows
from drqi.fast import backend
from drqi.fast.episodic import infinite, proof
from drqi.fast.episodic.game import Game
from drqi.fast.episodic.listing import nth_unlisted
from drqi.fast.menus import solver
from drqi.fast.menus.menu import Discount

WAIT, LEAVE = np.array([[1.0, 0], [0, 0]]), np.array([[0, 1.0], [0, 0]])
UPPER, LOWER = 1, -1


def wait_or_leave(reward, ball=None):
    p = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    mdp = drqi.MDP(p, [[0, reward], [0, 0]], gamma=1, allowed=[[1, 1], [0, 0]])
    return problem_of(mdp, ball)


def pairs(values):
    return np.column_stack((values, np.zeros(len(values))))


def holds(problem, values, policy, side):
    game = Game(problem)
    return proof.holds(game, game.look(pairs(values), Discount()), pairs(values), policy, side)


def is_level(problem, values, side):
    game = Game(problem)
    return game.is_level(game.look(pairs(values), Discount()), side)


@pytest.mark.parametrize(
    ("reward", "endless", "side", "policy", "value", "is_bound"),
    [
        (1, 0, UPPER, None, 1.001, True),
        (1, 0, UPPER, None, 0.999, False),
        (-1, 0, UPPER, None, 0, True),
        (-1, 0, UPPER, None, -0.5, False),  # It solves V = T V, but waiting earns 0.
        (-1, -np.inf, UPPER, None, -0.5, True),
        (1, np.inf, UPPER, None, 5, False),
        (1, 0, LOWER, LEAVE, 0.999, True),
        (1, 0, LOWER, LEAVE, 1.001, False),
        (1, 0, LOWER, WAIT, 0, True),
        (1, 0, LOWER, WAIT, 0.999, False),  # Greedy for the optimal values, but it never collects.
        (-1, -np.inf, LOWER, WAIT, -5, False),
    ],
)
def test_only_bounds_pass(reward, endless, side, policy, value, is_bound):
    problem = replace(wait_or_leave(reward), endless=endless)
    assert holds(problem, [value, 0], policy, side).all() == is_bound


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
        (drqi.Wasserstein(1, metric=[[0, np.inf], [1, 0]]), False),
        (drqi.Interval([0, 0], [1, 1]), True),
        (drqi.Interval([1, 0], [1, 1]), False),
    ],
)
def test_any_leak_from_a_cycle_is_seen(ball, can_leave):
    assert is_level(wait_or_leave(0, ball), [0, -1], LOWER)[0] != can_leave


@pytest.mark.parametrize("ball", [None, drqi.KL(np.inf), drqi.TV(np.inf, support="nominal")])
def test_no_radius_caps_a_row_whose_only_outcome_is_too_high(ball):
    assert not is_level(wait_or_leave(1, ball), [0, 0], UPPER)[1]


@each_ball_and_none
@pytest.mark.parametrize("support", ["simplex", "nominal"])
@pytest.mark.parametrize("radius", [0.13, 0.61])
def test_what_nature_can_rule_out_agrees_with_the_kernels(name, support, radius):
    """Nature can keep play in a set if the least mass outside is 0, and must if the most is."""
    rng = np.random.default_rng(0)
    p = distributions(rng, (5, 2, 5))
    ball = ball_of(name, p, radius, support, rng.uniform(0.5, 2, (5, 5)) * (1 - np.eye(5)))
    game = Game(problem_of(drqi.MDP(p, np.zeros((5, 2)), 1), ball))
    # The likelihood ball shrinks a mass below any rounding, but never to 0.
    dust = 0 if name == "likelihood" else 1e-14

    def mass(extremum, marked):
        return (p if ball is None else extremum(p, 1.0 * marked, ball).distribution) @ marked

    for size in range(5):
        outside = rng.permutation(5) >= size
        inside = np.append(~outside, False)
        assert np.array_equal(
            game.keeps(inside, True), mass(drqi.worst_case, outside).ravel() <= dust
        )
        assert np.array_equal(game.keeps(inside, False), mass(drqi.best_case, outside).ravel() == 0)


def test_every_action_of_a_tied_mixture_must_keep_to_the_bound():
    # Q - V is exactly 0 at state 0, but one action has a target on the wrong side.
    p = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    problem = problem_of(drqi.MDP(p, np.zeros((3, 2)), 1), None)
    policy, values = np.full((3, 2), 0.5), np.array([2.0, 1, 3])
    for side in (UPPER, LOWER):
        assert holds(problem, side * values, policy, side).tolist() == [False, True, True]


@pytest.mark.parametrize(("paid", "later"), [(0.1, 0.2), (0.1, 0.7)])
@pytest.mark.parametrize("side", [UPPER, LOWER])
def test_a_target_that_equals_the_value_only_by_rounding_lies_on_its_true_side(paid, later, side):
    problem = problem_of(drqi.MDP([[[0, 1]], [[0, 1]]], [[paid], [0]], 1), None)
    excess = Fraction(paid) + Fraction(later) - Fraction(paid + later)
    assert excess != 0
    assert is_level(problem, [paid + later, later], side).tolist() == [side * excess < 0, True]


@pytest.mark.parametrize("shift", [-1e-6, 1e-6])
def test_a_wrong_search_gives_an_error_and_not_a_wrong_number(monkeypatch, shift):
    right = solver.solve

    def wrong(*arguments, **options):
        found = right(*arguments, **options)
        found.upper[0, 0] += shift
        return found

    monkeypatch.setattr(solver, "solve", wrong)
    with pytest.raises(drqi.SolverError):
        backend.fixed_point(wait_or_leave(1, drqi.KL(0.1)), None, None)


def test_an_estimate_is_refused():
    problem = wait_or_leave(1)
    smoothed = replace(problem, sets=replace(problem.sets, uniform=np.zeros(4)))
    for estimate in (smoothed, replace(problem, floor=0.0)):
        with pytest.raises(drqi.SolverError, match="only the values of a model"):
            backend.fixed_point(estimate, None, None)


@pytest.mark.parametrize(("radius", "is_capped"), [(1.09, False), (1.1, True)])
def test_each_barred_outcome_moves_to_its_own_nearest_permitted_one(radius, is_capped):
    # State 0 is 1 away from state 1, and state 3 is 3 away from state 2.
    places = np.array([0, 1, 4, 7])
    mdp = drqi.MDP([[[0.2, 0.1, 0.4, 0.3]]] * 4, np.zeros((4, 1)), gamma=1)
    game = Game(problem_of(mdp, drqi.Wasserstein(radius, np.abs(places[:, None] - places))))
    assert game.keeps(np.array([0, 1, 1, 0, 0], bool), True).tolist() == [is_capped] * 4


def test_a_gain_is_endless_only_where_nature_has_no_way_out():
    # State 1 loops and pays, state 0 leads to it, and state 2 is terminal.
    p, allowed = [[[0, 1, 0]], [[0, 1, 0]], [[0, 0, 1]]], [[1], [1], [0]]
    mdp, policy = drqi.MDP(p, [[1], [1], [0]], gamma=1, allowed=allowed), np.array(allowed, float)
    infinite.require_finite(Game(problem_of(mdp, drqi.TV(0.1))), None, policy, np.zeros((3, 2)))
    with pytest.raises(drqi.InputError, match="grows"):
        infinite.require_finite(Game(problem_of(mdp, None)), None, policy, np.zeros((3, 2)))


@pytest.mark.parametrize("turn", range(3))
def test_the_unlisted_columns_of_each_row_in_turn(turn):
    rng = np.random.default_rng(0)
    is_listed, values = rng.random((40, 5)) < 0.7, rng.random(5)
    table = SparseRows.of(sparse.csr_array(1.0 * is_listed))
    found = nth_unlisted(table, values.argsort(), np.arange(40), np.full(40, turn))
    cheapest = np.where(is_listed, np.inf, values).argsort(axis=1)[:, turn]
    assert found.tolist() == np.where((~is_listed).sum(axis=1) > turn, cheapest, -1).tolist()
