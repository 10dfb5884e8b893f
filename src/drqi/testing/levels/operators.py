"""A robust Bellman operator, and a solver for its fixed point."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import Any, ClassVar

import numpy as np

from drqi.core import arrays, policy as policies
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing import designed, findings
from drqi.testing.diagnosis import Explains
from drqi.testing.exact import planning
from drqi.testing.exact.case import Case, scale_of
from drqi.testing.exact.enclosure import estimate
from drqi.testing.findings import Fault, Outcome
from drqi.testing.levels.enclosed import DOMAIN, Enclosed, random_cases
from drqi.testing.levels.level import Call
from drqi.testing.mistakes import mistakes_of

Step = Callable[[Case], Floats]


def _inner(model: Case, answer: Callable[[Case], float] = estimate) -> Floats:
    return np.reshape([answer(row) for row in model.rows()], model.pay.shape)


def _step(model: Case, answer: Callable[[Case], float] = estimate) -> Floats:
    return model.pay + model.gamma * _inner(model, answer)


def _in_place(model: Case) -> Floats:
    values = model.v.copy()
    for state, pairs in enumerate(np.arange(model.n_rows).reshape(model.pay.shape)):
        own = model.take(pairs).but(v=values.copy(), rewards=model.pay[[state]], gamma=model.gamma)
        values[state] = _step(own).max()
    return values[:, None]


# Each gives action values; a single column stands for a state's value.
_STEP_MISTAKES: dict[str, Step] = {
    "the discount is missing": lambda m: m.pay + _inner(m),
    "the reward is discounted too": lambda m: m.gamma * (m.pay + _inner(m)),
    "the discount is applied twice": lambda m: m.pay + m.gamma**2 * _inner(m),
    "takes the worst action, not the best": lambda m: _step(m).min(axis=1, keepdims=True),
    "averages over the actions": lambda m: _step(m).mean(axis=1, keepdims=True),
    "updates the values in place, so later states see new ones": _in_place,
}


class BellmanLevel(Enclosed):
    name = "bellman"
    accepts: ClassVar[tuple[str, ...]] = ("max_gamma", *DOMAIN)
    answers: ClassVar[Mapping[str, tuple[str, ...]]] = {"value": ("value",)}
    groups = designed.MODELS
    n_random = 40
    n_per_law = 4

    def designed(self, group: str) -> Iterator[Case]:
        for index, (p, rewards, gamma, radius) in enumerate(self.groups[group]):
            v = 3 * rewards[:, -1]
            if group != "constant":
                v += np.arange(len(v)) % 3
            case = designed.case_of(self.ball, p, v, radius, index if self.options.metric else None)
            yield case.but(rewards=rewards, gamma=float(gamma))

    def random(self, count: int, seed: int) -> list[Case]:
        sizes = self.options.few_states(4)
        return random_cases(self.ball, bool(self.options.metric), True, sizes, count, seed)

    def arguments(self, case: Case) -> dict[str, Any]:
        shape = (*case.pay.shape, case.n_states)
        model = {"transitions": self.typed(case.p, shape), "rewards": self.typed(case.pay)}
        values = {} if self.is_solved else {"v": self.typed(case.v)}
        return {**model, "gamma": case.gamma, **values, **self.ball_arguments(case, shape)}

    def read(self, data: Mapping[str, Any]) -> Case:
        rewards = self.typed(arrays.floats(data["rewards"], "rewards")).astype(np.float64)
        v = np.zeros(len(rewards)) if self.is_solved else data["v"]
        case, gamma = self.read_rows(data, "transitions", v), arrays.discount(data["gamma"])
        if rewards.ndim != 2 or case.p.shape != (rewards.size, len(rewards)) or gamma == 1:
            raise InputError("a model needs transitions (S, A, S), rewards (S, A) and gamma < 1")
        return case.but(rewards=rewards, gamma=gamma)

    def allowance(self, case: Case) -> float:
        of_rewards = self.options.rounding(0) * float(np.abs(case.pay).max())
        return self.options.allowance(case.v, case.n_states) + of_rewards

    def judge(self, given: Case, call: Call) -> Outcome:
        answer = call(self.arguments(given))
        got = findings.numbers(answer, "the result", given.pay.shape, given.v.shape)
        if got.ndim == 1:
            name, truth = "V", planning.state_bounds(given)
        else:
            name, truth = "Q", [pair for state in planning.action_bounds(given) for pair in state]
        allowance, scale = self.allowance(given), scale_of(given.v)
        return findings.compare(got, truth, allowance, scale, name, given.maximise)

    def mistakes(self) -> dict[str, Explains]:
        steps: dict[str, Step] = {
            m.text: partial(_step, answer=m.answer) for m in mistakes_of(self.ball).values()
        }
        return {text: partial(self._explains, s) for text, s in (steps | _STEP_MISTAKES).items()}

    def _explains(self, step: Step, case: Case, outcome: Outcome) -> bool:
        got, allowance = outcome.got, self.allowance(case)
        assert got is not None
        if self.is_solved:  # The answer is a fixed point of the mistaken step.
            case, allowance = case.but(v=got), allowance * (1 - case.gamma)
        predicted = step(case).max(axis=1) if got.ndim == 1 else step(case)
        return bool(np.abs(predicted - got).max() <= allowance)


class SolverLevel(BellmanLevel):
    name = "solver"
    accepts = ("returns", *BellmanLevel.accepts)
    answers: ClassVar = {"value": ("value",), "policy": ("policy",), "both": ("value", "policy")}
    time_limit = 60.0
    n_random = 20
    n_per_law = 2
    is_solved = True

    def admit(self, case: Case) -> Case | None:
        # A solver is given no values. The best rewards stand in for them in a diagnosis.
        admitted = self.options.admit(case)
        return admitted and admitted.but(v=admitted.pay.max(axis=1))

    def allowance(self, case: Case) -> float:
        horizon = 1 / (1 - case.gamma)
        drift = self.options.rounding(case.n_states) * float(np.abs(case.pay).max()) * horizon**2
        return self.options.share * scale_of(case.pay) * horizon + drift + self.options.atol

    def judge(self, given: Case, call: Call) -> Outcome:
        answer = call(self.arguments(given))
        if self.options.returns == "policy":
            return self._judge_policy(given, answer)
        values, policy = findings.pair(answer, self.keys) if len(self.keys) > 1 else (answer, None)
        got = findings.numbers(values, "V", given.v.shape)
        truth = planning.fixed_point_bounds(given)
        scale = scale_of(given.pay) / (1 - given.gamma)
        outcome = findings.compare(got, truth, self.allowance(given), scale, "V", given.maximise)
        if outcome.fault or self.options.returns == "value":
            return outcome
        second = self._judge_policy(given, policy)
        if second.fault:
            second.fault.cause = "the values are right, but the policy is not greedy for them"
        return second if second.fault or not second.is_decided else outcome

    def _judge_policy(self, case: Case, answer: Any) -> Outcome:
        """A policy is judged by its own robust value, so every optimal one passes."""
        best = planning.fixed_point_bounds(case)
        worth = planning.fixed_point_bounds(case, read_policy(answer, *case.pay.shape))
        got, margin = np.array([float(high) for _, high in worth]), Fraction(self.allowance(case))
        losses = [optimum[0] - own[1] for optimum, own in zip(best, worth, strict=True)]
        state = losses.index(max(losses))
        if losses[state] > margin:
            detail = (
                f"the policy's robust value in state {state} is {float(losses[state]):.3g} short"
            )
            return Outcome(Fault("suboptimal", detail, best[state], float(got[state])), got=got)
        doubt = max(optimum[1] - own[0] for optimum, own in zip(best, worth, strict=True))
        return Outcome(None, doubt <= margin, got)


def read_policy(answer: Any, n_states: int, n_actions: int) -> planning.Policy:
    """Action indices, probabilities or a mapping by state, as probabilities."""
    if not isinstance(answer, Mapping):
        answer = findings.numbers(answer, "the policy", (n_states, n_actions), (n_states,))
    try:
        weights = policies.probabilities(answer, range(n_states), range(n_actions), None)
    except InputError as error:
        raise Fault("malformed", str(error)) from error
    has_action = weights.any(axis=1)
    if not has_action.all():
        raise Fault("malformed", f"the policy has no action for state {has_action.argmin()}")
    return tuple(map(tuple, weights.tolist()))
