"""The shares of delta in `drqi.certify`, and its three ways to bound a policy.

This is the section "certify" of guarantees.md. An upper bound is a lower bound in the mirror
image, where the rewards are negated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drqi.reference.algorithms import joint, likelihood, logged, pairwise, whole_row
from drqi.reference.algorithms.lemmas import n_events
from drqi.reference.algorithms.likelihood import JOINT_SHARE, Split, has_joint_bound
from drqi.reference.algorithms.setting import Data, Floats, Setting

HELD_OUT_SHARE = 0.8


@dataclass(frozen=True)
class Candidate:
    """A policy as probabilities (h, S, A), and its origin: "independent", "held-out" or "any".

    `split` is the one that a held-out policy was learned from. For the others it has about a
    quarter of the rows first, and is None if the log cannot be split.
    """

    policy: Floats
    origin: str
    split: Split | None


@dataclass(frozen=True)
class Behaviour:
    """The logged behaviour, with its episodes unless the rows are independent or have none.

    `as_chain` also bounds it as a Markov chain, which assumes that it looks only at the state.
    """

    episodes: Sequence[logged.Episode]
    as_chain: bool
    split: Split | None


@dataclass(frozen=True)
class Certificate:
    """All of these hold together with probability 1 - delta. The values are by step."""

    lower_bound: float
    upper_bound: float
    optimum_upper_bound: float
    loss_upper_bound: float
    baseline_upper_bound: float | None
    lower_values: Floats


def extended(
    setting: Setting,
    data: Data,
    candidate: Candidate,
    delta: float,
    baseline: Candidate | Behaviour | None = None,
    stakes: joint.Stakes = joint.normal_stakes,
) -> Certificate:
    """Bound a policy from both sides, and the optimum and a baseline from above.

    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> setting = Setting(np.ones((1, 1), bool), 0.5, (0, 1))
    >>> found = extended(setting, data, Candidate(np.ones((1, 1, 1)), "independent", None), 0.05)
    >>> round(found.lower_bound, 3), round(found.upper_bound, 3)
    (1.498, 1.759)
    """
    if isinstance(baseline, Behaviour) and setting.return_range[0] > -np.inf:
        # Its logged rewards need not lie in the range of the declared means.
        raw = replace(setting, rewards=None)
        setting = replace(setting, reward_range=(raw.least_reward(), -raw.negated().least_reward()))
    level = delta / 2 / (2 if baseline is None else 3)  # for each upper bound
    low, lower_values = lower(setting, data, candidate, delta / 2, stakes)
    high = upper(setting, data, candidate, level, stakes)

    events = setting.steps * n_events(setting, data, setting.allowed, start=True)
    optimum = pairwise.optimum(setting, data, level / events)

    other = None
    if isinstance(baseline, Candidate):
        other = upper(setting, data, baseline, level, stakes)
    elif baseline is not None:
        other = _logged(setting, data, baseline, level, stakes)
    high = min(high, optimum)  # No policy is better than the best.
    return Certificate(low, high, optimum, optimum - low, other, lower_values)


def lower(
    setting: Setting, data: Data, candidate: Candidate, level: float, stakes: joint.Stakes
) -> tuple[float, Floats]:
    """A lower bound on the policy's value at the start, and on V."""
    policy, split = candidate.policy, candidate.split
    if candidate.origin == "independent":
        return _independent(setting, data, candidate, level, stakes)
    # The data decide between the other two cases, so they share the level.
    if candidate.origin == "held-out" and split is not None:
        return likelihood.held_out(setting, split, policy, HELD_OUT_SHARE * level, stakes)
    return _any(setting, data, candidate, (1 - HELD_OUT_SHARE) * level, stakes)


def upper(
    setting: Setting, data: Data, candidate: Candidate, level: float, stakes: joint.Stakes
) -> float:
    """An upper bound on the policy's value at the start."""
    mirrored = replace(candidate, split=candidate.split and candidate.split.negated())
    return -lower(setting.negated(), data.negated(), mirrored, level, stakes)[0]


def _independent(
    setting: Setting, data: Data, candidate: Candidate, level: float, stakes: joint.Stakes
) -> tuple[float, Floats]:
    policy, split = candidate.policy, candidate.split
    used, bound = policy > 0, -np.inf
    if split is not None and has_joint_bound(setting, split):
        e = JOINT_SHARE * level / split.n_cuts
        bound = likelihood.joint_bound(setting, split, policy, used, e, stakes)
        level *= 1 - JOINT_SHARE
    events = setting.steps * n_events(setting, data, policy.sum(axis=0) > 0, start=True)
    by_pairs, V = pairwise.extended(setting, data, policy, used, level / events)
    return max(bound, by_pairs), V


def _any(
    setting: Setting, data: Data, candidate: Candidate, level: float, stakes: joint.Stakes
) -> tuple[float, Floats]:
    policy, split = candidate.policy, candidate.split
    bound = -np.inf
    if split is not None and has_joint_bound(setting, split):
        level /= 2  # for each of the two bounds
        if np.isin(policy, (0, 1)).all():
            seen = split.earlier.visits > 0
            trusted = (policy > 0) & seen
            choices = seen[0].sum(axis=1)
            n, k = np.count_nonzero(choices), int(trusted.sum())
            n_policies = (n - k + 1) * (n - k + 2) * math.comb(n, k)
            n_policies *= math.prod(choices[trusted[0].any(axis=1)].tolist())
            e = level / split.n_cuts / n_policies
            bound = likelihood.joint_bound(setting, split, policy, trusted, e, stakes)
    by_rows = whole_row.extended(setting, data, level, policy)
    assert by_rows.lower_bound is not None
    return max(bound, by_rows.lower_bound), by_rows.V


def _logged(
    setting: Setting, data: Data, behaviour: Behaviour, level: float, stakes: joint.Stakes
) -> float:
    bounds, split = [], behaviour.split
    if behaviour.episodes:
        level /= 2  # Also if the chain goes unused, since the data may decide that.
        bounds.append(logged.by_returns(setting, behaviour.episodes, level))
    if behaviour.as_chain or not behaviour.episodes:
        if split is not None:
            earlier, later = (logged.chain_data(setting, x) for x in (split.earlier, split.later))
            split = replace(split, earlier=earlier, later=later)
        chain = logged.chain_setting(setting)
        only = Candidate(1.0 * np.array([chain.allowed] * setting.steps), "independent", split)
        bounds.append(upper(chain, logged.chain_data(setting, data), only, level, stakes))
    return min(bounds)
