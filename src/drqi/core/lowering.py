"""From a user's rows or model and a ball to the arrays that back ends read."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from drqi.core import limits
from drqi.core.arrays import Bools, Csr, Floats, entry_rows, reduce_rows
from drqi.core.axes import check_order
from drqi.core.balls import Ball, Interval, Nominal, Wasserstein, WeightedBall, solved_as
from drqi.core.errors import InputError
from drqi.core.mdp import MDP
from drqi.core.problem import Problem, Sets
from drqi.core.sparse_rows import SparseRows

_BOX_TOLERANCE = 1e-12
MAX_CONSTRAINED_OUTCOMES = 400_000

UNLISTED_RULE = (
    "A transition that the model does not list pays the least reward listed for its state and "
    "action (for its state, if the action only ends the episode), and does not end the episode."
)
MERGED_RULE = (
    "Where the model lists one transition with several rewards, it pays their mean: nature can "
    "change the next state, but not which of those rewards is drawn."
)
UNPROVED_RULE = (
    "The ball is known only by its constraints, so the error is not proved. It assumes that the "
    "conic solver is right to 1e-8 of the range of the values."
)
UNUSED_INTERVALS_RULE = "The model's intervals play no part: pass mdp.intervals as the ball."
CENTRE_RULE = (
    "The model states only intervals. Its probabilities are taken to lie at the same share of the "
    "way from each lower bound to the upper one."
)


def problem_of(mdp: MDP, ball: Ball | None) -> Problem:
    check_order(getattr(ball, "_axes", {}), mdp.state_space, mdp.action_space)
    least = mdp.unlisted_rewards
    sets = sets_of(mdp.table, ball, mdp.name_row, mdp.allowed, least)
    return Problem(sets, mdp.allowed, mdp.gamma, mdp.paid(), least if sets.open else None)


def assumptions_of(mdp: MDP, problem: Problem) -> tuple[str, ...]:
    """What solving `problem` takes for granted beyond the model."""
    table, sets = mdp.table, problem.sets
    notes = [UNPROVED_RULE] if sets.constraints else []
    if mdp.intervals is not None and sets.ball is not Interval:
        notes.append(UNUSED_INTERVALS_RULE if mdp._has_centre else CENTRE_RULE)
    if sets.ball is Nominal or (table.rewards is None and table.ends is None):
        return tuple(notes)
    leaves = sets.open and len(table.columns) < mdp.allowed.sum() * mdp.n_states
    may_add = sets.ball.leaves_support and sets.table not in (table, table.positive)
    if leaves or (may_add and not np.isin(sets.table.keys(), table.keys()).all()):
        notes.append(UNLISTED_RULE)
    if mdp._averages_rewards:
        notes.append(MERGED_RULE)
    return tuple(notes)


def sets_of(
    table: SparseRows,
    ball: Ball | None,
    name_row: Callable[[int], str],
    used: Bools,
    unlisted_rewards: Floats | None = None,
) -> Sets:
    """`used` marks the rows that count, and is shaped as the user sees them: (S, A) in a model."""
    if ball is None:
        return Sets(Nominal, table.positive, np.zeros(table.n_rows))
    if not isinstance(ball, Ball):
        raise InputError(f"ball must be a ball such as drqi.TV(0.1), not {ball!r}")
    is_open = isinstance(ball.support, str) and ball.support == "simplex" and ball.leaves_support
    if not isinstance(ball.support, str):
        mask = _per_row(ball.support, table, "support")
        table = _on_support(table, mask, name_row, unlisted_rewards)
    elif not is_open:
        table = table.positive
    if solved_as(ball) is Ball:
        return _constrained(table, ball, is_open, used, unlisted_rewards)
    if isinstance(ball, Interval):
        return _box(table, ball, is_open, name_row, used.ravel(), unlisted_rewards)
    metric = ball.metric if isinstance(ball, Wasserstein) else None
    if metric is not None:
        if len(metric) != table.width:
            raise InputError(f"metric is for {len(metric)} states, but there are {table.width}")
        _require_distinct(table, name_row, "a ground metric")
    if ball.counts_outcomes:
        _require_distinct(table, name_row, f"the ball {ball.name}")
    radii = _radii(ball.radius, used.shape, table.width)
    sets = Sets(solved_as(ball), table, radii, is_open, metric=metric)
    if isinstance(ball, WeightedBall) and ball.weights is not None:
        return _weighted(sets, ball.weights, name_row, used.ravel(), unlisted_rewards)
    return sets


def _weighted(
    sets: Sets,
    weights: Csr,
    name_row: Callable[[int], str],
    used: Bools,
    unlisted_rewards: Floats | None,
) -> Sets:
    """Weights for each row name all its outcomes, so the table lists them and is closed."""
    table, by_column = sets.table, weights.shape == (1, sets.table.width)
    stated = weights if by_column else _per_row(weights, table, "weights")
    is_full = np.diff(stated.indptr) == table.width
    if by_column and is_full[0]:
        return replace(sets, weights=stated.data)
    if sets.open and (by_column or not is_full[used].all()):
        raise InputError(
            "nature may use every state, so each needs a positive weight: give them all, or pass "
            'support="nominal"'
        )
    if by_column:
        sets = replace(sets, weights=stated.toarray()[0])
    else:
        table = table.covering(stated, unlisted_rewards) if sets.open else table
        sets = replace(sets, table=table, open=False, weights=stated)
    if len(free := np.flatnonzero(sets.entry_weights() == 0)):
        rows = entry_rows(table.indptr)[free]
        if len(rows := rows[used[rows]]):
            raise InputError(f"{name_row(int(rows[0]))} has an outcome without a positive weight")
    return sets


def _constrained(
    table: SparseRows, ball: Ball, is_open: bool, used: Bools, unlisted_rewards: Floats | None
) -> Sets:
    """A user's ball, in rows that list every outcome which nature may use."""
    radii = _radii(ball.radius, used.shape, table.width)
    if not np.isfinite(radii).all():
        raise InputError("a ball that is given by its constraints needs a finite radius")
    size = int(used.sum()) * table.width if is_open else len(table.columns)
    advice = 'CVXPY solves each of them. Pass support="nominal", or use a built-in ball'
    limits.check_count(size, MAX_CONSTRAINED_OUTCOMES, "possible transitions", advice)
    if is_open:
        keys = np.flatnonzero(used)[:, None] * table.width + np.arange(table.width)
        table = table.listing(keys.ravel(), unlisted_rewards)
    elif not ball.leaves_support:
        table = table.positive
    return Sets(Ball, table, radii, constraints=partial(_listed_constraints, ball))


def _listed_constraints(ball: Ball, p: Any, q: Floats, radius: float) -> list[Any]:
    found = ball.constraints(p, q, radius)
    if not isinstance(found, Iterable):
        raise InputError(f"constraints must return a list, not one {type(found).__name__}")
    return list(found)


def _radii(radius: Floats, batch: tuple[int, ...], width: int) -> Floats:
    n_rows = math.prod(batch)
    if radius.size == 1:
        return np.full(n_rows, radius.item())
    shapes = (batch, (n_rows,), (n_rows, 1), (width, n_rows / width))
    if radius.shape not in shapes:
        raise InputError(
            f"radius must be one number or one for each row, of shape {batch}, not {radius.shape}"
        )
    return radius.flatten()


def _per_row(matrix: Csr, table: SparseRows, name: str) -> Csr:
    if matrix.shape == (table.n_rows, table.width):
        return matrix
    if matrix.shape == (1, table.width):
        return sparse.csr_array(matrix[np.zeros(table.n_rows, dtype=np.int64)])
    if matrix.shape[1] != table.width:
        raise InputError(f"{name} is for {matrix.shape[1]} states, but there are {table.width}")
    raise InputError(f"{name} must fit {table.n_rows} rows of {table.width}, not {matrix.shape}")


def _on_support(
    table: SparseRows, mask: Csr, name_row: Callable[[int], str], unlisted_rewards: Floats | None
) -> SparseRows:
    table = table.covering(mask, unlisted_rewards)
    inside = table.read(mask) != 0
    outside = ~inside & (table.weights > 0)
    if outside.any():
        row = int(table.keys()[outside][0] // table.width)
        raise InputError(f"{name_row(row)} has mass outside the stated support")
    return table.select(inside)


def _box(
    table: SparseRows,
    ball: Interval,
    is_open: bool,
    name_row: Callable[[int], str],
    used: Bools,
    unlisted_rewards: Floats | None,
) -> Sets:
    lower, upper = _per_row(ball.lower, table, "lower"), _per_row(ball.upper, table, "upper")
    _require_distinct(table, name_row, "an interval")
    if is_open:
        table = table.covering(upper, unlisted_rewards)
    lows, highs = table.read(lower), table.read(upper)
    required, available = ball._totals
    # Where the table lists just the ball's entries, summing them again would cost half a solve.
    placed = required if lows is lower.data else reduce_rows(np.add, table.indptr, lows)
    room = available if highs is upper.data else reduce_rows(np.add, table.indptr, highs)
    empty = (required > np.minimum(placed, 1) + _BOX_TOLERANCE) | (room < 1 - _BOX_TOLERANCE)
    empty = empty & used
    if empty.any():
        raise InputError(f"no distribution fits the interval for {name_row(int(empty.argmax()))}")
    return Sets(Interval, table, np.zeros(table.n_rows), lower=lows, upper=highs)


def _require_distinct(table: SparseRows, name_row: Callable[[int], str], user: str) -> None:
    if table.ends is None:
        return
    keys = table.keys()
    repeated = keys[1:][np.diff(keys) == 0]
    if len(repeated):
        raise InputError(
            f"{name_row(int(repeated[0] // table.width))} enters one state both with and without "
            f"ending the episode, which {user} cannot tell apart; add a state for the ending"
        )
