"""The balls that bound each probability by itself, and so are intervals around their centre."""

from collections.abc import Callable
from typing import Any

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.balls import Contamination, CVaR, LInf
from drqi.reference.balls import interval, programme
from drqi.reference.balls.precise_row import PreciseAnswer, PreciseRow, Real
from drqi.reference.balls.precision import mpf
from drqi.reference.rows import OutcomeRows


def _solvers(ends: Callable[[Real, Real], tuple[Real, Real]]) -> programme.Solvers:
    """`ends` gives the bounds on a probability from the centre's, and a radius of at most 1."""

    def box(centre: list[Real], radii: list[Real]) -> tuple[list[Any], list[Any]]:
        pairs = [ends(q, min(radius, 1)) for q, radius in zip(centre, radii, strict=True)]
        return [max(low, 0) for low, _ in pairs], [min(high, 1) for _, high in pairs]

    def primal(rows: OutcomeRows, y: Floats) -> programme.Proposal:
        lower, upper = np.array(box(rows.centre.tolist(), rows.spread(rows.radius).tolist()), float)
        return interval.primal_between(rows, y, lower, upper)

    def precisely(row: PreciseRow) -> PreciseAnswer:
        lower, upper = box(row.q, [row.radius] * len(row.q))
        return interval.precisely_between(row, [*map(mpf, lower)], [*map(mpf, upper)])

    return programme.Solvers(primal, precisely)


SOLVERS = {
    LInf: _solvers(lambda q, radius: (q - radius, q + radius)),
    CVaR: _solvers(lambda q, radius: (0, q / (1 - radius) if radius < 1 else 1)),
    Contamination: _solvers(lambda q, radius: ((1 - radius) * q, 1)),
}
