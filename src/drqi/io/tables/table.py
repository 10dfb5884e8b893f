"""The one reader and the one writer of tables, whatever they hold and whatever their format."""

import json
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from drqi.core.errors import InputError
from drqi.core.labels import Coded
from drqi.io.outputs import atomic_path
from drqi.io.tables import buffers, cells, database, minari, readers
from drqi.io.tables.blocks import Block, Spellings, fault
from drqi.io.tables.delimited import Delimited
from drqi.io.tables.headers import ColumnNames, Layout
from drqi.io.tables.readers import Arrays, Json, Parquet, Reader
from drqi.io.tables.vocabulary import Vocabulary

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# For each suffix, its reader and what DuckDB needs to write it.
_TYPED_FORMATS: dict[str, tuple[Callable[[Path], Reader], str]] = {
    ".parquet": (Parquet, "FORMAT parquet"),
    ".pq": (Parquet, "FORMAT parquet"),
    ".jsonl": (Json, "FORMAT json"),
    ".ndjson": (Json, "FORMAT json"),
    ".json": (Json, "FORMAT json, ARRAY true"),
}


class Table:
    """A file, data frame, mapping of arrays or Minari dataset, seen as columns with standard names.

    `columns` gives the source's own name, or names, for a standard one. With `others`, the columns
    that play no standard part are read too, under the names in `table.others`.

    >>> table = Table({"State": ["a", "b"], "p": [0.5, 0.5]}, ["state"], others=True)
    >>> [(block.labels("state").expanded(), block.numbers("p").sum()) for block in table.blocks()]
    [(['a', 'b'], np.float64(1.0))]
    """

    def __init__(
        self,
        source: Any,
        required: Sequence[str],
        optional: Sequence[str] = (),
        *,
        columns: ColumnNames | None = None,
        others: bool = False,
    ) -> None:
        layout = Layout(required, optional, columns or {}, may_be_mapped=columns is not None)
        self.reader = _open(source, layout)
        self.name, header = self.reader.name, self.reader.header
        self.parts = layout.match(header, self.name)
        used = {at for positions in self.parts.values() for at in positions}
        self.unused = [at for at, name in enumerate(header) if name and at not in used]
        self.others = [header[at] for at in self.unused]
        if others:
            for at in self.unused:
                if self.parts.setdefault(header[at], [at]) != [at]:
                    raise InputError(f"{self.name} has the column {header[at]!r} more than once")

    def __contains__(self, part: str) -> bool:
        return part in self.parts

    def include(self, at: int) -> str:
        """Read the column at this position of the header too, under the name that is returned."""
        self.parts[f"column{at}"] = [at]
        return f"column{at}"

    def blocks(self) -> Iterator[Block]:
        """All rows but the empty ones, some at a time. There is at least one."""
        wanted = list(dict.fromkeys(at for positions in self.parts.values() for at in positions))
        spellings, is_empty = Spellings(self.reader), True
        for rows, columns in self.reader.batches(wanted):
            if len(rows):
                is_empty = False
                by_position = dict(zip(wanted, columns, strict=True))
                yield Block(self.reader, self.parts, rows, by_position, spellings)
        if is_empty:
            raise InputError(f"{self.name} has no rows")
        spellings.check()

    def records(self, **readers: Callable[[Block, str], Any]) -> Iterator[tuple[Any, ...]]:
        """Each row's number, then its cells as the given methods of `Block` read them.

        A column that the table lacks gives None.
        """
        vocabularies = {part: Vocabulary(part.replace("_", " ")) for part in readers}
        for block in self.blocks():
            columns: list[list[Any]] = [block.rows.tolist()]
            for part, read in readers.items():
                column = read(block, part) if part in self else np.full(len(block.rows), None)
                if isinstance(column, Coded):
                    columns.append(vocabularies[part].as_first_spelled(column))
                else:
                    columns.append(column.tolist())
            yield from zip(*columns, strict=True)
        for vocabulary in vocabularies.values():
            vocabulary.warn(self.name)

    def fault(self, row: int, cause: str) -> InputError:
        return fault(self.reader, row, cause)


def _open(source: Any, layout: Layout) -> Reader:
    if isinstance(source, str | PathLike):
        return _open_file(Path(source), layout)
    if hasattr(source, "iterate_episodes"):
        return minari.from_dataset(source)
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "columns"):
        return Arrays(source, "the table")
    return _unpacked(source, "the table")


def _unpacked(source: Any, name: str) -> Reader:
    if buffer := buffers.unpacked(source):
        reader = Arrays(buffer.columns, name)
        reader.copies = buffer.copies
        return reader
    raise InputError(
        "a table must be a path, a data frame, a mapping of columns, a replay buffer or a Minari "
        f"dataset, not a {type(source).__name__}"
    )


def _open_file(path: Path, layout: Layout) -> Reader:
    if folder := minari.folder_of(path):
        return minari.from_folder(folder)
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "does not exist as a local file"
        raise InputError(f"{path} {cause}")
    suffix = _format(path)
    if suffix == ".npz":
        try:
            return _unpacked(np.load(path, allow_pickle=False), str(path))
        except (AttributeError, BadZipFile, EOFError, ValueError) as error:
            raise InputError(f"cannot read {path}: it is not an archive of NumPy arrays") from error
    if suffix in _TYPED_FORMATS:
        return _TYPED_FORMATS[suffix][0](path)
    return Delimited(path, layout.score)


def _format(path: Path) -> str:
    suffix = (path.with_suffix("") if readers.compression(path) else path).suffix.lower()
    if suffix in _SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet's own format: use CSV in its place")
    return suffix


def write_table(columns: Mapping[str, Any], path: str | PathLike[str]) -> None:
    """Write columns, atomically, in the format that the suffix names; CSV if it names none.

    A column is an array of numbers or flags, or labels as a `Coded`.
    """
    suffix = _format(Path(path))
    if suffix == ".npz":
        raise InputError(f"cannot write {path}: use CSV, TSV, Parquet or JSON Lines")
    options = _TYPED_FORMATS[suffix][1] if suffix in _TYPED_FORMATS else None
    arrays, selected = {}, []
    for at, (name, column) in enumerate(columns.items()):
        arrays[f"c{at}"], cast = _stored(column, is_typed=options is not None)
        title = name if options else str(cells.spell_label(name))
        escaped = title.replace('"', '""')
        selected.append(f'c{at}{cast} AS "{escaped}"')
    delimiter = "\t" if suffix in (".tsv", ".tab") else ","
    options = options or f"FORMAT csv, DELIMITER '{delimiter}'"
    if (codec := readers.compression(Path(path))) and options != "FORMAT parquet":
        options += f", COMPRESSION {codec}"  # DuckDB's own guess fails on a name with a "?".
    with atomic_path(path) as draft, database.connect(f"write {path}") as connection:
        connection.register("given", pa.table(arrays))
        target = str(draft).replace("'", "''")  # Older DuckDB takes no parameter after TO.
        copy = f"COPY (SELECT {', '.join(selected)} FROM given) TO '{target}' ({options})"
        connection.execute(copy)


def _stored(column: Any, is_typed: bool) -> tuple[Any, str]:
    """The column as an Arrow array, and the cast that tells a reader how to take it."""
    if not isinstance(column, Coded):
        return pa.array(np.asarray(column)), ""
    kinds = {_kind(label) for label in column.labels if label is not None}
    if not is_typed:
        values, cast = pa.array(map(cells.spell_label, column.labels), pa.string()), ""
    elif kinds in ({int}, {str}):
        values, cast = pa.array(column.labels), ""
    else:
        texts = [None if at is None else json.dumps(at, default=str) for at in column.labels]
        values, cast = pa.array(texts, pa.string()), "::JSON"
    return values.take(column.codes % len(values)), cast


def _kind(label: Hashable) -> type:
    return object if isinstance(label, int) and abs(label) >= 2**63 else type(label)
