"""VI-LCB with Hoeffding's penalty.

From Rashidinejad, Zhu, Ma, Jiao and Russell, "Bridging Offline Reinforcement Learning and Imitation
Learning: A Tale of Pessimism", as docs/theory/methods.md states it.
"""

from collections.abc import Sequence

import numpy as np

from drqi.reference.algorithms.iteration import Result, at, best, greedy, iterate
from drqi.reference.algorithms.lemmas import n_events
from drqi.reference.algorithms.plug_in import effective_horizon, mean_target, target_range
from drqi.reference.algorithms.setting import Data, Floats, Ints, Setting
from drqi.reference.algorithms.start import start_bound

PUBLISHED = 2000.0


def printed(
    folds: Floats, r: Floats, gamma: float, delta: float, c: float = PUBLISHED
) -> tuple[Ints, Floats]:
    """The policy and V_T, from the counts (T + 1, S, A, S) of a random split into T + 1 folds.

    >>> policy, V = printed(np.full((11, 1, 2, 1), 1e8), np.array([[0.5, 1]]), 0.5, 0.05)
    >>> policy, V.round(3)
    (array([1]), array([1.952]))
    """
    T, (S, A) = len(folds) - 1, r.shape
    L = c * np.log(2 * (T + 1) * S * A / delta)
    V, policy = np.zeros(S), folds[0].sum(axis=2).argmax(axis=1)
    for t in range(1, T + 1):
        Q = np.full((S, A), -np.inf)  # A pair that the fold lacks sits the sweep out.
        for s, a in np.ndindex(S, A):
            if (n := folds[t, s, a].sum()) >= 1:
                b = np.sqrt(L / n) / (1 - gamma)
                Q[s, a] = r[s, a] + gamma * folds[t, s, a] @ V / n - b
        for s in range(S):
            if Q[s].max() > V[s]:  # A state changes only if that raises its value.
                V[s], policy[s] = Q[s].max(), Q[s].argmax()
    return policy, V


def sweeps(setting: Setting, N: float) -> int:
    """T, the number of sweeps for a log of N rows."""
    return setting.horizon or int(np.ceil(effective_horizon(setting) * np.log(N)))


def extended(
    setting: Setting,
    data: Data,
    delta: float,
    folds: Sequence[Data] | None = None,
    K: int | None = None,
    c: float = PUBLISHED,
) -> Result:
    """VI-LCB as `drqi.fit` offers it. Without `folds`, every sweep uses the whole log.

    >>> from drqi.reference.algorithms.setting import tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, 0, 10**8)], (1, 1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), gamma=0.5, reward_range=(0, 1))
    >>> round(extended(setting, data, delta=0.05).lower_bound, 3)
    1.952
    """
    (S, A), N, H = setting.allowed.shape, data.N.sum(), target_range(setting)
    proved, data = data.is_complete and c == PUBLISHED, data.complete_rows()
    folds = [fold.complete_rows() for fold in folds or ()]
    T = len(folds) - 1 if folds else K or sweeps(setting, N)
    L = c * np.log(2 * (T + 1) * S * A / delta)
    b = np.array([H * np.sqrt(L / np.maximum(part.visits, 1)) for part in folds or [data]])

    if folds:
        Q = np.full((1, S, A), setting.floor())
        V, policy = best(setting, Q), greedy(setting, Q, folds[0].visits)
        for t in range(1, T + 1):
            Q = mean_target(setting, folds[t], 0, setting.continuation(V[0], 0)) - b[t]
            Q = np.where(folds[t].visits >= 1, np.maximum(Q, setting.floor()), setting.floor())
            rises = best(setting, Q) > V
            policy = np.where(rises, greedy(setting, Q, data.visits), policy)
            V = np.where(rises, best(setting, Q), V)
    else:
        Q, V = iterate(setting, lambda h, V: mean_target(setting, data, h, V) - at(b[0], h), K=K)
        policy = greedy(setting, Q, data.visits)

    # The penalty covers the error if V is independent of the fold, or if L is enough for every V.
    pairs = n_events(setting, data, np.ones((S, A), dtype=bool), start=False)
    needed = 2 * ((S + 2) * np.log(2) + np.log(8 * (T + 1) * pairs * N * (N + 1) / delta))
    if not setting.declared:
        needed = 4 * (needed + 2 * (S + 1) * np.log(N))
    covered = (bool(folds) and setting.independent) or needed <= L
    bound = start_bound(setting, data, V[0], delta / 2) if proved and covered else None
    return Result(policy, Q, V, bound, penalties=b[-1])
