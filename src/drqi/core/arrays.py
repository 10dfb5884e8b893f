"""Array types, and the checks that turn users' input into them."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from drqi.core.errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Columns: TypeAlias = NDArray[np.int32]
Bools: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = "ArrayLike | sparse.sparray[Any, Any] | sparse.spmatrix[Any]"
Csr: TypeAlias = "sparse.csr_array[np.float64, tuple[int, int]]"

_Array = TypeVar("_Array", bound=NDArray[Any])

# Wide enough for rows that were normalised in float32.
SUM_TOLERANCE = 1e-6
# Solvers square differences of values, and sum rewards over many steps.
MAX_SIZE = 1e100

_ROUNDED = ". If the numbers are rounded, give six decimals or more, or fractions such as 1/3"


def frozen(array: _Array) -> _Array:
    array.flags.writeable = False
    return array


def floats(values: Any, name: str, *, allow_inf: bool = False) -> Floats:
    """A private float64 copy, free of NaN."""
    if isinstance(values, np.ndarray) and np.iscomplexobj(values):
        raise InputError(f"{name} must hold real numbers, not complex ones")
    if isinstance(values, Mapping):
        raise InputError(f"{name} must hold numbers in an array, by index, and not in a mapping")
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    bad = np.isnan(array) if allow_inf else ~np.isfinite(array)
    if bad.any():
        where = f" at index {np.argwhere(bad)[0].tolist()}" if array.ndim else ""
        raise InputError(f"{name} holds {array[bad][0]}{where}")
    return array


def scrambled(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A one-to-one hash."""
    for _ in range(3):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return bits


def check_size(values: Floats, name: str) -> Floats:
    largest = max(values.max(initial=0), -values.min(initial=0))
    if largest > MAX_SIZE:
        raise InputError(
            f"{name} holds a number of size {largest:g}, and the limit is {MAX_SIZE:g}"
        )
    return values


def flags(values: Any, name: str) -> Bools:
    array = floats(values, name)
    if not np.isin(array, (0, 1)).all():
        raise InputError(f"{name} must hold only true and false, or 1 and 0")
    return array.astype(np.bool_)


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def discount(gamma: float) -> float:
    value = floats(gamma, "gamma")
    if value.ndim or not 0 <= value <= 1:
        raise InputError(f"gamma must lie in [0, 1], not {gamma}")
    return float(value)


def shape_of(matrix: Any, name: str) -> tuple[int, ...]:
    try:
        return tuple(np.shape(matrix))
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths") from error


def is_sparse(matrix: Any) -> bool:
    return sparse.issparse(matrix)


def csr(matrix: Any, name: str) -> Csr:
    """A private, canonical CSR copy. Leading axes are flattened into rows."""
    if not is_sparse(matrix):
        dense = floats(matrix, name)
        if dense.ndim == 0 or dense.size == 0:
            raise InputError(f"{name} must be a non-empty vector or matrix")
        return sparse.csr_array(dense.reshape(-1, dense.shape[-1]))
    rows = matrix if matrix.ndim == 2 else matrix.reshape((-1, matrix.shape[-1]))
    result: Csr = sparse.csr_array(rows).astype(np.float64, copy=True)
    if 0 in result.shape:
        raise InputError(f"{name} must be a non-empty vector or matrix")
    if found := first(~np.isfinite(result.data)):
        (entry,) = found
        where = [int(entry_rows(result.indptr)[entry]), int(result.indices[entry])]
        raise InputError(f"{name} holds {result.data[entry]} at index {where}")
    result.sum_duplicates()
    result.eliminate_zeros()
    return result


def any_in_row(mask: Bools) -> Bools:
    """`mask.any(axis=1)`, which NumPy takes ten times as long over if the rows are short."""
    if mask.shape[1] > 16:
        return np.asarray(mask.any(axis=1))
    return np.asarray(reduce(np.logical_or, mask.T[1:], mask[:, 0].copy()))


def entry_rows(indptr: NDArray[Any]) -> Ints:
    """The row of each entry of a CSR structure."""
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.int64), np.diff(indptr))


def row_pointers(sorted_rows: Ints, n_rows: int) -> Ints:
    return np.concatenate(([0], np.cumsum(np.bincount(sorted_rows, minlength=n_rows))))


def reduce_rows(ufunc: np.ufunc, indptr: NDArray[Any], data: Floats) -> Floats:
    """Reduce each CSR row with `ufunc`; an empty row gives 0."""
    result = np.zeros(len(indptr) - 1)
    filled = np.diff(indptr) > 0
    result[filled] = ufunc.reduceat(data, indptr[:-1][filled])
    return result


def sum_tolerance(indptr: NDArray[Any]) -> Floats:
    """How far each row's sum may be from 1, if its numbers were rounded to six decimals."""
    return SUM_TOLERANCE + 5e-7 * np.minimum(np.diff(indptr), 100)


def normalised(
    indptr: NDArray[Any], weights: Floats, name_row: Callable[[int], str], used: Bools | None = None
) -> Floats:
    """Check that each used row is a distribution, and remove its rounding error."""
    if (weights < 0).any():
        entry = int(np.argmax(weights < 0))
        row = int(np.searchsorted(indptr, entry, side="right")) - 1
        raise InputError(f"{name_row(row)} has a negative probability, {weights[entry]:g}")
    sums = reduce_rows(np.add, indptr, weights)
    off = np.abs(sums - 1) > sum_tolerance(indptr)
    if used is not None:
        off &= used
    if off.any():
        row = int(np.argmax(off))
        advice = _ROUNDED if abs(sums[row] - 1) < 0.02 else ""
        raise InputError(f"{name_row(row)} sums to {sums[row]:.9g}, not 1{advice}")
    return np.asarray(weights / np.repeat(np.where(sums > 0, sums, 1), np.diff(indptr)))


def distribution(values: Any, size: int, name: str) -> Floats:
    weights = floats(values, name)
    if weights.shape != (size,):
        raise InputError(f"{name} must have shape ({size},), not {weights.shape}")
    return normalised(np.array([0, size]), weights, lambda _: name)


def first(mask: Bools) -> tuple[int, ...]:
    """The index of the first true entry; empty if there is none."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape))) if mask.any() else ()
