"""Bounds on the values of a menu's nodes, from the last component to the first.

A single state has a closed form. A larger component gets policy iteration, and then its bounds are
moved until every row's inequality holds by more than its rounding. Each bound is the sum of two
floats, and rows are summed as differences from their owner's value, so that play may last for some
1e20 steps. docs/theory/episodic.md has the proofs.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Columns, Floats
from drqi.fast.compiling import ROUNDOFF, helper, kernel, template
from drqi.fast.menus.elimination import RIGHT, SOLUTION, System, factorise, solve
from drqi.fast.menus.menu import Indices, Menu

# The columns of `Nodes.values` at which the two floats of each bound begin.
UPPER, LOWER = 0, 2
# What is wanted, and the stages on the way: a policy, an upper bound, and a lower bound.
GUESS, ABOVE, BOTH = range(3)
# Why the kernel returned.
DONE, PAUSED, STALLED, FAILED = range(4)

# It makes each inequality strict, and covers underflow.
TINY = 1e-300
# The least slack, which keeps margins wider than the spacing of pairs of floats.
FINEST = 2.0**-100
# While values are single floats, a gain below this share of them is noise.
_NOISE = 2.0**-42
# Past this many steps, the margins of even the finest slack would show in the bounds.
_LONG = 1e16
_MOST_ROUNDS, _MOST_SWEEPS, _MOST_CORRECTIONS = 2000, 6, 24
# Ctrl-C is noticed after about this many operations.
_WORK_PER_CALL = 200_000_000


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


@kernel
def enclose(
    menu: Menu, order: Indices, starts: Indices, nodes: Nodes, system: System, plan: Plan, part: int
) -> tuple[int, int, int]:
    """Bound the components from `part` on.

    Returns the one at which it stopped, how many of its first states have a finite value, and why.
    """
    work = 0
    while part < len(starts) - 1:
        states = order[starts[part] : starts[part + 1]]
        if len(states) == 1:
            _settle(menu, nodes, states[0], plan.wanted != GUESS)
        else:
            if nodes.choice[states[0]] < 0:
                _lead_out(menu, nodes, states)
            finite = 0
            for k in range(len(states)):
                state = states[k]
                if abs(nodes.values[state, UPPER]) != np.inf:
                    states[k], states[finite], nodes.place[state] = states[finite], state, finite
                    finite += 1
            status, work = _climb(menu, nodes, states[:finite], system, plan, work)
            for state in states:
                nodes.place[state] = -1
            if status != DONE:
                return part, finite, status
        part += 1
    return part, 0, DONE


@helper
def _settle(menu: Menu, nodes: Nodes, state: int, pads: bool) -> None:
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
def _lead_out(menu: Menu, nodes: Nodes, states: Indices) -> None:
    """Choose rows that surely leave the component, and find the states of infinite value.

    If a row can reach +inf, all states head there. Otherwise those that cannot leave without a risk
    of -inf are worth -inf. Where only a discount leads out, states head for the best payment.
    """
    values, is_lost, leak = nodes.values, nodes.is_lost, len(nodes.values) - 1
    is_rich, richest, seed = False, -np.inf, -1
    for state in states:
        nodes.choice[state] = menu.first[state]
        for row in range(menu.first[state], menu.first[state + 1]):
            is_rich |= menu.paid[row] == np.inf
            for edge in range(menu.indptr[row], menu.indptr[row + 1]):
                is_rich |= values[menu.heads[edge], UPPER] == np.inf
                if menu.heads[edge] == leak and menu.paid[row] > richest:
                    richest, seed, nodes.choice[state] = menu.paid[row], state, row
    is_lost[leak], has_died = True, True
    while has_died:
        left, has_died, backwards = 0, False, False
        for state in states:
            is_lost[state] = values[state, UPPER] > -np.inf
            left += is_lost[state]
        while left:
            before = left
            for k in range(len(states)):
                state, best = states[len(states) - 1 - k if backwards else k], -1.0
                if not is_lost[state]:
                    continue
                for row in range(menu.first[state], menu.first[state + 1]):
                    out, total = 0.0 if menu.paid[row] > -np.inf else -np.inf, 0.0
                    for edge in range(menu.indptr[row], menu.indptr[row + 1]):
                        head, weight = menu.heads[edge], menu.weights[edge]
                        value = values[head, UPPER]
                        is_out = value == np.inf if is_rich else not is_lost[head]
                        out += -np.inf if value == -np.inf else weight * is_out
                        total += weight
                    if out / total > best:
                        best = out / total
                        nodes.choice[state] = row if best > 0 else nodes.choice[state]
                if best != 0:
                    is_lost[state], left, has_died = False, left - 1, has_died | (best < 0)
                    if best < 0 or is_rich:
                        values[state, UPPER] = values[state, LOWER] = best * np.inf
            backwards = not backwards
            if left == before and seed >= 0 and is_lost[seed]:
                is_lost[seed], left = False, left - 1
            elif left == before:
                for state in states:
                    if is_lost[state]:
                        values[state, UPPER] = values[state, LOWER] = -np.inf
                        is_lost[state], left, has_died = False, 0, True


@template
def _climb(
    menu: Menu, nodes: Nodes, states: Indices, system: System, plan: Plan, work: int
) -> tuple[int, int]:
    """Evaluate and improve a policy through the stages. Returns a status, and the work so far."""
    values, rows, entries = nodes.values, 0, 0
    for state in states:
        rows += menu.first[state + 1] - menu.first[state]
        entries += menu.indptr[menu.first[state + 1]] - menu.indptr[menu.first[state]]
    stage, is_new, is_guess = GUESS, True, plan.wanted == GUESS
    for turn in range(_MOST_ROUNDS):
        if turn or is_guess:
            # A wide slack is broken mostly by ties, which a few sweeps mend without a new policy.
            changes, patience = 0, _MOST_SWEEPS if stage == ABOVE and plan.slack > _NOISE else 0
            for sweep in range(-patience, _MOST_SWEEPS if rows > len(states) else -patience):
                changes = _improve(menu, nodes, states, stage, plan.slack, sweep)
                is_new |= changes > 0 and sweep >= 0
                if not changes or (is_guess and sweep):
                    break
            stage += not is_new or (stage == ABOVE and not changes)
        if stage > max(plan.wanted, ABOVE):
            return DONE, work
        if is_new:
            if work > _WORK_PER_CALL and stage == GUESS and turn > 1:
                return PAUSED, work
            factors = factorise(system, menu, states, nodes.choice, nodes.place, plan.effort)
            work += factors.work + 20 * entries
        is_whole, is_new = factors.eliminated == len(states), False
        if plan.wanted == BOTH and (stage != GUESS or turn > 20) and factors.steps > _LONG:
            return FAILED, work
        is_direct, margin = is_whole and stage == GUESS, 0 if is_guess or stage == GUESS else 4
        side = LOWER if stage == BOTH else UPPER
        for state in states:
            for half in range(2):
                values[state, side + half] = 0.0 if is_direct else values[state, UPPER + half]
        for correction in range(_MOST_CORRECTIONS + 1):
            excess = _residuals(menu, nodes, states, system, side, margin, plan)
            if excess <= 1 and (correction or is_guess) and not is_direct:
                break
            if correction == _MOST_CORRECTIONS:
                return FAILED if is_whole else STALLED, work
            is_rough = is_guess and stage == GUESS and rows > len(states)
            accuracy = max(min(0.3 / excess, 0.1), 1e-2 if is_rough else 1e-7)
            if not solve(system, factors, accuracy, plan.effort):
                return STALLED, work
            for k in range(len(states)):
                _shift(values, states[k], side, system.vectors[SOLUTION, k])
            if stage == GUESS:
                break
        if stage == max(plan.wanted, ABOVE) and (is_guess or stage == BOTH):
            return DONE, work
    return FAILED, work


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
def _shift(values: Floats, state: int, side: int, change: float) -> None:
    """Add to a sum of two floats, by Knuth's two-sum."""
    high, low = values[state, side], values[state, side + 1] + change
    values[state, side] = total = high + low
    taken = total - high
    values[state, side + 1] = (high - (total - taken)) + (low - taken)


@helper
def _residuals(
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
def _improve(
    menu: Menu, nodes: Nodes, states: Indices, stage: int, slack: float, sweep: int
) -> int:
    """A Gauss-Seidel sweep; the one numbered 1 runs backwards. Returns how many choices it changed.

    For an upper bound it counts the rows that break the bound too, so 0 is a proof. It raises the
    bound to mend them, and from sweep 0 on it chooses them.
    """
    changes = 0
    for k in range(len(states)):
        state = states[len(states) - 1 - k if sweep == 1 else k]
        held = pick = nodes.choice[state]
        best, change = -np.inf, 0.0
        noise = _NOISE * abs(nodes.values[state, UPPER]) + TINY if stage == GUESS else 0.0
        for row in range(menu.first[state], menu.first[state + 1]):
            advantage, error, total = _advantage(menu, nodes.values, state, row, UPPER, slack)
            if stage == GUESS or advantage + error >= 0:
                gain = (advantage if stage == GUESS else advantage + 2 * error) / total
                score = gain + noise if row == held else gain - error / total
                if score > best:
                    best, change, pick = score, gain, row
                changes += stage != GUESS
        _shift(nodes.values, state, UPPER, change)
        if sweep >= 0:
            nodes.choice[state], changes = pick, changes + (pick != held)
    return changes
