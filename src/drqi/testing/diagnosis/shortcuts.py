"""What else code does with a radius, besides solving a ball. Each gives one row's answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from drqi.testing.exact.case import Case


def nominal_mean(row: Case) -> float:
    return float(row.p[0] @ row.v / row.p[0].sum())


def extreme(row: Case, anywhere: bool = False) -> float:
    return float(row.sign * (row.sign * (row.v if anywhere else row.v[row.reachable])).min())


def _penalised(spread: Callable[[Case], Any], power: float = 1) -> Callable[[Case], float]:
    return lambda row: nominal_mean(row) - row.sign * float(row.radius[0] ** power * spread(row))


def _slope(row: Case) -> float:
    costs = np.ones((row.n_states, row.n_states)) if row.metric is None else row.metric
    v, between = row.v[row.reachable], costs[np.ix_(row.reachable, row.reachable)]
    return float((np.abs(v[:, None] - v) / np.where(between > 0, between, np.inf)).max())


def _deviation(row: Case) -> float:
    return float(np.sqrt(row.p[0] @ (row.v - nominal_mean(row)) ** 2))


def _mixture(row: Case, to_the_edge: bool) -> float:
    """A step from the centre straight towards the extreme state."""
    target = int(np.where(row.reachable, row.sign * row.v, np.inf).argmin())
    costs = np.arange(row.n_states) != target if row.metric is None else row.metric[:, target]
    distance = max(row.p[0] @ costs, 1e-300) if to_the_edge else 1
    return nominal_mean(row) + float(
        min(row.radius[0] / distance, 1) * (row.v[target] - nominal_mean(row))
    )


def _one_donor(row: Case, may_be_empty: bool) -> float:
    donor = np.where((row.p[0] > 0) | may_be_empty, row.sign * row.v, -np.inf).argmax()
    return nominal_mean(row) - float(
        min(row.radius[0], row.p[0, donor]) * (row.v[donor] - extreme(row))
    )


# name: (what it does, its answer)
SHORTCUTS: dict[str, tuple[str, Callable[[Case], float]]] = {
    "lipschitz": (
        "takes the radius times the steepest slope of v off the mean: a Lipschitz bound, "
        "which ignores P >= 0",
        _penalised(_slope),
    ),
    "variance": (
        "takes sqrt(radius * variance) off the mean, which ignores P >= 0",
        _penalised(_deviation, 0.5),
    ),
    "deviation": ("takes radius * standard deviation off the mean", _penalised(_deviation)),
    "largest": ("takes radius * max |v| off the mean", _penalised(lambda r: abs(r.v).max())),
    "flat": ("takes the radius itself off the mean", _penalised(lambda row: 1)),
    "one-donor": ("takes mass from one state only", partial(_one_donor, may_be_empty=False)),
    "best-donor": (
        "takes mass from one state only, even if that has none",
        partial(_one_donor, may_be_empty=True),
    ),
    "contamination": (
        "mixes p with the extreme state, whose weight is the radius: a contamination set",
        partial(_mixture, to_the_edge=False),
    ),
    "straight": (
        "takes mass from all states in proportion, not first from where that gains most",
        partial(_mixture, to_the_edge=True),
    ),
}
