"""Ambiguity sets in which the actions of a state share one budget."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from drqi.core import balls
from drqi.core.arrays import Csr, Floats
from drqi.core.errors import InputError


@dataclass(frozen=True)
class SRectangular:
    """In each state, all rows P(a) with sum over a of D(P(a), q(a)) <= radius.

    Nature must divide the radius before it knows the action, so the best policy may be random.

    Attributes:
        ball: It gives D, the support and the radius, which is one number or one for each state.
            It is a `TV`, `L2`, `KL`, `ChiSquare` or `Likelihood`.

    >>> import drqi
    >>> coins = drqi.MDP(np.full((2, 2, 2), 0.5), [[0, 0], [1, 1]], gamma=0.5)
    >>> found = drqi.solve(coins, drqi.SRectangular(drqi.TV(0.2)))
    >>> found.values.round(6), found.policy[0].round(6)
    (array([0.4, 1.4]), array([0.5, 0.5]))
    """

    ball: balls.Ball

    def __post_init__(self) -> None:
        if not isinstance(self.ball, balls.Ball) or not balls.solved_as(self.ball).is_shareable:
            names = ", ".join(name for name, known in balls.BALLS.items() if known.is_shareable)
            raise InputError(f"an s-rectangular set takes a ball among {names}, not {self.ball!r}")

    @property
    def name(self) -> str:
        return f"s-{self.ball.name}"

    @property
    def radius(self) -> Floats:
        return self.ball.radius

    @property
    def support(self) -> "str | Csr":
        return self.ball.support

    def _by_pair(self, n_states: int, n_actions: int) -> tuple[balls.Ball, Floats]:
        """The ball in which each action has its state's whole budget, and those budgets."""
        radius = self.ball.radius
        if radius.size != 1 and radius.shape != (n_states,):
            raise InputError(
                "the actions of a state share the radius of an s-rectangular set, so it must be "
                f"one number or one for each state, of shape ({n_states},), not {radius.shape}"
            )
        ball, budgets = copy(self.ball), np.full(n_states, radius.ravel())
        ball.radius = budgets.repeat(n_actions)
        return ball, budgets
