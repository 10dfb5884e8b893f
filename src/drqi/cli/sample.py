"""`drqi sample`: collect a log from an environment or a model."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from drqi.cli import options
from drqi.cli.output import complain
from drqi.core.errors import InputError

if TYPE_CHECKING:
    from drqi.core.log import Log

_SEPSIS = "ICU-Sepsis"
_WORDS = {"true": "true", "yes": "true", "false": "false", "no": "false", "none": "null"}


def command(
    source: Annotated[
        str, Argument(help=f"A Gymnasium id such as FrozenLake-v1, {_SEPSIS} or a model file.")
    ],
    rows: Annotated[int, Option("-n", "--rows", help="The number of transitions.")],
    output: Annotated[Path, Option("-o", "--output", help="The log to write.")],
    policy: Annotated[
        str | None,
        Option(
            help="uniform (the default), paper (optimal half of the time, otherwise uniform), "
            f"clinicians (for {_SEPSIS}) or a policy file."
        ),
    ] = None,
    mode: Annotated[str, Option(help="trajectories, independent or generative.")] = "trajectories",
    seed: Annotated[int, Option(help="The same seed gives the same log.")] = 0,
    max_steps: Annotated[
        int | None, Option(help="Truncate each episode after this many steps.")
    ] = None,
    gamma: Annotated[
        float, Option(help="The discount for which --policy paper is optimal.")
    ] = 0.99,
    env_option: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="An argument of the environment; repeatable."),
    ] = None,
    encoding: options.Encoding = None,
) -> None:
    """Collect a log of transitions from an environment or a model."""
    from drqi.io import outputs, sampled_logs, sepsis
    from drqi.io.logs import write_log
    from drqi.io.models import read_model
    from drqi.io.tables.formats import writer_of
    from drqi.simulate import environments
    from drqi.simulate.sampling import sample

    for given in (source, policy):
        if given and Path(given).is_file() and output.exists() and output.samefile(given):
            raise InputError(f"the log would overwrite {given}; choose another --output")
    writer_of(output)  # A format that cannot be written is refused before the work.
    outputs.check_replaceable(output, "a log of `drqi sample`", sampled_logs.is_sampled)
    is_sepsis, is_file = source.casefold() == _SEPSIS.casefold(), names_a_file(source)
    if env_option and (is_sepsis or is_file):
        raise InputError("--env-option applies only to a Gymnasium environment")
    with ExitStack() as stack:
        world: Any
        clinicians = None
        if is_sepsis:
            world, clinicians = sepsis.load(gamma)
            if mode == "trajectories":
                max_steps = sepsis.TIME_LIMIT if max_steps is None else max_steps
        elif is_file:
            world = read_model(source, gamma=gamma, encoding=encoding)
        else:
            world = stack.enter_context(
                environments.opened(source, seed, **environment_options(env_option or []))
            )
        chosen = policy_named(policy, world, clinicians, gamma)
        log = sample(world, rows, policy=chosen, mode=mode, seed=seed, max_steps=max_steps)
    write_log(log, output)
    complain(f"wrote {_summary(log, mode)} to {output}")


def names_a_file(source: str) -> bool:
    """An id may hold a dot only in the module before a colon, as in my.envs:Maze-v0."""
    return Path(source).is_file() or bool(Path(source.rpartition(":")[2]).suffix)


def environment_options(pairs: list[str]) -> dict[str, Any]:
    arguments = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"--env-option takes NAME=VALUE, not {pair!r}")
        try:
            arguments[name] = json.loads(_WORDS.get(text.lower(), text))
        except (ValueError, RecursionError):
            arguments[name] = text
    return arguments


def policy_named(name: str | None, world: Any, clinicians: Any, gamma: float) -> Any:
    import drqi
    from drqi.learn.loading import read
    from drqi.simulate.worlds import paper_behaviour

    if name is None or name == "uniform":
        return None
    if name == "paper":
        mdp = world if isinstance(world, drqi.MDP) else drqi.from_gymnasium(world, gamma)
        return paper_behaviour(mdp, drqi.solve(mdp).policy)
    if name == "clinicians":
        if clinicians is None:
            raise InputError(f"only {_SEPSIS} has a clinicians' policy")
        return clinicians
    if not Path(name).is_file():
        raise InputError(f"--policy must be uniform, paper, clinicians or a file, not {name!r}")
    return read(Path(name))


def _summary(log: "Log", mode: str) -> str:
    import numpy as np

    pairs = np.unique(log.state_indices * len(log.action_space) + log.action_indices)
    episodes = (log.terminated | log.truncated).sum()
    counted = f"episodes: {episodes:,}, " if mode == "trajectories" else ""
    return f"{len(log):,} rows ({counted}state-action pairs: {len(pairs):,})"
