"""`drqi check`: run the oracle on a Python function or on any program."""

import sys
from contextlib import redirect_stdout
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option

from drqi.cli.output import complain, print_json, say
from drqi.core.errors import InputError

_COMMAND_ONLY = ("target", "program", "ball", "level", "fixed_rewards", "as_json", "write_vectors")


def _option(text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, show_default=False)


def command(
    context: Context,
    target: Annotated[
        str | None, Argument(metavar="[MODULE:FUNCTION]", help="Or FILE.py:FUNCTION.")
    ] = None,
    program: Annotated[
        str | None,
        _option("A program that talks JSON Lines; no shell is used.", "LINE", "--command"),
    ] = None,
    ball: Annotated[
        str | None, _option("Such as tv or kl, or MODULE:CLASS for a ball of your own.", "NAME")
    ] = None,
    level: Annotated[
        str,
        _option("worst_case (default), bellman, solver, radius, learner, drqi or lm_drqi.", "NAME"),
    ] = "worst_case",
    domain: Annotated[str | None, _option("all (default), or ordinary.", "NAME")] = None,
    returns: Annotated[
        str | None, _option("value (default), distribution, policy or both.", "WHAT")
    ] = None,
    sense: Annotated[str | None, _option("min (default) or max.", "NAME")] = None,
    norm: Annotated[str | None, _option("tv (default) or l1.", "NAME")] = None,
    support: Annotated[str | None, _option("simplex (default) or nominal.", "NAME")] = None,
    metric: Annotated[str | None, _option("Pass a cost matrix: any, or line.", "KIND")] = None,
    batched: Annotated[
        str | None, _option("Pass several rows, with one radius (rows) or many (radii).", "KIND")
    ] = None,
    centre: Annotated[str | None, _option("any (default) or uniform.", "NAME")] = None,
    rewards: Annotated[
        str | None,
        _option("pair (default), transition, state, next-state or state-to-state.", "BY"),
    ] = None,
    radii: Annotated[str | None, _option("shared (default) or per-pair.", "KIND")] = None,
    rectangular: Annotated[
        str | None, _option("sa (default), or s: a state's actions share the radius.", "KIND")
    ] = None,
    horizon: Annotated[bool, _option("Pass a number of steps.", None, "--horizon")] = False,
    terminal: Annotated[bool, _option("The last state is the end.", None, "--terminal")] = False,
    radius: Annotated[
        str | None, _option("Your rule for the radii of a whole algorithm.", "MODULE:FUNCTION")
    ] = None,
    form: Annotated[str | None, _option("B (default) or A, for LM-DRQI.", "NAME")] = None,
    arrays: Annotated[str | None, _option("numpy (default), torch or jax.", "NAME")] = None,
    dtype: Annotated[str | None, _option("float64 (default) or float32.", "NAME")] = None,
    tol: Annotated[float | None, _option("The error allowed, as a share of the range.")] = None,
    atol: Annotated[float | None, _option("An absolute error allowed on top.")] = None,
    nonnegative: Annotated[bool, _option("Only v >= 0.", None, "--nonnegative")] = False,
    full_support: Annotated[bool, _option("Only p > 0.", None, "--full-support")] = False,
    min_probability: Annotated[float | None, _option("The least positive p.")] = None,
    radius_range: Annotated[tuple[float, float] | None, _option("Only these.", "LOW HIGH")] = None,
    min_states: Annotated[int | None, _option("The shortest row.")] = None,
    max_states: Annotated[int | None, _option("The longest row.")] = None,
    min_gamma: Annotated[float | None, _option("The least discount.")] = None,
    max_gamma: Annotated[float | None, _option("The largest discount.")] = None,
    min_draws: Annotated[int | None, _option("The fewest draws, for a radius.")] = None,
    max_loss: Annotated[float | None, _option("For a learner without a bound.")] = None,
    fixed_rewards: Annotated[
        bool, _option("A pair always pays the same, for a learner.", None, "--fixed-rewards")
    ] = False,
    time_limit: Annotated[float | None, _option("For one answer.", "SECONDS")] = None,
    effort: Annotated[str | None, _option("quick, default or deep.", "NAME")] = None,
    seed: Annotated[int | None, _option("For the random inputs.")] = None,
    as_json: Annotated[bool, _option("Print JSON.", None, "--json")] = False,
    write_vectors: Annotated[
        Path | None, _option("Check nothing; write the test vectors and their schema.", "DIR")
    ] = None,
) -> None:
    """Check an implementation against proved bounds. The exit status is 0 only if it passes."""
    if sum(choice is not None for choice in (target, program, write_vectors)) != 1:
        raise InputError("give exactly one of MODULE:FUNCTION, --command and --write-vectors")
    if write_vectors is not None:
        from drqi.testing import vectors

        complain(f"wrote {vectors.write_vectors(write_vectors)} cases to {write_vectors}")
        return
    # A flag that was not given must not reach the check, since its level may lack the option.
    stated = {flag.name: context.params[flag.name] for flag in context.command.params if flag.name}
    options = {
        name: value
        for name, value in stated.items()
        if name not in _COMMAND_ONLY and value is not None and value is not False
    }
    if metric is not None:
        options["metric"] = _named(metric, "--metric", {"any": True, "line": "line"})
    if batched is not None:
        options["batched"] = _named(batched, "--batched", {"rows": True, "radii": "radii"})
    if fixed_rewards:
        options["random_rewards"] = False

    from drqi.testing import Command, checks, engine
    from drqi.testing.exact.balls import EXACT_BALLS
    from drqi.testing.runners.processes import CAN_FORK

    if ball is None and level in checks.LEVELS and checks.LEVELS[level].has_ball:
        *names, last = EXACT_BALLS
        raise InputError(f"give --ball: {', '.join(names)} or {last}")
    with redirect_stdout(sys.stderr):  # What the code under test prints is no part of the result.
        code = Command(program or "") if target is None else load_function(target)
        if radius is not None:
            options["radius"] = load_function(radius)
        if target is not None and CAN_FORK and "jax" not in sys.modules:  # A fork can stall JAX.
            options["isolate"] = True
        kind = load_function(ball) if ball is not None and ":" in ball else ball
        report = engine.run(checks.level_of(level, kind, options), code)
    if as_json:
        print_json(report.document())
    else:
        say(str(report))
    if report.verdict != "pass":
        raise Exit(1)


def _named(word: str, flag: str, meanings: dict[str, bool | str]) -> bool | str:
    if word not in meanings:
        raise InputError(f"{flag} must be {' or '.join(meanings)}, not {word!r}")
    return meanings[word]


def load_function(target: str) -> Any:
    place, _, name = target.rpartition(":")
    if not place or not name:
        raise InputError(f"{target!r} is not MODULE:FUNCTION; for a program, use --command")
    path = Path(place)
    folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path(), place)
    sys.path.insert(0, str(folder.resolve()))
    try:
        return reduce(getattr, name.split("."), import_module(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {target}: {type(error).__name__}: {error}") from error
