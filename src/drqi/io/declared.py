"""Tables of what a user knows beforehand, features included, as the mappings that `fit` takes."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drqi.core.arrays import Floats, distribution
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.io.tables import cells
from drqi.io.tables.blocks import Block
from drqi.io.tables.headers import is_named
from drqi.io.tables.table import Table
from drqi.io.tables.vocabulary import Vocabulary

_OTHER_PARTS = ("next_state", "probability", "reward", "terminated", "truncated", "episode", "step")


def read_allowed(source: Any, encoding: str | None = None) -> dict[Hashable, list[Hashable]]:
    """{state: actions}, from the columns state and action.

    If there is a column allowed, only the rows where it is true count.
    """
    table = Table(source, ("state", "action"), ("allowed",), encoding=encoding)
    if "allowed" not in table:
        _refuse_other_flags(table)
    return _lists(table, "allowed", Block.flags)


def _refuse_other_flags(table: Table) -> None:
    """A model or a log may serve as the list of pairs, so their columns are let be."""
    header = table.reader.header
    suspects = [at for at in table.unused if not any(is_named(header[at], p) for p in _OTHER_PARTS)]
    for at in suspects:
        table.include(at)
    are_flags: dict[int, set[bool]] = {at: set() for at in suspects}
    for block in table.blocks() if suspects else ():
        for at, verdicts in are_flags.items():
            filled = (cell for cell in block.distinct(at).labels if cell not in (None, ""))
            verdicts.update(cells.read_flag(str(cell)) in (0, 1) for cell in filled)
    for at, verdicts in are_flags.items():
        if verdicts == {True}:
            raise InputError(
                f"{table.name} has the unused column {header[at]!r} of flags. If it says which "
                "rows count, name it allowed, with true for those; if all rows count, remove it"
            )


def read_support(source: Any, encoding: str | None = None) -> dict[Hashable, list[Hashable]]:
    """{(state, action): next states}, from the columns state, action and next_state.

    If there is a column probability, as in a model, only the rows where it is not 0 count.
    """
    table = Table(source, ("state", "action", "next_state"), ("probability",), encoding=encoding)
    return _lists(table, "probability", Block.probabilities)


def read_rewards(source: Any, encoding: str | None = None) -> dict[Hashable, float]:
    """{(state, action): expected reward}, from the columns state, action and reward."""
    return _values(Table(source, ("state", "action", "reward"), encoding=encoding), Block.numbers)


def read_start(source: Any, encoding: str | None = None) -> dict[Hashable, float]:
    """{state: probability}, from the columns state and probability."""
    table = Table(source, ("state", "probability"), encoding=encoding)
    shares = _values(table, Block.probabilities)
    distribution(list(shares.values()), len(shares), f"{table.name}: the column probability")
    return shares


class Distances(NamedTuple):
    """Some distances between `states`, which `origins` and `targets` index."""

    states: Labels
    origins: NDArray[Any]
    targets: NDArray[Any]
    values: Floats


def read_metric(source: Any, encoding: str | None = None) -> Distances:
    """From the columns state, next_state and distance. There may be millions of rows."""
    table = Table(source, ("state", "next_state", "distance"), encoding=encoding)
    states, parts = Vocabulary("state"), []
    for block in table.blocks():
        ends = [
            states.number(block.labels(end)).astype(np.int32) for end in ("state", "next_state")
        ]
        parts.append((block.rows, *ends, block.numbers("distance")))
    states.warn(table.name)
    rows, origins, targets, values = map(np.concatenate, zip(*parts, strict=True))
    del parts
    pairs = origins.astype(np.int64) * len(states) + targets
    order = np.argsort(pairs, kind="stable")
    repeats = np.flatnonzero(np.diff(pairs[order]) == 0)
    for earlier, at in zip(order[repeats], order[repeats + 1], strict=True):
        if values[earlier] != values[at]:
            pair = states.labels[origins[at]], states.labels[targets[at]]
            cause = f"{pair!r} has distance {values[at]:g}, but had {values[earlier]:g}"
            raise table.fault(rows[at], cause)
    return Distances(states.labels, origins, targets, values)


def read_features(
    source: Any, encoding: str | None = None
) -> dict[tuple[Hashable, Hashable], Floats]:
    """{(state, action): features}, from the columns state and action and one for each feature.

    Every other named column is a feature, in the order of the table.

    >>> read_features({"state": ["a"], "action": [0], "calm": [0.25], "storm": [0.75]})
    {('a', 0): array([0.25, 0.75])}
    """
    table = Table(source, ("state", "action"), others=True, encoding=encoding)
    if not table.others:
        raise InputError(f"{table.name} needs a column for each feature, after state and action")
    found: dict[tuple[Hashable, Hashable], Floats] = {}
    for block in table.blocks():
        pairs = zip(
            block.labels("state").expanded(), block.labels("action").expanded(), strict=True
        )
        vectors = np.column_stack([block.numbers(name) for name in table.others])
        for row, pair, vector in zip(block.rows.tolist(), pairs, vectors, strict=True):
            earlier = found.setdefault(pair, vector)
            if earlier is not vector and not np.array_equal(earlier, vector):
                raise table.fault(row, f"{pair!r} is listed again, with other features")
    return found


def _lists(
    table: Table, switch: str, read: Callable[[Block, str], Any]
) -> dict[Hashable, list[Hashable]]:
    """The last column of labels by the others, in the rows that `switch` does not turn off."""
    names = [part for part in ("state", "action", "next_state") if part in table]
    readers = dict.fromkeys(names, Block.labels)
    found: dict[Hashable, dict[Hashable, None]] = {}
    for _, *key, label, counts in table.records(**readers, **{switch: read}):
        members = found.setdefault(_key(key), {})
        if counts is None or counts:
            members[label] = None
    return {key: list(members) for key, members in found.items()}


def _values(table: Table, read: Callable[[Block, str], Any]) -> dict[Hashable, float]:
    """The last of the table's columns by the others."""
    *keys, name = table.parts
    found: dict[Hashable, float] = {}
    for row, *key, value in table.records(**dict.fromkeys(keys, Block.labels), **{name: read}):
        if (earlier := found.setdefault(_key(key), value)) != value:
            raise table.fault(row, f"{_key(key)!r} has {name} {value:g}, but had {earlier:g}")
    return found


def _key(parts: list[Hashable]) -> Hashable:
    return parts[0] if len(parts) == 1 else tuple(parts)
