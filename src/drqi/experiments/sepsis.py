"""Every tabular method on ICU-Sepsis logs of the clinicians' policy: what it gains and proves.

ICU-Sepsis is a benchmark. Nothing here is clinical advice.
"""

from functools import cache

import numpy as np

from drqi import fast
from drqi.core.arrays import Floats
from drqi.core.mdp import MDP
from drqi.experiments.sweep import Case, Experiment, Measurement, Panel, Settings
from drqi.io import sepsis
from drqi.learn.fit import fit
from drqi.learn.methods import OPTIONS
from drqi.simulate.sampling import sample


def cases(settings: Settings) -> list[Case]:
    return [("trajectories", n) for n in settings["sizes"]]


def run(settings: Settings, kind: str, n: int, seed: int) -> list[Measurement]:
    model, clinicians, landmarks = _world(settings["gamma"])
    log = sample(model, n, policy=clinicians, mode=kind, seed=seed)
    points = []
    for method in settings["methods"]:
        result = fit(
            log,
            method=method,
            gamma=model.gamma,
            delta=settings["delta"],
            reward_range=(0, 1),
            sigma=settings["sigma"] if "sigma" in OPTIONS[method] else None,
            seed=seed,
        )
        worth = fast.evaluate(model, result.policy).start_value
        points.append(Measurement("value", method, n, worth))
        if result.lower_bound is None:
            claimed = float(model.start @ np.asarray(result.values))
            points.append(Measurement("estimate", method, n, claimed))
        else:
            points.append(Measurement("bound", method, n, result.lower_bound))
    return points + [Measurement("value", name, n, value) for name, value in landmarks.items()]


@cache
def _world(gamma: float) -> tuple[MDP, Floats, dict[str, float]]:
    model, clinicians = sepsis.load(gamma)
    landmarks = {
        "(optimal policy)": fast.solve(model).start_value,
        "(clinicians)": fast.evaluate(model, clinicians).start_value,
    }
    return model, clinicians, landmarks


EXPERIMENT = Experiment(
    "sepsis",
    "ICU-Sepsis (a benchmark, not clinical advice)",
    settings={
        "seeds": 8,
        "sizes": [10_000, 30_000, 100_000, 300_000, 1_000_000],
        "gamma": 0.99,
        "delta": 0.05,
        "sigma": 0.01,
        "methods": [name for name, own in OPTIONS.items() if "features" not in own],
    },
    quick={"seeds": 2, "sizes": [3000, 20_000]},
    cases=cases,
    run=run,
    panels={
        "value": Panel("What the policy is worth", "rows", "true value"),
        "bound": Panel("What is proved", "rows", "lower bound"),
        "estimate": Panel("What the methods without a bound claim", "rows", "own estimate"),
    },
    panels_per_row=3,
)
