"""Making and stepping Gymnasium environments, so that a seed decides all that they do."""

import logging
import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from drqi.core import arrays, labels, spaces, toy_text
from drqi.core.errors import InputError
from drqi.core.labels import Labels

# The index of an action, for a step and the index of a state.
Choice: TypeAlias = Callable[[int, int], int]

_SEEDS = 2**31  # Older generators, NumPy's global one among them, take no more.
_REPORT_EVERY = 200_000
_STEP = np.dtype(
    [
        *((name, np.int64) for name in ("state", "action", "next_state")),
        ("reward", np.float64),
        *((name, np.bool_) for name in ("terminated", "truncated")),
    ]
)


@contextmanager
def opened(env_or_id: Any, seed: int, **options: Any) -> Iterator[Any]:
    """As `toy_text.opened`. The global generators are seeded, and afterwards put back."""
    from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        _seed_globals(arrays.whole_number(seed, "seed", 0) % _SEEDS)
        env = stack.enter_context(toy_text.opened(env_or_id, **options))
        if env is not env_or_id and isinstance(env.unwrapped, FrozenLakeEnv):
            given = {"map_name": "4x4", "desc": None} | env.spec.kwargs
            if given["map_name"] is None and given["desc"] is None:  # It drew a map, unseeded.
                options["desc"] = generate_random_map(seed=seed)
                env = stack.enter_context(toy_text.opened(env_or_id, **options))
        yield env


def why_stepped(env: Any) -> str | None:
    """Why the environment cannot be sampled from its table P, if so."""
    try:
        return toy_text.why_no_model(env)
    except InputError as error:  # Whatever it calls P, `step` is what counts.
        return str(error)


def walk(
    env: Any,
    n: int,
    states: Labels | None,
    actions: Labels,
    choose: Choice,
    max_steps: int | None,
    rng: np.random.Generator,
) -> tuple[NDArray[Any], Labels]:
    """The steps by index, and the states. If none are given, they are numbered as they are met."""
    index = {label: position for position, label in enumerate(states or ())}
    observation_space, action_space = env.observation_space, env.action_space

    def locate(observation: Any) -> int:
        label: Hashable = labels.plain(observation)
        if label not in index and (states is not None or observation not in observation_space):
            raise InputError(f"{toy_text.name_of(env)} gave {label!r}, outside its own space")
        return index.setdefault(label, len(index))

    starts, steps = _starts(env, rng), np.empty(n, _STEP)
    state, step = locate(next(starts)), 0
    for row in range(n):
        action = choose(step, state)
        observation, reward, ended, cut, _ = env.step(spaces.element(action_space, actions[action]))
        reached, step = locate(observation), step + 1
        cut = bool(cut) or step == max_steps
        steps[row] = state, action, reached, float(reward), bool(ended), cut
        state = reached
        if ended or cut:
            state, step = locate(next(starts)), 0
        if (row + 1) % _REPORT_EVERY == 0:
            logging.getLogger("drqi").info(f"stepped {row + 1:,} of {n:,} times")
    return steps, states or tuple(index)


def _starts(env: Any, rng: np.random.Generator) -> Iterator[Any]:
    """Only the first reset gets a seed, as Gymnasium asks, unless the others would lose it."""
    seeds = np.random.default_rng(rng.integers(_SEEDS))
    first, other, of_actions, of_observations = seeds.integers(_SEEDS, size=4).tolist()

    def begin() -> Any:
        _seed_globals(other)
        env.action_space.seed(of_actions)
        env.observation_space.seed(of_observations)
        return env.reset(seed=first)[0]

    def draws_after_two_resets() -> tuple[float, float]:
        begin()
        env.reset()
        return random.random(), np.random.random()

    # As after numpy.random.seed(None).
    forgets = draws_after_two_resets() != draws_after_two_resets()
    yield begin()
    while True:
        yield (env.reset(seed=int(seeds.integers(_SEEDS))) if forgets else env.reset())[0]


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
