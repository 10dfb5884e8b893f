"""What every source of rows provides, and the arrays in which its columns travel."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from drqi.core.arrays import Ints
from drqi.core.labels import Labels, or_missing, plain
from drqi.io.tables import cells

# The numbers of some rows, from 0, and their columns as Arrow or NumPy arrays.
Batch: TypeAlias = tuple[Ints, list[Any]]


class Reader(ABC):
    """A source of rows. `name` is what messages call it."""

    name: str
    header: Sequence[str]
    # What a number such as 1.234 or 1,234 is taken to use, unless other numbers show otherwise.
    decimal_mark = "."
    # The states and the actions, if the source declares them.
    spaces: tuple[Labels, Labels] | None = None
    # How many environments take turns in the rows, if the source says so.
    copies: int | None = None
    # Whole numbers from this size on have lost digits, if they are stored as floats.
    rounded_from: float = 2**53

    @abstractmethod
    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        """The columns at these positions of the header."""

    def value(self, cell: Any, column: int) -> Any:
        """A cell's content, as a built-in value."""
        return cell

    def label(self, value: Any) -> Hashable:
        label = or_missing(_as_in_text(plain(value)))
        return label if isinstance(label, int | float | tuple | None) else str(label) or None

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where a person finds these rows."""
        return [f"row {row + 1}" for row in rows]


def _as_in_text(value: Any) -> Any:
    """A decimal is the label that its digits are in a CSV file, and bytes are their text."""
    if isinstance(value, tuple):
        return tuple(map(_as_in_text, value))
    if isinstance(value, Decimal):
        return cells.read_label(f"{value:zf}") if value.is_finite() else float(value)
    with suppress(UnicodeError):
        return value.decode() if isinstance(value, bytes) else value
    return value


def decoded(column: Any) -> Any:
    """An Arrow array in one piece, and in a type whose distinct values Arrow can find."""
    if isinstance(column, pa.ChunkedArray):
        return pa.concat_arrays([decoded(chunk) for chunk in column.chunks])
    kind = column.type
    if pa.types.is_dictionary(kind):
        return decoded(column.dictionary).take(column.indices)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_decimal(kind):
        return column.cast(pa.decimal256(kind.precision, kind.scale))
    return column


def objects(values: Any) -> Any:
    return np.fromiter(values, dtype=object, count=len(values))
