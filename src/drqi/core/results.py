"""What the solvers return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from drqi.core.arrays import Csr, Floats, Ints


@dataclass(frozen=True, eq=False)
class Extremum:
    """The extreme expectation over a ball: numbers for one row, arrays for many.

    Attributes:
        value: The expectation.
        distribution: One that attains it; dense or sparse as the centre was.
        dual: The solution of the ball's one-dimensional dual problem; for a best case, that of the
            worst case of -v. NaN for a ball of your own, whose `value` is not proved.
    """

    value: float | Floats
    distribution: "Floats | Csr"
    dual: float | Floats


@dataclass(frozen=True, eq=False)
class Solution:
    """The values of a model, by state index; with a horizon, by step and then state.

    Attributes:
        values: No value is further than `error_bound` from the exact one.
        policy: Action indices, with -1 where no action is allowed; or the probabilities of a
            stochastic policy that was evaluated.
        start_value: The mean of the values over the model's start.
        error_bound: It is proved, unless `assumptions` says otherwise.
        sweeps: How often the Bellman operator was applied.
        assumptions: What the solution takes for granted beyond the model.
    """

    values: Floats
    policy: Ints | Floats
    start_value: float
    error_bound: float
    sweeps: int
    assumptions: tuple[str, ...]
    _q: Callable[[], Floats] = field(repr=False)

    @cached_property
    def q(self) -> Floats:
        """The action values, with -inf for actions not allowed. Computed when first read."""
        return self._q()
