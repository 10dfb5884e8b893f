"""Judging one answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact import rational
from drqi.testing.exact.rational import Bounds

FORMAT_VERSION = 1
WRONG_NUMBER = ("unsafe", "conservative")
_LONGEST_SHOWN = 400

Input = TypeVar("Input")
Kind: TypeAlias = Literal[
    "unsafe",
    "conservative",
    "suboptimal",
    "infeasible",
    "not finite",
    "malformed",
    "exception",
    "hang",
    "modified input",
]


class Fault(Exception):
    """What the code under test did wrong on one input.

    Faults of one kind are the same fault if they have the same `origin`, such as a line of code.
    """

    def __init__(
        self,
        kind: Kind,
        detail: str,
        expected: Bounds | None = None,
        got: float | None = None,
        origin: str = "",
    ) -> None:
        super().__init__(kind, detail)
        self.kind, self.detail, self.got, self.origin = kind, detail, got, origin
        self.expected = None if expected is None else rational.outward(*expected)
        self.cause: str | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """One input's result.

    got: the numbers that were held to enclosures.
    error, allowance: the size of the fault, and of the error allowed, as shares of `scale`.
    measures: what a level wants to sum up in its report.
    """

    fault: Fault | None = None
    is_decided: bool = True
    got: Floats | None = None
    error: float = 0.0
    allowance: float = 0.0
    scale: float = 1.0
    measures: dict[str, float] = field(default_factory=dict)


class Probe(NamedTuple, Generic[Input]):
    """An input that was tried.

    check: the check that it belongs to; None if it only served to explain a failure.
    is_serious: it is ordinary, and fails even at the tolerance of the ordinary domain.
    is_planned: it was chosen before any answer was seen, so it may be counted as evidence.
    """

    check: str | None
    given: Input
    outcome: Outcome
    is_ordinary: bool
    is_serious: bool
    is_planned: bool = True

    @property
    def signature(self) -> tuple[str, str, str | None] | None:
        """What failures share if nothing but a diagnosis can tell them apart."""
        fault = self.outcome.fault
        if fault is None:
            return None
        return "number" if fault.kind in WRONG_NUMBER else fault.kind, fault.origin, fault.cause


def numbers(answer: Any, name: str, *shapes: tuple[int, ...]) -> Floats:
    """An answer as finite floats in one of the shapes. One number fits any shape of size 1."""
    try:
        array = np.asarray(answer)
        if array.dtype.kind == "O" and answer is not None:
            array = array.astype(np.float64)
    except Exception as error:
        raise Fault("malformed", f"{name} cannot be read as numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise Fault("malformed", f"{name} is {clipped(repr(answer))}, not real numbers")
    if array.shape not in shapes and array.size == 1 == np.prod(shapes[-1]):
        array = array.reshape(shapes[-1])
    if array.shape not in shapes:
        wanted = " or ".join(str(shape) if shape else "one number" for shape in shapes)
        raise Fault("malformed", f"{name} has shape {array.shape}, not {wanted}")
    if not np.isfinite(array).all():
        raise Fault("not finite", f"{name} holds {array[~np.isfinite(array)].flat[0]}")
    return array.astype(np.float64)


def pair(answer: Any, names: Sequence[str]) -> tuple[Any, Any]:
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise Fault("malformed", f"it returned {clipped(repr(answer))}, not ({', '.join(names)})")
    return answer[0], answer[1]


def compare(
    got: Floats, truth: Sequence[Bounds], allowance: float, scale: float, name: str, maximise: bool
) -> Outcome:
    """Hold each number to its enclosure. The fault is the worst error, an unsafe one if any is."""
    margin, is_decided = Fraction(allowance), True
    errors = []
    for value, (low, high) in zip(rational.rationals(got.ravel()), truth, strict=True):
        errors.append(value - min(max(value, low), high))
        is_decided &= high - margin <= value <= low + margin
    largest = max(map(abs, errors))
    if largest <= margin:
        return Outcome(None, is_decided, got, 0.0, allowance / scale, scale)
    boldness = [-error if maximise else error for error in errors]
    # A slightly bold entry must not stand for an answer that is far too timid elsewhere.
    is_unsafe = max(boldness) > max(margin, largest / 10)
    index = boldness.index(max(boldness) if is_unsafe else min(boldness))
    error = float(abs(errors[index]))
    place = f" at {[int(i) for i in np.unravel_index(index, got.shape)]}" if got.size > 1 else ""
    direction = "high" if errors[index] > 0 else "low"
    detail = f"{name}{place} is too {direction} by {error:.3g}, where {allowance:.3g} is allowed"
    kind: Kind = "unsafe" if is_unsafe else "conservative"
    fault = Fault(kind, detail, truth[index], float(got.flat[index]))
    return Outcome(fault, True, got, float(largest) / scale, allowance / scale, scale)


def clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + " ..."
