"""Gymnasium's environments. Tests name Taxi and CliffWalking without a version, which varies."""

import inspect

import gymnasium
import pytest


def make(name, **options):
    """The environment. Skips the test if this release of Gymnasium lacks one of the options."""
    known = inspect.signature(type(gymnasium.make(name).unwrapped)).parameters
    if missing := options.keys() - known.keys():
        pytest.skip(f"{name} has no option {min(missing)} in Gymnasium {gymnasium.__version__}")
    return gymnasium.make(name, **options)
