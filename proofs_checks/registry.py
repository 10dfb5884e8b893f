"""All claims, and running them."""

import difflib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from importlib import import_module
from typing import Any

import numpy as np

from drqi.core.errors import InputError
from drqi.core.progress import Progress
from drqi.proofs_checks.claim import SOURCES, Claim, Judgement

FORMAT_VERSION = 1

# The modules of `statements`, in the order in which their claims are shown.
_TOPICS = (
    *("concentration", "propositions", "theorems", "inequalities"),
    *("linear_concentration", "linear_moments", "linear_sets"),
    *("rates", "duals", "derivations", "coverage", "stopping", "certificates"),
)


def _position(claim: Claim) -> tuple[int, int, bool]:
    """The sources' numbered statements in order, each before its variants; then the others."""
    kind, number, rest = re.split(r"-(\d*)", claim.id, maxsplit=1)
    if kind not in SOURCES:
        return len(SOURCES), 0, False
    return list(SOURCES).index(kind), int(number or 0), bool(rest)


_MODULES = [import_module(f"drqi.proofs_checks.statements.{topic}") for topic in _TOPICS]
_LISTED: list[Claim] = [claim for module in _MODULES for claim in module.CLAIMS]
CLAIMS = {claim.id: claim for claim in sorted(_LISTED, key=_position)}


@dataclass(frozen=True)
class ClaimResult:
    claim: Claim
    finding: Judgement

    @property
    def as_recorded(self) -> bool:
        return self.finding.verdict == self.claim.recorded


def run(claim_id: str | None, quick: bool) -> Iterator[ClaimResult]:
    """Check every claim, or one and its repair."""
    if claim_id is None:
        chosen = list(CLAIMS.values())
    else:
        claim = _named(claim_id)
        chosen = [claim, CLAIMS[claim.repair]] if claim.repair else [claim]
    return _checked(chosen, quick)


def _checked(claims: list[Claim], quick: bool) -> Iterator[ClaimResult]:
    progress = Progress()
    for done, claim in enumerate(claims):
        progress.report(f"checked {done} of {len(claims)} claims; next is {claim.id}")
        yield ClaimResult(claim, claim.judge(quick))


def related(claim: Claim) -> list[str]:
    """The other claims about the same numbered statement."""
    stem = claim.id.split("-")[:2]
    return [name for name in CLAIMS if name.split("-")[:2] == stem and name != claim.id]


def _named(typed: str) -> Claim:
    """An id may be typed as the paper prints it, such as "Eq. (10)"."""
    name = "-".join(re.findall(r"chi2|[a-z]+|\d+", typed.lower()))
    if name not in CLAIMS:
        near = [known for known in CLAIMS if known.startswith(f"{name}-")]
        guesses = ", ".join(near or difflib.get_close_matches(name, CLAIMS))
        hint = f"the nearest are {guesses}" if guesses else "`drqi claims --quick` lists them all"
        raise InputError(f"unknown claim {typed!r}; {hint}")
    return CLAIMS[name]


def document(results: list[ClaimResult], quick: bool) -> dict[str, Any]:
    """The results as strict JSON data, in which a number that is not finite is text."""
    claims = [
        {
            "id": result.claim.id,
            "verdict": result.finding.verdict,
            "recorded": result.claim.recorded,
            "source": result.claim.source,
            "statement": result.claim.statement,
            "hypotheses": result.claim.hypotheses,
            "method": result.claim.method,
            "summary": result.finding.summary,
            "witness": result.finding.witness or None,
            "repair": result.claim.repair,
            "remark": result.claim.remark,
            "tables": [asdict(table) for table in result.finding.tables],
        }
        for result in results
    ]
    return {"format_version": FORMAT_VERSION, "quick": quick, "claims": _plain(claims)}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
