"""The user's features, as an array, a mapping or a function, and the policy that they give."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from drqi.core import arrays, labels
from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.labels import ByPairs, ByState, Index, Labels
from drqi.core.linear import in_simplex, name_pair
from drqi.io.results import LearnedPolicy, Origin
from drqi.learn.dataset import Dataset

GivenFeatures: TypeAlias = ByPairs[ArrayLike] | Callable[[Any, Any], ArrayLike]
MAX_DIMENSION = 5_000
MAX_ENTRIES = 1_000_000_000
# A function's features are kept as float32 from this many numbers on.
_COMPACT_FROM = 50_000_000
_BLOCK_ENTRIES = 2**19
Value = TypeVar("Value")


def labels_of(given: Any) -> tuple[list[Hashable], list[Hashable]]:
    """The states and the actions that a mapping of features names; none for other kinds."""
    if not isinstance(given, Mapping):
        return [], []
    if not given or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in given):
        raise InputError("a mapping of features must have (state, action) pairs as its keys")
    return [pair[0] for pair in given], [pair[1] for pair in given]


class Features:
    """phi(s, a) for the allowed pairs of a dataset, of which there is at least one."""

    def __init__(self, given: Any, data: Dataset) -> None:
        self._states, self._actions = data.state_space, data.action_space
        self._allowed = data.allowed
        self.function: Callable[[Any, Any], Any] | None = given if callable(given) else None
        if self.function is None:
            self._table = self._tabulated(given)
            self.dimension: int = self._table.shape[-1]
        else:
            state, action = divmod(int(data.allowed.argmax()), data.n_actions)
            first = self.function(self._states[state], self._actions[action])
            self.dimension = max(arrays.floats(first, "features", allow_inf=True).size, 1)
        if self.dimension > MAX_DIMENSION:
            raise InputError(
                f"there are {self.dimension:,} features; the limit is {MAX_DIMENSION:,}"
            )

    def blocks(self, size: int) -> Iterator[slice]:
        """Slices of `size` states or rows whose features are small enough to handle at once."""
        length = 1 + _BLOCK_ENTRIES // (len(self._actions) * self.dimension)
        return (slice(begin, begin + length) for begin in range(0, max(size, 1), length))

    def of_pairs(self, states: Ints, actions: Ints) -> Floats:
        if self.function is None:
            return self._table[states, actions]
        return self._called(
            self.function,
            [self._states[state] for state in states.tolist()],
            [self._actions[action] for action in actions.tolist()],
        )

    def of_states(self, states: Ints) -> NDArray[np.floating[Any]]:
        """(n, A, d) for increasing states, with zeros for the actions that are not allowed."""
        if self.function is None:
            return self._table if len(states) == len(self._table) else self._table[states]
        shape = (len(states), len(self._actions), self.dimension)
        entries = shape[0] * shape[1] * shape[2]
        if entries > MAX_ENTRIES:
            raise InputError(
                "the features of {:,} states and {:,} actions in {:,} dimensions ".format(*shape)
                + f"are {entries:,} numbers, and the limit is {MAX_ENTRIES:,}"
            )
        table = np.zeros(shape, np.float64 if entries < _COMPACT_FROM else np.float32)
        for block in self.blocks(len(states)):
            rows, actions = np.nonzero(self._allowed[states[block]])
            table[block][rows, actions] = self.of_pairs(states[block][rows], actions)
        return table

    def of_unlisted(self, state: Hashable) -> Floats | None:
        """(A, d) for a state outside the dataset's space, which only a function knows."""
        if self.function is None:
            return None
        return self._called(self.function, [state] * len(self._actions), self._actions)

    def _called(
        self, function: Callable[[Any, Any], Any], states: Sequence[Any], actions: Sequence[Any]
    ) -> Floats:
        rows = np.empty((len(states), self.dimension))
        for row, vector in enumerate(map(function, states, actions)):
            try:
                rows[row] = vector
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"the features of {name_pair(states[row], actions[row])} must be "
                    f"{self.dimension} numbers, like the first ones: {error}"
                ) from error
        return in_simplex(rows, lambda row: name_pair(states[row], actions[row]))

    def _tabulated(self, given: Any) -> Floats:
        shape = self._allowed.shape
        table = (
            self._by_label(given)
            if isinstance(given, Mapping)
            else arrays.floats(given, "features")
        )
        if table.shape[:-1] != shape or not table.size:
            raise InputError(
                f"features must be a function of (state, action), a mapping from such pairs, or an "
                f"array of shape ({shape[0]}, {shape[1]}, d), not one of shape {table.shape}"
            )
        # Pairs that are not allowed may hold anything.
        table[~self._allowed] = 1 / table.shape[-1]
        table = in_simplex(table.reshape(-1, table.shape[-1]), self._name).reshape(table.shape)
        table[~self._allowed] = 0
        return table

    def _by_label(self, given: Mapping[Any, Any]) -> Floats:
        named_states, named_actions = labels_of(given)
        states = labels.find(named_states, self._states)
        actions = labels.find(named_actions, self._actions)
        known = (states >= 0) & (actions >= 0)
        is_missing = self._allowed.copy()
        is_missing[states[known], actions[known]] = False
        if is_missing.any():
            raise InputError(
                f"no features are given for {self._name(int(is_missing.argmax()))}. Every allowed "
                "pair needs them, also in a state where episodes end"
            )
        vectors = arrays.floats(list(given.values()), "features").reshape(len(given), -1)
        table = np.zeros((*self._allowed.shape, vectors.shape[1]))
        table[states[known], actions[known]] = vectors[known]
        return table

    def _name(self, pair: int) -> str:
        state, action = divmod(pair, len(self._actions))
        return name_pair(self._states[state], self._actions[action])


@dataclass(frozen=True, eq=False)
class Greedy:
    """The rule for states outside the dataset's space; None where their features are unknown.

    Among the actions within `slack` of the best, the greatest `preference` wins.
    """

    features: Features
    weights: Floats
    actions: Labels
    preference: Ints
    slack: float
    error: float
    floor: float

    def action(self, state: Hashable) -> Hashable:
        if (phi := self.features.of_unlisted(state)) is None:
            return None
        q = phi @ self.weights
        return self.actions[int(np.where(q >= q.max() - self.slack, self.preference, -1).argmax())]

    def value(self, state: Hashable) -> float | None:
        if (phi := self.features.of_unlisted(state)) is None:
            return None
        return max(float((phi @ self.weights).max()) - self.error, self.floor)


class ByRule(ByState[Value]):
    """Lists `states`, and asks `elsewhere` about any other. The index is built when first used."""

    def __init__(
        self,
        states: Labels,
        entries: list[Value],
        default: Value,
        elsewhere: Callable[[Hashable], Value | None],
    ) -> None:
        self._index, self._values, self._rule = Index(states), entries, elsewhere
        self.default = default

    def _position(self, label: Hashable) -> int | None:
        return self._index.by_text.get(str(label))

    def _elsewhere(self, state: Hashable) -> Value:
        found = self._rule(state)
        return self.default if found is None else found

    def __repr__(self) -> str:
        return f"{type(self).__name__}(<{len(self):,} states listed>)"


class LinearPolicy(ByRule[Any], LearnedPolicy):
    """In each state, the action with the greatest features(state, action) . `weights`.

    It has no default action: the bound is for this rule in every state.
    """

    def __init__(
        self,
        states: Labels,
        actions: list[Any],
        weights: Floats,
        elsewhere: Callable[[Hashable], Hashable],
        origin: Origin,
    ) -> None:
        super().__init__(states, actions, None, elsewhere)
        self.weights, self.origin = weights, origin
