"""The joint bound against a geometric programme, exact enumeration and the best possible stakes."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, stats

from drqi.confidence import joint
from drqi.confidence.bets import GREATEST_STAKE, Planner, Progress, Seating
from drqi.confidence.joint import joint_lower_bound
from drqi.confidence.tickets import Bets, Draws, Nodes, Tickets

LN_INVERSE = np.log(20)


def chain(counts, gamma=0.9):
    """Each node moves to each node, or ends with reward 1, or with 0: the columns of `counts`."""
    size, (owners, columns) = len(counts), np.nonzero(counts)
    goes_on = columns < size
    tickets = Tickets(
        np.arange(len(owners)), owners, 1.0 * (columns == size), gamma * goes_on, columns * goes_on
    )
    return Draws(np.asarray(counts, float)[owners, columns], owners, tickets)


def plain_nodes(weights, top=1.0):
    size = len(weights)
    return Nodes(np.arange(size), np.ones(size), size, np.asarray(weights), np.full(size, top))


def planned(earlier, batches, nodes, gamma=0.9, replans=True):
    """The bets on some tables of counts, and the guess at the values."""
    each, total = np.arange(len(nodes)), np.sum(batches)
    planner = Planner(nodes, Seating(each, each, 0 * each, False), LN_INVERSE)
    past, done = np.array(earlier), 0
    bets = Bets.on(chain(0 * past), np.zeros(len(nodes)))
    for batch in batches:
        progress = Progress(past.sum() / total, np.sum(batch) / total, 1 - done / total)
        if replans or not done:
            stakes = planner.stakes(chain(past, gamma), bets, progress)
        bets += Bets.on(chain(batch, gamma), stakes)
        past, done = past + batch, done + np.sum(batch)
    return bets, planner.values


def bound(earlier, batches, weights=None, **options):
    nodes = plain_nodes(np.eye(len(earlier))[0] if weights is None else weights)
    bets, guess = planned(earlier, batches, nodes, **options)
    return joint_lower_bound(bets, nodes, LN_INVERSE, guess)


def random_bets(rng):
    """Two states with two nodes each, and outcomes with up to three tickets."""
    shares = rng.dirichlet([2, 2], 2).ravel()
    nodes = Nodes(np.array([0, 0, 1, 1]), shares, 2, rng.uniform(size=4), np.full(4, 5.0))
    owners = [rng.permutation(4)[: rng.integers(1, 4)] for _ in range(6)] + [[0, 1], [2, 3]]
    outcomes, owners = np.repeat(range(8), list(map(len, owners))), np.concatenate(owners)
    constants = rng.uniform(size=len(owners)) * ((outcomes >= 6) | (rng.random(len(owners)) < 0.5))
    discounts, successors = rng.choice([0, 0.7], len(owners)), rng.integers(2, size=len(owners))
    tickets = Tickets(outcomes, owners, constants, discounts, successors)
    draws = Draws(rng.integers(5, 80, 8) * 1.0, np.arange(8), tickets)
    return Bets.on(draws, rng.uniform(0.1, 0.3, 4)), nodes


def least_unrejected_value(bets, nodes):
    u, tickets, wealth = cp.Variable(len(nodes)), bets.tickets, 0
    for outcome, count in enumerate(bets.counts):
        own = np.flatnonzero(tickets.outcomes == outcome)
        terms = [np.log1p(-bets.stakes[own].sum())]
        for k in own:
            share = np.log(bets.stakes[k]) - u[tickets.owners[k]]
            if tickets.constants[k]:
                terms.append(share + np.log(tickets.constants[k]))
            for i in np.flatnonzero(tickets.discounts[k] * (nodes.states == tickets.successors[k])):
                terms.append(share + u[i] + np.log(tickets.discounts[k] * nodes.shares[i]))
        wealth += count * cp.log_sum_exp(cp.hstack(terms))
    value = cp.Minimize(cp.log_sum_exp(u + np.log(nodes.weights)))
    return np.exp(cp.Problem(value, [wealth <= LN_INVERSE]).solve(cp.CLARABEL))


@given(st.integers(0, 10**6))
def test_it_is_just_below_the_geometric_programme(seed):
    rng = np.random.default_rng(seed)
    bets, nodes = random_bets(rng)
    exact = least_unrejected_value(bets, nodes)
    found = joint_lower_bound(bets, nodes, LN_INVERSE, rng.uniform(0.05, 2, 4))
    assert 0.999 * exact <= found <= exact + 1e-6


def test_a_debt_is_the_slope_of_the_log_wealth():
    bets, nodes = random_bets(np.random.default_rng(0))
    x = np.array([0.3, 1.2, 0.7, 2])
    slopes = optimize.approx_fprime(x, lambda x: joint._Wealth(bets, nodes).objective(np.log(x), 0))
    assert bets.debts(nodes, x) == pytest.approx(slopes, rel=1e-4)


def test_for_a_coin_it_fails_no_more_often_than_the_level_and_an_inflated_one_does():
    """The stakes on the second 9 tosses follow the first 9."""
    first, second = (wins.ravel() for wins in np.indices((10, 10)))
    tosses = [([[0, a, 9 - a]], [[0, b, 9 - b]]) for a, b in zip(first, second, strict=True)]
    bounds = np.array([bound([[0, 12, 8]], batches) for batches in tosses])

    def worst_rate(claims):
        chances = np.linspace(0, 1, 999)[:, None]
        law = stats.binom.pmf(first, 9, chances) * stats.binom.pmf(second, 9, chances)
        return (law * (claims > chances)).sum(axis=1).max()

    assert worst_rate(bounds) <= 0.05
    assert worst_rate((bounds + (first + second) / 18) / 2) > 0.05


def test_with_foresight_a_coin_gets_nearly_the_chernoff_bound():
    counts = [[0, 6000, 4000]]
    chernoff = optimize.brentq(
        lambda p: 10_000 * stats.entropy([0.6, 0.4], [p, 1 - p]) - LN_INVERSE, 0.1, 0.6
    )
    assert 0.6 - bound(counts, [counts]) == pytest.approx(0.6 - chernoff, rel=0.01)
    assert bound(counts, [counts]) <= chernoff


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
        return LN_INVERSE - counts[counts > 0] @ np.log(shares[counts > 0] / rows(z)[counts > 0])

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
    found = bound(counts, [counts], gamma=0.99)
    assert found <= worst
    assert value(shares) - found == pytest.approx(value(shares) - worst, rel=precision)


@pytest.mark.parametrize("size", [60, 320])  # The planner solves the larger by iteration.
def test_planning_anew_helps_when_the_later_counts_differ_from_the_earlier(size):
    rng, weights = np.random.default_rng(0), np.full(size, 1 / size)
    moves = 0.9 * rng.dirichlet(np.full(size, 12 / size), size)
    law = np.hstack((moves, np.tile([0.09, 0.01], (size, 1))))
    earlier, batches = rng.poisson(40 * law), rng.poisson(6 * law, (10, *law.shape))
    once, anew = (bound(earlier, batches, weights, gamma=0.99, replans=r) for r in (False, True))
    truth = weights @ np.linalg.solve(np.eye(size) - 0.99 * moves, law[:, size])
    assert truth - anew < 0.8 * (truth - once)
    assert anew < truth


@given(st.integers(0, 10**6))
def test_no_row_carries_more_than_the_greatest_stake(seed):
    rng = np.random.default_rng(seed)
    places, actions = rng.integers(3, size=20), rng.integers(-1, 2, 20)
    seating = Seating(places, np.where(actions < 0, -1, 2 * places + actions), 0 * places, False)
    wanted = rng.exponential(10 ** rng.uniform(-2, 0), 20)
    on_row = [(places == s) & np.isin(actions, (-1, a)) for s in range(3) for a in range(2)]
    heaviest = (on_row @ wanted).max()
    assert (on_row @ seating.capped(wanted)).max() == pytest.approx(min(heaviest, GREATEST_STAKE))


def test_a_node_that_never_pays_still_loses_its_stakes():
    bets = Bets.on(chain([[0, 0, 30, 10], [0, 0, 0, 4]]), np.array([0.3, 0.5]))
    exact = 0.3 / (np.exp((LN_INVERSE - 10 * np.log(0.7) - 4 * np.log(0.5)) / 30) - 0.7) / 2
    found = joint_lower_bound(bets, plain_nodes([0.5, 0.5]), LN_INVERSE, np.full(2, 0.5))
    assert 0.999 * exact <= found <= exact


def test_a_node_without_a_stake_is_worth_nothing():
    bets = Bets.on(chain([[0, 40, 0, 0], [0, 0, 40, 0]]), np.array([0.5, 0]))
    assert joint_lower_bound(bets, plain_nodes([1, 1]), LN_INVERSE, np.full(2, 0.5)) == 0


def test_without_any_reward_the_bound_is_zero():
    paying, barren = [[5, 5, 5]], [[5, 0, 5]]
    assert bound(barren, [paying]) == bound(paying, [barren]) == 0


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_bound_scales_with_the_rewards(scale):
    bets, nodes = random_bets(np.random.default_rng(0))
    tickets = replace(bets.tickets, constants=scale * bets.tickets.constants)
    scaled = replace(bets, tickets=tickets), replace(nodes, tops=scale * nodes.tops)
    expected = scale * joint_lower_bound(bets, nodes, LN_INVERSE, np.ones(4))
    assert joint_lower_bound(*scaled, LN_INVERSE, np.full(4, scale)) == pytest.approx(expected)


@pytest.mark.parametrize("guess", [[1e-4, 1, 1e-2, 1], [1, 1, 1, 1e-6], [1e-5] * 4])
def test_from_a_poor_guess_each_newton_step_is_short_and_goes_down(guess, monkeypatch):
    wealth, price, path = joint._Wealth(*random_bets(np.random.default_rng(0))), 30, []
    newton = wealth._newton
    monkeypatch.setattr(wealth, "_newton", lambda u, *rest: path.append(u) or newton(u, *rest))
    assert wealth.minimise(np.log(guess), price) is not None
    assert np.abs(np.diff(path, axis=0)).max() <= joint._LONGEST_STEP * (1 + 1e-12)
    heights = [wealth.objective(u, price) + joint._TILT * u.mean() for u in path]
    assert (np.diff(heights) <= 1e-6).all()
