"""LM-DRQI on random linear MDPs: its loss against the size of the log, and against S at fixed d.

The paper has no such experiment. Its theorem predicts a loss that does not grow with S.
"""

from collections.abc import Iterator

import numpy as np

from drqi.core.linear import LinearMDP
from drqi.core.policy import one_hot
from drqi.experiments.experiment import Case, Experiment, Measurement, Panel, Settings
from drqi.proofs_checks import learning_curve
from drqi.proofs_checks.truth import Truth
from drqi.simulate.linear import random_linear_mdp

_MYOPIC = "(best immediate reward)"
_SHARED = {"method": "lm-drqi", "reward_range": (0, 1), "ties": "lowest"}
_VARIANTS = {
    "lm-drqi, form A": {**_SHARED, "form": "A"},
    "lm-drqi, form B": {**_SHARED, "form": "B"},
    "form B, radius 0": {**_SHARED, "form": "B", "radius_scale": 0},
}
_FROM_0 = (0, np.inf)


def cases(settings: Settings) -> list[Case]:
    return [(kind, settings["dimension"]) for kind in ("rows", "states")]


def run(settings: Settings, kind: str, dimension: int, seed: int) -> list[Measurement]:
    """A whole curve, since random models differ more than the sizes of one model do."""
    points = []
    for size in settings[f"{kind}_tried"]:
        sizes = {"rows": settings["rows"], "states": settings["states"], kind: size}
        shape = (sizes["states"], settings["actions"], dimension)
        model = random_linear_mdp(*shape, settings["gamma"], seed)
        measured = _measure(model, sizes["rows"], seed, settings["delta"])
        points += [Measurement(f"{name}-{kind}", method, size, y) for name, method, y in measured]
    return points


def _measure(model: LinearMDP, n: int, seed: int, delta: float) -> Iterator[tuple[str, str, float]]:
    yield "loss", _MYOPIC, Truth(model).loss(one_hot(model.rewards.argmax(axis=1), model.n_actions))
    uniform = model.allowed / model.allowed.size
    curve = learning_curve(
        model, uniform, [n], methods=_VARIANTS, seeds=[seed], delta=delta, progress=False
    )
    for row in curve.table.to_pylist():
        yield "loss", row["method"], row["loss"]
        if row["lower_bound"] is not None:
            yield "gap", row["method"], curve.optimum - row["loss"] - row["lower_bound"]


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
        "loss-rows": Panel("Loss, at a fixed number of states", "rows", "loss", limits=_FROM_0),
        "loss-states": Panel("Loss, at a fixed number of rows", "states", "loss", limits=_FROM_0),
        "gap-rows": Panel(
            "The bound, at a fixed number of states",
            "rows",
            "value - bound",
            y_scale="log",
            limits=_FROM_0,
        ),
        "gap-states": Panel(
            "The bound, at a fixed number of rows",
            "states",
            "value - bound",
            y_scale="log",
            limits=_FROM_0,
        ),
    },
    labels={
        _MYOPIC: "Best immediate reward",
        "lm-drqi, form A": "LM-DRQI, form A",
        "lm-drqi, form B": "LM-DRQI, form B",
        "form B, radius 0": "Form B with radius 0",
    },
)
