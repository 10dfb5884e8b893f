"""`drqi reproduce`: run a published experiment again."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from drqi.cli.output import complain, print_table, say
from drqi.core.errors import InputError

Workers = Annotated[int | None, Option(min=1, help="Processes; by default one per core, up to 8.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]

_MOST_DEFAULT_WORKERS = 8


def processes(workers: int | None, scheduler: str | None) -> int:
    if scheduler is None:
        return workers or min(os.cpu_count() or 1, _MOST_DEFAULT_WORKERS)
    if workers is not None:
        raise InputError("a cluster has its own workers, so give --workers or --scheduler")
    return 1


def command(
    name: Annotated[
        str, Argument(metavar="EXPERIMENT", help="frozenlake, gambler, linear or sepsis.")
    ],
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="DIR", help="Where the figure, runs and settings go."),
    ],
    quick: Annotated[bool, Option("--quick", help="Fewer seeds and sizes.")] = False,
    method: Annotated[
        list[str] | None, Option(help="Show only this method in the figure. Repeatable.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Run an experiment and plot it. After an interruption, the same command carries on."""
    from drqi.experiments import named, report
    from drqi.experiments.experiment import reproduce

    workers, experiment = processes(workers, scheduler), named(name)
    shown = report.chosen(experiment, method or ())
    report.check_outputs(experiment, output)
    settings = {**experiment.settings, **(experiment.quick if quick else {})}
    results = reproduce(experiment, settings, output, workers, scheduler)
    paths = report.write(experiment, settings, results, output, shown)
    for key, panel in experiment.panels.items():
        curves = report.curves(experiment, results, key, shown)
        places = sorted({x for curve in curves.values() for x in curve})
        rows = [
            (method, *(f"{curve[x].mean:z.4f}" if x in curve else "" for x in places))
            for method, curve in curves.items()
        ]
        say(f"{panel.title}: mean {panel.y_label}")
        print_table((panel.x_label, *(f"{x:,}" for x in places)), rows)
        say()
    complain("wrote " + ", ".join(map(str, paths)))
