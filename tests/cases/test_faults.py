"""Faults that users of other tools have met, and mistakes found in public solvers."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from tests import environments
from tests.generators import ball_of, each_ball, each_ball_and_none

import drqi

HALVES = [0.5, 0.5]
# The mistake, its witness, the right answer and the one that the mistake gives.
WITNESSES = {
    "L1 in place of TV": (HALVES, [1, 0], drqi.TV(0.2), 0.3, 0.4),
    "negative values clipped": (HALVES, [-1, -2], drqi.TV(0.2), -1.7, 0),
    "KL falls back to the mean": (HALVES, [1, 0], drqi.KL(0.7), 0, 0.5),
    "an impossible state spoils KL": ([0, *HALVES], [0, 100, 101], drqi.KL(0.5), 100.048, 100.411),
    "a Lipschitz bound": ([0.9, 0.1], [0, 1], drqi.Wasserstein(0.5, [[0, 1], [1, 0]]), 0, -0.4),
    "nature kept on the support": ([0, 1], [0, 1], drqi.TV(0.2), 0.8, 1),
    "kl_div in place of rel_entr": ([1, 0], [1, 0], drqi.Likelihood(np.log(2)), 0.5, 0.232),
}


@pytest.mark.parametrize("mistake", WITNESSES)
def test_witness(solver, mistake):
    p, v, ball, right, wrong = WITNESSES[mistake]
    found = solver.worst_case(p, v, ball).value
    assert found == pytest.approx(right, abs=5e-4 if right == 100.048 else 1e-8)
    assert abs(found - wrong) > 0.05


def test_worst_and_best_case(solver):
    worst = solver.worst_case(HALVES, [0, 1], drqi.TV(0.2))
    best = solver.best_case(HALVES, [0, 1], drqi.TV(0.2))
    assert (worst.value, best.value, worst.dual) == pytest.approx((0.3, 0.7, 1))
    assert [*worst.distribution, *best.distribution] == pytest.approx([0.7, 0.3, 0.3, 0.7])


def two_state_ball(name, p=HALVES):
    return ball_of(name, np.array(p), 0.2, metric=1 - np.eye(2))


@each_ball
def test_constant_scaled_and_shifted_values(solver, name):
    def value(v):
        return solver.worst_case(HALVES, v, two_state_ball(name)).value

    assert value([-10, -10]) == pytest.approx(-10, abs=1e-14)
    assert value([0, 1e4]) == pytest.approx(1e4 * value([0, 1]), abs=1e-4)
    assert value([-1e4, 1 - 1e4]) == pytest.approx(value([0, 1]) - 1e4, abs=1e-8)


def test_no_silent_cap_on_iterations(solver):
    solution = solver.solve(drqi.MDP([[[1.0]]], [[1.0]], 0.999))
    assert abs(solution.values[0] - 1 / (1 - 0.999)) <= solution.error_bound <= 1e-8


@pytest.mark.parametrize("options", [{}, {"horizon": 3}])
def test_a_tolerance_beyond_the_arithmetic_is_an_error(solver, options):
    mdp = drqi.MDP([[[0.3, 0.7]], [[0.6, 0.4]]], [[1e6], [0.1]], 0.99)
    with pytest.raises(drqi.SolverError):
        solver.solve(mdp, tol=1e-20, **options)


@each_ball_and_none
@pytest.mark.parametrize("gamma", [0.9, 1])
def test_all_rewards_zero(solver, name, gamma):
    mdp = drqi.MDP(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), gamma)
    solution = solver.solve(mdp, two_state_ball(name))
    assert np.abs(solution.values).max() <= solution.error_bound <= 1e-8


@each_ball_and_none
def test_two_identical_actions(solver, name):
    mdp = drqi.MDP(np.full((2, 2, 2), 0.5), [[1, 1], [0, 0]], 0.9)
    assert solver.solve(mdp, two_state_ball(name)).policy.tolist() == [0, 0]


@pytest.mark.parametrize("ball", [None, drqi.TV(0.1), drqi.Likelihood(0.1), drqi.Wasserstein(0.1)])
def test_a_long_chain_allocates_nothing_of_size_s_squared(ball):
    def solve(size):
        following = np.minimum(np.arange(size) + 1, size - 1)
        p = sparse.csr_array((np.ones(size), following, np.arange(size + 1)))
        return drqi.solve(drqi.MDP(p, (following == size - 1)[:, None], 0.9), ball)

    solve(3)  # Compiling is not part of the measurement.
    tracemalloc.start()
    try:
        values, peak = solve(50_000).values, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2000 * 50_000
    kept = 1 if ball is None else np.exp(-0.1) if ball.name == "likelihood" else 0.9
    assert values[-1] == pytest.approx(1 / (1 - 0.9 * kept), abs=1e-7)


def test_unsorted_read_only_arrays_are_accepted_and_left_alone(solver):
    data, columns, v = np.array([0.25, 0.5, 0.25]), np.array([2, 0, 2], np.int32), np.arange(3.0)
    p = sparse.csr_array((data, columns, np.array([0, 3], np.int32)), shape=(1, 3))
    for array in (p.data, p.indices, p.indptr, v):
        array.flags.writeable = False
    assert solver.worst_case(p, v[::-1], drqi.TV(0.1)).value == pytest.approx([0.8])
    assert (p.data.tolist(), p.indices.tolist()) == ([0.25, 0.5, 0.25], [2, 0, 2])


def test_a_model_keeps_its_own_copy(solver):
    p, rewards = np.ones((1, 1, 1)), np.ones((1, 1))
    mdp = drqi.MDP(p, rewards, 0.5)
    p[:], rewards[:] = 0, 0
    assert solver.solve(mdp).values == pytest.approx([2])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_counts_whose_shares_do_not_sum_to_one_exactly(solver, dtype):
    p = (np.array([9, 18, 1]) / 28).astype(dtype)
    assert solver.worst_case(p, [1, 2, 3], drqi.TV(0)).value == pytest.approx(48 / 28, abs=1e-7)


@pytest.mark.parametrize("backend", ["fast", "reference"])
def test_a_time_limit_is_no_terminal_state(backend):
    log = drqi.Log([0], [0], [1.0], [0], truncated=[True])
    fit = drqi.fit(log, gamma=0.9, reward_range=(0, 1), method="evi", backend=backend)
    assert fit.values[0] == pytest.approx(10)


def fork(reward_of_third=None):
    """State 0 pays 4 or 2 on its way to the terminal states 1 and 2; state 3 is worth -10."""
    rows = [(0, 1, 0.5, 4), (0, 2, 0.5, 2), (3, 1, 1, -10)]
    rows += [] if reward_of_third is None else [(0, 3, 0, reward_of_third)]
    columns = dict(
        zip(("state", "next_state", "probability", "reward"), zip(*rows, strict=True), strict=True)
    )
    return drqi.read_model(columns | {"action": [0] * len(rows)}, gamma=0.5)


@pytest.mark.parametrize(("stated", "pays"), [(None, 2), (-6, -6)])
def test_what_an_unlisted_transition_pays(solver, stated, pays):
    ball = drqi.TV([0.1, 0, 0, 0])
    solution = solver.solve(fork(stated), ball)
    assert solution.values[0] == pytest.approx(0.4 * 4 + 0.5 * 2 + 0.1 * (pays - 5))
    assert ["least reward listed" in sentence for sentence in solution.assumptions] == [True]


@pytest.mark.parametrize("ball", [None, drqi.TV(0.1, support="nominal"), drqi.KL(0.1)])
def test_no_rule_is_needed_on_the_nominal_support(ball):
    assert drqi.solve(fork(), ball).assumptions == ()


def test_averaged_rewards_are_an_assumption_only_for_a_ball():
    mdp = drqi.from_gymnasium(environments.make("CliffWalking", is_slippery=True), gamma=0.9)
    assert drqi.solve(mdp).assumptions == ()
    (sentence,) = drqi.solve(mdp, drqi.KL(0.1)).assumptions
    assert "pays their mean" in sentence
