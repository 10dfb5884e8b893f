"""Sums over all columns at a tilt that differs from row to row, for centres with a uniform part.

Tilts are grouped in panels. Below a panel's top tilt b, a sum at b (1 - x) is a power series in x
with no negative term. Its coefficients cost one pass over the columns, made when a row first needs
them in a sweep. With x at most 0.222, the terms left out are far below rounding.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.problem import Sets
from drqi.fast.compiling import add, helper, template
from drqi.fast.layout import Field, Scratch

TERMS = 32
_PER_LOG = 4
# Panels cover tilts from 1e-163 to 1e31.
_LOWEST, _HIGHEST = -1504, 288
_BLOCK = 256

# From a column's z and a tilt: its first term, the ratio of its terms, and one more number to sum.
Split: TypeAlias = Callable[[float, float], tuple[float, float, float]]


def scaled(worth: Floats) -> Floats:
    """The columns' worth mapped to [0, 1], then that line's sum, sum of squares and count of 0s."""
    low, high = worth.min(), worth.max()
    z = (worth - low) / ((high - low) or 1)
    return np.append(z, (z.sum(), np.square(z).sum(), np.count_nonzero(z == 0)))[None]


@helper
def roundings(field: Field) -> int:
    """How many roundings can lie between a sum over all columns and its true value."""
    return min(len(field.worth), _BLOCK) + len(field.worth) // _BLOCK + 4 * TERMS


@template
def series(split: Split, tilt: float, field: Field, scratch: Scratch) -> tuple[Floats, float]:
    """The sums of each term, then of the extra number and of the ratio; and x for this tilt."""
    panel = int(np.ceil(_PER_LOG * np.log(tilt)))
    top, sums = np.exp(panel / _PER_LOG), scratch.memo[panel - _LOWEST]
    if scratch.dated[panel - _LOWEST] != field.stamp:
        scratch.dated[panel - _LOWEST] = field.stamp
        for power in range(TERMS + 2):
            sums[power] = 0.0
        terms, ratios = scratch.memo[-1], scratch.memo[-2]
        for start in range(0, len(field.worth), _BLOCK):
            z = field.summary[0, start : min(start + _BLOCK, len(field.worth))]
            extras = all_ratios = 0.0
            for j in range(len(z)):
                terms[j], ratio, extra = split(z[j], top)
                ratios[j], extras, all_ratios = ratio, add(extras, extra), add(all_ratios, ratio)
            sums[TERMS] += extras
            sums[TERMS + 1] += all_ratios
            _add_powers(sums, terms[: len(z)], ratios)
    return sums, (top - tilt) / top


@helper
def _add_powers(sums: Floats, terms: Floats, ratios: Floats) -> None:
    for power in range(TERMS):
        total = 0.0
        for j in range(len(terms)):
            total = add(total, terms[j])
            terms[j] *= ratios[j]
        sums[power] += total


def memo_shape(sets: Sets) -> tuple[int, int]:
    """A row for each panel, and two to work in."""
    return (0, 0) if sets.uniform is None else (_HIGHEST - _LOWEST + 2, _BLOCK)
