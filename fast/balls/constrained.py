"""A user's ball, which has no kernel: a loop over the rows, with a CVXPY programme for each.

Nothing proves the solver's answers, so their error is an assumption.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import Ball
from drqi.core.errors import InputError, SolverError
from drqi.core.problem import Sets
from drqi.fast.balls import exits
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.layout import Field, Kernel, Model, Report, Scratch, SweepJob
from drqi.fast.sweep import no_summary

_ASSUMED_ERROR = 1e-8
# A ball of one point has no interior, so the solver fails or comes only this near to it.
_ONE_POINT = 1e-4


def _programme(sets: Sets, row: int) -> Callable[[Floats], Floats]:
    """From targets in [0, 1] to nature's distribution."""
    import cvxpy as cp

    assert sets.constraints is not None
    q = sets.table.weights[sets.table.indptr[row] : sets.table.indptr[row + 1]].copy()
    p, y = cp.Variable(len(q), nonneg=True), cp.Parameter(len(q))
    inside = sets.constraints(p, q, float(sets.radius[row]))
    problem = cp.Problem(cp.Minimize(y @ p), [cp.sum(p) == 1, *inside])
    if not problem.is_dcp():
        raise InputError("the ball's constraints must be convex by the rules of CVXPY")

    def is_solved(accuracy: float) -> bool:
        """The solver may break down on its way past an accuracy that it has already reached."""
        limits = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy)
        limits |= {f"reduced_{name}": _ASSUMED_ERROR for name in limits}
        with suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
            problem.solve(cp.CLARABEL, warm_start=False, **limits)
            return bool(problem.status != cp.USER_LIMIT)
        return False

    def worst(targets: Floats) -> Floats:
        y.value = targets
        if not any(is_solved(accuracy) for accuracy in (1e-11, 1e-9, _ASSUMED_ERROR)):
            if sets.radius[row] > 0:
                raise SolverError(f"CVXPY could not solve the ball of row {row}")
            return q
        if p.value is None:
            raise InputError(f"no distribution meets the ball's constraints in row {row}")
        is_centre = sets.radius[row] == 0 and np.abs(p.value - q).max() < _ONE_POINT
        return q if is_centre else np.asarray(p.value / p.value.sum())

    return worst


def _kernel(sets: Sets) -> Kernel:
    programme = cache(lambda row: _programme(sets, row))

    def evaluate(model: Model, field: Field, job: SweepJob, row: int) -> float:
        """Store the row's Q, and nature's choice if it is wanted. Returns the error of Q."""
        at = np.arange(model.indptr[row], model.indptr[row + 1])
        y = field.worth[model.columns[at]]
        if len(model.ends):
            y = y * ~model.ends[at] + model.sign * model.rewards[at]
        p = programme(row)((y - y.min()) / (np.ptp(y) or 1))
        q = model.pair_rewards[row] + model.sign * (y.min() + p @ (y - y.min()))
        job.q[row] = np.clip(q, model.floor, model.ceiling)
        if len(job.slots) and job.slots[row + 1] > job.slots[row]:
            slots = job.slots[row] + np.arange(len(at))
            job.mass[slots], job.outcome[slots], job.dual[row] = p, at, np.nan
        error = float(_ASSUMED_ERROR * np.ptp(y) + 8 * ROUNDOFF * (np.abs(y).max() + abs(q)))
        job.reach[row] = job.q[row] + error
        return error

    def sweep(model: Model, field: Field, job: SweepJob, _: Scratch, a: int, b: int) -> Report:
        errors, is_greedy = [0.0], not len(job.shares)
        for state in range(a, b):
            rows = state * model.n_actions + np.arange(model.n_actions)
            rows = rows[model.allowed[rows]]
            if not is_greedy and job.rise < np.inf:
                rows = rows[job.shares[rows] > 0]
            errors += [evaluate(model, field, job, row) for row in rows.tolist()]
            shares = np.ones(len(rows)) if is_greedy else job.shares[rows]
            if not shares.any():
                job.values[state] = 0
            elif is_greedy:
                best = rows[job.q[rows].argmax()]
                job.values[state], job.actions[state] = job.q[best], best % model.n_actions
            else:
                job.values[state] = np.average(job.q[rows], weights=shares)
        return max(errors), max(errors), len(errors) - 1

    return Kernel(sweep, no_summary, exits.all_or_nothing, leaves=True)


KERNELS = {Ball: _kernel}
