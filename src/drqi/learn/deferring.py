"""Acting as logged, as one more action: in each state it owns all of the state's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.counts import Counts
from drqi.core.errors import InputError, choose
from drqi.core.policy import AS_LOGGED, LOGGED, Rules
from drqi.core.source import added
from drqi.learn.dataset import Dataset
from drqi.learn.ranges import Ranges

ASSUMPTION = "The logged behaviour was one fixed policy that looked only at the state."
AT_WORK = "Where a policy defers, that same behaviour goes on choosing the actions."


@dataclass(frozen=True, eq=False)
class Deferring(Dataset):
    """The dataset `plain` with a last action, which does what the logged behaviour does.

    Its counts list each row twice. Declared rewards take the place of the logged ones in them.
    """

    plain: Dataset = field(kw_only=True)

    @classmethod
    def of(cls, data: Dataset) -> "Deferring":
        if isinstance(data, Deferring):
            return data
        _check_actions(data)
        changes: dict[str, Any] = {
            "actions": data.actions.plus(AS_LOGGED),
            "allowed": np.column_stack((data.allowed, data.allowed.any(axis=1))),
            "ranges": _holding_targets(data),
            "rewards": None,
            "support": None,
        }
        given = {each.name: getattr(data, each.name) for each in fields(data)}
        return cls(**given | changes, plain=data)

    def checked(self, counted: Counts) -> Counts:
        return self.doubled(self.plain.checked(counted))

    def doubled(self, counted: Counts) -> Counts:
        known = self.plain.rewards
        paid = counted.rewards if known is None else known.ravel()[counted.pairs]
        own = replace(counted, action_space=self.action_space, rewards=paid).merged()
        last = np.full(len(own.actions), self.n_actions - 1)
        starts = None if own.starts is None else 0 * own.starts
        return added([own, replace(own, actions=last, starts=starts)])

    def probabilities(self, steps: Sequence[Rules]) -> Floats:
        """Where the policy gives no action, it acts as logged."""
        return self.extended(self.plain.probabilities(steps), defers=True)

    @property
    def as_logged_policy(self) -> Floats:
        policy = self.extended(np.zeros(self.plain.allowed.shape), defers=True)
        steps = () if self.horizon is None else (self.horizon,)
        return np.broadcast_to(policy, (*steps, *policy.shape))

    def extended(self, policy: Floats, defers: bool = False) -> Floats:
        """A policy of the plain dataset, which acts as logged where it is silent if it `defers`."""
        last = defers & self.allowed[:, -1] & ~policy.any(axis=-1)
        return np.concatenate((policy, last[..., None]), axis=-1)


def wanted(fallback: str | None) -> bool:
    if fallback is not None:
        choose(fallback, "fallback", (LOGGED,))
    return fallback is not None


def _check_actions(data: Dataset) -> None:
    is_forbidden = (data.counted.visits > 0) & ~data.allowed
    acting = is_forbidden.any(axis=1) & ~data.allowed.any(axis=1)
    if acting.any():
        raise InputError(
            f"the log acts in state {data.state_space[int(acting.argmax())]!r}, which allows no "
            "action and so ends an episode; the logged behaviour has no value under that rule"
        )
    if data.rewards is not None and is_forbidden.any():
        state, action = np.argwhere(is_forbidden)[0].tolist()
        raise InputError(
            f"the log takes action {data.action_space[action]!r} in state "
            f"{data.state_space[state]!r}, where it is not allowed, so the declared rewards do not "
            "say what acting as logged earns. Leave out the rewards, or allow the action"
        )


def _holding_targets(data: Dataset) -> Ranges:
    """With a mean in place of the reward, a target need not lie in the range of returns."""
    if data.rewards is None or data.ranges.returns is None:
        return data.ranges
    (low, high), means = data.ranges.returns, data.rewards[data.allowed]
    least, most = means.min() + data.gamma * min(low, 0), means.max() + data.gamma * max(high, 0)
    return replace(data.ranges, returns=(float(min(low, least)), float(max(high, most))))
