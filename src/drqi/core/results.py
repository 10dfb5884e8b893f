"""What the solvers return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from drqi.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Extremum:
    """The extreme expectation over a ball: numbers for one row, arrays for many.

    `distribution` attains `value`, and is dense or sparse as the centre was. `dual` solves the
    ball's one-dimensional dual problem (for a best case, that of the worst case of -v). It
    is NaN for a ball that is known only by its constraints, whose `value` is not proved.
    """

    value: Any
    distribution: Any
    dual: Any


@dataclass(frozen=True, eq=False)
class Solution:
    """The values of a model, by state index; with a horizon, by step and then state.

    No value is further than `error_bound` from the exact one. `policy` holds action indices (-1
    where no action is allowed), or the probabilities of a stochastic policy that was evaluated.
    """

    values: Floats
    policy: NDArray[Any]
    start_value: float
    error_bound: float
    sweeps: int
    assumptions: tuple[str, ...]
    _q: Callable[[], Floats] = field(repr=False)

    @cached_property
    def q(self) -> Floats:
        """The action values, with -inf for actions not allowed. Computed when first read."""
        return self._q()
