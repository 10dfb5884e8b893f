"""The replay buffers of RL libraries, as plain columns with one entry for each row.

They are recognised by their attributes, so that none of the libraries has to be installed.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drqi.core.errors import InputError

_STABLE_BASELINES = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_TIANSHOU = ("obs", "act", "rew", "terminated", "truncated", "done", "obs_next")
_REWARDS = ("reward", "rewards", "rew")
_STATES = ("state", "states", "observation", "observations", "obs")


class Buffer(NamedTuple):
    """`copies` environments take turns in the rows, if the source says how many."""

    columns: Mapping[Any, Any]
    copies: int | None = None


def unpacked(source: Any) -> Buffer | None:
    """None for a source that is neither a buffer nor a mapping of columns."""
    fields = source if isinstance(source, Mapping) else getattr(source, "__dict__", {})
    if all(name in fields for name in ("pos", "full", "n_envs", "rewards")):
        return _stable_baselines(fields)
    if isinstance(source, Mapping):
        return _of_mapping(source)
    if hasattr(type(source), "unfinished_index"):
        return _tianshou(source)
    if hasattr(type(source), "get_keys"):  # One of Tianshou's batches.
        return _of_mapping({name: source[name] for name in _TIANSHOU if name in source})
    if hasattr(type(source), "transition_picker"):
        return _d3rlpy(source.episodes)
    if isinstance(source, list | tuple) and source and isinstance(source[0], Mapping):
        return _of_records(source)
    if isinstance(source, list | tuple) and source and hasattr(source[0], "_asdict"):
        return _of_records([row._asdict() for row in source])
    if isinstance(source, np.ndarray) and source.dtype.names:
        return _of_mapping({name: source[name] for name in source.dtype.names})
    return None


def _stable_baselines(fields: Mapping[str, Any]) -> Buffer:
    """A ring of shape (size, copies, ...), which is filled up to `pos` or else oldest there."""
    if "advantages" in fields:
        raise InputError(
            "a RolloutBuffer is no log: it adds a learned value to the reward at each time limit, "
            "and does not say where that happened. Record the steps, or use a ReplayBuffer"
        )
    size, copies, position = len(fields["rewards"]), int(fields["n_envs"]), int(fields["pos"])
    has_wrapped = bool(fields["full"]) and position < size
    order = np.roll(np.arange(size), -position) if fields["full"] else np.arange(position)
    if has_wrapped and fields.get("optimize_memory_usage"):
        order = order[1:]  # Its observation has been overwritten.
    columns = {name: _by_row(fields[name])[order] for name in _STABLE_BASELINES if name in fields}
    if has_wrapped and "dones" in columns:
        # The oldest rows may be the middle of an episode.
        done = columns["dones"]
        columns["is_first"] = np.concatenate((np.zeros_like(done[:1]), done[:-1]))
    return Buffer({name: _flat(column) for name, column in columns.items()}, copies)


def _tianshou(buffer: Any) -> Buffer:
    """One ring for each environment. Episodes are numbered by when they began."""
    indices = buffer.sample_indices(0)
    batch = buffer[indices]
    # Without stored next observations, Tianshou makes an episode's last row lead to itself.
    names = [name for name in _TIANSHOU[:5] if name in batch]
    if buffer._save_obs_next:
        names.append("obs_next")
    columns = {name: _by_row(batch[name]) for name in names}
    rings = getattr(buffer, "buffers", [buffer])
    sizes = np.array([len(ring) for ring in rings])
    ring = np.repeat(np.arange(len(rings)), sizes)
    place = np.arange(len(indices)) - (np.cumsum(sizes) - sizes)[ring]
    opens = (place == 0) | np.roll(np.asarray(batch["done"]), 1)
    is_full = np.array([len(each) == each.maxsize for each in rings])
    columns["is_first"] = opens & ~((place == 0) & is_full[ring])
    columns["episode"] = (place * len(rings) + ring)[opens][np.cumsum(opens) - 1]
    order = np.argsort(columns["episode"], kind="stable")
    return Buffer({name: column[order] for name, column in columns.items()})


def _d3rlpy(episodes: Sequence[Any]) -> Buffer:
    lengths = np.array([len(episode.rewards) for episode in episodes])
    is_last = np.isin(np.arange(lengths.sum()), np.cumsum(lengths) - 1)
    has_ended = np.repeat([bool(episode.terminated) for episode in episodes], lengths)
    columns = {
        name: np.concatenate([getattr(episode, name) for episode in episodes])
        for name in ("observations", "actions", "rewards")
    }
    return Buffer(columns | {"terminals": is_last & has_ended, "timeouts": is_last & ~has_ended}, 1)


def _of_records(records: Sequence[Mapping[str, Any]]) -> Buffer:
    """One mapping for each row, or RLDS's one for each episode."""
    if "steps" in records[0] and "is_last" not in records[0] and "reward" not in records[0]:
        records = [step for episode in records for step in episode["steps"]]
    names = dict.fromkeys(name for record in records for name in record)
    return Buffer({name: [record.get(name) for record in records] for name in names})


def _of_mapping(source: Mapping[Any, Any]) -> Buffer:
    rewards = next((source[name] for name in _REWARDS if name in source), None)
    if "step_per_trajectory" in source and "terminal" in source:
        return _scope(source)
    if rewards is None or isinstance(rewards, Mapping):
        return Buffer(source)
    shape = np.shape(rewards) if isinstance(rewards, np.ndarray) else (len(rewards),)
    # Settings and empty containers, which libraries store beside their arrays, are no columns.
    columns = {name: column for name, column in source.items() if _is_column(column)}
    if len(shape) < 2 or shape[1] == 1:
        return Buffer({name: _squeezed(column) for name, column in columns.items()})
    grids = {name: np.asarray(column) for name, column in columns.items()}
    grids = {name: grid for name, grid in grids.items() if grid.shape[:2] == shape[:2]}
    if _runs_downwards(grids):
        return Buffer({name: _flat(grid) for name, grid in grids.items()}, shape[1])
    episodes = {"episode": np.repeat(np.arange(shape[0]), shape[1])}
    return Buffer(episodes | {name: _flat(grid) for name, grid in grids.items()})


def _runs_downwards(grids: Mapping[str, NDArray[Any]]) -> bool:
    """Whether arrays have the shape (steps, environments), and not (episodes, steps)."""
    if "dones" in grids and "timeouts" in grids:
        return True
    states = next((grids[name] for name in _STATES if name in grids), None)
    reached = next((grid for name, grid in grids.items() if "next" in str(name)), None)
    if states is None or reached is None:
        raise InputError(
            "the arrays have two leading axes and no next states, so they may be (steps, "
            "environments) or (episodes, steps). Flatten them, and add a column episode"
        )
    down, across = (reached[:-1] == states[1:]).mean(), (reached[:, :-1] == states[:, 1:]).mean()
    return bool(down > across or (down == across and len(states) > states.shape[1]))


def _scope(source: Mapping[str, Any]) -> Buffer:
    """SCOPE-RL logs stretches of equal length, and may go on stepping after an ending."""
    length = int(source["step_per_trajectory"])
    done, limit = (np.asarray(source[name], np.bool_) for name in ("done", "terminal"))
    step = np.arange(len(done)) % length
    is_last = step == length - 1
    columns = {name: np.asarray(source[name]) for name in ("state", "action", "reward")}
    if (limit == is_last).all() and done[is_last].all():
        # Each stretch begins with a reset, and its last row is marked done whatever happened.
        before: NDArray[np.bool_] = (
            np.cumsum(done.reshape(-1, length), axis=1).ravel() - done
        ) == 0
        columns |= {"done": done, "truncated": limit}
        return Buffer({name: column[before] for name, column in columns.items()}, 1)
    is_first = np.append(False, done[:-1]) & (step > 0)
    flags = {"terminated": done, "truncated": limit | is_last, "is_first": is_first}
    return Buffer(columns | flags, 1)


def _by_row(values: Any) -> NDArray[Any]:
    """The parts of a Dict observation, side by side in the order of their keys."""
    if not hasattr(values, "keys"):
        return np.asarray(values)
    parts = [np.asarray(values[key]) for key in sorted(values.keys())]
    flat = [part[..., 0] if part.ndim > 2 and part.shape[-1] == 1 else part for part in parts]
    return np.stack(flat, axis=-1)


def _is_column(values: Any) -> bool:
    is_sized = hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0
    return is_sized and not isinstance(values, str | Mapping)


def _squeezed(column: Any) -> Any:
    """Without the axis of a single environment."""
    is_padded = isinstance(column, np.ndarray) and column.ndim > 2 and column.shape[1] == 1
    return column[:, 0] if is_padded else column


def _flat(grid: NDArray[Any]) -> NDArray[Any]:
    return grid.reshape(-1, *grid.shape[2:])
