"""Models whose probabilities are given as intervals."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from drqi.core import arrays
from drqi.core.arrays import Floats, Ints
from drqi.core.balls import Interval
from drqi.core.errors import InputError


def fitted(
    rows: Ints, lower: Floats, upper: Floats, name_row: Callable[[int], str]
) -> tuple[Floats, Floats, Floats]:
    """The bounds of each outcome, and a distribution between them, for outcomes in any order.

    A row whose bounds miss a sum of 1 by rounding becomes the one distribution that is nearest.
    """
    upper = np.minimum(upper, np.maximum(lower, 1))
    least, most, sizes = np.bincount(rows, lower), np.bincount(rows, upper), np.bincount(rows)
    slack = arrays.sum_tolerance(np.append(0, sizes.cumsum()))
    empty = (sizes > 0) & ((least > 1 + slack) | (most < 1 - slack))
    if empty.any():
        row = int(empty.argmax())
        raise InputError(
            f"no distribution fits {name_row(row)}: its lower bounds sum to {least[row]:.9g}, and "
            f"its upper bounds to {most[row]:.9g}"
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        only = np.where(least[rows] >= 1, lower / least[rows], upper / most[rows])
        between = lower + ((1 - least) / (most - least))[rows] * (upper - lower)
    is_tight = ((least >= 1) | (most <= 1))[rows]
    return (
        np.where(is_tight, only, lower),
        np.where(is_tight, only, between),
        np.where(is_tight, only, upper),
    )


def ball_of(
    rows: Ints, columns: Ints, lower: Floats, upper: Floats, shape: tuple[int, int]
) -> Interval:
    """The bounds of outcomes with the same next state add up."""
    return Interval(
        *(sparse.csr_array((bound, (rows, columns)), shape) for bound in (lower, upper))
    )
