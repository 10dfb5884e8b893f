"""The radii against their definitions, and their coverage by exact enumeration."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, sparse, special, stats
from tests.confidence.membership import centres, holds

import drqi
from drqi.confidence import radii
from drqi.confidence.radii import likelihood_radius, mean_lower_bound
from drqi.confidence.sets import BUILDERS, confidence_sets, scaled
from drqi.core.balls import BALLS
from drqi.core.sparse_rows import SparseRows

TRUTHS = [
    (0.5, 0.5),
    (0.97, 0.03),
    (1.0, 0.0),
    (1 / 3, 1 / 3, 1 / 3),
    (0.7, 0.29, 0.01),
    (0.4, 0.3, 0.2, 0.1),
]


def table(counts):
    return SparseRows.of(sparse.csr_array(np.atleast_2d(counts).astype(float)))


def all_counts(n, k):
    cuts = np.array(list(itertools.combinations(range(n + k - 1), k - 1)))
    return np.diff(np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-1, n + k - 1))) - 1


def failure_rate(kind, truth, n, level, scale=1):
    counts = all_counts(n, len(truth))
    sets = confidence_sets(kind, table(counts), level, delta=level, independent=True)
    inside = holds(scaled(sets, scale), np.array(truth))
    return stats.multinomial.pmf(counts, n, truth)[~inside].sum()


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize("level", [0.3, 0.01])
def test_each_set_misses_the_truth_no_more_often_than_its_level(kind, level):
    for truth, n in itertools.product(TRUTHS, (1, 2, 7, 24)):
        assert failure_rate(kind, truth, n, level) <= level


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_shrunk_set_misses_too_often(kind):
    assert failure_rate(kind, (0.5, 0.5), 60, 0.01, scale=0.25) > 0.01


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize("is_open", [True, False])
def test_a_row_without_draws_holds_everything(kind, is_open):
    counts = table([[0, 0, 0], [5, 0, 1]]).listing(np.arange(0 if is_open else 6))
    sets = confidence_sets(kind, counts, 0.1, delta=0.1, independent=False, open=is_open)
    assert all(holds(sets, corner)[0] for corner in np.eye(3))
    assert centres(sets)[0] == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize(
    ("kind", "added"), [("tv", 0), ("wasserstein", 0), ("interval", 0), ("kl", 1), ("chi2", 2)]
)
def test_centres_and_the_same_sets_on_a_support_that_lists_everything(kind, added):
    kind, counts = BALLS[kind], np.array([60, 0, 30, 10])
    arguments = {"delta": math.exp(-2), "independent": True}
    whole = confidence_sets(kind, table(counts), 0.1, **arguments)
    listed = confidence_sets(
        kind, table(counts).listing(np.arange(4)), 0.1, open=False, **arguments
    )
    for sets in (whole, listed):
        assert centres(sets)[0] == pytest.approx((counts + added) / (100 + 4 * added))
    assert listed.radius == pytest.approx(whole.radius)
    assert (whole.open, listed.open) == (True, False)


def test_adaptive_sampling_divides_the_level_by_n_times_n_plus_one():
    counts = table([600, 400])
    sets = confidence_sets(drqi.TV, counts, 0.1, delta=0.1, independent=False)
    assert sets.radius == pytest.approx([math.sqrt(2 * math.log(2 * 1000 * 1001 / 0.1) / 1000)])
    assert radii.any_time(0.1, np.arange(1, 10**5 + 1)).sum() == pytest.approx(0.1, rel=2e-5)


def test_the_total_variation_radius_is_the_printed_one():
    assert radii.tv_radius(400, 16, 0.05) == pytest.approx(0.2)
    assert radii.tv_radius(400, 2, 2 * math.exp(-8)) == pytest.approx(0.2)
    assert radii.tv_radius([0, 3], 16, 0.05).tolist() == [1, 1]


def test_the_wasserstein_radius_counts_the_proper_subsets():
    moved = math.sqrt(math.log(14 / 0.05) / 400)
    assert radii.wasserstein_radius([200, 1, 0], 4, 0.05, 3) == pytest.approx([3 * moved, 3, 3])
    assert radii.wasserstein_radius(0, 2, 0.9) == 1
    assert radii.wasserstein_radius(1, 2, 0.9) == pytest.approx(math.sqrt(math.log(2 / 0.9) / 2))
    assert np.isfinite(radii.wasserstein_radius(1e9, 5000, 0.05))
    metric = 3 * (1 - np.eye(4))
    sets = confidence_sets(
        drqi.Wasserstein, table([50] * 4), 0.05, delta=0.05, independent=True, metric=metric
    )
    assert sets.radius == pytest.approx([3 * moved])
    assert sets.metric is metric


def exact_box(counts, level):
    confidence = 1 - level / len(counts)
    ends = [stats.binomtest(c, sum(counts)).proportion_ci(confidence) for c in counts]
    return np.array(ends).T


@pytest.mark.parametrize("counts", [(70, 0, 29, 1), (1, 0), (0, 0, 500), (3, 2), (9, 1), (1, 1, 1)])
def test_the_box_and_the_radii_over_it(counts):
    low, high = exact_box(counts, 0.05)
    rows, k, drawn = table(counts), len(counts), np.array(counts) > 0
    lower, upper, zero_upper = radii.box(rows, k, 0.05)
    assert lower == pytest.approx(low[drawn], abs=1e-10)
    assert upper == pytest.approx(high[drawn], abs=1e-10)
    assert high[~drawn] == pytest.approx(zero_upper[0], abs=1e-10)
    q = (np.array(counts) + 1) / (sum(counts) + k)
    terms = [p * np.log(np.where(p > 0, p, 1) / q) - p + q for p in (low, high)]
    expected = min(np.maximum(*terms).sum(), -np.log(q.min()))
    assert radii.kl_radius(rows, k, 0.05) == pytest.approx([expected])
    q = (np.array(counts) + 3) / (sum(counts) + 3 * k)
    expected = min((np.maximum(q - low, high - q) ** 2 / q).sum(), 1 / q.min() - 1)
    assert radii.chi2_radius(rows, k, 0.05, 3) == pytest.approx([expected])


def test_the_closed_forms():
    level = 6 * math.exp(-9)  # So that t = 9 for three outcomes.
    assert radii.kl_closed_form([54, 0], 3, level) == pytest.approx(
        [(1 + math.log(20)) / 2, np.inf]
    )
    assert radii.chi2_term(3, level, 16) == pytest.approx(34)
    term = (2.5 + math.sqrt(24.25)) ** 2
    assert radii.chi2_term(3, level, 4) == pytest.approx(term)
    expected = [(112 * 3 * term - 144) / 1e4, np.inf]
    assert radii.chi2_closed_form([100, 0], 3, level, 4) == pytest.approx(expected)


def test_scaling_an_interval_shrinks_it_about_the_centre():
    sets = confidence_sets(drqi.Interval, table([30, 10, 0]), 0.1, delta=0.1, independent=True)
    unseen = confidence_sets(drqi.Interval, table([0, 0, 0]), 0.1, delta=0.1, independent=True)
    assert scaled(unseen, 0.5).unlisted_upper == pytest.approx([1])
    half = scaled(sets, 0.5)
    assert half.lower == pytest.approx((sets.lower + np.array([0.75, 0.25])) / 2)
    assert half.upper == pytest.approx((sets.upper + np.array([0.75, 0.25])) / 2)
    assert half.unlisted_upper == pytest.approx(sets.unlisted_upper / 2)


def test_scaling_leaves_an_unvisited_row_open_unless_the_scale_is_zero():
    sets = confidence_sets(drqi.TV, table([[0, 0], [900, 700]]), 0.1, delta=0.1, independent=True)
    assert scaled(sets, 0.5).radius == pytest.approx([np.inf, sets.radius[1] / 2])
    assert scaled(sets, 0).radius.tolist() == [0, 0]


def test_the_likelihood_radius():
    expected = [np.inf, math.log(20 * 2 * 2**0.5), math.log(20 * 2 * 10) / 99]
    assert likelihood_radius([0, 1, 99], math.log(20)) == pytest.approx(expected)


def test_the_reward_bound_inverts_the_bernoulli_divergence():
    means, n = np.array([3.0, 1.5, -1.0, 2.0, 3.0]), np.array([10.0, 50, 10, 0, 1])
    root = optimize.brentq(
        lambda p: 50 * stats.entropy([0.625, 0.375], [p, 1 - p]) - math.log(20), 1e-9, 0.625
    )
    expected = -1 + 4 * np.array([0.05**0.1, root, 0, 0, 0.05])
    assert mean_lower_bound(means, n, np.full(5, 0.05), -1, 3) == pytest.approx(expected)
    assert mean_lower_bound(np.array([2.0]), n[:1], np.array([0.05]), 2, 2) == [2]


def test_the_closed_forms_are_finite_from_the_first_draw():
    level = 6 * math.exp(-9)
    assert radii.kl_closed_form(1, 3, level) == pytest.approx(27 * (1 + math.log(20)))
    assert radii.chi2_closed_form(1, 3, level, 16) == pytest.approx(49 * 3 * 34 - 48**2)


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_row_with_one_draw_has_a_finite_radius(kind):
    sets = confidence_sets(kind, table([0, 1, 0]), 0.1, delta=0.1, independent=True)
    assert np.isfinite(sets.radius).all()


def test_a_support_of_one_outcome_leaves_nothing_to_estimate():
    sets = confidence_sets(drqi.KL, table([0, 9]), 0.1, delta=0.1, independent=True, open=False)
    assert (sets.table.weights.tolist(), sets.radius.tolist()) == ([1], [0])


@pytest.mark.filterwarnings("error")
def test_a_mean_that_rounding_put_outside_the_range_counts_as_its_end():
    means, n = np.array([1 + 1e-9, -1e-9, 0.5]), np.array([10.0, 10, 0])
    assert mean_lower_bound(means, n, np.full(3, 0.05), 0, 1) == pytest.approx([0.05**0.1, 0, 0])


def test_a_widened_interval_stays_within_zero_and_one():
    sets = confidence_sets(drqi.Interval, table([3, 1, 0]), 0.1, delta=0.1, independent=True)
    wide = scaled(sets, 50)
    assert (wide.lower.tolist(), wide.upper.tolist()) == ([0, 0], [1, 1])
    assert wide.unlisted_upper.tolist() == [1]


def test_one_bad_quantile_among_good_ones_is_mended():
    lower, _ = radii.clopper_pearson([5, 1000], [10, 10**9 + 999], 1e-3)
    assert stats.binom.sf([4, 999], [10, 10**9 + 999], lower) == pytest.approx(1e-3, rel=1e-6)


@pytest.mark.parametrize("radius", [1e-4, 0.05, 0.9, 1.5, np.inf])
def test_the_interval_holds_the_whole_kl_ball_of_a_coin(radius):
    shares, p = np.linspace(0, 1, 21)[:, None], np.linspace(0, 1, 2001)
    inside = special.rel_entr(shares, p) + special.rel_entr(1 - shares, 1 - p) <= radius
    low, high = radii.kl_interval(shares, np.full(shares.shape, radius))
    assert ((low <= p) & (p <= high))[inside].all()
    assert (low.min(), high.max()) == (0, 1)
    assert (high - low).max() <= 3 * np.sqrt(radius)
