"""What the balls' `exit_distance` functions are made of. See `drqi.fast.layout.Kernel`."""

import numpy as np

from drqi.core.arrays import Bools, Floats, reduce_rows
from drqi.core.problem import Sets

# A radius of 1/3 is meant to remove a probability of 1/3, however the two were rounded.
ROUNDED_RADIUS = 4 * float(np.finfo(np.float64).eps)


def total(sets: Sets, amounts: Floats | Bools) -> Floats:
    return reduce_rows(np.add, sets.table.indptr, amounts.astype(np.float64))


def greatest(sets: Sets, amounts: Floats) -> Floats:
    return reduce_rows(np.maximum, sets.table.indptr, amounts)


def mass(sets: Sets, barred: Bools) -> Floats:
    return np.where(total(sets, ~barred) > 0, total(sets, sets.table.weights * barred), np.nan)


def odds(sets: Sets, barred: Bools) -> Floats:
    kept = total(sets, sets.table.weights * ~barred)
    return np.where(kept > 0, mass(sets, barred) / kept, np.nan)


def all_or_nothing(sets: Sets, barred: Bools) -> Floats:
    moved = mass(sets, barred)
    return np.where(moved > 0, np.inf, moved)
