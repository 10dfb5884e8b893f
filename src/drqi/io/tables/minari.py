"""Minari datasets, whose episodes have one observation more than they have actions.

Minari does not open their files here. It imports and calls the entry point that they name if a
space is missing, passes over episodes that the metadata does not count, and before 0.6 cuts long
ones.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from drqi.core import limits, spaces
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.io.tables import database
from drqi.io.tables.readers import Batch, Reader

_FORMATS = ("hdf5", "arrow", "parquet")
_DAMAGE = (AssertionError, LookupError, OSError, RuntimeError, TypeError, ValueError)


def folder_of(path: Path) -> Path | None:
    """The folder of data, if the path names a dataset, that folder or the HDF5 file in it."""
    candidates = [path.parent] if path.name == "main_data.hdf5" else [path / "data", path]
    return next((folder for folder in candidates if (folder / "metadata.json").is_file()), None)


def from_folder(path: Path) -> "Episodes":
    folder = Folder(path)
    return Episodes(folder.episodes, folder.total_steps, folder.spaces)


def from_dataset(dataset: Any) -> "Episodes":
    """A dataset that Minari has opened, or anything else with its method `iterate_episodes`."""
    if not hasattr(dataset, "storage"):
        declared = (getattr(dataset, name, None) for name in ("observation_space", "action_space"))
        return Episodes(dataset.iterate_episodes, getattr(dataset, "total_steps", None), declared)
    path, chosen = Path(dataset.storage.data_path), list(map(int, dataset.episode_indices))
    if chosen == list(range(dataset.storage.total_episodes)):
        return from_folder(path)
    folder = Folder(path)
    return Episodes(partial(folder.episodes, chosen), dataset.total_steps, folder.spaces)


class Episodes(Reader):
    """`given` are the spaces of observations and actions. They and `total_steps` may be None."""

    name = "the Minari dataset"
    header = ("episode", "state", "action", "reward", "next_state", "terminated", "truncated")

    def __init__(
        self, episodes: Callable[[], Iterable[Any]], total_steps: int | None, given: Iterable[Any]
    ) -> None:
        self._episodes, self._total_steps = episodes, total_steps
        self.spaces = _declared(*given)

    def batches(self, wanted: Sequence[int]) -> Iterator[Batch]:
        start = 0
        for group in self._groups():
            columns = [np.concatenate([episode[at] for episode in group]) for at in wanted]
            yield start + np.arange(len(columns[0])), columns
            start += len(columns[0])
        if self._total_steps not in (None, start):
            raise InputError(
                f"{self.name} has {start:,} steps, but its metadata says that total_steps is "
                f"{self._total_steps:,}: it is incomplete or damaged, so copy or record it again"
            )

    def places(self, rows: Sequence[int]) -> list[str]:
        found, start = {}, 0
        for episode in self._episodes():
            if start > max(rows, default=-1):
                break
            stop = start + len(episode.rewards)
            for row in (row for row in rows if start <= row < stop):
                found[row] = f"episode {episode.id}, step {row - start}"
            start = stop
        return [found[row] for row in rows]

    def _groups(self) -> Iterator[list[list[NDArray[Any]]]]:
        group, size = [], 0
        for episode in self._episodes():
            group.append(_columns(episode))
            size += len(episode.rewards)
            if size >= database.BATCH_ROWS:
                yield group
                group, size = [], 0
        if group:
            yield group


def _declared(observed: Any, taken: Any) -> tuple[Labels, Labels] | None:
    """None unless both spaces are finite and within the limits. The log may be so all the same."""
    try:
        states, actions = _members(observed), _members(taken)
        limits.check_sizes(len(states), len(actions))
    except InputError:
        return None
    return states, actions


def _members(space: Any) -> Labels:
    members = spaces.members(space, "the values")
    # The reader takes an array of shape (N, 1) for a plain column.
    return tuple(np.ravel(np.array(members)).tolist()) if space.shape == (1,) else members


def _columns(episode: Any) -> list[NDArray[Any]]:
    seen, actions = _by_step(episode.observations), _by_step(episode.actions)
    if len(seen) != len(actions) + 1:
        raise InputError(
            f"episode {episode.id} has {len(seen)} observations for {len(actions)} actions: it "
            "needs one more, to show where the last action led"
        )
    ended, cut = np.asarray(episode.terminations), np.asarray(episode.truncations)
    rewards = np.asarray(episode.rewards)
    if not len(actions) == len(rewards) == len(ended) == len(cut):
        raise InputError(f"episode {episode.id} does not have a reward and two flags per action")
    return [np.full(len(actions), episode.id), seen[:-1], actions, rewards, seen[1:], ended, cut]


def _by_step(values: Any) -> NDArray[Any]:
    """A Tuple or Dict space is stored as an array per part; here each step is one tuple."""
    if isinstance(values, Mapping):
        values = tuple(values[key] for key in sorted(values))
    if isinstance(values, tuple):
        return np.fromiter(zip(*map(_by_step, values), strict=True), dtype=object)
    return np.asarray(values)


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
        except (*_DAMAGE, pa.ArrowException) as error:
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
