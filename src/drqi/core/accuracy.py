"""What `tol` and `rtol` ask of a solver."""

from numbers import Real

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import InputError, SolverError

_DEFAULT = 1e-8
# An error below this meets any `rtol`, so that a value of 0 can.
_UNDERFLOW = 1e-150


def check_options(tol: float | None, rtol: float | None) -> None:
    for name, given in (("tol", tol), ("rtol", rtol)):
        if given is not None and not (isinstance(given, Real) and float(given) > 0):
            raise InputError(f"{name} must be a positive number, not {given!r}")


def aim(values: Floats, tol: float | None, rtol: float | None) -> float | Floats:
    """The error that each value may have. Meeting either of `tol` and `rtol` is enough.

    The default follows small values down, so that the scale of the rewards changes no policy.
    """
    if rtol is not None:
        sizes = np.where(np.isfinite(values), np.abs(values), 0)
        return np.maximum(sizes * (rtol / (1 + rtol)), tol or _UNDERFLOW)
    return tol or _DEFAULT * min(1.0, largest(values))


def largest(values: Floats) -> float:
    """The greatest size of a finite value."""
    size = max(values.max(), -values.min())
    return float(size if size < np.inf else np.abs(values[np.isfinite(values)]).max(initial=0))


def is_met(values: Floats, errors: float | Floats, tol: float | None, rtol: float | None) -> bool:
    return bool(np.all(errors <= aim(values, tol, rtol)))


def require(values: Floats, errors: float | Floats, tol: float | None, rtol: float | None) -> None:
    """Refuse a result that misses what was asked. The default is only an aim."""
    if (tol is None and rtol is None) or is_met(values, errors, tol, rtol):
        return
    if rtol is None:
        raise SolverError(f"rounding permits an error of {np.max(errors):.2g}, not {tol:g}")
    at = np.argmax(errors / aim(values, tol, rtol))
    error = np.broadcast_to(errors, values.shape).flat[at]
    raise SolverError(
        f"rounding permits an error of {error:.2g} in a value of size {abs(values.flat[at]):.2g}, "
        f"which misses an rtol of {rtol:g}: pass a larger one, or also a tol for values near 0"
    )
