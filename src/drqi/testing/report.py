"""What a check finds, and how it reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from drqi.testing.outcomes import FORMAT_VERSION, Kind, clipped


@dataclass(frozen=True)
class Finding:
    """One distinct fault, on a simple input that shows it at nearly its worst.

    Attributes:
        check: The check that found it.
        kind: "unsafe" for a number that promises too much, "conservative" for too little, etc.
        input: The arguments, which the option `inputs` takes back.
        expected: An interval that holds the right answer.
        cause: What reproduces the wrong answers, or what the failing inputs share. No input that
            was tried contradicts it.
        pattern: How many inputs fail in this way, and by how much.
        snippet: A script that repeats the failure.
        is_ordinary: Whether `domain="ordinary"` fails for it too.
        stage: For a whole algorithm, the stage that differs.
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
    is_ordinary: bool
    stage: str | None

    def lines(self) -> list[str]:
        lines = [f"    {name} = {clipped(repr(x))}" for name, x in self.input.items()]
        if self.expected is not None:
            lines += [f"Expected: {_interval(*self.expected)}", f"Got:      {self.got:.12g}"]
        labelled = {"Stage": self.stage, "Likely cause": self.cause, "Pattern": self.pattern}
        return lines + [f"{label}: {text}" for label, text in labelled.items() if text]


@dataclass(frozen=True)
class Report:
    """The result of a check. It prints as a summary.

    Attributes:
        checks: How many inputs each check tried.
        undecided: How many of them could be proved neither right nor wrong.
        findings: Each distinct fault. The worst error on an ordinary input comes first.
        ordinary: Whether the code is "right" or "wrong" on ordinary inputs; None if that is not
            known, or if the check has no such domain.
        notes: What the verdict does not show, such as an assumption or a bound of no use.
    """

    subject: str
    verdict: Literal["pass", "fail", "inconclusive"]
    effort: str
    seed: int
    checks: Mapping[str, int] = field(default_factory=dict)
    undecided: int = 0
    findings: tuple[Finding, ...] = ()
    ordinary: Literal["right", "wrong"] | None = None
    notes: tuple[str, ...] = ()

    @property
    def finding(self) -> Finding | None:
        """The first of the findings."""
        return self.findings[0] if self.findings else None

    def document(self) -> dict[str, object]:
        """The report as JSON data."""
        findings = [vars(finding) for finding in self.findings]
        header = {"format_version": FORMAT_VERSION, "kind": "check"}
        return header | vars(self) | {"findings": findings, "finding": next(iter(findings), None)}

    def __str__(self) -> str:
        notes = [f"Note: {note}" for note in self.notes]
        if not self.findings:
            inputs = sum(self.checks.values())
            doubt = f", of which {self.undecided} could not be decided" if self.undecided else ""
            how = f"effort {self.effort}, seed {self.seed}"
            return "\n".join(
                [f"{self.verdict}: {self.subject}, on {inputs} inputs{doubt} ({how})", *notes]
            )
        first, *others = self.findings
        lines = [f"{first.kind}: {first.detail}", self._standing(first), ""]
        lines += ["Smallest input found:", *first.lines()]
        for number, other in enumerate(others, 2):
            where = (
                "" if other.is_ordinary or not self.ordinary else " (not in the ordinary domain)"
            )
            lines += ["", f"Fault {number}{where}, {other.kind}: {other.detail}", *other.lines()]
        lines += ["", *notes] if notes else []
        return "\n".join([*lines, "", "To reproduce:", "", first.snippet])

    def _standing(self, first: Finding) -> str:
        if self.ordinary == "wrong":
            return f"{self.subject} is wrong on ordinary inputs"
        if self.ordinary == "right":
            return (
                f"{self.subject} is right on ordinary inputs, and fragile at extremes or at a "
                'tight tolerance; domain="ordinary" leaves those out'
            )
        return f"{self.subject}, check {first.check}"


class CheckFailed(AssertionError):
    """The code under test is proved wrong. `report.findings` holds the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class CheckUndecided(AssertionError):
    """No fault was proved, but some input could not be shown right, or none was tried."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _interval(low: float, high: float) -> str:
    ends = f"{low:.12g}", f"{high:.12g}"
    return ends[0] if ends[0] == ends[1] else f"between {low!r} and {high!r}"
