"""Reach and RewardUntil in small games, against every policy and every vertex of every set."""

from itertools import permutations, product

import numpy as np
import pytest
from tests.fast.episodic.brute_force import box, box_vertex, filled, tv_vertex

import drqi

STATES, ACTIONS, GOAL = 4, 2, 3
SETS = {
    "nominal": (lambda p: None, lambda p, order: p),
    "tv": (lambda p: drqi.TV(0.15), lambda p, order: tv_vertex(0.15, "simplex", p, order)),
    "tv-support": (
        lambda p: drqi.TV(0.4, support="nominal"),
        lambda p, order: tv_vertex(0.4, "nominal", p, order),
    ),
    "interval": (
        lambda p: drqi.Interval(*box(0.35, p)),
        lambda p, order: box_vertex(0.35, p, order),
    ),
}
BOXES = {
    "linf": (drqi.LInf(0.3), lambda p: (np.maximum(p - 0.3, 0), p + 0.3)),
    "cvar": (drqi.CVaR(0.4), lambda p: (0 * p, p / 0.6)),
    "contamination": (drqi.Contamination(0.15), lambda p: (0.85 * p, 1 + p)),
}
VERTICES = SETS | {
    name: (lambda p, ball=ball: ball, lambda p, order, ends=ends: filled(*ends(p), order))
    for name, (ball, ends) in BOXES.items()
}


def random_model(seed):
    """Sparse rows and many free moves, so that values of 0, 1 and infinity are all common."""
    rng, shape = np.random.default_rng(seed), (STATES, ACTIONS, STATES)
    weights = rng.random(shape) * (rng.random(shape) < 0.3)
    np.put_along_axis(weights, rng.integers(STATES, size=(STATES, ACTIONS, 1)), 0.7, axis=2)
    p = weights / weights.sum(axis=2, keepdims=True)
    return p, rng.integers(1, 4, shape[:2]) * (rng.random(shape[:2]) < 0.5)


def chain_values(rows, costs):
    """Of a chain: the chance of reaching the goal, and the cost until then."""
    moves, eye = rows[:, :GOAL], np.eye(GOAL)
    leads = np.linalg.matrix_power(eye + (moves > 0), GOAL) > 0
    can = leads @ (rows[:, GOAL] > 0)
    chance, cost = np.linalg.solve(
        eye - moves * can[:, None], np.stack((rows[:, GOAL], costs), 1)
    ).T
    return chance * can, np.where(leads @ ~can, np.inf, cost)


def by_policy(p, costs, vertex):
    """For each policy, both values under each of nature's strategies."""
    corners = {
        pair: np.unique([vertex(p[pair], order) for order in permutations(range(STATES))], axis=0)
        for pair in product(range(GOAL), range(ACTIONS))
    }
    return {
        policy: np.array(
            [
                chain_values(np.array(rows), costs[range(GOAL), policy])
                for rows in product(*(corners[pair] for pair in enumerate(policy)))
            ]
        )
        for policy in product(range(ACTIONS), repeat=GOAL)
    }


def assert_within(solution, expected):
    found, errors = solution.values[:GOAL], solution.errors[:GOAL]
    finite = np.isfinite(expected)
    assert np.array_equal(np.isfinite(found), finite)
    assert (np.abs(found[finite] - expected[finite]) <= errors[finite] + 1e-11).all()


def check(solve, seed, kind):
    (p, costs), (ball, vertex) = random_model(seed), VERTICES[kind]
    mdp, table = drqi.MDP(p, costs, 1), by_policy(p, costs, vertex)
    for (at, question), minimize, nature in product(
        enumerate((drqi.Reach, drqi.RewardUntil)), (False, True), ("worst", "best")
    ):
        reply = np.min if minimize == (nature == "best") else np.max
        worth = {policy: reply(both[:, at], axis=0) for policy, both in table.items()}
        objective = question(GOAL, minimize=minimize)
        found = solve(mdp, ball(p), objective=objective, nature=nature, rtol=1e-6)
        if found is not None:
            assert_within(found, (np.min if minimize else np.max)(list(worth.values()), axis=0))
            assert_within(found, worth[tuple(found.policy[:GOAL])])
            best = (np.min if minimize else np.max)(found.q[:GOAL], axis=1)
            np.testing.assert_allclose(best, found.values[:GOAL], atol=1e-5)


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize("seed", range(2))
def test_values_and_policies_match_brute_force(seed, kind):
    check(drqi.solve, seed, kind)


@pytest.mark.deep
@pytest.mark.parametrize("kind", VERTICES)
@pytest.mark.parametrize("seed", range(2, 60))
def test_many_more_games_match_brute_force(seed, kind):
    check(drqi.solve, seed, kind)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("nominal", 0),
        ("nominal", 1),
        *(
            pytest.param(kind, seed, marks=pytest.mark.deep)
            for kind in SETS
            for seed in range(2, 4)
        ),
    ],
)
def test_the_reference_matches_brute_force_or_refuses(kind, seed):
    def solve(*arguments, **options):
        try:
            found = drqi.reference.solve(*arguments, **options)
            assert found.q.shape == (STATES, ACTIONS)  # It is computed now, and may be refused too.
        except drqi.SolverError:
            assert kind != "nominal"
            return None
        return found

    check(solve, seed, kind)


@pytest.mark.parametrize("mistake", [{"nature": "worst"}, {"objective": drqi.Reach(GOAL)}])
def test_a_solver_that_ignores_part_of_the_question_is_rejected(mistake):
    with pytest.raises(AssertionError):
        check(lambda *given, **options: drqi.solve(*given, **options | mistake), 0, "tv-support")


@pytest.mark.parametrize("solver", [drqi.fast, drqi.reference], ids=["fast", "reference"])
@pytest.mark.parametrize("minimize", [False, True])
def test_a_horizon_bounds_the_steps_and_zeros_meet_rtol(solver, minimize):
    # Each step moves on with a chance that nature picks from 0 to 1/2.
    upper = np.eye(4) + 0.5 * np.eye(4, k=1)
    mdp = drqi.MDP(np.eye(4), np.ones((4, 1)), 1)
    ball, asked = drqi.Interval(np.zeros((4, 4)), upper), {"horizon": 2, "rtol": 1e-9}
    found = solver.solve(mdp, ball, objective=drqi.Reach(3, minimize=minimize), **asked)
    assert found.values[0] == pytest.approx([0, 0.25, 0.75, 1] if minimize else [0, 0, 0, 1])
    found = solver.solve(mdp, ball, objective=drqi.RewardUntil(3, minimize=minimize), **asked)
    assert found.values[0] == pytest.approx([2, 2, 2, 0] if minimize else [2, 2, 1.5, 0])


@pytest.mark.parametrize("ball", [None, drqi.KL(0.0)], ids=["nominal", "kl"])
def test_a_random_policy_that_may_fall_into_a_pit_costs_infinity(ball):
    p = np.eye(4)[[[3, 2], [3, 0], [2, 2], [3, 3]]]
    mdp, until = (
        drqi.MDP(p, [[1, 1], [2, 4], [0, 0], [0, 0]], 1),
        drqi.RewardUntil(3, minimize=True),
    )
    for first, expected in (([1, 0], [1, 3.5, np.inf, 0]), ([0.9, 0.1], [np.inf] * 3 + [0])):
        policy = [first, [0.5, 0.5], [1, 0], [1, 0]]
        assert drqi.evaluate(mdp, policy, ball, objective=until).values == pytest.approx(expected)


def test_an_ending_reaches_only_the_state_that_it_enters():
    lake = drqi.from_gymnasium("FrozenLake-v1", gamma=0.5)
    assert drqi.solve(lake, objective=drqi.Reach(15)).start_value == pytest.approx(14 / 17)
    assert drqi.solve(lake, objective=drqi.Reach([15], avoid=[1, 4])).start_value == 0
    assert drqi.solve(lake, objective=drqi.RewardUntil(15, minimize=True)).start_value == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": drqi.Reach("goal")}, "unknown state 'goal'"),
        ({"objective": drqi.Reach([True, False, True])}, "3 booleans for 2 states"),
        ({"objective": drqi.RewardUntil([])}, "one sign"),
        ({"objective": drqi.RewardUntil(1, reward="time")}, "no reward model 'time'"),
        ({"objective": "reach"}, "must be a drqi.Reach"),
        ({"nature": "max"}, "worst, best"),
        ({"rtol": 0}, "rtol must be a positive"),
        ({"final_values": [0, 0]}, "needs a horizon"),
        ({"final_values": [0], "horizon": 1}, "shape"),
    ],
)
def test_a_bad_question_is_refused(options, message):
    with pytest.raises(drqi.InputError, match=message):
        drqi.solve(drqi.MDP(np.eye(2), [[1], [-1]], 1), **options)
