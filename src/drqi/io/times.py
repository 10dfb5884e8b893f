"""A column of times as numbers that sort as the times do, or a reason why it has no one order."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drqi.core.arrays import MAX_SIZE, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.meaning.terms import Clock
from drqi.io.tables import cells
from drqi.io.tables.blocks import Block, fault

# The keys of the times with a date such as 11/06/2024 read in the one way and in the other.
DAY_FIRST, MONTH_FIRST = "time", "time_if_month_first"

_NUMBER, _LOCAL, _ZONED = "a number", "a time without a zone", "a time with a zone"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"(?:{_MONTHS.replace(' ', '|')})[a-z]*"
_TIME = re.compile(
    rf"(?P<first>[0-9]{{1,4}}|{_MONTH})(?P<mark>[-/. ]) ?(?P<second>[0-9]{{1,2}}|{_MONTH})"
    r"(?:(?P=mark)|,) ?(?P<third>[0-9]{1,4})"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,12}))?)?)?(?:\s?(?P<half>[ap])m)?"
    r" ?(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<hours>[01][0-9])(?::?(?P<minutes>[0-5][0-9]))?)?)?"
)
_HOUR_AND_OFFSET = re.compile(r"[ T][0-9]{2}[-+][0-9]{2}$")  # 12-15 may be a quarter past.
_YEAR_AND_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_LIKE_A_DATE = re.compile(
    r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}|[0-9]{8}[-_ T][0-9]{2}|:[0-9]{2}\b.* [0-9]{4}\b"
    rf"|[0-9]\W*{_MONTH}\W*[0-9]|\b{_MONTH}\W+[0-9]",
    re.IGNORECASE,
)
_Days: TypeAlias = tuple[int | None, int | None, int | None]
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = date(1970, 1, 1).toordinal()
_UNIX_SECONDS = (1e9, 2.2e9)  # From 2001 to 2039.
_RIVALS = {1: "the month comes before the day", 2: "the year comes first"}
_ADVICE = "Write the times as 2024-06-11 12:00:00"


class _Parsed(NamedTuple):
    """Each row's time is its `whole` part, in seconds if it has a date, plus its `rest`."""

    kind: str
    whole: Ints
    rest: Floats
    month_first: tuple[Ints, Floats] | None = None


class _Cell(NamedTuple):
    """`days` since 1970 if the day, the month or the year comes first; None where it cannot."""

    kind: str
    days: _Days
    seconds: int
    fraction: float


class Times:
    """Reads one column, or a date and a time of day, block by block."""

    def __init__(self, part: str) -> None:
        self._part, self._kind, self._origin = part, "", 0
        self._least, self._greatest, self.seems_dated = np.inf, -np.inf, False
        self._dates: dict[_Days, tuple[int, str]] = {}

    def read(self, block: Block) -> dict[str, Floats]:
        self._reader = block.reader
        self.name = ",".join(block.reader.header[at] for at in block.parts[self._part])
        if not self._kind:  # The first row says what the column holds.
            top = _text(_as_arrow(block, block.parts[self._part][0])[:100]).drop_null().to_pylist()
            dated = [text for text in top if _LIKE_A_DATE.search(text[:80])]
            self.seems_dated = 2 * len(dated) > len(top)
            first = self._parsed(block.select(block.rows == block.rows[0]))
            self._kind, self._origin = first.kind, int(first.whole[0])
        found = self._parsed(block)
        if found.kind != self._kind:
            raise self._mixed(block.rows[0], found.kind, self._kind)
        values = found.whole + found.rest
        block.require(np.abs(values) <= MAX_SIZE, self._part, "is too large for a time")
        self._least, self._greatest = (
            min(self._least, values.min()),
            max(self._greatest, values.max()),
        )
        times = self._since_origin(found.whole, found.rest)
        other = self._since_origin(*found.month_first) if found.month_first else times
        return {DAY_FIRST: times, MONTH_FIRST: other}

    def key(self) -> str:
        """Which of the two readings holds, now that all rows are read."""
        units = {_unix_unit(self._least), _unix_unit(self._greatest)} - {None}
        if self._kind == _NUMBER and len(units) > 1:
            raise InputError(
                f"{self._reader.name}: {self.name} runs from {self._least:.0f} to "
                f"{self._greatest:.0f}, as if it mixed seconds with smaller units. Use one unit"
            )
        against = [[at for days, at in self._dates.items() if days[way] is None] for way in (0, 1)]
        if all(against):
            (row, one), (_, other) = against[0][0], against[1][0]
            cause = f"{one!r} has the month first, but {other!r} has the day first"
            raise fault(self._reader, row, f"{self.name} {cause}. {_ADVICE}")
        way = 1 if against[0] else 0
        for rival, reading in _RIVALS.items():
            if rival != way and all(days[rival] is not None for days in self._dates):
                self._require_one_order(way, rival, reading)
        return MONTH_FIRST if way else DAY_FIRST

    def _require_one_order(self, way: int, rival: int, reading: str) -> None:
        pairs = {(days[way] or 0, days[rival] or 0): at for days, at in self._dates.items()}
        for earlier, later in pairwise(sorted(pairs)):
            if earlier[0] == later[0] or earlier[1] >= later[1]:
                (row, one), (_, other) = pairs[earlier], pairs[later]
                cause = f"{one!r} and {other!r} change places if {reading}"
                raise fault(self._reader, row, f"{self.name} is ambiguous: {cause}. {_ADVICE}")

    @property
    def has_dates(self) -> bool:
        return self._kind in (_LOCAL, _ZONED)

    def clock(self, *, is_declared: bool) -> Clock:
        is_unix = _unix_unit(self._least) == _unix_unit(self._greatest) is not None
        return Clock(self.name, is_declared, self.has_dates or is_unix, self._kind == _LOCAL)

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
            return _Parsed(_NUMBER, np.zeros_like(codes), block.numbers(self._part))
        return self._cell_by_cell(block, texts, codes)

    def _cell_by_cell(self, block: Block, texts: list[str], codes: Ints) -> _Parsed:
        found: list[_Cell] = []
        for text, row in zip(
            texts, block.rows[np.unique(codes, return_index=True)[1]], strict=True
        ):
            if (cell := _read(text)) is None:
                problem = f"{text[:80]!r} {_why_not(text)}" if text else "has no value"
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
        ticks = _TICKS[column.type.unit]
        seconds, rest = np.divmod(np.asarray(column.cast(pa.int64())), ticks)
        yield _Parsed(_ZONED if column.type.tz else _LOCAL, seconds, rest / ticks)
    elif pa.types.is_signed_integer(column.type) or pa.types.is_duration(column.type):
        yield _Parsed(_NUMBER, np.asarray(column.cast(pa.int64())), np.zeros(len(column)))
    elif pa.types.is_floating(column.type) and np.isfinite(numbers := np.asarray(column)).all():
        yield _Parsed(_NUMBER, np.zeros(len(column), np.int64), numbers.astype(np.float64))


def _read(text: str) -> _Cell | None:
    """
    >>> [_read(text).days for text in ("1970-01-03", "2/1/1970", "2.1.1970", "Jan 13, 1970")]
    [(2, 2, 2), (1, 31, None), (1, 1, None), (12, 12, None)]
    """
    found = _TIME.fullmatch(f"{text}-01" if _YEAR_AND_MONTH.fullmatch(text) else text.lower())
    if not found or (found["sign"] and not found["minute"]):
        return None
    days = _days(*found.group("first", "second", "third", "mark"))
    if days[:2] == (None, None):
        return None
    hour, minute, second, hours, minutes = (
        int(part or 0) for part in found.group("hour", "minute", "seconds", "hours", "minutes")
    )
    if hour > (12 if found["half"] else 23):
        return None
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    ahead = (60 * hours + minutes) * (-1 if found["sign"] == "-" else 1)
    seconds = 60 * (60 * hour + minute - ahead) + second
    fraction = float(f"0.{found['fraction'] or 0}")
    return _Cell(_ZONED if found["zone"] else _LOCAL, days, seconds, fraction)


def _days(first: str, second: str, third: str, mark: str) -> _Days:
    if len(first) == 4 and first.isdigit():
        return (_day(first, second, third),) * 3
    day_first, month_first = _day(third, second, first), _day(third, first, second)
    if first.isalpha():
        return month_first, month_first, None
    year_first = _day(first, second, third) if second.isdigit() else None
    # No country writes the month first between full stops.
    return day_first, day_first if second.isalpha() or mark == "." else month_first, year_first


def _day(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4):
        return None
    number = _MONTHS.split().index(month[:3]) + 1 if month.isalpha() else int(month)
    century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000  # As POSIX has it.
    with suppress(ValueError):
        return date(century + int(year), number, int(day)).toordinal() - _EPOCH
    return None


def _why_not(text: str) -> str:
    if re.match(r"[0-9]{1,2}:[0-9]{2}", text):
        return "has no date. If another column has it, name both, as in --column time=date,time"
    if re.search(r":[0-9]{2} ?[A-Z]{3,5}$", text):
        return "names its zone by letters, which are ambiguous. Write an offset such as +02:00"
    return f"is neither a number nor a date that drqi reads. {_ADVICE}"


def _unix_unit(value: float) -> int | None:
    """How many ticks make a second, if the value looks like a present time since 1970."""
    low, high = _UNIX_SECONDS
    return next((ticks for ticks in _TICKS.values() if low <= value / ticks <= high), None)
