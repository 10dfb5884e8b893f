"""An experiment, and running each of its cases with every seed.

Finished runs are kept in a folder named after the settings, so runs with other settings are neither
read nor overwritten.
"""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from drqi.io.results import header
from drqi.proofs_checks.sweep import Points, digest, sweep

Settings: TypeAlias = Mapping[str, Any]
Case: TypeAlias = tuple[str, int]


class Measurement(NamedTuple):
    """One point of one run."""

    panel: str
    method: str
    x: float
    y: float


class Panel(NamedTuple):
    """`limits` are the least and the greatest y that is possible."""

    title: str
    x_label: str
    y_label: str
    x_scale: str = "log"
    y_scale: str = "linear"
    limits: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class Experiment:
    """`settings` are JSON data and include `seeds`; `quick` replaces some of them.

    A case is a kind of run and its size. `run` takes the settings, a case and a seed, and must
    depend on nothing else. `labels` has each method's name in the figure.
    """

    name: str
    title: str
    settings: Settings
    quick: Settings
    cases: Callable[[Settings], list[Case]]
    run: Callable[[Settings, str, int, int], list[Measurement]]
    panels: Mapping[str, Panel]
    panels_per_row: int = 2
    labels: Mapping[str, str] = field(default_factory=dict)


class SeededRun(NamedTuple):
    kind: str
    size: int
    repeat: int

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.size}-{self.repeat}"

    @property
    def seed(self) -> int:
        """The same on any worker, in any order, and whatever other runs there are."""
        return int(digest(list(self))[:8], 16)


Results: TypeAlias = dict[SeededRun, list[Measurement]]


def describe(experiment: Experiment, settings: Settings) -> dict[str, Any]:
    """All that the results depend on, as JSON data."""
    return {**header("experiment"), "experiment": experiment.name, "settings": dict(settings)}


def reproduce(
    experiment: Experiment,
    settings: Settings,
    output: Path,
    workers: int = 1,
    scheduler: str | None = None,
) -> Results:
    """The points of every run, in a fixed order. Only the runs missing from `output` are made."""
    identity = describe(experiment, settings)
    del identity["format_version"]  # A newer record is refused by name, and not passed over.
    folder = output / f"{experiment.name}-runs" / digest(identity)[:16]
    cases = experiment.cases(settings)
    runs = [SeededRun(*case, repeat) for repeat in range(settings["seeds"]) for case in cases]
    made = sweep(
        experiment.name,
        partial(_make, experiment.run, settings),
        {run.name: (run.kind, run.size, run.seed) for run in runs},
        logging.getLogger("drqi").info,
        folder,
        workers,
        scheduler,
    )
    return {run: [Measurement(*point) for point in made[run.name]] for run in runs}


def _make(run: Callable[..., list[Measurement]], *arguments: Any) -> Points:
    return [list(point) for point in run(*arguments)]
