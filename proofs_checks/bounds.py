"""The bounds as numbers, and their inverses."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import sympy

from drqi.core import arrays
from drqi.core.errors import InputError
from drqi.proofs_checks.formulas import FORMULAS, Formula

BOUNDS = tuple(FORMULAS)

# log(N)^2 / N falls from e^2 on, and with it every bound.
_FALLING_FROM = 8
_MOST_SAMPLES = 10**300


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a bound depends on, besides the numbers of samples and iterations.

    A bound says which of the optional attributes it needs.

    Attributes:
        concentrability: The coefficient that the bound names: C*, its clipped or robust form, or a
            relative condition number. It may be infinite.
        constant: A value for the constant that the source leaves open. There is no default.
        dimension: A linear MDP's d.
        rank: That of E[phi phi'] under the optimal policy; for a bound with a relative condition
            number, under the data.
        coordinates: How many features the optimal policy ever meets.
        coverage: A linear MDP's sufficient coverage.
        sigma: The KL radius of the robust bounds.
        least_probability: Their Pmin.
    """

    gamma: float
    delta: float = 0.05
    states: int | None = None
    actions: int | None = None
    concentrability: float | None = None
    constant: float | None = None
    dimension: int | None = None
    rank: int | None = None
    coordinates: int | None = None
    coverage: float | None = None
    sigma: float | None = None
    least_probability: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is None and name not in ("gamma", "delta"):
                continue
            if name in ("states", "actions", "dimension", "rank", "coordinates"):
                arrays.whole_number(value, name)
            elif name != "coverage" or value != 0:
                _positive(value, name, allow_inf=name == "concentrability")
        if self.gamma >= 1 or self.delta >= 1:
            raise InputError("gamma and delta must be below 1")


def loss_bound(
    name: str, setting: Setting, samples: float, *, iterations: int | None = None
) -> float:
    """A theorem's bound on the loss V* - V of the learned policy.

    A result of 1 / (1 - gamma) or more says nothing, since no loss is larger. Only the repaired
    Theorems 3 to 7 are guarantees: the others are as printed, or depend on `setting.constant`.

    Args:
        name: One of `BOUNDS`.
        setting: The sizes and coefficients of the problem.
        samples: The number of logged transitions.
        iterations: The number of sweeps; by default the learner has converged.

    Examples:
        >>> lake = Setting(states=16, actions=4, gamma=0.99, concentrability=2)
        >>> round(loss_bound("theorem-3", lake, 1e12), 2)
        14.34
    """
    if _positive(samples, "samples") < 1 or samples > _MOST_SAMPLES:
        raise InputError(f"samples must lie between 1 and 1e300, not {samples}")
    bound = evaluate(_formula(name), setting, samples, iterations)
    _require_conditions(name, setting, samples, bound)
    return bound


def samples_needed(
    name: str, setting: Setting, epsilon: float, *, iterations: int | None = None
) -> float:
    """The least N from which `loss_bound` stays at or below `epsilon`; infinite if there is none.

    Examples:
        >>> lake = Setting(states=16, actions=4, gamma=0.99, concentrability=2)
        >>> f"{samples_needed('theorem-3', lake, 100):.3g}"
        '2.06e+10'
    """
    formula, target = _formula(name), _positive(epsilon, "epsilon")
    evaluate(formula, setting, _FALLING_FROM, iterations)  # Names what the setting lacks.
    _require_conditions(name, setting, _MOST_SAMPLES, target)
    return invert(formula, setting, target, iterations)


def evaluate(
    formula: Formula, setting: Setting, samples: float, iterations: int | None = None
) -> float:
    steps = math.inf if iterations is None else arrays.whole_number(iterations, "iterations")
    expression = formula.statistical + formula.tail
    return _value(expression, setting, samples=samples, iterations=steps)


def invert(
    formula: Formula, setting: Setting, epsilon: float, iterations: int | None = None
) -> float:
    def suffices(samples: int) -> bool:
        return evaluate(formula, setting, samples, iterations) <= epsilon

    if not suffices(_MOST_SAMPLES):
        return math.inf
    low, high = _FALLING_FROM - 1, _FALLING_FROM
    while not suffices(high):
        low, high = high, min(high**2, _MOST_SAMPLES)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    while 1 < high <= _FALLING_FROM and suffices(high - 1):
        high -= 1
    return high


def _value(expression: Any, setting: Setting, **more: float) -> float:
    known = {**vars(setting), "horizon": 1 / (1 - setting.gamma), **more}
    names, function = _compiled(expression)
    if missing := [name for name in names if known[name] is None]:
        raise InputError(f"this bound needs {' and '.join(missing)} in its setting")
    arguments = {name: float(known[name]) for name in names}
    if arguments.get("concentrability") == math.inf or arguments.get("coverage") == 0:
        return math.inf
    try:
        return float(function(*arguments.values()))
    except ValueError as error:
        raise InputError(f"this bound is not defined for {arguments}") from error


def _require_conditions(name: str, setting: Setting, samples: float, bound: float) -> None:
    for condition in FORMULAS[name].conditions:
        if not _value(condition, setting, samples=samples, epsilon=bound):
            raise InputError(f"the bound {name} is stated only for {condition}")


def _formula(name: str) -> Formula:
    if name not in FORMULAS:
        raise InputError(f"unknown bound {name!r}; choose from {', '.join(BOUNDS)}")
    return FORMULAS[name]


def _positive(value: float, name: str, *, allow_inf: bool = False) -> float:
    number = arrays.floats(value, name, allow_inf=allow_inf)
    if number.ndim or number <= 0:
        raise InputError(f"{name} must be a positive number, not {value}")
    return float(number)


@cache
def _compiled(expression: Any) -> tuple[list[str], Callable[..., float]]:
    symbols = sorted(expression.free_symbols, key=str)
    return [symbol.name for symbol in symbols], sympy.lambdify(symbols, expression, "math")
