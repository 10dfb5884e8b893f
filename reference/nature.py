"""Nature's problem for many rows: CVXPY proposes, and each row's duality gap decides.

A row's answer is accepted only if a feasible distribution and a dual bound enclose the minimum
tightly enough, whatever status the solver reports. The other rows are solved again with mpmath,
which must pass the same test or raise SolverError.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from drqi.core.arrays import Bools, Floats
from drqi.core.balls import Nominal
from drqi.core.problem import Inner, Sets
from drqi.core.progress import Progress
from drqi.reference.balls import SOLVERS, precise_row
from drqi.reference.rows import OutcomeRows, written_out

# Outside these limits one row can stall the conic solver for all that are stacked with it.
_LEAST_PROBABILITY = 1e-12
_RADII = (1e-8, 1e4)
_STACKED_VARIABLES = 20_000


@dataclass(frozen=True, eq=False)
class Reply:
    """Per row a value, a dual and the gap that bounds the value's error; per outcome its mass."""

    value: Floats
    dual: Floats
    gap: Floats
    probabilities: Floats


def inner(sets: Sets, v: Floats, accuracy: float = np.inf) -> Inner:
    rows, _ = written_out(sets, np.ones(sets.table.n_rows, dtype=np.bool_))
    reply = worst(rows, v[rows.columns], accuracy)
    cells, shape = (rows.owners, rows.columns), (sets.table.n_rows, sets.table.width)
    distribution = sparse.csr_array((reply.probabilities, cells), shape=shape)
    distribution.eliminate_zeros()
    return Inner(reply.value, reply.dual, distribution)


def worst(rows: OutcomeRows, y: Floats, accuracy: float = np.inf) -> Reply:
    """Minimise P.y in rows that are not empty, with gaps within the ball's own and `accuracy`."""
    value, dual, gap = np.zeros((3, len(rows.sizes)))
    if rows.ball is Nominal:
        return Reply(rows.total(rows.centre * y), dual, gap, rows.centre)
    solvers = SOLVERS[rows.ball]
    if solvers.precise is None:
        return by_cvxpy(rows, y)
    probabilities = np.zeros(len(y))
    spans = rows.greatest(y) - rows.least(y)
    limits = np.minimum(solvers.gap * spans, accuracy)
    solved, progress = np.zeros(len(spans), dtype=np.bool_), Progress()
    for stack in _stacks(rows, limits > rows.rounding * spans):
        part, outcomes = rows.take(stack)
        reply = by_cvxpy(part, y[outcomes])
        value[stack], dual[stack], gap[stack] = reply.value, reply.dual, reply.gap
        probabilities[outcomes] = reply.probabilities
        solved[stack] = reply.gap <= limits[stack]
        progress.report("reference: solved %d of %d rows", int(solved.sum()), len(solved))
    for done, row in enumerate(np.flatnonzero(~solved).tolist(), int(solved.sum())):
        progress.report("reference: solved %d of %d rows", done, len(solved))
        at = slice(rows.starts[row], rows.starts[row] + rows.sizes[row])
        value[row], dual[row], probabilities[at] = precise_row.solve(
            solvers.precise, solvers.has_multiplier, rows, row, at, y[at]
        )
        gap[row] = precise_row.GAP * spans[row]
    return Reply(value, dual, gap, probabilities)


def by_cvxpy(rows: OutcomeRows, y: Floats) -> Reply:
    """The primal programme's answers, good or bad."""
    low, solvers = rows.least(y), SOLVERS[rows.ball]
    span = rows.greatest(y) - low
    # Unscaled, solvers call answers optimal that are off by many times the range.
    unit = (y - rows.spread(low)) / rows.spread(np.where(span > 0, span, 1))
    with np.errstate(all="ignore"):
        proposal = solvers.primal(rows, unit)
        value = rows.total(proposal.probabilities * unit)
        residual = np.abs(rows.total(proposal.probabilities) - 1)
        gap = np.abs(value - proposal.bound) + residual + rows.rounding
        dual = span * proposal.dual + (0 if solvers.has_multiplier else low)
    return Reply(low + span * value, dual, span * gap, proposal.probabilities)


def _stacks(rows: OutcomeRows, wanted: Bools) -> Iterator[Bools]:
    """The `wanted` rows that suit CVXPY, in groups of a size that it handles well."""
    solvers = SOLVERS[rows.ball]
    if not rows.is_box:
        wanted = wanted & (rows.radius > 0) & np.isfinite(rows.radius)
    if solvers.is_conic:
        rarest = rows.least(np.where(rows.centre > 0, rows.centre, 1))
        usual = (rows.radius >= _RADII[0]) & (rows.radius <= _RADII[1])
        wanted = wanted & usual & (rarest >= _LEAST_PROBABILITY)
    variables = rows.sizes * (rows.total(rows.centre > 0) if solvers.moves_between_outcomes else 1)
    wanted = wanted & (variables <= _STACKED_VARIABLES)
    groups = np.cumsum(variables * wanted) // _STACKED_VARIABLES
    for group in np.unique(groups[wanted]):
        yield wanted & (groups == group)
