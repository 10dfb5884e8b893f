"""Users' names for states and actions, and the indices that stand for them."""

import math
import re
from collections.abc import Hashable, ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drqi.core.arrays import Ints, whole_number
from drqi.core.errors import InputError

Labels: TypeAlias = Sequence[Hashable]
Value = TypeVar("Value")
# What users may give: a size or the labels; a table by label, or an array by index.
Space: TypeAlias = int | Iterable[Hashable]
ByStates: TypeAlias = Mapping[Any, Value] | ArrayLike
ByPairs: TypeAlias = Mapping[tuple[Any, Any], Value] | ArrayLike

MAX_NESTING = 32

_WHOLE = re.compile(r"([-+]?[0-9]{1,30})(\.0*)?")
_FRACTION = re.compile(r"[-+]?[0-9]*\.[0-9]+")


def plain(label: Any, depth: int = 0) -> Hashable:
    """The label as a built-in value: 3.0 and numpy's 3 are 3, a list or dict is a tuple."""
    if type(label) is int or type(label) is str:  # There may be millions.
        return label
    if isinstance(label, np.generic | np.ndarray):
        label = label.tolist()
    if isinstance(label, dict):
        label = [label[key] for key in sorted(label)]
    if isinstance(label, list | tuple):
        if depth == MAX_NESTING:
            raise InputError(f"a label has brackets that are nested more than {depth} deep")
        return tuple(plain(part, depth + 1) for part in label)
    if isinstance(label, float) and label.is_integer():
        return int(label)
    result: Hashable = label
    return result


class Coded(NamedTuple):
    """A column as some labels, with None for a missing one, and each row's index among them."""

    labels: Labels
    codes: Ints

    def expanded(self) -> list[Hashable]:
        return [self.labels[code] for code in self.codes.tolist()]


def coded(column: Any) -> Coded:
    """A column of labels by its distinct ones. The rows of a 2-D array are tuples."""
    if isinstance(column, Coded):
        return column
    if hasattr(column, "__array__"):
        column = np.asarray(column)
        if column.ndim == 2 and column.shape[1] == 1:
            column = column[:, 0]
        if column.dtype != object:
            axis = 0 if column.ndim > 1 else None
            values, codes = np.unique(column, return_inverse=True, axis=axis)
            return Coded([or_missing(value) for value in values.tolist()], codes.reshape(-1))
    seen: dict[Hashable, int] = {}
    try:
        numbered = [seen.setdefault(or_missing(value), len(seen)) for value in column]
    except TypeError as error:
        raise InputError(f"labels must be a column of numbers, text or tuples: {error}") from error
    return Coded(list(seen), np.array(numbered, dtype=np.int64))


def or_missing(value: Any) -> Hashable:
    """The plain label, or None for NaN, which is how arrays say that a value is missing."""
    label = plain(value)
    return None if _has_nan(label) else label


def _has_nan(label: Hashable) -> bool:
    if isinstance(label, tuple):
        return any(map(_has_nan, label))
    return isinstance(label, float) and math.isnan(label)


def with_its_index(by_state: Any) -> Any:
    """A pandas series or frame as a mapping, since as an array it would lose its labels."""
    if not hasattr(by_state, "iloc"):
        return by_state
    if not by_state.index.is_unique:
        raise InputError("the index of a series or frame lists a state twice")
    return by_state.to_dict() if by_state.ndim == 1 else by_state.to_dict("index")


def in_order(labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Numbers by size, then text, then tuples part by part."""

    def key(label: Hashable) -> tuple[int, Any]:
        if isinstance(label, tuple):
            return 2, [key(part) for part in label]
        return (0, label) if isinstance(label, int | float) else (1, str(label))

    return tuple(sorted(labels, key=key))


def space(given: Space, name: str) -> Labels:
    """The labels of a space that is given by its size or by its members."""
    if not isinstance(given, Iterable):
        return range(whole_number(given, name))
    if isinstance(given, range):
        return given
    labels = tuple(plain(label) for label in given)
    if len({str(label) for label in labels}) < len(labels):
        raise InputError(f"{name} lists a label twice")
    return labels


def find(labels: Iterable[Any], among: Labels) -> Ints:
    """Each label's index, or -1. Labels match by their text, since files do not keep types."""
    if isinstance(among, range):  # It may be far longer than the labels.
        return np.array([_place(str(plain(label)), among) for label in labels], dtype=np.int64)
    index = {str(label): position for position, label in enumerate(among)}
    return np.array([index.get(str(plain(label)), -1) for label in labels], dtype=np.int64)


def _place(text: str, among: range) -> int:
    whole = _WHOLE.fullmatch(text)
    is_member = whole and str(int(whole[1])) == text and int(text) in among
    return among.index(int(text)) if is_member else -1


def indices(labels: Iterable[Any], among: Labels, kind: str) -> Ints:
    """Like `find`, but an unknown label is an error."""
    wanted = list(labels)
    found = find(wanted, among)
    if (found < 0).any():
        known = ", ".join(repr(label) for label in among[:8]) + (", ..." if len(among) > 8 else "")
        raise InputError(f"unknown {kind} {wanted[int(found.argmin())]!r}; known: {known}")
    return found


def as_array(labels: Labels) -> NDArray[Any]:
    if all(type(label) is int and abs(label) < 2**63 for label in labels):
        return np.array(labels, dtype=np.int64)
    return np.fromiter(labels, dtype=object, count=len(labels))


def _as_state(given: Any) -> Hashable:
    """The label of an observation, which may be a tensor, or wrapped in an axis of length 1."""
    label = plain(given.tolist() if hasattr(given, "tolist") else given)
    while isinstance(label, tuple) and len(label) == 1:
        (label,) = label
    return label


def _look(label: Hashable) -> Hashable:
    """The label, whichever types a reader of its file gave to its parts."""
    label = _as_state(label)
    if isinstance(label, tuple):
        return tuple(map(_look, label))
    if not isinstance(label, str):
        return label
    text = label.strip()
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _FRACTION.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _shape(label: Hashable) -> int:
    return len(label) if isinstance(label, tuple) else 1


class Index:
    """Some states and their positions. Many mappings may share one."""

    def __init__(self, states: Labels) -> None:
        self.states = states

    @cached_property
    def by_text(self) -> dict[str, int]:
        return {str(label): at for at, label in enumerate(self.states)}

    @cached_property
    def by_look(self) -> dict[Hashable, int | None]:
        """Each state by how it looks, unless two look alike."""
        found: dict[Hashable, int | None] = {}
        for at, look in enumerate(map(_look, self.states)):
            found[look] = None if look in found else at
        return found

    @cached_property
    def shapes(self) -> set[int]:
        return set(map(_shape, self.states))


class ByState(Mapping[Hashable, Value], Generic[Value]):
    """A read-only mapping from the user's state labels, with a `default` for all other states.

    >>> policy = ByState({0: 1, 2: 3}, default=0)
    >>> policy[2], policy[7], np.asarray(policy).tolist()
    (3, 0, [1, 0, 3])
    """

    _index: Index
    _values: Any  # A list or an array.

    def __init__(self, entries: Mapping[Hashable, Value], default: Value) -> None:
        if isinstance(entries, ByState):
            self._index, self._values = entries._index, entries._values
        else:
            self._index, self._values = Index(tuple(entries)), list(entries.values())
        self.default = default

    @classmethod
    def over(cls, index: Index, values: Any, default: Value) -> "ByState[Value]":
        """From a list or an array with a value for each state. It is not copied."""
        table = cls({}, default)
        table._index, table._values = index, values
        return table

    def __getitem__(self, state: Hashable) -> Value:
        label = _as_state(state)
        if (at := self._position(label)) is not None:
            values = self._values
            found: Value = values.item(at) if isinstance(values, np.ndarray) else values[at]
            return found
        if label is None or _has_nan(label):
            raise InputError(f"{state!r} is a missing value, and no state")
        if self._index.shapes and _shape(label) not in self._index.shapes:
            raise InputError(f"{state!r} is not shaped like a state, such as {next(iter(self))!r}")
        return self._elsewhere(label)

    def __contains__(self, state: object) -> bool:
        return self._position(_as_state(state)) is not None

    def _elsewhere(self, state: Hashable) -> Value:
        return self.default

    def _position(self, label: Hashable) -> int | None:
        at = self._index.by_text.get(str(label))
        return self._index.by_look.get(_look(label)) if at is None else at

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._index.states)

    def __len__(self) -> int:
        return len(self._index.states)

    def items(self) -> ItemsView[Hashable, Value]:
        return self._as_dict().items()

    def values(self) -> ValuesView[Value]:
        return self._as_dict().values()

    def _as_dict(self) -> dict[Hashable, Value]:
        """Looking each state up would take ten times as long."""
        values = self._values.tolist() if isinstance(self._values, np.ndarray) else self._values
        return dict(zip(self._index.states, values, strict=True))

    def __repr__(self) -> str:
        return f"ByState({dict(self)!r}, default={self.default!r})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        numbers = [state for state in self if isinstance(state, int) and state >= 0]
        if len(numbers) < len(self):
            raise InputError("only states numbered from 0 can index an array; use dict(...)")
        return np.array([self[state] for state in range(max(numbers, default=-1) + 1)], dtype=dtype)
