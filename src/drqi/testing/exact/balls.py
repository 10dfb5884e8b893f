"""All that the oracle knows of each ball, as one record in `EXACT_BALLS`."""

import math
from functools import cache

from drqi.core import balls
from drqi.core.balls import Ball
from drqi.core.errors import InputError, choose
from drqi.testing.exact import divergences
from drqi.testing.exact.case import ExactBall
from drqi.testing.exact.constrained import Constrained
from drqi.testing.exact.geometries import Box
from drqi.testing.exact.transport import Transport

_MASS = {0.5: "matches L1, not TV: half the mass is moved", 2: "an L1 radius is read as TV"}
_NATS = {math.log(2): "KL in bits, not nats"}
_HALF = {2.0: "the divergence has a factor 1/2"}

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
