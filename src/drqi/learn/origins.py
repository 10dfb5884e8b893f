"""How a policy that the user brings may be bounded, given what is known of its origin."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats
from drqi.core.policy import one_hot
from drqi.io.results import Origin
from drqi.learn.bounds import holdout, joint, policy_bound
from drqi.learn.bounds.chains import Chain
from drqi.learn.bounds.holdout import Parts
from drqi.learn.bounds.policy_bound import AnyPolicy, Bounds, PolicyBound
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring
from drqi.learn.methods import likelihood

_NAMING_SHARE = 0.25
# A policy of unknown origin is either `fit`'s own or any other, and delta must cover both cases.
_OWN_POLICY_SHARE = 0.8
_INDEPENDENT = "A policy that was given was chosen without looking at this log, as declared."
_HELD_OUT = "A policy learned from the earlier part of this log is judged on the later part."
_PAID = (
    "A policy may have been tuned on this log, so its bounds pay for all policies at once. If it "
    "was chosen without looking at the log, declare that with learned_here=False "
    "(--no-learned-here). If not, learn it with fit, which holds rows out."
)


class Case(NamedTuple):
    """A policy, its bound, the `share` of a budget that this may use, and what it assumes."""

    policy: Floats
    bound: PolicyBound
    purpose: str
    share: float
    note: str

    @property
    def notes(self) -> tuple[str, ...]:
        return (self.note, *(self.bound.parts.assumptions if self.bound.parts else ()))

    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds:
        return self.bound.bounds(data, budget.share(self.purpose, self.share), upper=upper)


def cases_of(
    data: Dataset,
    policies: Sequence[Floats],
    origins: Sequence[Origin | None],
    learned_here: bool | None,
) -> list[Case]:
    # Whoever picked the best of several fits has also picked its random split.
    for origin in () if learned_here else filter(None, origins):
        if origin.data_hash == data.logged.digest and data.seed.value is None:
            data.seed.value = origin.seed  # The same random split as the fit's.
    return [_case(data, *each, learned_here) for each in zip(policies, origins, strict=True)]


def _case(data: Dataset, policy: Floats, origin: Origin | None, learned_here: bool | None) -> Case:
    own = None if origin is None else _unseen_by(data, origin)
    is_from_here = origin is not None and (origin.data_hash == data.logged.digest or bool(own))
    if learned_here is False and not is_from_here:
        bound = policy_bound.independent(data, policy, data.counted)
        return Case(policy, bound, "independent", 1.0, _INDEPENDENT)
    if own is None or learned_here or 4 * (len(data.source) - (own.rows or 0)) < len(data.source):
        own = _as_fit_chooses(data, policy)
    if own is not None:
        bound = policy_bound.held_out(data, policy, own)
        return Case(policy, bound, "held out", _OWN_POLICY_SHARE, _HELD_OUT)
    parts = holdout.divide(data, lambda _: _NAMING_SHARE) if joint.applies(data) else None
    return Case(policy, AnyPolicy(policy, parts), "any policy", 1 - _OWN_POLICY_SHARE, _PAID)


def gain(data: Dataset, cases: Sequence[Case], budget: Budget) -> float:
    """A lower bound on the first policy's value less the second's, or the logged behaviour's.

    Both bet on the same rows, where their errors largely cancel. It is -inf if there is none.
    """
    *others, parts = sorted(filter(None, (c.bound.parts for c in cases)), key=lambda p: p.seen)
    parts = replace(parts, weight=parts.weight * math.prod(each.inherited for each in others))
    wagers = list(filter(None, (each.bound.wager(data, parts) for each in cases)))
    if len(wagers) < len(cases):
        return -np.inf
    policies = [wager.policy for wager in wagers]
    if len(cases) == 1 and not isinstance(data, Deferring):
        data = Deferring.of(data)
        parts, policies = holdout.doubled(data, parts), [data.extended(policies[0])]
    if len(cases) == 1:
        policies.append(Deferring.of(data).as_logged_policy)
    own = budget.share(" and ".join(c.purpose for c in cases), math.prod(c.share for c in cases))
    chains = [Chain(policies[0]), Chain(policies[1], -1)]
    return joint.bound(data, parts, chains, own, sum(wager.ln_choices for wager in wagers))


def _unseen_by(data: Dataset, origin: Origin) -> Parts | None:
    """The log divided after the rows that a policy was learned from, if it begins with them."""
    rows, size = origin.rows, len(data.source)
    if rows is None or not 0 < rows <= size or data.independent or not data.source.ordered:
        return None
    if data.parts_as_logged(rows, not data.stationary)[0].digest != origin.rows_hash:
        return None
    parts = likelihood.divided(data) if origin.data_hash == data.logged.digest else None
    return parts if parts is not None and parts.rows == rows else holdout.continued(data, rows)


def _as_fit_chooses(data: Dataset, policy: Floats) -> Parts | None:
    """The division on which the default method learns just this policy, if it does."""
    parts = likelihood.divided(data)
    if parts is None:
        return None
    chosen = one_hot(likelihood.choose(data, parts).actions, data.n_actions)
    given, own = (policy_bound.held_out(data, each, parts).staked for each in (policy, chosen))
    return parts if np.array_equal(np.asarray(given), np.asarray(own)) else None
