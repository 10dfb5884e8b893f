"""Making many independent runs: in this process, in several, or on a Dask cluster.

Each finished run is a file, so an interrupted sweep loses only the runs under way.
"""

import hashlib
import json
import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import joblib

from drqi.core import arrays
from drqi.core.errors import InputError
from drqi.io.results import header, open_document, write_result
from drqi.proofs_checks import cluster
from drqi.proofs_checks.cluster import WorkersLost

# What a run returns: rows of JSON data.
Points: TypeAlias = list[list[Any]]
Work: TypeAlias = Callable[..., Points]
Runs: TypeAlias = Mapping[str, tuple[Any, ...]]

_QUIET_SECONDS = 5


def sweep(
    title: str,
    work: Work,
    runs: Runs,
    report: Callable[[str], None],
    folder: Path | None = None,
    workers: int = 1,
    scheduler: Any = None,
) -> dict[str, Points]:
    """`work(*arguments)` for each named run, in their order. `folder` keeps the finished ones."""
    if arrays.whole_number(workers, "workers") > 1 and scheduler is not None:
        raise InputError("a cluster has its own workers, so give workers or a scheduler")
    done: dict[str, Points] = {}
    last_report, has_reported = time.monotonic(), folder is not None
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        done = {name: _read(path) for name in runs if (path := folder / f"{name}.json").exists()}
        report(f"{title}: {len(runs)} runs, {len(done)} of them already finished")
    pending = {name: arguments for name, arguments in runs.items() if name not in done}
    try:
        with closing(_made(work, pending, workers, scheduler)) as made:
            for name, points in made:
                if folder is not None:
                    write_result({**header("run"), "points": points}, folder / f"{name}.json")
                done[name] = points
                is_due = time.monotonic() - last_report >= _QUIET_SECONDS
                if is_due or (has_reported and len(done) == len(runs)):
                    report(f"{title}: {len(done)} of {len(runs)} runs")
                    last_report, has_reported = time.monotonic(), True
    except WorkersLost as error:
        kept = f" {len(done)} of {len(runs)} runs are kept, and the same command carries on."
        raise WorkersLost(f"{error}.{'' if folder is None else kept}") from error.__cause__
    return {name: done[name] for name in runs}


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def _made(
    work: Work, runs: Runs, workers: int, scheduler: Any
) -> Generator[tuple[str, Points], None, None]:
    if not runs:
        return
    if scheduler is not None:
        yield from cluster.made(work, runs, scheduler)
        return
    jobs = (joblib.delayed(_named)(work, name, arguments) for name, arguments in runs.items())
    try:
        yield from joblib.Parallel(workers, return_as="generator_unordered", batch_size=1)(jobs)
    except BrokenProcessPool as error:
        raise WorkersLost("a worker process died, perhaps for lack of memory") from error


def _named(work: Work, name: str, arguments: tuple[Any, ...]) -> tuple[str, Points]:
    return name, work(*arguments)


def _read(path: Path) -> Points:
    with open_document(path, "is not a finished run; delete it to make it again") as record:
        return [list(point) for point in record["points"]]
