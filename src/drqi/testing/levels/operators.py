"""A robust Bellman operator, and a solver for its fixed point or over a horizon."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from numbers import Real
from random import Random
from typing import Any, ClassVar

import numpy as np

from drqi.core import arrays, policy as policies
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing import outcomes
from drqi.testing.diagnosis.models import ModelExplainer
from drqi.testing.diagnosis.rectangular import SharedExplainer
from drqi.testing.exact import planning
from drqi.testing.exact.balls import SHAREABLE
from drqi.testing.exact.case import Case, scale_of
from drqi.testing.inputs import designed, domain, draws
from drqi.testing.levels.enclosed import Enclosed
from drqi.testing.levels.level import Call
from drqi.testing.options import REWARD_AXES, BellmanOptions, SolverOptions
from drqi.testing.outcomes import Fault, Outcome

_HORIZONS = (3, 2, 1, 5, 4)
_LONG_HORIZON = 40


class BellmanLevel(Enclosed):
    name = "bellman"
    accepts: ClassVar[type] = BellmanOptions
    groups = designed.MODELS
    n_random = 40
    n_per_property = 3

    def __init__(self, ball: object, given: Mapping[str, Any]) -> None:
        super().__init__(ball, given)
        options = self.options
        if options.min_gamma > domain.LARGEST_GAMMA and not (options.horizon or options.terminal):
            raise InputError("a gamma so near 1 needs horizon=True or terminal=True")
        if options.radii != "shared" and self.ball.geometry.has_box:
            raise InputError(f"the {self.ball.name} ball has bounds for each pair, and no radius")
        self._axes, self._is_shared = REWARD_AXES[options.rewards], options.rectangular == "s"
        if self._is_shared:
            self._check_sharing()

    def _check_sharing(self) -> None:
        options = self.options
        if self.ball.name not in SHAREABLE:
            known = ", ".join(SHAREABLE)
            raise InputError(f"rectangular='s' applies to the balls {known}, not {self.ball.name}")
        if options.radii != "shared" or options.sense != "min":
            raise InputError("rectangular='s' takes neither radii='per-pair' nor sense='max'")
        if options.min_gamma > domain.LARGEST_GAMMA and not options.horizon:
            raise InputError("with rectangular='s', a gamma so near 1 needs horizon=True")

    def designed(self, group: str) -> Iterator[Case]:
        source = Random(group)
        for index, (p, rewards, gamma, radius) in enumerate(self.groups[group]):
            v = rewards[:, -1] / 2
            if group != "constant":
                v += np.arange(len(v)) % 3
            case = designed.case_of(self.ball, p, v, radius, index if self.options.metric else None)
            case = self._shaped(case.but(rewards=rewards, gamma=float(gamma)), source)
            is_long = self.options.horizon and group == "discounts"
            yield case.but(horizon=_LONG_HORIZON) if is_long else case

    def drawn(self, source: Random, is_ordinary: bool) -> Case:
        sizes = self.options.few_states(4)
        n_states = self.ordinary_size(source, 4) if is_ordinary else source.randint(*sizes)
        n_actions = source.choice([2, 2, 3, 3, 5]) if self._is_shared else source.randint(1, 3)
        p, rewards, gamma = draws.model(source, n_states, n_actions, is_ordinary)
        if self._is_shared and source.random() < 0.7:
            # Sharing matters only where several actions are nearly the best.
            rewards = (rewards[:, :1] + np.round((rewards - rewards[:, :1]) / 20, 2)).round(12)
        v = draws.row(source, n_states, is_ordinary)[1]
        radii = np.full(len(p), draws.radius(source, is_ordinary))
        if self._is_shared and source.random() < 0.3:
            radii = (radii * n_actions).round(12)
        case = draws.around(source, self.ball, p, v, radii, bool(self.options.metric))
        return self._shaped(case.but(rewards=rewards, gamma=gamma), source)

    def _shaped(self, case: Case, source: Random) -> Case:
        """The model with what the options add: rewards by next state, radii, and an end."""
        options = self.options
        if 2 in self._axes:
            steps = draws.generator(source).integers(0, 5, (*case.pairs, case.n_states))
            case = case.but(rewards=case.pay[..., None] + np.ptp(case.pay).round(1) * steps / 4)
        if options.radii == "per-pair":
            factors = draws.generator(source).choice([0.5, 0.75, 1, 1.5], case.n_rows)
            case = case.but(radius=case.radius * factors)
        if options.horizon:
            case = case.but(horizon=source.choice(_HORIZONS))
        if (options.horizon or options.terminal) and source.random() < 0.4:
            case = case.but(gamma=1.0)
        return case

    def arguments(self, case: Case) -> dict[str, Any]:
        shape = (*case.pairs, case.n_states)
        own = tuple(slice(None) if axis in self._axes else 0 for axis in range(case.pay.ndim))
        model = {"transitions": self.typed(case.p, shape), "rewards": self.typed(case.pay[own])}
        values = {} if self.is_solved else {"v": self.typed(case.v)}
        steps = {} if case.horizon is None else {"horizon": case.horizon}
        return {**model, "gamma": case.gamma, **values, **self.ball_arguments(case, shape), **steps}

    def read(self, data: Mapping[str, Any]) -> Case:
        shape, rewards = np.shape(data["transitions"]), self.rounded(data["rewards"], "rewards")
        if len(shape) != 3 or shape[0] != shape[2]:
            raise InputError(f"transitions must have shape (S, A, S), not {shape}")
        if rewards.shape != (wanted := tuple(shape[axis] for axis in self._axes)):
            raise InputError(f"rewards must have shape {wanted}, not {rewards.shape}")
        full = shape if 2 in self._axes else shape[:2]
        absent = [axis for axis in range(len(full)) if axis not in self._axes]
        case = self.read_rows(
            data, "transitions", np.zeros(shape[0]) if self.is_solved else data["v"]
        )
        case = case.but(
            rewards=np.broadcast_to(np.expand_dims(rewards, absent), full),
            gamma=arrays.discount(data["gamma"]),
            shared=self._is_shared,
            horizon=arrays.whole_number(data["horizon"], "horizon")
            if self.options.horizon
            else None,
        )
        case = domain.with_terminal(case) if self.options.terminal else case
        if self.is_solved and case.horizon is None and case.shared and case.gamma == 1:
            raise InputError("with rectangular='s', gamma 1 needs a horizon")
        if self.is_solved and case.horizon is None and planning.modulus(case) >= 1:
            raise InputError("gamma 1 needs a horizon, or an end that nature cannot prevent")
        return case

    def _weighed(self, case: Case) -> Floats:
        """The numbers whose range sets the scale of one step."""
        return case.v if case.pay.ndim == 2 else np.append(case.v, case.pay + case.gamma * case.v)

    def judge(self, given: Case, call: Call) -> Outcome:
        answer = call(self.arguments(given))
        got = outcomes.numbers(answer, "the result", given.pairs, given.v.shape)
        if given.shared and got.ndim == 2:  # Nature has many best replies, but they share this.
            got = got.max(axis=1)
        if got.ndim == 1:
            name, truth = "V", planning.step_bounds(given)
        else:
            name, truth = "Q", [pair for state in planning.action_bounds(given) for pair in state]
        values, options = self._weighed(given), self.options
        size = float(np.abs(given.v).max() + np.abs(given.pay).max())
        allowance = options.tolerance(values) + options.rounding(len(given.v)) * size + options.atol
        return outcomes.compare(got, truth, allowance, scale_of(values), name, given.maximise)

    @cached_property
    def explainer(self) -> ModelExplainer:
        kind = SharedExplainer if self._is_shared else ModelExplainer
        return kind(self.options.radius_unit, self.is_solved)


class SolverLevel(BellmanLevel):
    name = "solver"
    accepts = SolverOptions
    answers: ClassVar = {"value": ("value",), "policy": ("policy",), "both": ("value", "policy")}
    time_limit = 60.0
    n_random = 24
    n_per_property = 1
    is_solved = True

    def admit(self, given: Case) -> Case | None:
        return super().admit(given.but(v=np.zeros(given.n_states)))  # A solver is given no values.

    def judge(self, given: Case, call: Call) -> Outcome:
        answer, steps = call(self.arguments(given)), planning.duration(given)
        drift = self.options.rounding(given.n_states) * float(np.abs(given.pay).max()) * steps**2
        allowance = self.options.tolerance(given.pay) * steps + drift + self.options.atol
        scale = scale_of(given.pay) * steps
        if self.options.returns == "policy":
            return _judge_policy(given, answer, allowance, scale)
        values, policy = outcomes.pair(answer, self.keys) if len(self.keys) > 1 else (answer, None)
        got = outcomes.numbers(values, "V", given.v.shape)
        truth = planning.value_bounds(given)
        outcome = outcomes.compare(got, truth, allowance, scale, "V", given.maximise)
        if outcome.fault or self.options.returns == "value":
            return outcome
        second = _judge_policy(given, policy, allowance, scale)
        if second.fault:
            lack = "does not earn" if given.shared else "is not greedy for"
            causes = (f"the values are right, but the policy {lack} them", second.fault.cause)
            second.fault.cause = "; ".join(filter(None, causes))
        return second if second.fault or not second.is_decided else outcome


def _judge_policy(case: Case, answer: Any, allowance: float, scale: float) -> Outcome:
    """A policy is judged by its own robust value, so every optimal one passes."""
    policy = read_policy(answer, *case.pairs, case.horizon)
    best, worth = planning.value_bounds(case), planning.value_bounds(case, policy)
    losses = [optimum[0] - own[1] for optimum, own in zip(best, worth, strict=True)]
    loss = max(losses)
    if loss > Fraction(allowance):
        state = losses.index(loss)
        detail = f"the policy's robust value in state {state} is {float(loss):.3g} short"
        fault = Fault("suboptimal", detail, best[state], float(worth[state][1]))
        if case.shared and (np.count_nonzero(policy, axis=-1) == 1).all():
            # Against a single action, nature has the whole radius for that pair.
            single = planning.value_bounds(case.but(shared=False))[state][1]
            if best[state][0] - single > Fraction(allowance):
                fault.cause = "the policy is deterministic, and only a random one is optimal"
        return Outcome(fault, error=float(loss) / scale)
    doubt = max(optimum[1] - own[0] for optimum, own in zip(best, worth, strict=True))
    return Outcome(None, doubt <= Fraction(allowance))


def read_policy(
    answer: Any, n_states: int, n_actions: int, horizon: int | None = None
) -> planning.Policy:
    """Action indices, probabilities or a mapping by state; with a horizon, maybe one per step."""
    answer = [answer] if isinstance(answer, Real) else answer
    try:
        weights = policies.probabilities(answer, range(n_states), range(n_actions), horizon)
    except (InputError, TypeError) as error:
        raise Fault("malformed", str(error)) from error
    weights = weights.reshape(-1, n_states, n_actions)
    has_action = weights.any(axis=2).all(axis=0)
    if not has_action.all():
        raise Fault("malformed", f"the policy has no action for state {has_action.argmin()}")
    return tuple(tuple(map(tuple, rule)) for rule in weights.tolist())
