"""Gymnasium's toy-text convention: `P[s][a]` lists (probability, next state, reward, ended).

The reader and the sampler both need it. Gymnasium is imported when an environment is first used.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from drqi.core import probing
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.mdp import MDP

# These leave observations, actions, rewards and terminations as they are.
_HARMLESS_WRAPPERS = {
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}


@contextmanager
def opened(env_or_id: Any, **options: Any) -> Iterator[Any]:
    """The environment. One that is made here from an id is closed afterwards."""
    import gymnasium

    if isinstance(env_or_id, gymnasium.Env):
        if options:
            raise InputError(f"{', '.join(options)} can only be given with an environment's id")
        yield env_or_id
        return
    if not isinstance(env_or_id, str):
        raise InputError(f"expected a Gymnasium environment or its id, not a {type(env_or_id)}")
    try:
        env = gymnasium.make(env_or_id, **options)
    except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
        given = f" with {options}" if options else ""
        raise InputError(f"Gymnasium cannot make {env_or_id!r}{given}: {error}") from error
    with closing(env):
        yield env


def name_of(env: Any) -> str:
    return str(env.spec.id if env.spec else type(env.unwrapped).__name__)


def time_limit(env: Any) -> int | None:
    """The number of steps after which the environment truncates an episode."""
    from gymnasium.wrappers import TimeLimit

    limits = [w._max_episode_steps for w in _wrappers(env) if type(w) is TimeLimit]
    return min(limits, default=None)


def why_no_model(env: Any) -> str | None:
    """Why the environment's table would not describe what `reset` and `step` do, if so."""
    import gymnasium

    inner = env.unwrapped
    if not hasattr(inner, "P"):
        return "it has no transition table P"
    if getattr(inner, "fickle_passenger", False):
        return "fickle_passenger=True changes the destination in a way that its table P leaves out"
    if not hasattr(inner, "initial_state_distrib"):
        return "it has no initial_state_distrib to say where episodes start"
    for space in (inner.observation_space, inner.action_space):
        if not isinstance(space, gymnasium.spaces.Discrete) or space.start != 0:
            return f"its space {space} is not numbered from 0"
    for wrapper in _wrappers(env):
        name = type(wrapper).__name__
        is_harmless = name in _HARMLESS_WRAPPERS and _is_gymnasiums(type(wrapper).__module__)
        if not is_harmless or _foreign_method(wrapper):
            return f"the wrapper {name} may change what its table P says"
    if not (method := _foreign_method(inner)):
        return None
    is_toy_text = any(c.__module__.startswith("gymnasium.envs.") for c in type(inner).__mro__)
    if is_toy_text or {"step", "reset"} & vars(inner).keys():
        return f"its {method} replaces the one that its table P was made for"
    if type(inner).step is gymnasium.Env.step:  # It cannot be stepped, so the table is all.
        return None
    return probing.disagreement(inner, _outcomes(env))


def _foreign_method(env: Any) -> str | None:
    """`step` or `reset`, if it is not Gymnasium's own code."""
    for name in ("step", "reset"):
        # A decorator may copy a function's __module__, but not its globals.
        home = getattr(getattr(env, name), "__globals__", {}).get("__name__", "")
        if name in vars(env) or not _is_gymnasiums(home):
            return name
    return None


def _is_gymnasiums(module: str) -> bool:
    return module.startswith("gymnasium.")


def model_of(env: Any, gamma: float) -> MDP:
    if reason := why_no_model(env):
        raise InputError(
            f"{name_of(env)} cannot be read as a model: {reason}. drqi.sample can still log it"
        )
    inner = env.unwrapped
    states, actions, probabilities, next_states, rewards, ends = _outcomes(env).T
    return MDP._from_outcomes(
        int(inner.observation_space.n),
        int(inner.action_space.n),
        states=states.astype(np.int64),
        actions=actions.astype(np.int64),
        next_states=next_states.astype(np.int64),
        probabilities=probabilities,
        rewards=rewards,
        terminated=ends != 0,
        gamma=gamma,
        start=inner.initial_state_distrib,
    )


def _outcomes(env: Any) -> Floats:
    """The table P as rows of state, action, probability, next state, reward and ended."""
    inner = env.unwrapped
    n_states, n_actions = int(inner.observation_space.n), int(inner.action_space.n)
    try:
        rows = [
            (state, action, probability, next_state, reward, ended)
            for state in range(n_states)
            for action in range(n_actions)
            for probability, next_state, reward, ended in inner.P[state][action]
        ]
        outcomes = np.array(rows, np.float64)
        next_states = outcomes[:, 3]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"P of {name_of(env)} must list (probability, next state, reward, terminated) for "
            f"each state and action, both numbered from 0: {error!r}"
        ) from error
    if len(outside := next_states[~np.isin(next_states, np.arange(n_states))]):
        target = outside[0]
        raise InputError(f"P of {name_of(env)} leads to {target:g}, which is not one of its states")
    return outcomes


def _wrappers(env: Any) -> Iterator[Any]:
    while env is not env.unwrapped:
        yield env
        env = env.env
