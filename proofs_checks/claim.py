"""A claim, and what checking it finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, TypeAlias

Verdict: TypeAlias = Literal[
    "holds",
    "order-only",
    "inconclusive",
    "vacuous",
    "restrictive",
    "misprint",
    "unstated-hypothesis",
    "gap",
    "fails",
]
Method: TypeAlias = Literal["symbolic", "exact enumeration", "property test", "simulation"]

# From the best to the worst.
MEANINGS: dict[Verdict, str] = {
    "holds": "the check found no counterexample, which is not a proof",
    "order-only": "the source leaves a constant open; the one needed did not grow in the check",
    "inconclusive": "the constant needed grew in the check, but no witness exceeds what is allowed",
    "vacuous": "it says nothing: the bound is at least 1/(1 - gamma), or no case fits it",
    "restrictive": "an assumption admits far fewer models than the text suggests",
    "misprint": "false as printed, but no result is affected",
    "unstated-hypothesis": "true under a mild condition that the source does not state",
    "gap": "a step of a proof does not follow as written",
    "fails": "a witness meets every hypothesis of a printed statement, and contradicts it",
}
ONE_SLIP = (
    "Theorems 3 to 7 and Corollary 1 fail only through one slip, in an exponent of Eq. (14). It "
    "matters only for gamma below 1/3, and changes no rate in N."
)
# A check finds only that a statement is false. The kind of fault takes a reading of the source.
LESSER_FAULTS: tuple[Verdict, ...] = ("restrictive", "misprint", "unstated-hypothesis", "gap")
FAULTS: tuple[Verdict, ...] = (*LESSER_FAULTS, "fails")
# The first word of an id, and how its source is cited. Any other word marks a claim of drqi's own.
_NUMBERED = ("lemma", "proposition", "theorem", "corollary", "assumption")
SOURCES = {kind: kind.title() + " {}" for kind in _NUMBERED}
SOURCES |= {"eq": "Eq. ({})", "table": "Table {}", "slides": "slides"}


@dataclass(frozen=True)
class ResultTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Plot:
    """Curves by name, as (x, y), on logarithmic axes.

    `level` is a named horizontal line, and `bounds` has a dashed companion for some curves.
    """

    title: str
    x_label: str
    y_label: str
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]]
    level: tuple[str, float] | None = None
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Judgement:
    """The outcome of one check. `witness` is the input on which the statement failed."""

    verdict: Verdict
    summary: str
    witness: Mapping[str, object] = field(default_factory=dict)
    tables: Sequence[ResultTable] = ()
    plots: Sequence[Plot] = ()

    @property
    def inputs(self) -> dict[str, object]:
        """The witness without its two sides, which the summary gives under their own names."""
        return {
            name: value for name, value in self.witness.items() if name not in ("left", "right")
        }


@dataclass
class Claim:
    """A statement and its check.

    check: takes `quick` and computes the verdict. Its keyword arguments are the parts of the
        statement, so that the tests can hand it a false variant.
    recorded: the verdict that the check is known to give. The check never sees it.
    source: where it is stated. By default the id says so, as in "lemma-4-repaired".
    repair: for a statement with a fault, the claim that takes its place; by default ID-repaired.
    remark: how far the finding reaches, and what it leaves standing.
    """

    method: Method
    id: str
    statement: str
    hypotheses: str
    check: Callable[..., Judgement]
    recorded: Verdict = "holds"
    source: str = ""
    repair: str | None = None
    remark: str = ""

    def __post_init__(self) -> None:
        if not self.source:
            kind, number, *_ = self.id.split("-")
            printed = SOURCES.get(kind, "drqi").format(number)
            self.source = f"{printed}, repaired" if self.id.endswith("-repaired") else printed
        if self.recorded in FAULTS and self.repair is None:
            self.repair = f"{self.id}-repaired"

    def judge(self, quick: bool) -> Judgement:
        """The check's finding, with a fault named by its recorded kind."""
        found = self.check(quick)
        if found.verdict in ("fails", "inconclusive") and self.recorded in LESSER_FAULTS:
            return replace(found, verdict=self.recorded)
        return found


symbolic = partial(Claim, "symbolic")
enumerated = partial(Claim, "exact enumeration")
tested = partial(Claim, "property test")
simulated = partial(Claim, "simulation")


def shown(value: object) -> str:
    """A cell or a witness as people read it."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, int) and value >= 10**6:
        return f"{value:.3g}"
    if isinstance(value, list | tuple):
        return f"({', '.join(map(shown, value))})"
    return "-" if value is None else str(value)
