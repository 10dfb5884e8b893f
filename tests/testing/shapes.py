"""Solvers in the shapes that people write them, and textbook code on general solvers."""

import cvxpy as cp
import numpy as np
from scipy import optimize, special

_AXES = {
    "pair": np.s_[:, :, None],
    "transition": np.s_[:],
    "state": np.s_[:, None, None],
    "next-state": np.s_[None, None, :],
    "state-to-state": np.s_[:, None, :],
}


def tv_step(transitions, paid, gamma, v, radius):
    """`paid` broadcasts to (S, A, S). The best threshold of the dual is one of the targets."""
    y = np.broadcast_to(paid + gamma * v, transitions.shape)
    clipped = (transitions[..., None] * np.minimum(y[..., None], y[..., None, :])).sum(axis=2)
    excess = y - y.min(axis=2, keepdims=True)
    return (clipped - np.asarray(radius)[..., None] * excess).max(axis=2)


def solver_for(rewards="pair", terminal=False, returns="value", **_):
    def solver(transitions, paid, gamma, radius, horizon=None):
        v, rules, full = np.zeros(len(transitions)), [], paid[_AXES[rewards]]
        for _ in range(horizon or 10**6):
            q = tv_step(transitions, full, gamma, v, radius)
            if terminal:
                q[-1] = 0
            last, v = v, q.max(axis=1)
            rules.insert(0, q.argmax(axis=1))
            noise = 1e-9 * np.ptp(paid) + 1e-14 * np.abs(v).max()
            if horizon is None and terminal and np.abs(v - last).max() <= noise:
                break
            if horizon is None and not terminal and gamma * np.ptp(v - last) <= noise:
                v = v + gamma / (1 - gamma) * (v - last).mean()
                break
        return v if returns == "value" else (v, rules if horizon else rules[0])

    return solver


SHAPES = {
    "by transition": {"rewards": "transition", "returns": "both"},
    "by state": {"rewards": "state"},
    "by next state": {"rewards": "next-state", "terminal": True},
    "from state to state": {"rewards": "state-to-state"},
    "a radius for each pair": {"radii": "per-pair"},
    "a horizon": {"horizon": True, "returns": "both"},
    "gamma 1": {"terminal": True, "min_gamma": 1, "returns": "both"},
    "all at once": {
        "rewards": "transition",
        "radii": "per-pair",
        "horizon": True,
        "terminal": True,
    },
}


def first_row(transitions, rewards, gamma, radius):
    return solver_for("next-state")(transitions, rewards[0], gamma, radius)


def mean_rewards(transitions, rewards, gamma, radius):
    return solver_for()(transitions, (transitions * rewards).sum(axis=2), gamma, radius)


def capped(transitions, rewards, gamma, radius):
    return solver_for()(transitions, rewards, gamma, radius, 50)


# name: (solver, options, words of the cause)
SHAPE_BUGS = {
    "the first row": (first_row, {"rewards": "state-to-state"}, "first state for every state"),
    "mean rewards": (mean_rewards, {"rewards": "transition"}, "nature does not act on the rewards"),
    "one radius": (
        lambda P, R, g, r: solver_for()(P, R, g, r[0, 0]),
        {"radii": "per-pair"},
        "the first radius",
    ),
    "a step short": (
        lambda P, R, g, r, h: solver_for()(P, R, g, r, h - 1) if h > 1 else 0 * R[:, 0],
        {"horizon": True},
        "one step too few",
    ),
    "no discount": (
        lambda P, R, g, r, h: solver_for()(P, R, 1, r, h),
        {"horizon": True},
        "the discount is missing",
    ),
    "a fixed gamma": (
        lambda P, R, g, r: solver_for(terminal=True)(P, R, 0.9, r),
        {"terminal": True},
        "gamma were 0.9",
    ),
    "50 sweeps": (capped, {}, "stops after 50 sweeps"),
}


def primal(distance):
    def worst_case(p, v, radius):
        q = cp.Variable(len(p), nonneg=True)
        return cp.Problem(cp.Minimize(v @ q), [cp.sum(q) == 1, distance(q, p) <= radius]).solve()

    return worst_case


def kl_by_scalar_search(p, v, radius):
    def negated_dual(price):
        return price * (special.logsumexp(-v[p > 0] / price, b=p[p > 0]) + radius)

    return -optimize.minimize_scalar(negated_dual, bounds=(1e-9, 1e3), method="bounded").fun


def tv_by_scalar_search(p, v, radius):
    def negated_dual(eta):
        return radius * (eta - v.min()) - p @ np.minimum(v, eta)

    return -optimize.minimize_scalar(negated_dual, bounds=(v.min(), v.max()), method="bounded").fun


# Each with its solver's default settings.
PLAIN = {
    "tv by CVXPY": (primal(lambda q, p: cp.norm1(q - p) / 2), "tv"),
    "kl by CVXPY": (primal(lambda q, p: cp.sum(cp.rel_entr(q, p))), "kl"),
    "chi2 by CVXPY": (primal(lambda q, p: cp.sum_squares((q - p) / np.sqrt(p))), "chi2"),
    "kl by SciPy": (kl_by_scalar_search, "kl"),
    "tv by SciPy": (tv_by_scalar_search, "tv"),
}
