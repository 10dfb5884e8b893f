"""Other readings of the inner problem: another set, radius, support, sign or centre."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.diagnosis.explainer import Change, Changes, Dial
from drqi.testing.diagnosis.shortcuts import SHORTCUTS, extreme, nominal_mean
from drqi.testing.exact import enclosure
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Case


def _unchanged(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Reading:
    """A problem as some code may understand it.

    row, result: what happens to each row before the inner problem, and to its value after it.
    choose: a state's value from the values of its actions.
    in_place: whether a sweep uses the new values of earlier states.
    """

    case: Case
    row: Callable[[Case], Case] = _unchanged
    solve: Callable[[Case], float] = enclosure.estimate
    result: Callable[[float], float] = _unchanged
    choose: Callable[..., Floats] = np.max
    in_place: bool = False

    def inner(self, row: Case) -> float:
        return self.result(self.solve(self.row(row)))

    def under(self, changes: Changes) -> "Reading":
        reading = self
        for change in changes:
            reading = change.apply(reading)
        return reading


def setting(slot: str, text: str, name: str = "", **parts: Any) -> Change:
    return Change(slot, text, partial(replace, **parts), name)


def editing(slot: str, text: str, edit: Callable[[Case], dict[str, Any]], name: str = "") -> Change:
    """A change to fields of the whole case."""
    return Change(slot, text, lambda old: replace(old, case=old.case.but(**edit(old.case))), name)


def _each_row(slot: str, text: str, edit: Callable[[Case], Case], name: str) -> Change:
    return Change(slot, text, lambda old: replace(old, row=lambda row: edit(old.row(row))), name)


def _with_zero_state(row: Case) -> Case:
    weights = None if row.weights is None else np.append(row.weights, 1)
    p, v = np.append(row.p, [[0]], axis=1), np.append(row.v, 0)
    return row.but(p=p, v=v, metric=None, weights=weights)


def _rescaled(row: Case, factor: float) -> Case:
    lower, upper = (np.clip(row.p + factor * (bound - row.p), 0, 1) for bound in row.box)
    return row.but(lower=lower, upper=upper)


def row_changes(case: Case) -> list[Change]:
    if case.nominal:
        support = "nature leaves the nominal support", "leaves-support"
    else:
        hint = "(if that is meant, pass support='nominal')"
        support = f"nature is kept on the nominal support {hint}", "kept-on-support"
    nonnegative = "(if v >= 0 is meant, pass nonnegative=True)"
    changes = [
        setting("set", "returns the nominal mean", "nominal", solve=nominal_mean),
        setting("set", "returns the extreme value of v", "extreme", solve=extreme),
        setting(
            "set",
            "returns the extreme value of v, even if its state is out of reach",
            "unreachable-extreme",
            solve=partial(extreme, anywhere=True),
        ),
        editing("support", support[0], lambda c: {"nominal": not c.nominal}, support[1]),
        editing(
            "sign",
            "minimum and maximum are exchanged (see the option sense)",
            lambda c: {"maximise": not c.maximise},
            "opposite",
        ),
        setting("result", "the sign of the result is reversed", "negated", result=lambda x: -x),
        setting("result", "returns 0", "zero", result=lambda x: 0.0),
        setting(
            "result",
            f"a negative result is clipped at 0 {nonnegative}",
            "clipped-result",
            result=lambda x: max(x, 0.0),
        ),
        _each_row(
            "values",
            f"negative values are clipped at 0 {nonnegative}",
            lambda row: row.but(v=np.maximum(row.v, 0)),
            "clipped-values",
        ),
    ]
    if case.lower is not None:
        return [
            *changes,
            editing("lower", "ignores the lower bounds", lambda c: {"lower": 0 * c.p}, "no-lower"),
            editing("upper", "ignores the upper bounds", lambda c: {"upper": c.p**0}, "no-upper"),
        ]
    if case.metric is not None:
        changes += [
            editing("metric", "ignores the metric", lambda c: {"metric": None}, "no-metric"),
            editing(
                "metric",
                "the metric is squared",
                lambda c: {"metric": np.square(c.metric)},  # type: ignore[arg-type]
                "squared-metric",
            ),
        ]
    if case.weights is not None:
        changes.append(
            editing(
                "set",
                "ignores the weights",
                partial(_with_ball, case.ball.drawn_as.name),
                "no-weights",
            )
        )
    if case.ball.largest_radius == 1:
        text = "takes the radius for the share that is kept, which is 1 - radius"
        changes.append(editing("radius", text, lambda c: {"radius": 1 - c.radius}, "complement"))
    for name, other in EXACT_BALLS.items():
        needs_more = (
            other.geometry.has_box or other.geometry.has_weights or "metric" in other.options
        )
        if (
            other is not case.ball
            and not needs_more
            and (other.is_common or not case.ball.is_common)
        ):
            text, key = f"solves the {other.called} ball", f"as-{name}"
            if name == case.ball.mirror:
                text, key = "KL arguments reversed", "reversed"
            changes.append(editing("set", text, partial(_with_ball, name), key))
    return [
        *changes,
        _each_row(
            "support", "assumes that some state has the value 0", _with_zero_state, "zero-state"
        ),
        editing(
            "centre",
            "ignores p, and takes the centre to be uniform (see the option centre)",
            lambda c: {"p": np.full(c.p.shape, 1 / c.n_states)},
            "uniform",
        ),
        *(setting("set", text, name, solve=solve) for name, (text, solve) in SHORTCUTS.items()),
    ]


def _with_ball(name: str, case: Case) -> dict[str, Any]:
    return {"ball": EXACT_BALLS[name], "weights": None}


# What may stand in for the radius r of a row with n states, up to a factor.
RADIUS_FORMS: dict[str, Callable[[Floats, int], Floats]] = {
    "radius": lambda r, n: r,
    "sqrt(radius)": lambda r, n: np.sqrt(r),
    "radius**2": lambda r, n: r * r,
    "radius / n_states": lambda r, n: r / n,
    "radius * n_states": lambda r, n: r * n,
    "": lambda r, n: r**0,
}


def radius_change(case: Case, form: str, unit: int, factor: float) -> Change:
    """`unit` is the function's radius for a radius of 1 in the case."""
    formula = form if factor == 1 and form else f"{factor:.4g} * {form}".removesuffix(" * ")
    text = f"acts as if the radius were {formula}"
    if form == "radius" and factor in case.ball.factors and (unit == 1 or factor > 1):
        text = f"{case.ball.factors[factor]}; it {text}"
    return editing(
        "radius",
        text,
        lambda c: {"radius": factor * RADIUS_FORMS[form](unit * c.radius, c.n_states) / unit},
    )


def row_dials(case: Case, unit: int) -> list[Dial]:
    def scaled(factor: float) -> Change:
        return setting(
            "result", f"the result is multiplied by {factor:.4g}", result=lambda x: factor * x
        )

    def shifted(step: float) -> Change:
        return setting("result", f"the result is shifted by {step:.4g}", result=lambda x: x + step)

    def widened(factor: float) -> Change:
        text = f"acts as if the bounds were {factor:.4g} times as far from p"
        return _each_row("radius", text, partial(_rescaled, factor=factor), "")

    if case.lower is not None:
        radii = [Dial(widened, 1e-3, 1e3, combines=True)]
    else:
        radii = [
            Dial(partial(radius_change, case, form, unit), 1e-4, 1e3, combines=index < 2)
            for index, form in enumerate(RADIUS_FORMS)
        ]
    return [*radii, Dial(scaled, 1e-3, 1e3), Dial(shifted, -1e3, 1e3)]


def _sharing(words: str, pick: Callable[[Floats], Any]) -> Change:
    text = f"uses {words} radius for every row"
    return editing("radius", text, lambda c: {"radius": np.full(c.n_rows, pick(c.live_radius))})


SHARED_RADII = [
    _sharing("the first", lambda radii: radii[0]),
    _sharing("the last", lambda radii: radii[-1]),
    _sharing("the mean", np.mean),
    _sharing("the largest", np.max),
]
