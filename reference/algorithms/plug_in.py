"""The log's own model, which VI-LCB and DRVI-LCB penalise (docs/methods.md, "Notation")."""

import numpy as np

from drqi.reference.algorithms.lemmas import frequencies
from drqi.reference.algorithms.setting import Data, Floats, Setting, at


def effective_horizon(setting: Setting) -> float:
    """H inside logarithms."""
    return setting.horizon or 1 / (1 - setting.gamma)


def target_range(setting: Setting) -> float:
    """H outside logarithms: the range of reward + gamma V(next state)."""
    ends = []
    for side in (setting, setting.negated()):
        least = side.least_reward() + side.gamma * min(side.floor(1), 0)
        ends.append(least if side.rewards is not None else max(least, side.floor()))
    return -sum(ends)


def moments(setting: Setting, data: Data, h: int, V: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of reward + gamma V(next state) for each pair, in the log's model.

    >>> from drqi.reference.algorithms.setting import tabulate
    >>> data = tabulate([(0, 0, 0, 0.0, 0, 5), (0, 0, 0, 1.0, 0, 5)], (1, 1, 1))
    >>> moments(Setting(np.ones((1, 1), bool), 0.5, (0, 1)), data, 0, np.array([2.0, 0, 0]))
    (array([[1.5]]), array([[0.25]]))
    """
    N, S = at(data.N, h), len(setting.allowed)
    r = data.reward if setting.rewards is None else setting.rewards[..., None]
    y, P = r + setting.gamma * V[data.next_state], frequencies(N)
    mean = (P * y).sum(axis=-1)
    variance = (P * (y - mean[..., None]) ** 2).sum(axis=-1)
    # A pair that was never logged leads to every state alike: Eq. (6) of the DRQI paper.
    unseen = setting.least_reward() if setting.rewards is None else setting.rewards
    return np.where(N.any(axis=-1), mean, unseen + setting.gamma * V[:S].mean()), variance
