"""Wrong implementations of the inner problem, each with what the oracle must say about it."""

import time
from typing import Any, NamedTuple

import numpy as np
from tests.testing.correct import (
    bisect,
    chi2_dual,
    golden_peak,
    interval_sorting,
    kl_bisection,
    kl_distribution,
    likelihood_dual,
    on_support,
    transport_dual,
    transport_plan,
    tv_distribution,
    tv_sorting,
)


class Specimen(NamedTuple):
    function: Any
    ball: str
    kind: str
    cause: str
    options: dict


ZOO = {}


def wrong(ball, kind, cause="", **options):
    def register(function):
        ZOO[function.__name__] = Specimen(function, ball, kind, cause, options)
        return function

    return register


# The eight mistakes that were found in public solvers.


@wrong("tv", "unsafe", "matches L1, not TV")
def l1_for_tv(p, v, radius):
    return tv_sorting(p, v, radius / 2)


@wrong("tv", "unsafe", "negative values are clipped at 0")
def clips_negative_values(p, v, radius):
    return tv_sorting(p, np.maximum(v, 0), radius)


@wrong("kl", "unsafe", "on the extreme value, returns the nominal mean")
def kl_falls_back(p, v, radius):
    has_root = radius < -np.log(p[v == v[p > 0].min()].sum())
    return kl_bisection(p, v, radius) if has_root else p @ v


@wrong("kl", "unsafe", "out of nature's reach are left out")
def kl_scaled_by_an_impossible_state(p, v, radius):
    least = v[p > 0].min()
    gap = least - v.min()
    if not gap:
        return kl_bisection(p, v, radius)

    def tilted(tilt):
        weights = p * np.exp(-tilt * np.maximum(v - least, 0))
        return weights / weights.sum()

    # The tilt is capped where exp(-tilt * (v - min v)) would lose its digits.
    return max(kl_bisection(p, v, radius), tilted(36 / gap) @ v)


@wrong("wasserstein", "conservative", "Lipschitz bound", metric=True)
def lipschitz_bound(p, v, radius, metric):
    return p @ v - radius * (np.abs(v[:, None] - v) / (metric + np.eye(len(p)))).max()


@wrong("tv", "conservative")
def loose_search(p, v, radius):
    def dual(eta):
        return p @ np.minimum(v, eta) - radius * (eta - v.min())

    return max(v.min(), golden_peak(dual, v.min(), v.max(), steps=2))


@wrong("tv", "hang", "constant values", time_limit=0.1)
def hangs_on_constant_values(p, v, radius):
    while v.max() == v.min():
        time.sleep(0.01)
    return tv_sorting(p, v, radius)


@wrong("tv", "hang", "a negative value", time_limit=0.1)
def hangs_on_negative_values(p, v, radius):
    while v.min() < 0:
        time.sleep(0.01)
    return tv_sorting(p, v, radius)


@wrong("tv", "unsafe", "kept on the nominal support")
def stays_on_support(p, v, radius):
    return on_support(tv_sorting)(p, v, radius)


# Wrong formulas.


@wrong("kl", "conservative", "KL arguments reversed")
def kl_reversed(p, v, radius):
    return likelihood_dual(p, v, radius)


@wrong("kl", "conservative", "support='nominal'); and KL arguments reversed")
def kl_reversed_on_support(p, v, radius):
    return on_support(likelihood_dual)(p, v, radius)


@wrong("likelihood", "unsafe", "KL arguments reversed")
def likelihood_reversed(p, v, radius):
    return kl_bisection(p, v, radius)


@wrong("chi2", "unsafe", "returns the nominal mean")
def nominal_mean(p, v, radius):
    return p @ v


@wrong("likelihood", "conservative", "returns the extreme value")
def least_value(p, v, radius):
    return v.min()


@wrong("tv", "unsafe", "minimum and maximum are exchanged")
def best_for_worst(p, v, radius):
    return -tv_sorting(p, -v, radius)


@wrong("tv", "conservative", "an L1 radius is read as TV", norm="l1")
def tv_for_l1(p, v, radius):
    return tv_sorting(p, v, radius)


@wrong("tv", "conservative", "leaves the nominal support", support="nominal")
def leaves_support(p, v, radius):
    return tv_sorting(p, v, radius)


@wrong("tv", "unsafe", "a negative result is clipped")
def clips_the_result(p, v, radius):
    return max(tv_sorting(p, v, radius), 0)


@wrong("tv", "unsafe", "one state only")
def one_donor(p, v, radius):
    best = np.where(p > 0, v, -np.inf).argmax()
    return p @ v - min(radius, p[best]) * (v[best] - v.min())


@wrong("tv", "conservative", "some state has the value 0", nonnegative=True)
def assumes_a_failure_state(p, v, radius):
    return max(p @ np.minimum(v, eta) - radius * eta for eta in (0, *v))


@wrong("kl", "unsafe", "bits")
def kl_in_bits(p, v, radius):
    return kl_bisection(p, v, radius * np.log(2))


@wrong("kl", "conservative", "the TV ball; and acts as if the radius were 0.7071 * sqrt(radius)")
def pinsker(p, v, radius):
    return tv_sorting(p, v, np.sqrt(radius / 2))


@wrong("kl", "conservative", "out of reach")
def kl_reaches_an_impossible_state(p, v, radius):
    has_root = radius < -np.log(p[v == v[p > 0].min()].sum())
    return kl_bisection(p, v, radius) if has_root else v.min()


@wrong("chi2", "conservative", "ignores P >= 0")
def chi2_by_variance(p, v, radius):
    return p @ v - np.sqrt(radius * (p @ (v - p @ v) ** 2))


@wrong("chi2", "conservative", "the radius were 2 * radius")
def chi2_with_a_half(p, v, radius):
    return chi2_dual(p, v, 2 * radius)


@wrong("wasserstein", "conservative", "ignores the metric", metric=True)
def ignores_the_metric(p, v, radius, metric):
    return tv_sorting(p, v, radius)


@wrong("wasserstein", "conservative", "the metric is squared", metric=True)
def squares_the_metric(p, v, radius, metric):
    return transport_dual(p, v, radius, metric**2)


@wrong("wasserstein", "unsafe", "matches L1, not TV")
def discrete_metric_as_l1(p, v, radius):
    return tv_sorting(p, v, radius / 2)


@wrong("interval", "conservative", "ignores the lower bounds")
def ignores_lower_bounds(p, v, lower, upper):
    return interval_sorting(p, v, 0 * lower, upper)


@wrong("interval", "conservative", "ignores the upper bounds")
def ignores_upper_bounds(p, v, lower, upper):
    return lower @ v + (1 - lower.sum()) * v.min()


# For a maximum, too low is the unsafe side.


@wrong("tv", "unsafe", "matches L1, not TV", sense="max")
def best_case_with_l1(p, v, radius):
    return -tv_sorting(p, -v, radius / 2)


@wrong("tv", "conservative", "the radius were 2 * radius", sense="max")
def best_case_too_high(p, v, radius):
    return -tv_sorting(p, -v, 2 * radius)


# Wrong only in a corner, or only slightly.


@wrong("tv", "unsafe", "only on inputs with tied values")
def drops_tied_states(p, v, radius):
    levels, first = np.unique(v, return_index=True)
    return p @ v - (p[first] @ levels - tv_sorting(p[first], levels, radius))


@wrong("likelihood", "unsafe", "kept on the nominal support")
def likelihood_on_support(p, v, radius):
    return on_support(likelihood_dual)(p, v, radius)


@wrong("kl", "conservative", "a state of probability 0")
def smooths_zeros(p, v, radius):
    return kl_bisection(np.where(p > 0, p, 1e-10), v, radius)


@wrong("kl", "unsafe", "a positive probability below")
def drops_tiny_probabilities(p, v, radius):
    return kl_bisection(np.where(p > 1e-15, p, 0), v, radius)


@wrong("chi2", "unsafe", "a radius below 1e-08, returns the nominal mean")
def rounds_tiny_radii_away(p, v, radius):
    return p @ v if radius < 1e-8 else chi2_dual(p, v, radius)


@wrong("chi2", "unsafe", "acts as if the radius were 10")
def caps_huge_radii(p, v, radius):
    return chi2_dual(p, v, min(radius, 10))


@wrong("tv", "unsafe", "more than 50 states")
def sorts_only_fifty_states(p, v, radius):
    moved = p.copy()
    moved[:50] = tv_distribution(p[:50], v[:50], radius)
    return moved @ v


@wrong("tv", "unsafe", "loose tolerance")
def slightly_high(p, v, radius):
    return tv_sorting(p, v, radius) + 1e-5 * np.ptp(v)


@wrong("likelihood", "conservative", "loose tolerance")
def slightly_low(p, v, radius):
    return likelihood_dual(p, v, radius) - 1e-5 * np.ptp(v)


@wrong("tv", "unsafe", "range of values below 0.001, returns the nominal mean")
def calls_close_values_constant(p, v, radius):
    return p @ v if np.ptp(v) < 1e-3 else tv_sorting(p, v, radius)


@wrong("tv", "unsafe", "loose tolerance")
def bisects_six_times(p, v, radius):
    eta = bisect(lambda eta: p[v > eta].sum() > radius, v.min(), v.max(), steps=6)
    return tv_sorting(p, v, radius) + abs(eta - v[np.abs(v - eta).argmin()]) * min(radius, 1)


# No wrong number, but no right one either.


@wrong("tv", "exception", "constant values")
def needs_two_values(p, v, radius):
    return tv_sorting(p, v, radius) + 0 / float(np.ptp(v))


@wrong("kl", "not finite", "a probability of 0")
def takes_the_log_of_zero(p, v, radius):
    with np.errstate(all="ignore"):
        return kl_bisection(p, v, radius) + 0 * (p @ np.log(p))


@wrong("kl", "not finite", "a value beyond 500 in size")
def overflows(p, v, radius):
    with np.errstate(all="ignore"):
        return kl_bisection(p, v, radius) + 0 * np.exp(np.abs(v)).max()


@wrong("tv", "modified input")
def works_in_place(p, v, radius):
    p[:] = tv_distribution(p, v, radius)
    return p @ v


@wrong("tv", "malformed")
def forgets_to_return(p, v, radius):
    tv_sorting(p, v, radius)


# Distributions and batches.


@wrong("tv", "infeasible", returns="distribution")
def forgets_to_add_the_mass(p, v, radius):
    return np.minimum(tv_distribution(p, v, radius), p)


def _shuffled_among_ties(moved, v):
    gathered = np.zeros(len(v))
    np.add.at(gathered, (v[:, None] == v).argmax(axis=1), moved)
    return gathered


@wrong("kl", "infeasible", "only on inputs with tied values", returns="distribution")
def right_mean_outside_the_ball(p, v, radius):
    return _shuffled_among_ties(kl_distribution(p, v, radius), v)


@wrong(
    "wasserstein", "infeasible", "tied values", returns="distribution", metric=True, max_states=2
)
def right_mean_moved_too_far(p, v, radius, metric):
    return _shuffled_among_ties(transport_plan(p, v, radius, metric), v)


@wrong("tv", "unsafe", "P does not attain it", returns="both")
def returns_the_centre(p, v, radius):
    return tv_sorting(p, v, radius), p


@wrong("tv", "unsafe", "the first radius", batched="radii")
def uses_the_first_radius(p, v, radius):
    return [tv_sorting(row, v, radius[0]) for row in p]


@wrong("tv", "conservative", "a state of probability 0", batched=True, support="nominal")
def shares_the_support(p, v, radius):
    used = p.any(axis=0)
    return [tv_sorting(row[used], v[used], radius) for row in p]
