"""Every tabular method on ICU-Sepsis logs of the clinicians' policy: what it gains and proves.

ICU-Sepsis is a benchmark. Nothing here is clinical advice.
"""

from functools import cache

import numpy as np

from drqi import fast
from drqi.core.arrays import Floats
from drqi.core.mdp import MDP
from drqi.experiments.experiment import Case, Experiment, Measurement, Panel, Settings
from drqi.io import sepsis
from drqi.learn.methods import OPTIONS
from drqi.proofs_checks import learning_curve
from drqi.proofs_checks.learners import LABELS

_METHODS = [name for name, own in OPTIONS.items() if "features" not in own]


def cases(settings: Settings) -> list[Case]:
    return [("trajectories", n) for n in settings["sizes"]]


def run(settings: Settings, kind: str, n: int, seed: int) -> list[Measurement]:
    model, clinicians, landmarks = _world(settings["gamma"])
    methods = {
        name: {"method": name, "start": None, "allowed": None} for name in settings["methods"]
    }
    for name, options in methods.items():
        if "sigma" in OPTIONS[name]:
            options["sigma"] = settings["sigma"]
    curve = learning_curve(
        model,
        clinicians,
        [n],
        methods=methods,
        seeds=[seed],
        delta=settings["delta"],
        mode=kind,
        known_rewards=False,
        measures={
            "estimate": lambda _, fit: None if fit is None else model.start @ np.asarray(fit.values)
        },
        progress=False,
    )
    points = []
    for row in curve.table.to_pylist():
        points.append(Measurement("value", row["method"], n, curve.optimum - row["loss"]))
        if row["lower_bound"] is None:
            points.append(Measurement("estimate", row["method"], n, row["estimate"]))
        else:
            points.append(Measurement("bound", row["method"], n, row["lower_bound"]))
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
        "methods": _METHODS,
    },
    quick={"seeds": 2, "sizes": [3000, 20_000]},
    cases=cases,
    run=run,
    panels={
        "value": Panel("What the policy is worth", "rows", "true value", limits=(0, 1)),
        "bound": Panel("What is proved", "rows", "lower bound", limits=(0, 1)),
        "estimate": Panel(
            "What the methods without a bound claim", "rows", "own estimate", limits=(0, 1)
        ),
    },
    panels_per_row=3,
    labels={
        **{name: LABELS.get(name, name) for name in _METHODS},
        "(optimal policy)": "Optimal policy",
        "(clinicians)": "Clinicians",
    },
)
