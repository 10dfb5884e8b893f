"""A saved run, and whether a later one is slower or has other answers."""

import math
import os
import platform
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from drqi.core.errors import InputError
from drqi.io import outputs
from drqi.io.results import open_document, write_result

FORMAT_VERSION = 1
OWN_SOLVER = "drqi"
_KIND = "benchmark-run"
_NOTABLE_BYTES = 2**20


@dataclass(frozen=True)
class PeerRecord:
    """`ratio` is our time over the peer's; `difference` is None if it solves another problem."""

    ratio: float
    difference: float | None


@dataclass(frozen=True)
class Record:
    """`ratio` is the median over the rounds of time / yardstick; `spread` holds its quartiles.

    problem: a digest of the input. answer: a summary of the values, good to `tolerance`.
    """

    seconds: float
    ratio: float
    spread: list[float]
    yardstick: str
    rounds: int
    problem: str
    nonzeros: int
    answer: list[float]
    tolerance: float
    counts: dict[str, int]
    peak_bytes: int | None
    peers: dict[str, PeerRecord]


@dataclass(frozen=True)
class Run:
    """`failures` says why a case raised, or why its answer is wrong."""

    solver: str
    time: datetime
    machine: dict[str, str]
    versions: dict[str, str]
    records: dict[str, Record] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def new_run(solver: str = OWN_SOLVER) -> Run:
    machine = {"cpu": _cpu(), "cores": str(os.cpu_count()), "system": platform.system()}
    libraries = {name: version(name) for name in ("drqi", "numba", "numpy", "scipy")}
    now = datetime.now(UTC).replace(microsecond=0)
    return Run(solver, now, machine, {"python": platform.python_version(), **libraries})


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def check_output(path: Path) -> None:
    outputs.check_replaceable(path, "a run of `drqi bench`", outputs.is_document(_KIND))


def write_run(run: Run, path: Path) -> None:
    check_output(path)
    write_result({"format_version": FORMAT_VERSION, "kind": _KIND, **asdict(run)}, path)


def read_run(path: Path) -> Run:
    complaint = "is not a run of `drqi bench`: {cause}"
    with open_document(path, complaint, newest=FORMAT_VERSION, kind=_KIND) as document:
        return Run(
            str(document["solver"]),
            datetime.fromisoformat(document["time"]).astimezone(UTC),
            dict(document["machine"]),
            dict(document["versions"]),
            {name: _record(fields) for name, fields in document["records"].items()},
            dict(document["failures"]),
        )


def _record(fields: dict[str, Any]) -> Record:
    peers = {name: PeerRecord(**peer) for name, peer in fields["peers"].items()}
    record = Record(**{**fields, "peers": peers, "counts": dict(fields["counts"])})
    low, high = record.spread
    # A NaN would pass every comparison.
    if not all(0 < number < math.inf for number in (record.seconds, record.ratio, low, high)):
        raise ValueError("a time or ratio is not a positive number")
    if not all(map(math.isfinite, (*record.answer, record.tolerance, record.peak_bytes or 0))):
        raise ValueError("an answer or size is not a finite number")
    return record


@dataclass(frozen=True)
class Change:
    case: str
    verdict: str
    detail: str = ""
    old: Record | None = None
    new: Record | None = None

    @property
    def is_alarm(self) -> bool:
        return self.verdict in ("SLOWER", "ANSWER CHANGED", "FAILED")


def compare(old: Run, new: Run, threshold: float) -> list[Change]:
    """A case is slower if its quartiles of time / yardstick lie `threshold` times apart."""
    if not 1 <= threshold < float("inf"):
        raise InputError(f"the threshold is a factor of at least 1, not {threshold}")
    shared = [name for name in new.records if name in old.records]
    changes = [_change(name, old.records[name], new.records[name], threshold) for name in shared]
    changes += [Change(name, "FAILED", reason) for name, reason in new.failures.items()]
    if all(change.verdict == "not comparable" for change in changes):
        cause = (
            "every shared case has another input or yardstick" if shared else "they share no case"
        )
        raise InputError(f"the runs are not comparable: {cause}")
    return changes


def answer_gap(old: list[float], new: list[float]) -> float:
    if len(old) != len(new):
        return float("inf")
    return max((abs(a - b) for a, b in zip(old, new, strict=True)), default=0)


def _change(name: str, old: Record, new: Record, threshold: float) -> Change:
    if (old.problem, old.yardstick) != (new.problem, new.yardstick):
        return Change(name, "not comparable", "the input or the yardstick differs")
    gap = answer_gap(old.answer, new.answer)
    if gap > old.tolerance + new.tolerance:
        return Change(name, "ANSWER CHANGED", f"by {gap:.2g}", old, new)
    verdict = "same"
    if new.spread[0] > threshold * old.spread[1]:
        verdict = "SLOWER"
    elif old.spread[0] > threshold * new.spread[1]:
        verdict = "faster"
    elif new.ratio > threshold * old.ratio:
        verdict = "noisy"
    return Change(name, verdict, ", ".join(_other_changes(old, new, threshold)), old, new)


def _other_changes(old: Record, new: Record, threshold: float) -> list[str]:
    found = [
        f"{count} {before} -> {new.counts[count]}"
        for count, before in old.counts.items()
        if new.counts.get(count, before) != before
    ]
    if old.peak_bytes is not None and new.peak_bytes is not None:
        least, most = sorted((old.peak_bytes, new.peak_bytes))
        if most > threshold * least + _NOTABLE_BYTES:
            found.append(f"memory {old.peak_bytes / 1e6:.0f} -> {new.peak_bytes / 1e6:.0f} MB")
    return found


def caveats(old: Run, new: Run) -> list[str]:
    notes = []
    if old.machine != new.machine:
        notes.append(
            f"The machines differ ({_differences(old.machine, new.machine)}). Absolute times are "
            "not comparable; ratios are compared, but they too can move with the hardware."
        )
    if old.versions != new.versions:
        notes.append(f"The versions differ ({_differences(old.versions, new.versions)}).")
    if old.solver != new.solver:
        notes.append(
            f"The solvers differ ({old.solver} -> {new.solver}): counts are not comparable."
        )
    only_old = old.records.keys() - new.records.keys() - new.failures.keys()
    for which, names in (("old", only_old), ("new", new.records.keys() - old.records.keys())):
        if names:
            notes.append(f"Only in the {which} run, so not compared: {len(names)} of its cases.")
    return notes


def _differences(old: dict[str, str], new: dict[str, str]) -> str:
    changed = (key for key in {**old, **new} if old.get(key) != new.get(key))
    return ", ".join(f"{key} {old.get(key)} -> {new.get(key)}" for key in changed)
