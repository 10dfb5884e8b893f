"""An upper bound on the value of the behaviour that made the log (docs/guarantees.md)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drqi.reference.algorithms import pairwise
from drqi.reference.algorithms.lemmas import lemma_1, revealed
from drqi.reference.algorithms.setting import Data, Setting


@dataclass(frozen=True)
class Episode:
    start: int
    rewards: Sequence[float]
    ended: bool


@dataclass(frozen=True)
class Behaviour:
    """The log's episodes, if any. `markov` assumes that the behaviour looks only at the state."""

    episodes: Sequence[Episode] = ()
    markov: bool = False


def extended(setting: Setting, data: Data, behaviour: Behaviour, level: float) -> float:
    """The better of the bounds that apply, which share the level equally."""
    if not behaviour.episodes:
        return by_chain(setting, data, level)
    if not behaviour.markov:
        return by_returns(setting, behaviour.episodes, level)
    return min(
        by_returns(setting, behaviour.episodes, level / 2), by_chain(setting, data, level / 2)
    )


def by_returns(setting: Setting, episodes: Sequence[Episode], level: float) -> float:
    """Lemma 1 for the returns. The behaviour may look at anything, but must not change.

    >>> setting = Setting(np.ones((1, 1), bool), 0.5, (0, 1))
    >>> round(by_returns(setting, [Episode(0, [0.0], True), Episode(0, [0.0], False)] * 500, 0.05), 3)
    0.56
    """
    returns = np.zeros(len(episodes))
    for i, episode in enumerate(episodes):
        rewards = episode.rewards[: setting.horizon]
        returns[i] = sum(setting.gamma**t * r for t, r in enumerate(rewards))
        if not episode.ended:  # What was cut off may have been worth the ceiling.
            returns[i] += setting.gamma ** len(rewards) * max(setting.ceiling(len(rewards)), 0)
    returns = np.minimum(returns, setting.ceiling())

    def mean_at_most(draws: np.ndarray, e: float) -> float:
        values, counts = np.unique(draws, return_counts=True)
        return -float(lemma_1(counts.astype(float), -values, -setting.ceiling(), e))

    if setting.start is None:
        return mean_at_most(returns, level)
    starts, states = np.array([episode.start for episode in episodes]), setting.start.nonzero()[0]
    e = level / len(states)
    return float(sum(setting.start[s] * mean_at_most(returns[starts == s], e) for s in states))


def by_chain(setting: Setting, data: Data, level: float) -> float:
    """The pairwise bound for the Markov chain in which all actions of a state count as one."""
    chain = Data(data.N.sum(axis=2, keepdims=True), data.reward, data.next_state, data.starts)
    acts = setting.allowed.any(axis=1, keepdims=True)
    merged = Setting(
        acts,
        setting.gamma,
        setting.reward_range,
        setting.return_range,
        setting.horizon,
        start=setting.start,
    )
    if setting.declared:
        n_events = setting.steps * int(acts.sum()) + 1
    else:
        n_events = setting.steps * revealed(np.count_nonzero(chain.visits) + 1)
    return pairwise.optimum(merged, chain, level / n_events)
