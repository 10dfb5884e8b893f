"""DRQI and LM-DRQI in NumPy, with no code from drqi. Each stage can be replaced by a wrong one."""

import numpy as np
from scipy.optimize import linprog


def counted(log, shape):
    counts = np.zeros((*shape, shape[0]))
    np.add.at(counts, (log.states, log.actions, log.next_states), 1)
    return counts


def empirical(counts, visits):
    return np.where(visits[..., None] > 0, counts / visits[..., None].clip(1), 1 / len(counts))


def equation_9(visits, delta, events=None, states=None):
    level = 2 * np.log(2 * (events or visits.size) / delta)
    width = max(len(visits) if states is None else states, level)
    return np.where(visits > 0, np.minimum(1, np.sqrt(width / visits.clip(1))), 1)


def tv_inner(centres, radii, v):
    return (centres @ np.minimum(v[:, None], v) - radii[..., None] * (v - v.min())).max(axis=-1)


def algorithm_1(log, rewards, gamma, delta, iterations, **stages):
    counts = stages.get("counts", counted)(log, rewards.shape)
    visits = stages.get("visits", lambda *_: counts)(log, rewards.shape).sum(axis=2)
    centres = stages.get("centre", empirical)(counts, visits)
    radii = stages.get("radius", equation_9)(visits, delta)
    q = stages.get("start", np.zeros_like)(rewards)
    for _ in range(stages.get("sweeps", int)(iterations)):
        q = rewards + gamma * stages.get("inner", tv_inner)(centres, radii, q.max(axis=1))
    return q


def buffered(log, shape):
    counts = np.zeros((*shape, shape[0]))
    counts[log.states, log.actions, log.next_states] += 1
    return counts


def first_half(log, shape):
    counts, kept = np.zeros((*shape, shape[0])), slice(len(log) // 2)
    np.add.at(counts, (log.states[kept], log.actions[kept], log.next_states[kept]), 1)
    return counts


def on_support(centres, radii, v):
    least = np.where(centres > 0, v, np.inf).min(axis=-1, keepdims=True)
    duals = centres @ np.minimum(v[:, None], v) - radii[..., None] * (v - least).clip(0)
    return duals.max(axis=-1)


def second_threshold(centres, radii, v):
    eta = np.sort(v)[-2:][0]
    return centres @ np.minimum(v, eta) - radii * (eta - v.min())


# name: (the wrong stages, the stage to be named, words of the cause)
DRQI_BUGS = {
    "total N": ({"radius": lambda n, d: equation_9(0 * n + n.sum(), d)}, "radius", "N(s, a)"),
    "half the radius": ({"radius": lambda n, d: equation_9(n, d) / 2}, "radius", "0.5 times"),
    "no SA": ({"radius": lambda n, d: equation_9(n, d, events=1)}, "radius", "S A is missing"),
    "+= for add.at": ({"counts": buffered}, "counts", "np.add.at"),
    "K - 1 sweeps": ({"sweeps": lambda k: k - 1}, "number of sweeps", "one sweep too few"),
    "+= with right totals": ({"counts": buffered, "visits": counted}, "counts", "np.add.at"),
    "radius 0 if unseen": ({"radius": lambda n, d: equation_9(n, d) * (n > 0)}, "radius", "never"),
    "optimistic start": ({"start": lambda r: 0 * r + 5}, "start values", "starts at 5"),
    "add-one centre": ({"centre": lambda c, n: empirical(c + 1, n + len(c))}, "centre", "adds 1"),
    "stays on the support": ({"inner": on_support}, "inner problem", "nominal support"),
    "two bugs": (
        {"radius": lambda n, d: equation_9(n, d) / 2, "sweeps": lambda k: k + 1},
        "number of sweeps and radius",
        "one sweep too many",
    ),
    # No change that the oracle knows reproduces these, so its experiments must find the stage.
    "half the log": ({"counts": first_half}, "counts", "order of the rows"),
    "no S in the max": ({"radius": lambda n, d: equation_9(n, d, states=0)}, "radius", "in place"),
    "another rate": ({"radius": lambda n, d: (1 + n) ** -0.3}, "radius", "in place of"),
    "squared counts": (
        {"centre": lambda c, n: empirical(c**2, (c**2).sum(axis=2))},
        "centre",
        "in place of",
    ),
    "a fixed threshold": ({"inner": second_threshold}, "inner problem", "no centre and radius"),
    "random start": (
        {"start": lambda r: np.cos(np.arange(r.size)).reshape(r.shape)},
        "start values",
        "rewards of 0",
    ),
    "at most 4 sweeps": ({"sweeps": lambda k: min(k, 4)}, "number of sweeps", "one and two sweeps"),
}


def linear_radii(form, gram, centres, n_rows, gamma, delta):
    """From the table in docs/theory/linear.md."""
    (d, k), inverse = centres.shape, np.linalg.inv(gram)
    bias, s = np.abs(inverse).sum(axis=0), np.sqrt(np.diag(inverse - inverse @ inverse).clip(0))
    if form == "A":
        return bias + 2 * s * np.sqrt(np.log(2**k * d / delta) / 2)
    noise = s * np.sqrt((d * np.log(n_rows) + np.log(2 * d / delta)) / 2)
    return (bias + noise + (1 + np.abs(centres).sum(axis=1)) / (2 * n_rows)) / (1 - gamma)


def l1_programme(centre, radius, v):
    n, eye = len(v), np.eye(len(v))
    rows = np.block([[eye, -eye], [-eye, -eye], [np.zeros(n), np.ones(n)]])
    limits, total = np.concatenate((centre, -centre, [radius])), [np.repeat([1, 0], n)]
    return linprog(np.append(v, 0 * v), A_ub=rows, b_ub=limits, A_eq=total, b_eq=[1]).fun


def clipped(centre, radius, v):
    return np.clip(centre @ v - radius, v.min(), v.max())


def lm_drqi(log, features, theta, gamma, delta, iterations, form="B", **stages):
    counts = stages.get("counts", counted)(log, features.shape[:2])
    gram = np.einsum("sa,sai,saj->ij", counts.sum(axis=2), features, features)
    gram += stages.get("ridge", 1) * np.eye(len(theta))
    centres = np.linalg.solve(gram, np.einsum("sai,sat->it", features, counts))
    radii = linear_radii(form, gram, centres, counts.sum(), gamma, delta)
    radii = stages.get("radius", lambda radii, _: radii)(radii, counts.sum())
    inner = stages.get("inner", l1_programme if form == "A" else clipped)
    q, m = np.zeros(features.shape[:2]), np.zeros(len(theta))
    for _ in range(stages.get("sweeps", int)(iterations)):
        m = np.maximum(
            m, [inner(*each, q.max(axis=1)) for each in zip(centres, radii, strict=True)]
        )
        q = features @ (theta + gamma * m)
    return q


# name: (form, the wrong stages, the stage to be named, words of the cause)
LINEAR_BUGS = {
    "half the radius": ("B", {"radius": lambda rho, n: rho / 2}, "radius", "0.5 times"),
    "a radius 5% too large": ("B", {"radius": lambda rho, n: rho * 1.05}, "radius", "1.05 times"),
    "another radius": ("B", {"radius": lambda rho, n: 0 * rho + n**-0.3}, "radius", "in place of"),
    "TV for L1": ("A", {"radius": lambda rho, n: 2 * rho}, "radius", "2 times"),
    "+= for add.at": ("B", {"counts": buffered}, "counts", "np.add.at"),
    "ridge": ("B", {"ridge": 50}, "centre", "the ridge is 50"),
    "no clip": ("B", {"inner": lambda nu, rho, v: nu @ v - rho}, "inner problem", "clip"),
    "K + 1 sweeps": ("B", {"sweeps": lambda k: k + 1}, "number of sweeps", "too many"),
}
