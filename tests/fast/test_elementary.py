"""The kernels' own exp and log against mpmath."""

import math

import mpmath
import numba
import numpy as np
import pytest

from drqi.fast.balls import elementary

ULPS = 4
SPREAD = np.random.default_rng(0).uniform(-1, 1, 300)
# Halfway between multiples of log 2, the polynomial is at the ends of its range.
EXPONENTS = [0.0, 1e-300, *(700 * SPREAD**2), *(10 ** (9 * SPREAD - 9)), 0.3465, 0.3466, 799.0]
POSITIVES = [1.0, 0.70711, 1.41421, *(10 ** (300 * SPREAD)), *(1 + 0.4 * SPREAD), 1 + 1e-15]


@numba.njit
def decay(t):
    return elementary.decay(t)


@numba.njit
def logarithm(x):
    return elementary.logarithm(x)


def check(function, exact, points):
    with mpmath.workdps(40):
        expected = np.array([float(exact(mpmath.mpf(x))) for x in points])
    found = np.array([function(x) for x in points])
    assert (np.abs(found - expected) <= ULPS * np.spacing(np.abs(expected))).all()


def test_the_exponential():
    check(lambda t: decay(t)[0], lambda t: elementary.BOOST * mpmath.exp(-t), EXPONENTS)
    check(lambda t: decay(t)[1], lambda t: mpmath.expm1(-t), EXPONENTS)


@pytest.mark.parametrize("t", [800.0, 1e300, math.inf])
def test_a_vanishing_exponential_is_zero_and_not_a_least_float(t):
    assert decay(t) == (0, -1)


def test_the_logarithm():
    check(logarithm, mpmath.log, POSITIVES)


def test_a_formula_that_cancels_is_rejected():
    with pytest.raises(AssertionError):
        check(lambda t: math.exp(-t) - 1, lambda t: mpmath.expm1(-t), EXPONENTS)
