"""From moves to the greatest total reward of each node."""

from dataclasses import dataclass, replace

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.progress import Progress
from drqi.fast.menus import bounds, graph, precise
from drqi.fast.menus.elimination import system_for
from drqi.fast.menus.menu import SINKS, Discount, Menu, Moves, menu_of
from drqi.fast.menus.steps import ABOVE, BOTH, LOWER, UPPER, Nodes, Plan

# A bound of this size is what the margins for underflow have made of 0.
NEGLIGIBLE = 1e-250

_MOST_EFFORT = 4**5
_MOST_FILL = 200_000_000
_MOST_PAUSES = 10_000
# A larger component is swept so much quicker in the order of memory that renumbering pays.
_CACHED = 20_000
_UNDISCOUNTED = Discount()


class Unsolved(Exception):
    """No bounds were found; the message says why."""


@dataclass(frozen=True, eq=False)
class Solved:
    """By node: each bound as a pair of floats to be added, and a position in the moves, or -1."""

    upper: Floats
    lower: Floats
    choice: Ints


def solve(
    moves: Moves,
    given: Floats,
    plan: Plan,
    *,
    discount: Discount = _UNDISCOUNTED,
    endless: float = 0.0,
    choice: Ints | None = None,
) -> Solved:
    """Bound the values, or with `GUESS` only estimate them in `upper`.

    given: the value of each node without moves; for a guess, also a start for the others.
    endless: what a move that ends is worth, and so is play that goes on for ever without reward.
        If it is 0, a result that is infinite shows only that some value is not finite, or none.
    choice: a policy to start from, with a discount.
    """
    menu = menu_of(moves, discount)
    parts, values = graph.components(menu), np.append(given, (endless, discount.beyond))
    loops = None
    if not discount.leak and len(parts.starts) <= len(given):
        loops = graph.end_components(menu, parts, menu.is_free | (endless == np.inf))
    if loops is None:
        return _solve(menu, parts, values, plan, choice)
    # Each end component becomes one node, and the moves that stay inside it become stops.
    leaders, inside = loops[0][:-SINKS], loops[1]
    order = np.argsort(leaders[moves.owners], kind="stable")
    table = replace(moves.table, columns=leaders[moves.table.columns].astype(np.int32))
    merged = replace(
        moves, table=table, rows=moves.rows[order], owners=leaders[moves.owners[order]]
    )
    menu = menu_of(merged, discount)
    found = _solve(menu, graph.components(menu), values, plan, None)
    taken = order[found.choice[found.choice >= 0]]
    return Solved(found.upper[leaders], found.lower[leaders], _towards(moves, inside, taken))


def _towards(moves: Moves, inside: Bools, taken: Ints) -> Ints:
    """The moves `taken`, and in the rest of each end component the quickest way to them."""
    choice = np.full(moves.table.width, -1)
    choice[moves.owners[taken]] = taken
    ways = np.flatnonzero(inside & (choice[moves.owners] < 0))
    table, steps = replace(moves.table, rewards=None), np.full(moves.table.n_rows, -1.0)
    menu = menu_of(Moves(table, steps, moves.rows[ways], moves.owners[ways]), _UNDISCOUNTED)
    values, plan = np.zeros(table.width + SINKS), Plan(ABOVE)
    found = _solve(menu, graph.components(menu), values, plan, None).choice
    choice[found >= 0] = ways[found[found >= 0]]
    return choice


def _solve(
    menu: Menu, parts: graph.Components, given: Floats, plan: Plan, choice: Ints | None
) -> Solved:
    largest = int(np.diff(parts.starts).max())
    if largest <= _CACHED or choice is not None:
        return _enclose(menu, parts, largest, given, plan, choice)
    order, numbers = parts.order, np.arange(len(given), dtype=np.uint32)
    (menu, origins), places = graph.in_order(menu, order), np.empty(len(given), np.int64)
    places[order] = numbers
    found = _enclose(menu, parts._replace(order=numbers), largest, given[order], plan, None)
    back = places[:-SINKS]
    upper, lower, taken = found.upper.take(back, 0), found.lower.take(back, 0), found.choice[back]
    return Solved(upper, lower, np.where(taken < 0, -1, origins[taken].astype(np.int64)))


def _enclose(
    menu: Menu,
    parts: graph.Components,
    largest: int,
    given: Floats,
    plan: Plan,
    choice: Ints | None,
) -> Solved:
    size = len(given)
    values, chosen = np.zeros((size, 4)), np.full(size, -1, np.int32)
    values[:, UPPER] = values[:, LOWER] = given
    if choice is not None:
        chosen[:-SINKS] = choice
    nodes = Nodes(values, chosen, np.full(size, -1, np.int32), np.zeros(size, np.bool_))
    entries = len(menu.heads)
    usual = largest * (2 + entries // max(len(menu.paid), 1))
    part, progress = 0, Progress()
    for _ in range(_MOST_PAUSES):
        system = system_for(largest, entries, min(8 * plan.effort * usual, _MOST_FILL))
        part, finite, status = bounds.enclose(menu, *parts, nodes, system, plan, part)
        if status == bounds.DONE:
            pairs = values[:-SINKS]
            return Solved(pairs[:, :2], pairs[:, 2:], chosen[:-SINKS].astype(np.int64))
        # An overflow on the way must not pass for an infinite value when the search resumes.
        states = parts.order[parts.starts[part] :][:finite]
        values[states] = np.nan_to_num(values[states], posinf=0, neginf=0)
        if status == bounds.FAILED:
            if plan.wanted != BOTH or not precise.enclose(menu, nodes, states):
                raise Unsolved("play can last too long, or go round a cycle whose rewards cancel")
            part += 1
        if status == bounds.STALLED:
            plan = plan._replace(effort=4 * plan.effort)
            if plan.effort > _MOST_EFFORT:
                raise Unsolved(
                    "a component mixes too slowly to iterate, and fills in if eliminated"
                )
        progress.report("solved %d of %d states", int(parts.starts[part]), size - SINKS)
    raise Unsolved("policy iteration did not settle")
