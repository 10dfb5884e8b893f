"""LM-DRQI in its two forms, as docs/theory/linear.md states them, in floating point."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.testing.algorithms import stages
from drqi.testing.diagnosis.explainer import Change, Changes, Dial
from drqi.testing.exact.geometries import pour
from drqi.testing.inputs.runs import Run

Inner = Callable[[Floats, float, Floats], float]


def distance_to_simplex(centre: Floats) -> float:
    return float((-centre).clip(0).sum() + abs(centre.clip(0).sum() - 1))


def _form_a(centre: Floats, radius: float, values: Floats) -> float:
    """The least mean over distributions within `radius` of a signed centre, in L1.

    What is left of the radius after reaching the simplex moves mass from the top to the bottom.
    """
    mass = centre.clip(0)
    moved = max(radius - distance_to_simplex(centre), 0) / 2 + max(mass.sum() - 1, 0)
    return float(
        values.min() + (mass - pour(mass, np.argsort(-values), moved)) @ (values - values.min())
    )


def _form_b(centre: Floats, radius: float, values: Floats) -> float:
    return float(np.clip(centre @ values - radius, values.min(), values.max()))


_FORMS: dict[str, Inner] = {"A": _form_a, "B": _form_b}


def _unchanged(numbers: Floats, run: Run) -> Floats:
    return numbers


@dataclass(frozen=True)
class Recipe:
    """`centre` and `radius` edit what the right formulas give."""

    run: Run
    inner: Inner
    ridge: float = 1.0
    centre: Callable[[Floats, Run], Floats] = _unchanged
    radius: Callable[[Floats, Run], Floats] = _unchanged
    delta_factor: float = 1.0
    start: Callable[[Run], float] = lambda run: 0.0
    extra_sweeps: int = 0
    keeps_maximum: bool = True


def _setting(slot: str, text: str, **parts: Any) -> Change:
    return Change(slot, text, partial(replace, **parts))


def _normalised(centres: Floats, run: Run) -> Floats:
    return np.asarray(
        centres.clip(0) / np.maximum(centres.clip(0).sum(axis=1, keepdims=True), 1e-300)
    )


class Linear(stages.Algorithm):
    def __init__(self, form: str, rule: Callable[..., Any] | None) -> None:
        self._form, self._own_rule = form, rule

    def _sets(self, recipe: Recipe) -> tuple[Floats, Floats]:
        from drqi.reference.algorithms.lm_drqi import radii

        run = recipe.run
        assert run.features is not None
        d, n_rows = len(run.weights), int(run.counts.sum())
        moments = np.einsum("sa,sai,saj->ij", run.visits, run.features, run.features)
        gram, delta = recipe.ridge * np.eye(d) + moments, run.delta * recipe.delta_factor
        centres = np.linalg.solve(gram, np.einsum("sai,sat->it", run.features, run.counts))
        centres = centres.astype(np.float64)
        if self._own_rule is None:
            found = radii(self._form, gram, centres, n_rows, 1 / (1 - run.gamma), delta, True)
        else:
            found = stages.ruled_radii(
                self._own_rule, (d,), gram, centres, n_rows, run.gamma, delta
            )
        return recipe.centre(centres, run), recipe.radius(found, run)

    def sets(self, run: Run) -> tuple[Floats, Floats]:
        return self._sets(Recipe(run, _FORMS[self._form]))

    def has_empty_set(self, run: Run) -> bool:
        sets = zip(*self.sets(run), strict=True)
        return self._form == "A" and any(distance_to_simplex(nu) >= rho for nu, rho in sets)

    def inner(self, centre: Floats, radius: float, values: Floats) -> float:
        return _FORMS[self._form](centre, radius, values)

    def traits(self, given: Run) -> Mapping[str, object]:
        assert given.features is not None
        seen = np.einsum("sa,sai->i", given.visits, given.features)
        return {
            "a feature with fewer than 100 rows": seen.min() < 100,
            "features that are not one-hot": (given.features.max(axis=2) < 1).any(),
            "more than 2 features": len(seen) > 2,
            **super().traits(given),
        }

    def changes(self, given: Run) -> list[Change]:
        other, own = "B" if self._form == "A" else "A", _FORMS[self._form]
        return [
            *stages.COUNT_CHANGES,
            _setting("steps", stages.ONE_FEWER, extra_sweeps=-1),
            _setting("steps", stages.ONE_MORE, extra_sweeps=1),
            _setting("start", "Q starts at 1 / (1 - gamma)", start=lambda run: 1 / (1 - run.gamma)),
            _setting("radius", "the radius is 0", radius=lambda rho, run: 0 * rho),
            _setting(
                "radius",
                "the factor 1 / (1 - gamma) is missing",
                radius=lambda rho, run: rho * (1 - run.gamma),
            ),
            _setting("radius", "the square root is missing", radius=lambda rho, run: rho**2),
            _setting("centre", "the ridge estimate is made a distribution", centre=_normalised),
            _setting("inner", "returns the least value", inner=lambda nu, rho, v: v.min()),
            _setting("inner", f"solves form {other} (see the option form)", inner=_FORMS[other]),
            _setting(
                "inner",
                "the clip to the range of V is missing",
                inner=lambda nu, rho, v: nu @ v - rho,
            ),
            _setting(
                "inner",
                "minimum and maximum are exchanged",
                inner=lambda nu, rho, v: -own(nu, rho, -v),
            ),
            _setting("maximum", "the running maximum is missing", keeps_maximum=False),
        ]

    def dials(self, given: Run) -> list[Dial]:
        def scaled(factor: float) -> Change:
            text = f"every radius is {factor:.4g} times what it should be"
            return _setting("radius", text, radius=lambda rho, run: factor * rho)

        def other_delta(factor: float) -> Change:
            return _setting(
                "radius", f"the radius is that for {factor:.4g} * delta", delta_factor=factor
            )

        return [
            Dial(scaled, 1e-2, 1e2, combines=True),
            Dial(other_delta, 0.01, 3),
            Dial(
                lambda x: _setting("centre", f"the ridge is {x:.4g} in place of 1", ridge=x),
                1e-6,
                1e3,
            ),
            Dial(
                lambda x: _setting("start", f"Q starts at {x:.4g}", start=lambda run: x), -100, 100
            ),
        ]

    def predict(self, changes: Changes, given: Run, got: Floats) -> Floats:
        recipe = Recipe(given, _FORMS[self._form])
        for change in changes:
            recipe = change.apply(recipe)
        try:
            sets = list(zip(*self._sets(recipe), strict=True))
        except InputError:  # A user's rule need not take changed arguments.
            return np.full(got.shape, np.nan)
        q, m = np.full(given.visits.shape, recipe.start(given)), np.zeros(len(sets))
        for _ in range(given.iterations + recipe.extra_sweeps):
            least = np.array(
                [recipe.inner(centre, radius, q.max(axis=1)) for centre, radius in sets]
            )
            m = np.maximum(m, least) if recipe.keeps_maximum else least
            q = given.but(weights=given.weights + given.gamma * m).rewards
        return q
