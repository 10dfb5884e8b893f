"""An experiment that costs nothing, in a module that workers can import."""

import numpy as np

from drqi.experiments.experiment import Experiment, Measurement, Panel


def cases(settings):
    return [("draw", size) for size in settings["sizes"]]


def run(settings, kind, size, seed):
    mean = np.random.default_rng(seed).normal(settings["mean"], size=size).mean()
    return [Measurement("means", kind, size, float(mean))]


TOY = Experiment(
    "toy",
    "Sample means",
    settings={"seeds": 3, "sizes": [1, 10], "mean": 0},
    quick={},
    cases=cases,
    run=run,
    panels={"means": Panel("Means", "draws", "mean")},
)
