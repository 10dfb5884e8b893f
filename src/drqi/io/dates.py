"""Dates and times as people and programs spell them, one cell at a time."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple, TypeAlias

NUMBER, LOCAL, ZONED = "a number", "a time without a zone", "a time with a zone"
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
ADVICE = "Write the times as 2024-06-11 12:00:00"
Days: TypeAlias = tuple[int | None, int | None, int | None]

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"(?:{_MONTHS.replace(' ', '|')})[a-z]*"
_TIME = re.compile(
    rf"(?P<first>[0-9]{{1,4}}|{_MONTH})(?P<mark>[-/. ]) ?(?P<second>[0-9]{{1,2}}|{_MONTH})"
    r"(?:(?P=mark)|,) ?(?P<third>[0-9]{1,4})"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2})(?::(?P<minute>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9])(?:[.,](?P<fraction>[0-9]{1,12}))?)?)?(?:\s?(?P<half>[ap])m)?"
    r" ?(?P<zone>z|utc|gmt|(?P<sign>[-+])(?P<hours>[01][0-9])(?::?(?P<minutes>[0-5][0-9]))?)?)?"
)
_YEAR_AND_MONTH = re.compile(r"[0-9]{4}-[0-9]{2}")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_COMPACT = re.compile(r"^([0-9]{4})([0-9]{2})([0-9]{2})[t_ ]([0-9]{2})([0-9]{2})([0-9]{2})")
_PACKED = re.compile(r"(19|2[01])[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]([0-9]{4}|[0-9]{6})?")
_LIKE_A_DATE = re.compile(
    r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}|[0-9]{8}[-_ T][0-9]{2}|:[0-9]{2}\b.* [0-9]{4}\b"
    rf"|[0-9]\W*{_MONTH}\W*[0-9]|\b{_MONTH}\W+[0-9]"
    r"|(?<![0-9])(19|20)[0-9]{2}([^0-9]{1,2}[0-9]{1,2}){2}|[0-9] days? [0-9]"
    r"|^[12][0-9]{9}([0-9]{3})*(\.[0-9]+)?$",
    re.IGNORECASE,
)
_EPOCH = date(1970, 1, 1).toordinal()
_UNIX_SECONDS = (1e9, 2.2e9)  # From 2001 to 2039.
_NO_DURATION = 1e17  # Three years, in nanoseconds.


class Cell(NamedTuple):
    """`days` since 1970 if the day, the month or the year comes first; None where it cannot."""

    kind: str
    days: Days
    seconds: int
    fraction: float


def looks_dated(text: str) -> bool:
    """Whether the text seems meant as a point in time, although it may not be readable."""
    return bool(_LIKE_A_DATE.search(text[:80]))


def read(text: str) -> Cell | None:
    """
    >>> [read(text).days for text in ("1970-01-03", "2/1/1970", "2.1.1970", "Jan 13, 1970")]
    [(2, 2, 2), (1, 31, None), (1, 1, None), (12, 12, None)]
    """
    text = _COMPACT.sub(r"\1-\2-\3 \4:\5:\6", _WEEKDAY.sub("", text.lower()))
    found = _TIME.fullmatch(f"{text}-01" if _YEAR_AND_MONTH.fullmatch(text) else text)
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
    return Cell(ZONED if found["zone"] else LOCAL, days, seconds, fraction)


def _days(first: str, second: str, third: str, mark: str) -> Days:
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


def why_not(text: str) -> str:
    if re.match(r"[0-9]{1,2}:[0-9]{2}", text) and not looks_dated(text):
        return "has no date. If another column has it, name both, as in --column time=date,time"
    if re.search(r":[0-9]{2} ?(?!UTC|GMT)[A-Z]{3,5}$", text):
        return "names its zone by letters, which are ambiguous. Write an offset such as +02:00"
    return f"is neither a number nor a date that drqi reads. {ADVICE}"


def unix_unit(value: float) -> int | None:
    """How many ticks make a second, if the value looks like a present time since 1970."""
    low, high = _UNIX_SECONDS
    return next((ticks for ticks in TICKS.values() if low <= value / ticks <= high), None)


def are_calendar_times(least: float, greatest: float) -> bool:
    """Whether numbers in this range look like Unix times, or like dates such as 20240611."""
    is_packed = all(_PACKED.fullmatch(f"{end:.0f}") for end in (least, greatest))
    is_unix = unix_unit(least) == unix_unit(greatest) is not None or least >= _NO_DURATION
    return is_unix or (is_packed and greatest < 2 * least)
