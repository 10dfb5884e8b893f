"""`drqi fit`."""

from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Exit, Option

from drqi.cli import options, output
from drqi.cli.output import complain, print_json, print_table, say
from drqi.core.errors import InputError

if TYPE_CHECKING:
    from drqi.learn.results import Fit

_STATES_SHOWN = 30
_METHODS = (
    "likelihood, tv, wasserstein, kl, chi2, interval, evi, clone, vi-lcb, vi-lcb-bernstein, lcb-q, "
    "drvi, drvi-lcb or lm-drqi."
)
_SPLIT = "vi-lcb: fresh rows for each sweep. vi-lcb-bernstein, drvi-lcb: subsample trajectories."
_OUTPUT = "Save the result (JSON) and the policy (CSV): a folder, NAME.json or NAME.csv."


def command(
    context: Context,
    log: options.LogFile,
    gamma: options.Gamma,
    reward_range: options.RewardRange = None,
    return_range: options.ReturnRange = None,
    method: Annotated[str, Option(help=_METHODS)] = "likelihood",
    delta: options.Delta = 0.05,
    output: Annotated[Path | None, Option("--output", "-o", help=_OUTPUT)] = None,
    as_json: options.AsJson = False,
    column: options.Column = None,
    endings: options.Endings = None,
    autoreset: options.Autoreset = None,
    encoding: options.Encoding = None,
    fallback: options.Fallback = None,
    assume: options.Assume = None,
    horizon: options.Horizon = None,
    stationary: options.Stationary = True,
    sampling: options.Sampling = "adaptive",
    stopping: options.Stopping = "planned",
    states: options.States = None,
    actions: options.Actions = None,
    allowed: options.Allowed = None,
    rewards: options.Rewards = None,
    support: options.Support = None,
    start: options.Start = None,
    start_file: options.StartFile = None,
    backend: options.Backend = "fast",
    iterations: Annotated[int | None, Option(help="Stop after this many sweeps.")] = None,
    tol: options.Tol = None,
    ties: Annotated[str, Option(help="logged (most often) or lowest (index).")] = "logged",
    seed: options.Seed = None,
    radius_scale: Annotated[float | None, Option(help="Scale the radii; voids the bound.")] = None,
    metric: Annotated[Path | None, Option(help="wasserstein: a table of distances.")] = None,
    penalty_constant: Annotated[float | None, Option(help="LCB methods; voids the bound.")] = None,
    split: Annotated[bool | None, Option(help=_SPLIT)] = None,
    sigma: Annotated[float | None, Option(help="drvi, drvi-lcb: the KL radius.")] = None,
    features: Annotated[Path | None, Option(help="lm-drqi: a table of features.")] = None,
    form: Annotated[str | None, Option(help="lm-drqi: A or B.")] = None,
    theta: Annotated[str | None, Option(help="lm-drqi: known reward weights, as 0.2,1,0.")] = None,
) -> None:
    """Learn a policy from a log, with a lower bound on its true value."""
    from drqi.io.results import saved_pair
    from drqi.learn.fit import fit
    from drqi.learn.loading import check_pair

    paths = None if output is None else saved_pair(output)
    options.check_outputs(paths or (), context.params)
    if paths:
        check_pair(*paths)
    arguments = options.library_arguments(context.params) | _linear_arguments(
        features, theta, encoding
    )
    source = options.open_log(context.params, tabular=features is None)
    result = fit(source, **arguments)
    if paths:
        _save(result, *paths)
    if as_json:
        print_json(result.document())
    else:
        _show(result)
    if result.is_withheld:
        raise Exit(1)


def _linear_arguments(
    features: Path | None, theta: str | None, encoding: str | None
) -> dict[str, Any]:
    from drqi.io.declared import read_features

    try:
        weights = None if theta is None else [float(part) for part in theta.split(",")]
    except ValueError as error:
        raise InputError(f"--theta must be numbers separated by commas, not {theta!r}") from error
    return {
        "features": None if features is None else read_features(features, encoding),
        "theta": weights,
    }


def _save(result: "Fit", result_path: Path, policy_path: Path) -> None:
    from drqi.io.outputs import atomic_path
    from drqi.io.policies import write_policy

    # Neither file is replaced until both have been written.
    with atomic_path(result_path) as result_draft, atomic_path(policy_path) as policy_draft:
        result.save(result_draft)
        write_policy(result.policy, policy_draft)
    complain(f"Saved the result in {result_path} and the policy in {policy_path}.")


def _show(result: "Fit") -> None:
    from drqi.learn.results import first_step

    settings, bound = result.settings, result.lower_bound
    say(f"Method {settings['method']}, {settings['transitions']:,} transitions.")
    if result.is_withheld:
        say(
            "The log contradicts an assumption, so the bound is withheld; the values are estimates."
        )
    elif bound is None:
        say("No lower bound is proved for this policy; the values below are estimates.")
    else:
        say(
            f"{output.confidence(settings['delta'])}, the policy's expected return from the "
            f"start is at least {output.down(bound)} (its lower bound)."
        )
    policy, values = first_step(result.policy), first_step(result.values)
    say("\nThe policy:" if settings["horizon"] is None else "\nThe policy's first step:")
    shown = islice(policy, _STATES_SHOWN)
    rows = [(s, "-" if policy[s] is None else policy[s], output.down(values[s])) for s in shown]
    if rows:
        print_table(("state", "action", "estimate" if bound is None else "worth at least"), rows)
    if len(policy) > _STATES_SHOWN:
        say(f"... and {len(policy) - _STATES_SHOWN:,} more states; -o and --json give them all.")
    if bound is not None and settings["method"] == "likelihood":
        say("The bounds for single states are looser than the one for the start can be.")
    if hasattr(policy, "weights"):
        say(
            "In any state, the policy maximises features . weights; -o and --json give the weights."
        )
    elif settings["fallback"] is not None:
        _show_deferred(getattr(policy, "deferred", ()))
    else:
        say(f"In a state never seen, the policy takes action {policy.default!r}.")
    output.show_caveats(result)


def _show_deferred(states: Sequence[Hashable]) -> None:
    listed = ", ".join(map(str, states[:_STATES_SHOWN]))
    more = ", ..." if len(states) > _STATES_SHOWN else ""
    known = f", and in {len(states):,} of the logged ones: {listed}{more}" if states else ""
    say(f"The policy acts as the logged behaviour does in any state never seen{known}.")
