"""`certify`: bounds on the true value of a given policy, from a log."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.policy import one_hot
from drqi.core.source import Source
from drqi.io.results import Origin, origin_of
from drqi.learn import assumptions, given, holdout, likelihood, pooled, results
from drqi.learn.baseline import LoggedBehaviour
from drqi.learn.checks.examination import Examination
from drqi.learn.checks.findings import Check, assumed_names, overruled
from drqi.learn.evidence import AnyPolicy, Bounds, FixedPolicy, PolicyBound
from drqi.learn.holdout import Parts
from drqi.learn.results import Certificate
from drqi.learn.setup import make_task
from drqi.learn.shortfalls import shortfalls
from drqi.learn.start import Start
from drqi.learn.task import Task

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
    policy: Any,
    *,
    gamma: float,
    reward_range: tuple[float, float] | None = None,
    return_range: tuple[float, float] | None = None,
    delta: float = 0.05,
    baseline: Any = None,
    learned_here: bool | None = None,
    assume: str | Iterable[str] = (),
    horizon: int | None = None,
    stationary: bool = True,
    sampling: str = "adaptive",
    states: int | Iterable[Any] | None = None,
    actions: int | Iterable[Any] | None = None,
    allowed: Any = None,
    rewards: Any = None,
    support: Any = None,
    start: Any = None,
    backend: str = "fast",
    tol: float | None = None,
    seed: int | None = None,
) -> Certificate:
    """Bound the true value of a policy from a log.

    policy: {state: action}, {state: {action: probability}}, or, where states and actions are
        numbered from 0, S actions or (S, A) probabilities. With a horizon, also one per step. In a
        state that it leaves out, the bounds hold whatever is done.
    baseline: another policy, or "logged" for the behaviour that made the log.
    learned_here: False declares that the policy and the baseline were chosen without looking at
        this log. Otherwise the bounds pay for any tuning, except on rows that `fit` held out. True
        adds that the policy was picked among several fits.

    The other arguments are those of `fit`.
    """
    if isinstance(baseline, str) and baseline != LOGGED:
        raise InputError(f"baseline must be a policy or {LOGGED!r}, not {baseline!r}")
    brought = [policy] if baseline is None or isinstance(baseline, str) else [policy, baseline]
    rules = [given.by_label(each, horizon) for each in brought]
    if learned_here not in (None, True, False):
        raise InputError(f"learned_here must be True, False or None, not {learned_here!r}")
    steps = [step for each in rules for step in each]
    task = make_task(
        log,
        gamma=gamma,
        reward_range=reward_range,
        return_range=return_range,
        delta=delta,
        horizon=horizon,
        stationary=stationary,
        sampling=sampling,
        states=states,
        actions=actions,
        allowed=allowed,
        rewards=rewards,
        support=support,
        start=start,
        backend=backend,
        tol=tol,
        seed=seed,
        more_states=[state for step in steps for state in step],
        more_actions=[action for step in steps for shares in step.values() for action in shares],
    )
    assumed, origins = assumed_names(assume, log.others), [origin_of(each) for each in brought]
    policies = [given.probabilities(task, each) for each in rules]
    examination, behaviour = Examination(task), None
    checks = examination.checks()
    if isinstance(baseline, str):
        behaviour = LoggedBehaviour(task)
        checks.append(examination.behaviour(needs_markov=not behaviour.has_returns))
    checks = overruled(checks, assumed)
    refuted = {check.id for check in checks if check.status == "refuted"}
    if refuted - {"behaviour"}:
        return _result(task, policies[0], checks, {}, (assumptions.WITHHELD,))
    for origin in filter(None, origins):
        if origin.data_hash == task.logged.digest and task.seed.value is None:
            task.seed.value = origin.seed  # The same random split as the fit's.
    cases = [_case(task, *each, learned_here) for each in zip(policies, origins, strict=True)]
    budget = Budget(task.delta)
    # Half of delta goes to the lower bound, and the rest to the upper bounds in equal parts.
    share = 1 / 4 if baseline is None else 1 / 6
    values, found = _bounds(task, cases[0], budget, share)
    notes = [Start(task).assumption, *(note for case in cases for note in case.notes)]
    if not task.declared:
        notes.append("No actions exist but those that the log or the policies use.")
    if len(cases) > 1:
        beaten = cases[1].bounds(task, budget.share("baseline", share), upper=True).start
        found |= _compared(found["lower_bound"], beaten)
    elif behaviour is not None and not refuted:
        parts, is_markov = _betting_parts(task), examination.is_markov
        beaten = behaviour.upper_bound(budget.share("baseline", share), parts, is_markov)
        found |= _compared(found["lower_bound"], beaten)
        notes += behaviour.notes
    stated = assumptions.of_task(task, checks) + tuple(dict.fromkeys(notes))
    return replace(
        _result(task, policies[0], checks, found, stated),
        ledger=budget.ledger,
        _shortfalls=partial(shortfalls, task, policies[0], values),
    )


class _Case(NamedTuple):
    """A policy, its bound, the `share` of a budget that this may use, and what it assumes."""

    policy: Floats
    bound: PolicyBound
    purpose: str
    share: float
    notes: tuple[str, ...]

    def bounds(self, task: Task, budget: Budget, *, upper: bool = False) -> Bounds:
        return self.bound.bounds(task, budget.share(self.purpose, self.share), upper=upper)


def _bounds(task: Task, case: _Case, budget: Budget, share: float) -> tuple[Floats, dict[str, Any]]:
    values, lower = case.bounds(task, budget.share("lower bound", 1 / 2))
    task.ranges.check_bounds(values)
    upper = case.bounds(task, budget.share("upper bound", share), upper=True).start
    best = FixedPolicy(None, task.tally, task.allowed, task.n_mean_events(task.allowed, task.tally))
    optimum = best.bounds(task, budget.share("optimum", share), upper=True).start
    # In a state that the policy leaves out, it might take an action that nobody has named.
    if task.declared or (case.policy.any(axis=-1) | ~task.allowed.any(axis=1)).all():
        upper = min(upper, optimum)
    # Bounds cross only where one of them is wrong, and then neither is tightened.
    lower, upper = min(lower, upper), max(lower, upper)
    optimum = max(optimum, lower)
    floors = [task.ranges.floor(step) for step in range(task.horizon or 1)]
    return values, {
        "lower_bound": lower,
        "upper_bound": upper,
        "optimum_upper_bound": optimum,
        "loss_upper_bound": optimum - lower,
        "lower_values": results.by_state(task, np.atleast_2d(values).tolist(), floors),
    }


def _compared(lower: float, beaten: float) -> dict[str, Any]:
    return {"baseline_upper_bound": beaten, "verdict": "better" if lower > beaten else "not shown"}


def _result(
    task: Task, policy: Floats, checks: list[Check], found: dict[str, Any], notes: tuple[str, ...]
) -> Certificate:
    omissions = given.omissions(task, policy)
    return Certificate(
        **found,
        assumptions=notes,
        checks=tuple(checks),
        warnings=assumptions.warned(task, checks, found.get("lower_bound"), omissions),
        ledger=(),
        settings=results.settings(task),
        data_hash=task.logged.digest,
    )


def _case(task: Task, policy: Floats, origin: Origin | None, learned_here: bool | None) -> _Case:
    own = None if origin is None else _unseen_by(task, origin)
    is_from_here = origin is not None and (origin.data_hash == task.logged.digest or bool(own))
    if learned_here is False and not is_from_here:
        return _independent(task, policy)
    if own is None or learned_here or 4 * own.later.counts.sum() < len(task.source):
        own = _as_fit_chooses(task, policy)
    if own is not None:
        note = "A policy learned from the earlier part of this log is judged on the later part."
        bound = likelihood.held_out(task, policy, own)
        return _Case(policy, bound, "held out", _OWN_POLICY_SHARE, (note, *own.assumptions))
    parts = _betting_parts(task)
    notes = (_PAID, *(parts.assumptions if parts else ()))
    return _Case(policy, AnyPolicy(policy, parts), "any policy", 1 - _OWN_POLICY_SHARE, notes)


def _independent(task: Task, policy: Floats) -> _Case:
    used, parts = policy > 0, _betting_parts(task)
    # A default action lets the log decide in which states the policy acts.
    n_events = task.n_mean_events(used if used.ndim == 2 else np.max(used, axis=0), task.tally)
    notes = (
        "A policy that was given was chosen without looking at this log, as declared.",
        *(parts.assumptions if parts else ()),
    )
    bound = FixedPolicy(policy, task.tally, used, n_events, parts)
    return _Case(policy, bound, "independent", 1.0, notes)


def _unseen_by(task: Task, origin: Origin) -> Parts | None:
    """The log divided after the rows that a policy was learned from, if it begins with them."""
    rows, size = origin.rows, len(task.source)
    if rows is None or not 0 < rows <= size or task.independent or not task.source.ordered:
        return None
    if task.parts_as_logged(rows, not task.stationary)[0].digest != origin.rows_hash:
        return None
    # The exact length of a log may depend on its outcomes, so only its rough size sets the stakes.
    return holdout.after(task, rows, max(2 * holdout.cut(size, 0.5) / rows - 1, 0.25))


def _as_fit_chooses(task: Task, policy: Floats) -> Parts | None:
    """The division on which the default method learns just this policy, if it does."""
    parts = holdout.divide(task, likelihood.LEARNING_SHARE)
    if parts is None:
        return None
    chosen = one_hot(likelihood.choose(task, parts).actions, task.n_actions)
    seen = parts.earlier.visits.any(axis=1) | (task.rewards is not None)
    return parts if np.array_equal(policy[..., seen, :], chosen[..., seen, :]) else None


def _betting_parts(task: Task) -> Parts | None:
    joint = pooled.applies(task, upper=False) or pooled.applies(task, upper=True)
    return holdout.divide(task, _BETTING_SHARE) if joint else None
