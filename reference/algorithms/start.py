"""The value of the start for values V that depend on the log, as in DRQI and VI-LCB."""

import numpy as np

from drqi.reference.algorithms import balls
from drqi.reference.algorithms.lemmas import clopper_pearson, frequencies, lemma_3, subsets_radius
from drqi.reference.algorithms.setting import Data, Floats, Setting


def start_bound(setting: Setting, data: Data, V: Floats, e: float) -> float:
    """A lower bound on the mean of V at the start. It holds for every V at once.

    >>> from drqi.reference.algorithms.setting import tabulate
    >>> data = tabulate([], (1, 2, 1), starts=np.array([500.0, 500.0]))
    >>> setting = Setting(np.ones((2, 1), bool), 0.5, (0, 1))
    >>> round(start_bound(setting, data, np.array([0.0, 1.0]), 0.05), 3)
    0.409
    """
    if setting.start is not None or data.starts is None:
        return without_estimate(setting, data, V)
    if not setting.declared:
        return by_lemma_3(data.starts, V, setting.floor(), e)
    counts, y = np.append(data.starts, 0), np.append(V, setting.floor())
    n, q = counts.sum(), frequencies(counts)
    e = e / 2 / (n * (n + 1))  # Two sets, each at every n.
    radius = np.array(subsets_radius(n, len(counts), e))
    box = balls.interval(*(end[None] for end in clopper_pearson(counts, e)))
    return float(max(balls.nature(ball, q, radius)(y) for ball in (box, balls.tv)))


def by_lemma_3(starts: Floats, V: Floats, floor: float, e: float) -> float:
    """The same without a list of the states: mass that the set leaves free goes to the floor."""
    q, radius = lemma_3(np.append(starts, [0, 0]), e)
    return float(balls.nature(balls.likelihood, q, np.array(radius))(np.append(V, [floor, floor])))


def without_estimate(setting: Setting, data: Data, V: Floats) -> float:
    """The value of a declared start, or else of the worst state in which the log acts."""
    if setting.start is not None:
        return float(setting.start @ V)
    return float(V[data.visits.sum(axis=(0, 2)) > 0].min())
