"""Tables that list just the outcomes which nature may use."""

from dataclasses import replace

import numpy as np

from drqi.core.arrays import Bools, Ints, entry_rows
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows


def only_allowed(problem: Problem) -> Problem:
    sets = problem.sets
    keep = problem.allowed.ravel().repeat(np.diff(sets.table.indptr))
    if sets.lower is not None and sets.upper is not None:
        sets = replace(sets, lower=sets.lower[keep], upper=sets.upper[keep])
    return replace(problem, sets=replace(sets, table=sets.table.select(keep)))


def with_spares(table: SparseRows, rows: Ints) -> SparseRows:
    """The last entry of each of `rows` once more, with no weight."""
    if not len(rows):
        return table
    assert table.rewards is not None
    assert table.ends is not None
    after = table.indptr[rows + 1]
    entries = np.insert(np.arange(len(table.columns)), after, after - 1)
    indptr = table.indptr + np.searchsorted(rows, np.arange(table.n_rows + 1))
    weights, rewards = np.insert(table.weights, after, 0), table.rewards[entries]
    return SparseRows(
        indptr, table.columns[entries], weights, table.width, rewards, table.ends[entries]
    )


def nth_unlisted(table: SparseRows, ranking: Ints, rows: Ints, turns: Ints) -> Ints:
    """The column of the ranking that a row does not list, after `turns` others such; or -1."""
    keys = np.unique(entry_rows(table.indptr) * table.width + np.argsort(ranking)[table.columns])
    owners = keys // table.width
    # For each listed column, its row and how many unlisted ones come before it.
    gaps = keys - (np.arange(len(keys)) - np.searchsorted(owners, owners))
    first = rows * table.width
    passed = np.searchsorted(gaps, first + turns, "right") - np.searchsorted(gaps, first)
    return np.append(ranking, -1).take(turns + passed, mode="clip")


def within_reach(sets: Sets, moves: Bools) -> Bools:
    """The entries to which the centre's mass can go: at a finite cost if `moves`, else for free."""
    assert sets.metric is not None
    table, possible = sets.table, np.zeros_like(moves)
    for row in np.flatnonzero(np.diff(table.indptr)):
        span = slice(table.indptr[row], table.indptr[row + 1])
        columns = table.columns[span]
        costs = sets.metric[np.ix_(columns[table.weights[span] > 0], columns)].min(axis=0)
        possible[span] = (costs == 0) | (moves[span] & (costs < np.inf))
    return possible
