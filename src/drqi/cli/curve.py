"""`drqi curve`: the loss of some methods against the size of the log, on a known model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from drqi.cli import options
from drqi.cli.output import complain, print_table, say
from drqi.cli.reproduce import Scheduler, Workers, processes
from drqi.core.errors import InputError

if TYPE_CHECKING:
    from drqi.proofs_checks import Curve

_SIZES = [10.0**power for power in range(2, 13)]
_ROW_SIZES = [10.0**power for power in range(2, 6)]
_ENDINGS = ("pdf", "png", "csv")


def command(
    source: Annotated[str, Argument(help="A model file, or a Gymnasium id such as Taxi-v4.")],
    gamma: options.Gamma,
    output: Annotated[
        Path, Option("-o", "--output", metavar="DIR", help="Where the figure, table and runs go.")
    ],
    size: Annotated[
        list[float] | None,
        Option(
            "-n", "--size", help="Transitions, such as 1e6. Repeatable; 1e2 to 1e12 by default."
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        Option(
            help="A method of fit, or FILE.py:FUNCTION for a learner. Repeatable; tv by default."
        ),
    ] = None,
    bound: Annotated[
        list[str] | None, Option(help="A theorem's bound, such as theorem-3-repaired. Repeatable.")
    ] = None,
    policy: Annotated[
        str | None,
        Option(
            help="The behaviour: uniform (the default), paper (optimal half of the time, otherwise "
            "uniform) or a policy file."
        ),
    ] = None,
    mode: Annotated[str, Option(help="independent, trajectories or generative.")] = "independent",
    seeds: Annotated[int, Option(help="How many logs to draw of each size.")] = 20,
    delta: options.Delta = 0.05,
    constant: Annotated[float | None, Option(help="For a bound with an open constant.")] = None,
    iterations: Annotated[int | None, Option(help="Stop after this many sweeps.")] = None,
    horizon: options.Horizon = None,
    sigma: Annotated[
        float | None, Option(help="Measure the robust loss, over this KL radius.")
    ] = None,
    known_rewards: Annotated[
        bool, Option("--known-rewards/--logged-rewards", help="Whether methods are told them.")
    ] = True,
    rows: Annotated[bool, Option("--rows", help="Give methods single rows, not counts.")] = False,
    start: options.Start = None,
    start_file: options.StartFile = None,
    column: options.Column = None,
    encoding: options.Encoding = None,
    env_option: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="An argument of the environment; repeatable."),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Plot loss and bounds against N. After an interruption, the same command carries on."""
    from drqi.cli.check import load_function
    from drqi.cli.sample import environment_options, names_a_file, policy_named
    from drqi.core import toy_text
    from drqi.io.models import read_model
    from drqi.proofs_checks import learning_curve
    from drqi.proofs_checks.curve import check_output

    workers, paths = processes(workers, scheduler), [output / f"curve.{end}" for end in _ENDINGS]
    for path in paths:
        check_output(path)
    reading = {"start": start, "start_file": start_file, "encoding": encoding}
    if names_a_file(source):
        if env_option:
            raise InputError("--env-option applies only to a Gymnasium environment")
        first, columns = options.library_arguments(reading)["start"], options.column_names(column)
        model = read_model(source, gamma, columns=columns, start=first, encoding=encoding)
    elif column or any(value is not None for value in reading.values()):
        raise InputError("--start, --start-file, --column and --encoding apply only to a file")
    else:
        with toy_text.opened(source, **environment_options(env_option or [])) as env:
            model = toy_text.model_of(env, gamma)
    is_walked = rows or (mode == "trajectories" and horizon is None)
    methods: list[Any] = [load_function(name) if ":" in name else name for name in method or ["tv"]]
    curve = learning_curve(
        model,
        policy_named(policy, model, None, gamma),
        size or (_ROW_SIZES if is_walked else _SIZES),
        methods=methods,
        bounds=bound or (),
        seeds=seeds,
        delta=delta,
        constant=constant,
        iterations=iterations,
        mode=mode,
        horizon=horizon,
        sigma=sigma,
        known_rewards=known_rewards,
        rows=rows,
        folder=output / "curve-runs",
        workers=workers,
        scheduler=scheduler,
    )
    for path in paths:
        curve.save(path)
    _print(curve)
    complain("wrote " + ", ".join(map(str, paths)))


def _print(curve: "Curve") -> None:
    from statistics import fmean

    columns: dict[str, dict[int, float]] = {}
    for method in curve.methods:
        columns[method] = {n: fmean(each) for n, each in curve.by_size(method).items()}
        if certified := curve.certified(method):
            columns[f"{method}, certified"] = certified
    for name, bound in curve.bounds.items():
        columns[name] = dict(zip(curve.sizes, bound.tolist(), strict=True))
    say(f"The optimum is worth {curve.optimum:.6g}; no loss exceeds {curve.greatest_loss:.6g}.")
    say("Mean loss over the seeds:")
    rows = [
        (f"{size:,}", *(f"{each[size]:.4g}" if size in each else "" for each in columns.values()))
        for size in sorted(curve.sizes)
    ]
    print_table(("N", *columns), rows)
