"""How well data cover a policy in a linear MDP.

With features phi(s, a), Sigma is E[phi phi'] under the policy's occupancy, Sigma_i keeps only its
entry (i, i), and Lambda is E[phi phi'] under the data.
"""

import numpy as np
from numpy.typing import ArrayLike

from drqi.core import arrays
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.linear import LinearMDP
from drqi.proofs_checks.quantities import Model, Policy, occupancy, pair_distribution

# Singular values below this share of the largest are rounding error.
_NULL = 1e-12


def sufficient_coverage(
    mdp: Model,
    policy: Policy,
    pairs: ArrayLike,
    features: ArrayLike | None = None,
    *,
    by_coordinate: bool = False,
) -> float:
    """The greatest C with Lambda >= C Sigma; 0 if the data miss a direction that the policy needs.

    Args:
        mdp: A model with gamma below 1.
        policy: The policy whose occupancy gives Sigma = E[phi phi'].
        pairs: The (S, A) shares of the log. They give Lambda, the paper's Lambda_N - I/N.
        features: phi, of shape (S, A, d). A linear MDP has its own.
        by_coordinate: Ask for Lambda >= C d Sigma_i for every i, as the paper's Assumption 2 does.

    Examples:
        >>> from drqi import MDP
        >>> bandit, one_hot = MDP([[[1], [1]]], [[1, 0]], 0.5), [[[1, 0], [0, 1]]]
        >>> sufficient_coverage(bandit, [0], [[0.25, 0.75]], one_hot)
        0.25
    """
    target, data = _roots(mdp, policy, pairs, features)
    parts = _coordinates(target)[:, None, :] if by_coordinate else target[None]
    worst = max(largest_quotient(part, data) for part in parts)
    return 1 / worst if worst else np.inf


def relative_condition_number(
    mdp: Model,
    policy: Policy,
    pairs: ArrayLike,
    features: ArrayLike | None = None,
    *,
    by_coordinate: bool = False,
) -> float:
    """The greatest x' Sigma x / x' Lambda x, with the arguments of `sufficient_coverage`.

    With `by_coordinate`, Sigma is d times the sum of all Sigma_i, as in the paper's Lemma 10. Both
    forms are infinite where the data miss a direction that the policy needs.

    Examples:
        >>> from drqi import MDP
        >>> bandit, one_hot = MDP([[[1], [1]]], [[1, 0]], 0.5), [[[1, 0], [0, 1]]]
        >>> relative_condition_number(bandit, [0], [[0.25, 0.75]], one_hot)
        4.0
    """
    target, data = _roots(mdp, policy, pairs, features)
    return largest_quotient(_coordinates(target) if by_coordinate else target, data)


def root_moment(shares: Floats, features: Floats) -> Floats:
    """A matrix R with R'R = E[phi phi'], with one row for each pair of positive share."""
    return np.asarray(np.sqrt(shares[shares > 0])[:, None] * features[shares > 0])


def greatest_leverage(shares: Floats, features: Floats) -> float:
    """The greatest phi' Lambda^-1 phi over the pairs of positive share."""
    left, sizes, _ = np.linalg.svd(root_moment(shares, features), full_matrices=False)
    return float(
        ((left[:, sizes > _NULL * sizes.max()] ** 2).sum(axis=1) / shares[shares > 0]).max()
    )


def largest_quotient(top: Floats, bottom: Floats) -> float:
    """The greatest |top x|^2 / |bottom x|^2."""
    _, sizes, directions = np.linalg.svd(bottom, full_matrices=False)
    kept = sizes > _NULL * sizes.max()
    seen = top @ directions[kept].T
    # Row by row, so that a direction counts however rarely the policy takes it.
    missed = np.abs(top - seen @ directions[kept]).max(axis=1)
    if (missed > np.sqrt(_NULL) * np.abs(top).max(axis=1)).any():
        return np.inf
    return float(np.linalg.norm(seen / sizes[kept], 2) ** 2) if seen.size else 0.0


def _coordinates(root: Floats) -> Floats:
    """Row i is a root of d Sigma_i."""
    return np.diag(np.sqrt(root.shape[1] * (root**2).sum(axis=0)))


def _roots(
    mdp: Model, policy: Policy, pairs: ArrayLike, features: ArrayLike | None
) -> tuple[Floats, Floats]:
    if features is None:
        if not isinstance(mdp, LinearMDP):
            raise InputError("a tabular model needs features, of shape (S, A, d)")
        features = mdp.features
    visits, phi = occupancy(mdp, policy), arrays.floats(features, "features")
    if phi.shape[:-1] != mdp.allowed.shape or not phi.size:
        raise InputError(f"features must have shape (S, A, d), not {phi.shape}")
    return root_moment(visits, phi), root_moment(pair_distribution(mdp, pairs), phi)
