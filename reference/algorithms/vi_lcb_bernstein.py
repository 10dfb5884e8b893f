"""VI-LCB with a Bernstein penalty.

From Li, Shi, Chen, Chi and Wei, "Settling the Sample Complexity of Model-Based Offline
Reinforcement Learning". The update is also on the slide "Pessimism in the face of uncertainty".
"""

import numpy as np

from drqi.reference.algorithms.iteration import Result, at, greedy, iterate
from drqi.reference.algorithms.lemmas import frequencies
from drqi.reference.algorithms.plug_in import effective_horizon, mean_target, target_range, targets
from drqi.reference.algorithms.setting import Data, Floats, Ints, Setting
from drqi.reference.algorithms.start import start_bound

INFINITE, FINITE = 144.0, 16.0  # The published constants.


def printed(
    counts: Floats, r: Floats, gamma: float, delta: float, K: int, c: float = INFINITE
) -> tuple[Ints, Floats]:
    """The policy and Q_K for an infinite horizon, from the counts (S, A, S) of independent rows.

    >>> printed(np.full((1, 2, 1), 1e6), np.array([[0.5, 1]]), 0.5, 0.05, K=30)[1].round(3)
    array([[1.479, 1.979]])
    """
    N, H, Q = counts.sum(), 1 / (1 - gamma), np.zeros(r.shape)
    iota = np.log(N * H / delta)
    for _ in range(K):
        V = Q.max(axis=1)
        for s, a in np.ndindex(r.shape):
            if (n := counts[s, a].sum()) >= 1:  # Otherwise b > H, and Q stays 0.
                P = counts[s, a] / n
                variance = P @ (V - P @ V) ** 2
                b = min(max(np.sqrt(c * iota * variance / n), 2 * c * iota * H / n), H) + 5 / N
                Q[s, a] = max(r[s, a] + gamma * P @ V - b, 0)  # with b from Eq. (28)
    return Q.argmax(axis=1), Q


def printed_finite(
    counts: Floats, r: Floats, delta: float, c: float = FINITE
) -> tuple[Ints, Floats]:
    """The policy and Q by step for a horizon H, from the counts (H, S, A, S).

    >>> printed_finite(np.full((2, 1, 1, 1), 1e5), np.array([[1.0]]), 0.05)[1].ravel().round(3)
    array([1.99 , 0.995])
    """
    N, H = counts.sum(), len(counts)
    iota = np.log(N * H / delta)
    Q, V = np.zeros((H, *r.shape)), np.zeros(len(r))
    for h in reversed(range(H)):
        for s, a in np.ndindex(r.shape):
            if (n := counts[h, s, a].sum()) >= 1:
                P = counts[h, s, a] / n
                variance = P @ (V - P @ V) ** 2
                b = min(np.sqrt(c * iota * variance / n) + c * iota * H / n, H)  # Eq. (55)
                Q[h, s, a] = max(r[s, a] + P @ V - b, 0)
        V = Q[h].max(axis=1)
    return Q.argmax(axis=2), Q


def extended(
    setting: Setting,
    data: Data,
    delta: float,
    K: int | None = None,
    c: float | None = None,
    subsample: Data | None = None,
    is_sound: bool = False,
) -> Result:
    """Both horizons, as `drqi.fit` offers them. The penalties are those of the last update.

    The model is that of the `subsample`, if there is one. That `is_sound` if it is full, and was
    taken from rows in order.

    >>> from drqi.reference.algorithms.setting import tabulate
    >>> data, r = tabulate([(0, 0, 0, 1.0, 0, 10**6)], (1, 1, 1)), np.ones((1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), 0.5, (0, 1), rewards=r, independent=True)
    >>> round(extended(setting, data, delta=0.05).lower_bound, 3)
    1.98
    """
    published = FINITE if setting.horizon else INFINITE
    c = published if c is None else c
    if setting.horizon:
        proved = len(data.N) == setting.horizon  # Each step's rows are independent of the next V.
    else:
        unranged = setting.return_range == (-np.inf, np.inf)
        known = setting.rewards is not None and setting.reward_range[0] == 0
        proved = known and unranged and setting.gamma >= 1 / 2 and K is None
    proved = proved and setting.independent if subsample is None else is_sound
    proved = proved and c == published and data.is_complete
    e = delta / 2 if proved and setting.estimates_start(data) else delta
    N, H = data.N.sum(), target_range(setting)
    data = data.complete_rows()
    model = subsample or data
    iota = np.log(N * effective_horizon(setting) / e)
    b = np.zeros((setting.steps, *setting.allowed.shape))

    def backup(h: int, V: Floats) -> Floats:
        # Eq. (28) has Var(V), without the discount. Eq. (55) has no discount to leave out.
        y = targets(setting, model, V * (setting.gamma if setting.horizon else 1))
        P = frequencies(at(model.N, h))
        variance = (P * (y - (P * y).sum(axis=-1, keepdims=True)) ** 2).sum(axis=-1)
        n = np.maximum(at(model.visits, h), 1)
        root, linear = np.sqrt(c * iota * variance / n), c * iota * H / n
        if setting.horizon:
            b[h] = np.minimum(root + linear, H)  # Eq. (55)
        elif c > 0:  # Eq. (28), whose 5 / N is in units of the range of one reward
            b[h] = np.minimum(np.maximum(root, 2 * linear), H) + 5 * (1 - setting.gamma) * H / N
        return np.asarray(mean_target(setting, model, h, V) - b[h])

    Q, V = iterate(setting, backup, K=K)
    bound = start_bound(setting, data, V[0], e) if proved else None
    return Result(greedy(setting, Q, data.visits), Q, V, bound, penalties=b)
