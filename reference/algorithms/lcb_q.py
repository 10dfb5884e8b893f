"""Pessimistic Q-learning: one pass over the rows, with no model.

LCB-Q of Shi, Li, Wei, Chen and Chi, "Pessimistic Q-Learning for Offline Reinforcement Learning".
The source leaves the constant of its penalty open. The one here is that of docs/theory/methods.md.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from drqi.reference.algorithms.iteration import Result, best, greedy
from drqi.reference.algorithms.plug_in import effective_horizon, target_range
from drqi.reference.algorithms.setting import (
    ENDED,
    Data,
    Floats,
    Ints,
    Setting,
    Triples,
)
from drqi.reference.algorithms.start import start_bound
from drqi.reference.algorithms.subsampling import Row


def printed(
    episodes: Iterable[Triples], r: Floats, H: int, b: Callable[[int], float]
) -> tuple[Ints, Floats]:
    """The policy and V by step, from episodes of H rows. b(n) is the penalty of an n-th visit.

    >>> episodes = [[(0, 0, 0), (0, 1, 0)]] * 3
    >>> printed(episodes, np.array([[0.5, 1]]), 2, lambda n: 0.5 / n)[1].ravel().round(3)
    array([0.838, 0.775])
    """
    Q, N = np.zeros((H, *r.shape)), np.zeros((H, *r.shape), int)
    V, pi = np.zeros((H + 1, len(r))), np.zeros((H, len(r)), int)
    for episode in episodes:
        for h, (s, a, s_next) in enumerate(episode):
            N[h, s, a] = n = N[h, s, a] + 1
            eta = (H + 1) / (H + n)
            Q[h, s, a] += eta * (r[s, a] + V[h + 1, s_next] - Q[h, s, a] - b(n))
            if Q[h, s].max() > V[h, s]:
                V[h, s], pi[h, s] = Q[h, s].max(), Q[h, s].argmax()
    return pi, V[:H]


def penalty(n: int, H: float, R: float, events: float, e: float) -> float:
    """Azuma's inequality for so many means at every n, of targets whose range is R."""
    iota = np.log(events * n * (n + 1) / e)
    return float(R * (H + 1) * np.sqrt(iota / (2 * (2 * H + 1) * n)))


def extended(
    setting: Setting,
    data: Data,
    rows: Sequence[Row],
    delta: float,
    in_order: bool = True,
    c: float = 1,
) -> Result:
    """Both horizons, as `drqi.fit` offers them. Q is the most that each estimate has ever been.

    `rows` are the complete rows of `data`. They are `in_order` if that is how they happened, or if
    they are independent and shuffled.

    >>> from drqi.reference.algorithms.setting import tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, ENDED, 1000)], (1, 1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), 0.5, (0, 1), horizon=1)
    >>> round(extended(setting, data, [(0, 0, 0, 1.0, ENDED)] * 1000, delta=0.05).lower_bound, 3)
    0.862
    """
    H, R, by_step = effective_horizon(setting), target_range(setting), len(data.N) > 1
    floor, ceiling = (
        [end(h) for h in range(setting.steps)] for end in (setting.floor, setting.ceiling)
    )
    Q = np.zeros((setting.steps, *setting.allowed.shape)) + np.reshape(floor, (-1, 1, 1))
    highest, N = Q.copy(), Counter[tuple[int, int, int]]()
    for step, s, a, logged, s_next in rows:
        if not setting.allowed[s, a]:
            continue
        cell = (step if by_step else 0, s, a)
        N[cell] += 1
        n, j = N[cell], list(N).index(cell) + 1
        steps = [step] if by_step else range(setting.steps)
        events = Q.size if setting.declared else len(steps) * j * (j + 1)
        eta, b = (H + 1) / (H + n), c * penalty(n, H, R, events, delta / 2)
        r = logged if setting.rewards is None else setting.rewards[s, a]
        V = best(setting, highest)  # As it was before this row, for all steps.
        for h in steps:
            is_last = s_next == ENDED or h + 1 == setting.horizon
            later = 0 if is_last else V[h + 1 if setting.horizon else 0, s_next]
            Q[h, s, a] = (1 - eta) * Q[h, s, a] + eta * (r + setting.gamma * later - b)
            highest[h, s, a] = max(highest[h, s, a], min(Q[h, s, a], ceiling[h]))
    proved = in_order and c == 1 and data.is_complete
    V, data = best(setting, highest), data.complete_rows()
    bound = start_bound(setting, data, V[0], delta / 2) if proved else None
    return Result(greedy(setting, highest, data.visits), highest, V, bound)
