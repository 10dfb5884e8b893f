"""A user's ball. Its optimum is CVXPY's, to an accuracy that is assumed and not proved."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

import drqi
from drqi.core.arrays import Floats
from drqi.core.balls import Ball
from drqi.core.errors import SolverError
from drqi.testing.exact import rational
from drqi.testing.exact.case import Candidate, Case, Geometry
from drqi.testing.exact.geometries import excesses
from drqi.testing.exact.rational import ZERO, Bounds

ASSUMED_ERROR = 1e-7  # As a share of the range of the values.


@dataclass(frozen=True)
class Constrained(Geometry):
    ball: type[Ball]
    is_proved = False

    def guess(self, row: Case, q: Floats, w: Floats) -> Candidate:
        """The dual is NaN where CVXPY fails."""
        ball = self.ball(row.radius[0], support="nominal" if row.nominal else "simplex")
        try:
            return Candidate(np.asarray(drqi.reference.worst_case(q, w, ball).distribution), 0.0)
        except SolverError:
            return Candidate(q, np.nan)

    def bounds(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
        u = excesses(signed, row.reachable)
        mean = rational.dot(rational.normalised(guess.distribution[row.reachable]), u)
        doubt = Fraction(ASSUMED_ERROR) * max(u)
        return ZERO if np.isnan(guess.dual) else mean - doubt, mean + doubt

    def excludes(self, row: Case, other: Floats, slack: float) -> bool:
        import cvxpy as cp

        q, p = row.p[0][row.reachable], cp.Variable(int(row.reachable.sum()), nonneg=True)
        within = self.ball(row.radius[0]).constraints(p, q / q.sum(), float(row.radius[0]))
        gap = cp.Minimize(cp.norm(p - other[row.reachable], "inf"))
        problem = cp.Problem(gap, [cp.sum(p) == 1, *within])
        try:
            problem.solve(cp.CLARABEL)
        except cp.SolverError:
            return False
        return bool(problem.status == cp.OPTIMAL and problem.value > slack + ASSUMED_ERROR)
