"""What a back end is asked to solve, as plain arrays.

Models and logs are both reduced to a `Problem`, so a back end knows about neither.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.core.balls import Ball
from drqi.core.table import Table


@dataclass(frozen=True, eq=False)
class Sets:
    """One ambiguity set for each row of `table`.

    ball: a built-in ball, `Nominal` for the centre alone, or `Ball` for a user's `constraints`.
    table: the centres. A row may list a column more than once, for outcomes that differ in reward
        or ending, except with `metric`, `uniform` or `unlisted_upper`. Nature may move mass to a
        listed entry of weight 0 wherever the ball itself permits.
    radius: one per row, possibly infinite. `Nominal` and intervals ignore it.
    open: nature may also use the columns that a row does not list.
    uniform: per row, a mass that the centre has on every column on top of the listed weights, as an
        add-L estimate does. It needs `open`, and a table without rewards or endings.
    metric: Wasserstein's (width, width) costs; None is the discrete metric.
    lower, upper: an interval's bounds for each listed entry.
    unlisted_upper: per row, an open interval's upper bound on each unlisted column.

    A centre sums to 1 only up to rounding; what is meant is the row divided by its exact sum.
    """

    ball: type[Ball]
    table: Table
    radius: Floats
    open: bool = False
    uniform: Floats | None = None
    metric: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    unlisted_upper: Floats | None = None
    constraints: Callable[[Any, Floats, float], Any] | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """A robust Bellman operator. For row i = s * A + a,

        Q(s, a) = clip(pair_rewards[i] + min over P in set i of E_P y, floor, ceiling)

    with max in place of min if `optimistic`. Let W be the S state values followed by
    `fixed_values`, one number per column. Then the target y is

        table.rewards[k] + gamma W[column k]   for a listed entry k; without W if table.ends[k]
        unlisted_rewards[i] + gamma W[j]       for an unlisted column j

    where absent rewards are 0. V(s) is the greatest allowed Q(s, a), or its mean under a policy.
    A state with no allowed action is worth 0. Rows that are not allowed are never read.
    """

    sets: Sets
    allowed: Bools
    gamma: float
    pair_rewards: Floats
    unlisted_rewards: Floats | None = None
    fixed_values: Floats = field(default_factory=lambda: np.zeros(0))
    floor: float = -np.inf
    ceiling: float = np.inf
    optimistic: bool = False

    @property
    def n_states(self) -> int:
        return int(self.allowed.shape[0])

    @property
    def n_actions(self) -> int:
        return int(self.allowed.shape[1])
