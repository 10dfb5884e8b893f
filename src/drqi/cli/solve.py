"""`drqi solve`."""

import math
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from drqi.cli import options, output
from drqi.cli.output import print_json, print_table, say
from drqi.core.errors import InputError, choose

if TYPE_CHECKING:
    from drqi.core.balls import Ball
    from drqi.core.mdp import MDP

_STATES_SHOWN = 30
_MAX_DENSE_BOUNDS = 20_000_000
_MODEL = "A table with state, action, next_state, probability and reward, or CRAAM's names."
_BALL = "Such as tv or kl; a wrong name lists them all. Without one, the model is exact."
_RADIUS = "The ball's radius. For interval, how far each probability may move."
_SUPPORT = "simplex (the default): nature may use any next state; nominal: only those of the row."
_METRIC = "wasserstein: a table of state, next_state, distance. By default every move costs 1."
_POLICY = "Evaluate this policy instead: a table with state and action, or a saved fit."


def command(
    model: Annotated[Path, Argument(help=_MODEL)],
    gamma: options.Gamma,
    ball: Annotated[str | None, Option(help=_BALL)] = None,
    radius: Annotated[float | None, Option(help=_RADIUS)] = None,
    support: Annotated[str | None, Option(help=_SUPPORT)] = None,
    metric: Annotated[Path | None, Option(help=_METRIC)] = None,
    policy: Annotated[Path | None, Option(help=_POLICY)] = None,
    horizon: options.Horizon = None,
    start: options.Start = None,
    start_file: options.StartFile = None,
    tol: options.Tol = None,
    backend: options.Backend = "fast",
    column: options.Column = None,
    as_json: options.AsJson = False,
) -> None:
    """Solve a known model, or evaluate a policy in it, against the worst case in a ball."""
    import drqi
    from drqi.io.models import read_model
    from drqi.io.results import header
    from drqi.learn.loading import read

    choose(backend, "--backend", ("fast", "reference"))
    _check_ball_options(ball, radius, support, metric)
    first = options.library_arguments({"start": start, "start_file": start_file})["start"]
    mdp = read_model(model, gamma, columns=options.column_names(column), start=first)
    support = None if ball is None else support or "simplex"
    around = None if ball is None or radius is None else _ball(mdp, ball, radius, support, metric)
    solver = drqi.fast if backend == "fast" else drqi.reference
    if policy is None:
        found = solver.solve(mdp, around, tol=tol, horizon=horizon)
    else:
        found = solver.evaluate(mdp, read(policy), around, tol=tol, horizon=horizon)
    values, choices = _by_label(mdp, found.values, found.policy)
    assumptions = list(found.assumptions)
    if first is None:
        assumptions.append("The start value is the mean over all states, since no start was given.")
    document = header("solution" if policy is None else "evaluation") | {
        "settings": {
            "gamma": gamma,
            "ball": ball,
            "radius": "inf" if radius == math.inf else radius,
            "support": support,
            "metric": metric and str(metric),
            "horizon": horizon,
            "backend": backend,
        },
        "start_value": found.start_value,
        "error_bound": found.error_bound,
        "assumptions": assumptions,
        "values": values,
        "policy": choices,
    }
    if as_json:
        print_json(document)
    else:
        _show(document)


def _check_ball_options(
    ball: str | None, radius: float | None, support: str | None, metric: Path | None
) -> None:
    from drqi.core.balls import BALLS, Wasserstein

    if ball is None:
        if (radius, support, metric) != (None, None, None):
            raise InputError("--radius, --support and --metric describe a ball, so give --ball too")
        return
    choose(ball, "--ball", BALLS)
    if support is not None:
        choose(support, "--support", ("simplex", "nominal"))
    if radius is None:
        raise InputError(f"--ball {ball} needs a --radius")
    if not radius >= 0:
        raise InputError(f"--radius must be at least 0, not {radius}")
    if metric is not None and BALLS[ball] is not Wasserstein:
        raise InputError(f"--metric applies to --ball wasserstein, not to {ball}")


def _ball(mdp: "MDP", name: str, radius: float, support: Any, metric: Path | None) -> "Ball":
    from drqi.core import balls
    from drqi.io.declared import read_metric
    from drqi.learn import declarations

    if metric is not None:
        costs = declarations.metric(read_metric(metric), mdp.state_space)
        return balls.Wasserstein(radius, costs, support=support)
    if balls.BALLS[name] is not balls.Interval:
        return balls.BALLS[name](radius, support=support)
    lower, upper = mdp.transitions.copy(), mdp.transitions.copy()
    lower.data, upper.data = (lower.data - radius).clip(0), (upper.data + radius).clip(0, 1)
    if support == "nominal":
        return balls.Interval(lower, upper, support=support)
    if math.prod(upper.shape) > _MAX_DENSE_BOUNDS:
        raise InputError(
            f"an interval on the simplex bounds all {math.prod(upper.shape):,} transitions, and "
            f"the limit is {_MAX_DENSE_BOUNDS:,}: use --support nominal"
        )
    return balls.Interval(lower, upper.toarray().clip(min(radius, 1)))


def _by_label(mdp: "MDP", values: Any, policy: Any) -> tuple[Any, Any]:
    """Values and choices keyed by state; with a horizon, a list of those for each step."""
    if values.ndim == 2:
        steps = [_by_label(mdp, *step) for step in zip(values, policy, strict=True)]
        return [step[0] for step in steps], [step[1] for step in steps]

    def named(choice: int | list[float]) -> Any:
        if isinstance(choice, int):
            return None if choice < 0 else mdp.action_space[choice]
        shares = zip(mdp.action_space, choice, strict=True)
        return {str(action): share for action, share in shares if share} or None

    states = [str(state) for state in mdp.state_space]
    choices = map(named, policy.tolist())
    return dict(zip(states, values.tolist(), strict=True)), dict(zip(states, choices, strict=True))


def _show(document: dict[str, Any]) -> None:
    settings, values, policy = document["settings"], document["values"], document["policy"]
    whose = "The optimal" if document["kind"] == "solution" else "The policy's"
    robust = "" if settings["ball"] is None else " worst-case"
    say(f"{whose}{robust} value from the start is {document['start_value']:.10g}.")
    error = output.up(document["error_bound"])
    say(f"Before rounding to 10 digits, no value is off by more than {error}.\n")
    if settings["horizon"] is not None:
        values, policy = values[0], policy[0]
        say("The first step:")
    shown = islice(values, _STATES_SHOWN)
    rows = [(state, _in_words(policy[state]), f"{values[state]:.10g}") for state in shown]
    print_table(("state", "action", "value"), rows)
    if len(values) > _STATES_SHOWN:
        say(f"... and {len(values) - _STATES_SHOWN:,} more states; --json gives them all.")
    for sentence in document["assumptions"]:
        say(f"\n{sentence}")


def _in_words(choice: Any) -> Any:
    if isinstance(choice, dict):
        return ", ".join(f"{action}: {share:.4g}" for action, share in choice.items())
    return "-" if choice is None else choice
