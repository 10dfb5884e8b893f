"""LM-DRQI as primal programmes and plain loops. See `drqi.core.linear` for the definitions."""

from typing import Any

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import SolverError
from drqi.core.linear import LinearProblem
from drqi.reference.balls.programme import CLARABEL, HIGHS, minimise

# No duality gap is computed here, so a stalled solve is accepted only near the optimum.
_CLARABEL = CLARABEL | {"reduced_tol_gap_abs": 1e-8, "reduced_tol_gap_rel": 1e-8}
_RESIDUAL = 1e-8
# With v in [0, 1], a unit of radius gains nature at most 1. At a higher price she buys only what
# makes her set non-empty.
_PRICE_OF_RADIUS = 2.0


def inner(form: str, centres: Floats, radii: Floats, v: Floats) -> Floats:
    least, spread = v.min(), np.ptp(v)
    if spread == 0:
        return np.full(len(centres), least)
    unit = (v - least) / spread
    nu = cp.Variable(centres.shape, bounds=[0, 1])
    if form == "A":
        distance = cp.sum(cp.abs(nu - centres), axis=1)
        limits = radii
    else:
        distance = cp.abs(nu @ unit - (centres @ v - least) / spread)
        limits = radii / spread
    raised = cp.Variable(len(centres), nonneg=True)
    cost = _PRICE_OF_RADIUS * cp.sum(raised)
    return np.asarray(least + spread * _least(nu, unit, [distance <= limits + raised], HIGHS, cost))


def printed_inner(
    features: Floats, centres: Floats, radii: Floats, weight_bound: float, v: Floats
) -> Floats:
    """The least nu . v over the set of Eq. (11) of Panaganti et al., for a single action.

    The set asks that |(nu - centre) . V| <= radius for every V = F w with |w|_2 <= weight_bound,
    where F is the (S, d) matrix of features. That is one cone constraint. It can be empty, which
    raises SolverError.
    """
    unit = (v - v.min()) / (np.ptp(v) or 1)
    nu = cp.Variable(centres.shape, bounds=[0, 1])
    distance = cp.norm((nu - centres) @ features, 2, axis=1)
    worst = _least(nu, unit, [distance <= radii / weight_bound], _CLARABEL)
    return np.asarray(v.min() + np.ptp(v) * worst)


def iterate(problem: LinearProblem, sweeps: int, until: float = 0) -> tuple[Floats, int]:
    m = np.full(len(problem.theta), problem.floor)
    for sweep in range(1, sweeps + 1):
        v = _targets(problem, problem.theta + problem.gamma * m)
        previous, m = m, np.maximum(m, inner(problem.form, problem.centres, problem.radii, v))
        if np.max(m - previous) < until:
            return m, sweep
    return m, sweeps


def _targets(problem: LinearProblem, w: Floats) -> Floats:
    v = []
    for features, allowed in zip(problem.features, problem.allowed, strict=True):
        v.append(max((float(phi @ w) for phi in features[allowed]), default=0.0))
    if problem.may_end:
        v.append(0.0)
    if problem.has_unlisted:
        v.append(min(w))
    return np.array(v)


def _least(nu: Any, unit: Floats, constraints: list[Any], settings: Any, cost: Any = 0) -> Floats:
    """Each row's least nu . unit over the distributions that meet the constraints."""
    constraints = [cp.sum(nu, axis=1) == 1, *constraints]
    minimise(cp.sum(nu @ unit) + cost, constraints, settings)
    if nu.value is None:
        raise SolverError("the solver found no distribution in a linear MDP's set")
    residual = max(np.max(constraint.violation()) for constraint in constraints)
    if residual > _RESIDUAL:
        raise SolverError(f"the solver's answer misses a constraint by {residual:g}")
    return np.asarray(nu.value @ unit)
