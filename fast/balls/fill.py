"""Spending a budget on the cheapest atoms first, without sorting them.

With capacity c_k at price y_k, the least cost of `budget` units is the maximum over t of
budget t - sum c_k (t - y_k)_+, attained where the capacity below t first reaches the budget.
Total variation, intervals and Wasserstein all reduce to this.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats
from drqi.fast.balls.ranks import count_up_to
from drqi.fast.compiling import add, greater, helper, lesser


class Atoms(NamedTuple):
    """Capacities `c` at prices `y` in [low, high], and `each` on every column of `summary`."""

    y: Floats
    c: Floats
    each: float
    summary: Floats
    low: float
    high: float
    capacity: float


class Cut(NamedTuple):
    """A threshold t, the capacity below it and at it, and the sum of c (t - y)_+."""

    threshold: float
    below: float
    at: float
    saving: float


@helper
def fill(atoms: Atoms, budget: float, warm: Floats) -> Cut:
    """Find the threshold. `warm` names the atom that held it last time, or else its position."""
    y, low, high = atoms.y, atoms.low, atoms.high
    hint, under, over = int(warm[0]) - 1, 0.0, atoms.capacity
    if 0 <= hint < len(y):
        pivot = y[hint]
    elif hint < -1:
        pivot = low + (high - low) * warm[1]
    else:
        pivot = _guess(atoms, low, high, budget, over - budget)
    probes = 0
    while True:
        pivot = greater(lesser(pivot, high), low)
        cut = _probe(atoms, pivot)
        if cut.below > budget and pivot > low:
            over = cut.below
            high = greater(_next_price(atoms, pivot, budget - over), low)
        elif cut.below + cut.at < budget and pivot < high:
            under = cut.below + cut.at
            low = lesser(_next_price(atoms, pivot, budget - under), high)
        else:
            break
        probes += 1
        # Each probe discards an atom. Halving in turn bounds the work where prices are uneven.
        if probes < 4 or probes & 1:
            pivot = _guess(atoms, low, high, budget - under, over - budget)
        else:
            pivot = 0.5 * (low + high)
    if probes or hint < 0:
        holder = -1
        for k in range(len(y)):
            holder = max(holder, k + 1 if y[k] == pivot else -1)
        width = atoms.high - atoms.low
        warm[0], warm[1] = holder, (pivot - atoms.low) / width if width > 0 else 0.0
    return cut


@helper
def _guess(atoms: Atoms, low: float, high: float, wanted: float, spare: float) -> float:
    """A price with the capacity `wanted` below it and `spare` above; an end, if that is near."""
    if lesser(wanted, spare) * len(atoms.y) <= 2 * atoms.capacity:
        return low if wanted < spare else high
    return low + (high - low) * (wanted / (wanted + spare))


@helper
def _probe(atoms: Atoms, pivot: float) -> Cut:
    below = at = saving = 0.0
    for k in range(len(atoms.y)):
        y, c = atoms.y[k], atoms.c[k]
        below = add(below, c if y < pivot else 0.0)
        at = add(at, c if y == pivot else 0.0)
        saving = add(saving, c * greater(pivot - y, 0.0))
    if atoms.each > 0:
        worth = atoms.summary[0]
        up_to = under = count_up_to(atoms.summary, pivot)
        if up_to and worth[up_to - 1] == pivot:
            under = count_up_to(atoms.summary, np.nextafter(pivot, -np.inf))
        below, at = below + atoms.each * under, at + atoms.each * (up_to - under)
        if under:
            gaps = atoms.summary[1, under - 1] + under * (pivot - worth[under - 1])
            saving += atoms.each * gaps
    return Cut(pivot, below, at, saving)


@helper
def _next_price(atoms: Atoms, pivot: float, lacking: float) -> float:
    """The nearest price that could be the threshold, which is above `pivot` if `lacking` > 0.

    That is the next listed price, or the column at which the uniform part alone makes up the lack.
    """
    nearest, side = np.inf, 1.0 if lacking > 0 else -1.0
    for k in range(len(atoms.y)):
        y = side * atoms.y[k]
        nearest = lesser(nearest, y if y > side * pivot else np.inf)
    if atoms.each > 0:
        beyond = pivot if side > 0 else np.nextafter(pivot, -np.inf)
        columns = side * greater(np.ceil(abs(lacking) / atoms.each), 1.0) - (side > 0)
        place = lesser(count_up_to(atoms.summary, beyond) + columns, atoms.summary.shape[1] - 1.0)
        nearest = lesser(nearest, side * atoms.summary[0, int(greater(place, 0.0))])
    return side * nearest


@helper
def share_taken(cut: Cut, budget: float, price: float) -> float:
    """How much of its capacity an atom gives. Those at the threshold give equal shares."""
    if price != cut.threshold or cut.at <= 0:
        return 1.0 if price < cut.threshold else 0.0
    return greater(lesser((budget - cut.below) / cut.at, 1.0), 0.0)
