"""What an s-rectangular set needs of its D: a form for CVXPY, its value, and its conjugate.

The conjugate is the least of price D(P, q) - slopes.P over a set that holds the simplex.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from drqi.core.arrays import Floats
from drqi.reference.rows import OutcomeRows


@dataclass(frozen=True)
class Divergence:
    """`expression` and `distance` give D for each row, and `cheapest` the conjugate's P.

    `cheapest` takes a price and a slope for each outcome, and keeps each mass in [0, 1]. Without
    it D is the Euclidean distance, whose P is the centre for slopes no longer than the price.
    A relative entropy is written with kl_div, which adds q - P to each term. That changes no sum
    over a distribution, and makes no term negative.
    """

    expression: Callable[[OutcomeRows, Any], Any]
    distance: Callable[[OutcomeRows, Floats], Floats]
    cheapest: Callable[[OutcomeRows, Floats, Floats], Floats] | None

    def priced(self, rows: OutcomeRows, prices: Floats, gains: Floats, slopes: Floats) -> Floats:
        """For each row, a lower bound on gains.P + price D(P, q), whatever the slopes are."""
        if self.cheapest is None:
            length = np.sqrt(rows.total(slopes**2)) * (1 + rows.rounding)
            p, slopes = rows.centre, slopes * rows.spread(prices / np.maximum(length, prices))
        else:
            p = self.cheapest(rows, rows.spread(prices), slopes)
        conjugate = prices * self.distance(rows, p) - rows.total(slopes * p)
        rounding = rows.rounding * (rows.total(np.abs(slopes) * p) + np.abs(conjugate) + prices)
        return rows.least(gains + slopes) + conjugate - 4 * rounding
