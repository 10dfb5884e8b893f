import math
from dataclasses import replace

import pytest

import drqi
from drqi.confidence import radii
from drqi.proofs_checks import BOUNDS, Setting, loss_bound, samples_needed

LAKE = Setting(states=16, actions=4, gamma=0.99, delta=0.05, concentrability=2)
COMPLETE = Setting(
    states=16,
    actions=4,
    gamma=0.9999,
    concentrability=3,
    constant=2,
    dimension=5,
    rank=2,
    coordinates=4,
    coverage=0.1,
    sigma=0.5,
    least_probability=0.2,
)


def test_theorem_3_as_printed():
    statistical = 64 * 0.99 * math.sqrt(2 * 16) / 0.01**2 * math.sqrt(16 / 1e12)
    assert loss_bound("theorem-3", LAKE, 1e12) == pytest.approx(statistical)
    assert loss_bound("theorem-3", LAKE, 1e12, iterations=900) == pytest.approx(
        statistical + 2 * 0.99**901 / 0.01**2
    )


def test_the_repaired_theorems_use_the_radii_that_fit_uses():
    n, level = 1e12, 0.05 / 64
    diameters = {
        "theorem-3": 2 * radii.tv_radius(n, 16, level),
        "theorem-4": 2 * radii.wasserstein_radius(n, 16, level),
        "theorem-5": math.sqrt(2 * radii.kl_closed_form(n, 16, level)),
        "theorem-6": math.sqrt(
            radii.chi2_term(16, level, math.log(20)) * 16 / n + 16 * math.log(20) / n
        ),
    }
    for name, diameter in diameters.items():
        expected = 0.99 / 0.01**2 * math.sqrt(2 * 16 * 2) * diameter + 0.99**900 / 0.01
        found = loss_bound(f"{name}-repaired", LAKE, n, iterations=900)
        assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", BOUNDS)
def test_samples_needed_inverts_each_bound(name):
    needed = samples_needed(name, COMPLETE, 100)
    assert loss_bound(name, COMPLETE, needed) <= 100 < loss_bound(name, COMPLETE, 0.999 * needed)


def test_no_amount_of_data_replaces_coverage_or_iterations():
    uncovered = replace(LAKE, concentrability=math.inf)
    assert loss_bound("theorem-3-repaired", uncovered, 1e12) == math.inf
    assert samples_needed("theorem-3-repaired", uncovered, 1) == math.inf
    assert samples_needed("theorem-3-repaired", LAKE, 1, iterations=10) == math.inf
    assert loss_bound("theorem-7-repaired", replace(COMPLETE, coverage=0), 1e12) == math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loss_bound("theorem-9", LAKE, 10), "unknown bound"),
        (lambda: loss_bound("theorem-4", LAKE, 10), "needs constant"),
        (lambda: loss_bound("theorem-3", LAKE, 0.5), "between 1 and"),
        (lambda: loss_bound("theorem-5", COMPLETE, 1), "only for samples >= 2"),
        (
            lambda: loss_bound("minimax-clipped", replace(COMPLETE, gamma=0.5), 1e9),
            "only for gamma",
        ),
        (lambda: samples_needed("minimax-clipped", COMPLETE, 1000), "only for epsilon"),
        (lambda: loss_bound("minimax-robust", replace(COMPLETE, gamma=0.9), 1e9), "horizon"),
        (lambda: samples_needed("theorem-3", LAKE, 0), "epsilon must be a positive"),
        (lambda: Setting(gamma=1), "below 1"),
        (lambda: Setting(gamma=0.9, states=2.5), "whole number"),
        (lambda: Setting(gamma=0.9, sigma=math.inf), "sigma"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(drqi.InputError, match=message):
        call()
