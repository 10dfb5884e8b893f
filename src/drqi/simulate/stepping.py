"""Logs from an environment that has no usable model, by calling `reset` and `step`."""

import logging
from typing import Any

import numpy as np

from drqi.core import labels, limits, spaces, toy_text
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.core.log import Log
from drqi.simulate import behaviour
from drqi.simulate.draws import Lottery, uniforms

_REPORT_EVERY = 200_000


def step_through(
    env: Any, n: int, policy: Any, max_steps: int | None, rng: np.random.Generator
) -> Log:
    """The log by index, then with the environment's own observations and actions as labels."""
    states = spaces.members(env.observation_space, f"the observations of {toy_text.name_of(env)}")
    actions = spaces.members(env.action_space, f"the actions of {toy_text.name_of(env)}")
    limits.check_count(len(states) * len(actions), limits.MAX_PAIRS, "state-action pairs")
    if policy is None:
        policy = np.full((len(states), len(actions)), 1 / len(actions))
    weights = behaviour.by_step(policy, states, actions, max_steps)
    rows = _rows(env, n, weights, states, actions, max_steps, rng)
    at, taken, rewards, reached, terminated, truncated, episodes = map(
        np.array, zip(*rows, strict=True)
    )
    truncated[-1] = True
    log = Log(
        at,
        taken,
        rewards,
        reached,
        terminated=terminated,
        truncated=truncated & ~terminated,
        episodes=episodes,
        state_space=len(states),
        action_space=len(actions),
        autoreset=False,
    )
    log.state_space, log.action_space = states, actions
    return log


def _rows(
    env: Any,
    n: int,
    weights: Any,
    states: Labels,
    actions: Labels,
    max_steps: int | None,
    rng: np.random.Generator,
) -> list[tuple[int, int, float, int, bool, bool, int]]:
    index = {label: position for position, label in enumerate(states)}

    def locate(observation: Any) -> int:
        if (label := labels.plain(observation)) not in index:
            raise InputError(f"{toy_text.name_of(env)} gave {label!r}, outside its own space")
        return index[label]

    choices, has_action = Lottery.dense(weights), weights.any(axis=-1).ravel()
    state = locate(env.reset(seed=int(rng.integers(2**63)))[0])
    rows, step, episode, action_space = [], 0, 0, env.action_space
    for done, uniform in zip(range(1, n + 1), uniforms(rng), strict=False):
        row = step % len(weights) * len(states) + state
        if not has_action[row]:
            raise InputError(f"the policy gives no action for state {states[state]!r}")
        action = choices.draw(row, uniform) % len(actions)
        observation, reward, ended, cut, _ = env.step(spaces.element(action_space, actions[action]))
        reached, step = locate(observation), step + 1
        cut = bool(cut) or step == max_steps
        rows.append((state, action, float(reward), reached, bool(ended), cut, episode))
        state = reached
        if ended or cut:
            state, step, episode = locate(env.reset()[0]), 0, episode + 1
        if done % _REPORT_EVERY == 0:
            logging.getLogger("drqi").info(f"stepped {done:,} of {n:,} times")
    return rows
