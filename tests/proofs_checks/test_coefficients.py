import math
from itertools import product

import numpy as np
import pytest
from scipy import linalg

import drqi
from drqi import proofs_checks as checks

GAMMA = 0.8


@pytest.fixture
def model():
    rng = np.random.default_rng(0)
    rows, start = rng.dirichlet(np.ones(3), (3, 2)), rng.dirichlet(np.ones(3))
    pairs = rng.dirichlet(np.ones(6)).reshape(3, 2)
    return drqi.MDP(rows, rng.random((3, 2)), GAMMA, start=start), rows, pairs


def summed_series(rows, policy, start):
    here, total = start, 0
    for step in range(200):
        total = total + (1 - GAMMA) * GAMMA**step * here[:, None] * policy
        here = np.einsum("s,sa,sat->t", here, policy, rows)
    return total


def test_occupancy_and_concentrability_follow_their_definitions(model):
    mdp, rows, pairs = model
    policy = np.array([[1, 0], [0.3, 0.7], [0, 1]])
    expected = summed_series(rows, policy, mdp.start)
    assert checks.occupancy(mdp, policy) == pytest.approx(expected)
    assert checks.concentrability(mdp, policy, pairs) == pytest.approx((expected / pairs).max())
    assert checks.least_probability(mdp, [0, 0, 1]) == pytest.approx(
        rows[[0, 1, 2], [0, 0, 1]].min()
    )


def test_clipping_caps_the_occupancy_at_one_over_s():
    mdp = drqi.MDP([[[1, 0]], [[0, 1]]], [[0], [0]], GAMMA, start=[1, 0])
    assert checks.concentrability(mdp, [0, 0], [[0.1], [0.9]]) == pytest.approx(10)
    assert checks.concentrability(mdp, [0, 0], [[0.1], [0.9]], clipped=True) == pytest.approx(5)


def test_time_after_an_ending_is_not_occupied():
    rows = [[[0, 1]], [[0, 1]]]
    mdp = drqi.MDP(rows, [[0], [0]], GAMMA, terminated=rows, start=[1, 0])
    assert checks.occupancy(mdp, [0, 0]).ravel() == pytest.approx([1 - GAMMA, 0])


def test_the_robust_coefficient_is_the_maximum_over_the_vertices_of_the_ball():
    rows = np.array([[[0.8, 0.1, 0.1]], [[0.7, 0.2, 0.1]], [[0.6, 0.2, 0.2]]])
    mdp, pairs = drqi.MDP(rows, np.ones((3, 1)), GAMMA, start=[1, 0, 0]), [[0.7], [0.2], [0.1]]
    moves = [0.05 * (np.eye(3)[to] - np.eye(3)[away]) for to, away in product(range(3), repeat=2)]
    ratios = []
    for shifts in product(moves, repeat=3):
        visits = (1 - GAMMA) * np.linalg.inv(np.eye(3) - GAMMA * (rows[:, 0] + shifts))[0]
        ratios.append((np.minimum(visits, 1 / 3) / np.ravel(pairs)).max())
    robust = checks.robust_concentrability(mdp, [0, 0, 0], pairs, drqi.TV(0.05))
    assert robust == pytest.approx(max(ratios))
    assert robust > 1.2 * checks.concentrability(mdp, [0, 0, 0], pairs, clipped=True)


def test_a_pair_that_only_nature_reaches_makes_the_robust_coefficient_infinite():
    mdp = drqi.MDP([[[1, 0]], [[0, 1]]], [[0], [0]], GAMMA, start=[1, 0])
    given = (mdp, [0, 0], [[1], [0]])
    assert checks.concentrability(*given) == pytest.approx(1)
    assert checks.robust_concentrability(*given, drqi.KL(1)) == pytest.approx(0.5)
    for radius in (0.1, 1e-15):
        assert checks.robust_concentrability(*given, drqi.TV(radius)) == math.inf


def test_the_robust_coefficient_of_a_rare_pair_is_right_or_refused():
    def coefficient(rare):
        mdp = drqi.MDP([[[1 - rare, rare]], [[0, 1]]], [[0], [0]], 0.5, start=[1, 0])
        return checks.robust_concentrability(mdp, [0, 0], [[1 - rare], [rare]], drqi.TV(rare))

    # Nature doubles the chance of leaving, so state 1 is occupied 2 rare / (1 + 2 rare).
    assert coefficient(1e-5) == pytest.approx(2 / (1 + 2e-5), rel=1e-6)
    with pytest.raises(drqi.SolverError, match="too rare"):
        coefficient(1e-20)


def test_a_pair_reached_too_rarely_for_floating_point_still_counts():
    rows = np.eye(400)[np.minimum(np.arange(400) + 1, 399)][:, None]
    mdp = drqi.MDP(rows, np.zeros((400, 1)), 0.1, start=np.eye(400)[0])
    pairs = np.append(np.full(399, 1 / 399), 0)[:, None]
    assert checks.concentrability(mdp, [0] * 400, pairs) == math.inf


def test_linear_coefficients_are_generalised_eigenvalues(model):
    mdp, rows, pairs = model
    features = np.random.default_rng(1).dirichlet(np.ones(3), (3, 2))
    visits = summed_series(rows, np.eye(2)[[0, 1, 0]], mdp.start)
    target, data = (np.einsum("sa,sai,saj->ij", w, features, features) for w in (visits, pairs))
    given = (mdp, [0, 1, 0], pairs, features)

    def largest(top):
        return linalg.eigh(top, data, eigvals_only=True)[-1]

    assert checks.relative_condition_number(*given) == pytest.approx(largest(target))
    assert checks.sufficient_coverage(*given) == pytest.approx(1 / largest(target))
    assert checks.relative_condition_number(*given, by_coordinate=True) == pytest.approx(
        largest(3 * np.diag(np.diag(target)))
    )
    assert checks.sufficient_coverage(*given, by_coordinate=True) == pytest.approx(
        1 / max(largest(3 * target * np.diag(unit)) for unit in np.eye(3))
    )


def test_a_missed_direction_is_infinite_and_an_unneeded_one_is_not():
    bandit, features = drqi.MDP([[[1], [1]]], [[1, 0]], GAMMA), [[[0.5, 0.5], [0, 1]]]
    missed, unneeded = (bandit, [0], [[0, 1]], features), (bandit, [0], [[1, 0]], features)
    assert checks.relative_condition_number(*missed) == math.inf
    assert checks.sufficient_coverage(*missed) == 0
    assert checks.relative_condition_number(*unneeded) == pytest.approx(1)
    assert checks.sufficient_coverage(*unneeded, by_coordinate=True) == 0


def test_bad_input_names_its_cause(model):
    mdp, rows, pairs = model
    with pytest.raises(drqi.InputError, match="pairs must have shape"):
        checks.concentrability(mdp, [0, 0, 0], pairs.T)
    with pytest.raises(drqi.InputError, match="pairs sums to"):
        checks.concentrability(mdp, [0, 0, 0], 2 * pairs)
    with pytest.raises(drqi.InputError, match="features must have shape"):
        checks.sufficient_coverage(mdp, [0, 0, 0], pairs, np.ones((3, 2)))
    with pytest.raises(drqi.InputError, match="gamma below 1"):
        checks.occupancy(drqi.MDP(rows, np.zeros((3, 2)), 1), [0, 0, 0])
