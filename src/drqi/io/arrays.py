"""A column of any library as an Arrow or NumPy array, with every digit kept.

To make room for a missing value, these libraries turn integers into floats on the way to NumPy.
So a column goes that way only if nothing is missing.
"""

from typing import Any

import numpy as np
import pyarrow as pa


def column_of(given: Any) -> Any:
    """None if it is no column at all."""
    if isinstance(given, list | tuple):
        return _objects(given)
    if isinstance(given, np.ma.MaskedArray) and given.mask.any():
        return np.where(given.mask, np.array(None), given.data.astype(object))
    if hasattr(given, "isna"):
        return _from_pandas(given)
    if hasattr(given, "get_chunks"):
        return _from_polars(given)
    if hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__"):
        return _from_arrow(given)
    return np.asarray(given) if np.ndim(given) else None


def decoded(column: Any) -> Any:
    """An Arrow array in one piece, and in a type whose distinct values Arrow can find."""
    if isinstance(column, pa.ChunkedArray):
        return pa.concat_arrays([decoded(chunk) for chunk in column.chunks])
    kind = column.type
    if pa.types.is_dictionary(kind):
        return decoded(column.dictionary).take(column.indices)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_decimal(kind):
        return column.cast(pa.decimal256(kind.precision, kind.scale))
    return column


def _from_arrow(given: Any) -> Any:
    column = pa.array(given) if hasattr(given, "__arrow_c_array__") else pa.chunked_array(given)
    if not len(column):
        return np.empty(0)
    column = decoded(column)
    if pa.types.is_fixed_size_list(column.type) and column.type.list_size == 1:
        # As with NumPy, shape (N, 1) is a plain column.
        return _objects([row and row[0] for row in column.to_pylist()])
    return column


def _from_pandas(given: Any) -> Any:
    if given.ndim != 1:  # Several columns of one name.
        return None
    if hasattr(given.dtype, "pyarrow_dtype"):
        return _from_arrow(pa.array(given))
    missing = np.asarray(given.isna())
    if not missing.any() or given.dtype == np.float64:
        return np.asarray(given)
    values = np.full(len(given), None)
    values[~missing] = np.asarray(given[~missing], dtype=object)
    return values


def _from_polars(given: Any) -> Any:
    # Arrow has no 128-bit integers, and would show Python objects as their addresses.
    if any(name in str(given.dtype) for name in ("Int128", "Object")):
        return _objects(given.to_list())
    return _from_arrow(given)


def _objects(values: Any) -> Any:
    return np.fromiter(values, dtype=object, count=len(values))
