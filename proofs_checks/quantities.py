"""How well data cover a policy: the coefficients in which the theorems are stated.

With d the policy's occupancy and mu the distribution of the logged pairs,

    C* = max d / mu        clipped: max min(d, 1/S) / mu        robust: also over the ball

where 0 / 0 is 0, and a pair that the policy can reach but the data never show gives infinity.

In a linear MDP with features phi(s, a), Sigma is E[phi phi'] under the policy's occupancy, Sigma_i
keeps only its entry (i, i), and Lambda is E[phi phi'] under the data.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph, linalg

from drqi.core import arrays, lowering, policy as policies
from drqi.core.arrays import Bools, Csr, Floats
from drqi.core.balls import Ball
from drqi.core.errors import InputError, SolverError
from drqi.core.mdp import MDP
from drqi.core.problem import Backend, Problem

# Action indices, (S, A) probabilities, or a mapping by state.
_Policy: TypeAlias = ArrayLike | Mapping[Any, Any]

_ROUNDING = 1e-12
_TIGHT_TOL = 1e-12
_ACCURACY = 1e-6
# Singular values below this share of the largest are rounding error.
_NULL = 1e-12


def occupancy(mdp: MDP, policy: _Policy) -> Floats:
    """The discounted share of time that a policy spends in each state-action pair.

    That is d(s, a) = (1 - gamma) sum over t of gamma^t Pr(s_t = s, a_t = a), from `mdp.start`.
    The (S, A) array sums to 1, less the time after an episode has ended.

    Examples:
        >>> occupancy(MDP([[[0, 1]], [[0, 1]]], [[0], [0]], 0.5, start=[1, 0]), [0, 0]).tolist()
        [[0.5], [0.5]]
    """
    weights = _weights(mdp, policy)
    moves = _moves(mdp, weights)
    reached = _reached(mdp, moves)
    flow = sparse.eye_array(int(reached.sum())) - mdp.gamma * moves[reached][:, reached].T
    states = np.zeros(mdp.n_states)
    states[reached] = linalg.spsolve(flow.tocsc(), (1 - mdp.gamma) * mdp.start[reached])
    return _by_pair(states, reached, weights)


def concentrability(mdp: MDP, policy: _Policy, pairs: ArrayLike, *, clipped: bool = False) -> float:
    """The single-policy concentrability C*: the greatest ratio of occupancy to share of the data.

    Args:
        mdp: A model with gamma below 1.
        policy: The policy to cover, usually an optimal one.
        pairs: The (S, A) distribution of the logged pairs.
        clipped: Count no occupancy above 1/S.

    Examples:
        >>> bandit = MDP([[[1], [1]]], [[1, 0]], 0.5)
        >>> concentrability(bandit, [0], [[0.25, 0.75]]), concentrability(bandit, [0], [[0, 1]])
        (4.0, inf)
    """
    visits = occupancy(mdp, policy)
    return _largest_ratio(np.minimum(visits, 1 / mdp.n_states) if clipped else visits, pairs)


def robust_concentrability(mdp: MDP, policy: _Policy, pairs: ArrayLike, ball: Ball) -> float:
    """The clipped concentrability, maximised over all models whose rows lie in `ball`.

    The greatest occupancy of a state is the best-case value of a reward paid there alone, so the
    maximum is exact, to a relative error of 1e-6. It costs one robust evaluation per state.
    """
    from drqi.fast import backend

    weights, problem = _weights(mdp, policy), lowering.problem_of(mdp, ball)
    best_case = replace(problem.unpaid(), optimistic=True)
    reached = _reached(mdp, _moves(mdp, weights) + _possible_moves(backend, best_case, weights))
    for tol in (None, _TIGHT_TOL):
        ends = np.zeros((2, mdp.n_states))
        for state in np.flatnonzero(reached):
            paid = np.repeat(np.arange(mdp.n_states) == state, mdp.n_actions).astype(np.float64)
            point = backend.fixed_point(replace(best_case, pair_rewards=paid), weights, tol)
            ends[:, state] = mdp.start @ point.values + np.array([-1, 1]) * point.error_bound
        visits = [_by_pair((1 - mdp.gamma) * end, reached, weights) for end in ends]
        low, high = (_largest_ratio(np.minimum(each, 1 / mdp.n_states), pairs) for each in visits)
        if high <= low * (1 + _ACCURACY):
            return (low + high) / 2
    raise SolverError(f"a pair is too rare to place the coefficient within [{low:g}, {high:g}]")


def least_probability(mdp: MDP, policy: _Policy) -> float:
    """Pmin: the least positive transition probability of a pair that the policy uses.

    Every state counts, whether or not the policy reaches it from the start.

    Examples:
        >>> least_probability(MDP([[[0.2, 0.8]], [[0, 1]]], [[0], [0]], 0.5), [0, 0])
        0.2
    """
    used = mdp.transitions[_weights(mdp, policy).ravel() > 0]
    return float(used.data.min(initial=1))


def _pair_distribution(pairs: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    shares = arrays.floats(pairs, name)
    if shares.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {shares.shape}")
    return arrays.distribution(shares.ravel(), shares.size, name).reshape(shape)


def _weights(mdp: MDP, policy: _Policy) -> Floats:
    if mdp.gamma == 1:
        raise InputError("the coverage coefficients need gamma below 1")
    weights = policies.probabilities(policy, mdp.state_space, mdp.action_space, None)
    policies.check_allowed(weights, mdp.allowed, mdp.name_row)
    return weights * mdp.allowed


def _moves(mdp: MDP, weights: Floats) -> Csr:
    """The (S, S) probabilities of moving on under the policy without the episode ending."""
    table = mdp.table
    rows = arrays.entry_rows(table.indptr)
    mass = table.weights * weights.ravel()[rows]
    if table.ends is not None:
        mass[table.ends] = 0
    entries = (mass, (rows // mdp.n_actions, table.columns))
    moves: Csr = sparse.csr_array(entries, shape=(mdp.n_states, mdp.n_states))
    moves.eliminate_zeros()
    return moves


def _possible_moves(backend: Backend, best_case: Problem, weights: Floats) -> Csr:
    """Where nature can lead the policy. Any positive radius reaches as far as an infinite one."""
    sets = replace(best_case.sets, radius=np.where(best_case.sets.radius > 0, np.inf, 0))
    step = replace(best_case, sets=sets, gamma=1.0)
    states = np.arange(best_case.n_states)
    columns = [
        ((backend.bellman(step, 1.0 * (states == state)) > _ROUNDING) & (weights > 0)).any(axis=1)
        for state in states
    ]
    return sparse.csr_array(np.stack(columns, axis=1).astype(np.float64))


def _reached(mdp: MDP, moves: Csr) -> Bools:
    if mdp.gamma == 0:
        return mdp.start > 0
    # SciPy 1.13's Dijkstra takes only 32-bit indices.
    parts = (moves.data, moves.indices.astype(np.int32), moves.indptr.astype(np.int32))
    graph = sparse.csr_array(parts, shape=moves.shape)
    steps = csgraph.dijkstra(graph, indices=np.flatnonzero(mdp.start), min_only=True)
    return np.asarray(np.isfinite(steps))


def _by_pair(states: Floats, reached: Bools, weights: Floats) -> Floats:
    """Positive exactly where the policy can go, so that rounding never decides on infinity."""
    visits = np.maximum(states[:, None] * weights, np.finfo(float).tiny)
    return np.where(reached[:, None] & (weights > 0), visits, 0.0)


def _largest_ratio(visits: Floats, pairs: ArrayLike) -> float:
    shares = _pair_distribution(pairs, visits.shape, "pairs")
    with np.errstate(divide="ignore"):
        return float((visits[visits > 0] / shares[visits > 0]).max(initial=0))


def sufficient_coverage(
    mdp: MDP, policy: _Policy, pairs: ArrayLike, features: ArrayLike, *, by_coordinate: bool = False
) -> float:
    """The greatest C with Lambda >= C Sigma; 0 if the data miss a direction that the policy needs.

    Args:
        mdp: A model with gamma below 1.
        policy: The policy whose occupancy gives Sigma = E[phi phi'].
        pairs: The (S, A) shares of the log. They give Lambda, the paper's Lambda_N - I/N.
        features: phi, of shape (S, A, d).
        by_coordinate: Ask for Lambda >= C d Sigma_i for every i, as the paper's Assumption 2 does.

    Examples:
        >>> bandit, one_hot = MDP([[[1], [1]]], [[1, 0]], 0.5), [[[1, 0], [0, 1]]]
        >>> sufficient_coverage(bandit, [0], [[0.25, 0.75]], one_hot)
        0.25
    """
    target, data = _roots(mdp, policy, pairs, features)
    parts = _coordinates(target)[:, None, :] if by_coordinate else target[None]
    worst = max(largest_quotient(part, data) for part in parts)
    return 1 / worst if worst else np.inf


def relative_condition_number(
    mdp: MDP, policy: _Policy, pairs: ArrayLike, features: ArrayLike, *, by_coordinate: bool = False
) -> float:
    """The greatest x' Sigma x / x' Lambda x, with the arguments of `sufficient_coverage`.

    With `by_coordinate`, Sigma is d times the sum of all Sigma_i, as in the paper's Lemma 10. Both
    forms are infinite where the data miss a direction that the policy needs.

    Examples:
        >>> bandit, one_hot = MDP([[[1], [1]]], [[1, 0]], 0.5), [[[1, 0], [0, 1]]]
        >>> relative_condition_number(bandit, [0], [[0.25, 0.75]], one_hot)
        4.0
    """
    target, data = _roots(mdp, policy, pairs, features)
    return largest_quotient(_coordinates(target) if by_coordinate else target, data)


def root_moment(shares: Floats, features: Floats) -> Floats:
    """A matrix R with R'R = E[phi phi'], with one row for each pair of positive share."""
    return np.asarray(np.sqrt(shares[shares > 0])[:, None] * features[shares > 0])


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
    mdp: MDP, policy: _Policy, pairs: ArrayLike, features: ArrayLike
) -> tuple[Floats, Floats]:
    phi = arrays.floats(features, "features")
    if phi.shape[:-1] != mdp.allowed.shape or not phi.size:
        raise InputError(f"features must have shape (S, A, d), not {phi.shape}")
    shares = _pair_distribution(pairs, mdp.allowed.shape, "pairs")
    return root_moment(occupancy(mdp, policy), phi), root_moment(shares, phi)
