"""A claim, what checking it finds, and the rules that turn numbers into a verdict."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import sympy
from scipy import special

Verdict: TypeAlias = Literal["holds", "fails", "vacuous", "order-only"]
Method: TypeAlias = Literal["symbolic", "exact enumeration", "property test", "simulation"]

MEANINGS: dict[Verdict, str] = {
    "holds": "the check found no counterexample, which is not a proof",
    "fails": "a witness contradicts the statement, or the constant that it needs keeps growing",
    "vacuous": "it says nothing: the bound is at least 1/(1 - gamma), or no case fits it",
    "order-only": "the source leaves a constant open; the one needed did not grow in the check",
}
# The first word of an id, and how its source is cited. Any other word marks a claim of drqi's own.
_NUMBERED = ("lemma", "proposition", "theorem", "corollary", "assumption")
SOURCES = {kind: kind.title() + " {}" for kind in _NUMBERED}
SOURCES |= {"eq": "Eq. ({})", "table": "Table {}", "slides": "slides"}
ROUNDING = 1e-9
# A needed constant that grows faster than this power is not a constant. The smallest error of
# interest is 0.5; logarithms and lower-order terms stay below the threshold.
GROWTH = 0.2
CONFIDENCE = 0.999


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


@dataclass
class Claim:
    """A statement and its check.

    check: takes `quick` and computes the verdict. Its keyword arguments are the parts of the
        statement, so that the tests can hand it a false variant.
    recorded: the verdict that the check is known to give. The check never sees it.
    source: where it is stated. By default the id says so, as in "lemma-4-repaired".
    repair: for a statement that fails, the claim that takes its place; by default ID-repaired.
    """

    method: Method
    id: str
    statement: str
    hypotheses: str
    check: Callable[..., Judgement]
    recorded: Verdict = "holds"
    source: str = ""
    repair: str | None = None

    def __post_init__(self) -> None:
        if not self.source:
            kind, number, *_ = self.id.split("-")
            printed = SOURCES.get(kind, "drqi").format(number)
            self.source = f"{printed}, repaired" if self.id.endswith("-repaired") else printed
        if self.recorded == "fails" and self.repair is None:
            self.repair = f"{self.id}-repaired"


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


@dataclass(frozen=True)
class Instance:
    """One instance of `left <= right`."""

    left: float
    right: float
    inputs: Mapping[str, Any]

    @property
    def is_true(self) -> bool:
        return bool(self.left <= self.right + ROUNDING * min(max(abs(self.right), 1e-3), 1e300))

    @property
    def ratio(self) -> float:
        return self.left / self.right if 0 < self.right < math.inf else 0.0


def inequality(cases: Iterable[Instance], *tables: ResultTable) -> Judgement:
    """`fails` with the worst case as its witness, or `holds` with the tightest ratio."""
    tried = list(cases)
    false = [case for case in tried if not case.is_true]
    if false:
        worst = max(false, key=lambda case: case.left - case.right)
        share = f"; false in {len(false)} of {len(tried)} cases" if len(tried) > 1 else ""
        summary = f"{worst.left:.4g} > {worst.right:.4g}{share}"
        witness = {**worst.inputs, "left": worst.left, "right": worst.right}
        return Judgement("fails", summary, witness, tables)
    tightest = max(case.ratio for case in tried)
    summary = f"true in all {len(tried)} cases; left / right at most {tightest:.3g}"
    return Judgement("holds", summary, tables=tables)


def equality(cases: Iterable[Instance]) -> Judgement:
    tried = list(cases)
    errors = [abs(case.left - case.right) / max(1, abs(case.right)) for case in tried]
    at = int(np.argmax(errors))
    if errors[at] <= ROUNDING:
        return Judgement("holds", f"equal in all {len(tried)} cases, to {errors[at]:.1e}")
    worst = tried[at]
    witness = {**worst.inputs, "left": worst.left, "right": worst.right}
    return Judgement("fails", f"{worst.left:.6g} differs from {worst.right:.6g}", witness)


def identities(pairs: Mapping[str, tuple[Any, Any]]) -> Judgement:
    """Each pair is (what SymPy derived, what is stated)."""
    table = ResultTable("Derived", ("step", "result"), [(k, str(v[0])) for k, v in pairs.items()])
    for step, (derived, stated) in pairs.items():
        if derived != stated and sympy.simplify(derived - stated) != 0:
            witness = {"step": step, "derived": str(derived), "stated": str(stated)}
            return Judgement("fails", f"{step}: the derived form differs", witness, (table,))
    summary = f"derived and stated forms agree, {len(pairs)} of {len(pairs)}"
    return Judgement("holds", summary, tables=(table,))


def all_of(*findings: Judgement) -> Judgement:
    """The weakest verdict of several parts, with all their tables and plots."""
    ranking = ("fails", "vacuous", "order-only", "holds")
    weakest = min(findings, key=lambda finding: ranking.index(finding.verdict))
    return with_evidence(weakest, *findings)


def with_evidence(decisive: Judgement, *parts: Judgement) -> Judgement:
    """The verdict of `decisive`, with the tables and plots of `parts`."""
    return replace(
        decisive,
        tables=[table for part in parts for table in part.tables],
        plots=[plot for part in parts for plot in part.plots],
    )


def exponent(x: Sequence[float], y: Sequence[float]) -> float:
    """The slope of log y against log x."""
    return float(np.polyfit(np.log(np.array(x, dtype=float)), np.log(y), 1)[0])


def open_constant(needed: Mapping[str, Mapping[float, float]], *more: ResultTable) -> Judgement:
    """Judge "for some constant" by the least one needed as each named quantity grows."""
    growth = {name: exponent(list(line), list(line.values())) for name, line in needed.items()}
    rows = [(name, list(line), list(line.values()), growth[name]) for name, line in needed.items()]
    header = ("along", "at", "least constant", "growth exponent")
    tables = (ResultTable("Least constant", header, rows), *more)
    name = max(growth, key=growth.__getitem__)
    if all(power <= GROWTH for power in growth.values()):
        largest = max(max(line.values()) for line in needed.values())
        return Judgement("order-only", f"the constant needed was at most {largest:.3g}", {}, tables)
    witness = {"along": name, "at": list(needed[name]), "needed": list(needed[name].values())}
    curve = (list(needed[name]), list(needed[name].values()))
    plot = Plot("The constant that is needed", name, "least constant", {"needed": curve})
    summary = f"the constant needed grows as {name} to the power {growth[name]:.2f}"
    return Judgement("fails", summary, witness, tables, (plot,))


def violation_rate(
    violations: Sequence[tuple[int, int, Mapping[str, Any]]], level: float
) -> Judgement:
    """Judge "with probability 1 - level" from (violations, runs, inputs) for each setting.

    Settings in which the bound said nothing must be left out. It fails if one setting, or all of
    them together, violate it too often for chance.
    """
    if not violations:
        return Judgement("vacuous", "the bound said nothing in any run")
    events, runs = sum(cell[0] for cell in violations), sum(cell[1] for cell in violations)
    for count, trials, inputs in [*violations, (events, runs, {})]:
        if rate_interval(count, trials)[0] > level:
            witness = {**inputs, "violations": count, "runs": trials, "allowed rate": level}
            where = inputs.get("model", "all models")
            return Judgement("fails", f"violated in {count} of {trials} runs: {where}", witness)
    low, high = rate_interval(events, runs)
    summary = f"violated in {events} of {runs} informative runs; rate in [{low:.2g}, {high:.2g}]"
    return Judgement("holds", summary)


def rate_interval(events: int, trials: int) -> tuple[float, float]:
    """The two-sided Clopper-Pearson interval for a probability."""
    tail = (1 - CONFIDENCE) / 2
    low = special.betaincinv(events, trials - events + 1, tail) if events else 0
    high = special.betaincinv(events + 1, trials - events, 1 - tail) if events < trials else 1
    return float(low), float(high)
