"""The joint bound: Theorem 2 of guarantees.md, for a fixed policy and an infinite horizon.

The theorem, at its best kappa, is the dual of this convex programme in u = log x:

    minimise log(w . x)  subject to  F(x) <= log(1/e).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, minimize

from drqi.reference.algorithms.lemmas import frequencies
from drqi.reference.algorithms.setting import Bools, Data, Floats, Setting


@dataclass(frozen=True)
class Draws:
    """Node i had N[i, j] draws of the target c[i, j] + M[i, j] . x. The value sought is w . x."""

    N: Floats
    c: Floats
    M: Floats
    w: Floats


# From the earlier draws, the number of draws that each node expects, and e, to stakes (nodes, 3).
Stakes = Callable[[Draws, Floats, float], Floats]


def printed(draws: Draws, b: Floats, e: float) -> float:
    """A lower bound on w . x, for stakes b (nodes, 3) that were fixed before the draws.

    >>> coin = Draws(np.array([[50, 50]]), np.array([[0, 1]]), np.zeros((1, 2, 1)), np.ones(1))
    >>> round(printed(coin, np.array([[0.1, 0.2, 0.4]]), 0.05), 3)
    0.365
    """
    N, c, M, w = draws.N, draws.c, draws.M, draws.w
    # A node is worth 0 unless it has a stake, and some drawn outcome leads on to a reward.
    live = np.zeros(len(w), dtype=bool)
    for _ in w:
        live[:] = b.any(axis=1) & ((N > 0) & (c + M @ live > 0)).any(axis=1)
    if not w @ live > 0:
        return 0.0

    def values(u: Floats) -> Floats:
        x = np.zeros(len(w))
        x[live] = np.exp(u)
        return x

    def F(x: Floats) -> float:
        ratio = np.where(live[:, None] & (N > 0), c + M @ x, 0) / np.where(live, x, 1)[:, None]
        ln_factors = np.log1p(b[:, :, None] * (ratio[:, None, :] - 1))  # by node, stake and target
        ln_wealth = (N[:, None, :] * ln_factors).sum(axis=2)
        return float((np.logaddexp.reduce(ln_wealth, axis=1) - np.log(b.shape[1])).sum())

    def objective(u: Floats) -> float:
        return float(np.log(w @ values(u)))

    u: Floats = np.log(_plug_in(draws)[0][live])
    found = minimize(
        objective,
        u,
        method="SLSQP",
        jac="3-point",
        bounds=Bounds(u - 30, u + 30),  # Only so that no trial step overflows.
        constraints=NonlinearConstraint(
            lambda u: [F(values(u))], -np.inf, np.log(1 / e), "3-point"
        ),
        tol=1e-8,
        options={"maxiter": 500},
    )
    if not found.success:
        raise ArithmeticError(f"the joint bound was not solved: {found.message}")
    return float(w @ values(found.x))


def normal_stakes(earlier: Draws, expected: Floats, e: float) -> Floats:
    """Stakes that would be best if the estimate of w . x were normal, and half and twice those."""
    x, visits = _plug_in(earlier)
    y = earlier.c + earlier.M @ x
    variance = (frequencies(earlier.N) * (y - x[:, None]) ** 2).sum(axis=1)
    weight = visits / np.maximum(expected, 1)  # of one draw in the estimate
    total = max(expected @ (weight**2 * variance), 1e-300)
    middle = x * weight * np.sqrt(2 * np.log(1 / e) / total)
    return np.asarray(np.minimum(np.outer(middle, [0.5, 1, 2]), 0.9))


def extended(
    setting: Setting,
    earlier: Data,
    later: Data,
    scale: float | None,
    policy: Floats,
    trusted: Bools,
    e: float,
    stakes: Stakes = normal_stakes,
) -> float:
    """The bound on the start from the later rows. `policy` and `trusted` are (S, A).

    Each node expects `scale` times its earlier draws, or with None its later ones, which is valid
    only if no outcome affected their number.
    """
    past, _ = read(setting, earlier, policy, trusted)
    draws, offset = read(setting, later, policy, trusted)
    if any((part.c[part.N > 0] < 0).any() for part in (past, draws)):
        return setting.floor()
    expected = draws.N.sum(axis=1) if scale is None else scale * past.N.sum(axis=1)
    return setting.floor() + offset + printed(draws, stakes(past, expected, e), e)


def read(setting: Setting, data: Data, policy: Floats, trusted: Bools) -> tuple[Draws, float]:
    """The draws of the trusted pairs and then of an estimated start, with the floor taken off.

    The number is what a declared start adds to w . x, through states without actions.
    """
    S, floor, gamma = len(policy), setting.floor(), setting.gamma
    pairs = np.argwhere(trusted)
    nodes, K = len(pairs) + setting.estimates_start(data), max(len(data.reward), S)
    # A next state is worth base + weights . x.
    base = setting.continuation(np.where(setting.allowed.any(axis=1), floor, 0), 0)
    weights = np.zeros((S + 2, nodes))
    for i, (s, a) in enumerate(pairs):
        weights[s, i] = policy[s, a]

    N, c, M = np.zeros((nodes, K)), np.zeros((nodes, K)), np.zeros((nodes, K, nodes))
    for i, (s, a) in enumerate(pairs):
        for j, s_next in enumerate(data.next_state):
            r = data.reward[j] if setting.rewards is None else setting.rewards[s, a]
            N[i, j] = data.N[0, s, a, j]
            c[i, j], M[i, j] = r + gamma * base[s_next] - floor, gamma * weights[s_next]
    c[np.abs(c) < 1e-12] = 0  # The least reward gives exactly 0, but for rounding.
    if setting.start is not None:
        return Draws(N, c, M, setting.start @ weights[:S]), float(setting.start @ base[:S] - floor)
    N[-1, :S], c[-1, :S], M[-1, :S] = data.starts, base[:S] - floor, weights[:S]
    return Draws(N, c, M, np.eye(nodes)[-1]), 0.0


def _plug_in(draws: Draws) -> tuple[Floats, Floats]:
    """The value of each node in the draws' own model, and its expected discounted visits."""
    q = frequencies(draws.N)
    # A trace of discount keeps a loop that never ends from making the matrix singular.
    inverse = np.linalg.inv(np.eye(len(q)) - (1 - 1e-9) * np.einsum("ij,ijk->ik", q, draws.M))
    return (inverse @ (q * draws.c).sum(axis=1)).clip(0), (draws.w @ inverse).clip(0)
