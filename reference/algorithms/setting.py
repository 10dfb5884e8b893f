"""What the algorithms share: a log as counts, the declarations, and the loop of value iteration.

Arrays by step have a leading axis h, of length 1 where the step makes no difference. Arrays by
next state have S + 2 columns: the states, then UNKNOWN and ENDED.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

UNKNOWN = -2  # The log does not say what followed; also any state that the log never shows.
ENDED = -1
CONVERGED = 1e-8
TIED = 1e-7  # Closer than this, the solver cannot tell two actions apart.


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


@dataclass(frozen=True)
class Result:
    """All arrays are by step. `policy` is -1, and `V` is 0, in a state without actions."""

    policy: Ints
    Q: Floats
    V: Floats
    lower_bound: float | None
    centres: Floats | None = None
    radii: Floats | None = None
    penalties: Floats | None = None


def at(array: Floats, h: int) -> Floats:
    """Step h of an array by step."""
    return np.asarray(array[h if len(array) > 1 else 0])


def best(setting: Setting, Q: Floats) -> Floats:
    """V(s) = max over the allowed actions of Q(s, a)."""
    V = np.where(setting.allowed, Q, -np.inf).max(axis=-1)
    return np.where(setting.allowed.any(axis=-1), V, 0)


def greedy(setting: Setting, Q: Floats, visits: Floats) -> Ints:
    """The best action; among equals the one logged most often, and then the first."""
    tied = setting.allowed & (best(setting, Q)[..., None] - Q <= TIED)
    return np.where(tied.any(axis=-1), np.where(tied, visits, -1).argmax(axis=-1), -1)


def iterate(
    setting: Setting,
    backup: Callable[[int, Floats], Floats],
    value: Callable[[int, Floats], Floats] | None = None,
    K: int | None = None,
) -> tuple[Floats, Floats]:
    """Q and V by step, from Q = max(backup(h, continuation), floor) and V = value(h, Q).

    With a horizon this runs backwards from 0. Otherwise it runs from the floor, K times or until Q
    stops rising. `value` is the best action's by default.
    """
    value = value or (lambda h, Q: best(setting, Q))
    Q = np.full((setting.steps, *setting.allowed.shape), setting.floor())
    V = np.zeros(Q.shape[:2])
    if setting.horizon is not None:
        for h in reversed(range(setting.horizon)):
            later = V[h + 1] if h + 1 < setting.horizon else np.zeros_like(V[h])
            Q[h] = np.maximum(backup(h, setting.continuation(later, h)), setting.floor(h))
            V[h] = value(h, Q[h])
        return Q, V
    V[0], k, rise = value(0, Q[0]), 0, np.inf
    while rise > CONVERGED if K is None else k < K:
        Q[0] = np.maximum(backup(0, setting.continuation(V[0], 0)), setting.floor())
        updated = value(0, Q[0])
        V[0], k, rise = updated, k + 1, (updated - V[0]).max()
    return Q, V


def without_estimate(setting: Setting, data: Data, V: Floats) -> float:
    """The value of a declared start, or else of the worst state in which the log acts."""
    if setting.start is not None:
        return float(setting.start @ V)
    return float(V[data.visits.sum(axis=(0, 2)) > 0].min())
