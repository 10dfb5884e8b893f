"""What the algorithms are given: a log as counts, and the declarations.

Arrays by step have a leading axis h, of length 1 where the step makes no difference. Arrays by
next state have S + 2 columns: the states, then UNKNOWN and ENDED.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Triples = Iterable[tuple[int, int, int]]  # Rows (s, a, s').

UNKNOWN = -2  # The log does not say what followed; also any state that the log never shows.
ENDED = -1


@dataclass(frozen=True)
class Data:
    """N[h, s, a, j] rows had outcome j, which pays reward[j] and leads to next_state[j].

    `starts` counts the episodes that began in each state, if the log shows that.
    """

    N: Floats
    reward: Floats
    next_state: Ints
    starts: Floats | None = None

    @property
    def visits(self) -> Floats:
        """N(s, a), by step."""
        return np.asarray(self.N.sum(axis=-1))

    @property
    def transitions(self) -> Floats:
        """N(s, a, s'), by step."""
        return np.asarray(self.N @ np.eye(self.N.shape[1] + 2)[self.next_state])

    @property
    def is_complete(self) -> bool:
        return not self.N[..., self.next_state == UNKNOWN].any()

    def complete_rows(self) -> "Data":
        """Only the rows whose next state is known. They are no fair sample."""
        return replace(self, N=self.N * (self.next_state != UNKNOWN))

    def negated(self) -> "Data":
        return replace(self, reward=-self.reward)


def tabulate(
    rows: Iterable[tuple[int, int, int, float, int, int]],
    shape: tuple[int, int, int],
    starts: Floats | None = None,
) -> Data:
    """Count rows (h, s, a, r, s', count). `shape` is (1, S, A), or (H, S, A) for a model by step.

    >>> data = tabulate([(0, 0, 1, 0.5, ENDED, 30), (0, 0, 1, 0.0, 0, 10)], (1, 1, 2))
    >>> data.transitions[0, 0, 1]
    array([10.,  0., 30.])
    """
    rows = list(rows)
    outcomes = sorted({(r, s_next) for _, _, _, r, s_next, _ in rows})
    N = np.zeros((*shape, len(outcomes)))
    for h, s, a, r, s_next, count in rows:
        N[h, s, a, outcomes.index((r, s_next))] += count
    reward = np.array([r for r, _ in outcomes], dtype=float)
    return Data(N, reward, np.array([s_next for _, s_next in outcomes], dtype=int), starts)


@dataclass(frozen=True)
class Setting:
    """The declarations of `drqi.fit`, as arrays. `allowed` is (S, A), and gives the spaces.

    >>> Setting(np.ones((1, 1), bool), gamma=0.5, reward_range=(-1, 2)).floor()
    -2.0
    """

    allowed: Bools
    gamma: float
    reward_range: tuple[float, float] = (-np.inf, np.inf)
    return_range: tuple[float, float] = (-np.inf, np.inf)
    horizon: int | None = None
    rewards: Floats | None = None
    support: Bools | None = None
    start: Floats | None = None
    independent: bool = False  # No outcome affected how often a pair was logged.
    declared: bool = True  # The states and actions were listed before the log was seen.
    may_end: bool = True

    @property
    def steps(self) -> int:
        return self.horizon or 1

    def negated(self) -> "Setting":
        """The mirror image, in which a lower bound is minus an upper bound here."""
        return replace(
            self,
            reward_range=(-self.reward_range[1], -self.reward_range[0]),
            return_range=(-self.return_range[1], -self.return_range[0]),
            rewards=None if self.rewards is None else -self.rewards,
        )

    def least_reward(self) -> float:
        if self.rewards is not None and self.declared and self.reward_range[0] == -np.inf:
            return float(self.rewards[self.allowed].min())
        low, high = self.return_range
        # A reward is a return less gamma times the next return, which is 0 after an ending.
        implied = low - self.gamma * max(high, 0) if self.gamma > 0 else low
        return max(self.reward_range[0], implied)

    def floor(self, h: int = 0) -> float:
        """The least value at step h that the ranges permit."""
        if h == self.horizon:
            return 0.0
        if self.horizon is not None:
            length = sum(self.gamma**t for t in range(self.horizon - h))
        else:
            length = 1 / (1 - self.gamma) if self.gamma < 1 else np.inf
        r = self.least_reward()
        return float(max(r * length if r < 0 else r, self.return_range[0]))  # It may end at once.

    def ceiling(self, h: int = 0) -> float:
        return -self.negated().floor(h)

    def continuation(self, V: Floats, h: int) -> Floats:
        """What follows step h is worth this, by next state, if the states are worth V."""
        return np.append(V, [min(self.floor(h + 1), 0), 0])

    def possible_outcomes(self) -> Bools:
        """Where each pair may lead, by next state."""
        S, A = self.allowed.shape
        possible = np.ones((S, A, S + 2), dtype=bool)
        if self.support is not None:
            possible[..., :S] = self.support
        possible[..., UNKNOWN], possible[..., ENDED] = not self.declared, self.may_end
        return possible

    def estimates_start(self, data: Data) -> bool:
        return self.start is None and data.starts is not None
