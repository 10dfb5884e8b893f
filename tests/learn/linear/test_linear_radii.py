"""The ridge estimate and its radii, against the model that generated the data."""

import numpy as np
import pytest
from scipy import stats

from drqi.confidence import linear as confidence
from drqi.confidence.linear import FeatureRows, ridge
from drqi.simulate.linear import random_linear_mdp, sample_linear

LEVEL, RUNS = 0.2, 60


def rows_of(model, log):
    features = model.features[log.state_indices, log.action_indices]
    return FeatureRows(features, log.next_indices, log.rewards, np.ones(len(log), dtype=np.int64))


def holds_at_its_rate(ratios):
    """Whether errors past their radius are as rare as LEVEL permits, by a binomial test."""
    failures = int((np.asarray(ratios) > 1).sum())
    return stats.binomtest(failures, len(ratios), LEVEL, alternative="greater").pvalue > 1e-3


def test_the_estimate_solves_the_penalised_least_squares_problem():
    model = random_linear_mdp(7, 2, 3, 0.9, seed=0)
    rows = rows_of(model, sample_linear(model, 50))._replace(counts=np.arange(50) % 3 + 1)
    halves = [
        FeatureRows(*(part[block] for part in rows)) for block in (slice(20), slice(20, None))
    ]
    found = ridge(halves, 7, regulariser=2.0)
    design = np.vstack((np.repeat(rows.features, rows.counts, axis=0), np.sqrt(2) * np.eye(3)))
    targets = np.repeat(np.c_[np.eye(7)[rows.columns], rows.rewards], rows.counts, axis=0)
    expected = np.linalg.lstsq(design, np.vstack((targets, np.zeros((3, 8)))))[0]
    assert np.c_[found.centres, found.theta] == pytest.approx(expected, abs=1e-12)
    assert found.masses == pytest.approx(np.abs(expected[:, :7]).sum(axis=1))
    assert found.transitions == len(targets)


def test_one_hot_radii_have_their_closed_forms():
    n, k, d = np.array([99, 0]), 3, 2
    found = ridge([FeatureRows(np.eye(2)[:1], np.array([0]), np.zeros(1), n[:1])], k)
    bias, s, u, volume = 1 / (n + 1), np.sqrt(n) / (n + 1), 1 / np.sqrt(n + 1), np.log(100)
    off_grid, grid = (1 + n / (n + 1)) / 198, d * np.log(99)
    expected = {
        (confidence.l1_radii, True): s * np.sqrt(2 * np.log(2**k * d / LEVEL)),
        (confidence.l1_radii, False): u * np.sqrt(2 * np.log(2**k / LEVEL) + volume),
        (confidence.value_radii, True): s * np.sqrt((grid + np.log(2 * d / LEVEL)) / 2) + off_grid,
        (confidence.value_radii, False): (
            u / 2 * np.sqrt(2 * (grid + np.log(9900 / LEVEL)) + volume) + off_grid
        ),
    }
    for (radii, independent), noise in expected.items():
        assert radii(found, LEVEL, independent=independent) == pytest.approx(bias + noise)
    assert confidence.least_l1_radii(found) == pytest.approx(bias)


@pytest.mark.parametrize("mode", ["independent", "trajectories"])
def test_the_radii_hold_the_truth_and_shrunk_ones_do_not(mode):
    model, independent = random_linear_mdp(4, 2, 2, 0.9, seed=3), mode == "independent"
    rng = np.random.default_rng(0)
    values = (model.features @ np.c_[np.eye(2), rng.random((2, 50))]).max(axis=1)
    ratios = []
    for seed in range(RUNS):
        rows = rows_of(model, sample_linear(model, 500, mode=mode, seed=seed))
        paid = np.where(rng.random(500) < rows.rewards, 3.0, -1.0)
        found = ridge([rows._replace(rewards=paid)], 4)
        error, how = found.centres - model.measures, {"independent": independent}
        centre = confidence.theta_lower_bound(found, LEVEL, -1, 3, scale=0, **how)
        lower = confidence.theta_lower_bound(found, LEVEL, -1, 3, **how)
        ratios.append(
            [
                max(np.abs(error).sum(axis=1) / confidence.l1_radii(found, LEVEL, **how)),
                max(
                    np.abs(error @ values).max(axis=1) / confidence.value_radii(found, LEVEL, **how)
                ),
                max((centre - (4 * model.theta - 1)) / np.maximum(centre - lower, 1e-9)),
            ]
        )
    for column in np.transpose(ratios):
        assert holds_at_its_rate(column)
        assert not holds_at_its_rate(column * 30)


def test_only_the_adaptive_radius_survives_a_collector_who_stops_when_it_fails():
    sizes = np.unique(np.geomspace(1, 20_000, 300).astype(int))
    fits = [
        ridge([FeatureRows(np.ones((1, 1)), np.array([0]), np.zeros(1), n[None])], 2) for n in sizes
    ]
    coins = np.random.default_rng(0).integers(2, size=(200, sizes[-1]), dtype=np.int8)
    heads = np.cumsum(coins, axis=1)[:, sizes - 1]
    errors = sum(np.abs(count / (sizes + 1) - 0.5) for count in (heads, sizes - heads))
    for independent in (False, True):
        radii = np.ravel(
            [confidence.l1_radii(f, LEVEL * 2.5, independent=independent) for f in fits]
        )
        failures = (errors > radii).any(axis=1).mean()
        assert (failures > 0.1) == independent, failures


def test_the_start_radius_holds_at_every_number_of_episodes():
    sizes = np.arange(1, 2001)
    means = np.cumsum(np.random.default_rng(0).integers(2, size=(RUNS, 2000)), axis=1) / sizes
    ratios = ((means - 0.5) / [confidence.start_radius(n, 1, LEVEL) for n in sizes]).max(axis=1)
    assert holds_at_its_rate(ratios)
    assert not holds_at_its_rate(ratios * 4)


def test_the_bound_on_a_one_hot_reward_has_its_closed_form():
    found = ridge([FeatureRows(np.ones((1, 1)), np.array([0]), np.array([4.0]), np.array([99]))], 1)
    radius = 1 / 100 + np.sqrt(99 * np.log(1 / LEVEL) / 2) / 100
    lower = confidence.theta_lower_bound(found, LEVEL, 2, 5, independent=True)
    assert lower == pytest.approx([(99 * 4 + 2) / 100 - 3 * radius])
