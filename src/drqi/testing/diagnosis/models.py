"""Other readings of a model: its rewards, its discount, the choice of action, and the sweeps."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.diagnosis import rows, traits
from drqi.testing.diagnosis.explainer import Change, Changes, Dial, Explainer
from drqi.testing.diagnosis.rows import Reading, editing, setting
from drqi.testing.exact import planning
from drqi.testing.exact.balls import SHAREABLE
from drqi.testing.exact.case import Case
from drqi.testing.outcomes import Outcome, Probe

_MOST_SWEEPS = 2000
_N_COMPARED = 10

IN_PLACE = setting(
    "sweep", "updates the values in place, so later states see new ones", in_place=True
)
STEP_CHANGES = [
    editing("discount", "the discount is missing", lambda c: {"gamma": 1.0}),
    editing("discount", "the discount is applied twice", lambda c: {"gamma": c.gamma**2}),
    editing("rewards", "the reward is discounted too", lambda c: {"rewards": c.gamma * c.pay}),
    setting("action", "takes the worst action, not the best", choose=np.min),
    setting("action", "averages over the actions", choose=np.mean),
    setting("action", "always takes the first action", choose=partial(np.take, indices=0)),
    setting("action", "always takes the last action", choose=partial(np.take, indices=-1)),
]


def _reading_only(text: str, axis: int, index: int) -> Change:
    def edit(case: Case) -> dict[str, Floats]:
        return {"rewards": np.broadcast_to(case.pay.take([index], axis), case.pay.shape)}

    return editing("rewards", f"reads the rewards of {text}", edit)


_REWARD_CHANGES = [
    _reading_only("the first state for every state", 0, 0),
    _reading_only("the last state for every state", 0, -1),
    _reading_only("the first action for every action", 1, 0),
]
_ARRIVAL_CHANGES = [
    editing(
        "rewards",
        "takes the mean reward under the centre, so nature does not act on the rewards",
        lambda c: {"rewards": (c.pay * c.p.reshape(c.pay.shape)).sum(axis=2)},
    ),
    editing(
        "rewards",
        "reads the rewards with state and next state exchanged",
        lambda c: {"rewards": c.pay.transpose(2, 1, 0)},
    ),
    _reading_only("the first next state for every next state", 2, 0),
]


def more_steps(extra: int, text: str) -> Change:
    return editing("steps", text, lambda c: {"horizon": (c.horizon or 0) + extra})


def sweep(reading: Reading, values: Floats) -> Floats:
    """Q after one sweep from these values."""
    model = reading.case
    if reading.in_place:
        values, q = values.copy(), np.zeros(model.pairs)
        for state in range(model.n_states):
            own = model.on_pairs([state], range(model.pairs[1])).but(v=values.copy())
            q[state] = planning.rough_step(own, reading.inner)[0]
            values[state] = reading.choose(q[state], axis=0)
    else:
        q = planning.rough_step(model.but(v=values), reading.inner)
    if model.terminal:
        q[-1] = 0
    return q


def swept(reading: Reading) -> Floats:
    """Q after as many sweeps from the case's `v` as its horizon has steps."""
    q = np.broadcast_to(reading.case.v[:, None], reading.case.pairs)
    for _ in range(reading.case.horizon or 0):
        last, q = q, sweep(reading, reading.choose(q, axis=1))
        if np.abs(q - last).max() <= 1e-13 * np.abs(q).max():
            break
    return q


class ModelExplainer(Explainer[Case]):
    """`is_solved` says that the answers are a solver's, and not those of one step."""

    def __init__(self, unit: int, is_solved: bool) -> None:
        self._unit, self._is_solved = unit, is_solved

    def traits(self, given: Case) -> dict[str, object]:
        if self._is_solved:
            return traits.row_traits(given, given.pay, self._unit) | traits.model_traits(given)
        of_values = traits.row_traits(given, given.v, self._unit) | traits.optimum_traits(given)
        return of_values | traits.model_traits(given) | {"a negative reward": given.pay.min() < 0}

    def changes(self, given: Case) -> list[Change]:
        changes = [*rows.row_changes(given), *STEP_CHANGES, *_REWARD_CHANGES]
        if given.pay.ndim == 3:
            changes += _ARRIVAL_CHANGES
        if np.ptp(given.live_radius):
            changes += rows.SHARED_RADII
        if given.horizon is not None:
            changes += [
                more_steps(-1, "takes one step too few"),
                more_steps(1, "takes one step too many"),
            ]
        if given.horizon is not None or not self._is_solved:
            changes.append(IN_PLACE)
        return changes

    def dials(self, given: Case) -> list[Dial]:
        def discounted(gamma: float) -> Change:
            return editing(
                "discount", f"acts as if gamma were {gamma:.4g}", lambda c: {"gamma": gamma}
            )

        def stopped(sweeps: float) -> Change:
            text = f"stops after {round(sweeps)} sweeps from values of 0"
            return editing("steps", text, lambda c: {"horizon": round(sweeps)})

        dials = [*rows.row_dials(given, self._unit), Dial(discounted, 0.01, 0.999)]
        is_iterated = self._is_solved and given.horizon is None
        return [*dials, Dial(stopped, 1, _MOST_SWEEPS)] if is_iterated else dials

    def predict(self, changes: Changes, given: Case, got: Floats) -> Floats:
        reading = Reading(given).under(changes)
        if not self._is_solved:
            q = sweep(reading, given.v)
            return q if got.ndim == 2 else reading.choose(q, axis=1)
        if reading.case.horizon is not None:
            return reading.choose(swept(reading), axis=1)
        # The answer is at most this far from the fixed point of the changed step.
        residual = reading.choose(sweep(reading, got), axis=1) - got
        return got + planning.duration(given) * residual

    def remark(self, failing: Sequence[Probe[Case]], ask: Callable[[Case], Outcome]) -> str | None:
        few = sorted(failing, key=lambda probe: self.size(probe.given))[:_N_COMPARED]
        if len(few) < 2 or not all(map(self._may_share, few)):
            return None
        return (
            "the answers lie between those for the radius and for its A-th part, as when a state's "
            "actions share it (if that is meant, pass rectangular='s')"
        )

    def _may_share(self, probe: Probe[Case]) -> bool:
        given, outcome, n_actions = probe.given, probe.outcome, probe.given.pairs[1]
        if outcome.got is None or outcome.fault is None or outcome.fault.kind != "unsafe":
            return False
        if given.shared or n_actions == 1 or given.maximise or given.ball.name not in SHAREABLE:
            return False
        parted = self.predict((), given.but(radius=given.radius / n_actions), outcome.got)
        return bool((outcome.got <= parted + outcome.allowance * outcome.scale).all())

    def size(self, given: Case) -> int:
        return given.n_rows * (given.horizon or 1)
