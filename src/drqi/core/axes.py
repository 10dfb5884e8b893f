"""Arrays are read by position, so a pandas series or frame must not say something else."""

from collections.abc import Mapping
from itertools import product
from typing import Any, TypeAlias

from drqi.core.errors import InputError
from drqi.core.labels import Labels, plain

# For each argument, the labels along each of its axes, as text.
Axes: TypeAlias = dict[str, list[list[str]]]


def axes_of(**arguments: Any) -> Axes:
    """Without the numbers from 0 that pandas gives to an axis by default."""
    return {
        name: [_texts(axis) for axis in given.axes if list(axis) != list(range(len(axis)))]
        for name, given in arguments.items()
        if hasattr(given, "iloc")
    }


def check_order(axes: Axes, states: Labels, actions: Labels = ()) -> None:
    """Refuse an axis that names the states, the actions or their pairs, but not in their order."""
    for name, listed in axes.items():
        for axis in listed:
            spaces: dict[str, Labels] = {"states": states, "actions": actions}
            if len(axis) == len(states) * len(actions):
                spaces["pairs"] = list(product(states, actions))
            _check(name, axis, {k: each for k, each in spaces.items() if len(each) == len(axis)})


def _check(name: str, axis: list[str], spaces: Mapping[str, Labels]) -> None:
    if axis in map(_texts, spaces.values()):
        return
    for kind, space in spaces.items():
        shared = set(axis) & set(_texts(space))
        # Some numbers in common mean nothing: those of the axis may run from 1.
        if len(shared) == len(axis) or any(not text.isdigit() for text in shared):
            at = next(at for at, text in enumerate(_texts(space)) if text != axis[at])
            raise InputError(
                f"{name} is read by position, but has {axis[at]} where the {kind} have "
                f"{space[at]}. Put it in their order, as reindex does"
            )


def _texts(labels: Any) -> list[str]:
    return [str(plain(label)) for label in labels]
