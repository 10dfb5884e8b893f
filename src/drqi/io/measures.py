"""Any column as numbers: times by their order, and other text by a hash that tells cells apart."""

import zlib
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from drqi.core.arrays import Floats
from drqi.io.blocks import Block

_NUMBER = r"^[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
_PIECES = 6
_PIECE = r"(?:[^\pL0-9]*?(?P<piece{}>-?[0-9]+(?:,[0-9]{{3}})*(?:\.[0-9]+)?|\pL+))?"
_TIME_TYPES = (pa.timestamp("ns"), pa.timestamp("ns", "UTC"))


def times(block: Block, part: str) -> Floats:
    """Numbers, dates or timestamps. Anything else is refused."""
    values = _read(block, part, is_time=True)
    block.require(np.isfinite(values), part, "is neither a number nor a time like 2024-06-11 12:00")
    return values


def measures(block: Block, part: str) -> Floats:
    """NaN where a cell is blank."""
    return _read(block, part, is_time=False)


def is_composite(block: Block, part: str) -> bool:
    """Whether cells hold more than one number or word, as amounts, dates, lists and records do."""
    column = block.columns[block.parts[part][0]]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column.size > len(column)
    texts = pc.utf8_trim(_texts(column[:1000]).drop_null(), ' \t"')
    return len(texts.filter(pc.invert(pc.match_substring_regex(texts, _NUMBER))).unique()) > 50


def pieces(block: Block, part: str) -> list[Floats]:
    """The first few numbers and words of each cell, since the whole may never repeat."""
    column = block.columns[block.parts[part][0]]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return list(column.reshape(len(column), -1).T[:_PIECES].astype(np.float64))
    pattern = "^" + "".join(map(_PIECE.format, range(_PIECES)))
    found = []
    for piece in pc.extract_regex(_texts(column).fill_null(""), pattern).flatten():
        encoded = piece.dictionary_encode()
        values = _of_texts(pc.replace_substring(encoded.dictionary, ",", ""), is_time=False)
        found.append(values[np.asarray(encoded.indices, np.int64)])
    return found


def _texts(column: Any) -> Any:
    with suppress(pa.ArrowException, TypeError, OverflowError):
        return pa.array(column).cast(pa.string())
    return pa.array([None if cell is None else str(cell) for cell in column.tolist()], pa.string())


def _read(block: Block, part: str, is_time: bool) -> Floats:
    (at,) = block.parts[part]
    column = block.columns[at]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufmM":
        flat = column.reshape(len(column), -1).astype(np.float64)
        # Weights without a common measure keep the rows of a 2-D array apart.
        return np.asarray(flat @ np.sqrt(np.arange(1, flat.shape[1] + 1)))
    if isinstance(column, pa.Array) and not pa.types.is_nested(column.type):
        with suppress(pa.ArrowException):
            return np.asarray(column.cast(pa.float64(), safe=False), dtype=np.float64)
        with suppress(pa.ArrowException):
            encoded = column.cast(pa.string()).dictionary_encode(null_encoding="encode")
            return _of_texts(encoded.dictionary, is_time)[np.asarray(encoded.indices, np.int64)]
    cells: Any = column.tolist()
    texts = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    return _of_texts(texts, is_time)


def _of_texts(texts: Any, is_time: bool) -> Floats:
    texts = pc.utf8_trim(texts, ' \t"').fill_null("")
    is_number = np.asarray(pc.match_substring_regex(texts, _NUMBER))
    is_word = ~is_number & np.asarray(pc.not_equal(texts, ""))
    values = np.full(len(texts), np.nan)
    values[is_number] = pc.replace_substring(texts.filter(is_number), ",", ".").cast(pa.float64())
    words = texts.filter(is_word)
    for kind in _TIME_TYPES:
        with suppress(pa.ArrowException):
            values[is_word] = np.asarray(words.cast(kind).cast(pa.int64()))
            return values
    if not is_time:
        values[is_word] = [zlib.crc32(word.encode()) for word in words.to_pylist()]
    return values
