"""What is left of a discounted problem when nature's choice is held still.

Its solution is only ever a proposal, which the next sweep judges, so nothing here needs a proof.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from drqi.core.arrays import Bools, Columns, Floats, Ints
from drqi.core.balls import Nominal
from drqi.core.sparse_rows import SparseRows
from drqi.fast.compiling import kernel
from drqi.fast.layout import read_only
from drqi.fast.menus import solver
from drqi.fast.menus.bounds import GUESS
from drqi.fast.menus.menu import Discount, Moves
from drqi.fast.operator import Choice, Operator


def best_response(
    operator: Operator, values: Floats, policy: Floats | None, enough: float, is_first: bool
) -> Floats:
    """The best values, or the policy's, if nature keeps to what it chooses against `values`.

    They may leave residuals of `enough`. The operator takes over the best actions.
    """
    problem = operator.problem
    size, given = problem.n_states, np.append(values, problem.fixed_values)
    if problem.sets.ball is Nominal and problem.is_model:
        moves = Moves.of(operator.table, problem.pair_rewards, problem.allowed, policy)
    else:
        moves = _replies(operator, values, policy)
        given = np.append(given, given.mean())[: moves.table.width]
    start = None
    if policy is None and not is_first:
        start = np.searchsorted(moves.rows, np.arange(size) * problem.n_actions + operator.actions)
        start = np.pad(start, (0, len(given) - size), constant_values=len(moves.rows) - 1)
    discount = Discount(problem.gamma, 1 - problem.gamma, states=size)
    found = solver.solve(moves, given, GUESS, discount=discount, choice=start, enough=enough)
    if policy is None:
        chosen = found.choice[:size][problem.acting]
        operator.actions[problem.acting] = moves.rows[chosen] % problem.n_actions
    return found.upper[:size, 0].copy()


def _replies(operator: Operator, values: Floats, policy: Floats | None) -> Moves:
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
    moves = Moves.of(chosen, paid, problem.allowed, policy)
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

    Its columns are the problem's, and one more for the mean of them all. The choice is used up.
    """

    def __init__(self, operator: Operator, choice: Choice) -> None:
        problem, table, rows = operator.problem, operator.table, choice.rows
        q = operator.q[rows]
        weights = problem.gamma * choice.shares * (q > problem.floor) * (q < problem.ceiling)
        self._n, self._width = problem.n_states, table.width
        columns, sizes = np.empty(len(choice.mass), np.int32), np.empty(len(rows))
        listed = read_only(table.columns, np.int32), read_only(table.ends, np.bool_)
        _link(*listed, rows, weights, choice.slots, choice.outcome, choice.mass, columns, sizes)
        indptr = np.zeros(self._n + 1, np.int32)
        indptr[1:] = np.bincount(rows // problem.n_actions, sizes, self._n).cumsum()
        parts = choice.mass[: indptr[-1]], columns[: indptr[-1]], indptr
        self._matrix = sparse.csr_array(parts, (self._n, self._width + 1))
        self._padded = np.zeros(self._width + 1)

    def step(self, x: Floats) -> Floats:
        """P x."""
        self._padded[: self._n], self._padded[-1] = x, x.sum() / self._width
        return np.asarray(self._matrix @ self._padded)


@kernel
def _link(
    listed: Columns,
    ends: Bools,
    rows: Ints,
    weights: Floats,
    slots: Ints,
    outcome: Ints,
    mass: Floats,
    columns: Columns,
    sizes: Floats,
) -> None:
    """Weigh each row's mass, and move what goes on to the front, with its columns."""
    kept = 0
    for at in range(len(rows)):
        first = kept
        for k in range(slots[rows[at]], slots[rows[at] + 1]):
            entry = outcome[k]
            is_listed = entry < len(listed)
            columns[kept] = listed[entry] if is_listed else entry - len(listed)
            mass[kept] = 0.0 if is_listed and len(ends) and ends[entry] else weights[at] * mass[k]
            kept += mass[kept] > 0
        sizes[at] = kept - first
