"""`drqi solve`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from drqi.cli import options, solutions
from drqi.cli.output import print_json
from drqi.core.errors import InputError, choose

if TYPE_CHECKING:
    from drqi.core.balls import Ball
    from drqi.core.mdp import MDP
    from drqi.core.objectives import Objective

MAX_DENSE_BOUNDS = 20_000_000
_MODEL = "A DRN file, or a table with state, action, next_state, probability and reward."
_GAMMA = "The discount, from 0 to 1. --reach and --until need none."
_BALL = "Such as tv or kl; a wrong name lists them all. By default, the file's intervals."
_RADIUS = "The ball's radius. For interval, how far each probability may move."
_SUPPORT = "simplex (the default): nature may use any next state; nominal: only those of the row."
_METRIC = "wasserstein: a table of state, next_state, distance. By default every move costs 1."
_WEIGHTS = "tv: a table of state and weight, for each next state."
_SHARED = "The actions of a state share the radius, so the best policy may be random."
_POLICY = "Evaluate this policy instead: a table with state and action, or a saved fit."
_REACH = "Find the probability of reaching this label or state. It may be repeated."
_AVOID = "With --reach: a label or state that must not come first. It may be repeated."
_UNTIL = "Find the expected reward until this label or state. It may be repeated."
_REWARD = "Which of a DRN file's reward models to use."
_MINIMIZE = "With --reach or --until: the agent seeks the least value."
_NATURE = "worst: nature works against the agent; best: with it."
_RTOL = "The error that each value may have, as a share of itself."
_FINAL = "With --horizon: a table of state and value, for what states are worth at its end."


def command(
    model: Annotated[Path, Argument(help=_MODEL)],
    gamma: Annotated[float | None, Option(help=_GAMMA)] = None,
    reach: Annotated[list[str] | None, Option(help=_REACH)] = None,
    avoid: Annotated[list[str] | None, Option(help=_AVOID)] = None,
    until: Annotated[list[str] | None, Option(help=_UNTIL)] = None,
    reward: Annotated[str | None, Option(help=_REWARD)] = None,
    minimize: Annotated[bool, Option("--minimize", help=_MINIMIZE)] = False,
    nature: Annotated[str, Option(help=_NATURE)] = "worst",
    ball: Annotated[str | None, Option(help=_BALL)] = None,
    radius: Annotated[float | None, Option(help=_RADIUS)] = None,
    support: Annotated[str | None, Option(help=_SUPPORT)] = None,
    metric: Annotated[Path | None, Option(help=_METRIC)] = None,
    weights: Annotated[Path | None, Option(help=_WEIGHTS)] = None,
    s_rectangular: Annotated[bool, Option("--s-rectangular", help=_SHARED)] = False,
    policy: Annotated[Path | None, Option(help=_POLICY)] = None,
    horizon: options.Horizon = None,
    final_values: Annotated[Path | None, Option(help=_FINAL)] = None,
    start: options.Start = None,
    start_file: options.StartFile = None,
    tol: options.Tol = None,
    rtol: Annotated[float | None, Option(help=_RTOL)] = None,
    backend: options.Backend = "fast",
    column: options.Column = None,
    encoding: options.Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Solve a known model, or evaluate a policy in it, against the worst case in a ball."""
    import drqi
    from drqi.io.models import read_model, read_values
    from drqi.io.results import header
    from drqi.learn.loading import read

    choose(backend, "--backend", ("fast", "reference"))
    choose(nature, "--nature", ("worst", "best"))
    _check_ball_options(ball, radius, support, metric, weights)
    if s_rectangular and ball is None:
        raise InputError("--s-rectangular shares the radius of a ball, so give --ball too")
    objective, gamma = _objective(reach, avoid, until, reward, minimize, gamma)
    given = {"start": start, "start_file": start_file, "encoding": encoding}
    first, columns = options.library_arguments(given)["start"], options.column_names(column)
    if reach:
        columns.setdefault("reward", [])  # Rewards play no part, so a table need not have them.
    mdp = read_model(model, gamma, columns=columns, start=first, reward=reward, encoding=encoding)
    around: Ball | None = mdp.intervals
    if ball is not None and radius is not None:
        support = support or "simplex"
        around = _ball(mdp, ball, radius, support, metric, weights, encoding)
    final = None if final_values is None else read_values(final_values, mdp, encoding)
    asked: dict[str, Any] = {"tol": tol, "rtol": rtol, "horizon": horizon, "nature": nature}
    asked |= {"objective": objective, "final_values": final}
    solver = drqi.fast if backend == "fast" else drqi.reference
    sets = drqi.SRectangular(around) if around and s_rectangular else around
    if policy is None:
        found = solver.solve(mdp, sets, **asked)
    else:
        found = solver.evaluate(mdp, read(policy, encoding), sets, **asked)
    settings = {
        "gamma": gamma,
        "ball": ball or (around and around.name),
        "radius": "inf" if radius == math.inf else radius,
        "support": support,
        "metric": metric and str(metric),
        "weights": weights and str(weights),
        "s_rectangular": s_rectangular,
        "horizon": horizon,
        "backend": backend,
        "reach": reach or None,
        "avoid": avoid or None,
        "until": until or None,
        "reward": reward,
        "minimize": minimize,
        "nature": nature,
    }
    report = solutions.Report(mdp, found, settings, policy is not None, first is not None)
    if as_json:
        print_json(header("solution" if policy is None else "evaluation") | report.document())
    else:
        report.show()


def _objective(
    reach: list[str] | None,
    avoid: list[str] | None,
    until: list[str] | None,
    reward: str | None,
    minimize: bool,
    gamma: float | None,
) -> tuple["Objective | None", float]:
    """The objective, if any, and the discount."""
    from drqi.core.objectives import Reach, RewardUntil

    if reach and (until or reward is not None):
        raise InputError(
            "--reach asks for a probability, so it goes with neither --until nor --reward"
        )
    if avoid and not reach:
        raise InputError("--avoid goes with --reach")
    if not (reach or until):
        if minimize:
            raise InputError("--minimize goes with --reach or --until")
        if gamma is None:
            raise InputError("give --gamma, or ask a question with --reach or --until")
        return None, gamma
    if gamma not in (None, 1):
        raise InputError(f"--reach and --until have no discount, so --gamma cannot be {gamma:g}")
    if reach:
        return Reach(reach, avoid=avoid or None, minimize=minimize), 1.0
    return RewardUntil(until, minimize=minimize), 1.0


def _check_ball_options(
    ball: str | None,
    radius: float | None,
    support: str | None,
    metric: Path | None,
    weights: Path | None,
) -> None:
    from drqi.core.balls import BALLS, Wasserstein, WeightedBall

    if ball is None:
        if (radius, support, metric, weights) != (None, None, None, None):
            raise InputError(
                "--radius, --support, --metric and --weights describe a ball, so give --ball too"
            )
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
    if weights is not None and not issubclass(BALLS[ball], WeightedBall):
        weighted = " or ".join(name for name in BALLS if issubclass(BALLS[name], WeightedBall))
        raise InputError(f"--weights applies to --ball {weighted}, not to {ball}")


def _ball(
    mdp: "MDP",
    name: str,
    radius: float,
    support: Any,
    metric: Path | None,
    weights: Path | None,
    encoding: str | None,
) -> "Ball":
    from drqi.core import balls
    from drqi.io.declared import read_metric
    from drqi.io.models import read_values
    from drqi.learn import declarations

    if metric is not None:
        costs = declarations.metric(read_metric(metric, encoding), mdp.state_space)
        return balls.Wasserstein(radius, costs, support=support)
    kind = balls.BALLS[name]
    if weights is not None and issubclass(kind, balls.WeightedBall):
        by_state = read_values(weights, mdp, encoding)
        if not by_state.min() > 0:
            state = mdp.state_space[int(by_state.argmin())]
            raise InputError(f"{weights}: the state {state!r} needs a positive weight")
        return kind(radius, weights=by_state, support=support)
    if kind is not balls.Interval:
        return kind(radius, support=support)
    lower, upper = mdp.transitions.copy(), mdp.transitions.copy()
    lower.data, upper.data = (lower.data - radius).clip(0), (upper.data + radius).clip(0, 1)
    if support == "nominal":
        return balls.Interval(lower, upper, support=support)
    if math.prod(upper.shape) > MAX_DENSE_BOUNDS:
        raise InputError(
            f"an interval on the simplex bounds all {math.prod(upper.shape):,} transitions, and "
            f"the limit is {MAX_DENSE_BOUNDS:,}: use --support nominal"
        )
    return balls.Interval(lower, upper.toarray().clip(min(radius, 1)))
