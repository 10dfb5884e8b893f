"""Algorithm 1 as a model with a horizon: K sweeps from 0 are K steps of backward induction."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing.algorithms import stages
from drqi.testing.diagnosis import models, rows
from drqi.testing.diagnosis.explainer import Change, Changes, Dial
from drqi.testing.diagnosis.rows import Reading, editing
from drqi.testing.exact import enclosure
from drqi.testing.exact.case import Case, ExactBall
from drqi.testing.inputs.runs import Run

Rule = Callable[[Any, float], Floats]


@lru_cache(maxsize=2_000)
def _reference_sets(
    ball: str, rows: tuple[tuple[float, ...], ...], delta: float
) -> tuple[Floats, Floats]:
    from drqi.reference.algorithms.radii import row_set

    sets = [row_set(ball, np.array(row), delta / len(rows), delta) for row in rows]
    return np.array([each.centre for each in sets]), np.array([each.radius for each in sets])


def reference_sets(ball: ExactBall, counts: Any, delta: float) -> tuple[Floats, Floats]:
    """The centre and radius of each pair."""
    table = counts.reshape(-1, counts.shape[-1]).astype(np.float64)
    return _reference_sets(ball.name, tuple(map(tuple, table.tolist())), delta)


@dataclass(frozen=True)
class Recipe:
    """`radius` computes the radii from the right rule and the run. `later` edits the sweeps."""

    run: Run
    smoothing: Callable[[float], float] | None = None
    radius: Callable[[Rule, Run], Floats] = lambda rule, run: rule(run.counts, run.delta)
    unseen_radius: float | None = None
    later: Changes = ()


def _radius(text: str, radius: Callable[[Rule, Run], Floats]) -> Change:
    return Change("radius", text, partial(replace, radius=radius))


def _with_visits(text: str, visits: Callable[[Any], Any], unseen_too: bool = False) -> Change:
    def radius(rule: Rule, run: Run) -> Floats:
        counts = run.counts + unseen_too * (run.visits == 0)[..., None]
        scales = visits(run.visits) / np.maximum(counts.sum(axis=2), 1)
        return rule(counts * scales[..., None], run.delta)

    return _radius(text, radius)


def _with_delta(text: str, factor: Callable[[int, int], float]) -> Change:
    return _radius(text, lambda rule, run: rule(run.counts, run.delta * factor(*run.visits.shape)))


def _smoothed(text: str, added: Callable[[float], float]) -> Change:
    return Change("centre", text, partial(replace, smoothing=added))


def _later(change: Change) -> Change:
    return change._replace(apply=lambda recipe: replace(recipe, later=(*recipe.later, change)))


def _starting(text: str, value: Callable[[Case], float]) -> Change:
    return _later(editing("start", f"Q starts at {text}", lambda c: {"v": c.v + value(c)}))


_TOTAL = "uses the number of all rows, N, in place of N(s, a)"
_CHANGES = [
    *stages.COUNT_CHANGES,
    _later(models.more_steps(-1, stages.ONE_FEWER)),
    _later(models.more_steps(1, stages.ONE_MORE)),
    _later(
        editing(
            "steps", "ignores iterations, and runs until Q settles", lambda c: {"horizon": None}
        )
    ),
    _later(models.IN_PLACE),
    _starting("1 / (1 - gamma)", lambda case: 1 / (1 - case.gamma)),
    _radius("the radius is 0", lambda rule, run: np.zeros(run.visits.size)),
    _with_visits(_TOTAL, np.sum),
    _with_visits(f"{_TOTAL}, also for pairs never seen", np.sum, unseen_too=True),
    _with_visits("uses N(s) in place of N(s, a)", partial(np.sum, axis=1, keepdims=True)),
    _with_visits("uses N(s, a) + 1 in place of N(s, a)", lambda visits: visits + 1),
    _with_delta(
        "delta is not divided by S A: S A is missing from the logarithm", lambda s, a: s * a
    ),
    _with_delta("S is missing from the logarithm", lambda s, a: s),
    _with_delta("A is missing from the logarithm", lambda s, a: a),
    _with_delta("the logarithm has a further factor S", lambda s, a: 1 / s),
    _radius("the square root is missing", lambda rule, run: rule(run.counts, run.delta) ** 2),
    Change(
        "unseen radius",
        "a pair never seen gets the radius 0, as Eq. (9) prints it; the proof needs 1",
        partial(replace, unseen_radius=0.0),
    ),
    _smoothed("the centre is the empirical distribution, without smoothing", lambda delta: 0),
    _smoothed("the centre adds 1 to every count", lambda delta: 1),
    _smoothed("the centre adds log(1 / delta) to every count", lambda delta: -np.log(delta)),
]


class Tabular(stages.Algorithm):
    def __init__(self, ball: ExactBall, rule: Callable[..., Any] | None) -> None:
        self._ball, self._own_rule = ball, rule

    def _rule(self, counts: Any, delta: float) -> Floats:
        if self._own_rule is None:
            return reference_sets(self._ball, counts, delta)[1]
        return stages.ruled_radii(self._own_rule, counts.shape[:2], counts, delta).ravel()

    def model(self, recipe: Recipe) -> Case:
        run = recipe.run
        centres, radii = (
            reference_sets(self._ball, run.counts, run.delta)[0],
            recipe.radius(self._rule, run),
        )
        if recipe.smoothing is not None:
            weights = run.counts.reshape(centres.shape) + recipe.smoothing(run.delta)
            weights = weights + ~weights.any(axis=1, keepdims=True)
            centres = weights / weights.sum(axis=1, keepdims=True)
        if recipe.unseen_radius is not None:
            radii = np.where(run.visits.ravel() > 0, radii, recipe.unseen_radius)
        case = Case(self._ball, centres, np.zeros(run.n_states), radii)
        return case.but(rewards=run.weights, gamma=run.gamma, horizon=run.iterations)

    def sets(self, run: Run) -> tuple[Floats, Floats]:
        model = self.model(Recipe(run))
        return model.p, model.radius

    def inner(self, centre: Floats, radius: float, values: Floats) -> float:
        return enclosure.estimate(Case(self._ball, centre[None], values, np.array([radius])))

    def changes(self, given: Run) -> list[Change]:
        of_sweeps = [*rows.row_changes(self.model(Recipe(given))), *models.STEP_CHANGES]
        # The hints in their texts name options that this check does not have.
        bare = [each._replace(text=re.sub(r" \((if|see) .*", "", each.text)) for each in of_sweeps]
        return [*_CHANGES, *map(_later, bare)]

    def dials(self, given: Run) -> list[Dial]:
        def scaled(factor: float) -> Change:
            meaning = f" ({self._ball.factors[factor]})" if factor in self._ball.factors else ""
            text = f"every radius is {factor:.4g} times what it should be{meaning}"
            return _radius(text, lambda rule, run: factor * rule(run.counts, run.delta))

        def more_rows(factor: float) -> Change:
            text = f"the radius is that for {factor:.4g} times as many rows: a constant is off"
            return _with_visits(text, lambda visits: factor * visits)

        def other_delta(factor: float) -> Change:
            return _with_delta(f"the radius is that for {factor:.4g} * delta", lambda s, a: factor)

        return [
            Dial(scaled, 1e-2, 1e2, combines=True),
            Dial(more_rows, 1e-2, 1e2),
            Dial(other_delta, 0.05, 4),
            Dial(
                lambda x: _smoothed(f"the centre adds {x:.4g} to every count", lambda _: x),
                1e-2,
                50,
            ),
            Dial(lambda x: _starting(f"{x:.4g}", lambda _: x), -100, 100),
        ]

    def predict(self, changes: Changes, given: Run, got: Floats) -> Floats:
        recipe = Recipe(given)
        for change in changes:
            recipe = change.apply(recipe)
        try:
            reading = Reading(self.model(recipe)).under(recipe.later)
        except InputError:  # A user's rule need not take changed arguments.
            return np.full(got.shape, np.nan)
        if reading.case.horizon is None:
            return got + (models.sweep(reading, got.max(axis=1)) - got) / (1 - given.gamma)
        return models.swept(reading)
