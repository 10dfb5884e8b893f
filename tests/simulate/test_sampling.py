"""The sampler draws from the laws that it states."""

import gymnasium
import numpy as np
import pytest
from scipy import stats

import drqi
from drqi.simulate import worlds
from drqi.simulate.draws import Lottery
from drqi.simulate.linear import random_linear_mdp, sample_linear

MODES = ("trajectories", "independent", "generative")
MDP = worlds.random_mdp(6, 3, 4, 0.9, seed=0)
POLICY = np.random.default_rng(0).dirichlet(np.full(3, 5), 6)


def follows(rows, draws, law):
    """A chi-square test that each row's draws come from that row of `law`."""
    counts = np.zeros(law.shape)
    np.add.at(counts, (rows, draws), 1)
    expected = counts.sum(axis=1, keepdims=True) * law
    possible = expected > 0
    statistic = ((counts - expected)[possible] ** 2 / expected[possible]).sum()
    freedom = possible.sum() - possible.any(axis=1).sum()
    return not counts[~possible].any() and stats.chi2.sf(statistic, freedom) > 1e-4


def pairs_of(log):
    return log.state_indices * len(log.action_space) + log.action_indices


@pytest.mark.parametrize("mode", MODES)
def test_next_states_and_actions_follow_their_laws(mode):
    log = drqi.sample(MDP, 40_000, mode=mode, policy=None if mode == "generative" else POLICY)
    law = MDP.transitions.toarray()
    assert follows(pairs_of(log), log.next_indices, law)
    assert not follows(pairs_of(log), log.next_indices, 0.9 * law + 0.1 * (law > 0) / 4)
    assert np.array_equal(log.rewards, MDP.rewards.ravel()[pairs_of(log)])
    assert follows(log.states, log.actions, POLICY) == (mode != "generative")
    assert log.meaning.order == ("trajectories" if mode == "trajectories" else "unlinked")


@pytest.mark.parametrize("mode", ["independent", "trajectories"])
def test_a_linear_model_follows_its_law(mode):
    model = random_linear_mdp(6, 3, 3, 0.9, seed=0)
    log = sample_linear(model, 40_000, mode=mode, policy=POLICY)
    law = (model.features @ model.measures).reshape(18, 6)
    assert follows(pairs_of(log), log.next_indices, law)
    assert not follows(pairs_of(log), log.next_indices, 0.9 * law + 0.1 / 6)
    assert follows(log.states, log.actions, POLICY)
    assert not log.meaning.questions


def test_generative_counts_differ_by_at_most_one_and_skip_forbidden_pairs():
    mdp = worlds.gambler(0.6, goal=6)
    visits = drqi.sample(mdp, 100, mode="generative").counted().visits
    assert set(visits[mdp.allowed]) == {11, 12}
    assert not visits[~mdp.allowed].any()


def test_independent_rows_follow_the_state_distribution():
    shares = np.arange(6) / 15
    log = drqi.sample(MDP, 5000, mode="independent", state_distribution=shares)
    assert follows(0, log.states, shares[None])
    assert follows(0, drqi.sample(MDP, 5000, mode="independent").states, np.full((1, 6), 1 / 6))


def test_episodes_start_end_and_are_cut_as_stated():
    mdp = worlds.gambler(0.6, goal=10)
    log = drqi.sample(mdp, 20_001, max_steps=3)
    lengths = np.bincount(log.episodes)
    last = np.cumsum(lengths) - 1
    assert np.array_equal(np.flatnonzero(log.terminated ^ log.truncated), last)
    assert np.array_equal(log.terminated, np.isin(log.next_states, (0, 10)))
    assert set(lengths[:-1][log.truncated[last[:-1]]]) == {3}
    assert follows(0, log.states[last - lengths + 1], mdp.start[None])
    assert np.array_equal(np.abs(log.next_states - log.states), log.actions)
    assert not log.meaning.questions


def test_entering_a_state_without_actions_ends_the_episode():
    mdp = drqi.MDP([[[0, 1]], [[0, 1]]], [[1], [0]], 0.9, allowed=[[1], [0]], state_space="ab")
    log = drqi.sample(mdp, 5)
    assert log.states.tolist() == ["a"] * 5
    assert log.terminated.all()


def test_a_policy_may_depend_on_the_step():
    rules = tuple(dict.fromkeys(range(6), action) for action in (2, 0, 1))
    assert drqi.sample(MDP, 7, policy=rules).actions.tolist() == [2, 0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("source", [MDP, "Blackjack-v1"])
def test_the_seed_decides_the_log(source):
    first, again, other = (drqi.sample(source, 100, seed=seed).next_indices for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_an_environment_keeps_its_time_limit():
    stay_in_the_top_row = [3] * 16
    for source, limit in (("FrozenLake-v1", 100), (gymnasium.make("FrozenLake-v1", 7), 7)):
        log = drqi.sample(source, 700, policy=stay_in_the_top_row, max_steps=500)
        assert set(np.bincount(log.episodes)) == {limit}


def test_two_rewards_of_one_transition_are_not_averaged():
    env = gymnasium.make("CliffWalking", is_slippery=True)
    log = drqi.sample(env, 20_000, mode="generative")
    assert set(log.rewards[(log.states == 36) & (log.next_states == 36)]) == {-1, -100}


def test_stepping_a_wrapped_environment_gives_the_law_of_its_table():
    doubled = gymnasium.wrappers.TransformReward(
        gymnasium.make("FrozenLake-v1", 9), lambda r: r + 2
    )
    log = drqi.sample(doubled, 5000)
    assert follows(pairs_of(log), log.next_indices, worlds.frozenlake(1).transitions.toarray())
    assert log.rewards.min() == 2
    assert np.bincount(log.episodes).max() == 9
    assert not log.meaning.questions


def test_blackjack_is_stepped_with_tuples_as_states():
    states = drqi.sample("Blackjack-v1", 1).state_space
    log = drqi.sample("Blackjack-v1", 2000, policy={s: int(s[0] < 17) for s in states})
    assert log.actions.tolist() == [int(total < 17) for total, _, _ in log.states]
    assert log.terminated[log.actions == 0].all()
    assert set(log.rewards) == {-1, 0, 1}
    assert not log.meaning.questions


def test_an_entry_of_probability_zero_is_never_drawn():
    lottery = Lottery.dense(np.array([[0, 0.3, 0.7, 0], [0, 0, 1, 0]]))
    ends = np.array([0, np.nextafter(1, 0)] * 2)
    assert lottery.draws(np.array([0, 0, 1, 1]), ends).tolist() == [1, 2, 6, 6]
    assert list(map(lottery.draw, [0, 0, 1, 1], ends)) == [1, 2, 6, 6]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (MDP, {"n": 0}, "n must be a whole number"),
        (MDP, {"n": 10**12}, "at most 20,000,000"),
        (MDP, {"mode": "episodes"}, "mode must be one of"),
        (MDP, {"mode": "generative", "policy": POLICY}, "policy does not apply"),
        (worlds.gambler(0.5), {"policy": [24] * 51}, "not allowed"),
        ("Blackjack-v1", {"mode": "generative"}, "trajectories only"),
        ("Blackjack-v1", {"policy": {(4, 1, 0): 0}}, "no action for state"),
        ("CartPole-v1", {}, "Box space"),
        ("FrozenLake-v9", {}, "cannot make"),
        (3, {}, "Gymnasium environment"),
    ],
)
def test_bad_input_names_its_cause(source, options, message):
    with pytest.raises(drqi.InputError, match=message):
        drqi.sample(source, **{"n": 10} | options)
