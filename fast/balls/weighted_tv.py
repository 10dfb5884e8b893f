"""Weighted total variation. With tolls h = w / 2, a move from i to j costs h_i + h_j.

    min P.y = max over lambda >= 0 of E min(y, min_j (y_j + lambda h_j) + lambda h) - lambda radius

The best plan at a price lambda moves all outcomes that gain by it to one receiver. The gain is
concave in the distance, so a plan inside the ball and one outside span a chord. The best plan at
the chord's slope replaces one of them, and how far it lies above the chord bounds the error.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.problem import Sets
from drqi.fast.balls import exits
from drqi.fast.balls.ranks import cheapest_columns
from drqi.fast.compiling import ROUNDOFF, add, greater, helper, kernel
from drqi.fast.layout import (
    PLACED,
    Answer,
    Field,
    Kernel,
    Model,
    Report,
    Row,
    Scratch,
    Solved,
    SweepJob,
    lines,
)
from drqi.fast.sweep import each_state, mark_listed, pays_by_outcome, unlisted_reward

_BY_COLUMN, _BY_ENTRY = range(2)
# So many of the cheapest columns rule out most others before any are sorted.
_SAMPLE = 64


class _Plan(NamedTuple):
    """What is best at `price`: the moves to one `receiver`, their gain and their distance."""

    price: float
    receiver: int
    gain: float
    distance: float


@helper
def _solve(row: Row, model: Model, field: Field, scratch: Scratch) -> Answer:
    n, width, budget = len(row.p), row.high - row.least, row.radius * row.total
    y, tolls, outcomes = scratch.memo[0], scratch.memo[1], scratch.memo[2]
    excess, columns = 0.0, model.columns[row.start : row.start + n]
    for k in range(n):
        at = columns[k] if model.variant == _BY_COLUMN else row.start + k
        tolls[k] = 0.5 * model.ball_weights[at]
    for k in range(n):
        y[k] = target = row.y[k] - row.least
        excess = add(excess, row.p[k] * target)
    size = _add_unlisted(row, model, field, scratch) if model.open else n
    y, tolls = y[:size], tolls[:size]
    # Where all rows have the same targets, the field's columns are the only receivers that matter.
    first = n if size > n and not pays_by_outcome(model) else 0
    inside, outside = _Plan(np.inf, 0, 0.0, 0.0), _Plan(0.0, -1, 0.0, np.inf)
    turn, price, gap = 0, 0.0, 0.0
    while True:
        # The prices of the last two plans come first, and then the chords.
        is_chord = turn > 1 and outside.receiver >= 0
        price = row.warm[turn] if turn < 2 and row.warm[0] > 0 else 0.0
        if is_chord:
            price = greater(outside.gain - inside.gain, 0.0) / (outside.distance - inside.distance)
        turn = 2 if price == 0 else turn + 1
        plan = _best_plan(row.p, y, tolls, price, first)
        if price == 0 and plan.distance <= budget:
            inside = outside = plan
            gap = 0.0
            break
        is_between = inside.distance < plan.distance < outside.distance
        if is_chord:
            gap = plan.gain - inside.gain - price * (plan.distance - inside.distance)
            if gap <= 8 * ROUNDOFF * width or not is_between:
                break
        if is_between:
            inside, outside = (plan, outside) if plan.distance <= budget else (inside, plan)
    row.warm[0] = inside.price if inside.price < np.inf else outside.price
    row.warm[1] = outside.price
    span = outside.distance - inside.distance
    share = (budget - inside.distance) / span if span > 0 else 0.0
    if len(row.mass):
        for k in range(n):
            row.outcome[k], outcomes[k] = row.start + k, row.start + k
        _record(row, y, tolls, outcomes, inside, (1 - share) / row.total, n)
        _record(row, y, tolls, outcomes, outside, share / row.total, n + 1)
    value = row.least + (excess - inside.gain - share * (outside.gain - inside.gain)) / row.total
    error = abs(gap) / row.total + (12 * n + 48) * ROUNDOFF * width
    return Answer(value, row.least + price, error, PLACED)


@helper
def _add_unlisted(row: Row, model: Model, field: Field, scratch: Scratch) -> int:
    """Append the unlisted columns that have a lower toll than all cheaper ones."""
    size, lowest, reward = len(row.p), np.inf, unlisted_reward(model, row.number)
    mark = mark_listed(row, model, scratch) if pays_by_outcome(model) else -1
    for place in range(len(field.cheapest)):
        column = field.cheapest[place]
        toll, target = field.summary[1, place], field.summary[0, place] + reward
        if target >= row.high:
            break
        if toll < lowest and scratch.dated[column] != mark:
            scratch.memo[0, size], scratch.memo[1, size] = target - row.least, toll
            scratch.memo[2, size], lowest, size = len(model.columns) + column, toll, size + 1
    return size


@helper
def _best_plan(p: Floats, y: Floats, tolls: Floats, price: float, first: int) -> _Plan:
    receiver, least = 0, np.inf
    for j in range(first, len(y)):
        entering = y[np.uint64(j)] + price * tolls[np.uint64(j)]
        receiver, least = (j, entering) if entering < least else (receiver, least)
    target, toll, gain, distance = y[receiver], tolls[receiver], 0.0, 0.0
    for k in range(len(p)):
        moved = p[k] if y[k] - target > price * (tolls[k] + toll) else 0.0
        gain, distance = (
            add(gain, moved * (y[k] - target)),
            add(distance, moved * (tolls[k] + toll)),
        )
    return _Plan(price, receiver, gain, distance)


@helper
def _record(
    row: Row, y: Floats, tolls: Floats, outcomes: Floats, plan: _Plan, share: float, slot: int
) -> None:
    """Add a share of the plan to nature's choice. What it moves goes to `slot`."""
    target, toll = y[plan.receiver], tolls[plan.receiver]
    row.outcome[slot] = outcomes[plan.receiver]
    for k in range(len(row.p)):
        moves = y[k] - target > plan.price * (tolls[k] + toll)
        row.mass[slot if moves else k] += share * row.p[k]


@kernel
def _sweep(model: Model, field: Field, job: SweepJob, scratch: Scratch, a: int, b: int) -> Report:
    return each_state(_solve, model, field, job, scratch, a, b)


def _exit_distance(sets: Sets, barred: Bools) -> Floats:
    weights = sets.entry_weights()
    assert weights is not None
    lightest = -exits.greatest(sets, np.where(barred, -np.inf, -weights))
    leaving = exits.total(sets, sets.table.weights * barred * weights)
    return (leaving + exits.mass(sets, barred) * lightest) / 2


def _shortlist(worth: Floats, weights: Floats, passed: int) -> Ints:
    """The columns in rising order of worth, less most that more than `passed` others beat.

    To beat a column is to be both cheaper and no heavier.
    """
    cheapest = cheapest_columns(worth, max(_SAMPLE, 8 * passed))
    is_lighter = weights < np.sort(weights[cheapest])[min(passed, len(cheapest) - 1)]
    is_lighter[cheapest] = True
    order = np.flatnonzero(is_lighter)
    order = order[np.argsort(worth[order])]
    kept, end = order[: passed + 1], passed + 1
    while end < len(order):
        limit, block = np.partition(weights[kept], passed)[passed], order[end : 2 * end]
        kept, end = np.append(kept, block[weights[block] < limit]), 2 * end
    if passed:
        return kept
    return kept[np.diff(np.minimum.accumulate(weights[kept]), prepend=np.inf) < 0]


def slope(row: Solved) -> tuple[Floats, float]:
    return row.dual - row.least, 1.0


def kernel_for(sets: Sets) -> Kernel:
    def survey(worth: Floats, longest: int, by_outcome: bool) -> tuple[Ints, Floats]:
        assert isinstance(sets.weights, np.ndarray)
        columns = _shortlist(worth, sets.weights, longest if by_outcome else 0)
        return columns, np.array([worth[columns], sets.weights[columns] / 2])

    memo = lines(sets, 3, sets.table.width if sets.open else 0)
    variant = _BY_COLUMN if isinstance(sets.weights, np.ndarray) else _BY_ENTRY
    return Kernel(
        _sweep,
        None,
        _exit_distance,
        leaves=True,
        memo=memo,
        variant=variant,
        survey=survey,
        slope=slope,
    )
