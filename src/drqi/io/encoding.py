"""A table's cells as rows of numbers.

States and actions are numbered by a Vocabulary, times by their order, and other text by a hash that
tells cells apart.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from drqi.core import limits
from drqi.core.arrays import MAX_SIZE, Floats
from drqi.core.distinct import RewardSample
from drqi.core.labels import Coded
from drqi.core.meaning.order import sort_keys
from drqi.core.rows import Rows
from drqi.io.clocks import Clocks
from drqi.io.flags import Flags
from drqi.io.tables.blocks import Block
from drqi.io.tables.table import Table
from drqi.io.tables.vocabulary import Vocabulary

# The key of what the ids hold besides digits, such as the ward in "ICU-17".
STEM = "stem"
_NUMBER = r"^[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
_PIECES = 6
_PIECE = r"(?:[^\pL0-9]*?(?P<piece{}>-?[0-9]+(?:,[0-9]{{3}})*(?:\.[0-9]+)?|\pL+))?"
_TIME_TYPES = (pa.timestamp("ns"), pa.timestamp("ns", "UTC"))


def encode(
    table: Table,
    states: Vocabulary,
    actions: Vocabulary,
    flags: Flags,
    clocks: Clocks,
    others: Sequence[str],
    tabular: bool,
) -> Iterator[Rows]:
    """The table's rows. If `tabular`, spaces past the limits are refused as soon as they show."""
    rewards, composite, has_stems = RewardSample(), list[str](), False
    for number, block in enumerate(table.blocks()):
        if number == 0:
            composite = [key for key in others if _is_composite(block, key)]
            has_stems = "episode" in table and 1 < len(set(_stems(block.labels("episode")))) < 50
        columns: dict[str, NDArray[Any]] = {"row": block.rows.astype(np.int64)}
        # Whatever stands beside a final observation means nothing, and may be blank.
        acts = (
            ~block.flags(flags.final) if flags.final else np.ones(len(block.rows), dtype=np.bool_)
        )
        acting = block if acts.all() else block.select(acts)
        columns["reward"] = np.zeros(len(acts))
        columns["action"], columns["next_state"] = np.full((2, len(acts)), -1, dtype=np.int32)
        if acts.any():
            columns["reward"][acts] = acting.numbers("reward")
            columns["action"][acts] = actions.number(acting.labels("action"))
        rewards.add(columns["reward"])
        columns |= {key: block.flags(key) for key in flags.names}
        columns["state"] = states.number(block.labels("state")).astype(np.int32)
        if "next_state" in table:
            columns["next_state"][:] = states.number(block.labels("next_state", may_lack=True))
        if tabular:
            limits.check_fractional(states.fractional, "state")
            limits.check_fractional(actions.fractional, "action")
            limits.check_sizes(len(states), len(actions))
        if "episode" in table:
            ids = block.labels("episode")
            # Two numbers stand for an id, since there may be too many ids to keep a list.
            columns["serial"], columns["episode"] = (k[ids.codes] for k in sort_keys(ids.labels))
            if has_stems:
                columns[STEM] = _stems(ids)[ids.codes]
        columns |= {part: block.naturals(part) for part in ("step", "count") if part in table}
        columns |= clocks.read(block)
        unused = {
            f"{key}.{at}": each for key in composite for at, each in enumerate(_pieces(block, key))
        }
        unused |= {key: _numbers(block, key) for key in others}
        # Infinities would have no differences.
        yield Rows(columns | {key: each.clip(-MAX_SIZE, MAX_SIZE) for key, each in unused.items()})


def _stems(ids: Coded) -> Floats:
    texts = (re.sub("[0-9-]", "", label) if isinstance(label, str) else "" for label in ids.labels)
    return np.array([zlib.crc32(text.encode()) for text in texts], dtype=np.float64)


def _is_composite(block: Block, part: str) -> bool:
    """Whether cells hold more than one number or word, as amounts, dates, lists and records do."""
    column = block.columns[block.parts[part][0]]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column.size > len(column)
    texts = pc.utf8_trim(_texts(column[:1000]).drop_null(), ' \t"')
    return len(texts.filter(pc.invert(pc.match_substring_regex(texts, _NUMBER))).unique()) > 50


def _pieces(block: Block, part: str) -> list[Floats]:
    """The first few numbers and words of each cell, since the whole may never repeat."""
    column = block.columns[block.parts[part][0]]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return list(column.reshape(len(column), -1).T[:_PIECES].astype(np.float64))
    pattern = "^" + "".join(map(_PIECE.format, range(_PIECES)))
    found = []
    for piece in pc.extract_regex(_texts(column).fill_null(""), pattern).flatten():
        encoded = piece.dictionary_encode()
        values = _of_texts(pc.replace_substring(encoded.dictionary, ",", ""))
        found.append(values[np.asarray(encoded.indices, np.int64)])
    return found


def _texts(column: Any) -> Any:
    with suppress(pa.ArrowException, TypeError, OverflowError):
        return pa.array(column).cast(pa.string())
    return _printed(column)


def _printed(column: Any) -> Any:
    return pa.array([None if cell is None else str(cell) for cell in column.tolist()], pa.string())


def _numbers(block: Block, part: str) -> Floats:
    """NaN where a cell is blank."""
    (at,) = block.parts[part]
    column = block.columns[at]
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufmM":
        flat = column.reshape(len(column), -1).astype(np.float64).clip(-MAX_SIZE, MAX_SIZE)
        # Weights without a common measure keep the rows of a 2-D array apart.
        return np.asarray(flat @ np.sqrt(np.arange(1, flat.shape[1] + 1)))
    if isinstance(column, pa.Array) and not pa.types.is_nested(column.type):
        with suppress(pa.ArrowException):
            return np.asarray(column.cast(pa.float64(), safe=False), dtype=np.float64)
        with suppress(pa.ArrowException):
            encoded = column.cast(pa.string()).dictionary_encode(null_encoding="encode")
            return _of_texts(encoded.dictionary)[np.asarray(encoded.indices, np.int64)]
    return _of_texts(_printed(column))


def _of_texts(texts: Any) -> Floats:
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
    values[is_word] = [zlib.crc32(word.encode()) for word in words.to_pylist()]
    return values
