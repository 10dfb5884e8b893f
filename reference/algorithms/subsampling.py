"""Two-fold subsampling, which makes the steps of logged trajectories independent of each other.

Algorithm 3 of Li, Shi, Chen, Chi and Wei, "Settling the Sample Complexity of Model-Based Offline
Reinforcement Learning", and Algorithm 1 of Shi and Chi.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from drqi.reference.algorithms.setting import Data, Floats, Setting, Triples, tabulate

Row = tuple[int, int, int, float, int]  # (h, s, a, r, s')


def trimmed(n_aux: int, H: int, S: int, delta: float) -> int:
    """Eq. (56), rounded down."""
    return int(max(n_aux - 10 * np.sqrt(n_aux * np.log(H * S / delta)), 0))


def printed(
    episodes: Sequence[Triples], shape: tuple[int, int, int], delta: float, rng: np.random.Generator
) -> Floats:
    """The counts (H, S, A, S) of the subsample, for the shape (H, S, A).

    >>> printed([[(0, 0, 0)]] * 2000, (1, 1, 1), 0.05, np.random.default_rng(0)).item()
    452.0
    """
    (H, S, _), K = shape, len(episodes)
    main, N_aux = defaultdict(list), Counter[tuple[int, int]]()
    for k, episode in enumerate(episodes):
        for h, (s, a, s_next) in enumerate(episode):
            if k < K // 2:
                main[h, s].append((a, s_next))
            else:
                N_aux[h, s] += 1
    counts = np.zeros((*shape, S))
    for (h, s), moves in main.items():
        for a, s_next in rng.permutation(moves)[: trimmed(N_aux[h, s], H, S, delta)]:
            counts[h, s, a, s_next] += 1
    return counts


def extended(
    setting: Setting, rows: Sequence[Row], delta: float, by_step: bool
) -> tuple[Data, bool]:
    """The subsample of `drqi.fit` by step, and whether every allowed pair had the rows asked of it.

    So that the collector may adapt to earlier rows, the earlier half asks, for each pair, and gets
    the first rows of the later half. The rows of a stationary model are dealt to the steps in turn.

    >>> setting = Setting(np.ones((1, 1), bool), 1, (0, 1), horizon=2)
    >>> data, is_full = extended(setting, [(0, 0, 0, 1.0, 0)] * 2000, 0.05, by_step=False)
    >>> data.visits.ravel(), is_full
    (array([196., 196.]), True)
    """
    H, (S, A), half = setting.steps, setting.allowed.shape, len(rows) // 2
    N_aux = Counter((h * by_step, s, a) for h, s, a, _, _ in rows[:half])
    main = defaultdict(list)
    for h, s, a, r, s_next in rows[half:]:
        main[h * by_step, s, a].append((r, s_next))
    kept, is_full = Counter[Row](), True
    for (h, s, a), n_aux in N_aux.items():
        n = trimmed(n_aux, H, S, delta)
        is_full &= n <= len(main[h, s, a]) or not setting.allowed[s, a]
        for i, (r, s_next) in enumerate(main[h, s, a][:n]):
            kept[h if by_step else i % H, s, a, r, s_next] += 1
    return tabulate([(*row, count) for row, count in kept.items()], (H, S, A)), is_full
