"""The inner problems in mpmath, for rows that CVXPY cannot solve.

Inputs count as the exact numbers that their floats hold. A value is rounded to a float once, after
a duality gap has shown it to be right to 1e-20 of the range of v.
"""

from numpy.typing import ArrayLike

from drqi.core.arrays import Floats, Matrix
from drqi.core.balls import Ball
from drqi.core.extremum import Extremum, extremum
from drqi.core.problem import Inner, Sets
from drqi.reference import nature


def worst_case(p: Matrix, v: ArrayLike, ball: Ball) -> Extremum:
    """Like `drqi.worst_case`, at any radius and for probabilities of any size.

    >>> import drqi
    >>> round(worst_case([1e-300, 1], [0, 1], drqi.ChiSquare(2.5e299)).value, 12)
    0.5
    """
    return extremum(inner, p, v, ball)


def inner(sets: Sets, v: Floats) -> Inner:
    """The counterpart of a back end's `inner`."""
    return nature.inner(sets, v, accuracy=0)
