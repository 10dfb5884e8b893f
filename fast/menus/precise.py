"""Bounds for a component in which play lasts too long for pairs of floats.

It is policy iteration once more, in Python and with many digits.
"""

import heapq
from contextlib import suppress
from decimal import Context, Decimal, localcontext
from typing import NamedTuple

import numpy as np

from drqi.fast.compiling import ROUNDOFF
from drqi.fast.menus.menu import Indices, Menu
from drqi.fast.menus.steps import LOWER, UPPER, Nodes


class _Precision(NamedTuple):
    """With values up to `largest`, a row's rounding is far below the bonus that makes it strict."""

    digits: int
    bonus: Decimal
    largest: Decimal
    most_work: int


_PRECISIONS = (
    _Precision(110, Decimal("1e-80"), Decimal("1e15"), 40_000_000),
    _Precision(1000, Decimal("1e-660"), Decimal("1e300"), 2_000_000),
)


class _Row(NamedTuple):
    """The equation paid + sum_j rates[j] (V_j - V) - exit V = 0, among the component's states."""

    number: int
    paid: Decimal
    exit: Decimal
    rates: dict[int, Decimal]


class _TooHard(Exception):
    pass


def enclose(menu: Menu, nodes: Nodes, states: Indices) -> bool:
    """Write the bounds and the choices of a component's `states`. False if none can be proved."""
    is_bounded = False
    for precision in _PRECISIONS:
        with localcontext(Context(prec=precision.digits)), suppress(_TooHard):
            _Component(menu, nodes, states.tolist(), precision).enclose()
            upper, lower, is_bounded = (
                nodes.values[states, UPPER],
                nodes.values[states, LOWER],
                True,
            )
            if (upper - lower <= 1e-9 * np.abs(upper)).all():
                break
    return is_bounded


class _Component:
    def __init__(self, menu: Menu, nodes: Nodes, states: list[int], precision: _Precision) -> None:
        self._menu, self._nodes, self._states, self._work = menu, nodes, set(states), 0
        _, self._bonus, self._largest, self._most_work = precision

    def enclose(self) -> None:
        first, choice = self._menu.first, self._nodes.choice
        options = {
            state: [row for n in range(first[state], first[state + 1]) if (row := self._row(n, 1))]
            for state in self._states
        }
        policy = {s: max(rows, key=lambda r: r.number == choice[s]) for s, rows in options.items()}
        while broken := self._broken(options, upper := self._evaluated(policy)):
            if any(policy[state] is row for state, row in broken.items()):
                raise _TooHard
            policy |= broken
        mirrored = {s: row for s in policy if (row := self._row(policy[s].number, -1))}
        lower = self._evaluated(mirrored)
        is_huge = max(map(abs, [*upper.values(), *lower.values()])) > self._largest
        if is_huge or self._broken({state: [row] for state, row in mirrored.items()}, lower):
            raise _TooHard
        for state in self._states:
            high, low = (np.nextafter(float(bound[state]), np.inf) for bound in (upper, lower))
            self._nodes.values[state], choice[state] = (high, 0, -low, 0), policy[state].number

    def _row(self, number: int, side: int) -> _Row | None:
        """A row for the upper bound, or negated for the lower one. None if it is worth -inf."""
        menu, column = self._menu, UPPER if side > 0 else LOWER
        terms, leaving, rates = [Decimal(menu.paid[number])], Decimal(0), dict[int, Decimal]()
        for edge in range(menu.indptr[number], menu.indptr[number + 1]):
            head, weight = int(menu.heads[edge]), Decimal(menu.weights[edge])
            if head in self._states:
                rates[head] = rates.get(head, 0) + weight
            else:
                terms.append(weight * Decimal(self._nodes.values[head, column]))
                leaving += weight
        if not all(term.is_finite() for term in terms):
            return None
        # The weights were rounded, and each row's error can move the values by twice its share.
        share = Decimal(8 * ROUNDOFF * (len(self._states) + 1))
        margin = share * sum(map(abs, terms)) + Decimal(menu.doubt[number]) + self._bonus
        return _Row(number, side * sum(terms) + margin, leaving, rates)

    def _broken(
        self, options: dict[int, list[_Row]], values: dict[int, Decimal]
    ) -> dict[int, _Row]:
        """For each state at which a row does not keep below the values, the row that gains most."""
        broken = {}
        for state, rows in options.items():
            own, most = values[state], Decimal(0)
            for row in rows:
                self._spend(len(row.rates))
                moved = sum(rate * (values[head] - own) for head, rate in row.rates.items())
                gain = row.paid + moved - row.exit * own - self._bonus / 2
                if gain > most:
                    most, broken[state] = gain, row
        return broken

    def _evaluated(self, policy: dict[int, _Row]) -> dict[int, Decimal]:
        """Elimination without subtraction, of the state that causes the least fill first."""
        rows = {state: row._replace(rates=dict(row.rates)) for state, row in policy.items()}
        sources: dict[int, set[int]] = {state: set() for state in rows}
        for state, row in rows.items():
            for head in row.rates:
                sources[head].add(state)
        queue, eliminated = [(0, state) for state in sorted(rows)], []
        while queue:
            expected, state = heapq.heappop(queue)
            own = rows[state]
            if (fill := len(sources[state]) * len(own.rates)) > expected:
                heapq.heappush(queue, (fill, state))
                continue
            self._spend(fill + 4)
            pivot = own.exit + sum(own.rates.values()) or self._bonus
            for head in own.rates:
                sources[head] |= sources[state]
                sources[head] -= {state, head}
            for source in sources[state]:
                row = rows[source]
                factor = row.rates.pop(state) / pivot
                for head in own.rates.keys() - {source}:
                    row.rates[head] = row.rates.get(head, 0) + factor * own.rates[head]
                paid, leaving = row.paid + factor * own.paid, row.exit + factor * own.exit
                rows[source] = row._replace(paid=paid, exit=leaving)
            eliminated.append((state, own, pivot))
        values: dict[int, Decimal] = {}
        for state, own, pivot in reversed(eliminated):
            later = sum(rate * values[head] for head, rate in own.rates.items())
            values[state] = (own.paid + later) / pivot
        return values

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > self._most_work:
            raise _TooHard
