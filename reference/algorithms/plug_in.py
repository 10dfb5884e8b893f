"""The log's own model, which VI-LCB and DRVI-LCB penalise (docs/theory/methods.md, "Notation")."""

import numpy as np

from drqi.reference.algorithms.iteration import at
from drqi.reference.algorithms.lemmas import frequencies
from drqi.reference.algorithms.setting import Data, Floats, Setting


def effective_horizon(setting: Setting) -> float:
    """H inside logarithms."""
    return setting.horizon or 1 / (1 - setting.gamma)


def target_range(setting: Setting) -> float:
    """H outside logarithms: the range of reward + gamma V(next state)."""
    sides = setting, setting.negated()
    return -sum(side.least_reward() + side.gamma * min(side.floor(1), 0) for side in sides)


def targets(setting: Setting, data: Data, V: Floats) -> Floats:
    """reward + V(next state) for each outcome; by pair too, if the rewards are declared."""
    r = data.reward if setting.rewards is None else setting.rewards[..., None]
    return np.asarray(r + V[data.next_state])


def mean_target(setting: Setting, data: Data, h: int, V: Floats) -> Floats:
    """r + gamma P V for each pair, in the log's model of step h.

    >>> from drqi.reference.algorithms.setting import tabulate
    >>> data = tabulate([(0, 0, 0, 0.0, 0, 5), (0, 0, 0, 1.0, 0, 5)], (1, 1, 1))
    >>> mean_target(Setting(np.ones((1, 1), bool), 0.5, (0, 1)), data, 0, np.array([2.0, 0, 0]))
    array([[1.5]])
    """
    N, S = at(data.N, h), len(setting.allowed)
    mean = (frequencies(N) * targets(setting, data, setting.gamma * V)).sum(axis=-1)
    # A pair that was never logged leads to every state alike: Eq. (6) of the DRQI paper.
    unseen = setting.least_reward() if setting.rewards is None else setting.rewards
    return np.asarray(np.where(N.any(axis=-1), mean, unseen + setting.gamma * V[:S].mean()))
