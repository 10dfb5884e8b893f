"""A user's ball: minimise P.y subject to its constraints. No dual bound judges the answer."""

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import Ball
from drqi.core.errors import InputError, SolverError
from drqi.reference.balls import programme
from drqi.reference.rows import OutcomeRows

_ASSUMED_ERROR = 1e-8
_TOLERANCES = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
# The solver may break down on its way past an accuracy that it has already reached.
_ATTEMPTS = [
    dict.fromkeys(_TOLERANCES, accuracy)
    | {f"reduced_{name}": _ASSUMED_ERROR for name in _TOLERANCES}
    for accuracy in (1e-11, 1e-9, _ASSUMED_ERROR)
]


def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
    """Each row by itself, since one hard row would spoil the accuracy of a stack unnoticed."""
    assert rows.constraints is not None
    found = []
    for start, size, radius in zip(rows.starts, rows.sizes, rows.radius.tolist(), strict=True):
        q, p = rows.centre[start : start + size].copy(), cp.Variable(size, nonneg=True)
        within = rows.constraints(p, q, radius)
        if not all(constraint.is_dcp() for constraint in within):
            raise InputError("the ball's constraints must be convex by the rules of CVXPY")
        for limits in _ATTEMPTS:
            if p.value is None:
                objective, whole = y[start : start + size] @ p, cp.sum(p) == 1
                programme.minimise(objective, [whole, *within], programme.CLARABEL | limits)
        # An interior-point solver fails on a ball of one point, or only comes near to it.
        if radius == 0 and (p.value is None or np.abs(p.value - q).max() < 1e-4):
            p.value = q
        if p.value is None or (radius == 0 and not all(each.value(1e-6) for each in within)):
            raise SolverError("CVXPY found no distribution that meets the ball's constraints")
        found.append(p.value)
    worst = rows.normalised(np.concatenate(found))
    no_dual = np.full(len(rows.sizes), np.nan)
    return programme.Proposal(worst, no_dual, rows.total(worst * y) - _ASSUMED_ERROR)


SOLVERS = {Ball: programme.Solvers(primal, None)}
