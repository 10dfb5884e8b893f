"""What `solve` and `evaluate` return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.mdp import MDP


@dataclass(frozen=True, eq=False)
class Solution:
    """The values of a model, by state index; with a horizon, by step and then state.

    Attributes:
        values: No value is further than `error_bound` from the exact one.
        policy: Action indices, with -1 where no action is allowed; or the probabilities of a
            stochastic policy that was evaluated. With an `SRectangular` set, always probabilities.
        start_value: The mean of the values over the model's start.
        error_bound: It is proved, unless `assumptions` says otherwise.
        errors: A bound for each of `values`, which is at most `error_bound`.
        sweeps: How often the Bellman operator was applied.
        assumptions: What the solution takes for granted beyond the model.
    """

    values: Floats
    policy: Ints | Floats
    start_value: float
    error_bound: float
    sweeps: int
    assumptions: tuple[str, ...]
    errors: Floats = field(repr=False)
    _q: Callable[[], Floats] = field(repr=False)

    @cached_property
    def q(self) -> Floats:
        """The action values, with -inf for actions not allowed, or +inf if the agent minimises.

        They are computed when first read.
        """
        return self._q()


def start_mean(mdp: MDP, by_state: Floats) -> float:
    """The mean over the start, to which a state that is no start adds nothing, even if infinite."""
    starts = np.flatnonzero(mdp.start > 0)
    return float(mdp.start[starts] @ by_state[starts])
