"""Minari datasets, whose episodes have one observation more than they have actions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drqi.core import limits, spaces
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.io import database
from drqi.io.minari_folders import Folder
from drqi.io.readers import Batch, Reader


def folder_of(path: Path) -> Path | None:
    """The folder of data, if the path names a dataset, that folder or the HDF5 file in it."""
    candidates = [path.parent] if path.name == "main_data.hdf5" else [path / "data", path]
    return next((folder for folder in candidates if (folder / "metadata.json").is_file()), None)


def from_folder(path: Path) -> "Episodes":
    folder = Folder(path)
    return Episodes(folder.episodes, folder.total_steps, *folder.spaces)


def from_dataset(dataset: Any) -> "Episodes":
    """A dataset that Minari has opened, or anything else with its method `iterate_episodes`."""
    if not hasattr(dataset, "storage"):
        declared = (getattr(dataset, name, None) for name in ("observation_space", "action_space"))
        return Episodes(dataset.iterate_episodes, getattr(dataset, "total_steps", None), *declared)
    path, chosen = Path(dataset.storage.data_path), list(map(int, dataset.episode_indices))
    if chosen == list(range(dataset.storage.total_episodes)):
        return from_folder(path)
    folder = Folder(path)
    return Episodes(partial(folder.episodes, chosen), dataset.total_steps, *folder.spaces)


class Episodes(Reader):
    """`observed` and `taken` are Gymnasium's spaces. They and `total_steps` may be None."""

    name = "the Minari dataset"
    header = ("episode", "state", "action", "reward", "next_state", "terminated", "truncated")

    def __init__(
        self,
        episodes: Callable[[], Iterable[Any]],
        total_steps: int | None,
        observed: Any,
        taken: Any,
    ) -> None:
        self._episodes, self._total_steps = episodes, total_steps
        self.spaces = _declared(observed, taken)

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
    rewards, ended, cut = map(
        np.asarray, (episode.rewards, episode.terminations, episode.truncations)
    )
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
