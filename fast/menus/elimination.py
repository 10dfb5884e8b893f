"""The linear system of one policy in one component.

States are eliminated without subtraction (Grassmann, Taksar and Heyman), those that cause the least
fill first. What would cost too much to eliminate is the core, and is solved by BiCGSTAB.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from drqi.core.arrays import Columns, Floats
from drqi.fast.compiling import helper, template
from drqi.fast.menus.menu import Indices, Menu

Records: TypeAlias = NDArray[Any]

# An equation has `length` cells in the `room` from `begin`. `inflow` starts the list of links from
# the equations that mention it, of which `degree` remain. `cell` is where it was last seen in one.
# `steps` is how long play takes to reach another remaining state, times `pivot`.
_EQUATION = np.dtype(
    [(name, np.uint32) for name in ("begin", "length", "room", "inflow", "degree", "cell")]
    + [(name, np.float64) for name in ("exit", "pivot", "steps")]
)
_CELL = np.dtype([("column", np.uint32), ("rate", np.float64)])
_LINK = np.dtype([("source", np.uint32), ("next", np.uint32), ("factor", np.float64)])

# The rows of `System.vectors`. The others are BiCGSTAB's.
RIGHT, SOLUTION, _ZERO, _RESIDUAL, _SHADOW, _DIRECTION, _IMAGE, _SECOND = range(8)
# A loop with no exit gets this pivot, and so a value that is huge but finite.
_LEAST_PIVOT = 1e-200
# This many states are eliminated whatever the fill.
_FEW = 64


class System(NamedTuple):
    """Working memory. `sequence` lists the eliminated equations in order, and then the core."""

    equations: Records
    cells: Records
    links: Records
    sequence: Indices
    vectors: Floats


class Factors(NamedTuple):
    """`steps` is about the longest that play stays among the eliminated states."""

    size: int
    eliminated: int
    work: int
    steps: float


def system_for(states: int, entries: int, fill: int) -> System:
    """Room for so many equations, with so many entries at first, and so many more."""
    cells = entries + fill + 8 * _FEW**2
    return System(
        np.recarray(states, _EQUATION),
        np.recarray(cells, _CELL),
        np.recarray(cells + 1, _LINK),
        np.empty(states, np.uint32),
        np.zeros((_SECOND + 1, states)),
    )


@helper
def factorise(
    system: System, menu: Menu, states: Indices, choice: Columns, place: Columns, effort: int
) -> Factors:
    """`place` numbers the `states`, and is negative elsewhere. More `effort` allows more fill."""
    equations, cells, links, sequence = system[:4]
    n, top, linked, work = len(states), 0, 1, 0
    for i in range(n):
        equations[i].inflow = equations[i].degree = equations[i].cell = 0
    for i in range(n):
        row, own = choice[states[i]], equations[i]
        own.begin, own.length, own.exit, own.pivot, own.steps, sequence[i] = (
            top,
            0,
            0.0,
            0.0,
            0.0,
            i,
        )
        for edge in range(menu.indptr[row], menu.indptr[row + 1]):
            column, rate = place[menu.heads[edge]], menu.weights[edge]
            own.steps, work = own.steps + rate, work + 1
            if column < 0:
                own.exit += rate
            else:
                linked = _add(system, i, column, rate, linked)
        own.room, top = own.length, top + own.length
    done, steps, limit = 0, 0.0, 2
    budget = effort * 40 * (top + n) + _FEW**3
    while done < n and work < budget:
        # The smaller the share of states that is left, the more fill is affordable.
        if n - done > _FEW and limit > 8 * (effort * n / (n - done)) ** 2:
            break
        before = done
        for turn in range(done, n):
            k = sequence[turn]
            own = equations[k]
            if np.int64(own.degree) * own.length > limit or work >= budget:
                continue
            link, needed = own.inflow, 0
            while link:
                other = equations[links[link].source]
                needed += 2 * (other.length + own.length) if other.pivot == 0 else 0
                link = links[link].next
            if max(top, linked) + needed > len(cells):
                work = budget
                continue
            sequence[turn], sequence[done], done = sequence[done], k, done + 1
            top, linked = _eliminate(system, k, top, linked)
            work += needed + 8 * (own.degree + 1) + 2 * own.length
            steps = max(steps, own.steps / own.pivot)
        limit *= 2 if 4 * (done - before) < n - before else 1
    for turn in range(done, n):
        equations[sequence[turn]].pivot = _pivot(system, sequence[turn])
    return Factors(n, done, work, steps)


@helper
def _add(system: System, i: int, column: int, rate: float, linked: int) -> int:
    """Add to a rate of equation i, whose cells were the last to be seen. Returns the next link."""
    own, other = system.equations[i], system.equations[column]
    end = own.begin + own.length
    if own.begin <= other.cell < end and system.cells[other.cell].column == column:
        system.cells[other.cell].rate += rate
        return linked
    system.cells[end].column, system.cells[end].rate = column, rate
    system.links[linked].source, system.links[linked].next = i, other.inflow
    own.length, other.cell, other.inflow, other.degree = (
        own.length + 1,
        end,
        linked,
        other.degree + 1,
    )
    return linked + 1


@helper
def _pivot(system: System, k: int) -> float:
    own = system.equations[k]
    total: float = own.exit
    for cell in range(own.begin, own.begin + own.length):
        total += system.cells[cell].rate
    return max(total, _LEAST_PIVOT)


@template
def _eliminate(system: System, k: int, top: int, linked: int) -> tuple[int, int]:
    """Substitute equation k into the others. Returns the next free cell and link."""
    equations, cells, links = system[:3]
    own = equations[k]
    own.pivot = _pivot(system, k)
    for cell in range(own.begin, own.begin + own.length):
        equations[cells[cell].column].degree -= 1
    link = own.inflow
    while link:
        i, factor = links[link].source, 0.0
        other = equations[i]
        if other.pivot == 0:
            source = to = int(np.int64(other.begin))
            if other.length + own.length > other.room + 1:
                other.begin, other.room = top, 2 * (other.length + own.length)
                to, top = top, top + other.room
            for cell in range(source, source + other.length):
                column, rate = cells[cell].column, cells[cell].rate
                if column == k:
                    factor = rate / own.pivot
                else:
                    cells[to].column, cells[to].rate, equations[column].cell = column, rate, to
                    to += 1
            other.length -= 1
            other.exit += factor * own.exit
            other.steps += factor * own.steps
            for cell in range(own.begin, own.begin + own.length):
                if cells[cell].column != i:
                    linked = _add(system, i, cells[cell].column, factor * cells[cell].rate, linked)
        links[link].factor, link = factor, links[link].next
    return top, linked


@template
def solve(system: System, factors: Factors, accuracy: float, effort: int) -> bool:
    """From the vector `RIGHT`, which is used up, to `SOLUTION`. False if the core resists."""
    right, links = system.vectors[RIGHT], system.links
    for turn in range(factors.eliminated):
        k = system.sequence[turn]
        link = system.equations[k].inflow
        while link:
            right[links[link].source] += links[link].factor * right[k]
            link = links[link].next
    core = system.sequence[factors.eliminated : factors.size]
    if len(core) and not _bicgstab(system, core, accuracy, 30 * effort):
        return False
    for turn in range(factors.eliminated - 1, -1, -1):
        _relax(system, system.sequence[turn], RIGHT, SOLUTION)
    return True


@helper
def _relax(system: System, k: int, right: int, x: int) -> None:
    own, total = system.equations[k], system.vectors[right, k]
    for cell in range(own.begin, own.begin + own.length):
        total += system.cells[cell].rate * system.vectors[x, system.cells[cell].column]
    system.vectors[x, k] = total / own.pivot


@helper
def _bicgstab(system: System, core: Indices, accuracy: float, most: int) -> bool:
    """The method of van der Vorst, on the system that symmetric Gauss-Seidel leaves.

    Step 0 finds that system's right side; odd and even steps are the halves of an iteration.
    """
    v = system.vectors
    for k in core:
        v[SOLUTION, k] = 0.0
    scale = rho = alpha = first = 0.0
    for step in range(2 * most + 1):
        given, image = (_DIRECTION, _IMAGE) if step & 1 else (_RESIDUAL, _SECOND)
        for k in core:
            v[image, k] = v[given, k] if step else 0.0
        for turn in range(2 * len(core)):
            _relax(
                system, core[min(turn, 2 * len(core) - 1 - turn)], _ZERO if step else RIGHT, image
            )
        if step == 0:
            for k in core:
                scale = max(scale, abs(v[image, k]))
            if scale == 0:
                return True
            for k in core:
                v[_RESIDUAL, k] = v[_SHADOW, k] = v[_DIRECTION, k] = v[image, k] / scale
                first = rho = rho + v[_SHADOW, k] ** 2
            continue
        along = across = norm = overlap = 0.0
        for k in core:
            v[image, k] = y = v[given, k] - v[image, k]
            along += y * v[_SHADOW if step & 1 else _RESIDUAL, k]
            across += y * y
        length = rho / along if step & 1 else along / across
        for k in core:
            v[SOLUTION, k] += scale * length * v[given, k]
            v[_RESIDUAL, k] = y = v[_RESIDUAL, k] - length * v[image, k]
            norm, overlap = norm + y * y, overlap + y * v[_SHADOW, k]
        if not norm > accuracy**2 * first:
            return bool(norm >= 0)
        if step & 1:
            alpha = length
            continue
        beta, rho = overlap / rho * alpha / length, overlap
        for k in core:
            v[_DIRECTION, k] = v[_RESIDUAL, k] + beta * (v[_DIRECTION, k] - length * v[_IMAGE, k])
    return False
