"""A ball that a user gives by its constraints, and the tables of the built-in ones."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import drqi
from drqi.core.balls import BALLS
from drqi.fast.balls import KERNELS
from drqi.reference.balls import SOLVERS
from drqi.simulate.worlds import random_mdp
from drqi.testing.exact.balls import EXACT_BALLS

each_side = pytest.mark.parametrize("side", [drqi, drqi.reference], ids=["fast", "reference"])


class Hellinger(drqi.Ball):
    def constraints(self, p, q, radius):
        return [np.sqrt(q) @ cp.sqrt(p) >= 1 - radius]


class OwnTV(drqi.Ball):
    def constraints(self, p, q, radius):
        return [cp.norm1(p - q) <= 2 * radius]


class OwnChiSquare(drqi.Ball):
    leaves_support = False

    def constraints(self, p, q, radius):
        return [cp.sum_squares((p - q) / np.sqrt(q)) <= radius]


def with_endings(gamma):
    """Rewards by transition, an action that is not allowed, and a state without actions."""
    rng = np.random.default_rng(0)
    moves = random_mdp(4, 2, 3, 0.5, seed=0).transitions.toarray().reshape(4, 2, 4)
    ends = (moves > 0) & (moves == moves.max(axis=2, keepdims=True))
    allowed = [[1, 1], [1, 0], [1, 1], [0, 0]]
    return drqi.MDP(moves, rng.random(moves.shape), gamma, terminated=ends, allowed=allowed)


@pytest.mark.parametrize("table", ["KERNELS", "SOLVERS", "EXACT_BALLS", "drqi.__all__"])
def test_every_built_in_ball_is_in_every_table(table):
    exported = [getattr(drqi, name) for name in drqi.__all__]
    judged = [ball.drawn_as for ball in EXACT_BALLS.values()]
    tables = {"KERNELS": KERNELS, "SOLVERS": SOLVERS, "EXACT_BALLS": judged}
    entries = tables.get(table, exported)
    assert not [ball for ball in BALLS.values() if ball not in entries], f"{table} lacks these"


@each_side
def test_weights_by_row_are_those_of_each_row_alone(side):
    p, v = np.array([[0.5, 0.5, 0], [0.2, 0.3, 0.5]]), [3, 1, 0]
    weights = np.array([[1, 3, 1], [2, 1, 6]])
    # On the simplex, the first row moves 0.2 to the last state. The second moves 2 / 15 by one.
    for support, first in (("simplex", 1.4), ("nominal", 1.8)):
        stated = weights if support == "simplex" else sparse.csr_array(weights * (p > 0))
        found = side.worst_case(p, v, drqi.TV(0.2, weights=stated, support=support))
        assert found.value == pytest.approx([first, 0.9 - 4 / 15])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: drqi.TV(0.1, weights=[1, -1, 1]), "must lie between"),
        (lambda: drqi.TV(0.1, weights=[1, 1]), "for 2 states, but there are 3"),
        (lambda: drqi.TV(0.1, weights=[1, 1, 0]), "each needs a positive weight"),
        (lambda: drqi.TV(0.1, weights=[0, 1, 1], support="nominal"), "without a positive weight"),
        (lambda: drqi.CVaR(95), "a share from 0 to 1"),
        (lambda: drqi.Contamination(np.inf), "a share from 0 to 1"),
    ],
)
def test_bad_weights_and_shares_are_refused(make, cause):
    with pytest.raises(drqi.InputError, match=cause):
        drqi.worst_case([0.5, 0.5, 0], [0, 1, 2], make())


@each_side
@pytest.mark.parametrize("radius", [0, 1e-4, 0.01, 0.2, 2])
def test_hellinger_turns_the_root_of_a_coin_by_an_angle(side, radius):
    angle = max(np.arcsin(np.sqrt(0.7)) - np.arccos(max(1 - radius, 0)), 0)
    worst = side.worst_case([0.3, 0.7], [2, 5], Hellinger(radius))
    assert worst.value == pytest.approx(2 + 3 * np.sin(angle) ** 2, abs=3e-8)
    assert worst.distribution @ [2, 5] == pytest.approx(worst.value)
    assert np.isnan(worst.dual)


@each_side
@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        (OwnTV(0.1), drqi.TV(0.1)),
        (OwnTV(0.1, support="nominal"), drqi.TV(0.1, support="nominal")),
        (OwnChiSquare(np.arange(8).reshape(4, 2) / 9), drqi.ChiSquare(np.arange(8) / 9)),
    ],
)
@pytest.mark.parametrize(("gamma", "horizon"), [(0.9, None), (1, 3), (1, None)])
@pytest.mark.deep(but_one_in=5)
def test_a_copy_of_a_built_in_ball_gives_its_values(side, own, built_in, gamma, horizon):
    mdp, mixed = with_endings(gamma), [[0.3, 0.7], [1, 0], [0.5, 0.5], [0, 0]]
    for policy in ((), (mixed,)):
        run = "evaluate" if policy else "solve"
        found = getattr(side, run)(mdp, *policy, own, horizon=horizon)
        exact = getattr(drqi, run)(mdp, *policy, built_in, horizon=horizon)
        assert np.abs(found.values - exact.values).max() <= found.error_bound + 1e-8 < 1e-5
        assert found.policy.tolist() == exact.policy.tolist()
        assert "not proved" in found.assumptions[0]
        assert found.assumptions[1:] == exact.assumptions
        assert np.abs(found.values - drqi.solve(mdp, horizon=horizon).values).max() > 0.01


@each_side
def test_outcomes_come_in_the_order_of_the_states(side):
    class Capped(drqi.TV):
        def constraints(self, p, q, radius):
            return [p <= q + radius * np.array([1, 0, 2])]

    assert side.worst_case([0, 1, 0], [0, 10, 1], Capped(0.1)).value == pytest.approx(7.2)


@each_side
def test_a_ball_that_cannot_be_solved_is_refused(side):
    class Concave(drqi.Ball):
        def constraints(self, p, q, radius):
            return [cp.norm1(p - q) >= radius]

    class Empty(drqi.Ball):
        def constraints(self, p, q, radius):
            return [p >= q + radius]

    class Bare(drqi.Ball):
        def constraints(self, p, q, radius):
            return cp.norm1(p - q) <= radius

    causes = {drqi.Ball(1): "needs a method", Concave(1): "convex", Hellinger(np.inf): "finite"}
    for ball, cause in (causes | {Empty(0.1): "no distribution", Bare(1): "a list"}).items():
        with pytest.raises((drqi.InputError, drqi.SolverError), match=cause):
            side.worst_case([0.5, 0.5], [0, 1], ball)
    with pytest.raises(drqi.InputError, match="nominal"):
        side.solve(random_mdp(700, 1, 2, 0.5, seed=0), Hellinger(0.1))
