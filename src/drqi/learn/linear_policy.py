"""The policy and the values of a linear fit, which also answer for states never logged."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.labels import ByState, Labels
from drqi.io.results import LearnedPolicy, Origin
from drqi.learn.linear_features import Features

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Greedy:
    """The rule for states outside the task's space; None where their features are unknown.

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


class Computed(ByState[Value]):
    """Lists `states`, and asks `elsewhere` about any other. The index is built when first used."""

    def __init__(
        self,
        states: Labels,
        entries: list[Value],
        default: Value,
        elsewhere: Callable[[Hashable], Value | None],
    ) -> None:
        self._states, self._listed, self._rule = states, entries, elsewhere
        self.default = default

    @cached_property
    def _by_text(self) -> dict[str, Value]:
        return dict(zip(map(str, self._states), self._listed, strict=True))

    def _listed_as(self, label: Hashable) -> str | None:
        return str(label) if str(label) in self._by_text else None

    def _elsewhere(self, state: Hashable) -> Value:
        found = self._rule(state)
        return self.default if found is None else found

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._states)

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(<{len(self):,} states listed>)"


class LinearPolicy(Computed[Any], LearnedPolicy):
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
