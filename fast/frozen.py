"""What is left of a discounted problem when nature's choice is held still.

Its solution is only ever a proposal, which the next sweep judges, so nothing here needs a proof.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from drqi.core.arrays import Bools, Columns, Floats, Ints
from drqi.core.sparse_rows import SparseRows
from drqi.fast.compiling import add, greater, helper, kernel, prefetch_span
from drqi.fast.layout import read_only
from drqi.fast.menus import solver
from drqi.fast.menus.menu import Discount, Indices, Moves
from drqi.fast.menus.steps import GUESS, Plan
from drqi.fast.operator import Choice, Operator

# Less counts as 0, since arithmetic near underflow is slow.
_FAINT = 1e-18
# Rows lie far apart, so they are asked for this many before they are read.
_AHEAD = 4


def best_response(
    operator: Operator,
    values: Floats,
    policy: Floats | None,
    enough: float,
    is_first: bool,
    fee: float = 0,
) -> Floats:
    """The best values, or the policy's, if nature keeps to what it chooses against `values`.

    They may leave residuals of `enough`. The operator takes over the best actions. A `fee` is taken
    off every reward, where a large common part of the values would drown their differences.
    """
    problem = operator.problem
    size, given = problem.n_states, np.append(values, problem.fixed_values)
    if operator.is_exact and problem.is_model:
        moves = Moves.of(operator.table, problem.pair_rewards - fee, problem.allowed, policy)
    else:
        moves = _replies(operator, values, policy, fee)
        given = np.append(given, given.mean())[: moves.table.width]
    start = None
    if policy is not None or not is_first:
        start = np.searchsorted(moves.owners, np.arange(len(given)))
        if policy is None:
            start[:size] = np.searchsorted(
                moves.rows, np.arange(size) * problem.n_actions + operator.actions
            )
    discount = Discount(problem.gamma, 1 - problem.gamma, states=size)
    found = solver.solve(moves, given, Plan(GUESS, float(enough)), discount=discount, choice=start)
    if policy is None:
        chosen = found.choice[:size][problem.acting]
        operator.actions[problem.acting] = moves.rows[chosen] % problem.n_actions
    return found.upper[:size, 0].copy()


def _replies(operator: Operator, values: Floats, policy: Floats | None, fee: float) -> Moves:
    """Nature's choice in each row. A row that is clipped pays its Q, and ends."""
    problem, table = operator.problem, operator.table
    _, choice = operator.choose(values, problem.allowed.astype(float) if policy is None else policy)
    sizes, entries = np.diff(choice.slots), len(table.columns)
    unlisted, paid = np.arange(table.width + 1, dtype=np.int32), problem.pair_rewards
    columns, rewards, ends = np.append(table.columns, unlisted)[choice.outcome], None, None
    if table.rewards is not None or problem.unlisted_rewards is not None:
        rewards = np.zeros(len(columns))
        if problem.unlisted_rewards is not None:
            rewards = problem.unlisted_rewards.repeat(sizes)
        listed = 0 if table.rewards is None else table.rewards.take(choice.outcome, mode="clip")
        rewards = np.where(choice.outcome < entries, listed, rewards)
    if table.ends is not None:
        ends = np.append(table.ends, unlisted < 0)[choice.outcome]
    is_clipped = (operator.q <= problem.floor) | (operator.q >= problem.ceiling)
    if (is_clipped := is_clipped & (sizes > 0)).any():
        stopped, paid = is_clipped.repeat(sizes), np.where(is_clipped, operator.q, paid)
        ends = stopped if ends is None else ends | stopped
        rewards = None if rewards is None else rewards * ~stopped
    chosen = SparseRows(choice.slots, columns, choice.mass, table.width, rewards, ends)
    moves = Moves.of(chosen, paid - fee, problem.allowed, policy)
    return _with_mean(moves) if (columns == table.width)[choice.mass > 0].any() else moves


def _with_mean(moves: Moves) -> Moves:
    """One more node, which leads to all columns in equal parts."""
    width = moves.table.width
    every = SparseRows(np.array([0, width]), np.arange(width, dtype=np.int32), np.ones(width), 0)
    rewards = None if moves.table.rewards is None else np.zeros(width)
    ends = None if moves.table.ends is None else np.zeros(width, np.bool_)
    table = replace(every, width=width + 1, rewards=rewards, ends=ends)
    return moves.joined(Moves(table, np.zeros(1), np.array([0]), np.array([width])))


class Chain:
    """The discounted moves P between states, from a choice that the last sweep recorded.

    Its columns are the problem's, and one more for the mean of them all. It only ever moves small
    changes, for which single precision is enough and quicker.
    """

    def __init__(self, operator: Operator, choice: Choice) -> None:
        problem, table, rows = operator.problem, operator.table, choice.rows
        q, size = operator.q[rows], len(choice.mass)
        weights = problem.gamma * choice.shares * (q > problem.floor) * (q < problem.ceiling)
        starts = np.zeros(len(rows) + 1, np.uint32)
        columns, moved = np.empty(size, np.uint32), np.empty(size, np.float32)
        listed, ends = read_only(table.columns, np.int32), read_only(table.ends, np.bool_)
        slots, outcome, mass = choice.slots, choice.outcome, choice.mass
        _link(listed, ends, rows, weights, slots, outcome, mass, starts, columns, moved)
        by_state = np.bincount(rows // problem.n_actions + 1, minlength=problem.n_states + 1)
        self._moves = starts[by_state.cumsum()], columns, moved
        self._starts, self.rows, self._shares = starts, rows, choice.shares
        self._changes = np.zeros((2, table.width + 1), np.float32)

    def advance(
        self, values: Floats, change: Floats, enough: float, leaks: bool, most: int
    ) -> bool:
        """Add P change, P P change, ... to `values`. False if that takes more than `most` terms.

        The last is small `enough` by its size if the problem `leaks`, and else by half its span.
        """
        return bool(_advance(*self._moves, self._changes, values, change, enough, leaks, most))

    def drifts(self, change: Floats) -> Floats:
        """How far that change of the values moves the Q of each chosen row."""
        scale, (_, columns, moved) = np.abs(change).max() or 1.0, self._moves
        scaled, width = self._changes[0], self._changes.shape[1] - 1
        scaled[: len(change)], scaled[width] = change / scale, change.sum() / scale / width
        found = np.empty(len(self.rows))
        _multiply(self._starts, columns, moved, scaled, found)
        return np.asarray(found * scale / self._shares)


@kernel
def _link(
    listed: Columns,
    ends: Bools,
    rows: Ints,
    weights: Floats,
    slots: Ints,
    outcome: Ints,
    mass: Floats,
    starts: Indices,
    columns: Indices,
    moved: NDArray[np.float32],
) -> None:
    """Weigh each row's mass, and keep what goes on."""
    kept = 0
    for at in range(len(rows)):
        far, near = rows[min(at + 2 * _AHEAD, len(rows) - 1)], rows[min(at + _AHEAD, len(rows) - 1)]
        prefetch_span(outcome, slots[far], slots[far + 1])
        prefetch_span(mass, slots[far], slots[far + 1])
        if slots[near + 1] > slots[near]:
            first = outcome[slots[near]]
            prefetch_span(listed, first, first + slots[near + 1] - slots[near])
        for k in range(np.uint64(slots[rows[at]]), np.uint64(slots[rows[at] + 1])):
            entry, to = np.uint64(outcome[k]), np.uint64(kept)
            is_listed = entry < len(listed)
            columns[to] = listed[entry] if is_listed else outcome[k] - len(listed)
            moved[to] = 0.0 if is_listed and len(ends) and ends[entry] else weights[at] * mass[k]
            kept += moved[to] > _FAINT
        starts[at + 1] = kept


@kernel
def _multiply(
    starts: Indices,
    columns: Indices,
    moved: NDArray[np.float32],
    change: NDArray[np.float32],
    found: Floats,
) -> None:
    for row in range(len(found)):
        found[row] = _product(starts, columns, moved, change, row)


@helper
def _product(
    starts: Indices,
    columns: Indices,
    moved: NDArray[np.float32],
    change: NDArray[np.float32],
    row: int,
) -> np.float32:
    term = np.float32(0)
    for k in range(starts[row], starts[row + 1]):
        term += moved[k] * change[columns[k]]
    return term


@kernel
def _advance(
    indptr: Indices,
    columns: Indices,
    moved: NDArray[np.float32],
    changes: NDArray[np.float32],
    values: Floats,
    change: Floats,
    enough: float,
    leaks: bool,
    most: int,
) -> bool:
    n, width, scale, total = len(values), changes.shape[1] - 1, 1e-300, 0.0
    for state in range(n):
        scale, total = greater(scale, abs(change[state])), add(total, change[state])
    for state in range(n):
        changes[0, state] = change[state] / scale
    total /= scale
    for step in range(most):
        last, following = changes[step & 1], changes[1 - (step & 1)]
        last[width], total, low, high = total / width, 0.0, np.inf, -np.inf
        for state in range(n):
            term = _product(indptr, columns, moved, last, state)
            following[state] = term if abs(term) > _FAINT else 0
            wide = float(np.float64(term))
            values[state] += scale * wide
            total, low, high = total + wide, min(low, wide), max(high, wide)
        if scale * (max(high, -low) if leaks or low <= 0 <= high else (high - low) / 2) <= enough:
            return True
    return False
