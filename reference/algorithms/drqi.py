"""Distributionally Robust Q-Iteration.

Algorithm 1 of Panaganti, Xu, Kalathil and Ghavamzadeh, "Bridging Distributionally Robust Learning
and Offline RL". `ball` is "tv", "wasserstein", "kl" or "chi2", and for `extended` also "interval".
"""

import numpy as np

from drqi.reference.algorithms import balls
from drqi.reference.algorithms.iteration import Result, at, greedy, iterate
from drqi.reference.algorithms.lemmas import chernoff, lemma_3, n_rows
from drqi.reference.algorithms.radii import row_set, widened
from drqi.reference.algorithms.setting import UNKNOWN, Data, Floats, Ints, Setting, Triples
from drqi.reference.algorithms.start import start_bound

# The paper's Wasserstein ball has the discrete metric, for which it is the ball of total variation.
CONSTRAINTS = {"tv": balls.tv, "wasserstein": balls.tv, "kl": balls.kl, "chi2": balls.chi2}


def printed(
    data: Triples, r: Floats, gamma: float, delta: float, K: int, ball: str = "tv"
) -> tuple[Ints, Floats]:
    """The policy and Q_K, from independent rows (s, a, s') and known (S, A) rewards in [0, 1].

    >>> data = [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)] * 1000
    >>> policy, Q = printed(data, np.array([[0.1, 0], [1, 0]]), gamma=0.5, delta=0.05, K=20)
    >>> policy, Q.max(axis=1).round(3)
    (array([1, 0]), array([0.899, 1.899]))
    """
    S, A = r.shape
    N = np.zeros((S, A, S))
    for s, a, s_next in data:  # line 1
        N[s, a, s_next] += 1
    Q = np.zeros((S, A))  # line 2
    P_hat, rho = np.zeros((S, A, S)), np.zeros((S, A))
    for s, a in np.ndindex(S, A):
        row = row_set(ball, N[s, a], delta / (S * A), delta)
        P_hat[s, a], rho[s, a] = row.centre, row.radius  # line 3, Eqs. (6) and (9)
    infimum = balls.nature(CONSTRAINTS[ball], P_hat, rho)  # Eq. (7)
    for _ in range(K):  # line 4
        Q = r + gamma * infimum(Q.max(axis=1))  # line 5, Eq. (8)
    return Q.argmax(axis=1), Q  # line 7


def extended(
    setting: Setting,
    data: Data,
    delta: float,
    ball: str = "tv",
    K: int | None = None,
    metric: Floats | None = None,
) -> Result:
    """DRQI as `drqi.fit` offers it. `metric` is an (S, S) ground metric for "wasserstein".

    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), gamma=0.5, reward_range=(0, 1))
    >>> round(extended(setting, data, delta=0.05).lower_bound, 3)  # The true value is about 1.64.
    1.293
    """
    N, n = data.transitions, data.visits
    e = delta / n_rows(setting, data)
    e_row = e if setting.rewards is not None else e / 2  # The other half is the reward's.

    def at_size(n: float) -> float:
        # In a trajectory n depends on the outcomes, so take a union over all n.
        return e_row if setting.independent else e_row / max(n * (n + 1), 1)

    possible, complete = setting.possible_outcomes(), data.complete_rows().transitions
    r = np.zeros(n.shape)
    P_hat, rho, lower, upper = np.zeros(N.shape), np.zeros(n.shape), 0 * N, 0 * N
    for h, s, a in np.ndindex(n.shape):
        on = possible[s, a]
        row = row_set(ball, complete[h, s, a, on], at_size(complete[h, s, a].sum()), delta)
        if not (setting.declared and data.is_complete):
            q, radius = lemma_3(N[h, s, a], e_row)
            row = widened(ball, row, q[on], radius)
        P_hat[h, s, a, on], rho[h, s, a] = row.centre, row.radius  # line 3
        lower[h, s, a, on], upper[h, s, a, on] = row.lower, row.upper
        if setting.rewards is None:
            counts = data.N[h, s, a]
            r[h, s, a] = _reward_bound(setting, counts, data.reward, at_size(counts.sum()))
        else:
            r[h, s, a] = setting.rewards[s, a]

    k = N.shape[-1]
    if ball == "interval":
        rho = np.maximum(P_hat - lower, upper - P_hat).max(axis=-1)  # Only to report its size.
    if metric is not None:
        costs = np.full((k, k), metric.max()) * (1 - np.eye(k))
        costs[: len(metric), : len(metric)] = metric
        rho *= metric.max()
    infimum = []  # Eq. (7), for each step that has its own model.
    for h in range(len(N)):
        if ball == "interval":
            constraints = balls.interval(lower[h].reshape(-1, k), upper[h].reshape(-1, k))
        else:
            constraints = CONSTRAINTS[ball] if metric is None else balls.wasserstein(costs)
        infimum.append(balls.nature(constraints, P_hat[h], rho[h], possible))

    def backup(h: int, V: Floats) -> Floats:
        V[UNKNOWN] = setting.floor(h + 1)  # A state never seen has actions; ENDED stands apart.
        return at(r, h) + setting.gamma * infimum[h % len(N)](V)  # Eq. (8)

    Q, V = iterate(setting, backup, K=K)  # lines 2 and 4 to 6
    policy = greedy(setting, Q, n)  # line 7
    if setting.gamma == 1 and setting.horizon is None:
        # A greedy policy may wait for ever, so it is evaluated by itself.
        chosen = policy[0][:, None] == np.arange(Q.shape[-1])
        _, V = iterate(setting, backup, lambda h, Q: (chosen * Q).sum(axis=1))
    return Result(policy, Q, V, start_bound(setting, data, V[0], e), P_hat, rho)


def _reward_bound(setting: Setting, counts: Floats, reward: Floats, e: float) -> float:
    low, high, n = setting.least_reward(), -setting.negated().least_reward(), counts.sum()
    if n == 0 or low == high:
        return low
    mean = float(np.clip((counts @ reward / n - low) / (high - low), 0, 1))
    return low + (high - low) * chernoff(mean, n, e)
