"""What the declared range of rewards or returns implies for values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drqi.core import arrays
from drqi.core.arrays import Floats
from drqi.core.counts import ENDED, Counts
from drqi.core.errors import InputError

# Rewards stored as float32 overshoot a range such as (0, 0.1) by about 1e-8 of it.
_STORAGE_ERROR = 1e-7


@dataclass(frozen=True)
class Ranges:
    """Every reward lies in `reward`; every return-to-go lies in `returns`, if that is given."""

    gamma: float
    horizon: int | None
    reward: tuple[float, float]
    returns: tuple[float, float] | None = None

    @classmethod
    def of(cls, gamma: float, horizon: int | None, reward: Any, returns: Any) -> "Ranges":
        gamma = arrays.discount(gamma)
        horizon = None if horizon is None else arrays.whole_number(horizon, "horizon")
        if returns is None:
            if reward is None:
                raise InputError(
                    "give the range of the rewards (reward_range) or of the returns "
                    "(return_range): a log cannot show what has not happened yet"
                )
            if gamma == 1 and horizon is None:
                raise InputError("gamma 1 needs a return_range or a horizon")
            return cls(gamma, horizon, _interval(reward, "reward_range"))
        low, high = _interval(returns, "return_range")
        if reward is None:
            reward = (low - gamma * max(high, 0), high - gamma * min(low, 0))
        return cls(gamma, horizon, _interval(reward, "reward_range"), (low, high))

    def floor(self, step: int = 0) -> float:
        """The least value that any policy can have from `step` on."""
        return self._extreme(step, self.reward[0], self.returns and self.returns[0])

    def ceiling(self, step: int = 0) -> float:
        """The greatest value that any policy can have from `step` on."""
        return 0.0 - self._extreme(step, -self.reward[1], self.returns and -self.returns[1])

    def extreme_reward(self, upper: bool) -> float:
        return self.reward[1] if upper else self.reward[0]

    def negated(self) -> "Ranges":
        returns = self.returns and (-self.returns[1], -self.returns[0])
        return Ranges(self.gamma, self.horizon, (-self.reward[1], -self.reward[0]), returns)

    @property
    def is_myopic(self) -> bool:
        return self.gamma == 0 or self.horizon == 1

    def slack(self, ends: tuple[float, ...]) -> float:
        """How far storage may have moved a number past these ends."""
        return _STORAGE_ERROR * max(map(abs, ends))

    def check_bounds(self, lower_values: Floats) -> None:
        """Rows that do not link up show no returns, but together they can refute the range."""
        if self.returns is not None:
            best, (low, high) = float(np.max(lower_values)), self.returns
            if best > max(high, 0) + 10 * self.slack(self.returns):
                raise InputError(
                    f"the log shows a state that is worth at least {best:.4g}, outside "
                    f"return_range, [{low:g}, {high:g}]. That range must hold the discounted "
                    "return from every step on"
                )

    def clipped(self, counted: Counts) -> Counts:
        """Rewards that storage moved just outside the ranges, put back."""
        rewards = np.clip(counted.rewards, *self.reward)
        if self.returns is not None:
            rewards = np.where(
                counted.next_states == ENDED, np.clip(rewards, *self.returns), rewards
            )
        is_same = np.array_equal(rewards, counted.rewards)
        return counted if is_same else replace(counted, rewards=rewards).merged()

    def _extreme(self, step: int, reward: float, declared: float | None) -> float:
        left = np.inf if self.horizon is None else self.horizon - step
        if left == 0:
            return 0.0
        steps = left if self.gamma == 1 else (1 - self.gamma**left) / (1 - self.gamma)
        # An episode can end after one step, so positive rewards need not add up.
        least = reward if reward >= 0 else reward * steps
        return float(least if declared is None else max(least, declared))


def _interval(given: Any, name: str) -> tuple[float, float]:
    ends = arrays.floats(given, name)
    if ends.shape != (2,) or ends[0] > ends[1]:
        raise InputError(f"{name} must be (lowest, highest), not {given!r}")
    return float(ends[0]), float(ends[1])
