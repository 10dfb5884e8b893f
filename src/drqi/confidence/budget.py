"""Delta as a budget: it can be divided and spent, but not spent twice."""

import math
from typing import NamedTuple

_ROUNDING = 1e-12


class Spending(NamedTuple):
    """`delta` went on one purpose, shared equally by exp(`ln_events`) ways in which it can fail."""

    purpose: str
    delta: float
    ln_events: float


class Budget:
    """A chance of failure, which its parts and its spending together never exceed.

    >>> budget = Budget(0.05)
    >>> round(math.exp(-budget.share("rewards", 1 / 2).spend(math.log(10))), 6)
    0.0025
    >>> [(entry.purpose, entry.delta) for entry in budget.ledger]
    [('rewards', 0.025)]
    """

    def __init__(
        self, delta: float, purpose: str = "", ledger: list[Spending] | None = None
    ) -> None:
        self.delta, self._purpose, self._left = delta, purpose, 1.0
        self._ledger = [] if ledger is None else ledger

    @property
    def ledger(self) -> tuple[Spending, ...]:
        return tuple(self._ledger)

    def share(self, purpose: str, fraction: float = 1.0) -> "Budget":
        """This fraction of the whole, as a budget of its own."""
        self._take(fraction)
        name = f"{self._purpose}: {purpose}" if self._purpose else purpose
        return Budget(fraction * self.delta, name, self._ledger)

    def spend(self, ln_events: float = 0.0) -> float:
        """All of it, by a union bound. Returns log(1 / e), where e is each event's chance."""
        self._take(1.0)
        self._ledger.append(Spending(self._purpose, self.delta, float(ln_events)))
        return float(ln_events) - math.log(self.delta)

    def spend_on(self, n_events: float = 1) -> float:
        """The same for a plain number of events. Returns e."""
        self.spend(math.log(n_events))
        return self.delta / n_events

    def _take(self, fraction: float) -> None:
        if not 0 < fraction <= self._left + _ROUNDING:
            raise AssertionError(f"the budget for {self._purpose or 'delta'} is spent twice")
        self._left -= fraction
