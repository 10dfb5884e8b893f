"""Which outcomes nature can cause, and which it can rule out.

On a cycle without reward the Bellman inequalities hold with equality, which rounded arithmetic
cannot confirm. These two tests confirm them by comparing outcomes, with no sum of values.
"""

from dataclasses import replace

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints, entry_rows
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows
from drqi.fast.balls.exits import ROUNDED_RADIUS, total
from drqi.fast.packing import kernel_of


def can_cap(problem: Problem, values: Floats, levels: Floats, rows: Bools) -> Bools:
    """Which of `rows` have a distribution whose every target is at most the state's level."""
    sets, targets, caps = _outcomes(problem, values, levels, rows, np.inf)
    with np.errstate(divide="ignore", invalid="ignore"):
        needed = kernel_of(sets).exit_distance(sets, targets > caps)
    return rows & (needed <= sets.radius * (1 + ROUNDED_RADIUS))


def must_reach(problem: Problem, values: Floats, levels: Floats, rows: Bools) -> Bools:
    """Which of `rows` have no distribution with a target below the state's level."""
    sets, targets, floors = _outcomes(problem, values, levels, rows, -np.inf)
    return np.asarray(rows & (total(sets, _possible(sets) & (targets < floors)) == 0))


def _outcomes(
    problem: Problem, values: Floats, levels: Floats, rows: Bools, towards: float
) -> tuple[Sets, Floats, Floats]:
    """The sets of `rows` with all that matters listed; each entry's target, and its level."""
    sets = problem.sets
    keep = np.repeat(rows, np.diff(sets.table.indptr))
    table = sets.table.select(keep)
    if sets.lower is not None and sets.upper is not None:
        sets = replace(sets, lower=sets.lower[keep], upper=sets.upper[keep])
    if sets.open:
        everywhere = sets.metric is not None
        keys = _all_keys(table, rows) if everywhere else _cheapest_unlisted(table, values, rows)
        table = table.listing(keys, problem.unlisted_rewards)
    owners = entry_rows(table.indptr)
    paid = problem.pair_rewards[owners]
    if table.rewards is not None:
        paid = _rounded_sum(paid, table.rewards, towards)
    later = values[table.columns] * (1 if table.ends is None else ~table.ends)
    targets = _rounded_sum(paid, later, towards)
    return replace(sets, table=table), targets, levels[owners // problem.n_actions]


def _rounded_sum(first: Floats, second: Floats, towards: float) -> Floats:
    total = first + second
    return np.where((first == 0) | (second == 0), total, np.nextafter(total, towards))


def _all_keys(table: SparseRows, rows: Bools) -> Ints:
    return np.add.outer(np.flatnonzero(rows) * table.width, np.arange(table.width)).ravel()


def _cheapest_unlisted(table: SparseRows, values: Floats, rows: Bools) -> Ints:
    """Each row's unlisted column of least value: its place in the ranking is the first gap."""
    ranking = np.argsort(values, kind="stable")
    keys = np.unique(entry_rows(table.indptr) * table.width + np.argsort(ranking)[table.columns])
    owners, ranks = np.divmod(keys, table.width)
    gapless = ranks == np.arange(len(keys)) - np.searchsorted(owners, owners)
    gaps = np.bincount(owners[gapless], minlength=table.n_rows)
    found = np.flatnonzero(rows & (gaps < table.width))
    return np.asarray(found * table.width + ranking[gaps[found]])


def _possible(sets: Sets) -> Bools:
    """Every entry that can get mass, and perhaps some that cannot."""
    if sets.upper is not None:
        return sets.upper > 0
    centre = sets.table.weights > 0
    if sets.constraints is not None:
        return np.ones_like(centre)
    if not kernel_of(sets).leaves:
        return centre
    has_free_moves = sets.metric is not None and (sets.metric == 0).sum() > len(sets.metric)
    return centre | np.repeat(sets.radius > 0, np.diff(sets.table.indptr)) | has_free_moves
