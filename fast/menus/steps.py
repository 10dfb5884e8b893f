"""The sums over a menu's rows, each with a bound on its rounding.

Each bound on a value is the sum of two floats, and a row is summed as differences from its owner's
value. Errors then shrink with those differences, so that play may last very long.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Columns, Floats
from drqi.fast.compiling import ROUNDOFF, helper
from drqi.fast.menus.elimination import RIGHT, System
from drqi.fast.menus.menu import Indices, Menu

# The columns of `Nodes.values` at which the two floats of each bound begin.
UPPER, LOWER = 0, 2
# What is wanted, and the stages on the way: a policy, an upper bound, and a lower bound.
GUESS, ABOVE, BOTH = range(3)

# It makes each inequality strict, and covers underflow.
TINY = 1e-300
# The least slack, which keeps margins wider than the spacing of pairs of floats.
FINEST = 2.0**-100
# While values are single floats, a gain below this share of them is noise.
NOISE = 2.0**-42


class Nodes(NamedTuple):
    """By node: its bounds, its row or -1, its number within the component at hand, and a mark."""

    values: Floats
    choice: Columns
    place: Columns
    is_lost: Bools


class Plan(NamedTuple):
    """What a solve is for.

    wanted: the last stage. A guess starts from the values that it is given.
    enough: the residual that a guess may leave.
    slack: each step of a bound may give away a few times this share of it. More is quicker.
    """

    wanted: int
    enough: float = 0.0
    slack: float = FINEST
    effort: int = 1


@helper
def settle(menu: Menu, nodes: Nodes, state: int, pads: bool) -> None:
    """A component of one state. Rounding alone does not unseat the row that it had."""
    values, held = nodes.values, nodes.choice[state]
    highest = best = -np.inf
    for row in range(menu.first[state], menu.first[state + 1]):
        high = low = menu.paid[row]
        size, total = abs(high), 0.0
        for edge in range(menu.indptr[row], menu.indptr[row + 1]):
            weight, head = menu.weights[edge], menu.heads[edge]
            high, low = high + weight * values[head, UPPER], low + weight * values[head, LOWER]
            size += weight * max(abs(values[head, UPPER]), abs(values[head, LOWER]))
            total += weight
        terms = 3 * (menu.indptr[row + 1] - menu.indptr[row]) + 6
        error = min(terms * ROUNDOFF * size + menu.doubt[row] + TINY, 1 / TINY)
        highest = max(highest, (high + pads * error) / total)
        score = (high + error if row == held else high - error) / total
        if score > best or row == menu.first[state]:
            best, nodes.choice[state] = score, row
            values[state, LOWER] = (low - error) / total if pads else 0.0
        values[state, UPPER] = highest


@helper
def _advantage(
    menu: Menu, values: Floats, state: int, row: int, side: int, slack: float
) -> tuple[float, float, float]:
    """The left side of a row's equation, a bound on its error, and the sum of its weights."""
    high, low = values[state, side], values[state, side + 1]
    advantage, size, total = menu.paid[row], abs(menu.paid[row]), 0.0
    for edge in range(menu.indptr[row], menu.indptr[row + 1]):
        weight, head = menu.weights[edge], menu.heads[edge]
        large, small = values[head, side] - high, values[head, side + 1] - low
        advantage += weight * (large + small)
        size, total = size + weight * (abs(large) + abs(small)), total + weight
    terms = 2 * (menu.indptr[row + 1] - menu.indptr[row]) + 6
    error = terms * ROUNDOFF * size + menu.doubt[row] + TINY + slack * total * abs(high)
    return advantage, error, total


@helper
def shift(values: Floats, state: int, side: int, change: float) -> None:
    """Add to a sum of two floats, by Knuth's two-sum."""
    high, low = values[state, side], values[state, side + 1] + change
    values[state, side] = total = high + low
    taken = total - high
    values[state, side + 1] = (high - (total - taken)) + (low - taken)


@helper
def residuals(
    menu: Menu, nodes: Nodes, states: Indices, system: System, side: int, margin: int, plan: Plan
) -> float:
    """How far each chosen row is from holding by `margin` errors. Returns the most, in errors."""
    excess = 0.0
    for k in range(len(states)):
        row = nodes.choice[states[k]]
        advantage, error, _ = _advantage(menu, nodes.values, states[k], row, side, plan.slack)
        residual = advantage + (margin if side == UPPER else -margin) * error
        share = abs(residual) / (error + plan.enough)
        excess = max(excess, share) if share < np.inf else np.inf
        # Noise at large values must not hide what is left at small ones from an iteration.
        system.vectors[RIGHT, k] = 0.0 if 8 * abs(residual) < error else residual
    return excess


@helper
def improve(menu: Menu, nodes: Nodes, states: Indices, stage: int, slack: float, sweep: int) -> int:
    """A Gauss-Seidel sweep; the one numbered 1 runs backwards. Returns how many choices it changed.

    For an upper bound it counts the rows that break the bound too, so 0 is a proof. It raises the
    bound to mend them, and from sweep 0 on it chooses them.
    """
    changes = 0
    for k in range(len(states)):
        state = states[len(states) - 1 - k if sweep == 1 else k]
        held = pick = nodes.choice[state]
        best, change = -np.inf, 0.0
        noise = NOISE * abs(nodes.values[state, UPPER]) + TINY if stage == GUESS else 0.0
        for row in range(menu.first[state], menu.first[state + 1]):
            advantage, error, total = _advantage(menu, nodes.values, state, row, UPPER, slack)
            if stage == GUESS or advantage + error >= 0:
                gain = (advantage if stage == GUESS else advantage + 2 * error) / total
                score = gain + noise if row == held else gain - error / total
                if score > best:
                    best, change, pick = score, gain, row
                changes += stage != GUESS
        shift(nodes.values, state, UPPER, change)
        if sweep >= 0:
            nodes.choice[state], changes = pick, changes + (pick != held)
    return changes
