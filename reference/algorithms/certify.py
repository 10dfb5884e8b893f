"""The shares of delta in `drqi.certify`, its three ways to bound a policy, and the gain.

This is the section "certify" of guarantees.md. An upper bound is a lower bound with the sign -1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drqi.reference.algorithms import joint, likelihood, logged, pairwise, whole_row
from drqi.reference.algorithms.lemmas import n_events
from drqi.reference.algorithms.likelihood import JOINT_SHARE, has_joint_bound
from drqi.reference.algorithms.plans import Log, Ordered, Share, Split
from drqi.reference.algorithms.setting import Bools, Data, Floats, Setting
from drqi.reference.algorithms.tickets import Chain

# By origin. The data decide between the last two, so they share one level.
LEVELS = {"independent": 1.0, "held-out": 0.8, "any": 0.2}
CUTS: dict[str, Share] = {
    "independent": lambda length: min(max(length**-0.25, 1 / 25), 1 / 4),
    "held-out": likelihood.learning_share,
    "any": lambda length: 1 / 4,
}


@dataclass(frozen=True)
class Candidate:
    """A policy as probabilities (h, S, A), and its origin: "independent", "held-out" or "any".

    With a fallback it has one more action, acting as logged. If it is held out and the log has
    grown since, `learned_from` is the number of rows that the log had.
    """

    policy: Floats
    origin: str
    learned_from: int | None = None

    def split(self, log: Log) -> Split | None:
        return log.split(CUTS[self.origin], self.learned_from)

    def padded(self, A: int) -> "Candidate":
        missing = A - self.policy.shape[-1]
        return replace(self, policy=np.pad(self.policy, [(0, 0), (0, 0), (0, missing)]))


@dataclass(frozen=True)
class Behaviour:
    """The logged behaviour, with its episodes unless the rows are independent or have none.

    `is_markov` assumes that it looks only at the state, and `as_policy` also bounds it that way.
    """

    episodes: Sequence[logged.Episode]
    is_markov: bool
    as_policy: bool


@dataclass(frozen=True)
class Certificate:
    """All of these hold together with probability 1 - delta. The values are by step."""

    lower_bound: float
    upper_bound: float
    optimum_upper_bound: float
    loss_upper_bound: float
    baseline_upper_bound: float | None
    gain_lower_bound: float | None
    lower_values: Floats


def extended(
    setting: Setting,
    log: Log,
    candidate: Candidate,
    delta: float,
    baseline: Candidate | Behaviour | None = None,
    stakes: joint.Stakes = joint.normal_stakes,
) -> Certificate:
    """Bound a policy from both sides, the optimum and a baseline from above, and the gain.

    >>> from drqi.reference.algorithms.plans import Table
    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> log = Table(tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1)))
    >>> setting = Setting(np.ones((1, 1), bool), 0.5, (0, 1))
    >>> found = extended(setting, log, Candidate(np.ones((1, 1, 1)), "independent"), 0.05)
    >>> round(found.lower_bound, 3), round(found.upper_bound, 3)
    (1.498, 1.759)
    """
    if isinstance(baseline, Behaviour) and setting.return_range[0] > -np.inf:
        # Its logged rewards need not lie in the range of the declared means.
        raw = replace(setting, rewards=None)
        setting = replace(setting, reward_range=(raw.least_reward(), -raw.negated().least_reward()))
    if isinstance(baseline, Candidate):  # If either has a fallback, both have that action.
        A = max(each.policy.shape[-1] for each in (candidate, baseline))
        candidate, baseline = candidate.padded(A), baseline.padded(A)
    split = candidate.split(log)
    has_gain = baseline is not None and split is not None and has_joint_bound(setting, split)
    delta /= 1 + has_gain  # The gain has the other half.
    level = delta / 2 / (2 if baseline is None else 3)  # for each upper bound
    low, lower_values = lower(setting, log, candidate, delta / 2, stakes)
    high = -lower(setting, log, candidate, level, stakes, sign=-1)[0]

    other = least_gain = None
    if isinstance(baseline, Candidate):
        other = -lower(setting, log, baseline, level, stakes, sign=-1)[0]
    elif baseline is not None:
        other = _logged(logged.as_baseline(setting), log, baseline, level, stakes)
    if baseline is not None and other is not None:
        jointly = gain(setting, log, candidate, baseline, delta, stakes) if has_gain else -np.inf
        least_gain = max(low - other, jointly)

    setting, data = logged.view(setting, log.data, candidate.policy)
    events = setting.steps * n_events(setting, data, setting.allowed, start=True)
    optimum = pairwise.optimum(setting, data, level / events)
    high = min(high, optimum)  # No policy is better than the best.
    return Certificate(low, high, optimum, optimum - low, other, least_gain, lower_values)


def lower(
    setting: Setting,
    log: Log,
    candidate: Candidate,
    level: float,
    stakes: joint.Stakes,
    sign: int = 1,
    alone: bool = False,
) -> tuple[float, Floats]:
    """Lower bounds on `sign` times the policy's value at the start, and on `sign` times V.

    `alone` is for acting as logged everywhere, where no other pair counts as an event.
    """
    policy, origin, split = candidate.policy, candidate.origin, candidate.split(log)
    level *= LEVELS[origin]
    if origin == "held-out" and split is not None:
        return likelihood.held_out(setting, split, policy, level, stakes, sign)
    bound = -np.inf
    if split is not None and has_joint_bound(setting, split):
        share = JOINT_SHARE if origin == "independent" else 1 / 2
        bound = _jointly(setting, log, split, [(candidate, sign)], share * level, stakes)
        level *= 1 - share

    setting, data = logged.view(setting, log.data, policy, sign)
    if origin != "independent":
        by_rows = whole_row.extended(setting, data, level, policy)
        assert by_rows.lower_bound is not None
        return max(bound, by_rows.lower_bound), by_rows.V
    if alone:
        setting = replace(setting, allowed=setting.allowed[:, -1:])
        data, policy = replace(data, N=data.N[:, :, -1:]), policy[..., -1:]
    events = setting.steps * n_events(setting, data, policy.sum(axis=0) > 0, start=True)
    by_pairs, V = pairwise.extended(setting, data, policy, policy > 0, level / events)
    return max(bound, by_pairs), V


def gain(
    setting: Setting,
    log: Log,
    candidate: Candidate,
    baseline: Candidate | Behaviour,
    level: float,
    stakes: joint.Stakes,
) -> float:
    """The joint bound on the policy's value less the baseline's."""
    cuts = [(candidate.split(log), candidate)]
    if isinstance(baseline, Candidate):
        cuts.append((baseline.split(log), baseline))
    elif baseline.is_markov and logged.as_baseline(setting).rewards is setting.rewards:
        baseline = Candidate(logged.everywhere(setting), "independent")
    else:
        return -np.inf
    # The later cut comes first, since it leaves fewer rows for each earlier one.
    (split, _), *others = sorted(((s, c) for s, c in cuts if s), key=lambda cut: cut[0].ratio)
    if isinstance(log, Ordered) and any(other.learned_from for _, other in others):
        level *= log.shorter_log_weight
    level *= LEVELS[candidate.origin] * LEVELS[baseline.origin]
    return _jointly(setting, log, split, [(candidate, 1), (baseline, -1)], level, stakes)


def union(seen: Bools, nodes: Bools, has_fallback: bool) -> float:
    """The nats that it costs to choose one step's nodes (S, A) among the pairs `seen`."""
    states = seen.any(axis=1)
    exceptions = states & ~nodes[:, -1] if has_fallback else nodes.any(axis=1)
    n, k = int(states.sum()), int(exceptions.sum())
    j = min(2 * (n - k), 2 * k + 1)
    choices = math.prod(seen[exceptions].sum(axis=1).tolist())
    return math.log((j + 1) * (j + 2) * math.comb(n, k) * choices)


def _jointly(
    setting: Setting,
    log: Log,
    split: Split,
    signed: Sequence[tuple[Candidate, int]],
    level: float,
    stakes: joint.Stakes,
) -> float:
    """The joint bound on a signed sum of values, with the nodes that each origin permits."""
    chains = []
    for candidate, sign in signed:
        policy, nodes = candidate.policy, candidate.policy > 0
        if candidate.origin == "held-out" and (own := candidate.split(log)):
            nodes = likelihood.nodes(setting, own.earlier, policy)
        elif candidate.origin == "any":
            if not np.isin(policy, (0, 1)).all():
                return -np.inf
            nodes, nats = _among_earlier_pairs(setting, split.earlier, policy)
            level *= math.exp(-nats)
        chains.append(Chain(policy, nodes, sign))
    return joint.extended(setting, split, chains, level, stakes)


def _among_earlier_pairs(setting: Setting, earlier: Data, policy: Floats) -> tuple[Bools, float]:
    """The nodes of a policy that may have seen the whole log, and the nats of their union."""
    wide, earlier = logged.view(setting, earlier, policy)
    seen = earlier.visits.any(axis=0) & wide.allowed
    nodes, has_fallback = (policy > 0) & seen, policy.shape[-1] > setting.allowed.shape[1]
    nats = [union(seen, step, has_fallback) for step in nodes]
    if setting.horizon is None:
        return nodes, nats[0]
    return nodes, math.log(2) + (nats[0] if (nodes == nodes[0]).all() else sum(nats))


def _logged(
    setting: Setting, log: Log, behaviour: Behaviour, level: float, stakes: joint.Stakes
) -> float:
    bounds = []
    if behaviour.episodes:
        level /= 2  # Also if the policy goes unused, since the data may decide that.
        bounds.append(logged.by_returns(setting, behaviour.episodes, level))
    if behaviour.as_policy or not behaviour.episodes:
        policy = Candidate(logged.everywhere(setting), "independent")
        bounds.append(-lower(setting, log, policy, level, stakes, sign=-1, alone=True)[0])
    return min(bounds)
