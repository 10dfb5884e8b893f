"""The files of a Minari dataset.

Minari does not open them. It imports and calls the entry point that they name if a space is
missing, passes over episodes that the metadata does not count, and before 0.6 cuts long ones.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from drqi.core.errors import InputError

_FORMATS = ("hdf5", "arrow", "parquet")


class Episode(NamedTuple):
    id: int
    observations: Any
    actions: Any
    rewards: Any
    terminations: Any
    truncations: Any


_PARTS = Episode._fields[1:]


class Folder:
    """`spaces` are Gymnasium's, of observations and of actions, with None for a missing one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._refusing():
            metadata = json.loads((path / "metadata.json").read_bytes())
            self.total_steps = int(metadata["total_steps"])
            self._format = metadata["data_format"]
            if self._format not in _FORMATS:
                raise ValueError(f"its data_format is {self._format!r}")
            self.spaces = [_space(metadata.get(f"{of}_space")) for of in ("observation", "action")]

    def episodes(self, ids: Sequence[int] | None = None) -> Iterator[Episode]:
        """These episodes, or all that the files hold."""
        stored = self._from_hdf5 if self._format == "hdf5" else self._from_arrow
        with self._refusing():
            for number, (seen, taken, *rest) in stored(ids):
                observed, acted = map(_shaped, (seen, taken), self.spaces)
                yield Episode(number, observed, acted, *rest)

    def _from_hdf5(self, ids: Sequence[int] | None) -> Iterator[tuple[int, list[Any]]]:
        import h5py

        with h5py.File(self._path / "main_data.hdf5", "r") as file:
            for number in _numbers(list(file), "episode_") if ids is None else ids:
                yield number, [_hdf5_values(file[f"episode_{number}"][part]) for part in _PARTS]

    def _from_arrow(self, ids: Sequence[int] | None) -> Iterator[tuple[int, list[Any]]]:
        names = [entry.name for entry in self._path.iterdir()]
        for number in _numbers(names, "") if ids is None else ids:
            with (self._path / str(number) / f"part-0.{self._format}").open("rb") as file:
                table = _arrow_table(file) if self._format == "arrow" else _parquet_table(file)
            seen, *padded = (table[part].combine_chunks() for part in _PARTS)
            # The last row holds only the last observation.
            yield number, [_arrow_values(seen), *(_arrow_values(part[:-1]) for part in padded)]

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            needs = f"reading {self._path} needs `pip install drqi[minari]`"
            raise InputError(f"{needs}: {error}") from error
        except (
            AssertionError,
            LookupError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
            pa.ArrowException,
        ) as error:
            cause = f"{self._path} is not a Minari dataset, or it is damaged"
            raise InputError(f"{cause}: {type(error).__name__}: {error}") from error


def _space(serialized: str | None) -> Any:
    from minari.serialization import deserialize_space

    return None if serialized is None else deserialize_space(serialized)


def _numbers(names: list[str], prefix: str) -> list[int]:
    return sorted(
        int(found[1]) for name in names if (found := re.fullmatch(prefix + r"(\d+)", name))
    )


def _hdf5_values(node: Any) -> Any:
    if isinstance(node, Mapping):
        return _composite({name: _hdf5_values(node[name]) for name in node}, "_index_")
    return node.asstr()[()] if node.dtype.kind in "OS" else node[()]


def _arrow_table(file: Any) -> Any:
    reader = pa.ipc.open_file(file)
    batches = [reader.get_batch(at) for at in range(reader.num_record_batches)]
    _check_order([len(batch) for batch in batches])
    return pa.Table.from_batches(batches)


def _parquet_table(file: Any) -> Any:
    reader = parquet.ParquetFile(file)
    _check_order([reader.metadata.row_group(at).num_rows for at in range(reader.num_row_groups)])
    return reader.read(_PARTS)


def _check_order(sizes: list[int]) -> None:
    """Before 0.6, Minari may write the pieces of a long episode in any order."""
    if sizes != sorted(sizes, reverse=True):
        raise ValueError("an episode's steps are out of order; record it with Minari 0.6 or later")


def _arrow_values(column: Any) -> Any:
    if pa.types.is_struct(column.type):
        parts = {field.name: _arrow_values(column.field(field.name)) for field in column.type}
        return _composite(parts, "")
    if pa.types.is_fixed_size_list(column.type):
        return _arrow_values(column.flatten()).reshape(len(column), column.type.list_size)
    return column.to_numpy(zero_copy_only=False)


def _composite(parts: dict[str, Any], prefix: str) -> Any:
    """The parts of a Tuple space are stored under their positions; others are those of a Dict."""
    positions = [f"{prefix}{at}" for at in range(len(parts))]
    return tuple(parts[at] for at in positions) if set(positions) == set(parts) else parts


def _shaped(values: Any, space: Any) -> Any:
    """The values in the shape of their space, which Arrow's storage flattens."""
    if space is None:
        return values
    if isinstance(values, tuple):
        parts = list(space.values()) if isinstance(space, Mapping) else list(space)
        return tuple(_shaped(*part) for part in zip(values, parts, strict=True))
    if isinstance(values, dict):
        return {name: _shaped(part, space[name]) for name, part in values.items()}
    return values if space.shape is None else np.reshape(values, (len(values), *space.shape))
