"""LM-DRQI, for linear MDPs.

Section 4 of Panaganti, Xu, Kalathil and Ghavamzadeh, "Bridging Distributionally Robust Learning and
Offline RL". Its set, Eq. (11), has one constraint for every value function and no known exact
method, and its radius, Eq. (13), has an open constant. So both functions use the two forms and the
radii of docs/theory/linear.md. The features phi are (S, A, d).
"""

from collections.abc import Callable

import numpy as np

from drqi.reference.algorithms import balls
from drqi.reference.algorithms.iteration import Result, best, greedy
from drqi.reference.algorithms.setting import ENDED, UNKNOWN, Data, Floats, Ints, Setting, Triples
from drqi.reference.algorithms.start import start_bound

CONVERGED = 1e-9


def printed(
    data: Triples, phi: Floats, theta: Floats, gamma: float, delta: float, K: int, form: str = "B"
) -> tuple[Ints, Floats]:
    """The policy and Q_K, from independent rows (s, a, s') and a known theta in [0, 1]^d.

    >>> data, phi = [(0, 0, 1), (1, 0, 1)] * 1000, np.eye(2)[:, None, :]
    >>> printed(data, phi, np.array([0.0, 1.0]), 0.5, 0.05, K=30, form="A")[1].round(3)
    array([[0.949],
           [1.949]])
    """
    S, A, d = phi.shape
    G, moments, N = np.eye(d), np.zeros((d, S)), 0
    for s, a, s_next in data:
        G += np.outer(phi[s, a], phi[s, a])  # N times the paper's Lambda_N, with lambda = 1
        moments[:, s_next] += phi[s, a]
        N += 1
    nu_hat = np.linalg.solve(G, moments).astype(float)  # the ridge estimate, above Eq. (13)
    rho = radii(form, G, nu_hat, N, 1 / (1 - gamma), delta, independent=True)  # for Eq. (13)
    inner = inner_problem(form, nu_hat, rho)  # for Eq. (11)
    Q, m = np.zeros((S, A)), np.zeros(d)
    for _ in range(K):
        m = np.maximum(m, inner(Q.max(axis=1)))  # Form B may diverge without the maximum.
        Q = phi @ (theta + gamma * m)  # Eq. (12)
    return Q.argmax(axis=1), Q


def extended(
    setting: Setting,
    data: Data,
    phi: Floats,
    delta: float,
    form: str = "B",
    theta: Floats | None = None,
    K: int | None = None,
) -> Result:
    """LM-DRQI as `drqi.fit` offers it. The radii are (d,), and the centres (d, S + 2).

    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), gamma=0.5, reward_range=(0, 1))
    >>> round(extended(setting, data, np.ones((1, 1, 1)), 0.05, "A").lower_bound, 3)
    1.438
    """
    proved, data = data.is_complete, data.complete_rows()
    S, _, d = phi.shape
    gamma, n, N = setting.gamma, data.visits[0], data.N.sum()
    e = delta / (1 + (theta is None) + setting.estimates_start(data))
    G = np.eye(d) + np.einsum("sa,sai,saj->ij", n, phi, phi)
    nu_hat = np.linalg.solve(G, np.einsum("sai,sak->ik", phi, data.transitions[0]))

    low, high = setting.least_reward(), -setting.negated().least_reward()
    if theta is None:
        excess = np.einsum("sai,sa->i", phi, data.N[0] @ (data.reward - low))
        error = _bias(G) + _noise(G, np.log(1 / e), setting.independent)
        theta = np.clip(low + np.linalg.solve(G, excess) - (high - low) * error, low, high)
    least = min(0, low, theta.min()) / (1 - gamma)
    W = max(0, high, theta.max()) / (1 - gamma) - least

    on = np.ones(S + 2, dtype=bool)
    on[UNKNOWN], on[ENDED] = not setting.declared, setting.may_end
    rho = radii(form, G, nu_hat[:, on], N, W, e, setting.independent)
    if form == "A":
        # The nearest distribution drops the negative mass and mends the sum of the rest.
        nearest = (-nu_hat).clip(0).sum(axis=1) + np.abs(nu_hat.clip(0).sum(axis=1) - 1)
        proved, rho = proved and bool((nearest <= rho).all()), np.maximum(rho, nearest)
    inner = inner_problem(form, nu_hat[:, on], rho)

    m, k, rise = np.full(d, least), 1, np.inf  # The first update of Q needs no inner problem.
    while rise > CONVERGED if K is None else k < K:
        w = theta + gamma * m
        # No state that the features do not list is worth less than the least weight.
        updated = np.maximum(m, inner(np.append(best(setting, phi @ w), [w.min(), 0])[on]))
        m, k, rise = updated, k + 1, (updated - m).max()
    Q = phi @ (theta + gamma * m)  # Eq. (12)
    V = best(setting, Q)

    bound = start_bound(setting, data, V, e / 2)
    if setting.start is None and data.starts is not None:
        # Hoeffding's inequality over a grid of episodes^d functions, for every number of episodes.
        episodes = data.starts.sum()
        ln_events = d * np.log(episodes) + np.log(episodes * (episodes + 1))
        deviation = np.sqrt((ln_events + np.log(2 / e)) / (2 * episodes))
        bound = max(bound, data.starts @ V / episodes - W * (deviation + 1 / episodes))
    policy = greedy(setting, Q, n)
    return Result(policy[None], Q[None], V[None], float(bound) if proved else None, nu_hat, rho)


def radii(
    form: str, G: Floats, nu_hat: Floats, N: float, W: float, e: float, independent: bool
) -> Floats:
    """Radii that hold all d measures with probability 1 - e. Values lie in a range of length W."""
    d, k = nu_hat.shape
    if form == "A":
        return _bias(G) + 2 * _noise(G, k * np.log(2) + np.log(1 / e), independent)
    c = 2 if independent else N * (N + 1)
    noise = _noise(G, d * np.log(N) + np.log(c / e), independent)
    return np.asarray(W * (_bias(G) + noise + (1 + np.abs(nu_hat).sum(axis=1)) / (2 * N)))


def inner_problem(form: str, nu_hat: Floats, rho: Floats) -> Callable[[Floats], Floats]:
    """The function from V to the least nu_i . V over the set of each feature i."""
    if form == "A":
        return balls.nature(balls.tv, nu_hat, rho / 2)  # ||nu - nu_hat||_1 <= rho
    return lambda V: np.clip(nu_hat @ V - rho, V.min(), V.max())  # |(nu - nu_hat) . V| <= rho


def _bias(G: Floats) -> Floats:
    return np.asarray(np.abs(np.linalg.inv(G)).sum(axis=0))


def _noise(G: Floats, L: float, independent: bool) -> Floats:
    """Bounds the noise in all d coordinates for one function of range 1, except with exp(-L)."""
    inverse = np.linalg.inv(G)
    if independent:  # Hoeffding's inequality and a union over the coordinates
        s_squared = np.diag(inverse - inverse @ inverse).clip(0)
        return np.asarray(np.sqrt(s_squared * (L + np.log(len(G))) / 2))
    D = np.linalg.slogdet(G).logabsdet  # the method of mixtures
    return np.asarray(np.sqrt(np.diag(inverse) * (2 * L + D)) / 2)
