"""A learner that claims a lower bound: how often the bound exceeds its policy's true value."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from math import ceil
from typing import Any, ClassVar, NamedTuple

import numpy as np
from hypothesis import strategies as st

from drqi.core import arrays
from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.testing import findings, strategies
from drqi.testing.exact import planning
from drqi.testing.exact.case import Case
from drqi.testing.findings import Outcome, judge_rate
from drqi.testing.levels.level import Call, Level, Trial, examples
from drqi.testing.levels.operators import read_policy
from drqi.testing.runners import plain

_SLACK = Fraction(1, 10**9)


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


_DESIGNED = {
    "few_rows": [_bandit([0.5], [1]), _gamble([0.5], 2)],
    "many_rows": [_bandit([0.5, 0.4], [1000, 1000]), _gamble([0.5, 0.3], 1000)],
    "many_actions": [_bandit([0.5] * 50, [30] * 50), _gamble([0.5] * 20, 20)],
    "rare_outcomes": [_leak(0.02, 20), _bandit([0.95], [10])],
    "unseen_actions": [_bandit([0.0, 0.3, 0.0], [0, 50, 0])],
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
_CHANGES: dict[str, Callable[[Scenario], Scenario]] = {
    "permutation": _reversed,
    "monotonicity": lambda world: world._replace(delta=world.delta / 10),
    "shift": lambda world: world._replace(rewards=0.9 + world.rewards / 10),
    "scale": lambda world: world._replace(rewards=world.rewards / 10),
}


class LearnerLevel(Level[Scenario]):
    name = "learner"
    accepts = ("random_rewards", "min_states", "max_states", "max_gamma")
    answers: ClassVar = {"value": ("policy", "lower_bound")}

    def checks(self) -> list[str]:
        groups = [group for group, worlds in _DESIGNED.items() if any(map(self._admits, worlds))]
        return [*groups, "random", *_CHANGES]

    def _admits(self, world: Scenario) -> bool:
        return self.options.min_states <= len(world.rewards) <= self.options.max_states

    def trials(self, check: str, amount: float, seed: int) -> Iterator[Trial[Scenario]]:
        worlds = _DESIGNED.get(check)
        if worlds is None:
            models = strategies.mdps(*self.options.few_states(4))
            drawn = st.builds(_world, models, st.sampled_from([10, 3, 100]))
            worlds = examples(drawn, ceil(4 * amount) + 1, seed)[1:]
        if check in _CHANGES:
            worlds = [_CHANGES[check](world) for world in worlds[-ceil(amount) :]]
        for world in filter(self._admits, worlds):
            gamma = min(world.gamma, self.options.max_gamma)
            yield Trial((world._replace(gamma=gamma, seed=seed),))

    def judge(self, given: Scenario, call: Call) -> Outcome:
        random, (n_states, n_actions) = np.random.default_rng(given.seed), given.rewards.shape
        rows = given.transitions.reshape(-1, n_states)
        model = Case("tv", rows, np.zeros(n_states), np.zeros(len(rows)), nominal=True)
        model = model.but(rewards=given.rewards, gamma=given.gamma)

        def overstates() -> bool:
            answer = call(
                {"log": self._log(given, random), "gamma": given.gamma, "delta": given.delta}
            )
            if hasattr(answer, "lower_bound"):
                answer = getattr(answer, "policy", None), answer.lower_bound
            policy, bound = findings.pair(answer, self.keys)
            worth = planning.fixed_point_bounds(model, read_policy(policy, n_states, n_actions))
            if isinstance(bound, float) and bound == -np.inf:
                return False
            return Fraction(findings.numbers(bound, "the bound", ()).item()) > worth[0][1] + _SLACK

        event = "the lower bound exceeded the policy's true value"
        return judge_rate(overstates, given.delta, 30, event)

    def _log(self, world: Scenario, random: np.random.Generator) -> Log:
        n_states, n_actions = world.rewards.shape
        pairs = random.permutation(np.repeat(np.arange(world.counts.size), world.counts.ravel()))
        ends = np.cumsum(world.transitions.reshape(-1, n_states), axis=1)[pairs]
        arrivals = (ends <= random.random((len(pairs), 1)) * ends[:, -1:]).sum(axis=1)
        rewards = world.rewards.ravel()[pairs]
        if self.options.random_rewards:
            rewards = (random.random(len(pairs)) < rewards).astype(np.float64)
        states, actions = np.divmod(pairs, n_actions)
        return Log(states, actions, rewards, arrivals, state_space=n_states, action_space=n_actions)

    def simpler(self, given: Scenario) -> Iterator[Scenario]:
        n_actions = given.rewards.shape[1]
        for kept in sorted({1, n_actions // 2, n_actions - 1} - {0, n_actions}):
            if given.counts[:, :kept].any():
                parts = given.transitions[:, :kept], given.rewards[:, :kept], given.counts[:, :kept]
                yield Scenario(*parts, given.gamma, given.delta, given.seed)
        for most in sorted({1, int(given.counts.max()) // 2} - {0, given.counts.max()}):
            yield given._replace(counts=np.minimum(given.counts, most))

    def written(self, given: Scenario) -> dict[str, Any]:
        return {name: plain(value) for name, value in given._asdict().items()}

    def read(self, data: Mapping[str, Any]) -> Scenario:
        model = MDP(data["transitions"], data["rewards"], data["gamma"])
        counts = arrays.floats(data["counts"], "counts").reshape(model.rewards.shape)
        delta, seed = float(data["delta"]), arrays.whole_number(data.get("seed", 0), "seed", 0)
        if model.gamma == 1 or not 0 < delta < 1 or counts.min() < 0 or counts.max() < 1:
            raise InputError("a world needs gamma < 1, 0 < delta < 1 and some positive counts")
        if model.rewards.min() < 0 or model.rewards.max() > 1:
            raise InputError("a world's rewards must lie in [0, 1]")
        transitions = arrays.floats(data["transitions"], "transitions").reshape(*counts.shape, -1)
        return Scenario(
            transitions, model.rewards, counts.astype(np.int64), model.gamma, delta, seed
        )


def _world(model: MDP, count: int) -> Scenario:
    shape = model.rewards.shape
    transitions = model.transitions.toarray().reshape(*shape, -1)
    rewards = np.clip(0.5 + model.rewards / 6, 0, 1).round(2).astype(np.float64)
    return Scenario(transitions, rewards, np.full(shape, count), model.gamma)
