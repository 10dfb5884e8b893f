"""The arithmetic of each divergence: a guess of the optimum, a dual bound, and one term.

None of it comes from the library's solvers, since a shared mistake would pass every check. With
u = v - min v over the reachable states, q the centre and r the radius, weak duality gives

    tv           E_q min(u, x) - r x                       for x >= 0
    kl           -x log E_q exp(-u / x) - r x              for x > 0
    chi2         x - sqrt((1 + r) E_q (x - u)_+^2)         for any x
    likelihood   exp(E_q log(u + x) - r) - x               for x > 0
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np
from scipy import special
from scipy.optimize import brentq

from drqi.core import balls
from drqi.core.arrays import Floats
from drqi.testing.exact import rational
from drqi.testing.exact.case import Candidate, ExactBall
from drqi.testing.exact.geometries import Divergence, pour
from drqi.testing.exact.rational import GRID, ZERO, Bounds, dot

_LN_RANGE = 40.0  # Beyond e^40 or e^-40, a dual variable no longer changes a float64 answer.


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


TV = Divergence(
    _tv_guess, _tv_dual, lambda r, x, bound: x, _tv_term, lambda p, q: np.abs(p - q) / 2
)
_KL = Divergence(_kl_guess, _kl_dual, lambda r, x, bound: x, _kl_term, special.kl_div)
_CHI2 = Divergence(
    _chi2_guess,
    _chi2_dual,
    lambda r, x, bound: (x - bound) / (2 + 2 * r),
    _chi2_term,
    lambda p, q: np.where(p == q, 0, (p - q) ** 2 / q),
)
_LIKELIHOOD = Divergence(
    _likelihood_guess,
    _likelihood_dual,
    lambda r, x, bound: x + bound,
    lambda p, q: _kl_term(q, p),
    lambda p, q: special.kl_div(q, p),
)

MASS = {0.5: "matches L1, not TV: half the mass is moved", 2: "an L1 radius is read as TV"}
_NATS = {math.log(2): "KL in bits, not nats"}
_HALF = {2.0: "the divergence has a factor 1/2"}
_common = partial(ExactBall, is_common=True)
BALLS = (
    _common("tv", "TV", balls.TV, True, TV, ("norm",), MASS),
    _common("kl", "KL", balls.KL, False, _KL, (), _NATS, mirror="likelihood"),
    _common("chi2", "chi-square", balls.ChiSquare, False, _CHI2, (), _HALF),
    _common(
        "likelihood", "likelihood", balls.Likelihood, True, _LIKELIHOOD, (), _NATS, mirror="kl"
    ),
)
