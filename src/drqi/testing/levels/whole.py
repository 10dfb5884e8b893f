"""A whole algorithm, from a log to Q."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from math import ceil
from random import Random
from typing import Any, ClassVar

import numpy as np

from drqi.core import arrays
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing import outcomes
from drqi.testing.algorithms.linear import Linear
from drqi.testing.algorithms.stages import Algorithm
from drqi.testing.algorithms.tabular import Recipe, Tabular
from drqi.testing.exact import planning, rational
from drqi.testing.exact.rational import Bounds
from drqi.testing.inputs import runs
from drqi.testing.inputs.runs import Run
from drqi.testing.levels.level import Call, Level
from drqi.testing.options import DrqiOptions, LinearOptions
from drqi.testing.outcomes import Outcome
from drqi.testing.runners.programs import plain

MAX_ROWS = 10**7
_OWN_RULE = "the option radius takes your own rule"


def _numbers(run: Run) -> dict[str, float]:
    return {"gamma": run.gamma, "delta": run.delta, "iterations": run.iterations}


class WholeLevel(Level[Run]):
    defaults: ClassVar = {"domain": "ordinary"}  # No log is extreme, so general solvers must pass.
    time_limit = 60.0
    groups: ClassVar[Mapping[str, Any]]
    build: ClassVar[Callable[..., Run]]
    draw: ClassVar[Callable[[Random, tuple[int, int]], Run]]
    n_random: ClassVar[int]

    @cached_property
    @abstractmethod
    def explainer(self) -> Algorithm: ...

    @abstractmethod
    def known(self, run: Run) -> dict[str, Floats]:
        """The arrays that follow the log in a call."""

    @abstractmethod
    def truth(self, run: Run) -> list[Bounds]: ...

    def admit(self, given: Run) -> Run | None:
        is_sized = self.options.min_states <= given.n_states <= self.options.max_states
        if not is_sized or not given.counts.any():
            return None
        return given.but(weights=self.options.cast(given.weights))

    def designed_checks(self) -> list[str]:
        return [group for group in self.groups if self.inputs(group, 1, 0)]

    def checks(self) -> list[str]:
        return [*self.designed_checks(), "random"]

    def inputs(self, check: str, amount: float, seed: int) -> list[Run]:
        if check in self.groups:
            source = Random(check)
            found = [type(self).build(source, *design) for design in self.groups[check]]
        else:
            source, count = Random(seed), ceil(amount * self.n_random)
            sizes = np.clip((2, 6), self.options.min_states, self.options.max_states).tolist()
            found = [type(self).draw(source, sizes) for _ in range(count)]
        return list(filter(None, map(self.admit, found)))

    def judge(self, given: Run, call: Call) -> Outcome:
        truth = self.truth(given)
        scale = sum(given.gamma**sweep for sweep in range(given.iterations))
        allowance = self.options.share * scale + self.options.rounding(given.n_states) * scale**2
        known = {
            name: array.astype(self.options.dtype) for name, array in self.known(given).items()
        }
        answer = call({"log": given.log(), **known, **_numbers(given)})
        got = outcomes.numbers(answer, "Q", given.visits.shape)
        return outcomes.compare(got, truth, allowance + self.options.atol, scale, "Q", False)

    def simpler(self, given: Run) -> Iterator[Run]:
        now = runs.complexity(given)
        for run in runs.simpler(given):
            with suppress(InputError):  # A user's rule need not work for, say, a single state.
                if runs.complexity(run) < now and (admitted := self.admit(run)):
                    self.explainer.sets(admitted)
                    yield admitted

    def complexity(self, given: Run) -> tuple[float, ...]:
        return runs.complexity(given)

    def written(self, given: Run) -> dict[str, Any]:
        parts = {"counts": given.counts, **self.known(given), **_numbers(given)}
        return {name: plain(part) for name, part in parts.items()}

    def read_run(self, data: Mapping[str, Any], name: str, features: Floats | None) -> Run:
        counts, weights = arrays.floats(data["counts"], "counts"), arrays.floats(data[name], name)
        if counts.ndim != 3 or len(counts) != counts.shape[2]:
            raise InputError(f"counts must have shape (S, A, S), not {counts.shape}")
        if (counts % 1).any() or counts.min() < 0 or not 0 < counts.sum() <= MAX_ROWS:
            raise InputError(f"counts must be whole numbers that sum to between 1 and {MAX_ROWS:,}")
        gamma, delta = arrays.discount(data["gamma"]), float(data["delta"])
        if gamma == 1 or not 0 < delta < 1 or weights.min() < 0 or weights.max() > 1:
            raise InputError(f"a run needs gamma < 1, 0 < delta < 1, and {name} in [0, 1]")
        iterations = arrays.whole_number(data["iterations"], "iterations")
        run = Run(
            counts.astype(np.int64), self.options.cast(weights), gamma, delta, iterations, features
        )
        if run.rewards.shape != run.visits.shape:
            raise InputError(f"{name} must give a reward for each of the {run.visits.shape} pairs")
        return run


class DrqiLevel(WholeLevel):
    name = "drqi"
    accepts = DrqiOptions
    groups, build, draw = runs.TABULAR, runs.tabular, runs.drawn_tabular
    n_random = 25

    def __init__(self, ball: object, given: Mapping[str, Any]) -> None:
        from drqi.reference.algorithms.drqi import CONSTRAINTS

        super().__init__(ball, given)
        if self.ball.geometry.has_box or self.ball.geometry.has_weights:
            raise InputError(
                f"DRQI needs a ball with a radius and nothing else, not {self.ball.name}"
            )
        if self.ball.name not in CONSTRAINTS and self.options.radius is None:
            raise InputError(f"DRQI with {self.ball.name} needs radius=rule(counts, delta)")

    @property
    def subject(self) -> str:
        return f"DRQI with {self.ball.name}"

    @cached_property
    def explainer(self) -> Tabular:
        return Tabular(self.ball, self.options.radius)

    def known(self, run: Run) -> dict[str, Floats]:
        return {"rewards": run.weights}

    def truth(self, run: Run) -> list[Bounds]:
        model = self.explainer.model(Recipe(run))
        return [bounds for state in planning.first_action_bounds(model) for bounds in state]

    def read(self, data: Mapping[str, Any]) -> Run:
        return self.read_run(data, "rewards", None)

    def notes(self, outcomes: Sequence[Outcome]) -> list[str]:
        if self.options.radius is not None or "norm" in self.ball.options:
            return super().notes(outcomes)
        return [
            f"the paper leaves the {self.ball.name} radius open, so drqi's is used; {_OWN_RULE}"
        ]


class LinearLevel(WholeLevel):
    name = "lm_drqi"
    accepts = LinearOptions
    has_ball = False
    groups, build, draw = runs.LINEAR, runs.linear, runs.drawn_linear
    n_random = 15

    @property
    def subject(self) -> str:
        return f"LM-DRQI in form {self.options.form}"

    @cached_property
    def explainer(self) -> Linear:
        return Linear(self.options.form, self.options.radius)

    def admit(self, given: Run) -> Run | None:
        admitted = super().admit(given)
        return None if admitted is None or self.explainer.has_empty_set(given) else admitted

    def known(self, run: Run) -> dict[str, Floats]:
        assert run.features is not None
        return {"features": run.features, "theta": run.weights}

    def truth(self, run: Run) -> list[Bounds]:
        q, slip = self.explainer.predict((), run, run.rewards), Fraction(1, 10**12)
        return [(value - slip, value + slip) for value in rational.rationals(q.ravel())]

    def read(self, data: Mapping[str, Any]) -> Run:
        run = self.read_run(data, "theta", arrays.floats(data["features"], "features"))
        if self.explainer.has_empty_set(run):
            raise InputError("some feature's set holds no distribution")
        return run

    def notes(self, outcomes: Sequence[Outcome]) -> list[str]:
        notes = ["the expected Q is computed in floating point, and is not proved"]
        if self.options.radius is None:
            notes.append(f"the paper leaves the radius open, so drqi's is used; {_OWN_RULE}")
        return notes
