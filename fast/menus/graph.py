"""What the graph of a menu settles: its components, and the sets that play need never leave."""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Ints
from drqi.fast.compiling import kernel
from drqi.fast.menus.menu import SINKS, Indices, Menu

_PLACED = 2**32 - 1


class Components(NamedTuple):
    """Component c is `order[starts[c] : starts[c + 1]]`, and leads only to earlier ones.

    Within one, a node follows its successors as far as the cycles permit. The sinks come last in
    `order`, and are in no component.
    """

    order: Indices
    starts: Indices


def components(menu: Menu) -> Components:
    size = len(menu.first) - 1
    order, starts = np.empty(size, np.uint32), np.empty(size + 1, np.uint32)
    path, waiting = np.empty((size, 4), np.uint32), np.empty(size, np.uint32)
    low = np.zeros(size, np.uint32)
    low[-SINKS:], order[-SINKS:] = _PLACED, range(size - SINKS, size)
    count = _tarjan(menu, low, path, waiting, order, starts)
    return Components(order, starts[: count + 1])


def in_order(menu: Menu, order: Indices) -> tuple[Menu, Indices]:
    """The menu with node `order[i]` as its node i, and where each of its rows came from."""
    sorted_menu, origins = Menu(*map(np.empty_like, menu)), np.empty(len(menu.paid), np.uint32)
    _renumber(menu, order, np.empty_like(order), sorted_menu, origins)
    return sorted_menu, origins


def end_components(menu: Menu, parts: Components, among: Bools) -> tuple[Ints, Bools] | None:
    """The largest sets in which the rows `among` can keep play while it visits every node.

    Returns for each node one node that stands for its set, and the rows that keep play in a set.
    Sets of one node are left out, since `Menu` has already turned their rows into stops.
    """
    inside, size = among.copy(), len(parts.order)
    while True:  # Each round drops a row, or is the last.
        leaders = np.full(size, -1)
        kept, dropped = _trim(menu, parts.order, parts.starts, inside, leaders)
        if not kept:
            return None
        inside &= np.repeat(leaders >= 0, np.diff(menu.first))
        heads = np.where(np.repeat(inside, np.diff(menu.indptr)), menu.heads, np.uint32(size - 1))
        count, parts = len(parts.starts), components(menu._replace(heads=heads))
        if not dropped and len(parts.starts) == count:
            break
    return np.where(leaders >= 0, leaders, np.arange(size)), inside


@kernel
def _tarjan(
    menu: Menu, low: Indices, path: Indices, waiting: Indices, order: Indices, starts: Indices
) -> int:
    """Tarjan's algorithm. A step of the path holds its node, next edge, number and stack height."""
    visited = height = placed = count = starts[0] = 0
    for root in range(len(low)):
        depth, node = -1, root
        while low[root] != _PLACED:
            if low[node] == 0:
                depth, visited = depth + 1, visited + 1
                path[depth, 0], path[depth, 1] = node, menu.indptr[menu.first[node]]
                path[depth, 2], path[depth, 3], low[node] = visited, height, visited
            edge, last, least = (
                np.int64(path[depth, 1]),
                menu.indptr[menu.first[node + 1]],
                low[node],
            )
            while edge < last and low[menu.heads[edge]]:
                least, edge = min(least, low[menu.heads[edge]]), edge + 1
            low[node] = least
            if edge < last:
                path[depth, 1], node = edge, menu.heads[edge]
                continue
            waiting[height], height = node, height + 1
            if least == path[depth, 2]:
                for k in range(path[depth, 3], height):
                    order[placed], low[waiting[k]], placed = waiting[k], _PLACED, placed + 1
                height, count = path[depth, 3], count + 1
                starts[count] = placed
            depth -= 1
            node = path[max(depth, 0), 0]
    return count


@kernel
def _renumber(menu: Menu, order: Indices, numbers: Indices, to: Menu, origins: Indices) -> None:
    for number in range(len(order)):
        numbers[order[number]] = number
    rows = edges = to.first[0] = to.indptr[0] = 0
    for number in range(len(order)):
        for row in range(menu.first[order[number]], menu.first[order[number] + 1]):
            for edge in range(menu.indptr[row], menu.indptr[row + 1]):
                to.heads[edges], to.weights[edges] = numbers[menu.heads[edge]], menu.weights[edge]
                edges += 1
            to.paid[rows], to.doubt[rows] = menu.paid[row], menu.doubt[row]
            to.is_free[rows], origins[rows], to.indptr[rows + 1] = menu.is_free[row], row, edges
            rows += 1
        to.first[number + 1] = rows


@kernel
def _trim(
    menu: Menu, order: Indices, starts: Indices, inside: Bools, leaders: Ints
) -> tuple[int, int]:
    """Drop the rows that can leave their component, and the nodes that have no others.

    Returns how many nodes are kept, and how many rows were dropped.
    """
    kept = dropped = 0
    for part in range(len(starts) - 1):
        nodes = order[starts[part] : starts[part + 1]]
        if len(nodes) == 1:
            continue
        for node in nodes:
            leaders[node] = nodes[0]
        left, before, backwards = len(nodes), -1, False
        while 0 < left != before:
            before = left
            for k in range(len(nodes)):
                node, stays = nodes[len(nodes) - 1 - k if backwards else k], False
                if leaders[node] < 0:
                    continue
                for row in range(menu.first[node], menu.first[node + 1]):
                    for edge in range(menu.indptr[row], menu.indptr[row + 1]):
                        if inside[row] and leaders[menu.heads[edge]] != nodes[0]:
                            inside[row], dropped = False, dropped + 1
                    stays |= inside[row]
                if not stays:
                    leaders[node], left = -1, left - 1
            backwards = not backwards
        kept += left
    return kept, dropped
