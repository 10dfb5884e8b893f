"""The records that kernels read and write. An array that does not apply is empty.

Kernels always minimise. An optimistic problem reaches them with its targets negated by `sign`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from drqi.core.arrays import Bools, Columns, Floats, Ints
from drqi.core.problem import Sets


class Model(NamedTuple):
    """A `Problem`, flattened. For intervals `weights` and `uniform` hold the upper bounds.

    has_centre: `weights` alone is a distribution in each row's set. is_exact: it is the only one.
    ball_weights: those of a `WeightedBall`, by column or by entry. variant: see `Kernel`.
    """

    indptr: Ints
    columns: NDArray[np.uint32]
    weights: Floats
    lower: Floats
    ball_weights: Floats
    rewards: Floats
    ends: Bools
    radius: Floats
    uniform: Floats
    metric: Floats
    by_cost: Columns
    unlisted_rewards: Floats
    pair_rewards: Floats
    allowed: Bools
    n_actions: int
    variant: int
    open: bool
    has_centre: bool
    is_exact: bool
    sign: float
    floor: float
    ceiling: float


class Field(NamedTuple):
    """What a sweep knows about the columns' discounted values, `worth`.

    cheapest: columns in rising order of worth, as many as a row can need.
    summary: what the ball prepared for rows that have a part on every column.
    stamp: differs from sweep to sweep, and so dates whatever is kept in `Scratch`.
    slack: a search may stop at this error, which it reports, and then record an infeasible choice.
    """

    worth: Floats
    low: float
    high: float
    mean: float
    cheapest: Ints
    summary: Floats
    stamp: int
    slack: float = 0.0


class SweepJob(NamedTuple):
    """What a sweep is to do, and where its results go.

    shares: a policy's weight on each row; empty for the best action.
    rise: no Q is this far above its `reach`. If it is infinite, every row is evaluated.
    lag: by about how much a typical Q has risen less than that. It only guides prefetching.
    reach: per row, an upper bound on Q, which spares rows that cannot be best.
    warm: per row, two numbers from which the ball resumes its search; zeros are a cold start.
    slots: where each row's part of `mass` and `outcome` begins, if nature's choice is wanted.
    outcome: a table entry, or the number of entries plus an unlisted column. One past the last
        column stands for all columns in equal parts.
    """

    shares: Floats
    rise: float
    lag: float
    q: Floats
    values: Floats
    actions: Ints
    reach: Floats
    warm: Floats
    slots: Ints
    mass: Floats
    outcome: Ints
    dual: Floats


class Scratch(NamedTuple):
    """One thread's working memory. Row j of `memo` is valid if `dated[j]` is the field's stamp.

    A ball that keeps nothing in `memo` from row to row may use `dated` to mark columns.
    """

    targets: Floats
    atoms: Floats
    masses: Floats
    memo: Floats
    dated: Ints


class Row(NamedTuple):
    """One inner problem: weights `p` on targets `y`, and `each` more on every column.

    `total` sums `p`. The targets that have weight lie in [low, high], and `least` is the least
    that nature may use. `mass` and `outcome` are empty unless nature's choice is wanted.
    """

    number: int
    start: int
    p: Floats
    y: Floats
    total: float
    each: float
    low: float
    high: float
    least: float
    radius: float
    warm: Floats
    mass: Floats
    outcome: Ints


class Answer(NamedTuple):
    """A row's minimum, to within `error`. `spill` is mass that nature puts on the least target."""

    value: float
    dual: float
    error: float
    spill: float


# The `spill` of a ball that has itself recorded all of nature's choice, the outcomes included.
PLACED = -1.0

# The greatest error of a state's value and of an evaluated Q, and the rows evaluated. It is a plain
# tuple because Numba runs Python code to return a named one, and crashes if Ctrl-C interrupts that.
Report: TypeAlias = tuple[float, float, int]


class Solved(NamedTuple):
    """Inner problems: their radii, their duals, their minima, and those at an infinite radius."""

    radius: Floats
    dual: Floats
    worst: Floats
    least: Floats


@dataclass(frozen=True)
class Kernel:
    """A ball, as the solver sees it.

    summarise: makes `Field.summary` from the columns' worth. With None, a uniform part is listed.
    exit_distance: per row, the least distance from the centre to a distribution without the barred
        entries, and NaN where there is none: an infinite radius must not admit those rows.
    leaves: whether nature may use outcomes to which the centre gives no weight.
    memo: the shape of `Scratch.memo`.
    has_relative_dual: the ball's dual is the kernel's less the least target.
    variant: tells apart the balls that share a `sweep`, and so its compilation.
    survey: for open sets, makes `Field.cheapest` and `Field.summary` from the columns' worth, the
        length of the longest row, and whether a column's target depends on its being listed.
    receivers: per row of open sets, how many of the cheapest unlisted columns can get mass; by
        default one.
    is_diffuse: any number of them can, so nature's choice is only sketched unless all are listed.
    slope: for a ball that `is_shareable`. Its dual objective at a fixed dual is convex in the
        radius, and below the worst case. This gives how steeply the tangent falls, and how much of
        an error in the values that slope inherits.
    """

    sweep: Callable[[Model, Field, SweepJob, Scratch, int, int], Report]
    summarise: Callable[[Floats], Floats] | None
    exit_distance: Callable[[Sets, Bools], Floats]
    leaves: bool
    memo: tuple[int, int] = (0, 0)
    has_relative_dual: bool = False
    variant: int = 0
    survey: Callable[[Floats, int, bool], tuple[Ints, Floats]] | None = None
    receivers: Callable[[Sets], Ints] | None = None
    is_diffuse: bool = False
    slope: Callable[[Solved], tuple[Floats, Floats | float]] | None = None


def lines(sets: Sets, count: int, more: int = 0) -> tuple[int, int]:
    """A `memo` of `count` lines, each with room for a row twice, `more` outcomes, and a margin."""
    return count, 2 * int(np.diff(sets.table.indptr).max(initial=0)) + more + 64


def read_only(array: NDArray[Any] | None, dtype: type, ndim: int = 1) -> NDArray[Any]:
    """A view of one fixed type, since Numba would compile again for any other."""
    given = np.empty((0,) * ndim, dtype) if array is None else array
    view: NDArray[Any] = np.ascontiguousarray(given, dtype).view()
    view.flags.writeable = False
    return view
