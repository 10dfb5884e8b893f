"""The default method: learn on the earlier rows, and bound that policy on the later ones.

This is "A learned policy" in guarantees.md. For a table of counts, which cannot be cut, the
default method is `whole_row.extended`.
"""

from dataclasses import dataclass

import numpy as np

from drqi.reference.algorithms import joint, pairwise
from drqi.reference.algorithms.iteration import Result, greedy, iterate
from drqi.reference.algorithms.setting import Bools, Data, Floats, Ints, Setting

JOINT_SHARE = 0.9


@dataclass(frozen=True)
class Split:
    """The two parts of a log. `share` is the part that was meant for the earlier one."""

    earlier: Data
    later: Data
    share: float
    at_random: bool = False

    @property
    def n_cuts(self) -> int:
        """A log's length may depend a little on its outcomes, so that either of two cuts occurs."""
        return 1 if self.at_random else 2

    def negated(self) -> "Split":
        return Split(self.earlier.negated(), self.later.negated(), self.share, self.at_random)


def cut(n_rows: int, share: float) -> int:
    """How many rows of an ordered log are the earlier ones: a power of sqrt(2), rounded up.

    >>> cut(1000, 1 / 2), cut(1000, 1 / 4), cut(1400, 1 / 2)
    (512, 256, 725)
    """
    return int(np.ceil(2 ** (round(2 * np.log2(n_rows * share)) / 2)))


def extended(
    setting: Setting, split: Split, delta: float, stakes: joint.Stakes = joint.normal_stakes
) -> Result:
    """The default method of `drqi.fit`. Q is the cautious estimate that chose the policy.

    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> half = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), 0.5, (0, 1), start=np.ones(1))
    >>> round(extended(setting, Split(half, half, 1 / 2), delta=0.05).lower_bound, 3)
    1.536
    """
    actions, Q = learn(setting, split.earlier)
    policy = 1.0 * (actions[..., None] == np.arange(Q.shape[-1]))
    bound, V = held_out(setting, split, policy, delta, stakes)
    return Result(actions, Q, V, bound)


def learn(setting: Setting, earlier: Data) -> tuple[Ints, Floats]:
    """The greedy policy for likelihood balls of radius 2/n. It proves nothing, and need not."""
    radius = 2 / np.maximum(earlier.visits, 1)
    Q, _ = iterate(setting, pairwise.operator(setting, earlier, radius))
    return greedy(setting, Q, earlier.visits), Q


def held_out(
    setting: Setting, split: Split, policy: Floats, level: float, stakes: joint.Stakes
) -> tuple[float, Floats]:
    """The bound on the start, and V, for a policy that depends only on the earlier rows."""
    level /= split.n_cuts
    trusted = policy > 0
    if setting.rewards is None:
        trusted = trusted & (split.earlier.visits > 0)
    bound = -np.inf
    if has_joint_bound(setting, split):
        bound = joint_bound(setting, split, policy, trusted, JOINT_SHARE * level, stakes)
        level *= 1 - JOINT_SHARE
    n_events = trusted.sum() + 1  # Each pair at each step, and the start.
    by_pairs, V = pairwise.extended(setting, split.later, policy, trusted, level / n_events)
    return max(bound, by_pairs), V


def has_joint_bound(setting: Setting, split: Split) -> bool:
    """Whether the joint bound gets a share. No outcome in the log may decide this."""
    if setting.rewards is not None:
        # A declared mean can make the target of an outcome negative, even one that was never drawn.
        least = setting.rewards[setting.allowed].min() + setting.gamma * min(setting.floor(), 0)
        if least < setting.floor() - 1e-12:
            return False
    has_start = setting.start is not None or split.later.starts is not None
    return has_start and setting.horizon is None


def joint_bound(
    setting: Setting, split: Split, policy: Floats, trusted: Bools, e: float, stakes: joint.Stakes
) -> float:
    """The joint bound with stakes from the earlier rows, betting on the later ones."""
    counts_are_fixed = split.at_random and split.later.starts is None
    scale = None if counts_are_fixed else (1 - split.share) / split.share
    return joint.extended(
        setting, split.earlier, split.later, scale, policy[0], trusted[0], e, stakes
    )
