"""`certify`: bounds on the true value of a given policy, from a log."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core.arrays import Csr, Floats
from drqi.core.errors import InputError
from drqi.core.labels import ByPairs, ByStates, Space
from drqi.core.policy import Policy, by_label, one_hot
from drqi.core.source import Source
from drqi.io.policies import as_policy
from drqi.io.results import Origin, origin_of
from drqi.learn import assumptions, results
from drqi.learn.bounds import holdout, joint
from drqi.learn.bounds.behaviour import LoggedBehaviour
from drqi.learn.bounds.holdout import Parts
from drqi.learn.bounds.policy_bound import AnyPolicy, Bounds, FixedPolicy, PolicyBound
from drqi.learn.bounds.start import Start
from drqi.learn.checks.examination import Examination
from drqi.learn.checks.findings import Check, assumed_names, overruled
from drqi.learn.dataset import Dataset
from drqi.learn.declarations import Declarations, dataset_of
from drqi.learn.methods import likelihood
from drqi.learn.ranges import Ranges
from drqi.learn.results import Certificate
from drqi.learn.shortfalls import shortfalls

LOGGED = "logged"
_BETTING_SHARE = 0.25
# A policy of unknown origin is either `fit`'s own or any other, and delta must cover both cases.
_OWN_POLICY_SHARE = 0.8
_PAID = (
    "A policy may have been tuned on this log, so its bounds pay for all policies at once. If it "
    "was chosen without looking at the log, declare that with learned_here=False "
    "(--no-learned-here). If not, learn it with fit, which holds rows out."
)


def certify(
    log: Source,
    policy: Policy,
    *,
    gamma: float,
    reward_range: tuple[float, float] | None = None,
    return_range: tuple[float, float] | None = None,
    delta: float = 0.05,
    baseline: Policy | None = None,
    learned_here: bool | None = None,
    assume: str | Iterable[str] = (),
    horizon: int | None = None,
    stationary: bool = True,
    sampling: str = "adaptive",
    states: Space | None = None,
    actions: Space | None = None,
    allowed: ByStates[Iterable[Hashable]] | None = None,
    rewards: ByPairs[float] | None = None,
    support: "ByPairs[Iterable[Hashable]] | Csr | None" = None,
    start: ByStates[float] | Hashable = None,
    backend: str = "fast",
    tol: float | None = None,
    seed: int | None = None,
) -> Certificate:
    """Bound the true value of a policy from a log.

    Args:
        policy: `{state: action}`, `{state: {action: probability}}`, or, where states and actions
            are numbered from 0, S actions or (S, A) probabilities. With a horizon, also one for
            each step. In a state that it leaves out, the bounds hold whatever is done.
        baseline: Another policy, or "logged" for the behaviour that made the log.
        learned_here: False declares that the policy and the baseline were chosen without looking
            at this log. Otherwise the bounds pay for any tuning, except on rows that `fit` held
            out. True adds that the policy was picked among several fits.

    The other arguments are those of `fit`.
    """
    given = Declarations.among(locals())
    if isinstance(baseline, str) and baseline != LOGGED:
        raise InputError(f"baseline must be a policy or {LOGGED!r}, not {baseline!r}")
    brought = [policy] if baseline is None or isinstance(baseline, str) else [policy, baseline]
    rules = [by_label(as_policy(each), horizon) for each in brought]
    if learned_here not in (None, True, False):
        raise InputError(f"learned_here must be True, False or None, not {learned_here!r}")
    if isinstance(baseline, str) and reward_range is None and return_range is not None:
        # The logged rewards are then used, and the range of declared means need not hold them.
        given = replace(given, reward_range=Ranges.of(gamma, horizon, None, return_range).reward)
    steps = [step for each in rules for step in each]
    named_states = [state for step in steps for state in step]
    named_actions = [action for step in steps for shares in step.values() for action in shares]
    data = dataset_of(log, replace(given, more_states=named_states, more_actions=named_actions))
    assumed, origins = assumed_names(assume, log.others), [origin_of(each) for each in brought]
    policies = [data.probabilities(each) for each in rules]
    examination, behaviour = Examination(data), None
    checks = examination.checks()
    if isinstance(baseline, str):
        behaviour = LoggedBehaviour(data)
        checks.append(examination.behaviour(needs_markov=not behaviour.has_returns))
    checks = overruled(checks, assumed)
    refuted = {check.id for check in checks if check.status == "refuted"}
    if refuted - {"behaviour"}:
        return _result(data, policies[0], checks, {}, (assumptions.WITHHELD,))
    for origin in filter(None, origins):
        if origin.data_hash == data.logged.digest and data.seed.value is None:
            data.seed.value = origin.seed  # The same random split as the fit's.
    cases = [_case(data, *each, learned_here) for each in zip(policies, origins, strict=True)]
    budget = Budget(data.delta)
    # Half of delta goes to the lower bound, and the rest to the upper bounds in equal parts.
    share = 1 / 4 if baseline is None else 1 / 6
    values, found = _bounds(data, cases[0], budget, share)
    notes = [Start(data).assumption, *(note for case in cases for note in case.notes)]
    if not data.declared:
        notes.append("No actions exist but those that the log or the policies use.")
    if len(cases) > 1:
        beaten = cases[1].bounds(data, budget.share("baseline", share), upper=True).start
        found |= _compared(found["lower_bound"], beaten)
    elif behaviour is not None and not refuted:
        parts, is_markov = _betting_parts(data), examination.is_markov
        beaten = behaviour.upper_bound(budget.share("baseline", share), parts, is_markov)
        found |= _compared(found["lower_bound"], beaten)
        notes += behaviour.notes
    stated = assumptions.of_dataset(data, checks) + tuple(dict.fromkeys(notes))
    return replace(
        _result(data, policies[0], checks, found, stated),
        ledger=budget.ledger,
        _shortfalls=partial(shortfalls, data, policies[0], values),
    )


class _Case(NamedTuple):
    """A policy, its bound, the `share` of a budget that this may use, and what it assumes."""

    policy: Floats
    bound: PolicyBound
    purpose: str
    share: float
    notes: tuple[str, ...]

    def bounds(self, data: Dataset, budget: Budget, *, upper: bool = False) -> Bounds:
        return self.bound.bounds(data, budget.share(self.purpose, self.share), upper=upper)


def _bounds(
    data: Dataset, case: _Case, budget: Budget, share: float
) -> tuple[Floats, dict[str, Any]]:
    values, lower = case.bounds(data, budget.share("lower bound", 1 / 2))
    data.ranges.check_bounds(values)
    upper = case.bounds(data, budget.share("upper bound", share), upper=True).start
    best = FixedPolicy(
        None, data.counted, data.allowed, data.n_mean_events(data.allowed, data.counted)
    )
    optimum = best.bounds(data, budget.share("optimum", share), upper=True).start
    # In a state that the policy leaves out, it might take an action that nobody has named.
    if data.declared or (case.policy.any(axis=-1) | ~data.allowed.any(axis=1)).all():
        upper = min(upper, optimum)
    # Bounds cross only where one of them is wrong, and then neither is tightened.
    lower, upper = min(lower, upper), max(lower, upper)
    optimum = max(optimum, lower)
    floors = [data.ranges.floor(step) for step in range(data.horizon or 1)]
    return values, {
        "lower_bound": lower,
        "upper_bound": upper,
        "optimum_upper_bound": optimum,
        "loss_upper_bound": optimum - lower,
        "lower_values": results.by_state(data, np.atleast_2d(values).tolist(), floors),
    }


def _compared(lower: float, beaten: float) -> dict[str, Any]:
    return {"baseline_upper_bound": beaten, "verdict": "better" if lower > beaten else "not shown"}


def _result(
    data: Dataset,
    policy: Floats,
    checks: list[Check],
    found: dict[str, Any],
    notes: tuple[str, ...],
) -> Certificate:
    omissions = assumptions.omissions(data, policy)
    return Certificate(
        **found,
        assumptions=notes,
        checks=tuple(checks),
        warnings=assumptions.warned(data, checks, found.get("lower_bound"), omissions),
        ledger=(),
        settings=results.settings(data),
        data_hash=data.logged.digest,
    )


def _case(data: Dataset, policy: Floats, origin: Origin | None, learned_here: bool | None) -> _Case:
    own = None if origin is None else _unseen_by(data, origin)
    is_from_here = origin is not None and (origin.data_hash == data.logged.digest or bool(own))
    if learned_here is False and not is_from_here:
        return _independent(data, policy)
    if own is None or learned_here or 4 * own.later.counts.sum() < len(data.source):
        own = _as_fit_chooses(data, policy)
    if own is not None:
        note = "A policy learned from the earlier part of this log is judged on the later part."
        bound = likelihood.held_out(data, policy, own)
        return _Case(policy, bound, "held out", _OWN_POLICY_SHARE, (note, *own.assumptions))
    parts = _betting_parts(data)
    notes = (_PAID, *(parts.assumptions if parts else ()))
    return _Case(policy, AnyPolicy(policy, parts), "any policy", 1 - _OWN_POLICY_SHARE, notes)


def _independent(data: Dataset, policy: Floats) -> _Case:
    used, parts = policy > 0, _betting_parts(data)
    # A default action lets the log decide in which states the policy acts.
    n_events = data.n_mean_events(used if used.ndim == 2 else np.max(used, axis=0), data.counted)
    notes = (
        "A policy that was given was chosen without looking at this log, as declared.",
        *(parts.assumptions if parts else ()),
    )
    bound = FixedPolicy(policy, data.counted, used, n_events, parts)
    return _Case(policy, bound, "independent", 1.0, notes)


def _unseen_by(data: Dataset, origin: Origin) -> Parts | None:
    """The log divided after the rows that a policy was learned from, if it begins with them."""
    rows, size = origin.rows, len(data.source)
    if rows is None or not 0 < rows <= size or data.independent or not data.source.ordered:
        return None
    if data.parts_as_logged(rows, not data.stationary)[0].digest != origin.rows_hash:
        return None
    # The exact length of a log may depend on its outcomes, so only its rough size sets the stakes.
    return holdout.after(data, rows, max(2 * holdout.cut(size, 0.5) / rows - 1, 0.25))


def _as_fit_chooses(data: Dataset, policy: Floats) -> Parts | None:
    """The division on which the default method learns just this policy, if it does."""
    parts = holdout.divide(data, likelihood.LEARNING_SHARE)
    if parts is None:
        return None
    chosen = one_hot(likelihood.choose(data, parts).actions, data.n_actions)
    seen = parts.earlier.visits.any(axis=1) | (data.rewards is not None)
    return parts if np.array_equal(policy[..., seen, :], chosen[..., seen, :]) else None


def _betting_parts(data: Dataset) -> Parts | None:
    applies = joint.applies(data, upper=False) or joint.applies(data, upper=True)
    return holdout.divide(data, _BETTING_SHARE) if applies else None
