"""CSV in any dialect.

A sniffer may take rows for a preamble or for comments, so the header is found by the names that it
must hold. Fast parsers pass over stray quotes in silence, so Arrow's only gets the lines that can
be read in one way. `records` splits the others, and explains what is wrong with them.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from drqi.core.errors import InputError
from drqi.io.tables import cells, database, files
from drqi.io.tables.headers import HEADER_LINES, check_title
from drqi.io.tables.readers import Batch, Reader
from drqi.io.tables.records import OpenQuote, records

_DELIMITERS = (",", ";", "\t", "|", " ")
_BATCH_CHARACTERS = 2**25
_WHOLE_WITH_COMMA = re.compile(r" *(-?[0-9]+),00? *")


class _Heading(NamedTuple):
    """A candidate for the header, the rows above it, and the line on which it ends."""

    names: list[str]
    above: list[list[str]]
    delimiter: str
    line: int


class Delimited(Reader):
    """`score` says how many of the expected columns a candidate for the header has."""

    def __init__(
        self, path: Path, score: Callable[[Sequence[str]], int], encoding: str | None
    ) -> None:
        self.name, self._text = str(path), partial(files.opened_text, path, encoding)
        with self._text() as text:
            lines = list(islice(text, HEADER_LINES))
        self._line_length = 1 + sum(map(len, lines)) // (len(lines) or 1)
        found = [heading for mark in _DELIMITERS for heading in _headings(lines, mark)]
        if not found:
            raise InputError(f"{path} is empty")
        best = max(found, key=lambda heading: (score(heading.names), -heading.line))
        if not score(best.names):
            best = max(found, key=lambda heading: (heading.delimiter != " ", len(heading.names)))
        self.header, self._above, self._delimiter, self._header_line = best
        self.decimal_mark = "," if self._delimiter == ";" else "."
        self._whole = _whole_columns(lines[self._header_line :]) if self._delimiter == ";" else ()

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        check_title(self._above, self.header, self.name, f"line {self._header_line}")
        size = min(
            database.batch_rows(len(self.header)), 1 + _BATCH_CHARACTERS // self._line_length
        )
        row, line = 0, self._header_line
        with self._text() as text:
            body = islice(text, self._header_line, None)
            while lines := list(islice(body, size)):
                if columns := self._plain_columns(lines, wanted):
                    count, length = len(columns[0]), len(lines)
                    yield row + np.arange(count), columns
                else:
                    # The last record may go on beyond these lines.
                    found, length = self._checked(chain(lines, body), line, len(lines))
                    count = len(found)
                    yield _filled(found, row, wanted)
                row, line = row + count, line + length

    def value(self, cell: Any, column: int) -> Any:
        whole = column in self._whole and _WHOLE_WITH_COMMA.fullmatch(cell or "")
        return whole[1] if whole else cell

    def label(self, value: Any) -> Hashable:
        return cells.read_label(value or "")

    def places(self, rows: Sequence[int]) -> list[str]:
        wanted = set(rows)
        with self._text() as text:
            body = islice(text, self._header_line, None)
            found = self._records(body, self._header_line)
            firsts = islice((first for first, _, record in found if record), max([-1, *rows]) + 1)
            lines = {row: line for row, line in enumerate(firsts) if row in wanted}
        return [f"line {lines[row]}" if row in lines else f"row {row + 1}" for row in rows]

    def _plain_columns(self, lines: list[str], wanted: Sequence[int]) -> list[Any]:
        """The columns if each line is a whole row with well-formed quotes, and otherwise none."""
        content = _plain_text("".join(lines), self._delimiter)
        if content is None:
            return []
        names = [str(at) for at in range(len(self.header))]
        try:
            table = pa.csv.read_csv(
                pa.BufferReader(content),
                pa.csv.ReadOptions(column_names=names, block_size=len(content), use_threads=False),
                pa.csv.ParseOptions(delimiter=self._delimiter),
                pa.csv.ConvertOptions(
                    include_columns=[names[at] for at in wanted],
                    column_types={names[at]: pa.string() for at in wanted},
                ),
            )
        except pa.ArrowInvalid:  # A row has another width than the header.
            return []
        return [column.combine_chunks() for column in table.columns]

    def _checked(self, lines: Iterable[str], above: int, least: int) -> tuple[list[list[str]], int]:
        """The rows that begin in the first `least` lines, and how many lines they take."""
        width = len(self.header)
        needed = 1 + max(at for at, name in enumerate(self.header) if name)
        found, last = [], above
        for first, last, record in self._records(lines, above):
            is_short = len(record) < needed and not _is_blank(record)
            if is_short or (len(record) > width and not _is_blank(record[width:])):
                self._refuse_width(first, record)
            if last > first:
                self._refuse_swallowed(first, last, record)
            if record:
                found.append(record + [""] * (width - len(record)))
            if last >= above + least:
                break
        return found, last - above

    def _refuse_width(self, line: int, record: list[str]) -> None:
        is_long = len(record) > len(self.header)
        hint = ". Put quotes around a cell that holds the separator" if is_long else ""
        if len(record) == len(self.header) + 1 and line == self._header_line + 1:
            hint += ", or name the first column if it holds the row names of R's write.table"
        raise InputError(
            f"{self.name}, line {line}: {self._shown(record)} has {len(record)} cells, but the "
            f"header has {len(self.header)}{hint}"
        )

    def _refuse_swallowed(self, first: int, last: int, record: list[str]) -> None:
        """Two quotes that stand alone, as ditto marks do, make one cell of the rows between."""
        mark = self._delimiter
        if not any(cell.startswith((mark, "\r", "\n")) for cell in record):
            return
        rows = [line.split(mark) for line in re.split(r"\r\n?|\n", mark.join(record))]
        if all(len(row) == len(record) and sum(map(bool, row)) >= 3 for row in rows):
            raise InputError(
                f"{self.name}, lines {first} to {last}: each looks like a row, but a quote joins "
                'them into one. Remove the quote, or write a cell that is only a quote as """"'
            )

    def _shown(self, record: list[str]) -> str:
        return repr(self._delimiter.join(record)[:80])

    def _records(self, lines: Iterable[str], above: int) -> Iterator[tuple[int, int, list[str]]]:
        """Each record's first line, last line and cells. `above` lines precede these."""
        first = above + 1
        try:
            for record, length in records(lines, self._delimiter):
                yield first, first + length - 1, record
                first += length
        except OpenQuote as error:
            raise InputError(f"{self.name}, line {first}: {error}") from error


def _plain_text(lines: str, delimiter: str) -> Any:
    """The lines as bytes without spaces around quotes; None if a row is blank or a quote is odd.

    Arrow's regular expressions are many times faster than Python's on a long text.
    """
    text, mark = pa.scalar(lines, pa.large_string()), f"\\x{ord(delimiter):02x}"

    def has(pattern: str) -> bool:
        return bool(pa.compute.match_substring_regex(text, pattern).as_py())

    def has_only(quoted: str) -> bool:
        cell = rf'(?:[^"\r\n{mark}]*|{quoted})'
        return has(rf"^{cell}(?:[\r\n{mark}]{cell})*$")

    if has(rf'(?:^|[\r\n])[ \t"{mark}]+(?:[\r\n]|$)'):
        return None
    quoted, spaces = r'("(?:[^"\r\n]|"")*")', rf"[^\S\r\n{mark}]*"
    if has_only(quoted):
        return text.as_buffer()
    if has_only(padded := spaces + quoted + spaces):
        return pa.compute.replace_substring_regex(text, padded, r"\1").as_buffer()
    return None


def _is_blank(record: list[str]) -> bool:
    return not "".join(record).strip(" \t")


def _filled(found: list[list[str]], first_row: int, wanted: Sequence[int]) -> Batch:
    """The records that are not blank, as columns."""
    rows = [row for row, record in enumerate(found) if not _is_blank(record)]
    columns = [pa.array([found[row][at] for row in rows], pa.string()) for at in wanted]
    return first_row + np.array(rows, dtype=np.int64), columns


def _whole_columns(lines: list[str]) -> set[int]:
    """The columns that write 3 as 3,0. Elsewhere a label such as 3,0 may be a place on a grid."""
    columns = zip_longest(*(line.replace('"', "").split(";") for line in lines), fillvalue="")
    return {
        at
        for at, column in enumerate(columns)
        if any(filled := [cell.strip() for cell in column])
        and all(map(_WHOLE_WITH_COMMA.fullmatch, filter(None, filled)))
    }


def _headings(lines: list[str], delimiter: str) -> Iterator[_Heading]:
    above: list[list[str]] = []
    line = 0
    while line < len(lines):
        record, length = [lines[line]], 1  # A title need not keep to the rules for quotes.
        with suppress(OpenQuote):
            record, length = next(records(lines[line:], delimiter))
        names, line = [cell.strip() for cell in record], line + length
        # Columns that are aligned with several spaces cannot be told apart by counting.
        if any(names) and (delimiter != " " or all(names)):
            yield _Heading(names, above.copy(), delimiter, line)
        above.append(names)
