"""What a back end is asked to solve, as plain arrays, and what it must answer.

Models and logs are both reduced to a `Problem`, so a back end knows about neither.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from drqi.core import accuracy
from drqi.core.arrays import Bools, Csr, Floats, Ints, any_in_row
from drqi.core.balls import Ball
from drqi.core.sparse_rows import SparseRows


@dataclass(frozen=True, eq=False)
class Sets:
    """One ambiguity set for each row of `table`.

    ball: a built-in ball, `Nominal` for the centre alone, or `Ball` for a user's `constraints`.
    table: the centres. A row may list a column more than once, for outcomes that differ in reward
        or ending, except with `metric`, `uniform`, `unlisted_upper` or a ball that
        `counts_outcomes`. Nature may move mass to a listed entry of weight 0 wherever the ball
        itself permits.
    radius: one per row, possibly infinite. `Nominal` and intervals ignore it.
    open: nature may also use the columns that a row does not list.
    uniform: per row, a mass that the centre has on every column on top of the listed weights, as an
        add-L estimate does. It needs `open`, and a table without rewards or endings.
    metric: Wasserstein's (width, width) costs; None is the discrete metric.
    lower, upper: an interval's bounds for each listed entry.
    unlisted_upper: per row, an open interval's upper bound on each unlisted column.
    weights: those of a `WeightedBall`, by column, or by row and column if the sets are not `open`.

    A centre sums to 1 only up to rounding; what is meant is the row divided by its exact sum.
    """

    ball: type[Ball]
    table: SparseRows
    radius: Floats
    open: bool = False
    uniform: Floats | None = None
    metric: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    unlisted_upper: Floats | None = None
    constraints: Callable[[Any, Floats, float], Any] | None = None
    weights: "Floats | Csr | None" = None

    def entry_weights(self) -> Floats | None:
        """`weights` for each listed entry."""
        if isinstance(self.weights, np.ndarray):
            return self.weights[self.table.columns]
        return None if self.weights is None else self.table.read(self.weights)


@dataclass(frozen=True, eq=False)
class Problem:
    """A robust Bellman operator. For row i = s * A + a,

        Q(s, a) = clip(pair_rewards[i] + min over P in set i of E_P y, floor, ceiling)

    with max in place of min if `optimistic`. Let W be the S state values followed by
    `fixed_values`, one number per column. Then the target y is

        table.rewards[k] + gamma W[column k]   for a listed entry k; without W if table.ends[k]
        unlisted_rewards[i] + gamma W[j]       for an unlisted column j

    where absent rewards are 0. V(s) is the greatest allowed Q(s, a), or its mean under a policy.
    A state with no allowed action is worth 0, or its entry in `terminal_values`. Rows that are not
    allowed are never read.

    `endless` may be +inf or -inf with gamma 1, if no reward has the other sign. Play must then come
    to a state with no action and a finite value: any chance of ending in another way, or of never
    ending, is worth `endless`.

    With `budgets`, one for each state, the set is s-rectangular: the radii of a state's rows are
    nature's to choose, and sum to at most its budget. V(s) is then the value of the game in which
    the agent mixes its actions. Such a problem is a model, and has a discount or a horizon. Its Q
    is that of nature's reply: without a policy, the lesser of V(s) and the Q of the centre.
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
    terminal_values: Floats | None = None
    endless: float = 0.0
    budgets: Floats | None = None

    @property
    def n_states(self) -> int:
        return int(self.allowed.shape[0])

    @property
    def n_actions(self) -> int:
        return int(self.allowed.shape[1])

    @cached_property
    def acting(self) -> Bools:
        """The states that have an action."""
        return any_in_row(self.allowed)

    @property
    def is_model(self) -> bool:
        """Whether it has none of the parts that only estimates from a log need."""
        is_clipped = self.floor > -np.inf or self.ceiling < np.inf
        is_smoothed = self.sets.uniform is not None or self.sets.unlisted_upper is not None
        return not (is_clipped or is_smoothed or len(self.fixed_values))

    def unpaid(self) -> "Problem":
        """The same moves, with no reward anywhere."""
        sets = replace(self.sets, table=replace(self.sets.table, rewards=None))
        nothing = np.zeros(sets.table.n_rows)
        return replace(self, sets=sets, pair_rewards=nothing, unlisted_rewards=None)


@dataclass(frozen=True, eq=False)
class Inner:
    """Per row: min P.v, the dual optimiser, and a minimising P."""

    value: Floats
    dual: Floats
    distribution: Csr


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """`error_bound` bounds the sup-norm distance from `values` to the true fixed point.

    `actions` is optimal to that accuracy, and -1 where no action is allowed. Where a policy was
    given, it is that policy's most likely action. `errors`, if any, bounds each state's own error.
    A problem with budgets gives the probabilities of the `policy`, and the `q` of nature's reply.
    """

    values: Floats
    actions: Ints
    error_bound: float
    sweeps: int
    rows_evaluated: int
    errors: Floats | None = None
    policy: Floats | None = None
    q: Floats | None = None

    @property
    def by_state(self) -> float | Floats:
        return self.error_bound if self.errors is None else self.errors

    def meets(self, tol: float | None, rtol: float | None) -> bool:
        return accuracy.is_met(self.values, self.by_state, tol, rtol)


@dataclass(frozen=True, eq=False)
class Iterate:
    """Q_k and V_k, each within `error_bound` of what exact arithmetic gives after k sweeps.

    `errors`, if any, bounds the error of each value. A problem with budgets gives the `policy`.
    """

    values: Floats
    q: Floats
    error_bound: float
    sweeps: int
    errors: Floats | None = None
    policy: Floats | None = None


class Backend(Protocol):
    """What `drqi.fast.backend` and `drqi.reference.backend` each provide, with no code in common.

    A policy is (S, A) probabilities that are 0 on actions not allowed; None means the best action.
    A Q table is (S, A), with -inf for actions not allowed.
    """

    def inner(self, sets: Sets, v: Floats) -> Inner:
        """Solve each row's inner problem. The table has no rewards or endings.

        The dual is the ball's multiplier lambda or its threshold eta, as the manual gives them. It
        is infinite where the supremum is not attained.
        """

    def bellman(self, problem: Problem, values: Floats) -> Floats:
        """The Q table after one step from `values`, which may be `endless` in places."""

    def fixed_point(
        self, problem: Problem, policy: Floats | None, tol: float | None, rtol: float | None = None
    ) -> FixedPoint:
        """Solve V = T V as `drqi.core.accuracy` asks, or raise SolverError.

        With gamma 1 the answer is the expected total reward. A value that is not finite is an
        InputError, unless `endless` makes it so.
        """

    def iterate(
        self, problem: Problem, policy: Floats | None, start: Floats, sweeps: int, until: float = 0
    ) -> Iterate:
        """Plain iteration from `start`: `sweeps` steps, or fewer once V moves less than `until`."""

    def backward(
        self,
        stages: Sequence[Problem],
        policy: Floats | None,
        final: Floats | None = None,
        *,
        by_state: bool = False,
    ) -> Iterate:
        """Backward induction from `final`, or V = 0. The policy and the result have a step axis.

        `by_state` asks for `errors`, and needs stages that are models.
        """
