"""The models and behaviour policies that experiments, benchmarks and tests share."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from drqi.core import arrays, policy as policies, toy_text
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.linear import LinearMDP
from drqi.core.mdp import MDP


def random_mdp(n_states: int, n_actions: int, successors: int, gamma: float, seed: int) -> MDP:
    """A random sparse MDP, with a reward in [0, 1] for each state and action.

    Each pair has `successors` distinct next states, with probabilities from a flat Dirichlet law.

    Examples:
        >>> random_mdp(100, 4, successors=5, gamma=0.9, seed=0)
        MDP(states=100, actions=4, gamma=0.9)
    """
    rows = arrays.whole_number(n_states, "n_states") * arrays.whole_number(n_actions, "n_actions")
    if arrays.whole_number(successors, "successors") > n_states:
        raise InputError(f"{n_states} states cannot give {successors} distinct successors")
    rng = np.random.default_rng(seed)
    # Sorted draws plus 0, 1, 2, ... are distinct; a rotation makes all states equally likely.
    spread = np.sort(rng.integers(n_states - successors + 1, size=(rows, successors)))
    columns = (spread + np.arange(successors) + rng.integers(n_states, size=(rows, 1))) % n_states
    weights = rng.dirichlet(np.ones(successors), rows)
    parts = (weights.ravel(), columns.ravel(), np.arange(rows + 1) * successors)
    transitions = sparse.csr_array(parts, shape=(rows, n_states))
    return MDP(transitions, rng.random((n_states, n_actions)), gamma)


def frozenlake(gamma: float) -> MDP:
    """Gymnasium's slippery 4 by 4 FrozenLake-v1, without its time limit."""
    with toy_text.opened("FrozenLake-v1") as env:
        return toy_text.model_of(env, gamma)


def gambler(heads: float, *, goal: int = 50, gamma: float = 1.0) -> MDP:
    """The gambler's problem: from a balance s, stake 1 to min(s, goal - s) on a coin.

    Reaching the goal pays 1. It and ruin end the episode. Actions are labelled by their stake, and
    the first balance is uniform on 1 to goal - 1. A stake is won with probability `heads`. With
    gamma 1, a value is the probability of reaching the goal.

    Examples:
        >>> gambler(0.6, goal=10)
        MDP(states=11, actions=5, gamma=1.0)
    """
    if not 0 <= heads <= 1:
        raise InputError(f"heads must be a probability, not {heads}")
    balances = np.arange(arrays.whole_number(goal, "goal", 2) + 1)
    most = np.minimum(balances, goal - balances)
    states, actions = np.nonzero(np.arange(goal // 2) < most[:, None])
    next_states = np.concatenate((states + (actions + 1), states - (actions + 1)))
    return MDP._from_outcomes(
        goal + 1,
        range(1, goal // 2 + 1),
        states=np.tile(states, 2),
        actions=np.tile(actions, 2),
        next_states=next_states,
        probabilities=np.repeat([heads, 1 - heads], len(states)),
        rewards=np.asarray(next_states == goal, dtype=np.float64),
        terminated=most[next_states] == 0,
        gamma=gamma,
        start=(most > 0) / (goal - 1),
    )


def with_mean_rewards(model: MDP | LinearMDP) -> MDP | LinearMDP:
    """The model in which each pair always pays its expected reward, as the paper assumes."""
    if isinstance(model, LinearMDP) or model.outcomes.rewards is None:
        return model
    outcomes = model.outcomes.positive
    pairs = arrays.entry_rows(outcomes.indptr)
    return MDP._from_outcomes(
        model.state_space,
        model.action_space,
        states=pairs // model.n_actions,
        actions=pairs % model.n_actions,
        next_states=outcomes.columns.astype(np.int64),
        probabilities=outcomes.weights,
        rewards=model.rewards.ravel()[pairs],
        terminated=outcomes.ends,
        gamma=model.gamma,
        start=model.start,
    )


def uniform_behaviour(mdp: MDP | LinearMDP) -> Floats:
    """Each allowed action equally often, as (S, A) probabilities."""
    return np.asarray(mdp.allowed / np.maximum(mdp.allowed.sum(axis=1, keepdims=True), 1))


def paper_behaviour(mdp: MDP | LinearMDP, optimal_actions: ArrayLike) -> Floats:
    """The behaviour policy of Panaganti et al. with partial coverage, as (S, A) probabilities.

    It takes the optimal action half of the time, and otherwise any allowed one. That gives
    1/2 + 1/(2A) to the optimal action and 1/(2A) to each other one.

    Examples:
        >>> paper_behaviour(MDP([[[1], [1]]], [[1, 0]], 0.5), [0]).tolist()
        [[0.75, 0.25]]
    """
    optimal = policies.probabilities(optimal_actions, mdp.state_space, mdp.action_space, None)
    policies.check_allowed(optimal, mdp.allowed, mdp.name_row)
    return (optimal * mdp.allowed + uniform_behaviour(mdp)) / 2
