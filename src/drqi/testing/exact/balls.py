"""All that the oracle knows of each ball, as one record in `EXACT_BALLS`.

None of it comes from the library's solvers, since a shared mistake would pass every check. With
u = v - min v over the reachable states, q the centre and r the radius, weak duality gives

    tv           E_q min(u, x) - r x                       for x >= 0
    kl           -x log E_q exp(-u / x) - r x              for x > 0
    chi2         x - sqrt((1 + r) E_q (x - u)_+^2)         for any x
    likelihood   exp(E_q log(u + x) - r) - x               for x > 0
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.optimize import brentq

from drqi.core.arrays import Floats, Ints
from drqi.core.balls import KL, TV, Ball, ChiSquare, Interval, Likelihood, Wasserstein
from drqi.testing.exact import rational
from drqi.testing.exact.rational import GRID, ZERO, Bounds, dot

_LN_RANGE = 40.0  # Beyond e^40 or e^-40, a dual variable no longer changes a float64 answer.


class Candidate(NamedTuple):
    """`ends` lie on either side of the ball's edge: distributions, or a target for each source."""

    distribution: Floats
    dual: float
    ends: tuple[Any, ...] = ()


class ExactDivergence(NamedTuple):
    """The arithmetic of the ball D(P, q) <= radius, where D has one term for each state.

    guess: the optimum in floating point, for values w that span [0, 1] on the reachable states. It
        is not trusted: it is verified, and a poor one only widens the result.
    dual: from (q, u, r, x), a proved lower bound on the least mean of u.
    term: bounds on one term, or None where it is infinite. It is convex in P's entry.
    rough_terms: all the terms, in floating point.
    """

    guess: Callable[[Floats, Floats, float], Candidate]
    dual: Callable[[list[Fraction], list[Fraction], Fraction, Fraction], Fraction]
    term: Callable[[Fraction, Fraction], Bounds | None]
    rough_terms: Callable[[Floats, Floats], Floats]

    def bounds(self, other: Sequence[Fraction], centre: Sequence[Fraction]) -> Bounds | None:
        """Bounds on D(other, centre), or None where it is infinite."""
        low = high = ZERO
        for x, y in zip(other, centre, strict=True):
            term = (ZERO, ZERO) if x == y else self.term(x, y)
            if term is None:
                return None
            low, high = low + term[0], high + term[1]
        return low, high


class ExactBall(NamedTuple):
    """A ball as the oracle sees it.

    drawn_as: the class that `strategies.balls` builds.
    divergence: None for a ball that has a lower and an upper bound in place of a radius.
    mistakes: the names of the known mistakes that code for it may make.
    options: those options of a check that only some balls take.
    mirror: the ball whose divergence has its arguments exchanged.
    """

    drawn_as: type[Ball]
    leaves_support: bool
    divergence: ExactDivergence | None
    mistakes: tuple[str, ...]
    options: tuple[str, ...] = ()
    mirror: str = ""


def pour(room: Floats, order: Ints, mass: float) -> Floats:
    """How much of `mass` each entry takes when they are filled in `order`."""
    taken = np.zeros(len(room))
    taken[order] = np.clip(mass - (np.cumsum(room[order]) - room[order]), 0, room[order])
    return taken


def _edge(divergence: Callable[[float], float], radius: float) -> float:
    """The tilt at which an increasing divergence reaches the radius."""

    def excess(ln_tilt: float) -> float:
        return divergence(float(np.exp(ln_tilt))) - radius

    if radius == 0 or excess(-_LN_RANGE) >= 0:
        return float(np.exp(-_LN_RANGE))
    if excess(_LN_RANGE) <= 0:
        return float(np.exp(_LN_RANGE))
    return float(np.exp(brentq(excess, -_LN_RANGE, _LN_RANGE, xtol=1e-15, disp=False)))


def _ln_mean_exp(q: Floats, exponents: Floats) -> float:
    below_one = q @ np.expm1(exponents)
    return float(np.log1p(below_one) if below_one > -0.5 else np.log(q @ np.exp(exponents)))


def _unit(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum())


def _tv_guess(q: Floats, w: Floats, radius: float) -> Candidate:
    order = np.argsort(-w)
    taken = pour(q, order, radius)
    moved = q - taken
    threshold = w[moved > 0].max(initial=0)
    moved[w.argmin()] += taken.sum()
    return Candidate(moved, float(threshold))


def _tv_dual(q: list[Fraction], u: list[Fraction], radius: Fraction, x: Fraction) -> Fraction:
    return dot(q, (min(value, x) for value in u)) - radius * x


def _tv_term(x: Fraction, y: Fraction) -> Bounds:
    half = abs(x - y) / 2
    return half, half


def _kl_guess(q: Floats, w: Floats, radius: float) -> Candidate:
    def tilted(tilt: float) -> Floats:
        return _unit(q * np.exp(-tilt * w))

    tilt = _edge(lambda t: float(-t * tilted(t) @ w) - _ln_mean_exp(q, -t * w), radius)
    return Candidate(tilted(tilt), 1 / tilt)


def _kl_dual(q: list[Fraction], u: list[Fraction], radius: Fraction, x: Fraction) -> Fraction:
    return -x * (rational.log(dot(q, (rational.exp(-value / x)[1] for value in u)))[1] + radius)


def _kl_term(x: Fraction, y: Fraction) -> Bounds | None:
    if not x or not y:
        return (y, y) if y else None
    low, high = rational.log(x / y)
    return x * (low - 1) + y, x * (high - 1) + y


def _chi2_guess(q: Floats, w: Floats, radius: float) -> Candidate:
    def tilted(tilt: float) -> Floats:
        return _unit(q * np.maximum(1 - tilt * w, 0))

    divisor = np.where(q > 0, q, 1)
    tilt = _edge(lambda t: float(((tilted(t) - q) ** 2 / divisor).sum()), radius)
    # Next to a tiny probability, one ulp of the tilt moves the divergence a long way.
    return Candidate(
        tilted(tilt), 1 / tilt, (tilted(tilt * (1 - 1e-13)), tilted(tilt * (1 + 1e-13)))
    )


def _chi2_dual(q: list[Fraction], u: list[Fraction], radius: Fraction, x: Fraction) -> Fraction:
    moment = dot(q, (max(1 - value / x, ZERO) ** 2 for value in u))
    return x * (1 - rational.sqrt_above((1 + radius) * moment))


def _chi2_term(x: Fraction, y: Fraction) -> Bounds | None:
    if not y:
        return None
    # A common denominator keeps the sum of many terms short.
    steps = math.floor((x - y) ** 2 / y * GRID)
    return Fraction(steps, GRID), Fraction(steps + 1, GRID)


def _likelihood_guess(q: Floats, w: Floats, radius: float) -> Candidate:
    def divergence(tilt: float) -> float:
        ln_ratios = np.log1p(tilt * w)
        return float(q @ ln_ratios) + _ln_mean_exp(q, -ln_ratios)

    tilt = _edge(divergence, radius)
    # What tilting leaves of the radius buys mass for the least state.
    unspent = max(radius - divergence(tilt), 0)
    moved = np.maximum(_unit(q / (1 + tilt * w)) * np.exp(-unspent), 1e-300 * (q > 0))
    moved[w.argmin()] -= np.expm1(-unspent)
    return Candidate(moved, 1 / tilt)


def _likelihood_dual(
    q: list[Fraction], u: list[Fraction], radius: Fraction, x: Fraction
) -> Fraction:
    return x * (
        rational.exp(dot(q, (rational.log(1 + value / x)[0] for value in u)) - radius)[0] - 1
    )


_TOTAL_VARIATION = ExactDivergence(_tv_guess, _tv_dual, _tv_term, lambda p, q: np.abs(p - q) / 2)

_ANY = ("clipped-values", "clipped-result", "nominal", "extreme", "opposite")
_RADIUS = (*_ANY, "fallback", "doubled", "squared", "rooted")
_OPEN = ("kept-on-support", "leaves-support")
_TRANSPORT = (*_RADIUS, *_OPEN, "l1", "lipschitz", "one-donor", "zero-state")
_LOGARITHMIC = (*_RADIUS, "halved", "reversed", "bits", "pinsker")

EXACT_BALLS = {
    "tv": ExactBall(
        TV, leaves_support=True, divergence=_TOTAL_VARIATION, mistakes=_TRANSPORT, options=("norm",)
    ),
    "wasserstein": ExactBall(
        Wasserstein,
        leaves_support=True,
        divergence=_TOTAL_VARIATION,  # Without a metric, every move costs 1.
        mistakes=(*_TRANSPORT, "no-metric", "squared-metric"),
        options=("metric",),
    ),
    "kl": ExactBall(
        KL,
        leaves_support=False,
        divergence=ExactDivergence(_kl_guess, _kl_dual, _kl_term, special.kl_div),
        mistakes=(*_LOGARITHMIC, "reversed-on-support", "unreachable-extreme"),
        mirror="likelihood",
    ),
    "chi2": ExactBall(
        ChiSquare,
        leaves_support=False,
        divergence=ExactDivergence(
            _chi2_guess, _chi2_dual, _chi2_term, lambda p, q: np.where(p == q, 0, (p - q) ** 2 / q)
        ),
        mistakes=(*_RADIUS, "halved", "variance", "unreachable-extreme"),
    ),
    "likelihood": ExactBall(
        Likelihood,
        leaves_support=True,
        divergence=ExactDivergence(
            _likelihood_guess,
            _likelihood_dual,
            lambda p, q: _kl_term(q, p),
            lambda p, q: special.kl_div(q, p),
        ),
        mistakes=(*_LOGARITHMIC, *_OPEN),
        mirror="kl",
    ),
    "interval": ExactBall(
        Interval,
        leaves_support=True,
        divergence=None,
        mistakes=(*_ANY, *_OPEN, "no-lower", "no-upper"),
    ),
}


def has_box(ball: str) -> bool:
    """Whether the ball is given by lower and upper bounds, and not by a radius."""
    return EXACT_BALLS[ball].divergence is None
