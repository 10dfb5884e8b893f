"""An ordinary MDP in the form that its solver reads.

A row with weights w and payment r stands for the equation r + sum_j w_j (V_j - V_owner) = 0. So the
weights need not sum to 1, a move that stays in place is left out, and no probability is ever
subtracted from 1. That keeps an exit of 1e-30 as accurate as one of 0.5.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from drqi.core.arrays import Bools, Columns, Floats, Ints, entry_rows
from drqi.core.sparse_rows import SparseRows
from drqi.fast.compiling import ROUNDOFF, kernel
from drqi.fast.layout import read_only

Indices: TypeAlias = NDArray[np.uint32]

# Two nodes follow the table's columns: where play stops, and where the discount leads.
SINKS = 2


@dataclass(frozen=True, eq=False)
class Moves:
    """The `rows` of a table, each open to the node in `owners`, which must not fall.

    `pair_rewards` and `bonus` are by row of the table. The bonus widens the bounds: it counts for
    the upper one and against the lower one, except in a loop that pays nothing.
    """

    table: SparseRows
    pair_rewards: Floats
    rows: Ints
    owners: Ints
    bonus: Floats | None = None

    @classmethod
    def of(
        cls, table: SparseRows, pair_rewards: Floats, allowed: Bools, policy: Floats | None
    ) -> "Moves":
        """The allowed rows s * A + a; or for each state one row, the policy's mixture of them."""
        width = allowed.shape[1]
        rows = np.flatnonzero(allowed if policy is None else policy)
        owners = np.floor_divide(rows, width)
        if policy is None or (np.diff(owners) > 0).all():
            return cls(table, pair_rewards, rows, owners)
        entries = entry_rows(table.indptr)
        paid = pair_rewards[entries] + (0 if table.rewards is None else table.rewards)
        weights = table.weights * policy.ravel()[entries]
        mixed = replace(table, indptr=table.indptr[::width], weights=weights, rewards=paid)
        acting = np.unique(owners)
        return cls(mixed, np.zeros(len(allowed)), acting, acting)

    def joined(self, other: "Moves") -> "Moves":
        """Both sets of moves. Either both tables have rewards or neither, and so for endings."""
        ours, theirs = self.table, other.table

        def both(name: str) -> Any:
            parts = getattr(ours, name), getattr(theirs, name)
            return None if parts[0] is None else np.concatenate(parts)

        indptr = np.append(ours.indptr, theirs.indptr[1:] + len(ours.columns))
        width = max(ours.width, theirs.width)
        table = SparseRows(
            indptr, both("columns"), both("weights"), width, both("rewards"), both("ends")
        )
        owners = np.append(self.owners, other.owners)
        rows, order = np.append(self.rows, other.rows + ours.n_rows), owners.argsort(kind="stable")
        paid = np.append(self.pair_rewards, other.pair_rewards)
        return Moves(table, paid, rows[order], owners[order])


class Discount(NamedTuple):
    """A step goes on with the weight `gamma`, and leads to the value `beyond` with `leak`.

    The two are given apart, since a leak may be too small to show in gamma. Only the moves of the
    first `states` nodes take time.
    """

    gamma: float = 1.0
    leak: float = 0.0
    beyond: float = 0.0
    states: int = 2**31


class Menu(NamedTuple):
    """Node i has the rows from `first[i]` to `first[i + 1]`, and one without rows a given value.

    doubt: per row, the bonus and a bound on the rounding in `paid`.
    is_free: per row, whether no outcome has a reward.
    """

    first: Indices
    indptr: Indices
    heads: Indices
    weights: Floats
    paid: Floats
    doubt: Floats
    is_free: Bools


class _Source(NamedTuple):
    indptr: Ints
    columns: Columns
    weights: Floats
    rewards: Floats
    ends: Bools
    pair_rewards: Floats
    bonus: Floats
    rows: Ints
    owners: Ints


def menu_of(moves: Moves, discount: Discount) -> Menu:
    table, count = moves.table, len(moves.rows)
    source = _Source(
        read_only(table.indptr, np.int64),
        read_only(table.columns, np.int32),
        read_only(table.weights, np.float64),
        read_only(table.rewards, np.float64),
        read_only(table.ends, np.bool_),
        read_only(moves.pair_rewards, np.float64),
        read_only(moves.bonus, np.float64),
        read_only(moves.rows, np.int64),
        read_only(moves.owners, np.int64),
    )
    room = len(table.columns) + count
    menu = Menu(
        np.empty(table.width + SINKS + 1, np.uint32),
        np.empty(count + 1, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room),
        np.empty(count),
        np.empty(count),
        np.empty(count, np.bool_),
    )
    size = _fill(menu, source, float(discount.gamma), float(discount.leak), discount.states)
    return menu._replace(heads=menu.heads[:size], weights=menu.weights[:size])


@kernel
def _fill(menu: Menu, source: _Source, gamma: float, leak: float, states: int) -> int:
    stop, at, node = len(menu.first) - 1 - SINKS, 0, 0
    for move in range(len(source.rows)):
        row, owner = source.rows[move], source.owners[move]
        while node <= owner:
            menu.first[node], node = move, node + 1
        menu.indptr[move] = start = at
        paid = size = leaked = 0.0
        is_free = True
        for k in range(np.uint64(source.indptr[row]), np.uint64(source.indptr[row + 1])):
            weight, head = source.weights[k], source.columns[k]
            reward = source.pair_rewards[row] + (source.rewards[k] if len(source.rewards) else 0.0)
            paid, size = paid + weight * reward, size + weight * abs(reward)
            is_free &= (reward == 0) | (weight == 0)
            if len(source.ends) and source.ends[k]:
                head = stop
            elif head == owner:
                head, weight = stop + 1, weight * leak
            elif owner < states:
                weight, leaked = weight * gamma, leaked + weight * leak
            menu.heads[at], menu.weights[at] = head, weight
            at += weight > 0
        if leaked > 0:
            menu.heads[at], menu.weights[at], at = stop + 1, leaked, at + 1
        doubt = (source.indptr[row + 1] - source.indptr[row] + 3) * ROUNDOFF * size
        if at == start:  # The row only stays, for ever.
            menu.heads[at], menu.weights[at], at = stop, 1.0, at + 1
            paid, doubt = 0.0 if is_free else -np.inf if paid < -doubt else np.inf, 0.0
        elif len(source.bonus):
            doubt += source.bonus[row]
        menu.paid[move], menu.doubt[move], menu.is_free[move] = paid, doubt, is_free
    menu.indptr[len(source.rows)] = at
    for rest in range(node, len(menu.first)):
        menu.first[rest] = len(source.rows)
    return at
