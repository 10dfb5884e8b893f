"""Bad input to the library raises InputError, with the place and the cause."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import drqi

P, R, V = np.full((3, 2, 3), 1 / 3), np.zeros((3, 2)), [0, 1, 2]
ROW, TV = [0.2, 0.3, 0.5], drqi.TV(0.1)


def changed(array, index, value):
    copy = np.array(array, dtype=float)
    copy[index] = value
    return copy


def mdp(**changes):
    return drqi.MDP(**{"transitions": P, "rewards": R, "gamma": 0.9} | changes)


def one_way():
    return mdp(allowed=[[1, 0]] * 3, state_space="abc", action_space=["go", "stop"])


BAD = {
    "the row of state 1, action 0 sums to 0.9, not 1": lambda: mdp(
        transitions=changed(P, (1, 0), 0.3)
    ),
    "state 'c', action 1 has a negative probability": lambda: mdp(
        transitions=changed(P, (2, 1), [1.5, -0.5, 0]), state_space="abc"
    ),
    "transitions holds nan at index [0, 1, 2]": lambda: mdp(
        transitions=changed(P, (0, 1, 2), np.nan)
    ),
    "transitions holds inf at index [4, 1]": lambda: mdp(
        transitions=sparse.csr_array(changed(P.reshape(6, 3), (4, 1), np.inf))
    ),
    "this looks like (A, S, S)": lambda: mdp(transitions=P.swapaxes(0, 1)),
    "transitions has rows of different lengths": lambda: mdp(transitions=[[[1], [0.5, 0.5]]]),
    "layout (S, A, S) or (S * A, S), not (0,)": lambda: mdp(transitions=[]),
    "rewards must have shape (3, 2)": lambda: mdp(rewards=R.T),
    "rewards holds nan at index [2, 0]": lambda: mdp(rewards=changed(R, (2, 0), np.nan)),
    "rewards holds a number of size 1e+308": lambda: mdp(rewards=changed(R, 0, -1e308)),
    "rewards must hold numbers": lambda: mdp(rewards=[["a", "b"]] * 3),
    "rewards must hold real numbers": lambda: mdp(rewards=R + 1j),
    "gamma must lie in [0, 1], not 1.1": lambda: mdp(gamma=1.1),
    "gamma must lie in [0, 1], not -0.1": lambda: mdp(gamma=-0.1),
    "gamma holds nan": lambda: mdp(gamma=np.nan),
    "start sums to 2": lambda: mdp(start=[1, 1, 0]),
    "start must have shape (3,)": lambda: mdp(start=[1]),
    "allowed must have shape (S, A)": lambda: mdp(allowed=[1, 1, 1]),
    "terminated must have the shape of transitions": lambda: mdp(terminated=[0, 0, 1]),
    "terminated must hold only true and false": lambda: mdp(terminated=P),
    "state_space lists a label twice": lambda: mdp(state_space="aab"),
    "the labels do not fit 3 states": lambda: mdp(state_space="ab"),
    "a radius cannot be negative": lambda: drqi.KL([0.1, -0.1]),
    "radius holds nan": lambda: drqi.TV(np.nan),
    "support must be 'simplex', 'nominal' or a mask": lambda: drqi.TV(0.1, support="all"),
    "metric must be a square matrix": lambda: drqi.Wasserstein(0.1, [[0, 1]]),
    "zeros on its diagonal": lambda: drqi.Wasserstein(0.1, np.ones((2, 2))),
    "0 <= lower <= upper": lambda: drqi.Interval([0.5, 0.5], [0.4, 1]),
    "row 1 of p sums to 1.5": lambda: drqi.worst_case([ROW, [0.5] * 3], V, TV),
    "p must be a non-empty vector": lambda: drqi.worst_case([], [], TV),
    "v must have shape (3,)": lambda: drqi.worst_case(ROW, [0, 1], TV),
    "v holds inf at index [2]": lambda: drqi.worst_case(ROW, [0, 1, np.inf], TV),
    "v holds a number of size 1e+308": lambda: drqi.worst_case(ROW, [-1e308, 0, 1e308], TV),
    "ball must be a ball such as": lambda: drqi.worst_case(ROW, V, "tv"),
    "metric is for 2 states": lambda: drqi.worst_case(ROW, V, drqi.Wasserstein(1, 1 - np.eye(2))),
    "row 0 of p has mass outside the stated support": lambda: drqi.worst_case(
        ROW, V, drqi.TV(0.1, support=[1, 1, 0])
    ),
    "no distribution fits the interval for row 0": lambda: drqi.worst_case(
        ROW, V, drqi.Interval([0] * 3, [0.3] * 3)
    ),
    "of shape (3, 2), not (2, 3)": lambda: drqi.solve(mdp(), drqi.TV(R.T)),
    "tol must be a positive number, not 0": lambda: drqi.solve(mdp(), tol=0),
    "tol must be a positive number, not '1e-6'": lambda: drqi.solve(mdp(), tol="1e-6"),
    "horizon must be a whole number": lambda: drqi.solve(mdp(), horizon=2.5),
    "horizon can be at most 1,000,000": lambda: drqi.solve(mdp(), horizon=10**12),
    "2 models were given for a horizon of 3": lambda: drqi.solve([mdp()] * 2, horizon=3),
    "the same states and actions": lambda: drqi.solve([mdp(), mdp(state_space="abc")]),
    "mdp must be a drqi.MDP, or a sequence": lambda: drqi.solve(P),
    "mdp must be a drqi.MDP, not ndarray": lambda: drqi.bellman(P, V),
    "values must have shape (3,)": lambda: drqi.bellman(mdp(), [0]),
    "evaluate needs a policy": lambda: drqi.evaluate(mdp(), None),
    "the policy holds 2, which is no action index": lambda: drqi.evaluate(mdp(), [0, 1, 2]),
    "the policy of state 0 sums to 0.8": lambda: drqi.evaluate(mdp(), R + 0.4),
    "a policy must have shape (3,) or (3, 2)": lambda: drqi.evaluate(mdp(), [0, 1]),
    "the policy has 2 steps": lambda: drqi.evaluate(mdp(), [[0] * 3] * 2, horizon=4),
    "action 'stop': it is not allowed": lambda: drqi.evaluate(one_way(), [0, 1, 0]),
    "no action for a state that has one": lambda: drqi.evaluate(one_way(), {"a": "go"}),
    "unknown state 'z'": lambda: drqi.evaluate(one_way(), {"z": "go"}),
    "unknown action 'fly'": lambda: drqi.evaluate(one_way(), {"a": "fly"}),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with pytest.raises(drqi.InputError, match=re.escape(message)):
        BAD[message]()


@pytest.mark.parametrize("batch", [(4,), (2, 2), (4, 1), (1, 2, 2)])
def test_radii_may_have_the_shape_of_the_rows(batch):
    radius = np.reshape([0, 0.1, 0.2, 0.3], batch)
    found = drqi.worst_case(np.full((*batch, 2), 0.5), [0, 1], drqi.TV(radius))
    assert found.value == pytest.approx(0.5 - radius)


def test_rows_that_are_not_allowed_need_no_probabilities():
    unfinished = mdp(transitions=changed(P, (slice(None), 1), 0), allowed=[[1, 0]] * 3)
    assert drqi.solve(unfinished, TV).policy.tolist() == [0, 0, 0]


def test_one_empty_interval_among_many_is_refused():
    box = drqi.Interval([[0, 0], [0.7, 0.7]], np.ones((2, 2)))
    with pytest.raises(drqi.InputError, match="row 1"):
        drqi.worst_case([[0.5, 0.5]] * 2, [0, 1], box)


NAMES = {"state_space": ["down", "up"], "action_space": ["go", "stay"]}
COINS = drqi.MDP(np.full((2, 2, 2), 0.5), [[0, 0], [1, 1]], 0.5, **NAMES)
WARD = drqi.Log(["down", "up"], ["go", "stay"], [0, 1], ["up", "down"], **NAMES)


def by_state(states):
    return pd.Series([0.25, 0.75], states)


def by_pair(states):
    return pd.DataFrame([[0.0, 1.0], [1.0, 0.0]], states, COINS.action_space)


def squared(states):
    return pd.DataFrame(1 - np.eye(2), states, states)


@pytest.mark.parametrize(
    "call",
    [
        lambda s: drqi.solve(COINS, drqi.SRectangular(drqi.TV(by_state(s)))),
        lambda s: drqi.solve(COINS, drqi.TV(0.1, weights=by_state(s))),
        lambda s: drqi.solve(COINS, drqi.TV(by_pair(s))),
        lambda s: drqi.solve(COINS, drqi.TV(by_pair(s).stack())),
        lambda s: drqi.solve(COINS, drqi.Wasserstein(0.1, squared(s))),
        lambda s: drqi.solve(COINS, drqi.Interval(by_state(s) / 2, [1, 1])),
        lambda s: drqi.solve(COINS, horizon=1, final_values=by_state(s)),
        lambda s: drqi.bellman(COINS, by_state(s)),
        lambda s: drqi.best_case(by_state(COINS.state_space), by_state(s), drqi.TV(0.1)),
        lambda s: drqi.MDP(COINS.transitions, by_pair(s), 0.5, **NAMES),
        lambda s: drqi.MDP(COINS.transitions, COINS.rewards, 0.5, start=by_state(s), **NAMES),
        lambda s: drqi.fit(WARD, gamma=0.5, rewards=by_pair(s), method="evi"),
    ],
)
def test_labels_must_agree_with_positions(call):
    call(["down", "up"])
    call(None)
    for states in (["up", "down"], ["up", "dawn"]):
        with pytest.raises(drqi.InputError, match=r"is read by position, but has \(?'?up"):
            call(states)
