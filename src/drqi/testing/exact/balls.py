"""All that the oracle knows of each ball, as one record in `EXACT_BALLS`."""

import math
from functools import cache, partial

from drqi.core import balls
from drqi.core.balls import Ball
from drqi.core.errors import InputError, choose
from drqi.testing.exact import divergences
from drqi.testing.exact.case import ExactBall
from drqi.testing.exact.constrained import Constrained
from drqi.testing.exact.geometries import Box, CentredBox
from drqi.testing.exact.norms import Euclidean, WeightedTV
from drqi.testing.exact.transport import Transport

_MASS = {0.5: "matches L1, not TV: half the mass is moved", 2: "an L1 radius is read as TV"}
_NATS = {math.log(2): "KL in bits, not nats"}
_HALF = {2.0: "the divergence has a factor 1/2"}

_LINF = CentredBox(lambda q, r: (q - r, q + r))
_CVAR = CentredBox(lambda q, r: (0, q / (1 - r) if r < 1 else 1))
_CONTAMINATION = CentredBox(lambda q, r: ((1 - r) * q, 1))
_rare = partial(ExactBall, is_common=False)

# The oracle has its own `leaves_support`, since a wrong flag that was shared would pass.
EXACT_BALLS = {
    ball.name: ball
    for ball in (
        ExactBall("tv", "TV", balls.TV, True, divergences.TV, ("norm",), _MASS),
        ExactBall(
            "wasserstein", "Wasserstein", balls.Wasserstein, True, Transport(), ("metric",), _MASS
        ),
        ExactBall("kl", "KL", balls.KL, False, divergences.KL, (), _NATS, mirror="likelihood"),
        ExactBall("chi2", "chi-square", balls.ChiSquare, False, divergences.CHI2, (), _HALF),
        ExactBall(
            "likelihood",
            "likelihood",
            balls.Likelihood,
            True,
            divergences.LIKELIHOOD,
            (),
            _NATS,
            mirror="kl",
        ),
        ExactBall("interval", "interval", balls.Interval, True, Box()),
        _rare("weighted-tv", "weighted TV", balls.TV, True, WeightedTV(), ("norm",), _MASS),
        _rare("l2", "L2", balls.L2, True, Euclidean()),
        _rare("linf", "L-infinity", balls.LInf, True, _LINF),
        _rare("cvar", "CVaR", balls.CVaR, False, _CVAR, largest_radius=1),
        _rare(
            "contamination",
            "contamination",
            balls.Contamination,
            True,
            _CONTAMINATION,
            largest_radius=1,
        ),
    )
}


def exact_ball(ball: object) -> ExactBall:
    """The record for a ball's name, or for a subclass of `drqi.Ball`."""
    if isinstance(ball, Ball):
        raise InputError(f"the check chooses the radii, so pass the class {type(ball).__name__}")
    if isinstance(ball, type) and issubclass(ball, Ball):
        if ball.constraints is not Ball.constraints:
            return _own_ball(ball)  # type: ignore[arg-type]
        if not ball.name:
            raise InputError(f"{ball.__name__} needs a method constraints(self, p, q, radius)")
        ball = ball.name
    choose(ball, "ball", EXACT_BALLS, repr)
    return EXACT_BALLS[str(ball)]


@cache
def _own_ball(ball: type[Ball]) -> ExactBall:
    return ExactBall(ball.__name__, ball.__name__, ball, ball.leaves_support, Constrained(ball))
