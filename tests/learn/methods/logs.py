"""Small models, and tables of counts from them."""

import numpy as np

import drqi

DEFAULTS = {"gamma": 0.8, "reward_range": (0, 1)}


def world(seed, n_states=4, n_actions=3):
    """Dense transitions and rewards per pair."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(n_states), (n_states, n_actions))
    return transitions, rng.random((n_states, n_actions))


def log_of(counts, rewards):
    """From (S, A, S) counts, or (steps, S, A, S)."""
    counts = np.asarray(counts)
    *steps, states, actions, reached = counts.nonzero()
    return drqi.Log(
        states,
        actions,
        np.asarray(rewards)[states, actions],
        reached,
        counts=counts[counts > 0],
        steps=steps[0] if steps else None,
        state_space=counts.shape[-1],
        action_space=counts.shape[-2],
    )


def endless(transitions):
    """Counts so large that their frequencies are the probabilities."""
    return np.round(transitions * 1e14).astype(np.int64)


def patchy(seed, steps=()):
    """Counts in which some pairs were never logged, their rewards, and Eq. (6) for both."""
    transitions, rewards = world(seed)
    rng = np.random.default_rng(seed)
    draws = rng.integers(1, 30, (*steps, *rewards.shape))
    draws[..., 0, 1] = draws[..., 2, 0] = draws[..., 3, :] = 0
    counts = rng.multinomial(draws, transitions)
    estimate = np.where(draws[..., None] > 0, counts / np.maximum(draws, 1)[..., None], 1 / 4)
    return counts, rewards, estimate


def values(result):
    return np.array(_by_step(result.values), dtype=np.float64)


def actions(result):
    return np.array(_by_step(result.policy))


def _by_step(table):
    if isinstance(table, tuple):
        return [list(step.values()) for step in table]
    return list(table.values())
