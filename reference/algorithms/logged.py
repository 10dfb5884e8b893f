"""The logged behaviour as a baseline: its returns, and its Markov chain (guarantees.md)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drqi.reference.algorithms.lemmas import lemma_1
from drqi.reference.algorithms.setting import ENDED, UNKNOWN, Data, Floats, Setting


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
    known, returns = _usable_rewards(setting), np.zeros(len(episodes))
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


def chain_setting(setting: Setting) -> Setting:
    """The setting in which all actions of a state count as one."""
    acts = np.asarray(setting.allowed.any(axis=1, keepdims=True))
    return replace(setting, allowed=acts, rewards=None, support=None)


def chain_data(setting: Setting, data: Data) -> Data:
    """The counts of that chain. A declared reward becomes part of the outcome."""
    known = _usable_rewards(setting)
    if known is None:
        return replace(data, N=data.N.sum(axis=2, keepdims=True))
    steps, S, A, _ = data.N.shape
    N = np.zeros((steps, S, 1, S, A, S + 2))  # The last three axes name the outcome.
    for s in range(S):
        N[:, s, 0, s] = data.transitions[:, s]
    next_state = np.tile([*range(S), UNKNOWN, ENDED], S * A)
    return Data(N.reshape(steps, S, 1, -1), known.repeat(S + 2), next_state, data.starts)


def _usable_rewards(setting: Setting) -> Floats | None:
    # A sum of mean rewards need not lie in the range of returns. And the behaviour may take an
    # action that is not allowed, whose reward nobody had to declare.
    is_usable = setting.return_range == (-np.inf, np.inf) and setting.allowed.all()
    return setting.rewards if is_usable else None
