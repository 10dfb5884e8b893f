"""Inputs for a learner: models, and how many rows of a log each pair gets."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.testing.inputs import draws

PLENTY = 2000  # With so many rows for every pair, a learner must find a good policy.


class Scenario(NamedTuple):
    """A model that starts in state 0, and how many rows of a log each pair gets."""

    transitions: Floats
    rewards: Floats
    counts: Ints
    gamma: float = 0.9
    delta: float = 0.1
    seed: int = 0


def _bandit(means: list[float], counts: list[int]) -> Scenario:
    return Scenario(np.ones((1, len(means), 1)), np.array([means]), np.array([counts]))


def _gamble(chances: list[float], count: int) -> Scenario:
    """Each action leads for good to a state that pays 1, or else to one that pays 0."""
    transitions, rewards = np.zeros((3, len(chances), 3)), np.zeros((3, len(chances)))
    transitions[0, :, 1], transitions[0, :, 2] = chances, 1 - np.array(chances)
    transitions[1, :, 1] = transitions[2, :, 2] = rewards[1] = 1
    counts = np.full(rewards.shape, count)
    counts[1:] = 0
    counts[1:, 0] = 400
    return Scenario(transitions, rewards, counts)


def _leak(chance: float, count: int) -> Scenario:
    """A state that pays 1 until, rarely, it is left for good."""
    transitions = np.array([[[1 - chance, chance]], [[0, 1]]])
    return Scenario(transitions, np.array([[1.0], [0.0]]), np.full((2, 1), count), 0.99)


def _ring(size: int, count: int) -> Scenario:
    transitions = (np.eye(size) + np.roll(np.eye(size), 1, axis=1))[:, None] / 2
    return Scenario(transitions, (np.arange(size)[:, None] % 3) / 2, np.full((size, 1), count), 0.5)


def _investment(better: int) -> Scenario:
    """The better action pays less at first."""
    world = _gamble([0.9 if action == better else 0.1 for action in range(2)], PLENTY)
    world.rewards[0, 1 - better] = 0.3
    return world._replace(counts=np.full(world.counts.shape, PLENTY), gamma=0.8)


DESIGNED = {
    "few_rows": [_bandit([0.5], [1]), _gamble([0.5], 2)],
    "many_rows": [_bandit([0.5, 0.4], [1000, 1000]), _gamble([0.5, 0.3], 1000)],
    "many_actions": [_bandit([0.5] * 50, [30] * 50), _gamble([0.5] * 20, 20)],
    "rare_outcomes": [_leak(0.02, 20), _bandit([0.95], [10])],
    "unseen_actions": [_bandit([0.0, 0.3, 0.0], [0, 50, 0])],
    "clear_choices": [_bandit([0.1, 0.9, 0.2], [PLENTY] * 3), _investment(0), _investment(1)],
    "long_rows": [_ring(100, 4)],
}


def _reversed(world: Scenario) -> Scenario:
    states = [0, *range(len(world.rewards) - 1, 0, -1)]
    return world._replace(
        transitions=world.transitions[states][:, ::-1][:, :, states],
        rewards=world.rewards[states, ::-1],
        counts=world.counts[states, ::-1],
    )


# The bound must survive each change, as it is promised for every model and delta.
CHANGES: dict[str, Callable[[Scenario], Scenario]] = {
    "permutation": _reversed,
    "monotonicity": lambda world: world._replace(delta=world.delta / 10),
    "shift": lambda world: world._replace(rewards=0.9 + world.rewards / 10),
    "scale": lambda world: world._replace(rewards=world.rewards / 10),
}


def padded(world: Scenario, n_states: int) -> Scenario:
    """The world with further states that nothing leads to, if it has fewer."""
    extra = max(n_states - len(world.rewards), 0)
    transitions = np.pad(world.transitions, ((0, extra), (0, 0), (0, extra)))
    transitions[len(world.rewards) :, :, -1] = 1
    rewards = np.pad(world.rewards, ((0, extra), (0, 0)))
    counts = np.pad(world.counts, ((0, extra), (0, 0)), mode="edge")
    return world._replace(transitions=transitions, rewards=rewards, counts=counts)


def drawn(source: Random, sizes: tuple[int, int]) -> Scenario:
    shape = source.randint(*sizes), source.randint(1, 3)
    rows, rewards, gamma = draws.model(source, *shape)
    counts = np.full(shape, source.choice([10, 3, 100]))
    return Scenario(
        rows.reshape(*shape, -1), (0.5 + rewards / 6).clip(0, 1).round(2), counts, gamma
    )
