"""A run of benchmarks, and its file."""

import math
import os
import platform
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

from drqi.io import outputs
from drqi.io.results import open_document, write_result

FORMAT_VERSION = 2
OWN_SOLVER = "drqi"
TESTED_SOLVER = "pytest"
_KIND = "benchmark-run"
_LIBRARIES = ("drqi", "numba", "numpy", "scipy", "quantecon", "stormpy")


@dataclass(frozen=True)
class PeerRecord:
    """`ratio` is our time over the peer's; `difference` is None if it solves another problem."""

    ratio: float
    difference: float | None
    setting: str = ""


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
    clock: str = "processor"


@dataclass
class Run:
    """`failures` says why a case raised, or why its answer is wrong.

    declined: the cases that the solver was given and did not answer.
    """

    solver: str
    time: datetime
    machine: dict[str, str]
    versions: dict[str, str]
    records: dict[str, Record] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    declined: list[str] = field(default_factory=list)


def new_run(solver: str = OWN_SOLVER) -> Run:
    machine = {"cpu": _cpu(), "cores": str(os.cpu_count()), "system": platform.system()}
    libraries = {name: version(name) for name in _LIBRARIES if any(distributions(name=name))}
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
        if document["format_version"] == 1:
            _upgrade(document)
        return Run(
            str(document["solver"]),
            datetime.fromisoformat(document["time"]).astimezone(UTC),
            dict(document["machine"]),
            dict(document["versions"]),
            {name: _record(fields) for name, fields in document["records"].items()},
            dict(document["failures"]),
            list(map(str, document["declined"])),
        )


def _upgrade(document: dict[str, Any]) -> None:
    """Version 1 named no clock, no setting of a peer, and no declined case."""
    document["declined"] = []
    for name, fields in document["records"].items():
        if name.startswith(("threads/", "process/")):
            fields["clock"] = "wall"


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
