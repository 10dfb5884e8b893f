"""`Setting.of`, and the bounds for models that are not in the paper's form."""

import math
from dataclasses import replace

import numpy as np
import pytest
from tests.depth import IS_DEEP
from tests.proofs_checks.models import riverswim

import drqi
from drqi import proofs_checks as checks
from drqi.core.linear import LinearMDP
from drqi.proofs_checks import BOUNDS, Setting, learning_curve, loss_bound, samples_needed
from drqi.proofs_checks.formulas import THEOREMS
from drqi.proofs_checks.judging import violation_rate
from drqi.simulate.linear import random_linear_mdp

UNIFORM = np.full((6, 2), 1 / 12)


def test_riverswim_loses_less_than_its_bound_only_because_it_is_scaled():
    setting = Setting.of(riverswim(), UNIFORM)
    assert (setting.reward_range, setting.states, setting.may_end) == ((0, 10_000), 6, False)
    curve = learning_curve(riverswim(), UNIFORM, [10**3], bounds=["theorem-3-repaired"], seeds=1)
    unscaled = loss_bound("theorem-3-repaired", replace(setting, reward_range=(0, 1)), 10**3)
    assert curve.bounds["theorem-3-repaired"] == pytest.approx([10_000 * unscaled])
    assert unscaled < curve.table["loss"][0].as_py() < 10_000 * unscaled


def test_a_shift_of_the_rewards_counts_only_where_the_ending_pays_0():
    plain = Setting(states=4, actions=2, gamma=0.9, concentrability=3)

    def bound(**changes):
        return loss_bound("theorem-3-repaired", replace(plain, **changes), 1e9, iterations=50)

    assert bound(reward_range=(100, 102)) == pytest.approx(2 * bound())
    assert bound(reward_range=(100, 102), may_end=True) == pytest.approx(102 * bound(states=5))
    assert bound(reward_range=(-3, -1), may_end=True) == pytest.approx(3 * bound(states=5))
    wide = replace(plain, reward_range=(0, 1000))
    assert samples_needed("theorem-3", wide, 100) == samples_needed("theorem-3", plain, 0.1)


def test_the_occupancy_of_an_episodic_behaviour_is_a_law_of_pairs():
    lake = drqi.from_gymnasium("FrozenLake-v1", gamma=0.9)
    best, uniform = drqi.solve(lake).policy, np.full((16, 4), 0.25)
    target, logged = checks.occupancy(lake, best), checks.occupancy(lake, uniform)
    assert logged.sum() < 0.6
    expected = (target[target > 0] / logged[target > 0]).max() * logged.sum()
    assert checks.concentrability(lake, best, logged) == pytest.approx(expected)
    for pairs in (logged, uniform, None):
        setting = Setting.of(lake, pairs)
        assert (setting.concentrability, setting.may_end) == (pytest.approx(expected), True)
    with pytest.raises(drqi.InputError, match=r"pairs sums to 0\.5"):
        Setting.of(riverswim(), UNIFORM / 2)


def test_of_two_optimal_actions_the_logged_one_is_covered():
    bandit = drqi.MDP([[[1], [1], [1]]], [[1, 1, 0]], 0.5)
    assert Setting.of(bandit, [[0, 0.25, 0.75]]).concentrability == pytest.approx(4)
    assert Setting.of(bandit, [[0, 0, 1]]).concentrability == math.inf


def test_a_linear_model_has_the_coefficients_of_its_table():
    model = random_linear_mdp(7, 2, 3, 0.8, seed=1)
    table, pairs = model.tabular(), np.random.default_rng(0).dirichlet(np.ones(14)).reshape(7, 2)
    best, setting = drqi.solve(table).policy, Setting.of(model, pairs)
    given = (table, best, pairs, model.features)
    inverse = np.linalg.inv(np.einsum("sa,sai,saj->ij", pairs, model.features, model.features))
    expected = {
        "concentrability": checks.concentrability(table, best, pairs),
        "least_probability": checks.least_probability(table, best),
        "coverage": checks.sufficient_coverage(*given, by_coordinate=True),
        "joint_coverage": checks.sufficient_coverage(*given),
        "condition_number": checks.relative_condition_number(*given),
        "coordinate_condition_number": checks.relative_condition_number(*given, by_coordinate=True),
        "leverage": np.einsum("sai,ij,saj->sa", model.features, inverse, model.features).max(),
        **dict.fromkeys(("dimension", "rank", "data_rank", "coordinates"), 3),
    }
    assert {name: getattr(setting, name) for name in expected} == pytest.approx(expected)
    for features in ((), (model.features,)):
        found = checks.sufficient_coverage(model, best, pairs, *features)
        assert found == pytest.approx(expected["joint_coverage"])


def test_a_linear_model_occupies_only_what_it_can_reach():
    model = LinearMDP(np.eye(3)[:, None], np.eye(3)[[1, 1, 2]], [0, 0, 0], 0.5, start=[1, 0, 0])
    assert checks.occupancy(model, [0, 0, 0]).ravel().tolist() == [0.5, 0.5, 0]


def test_one_setting_serves_every_bound_with_the_variant_that_it_names():
    model = random_linear_mdp(9, 2, 3, 0.9, seed=0)
    pairs = np.random.default_rng(1).dirichlet(np.full(18, 0.5)).reshape(9, 2)
    setting = Setting.of(model, pairs, sigma=0.1, constant=1)
    for name in set(BOUNDS) - {"minimax-robust"}:  # That one needs a horizon of e^8.
        assert 0 < loss_bound(name, setting, 1e14) < math.inf
    plain = replace(setting, clipped_concentrability=None, robust_concentrability=None)
    for name, variant in [("vi-lcb-bernstein", "clipped"), ("drvi-lcb", "robust")]:
        ratio = getattr(setting, f"{variant}_concentrability") / setting.concentrability
        assert abs(ratio - 1) > 0.05
        assert loss_bound(name, setting, 1e9) == pytest.approx(
            loss_bound(name, plain, 1e9) * math.sqrt(ratio)
        )


def test_the_coverage_of_a_law_pays_for_the_chance_of_a_thin_log():
    of_log = Setting(gamma=0.5, dimension=4, coordinates=1, coverage=1e6)
    of_law, needed = replace(of_log, leverage=100), 800 * math.log(4 / 0.05)
    halved = replace(of_log, coverage=5e5)
    bounds = loss_bound("theorem-7-repaired", of_law, [needed - 1, needed + 1])
    assert bounds.tolist() == [2, loss_bound("theorem-7-repaired", halved, needed + 1)]


def test_a_bound_takes_an_array_of_sizes():
    setting, sizes = Setting.of(riverswim(), UNIFORM), np.array([[1e4, 1e6], [1e8, 1e10]])
    expected = [[loss_bound("theorem-3", setting, size) for size in row] for row in sizes]
    assert loss_bound("theorem-3", setting, sizes).tolist() == expected
    with pytest.raises(drqi.InputError, match="between 1 and"):
        loss_bound("theorem-3", setting, [10, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Setting.of(riverswim(1), UNIFORM), "gamma below 1"),
        (lambda: Setting.of("Taxi-v4"), "must be an MDP"),
        (lambda: Setting.of(riverswim(), UNIFORM.T), "pairs must have shape"),
        (lambda: Setting.of(riverswim(), sigma=0), "sigma"),
        (lambda: Setting(gamma=0.5, reward_range=(1, 0)), "reward_range"),
        (lambda: loss_bound("theorem-7-repaired", Setting.of(riverswim()), 10), "for linear MDPs"),
        (lambda: loss_bound("drvi-lcb", Setting.of(riverswim(), constant=1), 10), "needs sigma"),
        (lambda: checks.sufficient_coverage(riverswim(), [0] * 6, UNIFORM), "needs features"),
    ],
)
def test_a_setting_outside_the_hypotheses_is_refused(call, message):
    with pytest.raises(drqi.InputError, match=message):
        call()


def random_case(seed):
    """Twin actions a little apart, of which the worse is logged far more, so that DRQI errs.

    Rewards have any scale and offset. Every third model ends episodes, and every fourth is linear.
    """
    rng = np.random.default_rng(seed)
    states, gamma = int(rng.integers(2, 6)), rng.uniform(0.3, 0.9)
    scale = 10 ** rng.uniform(-6, 6)
    rewards = scale * (rng.random((states, 1)) + rng.choice([0, -1, -30, 30]))
    rewards = rewards - scale * 10 ** rng.uniform(-5, -2, (states, 1)) * [0, 1]
    moves = rng.dirichlet(np.ones(states), states)[:, None].repeat(2, axis=1)
    pairs = rng.dirichlet(np.full(states, 5))[:, None] * [0.02, 0.98]
    if seed % 4 == 3:
        features = 0.9 * np.eye(2 * states).reshape(states, 2, -1) + 0.05 / states
        model = LinearMDP(features, moves.reshape(-1, states), rewards.ravel(), gamma)
        return model, pairs, {"lm-drqi": "theorem-7"}
    ends = np.broadcast_to(np.arange(states) == 0, moves.shape) if seed % 3 == 0 else None
    return drqi.MDP(moves, rewards, gamma, terminated=ends), pairs, THEOREMS


def test_no_repaired_bound_is_exceeded_more_often_than_it_allows():
    sizes, seeds = (10 ** np.arange(4, 13, 2), 20) if IS_DEEP else ([10**5, 10**8], 1)
    honest, shrunk, losses = [], [], 0
    for seed in range(20):
        model, pairs, theorems = random_case(seed)
        if not IS_DEEP:
            theorems = dict([list(theorems.items())[seed // 4 % len(theorems)]])
        names = [f"{theorem}-repaired" for theorem in theorems.values()]
        methods = dict(zip(names, theorems, strict=True))
        curve = learning_curve(model, pairs, sizes, methods=methods, bounds=names, seeds=seeds)
        for name in names:
            for bound, found in zip(curve.bounds[name], curve.by_size(name).values(), strict=True):
                if bound < curve.greatest_loss:
                    losses += np.count_nonzero(found)
                    honest.append((int((found > bound).sum()), seeds, {"model": seed}))
                    shrunk.append((int((found > bound / 1000).sum()), seeds, {"model": seed}))
    assert losses >= 15
    assert sum(violations for violations, _, _ in honest) == 0
    assert violation_rate(shrunk, 0.1).verdict == "fails"
