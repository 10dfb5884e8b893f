"""Spreadsheets' own files. Text in a cell means what it does in CSV; others keep their type."""

import logging
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from drqi.core.errors import InputError
from drqi.core.labels import plain
from drqi.io.tables import cells, database, files, formulas
from drqi.io.tables.headers import HEADER_LINES, Layout, check_title
from drqi.io.tables.readers import Batch, Reader, objects

# zipfile raises NotImplementedError where a damaged header names an unknown compression.
_DAMAGE = (CalamineError, BadZipFile, ParseError, KeyError, NotImplementedError, StopIteration)


class _Sheet(NamedTuple):
    """`top` are the first rows as text, the last of which is the likeliest header.

    `kinds` has the types of the cells in the row below that, with None for a blank.
    """

    cells: Any
    top: list[list[str]]
    kinds: list[type | None]


class Workbook(Reader):
    """The one visible sheet that has the table's columns. A formula counts as its saved value."""

    rounded_from = 1e15  # Spreadsheets keep 15 digits.

    def __init__(self, path: Path, layout: Layout) -> None:
        self.name = str(path)
        with self._refusing(), path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            shown = [
                book.get_sheet_by_name(sheet.name)
                for sheet in book.sheets_metadata
                if (sheet.typ, sheet.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            ]
            sheets = [_headed(sheet, layout) for sheet in shown if sheet.start is not None]
        if not sheets:
            raise InputError(f"{path} is empty")
        self._sheet, top, _ = _only_one(sheets, layout, self.name)
        *self._above, self.header = top
        with self._refusing():
            uncomputed = formulas.first_placeholder(path, self._sheet.name)
        if uncomputed:
            raise InputError(
                f"{path}, sheet {self._sheet.name!r}: the formula in {uncomputed} has never been "
                "computed. Have a spreadsheet recalculate and save the file, or write the values"
            )

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        check_title(self._above, self.header, self.name, f"row {len(self._above) + 1}")
        body = enumerate(islice(self._sheet.iter_rows(), len(self._above) + 1, None))
        filled = ((at, row) for at, row in body if any(map(_has_value, row)))
        while True:
            with self._refusing():
                batch = list(islice(filled, database.batch_rows(len(self.header))))
            if not batch:
                return
            numbers, rows = zip(*batch, strict=True)
            yield np.array(numbers), [objects([_value(row[at]) for row in rows]) for at in wanted]

    def label(self, value: Any) -> Hashable:
        return cells.read_label(value) if isinstance(value, str) else super().label(value)

    def places(self, rows: Sequence[int]) -> list[str]:
        return [f"sheet {self._sheet.name!r}, row {len(self._above) + row + 2}" for row in rows]

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            with files.reading(self.name):
                yield
        except BaseException as error:
            # A panic of the Rust library is no Exception, and its class cannot be imported.
            if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
                raise
            raise InputError(
                f"cannot read {self.name} as a workbook: {error}. If a spreadsheet opens it, save "
                "it there as .xlsx without a password, or as CSV"
            ) from error


def _headed(sheet: Any, layout: Layout) -> _Sheet:
    rows = list(islice(sheet.iter_rows(), HEADER_LINES))
    top = [[str(plain(cell)).strip() for cell in row] for row in rows]
    scores = [layout.score(row) for row in top]
    if not any(scores):
        scores = [sum(map(bool, row)) for row in top]
    header = scores.index(max(scores))
    below = rows[min(header + 1, len(rows) - 1)]
    return _Sheet(sheet, top[: header + 1], [_kind(cell) for cell in below])


def _only_one(sheets: list[_Sheet], layout: Layout, name: str) -> _Sheet:
    """The sheet with the table, unless another may hold more of its rows."""
    fitting = [sheet for sheet in sheets if layout.fits(sheet.top[-1])]
    best = max(fitting or sheets, key=lambda sheet: layout.score(sheet.top[-1]))
    alike = [sheet for sheet in sheets if sheet in fitting or (fitting and _continues(sheet, best))]
    if len(alike) > 1:
        names = " and ".join(repr(sheet.cells.name) for sheet in alike[:5])
        raise InputError(
            f"{name}: the sheets {names} all seem to have the columns "
            f"{', '.join(layout.required)}. Put the rows on one sheet, or hide the sheets that are "
            "not to be read"
        )
    if len(sheets) > 1:
        logging.getLogger("drqi").info("%s: only the sheet %r is read", name, best.cells.name)
    return best


def _continues(sheet: _Sheet, table: _Sheet) -> bool:
    """Whether it has the table's numbers and texts, although with another header or none."""
    if len(sheet.kinds) != len(table.kinds):
        return False
    filled = [pair for pair in zip(sheet.kinds, table.kinds, strict=True) if None not in pair]
    return (float, float) in filled and all(one is other for one, other in filled)


def _kind(cell: Any) -> type | None:
    if not _has_value(cell):
        return None
    return float if type(cell) is int else date if isinstance(cell, date) else type(cell)


def _has_value(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _value(cell: Any) -> Any:
    """An error such as #N/A arrives as an empty text."""
    return cell if _has_value(cell) else None
