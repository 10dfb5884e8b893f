"""exp and log as plain arithmetic, which the compiler can vectorise where a library call cannot be.

Both are right to a few roundings.
"""

import numpy as np

from drqi.fast.compiling import helper, lesser

# Exponentials are returned times this, so that they stay precise beside weights of 1e-300.
BOOST = 2.0**200
# Beyond this exponent a term is nothing beside the least positive float.
VANISHING = 800.0

_LOG2_E = 1.4426950408889634
# log 2 in two parts, the first of which times a small whole number is exact.
_LOG_2_HEAD = 0.6931471803691238
_LOG_2_TAIL = 1.9082149292705877e-10
# Adding this leaves a small whole number's biased exponent, times BOOST, in the lowest bits.
_TO_EXPONENT = 2.0**52 + 1023 + 200
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@helper
def decay(t: float) -> tuple[float, float]:
    """BOOST exp(-t), and exp(-t) - 1, for t >= 0."""
    x = -lesser(t, VANISHING)
    k = np.rint(x * _LOG2_E)
    r = x - k * _LOG_2_HEAD - k * _LOG_2_TAIL
    r2 = r * r
    r4 = r2 * r2
    head = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    tail = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    less_one = r + r2 * (head + r4 * (middle + r4 * tail))
    bits = np.int64(np.float64(k + _TO_EXPONENT).view(np.int64) << 52)
    boosted = np.float64(bits.view(np.float64)) if t < VANISHING else 0.0
    power = boosted * (1 / BOOST)
    return boosted + boosted * less_one, (power - 1) + power * less_one


@helper
def logarithm(x: float) -> float:
    """log x, for a positive normal float."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    f = np.int64(bits - (exponent << 52)).view(np.float64) - 1
    s = f / (2 + f)
    s2 = s * s
    s4 = s2 * s2
    s8 = s4 * s4
    head = (2 / 3 + s2 * (2 / 5)) + s4 * (2 / 7 + s2 * (2 / 9))
    middle = (2 / 11 + s2 * (2 / 13)) + s4 * (2 / 15 + s2 * (2 / 17))
    series = s2 * (head + s8 * (middle + s8 * (2 / 19 + s2 * (2 / 21))))
    k = np.float64(np.int32(exponent))
    result: float = k * _LOG_2_HEAD + (f - s * (f - series) + k * _LOG_2_TAIL)
    return result
