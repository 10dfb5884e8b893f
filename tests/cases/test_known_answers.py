"""Values from other tools, from books, and from closed forms."""

from importlib.util import find_spec

import gymnasium
import numpy as np
import pytest
from tests import environments

import drqi
from drqi.io import sepsis
from drqi.simulate.worlds import gambler, uniform_behaviour


def to_digits(expected, digits):
    """Equal to a figure that was rounded to so many decimals, given the default tolerance."""
    return pytest.approx(expected, abs=0.5 * 10.0**-digits + 1e-8)


GYMNASIUM = [
    ("FrozenLake-v1", {}, 0.542025932),
    ("FrozenLake8x8-v1", {}, 0.414640362),
    ("CliffWalking", {}, -12.247897700),
    ("CliffWalking", {"is_slippery": True}, -46.352672182),
    ("Taxi", {}, 6.327464315),
    ("Taxi", {"is_rainy": True}, 2.247629324),
    ("FrozenLake-v1", {"success_rate": 1.0}, 0.99**5),
]


@pytest.mark.parametrize(("name", "options", "expected"), GYMNASIUM)
def test_gymnasium(solver, name, options, expected):
    mdp = drqi.from_gymnasium(environments.make(name, **options), gamma=0.99)
    solution = solver.solve(mdp)
    assert solution.start_value == to_digits(expected, 9)
    assert solver.evaluate(mdp, solution.policy).start_value == to_digits(expected, 9)


@pytest.mark.parametrize(
    ("name", "overwrites", "right", "wrong"),
    [("FrozenLake-v1", True, 0.542, 0.385), ("CliffWalking", False, -12.248, -100)],
)
def test_a_careless_reading_of_gymnasium_gives_another_value(name, overwrites, right, wrong):
    env = gymnasium.make(name).unwrapped
    size = len(env.P)
    p, rewards = np.zeros((size, 4, size + 1)), np.zeros((size + 1, 4))
    for state, action in np.ndindex(size, 4):
        for share, following, reward, _ in env.P[state][action]:
            p[state, action, following] = share + (not overwrites) * p[state, action, following]
            rewards[state, action] += share * reward
    p = np.concatenate((p, np.zeros((1, 4, size + 1))))
    p[..., size] = np.maximum(1 - p.sum(axis=-1), 0)
    careless = drqi.MDP(p, rewards, 0.99, start=np.append(env.initial_state_distrib, 0))
    assert drqi.solve(careless).start_value == to_digits(wrong, 3) != right


def test_entries_of_probability_zero_are_outside_the_nominal_support(solver):
    mdp = drqi.from_gymnasium(environments.make("FrozenLake-v1", success_rate=1.0), gamma=0.99)
    assert solver.solve(mdp, drqi.TV(0.5, support="nominal")).start_value == to_digits(0.99**5, 9)


@pytest.mark.parametrize(
    ("name", "options"), [("Taxi", {"fickle_passenger": True}), ("Blackjack-v1", {})]
)
def test_environments_without_a_faithful_model_are_refused(name, options):
    with pytest.raises(drqi.InputError):
        drqi.from_gymnasium(environments.make(name, **options), gamma=0.99)


def test_undiscounted_frozenlake(solver):
    mdp = drqi.from_gymnasium("FrozenLake-v1", gamma=1)
    assert solver.solve(mdp, horizon=100).start_value == to_digits(0.744190, 6)
    solution = solver.solve(mdp)
    assert abs(solution.start_value - 14 / 17) <= solution.error_bound <= 1e-8
    # Moving up along the top row for ever is greedy too, and earns nothing.
    assert solver.evaluate(mdp, solution.policy).start_value == to_digits(14 / 17, 9)
    assert solver.evaluate(mdp, [3] * 16).start_value == to_digits(0, 9)


@pytest.mark.parametrize(("radius", "expected"), [(0, 2.3), (0.5, 1.1), (1, 1.0)])
def test_the_row_of_craam2(solver, radius, expected):
    found = solver.worst_case([0.4, 0.3, 0.1, 0.2], [1, 2, 5, 4], drqi.TV(radius))
    assert found.value == to_digits(expected, 9)


def test_the_two_state_model_of_puterman(solver):
    p = [[[0.5, 0.5], [0, 1]], [[0, 1], [0, 0]]]
    mdp = drqi.MDP(p, [[5, 10], [-1, 0]], 0.95, allowed=[[1, 1], [1, 0]])
    solution = solver.solve(mdp)
    assert solution.values == to_digits([-8.571429, -20], 6)
    assert solution.policy.tolist() == [0, 0]
    assert solution.q == to_digits(np.array([[-8.571429, -9], [-20, -np.inf]]), 6)


@pytest.mark.parametrize(
    ("gamma", "horizon", "expected"),
    [
        (0.9, None, [26.244, 29.484, 33.484]),
        (0.96, None, [74.6496, 78.1056, 82.1056]),
        (0.9, 3, [2.6973, 5.9373, 9.9373]),
    ],
)
def test_the_forest_of_pymdptoolbox(solver, gamma, horizon, expected):
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    mdp = drqi.MDP(np.stack((wait, cut), axis=1), [[0, 0], [0, 1], [4, 2]], gamma)
    values = solver.solve(mdp, horizon=horizon).values
    assert (values if horizon is None else values[0]) == to_digits(expected, 9)


def test_icu_sepsis():
    if find_spec("icu_sepsis") is None:
        pytest.skip("needs the sepsis extra")
    mdp, clinicians = sepsis.load(1.0)
    assert drqi.evaluate(mdp, uniform_behaviour(mdp)).start_value == to_digits(0.780071, 6)
    assert drqi.evaluate(mdp, clinicians).start_value == to_digits(0.781845, 6)
    best = drqi.solve(mdp)
    assert best.start_value == to_digits(0.875142, 6)
    assert drqi.reference.evaluate(mdp, best.policy).start_value == to_digits(0.875142, 6)


def test_the_gambler_with_a_good_coin_stakes_one(solver):
    odds, balances = 0.4 / 0.6, np.arange(1, 10)
    expected = (1 - odds**balances) / (1 - odds**10)
    assert solver.solve(gambler(0.6, goal=10)).values[1:10] == to_digits(expected, 9)
    # Total variation takes its radius straight from the chance of heads.
    robust = solver.solve(gambler(0.7, goal=10), drqi.TV(0.1, support="nominal"))
    assert robust.values[1:10] == to_digits(expected, 9)


@pytest.mark.parametrize(
    ("file", "ball", "expected"),
    [
        ("machine_replacement_mdp.csv", None, -5.338297),
        ("riverswim_mdp.csv", None, 1530.963998),
        ("riverswim_mdp.csv", drqi.TV(0.1, support="nominal"), 163.819566),
    ],
)
def test_the_models_of_craam2(solver, craam2, file, ball, expected):
    solution = solver.solve(drqi.read_model(craam2 / file, gamma=0.9), ball)
    assert solution.values[0] == to_digits(expected, 6)
    assert solution.assumptions == ()


@pytest.mark.parametrize(
    ("support", "expected"), [("nominal", 245.729349), ("simplex", 169.631063)]
)
def test_riverswim_with_a_mean_reward_for_each_pair(solver, craam2, support, expected):
    river = drqi.read_model(craam2 / "riverswim_mdp.csv", gamma=0.9)
    mdp = drqi.MDP(river.transitions, river.rewards, 0.9)
    assert solver.solve(mdp, drqi.TV(0.1, support=support)).values[0] == to_digits(expected, 6)


def test_a_file_with_several_models_is_refused(craam2):
    with pytest.raises(drqi.InputError, match="idoutcome"):
        drqi.read_model(craam2 / "small_oneaction.csv", gamma=0.9)
