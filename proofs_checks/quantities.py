"""How well data cover a policy: the coefficients in which the theorems are stated.

With d the policy's occupancy and mu the distribution of the logged pairs,

    C* = max d / mu        clipped: max min(d, 1/S) / mu        robust: also over the ball

where 0 / 0 is 0, and a pair that the policy can reach but the data never show gives infinity.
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
from drqi.core.linear import LinearMDP
from drqi.core.mdp import MDP
from drqi.core.problem import Backend, Problem
from drqi.simulate import counts, worlds

# Action indices, (S, A) probabilities, or a mapping by state.
Policy: TypeAlias = ArrayLike | Mapping[Any, Any]
Model: TypeAlias = MDP | LinearMDP

_ROUNDING = 1e-12
_TIGHT_TOL = 1e-12
_ACCURACY = 1e-6
_BETWEEN = 1.5  # The totals of a law and of a policy for two states.


def occupancy(mdp: Model, policy: Policy) -> Floats:
    """The discounted share of time that a policy spends in each state-action pair.

    That is d(s, a) = (1 - gamma) sum over t of gamma^t Pr(s_t = s, a_t = a), from `mdp.start`.
    The (S, A) array sums to 1, less the time after an episode has ended.

    Examples:
        >>> occupancy(MDP([[[0, 1]], [[0, 1]]], [[0], [0]], 0.5, start=[1, 0]), [0, 0]).tolist()
        [[0.5], [0.5]]
    """
    weights = _weights(mdp, policy)
    if isinstance(mdp, LinearMDP):
        return _linear_occupancy(mdp, weights)
    moves = _moves(mdp, weights)
    reached = _reached(mdp, moves)
    flow = sparse.eye_array(int(reached.sum())) - mdp.gamma * moves[reached][:, reached].T
    states = np.zeros(mdp.n_states)
    states[reached] = linalg.spsolve(flow.tocsc(), (1 - mdp.gamma) * mdp.start[reached])
    return _by_pair(states, reached, weights)


def concentrability(
    mdp: Model, policy: Policy, pairs: ArrayLike, *, clipped: bool = False
) -> float:
    """The single-policy concentrability C*: the greatest ratio of occupancy to share of the data.

    Args:
        mdp: A model with gamma below 1.
        policy: The policy to cover, usually an optimal one.
        pairs: The (S, A) distribution of the logged pairs. If episodes can end it may sum to less
            than 1, as an occupancy does, and is scaled up: no row is logged after an ending.
        clipped: Count no occupancy above 1/S.

    Examples:
        >>> bandit = MDP([[[1], [1]]], [[1, 0]], 0.5)
        >>> concentrability(bandit, [0], [[0.25, 0.75]]), concentrability(bandit, [0], [[0, 1]])
        (4.0, inf)
    """
    visits = occupancy(mdp, policy)
    counted = np.minimum(visits, 1 / mdp.n_states) if clipped else visits
    return _largest_ratio(counted, pair_distribution(mdp, pairs))


def robust_concentrability(mdp: Model, policy: Policy, pairs: ArrayLike, ball: Ball) -> float:
    """The clipped concentrability, maximised over all models whose rows lie in `ball`.

    The greatest occupancy of a state is the best-case value of a reward paid there alone, so the
    maximum is exact, to a relative error of 1e-6. It costs one robust evaluation per state.
    """
    from drqi.fast import backend

    mdp = mdp.tabular() if isinstance(mdp, LinearMDP) else mdp
    shares = pair_distribution(mdp, pairs)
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
        low, high = (_largest_ratio(np.minimum(each, 1 / mdp.n_states), shares) for each in visits)
        if high <= low * (1 + _ACCURACY):
            return (low + high) / 2
    raise SolverError(f"a pair is too rare to place the coefficient within [{low:g}, {high:g}]")


def least_probability(mdp: Model, policy: Policy) -> float:
    """Pmin: the least positive transition probability of a pair that the policy uses.

    Every state counts, whether or not the policy reaches it from the start.

    Examples:
        >>> least_probability(MDP([[[0.2, 0.8]], [[0, 1]]], [[0], [0]], 0.5), [0, 0])
        0.2
    """
    is_used = _weights(mdp, policy) > 0
    if isinstance(mdp, LinearMDP):
        rows = (phi @ mdp.measures for phi in mdp.features[is_used])
        return min(float(row.min(initial=1, where=row > 0)) for row in rows)
    used = mdp.transitions[is_used.ravel()].data
    return float(used.min(initial=1, where=used > 0))


def checked(model: Model) -> Model:
    if not isinstance(model, MDP | LinearMDP):
        raise InputError(f"the model must be an MDP or a linear MDP, not {type(model).__name__}")
    if not model.allowed.any():
        raise InputError("the model has no allowed action")
    return model


def pair_distribution(model: Model, pairs: ArrayLike) -> Floats:
    shares, shape = arrays.floats(pairs, "pairs"), model.allowed.shape
    if shares.shape != shape:
        raise InputError(f"pairs must have shape {shape}, not {shares.shape}")
    if 0 < shares.sum() < 1 and counts.may_end(model):
        shares = shares / shares.sum()
    return arrays.distribution(shares.ravel(), shares.size, "pairs").reshape(shape)


def is_behaviour(model: Model, pairs: Any) -> bool:
    """Whether `pairs` is a policy. Its probabilities sum to 1 in each state, and a law's in all."""
    if pairs is None or isinstance(pairs, Mapping) or policies.is_mapping_per_step(pairs):
        return True
    given = arrays.floats(pairs, "pairs")
    if given.shape != model.allowed.shape:
        return bool(given.ndim != 2 or given.sum() > _BETWEEN or (given % 1 == 0).all())
    totals = given.sum(axis=1)[model.allowed.any(axis=1)]
    is_policy = bool(np.abs(totals - 1).max() <= arrays.SUM_TOLERANCE)
    if not is_policy and given.sum() > _BETWEEN:
        raise InputError(
            f"pairs sums to {given.sum():.9g}. A law of pairs sums to 1, and a policy to 1 in each "
            "state"
        )
    return is_policy


def logged_law(model: Model, pairs: Any) -> Floats:
    """The law of the pairs that a log holds, from such a law or from a behaviour policy."""
    if is_behaviour(model, pairs):
        if model.gamma == 1:
            raise InputError(
                "a policy has no discounted occupancy with gamma 1: give a horizon, a gamma below "
                "1, or a law of pairs"
            )
        shares = occupancy(model, worlds.uniform_behaviour(model) if pairs is None else pairs)
    else:
        shares = pair_distribution(model, pairs) * model.allowed
    if not shares.any():
        raise InputError("no pair that the model allows is ever logged")
    return np.asarray(shares / shares.sum())


def _weights(mdp: Model, policy: Policy) -> Floats:
    if checked(mdp).gamma == 1:
        raise InputError("an occupancy, and so every coverage coefficient, needs gamma below 1")
    weights = policies.probabilities(policy, mdp.state_space, mdp.action_space, None)
    policies.check_allowed(weights, mdp.allowed, mdp.name_row)
    return weights * mdp.allowed


def _linear_occupancy(model: LinearMDP, weights: Floats) -> Floats:
    """By way of the occupancy of the d features, so that no (S, S) matrix is formed."""
    mixed = np.einsum("sa,sad->sd", weights, model.features)
    flow = np.eye(model.dimension) - model.gamma * (model.measures @ mixed).T
    features = np.linalg.solve(flow, (1 - model.gamma) * model.start @ mixed)
    states = (1 - model.gamma) * model.start + model.gamma * features @ model.measures
    reached = model.start > 0
    while model.gamma > 0:
        further = reached | model.measures[mixed[reached].any(axis=0)].any(axis=0)
        if (further == reached).all():
            break
        reached = further
    return _by_pair(states, reached, weights)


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


def _largest_ratio(visits: Floats, shares: Floats) -> float:
    with np.errstate(divide="ignore"):
        return float((visits[visits > 0] / shares[visits > 0]).max(initial=0))
