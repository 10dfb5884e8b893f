"""Other readings of a model whose actions share a radius."""

from typing import Any

from drqi.testing.diagnosis.explainer import Change, Dial
from drqi.testing.diagnosis.models import ModelExplainer
from drqi.testing.diagnosis.rows import editing
from drqi.testing.exact.case import Case


def _divided(case: Case) -> dict[str, Any]:
    return {"shared": False, "radius": case.radius / case.pairs[1]}


_CHANGES = [
    editing(
        "sharing",
        "solves each pair alone with the whole radius, which is the (s, a)-rectangular set; so "
        "does a solver that tries only deterministic policies",
        lambda c: {"shared": False},
    ),
    editing("sharing", "gives each action an equal part of the radius", _divided),
    editing(
        "radius",
        "bounds the mean of the actions' divergences, not their sum",
        lambda c: {"radius": c.radius * c.pairs[1]},
    ),
    editing("radius", "ignores the radius", lambda c: {"shared": False, "radius": 0 * c.radius}),
]
# The others change single rows or the choice of an action, which a shared radius does not have.
_SLOTS = ("discount", "rewards", "steps")
_NAMES = ("leaves-support", "kept-on-support", "no-weights", "reversed")


class SharedExplainer(ModelExplainer):
    def changes(self, given: Case) -> list[Change]:
        general = super().changes(given)
        return [*_CHANGES, *(c for c in general if c.slot in _SLOTS or c.name in _NAMES)]

    def dials(self, given: Case) -> list[Dial]:
        general = super().dials(given)
        return [dial for dial in general if dial.at(dial.high).slot in ("radius", *_SLOTS)]
