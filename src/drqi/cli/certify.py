"""`drqi certify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from drqi.cli import options, output
from drqi.cli.output import down, print_json, say, up

if TYPE_CHECKING:
    from drqi.learn.results import Certificate

_POLICY = "A table with state, action and optionally probability, or a saved fit."
_BASELINE = "Compare with another policy's file, or with `logged`, the behaviour in the log."
_LEARNED = (
    "Whether the policies were chosen with the help of this log. Unless that is denied, the bounds "
    "pay for it."
)


def command(
    context: Context,
    log: options.LogFile,
    policy: Annotated[Path, Argument(help=_POLICY)],
    gamma: options.Gamma,
    reward_range: options.RewardRange = None,
    return_range: options.ReturnRange = None,
    baseline: Annotated[str | None, Option(help=_BASELINE)] = None,
    learned_here: Annotated[bool | None, Option(help=_LEARNED)] = None,
    delta: options.Delta = 0.05,
    output: Annotated[Path | None, Option("--output", "-o", help="Save the JSON here.")] = None,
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
    tol: options.Tol = None,
    seed: options.Seed = None,
) -> None:
    """Bound the true value of a given policy from a log, and compare it with a baseline."""
    from drqi.core.policy import LOGGED
    from drqi.io.results import check_result_path
    from drqi.learn.certify import certify
    from drqi.learn.loading import read

    options.check_outputs(() if output is None else (output,), context.params)
    if output is not None:
        check_result_path(output, "certificate")
    arguments = options.library_arguments(context.params)
    if baseline is not None:
        arguments["baseline"] = baseline if baseline == LOGGED else read(Path(baseline), encoding)
    result = certify(options.open_log(context.params), read(policy, encoding), **arguments)
    if output is not None:
        result.save(output)
    if as_json:
        print_json(result.document())
    else:
        _show(result)
    if result.is_withheld:
        raise Exit(1)


def _show(result: "Certificate") -> None:
    lower, upper = result.lower_bound, result.upper_bound
    optimum, loss = result.optimum_upper_bound, result.loss_upper_bound
    if lower is None or upper is None or optimum is None or loss is None:
        say("The log contradicts an assumption, so the bounds and any verdict are withheld.")
        output.show_caveats(result)
        return
    say(f"{output.confidence(result.settings['delta'])}, all of this holds:")
    say(
        f"- The policy's expected return from the start is at least {down(lower)} and at most "
        f"{up(upper)}."
    )
    say(f"- No policy gets more than {up(optimum)}, so this one loses at most {up(loss)}.")
    if result.baseline_upper_bound is not None and result.gain_lower_bound is not None:
        say(f"- The baseline gets at most {up(result.baseline_upper_bound)}.")
        say(f"- The policy's gain over the baseline is at least {down(result.gain_lower_bound)}.")
        say(f"Verdict against the baseline: {result.verdict}.")
    elif result.is_withheld:
        say("The logged behaviour is not one behaviour, so the verdict is withheld.")
    if result.settings["return_range"] is None:
        say("If returns have a known limit, --return-range tightens the upper bounds.")
    output.show_caveats(result)
