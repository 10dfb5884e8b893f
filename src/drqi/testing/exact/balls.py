"""The balls that the oracle knows. Each has a record beside its geometry."""

from functools import cache

from drqi.core.balls import BALLS, Ball
from drqi.core.errors import InputError, choose
from drqi.testing.exact import boxes, divergences, norms, transport
from drqi.testing.exact.case import ExactBall, Shareable
from drqi.testing.exact.constrained import Constrained

_RECORDS = (*divergences.BALLS, *transport.BALLS, *boxes.BALLS, *norms.BALLS)
EXACT_BALLS = {
    ball.name: ball
    for ball in sorted(
        _RECORDS, key=lambda b: (not b.is_common, list(BALLS).index(b.drawn_as.name))
    )
}
SHAREABLE = [name for name, ball in EXACT_BALLS.items() if isinstance(ball.geometry, Shareable)]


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
    return ExactBall(
        ball.__name__, ball.__name__, ball, ball.leaves_support, Constrained(ball), is_common=True
    )
