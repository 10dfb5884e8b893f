"""A first policy for a component, from its graph alone."""

import numpy as np

from drqi.fast.compiling import helper
from drqi.fast.menus.menu import Indices, Menu
from drqi.fast.menus.steps import LOWER, UPPER, Nodes


@helper
def lead_out(menu: Menu, nodes: Nodes, states: Indices) -> None:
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
