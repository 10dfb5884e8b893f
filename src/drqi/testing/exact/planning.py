"""Proved bounds on a Bellman step and on a fixed point.

The operator T is monotone, and adding c to V adds gamma c to T V. So for any V, the fixed point
lies between V + min(T V - V) / (1 - gamma) and V + max(T V - V) / (1 - gamma).
"""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact import enclosure, rational
from drqi.testing.exact.case import Case
from drqi.testing.exact.enclosure import enclose
from drqi.testing.exact.rational import Bounds

Policy = tuple[tuple[float, ...], ...]

_MOST_ROUNDS = 50


def action_bounds(model: Case) -> list[list[Bounds]]:
    """Q(s, a) after one step from `model.v`."""
    gamma, rewards = Fraction(model.gamma), rational.rationals(model.pay.ravel())
    flat = [
        (reward + gamma * low, reward + gamma * high)
        for reward, (low, high) in zip(rewards, map(enclose, model.rows()), strict=True)
    ]
    n_actions = model.pay.shape[1]
    return [flat[start : start + n_actions] for start in range(0, len(flat), n_actions)]


def state_bounds(model: Case, policy: Policy | None = None) -> list[Bounds]:
    """V(s) after one step from `model.v`, under the best action or the policy's."""
    ends = [tuple(zip(*actions, strict=True)) for actions in action_bounds(model)]
    if policy is None:
        return [(max(lows), max(highs)) for lows, highs in ends]
    shares = [rational.normalised(np.array(weights)) for weights in policy]
    return [
        (rational.dot(share, lows), rational.dot(share, highs))
        for share, (lows, highs) in zip(shares, ends, strict=True)
    ]


@lru_cache(maxsize=2_000)
def fixed_point_bounds(model: Case, policy: Policy | None = None) -> list[Bounds]:
    """The optimal values, or a policy's."""
    start = np.zeros(model.n_states)
    guess = _optimum(model) if policy is None else _evaluated(model, np.array(policy), start)
    values, stepped = rational.rationals(guess), state_bounds(model.but(v=guess), policy)
    horizon = 1 / (1 - Fraction(model.gamma))
    below = horizon * min(low - value for (low, _), value in zip(stepped, values, strict=True))
    above = horizon * max(high - value for (_, high), value in zip(stepped, values, strict=True))
    return [(value + below, value + above) for value in values]


def _evaluated(model: Case, weights: Floats, values: Floats) -> Floats:
    """Nature's policy iteration against a fixed policy."""
    n_states, n_actions = weights.shape
    weights = weights / weights.sum(axis=1, keepdims=True)
    rewards = (weights * model.pay).sum(axis=1)
    for _ in range(_MOST_ROUNDS):
        chain = np.zeros((n_states, n_states))
        for pair in np.flatnonzero(weights):
            moved = enclosure.guess(model.take([pair]).but(v=values)).distribution
            chain[pair // n_actions] += weights.flat[pair] * moved
        last = values
        values = np.linalg.solve(np.eye(n_states) - model.gamma * chain, rewards).astype(np.float64)
        if last.any() and np.abs(values - last).max() <= 1e-12 * np.abs(values).max():
            break
    return values


def _optimum(model: Case) -> Floats:
    actions, values = model.pay.argmax(axis=1), np.zeros(model.n_states)
    for _ in range(_MOST_ROUNDS):
        values = _evaluated(model, np.eye(model.pay.shape[1])[actions], values)
        inner = [enclosure.estimate(row) for row in model.but(v=values).rows()]
        q = model.pay + model.gamma * np.reshape(inner, model.pay.shape)
        gains = q.max(axis=1) - q[np.arange(len(q)), actions]
        improves = gains > 1e-14 * np.abs(q).max()
        if not improves.any():
            break
        actions = np.where(improves, q.argmax(axis=1), actions)
    return values
