"""What saves memory, such as computing one state for all that the log lacks, changes no result."""

import numpy as np
import pytest
from tests.depth import IS_DEEP

import drqi
from drqi.core.labels import ByState
from drqi.core.policy import by_label
from drqi.learn import declarations
from drqi.learn.bounds import planning
from drqi.learn.condensing import Condensed, unusual_states
from drqi.learn.methods import METHODS

STATES, ACTIONS = np.array([1, 4, 5, 8]), np.array([1, 3])
SPACES = {"states": 11, "actions": 5}
TASKS = {
    "discounted": {"gamma": 0.6, "reward_range": (-0.5, 1)},
    "horizon": {"gamma": 1, "horizon": 3, "reward_range": (0, 1), "start": {4: 0.5, 9: 0.5}},
    "by step": {"gamma": 0.9, "horizon": 3, "stationary": False, "reward_range": (0.1, 1)},
}


def scattered_log(**spaces):
    """Episodes of three steps among a few of the declared labels."""
    rng, size = np.random.default_rng(0), 3000
    walk, taken = rng.integers(4, size=(size, 4)), rng.integers(2, size=(size, 3))
    rewards = np.where(rng.random((size, 3)) < 0.3 + 0.1 * walk[:, :3] * taken, 1, 0.1)
    columns = (STATES[walk[:, :3]], ACTIONS[taken], rewards, STATES[walk[:, 1:]])
    episodes = np.arange(3 * size) // 3
    return drqi.Log(*map(np.ravel, columns), episodes=episodes, **spaces)


LOG = scattered_log()


def both_ways(run, monkeypatch):
    whole, around, kept = run(), Condensed.around, []
    monkeypatch.setattr(declarations, "_MANY_PAIRS", 0)
    monkeypatch.setattr(Condensed, "around", lambda *given: kept.append(1) or around(*given))
    condensed = run()
    assert kept
    return whole, condensed


def assert_same(whole, condensed, *names):
    for name in names:
        one, other = getattr(whole, name), getattr(condensed, name)
        assert (one is None) == (other is None), name
        if one is not None:
            np.testing.assert_allclose(np.array(one), np.array(other), atol=1e-6, err_msg=name)


@pytest.mark.parametrize("task", TASKS if IS_DEEP else ["horizon"])
@pytest.mark.parametrize("method", sorted(set(METHODS) - {"lm-drqi"}))
def test_a_fit(method, task, monkeypatch):
    given = SPACES | TASKS[task] | ({"sigma": 0.1} if method.startswith("drvi") else {})
    fits = both_ways(lambda: drqi.fit(LOG, method=method, seed=0, **given), monkeypatch)
    assert_same(*fits, "lower_bound", "policy", "values", "q", "radii", "centres")
    assert fits[0].ledger == fits[1].ledger


SOME_STATES = ByState({1: 1, 4: 3, 5: 3}, default=3)
ALL_STATES = dict.fromkeys(range(11), 3) | {0: {0: 0.5, 3: 0.5}, 1: 1, 10: None}


@pytest.mark.parametrize("learned_here", [None, False])
@pytest.mark.parametrize(("task", "policy"), [("discounted", ALL_STATES), ("horizon", SOME_STATES)])
def test_a_certificate(task, policy, learned_here, monkeypatch):
    log = scattered_log(state_space=11, action_space=5)
    given = {"baseline": {1: 1, 4: 3, 7: 2}, "learned_here": learned_here} | TASKS[task]
    found = both_ways(lambda: drqi.certify(log, policy, **given), monkeypatch)
    bounds = ("lower_bound", "upper_bound", "optimum_upper_bound", "baseline_upper_bound")
    assert_same(*found, *bounds, "lower_values")


def test_a_policy_that_lists_every_state_keeps_only_its_exceptions():
    rules = by_label(ALL_STATES, None)
    assert unusual_states(rules[0], range(11)).tolist() == [0, 1, 10]
    assert unusual_states(rules[0], range(30)).tolist() == list(range(10))


def test_a_horizon_in_pieces(monkeypatch):
    whole = drqi.fit(LOG, **TASKS["by step"])
    monkeypatch.setattr(planning, "_Q_VALUES_AT_ONCE", 8)
    assert_same(whole, drqi.fit(LOG, **TASKS["by step"]), "lower_bound", "values")


def test_forgetting_what_was_left_out_is_noticed(monkeypatch):
    monkeypatch.setattr(Condensed, "weights", property(lambda self: np.ones(len(self.kept), int)))
    fits = both_ways(lambda: drqi.fit(LOG, method="tv", **SPACES, **TASKS["horizon"]), monkeypatch)
    with pytest.raises(AssertionError, match="radii"):
        assert_same(*fits, "radii")
