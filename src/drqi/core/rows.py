"""A log's rows in batches, and ways to look along them that do not depend on where batches end."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeAlias

import numpy as np
from numpy.typing import NDArray

from drqi.core.arrays import Bools, Ints

BATCH_ROWS = 2**17
_HEAD_ROWS = 2**17
_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True, eq=False)
class Rows:
    """Named columns of one length. `row` is always among them: the position in the source."""

    columns: Mapping[str, NDArray[Any]]

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return len(self.columns["row"])

    @property
    def stops(self) -> Bools:
        return np.asarray(self["terminated"] | self["truncated"])

    def take(self, which: slice | Bools | Ints) -> "Rows":
        if isinstance(which, np.ndarray) and which.dtype == np.bool_:
            which = np.flatnonzero(which)  # Once, and not for each column.
        return Rows({name: column[which] for name, column in self.columns.items()})

    def plus(self, **columns: NDArray[Any]) -> "Rows":
        return Rows({**self.columns, **columns})

    def without(self, *names: str) -> "Rows":
        return Rows({name: column for name, column in self.columns.items() if name not in names})


# These can be read any number of times, and none is empty.
Batches: TypeAlias = Iterable[Rows]


@dataclass(frozen=True)
class Computed:
    """Batches that are made anew each time they are read."""

    make: Callable[[], Iterable[Rows]]

    def __iter__(self) -> Iterator[Rows]:
        return filter(len, self.make())


def recomputed(make: Callable[_Arguments, Iterable[Rows]]) -> Callable[_Arguments, Batches]:
    """Decorates a generator, so that it runs anew each time its result is read."""
    return lambda *args, **kwargs: Computed(lambda: make(*args, **kwargs))


def mapped(change: Callable[[Rows], Rows], batches: Batches) -> Batches:
    return Computed(lambda: map(change, batches))


def joined(batches: Iterable[Rows]) -> Rows:
    listed = list(batches)
    if len(listed) == 1:
        return listed[0]
    return Rows({name: np.concatenate([b[name] for b in listed]) for name in listed[0].columns})


def in_batches(rows: Rows) -> list[Rows]:
    return [rows.take(slice(at, at + BATCH_ROWS)) for at in range(0, len(rows), BATCH_ROWS)]


def head(batches: Batches) -> Rows:
    """The first rows: enough to show a logger's habits."""
    taken, size = [], 0
    for rows in batches:
        taken.append(rows)
        size += len(rows)
        if size >= _HEAD_ROWS:
            break
    return joined(taken).take(slice(_HEAD_ROWS))


def tail(batches: Batches, size: int) -> Rows:
    """The last rows: at least so many, if there are."""
    taken: list[Rows] = []
    for rows in batches:
        taken.append(rows.take(slice(-size, None)))
        while len(taken) > 1 and sum(map(len, taken[1:])) >= size:
            del taken[0]
    return joined(taken)


class Delay:
    """Call it on a column of each batch in turn, for the values `lag` rows earlier."""

    def __init__(self, before_the_log: Any, lag: int = 1) -> None:
        self._held = np.full(lag, before_the_log)

    def __call__(self, column: NDArray[Any]) -> NDArray[Any]:
        values = np.concatenate((self._held.astype(column.dtype), column))
        self._held = values[len(column) :]
        return values[: len(column)]


def with_following(batches: Batches) -> Iterator[tuple[Rows, Rows]]:
    """Rows, and the row after each. After the last one comes a row that `opens` an episode."""
    held = None
    for rows in batches:
        if held is not None:
            yield held, rows.take(slice(1))
        if len(rows) > 1:
            yield rows.take(slice(-1)), rows.take(slice(1, None))
        held = rows.take(slice(-1, None))
    if held is not None:
        yield held, held.plus(opens=np.ones(1, dtype=np.bool_))


class Storage:
    """Where batches wait between passes. This one holds them in memory."""

    def keep(self, batches: Iterable[Rows]) -> Batches:
        return list(filter(len, batches))

    def sort(self, batches: Batches, keys: Sequence[str]) -> Batches:
        """By these columns, the most significant first, and then by `row`."""
        rows = joined(batches)
        return in_batches(rows.take(np.lexsort([rows[key] for key in ("row", *keys[::-1])])))
