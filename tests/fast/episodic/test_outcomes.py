"""Which outcomes nature can cause or rule out, and what rounding may decide, by other means."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from tests.generators import ball_of, distributions, each_ball_and_none

import drqi
from drqi.core.lowering import problem_of
from drqi.core.sparse_rows import SparseRows
from drqi.fast.episodic import moves, proof, solver
from drqi.fast.episodic.moves import Moves, NoCandidate
from drqi.fast.episodic.support import _cheapest_unlisted, can_cap, must_reach
from drqi.simulate.worlds import random_mdp

SIZE = 5


@each_ball_and_none
@pytest.mark.parametrize("support", ["simplex", "nominal"])
@pytest.mark.parametrize("radius", [0.13, 0.61])
def test_the_two_tests_agree_with_the_kernels_on_indicator_values(name, support, radius):
    """Nature can cap a row if the least mass above the level is 0, and likewise below it."""
    rng = np.random.default_rng(0)
    p = distributions(rng, (SIZE, 2, SIZE))
    metric = rng.uniform(0.5, 2, (SIZE, SIZE)) * (1 - np.eye(SIZE))
    ball = ball_of(name, p, radius, support, metric)
    problem = problem_of(drqi.MDP(p, np.zeros((SIZE, 2)), 1), ball)
    rows = np.arange(2 * SIZE) != 3
    # The likelihood ball shrinks a mass below any rounding, but never to 0.
    dust = 0 if name == "likelihood" else 1e-14

    def mass(extremum, marked):
        return (p if ball is None else extremum(p, 1.0 * marked, ball).distribution) @ marked

    for level in range(SIZE):
        values, levels = rng.permutation(SIZE) * 1.0, np.full(SIZE, level - 0.5)
        least_above = mass(drqi.worst_case, values > level - 0.5).ravel()
        most_below = mass(drqi.best_case, values < level - 0.5).ravel()
        assert np.array_equal(can_cap(problem, values, levels, rows), rows & (least_above <= dust))
        assert np.array_equal(must_reach(problem, values, levels, rows), rows & (most_below == 0))


def two_loops():
    """State 0 may stay or move to state 1, which stays."""
    return problem_of(drqi.MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], np.zeros((2, 2)), 1), None)


def test_every_action_of_a_tied_mixture_must_keep_to_the_bound():
    # Q - V is exactly 0 at state 0, but one action has a target on the wrong side.
    p = np.eye(3)[[[1, 2], [1, 1], [2, 2]]]
    problem = problem_of(drqi.MDP(p, np.zeros((3, 2)), 1), None)
    policy, values = np.full((3, 2), 0.5), np.array([2.0, 1, 3])
    assert proof.above(problem, policy, values).tolist() == [False, True, True]
    assert proof.below(problem, policy, -values).tolist() == [False, True, True]


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_sign_of_a_mixture_is_claimed_only_where_it_is_sure(size):
    rng = np.random.default_rng(0)
    policy, q = rng.dirichlet(np.ones(6), 200), size * rng.normal(size=(200, 6))
    policy[0], q[0, 0] = np.eye(6)[0], 0
    exact = [
        sum(Fraction(w) * Fraction(x) for w, x in zip(*row, strict=True))
        / sum(map(Fraction, row[0]))
        for row in zip(policy, q, strict=True)
    ]
    rounded = np.array(exact, float)
    assert (policy * q).sum(axis=1).tolist() != rounded.tolist()
    assert not proof._sure_sign(q, 0, policy, rounded).any()
    assert (proof._sure_sign(q, 0, policy, rounded - 1e-13 * size) == 1).all()
    assert not proof._sure_sign(q, 2e-13 * size, policy, rounded - 1e-13 * size).any()


def test_the_allowance_for_mixing_is_that_of_the_longest_mixture():
    short, long = np.eye(8)[0], np.full(8, 1 / 8)
    both = proof.mixing_error(np.array([short, long]), 1)
    assert both == proof.mixing_error(long[None], 1) >= 8 * 2.0**-53


@pytest.mark.parametrize("field", ["uniform", "unlisted_upper"])
def test_an_estimate_is_refused(field):
    problem = two_loops()
    estimate = replace(problem, sets=replace(problem.sets, **{field: np.zeros(4)}))
    with pytest.raises(drqi.SolverError, match="only the worst case of a model"):
        solver.fixed_point(estimate, None, None)


@pytest.mark.parametrize(
    ("paid", "ball", "prize"),
    [
        ([0, 0.5, 0], None, 0.5),
        ([0, 0, 0.25], None, 0.25),
        ([-1, -2, -3], None, 0),
        ([0.1, 0.5, 0], None, np.inf),
        ([0, 0.5, 0], drqi.TV(0.1), 0.5),
    ],
)
def test_the_prize_is_the_greatest_reward_if_only_last_steps_pay(paid, ball, prize):
    # From state 0, play goes on, reaches the terminal state 1, or ends on its way to state 2.
    p, rewards, ends = np.zeros((3, 3, 1, 3))
    p[:, 0], rewards[0, 0], ends[0, 0, 2] = [[0.5, 0.25, 0.25], [0, 1, 0], [1, 0, 0]], paid, 1
    mdp = drqi.MDP(p, rewards, 1, terminated=ends, allowed=[[1], [0], [1]])
    assert solver._Game(problem_of(mdp, ball)).prize == prize


def toll(reward):
    """Each step pays `reward`, and every other step is the last."""
    return problem_of(drqi.MDP([[[0.5, 0.5]], [[0, 1]]], [[reward], [0]], 1), None)


@pytest.mark.parametrize("reward", [1e-3, 1e6, -1e6])
@pytest.mark.parametrize(("share", "is_accepted"), [(1e-7, True), (1e-4, False)])
def test_without_tol_a_wide_enclosure_is_an_error(reward, share, is_accepted, monkeypatch):
    gaps, upper = iter([3, 1, 2]), solver._upper

    def loose(*arguments):
        return upper(*arguments) + next(gaps) * share * abs(reward)

    monkeypatch.setattr(solver, "_upper", loose)
    if not is_accepted:
        with pytest.raises(drqi.SolverError, match="can be proved"):
            solver.fixed_point(toll(reward), None, None)
        return
    point = solver.fixed_point(toll(reward), None, None)
    assert abs(point.values[0] - 2 * reward) <= point.error_bound
    assert point.error_bound <= max(1e-8, 1.01 * share * abs(reward))


def test_an_upper_bound_that_fails_in_one_state_is_not_used():
    game = solver._Game(toll(1))
    too_poor = replace(game.replies(np.zeros(2)), rewards=np.array([0.9, 0]))
    with pytest.raises(NoCandidate):
        solver._upper(game, None, too_poor, 1e-15)


@pytest.mark.parametrize("size", [1e-6, 1e6])
@pytest.mark.parametrize(("fall", "is_noise"), [(1e-7, True), (1e-5, False)])
def test_policy_iteration_gives_up_when_values_fall(size, fall, is_noise, monkeypatch):
    menu = replace(Moves.stops(np.zeros(3, int), 1), rewards=np.array([0.0, 1, 2]))
    values = iter([size, size * (1 - fall), size])
    worths = iter(np.array([[0.0, 1, 0], [0, 1, 2], [0, 1, 2]]))
    monkeypatch.setattr(moves, "chain_values", lambda *_: np.array([next(values)]))
    monkeypatch.setattr(Moves, "worth", lambda *_: next(worths))
    if is_noise:
        assert moves._policy_iteration(menu, 0) == [size]
    else:
        with pytest.raises(NoCandidate, match="too long"):
            moves._policy_iteration(menu, 0)


def test_a_large_well_mixed_chain_is_solved_without_factorising(monkeypatch):
    mdp = random_mdp(40, 1, 5, 0.9, seed=0)
    exact = np.linalg.solve(np.eye(40) - 0.9 * mdp.transitions.toarray(), mdp.rewards.ravel())
    monkeypatch.setattr(moves, "_ALWAYS_FACTORISED", 10)
    monkeypatch.delattr(moves.linalg, "splu")
    found = moves.chain_values(Moves.of(mdp.table, mdp.pair_rewards), 0.9)
    np.testing.assert_allclose(found, exact, rtol=1e-13)


def test_a_lower_bound_that_fails_in_one_state_is_not_used():
    game, policy = solver._Game(toll(1)), np.ones((2, 1))
    too_rich = replace(game.replies(np.zeros(2)), rewards=np.array([1.1, 0]))
    assert solver._lower(game, policy, too_rich, 1e-15)[0] == pytest.approx(2)


@pytest.mark.parametrize(("paid", "later"), [(0.1, 0.2), (0.1, 0.7)])
def test_a_target_that_equals_the_level_only_by_rounding_decides_nothing(paid, later):
    problem = problem_of(drqi.MDP([[[0, 1]], [[0, 1]]], [[paid], [0]], 1), None)
    values, rows = np.array([paid + later, later]), np.ones(2, bool)
    assert Fraction(paid) + Fraction(later) != paid + later
    for decide in (can_cap, must_reach):
        assert decide(problem, values, values, rows).tolist() == [False, True]


@pytest.mark.parametrize(("unlisted", "prize"), [([-2, -2], 1), ([-2, 0.5], np.inf)])
def test_an_unlisted_step_that_pays_leaves_no_limit_on_the_prize(unlisted, prize):
    mdp = drqi.MDP([[[0, 1]], [[0, 1]]], [[1], [0]], 1, allowed=[[1], [0]])
    problem = replace(problem_of(mdp, drqi.TV(0.1)), unlisted_rewards=np.array(unlisted, float))
    assert solver._Game(problem).prize == prize


def test_one_way_out_is_enough_to_break_a_losing_trap():
    # Nature's moves say that both actions stay, but the second cannot be made to.
    mdp = drqi.MDP([[[1, 0], [0, 1]]] * 2, -np.ones((2, 2)), 1, allowed=[[1, 1], [0, 0]])
    staying = Moves.of(mdp.table, mdp.pair_rewards).take([0, 0, 2, 3])
    assert not proof.endless_loss(problem_of(mdp, None), None, np.zeros(2), staying, 0)[0]


def test_only_states_within_half_of_tol_take_the_prize():
    menu = Moves.stops(np.arange(3), 3)
    won = solver._won(menu, np.array([0.96, 0.94, 0.8]), 1, 0.1)
    assert (won.owners.tolist(), won.rewards.tolist()) == ([0, 1, 2], [1, 0, 0])


def test_the_cheapest_unlisted_column_of_each_row():
    rng = np.random.default_rng(0)
    is_listed, values, rows = rng.random((40, 5)) < 0.7, rng.random(5), np.arange(40) != 3
    found = _cheapest_unlisted(SparseRows.of(sparse.csr_array(1.0 * is_listed)), values, rows)
    keys = 5 * np.arange(40) + np.where(is_listed, np.inf, values).argmin(axis=1)
    assert found.tolist() == keys[rows & ~is_listed.all(axis=1)].tolist()
