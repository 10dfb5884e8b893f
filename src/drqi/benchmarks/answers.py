"""What a solver returned, and whether it is right."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import InputError, SolverError

_COUNTS = ("sweeps", "rows_evaluated")
_SAMPLED_STATES = 8
# The shares of the tolerance to which the true values are sought. Rounding may forbid the first.
_SHARES = (0.01, 0.1, 1.0)


class WrongAnswer(Exception):
    """A solver's values contradict the proved ones, or a peer's."""


class _Solved(Protocol):
    @property
    def values(self) -> Floats: ...
    @property
    def error_bound(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Truth:
    """Proved values, and how far from each a right answer may lie."""

    values: Floats
    allowance: Floats

    def check(self, values: Floats) -> None:
        if values.shape != self.values.shape:
            raise WrongAnswer(f"the values have shape {values.shape}, not {self.values.shape}")
        with np.errstate(invalid="ignore"):
            errors = np.where(values == self.values, 0, np.abs(values - self.values))
        worst = np.argmax(errors - self.allowance)  # A NaN comes first.
        found, proved, error, allowed = (
            float(array.flat[worst]) for array in (values, self.values, errors, self.allowance)
        )
        if not error <= allowed:
            is_single = error < np.inf and np.array_equal(values, values.astype(np.float32))
            hint = "; float32 holds about 7 digits, so it may need a larger tol"
            raise WrongAnswer(
                f"state {worst % values.shape[-1]} has the value {found!r} and the proved one is "
                f"{proved!r}: an error of {error:.3g}, where {allowed:.3g} is allowed"
                + (hint if is_single and error < 1e-4 * abs(proved) else "")
            )


def check_tolerance(tol: object, name: str = "tol") -> None:
    if not (isinstance(tol, int | float | np.floating) and 0 < tol < np.inf):
        raise InputError(f"{name} must be a positive number, not {tol!r}")


def prove(solve_to: Callable[..., _Solved], **accuracy: float) -> Truth:
    """The values that `solve_to` gives for a `tol`, an `rtol`, or both, of which one must be met.

    An answer is wrong only if it is too far from every value that the proof leaves possible.
    """
    for name, size in accuracy.items():
        check_tolerance(size, name)
    for share in _SHARES:
        try:
            solved = solve_to(**{name: share * size for name, size in accuracy.items()})
        except SolverError as error:
            cause = error
            continue
        sizes = np.abs(np.nan_to_num(solved.values, posinf=0, neginf=0))
        allowed = np.maximum(accuracy.get("tol", 0), accuracy.get("rtol", 0) * sizes)
        return Truth(solved.values, allowed + np.minimum(solved.error_bound, share * allowed))
    raise InputError(f"drqi cannot prove this model's values so accurately: {cause}")


def values_of(result: Any) -> Floats:
    """From an array, or an object with `values`. A tensor's `values` is a method, and is not it."""
    values = getattr(result, "values", result)
    try:
        return np.array(result if callable(values) else values, dtype=np.float64)
    except (TypeError, ValueError):
        raise WrongAnswer(
            f"the solver must return one value for each state, not this {type(result).__name__}"
        ) from None


def counts_of(result: Any) -> dict[str, int]:
    return {name: int(getattr(result, name)) for name in _COUNTS if hasattr(result, name)}


def summary(values: Floats) -> list[float]:
    """A few numbers, none of which moves further than the finite values do."""
    values = values[np.isfinite(values)]
    if len(values) <= _SAMPLED_STATES:
        return list(values.tolist())
    sampled = values[np.arange(_SAMPLED_STATES) * len(values) // _SAMPLED_STATES]
    return [float(number) for number in (values.min(), values.mean(), values.max(), *sampled)]
