"""Columns that are in memory already: data frames, Arrow tables and mappings of arrays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from drqi.core.errors import InputError
from drqi.io.tables import database
from drqi.io.tables.readers import Batch, Reader, decoded, objects


def collected(source: Any) -> Any:
    """The rows of a lazy frame of Polars or Dask, or of an Arrow dataset; else the source."""
    for method in ("collect", "compute", "to_table"):
        # DuckDB's to_table would store the rows, and its relations are streams anyway.
        if hasattr(type(source), method) and not hasattr(type(source), "create_view"):
            source = getattr(source, method)()
            break
    if hasattr(source, "iloc"):  # A pandas index with names or dates is a column like any other.
        if source.index.name is None and source.index.dtype.kind == "M":
            source = source.rename_axis("index")
        levels = [name for name in source.index.names if name is not None and name not in source]
        return source.reset_index(levels) if levels else source
    return source


class Arrays(Reader):
    """A data frame, an Arrow table, or a mapping from names to columns."""

    def __init__(self, source: Any, name: str) -> None:
        # A frame of pandas or Polars may have unused columns that Arrow cannot hold.
        is_frame = hasattr(source, "iloc") or hasattr(source, "get_column")
        if hasattr(source, "__arrow_c_stream__") and not is_frame:
            source = pa.table(source)
        self.name, self._source = name, source
        if isinstance(source, Mapping):
            self._keys = list(source)
        else:
            self._keys = list(getattr(source, "column_names", None) or source.columns)
        self.header = [str(key) for key in self._keys]

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        self._check_alignment(wanted)
        columns = [self._column(at) for at in wanted]
        size = len(columns[0])
        for at, column in zip(wanted, columns, strict=True):
            if len(column) != size:
                raise InputError(
                    f"{self.name}: {self.header[at]!r} has {len(column)} rows, but "
                    f"{self.header[wanted[0]]!r} has {size}"
                )
        for start in range(0, size, database.BATCH_ROWS):
            stop = min(start + database.BATCH_ROWS, size)
            yield np.arange(start, stop), [column[start:stop] for column in columns]

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"index {row}" for row in rows]

    def _check_alignment(self, wanted: Sequence[int]) -> None:
        """Columns are paired by position, where pandas would pair them by their index."""
        given = (self._source[self._keys[at]] for at in wanted if isinstance(self._source, Mapping))
        indexes = [column.index for column in given if hasattr(column, "iloc")]
        for index in indexes[1:]:
            if not index.equals(indexes[0]) and index.symmetric_difference(indexes[0]).empty:
                raise InputError(
                    f"{self.name}: its Series have the same index in different orders. Pass "
                    "pandas.DataFrame(columns) to pair them by index, or arrays to go by position"
                )

    def _column(self, at: int) -> Any:
        try:
            column = _column_of(self._source[self._keys[at]])
        except (ValueError, pa.ArrowException) as error:
            raise InputError(f"{self.name}: cannot read {self.header[at]!r}: {error}") from error
        if column is None:
            raise InputError(f"{self.name}: {self.header[at]!r} is not a column of values")
        return column


def _column_of(given: Any) -> Any:
    """A column of any library as an Arrow or NumPy array; None if it is no column at all.

    To make room for a missing value, these libraries turn integers into floats on the way to NumPy.
    So a column goes that way only if nothing is missing.
    """
    if isinstance(given, list | tuple):
        return objects(given)
    if isinstance(given, np.ma.MaskedArray) and given.mask.any():
        return np.where(given.mask, np.array(None), given.data.astype(object))
    if hasattr(given, "isna"):
        return _from_pandas(given)
    if hasattr(given, "get_chunks"):
        return _from_polars(given)
    if hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__"):
        return _from_arrow(given)
    return np.asarray(given) if np.ndim(given) else None


def _from_arrow(given: Any) -> Any:
    column = pa.array(given) if hasattr(given, "__arrow_c_array__") else pa.chunked_array(given)
    if not len(column):
        return np.empty(0)
    column = decoded(column)
    if pa.types.is_fixed_size_list(column.type) and column.type.list_size == 1:
        # As with NumPy, shape (N, 1) is a plain column.
        return objects([row and row[0] for row in column.to_pylist()])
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
        return objects(given.to_list())
    return _from_arrow(given)
