"""A column of times as numbers that sort as the times do, or a reason why it has no one order."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drqi.core.arrays import MAX_SIZE, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.meaning.terms import Clock
from drqi.io import dates
from drqi.io.dates import ADVICE, LOCAL, NUMBER, ZONED
from drqi.io.tables import cells
from drqi.io.tables.blocks import Block, fault

# The keys of the times with a date such as 11/06/2024 read in the one way and in the other.
DAY_FIRST, MONTH_FIRST = "time", "time_if_month_first"

_HOUR_AND_OFFSET = re.compile(r"[ T][0-9]{2}[-+][0-9]{2}$")  # 12-15 may be a quarter past.
_RIVALS = {1: "the month comes before the day", 2: "the year comes first"}


class _Parsed(NamedTuple):
    """Each row's time is its `whole` part, in seconds if it has a date, plus its `rest`."""

    kind: str
    whole: Ints
    rest: Floats
    month_first: tuple[Ints, Floats] | None = None


class Times:
    """Reads one column, or a date and a time of day, block by block."""

    def __init__(self, part: str) -> None:
        self._part, self._kind, self._origin = part, "", 0
        self._least, self._greatest, self.seems_dated = np.inf, -np.inf, False
        self._least_positive = np.inf
        self._dates: dict[dates.Days, tuple[int, str]] = {}

    def read(self, block: Block) -> dict[str, Floats]:
        self._reader = block.reader
        self.name = ",".join(block.reader.header[at] or "index" for at in block.parts[self._part])
        if not self._kind:  # The first row says what the column holds.
            top = _text(_as_arrow(block, block.parts[self._part][0])[:100]).drop_null().to_pylist()
            self.seems_dated = 2 * sum(map(dates.looks_dated, top)) > len(top)
            first = self._parsed(block.select(block.rows == block.rows[0]))
            self._kind, self._origin = first.kind, int(first.whole[0])
        found = self._parsed(block)
        if found.kind != self._kind:
            raise self._mixed(block.rows[0], found.kind, self._kind)
        values = found.whole + found.rest
        block.require(np.abs(values) <= MAX_SIZE, self._part, "is too large for a time")
        self._least = values.min(initial=self._least)
        self._least_positive = values.min(initial=self._least_positive, where=values > 0)
        self._greatest = values.max(initial=self._greatest)
        times = self._since_origin(found.whole, found.rest)
        other = self._since_origin(*found.month_first) if found.month_first else times
        return {DAY_FIRST: times, MONTH_FIRST: other}

    def key(self) -> str:
        """Which of the two readings holds, now that all rows are read."""
        units = {dates.unix_unit(self._least), dates.unix_unit(self._greatest)} - {None}
        if self._kind == NUMBER and len(units) > 1:
            raise InputError(
                f"{self._reader.name}: {self.name} runs from {self._least:.0f} to "
                f"{self._greatest:.0f}, as if it mixed seconds with smaller units. Use one unit"
            )
        are_unix = dates.are_calendar_times(self._least_positive, self._greatest)
        if self._kind == NUMBER and self._least <= 0 < self._greatest and are_unix:
            raise InputError(
                f"{self._reader.name}: {self.name} has Unix times, but also {self._least:.0f}, as "
                "if a time were missing"
            )
        self._refuse_half_converted()
        against = [[at for days, at in self._dates.items() if days[way] is None] for way in (0, 1)]
        if all(against):
            (row, one), (_, other) = against[0][0], against[1][0]
            cause = f"{one!r} has the month first, but {other!r} has the day first"
            raise fault(self._reader, row, f"{self.name} {cause}. {ADVICE}")
        way = 1 if against[0] else 0
        for rival, reading in _RIVALS.items():
            if rival != way and all(days[rival] is not None for days in self._dates):
                self._require_one_order(way, rival, reading)
        return MONTH_FIRST if way else DAY_FIRST

    def _refuse_half_converted(self) -> None:
        """A spreadsheet that expects the other order swaps day and month where it can."""
        spelled = {text: (row, days) for days, (row, text) in self._dates.items()}
        converted = [text for text in spelled if re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", text)]
        left = [text for text, (_, days) in spelled.items() if None in days[:2]]
        if left and converted and all(int(text[8:10]) <= 12 for text in converted):
            cause = (
                f"has {converted[0]!r} beside {left[0]!r}, as when a spreadsheet has swapped the "
                "day and the month of some dates. Import the original with that column as text"
            )
            raise fault(self._reader, spelled[converted[0]][0], f"{self.name} {cause}")

    def _require_one_order(self, way: int, rival: int, reading: str) -> None:
        pairs = {(days[way] or 0, days[rival] or 0): at for days, at in self._dates.items()}
        for earlier, later in pairwise(sorted(pairs)):
            if earlier[0] == later[0] or earlier[1] >= later[1]:
                (row, one), (_, other) = pairs[earlier], pairs[later]
                cause = f"{one!r} and {other!r} change places if {reading}"
                raise fault(self._reader, row, f"{self.name} is ambiguous: {cause}. {ADVICE}")

    @property
    def has_dates(self) -> bool:
        return self._kind in (LOCAL, ZONED)

    def clock(self, *, is_declared: bool) -> Clock:
        is_calendar = self.has_dates or dates.are_calendar_times(self._least, self._greatest)
        return Clock(self.name, is_declared, is_calendar, self._kind == LOCAL)

    def _since_origin(self, whole: Ints, rest: Floats) -> Floats:
        """A float cannot tell nanoseconds since 1970 apart. The two halves cannot overflow."""
        (high, low), (origin_high, origin_low) = (
            np.divmod(whole, 2**32),
            divmod(self._origin, 2**32),
        )
        return np.asarray((high - origin_high) * 2.0**32 + (low - origin_low) + rest)

    def _parsed(self, block: Block) -> _Parsed:
        column, *more = (_as_arrow(block, at) for at in block.parts[self._part])
        if more:
            column = pc.binary_join_element_wise(*map(_text, (column, *more)), " ")
        block.require(np.asarray(column.is_valid()), self._part, "")
        for found in _whole_column(column):
            return found
        encoded = _text(column).dictionary_encode()
        texts, codes = encoded.dictionary.to_pylist(), np.asarray(encoded.indices, dtype=np.int64)
        if np.isfinite(cells.read_number(texts[codes[0]])) and not more:
            return _Parsed(NUMBER, np.zeros_like(codes), block.numbers(self._part))
        return self._cell_by_cell(block, texts, codes)

    def _cell_by_cell(self, block: Block, texts: list[str], codes: Ints) -> _Parsed:
        found: list[dates.Cell] = []
        for text, row in zip(
            texts, block.rows[np.unique(codes, return_index=True)[1]], strict=True
        ):
            if (cell := dates.read(text)) is None:
                problem = f"{text[:80]!r} {dates.why_not(text)}" if text else "has no value"
                raise fault(block.reader, row, f"{self.name} {problem}")
            if found and cell.kind != found[0].kind:
                raise self._mixed(row, cell.kind, found[0].kind)
            self._dates.setdefault(cell.days, (int(row), text))
            found.append(cell)
        rest = np.array([cell.fraction for cell in found])[codes]
        day_first, month_first = (
            np.array([86400 * (cell.days[way] or 0) + cell.seconds for cell in found])[codes]
            for way in (0, 1)
        )
        return _Parsed(found[0].kind, day_first, rest, (month_first, rest))

    def _mixed(self, row: int, kind: str, earlier: str) -> InputError:
        cause = f"is {kind} here, but {earlier} in earlier rows, and the two cannot be compared"
        return fault(self._reader, row, f"{self.name} {cause}")


def _as_arrow(block: Block, at: int) -> Any:
    column = block.columns[at]
    if isinstance(column, pa.Array) and not pa.types.is_nested(column.type):
        return column
    if isinstance(column, np.ndarray) and column.dtype.kind in "iufmM" and column.ndim == 1:
        with suppress(pa.ArrowException):
            return pa.array(column, from_pandas=True)
    found = block.distinct(at)
    if all(isinstance(cell, timedelta) for cell in found.labels):
        return pa.array(found.labels, pa.duration("us")).take(found.codes)
    texts = [None if cell is None else str(cell) for cell in found.labels]
    return pa.array(texts, pa.string()).take(found.codes)


def _text(column: Any) -> Any:
    with suppress(pa.ArrowException):
        return pc.utf8_trim(column.cast(pa.string()), " \t\"'")
    return pa.array(map(str, column.to_pylist()), pa.string())


def _whole_column(column: Any) -> Iterator[_Parsed]:
    """The times, if Arrow can read them all at once: typed ones, integers and ISO 8601."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        texts = _text(column)
        kinds = [pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
        for kind in [] if _HOUR_AND_OFFSET.search(texts[0].as_py()) else kinds:
            with suppress(pa.ArrowException):
                texts[:1].cast(kind)  # Failing on a whole column is slow.
                column = texts.cast(kind)
                break
    if pa.types.is_timestamp(column.type):
        ticks = dates.TICKS[column.type.unit]
        seconds, rest = np.divmod(np.asarray(column.cast(pa.int64())), ticks)
        yield _Parsed(ZONED if column.type.tz else LOCAL, seconds, rest / ticks)
    elif pa.types.is_signed_integer(column.type) or pa.types.is_duration(column.type):
        yield _Parsed(NUMBER, np.asarray(column.cast(pa.int64())), np.zeros(len(column)))
    elif pa.types.is_floating(column.type) and np.isfinite(numbers := np.asarray(column)).all():
        yield _Parsed(NUMBER, np.zeros(len(column), np.int64), numbers.astype(np.float64))
