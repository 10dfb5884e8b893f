"""Gymnasium's finite spaces as labels, and labels as their members."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

from drqi.core import limits
from drqi.core.errors import InputError
from drqi.core.labels import Labels


def size(space: Any, what: str) -> int:
    """The number of members, found without listing them."""
    from gymnasium import spaces

    if isinstance(space, spaces.Tuple | spaces.Dict | spaces.OneOf):
        sizes = [size(part, what) for part in _parts(space)]
        return sum(sizes) if isinstance(space, spaces.OneOf) else prod(sizes)
    lows, highs = (np.ravel(ends).tolist() for ends in _ends(space, what))
    return prod(high - low + 1 for low, high in zip(lows, highs, strict=True))


def members(space: Any, what: str) -> Labels:
    """Arrays are tuples, and so is a Dict, in the order of its keys."""
    from gymnasium import spaces

    if size(space, what) > limits.MAX_STATES:
        raise InputError(f"{what} take more values than the limit of {limits.MAX_STATES:,}")
    if isinstance(space, spaces.OneOf):
        return tuple((at, m) for at, part in enumerate(space.spaces) for m in members(part, what))
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return tuple(product(*(members(part, what) for part in _parts(space))))
    return _grid(*_ends(space, what))


def element(space: Any, label: Any) -> Any:
    """The member in the type that `space.sample()` has. It is new, so `step` may change it."""
    from gymnasium import spaces

    if isinstance(space, spaces.OneOf):
        return np.int64(label[0]), element(space.spaces[label[0]], label[1])
    if isinstance(space, spaces.Box):
        return np.array(label, dtype=space.dtype)
    if space.dtype is not None:
        return np.array(label, dtype=space.dtype)[()]
    if isinstance(space.spaces, tuple):
        return tuple(map(element, space.spaces, label))
    parts = dict(zip(sorted(space), label, strict=True))
    return {key: element(space[key], parts[key]) for key in space}


def _parts(space: Any) -> list[Any]:
    parts = space.spaces
    return list(parts) if isinstance(parts, tuple) else [parts[key] for key in sorted(parts)]


def _ends(space: Any, what: str) -> tuple[Any, Any]:
    """The least and the greatest value of each entry."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return int(space.start), int(space.start) + int(space.n) - 1
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + (space.nvec - 1)
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, np.int64), np.ones(space.shape, np.int64)
    if isinstance(space, spaces.Box) and space.low.dtype.kind in "biu":
        return space.low, space.high
    raise InputError(
        f"{what} are a {type(space).__name__} space. Only Discrete, MultiDiscrete, MultiBinary, a "
        "Box of integers, and a Tuple, Dict or OneOf of these can be logged, so wrap the "
        "environment to bin them first"
    )


def _grid(lows: Any, highs: Any) -> Labels:
    if np.ndim(lows) == 0:
        return range(int(lows), int(highs) + 1)
    return tuple(product(*map(_grid, lows, highs)))
