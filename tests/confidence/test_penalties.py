"""Each penalty at numbers for which its formula can be worked out on paper."""

import math

import numpy as np
import pytest

from drqi.confidence import linear, penalties

DRAWS = np.array([0.0, 1, 400, 1e6])
ROWS, STEPS, SPREAD = 1000, 5, 10


def test_hoeffding():
    assert penalties.hoeffding_sweeps(ROWS, STEPS) == 35  # 5 log 1000 is 34.5.
    assert penalties.hoeffding_sweeps(1, STEPS) == 1
    assert penalties.hoeffding_level(3, 4, 6, 60 * math.exp(-7)) == pytest.approx(21)
    assert penalties.hoeffding(DRAWS, 4, SPREAD) == pytest.approx([20, 20, 1, 0.02])
    events = 2**5 * 8 * 5 * 6 * 10 * 11
    assert penalties.uniform_level(3, 4, 6, 10, events * math.exp(-20)) == pytest.approx(40)


@pytest.mark.parametrize(
    ("penalty", "constant", "expected"),
    [
        (penalties.bernstein, 0.5, np.array([10, 10, 0.2, 0.002]) + 0.01),
        (penalties.bernstein, 0.005, np.array([10, 0.8, 0.01, 0.0002]) + 0.01),
        (penalties.episodic_bernstein, 0.5, [10, 10, 0.2, 0.00204]),
        (penalties.episodic_bernstein, 0.005, [10, 0.6, 0.011, 0.0002004]),
    ],
)
def test_bernstein(penalty, constant, expected):
    delta = ROWS * STEPS * math.exp(-8)
    found = penalty(np.ones(4), DRAWS, constant, ROWS, STEPS, SPREAD, delta)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("constant", "widths"), [(1, [10, 10, 5, 0.1]), (0.01, [10, 1, 0.05, 0.001])]
)
def test_kl(constant, widths):
    sigma, states = 0.5, 7
    delta = ROWS * states * math.exp(-25)
    episodic = penalties.episodic_kl(DRAWS, constant, sigma, states, ROWS, SPREAD, delta)
    assert episodic == pytest.approx(widths)
    delta = 3 * ROWS**3 * states * STEPS * math.exp(-25)
    discounted = penalties.kl(DRAWS, constant, sigma, states, ROWS, STEPS, SPREAD, delta)
    assert discounted == pytest.approx(np.minimum(np.add(widths, 0.08), 10) + 0.008)


def test_the_radius_of_a_linear_start():
    level = 50**3 * 50 * 51 * math.exp(-25)
    assert linear.start_radius(50, 3, level) == pytest.approx(0.52)


@pytest.mark.parametrize(("states", "rows"), [(3, 2), (700, 10**6)])
def test_the_level_for_states_that_the_log_revealed(states, rows):
    listed = 2 * ((states + 2) * np.log(2) + np.log(8 * 11 * 42 * rows * (rows + 1) / 0.05))
    expected = 4 * (listed + 2 * (states + 1) * np.log(max(rows, 3)))
    assert penalties.unlisted_level(states, 10, 42, rows, 0.05) == pytest.approx(expected)


@pytest.mark.parametrize("steps", [1, 2.5, 30])
@pytest.mark.parametrize(("share", "covers"), [(1, True), (0.7, False)])
def test_the_penalties_that_q_learning_has_paid_cover_azumas_width(steps, share, covers):
    # One event and half of a delta near 1: the least logarithm that can occur.
    n = np.arange(1.0, 201)
    paid = share * penalties.q_learning(n, np.ones(len(n)), steps, SPREAD, 0.5)
    weights, margins = np.zeros(len(n)), []
    for at, rate in enumerate((steps + 1) / (steps + n)):
        weights *= 1 - rate
        weights[at] = rate
        chance = 0.5 / (n[at] * (n[at] + 1))
        margins.append(
            weights @ paid - SPREAD * math.sqrt(-(weights @ weights) * math.log(chance) / 2)
        )
    assert (min(margins) >= 0) == covers
