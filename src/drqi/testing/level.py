"""What the engine needs to know about one kind of code under test."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from drqi.core.balls import BALLS
from drqi.core.errors import InputError
from drqi.testing.findings import Outcome
from drqi.testing.options import Options, choose

Input = TypeVar("Input")
Call = Callable[[Mapping[str, Any]], Any]

_ALWAYS = ("time_limit", "isolate", "effort", "seed", "inputs")


class Trial(NamedTuple, Generic[Input]):
    """One input, or two whose outcomes must obey a law."""

    inputs: tuple[Input, ...]
    obeys: Callable[[Outcome, Outcome], bool] | None = None


class Level(ABC, Generic[Input]):
    name: ClassVar[str]
    accepts: ClassVar[tuple[str, ...]]
    time_limit: ClassVar[float] = 10.0
    # For each value of the option `returns`, the keys of a program's answer.
    answers: ClassVar[Mapping[str, tuple[str, ...]]]

    def __init__(self, ball: str | None, given: Mapping[str, Any]) -> None:
        known = (*self.accepts, *_ALWAYS)
        for option in given:
            if option not in known:
                raise InputError(
                    f"check_{self.name} has no option {option}: use {', '.join(known)}"
                )
        self.ball, self.given, self.options = ball or "", given, Options(**given)
        choose(self.options.returns, "returns", self.answers)
        if "metric" in known:
            choose(ball, "ball", BALLS)
        if self.options.metric and ball != "wasserstein":
            raise InputError(f"metric applies to the wasserstein ball, not to {ball}")
        if self.options.norm != "tv" and ball != "tv":
            raise InputError(f"norm applies to the tv ball, not to {ball}")

    @property
    def keys(self) -> tuple[str, ...]:
        return self.answers[self.options.returns]

    @abstractmethod
    def checks(self) -> list[str]:
        """The names of the checks, in the order in which they run."""

    @abstractmethod
    def trials(self, check: str, amount: float, seed: int) -> Iterable[Trial[Input]]:
        """The check's inputs. `amount` is the effort, as a multiple of the default."""

    @abstractmethod
    def judge(self, given: Input, call: Call) -> Outcome:
        """Run the code on one input. A Fault may be raised or returned."""

    @abstractmethod
    def simpler(self, given: Input) -> Iterator[Input]:
        """Inputs in the domain that are strictly simpler."""

    @abstractmethod
    def written(self, given: Input) -> dict[str, Any]:
        """The input as plain data."""

    @abstractmethod
    def read(self, data: Mapping[str, Any]) -> Input:
        """The reverse of `written`."""

    def probes(self) -> Sequence[Input]:
        """Inputs whose outcomes help to explain a failure."""
        return ()

    def diagnose(
        self, smallest: tuple[Input, Outcome], probes: Sequence[tuple[Input, Outcome]]
    ) -> tuple[str | None, str | None]:
        """The likely cause, and the pattern of the failures."""
        return None, None
