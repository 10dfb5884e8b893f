"""Sources of columns whose values have types: Parquet, JSON and arrays in memory.

No library sees the name of a file, so none takes it for a pattern or a URL.
"""

import json
import shutil
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from drqi.core.arrays import Ints
from drqi.core.errors import InputError
from drqi.core.labels import Labels, or_missing
from drqi.io.tables import cells, database

# The numbers of some rows, from 0, and their columns as Arrow or NumPy arrays.
Batch: TypeAlias = tuple[Ints, list[Any]]
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


class Reader:
    """A source of rows. `name` is what messages call it."""

    name: str
    header: Sequence[str]
    # What a number such as 1.234 or 1,234 is taken to use, unless other numbers show otherwise.
    decimal_mark = "."
    # The states and the actions, if the source declares them.
    spaces: tuple[Labels, Labels] | None = None
    # How many environments take turns in the rows, if the source says so.
    copies: int | None = None

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """The columns at these positions of the header."""
        raise NotImplementedError

    def value(self, cell: Any, column: int) -> Any:
        """A cell's content, as a built-in value."""
        return cell

    def label(self, value: Any) -> Hashable:
        label = or_missing(_without_decimals(value))
        return label if isinstance(label, int | float | tuple | None) else str(label) or None

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where a person finds these rows."""
        return [f"row {row + 1}" for row in rows]


class Parquet(Reader):
    """Read with Arrow, since DuckDB renames columns and turns wide decimals into floats."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        with self._opened() as file:
            schema = file.schema_arrow
        self.header = schema.names
        self._is_json = [isinstance(kind, pa.JsonType) for kind in schema.types]

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        start, names = 0, list(dict.fromkeys(self.header[at] for at in wanted))
        with self._opened() as file:
            for batch in file.iter_batches(database.BATCH_ROWS, columns=names):
                yield start + np.arange(len(batch)), [self._column(batch, at) for at in wanted]
                start += len(batch)

    def _column(self, batch: Any, at: int) -> Any:
        name = self.header[at]
        column = batch[batch.schema.get_all_field_indices(name)[self.header[:at].count(name)]]
        return _decoded(column.storage if self._is_json[at] else column)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with _reading(self.name), self._path.open("rb") as file:
            yield parquet.ParquetFile(
                file,
                buffer_size=2**20,
                pre_buffer=False,
                page_checksum_verification=True,
                arrow_extensions_enabled=True,
            )

    def value(self, cell: Any, column: int) -> Any:
        return _from_json(cell) if self._is_json[column] else cell


class Json(Reader):
    """One object per line, or an array of objects."""

    _SCAN = "read_json_objects($path, format = 'auto', hive_partitioning = false)"

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        # A key may appear in the last row only, so all rows are looked at.
        keys = f"SELECT DISTINCT unnest(json_keys(json)) FROM {self._SCAN} ORDER BY 1"
        self.header = [key for _, (found,) in self._query(keys) for key in found.to_pylist()]

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        keys = [self.header[column].replace("~", "~0").replace("/", "~1") for column in wanted]
        chosen = ", ".join(f"cells[{at + 1}]::VARCHAR" for at in range(len(keys)))
        extracted = f"SELECT json_extract(json, $keys) AS cells FROM {self._SCAN}"
        return self._query(f"SELECT {chosen} FROM ({extracted})", keys=[f"/{key}" for key in keys])

    def _query(self, sql: str, **values: Any) -> Iterator[Batch]:
        """The rows of a query in batches. Users' text reaches it only as one of the `values`."""
        with TemporaryDirectory(prefix="drqi-") as folder:
            # DuckDB gets a copy, since it skips checksums and misreads some names of files.
            copy = Path(folder) / "table.json"
            with decompressed(self._path) as content, copy.open("wb") as file:
                shutil.copyfileobj(content, file)
            with database.connect(f"read {self.name}") as connection:
                found = connection.sql(sql, params={"path": database.only(copy), **values})
                start = 0
                for batch in database.arrow_batches(found):
                    yield start + np.arange(len(batch)), batch.columns
                    start += len(batch)

    def value(self, cell: Any, column: int) -> Any:
        return _from_json(cell)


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

    def _column(self, at: int) -> Any:
        try:
            column = _column_of(self._source[self._keys[at]])
        except (ValueError, pa.ArrowException) as error:
            raise InputError(f"{self.name}: cannot read {self.header[at]!r}: {error}") from error
        if column is None:
            raise InputError(f"{self.name}: {self.header[at]!r} is not a column of values")
        return column


def _without_decimals(value: Any) -> Any:
    """A decimal is the label that its digits are in a CSV file."""
    if isinstance(value, tuple):
        return tuple(map(_without_decimals, value))
    if isinstance(value, Decimal):
        return cells.read_label(f"{value:zf}") if value.is_finite() else float(value)
    return value


def _from_json(cell: str | None) -> Any:
    with suppress(ValueError):
        return None if cell is None else json.loads(cell)
    return cell


def _column_of(given: Any) -> Any:
    """A column of any library as an Arrow or NumPy array; None if it is no column at all.

    To make room for a missing value, these libraries turn integers into floats on the way to NumPy.
    So a column goes that way only if nothing is missing.
    """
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


def _decoded(column: Any) -> Any:
    """An Arrow array in one piece, and in a type whose distinct values Arrow can find."""
    if isinstance(column, pa.ChunkedArray):
        return pa.concat_arrays([_decoded(chunk) for chunk in column.chunks])
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _decoded(column.dictionary).take(column.indices)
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
    column = _decoded(column)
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


def compression(path: Path) -> str | None:
    return _COMPRESSIONS.get(path.suffix.lower())


@contextmanager
def _reading(name: object) -> Iterator[None]:
    """Errors of the system and of Arrow become an InputError that says "cannot read <name>"."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {name}: {error}") from error


@contextmanager
def decompressed(path: Path) -> Iterator[Any]:
    """The content as a binary stream. Reading to its end verifies the checksum."""
    codec = compression(path)
    with _reading(path), path.open("rb") as file, pa.input_stream(file, codec) as stream:
        yield stream
