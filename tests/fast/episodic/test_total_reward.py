from functools import partial

import numpy as np
import pytest
from scipy import optimize, sparse, special
from tests import environments
from tests.fast.episodic import brute_force

import drqi
from drqi.io import sepsis

BALLS = {
    "tv": drqi.TV(0.02),
    "tv-support": drqi.TV(0.05, support="nominal"),
    "kl": drqi.KL(0.02),
    "chi2": drqi.ChiSquare(0.02),
    "likelihood": drqi.Likelihood(0.02),
}


def continuing(mdp):
    table = mdp.table
    weights = table.weights * (1 if table.ends is None else ~table.ends)
    return sparse.csr_array((weights, table.columns, table.indptr), (table.n_rows, table.width))


def linear_programme(mdp):
    """The least V with V >= T V, and V >= 0 if no reward is negative."""
    own = sparse.kron(sparse.eye_array(mdp.n_states), np.ones((mdp.n_actions, 1)))
    floor = 0 if mdp.rewards.min() >= 0 else None
    ones, rewards = np.ones(mdp.n_states), mdp.rewards.ravel()
    return optimize.linprog(ones, continuing(mdp) - own, -rewards, bounds=(floor, None)).x


def assert_close(solution, expected, own_error=1e-10):
    assert solution.error_bound <= 1e-8
    assert np.abs(solution.values - expected).max() <= solution.error_bound + own_error


@pytest.mark.parametrize(
    ("name", "options", "start_value"),
    [
        ("FrozenLake-v1", {}, 14 / 17),
        ("FrozenLake8x8-v1", {}, 1),
        ("CliffWalking", {}, -13),
        ("CliffWalking", {"is_slippery": True}, None),
        ("Taxi", {}, None),
    ],
)
def test_gymnasium_matches_a_linear_programme_and_the_policy_attains_it(name, options, start_value):
    mdp = drqi.from_gymnasium(environments.make(name, **options), gamma=1)
    solution = drqi.solve(mdp)
    assert_close(solution, linear_programme(mdp))
    assert start_value is None or solution.start_value == pytest.approx(start_value, abs=1e-8)
    rows = np.arange(mdp.n_states) * mdp.n_actions + solution.policy
    system = np.eye(mdp.n_states) - continuing(mdp)[rows].toarray()  # Singular if it loops.
    assert_close(solution, np.linalg.solve(system, mdp.rewards.ravel()[rows]))


def test_sepsis_has_the_published_values():
    mdp, clinicians = sepsis.load(1)
    uniform = mdp.allowed / mdp.n_actions
    assert drqi.evaluate(mdp, uniform).start_value == pytest.approx(0.780071, abs=5e-7)
    assert drqi.evaluate(mdp, clinicians).start_value == pytest.approx(0.781845, abs=5e-7)
    assert drqi.solve(mdp).start_value == pytest.approx(0.875142, abs=5e-7)


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize(
    ("name", "horizon"),
    [
        ("FrozenLake-v1", 3000),
        pytest.param("CliffWalking", 200, marks=pytest.mark.deep),
        pytest.param("Taxi", 400, marks=pytest.mark.deep),
    ],
)
def test_robust_values_are_the_limit_of_long_horizons(name, horizon, ball):
    mdp = drqi.from_gymnasium(name, gamma=1)
    solution = drqi.solve(mdp, BALLS[ball])
    assert_close(solution, drqi.solve(mdp, BALLS[ball], horizon=horizon).values[0], 1e-8)
    attained = drqi.evaluate(mdp, solution.policy, BALLS[ball], horizon=horizon)
    assert_close(solution, attained.values[0], 1e-8)


DIVERGENCES = {
    drqi.TV: lambda stay: stay - 0.5,
    partial(drqi.Wasserstein, metric=[[0, 2], [2, 0]]): lambda stay: 2 * (stay - 0.5),
    drqi.KL: lambda stay: special.rel_entr([stay, 1 - stay], 0.5).sum(),
    drqi.ChiSquare: lambda stay: 4 * (stay - 0.5) ** 2,
    drqi.Likelihood: lambda stay: special.rel_entr(0.5, [stay, 1 - stay]).sum(),
}


def coin(stay_reward, exit_reward):
    """State 0 stays or leaves with equal probability; state 1 is terminal."""
    rewards = [[[stay_reward, exit_reward]], [[0, 0]]]
    return drqi.MDP(np.full((2, 1, 2), 0.5), rewards, gamma=1, allowed=[[True], [False]])


@pytest.mark.parametrize("ball", DIVERGENCES)
def test_nature_prolongs_a_costly_episode_as_far_as_its_ball_allows(ball):
    stay = optimize.brentq(lambda p: DIVERGENCES[ball](p) - 0.3, 0.5, 0.999, xtol=1e-15)
    assert_close(drqi.solve(coin(-1, -1), ball(0.3)), [-1 / (1 - stay), 0])


@pytest.mark.parametrize("ball", list(DIVERGENCES)[:-1])
def test_values_jump_at_the_radius_that_lets_nature_close_the_exit(ball):
    closing = DIVERGENCES[ball](1.0)
    assert_close(drqi.solve(coin(0, 1), ball(0.95 * closing)), [1, 0])
    for radius in (closing, 1.05 * closing, np.inf):
        assert_close(drqi.solve(coin(0, 1), ball(radius)), [0, 0])
        assert_close(drqi.solve(coin(0, -1), ball(radius)), [-1, 0])
        with pytest.raises(drqi.InputError, match=r"state 0.*falls"):
            drqi.solve(coin(-1, 0), ball(radius))


GAMES = {
    "nominal": (lambda p: None, lambda p, order: p),
    "tv": (lambda p: drqi.TV(0.15), partial(brute_force.tv_vertex, 0.15, "simplex")),
    "tv-support": (
        lambda p: drqi.TV(0.4, support="nominal"),
        partial(brute_force.tv_vertex, 0.4, "nominal"),
    ),
    "interval": (
        lambda p: drqi.Interval(*brute_force.box(0.35, p)),
        partial(brute_force.box_vertex, 0.35),
    ),
}


def check_game(seed, signs, kind):
    """Compare with brute force; true if the value is finite."""
    mdp, p, rewards = brute_force.random_game(seed, signs)
    ball, vertex = GAMES[kind]
    by_policy = brute_force.policy_values(p, rewards, vertex)
    best = np.append(np.max(list(by_policy.values()), axis=0), 0)
    if not np.isfinite(best).all():
        named = "|".join(f"state {state} " for state in np.flatnonzero(np.isinf(best)))
        with pytest.raises(drqi.InputError, match=named):
            drqi.solve(mdp, ball(p))
        return False
    solution = drqi.solve(mdp, ball(p))
    assert_close(solution, best)
    assert_close(solution, np.append(by_policy[tuple(solution.policy[:-1])], 0))
    return True


@pytest.mark.parametrize("kind", GAMES)
def test_small_games_match_brute_force(kind):
    finite = [check_game(seed, signs, kind) for seed in range(6) for signs in ([1], [-1], [1, -1])]
    assert any(finite)


def chain(*rows):
    """Each state is a list of (next state, reward), one per action; None ends the episode."""
    size, width = len(rows) + 1, max(map(len, rows))
    p, rewards = np.zeros((size, width, size)), np.zeros((size, width))
    for state, row in enumerate(rows):
        for action, (following, reward) in enumerate(row):
            p[state, action, -1 if following is None else following] = 1
            rewards[state, action] = reward
    return drqi.MDP(p, rewards, gamma=1, allowed=p.any(axis=2))


def test_a_tie_between_waiting_and_collecting_is_settled_by_collecting():
    solution = drqi.solve(chain([(0, 0), (None, 1)]))
    assert_close(solution, [1, 0])
    assert solution.policy.tolist() == [1, -1]
    assert_close(drqi.evaluate(chain([(0, 0), (None, 1)]), [0, -1]), [0, 0])


def test_waiting_for_ever_beats_a_loss_even_after_a_gain():
    """A finite horizon would take the +1 on its last step and never pay the -2."""
    solution = drqi.solve(chain([(1, 1), (0, 0)], [(None, -2)]))
    assert_close(solution, [0, -2, 0])
    assert solution.policy[0] == 1


def test_only_a_state_without_any_action_gets_none():
    assert drqi.solve(chain([(1, 1), (None, 0)], [(None, 2)])).policy.tolist() == [0, 0, -1]


def test_an_exit_dearer_than_millions_of_steps_is_still_taken():
    solution = drqi.solve(chain([(0, -1), (None, -1e7)]))
    assert solution.values[0] == pytest.approx(-1e7, abs=solution.error_bound)


@pytest.mark.parametrize(("reward", "trend"), [(1, "grows"), (-1, "falls"), (1e-12, "grows")])
@pytest.mark.parametrize("ball", [None, drqi.KL(0.1)])
def test_an_endless_reward_is_an_input_error_that_names_the_state(reward, trend, ball):
    with pytest.raises(drqi.InputError, match=f"state 1 .*{trend}"):
        drqi.solve(chain([(None, 1)], [(1, reward)]), ball)


def test_only_the_evaluated_policy_needs_a_finite_value():
    mdp = chain([(0, -1), (None, -3)])
    assert_close(drqi.evaluate(mdp, [[0.75, 0.25], [0, 0]]), [-6, 0])
    with pytest.raises(drqi.InputError, match="state 0"):
        drqi.evaluate(mdp, [0, -1])


def test_a_total_that_oscillates_gets_no_number():
    with pytest.raises(drqi.SolverError, match="cancel"):
        drqi.solve(chain([(1, 1)], [(0, -1)]))


def test_a_tolerance_out_of_reach_is_an_error():
    with pytest.raises(drqi.SolverError, match="not 1e-17"):
        drqi.solve(coin(-1, -1), tol=1e-17)


def test_a_long_corridor_needs_neither_a_sweep_per_state_nor_a_dense_matrix():
    size = 5000
    steps = np.clip(np.arange(size)[:, None] + [-1, 1], 0, size - 1).ravel()
    p = sparse.csr_array((np.ones(2 * size), steps, np.arange(2 * size + 1)))
    allowed = np.repeat(np.arange(size) < size - 1, 2).reshape(size, 2)
    rewards = (steps == size - 1).reshape(size, 2)
    solution = drqi.solve(drqi.MDP(p, rewards, gamma=1, allowed=allowed))
    assert_close(solution, allowed[:, 0])
    assert (solution.policy[:-1] == 1).all()
    assert solution.sweeps < 100
