"""The default method: learn on the earlier rows, and bound that policy on the later ones.

This is "A learned policy" in guarantees.md. With a fallback, action A is acting as logged.
"""

from dataclasses import replace

import numpy as np

from drqi.reference.algorithms import joint, logged, pairwise, whole_row
from drqi.reference.algorithms.iteration import Result, greedy, iterate
from drqi.reference.algorithms.lemmas import n_rows
from drqi.reference.algorithms.plans import Log, Split
from drqi.reference.algorithms.setting import Bools, Data, Floats, Ints, Setting
from drqi.reference.algorithms.tickets import Chain

JOINT_SHARE = 0.9
LEAST_ROWS = 15  # for a real action to be chosen over acting as logged


def learning_share(length: float) -> float:
    return 0.4


def extended(
    setting: Setting,
    log: Log,
    delta: float,
    fallback: bool = False,
    stakes: joint.Stakes = joint.normal_stakes,
) -> Result:
    """The default method of `drqi.fit`. Q is the cautious estimate that chose the policy.

    >>> from drqi.reference.algorithms.plans import Table
    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> half = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> log = Table(replace(half, N=2 * half.N), divide=lambda share: (half, half))
    >>> setting = Setting(np.ones((1, 1), bool), 0.5, (0, 1), start=np.ones(1))
    >>> round(extended(setting, log, delta=0.05).lower_bound, 3)
    1.555
    """
    split = log.split(learning_share)
    if split is None:
        return _from_counts(setting, log.data, delta, fallback)
    actions, Q = learn(setting, split.earlier, fallback)
    bound, V = held_out(setting, split, _as_policy(actions, Q), delta, stakes)
    return Result(actions, Q, V, bound)


def learn(setting: Setting, earlier: Data, fallback: bool = False) -> tuple[Ints, Floats]:
    """The greedy policy for likelihood balls of radius 3/n. It proves nothing, and need not."""
    offered = _offered(setting, earlier) if fallback else setting.allowed[None]
    setting, earlier = logged.view(setting, earlier, offered)
    backup = pairwise.operator(setting, earlier, 3 / np.maximum(earlier.visits, 1))
    # A pair that is not on offer stays at the floor.
    Q, _ = iterate(setting, lambda h, V: np.where(offered[h % len(offered)], backup(h, V), -np.inf))
    return greedy(replace(setting, allowed=offered), Q, earlier.visits), Q


def held_out(
    setting: Setting,
    split: Split,
    policy: Floats,
    level: float,
    stakes: joint.Stakes,
    sign: int = 1,
) -> tuple[float, Floats]:
    """Lower bounds on the start and on V, times `sign`, for a policy from the earlier rows."""
    bound = -np.inf
    if has_joint_bound(setting, split):
        chain = Chain(policy, nodes(setting, split.earlier, policy), sign)
        bound = joint.extended(setting, split, [chain], JOINT_SHARE * level, stakes)
        level *= 1 - JOINT_SHARE
    trusted = _trusted(setting, split.earlier, policy)
    e = split.weight * level / (trusted.sum() + 1)  # Each pair at each step, and the start.
    by_pairs, V = pairwise.extended(
        *logged.view(setting, split.later, policy, sign), policy, trusted, e
    )
    return max(bound, by_pairs), V


def has_joint_bound(setting: Setting, split: Split) -> bool:
    """Whether the joint bound gets a share. No outcome in the log may decide this."""
    return setting.start is not None or split.later.starts is not None


def nodes(setting: Setting, earlier: Data, policy: Floats) -> Bools:
    """The pairs of a learned policy that have a node in the joint bound."""
    A = setting.allowed.shape[1]
    found = _trusted(setting, earlier, policy)
    found[..., A:] = policy[..., A:] > 0
    return found


def _trusted(setting: Setting, earlier: Data, policy: Floats) -> Bools:
    """The pairs that share the level of the pairwise bound."""
    setting, earlier = logged.view(setting, earlier, policy)
    return (policy > 0) & (earlier.visits.any(axis=0) | (setting.rewards is not None))


def _offered(setting: Setting, data: Data) -> Bools:
    """What a policy with a fallback may choose from, by step."""
    strays = (data.visits.sum(axis=0) * ~setting.allowed).sum(axis=1, keepdims=True) > 0
    real = setting.allowed & (strays | (data.visits >= LEAST_ROWS))
    defers = setting.allowed.any(axis=1, keepdims=True) & ~strays
    return np.concatenate([real, np.array([defers] * len(real))], axis=-1)


def _from_counts(setting: Setting, data: Data, delta: float, fallback: bool) -> Result:
    """A table that cannot be cut has the whole-row bound, which holds for all policies at once."""
    if not fallback:
        return whole_row.extended(setting, data, delta)
    offered = _offered(setting, data)
    setting, data = logged.view(setting, data, offered)
    # Without its rows, a pair that is not on offer is worth no more than any other.
    kept = replace(data, N=data.N * offered[..., None])
    Q = whole_row.extended(setting, kept, delta * n_rows(setting, kept) / n_rows(setting, data)).Q
    actions = greedy(replace(setting, allowed=offered), Q, data.visits)
    found = whole_row.extended(setting, data, delta, _as_policy(actions, Q))
    return replace(found, policy=actions, Q=Q)


def _as_policy(actions: Ints, Q: Floats) -> Floats:
    return np.asarray(actions[..., None] == np.arange(Q.shape[-1]), dtype=float)
