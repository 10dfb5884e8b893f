"""DuckDB and temporary files, so that a table may be larger than memory.

DuckDB is confined to local files and to a fixed amount of memory.
"""

import glob
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from drqi.core.errors import InputError
from drqi.core.rows import Batches, Rows, Storage

BATCH_ROWS = 2**17

_SETTINGS: dict[str, str | int] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "400MB",
    # Each thread needs buffers of its own within that limit.
    "threads": 2,
}
_BYTES_IN_MEMORY = 2**24


@contextmanager
def connect(task: str) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database. Its errors become an InputError that says "cannot <task>"."""
    with TemporaryDirectory(prefix="drqi-") as spill:
        try:
            with duckdb.connect(config={**_SETTINGS, "temp_directory": spill}) as database:
                database.execute("SET enable_progress_bar = false")
                yield database
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise InputError(f"cannot {task}: {_cause(error)}") from error


def arrow_batches(result: duckdb.DuckDBPyRelation) -> pa.RecordBatchReader:
    # DuckDB 1.5 deprecated the old name, and no other call streams batches of a chosen size.
    read = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader
    return read(BATCH_ROWS)


def only(path: Path) -> str:
    """The pattern that matches this local file alone, whatever its name looks like."""
    return glob.escape(str(path.absolute()))


def _cause(error: Exception) -> str:
    """DuckDB's message, without its advice on options that are not the user's to set."""
    text = str(error)
    for advice in ("Possible ", "Try ", "LINE 1", "\n  file ="):
        text = text.partition(advice)[0]
    return "; ".join(line.strip()[:200] for line in text.splitlines()[:5] if line.strip())


class Spool:
    """Batches that are stored once and read any number of times."""

    def __init__(self, batches: Iterable[Rows]) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="drqi-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._index: list[tuple[int, int, dict[str, np.dtype[Any]]]] = []
        for rows in filter(len, batches):
            types = {name: column.dtype for name, column in rows.columns.items()}
            self._index.append((self._file.tell(), len(rows), types))
            for column in rows.columns.values():
                self._file.write(column.tobytes())

    def __iter__(self) -> Iterator[Rows]:
        for offset, size, types in self._index:
            self._file.seek(offset)
            columns = {}
            for name, dtype in types.items():
                columns[name] = np.frombuffer(self._file.read(size * dtype.itemsize), dtype)
            yield Rows(columns)


class Disk(Storage):
    """The `Storage` of a stream."""

    def keep(self, batches: Iterable[Rows]) -> Batches:
        return Spool(batches)

    def sort(self, batches: Batches, keys: Sequence[str]) -> Batches:
        return Spool(_sorted(batches, keys))


def _sorted(batches: Batches, keys: Sequence[str]) -> Iterator[Rows]:
    records = (pa.record_batch(dict(rows.columns)) for rows in batches)
    first = next(records)
    order = ", ".join(f'"{key}"' for key in (*keys, "row"))
    with connect("sort the rows") as connection:
        given = pa.RecordBatchReader.from_batches(first.schema, chain([first], records))
        connection.register("given", given)
        result = connection.sql(f"FROM given ORDER BY {order}")
        for batch in arrow_batches(result):
            yield Rows({name: np.asarray(batch[name]) for name in first.schema.names})
