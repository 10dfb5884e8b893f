"""What the engine needs to know about one kind of code under test, and a check's options."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import hypothesis
import numpy as np
from hypothesis import strategies as st

from drqi.core.arrays import Floats, floats, whole_number
from drqi.core.errors import InputError, choose
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Case, line_metric, scale_of
from drqi.testing.findings import Outcome

Input = TypeVar("Input")
Call = Callable[[Mapping[str, Any]], Any]

_ALWAYS = ("time_limit", "isolate", "effort", "seed", "inputs")
# How many random inputs each effort draws, as a multiple of the default.
EFFORTS = {"quick": 0.2, "default": 1.0, "deep": 10.0}

_CHOICES: dict[str, Collection[Any]] = {
    "sense": ("min", "max"),
    "norm": ("tv", "l1"),
    "support": ("simplex", "nominal"),
    "metric": (False, True, "line"),
    "batched": (False, True, "radii"),
    "dtype": ("float64", "float32"),
    "effort": (None, *EFFORTS),
}
_LIMITS = {
    "tol": (0, 1),
    "atol": (0, 1e300),
    "min_probability": (0, 0.01),
    "max_gamma": (0, 1),
    "time_limit": (1e-3, 1e6),
}


@dataclass(frozen=True)
class Options:
    """See `drqi.testing.check_worst_case` and the other checks for what each one means."""

    returns: str = "value"
    sense: str = "min"
    norm: str = "tv"
    support: str = "simplex"
    metric: bool | str = False
    batched: bool | str = False
    dtype: str = "float64"
    tol: float | None = None
    atol: float = 0.0
    nonnegative: bool = False
    full_support: bool = False
    min_probability: float = 0.0
    radius_range: tuple[float, float] = (0.0, math.inf)
    min_states: int = 1
    max_states: int = 300
    max_gamma: float = 0.999
    min_draws: int = 1
    random_rewards: bool = True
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

    @property
    def share(self) -> float:
        """The error allowed, as a share of the range of the values."""
        default = 1e-6 if self.dtype == "float64" else 1e-3
        return default if self.tol is None else self.tol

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

    def allowance(self, values: Floats, terms: int) -> float:
        size = float(np.abs(values).max())
        return self.share * scale_of(values) + self.rounding(terms) * size + self.atol

    def admit(self, case: Case) -> Case | None:
        """The nearest case in the stated domain, or None if its size is outside."""
        if not self.min_states <= case.n_states <= self.max_states:
            return None
        p = self._cast(self._admitted_rows(case.p))
        least, most = (end / self.radius_unit for end in self.radius_range)
        metric = line_metric(case.n_states) if self.metric == "line" else case.metric
        case = case.but(
            p=p,
            v=self._admitted_values(case.v),
            radius=self._cast(np.clip(case.radius, least, most)),
            metric=None if metric is None else self._cast(metric),
            nominal=self.support == "nominal",
            maximise=self.sense == "max",
            rewards=None if case.rewards is None else self._admitted_values(case.rewards),
            gamma=min(case.gamma, self.max_gamma),
        )
        if case.lower is None:
            return case
        lower, upper = (self._cast(np.clip(bound, 0, 1)) for bound in case.box)
        return case.but(lower=np.minimum(lower, p), upper=np.maximum(upper, p))

    def _admitted_rows(self, p: Floats) -> Floats:
        least = max(self.min_probability, 1e-30 if self.dtype == "float32" else 0)
        if self.full_support:
            p = np.where(p > 0, p, max(0.01, 2 * least))
        p = _summing_to_one(p)
        is_small = (p > 0) & (p < least)
        return _summing_to_one(np.where(is_small, 2 * least if self.full_support else 0, p))

    def _admitted_values(self, values: Floats) -> Floats:
        return self._cast(values - min(values.min(), 0) if self.nonnegative else values)

    def _cast(self, array: Floats) -> Floats:
        return np.asarray(array.astype(self.dtype).astype(np.float64) + 0.0)


def effort_and_seed(options: Options) -> tuple[str, int]:
    """The call's own, or else those of the environment, which the pytest plugin sets."""
    effort = options.effort or os.environ.get("DRQI_EFFORT", "default")
    choose(effort, "DRQI_EFFORT", EFFORTS, repr)
    seed = os.environ.get("DRQI_SEED", "0") if options.seed is None else str(options.seed)
    if not seed.isdecimal():
        raise InputError(f"DRQI_SEED must be a whole number of at least 0, not {seed!r}")
    return effort, int(seed)


def _summing_to_one(p: Floats) -> Floats:
    """Rows that already do so up to rounding keep their short decimals."""
    p = np.where(p.any(axis=1, keepdims=True), p, 1.0)
    sums = p.sum(axis=1, keepdims=True)
    return np.where(np.abs(sums - 1) < 3e-16, p, p / sums)


class Trial(NamedTuple, Generic[Input]):
    """One input, or two whose outcomes must obey a law."""

    inputs: tuple[Input, ...]
    obeys: Callable[[Outcome, Outcome], bool] | None = None


class Level(ABC, Generic[Input]):
    name: ClassVar[str]
    accepts: ClassVar[tuple[str, ...]]
    time_limit: ClassVar[float] = 10.0
    # For each value of the option `returns`, the keys of a program's answer.
    answers: ClassVar[Mapping[str, tuple[str, ...]]]

    def __init__(self, ball: str | None, given: Mapping[str, Any]) -> None:
        known = (*self.accepts, *_ALWAYS)
        for option in given:
            if option not in known:
                raise InputError(
                    f"check_{self.name} has no option {option}: use {', '.join(known)}"
                )
        self.ball, self.given, self.options = ball or "", given, Options(**given)
        choose(self.options.returns, "returns", self.answers, repr)
        if "metric" in known:
            choose(ball, "ball", EXACT_BALLS, repr)
        for option, default in (("metric", False), ("norm", "tv")):
            takers = [name for name, facts in EXACT_BALLS.items() if option in facts.options]
            if getattr(self.options, option) != default and ball not in takers:
                raise InputError(
                    f"{option} applies to the {' or '.join(takers)} ball, not to {ball}"
                )

    @property
    def keys(self) -> tuple[str, ...]:
        return self.answers[self.options.returns]

    @abstractmethod
    def checks(self) -> list[str]:
        """The names of the checks, in the order in which they run."""

    @abstractmethod
    def trials(self, check: str, amount: float, seed: int) -> Iterator[Trial[Input]]:
        """The check's inputs, drawn when first read. `amount` is the effort, 1 by default."""

    @abstractmethod
    def judge(self, given: Input, call: Call) -> Outcome:
        """Run the code on one input. A Fault may be raised or returned."""

    @abstractmethod
    def simpler(self, given: Input) -> Iterator[Input]:
        """Inputs in the domain that are strictly simpler."""

    @abstractmethod
    def written(self, given: Input) -> dict[str, Any]:
        """The input as plain data."""

    @abstractmethod
    def read(self, data: Mapping[str, Any]) -> Input:
        """The reverse of `written`."""

    def probes(self) -> Sequence[Input]:
        """Inputs whose outcomes help to explain a failure."""
        return ()

    def diagnose(
        self, smallest: tuple[Input, Outcome], probes: Sequence[tuple[Input, Outcome]]
    ) -> tuple[str | None, str | None]:
        """The likely cause, and the pattern of the failures."""
        return None, None


def examples(strategy: st.SearchStrategy[Input], count: int, seed: int) -> list[Input]:
    """Inputs are drawn before any is run, so designed and random ones are shrunk alike."""
    found: list[Input] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def collect(example: Input) -> None:
        found.append(example)

    collect()
    return found
