"""An experiment, and running each of its cases with every seed, here or on a Dask cluster.

Each finished run is a file in a folder named after the settings. So an interrupted sweep loses
only the runs under way, and runs with other settings are neither read nor overwritten.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import joblib

from drqi.core.errors import InputError
from drqi.io.results import header, open_document, write_result

_REPORTS = 20

_logger = logging.getLogger("drqi")
Settings: TypeAlias = Mapping[str, Any]
Case: TypeAlias = tuple[str, int]


class Measurement(NamedTuple):
    """One point of one run."""

    panel: str
    method: str
    x: float
    y: float


class Panel(NamedTuple):
    title: str
    x_label: str
    y_label: str
    x_scale: str = "log"
    y_scale: str = "linear"


@dataclass(frozen=True)
class Experiment:
    """`settings` are JSON data and include `seeds`; `quick` replaces some of them.

    A case is a kind of run and its size. `run` takes the settings, a case and a seed, and must
    depend on nothing else.
    """

    name: str
    title: str
    settings: Settings
    quick: Settings
    cases: Callable[[Settings], list[Case]]
    run: Callable[[Settings, str, int, int], list[Measurement]]
    panels: Mapping[str, Panel]
    panels_per_row: int = 2


class SeededRun(NamedTuple):
    kind: str
    size: int
    repeat: int

    @property
    def file_name(self) -> str:
        return f"{self.kind}-{self.size}-{self.repeat}.json"

    @property
    def seed(self) -> int:
        """The same on any worker, in any order, and whatever other runs there are."""
        return int(_digest(list(self))[:8], 16)


Results: TypeAlias = dict[SeededRun, list[Measurement]]


def describe(experiment: Experiment, settings: Settings) -> dict[str, Any]:
    """All that the results depend on, as JSON data."""
    return {**header("experiment"), "experiment": experiment.name, "settings": dict(settings)}


def sweep(
    experiment: Experiment,
    settings: Settings,
    output: Path,
    workers: int = 1,
    scheduler: str | None = None,
) -> Results:
    """The points of every run, in a fixed order. Only the runs missing from `output` are made."""
    identity = describe(experiment, settings)
    del identity["format_version"]  # A newer record is refused by name, and not passed over.
    folder = output / f"{experiment.name}-runs" / _digest(identity)[:16]
    folder.mkdir(parents=True, exist_ok=True)
    cases = experiment.cases(settings)
    runs = [SeededRun(*case, repeat) for repeat in range(settings["seeds"]) for case in cases]
    done = {run: _read(folder / run.file_name) for run in runs if (folder / run.file_name).exists()}
    pending = [run for run in runs if run not in done]
    _logger.info(f"{experiment.name}: {len(runs)} runs, {len(done)} of them already finished")
    if pending:
        with _workers(workers, scheduler):
            jobs = (joblib.delayed(_make)(experiment, settings, run) for run in pending)
            for run, points in joblib.Parallel(return_as="generator_unordered", batch_size=1)(jobs):
                write_result({**header("run"), "points": points}, folder / run.file_name)
                done[run] = points
                if len(done) * _REPORTS % len(runs) < _REPORTS:
                    _logger.info(f"{experiment.name}: {len(done)} of {len(runs)} runs")
    return {run: done[run] for run in runs}


def _make(
    experiment: Experiment, settings: Settings, run: SeededRun
) -> tuple[SeededRun, list[Measurement]]:
    return run, experiment.run(settings, run.kind, run.size, run.seed)


@contextmanager
def _workers(workers: int, scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        with joblib.parallel_config(n_jobs=workers):
            yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs Dask: pip install 'drqi[dask]'") from error
    try:
        client = Client(scheduler)
    except ValueError as error:
        raise InputError(f"{scheduler!r} is not the address of a scheduler: {error}") from error
    with client, joblib.parallel_config(backend="dask", n_jobs=-1):
        yield


def _read(path: Path) -> list[Measurement]:
    with open_document(path, "is not a finished run; delete it to make it again") as record:
        return [Measurement(*point) for point in record["points"]]


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
