"""What a diagnosis needs to know about one kind of problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple

from drqi.core.arrays import Floats
from drqi.testing.outcomes import Input, Outcome, Probe


class Change(NamedTuple):
    """One way to read the problem differently. Two changes of one `slot` exclude each other.

    apply: edits the explainer's own description of the problem.
    name: what the test vectors call it.
    is_odd: it holds a fitted number that is not a round one.
    """

    slot: str
    text: str
    apply: Callable[[Any], Any]
    name: str = ""
    is_odd: bool = False


class Dial(NamedTuple):
    """A change with a number to fit. Only those that `combine` are tried beside another change."""

    at: Callable[[float], Change]
    low: float
    high: float
    combines: bool = False


Changes = tuple[Change, ...]


class Explainer(ABC, Generic[Input]):
    """The ways in which one kind of problem can be misread."""

    @abstractmethod
    def traits(self, given: Input) -> Mapping[str, object]:
        """Whether the input has each trait that code may stumble on, such as "tied values"."""

    @abstractmethod
    def changes(self, given: Input) -> list[Change]:
        """The plainest first, for it is named where several fit equally well."""

    @abstractmethod
    def dials(self, given: Input) -> list[Dial]: ...

    @abstractmethod
    def predict(self, changes: Changes, given: Input, got: Floats) -> Floats:
        """The right answer to the changed problem, shaped like the answer `got`."""

    @abstractmethod
    def size(self, given: Input) -> int:
        """Roughly what a prediction costs."""

    def stage(self, changes: Changes) -> str | None:
        return None

    def locate(
        self, failing: Sequence[Probe[Input]], ask: Callable[[Input], Outcome]
    ) -> tuple[str, str] | None:
        """The stage and the cause by further calls, for failures that no change reproduces."""
        return None

    def remark(
        self, failing: Sequence[Probe[Input]], ask: Callable[[Input], Outcome]
    ) -> str | None:
        """What else these failures show."""
        return None
