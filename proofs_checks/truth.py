"""What the true model says of a policy: its value, and its loss against the optimum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from drqi import fast
from drqi.core.arrays import Floats, Ints
from drqi.core.balls import KL
from drqi.core.errors import InputError
from drqi.core.limits import MAX_OUTCOMES
from drqi.core.linear import LinearMDP
from drqi.core.mdp import MDP
from drqi.core.solution import Solution
from drqi.simulate import counts
from drqi.simulate.linear import true_values

# As shares of the greatest size that a value can have. The second grows with the horizon.
_ACCURACY, _ROUNDING = 1e-11, 1e-13


@dataclass(frozen=True, eq=False)
class Truth:
    """With a `sigma`, values are worst cases over the KL ball of that radius."""

    model: MDP | LinearMDP
    horizon: int | None = None
    sigma: float | None = None

    @cached_property
    def tabular(self) -> MDP:
        if isinstance(self.model, MDP):
            return self.model
        if self.model.allowed.size * self.model.n_states > MAX_OUTCOMES:
            raise InputError(
                "a horizon, a sigma and trajectories need the linear model written out, and it has "
                f"over {MAX_OUTCOMES:,} possible moves"
            )
        return self.model.tabular()

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        """It holds every reward that can be logged, and a linear model's weights."""
        model = self.model
        if isinstance(model, LinearMDP):
            paid = model.theta
        else:
            paid = np.repeat(model.pair_rewards, np.diff(model.outcomes.indptr))
            paid = paid if model.outcomes.rewards is None else paid + model.outcomes.rewards
            paid = paid[model.outcomes.weights > 0]
        # A mean can round to just outside the range of its terms.
        paid = np.append(paid, model.rewards[model.allowed])
        return float(paid.min()), float(paid.max())

    @property
    def optimum(self) -> float:
        return self._optimum[0]

    @property
    def greatest_loss(self) -> float:
        """The loss of a policy that always got the least reward."""
        least = self.reward_range[0]
        if least >= 0 and counts.may_end(self.model):
            return self.optimum
        return max(self.optimum - least * self._steps, 0.0)

    def loss(self, policy: Floats) -> float:
        """0 where the two values differ by no more than their errors."""
        (optimum, first), (value, second) = self._optimum, self._value(policy)
        return min(optimum - value, self.greatest_loss) if optimum - value > first + second else 0.0

    def best_logged(self, law: Floats) -> Ints:
        """An optimal policy. It takes a pair that is never logged only if no tied one is."""
        if self._is_linear and isinstance(model := self.model, LinearMDP):
            q = model.features @ (model.theta + model.gamma * model.measures @ true_values(model))
            best, error = q.argmax(axis=1), self._tol or 0.0
        else:
            solved = self._solution
            q, best, error = solved.q, solved.policy.astype(np.int64), solved.error_bound
        logged = np.where(q >= q.max(axis=1, keepdims=True) - 2 * error, law, 0)
        is_missed = (law[np.arange(len(best)), best] == 0) & logged.any(axis=1)
        return np.asarray(np.where(is_missed, logged.argmax(axis=1), best))

    @property
    def _is_linear(self) -> bool:
        return isinstance(self.model, LinearMDP) and self.horizon is None and self.sigma is None

    @property
    def _steps(self) -> float:
        gamma, horizon = self.model.gamma, self.horizon or np.inf
        return horizon if gamma == 1 else (1 - gamma**horizon) / (1 - gamma)

    @property
    def _tol(self) -> float | None:
        """Relative to the rewards, so that a loss is as accurate at any scale."""
        size = max(map(abs, self.reward_range)) * self._steps
        if self.horizon is not None or not 0 < size < np.inf:
            return None
        return size * max(_ACCURACY, _ROUNDING * self._steps)

    @property
    def _options(self) -> dict[str, Any]:
        ball = None if self.sigma is None else KL(self.sigma)
        return {"ball": ball, "tol": self._tol, "horizon": self.horizon}

    @property
    def _solution(self) -> Solution:
        return fast.solve(self.tabular, **self._options)

    @cached_property
    def _optimum(self) -> tuple[float, float]:
        return self._value(None)

    def _value(self, policy: Floats | None) -> tuple[float, float]:
        """The value from the start, and a bound on its error."""
        if self._is_linear and isinstance(model := self.model, LinearMDP):
            return float(model.start @ true_values(model, policy)), self._tol or 0.0
        if policy is None:
            found = self._solution
        else:
            found = fast.evaluate(self.tabular, policy, **self._options)
        return found.start_value, found.error_bound
