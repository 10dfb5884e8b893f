"""The published experiments, as seeded sweeps that can be resumed."""

from drqi.core.errors import choose
from drqi.experiments import frozenlake, gambler, linear, sepsis
from drqi.experiments.experiment import Experiment

_ALL = (frozenlake.EXPERIMENT, gambler.EXPERIMENT, linear.EXPERIMENT, sepsis.EXPERIMENT)
EXPERIMENTS = {experiment.name: experiment for experiment in _ALL}


def named(name: str) -> Experiment:
    choose(name, "the experiment", EXPERIMENTS)
    return EXPERIMENTS[name]
