"""A learner: how often its bound exceeds its policy's true value, and what its policy loses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from math import ceil
from numbers import Real
from random import Random
from typing import Any, ClassVar

import numpy as np

from drqi.core import arrays
from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.testing import outcomes
from drqi.testing.exact import planning
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Case
from drqi.testing.inputs import scenarios
from drqi.testing.inputs.scenarios import CHANGES, PLENTY, Scenario
from drqi.testing.levels.level import Call, Level
from drqi.testing.levels.operators import read_policy
from drqi.testing.levels.rates import judge_rate
from drqi.testing.options import LearnerOptions
from drqi.testing.outcomes import Outcome
from drqi.testing.runners.programs import plain

_SLACK = Fraction(1, 10**9)


class LearnerLevel(Level[Scenario]):
    name = "learner"
    accepts = LearnerOptions
    has_ball = False
    is_statistical = True
    answers: ClassVar = {"value": ("policy", "lower_bound")}

    def checks(self) -> list[str]:
        return [
            *(group for group in scenarios.DESIGNED if self.inputs(group, 1, 0)),
            "random",
            *CHANGES,
        ]

    def inputs(self, check: str, amount: float, seed: int) -> list[Scenario]:
        worlds, source, options = (
            scenarios.DESIGNED.get(check),
            Random(f"{check} {seed}"),
            self.options,
        )
        if worlds is None:
            count = ceil(amount * (1 if check in CHANGES else 4))
            worlds = [scenarios.drawn(source, options.few_states(4)) for _ in range(count)]
        if check in CHANGES:
            worlds = [CHANGES[check](world) for world in worlds]
        if check == "clear_choices":  # Without these, a learner that has no bound goes unjudged.
            worlds = [scenarios.padded(world, options.min_states) for world in worlds]
        return [
            world._replace(gamma=min(world.gamma, options.max_gamma), seed=seed)
            for world in worlds
            if options.min_states <= len(world.rewards) <= options.max_states
        ]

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
        best, is_plentiful = planning.value_bounds(model)[0][0], given.counts.min() >= PLENTY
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
                f"uninformative: with {PLENTY:,} rows for each pair, its policy still loses "
                f"{max(plentiful):.2g} of the range"
            )
        if any(bounds):
            share = sum(bounds) / max(sum(measured("value")), 1e-300)
            notes.append(f"its bounds are {share:.0%} of its policies' true values on average")
        elif bounds:
            notes.append("uninformative: its bound is never above 0, which holds for any policy")
        elif losses:
            notes.append(
                f"it states no bound, so only its loss at {PLENTY:,} rows a pair is judged"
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
