"""Where a log is cut, and at what weight: the plans of joint.md."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drqi.reference.algorithms.setting import ENDED, Data, Ints

N_PLANS = 100

# The part of a planned length that goes before the cut.
Share = Callable[[float], float]


@dataclass(frozen=True)
class Split:
    """The two parts of a log. Bounds on the later one have the share `weight` of their level.

    `ratio` is how many later rows the plan expects for each earlier one.
    """

    earlier: Data
    later: Data
    weight: float = 1.0
    ratio: float = 1.0


@dataclass(frozen=True)
class Table:
    """Counts without an order. With independent sampling, `divide` splits off a random share."""

    data: Data
    divide: Callable[[float], tuple[Data, Data]] | None = None

    def split(self, share: Share, learned_from: int | None = None) -> Split | None:
        if self.divide is None:
            return None
        s = share(self.data.N.sum())
        return Split(*self.divide(s), weight=1, ratio=(1 - s) / s)


@dataclass(frozen=True)
class Ordered:
    """Rows in order: `count` counts a slice of them, and `firsts` are those that begin episodes."""

    count: Callable[[slice], Data]
    firsts: Ints | None = None
    any_stopping: bool = False

    @property
    def data(self) -> Data:
        return self.count(slice(None))

    @property
    def shorter_log_weight(self) -> float:
        """What pays for the plan of a shorter log, from which a policy was learned."""
        return 1 / N_PLANS**2 if self.any_stopping else 1 / 2

    def split(self, share: Share, learned_from: int | None = None) -> Split:
        """The cut of this log's plan, or of the plan that it had at `learned_from` rows."""
        n_rows = int(self.data.N.sum())
        j = plan(n_rows)
        weight = 1 / N_PLANS if self.any_stopping else 1 / 2
        if learned_from is not None:
            weight *= self.shorter_log_weight
        elif not self.any_stopping and self.firsts is not None and self._may_be_fixed(self.firsts):
            weight = weight_for_episodes(self.firsts, j, share)
        n = cut(plan(learned_from or n_rows), share)
        return Split(self.count(slice(n)), self.count(slice(n, None)), weight, length(j) / n - 1)

    def _may_be_fixed(self, firsts: Ints) -> bool:
        """Whether it may have been the number of episodes that was settled."""
        if len(firsts) < 30:
            return False
        whole, last = self.data, self.count(slice(firsts[-1], None))
        some_ended, last_ended = (x.N[..., x.next_state == ENDED].any() for x in (whole, last))
        return bool(some_ended and (last_ended or last.N.sum() >= np.diff(firsts).max()))


Log = Table | Ordered


def plan(n_rows: int) -> int:
    return round(6 * float(np.log10(n_rows)))


def length(j: int) -> float:
    return float(10 ** (j / 6))


def cut(j: int, share: Share) -> int:
    """How many rows plan j takes for the earlier part.

    >>> tuple(cut(plan(n_rows), lambda _: 0.4) for n_rows in (900, 1200, 1300))
    (400, 400, 588)
    """
    return int(np.ceil(share(length(j)) * length(j)))


def weight_for_episodes(firsts: Ints, used: int, share: Share) -> float:
    """The weight of plan `used`, if the number of episodes was settled beforehand.

    >>> round(weight_for_episodes(np.arange(0, 1000, 10), plan(1000), lambda _: 0.4), 3)
    0.5
    """
    left, taken = 0.95, 0.0
    for j in range(used + 1):
        followed = np.count_nonzero(firsts < cut(j, share)) - 1
        taken = 0.0
        if followed > 0:
            d = j - 6 * np.log10(len(firsts) * firsts[followed] / followed)
            taken = min(left, 1 / (2 * (1 + (d / 0.8) ** 4)))
        left -= taken
    return float(max(taken, 0.05 / N_PLANS))
