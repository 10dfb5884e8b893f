"""A fit's Q, radii and centres, on a log small enough to work out by hand."""

import numpy as np
import pytest

import drqi

# In state "a", "go" led 300 times to "b" and 100 times back. State "b" was never acted in.
LOG = drqi.Log(["a", "a"], ["go", "go"], [1, 1], ["b", "a"], counts=[300, 100])
KNOWN = {"states": ["a", "b"], "actions": ["go", "wait"], "rewards": [[1, 0], [0.5, 0]]}
KNOWN |= {"gamma": 0.5, "reward_range": (0, 1), "sampling": "independent", "start": "a"}
RADIUS = np.sqrt(2 * np.log(2 * 4 / 0.05) / 400)  # Eq. (9) of Panaganti et al.


def test_the_tables_of_algorithm_1():
    fit = drqi.fit(LOG, method="tv", iterations=2, **KNOWN)
    assert np.asarray(fit.radii) == pytest.approx(np.array([[RADIUS, 1], [1, 1]]))
    assert np.asarray(fit.centres).tolist() == [[[0.25, 0.75], [0.5, 0.5]], [[0.5, 0.5]] * 2]
    go = 1 + 0.5 * ((0.25 - RADIUS) * 1 + (0.75 + RADIUS) * 0.5)
    assert np.asarray(fit.q) == pytest.approx(np.array([[go, 0.25], [0.75, 0.25]]))
    assert (fit.q["a", "go"], fit.radii["a", "go"]) == pytest.approx((go, RADIUS))
    assert dict(fit.centres)["a", "go"].tolist() == [0.25, 0.75]
    assert ("c", "go") not in fit.q


def test_the_centre_of_kl_adds_one():
    fit = drqi.fit(LOG, method="kl", **KNOWN)
    assert fit.centres["a", "go"] == pytest.approx([101 / 402, 301 / 402])
    assert fit.radii["b", "go"] == np.inf


def test_a_horizon_has_tables_by_step():
    fit = drqi.fit(LOG, method="interval", horizon=3, **KNOWN)
    assert np.shape(fit.q) == np.shape(fit.radii) == (3, 2, 2)
    assert np.asarray(fit.q[-1]).tolist() == KNOWN["rewards"]
    assert 0.05 < fit.radii[0]["a", "go"] < 0.08


def test_labels_with_gaps_index_no_array():
    log = drqi.Log([3] * 9, [0] * 9, [1] * 9, [3] * 9)
    fit = drqi.fit(log, method="tv", gamma=0, reward_range=(0, 1))
    assert 0 < fit.q[3, 0] < 1
    with pytest.raises(drqi.InputError, match="declared"):
        np.asarray(fit.q)


@pytest.mark.parametrize(
    "options",
    [
        *({"method": name} for name in ("tv", "wasserstein", "kl", "chi2", "interval", "evi")),
        {"method": "drvi", "sigma": 0.1},
        {"method": "drvi-lcb", "sigma": 0.1, "penalty_constant": 1e-6},
        {"method": "vi-lcb", "penalty_constant": 1e-6},
        {"method": "vi-lcb", "penalty_constant": 1e-6, "split": False},
        {"method": "vi-lcb-bernstein", "penalty_constant": 1e-6},
        *({"method": "lm-drqi", "features": np.ones((1, 1, 1)), "form": form} for form in "AB"),
    ],
)
@pytest.mark.parametrize(("iterations", "value"), [(1, 1), (2, 1.5), (3, 1.75)])
def test_iterations_counts_updates_of_q(options, iterations, value):
    log = drqi.Log([0], [0], [1], [0], counts=[10**9], state_space=1, action_space=1)
    known = {"theta": [1]} if "features" in options else {"rewards": [[1]]}
    fit = drqi.fit(log, gamma=0.5, reward_range=(0, 1), iterations=iterations, **known, **options)
    assert fit.values[0] == pytest.approx(value, abs=1e-4)
