"""Judging an answer, and how what a check finds reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import comb
from typing import Any, Literal, TypeAlias

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact import rational
from drqi.testing.exact.rational import Bounds

FORMAT_VERSION = 1
WRONG_NUMBER = ("unsafe", "conservative")
_LONGEST_SHOWN = 400
# The chance that one look accuses correct code. A check takes fewer than 10,000 looks.
FALSE_ALARM = Fraction(1, 10**10)
_LOOKS = 5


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
    """What the code under test did wrong on one input."""

    def __init__(
        self, kind: Kind, detail: str, expected: Bounds | None = None, got: float | None = None
    ) -> None:
        super().__init__(kind, detail)
        self.kind, self.detail, self.got = kind, detail, got
        self.expected = None if expected is None else rational.outward(*expected)
        self.cause: str | None = None


@dataclass(frozen=True, eq=False)
class Outcome:
    """One input's result. `got` holds the numbers judged, and `error` is a share of their scale."""

    fault: Fault | None = None
    is_decided: bool = True
    got: Floats | None = None
    error: float = 0.0


@dataclass(frozen=True)
class Finding:
    """A proved failure, on the simplest input found.

    Attributes:
        check: The check that found it.
        kind: "unsafe" for a number that promises too much, "conservative" for too little, etc.
        input: The arguments, which the option `inputs` takes back.
        expected: An interval that holds the right answer.
        cause: The likely mistake, if a known one fits.
        pattern: What the failing inputs have in common.
        snippet: A script that repeats the failure.
    """

    check: str
    kind: Kind
    detail: str
    input: Mapping[str, object]
    expected: tuple[float, float] | None
    got: float | None
    cause: str | None
    pattern: str | None
    snippet: str


@dataclass(frozen=True)
class Report:
    """The result of a check. It prints as a summary.

    Attributes:
        checks: How many inputs each check tried.
        undecided: How many of them could be proved neither right nor wrong.
        finding: The failure, if the verdict is "fail".
    """

    subject: str
    verdict: Literal["pass", "fail", "inconclusive"]
    effort: str
    seed: int
    checks: Mapping[str, int] = field(default_factory=dict)
    undecided: int = 0
    finding: Finding | None = None

    def document(self) -> dict[str, object]:
        """The report as JSON data."""
        finding = None if self.finding is None else vars(self.finding)
        return {"format_version": FORMAT_VERSION, "kind": "check", **vars(self), "finding": finding}

    def __str__(self) -> str:
        if self.finding is not None:
            return "\n".join(self._failure(self.finding))
        inputs = sum(self.checks.values())
        doubt = f", of which {self.undecided} could not be decided" if self.undecided else ""
        how = f"effort {self.effort}, seed {self.seed}"
        return f"{self.verdict}: {self.subject}, on {inputs} inputs{doubt} ({how})"

    def _failure(self, finding: Finding) -> list[str]:
        lines = [f"{finding.kind}: {finding.detail}", f"{self.subject}, check {finding.check}"]
        lines += ["", "Smallest input found:"]
        lines += [f"    {name} = {_clipped(repr(x))}" for name, x in finding.input.items()]
        if finding.expected is not None:
            lines += [f"Expected: {_interval(*finding.expected)}", f"Got:      {finding.got:.12g}"]
        if finding.cause:
            lines.append(f"Likely cause: {finding.cause}")
        if finding.pattern:
            lines.append(f"Pattern: {finding.pattern}")
        return [*lines, "", "To reproduce:", "", finding.snippet]


class CheckFailed(AssertionError):
    """The code under test is proved wrong. `report.finding` holds the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def numbers(answer: Any, name: str, *shapes: tuple[int, ...]) -> Floats:
    """An answer as finite floats in one of the shapes. One number fits any shape of size 1."""
    try:
        array = np.asarray(answer)
        if array.dtype.kind == "O" and answer is not None:
            array = array.astype(np.float64)
    except Exception as error:
        raise Fault("malformed", f"{name} cannot be read as numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise Fault("malformed", f"{name} is {_clipped(repr(answer))}, not real numbers")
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
        raise Fault("malformed", f"it returned {_clipped(repr(answer))}, not ({', '.join(names)})")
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
    boldness = [-error if maximise else error for error in errors]
    is_unsafe = max(boldness) > margin
    index = boldness.index(max(boldness) if is_unsafe else min(boldness))
    error = float(abs(errors[index]))
    if abs(errors[index]) <= margin:
        return Outcome(None, is_decided, got)
    place = f" at {[int(i) for i in np.unravel_index(index, got.shape)]}" if got.size > 1 else ""
    direction = "high" if errors[index] > 0 else "low"
    detail = f"{name}{place} is too {direction} by {error:.3g}, where {allowance:.3g} is allowed"
    kind: Kind = "unsafe" if is_unsafe else "conservative"
    fault = Fault(kind, detail, truth[index], float(got.flat[index]))
    return Outcome(fault, True, got, error / scale)


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + " ..."


def _interval(low: float, high: float) -> str:
    ends = f"{low:.12g}", f"{high:.12g}"
    return ends[0] if ends[0] == ends[1] else f"between {low!r} and {high!r}"


def judge_rate(misses: Callable[[], bool], delta: float, first: int, event: str) -> Outcome:
    """Does something go wrong more often than delta? A sequential binomial test.

    It runs `first` trials, and doubles their number while the rate is above delta but unproved.
    """
    count = trials = 0
    for look in range(_LOOKS):
        count += sum(misses() for _ in range(first * 2**look - trials))
        trials = first * 2**look
        if count <= delta * trials:
            return Outcome()
        if _tail(count, trials, Fraction(str(delta))) < FALSE_ALARM:
            detail = f"{event} in {count} of {trials} trials, where delta is {delta:g}"
            return Outcome(Fault("unsafe", detail, (Fraction(0), Fraction(delta)), count / trials))
    return Outcome(is_decided=False)


def _tail(count: int, trials: int, rate: Fraction) -> Fraction:
    """The exact chance of at least `count` events."""
    hit, miss = rate.numerator, rate.denominator - rate.numerator
    ways = sum(comb(trials, k) * hit**k * miss ** (trials - k) for k in range(count))
    return 1 - Fraction(ways, rate.denominator**trials)
