"""A learner: how often its bound exceeds its policy's true value, and what its policy loses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from math import ceil
from numbers import Real
from random import Random
from typing import Any, ClassVar, NamedTuple

import numpy as np

from drqi.core import arrays
from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.testing import outcomes
from drqi.testing.exact import planning
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Case
from drqi.testing.inputs import draws
from drqi.testing.levels.level import Call, Level
from drqi.testing.levels.operators import read_policy
from drqi.testing.levels.rates import judge_rate
from drqi.testing.options import LearnerOptions
from drqi.testing.outcomes import Outcome
from drqi.testing.runners.programs import plain

_PLENTY = 2000  # With so many rows for every pair, a learner must find a good policy.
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


def _investment(better: int) -> Scenario:
    """The better action pays less at first."""
    world = _gamble([0.9 if action == better else 0.1 for action in range(2)], _PLENTY)
    world.rewards[0, 1 - better] = 0.3
    return world._replace(counts=np.full(world.counts.shape, _PLENTY), gamma=0.8)


_DESIGNED = {
    "few_rows": [_bandit([0.5], [1]), _gamble([0.5], 2)],
    "many_rows": [_bandit([0.5, 0.4], [1000, 1000]), _gamble([0.5, 0.3], 1000)],
    "many_actions": [_bandit([0.5] * 50, [30] * 50), _gamble([0.5] * 20, 20)],
    "rare_outcomes": [_leak(0.02, 20), _bandit([0.95], [10])],
    "unseen_actions": [_bandit([0.0, 0.3, 0.0], [0, 50, 0])],
    "clear_choices": [_bandit([0.1, 0.9, 0.2], [_PLENTY] * 3), _investment(0), _investment(1)],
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
    accepts = LearnerOptions
    has_ball = False
    is_statistical = True
    answers: ClassVar = {"value": ("policy", "lower_bound")}

    def checks(self) -> list[str]:
        groups = [group for group, worlds in _DESIGNED.items() if any(map(self._admits, worlds))]
        return [*groups, "random", *_CHANGES]

    def _admits(self, world: Scenario) -> bool:
        return self.options.min_states <= len(world.rewards) <= self.options.max_states

    def inputs(self, check: str, amount: float, seed: int) -> Iterator[Scenario]:
        worlds, source = _DESIGNED.get(check), Random(f"{check} {seed}")
        if worlds is None:
            worlds = [
                self._drawn(source) for _ in range(ceil(amount * (1 if check in _CHANGES else 4)))
            ]
        if check in _CHANGES:
            worlds = [_CHANGES[check](world) for world in worlds]
        for world in filter(self._admits, worlds):
            yield world._replace(gamma=min(world.gamma, self.options.max_gamma), seed=seed)

    def _drawn(self, source: Random) -> Scenario:
        shape = source.randint(*self.options.few_states(4)), source.randint(1, 3)
        rows, rewards, gamma = draws.model(source, *shape)
        counts = np.full(shape, source.choice([10, 3, 100]))
        return Scenario(rows.reshape(*shape, -1), (0.5 + rewards / 6).round(2), counts, gamma)

    def settle(self, answer: Any, arguments: Mapping[str, Any]) -> Any:
        """A result object becomes a pair, and a function of the state a mapping."""
        n_states = len(arguments["log"].state_space)

        def listed(policy: Any) -> Any:
            is_function = callable(policy) and not isinstance(policy, Mapping)
            return {state: policy(state) for state in range(n_states)} if is_function else policy

        if hasattr(answer, "lower_bound"):
            answer = getattr(answer, "policy", None), answer.lower_bound
        return (listed(answer[0]), answer[1]) if _is_pair(answer, n_states) else listed(answer)

    def judge(self, given: Scenario, call: Call) -> Outcome:
        random, (n_states, n_actions) = np.random.default_rng(given.seed), given.rewards.shape
        rows = given.transitions.reshape(-1, n_states)
        model = Case(EXACT_BALLS["tv"], rows, np.zeros(n_states), np.zeros(len(rows)), nominal=True)
        model, scale = model.but(rewards=given.rewards, gamma=given.gamma), 1 / (1 - given.gamma)
        best, is_plentiful = planning.value_bounds(model)[0][0], given.counts.min() >= _PLENTY
        losses: list[float] = []
        claims: list[tuple[float, float]] = []  # Each bound, with the value that it bounds.

        def goes_wrong() -> bool:
            log = self._log(given, random)
            answer = call({"log": log, "gamma": given.gamma, "delta": given.delta})
            has_bound = _is_pair(answer, n_states)
            policy, bound = answer if has_bound else (answer, None)
            worth = planning.value_bounds(model, read_policy(policy, n_states, n_actions))[0][1]
            losses.append(max(float(best - worth), 0) / scale)
            if not has_bound:
                return is_plentiful and losses[-1] > self.options.max_loss
            is_empty = bound is None or (isinstance(bound, float) and bound == -np.inf)
            claim = 0.0 if is_empty else outcomes.numbers(bound, "the bound", ()).item()
            claims.append((max(claim, 0), float(worth)))
            return Fraction(claim) > worth + _SLACK

        def described() -> tuple[outcomes.Kind, str]:
            if claims:
                return "unsafe", "the lower bound exceeded the policy's true value"
            return "suboptimal", f"the policy lost over {self.options.max_loss:g} of the range"

        outcome = judge_rate(goes_wrong, given.delta, 30, described)
        measures = {"plentiful loss" if is_plentiful else "loss": float(np.mean(losses))}
        if claims:
            measures["bound"], measures["value"] = (np.mean(claims, axis=0) / scale).tolist()
        return replace(outcome, measures=measures)

    def notes(self, outcomes: Sequence[Outcome]) -> list[str]:
        def measured(name: str) -> list[float]:
            return [outcome.measures[name] for outcome in outcomes if name in outcome.measures]

        notes, plentiful, bounds = [], measured("plentiful loss"), measured("bound")
        if losses := measured("loss") + plentiful:
            notes.append(
                f"its policies lose {np.mean(losses):.2g} of the range of values on average"
            )
        if bounds and max(plentiful, default=0) > self.options.max_loss:
            notes.append(
                f"uninformative: with {_PLENTY:,} rows for each pair, its policy still loses "
                f"{max(plentiful):.2g} of the range"
            )
        if any(bounds):
            share = sum(bounds) / max(sum(measured("value")), 1e-300)
            notes.append(f"its bounds are {share:.0%} of its policies' true values on average")
        elif bounds:
            notes.append("uninformative: its bound is never above 0, which holds for any policy")
        elif losses:
            notes.append(
                f"it states no bound, so only its loss at {_PLENTY:,} rows a pair is judged"
            )
        return notes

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

    def complexity(self, given: Scenario) -> tuple[float, ...]:
        return given.transitions.size, given.counts.sum()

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


def _is_pair(answer: Any, n_states: int) -> bool:
    """Is it (policy, bound), and not a policy for two states?"""

    def is_number(part: Any) -> bool:
        return part is None or isinstance(part, Real) or getattr(part, "shape", None) == ()

    if not isinstance(answer, tuple | list) or len(answer) != 2:
        return False
    return n_states != 2 or (is_number(answer[1]) and not is_number(answer[0]))
