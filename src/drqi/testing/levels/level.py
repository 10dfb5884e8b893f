"""What the engine needs to know about one kind of code under test."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, Generic

from drqi.core.errors import InputError, choose
from drqi.testing.diagnosis.explainer import Explainer
from drqi.testing.exact.balls import EXACT_BALLS, exact_ball
from drqi.testing.exact.case import ExactBall
from drqi.testing.exact.constrained import ASSUMED_ERROR
from drqi.testing.options import ARRAY_MODULES, Options
from drqi.testing.outcomes import Input, Outcome
from drqi.testing.runners.processes import Forked
from drqi.testing.runners.programs import Command, Piped
from drqi.testing.runners.runner import Runner, Subject
from drqi.testing.runners.threads import InThread

Call = Callable[[Mapping[str, Any]], Any]

# The options that every request to a program states, and those that it states only if they are set.
_ALWAYS_SENT = ("sense", "support", "norm", "form")
_SENT_IF_SET = ("terminal", "rectangular")


class Level(ABC, Generic[Input]):
    name: ClassVar[str]
    accepts: ClassVar[type]  # The TypedDict of its options.
    has_ball: ClassVar[bool] = True
    defaults: ClassVar[Mapping[str, Any]] = {}
    is_statistical: ClassVar[bool] = False  # Whether one input takes many calls.
    time_limit: ClassVar[float] = 10.0
    # For each value of the option `returns`, the keys of a program's answer.
    answers: ClassVar[Mapping[str, tuple[str, ...]]] = {"value": ("value",)}

    def __init__(self, ball: object, given: Mapping[str, Any]) -> None:
        known = self.accepts.__annotations__
        for option in given:
            if option not in known:
                listed = ", ".join(sorted(known))
                raise InputError(f"check_{self.name} has no option {option}: use {listed}")
        if not self.has_ball and ball is not None:
            raise InputError(f"check_{self.name} takes no ball")
        self.stated_ball, self.given = ball, given
        self.has_domain = "domain" in known
        defaults = dict(self.defaults)
        if self.has_ball and not self.ball.geometry.is_proved:
            if given.get("domain", "ordinary") != "ordinary":
                raise InputError("a ball of your own is solved reliably only on domain='ordinary'")
            defaults["domain"] = "ordinary"
        self.options = Options(**defaults | dict(given))
        choose(self.options.returns, "returns", self.answers, repr)
        for option, default in (("metric", False), ("norm", "tv")):
            if getattr(self.options, option) != default and option not in self.ball.options:
                takers = " or ".join(k for k, each in EXACT_BALLS.items() if option in each.options)
                raise InputError(f"{option} applies to the {takers} ball, not to {self.ball.name}")

    @cached_property
    def ball(self) -> ExactBall:
        return exact_ball(self.stated_ball)

    @property
    def subject(self) -> str:
        words = self.name.replace("_", " ")
        return f"{self.ball.name} {words}" if self.has_ball else words

    @property
    def keys(self) -> tuple[str, ...]:
        return self.answers[self.options.returns]

    @cached_property
    def lenient(self) -> "Level[Input] | None":
        """This level as `domain="ordinary"` would judge, where that is more leniently."""
        if not self.has_domain or self.options.domain == "ordinary":
            return None
        return type(self)(self.stated_ball, {**self.given, "domain": "ordinary"})

    def plan(
        self, checks: Sequence[str] | None, amount: float, seed: int
    ) -> list[tuple[str, Input]]:
        """Each input with its check. `amount` is the effort, 1 by default."""
        if self.options.inputs is not None:
            return [("inputs", given) for given in self._stated(self.options.inputs)]
        names = self.checks() if checks is None else checks
        return [(name, given) for name in names for given in self.inputs(name, amount, seed)]

    def _stated(self, inputs: Sequence[Mapping[str, Any]]) -> list[Input]:
        if not isinstance(inputs, Sequence) or not inputs:
            raise InputError("inputs must be a list of at least one mapping, as a report prints it")
        try:
            return [self.read(data) for data in inputs]
        except KeyError as error:
            raise InputError(f"an entry of inputs lacks {error}") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"an entry of inputs does not fit: {error}") from error

    def runner(self, function: Any) -> Runner:
        options, known = self.options, self.accepts.__annotations__
        limit = options.time_limit or self.time_limit
        if isinstance(function, Command):
            header = {"level": self.name} | ({"ball": self.ball.name} if self.has_ball else {})
            sent = [name for name in _ALWAYS_SENT if name in known]
            sent += [n for n in _SENT_IF_SET if getattr(options, n) != getattr(Options, n)]
            return Piped(
                function, header | {n: getattr(options, n) for n in sent}, self.keys, limit
            )
        if not callable(function):
            raise InputError(f"the code to check must be a function or a Command, not {function!r}")
        subject = Subject(function, self._array_maker(), self.settle)
        return (Forked if options.isolate else InThread)(subject, limit)

    def _array_maker(self) -> Any:
        library = self.options.arrays
        try:
            module = import_module(ARRAY_MODULES[library])
        except ImportError as error:
            raise InputError(f"arrays={library!r} needs that library: {error}") from error
        is_double = "dtype" in self.accepts.__annotations__ and self.options.dtype == "float64"
        if library == "jax" and is_double and not sys.modules["jax"].config.jax_enable_x64:
            raise InputError("JAX rounds to float32: pass dtype='float32', or set jax_enable_x64")
        return module.asarray

    @abstractmethod
    def checks(self) -> list[str]:
        """The names of the checks that have inputs in the domain."""

    @abstractmethod
    def inputs(self, check: str, amount: float, seed: int) -> Iterable[Input]: ...

    @abstractmethod
    def judge(self, given: Input, call: Call) -> Outcome:
        """Run the code on one input. A Fault may be raised or returned."""

    @abstractmethod
    def simpler(self, given: Input) -> Iterator[Input]:
        """Inputs in the domain that are strictly simpler."""

    @abstractmethod
    def complexity(self, given: Input) -> tuple[float, ...]: ...

    @abstractmethod
    def written(self, given: Input) -> dict[str, Any]:
        """The input as plain data."""

    @abstractmethod
    def read(self, data: Mapping[str, Any]) -> Input:
        """The reverse of `written`."""

    def admit(self, given: Input) -> Input | None:
        """The nearest input in the domain, if there is one."""
        return given

    def is_ordinary(self, given: Input) -> bool:
        return True

    def settle(self, answer: Any, arguments: Mapping[str, Any]) -> Any:
        """The answer as data. This runs with the function, under its time limit."""
        return answer

    def designed_checks(self) -> list[str]:
        """The checks whose outcomes help to explain the failure of any other."""
        return []

    @cached_property
    def explainer(self) -> Explainer[Input] | None:
        return None

    def notes(self, outcomes: Sequence[Outcome]) -> list[str]:
        if not self.has_ball or self.ball.geometry.is_proved:
            return []
        return [
            f"the expected answers are not proved: they are CVXPY's for the constraints of "
            f"{self.ball.name}, trusted to {ASSUMED_ERROR:g} of the range, on ordinary inputs only"
        ]
