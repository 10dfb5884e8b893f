"""Small undiscounted games, solved by trying every policy against every vertex of every ball."""

from itertools import permutations, product

import numpy as np

import drqi

STATES, ACTIONS = 4, 2  # The last state has no action.
_HUGE = 1e5


def random_game(seed, signs):
    """Sparse rows, and rewards per transition that are mostly 0, so that free cycles are common."""
    rng = np.random.default_rng(seed)
    shape = (STATES, ACTIONS, STATES)
    weights = rng.random(shape) * (rng.random(shape) < 0.3)
    np.put_along_axis(weights, rng.integers(STATES, size=(STATES, ACTIONS, 1)), 0.7, axis=2)
    paid = rng.random(shape) < np.array([0.12] * (STATES - 1) + [0.9])
    rewards = paid * rng.uniform(0.5, 2, shape) * rng.choice(signs, shape)
    allowed = np.broadcast_to(np.arange(STATES)[:, None] < STATES - 1, shape[:2])
    p = weights / weights.sum(axis=2, keepdims=True)
    return drqi.MDP(p, rewards, gamma=1, allowed=allowed), p, rewards


def tv_vertex(radius, support, p, order):
    """Move mass from the end of `order` to the first state in it that may receive any."""
    order = [state for state in order if support == "simplex" or p[state] > 0]
    q = p.copy()
    for state in order[:0:-1]:
        moved = min(radius, q[state])
        q[state], q[order[0]], radius = q[state] - moved, q[order[0]] + moved, radius - moved
    return q


def box_vertex(width, p, order):
    return filled(*box(width, p), order)


def filled(lower, upper, order):
    q = lower.copy()
    for state in order:
        q[state] = min(upper[state], max(lower[state], 1 - np.delete(q, state).sum()))
    return np.where(q > 1e-12, q, 0)


def box(width, p):
    return np.maximum(p - width, 0), np.minimum(p + width * (p > 0), 1)


def policy_values(p, rewards, vertex):
    """The worst-case total reward of each deterministic policy; infinite where it is."""
    acting = range(STATES - 1)
    corners = {
        pair: np.unique([vertex(p[pair], order) for order in permutations(range(STATES))], axis=0)
        for pair in product(acting, range(ACTIONS))
    }
    return {
        policy: _totals(
            np.array(list(product(*(corners[pair] for pair in enumerate(policy))))),
            rewards[acting, policy],
        ).min(axis=0)
        for policy in product(range(ACTIONS), repeat=STATES - 1)
    }


def _totals(rows, rewards):
    """The reward of 2^30 steps of each chain, by doubling."""
    chains, totals = rows[..., :-1], (rows * rewards).sum(axis=2, keepdims=True)
    for _ in range(30):
        chains, totals = chains @ chains, totals + chains @ totals
    return np.where(np.abs(totals) > _HUGE, np.copysign(np.inf, totals), totals)[..., 0]
