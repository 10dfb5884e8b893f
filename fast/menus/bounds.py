"""Bounds on the values of a menu's nodes, from the last component to the first.

A single state has a closed form. A larger component gets policy iteration, and then its bounds are
moved until every row's inequality holds by more than its rounding. docs/theory/episodic.md has the
proofs.
"""

import numpy as np

from drqi.fast.compiling import kernel, template
from drqi.fast.menus.elimination import SOLUTION, System, factorise, solve
from drqi.fast.menus.leaving import lead_out
from drqi.fast.menus.menu import Indices, Menu
from drqi.fast.menus.steps import (
    ABOVE,
    BOTH,
    GUESS,
    LOWER,
    NOISE,
    UPPER,
    Nodes,
    Plan,
    improve,
    residuals,
    settle,
    shift,
)

# Why the kernel returned.
DONE, PAUSED, STALLED, FAILED = range(4)

# Past this many steps, the margins of even the finest slack would show in the bounds.
_LONG = 1e16
_MOST_ROUNDS, _MOST_SWEEPS, _MOST_CORRECTIONS = 2000, 6, 24
# Ctrl-C is noticed after about this many operations.
_WORK_PER_CALL = 200_000_000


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
            settle(menu, nodes, states[0], plan.wanted != GUESS)
        else:
            if nodes.choice[states[0]] < 0:
                lead_out(menu, nodes, states)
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


@template
def _climb(
    menu: Menu, nodes: Nodes, states: Indices, system: System, plan: Plan, work: int
) -> tuple[int, int]:
    """Evaluate and improve a policy through the stages. Returns a status, and the work so far."""
    values, rows, entries, is_free = nodes.values, 0, 0, True
    for state in states:
        for row in range(menu.first[state], menu.first[state + 1]):
            is_free &= menu.is_free[row]
        rows += menu.first[state + 1] - menu.first[state]
        entries += menu.indptr[menu.first[state + 1]] - menu.indptr[menu.first[state]]
    stage, is_new, is_guess = GUESS, True, plan.wanted == GUESS
    for turn in range(_MOST_ROUNDS):
        # Free loops were merged, so without rewards any policy leaves, and sweeps may go first.
        if turn or is_guess or is_free:
            # A wide slack is broken mostly by ties, which a few sweeps mend without a new policy.
            changes, patience = 0, _MOST_SWEEPS if stage == ABOVE and plan.slack > NOISE else 0
            for sweep in range(-patience, _MOST_SWEEPS if rows > len(states) else -patience):
                changes = improve(menu, nodes, states, stage, plan.slack, sweep)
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
            excess = residuals(menu, nodes, states, system, side, margin, plan)
            if excess <= 1 and (correction or is_guess) and not is_direct:
                break
            if correction == _MOST_CORRECTIONS:
                return FAILED if is_whole else STALLED, work
            is_rough = is_guess and stage == GUESS and rows > len(states)
            accuracy = max(min(0.3 / excess, 0.1), 1e-2 if is_rough else 1e-7)
            if not solve(system, factors, accuracy, plan.effort):
                return STALLED, work
            for k in range(len(states)):
                shift(values, states[k], side, system.vectors[SOLUTION, k])
            if stage == GUESS:
                break
        if stage == max(plan.wanted, ABOVE) and (is_guess or stage == BOTH):
            return DONE, work
    return FAILED, work
