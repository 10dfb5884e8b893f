"""The options of the checks: which check takes which, their types, and their defaults."""

import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from drqi.core.arrays import Floats, floats, whole_number
from drqi.core.errors import InputError, choose
from drqi.testing.exact.case import scale_of

# How many random inputs each effort draws, as a multiple of the default.
EFFORTS = {"quick": 0.2, "default": 1.0, "deep": 10.0}
# The axes of `rewards`, among state (0), action (1) and next state (2).
REWARD_AXES = {
    "pair": (0, 1),
    "transition": (0, 1, 2),
    "state": (0,),
    "next-state": (2,),
    "state-to-state": (0, 2),
}
ARRAY_MODULES = {"numpy": "numpy", "torch": "torch", "jax": "jax.numpy"}


class RunOptions(TypedDict, total=False):
    """What every check takes."""

    arrays: Literal["numpy", "torch", "jax"]
    time_limit: float | None
    isolate: bool
    effort: Literal["quick", "default", "deep"] | None
    seed: int | None
    inputs: Sequence[Mapping[str, Any]] | None


class _Sizes(RunOptions, total=False):
    min_states: int
    max_states: int


class _Distances(TypedDict, total=False):
    norm: Literal["tv", "l1"]
    metric: bool | Literal["line"]


class _Accuracy(TypedDict, total=False):
    dtype: Literal["float64", "float32"]
    tol: float | None
    atol: float


class _Rows(_Sizes, _Distances, _Accuracy, total=False):
    domain: Literal["all", "ordinary"]
    sense: Literal["min", "max"]
    support: Literal["simplex", "nominal"]
    nonnegative: bool
    full_support: bool
    min_probability: float
    radius_range: tuple[float, float]


class WorstCaseOptions(_Rows, total=False):
    returns: Literal["value", "distribution", "both"]
    batched: bool | Literal["radii"]
    centre: Literal["any", "uniform"]


class BellmanOptions(_Rows, total=False):
    rewards: Literal["pair", "transition", "state", "next-state", "state-to-state"]
    radii: Literal["shared", "per-pair"]
    rectangular: Literal["sa", "s"]
    terminal: bool
    min_gamma: float
    max_gamma: float


class SolverOptions(BellmanOptions, total=False):
    returns: Literal["value", "policy", "both"]
    horizon: bool


class RadiusOptions(_Sizes, _Distances, total=False):
    min_draws: int


class LearnerOptions(_Sizes, total=False):
    random_rewards: bool
    max_gamma: float
    max_loss: float


class DrqiOptions(_Sizes, _Accuracy, total=False):
    radius: Callable[..., ArrayLike] | None


class LinearOptions(DrqiOptions, total=False):
    form: Literal["A", "B"]


class AnyOptions(_Rows, total=False):
    """What `parametrize_with_checks` takes. Its level decides which of them apply."""

    returns: Literal["value", "distribution", "policy", "both"]
    batched: bool | Literal["radii"]
    centre: Literal["any", "uniform"]
    rewards: Literal["pair", "transition", "state", "next-state", "state-to-state"]
    radii: Literal["shared", "per-pair"]
    rectangular: Literal["sa", "s"]
    terminal: bool
    horizon: bool
    min_gamma: float
    max_gamma: float
    min_draws: int
    random_rewards: bool
    max_loss: float
    radius: Callable[..., ArrayLike] | None
    form: Literal["A", "B"]


_CHOICES: dict[str, Collection[Any]] = {
    "domain": ("all", "ordinary"),
    "sense": ("min", "max"),
    "norm": ("tv", "l1"),
    "support": ("simplex", "nominal"),
    "metric": (False, True, "line"),
    "batched": (False, True, "radii"),
    "centre": ("any", "uniform"),
    "rewards": REWARD_AXES,
    "radii": ("shared", "per-pair"),
    "rectangular": ("sa", "s"),
    "horizon": (False, True),
    "terminal": (False, True),
    "form": ("A", "B"),
    "arrays": ARRAY_MODULES,
    "dtype": ("float64", "float32"),
    "effort": (None, *EFFORTS),
}
_LIMITS = {
    "tol": (0, 1),
    "atol": (0, 1e300),
    "min_probability": (0, 0.01),
    "min_gamma": (0, 1),
    "max_gamma": (0, 1),
    "max_loss": (0, 1),
    "time_limit": (1e-3, 1e6),
}


@dataclass(frozen=True)
class Options:
    """The options with their defaults. The manual's page on the oracle says what each means."""

    domain: str = "all"
    returns: str = "value"
    sense: str = "min"
    norm: str = "tv"
    support: str = "simplex"
    metric: bool | str = False
    batched: bool | str = False
    centre: str = "any"
    rewards: str = "pair"
    radii: str = "shared"
    rectangular: str = "sa"
    horizon: bool = False
    terminal: bool = False
    radius: Callable[..., ArrayLike] | None = None
    form: str = "B"
    arrays: str = "numpy"
    dtype: str = "float64"
    tol: float | None = None
    atol: float = 0.0
    nonnegative: bool = False
    full_support: bool = False
    min_probability: float = 0.0
    radius_range: tuple[float, float] = (0.0, math.inf)
    min_states: int = 1
    max_states: int = 300
    min_gamma: float = 0.0
    max_gamma: float = 1.0
    min_draws: int = 1
    random_rewards: bool = True
    max_loss: float = 0.1
    time_limit: float | None = None
    isolate: bool = False
    effort: str | None = None
    seed: int | None = None
    inputs: Sequence[Mapping[str, Any]] | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            choose(getattr(self, name), name, choices, repr)
        for name, (least, most) in _LIMITS.items():
            value = getattr(self, name)
            is_unset = value is None and name in ("tol", "time_limit")
            if not is_unset and not (isinstance(value, Real) and least <= float(value) <= most):
                raise InputError(f"{name} must lie between {least:g} and {most:g}, not {value!r}")
        whole_number(self.max_states, "max_states", whole_number(self.min_states, "min_states"))
        whole_number(self.min_draws, "min_draws")
        whole_number(self.seed or 0, "seed", 0)
        radii = floats(self.radius_range, "radius_range", allow_inf=True)
        if radii.shape != (2,) or not 0 <= radii[0] <= radii[1] or radii[0] == math.inf:
            raise InputError(f"radius_range must be (least, most), not {self.radius_range}")
        if self.min_gamma > self.max_gamma:
            raise InputError("min_gamma cannot exceed max_gamma")
        if self.radius is not None and not callable(self.radius):
            raise InputError(f"radius must be a function that gives the radii, not {self.radius!r}")

    @property
    def share(self) -> float:
        """The error allowed, as a share of the range of the values."""
        if self.tol is not None:
            return self.tol
        if self.dtype == "float32":
            return 1e-3
        return 1e-4 if self.domain == "ordinary" else 1e-6

    @property
    def radius_unit(self) -> int:
        """The function's radius for a TV radius of 1."""
        return 2 if self.norm == "l1" else 1

    def few_states(self, most: int) -> tuple[int, int]:
        """The range of sizes, cut down to `most` as far as the least permits."""
        return self.min_states, min(self.max_states, max(self.min_states, most))

    def rounding(self, terms: int) -> float:
        """The relative error that rounding alone may cause in a sum of that many terms."""
        return (16 + terms) * float(np.finfo(self.dtype).eps)

    def tolerance(self, values: Floats) -> float:
        """General solvers stop at absolute tolerances, so an ordinary range counts as 1 or more."""
        scale = scale_of(values)
        return self.share * (max(scale, 1) if self.domain == "ordinary" else scale)

    def cast(self, array: ArrayLike) -> Floats:
        """The numbers as the function will see them."""
        return np.asarray(np.asarray(array, dtype=self.dtype).astype(np.float64) + 0.0)

    def effort_and_seed(self) -> tuple[str, int]:
        """The call's own, or else those of the environment, which the pytest plugin sets."""
        effort = self.effort or os.environ.get("DRQI_EFFORT", "default")
        choose(effort, "DRQI_EFFORT", EFFORTS, repr)
        seed = os.environ.get("DRQI_SEED", "0") if self.seed is None else str(self.seed)
        if not seed.isdecimal():
            raise InputError(f"DRQI_SEED must be a whole number of at least 0, not {seed!r}")
        return effort, int(seed)
