"""Gymnasium's finite spaces as labels, and labels as their members."""

from itertools import product
from math import prod
from typing import Any

import numpy as np

from drqi.core import limits
from drqi.core.errors import InputError
from drqi.core.labels import Labels


def members(space: Any, what: str) -> Labels:
    """Arrays are tuples, and so is a Dict, in the order of its keys."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return range(int(space.start), int(space.start) + int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return _grid(space.start, space.nvec, what)
    if isinstance(space, spaces.MultiBinary):
        return _grid(np.zeros(space.shape, np.int64), np.full(space.shape, 2), what)
    if isinstance(space, spaces.Tuple):
        return _product([members(part, what) for part in space], what)
    if isinstance(space, spaces.Dict):
        return _product([members(space[key], what) for key in sorted(space)], what)
    raise InputError(
        f"{what} are a {type(space).__name__} space. Only Discrete, MultiDiscrete, MultiBinary, "
        "and a Tuple or Dict of these can be logged, so wrap the environment to bin them first"
    )


def element(space: Any, label: Any) -> Any:
    """The member in the type that `space.sample()` has. It is new, so `step` may change it."""
    if space.dtype is not None:
        return np.array(label, dtype=space.dtype)[()]
    if isinstance(space.spaces, tuple):
        return tuple(map(element, space.spaces, label))
    parts = dict(zip(sorted(space), label, strict=True))
    return {key: element(space[key], parts[key]) for key in space}


def _grid(starts: Any, sizes: Any, what: str) -> Labels:
    if np.ndim(sizes) == 0:
        return range(int(starts), int(starts) + int(sizes))
    return _product([_grid(*axis, what) for axis in zip(starts, sizes, strict=True)], what)


def _product(parts: list[Labels], what: str) -> Labels:
    if (size := prod(map(len, parts))) > limits.MAX_STATES:
        raise InputError(f"{what} take {size:,} values, and the limit is {limits.MAX_STATES:,}")
    return tuple(product(*parts))
