"""The enclosures hold the right answer, are narrow, and cannot be led astray by a wrong guess."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given, strategies as st
from tests import tolerances
from tests.testing.correct import tv_sorting

from drqi import InputError
from drqi.core.balls import BALLS, Ball
from drqi.reference import precise
from drqi.testing import CheckUndecided, check_worst_case, strategies, vectors
from drqi.testing.exact import enclosure, rational
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Candidate, Case
from drqi.testing.exact.enclosure import enclose, is_outside, verify
from drqi.testing.inputs import designed
from drqi.testing.levels import inner


def case_of(ball, *row):
    return designed.case_of(EXACT_BALLS[ball], *row)


@pytest.mark.parametrize(
    ("ball", "p", "v", "radius", "answer"),
    [
        ("tv", (0.4, 0.3, 0.1, 0.2), (1, 2, 5, 4), 0.5, 1.1),
        ("tv", (0, 1), (0, 1), 0.2, 0.8),
        ("tv", (0.5, 0.5), (-1, -2), 0.2, -1.7),
        ("kl", (0.5, 0.5), (1, 0), 0.7, 0),
        ("kl", (0.5, 0.5), (1, 0), 0.2 * np.log(0.4) + 0.8 * np.log(1.6), 0.2),
        ("chi2", (0.5, 0.5), (1, 0), 0.36, 0.2),
        ("likelihood", (1, 0), (1, 0), np.log(2), 0.5),
        ("weighted-tv", (0.5, 0.5), (1, 0), 0.25, 0.3),
        ("l2", (0.5, 0.5), (1, 0), 0.08**0.5, 0.3),
        ("linf", (0.5, 0.5, 0, 0), (3, 2, 1, 0), 0.25, 1.5),
        ("cvar", (0.25, 0.25, 0.5, 0), (0, 4, 8, -1), 0.25, 4),
        ("contamination", (0.5, 0.5, 0), (2, 4, -1), 0.25, 2),
    ],
)
def test_known_answers(ball, p, v, radius, answer):
    assert enclose(case_of(ball, p, v, radius)) == pytest.approx((answer, answer), abs=1e-14)


@pytest.mark.parametrize("name", EXACT_BALLS)
@given(data=st.data())
def test_the_enclosure_is_narrow_and_holds_the_answer_of_mpmath(name, data):
    p, v = data.draw(strategies.rows(max_states=8))
    ball = data.draw(strategies.balls(p, name))
    case = Case(EXACT_BALLS[name], p[None], v, ball.radius[None], getattr(ball, "metric", None))
    if name == "interval":
        case = case.but(lower=ball.lower.toarray(), upper=ball.upper.toarray())
    if name == "weighted-tv":
        case = case.but(weights=ball.weights.toarray()[0])
    low, high = enclose(case)
    rounding = tolerances.allowance(1e-15, v)
    assert low - rounding <= precise.worst_case(p, v, ball).value <= high + rounding
    assert 0 <= high - low <= tolerances.MPMATH * np.ptp(v)


@pytest.mark.parametrize(
    "ball", ["tv", "wasserstein", "kl", "chi2", "likelihood", "l2", "weighted-tv"]
)
@pytest.mark.parametrize("nominal", [False, True])
def test_a_wrong_guess_only_widens_the_enclosure(ball, nominal):
    random, metric = np.random.default_rng(0), 0 if ball == "wasserstein" else None
    row = case_of(ball, (0, 0.3, 0.2, 0.5), (-4, 1, 7, 2), 0.15, metric).but(nominal=nominal)
    low, high = enclose(row)
    for _ in range(40):
        ends = () if metric is None else (random.integers(4, size=3),)
        weights = random.normal(0.2, 0.5, 4)
        wide = verify(row, Candidate(weights, random.normal(0.5, 1), ends))
        assert wide[0] <= high
        assert wide[1] >= low
        assert wide[1] - wide[0] > high - low


@pytest.mark.parametrize("x", [1e-300, 0.1, 1, 1 + 2**-52, 3, 700])
def test_irrational_bounds(x):
    with mpmath.workdps(400):
        for bounds, truth in [
            (rational.log(Fraction(x)), mpmath.log(x)),
            (rational.exp(Fraction(-x)), mpmath.exp(-x)),
            (rational.exp(Fraction(-2 * x)), mpmath.exp(-2 * x)),
            ((Fraction(0), rational.sqrt_above(Fraction(x))), mpmath.sqrt(x)),
        ]:
            low, high = (mpmath.mpf(end.numerator) / end.denominator for end in bounds)
            assert low <= truth <= high


def test_floats_are_rounded_outward():
    for number in (Fraction(1, 3), Fraction(1, 10)):
        low, high = rational.outward(number, number)
        assert low < number < high == np.nextafter(low, 1)


@pytest.mark.parametrize(
    ("ball", "radius", "metric"),
    [
        ("tv", 0.3, None),
        ("wasserstein", 0.6, 2),
        ("kl", 0.2 * np.log(0.4) + 0.8 * np.log(1.6), None),
        ("chi2", 0.36, None),
        ("likelihood", -np.log(0.8), None),
        ("interval", 0.3, None),
        ("weighted-tv", 0.375, None),
        ("l2", 0.18**0.5, None),
        ("linf", 0.3, None),
        ("cvar", 0.375, None),
        ("contamination", 0.6, None),
    ],
)
def test_membership_is_decided_at_the_edge(ball, radius, metric):
    row = case_of(ball, (0.5, 0.5), (0, 0), radius, metric)
    assert not is_outside(row, np.array([0.2 - 5e-7, 0.8 + 5e-7]), 1e-6)
    assert is_outside(row, np.array([0.2 - 5e-6, 0.8 + 5e-6]), 1e-6)


def test_an_enclosure_that_is_too_wide_gives_no_verdict(monkeypatch):
    def poor(row):
        return verify(row, enclosure.guess(row)._replace(dual=0.0))

    monkeypatch.setattr(inner, "enclose", poor)
    case = {"p": [0.5, 0.5], "v": [1, 0], "radius": 0.2}
    with pytest.raises(CheckUndecided, match=r"inconclusive.*1 could not be decided"):
        check_worst_case(tv_sorting, "tv", inputs=[case])


def test_a_ball_that_only_the_library_has_is_refused_and_breaks_nothing(monkeypatch):
    before = [name for name, _, _ in vectors.cases()]
    monkeypatch.setitem(BALLS, "hellinger", Ball)
    with pytest.raises(InputError, match=r"ball must be one of 'tv', .*, not 'hellinger'"):
        check_worst_case(tv_sorting, "hellinger")
    assert [name for name, _, _ in vectors.cases()] == before
