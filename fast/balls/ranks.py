"""Sums over all columns up to a threshold, for rows that have a part on every column.

The summary has three lines. At place k they hold the k-th least worth w_k, the sum of w_k - w_j
over j <= k, and the sum of squared distances of those w_j from their mean. The last is in units of
range / SCALE.
"""

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.fast.compiling import helper, kernel

# Distances this large can be squared and weighted by 1e-300 without underflow.
SCALE = 1e100


def cheapest_columns(worth: Floats, count: int) -> Ints:
    """The `count` columns of least worth, in rising order."""
    columns = np.argpartition(worth, min(count, len(worth)) - 1)[:count]
    return columns[np.argsort(worth[columns])]


def ranked(worth: Floats) -> Floats:
    summary = np.zeros((3, len(worth)))
    summary[0] = np.sort(worth)
    _accumulate(summary)
    return summary


@kernel
def _accumulate(summary: Floats) -> None:
    """No term is negative and the sums are compensated, so each is right to a few roundings."""
    width = summary[0, -1] - summary[0, 0]
    gaps = gaps_lost = squares = squares_lost = 0.0
    for k in range(1, summary.shape[1] if width > 0 else 0):
        gaps, gaps_lost = _compensated(gaps, gaps_lost, k * (summary[0, k] - summary[0, k - 1]))
        scaled = gaps / width * SCALE
        squares, squares_lost = _compensated(squares, squares_lost, scaled * scaled / k / (k + 1))
        summary[1, k], summary[2, k] = gaps, squares


@helper
def _compensated(total: float, lost: float, term: float) -> tuple[float, float]:
    corrected = term + lost
    grown = total + corrected
    return grown, corrected - (grown - total)


@helper
def count_up_to(summary: Floats, threshold: float) -> int:
    """How many columns are worth at most `threshold`."""
    count, end = 0, summary.shape[1]
    while count < end:
        middle = (count + end) >> 1
        count, end = (middle + 1, end) if summary[0, middle] <= threshold else (count, middle)
    return count
