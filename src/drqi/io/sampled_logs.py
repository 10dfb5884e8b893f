"""Telling a log that `drqi sample` wrote from a user's own."""

import hashlib
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import parquet

from drqi.core.errors import InputError
from drqi.core.labels import Coded
from drqi.io.tables import database, files
from drqi.io.tables.blocks import Block
from drqi.io.tables.table import Table, write_table
from drqi.io.tables.typed import Parquet

_REQUIRED = ("state", "action", "reward", "next_state", "truncated")
_COLUMNS: dict[str, Callable[[Block, str], Any]] = {
    "episode": Block.naturals,
    "state": Block.labels,
    "action": Block.labels,
    "reward": Block.numbers,
    "next_state": Block.labels,
    "terminated": Block.flags,
    "truncated": Block.flags,
}


def is_sampled(path: Path) -> bool:
    """Whether the rows are laid out as a sample's are, and writing them again gives this file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            table = Table(path, _REQUIRED, ("episode", "terminated"))
            if table.others:
                return False
            parsers = {name: read for name, read in _COLUMNS.items() if name in table}
            blocks = [[read(b, name) for name, read in parsers.items()] for b in table.blocks()]
        columns = dict(zip(parsers, map(_joined, zip(*blocks, strict=True)), strict=True))
        if not _has_sampled_episodes(columns):
            return False
        with database.scratch() as folder:
            again = folder / path.name
            write_table(columns, again)
            summary = _parquet_layout if isinstance(table.reader, Parquet) else _digest
            return summary(again) == summary(path)
    except InputError:
        return False


def _joined(parts: tuple[Any, ...]) -> Any:
    if not isinstance(parts[0], Coded):
        return np.concatenate(parts)
    labels: list[Hashable] = []
    codes = []
    for part in parts:
        codes.append(part.codes + len(labels))
        labels += part.labels
    return Coded(labels, np.concatenate(codes))


def _has_sampled_episodes(columns: Mapping[str, Any]) -> bool:
    """A sample numbers its episodes from 0, and sets one flag on the last row of each."""
    truncated = columns["truncated"]
    terminated = columns.get("terminated", np.zeros_like(truncated))
    if "episode" not in columns:
        return not truncated.any()
    is_last = terminated | truncated
    is_numbered = np.array_equal(columns["episode"], np.cumsum(is_last) - is_last)
    return bool(is_numbered and is_last[-1] and not (terminated & truncated).any())


def _digest(path: Path) -> bytes:
    with files.decompressed(path) as content:
        return hashlib.file_digest(content, "sha256").digest()


def _parquet_layout(path: Path) -> Iterable[Any]:
    """The writer and the columns. The bytes would change with the writer's version."""
    with path.open("rb") as file:
        found = parquet.read_metadata(file)
    # The type of a column of labels depends on those that were never sampled, too.
    types = [c.physical_type for c in found.schema if _COLUMNS.get(c.name) is not Block.labels]
    return (found.created_by or "").partition(" ")[0], found.metadata, found.schema.names, types
