"""A sequence whose items take no memory until they are asked for."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")


class Lazy(Sequence[Item]):
    """Item i is `make(i)`. Only the latest two are kept, for a step and its neighbour.

    >>> squares = Lazy(10**12, lambda at: at * at)
    >>> squares[3], list(squares[1:4])
    (9, [1, 4, 9])
    """

    def __init__(self, length: int, make: Callable[[int], Item]) -> None:
        self._length, self._make = length, make
        self._latest: dict[int, Item] = {}

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        at = range(self._length)[index]
        if isinstance(at, range):
            return Lazy(len(at), lambda position: self[at[position]])
        if at not in self._latest:
            self._latest = dict(list(self._latest.items())[-1:])
            self._latest[at] = self._make(at)
        return self._latest[at]
