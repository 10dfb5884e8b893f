"""The loop of value iteration, and what an algorithm returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drqi.reference.algorithms.setting import Floats, Ints, Setting

CONVERGED = 1e-8
TIED = 1e-7  # Closer than this, the solver cannot tell two actions apart.


@dataclass(frozen=True)
class Result:
    """All arrays are by step. `policy` is -1, and `V` is 0, in a state without actions."""

    policy: Ints
    Q: Floats
    V: Floats
    lower_bound: float | None
    centres: Floats | None = None
    radii: Floats | None = None
    penalties: Floats | None = None


def at(array: Floats, h: int) -> Floats:
    """Step h of an array by step."""
    return np.asarray(array[h if len(array) > 1 else 0])


def best(setting: Setting, Q: Floats) -> Floats:
    """V(s) = max over the allowed actions of Q(s, a)."""
    V = np.where(setting.allowed, Q, -np.inf).max(axis=-1)
    return np.where(setting.allowed.any(axis=-1), V, 0)


def greedy(setting: Setting, Q: Floats, visits: Floats) -> Ints:
    """The best action; among equals the one logged most often, and then the first."""
    tied = setting.allowed & (best(setting, Q)[..., None] - Q <= TIED)
    return np.where(tied.any(axis=-1), np.where(tied, visits, -1).argmax(axis=-1), -1)


def iterate(
    setting: Setting,
    backup: Callable[[int, Floats], Floats],
    value: Callable[[int, Floats], Floats] | None = None,
    K: int | None = None,
) -> tuple[Floats, Floats]:
    """Q and V by step, from Q = max(backup(h, continuation), floor) and V = value(h, Q).

    With a horizon this runs backwards from 0. Otherwise it runs from the floor, K times or until Q
    stops rising. `value` is the best action's by default.
    """
    value = value or (lambda h, Q: best(setting, Q))
    Q = np.full((setting.steps, *setting.allowed.shape), setting.floor())
    V = np.zeros(Q.shape[:2])
    if setting.horizon is not None:
        for h in reversed(range(setting.horizon)):
            later = V[h + 1] if h + 1 < setting.horizon else np.zeros_like(V[h])
            Q[h] = np.maximum(backup(h, setting.continuation(later, h)), setting.floor(h))
            V[h] = value(h, Q[h])
        return Q, V
    V[0], k, rise = value(0, Q[0]), 0, np.inf
    while rise > CONVERGED if K is None else k < K:
        Q[0] = np.maximum(backup(0, setting.continuation(V[0], 0)), setting.floor())
        updated = value(0, Q[0])
        V[0], k, rise = updated, k + 1, (updated - V[0]).max()
    return Q, V
