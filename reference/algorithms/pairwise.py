"""The pairwise bound: Lemma 1 for each pair of a fixed policy (docs/theory/guarantees.md).

A policy is an array of probabilities (h, S, A). Its row is all 0 in a state that it leaves out.
"""

from collections.abc import Callable

import numpy as np

from drqi.reference.algorithms import balls
from drqi.reference.algorithms.iteration import at, best, iterate
from drqi.reference.algorithms.lemmas import frequencies, lemma_1, lemma_1_radius
from drqi.reference.algorithms.setting import Bools, Data, Floats, Setting
from drqi.reference.algorithms.start import without_estimate


def printed(counts: Floats, r: Floats, gamma: float, delta: float, K: int) -> Floats:
    """Lower bounds on a fixed policy's values, from its counts (S, S) and rewards (S,) in [0, 1].

    >>> printed(np.full((2, 2), 500.0), np.array([0.0, 1.0]), 0.5, 0.05, K=20).round(3)
    array([0.436, 1.436])
    """
    V, e = np.zeros(len(r)), delta / (len(r) + 1)  # One event for each pair, and for the start.
    for _ in range(K):
        V = r + gamma * lemma_1(counts, V, 0, e)
    return V


def extended(
    setting: Setting, data: Data, policy: Floats, trusted: Bools, e: float
) -> tuple[float, Floats]:
    """The bound on the start, and V by step. Each `trusted` pair and the start may fail with e.

    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> setting, policy = Setting(np.ones((1, 1), bool), 0.5, (0, 1)), np.ones((1, 1, 1))
    >>> round(extended(setting, data, policy, policy > 0, 0.025)[0], 3)
    1.504
    """
    backup = operator(setting, data, lemma_1_radius(data.visits, e))

    def value(h: int, Q: Floats) -> Floats:
        return policy_value(setting, at(policy, h), np.where(trusted[h], Q, setting.floor(h)), h)

    _, V = iterate(setting, backup, value)
    return _start(setting, data, V[0], e), V


def optimum(setting: Setting, data: Data, e: float) -> float:
    """An upper bound on the best value of any policy. Each pair and the start may fail with e."""
    mirror, negated = setting.negated(), data.negated()
    backup = operator(mirror, negated, lemma_1_radius(data.visits, e))
    _, V = iterate(mirror, backup, lambda h, Q: -best(setting, -Q))
    return -_start(mirror, negated, V[0], e)


def operator(setting: Setting, data: Data, radius: Floats) -> Callable[[int, Floats], Floats]:
    """The Bellman backup with each mean replaced by its least value in a likelihood ball."""
    q = frequencies(np.insert(data.N, 0, 0, axis=-1))  # y_min is one more outcome, never drawn.
    worst = [balls.nature(balls.likelihood, q[h], radius[h]) for h in range(len(q))]
    S, A = setting.allowed.shape

    def backup(h: int, V: Floats) -> Floats:
        lowest = np.full((S, A), min(setting.floor(h + 1), 0.0))
        if setting.support is not None:
            lowest = np.where(setting.support, V[:S], np.inf).min(axis=-1, initial=np.inf)
            lowest = np.minimum(lowest, 0) if setting.may_end else lowest
        if setting.rewards is None:
            r = np.broadcast_to(data.reward, (S, A, len(data.reward)))
            y_min = np.maximum(setting.least_reward() + setting.gamma * lowest, setting.floor(h))
        else:
            r = setting.rewards[..., None]
            y_min = setting.rewards + setting.gamma * lowest
        y = np.concatenate([y_min[..., None], r + setting.gamma * V[data.next_state]], axis=-1)
        drawn = q[h % len(q)] > 0
        return worst[h % len(q)](np.where(drawn, y, y_min[..., None]))

    return backup


def policy_value(setting: Setting, policy: Floats, Q: Floats, h: int) -> Floats:
    """The mean of Q under one step's policy, with the floor in a state that it leaves out."""
    V = (policy * Q).sum(axis=1) + (1 - policy.sum(axis=1)) * setting.floor(h)
    return np.where(setting.allowed.any(axis=1), V, 0)


def _start(setting: Setting, data: Data, V: Floats, e: float) -> float:
    if setting.start is not None or data.starts is None:
        return without_estimate(setting, data, V)
    return float(lemma_1(data.starts, V, setting.floor(), e))
