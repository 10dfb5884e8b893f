"""Fast against mpmath, on the rows that break solvers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from tests import tolerances
from tests.generators import METRIC, WEIGHTED, RowCase, each_ball, every_ball

import drqi
from drqi.core.balls import BALLS, Nominal
from drqi.core.problem import Sets
from drqi.core.sparse_rows import SparseRows
from drqi.reference import precise

EVEN, STEPS = [0.1, 0.2, 0.3, 0.4], np.array([0, 0.3, 0.35, 1])
ROWS = {
    "rare minimum": ([1e-300, 0.3, 0.3, 0.4], STEPS),
    "rare maximum": ([0.3, 0.3, 0.4, 1e-300], STEPS),
    "rare all the way down": ([1e-200, 1e-100, 1e-12, 1], STEPS),
    "almost sure minimum": ([1, 1e-12, 1e-17, 1e-30], STEPS),
    "impossible minimum": ([0, 0.5, 0.5, 0], [0, 100, 101, 200]),
    "one outcome": ([0, 0, 1, 0], STEPS),
    "ties": (EVEN, [0, 1, 0, 1]),
    "near ties": (EVEN, [0, 1e-15, 1 - 1e-15, 1]),
    "constant": (EVEN, [-10.0] * 4),
    "range 1e-9": (EVEN, 1e-9 * STEPS),
    "range 1e-9 next to 1": (EVEN, 1 + 1e-9 * STEPS),
    "range 1e9": (EVEN, 1e9 * (STEPS - 0.5)),
    "one outlier": (EVEN, [0, 1, 2, 1e9]),
}
RADII = [0, 1e-14, 1e-6, 0.05, 0.7, 30, 1e6, 1e100, np.inf]
# The radius at which all mass can reach the least v, given the mass that it has.
SATURATION = {
    "tv": lambda mass: 1 - mass,
    "cvar": lambda mass: 1 - mass,
    "kl": lambda mass: -np.log(mass),
    "chi2": lambda mass: 1 / mass - 1,
}


def line_metric(size):
    places = np.sqrt(np.arange(size) / size)
    return np.abs(places[:, None] - places)


def hard_case(name, p, v, radii=RADII):
    p, v = np.array(p) / np.sum(p), np.array(v, dtype=float)
    if name in SATURATION and radii is RADII:
        edge = abs(SATURATION[name](p[v == v[p > 0].min()].sum()))
        radii = [*radii, *(edge * side for side in (0.9, 1 - 1e-9, 1, 1 + 1e-9))]
    metric = line_metric(len(v)) if name in (METRIC, WEIGHTED) else None
    return RowCase(name, np.tile(p, (len(radii), 1)), v, np.array(radii), "simplex", metric)


def assert_precise(found, expected, v):
    allowance = tolerances.allowance(tolerances.MPMATH, v)
    np.testing.assert_allclose(found.value, expected.value, rtol=0, atol=allowance)


def check(worst_case, case):
    assert_precise(worst_case(*case.arguments), precise.worst_case(*case.arguments), case.v)


@pytest.mark.parametrize("name", ["tv", "chi2", "l2"])
def test_rounding_gives_no_mass_to_an_outcome_that_nature_rules_out(name):
    radii = np.linspace(0.2, 0.3, 21)
    found = precise.worst_case(np.tile([0.5, 0.45, 0.05], (21, 1)), [0, 1, 50], BALLS[name](radii))
    assert not found.distribution[:, 2].any()


@every_ball
@pytest.mark.parametrize("row", ROWS)
def test_hard_row(name, row):
    check(drqi.worst_case, hard_case(name, *ROWS[row]))


@each_ball
def test_thousands_of_states(name):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.full(2000, 0.5))
    if name == METRIC:
        p[rng.random(2000) < 0.95] = 0
    radius = 1e-3 if name in ("interval", "linf", METRIC) else 0.3
    check(drqi.worst_case, hard_case(name, p, rng.normal(size=2000), [radius]))


def add_l_sets(kind, width, added, draws, radii):
    """Rows with the same few counts, and `added` on every column."""
    counts = np.zeros((len(radii), width))
    counts[:, [0, 3, width - 1]] = np.array([0.2, 0.5, 0.3]) * draws
    total = draws + added * width
    table = SparseRows.of(sparse.csr_array(counts / total))
    return Sets(
        BALLS.get(kind, Nominal), table, np.array(radii), True, np.full(len(radii), added / total)
    )


@pytest.mark.parametrize("kind", ["tv", "kl", "chi2", "likelihood"])
@pytest.mark.parametrize(("draws", "outlier"), [(0, 1), (10, 1), (1e6, 1e4), (1e12, -1e4)])
def test_add_l_centres(kind, draws, outlier):
    v = np.random.default_rng(1).random(12)
    v[5] = outlier
    sets = add_l_sets(kind, len(v), 3.0, draws, RADII)
    assert_precise(drqi.fast.backend.inner(sets, v), precise.inner(sets, v), v)


@pytest.mark.parametrize(
    ("kind", "width", "radii"), [("kl", 1000, [2.0]), ("chi2", 10_000, [300.0])]
)
def test_wide_add_l_centres(kind, width, radii):
    v = np.random.default_rng(2).random(width)
    v[7] = 50
    sets = add_l_sets(kind, width, 1.0, 1000, radii)
    assert_precise(drqi.fast.backend.inner(sets, v), precise.inner(sets, v), v)


def drops_rare_outcomes(p, v, ball):
    return drqi.worst_case(np.where(p > 1e-100, p, 0), v, ball)


def rounds_small_radii_to_zero(p, v, ball):
    return drqi.worst_case(p, v, type(ball)(np.where(ball.radius > 1e-12, ball.radius, 0)))


def single_precision(p, v, ball):
    right = drqi.worst_case(p, v, ball)
    return replace(right, value=right.value.astype(np.float32))


@pytest.mark.parametrize(
    ("wrong", "row"),
    [
        (drops_rare_outcomes, "rare minimum"),
        (rounds_small_radii_to_zero, "ties"),
        (single_precision, "range 1e9"),
    ],
)
def test_a_wrong_solver_is_rejected(wrong, row):
    with pytest.raises(AssertionError):
        check(wrong, hard_case("chi2", *ROWS[row]))
