"""Files whose values have types: Parquet, Arrow and JSON."""

import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from drqi.core.errors import InputError
from drqi.io.tables import database, files
from drqi.io.tables.readers import Batch, Reader, decoded

_PIECE = 2**20  # In characters.
_FIRST_VALUE_IS_NESTED = re.compile(r'\{\s*"[^"]*"\s*:\s*[\[{]')


class _Columnar(Reader):
    """A file that Arrow reads. These formats compress themselves, whatever the suffix says."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path
        with self._file() as file:
            schema = self._schema(file)
            self.header = schema.names
            self._is_json = [isinstance(kind, pa.JsonType) for kind in schema.types]

    @abstractmethod
    def _schema(self, file: Any) -> Any: ...

    @abstractmethod
    def _records(self, file: Any, names: list[str]) -> Iterator[Any]:
        """Record batches that hold at least these columns."""

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        start, names = 0, list(dict.fromkeys(self.header[at] for at in wanted))
        with self._file() as file:
            for batch in self._records(file, names):
                yield start + np.arange(len(batch)), [self._column(batch, at) for at in wanted]
                start += len(batch)

    def value(self, cell: Any, column: int) -> Any:
        return _from_json(cell, self.name) if self._is_json[column] else cell

    @contextmanager
    def _file(self) -> Iterator[Any]:
        try:
            with files.reading(self.name), self._path.open("rb") as file:
                yield file
        except UnicodeError as error:
            raise InputError(f"cannot read {self.name}: a column's name is damaged") from error
        except MemoryError as error:
            cause = "it is damaged, or one of its record batches does not fit in memory"
            raise InputError(f"cannot read {self.name}: {cause}") from error

    def _column(self, batch: Any, at: int) -> Any:
        name = self.header[at]
        column = batch[batch.schema.get_all_field_indices(name)[self.header[:at].count(name)]]
        column.validate(full=True)  # Arrow trusts the offsets and the text of a damaged file.
        return decoded(column.storage if self._is_json[at] else column)


class Parquet(_Columnar):
    """Read with Arrow, since DuckDB renames columns and turns wide decimals into floats."""

    def _schema(self, file: Any) -> Any:
        return self._opened(file).schema_arrow

    def _records(self, file: Any, names: list[str]) -> Iterator[Any]:
        yield from self._opened(file).iter_batches(database.batch_rows(len(names)), columns=names)

    def _opened(self, file: Any) -> Any:
        return parquet.ParquetFile(
            file,
            buffer_size=2**20,
            pre_buffer=False,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )


class Feather(_Columnar):
    """Arrow's IPC format for files, which is Feather's, or the one for streams."""

    def _schema(self, file: Any) -> Any:
        return self._opened(file).schema

    def _records(self, file: Any, names: list[str]) -> Iterator[Any]:
        batches = opened = self._opened(file)
        if isinstance(opened, pa.ipc.RecordBatchFileReader):
            batches = map(opened.get_batch, range(opened.num_record_batches))
        size = database.batch_rows(len(names))
        for batch in batches:
            yield from (batch.slice(start, size) for start in range(0, len(batch), size))

    def _opened(self, file: Any) -> Any:
        # Both go by the suffix .arrow, and only the first begins with these bytes.
        beginning = file.read(6)
        file.seek(0)
        if beginning.startswith(b"FEA1"):
            raise InputError(
                f"{self.name} has version 1 of the Feather format. Save it as version 2, or pass "
                "pyarrow.feather.read_table(path) to drqi in Python"
            )
        is_file = beginning == b"ARROW1"
        return pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)


class Json(Reader):
    """One object per line, or an array of objects."""

    _SCAN = "read_json_objects($path, format = 'auto', hive_partitioning = false)"

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.name, self._path, self._encoding = str(path), path, encoding
        beginning = next(self._pieces(), "").strip()
        self._refuse_columns(beginning)
        self._width = 1 + beginning.partition("}")[0].count(":")  # About, to size the memory.
        # A key may appear in the last row only, so all rows are looked at.
        keys = f"SELECT DISTINCT unnest(json_keys(json)) FROM {self._SCAN} ORDER BY 1"
        self.header = [key for _, (found,) in self._query(keys) for key in found.to_pylist()]

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        keys = [self.header[column].replace("~", "~0").replace("/", "~1") for column in wanted]
        extracted = f"SELECT json_extract(json, $keys)::VARCHAR[] FROM {self._SCAN}"
        for rows, (lists,) in self._query(extracted, len(keys), keys=[f"/{key}" for key in keys]):
            cells, firsts = lists.flatten(), len(keys) * np.arange(len(rows))
            yield rows, [cells.take(firsts + at) for at in range(len(keys))]

    def value(self, cell: Any, column: int) -> Any:
        return _from_json(cell, self.name)

    def _pieces(self) -> Iterator[str]:
        with files.opened_text(self._path, self._encoding) as text:
            while piece := text.read(_PIECE):
                yield piece

    def _refuse_columns(self, beginning: str) -> None:
        if _is_whole_table(beginning):
            raise InputError(
                f"{self.name} is one JSON object that holds the whole table, as pandas' to_json "
                'writes by default. drqi needs an object for each row: use orient="records", or '
                "pass pandas.read_json(path) to drqi in Python"
            )

    def _failure(self, cause: str) -> InputError:
        # DuckDB counts objects and not lines, and may be one ahead.
        cause = re.sub(r", at byte [0-9]+ in \S+ ([0-9]+)", r" in or just before object \1", cause)
        return InputError(f"cannot read {self.name}: {cause}")

    def _query(self, sql: str, width: int = 1, **values: Any) -> Iterator[Batch]:
        """The rows of a query in batches. Users' text reaches it only as one of the `values`."""
        with database.scratch() as folder:
            # DuckDB gets a copy, since it skips checksums and misreads some names of files.
            copy = folder / "table.json"
            with copy.open("w", encoding="utf-8", newline="") as file:
                file.writelines(self._pieces())
            with database.connect(self._failure, max(width, self._width)) as connection:
                found = connection.sql(sql, params={"path": database.only(copy), **values})
                start = 0
                for batch in database.arrow_batches(found, width):
                    yield start + np.arange(len(batch)), batch.columns
                    start += len(batch)


def _is_whole_table(beginning: str) -> bool:
    """Whether the file begins with an object that is too large for a row, or has no plain value."""
    if not _FIRST_VALUE_IS_NESTED.match(beginning):
        return False
    try:
        first, end = json.JSONDecoder().raw_decode(beginning)
    except (ValueError, RecursionError):
        return len(beginning) > _PIECE / 2
    return end == len(beginning) and all(isinstance(part, list | dict) for part in first.values())


def _from_json(cell: str | None, name: str) -> Any:
    try:
        return None if cell is None else json.loads(cell)
    except ValueError:
        return cell
    except RecursionError as error:
        raise InputError(f"{name} has a value whose brackets are nested too deeply") from error
