"""Each kernel's answer proves itself: a member of the ball and a dual point have the same value."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp, xlogy
from tests import tolerances
from tests.generators import (
    METRIC,
    WEIGHTED,
    RowCase,
    costs,
    distributions,
    each_ball,
    every_ball,
    weights_of,
)
from tests.properties import test_worst_case as properties

import drqi
from drqi.core.balls import Nominal
from drqi.core.lowering import sets_of
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.fast import backend

RADII = np.array([0.003, 0.03, 0.1, 0.3, 0.6, 1.5, 4] * 2)


def transport(case, q, r, x):
    metric = case.metric if case.name == METRIC else 1 - np.eye(len(q))
    return q @ (case.v + x * metric).min(axis=1) - x * r


def box(case, lower, upper, x):
    gaps = case.v - x
    return x + np.minimum(np.clip(lower, 0, 1) * gaps, np.clip(upper, 0, 1) * gaps).sum()


def weighted(case, q, r, x):
    price, tolls = x - case.v.min(), weights_of(case.metric) / 2
    return q @ np.minimum(case.v, (case.v + price * tolls).min() + price * tolls) - price * r


def euclidean(case, q, r, x):
    if not x:
        return case.v.min()
    aim = np.sort(q - case.v / x)[::-1]
    p = np.maximum(q - case.v / x - ((aim.cumsum() - 1) / np.arange(1, len(q) + 1)).max(), 0)
    return p @ case.v + x * (((p - q) ** 2).sum() - r**2) / 2


OBJECTIVES = {
    "tv": lambda c, q, r, x: q @ np.minimum(c.v, x) - r * (x - c.v.min()),
    "wasserstein": transport,
    METRIC: transport,
    "kl": lambda c, q, r, x: -x * (logsumexp(-c.v / x, b=q) + r) if x else c.v[q > 0].min(),
    "chi2": lambda c, q, r, x: x - np.sqrt((1 + r) * q @ np.maximum(x - c.v, 0) ** 2),
    "likelihood": lambda c, q, r, x: x + np.exp(xlogy(q, c.v - x).sum() - r),
    "interval": lambda c, q, r, x: box(c, q - r, q + r, x),
    "linf": lambda c, q, r, x: box(c, q - r, q + r, x),
    "cvar": lambda c, q, r, x: box(c, 0, q / (1 - r) if r < 1 else q > 0, x),
    "contamination": lambda c, q, r, x: box(c, (1 - r) * q, 1, x),
    "l2": euclidean,
    WEIGHTED: weighted,
}


def case_of(name, has_ties):
    rng, size = np.random.default_rng(0), 7
    v = rng.integers(3, 7, size) * 1.0 if has_ties else 3 + 2 * rng.random(size)
    p = distributions(rng, (len(RADII), size))
    return RowCase(name, p, v, RADII, "simplex", np.maximum(costs(rng, size), 1 - np.eye(size)))


def check_dual(solve, case):
    found = solve(*case.arguments)
    rows = zip(case.p, case.radius, found.dual, strict=True)
    bounds = [OBJECTIVES[case.name](case, *row) for row in rows]
    # The dual objective is flat at its maximum, but it cancels large terms at small radii.
    atol = tolerances.allowance(tolerances.HIGHS, case.v)
    np.testing.assert_allclose(bounds, found.value, rtol=0, atol=atol)


@every_ball
@pytest.mark.parametrize("has_ties", [False, True])
def test_the_primal_and_the_dual_meet(name, has_ties):
    case = case_of(name, has_ties)
    check_dual(drqi.worst_case, case)
    properties.distribution_is_feasible(drqi.worst_case, case)
    properties.distribution_attains_the_value(drqi.worst_case, case)


@each_ball
def test_a_dual_that_is_slightly_off_is_rejected(name):
    def wrong(*arguments):
        right = drqi.worst_case(*arguments)
        return replace(right, dual=0.999 * right.dual)

    with pytest.raises(AssertionError):
        check_dual(wrong, case_of(name, has_ties=False))


@pytest.mark.parametrize(
    "name", ["tv", "kl", "chi2", "likelihood", METRIC, "nominal", "l2", "linf", "cvar", WEIGHTED]
)
def test_a_centre_is_divided_by_its_own_sum(name):
    case = replace(case_of(name, has_ties=False), radius=np.append(0, RADII[1:]))
    table = SparseRows.of(drqi.core.arrays.csr(case.p, "p"))
    sets = sets_of(table, case.ball, str, np.ones(len(RADII), dtype=bool))
    doubled = replace(sets, table=replace(table, weights=2 * table.weights))
    found, expected = backend.inner(doubled, case.v), backend.inner(sets, case.v)
    assert found.value == pytest.approx(expected.value, abs=1e-12)
    assert found.distribution.toarray() == pytest.approx(expected.distribution.toarray(), abs=1e-12)


@pytest.mark.parametrize(("name", "dual"), [("kl", 1), ("chi2", 1), ("likelihood", -1)])
def test_at_radius_zero_the_dual_is_infinite_on_its_own_side(name, dual):
    case = replace(case_of(name, has_ties=False), radius=0 * RADII)
    assert (drqi.worst_case(*case.arguments).dual == dual * np.inf).all()


def test_the_mean_under_a_centre_with_a_uniform_part():
    case = case_of("nominal", has_ties=False)
    table, each = SparseRows.of(drqi.core.arrays.csr(0.3 * case.p, "p")), np.full(len(RADII), 0.1)
    sets, allowed = Sets(Nominal, table, 0 * RADII, True, each), np.ones((7, 2), dtype=bool)
    q = backend.bellman(Problem(sets, allowed, 1.0, 0 * RADII), case.v)
    assert q.ravel() == pytest.approx((0.3 * case.p + 0.1) @ case.v, abs=1e-12)
