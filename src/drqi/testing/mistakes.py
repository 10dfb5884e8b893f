"""Known mistakes, each as the answer that it would give for one row."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.exact.case import Case
from drqi.testing.exact.enclosure import estimate


class Mistake(NamedTuple):
    answer: Callable[[Case], float]
    text: str


def _mean(row: Case) -> float:
    return float(row.p[0] @ row.v / row.p[0].sum())


def _extreme(row: Case, anywhere: bool = False) -> float:
    values = row.v if anywhere else row.v[row.reachable]
    return float(values.max() if row.maximise else values.min())


def _with_radius(change: Callable[[float], float], ball: str = "") -> Callable[[Case], float]:
    return lambda row: estimate(
        row.but(ball=ball or row.ball, radius=np.array([change(float(row.radius[0]))]))
    )


def _when_saturated(fallback: Callable[[Case], float]) -> Callable[[Case], float]:
    def answer(row: Case) -> float:
        value = estimate(row)
        return fallback(row) if abs(value - _extreme(row)) <= 1e-12 * np.ptp(row.v) else value

    return answer


def _reversed(row: Case) -> float:
    return estimate(row.but(ball=EXACT_BALLS[row.ball].mirror))


def _lipschitz(row: Case) -> float:
    costs = np.ones((row.n_states, row.n_states)) if row.metric is None else row.metric
    slope = (np.abs(row.v[:, None] - row.v) / np.where(costs > 0, costs, np.inf)).max()
    return _mean(row) - row.sign * float(row.radius[0] * slope)


def _variance(row: Case) -> float:
    mean = _mean(row)
    return mean - row.sign * math.sqrt(row.radius[0] * (row.p[0] @ (row.v - mean) ** 2))


def _one_donor(row: Case) -> float:
    donor = np.where(row.p[0] > 0, row.sign * row.v, -np.inf).argmax()
    return _mean(row) - float(min(row.radius[0], row.p[0, donor]) * (row.v[donor] - _extreme(row)))


def _zero_state(row: Case) -> float:
    p, v = np.append(row.p, [[0]], axis=1), np.append(row.v, 0)
    return estimate(row.but(p=p, v=v, metric=None))


# The more particular come first: where two explain the answers equally well, the first is named.
MISTAKES = {
    "l1": Mistake(_with_radius(lambda r: r / 2), "matches L1, not TV: half the mass is moved"),
    "reversed": Mistake(_reversed, "KL arguments reversed"),
    "reversed-on-support": Mistake(
        lambda row: _reversed(row.but(nominal=True)),
        "KL arguments reversed, on the nominal support",
    ),
    "kept-on-support": Mistake(
        lambda row: estimate(row.but(nominal=True)),
        "nature is kept on the nominal support (if that is meant, pass support='nominal')",
    ),
    "leaves-support": Mistake(
        lambda row: estimate(row.but(nominal=False)), "nature leaves the nominal support"
    ),
    "fallback": Mistake(
        _when_saturated(_mean),
        "falls back to the nominal mean once the radius is large enough to reach the extreme value",
    ),
    "unreachable-extreme": Mistake(
        _when_saturated(lambda row: _extreme(row, anywhere=True)),
        "at a large radius, takes the value of a state of probability 0, which is out of reach",
    ),
    "clipped-values": Mistake(
        lambda row: estimate(row.but(v=np.maximum(row.v, 0))),
        "negative values are clipped at 0 (if v >= 0 is meant, pass nonnegative=True)",
    ),
    "clipped-result": Mistake(
        lambda row: max(estimate(row), 0),
        "a negative result is clipped at 0 (if v >= 0 is meant, pass nonnegative=True)",
    ),
    "lipschitz": Mistake(_lipschitz, "a Lipschitz bound in place of the optimum"),
    "variance": Mistake(_variance, "mean and standard deviation only: P >= 0 is ignored"),
    "no-metric": Mistake(lambda row: estimate(row.but(metric=None)), "ignores the metric"),
    "squared-metric": Mistake(
        lambda row: estimate(row if row.metric is None else row.but(metric=row.metric**2)),
        "the metric is squared",
    ),
    "one-donor": Mistake(_one_donor, "takes mass from one state only"),
    "zero-state": Mistake(_zero_state, "assumes that some state has the value 0"),
    "no-lower": Mistake(
        lambda row: estimate(row.but(lower=np.zeros(row.p.shape))), "ignores the lower bounds"
    ),
    "no-upper": Mistake(
        lambda row: estimate(row.but(upper=np.ones(row.p.shape))), "ignores the upper bounds"
    ),
    "bits": Mistake(_with_radius(lambda r: r * math.log(2)), "KL in bits, not nats"),
    "pinsker": Mistake(
        _with_radius(lambda r: math.sqrt(r / 2), "tv"),
        "the TV ball of Pinsker's inequality in place of the optimum",
    ),
    "doubled": Mistake(
        _with_radius(lambda r: 2 * r),
        "the radius counts double, as when an L1 radius is read as TV or a divergence is halved",
    ),
    "halved": Mistake(_with_radius(lambda r: r / 2), "the radius is halved"),
    "squared": Mistake(_with_radius(lambda r: r * r), "the radius is squared"),
    "rooted": Mistake(_with_radius(math.sqrt), "takes the square root of the radius"),
    "nominal": Mistake(_mean, "returns the nominal mean"),
    "extreme": Mistake(_extreme, "returns the extreme value of v, whatever the ball"),
    "opposite": Mistake(
        lambda row: estimate(row.but(maximise=not row.maximise)),
        "minimum and maximum are exchanged (see the option sense)",
    ),
}


def mistakes_of(ball: str) -> dict[str, Mistake]:
    return {name: known for name, known in MISTAKES.items() if name in EXACT_BALLS[ball].mistakes}
