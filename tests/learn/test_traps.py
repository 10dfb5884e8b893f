"""How often the bounds exceed the exact values, over 2,000 logs in the deep profile."""

from bisect import bisect
from functools import partial

import numpy as np
import pytest
from scipy import stats
from tests.depth import IS_DEEP
from tests.learn import traps

import drqi
from drqi.confidence.sets import BUILDERS

DELTA = 0.05
LOGS = {
    traps.lucky_single_sample: 450,
    traps.near_equal_actions: 400,
    traps.adaptive_collection: 500,
    traps.finite_horizon: 200,
    traps.rare_catastrophe: 200,
    traps.undiscounted: 100,
    traps.noisy_costs: 75,
    traps.declared_counts: 75,
}


def worlds(trap, count):
    return (trap(np.random.default_rng(seed)) for seed in range(count))


def within_delta(failures):
    return stats.binomtest(int(np.sum(failures)), len(failures), DELTA, "greater").pvalue > 0.01


@pytest.mark.parametrize("trap", LOGS)
@pytest.mark.deep(but_one_in=2)
def test_the_default_bound_holds_and_an_inflated_one_does_not(trap):
    margins = []
    for world in worlds(trap, LOGS[trap] if IS_DEEP else max(LOGS[trap] // 8, 30)):
        fit = drqi.fit(world.log, delta=DELTA, **world.arguments)
        margins.append(world.value(fit.policy) - fit.lower_bound)
    inflation = 0.2 * np.ptp(fit.settings["return_range"] or fit.settings["reward_range"])
    print(f"{trap.__name__}: {np.sum(np.less(margins, 0))} of {len(margins)} too high")
    assert within_delta(np.less(margins, 0))
    assert not within_delta(np.less(margins, inflation))


def exact_failure_rate(bound_after, chance, rows=400):
    """Of a bound on `chance` that rises with the wins among so many rows."""
    first = bisect(range(rows + 1), chance, key=lambda wins: bound_after(wins, rows - wins))
    return stats.binom.sf(first - 1, rows, chance)


@pytest.mark.parametrize("method", [ball.name for ball in BUILDERS])
@pytest.mark.parametrize("chance", [0.1, 0.5, 0.9])
def test_the_other_balls_hold_and_fail_with_a_much_smaller_radius(method, chance):
    """State 0 moves by that chance to state 1, which pays 1, and otherwise to state 2."""
    known = {"rewards": [[0], [1], [0]], "start": 0, "sampling": "independent", "horizon": 2}

    def bound_after(wins, losses, scale=1):
        log = drqi.Log([0, 0], [0, 0], [0, 0], [1, 2], counts=[wins, losses])
        fit = drqi.fit(log, method=method, gamma=1, radius_scale=scale, **known)
        return fit.lower_bound if scale == 1 else fit.values[0][0]

    assert exact_failure_rate(bound_after, chance) <= DELTA
    assert exact_failure_rate(partial(bound_after, scale=0.01), chance) > DELTA


@pytest.mark.deep
def test_learning_and_certifying_on_the_same_rows_fails_unless_it_is_declared():
    failures = {False: [], True: []}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        # In each of 60 states the luckiest of six equal actions is picked.
        states, actions, wins = (rng.integers(size, size=9000) for size in (60, 6, 2))
        log = drqi.Log(states, actions, wins, states, terminated=np.ones(9000))
        luck = np.bincount(6 * states + actions, wins) / np.bincount(6 * states + actions)
        policy = luck.reshape(60, 6).argmax(axis=1)
        known = {"gamma": 0, "reward_range": (0, 1), "start": np.full(60, 1 / 60), "delta": DELTA}
        for declared, found in failures.items():
            result = drqi.certify(log, policy, learned_here=declared, **known)
            found.append(result.lower_bound > 0.5)
    assert within_delta(failures[True])
    assert not within_delta(failures[False])


@pytest.mark.parametrize(
    "trap", [traps.noisy_costs, traps.finite_horizon, traps.undiscounted, traps.declared_counts]
)
@pytest.mark.deep(but_one_in=2)
def test_every_statement_of_a_certificate_holds_and_none_would_if_tightened(trap):
    policy, uniform = np.array([[0.2, 0.8], [1, 0], [0.5, 0.5]]), np.full((3, 2), 0.5)
    rules = np.eye(2)[np.indices((2, 2, 2)).reshape(3, -1).T]
    margins = []
    for world in worlds(trap, 16 if IS_DEEP else 4):
        arguments = {"baseline": "logged", "learned_here": False, "seed": 0} | world.arguments
        found = drqi.certify(world.log, policy, delta=1e-3, **arguments)
        truths = [world.value(policy), max(map(world.value, rules)), world.value(uniform)]
        uppers = [found.upper_bound, found.optimum_upper_bound, found.baseline_upper_bound]
        margins.append([truths[0] - found.lower_bound, *np.subtract(uppers, truths)])
    # At this delta, a single failure is no accident.
    assert np.min(margins) >= 0
    tightening = 0.3 * np.ptp(found.settings["return_range"] or found.settings["reward_range"])
    assert (np.min(margins, axis=0) < tightening).all()
