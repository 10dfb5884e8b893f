"""The logged behaviour: its returns (guarantees.md), and acting as logged (joint.md)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drqi.reference.algorithms.lemmas import lemma_1
from drqi.reference.algorithms.setting import ENDED, UNKNOWN, Bools, Data, Floats, Setting


@dataclass(frozen=True)
class Episode:
    """Its rows (s, a, r), and whether it ended or was cut off."""

    rows: Sequence[tuple[int, int, float]]
    ended: bool


def by_returns(setting: Setting, episodes: Sequence[Episode], level: float) -> float:
    """An upper bound by Lemma 1. The behaviour may look at anything, but must not change.

    >>> episodes = [Episode([(0, 0, 0.0)], True), Episode([(0, 0, 0.0)], False)] * 500
    >>> round(by_returns(Setting(np.ones((1, 1), bool), 0.5, (0, 1)), episodes, 0.05), 3)
    0.56
    """
    known, returns = as_baseline(setting).rewards, np.zeros(len(episodes))
    for i, episode in enumerate(episodes):
        rows = episode.rows[: setting.horizon]
        rewards = [r if known is None else known[s, a] for s, a, r in rows]
        returns[i] = sum(setting.gamma**t * r for t, r in enumerate(rewards))
        if not episode.ended:  # What was cut off may have been worth the ceiling.
            returns[i] += setting.gamma ** len(rows) * max(setting.ceiling(len(rows)), 0)
    returns = np.minimum(returns, setting.ceiling())

    def mean_at_most(draws: Floats, e: float) -> float:
        values, counts = np.unique(draws, return_counts=True)
        return -float(lemma_1(counts.astype(float), -values, -setting.ceiling(), e))

    if setting.start is None:
        return mean_at_most(returns, level)
    firsts = np.array([episode.rows[0][0] for episode in episodes])
    states = np.flatnonzero(setting.start * setting.allowed.any(axis=1))  # The others are worth 0.
    bounds = [mean_at_most(returns[firsts == s], level / len(states)) for s in states]
    return float(setting.start[states] @ bounds)


def as_baseline(setting: Setting) -> Setting:
    """The setting that judges the logged behaviour: with the declared rewards, if they serve."""
    # A sum of mean rewards need not lie in the range of returns. And the behaviour may take an
    # action that is not allowed, whose reward nobody had to declare.
    is_usable = setting.return_range == (-np.inf, np.inf) and setting.allowed.all()
    return setting if is_usable else replace(setting, rewards=None)


def with_action(setting: Setting) -> Setting:
    """The setting with one more action, acting as logged. Declared rewards count as logged ones.

    >>> rewards = np.array([[-1.0, 0.5]])
    >>> with_action(Setting(rewards < 1, 0.5, return_range=(-1, 1), rewards=rewards)).return_range
    (-1.5, 1)
    """
    low, high = setting.return_range
    if setting.rewards is not None and setting.return_range != (-np.inf, np.inf):
        declared = setting.rewards[setting.allowed]
        low = min(low, float(declared.min()) + setting.gamma * min(low, 0))
        high = max(high, float(declared.max()) + setting.gamma * max(high, 0))
    return replace(
        setting,
        allowed=np.column_stack([setting.allowed, setting.allowed.any(axis=1)]),
        reward_range=(setting.least_reward(), -setting.negated().least_reward()),
        return_range=(low, high),
        rewards=None,
        support=None,
    )


def view(
    setting: Setting, data: Data, policy: Floats | Bools, sign: int = 1
) -> tuple[Setting, Data]:
    """The setting and counts for a policy, which may have acting as logged as its action A.

    With the sign -1 they are the mirror image.
    """
    steps, S, A, _ = data.N.shape
    if policy.shape[-1] > A:
        if setting.rewards is not None:  # The declared reward becomes part of the outcome.
            N = np.einsum("hsan,st,ab->hsatbn", data.transitions, np.eye(S), np.eye(A))
            next_state = np.tile([*range(S), UNKNOWN, ENDED], S * A)
            reward = setting.rewards.repeat(S + 2)
            data = Data(N.reshape(steps, S, A, -1), reward, next_state, data.starts)
        N = np.concatenate([data.N, data.N.sum(axis=2, keepdims=True)], axis=2)
        setting, data = with_action(setting), replace(data, N=N)
    return (setting, data) if sign > 0 else (setting.negated(), data.negated())


def everywhere(setting: Setting) -> Floats:
    """The policy that always acts as logged."""
    S, A = setting.allowed.shape
    policy = np.zeros((setting.steps, S, A + 1))
    policy[..., A] = setting.allowed.any(axis=1)
    return policy
