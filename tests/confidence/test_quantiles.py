"""Clopper-Pearson limits against binomial sums in high precision."""

import mpmath
import numpy as np
import pytest
from scipy import special

from drqi.confidence.radii import clopper_pearson


def at_most(count, n, p):
    p = mpmath.mpf(float(p))
    return mpmath.fsum(mpmath.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(count + 1))


@pytest.mark.parametrize("count", [1, 999, 1000])
@pytest.mark.parametrize("n", [2 * 10**8, 10**9 + 999])
def test_each_side_misses_as_often_as_allowed(count, n):
    lower, upper = clopper_pearson(count, n, 1e-3)
    with mpmath.workdps(40):
        for mass in (1 - at_most(count - 1, n, lower), at_most(count, n, upper)):
            assert 0.99e-3 <= mass <= 1.000001e-3


def test_the_forward_function_confirms_every_limit():
    rng = np.random.default_rng(0)
    n = np.floor(10 ** rng.uniform(0.5, 11, (50, 100)))
    count, tail = np.floor(n ** rng.random(n.shape)), 10 ** rng.uniform(-30, -1, 100)
    count = np.where(rng.random(n.shape) < 0.5, count, n - count)
    lower, upper = clopper_pearson(count, n, tail)
    assert (special.betainc(count, n - count + 1, lower) <= tail).all()
    assert (special.betaincc(count + 1, n - count, upper) <= tail).all()


@pytest.mark.parametrize("guess", [np.nan, 0, 0.5, 1])
def test_a_useless_inverse_does_no_harm(guess, monkeypatch):
    for name in ("betaincinv", "betainccinv"):
        monkeypatch.setattr(special, name, lambda a, b, tail: np.full(len(a), float(guess)))
    lower, upper = clopper_pearson([10, 0], 10, 0.01)
    assert (lower[0], upper[1]) == pytest.approx((0.01**0.1, 1 - 0.01**0.1), rel=1e-12)
