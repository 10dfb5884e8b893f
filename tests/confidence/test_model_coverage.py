"""All rows of a model at once, by simulation."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse, stats
from tests.confidence.membership import holds

import drqi
from drqi.confidence.sets import BUILDERS, confidence_sets, scaled
from drqi.core.sparse_rows import SparseRows

DELTA, LOGS = 0.1, 300
TRUTH = np.random.default_rng(0).dirichlet([0.6] * 3, size=6)


@cache
def counts(mode):
    mdp = drqi.MDP(TRUTH.reshape(3, 2, 3), np.zeros((3, 2)), gamma=0.9)
    tables = np.zeros((LOGS, 6, 3))
    for seed, table in enumerate(tables):
        counted = drqi.sample(mdp, 900, mode=mode, seed=seed).counted()
        table[counted.pairs, counted.next_states] = counted.counts
    return SparseRows.of(sparse.csr_array(tables.reshape(-1, 3)))


def is_plausible(kind, mode, scale):
    sets = confidence_sets(
        kind, counts(mode), DELTA / 6, delta=DELTA, independent=mode == "independent"
    )
    inside = holds(scaled(sets, scale), np.tile(TRUTH, (LOGS, 1))).reshape(LOGS, 6).all(axis=1)
    return stats.binomtest(int((~inside).sum()), LOGS, DELTA, "greater").pvalue > 1e-3


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize("mode", ["independent", "trajectories"])
def test_the_model_is_covered_and_with_a_shrunk_radius_it_is_not(kind, mode):
    assert is_plausible(kind, mode, 1)
    assert not is_plausible(kind, mode, 0.05)


@pytest.mark.parametrize("independent", [False, True])
def test_only_the_adaptive_radius_survives_stopping_at_the_first_miss(independent):
    flips = np.random.default_rng(0).integers(2, size=(400, 1500)).cumsum(axis=1)
    rows = np.stack((flips, np.arange(1, 1501) - flips), axis=-1).reshape(-1, 2)
    table = SparseRows.of(sparse.csr_array(rows.astype(float)))
    sets = confidence_sets(drqi.Wasserstein, table, DELTA, delta=DELTA, independent=independent)
    missed = (~holds(sets, np.array([0.5, 0.5]))).reshape(400, -1).any(axis=1)
    assert (stats.binomtest(int(missed.sum()), 400, DELTA, "greater").pvalue < 1e-3) == independent
