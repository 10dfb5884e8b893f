"""Linear MDPs: P(s, a) = sum_i phi_i(s, a) nu_i and r(s, a) = phi(s, a) . theta.

The features phi(s, a) lie in the simplex, and each of the d measures nu_i is a distribution.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drqi.core import arrays
from drqi.core.arrays import Bools, Floats, frozen
from drqi.core.errors import InputError
from drqi.core.mdp import MDP

FORMS = ("A", "B")

# A last feature computed as one minus the others can fall this far below 0.
_ROUNDING = 1e-12


class LinearMDP:
    """features: (S, A, d). measures: (d, S). theta: (d,). start: (S,), uniform by default.

    >>> LinearMDP([[[0.5, 0.5]], [[0, 1]]], [[1, 0], [0, 1]], [1, 0], gamma=0.9).tabular()
    MDP(states=2, actions=1, gamma=0.9)
    """

    def __init__(
        self,
        features: ArrayLike,
        measures: ArrayLike,
        theta: ArrayLike,
        gamma: float,
        *,
        start: ArrayLike | None = None,
    ) -> None:
        phi, nu = arrays.floats(features, "features"), arrays.floats(measures, "measures")
        if phi.ndim != 3 or not phi.size:
            raise InputError(f"features must have shape (S, A, d), not {phi.shape}")
        self.n_states, self.n_actions, self.dimension = phi.shape
        if nu.shape != (self.dimension, self.n_states):
            raise InputError(f"measures must have shape {phi.shape[::-2]}, not {nu.shape}")
        rows = phi.reshape(-1, self.dimension)
        rows = in_simplex(rows, self.name_row)
        self.features = frozen(rows.reshape(phi.shape))
        self.measures = frozen(
            np.stack([arrays.distribution(m, len(m), f"measure {i}") for i, m in enumerate(nu)])
        )
        self.theta = frozen(reward_weights(theta, self.dimension))
        self.gamma = arrays.discount(gamma)
        if self.gamma == 1:
            raise InputError("a linear MDP never ends, so it needs gamma below 1")
        first = np.full(self.n_states, 1 / self.n_states) if start is None else start
        self.start = frozen(arrays.distribution(first, self.n_states, "start"))
        self.state_space, self.action_space = range(self.n_states), range(self.n_actions)
        self.allowed = frozen(np.ones((self.n_states, self.n_actions), dtype=np.bool_))
        self.rewards = frozen(self.features @ self.theta)

    def name_row(self, row: int) -> str:
        return name_pair(*divmod(row, self.n_actions))

    def tabular(self) -> MDP:
        """The same model with its S * A * S probabilities written out."""
        return MDP(self.features @ self.measures, self.rewards, self.gamma, start=self.start)

    def __repr__(self) -> str:
        sizes = f"states={self.n_states}, actions={self.n_actions}, dimension={self.dimension}"
        return f"LinearMDP({sizes}, gamma={self.gamma})"


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """LM-DRQI's iteration on m, a vector of d numbers. From m = `floor`, repeat

        w = theta + gamma m,   V(s) = max over allowed a of features[s, a] . w,
        m = max(m, inner(form, centres, radii, v))

    V(s) is 0 where no action is allowed. The vector v is V, then 0 for the end of the episode if
    `may_end`, then min w for all the states that are not listed if `has_unlisted`. `centres` has
    one row per feature and one column per entry of v; its rows need not be distributions.
    """

    form: str
    features: NDArray[np.floating[Any]]
    allowed: Bools
    theta: Floats
    gamma: float
    centres: Floats
    radii: Floats
    floor: float = 0.0
    may_end: bool = False
    has_unlisted: bool = False


class LinearBackend(Protocol):
    """What `drqi.fast.linear` and `drqi.reference.linear` each provide, with no code in common."""

    def inner(self, form: str, centres: Floats, radii: Floats, v: Floats) -> Floats:
        """For each row i, the least nu . v over the distributions nu with

            form A:  |nu - centres[i]|_1 <= radii[i]
            form B:  |(nu - centres[i]) . v| <= radii[i]

        A radius that leaves no distribution is raised until it leaves one.
        """

    def iterate(self, problem: LinearProblem, sweeps: int, until: float = 0) -> tuple[Floats, int]:
        """m and the steps taken: `sweeps`, or fewer once m moves by less than `until`."""


def name_pair(state: object, action: object) -> str:
    return f"state {state!r}, action {action!r}"


def in_simplex(rows: Floats, name_row: Callable[[int], str]) -> Floats:
    """Check that each row of features is a distribution, and remove its rounding error in place."""
    sums = rows.sum(axis=1)
    is_off = ~(np.abs(sums - 1) <= arrays.SUM_TOLERANCE)
    least = rows.min(initial=0)
    if is_off.any() or least < -_ROUNDING:
        row = int((is_off | (rows < -_ROUNDING).any(axis=1)).argmax())
        bad = rows[row][~(np.isfinite(rows[row]) & (rows[row] >= -_ROUNDING))]
        fault = f"hold {bad[0]:g}" if len(bad) else f"sum to {sums[row]:.9g}"
        raise InputError(
            f"the features of {name_row(row)} {fault}. They must be at least 0 and sum to 1, "
            "because they are the weights with which a transition mixes d distributions"
        )
    if least < 0:
        np.maximum(rows, 0, out=rows)
    rows /= sums[:, None]
    return rows


def reward_weights(theta: ArrayLike, dimension: int) -> Floats:
    weights = arrays.floats(theta, "theta")
    if weights.shape != (dimension,):
        raise InputError(
            f"theta must hold one number for each of {dimension} features, not have shape "
            f"{weights.shape}"
        )
    return weights
