"""Batches of rows that wait in a temporary file, so that a log may be larger than memory."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from drqi.core.rows import Batches, Rows
from drqi.io import database

_BYTES_IN_MEMORY = 2**24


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
            yield Rows(
                {
                    name: np.frombuffer(self._file.read(size * dtype.itemsize), dtype)
                    for name, dtype in types.items()
                }
            )


class Disk:
    """The `Storage` of a stream."""

    def keep(self, batches: Iterable[Rows]) -> Batches:
        return Spool(batches)

    def sort(self, batches: Batches, keys: Sequence[str]) -> Batches:
        return Spool(_sorted(batches, keys))


def _sorted(batches: Batches, keys: Sequence[str]) -> Iterator[Rows]:
    records = (pa.record_batch(dict(rows.columns)) for rows in batches)
    first = next(records)
    order = ", ".join(f'"{key}"' for key in (*keys, "row"))
    with database.connect("sort the rows") as connection:
        given = pa.RecordBatchReader.from_batches(first.schema, chain([first], records))
        connection.register("given", given)
        result = connection.sql(f"FROM given ORDER BY {order}")
        for batch in database.batches(result):
            yield Rows({name: np.asarray(batch[name]) for name in first.schema.names})
