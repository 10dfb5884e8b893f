"""Rational arithmetic, with proved bounds where a result is irrational.

The decimal module rounds division, `ln` and `exp` correctly, so at 40 digits each is off by a
relative 1e-39 at most. `_SLACK` covers the rounding of an argument and of a result.
"""

import math
from collections.abc import Iterable
from decimal import Context
from fractions import Fraction
from typing import TypeAlias

from drqi.core.arrays import Floats

Bounds: TypeAlias = tuple[Fraction, Fraction]

ZERO = Fraction(0)
_DIGITS = Context(prec=40)
_SLACK = Fraction(1, 10**38)
GRID = 2**256
_LEAST_EXPONENT = -800  # e^-800 is below every positive float.


def rationals(numbers: Floats) -> list[Fraction]:
    return [Fraction(number) for number in numbers.tolist()]


def normalised(weights: Floats) -> list[Fraction]:
    parts = rationals(weights)
    whole = total(parts)
    return [part / whole for part in parts]


def total(terms: Iterable[Fraction]) -> Fraction:
    return sum(terms, ZERO)


def dot(weights: Iterable[Fraction], values: Iterable[Fraction]) -> Fraction:
    return total(weight * value for weight, value in zip(weights, values, strict=True))


def log(x: Fraction) -> Bounds:
    middle = Fraction(_DIGITS.ln(_DIGITS.divide(x.numerator, x.denominator)))
    error = math.ceil(1 + abs(middle)) * _SLACK
    return middle - error, middle + error


def exp(x: Fraction) -> Bounds:
    if x < _LEAST_EXPONENT:
        return ZERO, exp(Fraction(_LEAST_EXPONENT))[1]
    middle = Fraction(_DIGITS.exp(_DIGITS.divide(x.numerator, x.denominator)))
    error = math.ceil(1 + abs(x)) * _SLACK * middle
    return middle - error, middle + error


def sqrt_above(x: Fraction) -> Fraction:
    return Fraction(math.isqrt(math.ceil(x * GRID**2)) + 1, GRID)


def outward(low: Fraction, high: Fraction) -> tuple[float, float]:
    """The nearest floats that still enclose [low, high]."""
    below, above = float(low), float(high)
    return (
        below if below <= low else math.nextafter(below, -math.inf),
        above if above >= high else math.nextafter(above, math.inf),
    )
