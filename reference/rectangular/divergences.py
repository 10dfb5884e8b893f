"""Each divergence D three times: for CVXPY, as a number, and by its conjugate.

The conjugate is the least of price D(P, q) - slopes.P over a set that holds the simplex.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import kl_div

from drqi.core.arrays import Floats
from drqi.core.balls import KL, L2, TV, Ball, ChiSquare, Likelihood
from drqi.reference.balls import programme
from drqi.reference.rows import OutcomeRows


@dataclass(frozen=True)
class Divergence:
    """`expression` and `distance` give D for each row, and `cheapest` the conjugate's P.

    `cheapest` takes a price and a slope for each outcome, and keeps each mass in [0, 1]. Without
    it D is the Euclidean distance, whose P is the centre for slopes no longer than the price.
    """

    expression: Callable[[OutcomeRows, Any], Any]
    distance: Callable[[OutcomeRows, Floats], Floats]
    cheapest: Callable[[OutcomeRows, Floats, Floats], Floats] | None
    is_conic: bool = True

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


def _by_row(rows: OutcomeRows, terms: Any) -> Any:
    return programme.sums(rows.owners, len(rows.sizes)) @ terms


def _tolls(rows: OutcomeRows) -> Floats:
    return np.full(len(rows.centre), 0.5) if rows.weights is None else rows.weights / 2


def _l2_expression(rows: OutcomeRows, p: Any) -> Any:
    """Each row is padded with zeros to the length of the longest."""
    shape = (len(rows.sizes), int(rows.sizes.max()))
    cells = rows.owners * shape[1] + np.arange(len(rows.owners)) - rows.starts[rows.owners]
    padded = programme.sums(cells, shape[0] * shape[1]) @ (p - rows.centre)
    return cp.norm(cp.reshape(padded, shape, order="C"), 2, axis=1)


def _tv_cheapest(rows: OutcomeRows, price: Floats, slopes: Floats) -> Floats:
    return np.where(np.abs(slopes) <= price * _tolls(rows), rows.centre, slopes > 0)


def _likelihood_expression(rows: OutcomeRows, p: Any) -> Any:
    seen, by_row = np.flatnonzero(rows.centre), programme.sums(rows.owners, len(rows.sizes))
    unseen = by_row @ cp.multiply(rows.centre == 0, p)
    return by_row[:, seen] @ cp.kl_div(rows.centre[seen], p[seen]) + unseen


def _likelihood_cheapest(rows: OutcomeRows, price: Floats, slopes: Floats) -> Floats:
    room = price - slopes
    return np.where(room > price * rows.centre, price * rows.centre / room, 1)


# kl_div adds q - P to each term, which changes no sum over a distribution and makes none negative.
DIVERGENCES: dict[type[Ball], Divergence] = {
    TV: Divergence(
        lambda rows, p: _by_row(rows, cp.multiply(_tolls(rows), cp.abs(p - rows.centre))),
        lambda rows, p: rows.total(_tolls(rows) * np.abs(p - rows.centre)),
        _tv_cheapest,
        is_conic=False,
    ),
    L2: Divergence(
        _l2_expression, lambda rows, p: np.sqrt(rows.total((p - rows.centre) ** 2)), None
    ),
    KL: Divergence(
        lambda rows, p: _by_row(rows, cp.kl_div(p, rows.centre)),
        lambda rows, p: rows.total(kl_div(p, rows.centre)),
        lambda rows, price, slopes: np.minimum(rows.centre * np.exp(slopes / price), 1),
    ),
    ChiSquare: Divergence(
        lambda rows, p: _by_row(rows, cp.square((p - rows.centre) / np.sqrt(rows.centre))),
        lambda rows, p: rows.total((p - rows.centre) ** 2 / rows.centre),
        lambda rows, price, slopes: np.clip(rows.centre * (1 + slopes / (2 * price)), 0, 1),
    ),
    Likelihood: Divergence(
        _likelihood_expression,
        lambda rows, p: rows.total(kl_div(rows.centre, p)),
        _likelihood_cheapest,
    ),
}
