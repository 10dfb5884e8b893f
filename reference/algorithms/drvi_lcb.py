"""DRVI-LCB, and DRVI as its case c = 0. Neither states a bound, since the source leaves c open.

From Shi and Chi, "Distributionally Robust Model-Based Offline Reinforcement Learning with
Near-Optimal Sample Complexity". The update is on the slide "Distributionally robust value iteration
with pessimism", and the penalties are those of docs/theory/methods.md.
"""

import numpy as np

from drqi.reference.algorithms import balls
from drqi.reference.algorithms.iteration import Result, at, greedy, iterate
from drqi.reference.algorithms.lemmas import frequencies
from drqi.reference.algorithms.plug_in import effective_horizon, target_range
from drqi.reference.algorithms.setting import ENDED, Data, Floats, Ints, Setting


def printed(
    counts: Floats, r: Floats, gamma: float, delta: float, sigma: float, K: int, c: float = 1
) -> tuple[Ints, Floats]:
    """The policy and Q_K for an infinite horizon, from the counts (S, A, S).

    >>> counts, r = np.full((2, 1, 2), 1e8), np.array([[0.0], [1.0]])
    >>> printed(counts, r, 0.5, 0.05, sigma=0.1, K=20)[1].ravel().round(3)
    array([0.248, 1.248])
    """
    S, N, H = len(r), counts.sum(), 1 / (1 - gamma)
    iota = np.log(2 * (1 + sigma) * N**3 * S * H / delta)
    P_hat, b = np.full(counts.shape, 1 / S), np.full(r.shape, H + 2 / (sigma * N))
    for s, a in np.ndindex(r.shape):
        if (n := counts[s, a].sum()) >= 1:
            P_hat[s, a] = counts[s, a] / n
            m = counts[s, a][counts[s, a] > 0].min()  # n times the least positive probability
            b[s, a] = min(c * H / sigma * np.sqrt(iota / m) + 4 * H / (sigma * N), H)
            b[s, a] += 2 / (sigma * N)
    infimum = balls.nature(balls.kl, P_hat, np.array(sigma))
    Q = np.zeros(r.shape)
    for _ in range(K):
        Q = np.maximum(r + gamma * infimum(Q.max(axis=1)) - b, 0)
    return Q.argmax(axis=1), Q


def extended(
    setting: Setting,
    data: Data,
    delta: float,
    sigma: float,
    K: int | None = None,
    c: float = 1,
    subsample: Data | None = None,
) -> Result:
    """Both horizons, as `drqi.fit` offers them. The model is that of any `subsample`.

    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), gamma=0.5, reward_range=(0, 1))
    >>> extended(setting, data, delta=0.05, sigma=0.1, c=0).V.round(3)
    array([[1.183]])
    """
    S, N, H = len(setting.allowed), data.N.sum(), target_range(setting)
    data = data.complete_rows()
    model = subsample or data
    counts, r, next_state = _moves(setting, model)
    m = np.where(counts > 0, counts, np.inf).min(axis=-1)
    m[model.visits == 0] = 1e-300  # The penalty of a pair never logged is its cap.
    if c == 0:
        b = np.zeros(m.shape)
    elif setting.horizon:
        b = np.minimum(c * H / sigma * np.sqrt(np.log(N * S / delta) / m), H)
    else:
        iota = np.log(2 * (1 + sigma) * N**3 * S * effective_horizon(setting) / delta)
        b = np.minimum(c * H / sigma * np.sqrt(iota / m) + 4 * H / (sigma * N), H)
        b += 2 / (sigma * N) * (1 - setting.gamma) * H  # In units of the range of one reward.

    P_hat = frequencies(counts)
    P_hat[model.visits == 0, :S] = 1 / S
    infimum = [balls.nature(balls.kl, P, np.array(sigma)) for P in P_hat]

    def backup(h: int, V: Floats) -> Floats:
        return infimum[h % len(P_hat)](at(r, h) + setting.gamma * V[next_state]) - at(b, h)

    Q, V = iterate(setting, backup, K=K)
    return Result(greedy(setting, Q, data.visits), Q, V, None, penalties=b)


def _moves(setting: Setting, data: Data) -> tuple[Floats, Floats, Ints]:
    """The count and mean reward of each move by pair, and each move's next state.

    A move is a next state, or an ending with one particular reward.
    """
    S, ended = len(setting.allowed), data.next_state == ENDED
    next_state = np.append(np.arange(S), data.next_state[ended])
    move = np.where(ended, S - 1 + np.cumsum(ended), data.next_state.clip(0))
    if setting.rewards is not None:
        move = np.minimum(move, S)  # All endings now pay the same.
    of_move = np.eye(len(next_state))[move]
    counts, total = data.N @ of_move, (data.N * data.reward) @ of_move
    r = np.where(counts > 0, total / np.maximum(counts, 1), setting.least_reward())
    if setting.rewards is not None:
        r[:] = setting.rewards[..., None]
    return counts, r, next_state
