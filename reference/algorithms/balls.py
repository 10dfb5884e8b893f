"""The balls as primal constraints, and the inner problem min over the ball of p . y.

Each row of the CVXPY variable p is one distribution, with the centre and radius of that row.
"""

import warnings
from collections.abc import Callable

import cvxpy as cp
import numpy as np

from drqi.reference.algorithms.setting import Bools, Floats

Constraints = Callable[[cp.Variable, Floats, Floats], list[cp.Constraint]]
_TOLERANCES = {"tol_feas": 1e-9, "tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9}


def tv(p: cp.Variable, q: Floats, radius: Floats) -> list[cp.Constraint]:
    """sum |p - q| / 2 <= radius. This is also Wasserstein's ball for the discrete metric."""
    return [cp.sum(cp.abs(p - q), axis=1) / 2 <= radius]


def wasserstein(metric: Floats) -> Constraints:
    """Some plan moves q to p, at a cost of at most the radius."""

    def constraints(p: cp.Variable, q: Floats, radius: Floats) -> list[cp.Constraint]:
        k = len(metric)
        plan = cp.Variable((len(q), k * k), nonneg=True)  # Column i k + j moves mass from i to j.
        source, target = np.repeat(np.eye(k), k, axis=0), np.tile(np.eye(k), (k, 1))
        return [plan @ source == q, plan @ target == p, plan @ metric.ravel() <= radius]

    return constraints


def kl(p: cp.Variable, q: Floats, radius: Floats) -> list[cp.Constraint]:
    """sum p log(p / q) <= radius."""
    off = q == 0  # There p is 0, and the term is written 1 log(1 / 1) for the solver's sake.
    return [cp.multiply(off, p) == 0, cp.sum(cp.rel_entr(p + off, q + off), axis=1) <= radius]


def chi2(p: cp.Variable, q: Floats, radius: Floats) -> list[cp.Constraint]:
    """sum (p - q)^2 / q <= radius."""
    off = q == 0
    scaled = cp.multiply(p - q, 1 / np.sqrt(q + off))
    return [cp.multiply(off, p) == 0, cp.norm(scaled, 2, axis=1) <= np.sqrt(radius)]


def likelihood(p: cp.Variable, q: Floats, radius: Floats) -> list[cp.Constraint]:
    """sum q log(q / p) <= radius, where q > 0. If q is all 0, every p qualifies."""
    off = q == 0
    ratio = cp.multiply(p, ~off / (q + off)) + off
    return [-cp.sum(cp.multiply(q, cp.log(ratio)), axis=1) <= radius]


def interval(lower: Floats, upper: Floats) -> Constraints:
    """lower <= p <= upper, whatever the centre and the radius."""
    return lambda p, q, radius: [p >= lower, p <= upper]


def nature(
    constraints: Constraints, q: Floats, radius: Floats, possible: Bools | bool = True
) -> Callable[[Floats], Floats]:
    """The function from targets y to the least p . y in each ball, with p on `possible`.

    q is (..., k), and the other arrays broadcast. The balls share no variable, so one programme
    that minimises the sum solves them all.

    >>> worst = nature(tv, np.array([0.5, 0.5]), np.array(0.2))
    >>> round(float(worst(np.array([0.0, 1.0]))), 6)
    0.3
    """

    def flat(array: Floats | Bools | bool) -> Floats:
        return np.broadcast_to(array, q.shape).reshape(-1, q.shape[-1]).astype(float)

    p, y = cp.Variable(flat(q).shape, nonneg=True), cp.Parameter(flat(q).shape)
    simplex = [cp.sum(p, axis=1) == 1, cp.multiply(1 - flat(possible), p) == 0]
    ball = constraints(p, flat(q), np.broadcast_to(radius, q.shape[:-1]).ravel())
    problem = cp.Problem(cp.Minimize(cp.sum(cp.multiply(y, p))), simplex + ball)

    def worst(targets: Floats) -> Floats:
        y.value = flat(targets)
        _solve(problem)
        return np.asarray((y.value * p.value).sum(axis=1).reshape(q.shape[:-1]))

    return worst


def _solve(problem: cp.Problem) -> None:
    # Clarabel now and then stalls on an exponential cone, and shorter steps get it through.
    for step in (0.99, 0.9, 0.7, 0.5):
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(cp.CLARABEL, warm_start=False, max_step_fraction=step, **_TOLERANCES)
        except cp.SolverError:
            continue
        if problem.status == cp.OPTIMAL:
            return
    raise ArithmeticError(f"the inner problem was not solved (status {problem.status})")
