"""The rules that turn numbers into a verdict."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
from scipy import special

from drqi.proofs_checks.claim import MEANINGS, Judgement, Plot, ResultTable

ROUNDING = 1e-9
# A needed constant that grows faster than this power is not a constant. The smallest error of
# interest is 0.5; logarithms and lower-order terms stay below the threshold.
GROWTH = 0.2
CONFIDENCE = 0.999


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


def inequality(cases: Iterable[Instance], left: str, right: str, *tables: ResultTable) -> Judgement:
    """`fails` with the worst case as its witness, or `holds` with the tightest ratio.

    `left` and `right` name the two sides, so that the summary can be read alone.
    """
    tried = list(cases)
    false = [case for case in tried if not case.is_true]
    if false:
        worst = max(false, key=lambda case: case.left - case.right)
        share = f"; it is greater in {len(false)} of {len(tried)} cases" if len(tried) > 1 else ""
        summary = f"{left} is {worst.left:.4g}, where {right} is {worst.right:.4g}{share}"
        witness = {**worst.inputs, "left": worst.left, "right": worst.right}
        return Judgement("fails", summary, witness, tables)
    tightest = max(case.ratio for case in tried)
    scope = f"in {len(tried)} cases, " if len(tried) > 1 else ""
    return Judgement("holds", f"{scope}{left} was at most {tightest:.3g} times {right}", {}, tables)


def equality(cases: Iterable[Instance], left: str, right: str) -> Judgement:
    tried = list(cases)
    errors = [abs(case.left - case.right) / max(1, abs(case.right)) for case in tried]
    at = int(np.argmax(errors))
    if errors[at] <= ROUNDING:
        summary = f"in {len(tried)} cases, {left} was {right}, to within {errors[at]:.1e}"
        return Judgement("holds", summary)
    worst = tried[at]
    witness = {**worst.inputs, "left": worst.left, "right": worst.right}
    summary = f"{left} is {worst.left:.6g}, where {right} is {worst.right:.6g}"
    return Judgement("fails", summary, witness)


def counterexample(found: Judgement) -> Judgement:
    """Judge "this can be false", from the check of the statement itself."""
    if found.verdict == "fails":
        return replace(found, verdict="holds", summary=f"for example, {found.summary}")
    return replace(found, verdict="inconclusive", summary=f"no example was found: {found.summary}")


def identities(pairs: Mapping[str, tuple[Any, Any]]) -> Judgement:
    """Each pair is (what SymPy derived, what is stated)."""
    table = ResultTable("Derived", ("step", "result"), [(k, str(v[0])) for k, v in pairs.items()])
    for step, (derived, stated) in pairs.items():
        if derived != stated and sympy.simplify(derived - stated) != 0:
            witness = {"step": step, "derived": str(derived), "stated": str(stated)}
            return Judgement("fails", f"{step}: the derived form differs", witness, (table,))
    summary = f"SymPy's derivation gives the stated form in {len(pairs)} of {len(pairs)} steps"
    return Judgement("holds", summary, tables=(table,))


def all_of(*findings: Judgement) -> Judgement:
    """The weakest verdict of several parts, with all their tables and plots."""
    weakest = max(findings, key=lambda finding: list(MEANINGS).index(finding.verdict))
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
    """Judge "for some constant" by the least one needed as each named quantity grows.

    Growth over a finite range contradicts no constant, so the verdict is never `fails`.
    """
    growth = {name: exponent(list(line), list(line.values())) for name, line in needed.items()}
    rows = [(name, list(line), list(line.values()), growth[name]) for name, line in needed.items()]
    header = ("parameter", "its values", "least constant at each", "growth exponent")
    tables = (ResultTable("The constant that the statement needs", header, rows), *more)
    name = max(growth, key=growth.__getitem__)
    if all(power <= GROWTH for power in growth.values()):
        largest = max(max(line.values()) for line in needed.values())
        return Judgement("order-only", f"the constant needed was at most {largest:.3g}", {}, tables)
    witness = {"along": name, "at": list(needed[name]), "needed": list(needed[name].values())}
    curve = (list(needed[name]), list(needed[name].values()))
    plot = Plot("The constant that is needed", name, "Least constant", {"needed": curve})
    summary = (
        f"the constant needed grew from {curve[1][0]:.3g} to {curve[1][-1]:.3g}, as {name} to the "
        f"power {growth[name]:.2f}"
    )
    return Judgement("inconclusive", summary, witness, tables, (plot,))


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
            summary = f"the bound was violated in {count} of {trials} runs ({where})"
            return Judgement("fails", summary, witness)
    low, high = rate_interval(events, runs)
    summary = (
        f"the bound was violated in {events} of {runs} informative runs, a rate in "
        f"[{low:.2g}, {high:.2g}] where {level:.2g} is allowed"
    )
    return Judgement("holds", summary)


def rate_interval(events: int, trials: int) -> tuple[float, float]:
    """The two-sided Clopper-Pearson interval for a probability."""
    tail = (1 - CONFIDENCE) / 2
    low = special.betaincinv(events, trials - events + 1, tail) if events else 0
    high = special.betaincinv(events + 1, trials - events, 1 - tail) if events < trials else 1
    return float(low), float(high)
