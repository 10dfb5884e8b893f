"""The twin of the joint bound: what it refuses, its own stakes, and the faults that it notices."""

from dataclasses import replace

import numpy as np
import pytest
from tests.crosscheck.logs import KINDS, draw, generator, written
from tests.crosscheck.test_certificates import comparing
from tests.crosscheck.twins import compare_fits

import drqi
from drqi.confidence import lengths, tickets
from drqi.learn import deferring, origins
from drqi.learn.bounds import bases, holdout, policy_bound
from drqi.learn.methods import likelihood as product
from drqi.reference.algorithms import joint, likelihood, plans
from drqi.reference.algorithms.setting import ENDED, Setting, tabulate
from drqi.reference.algorithms.tickets import Chain

# Only action 0 was logged.
DATA = tabulate([(0, 0, 0, 1.0, ENDED, 100)], (1, 1, 2))
SETTING = Setting(np.ones((1, 2), bool), 0.5, (0, 1), start=np.ones(1))


def bound_with(stakes, policies, horizon=None, n_batches=1):
    chains = [Chain(np.array(policy), np.array(policy) > 0) for policy in policies]
    batches = [(DATA, np.array(stakes))] * n_batches
    setting = replace(SETTING, horizon=horizon)
    return joint.extended(setting, plans.Split(DATA, DATA), chains, 0.05, lambda *_: batches)


@pytest.mark.parametrize(
    ("policies", "horizon"),
    [
        ([[[[1, 0]]], [[[1, 0]]]], None),  # Two chains share a row,
        ([[[[1, 0]], [[1, 0]]]], 2),  # or two steps,
        ([[[[0, 1, 0]]], [[[0, 0, 1]]]], None),  # or acting as logged and a pair without rows.
    ],
)
def test_stakes_that_a_row_could_not_carry_are_refused(policies, horizon):
    assert bound_with([0.5, 0.49], policies, horizon) > 0
    with pytest.raises(ValueError, match="no row may carry 1"):
        bound_with([0.5, 0.5], policies, horizon)


def test_two_actions_share_no_row():
    # Action 1 is worth the floor, and action 0 wins 0.9 (1/x - 1) on each of 100 rows.
    expected = 0.5 / (1 + (20**0.01 - 1) / 0.9)
    assert bound_with([0.9, 0.9], [[[[0.5, 0.5]]]]) == pytest.approx(expected, abs=1e-7)


def test_a_negative_stake_and_a_row_in_two_batches_are_refused():
    with pytest.raises(ValueError, match="negative"):
        bound_with([-0.1], [[[[1, 0]]]])
    with pytest.raises(ValueError, match="at most once"):
        bound_with([0.1], [[[[1, 0]]]], n_batches=2)


@pytest.mark.parametrize("name", ["plain", "horizon"])
def test_the_twin_s_own_stakes_come_near_the_product_s(name):
    case = draw(KINDS[name], generator(0, name), 2000)
    log = plans.Ordered(case.data, np.flatnonzero(case.rows["step"] == 0))
    own = likelihood.extended(case.setting, log, case.delta).lower_bound
    without = likelihood.extended(case.setting, log, case.delta, stakes=lambda *_: []).lower_bound
    found = drqi.fit(case.log, **case.options).lower_bound
    assert abs(own - found) < (found - without) / 4


@pytest.mark.parametrize("early", [1, 3, 12])
def test_the_weight_where_the_early_episodes_foretell_the_length_badly(early):
    episodes = [
        [(0, 0, 1.0, 0)] * (n - 1) + [(0, 0, 0.0, ENDED)] for n in [early] * 100 + [5] * 100
    ]
    case = written(episodes, 1, gamma=0.1, reward_range=(0, 1))
    assert not compare_fits(case, "likelihood").differences


def test_a_fallback_does_not_defer_where_the_log_shows_an_action_that_is_not_allowed():
    episodes = [[(s, a, 1.0 * a, ENDED)] for s in (0, 1) for a in (0, 1, 1)] * 12
    allowed = np.array([[True, False], [True, True], [True, True]])
    case = written(episodes, 3, 2, gamma=0.1, reward_range=(0, 1), allowed=allowed)
    assert not compare_fits(case, "likelihood", fallback="logged").differences
    assert dict(drqi.fit(case.log, fallback="logged", **case.options).policy) == {0: 0}


def _spending_twice(data, cases, budget, original=origins.gain):
    case, *others = cases
    return original(data, [case._replace(share=min(2 * case.share, 1)), *others], budget)


def _keeping_stakes(cls, draws, stakes, original=tickets.Bets.on):
    """A row keeps a hundredth of all its stakes but the greatest."""
    bets = original(draws, stakes)
    staked = np.zeros(len(bets.counts))
    np.maximum.at(staked, bets.tickets.outcomes, bets.stakes)
    return replace(bets, staked=staked + 0.99 * (bets.staked - staked))


def _one_length_unpaid(data, rows, original=holdout.continued):
    return replace(original(data, rows), weight=1 / 2)


FAULTS = {
    "the gain's share": (
        (origins, "gain", _spending_twice),
        comparing("plain", "held-out", "logged"),
        "gain_lower_bound",
    ),
    "a row with several tickets": (
        (tickets.Bets, "on", classmethod(_keeping_stakes)),
        comparing("horizon", "independent", None),
        "lower_bound",
    ),
    "the weight for episodes": (
        (lengths, "weight", lambda _: 1 / 2),
        comparing("plain", "held-out", None),
        "lower_values",
    ),
    "the weight for any stopping": (
        (lengths, "ANY_STOP", 1 / 90),
        comparing("plain", "held-out", None, stopping="any"),
        "lower_bound",
    ),
    "the weight of a grown log": (
        (holdout, "continued", _one_length_unpaid),
        comparing("plain", "held-out", None, learned_from=800),
        "lower_bound",
    ),
    "the union": (
        (policy_bound, "ln_policies", lambda *_, f=policy_bound.ln_policies: f(*_) - 0.1),
        comparing("plain", "any", "policy", fallback="logged"),
        "gain_lower_bound",
    ),
    "bases that stay": (
        (bases, "_MOST_LOWERINGS", 0),
        comparing("horizon, narrow returns", "independent", None),
        "upper_bound",
    ),
    "a range that is not widened": (
        (deferring, "_holding_targets", lambda data: data.ranges),
        comparing("rewards, narrow returns", "independent", None, fallback="logged"),
        "upper_bound",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_noticed(fault, monkeypatch):
    change, compare, number = FAULTS[fault]
    monkeypatch.setattr(*change)
    assert number in compare(0).differences


def test_a_fallback_that_trusts_too_few_rows_is_noticed(monkeypatch):
    episodes = [[(0, a, 1.0 * a, ENDED)] for a in [0] * 9 + [1]] * 22
    case = written(episodes, 1, 2, gamma=0.1, reward_range=(0, 1))
    assert not compare_fits(case, "likelihood", fallback="logged").differences
    monkeypatch.setattr(product, "_LEAST_ROWS", 5)
    with pytest.raises(AssertionError, match="the nodes differ"):
        compare_fits(case, "likelihood", fallback="logged")
