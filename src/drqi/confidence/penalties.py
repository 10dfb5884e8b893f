"""What the pessimistic methods subtract from a pair's estimated value.

The sources have rewards in [0, 1], so their H is both the horizon and the range of the values.
Here `steps` is the first and `spread` the second. `n` holds each pair's number of draws, and `rows`
is the size of the log.
"""

import math

import numpy as np

from drqi.core.arrays import Floats

HOEFFDING_CONSTANT = 2000.0
BERNSTEIN_CONSTANT = 144.0
EPISODIC_BERNSTEIN_CONSTANT = 16.0
# Shi and Chi only ask for a constant that is large enough.
KL_CONSTANT = 1.0


def hoeffding_sweeps(rows: int, steps: float) -> int:
    """T of Rashidinejad et al., rounded up."""
    return max(math.ceil(steps * math.log(rows)), 1)


def hoeffding_level(constant: float, sweeps: int, pairs: int, delta: float) -> float:
    """L of Rashidinejad et al."""
    return constant * math.log(2 * (sweeps + 1) * pairs / delta)


def hoeffding(n: Floats, level: float, spread: float) -> Floats:
    return np.asarray(spread * np.sqrt(level / np.maximum(n, 1)))


def uniform_level(states: int, sweeps: int, pairs: float, rows: int, delta: float) -> float:
    """An L with which `hoeffding` covers every V at once, in any fold and under any collector.

    It is Hoeffding's inequality for the mean reward and for each subset of the outcomes (the
    states, an ending, and all states never seen), at every n. The penalty is then doubled: once
    from the truth to the log, and once from the log to a random fold of it.
    """
    events = 8 * (sweeps + 1) * pairs * rows * (rows + 1)
    return 2 * ((states + 2) * math.log(2) + math.log(events) - math.log(delta))


def unlisted_level(states: int, sweeps: int, pairs: float, rows: int, delta: float) -> float:
    """The same where `states` only counts those that the log revealed.

    By Lemma 3 at concentration 1, a row of n draws with k <= `states` + 1 distinct outcomes has
    (n - k) KL <= log(2 / e) + k log n. Pinsker's inequality and the k first draws then put it
    within sqrt(L / 4n) of the truth in total variation, wherever n > L.
    """
    listed = uniform_level(states, sweeps, pairs, rows, delta)
    return 4 * (listed + 2 * (states + 1) * math.log(max(rows, 3)))


def bernstein(
    variance: Floats,
    n: Floats,
    constant: float,
    rows: int,
    steps: float,
    spread: float,
    delta: float,
) -> Floats:
    """Eq. (28) of Li et al., for an infinite horizon."""
    weight = constant * math.log(rows * steps / delta) / np.maximum(n, 1)
    width = np.minimum(np.maximum(np.sqrt(weight * variance), 2 * weight * spread), spread)
    return np.where(n > 0, width, spread) + 5 * spread / (steps * rows)


def episodic_bernstein(
    variance: Floats,
    n: Floats,
    constant: float,
    rows: int,
    steps: float,
    spread: float,
    delta: float,
) -> Floats:
    """Eq. (55) of Li et al., for a finite horizon."""
    weight = constant * math.log(rows * steps / delta) / np.maximum(n, 1)
    width = np.minimum(np.sqrt(weight * variance) + weight * spread, spread)
    return np.where(n > 0, width, spread)


def q_learning(n: Floats, events: Floats, steps: float, spread: float, delta: float) -> Floats:
    """Azuma's inequality for the weighted mean that Q-learning keeps, at every n.

    It knows nothing of the log's length, on which the later outcomes may have a bearing.
    """
    squared_weights = (steps + 1) ** 2 / ((2 * steps + 1) * n)
    return np.asarray(spread * np.sqrt(squared_weights / 2 * np.log(events * n * (n + 1) / delta)))


def kl(
    rarest: Floats,
    constant: float,
    sigma: float,
    states: int,
    rows: int,
    steps: float,
    spread: float,
    delta: float,
) -> Floats:
    """Shi and Chi's penalty for an infinite horizon.

    `rarest` is the count of each pair's rarest logged outcome, n times their P_min; 0 if n is.
    """
    confidence = math.log(2 * (1 + sigma) * states * steps / delta) + 3 * math.log(rows)
    width = spread / sigma * (constant * np.sqrt(confidence / np.maximum(rarest, 1)) + 4 / rows)
    offset = 2 * spread / (steps * sigma * rows)
    return np.where(rarest > 0, np.minimum(width, spread), spread) + offset


def episodic_kl(
    rarest: Floats,
    constant: float,
    sigma: float,
    states: int,
    rows: int,
    spread: float,
    delta: float,
) -> Floats:
    """Shi and Chi's penalty for a finite horizon, where `rows` stands for episodes times steps."""
    confidence = math.log(rows * states / delta)
    width = constant * spread / sigma * np.sqrt(confidence / np.maximum(rarest, 1))
    return np.where(rarest > 0, np.minimum(width, spread), spread)
