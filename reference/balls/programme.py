"""What the primal programmes share: running a solver, and making its answer feasible.

A programme stacks all rows in one CVXPY problem, whose objective is the sum of theirs. The targets
`y` of each row span [0, 1].
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from drqi.core.arrays import Csr, Floats, Ints
from drqi.reference.balls.divergence import Divergence
from drqi.reference.balls.precise_row import PreciseSolver
from drqi.reference.rows import OutcomeRows

HIGHS = {
    "solver": cp.HIGHS,
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}
CLARABEL = {
    "solver": cp.CLARABEL,
    "tol_gap_abs": 1e-11,
    "tol_gap_rel": 1e-11,
    "tol_feas": 1e-11,
    # Accept wherever it stalls: the duality gap of each row decides, not the status.
    "reduced_tol_gap_abs": 1.0,
    "reduced_tol_gap_rel": 1.0,
    "reduced_tol_feas": 1.0,
    "max_threads": 1,
}


@dataclass(frozen=True, eq=False)
class Proposal:
    """A distribution in each row's ball, and a dual point with the lower bound that it proves.

    The minimum lies between `bound` and the expectation under `probabilities`, however badly the
    solver did. Where it gave no answer, they are NaN.
    """

    probabilities: Floats
    dual: Floats
    bound: Floats


@dataclass(frozen=True)
class Solvers:
    """A ball, as the reference sees it.

    precise: None for a ball that has no dual either, so that nothing judges the programme.
    is_conic: the programme is not linear, and so is solved less accurately.
    has_multiplier: the dual is no threshold, and stays put when a constant is added to `y`.
    moves_between_outcomes: there is a variable for each pair of outcomes.
    divergence: for a ball that `is_shareable`.
    """

    primal: Callable[[OutcomeRows, Floats], Proposal]
    precise: PreciseSolver | None
    is_conic: bool = False
    has_multiplier: bool = False
    moves_between_outcomes: bool = False
    divergence: Divergence | None = None

    @property
    def gap(self) -> float:
        """The widest gap that is accepted, as a share of the range of a row's targets."""
        return 2e-9 if self.is_conic else 5e-12


def sums(owners: Ints, n_rows: int) -> Csr:
    """The matrix that adds up the entries of each owner."""
    cells = (owners, np.arange(len(owners)))
    return sparse.csr_array((np.ones(len(owners)), cells), shape=(n_rows, len(owners)))


def row_totals(rows: OutcomeRows, terms: Any) -> Any:
    return sums(rows.owners, len(rows.sizes)) @ terms


def minimise(objective: Any, constraints: list[Any], settings: Mapping[str, Any]) -> None:
    problem = cp.Problem(cp.Minimize(objective), constraints)
    # CVXPY raises ValueError for a status that it does not know, such as HiGHS's UNKNOWN.
    with warnings.catch_warnings(), suppress(cp.SolverError, ValueError):
        warnings.simplefilter("ignore", UserWarning)  # "Inaccurate" is common on right answers.
        problem.solve(**settings)


def optimum(expression: Any) -> Floats:
    return _or_nan(expression.value, expression.size)


def multiplier(constraint: Any) -> Floats:
    return _or_nan(constraint.dual_value, constraint.size)


def distribution(rows: OutcomeRows, expression: Any) -> Floats:
    return rows.normalised(np.maximum(optimum(expression), 0))


def pulled_inside(rows: OutcomeRows, p: Floats, distance: Floats) -> Floats:
    """Move `p` towards the centre until it is in the ball, which is convex."""
    at_most = distance + 2 * rows.rounding * (1 + distance)
    share = rows.spread(np.minimum(rows.radius / at_most, 1))
    return share * p + (1 - share) * rows.centre


def _or_nan(found: Any, size: int) -> Floats:
    return np.full(size, np.nan) if found is None else np.asarray(found, np.float64).reshape(size)
