"""The one reader and the one writer of tables, whatever they hold and whatever their format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from drqi.core.errors import InputError
from drqi.core.labels import Coded
from drqi.io.outputs import atomic_path
from drqi.io.tables import formats
from drqi.io.tables.blocks import Block, Spellings, fault
from drqi.io.tables.headers import ColumnNames, Layout
from drqi.io.tables.vocabulary import Vocabulary


class Table:
    """A file, data frame, mapping of arrays or Minari dataset, seen as columns with standard names.

    `columns` gives the source's own name, or names, for a standard one. With `others`, the columns
    that play no standard part are read too, under the names in `table.others`. `encoding` is that
    of a text file, if it is not UTF-8.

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
        encoding: str | None = None,
    ) -> None:
        layout = Layout(required, optional, columns or {}, may_be_mapped=columns is not None)
        self.reader = formats.reader_of(source, layout, encoding)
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

    def include(self, *positions: int) -> str:
        """Read the columns at these positions of the header too, under the name returned."""
        name = "column" + "_".join(map(str, positions))
        self.parts[name] = list(positions)
        return name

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


def write_table(columns: Mapping[str, Any], path: str | PathLike[str]) -> None:
    """Write columns, atomically, in the format that the suffix names; CSV if it names none.

    A column is an array of numbers or flags, or labels as a `Coded`.
    """
    write = formats.writer_of(Path(path))
    with atomic_path(path) as draft:
        write(columns, draft)
