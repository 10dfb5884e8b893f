"""Some rows of a table, and their cells as labels, numbers or flags."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from drqi.core import labels
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.labels import Coded, Labels
from drqi.io.tables import cells
from drqi.io.tables.readers import Reader

_TRUTH = {"true": True, "false": False}


def fault(reader: Reader, row: int, cause: str) -> InputError:
    return InputError(f"{reader.name}, {reader.places([int(row)])[0]}: {cause}")


@dataclass
class Spellings:
    """What the blocks of a table have shown so far of how it writes its numbers.

    Whether 1,234 and 1.234 are fractions is decided from the table's other numbers.
    """

    reader: Reader
    certain: set[str] = field(default_factory=set)
    doubtful: dict[str, tuple[int, str]] = field(default_factory=dict)
    has_merged: bool = False

    def see_numbers(self, found: Coded, rows: Ints) -> None:
        for code, text in enumerate(found.labels):
            if isinstance(text, str):
                mark, is_doubtful = cells.decimal_mark(text)
                if not is_doubtful:
                    self.certain.update(mark)
                elif mark not in self.doubtful:
                    self.doubtful[mark] = (rows[np.argmax(found.codes == code)], text.strip())

    def see_labels(self, texts: Labels, read: Labels) -> None:
        """Say once if a column has both 250 and 250.0, which may be two codes."""
        if self.has_merged or len(set(read)) == len(read):
            return
        seen: dict[int, str] = {}
        for text, label in zip(map(str.strip, map(str, texts)), read, strict=True):
            if type(label) is int and (first := seen.setdefault(label, text)) != text:
                self.has_merged = True
                merged = f"{self.reader.name}: {first!r} and {text!r} are read as one label"
                warnings.warn(f"{merged}. To keep one as text, write '{text}", stacklevel=2)
                return

    def check(self) -> None:
        for mark, (row, text) in self.doubtful.items():
            if (self.certain or {self.reader.decimal_mark}) != {mark}:
                raise fault(
                    self.reader,
                    row,
                    f"{text!r} is ambiguous, since {mark!r} may mark thousands or decimals. Write "
                    f"{text.replace(mark, '')} or {text}0",
                )


@dataclass(frozen=True)
class Block:
    """`rows` numbers them within the table. Every method takes a column's standard name."""

    reader: Reader
    parts: Mapping[str, Sequence[int]]
    rows: Ints
    columns: Mapping[int, Any]
    spellings: Spellings

    def select(self, keep: Bools) -> "Block":
        columns = {
            at: column[keep] if isinstance(column, np.ndarray) else column.filter(keep)
            for at, column in self.columns.items()
        }
        return replace(self, rows=self.rows[keep], columns=columns)

    def labels(self, part: str, *, may_lack: bool | Bools = False) -> Coded:
        """Several columns make a tuple. A label may be blank only where `may_lack` says so."""
        first, *more = (self._labels(at) for at in self.parts[part])
        found = _joined([first, *more]) if more else first
        if None in found.labels:
            blank = np.array([label is None for label in found.labels])[found.codes]
            self.require(~blank | may_lack, part, "")
        return found

    def numbers(self, part: str) -> Floats:
        """They may be written as fractions or percentages."""
        return self._finite(part, cells.read_quantity)

    def probabilities(self, part: str) -> Floats:
        values = self.numbers(part)
        self.require(values >= 0, part, "is negative")
        return values

    def naturals(self, part: str) -> Ints:
        values = self._finite(part, cells.read_number)
        whole = (values >= 0) & (values < 2**53) & (values == np.floor(values))
        self.require(whole, part, "is not a whole number from 0 to 2**53 - 1")
        return values.astype(np.int64)

    def flags(self, part: str) -> Bools:
        """All false where the table lacks the column."""
        if part not in self.parts:
            return np.zeros(len(self.rows), dtype=np.bool_)
        values = self._parsed(self.parts[part][0], cells.read_flag)
        self.require((values == 0) | (values == 1), part, "is neither true nor false, 1 nor 0")
        return np.asarray(values == 1)

    def require(self, holds: Bools, part: str, cause: str) -> None:
        """Refuse the first row where `holds` is false, naming its place and its cell."""
        if holds.all():
            return
        index = int(holds.argmin())
        found = {at: self.distinct(at) for at in self.parts[part]}
        values = {at: column.labels[column.codes[index]] for at, column in found.items()}
        blank = [at for at, value in values.items() if value is None or not str(value).strip()]
        at = (blank or list(values))[0]
        problem = "has no value" if blank else f"{repr(values[at])[:80]} {cause or 'is not valid'}"
        if isinstance(values[at], date) and part != "time":
            problem = f"is the date {values[at]}. In a spreadsheet, type a fraction as =1/3"
        raise fault(self.reader, self.rows[index], f"{self.reader.header[at]} {problem}")

    def distinct(self, at: int) -> Coded:
        """The distinct values in the column at a position of the header."""
        column = self.columns[at]
        if isinstance(column, np.ndarray):
            return labels.coded(column)
        if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
            return labels.coded(column.to_pylist())
        encoded = column.dictionary_encode(null_encoding="encode")
        values = [self.reader.value(cell, at) for cell in encoded.dictionary.to_pylist()]
        return Coded(values, np.asarray(encoded.indices, dtype=np.int64))

    def _finite(self, part: str, parse: Callable[[Any], float]) -> Floats:
        (at,) = self.parts[part]
        values = self._as_they_are(at)
        if values is None:
            values = self._parsed(at, parse)
        self.require(np.isfinite(values), part, "is not a plain, finite number")
        return values

    def _labels(self, at: int) -> Coded:
        found = self.distinct(at)
        self._check_digits(at, found)
        read = [self.reader.label(value) for value in found.labels]
        self.spellings.see_labels(found.labels, read)
        return Coded(read, found.codes)

    def _check_digits(self, at: int, found: Coded) -> None:
        """Refuse 64-bit ids that came as floats, as pandas makes them beside a missing value."""
        column = self.columns[at]
        if isinstance(column, np.ndarray):
            is_float = column.dtype.kind == "f" or self.reader.rounded_from < 2**53
        else:
            is_float = pa.types.is_floating(column.type)
        if not is_float:
            return
        for code, value in enumerate(found.labels):
            if isinstance(value, int | float) and self.reader.rounded_from <= abs(value) <= 2**64:
                raise fault(
                    self.reader,
                    self.rows[np.argmax(found.codes == code)],
                    f"{self.reader.header[at]} {value:.0f} is stored as a float, which loses the "
                    "last digits of so large a label. Store it as an integer or as text",
                )

    def _as_they_are(self, at: int) -> Floats | None:
        """The column's numbers if it takes no look at single cells to read them."""
        column = self.columns[at]
        if isinstance(column, np.ndarray):
            is_numeric = column.dtype.kind in "biuf" and column.size == len(column)
            return column.reshape(-1).astype(np.float64) if is_numeric else None
        # Arrow's cast of a decimal may miss the nearest float.
        if self.reader.decimal_mark == "." and not pa.types.is_decimal(column.type):
            with suppress(pa.ArrowException):
                return np.asarray(column.cast(pa.float64()), dtype=np.float64)
        return None

    def _parsed(self, at: int, parse: Callable[[Any], float]) -> Floats:
        found = self.distinct(at)
        self.spellings.see_numbers(found, self.rows)
        return np.array([parse(value) for value in found.labels], dtype=np.float64)[found.codes]


def _joined(columns: Sequence[Coded]) -> Coded:
    """The rows of several columns as tuples, which are blank if any part is."""
    codes = np.zeros(len(columns[0].codes), dtype=np.int64)
    for column in columns:
        keys = codes * len(column.labels) + column.codes
        _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    parts = [Coded(list(map(_part, c.labels)), c.codes[first]).expanded() for c in columns]
    return Coded([None if None in row else row for row in zip(*parts, strict=True)], codes)


def _part(label: Hashable) -> Hashable:
    """Within a tuple, TRUE and true are the True of a typed file."""
    return _TRUTH.get(label.lower(), label) if isinstance(label, str) else label
