"""Measure the default method's bounds and the true values, for docs/theory/guarantees.md.

Arguments, if any, pick the lines that contain one of them.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import drqi
from drqi.io import sepsis
from drqi.simulate.worlds import paper_behaviour

GAMMA, SEEDS = 0.99, 21


class World(NamedTuple):
    name: str
    mdp: drqi.MDP
    behaviour: Any
    max_steps: int | None

    def value(self, policy: Any, horizon: int | None = None) -> float:
        return float(drqi.evaluate(self.mdp, policy, horizon=horizon).start_value)

    def filled(self, policy: Any) -> np.ndarray:
        """A fit's policy as probabilities, with the behaviour's where it defers."""
        table = np.array(self.behaviour)
        for state, action in policy.items():
            if action is not None:
                table[state] = np.arange(table.shape[1]) == action
        return table


# From a world and a log to a lower bound and the truth.
Measure = Callable[[World, drqi.Log], tuple[float, float]]


def learned(world: World, log: drqi.Log, **more: Any) -> tuple[float, float]:
    fit = drqi.fit(log, gamma=GAMMA, reward_range=(0, 1), **more)
    return fit.lower_bound, world.value(world.filled(fit.policy))


def given(world: World, log: drqi.Log, horizon: int | None = None) -> tuple[float, float]:
    best, known = drqi.solve(world.mdp).policy, {"gamma": GAMMA, "reward_range": (0, 1)}
    found = drqi.certify(log, best, learned_here=False, horizon=horizon, **known)
    return found.lower_bound, world.value(best, horizon)


def one_change(world: World, log: drqi.Log) -> tuple[float, float]:
    """The optimal policy against itself with state 1 going right."""
    best, known = np.asarray(drqi.solve(world.mdp).policy), {"gamma": GAMMA, "return_range": (0, 1)}
    worse = np.where(np.arange(len(best)) == 1, 2, best)
    found = drqi.certify(log, best, baseline=worse, learned_here=False, **known)
    return found.gain_lower_bound, world.value(best) - world.value(worse)


def over_the_logged(world: World, log: drqi.Log) -> tuple[float, float]:
    known = {"gamma": GAMMA, "return_range": (0, 1)}
    policy = drqi.fit(log, **known).policy
    found = drqi.certify(log, policy, baseline="logged", **known)
    return found.gain_lower_bound, world.value(policy) - world.value(world.behaviour)


def lines() -> list[tuple[World, int, str, Measure]]:
    mdp = drqi.from_gymnasium("FrozenLake-v1", gamma=GAMMA)
    lake = World("FrozenLake", mdp, paper_behaviour(mdp, drqi.solve(mdp).policy), 100)
    icu = World("ICU-Sepsis", *sepsis.load(GAMMA), None)
    return [
        *((lake, rows, "Learned", learned) for rows in (8_300, 10**4, 10**5, 10**6)),
        (lake, 10**4, "Learned, any stopping rule", partial(learned, stopping="any")),
        *((lake, rows, "Given", given) for rows in (10**4, 10**5)),
        *((lake, n, "Given, horizon 50", partial(given, horizon=50)) for n in (10**4, 10**5)),
        (lake, 10**5, "Gain from one changed state", one_change),
        *((icu, rows, "Learned", learned) for rows in (10**5, 10**6)),
        (icu, 10**5, "Learned, with the fallback", partial(learned, fallback="logged")),
        (icu, 10**6, "Gain over the clinicians", over_the_logged),
    ]


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    print(
        "| Log | Rows | Policy | Lower bound | Truth | Bounds too high |\n|---|---|---|---|---|---|"
    )
    for world, rows, what, measure in lines():
        line = f"| {world.name} | {rows:,} | {what} |"
        if sys.argv[1:] and not any(wanted in line for wanted in sys.argv[1:]):
            continue
        sample = partial(drqi.sample, world.mdp, rows, policy=world.behaviour)
        runs = [measure(world, sample(seed=n, max_steps=world.max_steps)) for n in range(SEEDS)]
        (bound, truth), too_high = np.median(runs, axis=0), sum(a > b for a, b in runs)
        print(f"{line} {bound:.3f} | {truth:.3f} | {too_high} of {SEEDS} |", flush=True)


if __name__ == "__main__":
    main()
