"""From a `Problem` to the kernel for its ball and the arrays that this kernel reads."""

from dataclasses import replace

import numpy as np

from drqi.core.arrays import Floats, Ints, entry_rows
from drqi.core.balls import Nominal
from drqi.core.errors import InputError
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.fast.balls import KERNELS
from drqi.fast.layout import Kernel, Model, read_only

MAX_ADDED = 5_000_000


def kernel_of(sets: Sets) -> Kernel:
    return KERNELS[sets.ball](sets)


def everywhere(sets: Sets) -> Floats | None:
    """What each row has on every column: a mass, or for intervals an upper bound."""
    return sets.uniform if sets.upper is None else sets.unlisted_upper


def receivers(sets: Sets) -> Ints:
    """For each row, how many of its cheapest unlisted columns nature may need."""
    count = kernel_of(sets).receivers if sets.open else None
    return np.ones(sets.table.n_rows, np.int64) if count is None else count(sets)


def simplified(problem: Problem, explicit: bool) -> Problem:
    """The same problem in a form that kernels take. If `explicit`, no part is left uniform."""
    sets, table = problem.sets, problem.sets.table
    uneven = (sets.metric, table.rewards, table.ends, problem.unlisted_rewards)
    kernel = kernel_of(sets)
    is_listed = explicit or kernel.summarise is None or any(part is not None for part in uneven)
    if everywhere(sets) is not None and is_listed:
        sets = _spelled_out(sets, problem.unlisted_rewards)
    if explicit and sets.open and kernel.is_diffuse:
        sets = closed(replace(problem, sets=sets))
    # Where nature keeps to the centre, an entry of weight 0 must not set the range of the targets.
    keeps_to_centre = sets.upper is None and not kernel.leaves
    if keeps_to_centre and not sets.table.weights.min(initial=1) > 0:
        sets = replace(sets, table=sets.table.select(sets.table.weights > 0))
    return problem if sets is problem.sets else replace(problem, sets=sets)


def closed(problem: Problem) -> Sets:
    """The problem's open sets, with every column listed in the rows that are allowed."""
    sets, rows = problem.sets, np.flatnonzero(problem.allowed)
    added = len(rows) * sets.table.width - len(sets.table.columns)
    if added > MAX_ADDED:
        ball = sets.ball.name if sets.weights is None else f"weighted {sets.ball.name}"
        raise InputError(
            f"on the whole simplex the {ball} ball needs {added:,} more transitions written out, "
            f"and the limit is {MAX_ADDED:,}. Only worst-case distributions, gamma 1, rtol and "
            'a very small tol need that: do without them, or pass support="nominal"'
        )
    return replace(sets, table=_listing(sets.table, rows, problem.unlisted_rewards), open=False)


def _listing(table: SparseRows, rows: Ints, unlisted_rewards: Floats | None) -> SparseRows:
    if unlisted_rewards is not None and table.rewards is None:
        table = replace(table, rewards=np.zeros(len(table.columns)))
    keys = rows[:, None] * table.width + np.arange(table.width)
    return table.listing(keys.ravel(), unlisted_rewards)


def _spelled_out(sets: Sets, unlisted_rewards: Floats | None) -> Sets:
    """List every column in the rows that have a part on all of them."""
    table, each = sets.table, everywhere(sets)
    assert each is not None
    full = _listing(table, np.flatnonzero(each), unlisted_rewards)
    added = each[entry_rows(full.indptr)]
    if sets.upper is None:
        return replace(sets, table=replace(full, weights=full.weights + added), uniform=None)
    listed, lower = np.searchsorted(full.keys(), table.keys()), np.zeros(len(added))
    lower[listed], added[listed] = sets.lower, sets.upper
    return replace(sets, table=full, lower=lower, upper=added, unlisted_upper=None)


def model_of(problem: Problem, kernel: Kernel) -> Model:
    sets, table = problem.sets, problem.sets.table
    rewards, ends = table.rewards, table.ends
    if rewards is not None or ends is not None:
        rewards = np.zeros(len(table.columns)) if rewards is None else rewards
        ends = np.zeros(len(table.columns), np.bool_) if ends is None else ends
    by_cost = None if sets.metric is None else np.argsort(sets.metric, axis=1)
    weights = sets.weights if isinstance(sets.weights, np.ndarray) else sets.entry_weights()
    return Model(
        read_only(table.indptr, np.int64),
        read_only(table.columns, np.int32).view(np.uint32),
        read_only(table.weights if sets.upper is None else sets.upper, np.float64),
        read_only(sets.lower, np.float64),
        read_only(weights, np.float64),
        read_only(rewards, np.float64),
        read_only(ends, np.bool_),
        read_only(sets.radius, np.float64),
        read_only(everywhere(sets), np.float64),
        read_only(sets.metric, np.float64, 2),
        read_only(by_cost, np.int32, 2),
        read_only(problem.unlisted_rewards, np.float64),
        read_only(problem.pair_rewards, np.float64),
        read_only(problem.allowed.ravel(), np.bool_),
        problem.n_actions,
        kernel.variant,
        bool(sets.open and kernel.leaves),
        sets.upper is None and sets.uniform is None,
        sets.ball is Nominal and sets.uniform is None,
        -1.0 if problem.optimistic else 1.0,
        float(problem.floor),
        float(problem.ceiling),
    )
