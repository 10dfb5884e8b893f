"""LM-DRQI on random linear MDPs: its loss against the size of the log, and against S at fixed d.

The paper has no such experiment. Its theorem predicts a loss that does not grow with S.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from drqi.core.linear import LinearMDP
from drqi.core.log import Log
from drqi.experiments.sweep import Case, Experiment, Measurement, Panel, Settings
from drqi.learn.fit import fit
from drqi.simulate.linear import random_linear_mdp, sample_linear, true_values

_VARIANTS = {
    "lm-drqi, form A": ("A", 1),
    "lm-drqi, form B": ("B", 1),
    "form B, radius 0": ("B", 0),
}


def cases(settings: Settings) -> list[Case]:
    return [(kind, settings["dimension"]) for kind in ("rows", "states")]


def run(settings: Settings, kind: str, dimension: int, seed: int) -> list[Measurement]:
    """A whole curve, since random models differ more than the sizes of one model do."""
    points = []
    for size in settings[f"{kind}_tried"]:
        sizes = {"rows": settings["rows"], "states": settings["states"], kind: size}
        shape = (sizes["states"], settings["actions"], dimension)
        model = random_linear_mdp(*shape, settings["gamma"], seed)
        log = sample_linear(model, sizes["rows"], seed=seed + 1)
        measured = _measure(model, log, settings["delta"])
        points += [
            Measurement(f"{name}-{kind}", method, size, float(y)) for name, method, y in measured
        ]
    return points


def _measure(model: LinearMDP, log: Log, delta: float) -> Iterator[tuple[str, str, Any]]:
    optimum = model.start @ true_values(model)
    myopic = model.start @ true_values(model, (model.features @ model.theta).argmax(axis=1))
    yield "loss", "(best immediate reward)", optimum - myopic
    for method, (form, scale) in _VARIANTS.items():
        result = fit(
            log,
            method="lm-drqi",
            gamma=model.gamma,
            delta=delta,
            reward_range=(0, 1),
            features=model.features,
            theta=model.theta,
            form=form,
            radius_scale=scale,
            sampling="independent",
            start=model.start,
            ties="lowest",
        )
        value = model.start @ true_values(model, np.asarray(result.policy))
        yield "loss", method, optimum - value
        if result.lower_bound is not None:
            yield "gap", method, value - result.lower_bound


EXPERIMENT = Experiment(
    "linear",
    "Random linear MDPs",
    settings={
        "seeds": 10,
        # Form B's radius grows with the horizon, and at gamma 0.9 it stays too wide to plan with.
        "gamma": 0.5,
        "delta": 0.05,
        "actions": 4,
        "dimension": 5,
        "states": 100,
        "rows_tried": [100, 1000, 10_000, 100_000, 1_000_000],
        "rows": 1_000_000,
        "states_tried": [10, 100, 1000, 10_000],
    },
    quick={"seeds": 3, "rows_tried": [100, 10_000], "rows": 10_000, "states_tried": [10, 1000]},
    cases=cases,
    run=run,
    panels={
        "loss-rows": Panel("Loss, at a fixed number of states", "rows", "loss"),
        "loss-states": Panel("Loss, at a fixed number of rows", "states", "loss"),
        "gap-rows": Panel("The bound, at a fixed number of states", "rows", "value - bound"),
        "gap-states": Panel("The bound, at a fixed number of rows", "states", "value - bound"),
    },
)
