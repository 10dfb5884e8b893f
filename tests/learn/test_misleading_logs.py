"""Logs and declarations on which a careless certificate would be confidently wrong."""

import numpy as np
import pytest

import drqi

ONCE = {"gamma": 1, "reward_range": (0, 1), "return_range": (0, 1)}


def short_or_long(episodes=600):
    """Half of the episodes win at once, and the others lose in ten steps: the value is 1/2."""
    rows = []
    for episode, wins in enumerate(np.random.default_rng(0).random(episodes) < 0.5):
        losing = [(episode, t, t, 0, 0, min(t + 1, 9), t == 9) for t in range(10)]
        rows += [(episode, 0, 0, 0, 1, 0, 1)] if wins else losing
    return np.array(rows, dtype=int)


def read(rows, name=int):
    names = ("episode", "step", "state", "action", "reward", "next_state", "terminated")
    return drqi.read_log(
        dict(zip(names, rows.T, strict=True)) | {"episode": [*map(name, rows[:, 0])]}
    )


@pytest.mark.parametrize("name", [int, "run {}".format])
def test_shuffled_and_sorted_episodes_give_the_clean_result(name):
    rows = short_or_long()
    clean = drqi.fit(read(rows), **ONCE)
    assert (0.35 < clean.lower_bound < 0.5, clean.warnings) == (True, ())
    for mixed in (np.random.default_rng(1).permutation(rows), rows[np.argsort(rows[:, 4])]):
        assert drqi.fit(read(mixed, name), **ONCE).lower_bound == clean.lower_bound


@pytest.mark.parametrize(
    ("column", "place"), [(0, "an episode starts"), (1, "the reward"), (2, "the next state")]
)
def test_a_sorted_log_without_ids_gets_no_bound(column, place):
    rows = np.random.default_rng(0).integers(2, size=(2048, 3))

    def drift(rows):
        states, rewards, reached = rows.T
        log = drqi.Log(states, 0 * states, rewards, reached, terminated=[column < 2] * len(rows))
        arguments = {"gamma": 0.5, "reward_range": (0, 1)}
        results = drqi.fit(log, **arguments), drqi.certify(log, [0, 0], **arguments)
        return [(found.lower_bound, found.checks[1]) for found in results]

    assert all(bound is not None and check.status == "passed" for bound, check in drift(rows))
    for bound, check in drift(rows[np.argsort(rows[:, column], kind="stable")]):
        assert (bound, check.id, check.status) == (None, "drift", "refuted")
        assert place in check.message


def test_the_behaviour_is_paid_for_actions_that_are_not_allowed():
    actions = (np.random.default_rng(0).random(4000) < 0.8).astype(int)
    log = drqi.Log([0] * 4000, actions, 0.5 + actions / 2, [0] * 4000, terminated=[1] * 4000)
    declared = {"allowed": {0: [0]}, "rewards": {(0, 0): 0.5}, "baseline": "logged"}
    found = drqi.certify(log, {0: 0}, gamma=0.9, reward_range=(0, 1), **declared)
    assert (found.baseline_upper_bound > 0.9, found.verdict) == (True, "not shown")


def test_a_behaviour_that_acts_in_a_terminal_state_is_refused():
    log = drqi.Log([0, 1], [0, 0], [0, 1], [1, 0], terminated=[0, 1])
    with pytest.raises(drqi.InputError, match="acts in state 1"):
        drqi.certify(log, {0: 0}, allowed={1: []}, baseline="logged", **ONCE)


@pytest.mark.parametrize("method", ["tv", "interval", "likelihood"])
def test_without_a_discount_a_free_loop_earns_nothing(method):
    log = drqi.Log([0, 0], [0, 1], [0, 1], [0, 1], terminated=[0, 1], counts=[600, 300])
    support = {(0, 0): [0], (0, 1): [1], (1, 0): [1], (1, 1): [1]}
    arguments = ONCE | {"support": support, "start": 0, "states": 2, "actions": 2}
    converged = drqi.fit(log, method=method, **arguments)
    assert (converged.policy[0], converged.lower_bound > 0.9) == (1, True)
    if method != "likelihood":
        stopped = drqi.fit(log, method=method, iterations=5, **arguments)
        assert stopped.lower_bound <= stopped.policy[0]  # Action 0 is worth 0, and action 1 is 1.


@pytest.mark.parametrize("method", ["tv", "likelihood"])
def test_a_pair_that_the_support_leaves_open_may_reach_an_unseen_state(method):
    # Were work to break the machine once in 250 times, 45% of such logs would not show it.
    log = drqi.Log(["ok"] * 200, ["work"] * 200, [1] * 200, ["ok"] * 200)
    declared = {"support": {("ok", "rest"): ["ok"]}, "start": "ok", "method": method}
    fit = drqi.fit(log, gamma=0.99, reward_range=(0, 1), **declared)
    assert fit.lower_bound < 1 / (1 - 0.99 * 0.996)


def test_the_random_split_differs_from_log_to_log():
    def bound(other_reward):
        log = drqi.Log(
            [0, 0, 1], [0] * 3, [0, 1, other_reward], [0] * 3, terminated=[1] * 3, counts=[500] * 3
        )
        return drqi.fit(log, sampling="independent", start=0, seed=0, **ONCE).lower_bound

    assert bound(0) == bound(0)
    assert abs(bound(0) - bound(1)) > 1e-6


def test_a_state_left_out_may_take_an_action_that_nobody_has_named():
    log = drqi.Log(["x", "y"] * 500, ["a"] * 1000, [0] * 1000, [None] * 1000, terminated=[1] * 1000)
    assert drqi.certify(log, {"y": "a"}, start="x", **ONCE).upper_bound == 1


def test_the_hash_ignores_the_declared_spaces_and_nothing_else():
    def data_hash(rewards, **spaces):
        log = drqi.Log(["x", "y"], ["a", "b"], rewards, ["x", "x"], **spaces)
        return drqi.fit(log, method="clone", **ONCE).data_hash

    declared = {"state_space": ["z", "y", "x"], "action_space": ["b", "a"]}
    assert data_hash([0, 1]) == data_hash([0, 1], **declared) != data_hash([1, 0])
