"""The curve that the KL and likelihood searches follow, and the error claimed at each point."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from tests.fast.test_choice import VALUES, smoothed

import drqi
from drqi.fast import backend
from drqi.fast.balls import kl, likelihood, panels, tilting
from drqi.fast.layout import Field, Scratch

Z = np.array([0, 0.15, 0.6, 1])
LISTED = np.array([0.05, 0.5, 0.3, 0.15])
BALLS = ["kl", "likelihood"]


@numba.njit
def measure(is_kl, *arguments):
    return kl._measure(*arguments) if is_kl else likelihood._measure(*arguments)


@numba.njit
def estimate(*arguments):
    return tilting._estimate(*arguments)


@numba.njit
def next_tilt(*arguments):
    return tilting._next_tilt(*arguments)


class Curve:
    """One row, whose centre has `share` of its mass in a uniform part."""

    def __init__(self, name, share=0.0):
        self.name, self.share, self.q = name, share, (1 - share) * LISTED + share / 4

    def exact(self, tilt):
        """The divergence and the expectation, from their definitions."""
        p = self.q * (np.exp(-tilt * Z) if self.name == "kl" else 1 / (1 + tilt * Z))
        p /= p.sum()
        pair = (p, self.q) if self.name == "kl" else (self.q, p)
        return special.rel_entr(*pair).sum(), p @ Z

    def slope(self, tilt, step=1e-4):
        return (self.exact(tilt * np.exp(step))[0] - self.exact(tilt / np.exp(step))[0]) / 2 / step

    def at(self, tilt, radius):
        weights, each = (1 - self.share) * LISTED, self.share / 4
        unit = tilting.Scaled(weights, Z, each, radius, self.q @ Z, 0.0, self.q[0], 1e-15)
        field = Field(Z, 0.0, 1.0, Z.mean(), np.zeros(1, int), panels.scaled(Z), 1)
        memo = np.empty(panels.memo_shape(smoothed("kl").sets))
        scratch = Scratch(Z, Z, Z, memo, np.zeros(len(memo), int))
        return unit, measure(self.name == "kl", unit, tilt, field, scratch)


@pytest.mark.parametrize("name", BALLS)
@pytest.mark.parametrize("share", [0, 0.4])
def test_each_point_is_as_defined(name, share):
    curve = Curve(name, share)
    for tilt in (0.05, 0.8, 1.0, 1.01, 7.0, 30.0):
        point = curve.at(tilt, 0.1)[1]
        assert (point.divergence, point.primal) == pytest.approx(curve.exact(tilt), rel=1e-10)
        assert point.slope == pytest.approx(curve.slope(tilt), rel=1e-6)
        assert abs(1 + np.log(curve.slope(1.01 * tilt) / point.slope) / 0.01) <= point.bend


def check_estimates(estimate, curve, best):
    radius, exact = curve.exact(best)
    for ratio in (0.1, 0.5, 0.9, 0.985, 0.999, 1.001, 1.015, 1.1, 2, 5):
        unit, point = curve.at(ratio * best, radius)
        miss = radius - point.divergence
        value, error = estimate(unit, point, ratio * best, miss, miss / point.slope)
        assert abs(value - exact) <= error + 1e-14
        assert error <= (1e-8 if abs(ratio - 1) < 0.002 else 1 if ratio > 1 else np.inf)
        if ratio >= 2:  # Mixing with the centre gives a member of the ball, and so an upper end.
            kept = radius / point.divergence
            assert error == pytest.approx((1 - kept) * (unit.mean - point.primal))


@pytest.mark.parametrize("name", BALLS)
@pytest.mark.parametrize("best", [0.05, 1.5, 6.0])
def test_the_claimed_error_holds_wherever_the_search_stops(name, best):
    check_estimates(estimate, Curve(name), best)


def test_an_estimate_that_claims_a_hundredth_of_its_error_is_rejected():
    with pytest.raises(AssertionError):
        check_estimates(lambda *given: np.multiply(estimate(*given), [1, 0.01]), Curve("kl"), 1.5)


@pytest.mark.parametrize("power", [0.7, 2])
@pytest.mark.parametrize("ratio", [0.3, 0.97, 1.04, 1.5])
def test_one_step_solves_a_power_law(power, ratio):
    divergence = ratio**power
    point = tilting.Point(divergence, power * divergence, 0.0, 0.0, 1.0, 1.0, 1.0)
    miss = 1 - divergence
    tilt, stride = next_tilt(point, ratio, miss, miss / point.slope, 2.0)
    assert tilt == pytest.approx(1, abs=4 * (ratio - 1) ** 4 if abs(ratio - 1) < 0.1 else 1e-14)
    assert stride == 2


@pytest.mark.parametrize(("divergence", "slope"), [(0.0, 0.1), (0.1, 0.0), (0.1, 1e-9)])
def test_where_the_slope_says_nothing_the_stride_doubles(divergence, slope):
    point = tilting.Point(divergence, slope, 0.0, 0.0, 1.0, 1.0, 1.0)
    assert next_tilt(point, 1.0, 0.001, 1e6, 2.0) == pytest.approx((np.exp(2), 4))


@pytest.mark.parametrize("name", BALLS)
@pytest.mark.parametrize("radius", [0.05, 1.2, 2.5])
def test_a_uniform_part_is_divided_by_the_sum_too(name, radius):
    problem, values = smoothed(name), np.where(VALUES < 1, -2.0, VALUES)
    sets = replace(problem.sets, radius=np.full(8, radius))
    dense = sets.table.matrix().toarray() + sets.uniform[:, None]
    ball = drqi.KL(radius) if name == "kl" else drqi.Likelihood(radius)
    expected = problem.pair_rewards + 0.9 * drqi.worst_case(dense, values, ball).value
    table = replace(sets.table, weights=3 * sets.table.weights)
    tripled = replace(problem, sets=replace(sets, table=table, uniform=3 * sets.uniform))
    assert_allclose(backend.bellman(tripled, values).ravel(), expected, rtol=0, atol=1e-12)


def test_kl_moves_most_mass_to_an_outcome_of_probability_1e_minus_300():
    radius = 650
    moved = optimize.brentq(
        lambda x: special.rel_entr([x, 1 - x], [1e-300, 1]).sum() - radius, 0.5, 1, xtol=1e-15
    )
    found = drqi.worst_case([1e-300, 1], [0, 1], drqi.KL(radius))
    assert found.value == pytest.approx(1 - moved, abs=1e-12)


def test_with_constant_values_the_radius_has_no_price():
    assert drqi.worst_case([[0.3, 0.7, 0]], [2, 2, 5], drqi.KL(0.1)).dual == [0]
