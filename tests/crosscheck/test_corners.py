"""Rare branches on the way to a bound, each against a formula or a call that must agree with it."""

import numpy as np
import pytest

import drqi

GAINS = {"gamma": 0, "reward_range": (0, 1)}


def purposes(result):
    return " ".join(spending.purpose for spending in result.ledger)


def test_a_pair_that_the_support_leaves_open_may_reach_a_state_never_logged():
    log = drqi.Log([0] * 200, [0] * 200, [0] * 200, [0] * 200)
    known = {"gamma": 0.5, "reward_range": (-1, 0), "start": 0, "learned_here": False}
    found = drqi.certify(log, {0: 0}, support={(0, 1): [0]}, **known)
    # Nature gives the floor, -2, all the mass that 200 rows leave free.
    [ln_inverse] = [e.ln_events - np.log(e.delta) for e in found.ledger[1:2]]
    kept = np.exp(-(ln_inverse + np.log(2 * np.sqrt(201))) / 200)
    assert found.lower_values[0] == pytest.approx(-2 * (1 - kept) / (1 - 0.5 * kept), abs=1e-7)


@pytest.mark.parametrize(("action", "case"), [(1, "held out"), (0, "any policy")])
def test_known_rewards_make_the_choice_in_a_late_state_part_of_the_fit(action, case):
    states = [0] * 300 + [1] * 100
    log = drqi.Log(states, [0, 1] * 200, [0] * 400, states, terminated=[1] * 400)
    known = {"rewards": [[0, 1], [0, 1]], "start": 0, "assume": "drift"} | GAINS
    assert case in purposes(drqi.certify(log, [1, action], **known))


def test_a_start_that_was_never_logged_may_be_anything():
    rng = np.random.default_rng(0)
    states = rng.permutation(np.arange(6).repeat(200))
    log = drqi.Log(states, 0 * states, 0.5 + 0 * states, states)
    arguments = {"learned_here": False, "sampling": "independent"} | GAINS
    arguments["gamma"] = 0.5
    found = drqi.certify(log, [0] * 6, **arguments)
    assert (found.lower_bound, found.upper_bound) == (0, 2)
    listed = drqi.certify(log, [0] * 6, states=6, actions=1, **arguments)
    assert 0.8 < listed.lower_bound < 1 < listed.upper_bound < 1.2
