"""DuckDB and temporary files, so that a table may be larger than memory.

DuckDB is confined to local files and to memory that depends only on the number of columns.
"""

import errno
import glob
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
_BATCH_CELLS = 2**22

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # Each thread needs buffers of its own within the limit on memory.
    "threads": 2,
}
_MEGABYTES, _MEGABYTES_PER_COLUMN = 400, 0.5
_BYTES_IN_MEMORY = 2**24


def batch_rows(width: int) -> int:
    """How many rows of so many columns to take at a time."""
    return min(BATCH_ROWS, 1 + _BATCH_CELLS // width)


@contextmanager
def _using_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot keep temporary files in {tempfile.tempdir or 'any folder'}: "
            f"{error.strerror or error}. Make room there, or set TMPDIR to another folder"
        ) from error


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder that is removed afterwards, however the block ends."""
    with _using_temporary_files(), TemporaryDirectory(prefix="drqi-") as folder:
        yield Path(folder)


@contextmanager
def connect(failure: Callable[[str], Exception], width: int) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database. `failure` makes the error to raise from the cause of one of its own."""
    memory = f"{_MEGABYTES + int(_MEGABYTES_PER_COLUMN * width)}MB"
    with scratch() as spill:
        settings = _SETTINGS | {"memory_limit": memory, "temp_directory": str(spill)}
        try:
            with duckdb.connect(config=settings) as database:
                database.execute("SET enable_progress_bar = false")
                yield database
            return
        except (duckdb.Error, pa.ArrowException, OSError, RuntimeError) as error:
            problem = error
    # DuckDB and Arrow turn Ctrl-C into errors of their own.
    if re.search("Query interrupted|Interrupted!|KeyboardInterrupt", str(problem)):
        raise KeyboardInterrupt from None
    raise failure(_cause(problem)) from problem


def arrow_batches(result: duckdb.DuckDBPyRelation, width: int) -> pa.RecordBatchReader:
    # DuckDB 1.5 deprecated the old name, and no other call streams batches of a chosen size.
    read = getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader
    return read(batch_rows(width))


def only(path: Path) -> str:
    """The pattern that matches this local file alone, whatever its name looks like."""
    return glob.escape(str(path.absolute()))


def _cause(error: Exception) -> str:
    """DuckDB's message, without its advice on options that are not the user's to set."""
    for no_room in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if no_room in str(error):
            return no_room
    text = re.sub(r' (in |to )?file "[^"]*drqi-[^"]*"', "", str(error))  # A temporary one.
    for advice in ("Possible ", "Try ", "LINE 1", "\n  file ="):
        text = text.partition(advice)[0]
    return "; ".join(line.strip()[:200] for line in text.splitlines()[:5] if line.strip())


class Spool:
    """Batches that are stored once and read any number of times."""

    def __init__(self, batches: Iterable[Rows]) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="drqi-")  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self._index: list[tuple[int, int, dict[str, np.dtype[Any]]]] = []
        for rows in filter(len, batches):
            types = {name: column.dtype for name, column in rows.columns.items()}
            self._index.append((self._file.tell(), len(rows), types))
            with _using_temporary_files():
                for column in rows.columns.values():
                    self._file.write(column.tobytes())
                self._file.flush()

    def __iter__(self) -> Iterator[Rows]:
        for offset, size, types in self._index:
            self._file.seek(offset)
            columns = {}
            for name, dtype in types.items():
                columns[name] = np.frombuffer(self._file.read(size * dtype.itemsize), dtype)
            yield Rows(columns)


def _discard(file: Any) -> None:
    with suppress(OSError):  # After a failed write, closing tries that write again.
        file.close()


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
    with connect(
        lambda cause: InputError(f"cannot sort the rows: {cause}"), len(first.schema)
    ) as connection:
        given = pa.RecordBatchReader.from_batches(first.schema, chain([first], records))
        connection.register("given", given)
        result = connection.sql(f"FROM given ORDER BY {order}")
        for batch in arrow_batches(result, len(first.schema)):
            yield Rows({name: np.asarray(batch[name]) for name in first.schema.names})
