"""The joint bound against a geometric programme, exact enumeration and the best possible stakes."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, sparse, stats

from drqi.confidence import bets as bets_module, joint
from drqi.confidence.bets import Bets, Draws, choose_bets
from drqi.confidence.joint import joint_lower_bound

LOG_INVERSE = np.log(20)


def chain(counts, gamma=0.9):
    """Each node moves to each node, or ends with reward 1, or with 0: the columns of `counts`."""
    size = len(counts)
    owners, outcomes = np.nonzero(counts)
    links = sparse.csr_array(gamma * np.eye(size + 2, size)[outcomes])
    return Draws(
        owners, np.asarray(counts, float)[owners, outcomes], 1.0 * (outcomes == size), links
    )


def bound(later, earlier, log_inverse=LOG_INVERSE):
    first = np.eye(later.n_nodes)[0]
    bets = choose_bets(earlier, first, later.by_node(later.counts), log_inverse)
    return joint_lower_bound(later, bets, first, 1.0, log_inverse)


def least_unrejected_value(draws, stakes):
    """The least x[0] at which the gambler's wealth is within the level."""
    u, links = cp.Variable(draws.n_nodes), draws.links.toarray()
    wealth = 0
    for node, own_stakes in enumerate(stakes.T):
        by_stake = []
        for b in own_stakes:
            total = 0
            for j in np.flatnonzero(draws.owners == node):
                logs = [u[k] + np.log(links[j, k]) for k in np.flatnonzero(links[j])]
                logs += [np.log(draws.constants[j])] if draws.constants[j] else []
                terms = [np.log1p(-b), *(np.log(b) + y - u[node] for y in logs)]
                total += draws.counts[j] * cp.log_sum_exp(cp.hstack(terms))
            by_stake.append(total)
        wealth += cp.log_sum_exp(cp.hstack(by_stake)) - np.log(len(own_stakes))
    return np.exp(cp.Problem(cp.Minimize(u[0]), [wealth <= LOG_INVERSE]).solve(cp.CLARABEL))


@given(st.integers(0, 10**6), st.integers(1, 3), st.floats(0.3, 3))
def test_it_is_just_below_the_geometric_programme(seed, size, price_error):
    rng = np.random.default_rng(seed)
    later, earlier = (chain(rng.integers(3, 60, (size, size + 2))) for _ in range(2))
    first = np.eye(size)[0]
    chosen = choose_bets(earlier, first, later.by_node(later.counts), LOG_INVERSE)
    bets = Bets(chosen.stakes, chosen.price * price_error, rng.uniform(0.05, 1, size))
    exact = least_unrejected_value(later, bets.stakes)
    found = joint_lower_bound(later, bets, first, 1.0, LOG_INVERSE)
    assert 0.99 * exact <= found <= exact + 1e-6


def test_for_a_coin_it_fails_no_more_often_than_the_level_and_an_inflated_one_does():
    n, earlier = 40, chain([[0, 24, 16]])
    wins = np.arange(n + 1)
    bounds = np.array([bound(chain([[0, w, n - w]]), earlier) for w in wins])

    def worst_rate(claims):
        return max(stats.binom.pmf(wins, n, p)[claims > p].sum() for p in np.linspace(0, 1, 999))

    assert worst_rate(bounds) <= 0.05
    assert worst_rate(np.minimum(1.3 * bounds, wins / n)) > 0.05


def test_with_foresight_a_coin_gets_nearly_the_chernoff_bound():
    draws = chain([[0, 6000, 4000]])
    chernoff = optimize.brentq(
        lambda p: 10_000 * stats.entropy([0.6, 0.4], [p, 1 - p]) - LOG_INVERSE, 0.1, 0.6
    )
    assert 0.6 - bound(draws, draws) == pytest.approx(0.6 - chernoff, rel=0.01)
    assert bound(draws, draws) <= chernoff


@pytest.mark.parametrize(("scale", "precision"), [(1, 0.1), (100, 0.015)])
def test_with_foresight_a_loop_gets_nearly_the_worst_model_within_the_level(scale, precision):
    counts = scale * np.array([[300, 180, 0, 0, 0], [150, 0, 60, 0, 5], [10, 20, 10, 25, 0]])
    shares = counts / counts.sum(axis=1, keepdims=True)
    possible = (counts > 0) | (np.arange(5) == 4)

    def rows(z):
        weights = np.zeros(counts.shape)
        weights[possible] = z
        return weights

    def value(p):
        return np.linalg.solve(np.eye(3) - 0.99 * p[:, :3], p[:, 3])[0]

    def slack(z):
        return LOG_INVERSE - counts[counts > 0] @ np.log(shares[counts > 0] / rows(z)[counts > 0])

    worst = optimize.minimize(
        lambda z: value(rows(z)),
        shares[possible] + 1e-4 / scale,
        bounds=[(1e-12, 1)] * possible.sum(),
        constraints=[
            {"type": "ineq", "fun": slack},
            {"type": "eq", "fun": lambda z: rows(z).sum(axis=1) - 1},
        ],
        options={"ftol": 1e-12, "maxiter": 500},
    ).fun
    found = bound(chain(counts, 0.99), chain(counts, 0.99))
    assert found <= worst
    assert value(shares) - found == pytest.approx(value(shares) - worst, rel=precision)


def test_hedging_helps_when_the_later_counts_differ_from_the_earlier():
    rng, size = np.random.default_rng(0), 60
    law = np.hstack(
        (0.9 * rng.dirichlet(np.full(size, 0.2), size), np.tile([0.09, 0.01], (size, 1)))
    )
    earlier, later = (chain(rng.poisson(60 * law), 0.99) for _ in range(2))
    weights = np.full(size, 1 / size)
    hedged = choose_bets(earlier, weights, earlier.by_node(earlier.counts), LOG_INVERSE)
    plain = Bets(hedged.stakes.mean(axis=0, keepdims=True), hedged.price, hedged.guess)
    bounds = [joint_lower_bound(later, bets, weights, 1.0, LOG_INVERSE) for bets in (hedged, plain)]
    truth = weights @ np.linalg.solve(np.eye(size) - 0.99 * law[:, :size], law[:, size])
    assert bounds[1] + 0.01 < bounds[0] < truth
    assert ((hedged.stakes >= 0) & (hedged.stakes < 1)).all()


def test_a_node_that_never_pays_still_loses_its_stakes():
    later = chain([[0, 0, 30, 10], [0, 0, 0, 4]])
    bets = Bets(np.array([[0.3, 0.5]]), 10.0, np.array([0.5, 0.5]))
    wealth = lambda p: 30 * np.log(0.7 + 0.3 / p) + 10 * np.log(0.7) + 4 * np.log(0.5)  # noqa: E731
    exact = optimize.brentq(lambda p: wealth(p) - LOG_INVERSE, 0.01, 1) / 2
    found = joint_lower_bound(later, bets, np.array([0.5, 0.5]), 1.0, LOG_INVERSE)
    assert 0.995 * exact <= found <= exact


def test_a_node_that_never_pays_loses_the_mixture_of_its_stakes():
    later = chain([[0, 0, 30, 10], [0, 0, 0, 4]])
    bets = Bets(np.array([[0.3, 0.1], [0.3, 0.8]]), 10.0, np.array([0.5, 0.5]))
    budget = LOG_INVERSE - np.log((0.9**4 + 0.2**4) / 2) - 10 * np.log(0.7)
    exact = 0.3 / (np.exp(budget / 30) - 0.7) / 2
    found = joint_lower_bound(later, bets, np.array([0.5, 0.5]), 1.0, LOG_INVERSE)
    assert 0.995 * exact <= found <= exact


def test_without_any_reward_the_bound_is_zero():
    paying, barren = chain([[5, 5, 5]]), chain([[5, 0, 5]])
    assert bound(barren, paying) == bound(paying, barren) == 0


def uneven():
    return chain(np.random.default_rng(0).integers(1, 60, (4, 6)))


def test_a_stake_normalises_its_tilted_row():
    draws = uneven()
    shares = draws.counts / draws.by_node(draws.counts)[draws.owners]
    slopes = 0.9 * np.random.default_rng(1).random(len(shares)) ** 3
    stakes = bets_module._normalising(draws, shares, slopes)
    assert draws.by_node(shares / (1 - stakes[draws.owners] + slopes)) == pytest.approx(1, abs=1e-9)


def test_hedges_rise_and_average_to_the_central_stake():
    draws, weights = uneven(), np.full(4, 0.25)
    expected = draws.by_node(draws.counts)
    stakes = choose_bets(draws, weights, expected, LOG_INVERSE).stakes
    central = bets_module._worst_model(draws, weights, expected, LOG_INVERSE)[0]
    assert stakes.mean(axis=0) == pytest.approx(central)
    assert (np.diff(stakes, axis=0) > 0).all()


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_bound_scales_with_the_rewards(scale):
    draws, weights = uneven(), np.full(4, 0.25)

    def bound_at(scale):
        scaled = replace(draws, constants=scale * draws.constants)
        bets = choose_bets(scaled, weights, draws.by_node(draws.counts), LOG_INVERSE)
        return joint_lower_bound(scaled, bets, weights, scale, LOG_INVERSE) / scale

    assert bound_at(scale) == pytest.approx(bound_at(1), rel=1e-4)


@pytest.mark.parametrize("guess", [[1e-4, 1, 1e-2, 1], [1, 1, 1, 1e-6], [1e-5] * 4])
def test_from_a_poor_guess_each_newton_step_is_short_and_goes_down(guess, monkeypatch):
    draws, weights, path = uneven(), np.full(4, 0.25), []
    bets = choose_bets(draws, weights, draws.by_node(draws.counts), LOG_INVERSE)
    wealth = joint._Wealth(draws, bets.stakes, weights)
    newton = wealth._newton
    monkeypatch.setattr(wealth, "_newton", lambda u, *rest: path.append(u) or newton(u, *rest))
    assert wealth.minimise(np.log(guess), bets.price) is not None
    assert np.abs(np.diff(path, axis=0)).max() <= joint._LONGEST_STEP * (1 + 1e-12)
    heights = [wealth.objective(u, bets.price) + joint._TILT * u.mean() for u in path]
    assert (np.diff(heights) <= 1e-7).all()


def test_a_node_with_one_stake_of_zero_still_counts():
    later, bets = chain([[0, 30, 10]]), Bets(np.array([[0.0], [0.5]]), 10.0, np.array([0.5]))
    exact = least_unrejected_value(later, np.array([[1e-12], [0.5]]))
    assert 0.995 * exact <= joint_lower_bound(later, bets, np.ones(1), 1.0, LOG_INVERSE) <= exact
