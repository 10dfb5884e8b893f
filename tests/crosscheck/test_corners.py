"""Rare branches on the way to a bound, each against a formula or a call that must agree with it."""

import math
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from tests.crosscheck.logs import written
from tests.crosscheck.twins import compare_fits

import drqi
from drqi.learn.bounds import joint
from drqi.learn.methods import likelihood, lm_drqi
from drqi.reference.algorithms.setting import ENDED
from drqi.simulate.worlds import random_mdp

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


def lemma_1(mean, n, level):
    """The upper bound on the mean of n draws of 0 and 1."""
    radius = (np.log(1 / level) + np.log(2 * np.sqrt(n + 1))) / n

    def excess(u):
        return special.rel_entr(mean, u) + special.rel_entr(1 - mean, 1 - u) - radius

    return optimize.brentq(excess, mean, 1 - 1e-12, xtol=1e-14)


def test_each_declared_start_bounds_the_logged_returns_at_its_share_of_the_level():
    """The behaviour remembers its last action, so only its returns can bound it."""
    states, wins = np.tile([0, 1], 1000), np.random.default_rng(0).random(2000) < 0.4
    log = drqi.Log(states, np.arange(2000) // 8 % 2, wins, states, terminated=np.ones(2000))
    known = {"start": [0.5, 0.3, 0.2], "allowed": [[1, 1], [1, 1], [0, 0]], "assume": "history"}
    found = drqi.certify(log, [0, 0, 0], baseline="logged", **known, **GAINS)
    bounds = [lemma_1(wins[state::2].mean(), 1000, 0.05 / 12 / 2 / 2) for state in (0, 1)]
    assert 0 < found.baseline_upper_bound - np.dot([0.5, 0.3], bounds) < 1e-7


@pytest.mark.parametrize("horizon", [2, 5])
def test_a_cut_episode_gets_the_ceiling_for_each_step_that_is_left(horizon):
    actions = np.arange(4000) // 8 % 2
    log = drqi.Log([0] * 4000, actions, [0] * 4000, [0] * 4000, episodes=np.arange(4000) // 2)
    found = drqi.certify(
        log, [0], baseline="logged", gamma=0.5, horizon=horizon, reward_range=(0, 1)
    )
    ceiling, tail = (sum(0.5**step for step in range(first, horizon)) for first in (0, 2))
    kept = np.exp(-np.log(24 / 0.05 * 2 * np.sqrt(2001)) / 2000)
    assert found.baseline_upper_bound == pytest.approx(ceiling - kept * (ceiling - tail), abs=1e-7)


def test_the_chain_of_the_logged_behaviour_may_use_the_support_of_any_action():
    rng = np.random.default_rng(0)
    states, actions = rng.integers(2, size=(2, 400))
    rewards = 1.0 * states
    log = drqi.Log(states, actions, rewards, 0 * states)
    arguments = {"gamma": 0.9, "reward_range": (0, 1), "states": 2, "actions": 2}
    support = np.array([[[1, 0], [1, 1]]] * 2)
    with_it, without = (
        drqi.certify(log, [0, 0], baseline="logged", support=each, **arguments)
        for each in (support, None)
    )
    assert with_it.baseline_upper_bound == without.baseline_upper_bound < 9


@pytest.mark.parametrize("method", ["likelihood", "tv"])
@pytest.mark.deep(but_one_in=2)
def test_a_loose_tolerance_only_loosens(method):
    log = drqi.sample(random_mdp(200, 2, 3, 0.95, seed=0), 100_000, max_steps=50)
    arguments = {"gamma": 0.95, "reward_range": (0, 1), "learned_here": False}
    policy = drqi.fit(log, gamma=0.95, reward_range=(0, 1), method=method).policy
    rough, exact = (drqi.certify(log, dict(policy), tol=tol, **arguments) for tol in (0.5, 1e-10))
    assert (np.asarray(rough.lower_values) <= np.asarray(exact.lower_values) + 1e-9).all()
    assert rough.optimum_upper_bound >= exact.optimum_upper_bound - 1e-9


def coins(size=4000, seed=0):
    """Five states with three fair coins each."""
    rng = np.random.default_rng(seed)
    states, actions, wins = (rng.integers(n, size=size) for n in (5, 3, 2))
    return drqi.Log(states, actions, wins, states, terminated=np.ones(size))


def spent_on(result, purpose):
    found = [np.exp(entry.ln_events) for entry in result.ledger if purpose in entry.purpose]
    return pytest.approx(found[0]) if found else None


def test_the_union_over_policies_counts_the_states_that_one_leaves_out():
    found = drqi.certify(coins(), {0: 0, 1: 1}, stopping="any", **GAINS)
    assert spent_on(found, "any policy: joint") == 100 * (6 * 7) * math.comb(5, 2) * 3**2


def test_one_random_choice_takes_a_policy_out_of_that_union():
    found = drqi.certify(coins(), {0: {0: 0.5, 1: 0.5}, 1: 0, 2: 0, 3: 0, 4: 0}, **GAINS)
    assert spent_on(found, "joint") is None


def test_a_pair_that_any_step_uses_is_paid_for():
    spaces = {"states": 5, "actions": 3, "horizon": 2, "learned_here": False}
    found = drqi.certify(coins(), [[0] * 5, [1] * 5], **spaces, **GAINS)
    assert spent_on(found, "lower bound: independent: pairwise") == 2 * (10 + 1)


def test_a_fit_of_this_log_or_of_its_beginning_cannot_be_declared_independent():
    log = coins()
    columns = (log.states, log.actions, log.rewards, log.next_states)
    beginning = drqi.Log(*(column[:1000] for column in columns), terminated=np.ones(1000))
    cases = {
        "any policy": drqi.fit(log, method="evi", sampling="independent", **GAINS),
        "held out": drqi.fit(beginning, method="evi", **GAINS),
        "independent": drqi.fit(coins(seed=1), method="evi", **GAINS),
    }
    for case, fit in cases.items():
        assert case in purposes(drqi.certify(log, fit.policy, learned_here=False, **GAINS))
    assert "held out" not in purposes(
        drqi.certify(log, cases["held out"].policy, learned_here=True, **GAINS)
    )


def test_where_a_policy_is_silent_it_may_beat_the_actions_of_the_log():
    log = drqi.Log([0, 1] * 200, [0] * 400, [0] * 400, [0] * 400, terminated=[1] * 400)
    found = drqi.certify(log, {0: 0}, start=1, assume="history", **GAINS)
    assert found.optimum_upper_bound < 0.2 < found.upper_bound == 1


@pytest.mark.parametrize("length", [1, 3])
def test_a_random_half_says_nothing_of_the_other_half_s_starts(length):
    size = 3000
    states, steps = np.random.default_rng(0).integers(2, size=size), np.arange(size) % length
    states = states * (length == 1)
    log = drqi.Log(states, 0 * states, 0 * states, 0 * states, terminated=steps == length - 1)
    with mock.patch.object(likelihood, "held_out", wraps=likelihood.held_out) as held_out:
        drqi.fit(log, sampling="independent", seed=0, assume="step", **GAINS)
    parts = held_out.call_args.args[2]
    assert (parts.earlier.starts + parts.later.starts == log.counted().starts).all()
    assert (parts.later.starts == parts.later.visits.sum(axis=1)).all() == (length == 1)
    assert 0.4 < parts.later.starts.sum() * length / size < 0.6


@pytest.mark.parametrize("where", [5, 300])
def test_a_target_below_the_floor_lowers_a_base_before_the_cut_and_is_replaced_after_it(where):
    """A cost of 1 and then a gain of 1 stay within the range of returns."""
    episodes = [[(0, 0, 0.5, ENDED)]] * 400
    episodes[where] = [(0, 0, -1.0, 1), (1, 0, 1.0, ENDED)]
    case = written(episodes, 2, gamma=1, return_range=(-0.5, 1), start=np.array([1.0, 0]))
    assert not compare_fits(case, "likelihood").differences
    assert "lower_bound" in compare_fits(case, "likelihood", fault=2).differences


@pytest.mark.parametrize("half", [{"states": 5}, {"actions": 3}])
def test_one_declared_space_does_not_make_two(half):
    found = drqi.fit(coins(), method="tv", **half, **GAINS)
    assert spent_on(found, "rows") == 16 * 17


def test_drqi_keeps_an_outcome_for_unseen_states_while_any_pair_is_open():
    log = drqi.Log([0, 1] * 50, [0] * 100, [0] * 100, [1, 0] * 50)
    supports = [{(0, 0): [1]}, {(0, 0): [1], (1, 0): [0]}]
    fits = [drqi.fit(log, method="tv", support=each, **GAINS) for each in supports]
    assert [len(fit.centres[1, 0]) for fit in fits] == [4, 3]


def test_an_estimated_start_gives_up_the_solver_s_accuracy():
    log = drqi.Log([0] * 500, [0] * 500, [1] * 500, [0] * 500, terminated=[1] * 500)
    spaces = {"states": 1, "actions": 1, "horizon": 1, "rewards": [[1]], "learned_here": False}
    with mock.patch.object(joint, "applies", return_value=False):
        found = drqi.certify(log, [0], **spaces, **GAINS)
    kept = np.exp(-np.log(2 * 2 / 0.05 * 2 * np.sqrt(501)) / 500)
    assert 0.5e-8 < kept - found.lower_bound < 2e-8


@pytest.mark.parametrize("form", "AB")
def test_lm_drqi_gives_up_a_few_roundings_at_each_step(form):
    log = drqi.Log([0] * 500, [0] * 500, [1] * 500, [0] * 500, state_space=1, action_space=1)
    linear = {"features": lambda *_: [1.0], "theta": [4], "form": form}
    fit = drqi.fit(log, method="lm-drqi", gamma=0.75, reward_range=(0, 4), **linear)
    allowance = 4 * 1e-10 * 16 / (1 - 0.75)
    assert fit.q[0, 0] - fit.values[0] == pytest.approx(allowance, rel=0.01)
    assert fit.values["elsewhere"] == fit.values[0]


def with_unknown_next_states():
    steps = {"state": 0, "action": 0, "reward": 1.0, "episode": np.arange(600) // 2}
    steps = pd.DataFrame(steps).sample(frac=0.7, random_state=np.random.default_rng(0)).sort_index()
    steps["terminated"] = ~steps.episode.duplicated(keep="last") & (steps.episode % 2 == 0)
    return steps


@pytest.mark.parametrize("method", ["likelihood", "tv"])
def test_where_only_the_first_reward_counts_an_unknown_next_state_is_no_loss(method):
    steps = with_unknown_next_states()
    known = {"method": method, "start": 0, "assume": ["step", "history"]} | GAINS
    named = drqi.fit(drqi.read_log(steps.assign(next_state=0)), **known)
    assert drqi.fit(drqi.read_log(steps), **known).lower_bound == pytest.approx(
        named.lower_bound, abs=0.02
    )


@pytest.mark.parametrize(
    ("episodes", "length", "start", "is_tried"),
    [
        (400, 4, None, False),
        (400, 3, None, True),
        (100, 1, 0, True),
        (400, 4, 0, False),
        (400, 4, [0.5, 0.5], True),
    ],
)
def test_the_chain_is_tried_where_the_returns_say_little(episodes, length, start, is_tried):
    """A cut episode leaves 0.5 ** length / 2 of the range open, and the rule allows 0.05."""
    states, actions = np.random.default_rng(0).integers(2, size=(2, episodes, length + 1))
    columns = (states[:, :-1], actions[:, :-1], 0 * actions[:, :-1], states[:, 1:])
    log = drqi.Log(
        *(column.ravel() for column in columns),
        terminated=np.full(episodes * length, length == 1),
        episodes=np.arange(episodes).repeat(length),
    )
    found = drqi.certify(
        log, [0, 0], baseline="logged", gamma=0.5, reward_range=(-4, 4), start=start
    )
    assert ("as a chain" in purposes(found)) == is_tried


@pytest.mark.parametrize("sign", [1, -1])
def test_a_declared_mean_that_can_pass_the_floor_leaves_both_joint_bounds(sign):
    log = drqi.Log([0] * 400, [0, 1] * 200, [0] * 400, [0] * 400, terminated=[1] * 400)
    known = {"rewards": [[-0.8 * sign, 0]], "return_range": (-1, 1), "learned_here": False}
    found = drqi.certify(log, [0], gamma=0.5, **known)
    sides = {entry.purpose.split()[0] for entry in found.ledger if "joint" in entry.purpose}
    assert sides == {"lower", "upper"}
    assert found.lower_bound < -0.8 * sign < found.upper_bound < found.lower_bound + 0.1


@pytest.mark.parametrize(("least", "floor", "worst"), [(-1, -2, 0), (0.5, 0.5, 1)])
def test_an_unknown_next_state_counts_at_its_worst_in_the_joint_bound(least, floor, worst):
    """A reward of 1 is followed by the floor or by an ending, whichever is worse."""
    log = drqi.read_log(with_unknown_next_states())
    with mock.patch.object(joint, "joint_lower_bound", return_value=0.0) as solver:
        drqi.fit(log, gamma=0.5, reward_range=(least, 1), start=0, assume=["step", "history"])
    bets, nodes = solver.call_args.args[:2]
    is_unknown = (bets.tickets.discounts > 0) & ~np.isin(bets.tickets.successors, nodes.states)
    assert set(bets.tickets.constants[is_unknown] + floor) == {worst}


def test_a_pair_that_the_earlier_part_shows_once_is_in_the_union_over_policies():
    log = coins()
    actions = np.append(3, log.actions[1:])
    log = drqi.Log(log.states, actions, log.rewards, log.states, terminated=log.terminated)
    found = drqi.certify(log, {log.states[0]: 0}, stopping="any", **GAINS)
    assert spent_on(found, "any policy: joint") == 100 * (4 * 5) * 5 * 4


def test_a_state_without_actions_is_worth_nothing_from_the_first_sweep():
    log = drqi.Log([0] * 400, [0] * 400, [0] * 400, [1] * 400, state_space=2, action_space=1)
    known = {"allowed": [[1], [0]], "start": 0, "sampling": "independent", "seed": 0}
    fit = drqi.fit(log, method="tv", gamma=0.5, reward_range=(0, 1), iterations=1, **known)
    assert fit.lower_bound == fit.values[0] == 0


def test_a_state_never_logged_is_worth_the_floor_of_its_step():
    """One row leaves nature free, and every step after the first may cost 1."""
    known = {"rewards": {(0, 0): 0}, "reward_range": (-1, 0), "horizon": 3}
    fit = drqi.fit(drqi.Log([0], [0], [0], [0]), method="tv", gamma=1, **known)
    assert [values[0] for values in fit.values] == pytest.approx([-2, -1, 0], abs=1e-6)


def test_only_an_episode_s_last_reward_is_held_to_the_range_of_returns():
    log = drqi.Log([0, 1] * 50, [0] * 100, [-1, 1] * 50, [1, 0] * 50, terminated=[0, 1] * 50)
    fit = drqi.fit(log, method="evi", gamma=1, return_range=(-0.5, 1))
    assert fit.values[0] == pytest.approx(0, abs=1e-6)


def test_an_action_that_is_not_allowed_changes_no_bound_of_a_policy_that_avoids_it():
    log = drqi.Log([0] * 400, [0] * 400, [0, 1] * 200, [0] * 400, terminated=[1] * 400)
    known = {"states": 1, "learned_here": False, "assume": "history"} | GAINS
    alone = drqi.certify(log, [0], actions=1, **known)
    beside = drqi.certify(log, [0], actions=2, allowed=[[1, 0]], **known)
    assert beside.lower_bound == pytest.approx(alone.lower_bound)
    assert beside.upper_bound == pytest.approx(alone.upper_bound)
    known["learned_here"] = None
    assert "held out" in purposes(drqi.certify(log, [0], actions=2, allowed=[[1, 0]], **known))


def test_a_method_that_needs_every_next_state_states_no_bound_without_some():
    log = drqi.read_log(with_unknown_next_states())
    linear = {"features": lambda *_: [1.0], "theta": [1], "assume": ["step", "history"]}
    fit = drqi.fit(log, method="lm-drqi", gamma=0.5, reward_range=(0, 1), **linear)
    assert fit.lower_bound is None
    assert "next state" in fit.assumptions[0]


def test_a_pair_that_the_earlier_part_shows_once_shares_the_level():
    log = coins()
    states = np.append(5, log.states[1:])
    log = drqi.Log(states, log.actions, log.rewards, states, terminated=log.terminated)
    assert spent_on(drqi.fit(log, stopping="any", **GAINS), "pairwise") == 100 * (6 + 1)


def test_lm_drqi_gives_up_its_roundings_at_an_estimated_start_too():
    log = drqi.Log([0] * 500, [0] * 500, [1] * 500, [0] * 500, episodes=np.arange(500) // 2)
    linear = {"features": lambda *_: [1.0], "theta": [4], "states": 1, "actions": 1}
    with mock.patch.object(lm_drqi, "start_radius", return_value=0.0):
        fit = drqi.fit(log, method="lm-drqi", gamma=0.75, reward_range=(0, 4), **linear)
    assert fit.q[0, 0] - fit.lower_bound == pytest.approx(4 * 1e-10 * 16 / (1 - 0.75), rel=0.01)
