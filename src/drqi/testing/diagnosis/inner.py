"""Explaining a wrong worst case, by another reading or by an equivalent input that goes well."""

from collections.abc import Callable, Sequence

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.diagnosis import rows, traits
from drqi.testing.diagnosis.explainer import Change, Changes, Dial, Explainer
from drqi.testing.exact.case import Case, scale_of
from drqi.testing.outcomes import Outcome, Probe

_N_WORST = 4
_RELIEF = 10  # A remedy must make each error so many times smaller.


def _on_support(case: Case) -> Case:
    return case.on_states(np.flatnonzero(np.any([row.reachable for row in case.rows()], axis=0)))


# Each leaves the problem as it is, up to the unit and origin of the answer.
_REMEDIES: dict[str, Callable[[Case], Case]] = {
    "the states out of nature's reach are left out": _on_support,
    "the states are in increasing order of v": lambda case: case.on_states(np.argsort(case.v)),
    "the states are in decreasing order of v": lambda case: case.on_states(np.argsort(-case.v)),
    "v is shifted to a least value of 0": lambda case: case.but(v=case.v - case.v.min()),
    "v is shifted to a greatest value of 0": lambda case: case.but(v=case.v - case.v.max()),
    "v is scaled to [0, 1]": lambda case: case.but(v=(case.v - case.v.min()) / scale_of(case.v)),
}


class RowExplainer(Explainer[Case]):
    def __init__(self, unit: int) -> None:
        self._unit = unit

    def traits(self, given: Case) -> dict[str, object]:
        return traits.row_traits(given, given.v, self._unit) | traits.optimum_traits(given)

    def changes(self, given: Case) -> list[Change]:
        return [*rows.row_changes(given), *(rows.SHARED_RADII if given.n_rows > 1 else [])]

    def dials(self, given: Case) -> list[Dial]:
        return rows.row_dials(given, self._unit)

    def predict(self, changes: Changes, given: Case, got: Floats) -> Floats:
        reading = rows.Reading(given).under(changes)
        return np.array([reading.inner(row) for row in reading.case.rows()])

    def size(self, given: Case) -> int:
        return given.p.size

    def remark(self, failing: Sequence[Probe[Case]], ask: Callable[[Case], Outcome]) -> str | None:
        shown = [probe for probe in failing if probe.is_serious] or failing
        ordinary = "ordinary " if len(shown) < len(failing) else ""
        remarks = (
            _penalty(shown, ask) or _remedy(shown, ask, ordinary),
            _missed_edge(shown, ordinary),
        )
        return "; ".join(filter(None, remarks)) or None


def _remedy(
    failing: Sequence[Probe[Case]], ask: Callable[[Case], Outcome], ordinary: str
) -> str | None:
    planned = [probe for probe in failing if probe.is_planned]
    worst = sorted(planned, key=lambda probe: -probe.outcome.error)[:_N_WORST]

    def relieves(remedy: Callable[[Case], Case], probe: Probe[Case]) -> bool:
        after = ask(remedy(probe.given))
        return after.got is not None and _RELIEF * after.error <= probe.outcome.error

    for text, remedy in _REMEDIES.items():
        if len(worst) > 1 and all(relieves(remedy, probe) for probe in worst):
            return f"its {len(worst)} worst {ordinary}errors fall tenfold or vanish once {text}"
    return None


def _penalty(failing: Sequence[Probe[Case]], ask: Callable[[Case], Outcome]) -> str | None:
    """A true worst case stops at the extreme value, but a penalty on the mean grows on."""
    worst = max(failing, key=lambda probe: probe.outcome.error)
    case, got = worst.given, worst.outcome.got
    if got is None or case.lower is not None:
        return None
    gap = case.p @ case.v - got
    quarter = ask(case.but(radius=case.radius / 4)).got
    if quarter is None or (case.sign * got >= (case.sign * case.v).min()).all():
        return None
    for factor, form in ((4, "the radius"), (2, "the square root of the radius")):
        if np.allclose(factor * (case.p @ case.v - quarter), gap, rtol=1e-3, atol=0):
            return (
                f"its worst answer lies beyond every value of v, and is the mean less a penalty "
                f"in proportion to {form}: P >= 0 is ignored"
            )
    return None


def _missed_edge(failing: Sequence[Probe[Case]], ordinary: str) -> str | None:
    if not all("radius used" in probe.outcome.measures for probe in failing):
        return None
    excess = [probe.outcome.measures["radius used"] - 1 for probe in failing]
    return (
        f"each {ordinary}wrong P is optimal for a radius that is off by "
        f"{min(excess):+.2g} to {max(excess):+.2g} of the given one: it misses the edge of the ball"
    )
