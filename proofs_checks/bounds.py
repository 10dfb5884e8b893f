"""The bounds as numbers, and their inverses."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, overload

import numpy as np
import sympy
from numpy.typing import ArrayLike

from drqi.core import arrays
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.proofs_checks import formulas
from drqi.proofs_checks.formulas import FORMULAS, Formula
from drqi.proofs_checks.setting import Setting, positive

BOUNDS = tuple(FORMULAS)

# log(N)^2 / N falls from e^2 on, and with it every bound.
_FALLING_FROM = 8
_MOST_SAMPLES = int(1e300)


@overload
def loss_bound(
    name: str, setting: Setting, samples: float, *, iterations: int | None = None
) -> float: ...
@overload
def loss_bound(
    name: str, setting: Setting, samples: ArrayLike, *, iterations: int | None = None
) -> Floats: ...
def loss_bound(
    name: str, setting: Setting, samples: ArrayLike, *, iterations: int | None = None
) -> float | Floats:
    """A theorem's bound on the loss V* - V of the learned policy.

    It is in the units of `setting.reward_range`. A result of that range's length over 1 - gamma
    or more says nothing, since no loss is larger. Only the repaired Theorems 3 to 7 are
    guarantees: the others are as printed, or depend on `setting.constant`.

    Args:
        name: One of `BOUNDS`.
        setting: The sizes and coefficients of the problem.
        samples: The number of logged transitions, or an array of such numbers.
        iterations: The number of sweeps; by default the learner has converged.

    Examples:
        >>> lake = Setting(states=16, actions=4, gamma=0.99, concentrability=2)
        >>> round(loss_bound("theorem-3", lake, 1e12), 2)
        14.34
    """
    formula, sizes = _formula(name), arrays.floats(samples, "samples")
    found = np.empty(sizes.shape)
    for at, size in np.ndenumerate(sizes):
        if not 1 <= size <= _MOST_SAMPLES:
            raise InputError(f"samples must lie between 1 and 1e300, not {size:g}")
        found[at] = evaluate(formula, setting, float(size), iterations)
        _require_conditions(name, setting, float(size), float(found[at]))
    return found if sizes.ndim else float(found)


def samples_needed(
    name: str, setting: Setting, epsilon: float, *, iterations: int | None = None
) -> float:
    """The least N from which `loss_bound` stays at or below `epsilon`; infinite if there is none.

    Examples:
        >>> lake = Setting(states=16, actions=4, gamma=0.99, concentrability=2)
        >>> f"{samples_needed('theorem-3', lake, 100):.3g}"
        '2.06e+10'
    """
    formula, target = _formula(name), positive(epsilon, "epsilon")
    evaluate(formula, setting, _FALLING_FROM, iterations)  # Names what the setting lacks.
    _require_conditions(name, setting, _MOST_SAMPLES, target)
    return invert(formula, setting, target, iterations)


def evaluate(
    formula: Formula, setting: Setting, samples: float, iterations: int | None = None
) -> float:
    steps = math.inf if iterations is None else arrays.whole_number(iterations, "iterations")
    expression = formula.statistical + formula.tail
    bound = _value(formula, expression, setting, samples=samples, iterations=steps)
    if expression.has(formulas.coverage) and samples < _covering_samples(setting):
        bound = max(bound, 1 / (1 - setting.gamma))
    return bound if bound == math.inf else bound * scale(formula, setting)


def scale(formula: Formula, setting: Setting) -> float:
    """The length of the range of rewards, which the sources take to be 1.

    Shifting every reward changes no loss, unless episodes end: the ending goes on paying 0. The
    radius of LM-DRQI is for a range that holds 0 too.
    """
    low, high = setting.reward_range
    if setting.may_end or formula.statistical.has(formulas.d):
        low, high = min(low, 0), max(high, 0)
    return float(high - low)


def _covering_samples(setting: Setting) -> float:
    """From here on a log has half of its law's coverage, except with probability delta.

    This is the matrix Chernoff bound, for terms whose norm is at most the leverage.
    """
    if setting.leverage is None or setting.dimension is None:
        return 0
    return 8 * setting.leverage * math.log(setting.dimension / setting.delta)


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


def _value(formula: Formula, expression: Any, setting: Setting, **more: float) -> float:
    known = {**vars(setting), "horizon": 1 / (1 - setting.gamma), **more}
    for symbol, variant in formula.variants.items():
        if known[variant] is not None:
            known[symbol.name] = known[variant]
    if setting.states is not None:
        known["states"] += setting.may_end
    if setting.leverage is not None and known["coverage"] is not None:
        known["coverage"] /= 2
    names, function = _compiled(expression)
    if missing := [name for name in names if known[name] is None]:
        hint = "; it is for linear MDPs" if "dimension" in missing else ""
        raise InputError(f"this bound needs {' and '.join(missing)} in its setting{hint}")
    arguments = {name: float(known[name]) for name in names}
    if arguments.get("concentrability") == math.inf or arguments.get("coverage") == 0:
        return math.inf
    try:
        return float(function(*arguments.values()))
    except ValueError as error:
        raise InputError(f"this bound is not defined for {arguments}") from error


def _require_conditions(name: str, setting: Setting, samples: float, bound: float) -> None:
    formula = FORMULAS[name]
    epsilon = bound / (scale(formula, setting) or 1)
    for condition in formula.conditions:
        if not _value(formula, condition, setting, samples=samples, epsilon=epsilon):
            raise InputError(f"the bound {name} is stated only for {condition}")


def _formula(name: str) -> Formula:
    if name not in FORMULAS:
        raise InputError(f"unknown bound {name!r}; choose from {', '.join(BOUNDS)}")
    return FORMULAS[name]


@cache
def _compiled(expression: Any) -> tuple[list[str], Callable[..., float]]:
    symbols = sorted(expression.free_symbols, key=str)
    return [symbol.name for symbol in symbols], sympy.lambdify(symbols, expression, "math")
