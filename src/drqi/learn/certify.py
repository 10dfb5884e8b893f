"""`certify`: bounds on the true value of a given policy, from a log."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core.arrays import Csr, Floats
from drqi.core.errors import InputError
from drqi.core.labels import ByPairs, ByStates, Space
from drqi.core.policy import LOGGED, Policy, Rules, by_label, defers
from drqi.core.source import Source
from drqi.io.policies import as_policy
from drqi.io.results import origin_of
from drqi.learn import assumptions, deferring, origins, results
from drqi.learn.advice import why_empty
from drqi.learn.bounds import joint
from drqi.learn.bounds.behaviour import LoggedBehaviour
from drqi.learn.bounds.policy_bound import AnyPolicy, FixedPolicy
from drqi.learn.bounds.start import Start
from drqi.learn.checks.examination import Examination
from drqi.learn.checks.findings import Check, assumed_names, overruled
from drqi.learn.dataset import Dataset
from drqi.learn.declarations import Declarations, dataset_of
from drqi.learn.deferring import Deferring
from drqi.learn.origins import Case
from drqi.learn.ranges import Ranges
from drqi.learn.results import Certificate
from drqi.learn.shortfalls import shortfalls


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
    fallback: str | None = None,
    assume: str | Iterable[str] = (),
    horizon: int | None = None,
    stationary: bool = True,
    sampling: str = "adaptive",
    stopping: str = "planned",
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
        fallback: "logged" makes the policy and the baseline act as the logged behaviour does in the
            states that they leave out. A policy that `fit` learned with a fallback needs none.

    The other arguments are those of `fit`.
    """
    given = Declarations.among(locals())
    if isinstance(baseline, str) and baseline != LOGGED:
        raise InputError(f"baseline must be a policy or {LOGGED!r}, not {baseline!r}")
    brought = [policy] if baseline is None or isinstance(baseline, str) else [policy, baseline]
    brought = [as_policy(each) for each in brought]
    rules = [by_label(each, horizon) for each in brought]
    deferred = [deferring.wanted(fallback) or defers(each) for each in brought]
    if learned_here not in (None, True, False):
        raise InputError(f"learned_here must be True, False or None, not {learned_here!r}")
    if isinstance(baseline, str) and reward_range is None and return_range is not None:
        # The logged rewards are then used, and the range of declared means need not hold them.
        given = replace(given, reward_range=Ranges.of(gamma, horizon, None, return_range).reward)
    plain = dataset_of(log, _naming(given, rules))
    data, policies = plain, [plain.probabilities(each) for each in rules]
    if any(deferred):
        data = wide = Deferring.of(plain)
        policies = [wide.extended(*each) for each in zip(policies, deferred, strict=True)]

    assumed, examination = assumed_names(assume, log.others), Examination(plain)
    checks = examination.checks()
    behaviour = LoggedBehaviour(plain) if isinstance(baseline, str) else None
    if behaviour is not None or any(deferred):
        by_returns = behaviour is not None and behaviour.has_returns and not any(deferred)
        checks.append(examination.behaviour(needs_markov=not by_returns))
    checks = overruled(checks, assumed)
    refuted = {check.id for check in checks if check.status == "refuted"}
    if refuted - {"behaviour"} or (refuted and any(deferred)):
        return _result(data, policies[0], checks, {}, (assumptions.WITHHELD,))

    cases = origins.cases_of(data, policies, [origin_of(each) for each in brought], learned_here)
    budget = Budget(data.delta)
    # Half of delta goes to a direct bound on the gain, half of the rest to the lower bound, and
    # what remains to the upper bounds in equal parts.
    is_direct = baseline is not None and joint.applies(data) and cases[0].bound.parts is not None
    half = 1 / 4 if is_direct else 1 / 2
    each_upper = half / (2 if baseline is None else 3)
    values, found = _bounds(data, cases[0], budget, half, each_upper)
    notes = [Start(data).assumption, *(note for case in cases for note in case.notes)]
    if not data.declared:
        notes.append("No actions exist but those that the log or the policies use.")
    if baseline is not None and not refuted:
        own = budget.share("baseline", each_upper)
        if behaviour is None:
            beaten = cases[1].bounds(data, own, upper=True).start
        else:
            is_markov = any(deferred) or not behaviour.has_returns or examination.is_markov
            beaten = behaviour.upper_bound(own, is_markov)
            is_direct = is_direct and is_markov and behaviour.shares_rewards
            notes += behaviour.notes + ([deferring.ASSUMPTION] if is_direct else [])
        gain = found["lower_bound"] - beaten
        if is_direct:
            gain = max(gain, origins.gain(data, cases, budget.share("gain", 1 / 2)))
        verdict = "better" if gain > 0 else "not shown"
        found |= {"baseline_upper_bound": beaten, "gain_lower_bound": gain, "verdict": verdict}
    stated = tuple(dict.fromkeys((*assumptions.of_dataset(data, checks), *notes)))
    is_paid = isinstance(cases[0].bound, AnyPolicy)
    advice = why_empty(data, policies[0], found["lower_bound"], is_paid=is_paid)
    return replace(
        _result(data, policies[0], checks, found, stated, advice),
        ledger=budget.ledger,
        _shortfalls=partial(shortfalls, data, policies[0], values),
    )


def _naming(given: Declarations, policies: list[list[Rules]]) -> Declarations:
    """The policies' states and actions exist, although the log may lack them."""
    steps = [step for each in policies for step in each]
    states = [state for step in steps for state in step]
    by_text = {str(action): action for step in steps for rule in step.values() for action in rule}
    actions = list(by_text.values())
    return replace(given, more_states=states, more_actions=actions, rules=steps, may_condense=True)


def _bounds(
    data: Dataset, case: Case, budget: Budget, lower_share: float, share: float
) -> tuple[Floats, dict[str, Any]]:
    values, lower = case.bounds(data, budget.share("lower bound", lower_share))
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
        "lower_values": data.by_state(np.atleast_2d(values), floors),
    }


def _result(
    data: Dataset,
    policy: Floats,
    checks: list[Check],
    found: dict[str, Any],
    notes: tuple[str, ...],
    advice: tuple[str, ...] = (),
) -> Certificate:
    return Certificate(
        **found,
        assumptions=notes,
        checks=tuple(checks),
        warnings=assumptions.warned(data, checks, (*advice, *assumptions.omissions(data, policy))),
        ledger=(),
        settings=results.settings(data),
        data_hash=data.logged.digest,
    )
