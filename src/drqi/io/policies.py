"""Policies as tables: one row per state, or per state and action if the policy is stochastic."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

from drqi.core import arrays, labels
from drqi.core.errors import InputError
from drqi.core.labels import ByState
from drqi.core.policy import AS_LOGGED, LOGGED, DeferringPolicy, defers
from drqi.io.tables.blocks import Block
from drqi.io.tables.headers import ColumnNames
from drqi.io.tables.table import Table, write_table

_OPTIONAL = ("probability", "step", "default_action", "fallback")


def write_policy(policy: Any, path: str | PathLike[str]) -> None:
    """Write a mapping from states to actions or to {action: probability}, or one for each step.

    The action of a ByState for all other states is the column default_action. A policy that
    defers has the column fallback, and a blank action in the states where it is known to.
    """
    by_step = not isinstance(policy, Mapping)
    steps: Sequence[Mapping[Hashable, Any]] = policy if by_step else [policy]
    rows = [
        (step, state, action, float(share), getattr(rule, "default", None))
        for step, rule in enumerate(steps)
        for state, choice in (*rule.items(), *dict.fromkeys(getattr(rule, "deferred", ())).items())
        for action, share in (choice.items() if isinstance(choice, Mapping) else [(choice, 1)])
    ]
    if not rows:
        raise InputError("the policy has no states")
    numbers, states, actions, shares, defaults = zip(*rows, strict=True)
    columns: dict[str, Any] = {"step": numbers} if by_step else {}
    columns |= {"state": labels.coded(states), "action": labels.coded(actions)}
    if any(isinstance(choice, Mapping) for rule in steps for choice in rule.values()):
        columns["probability"] = shares
    if defers(policy):
        columns["fallback"] = labels.coded([LOGGED] * len(rows))
    elif any(default is not None for default in defaults):
        columns["default_action"] = labels.coded(defaults)
    write_table(columns, path)


def read_policy(
    source: Any, *, columns: ColumnNames | None = None, encoding: str | None = None
) -> Any:
    """{state: action}, or {state: {action: probability}}; with a column step, a tuple of them.

    Each is a ByState if the table has a default_action. A blank action means that there is none,
    or with the fallback "logged" that the policy acts as logged, as in all states that it lacks.

    >>> read_policy({"state": ["a", "a"], "action": [0, 1], "probability": [0.25, 0.75]})
    {'a': {0: 0.25, 1: 0.75}}
    """
    table = Table(source, ("state", "action"), _OPTIONAL, columns=columns, encoding=encoding)
    rules: dict[int | None, dict[Hashable, dict[Hashable, float]]] = {}
    defaults: dict[int | None, Hashable] = {}
    or_blank = partial(Block.labels, may_lack=True)
    for row, step, state, action, share, default, fallback in table.records(
        step=Block.naturals,
        state=Block.labels,
        action=or_blank,
        probability=Block.probabilities,
        default_action=or_blank,
        fallback=or_blank,
    ):
        if fallback not in (None, LOGGED):
            raise table.fault(row, f"fallback must be {LOGGED!r} or blank, not {fallback!r}")
        if fallback is not None:
            if default is not None:
                raise table.fault(row, "give a default_action or a fallback, not both")
            default = AS_LOGGED
        choice = rules.setdefault(step, {}).setdefault(state, {})
        if share is None and choice and action not in choice:
            raise table.fault(row, f"state {state!r} has a second action, but no probability")
        if share is not None and action in choice:
            raise table.fault(row, f"state {state!r} has action {action!r} twice")
        if default is not None and defaults.setdefault(step, default) != default:
            raise table.fault(row, f"default_action is {default!r}, but was {defaults[step]!r}")
        choice[action] = 1.0 if share is None else share
    policies = {step: _rule(table, rule, defaults.get(step)) for step, rule in rules.items()}
    return _in_step_order(table, policies) if "step" in table else policies[None]


def _rule(table: Table, rule: Mapping[Hashable, dict[Hashable, float]], default: Hashable) -> Any:
    choices: dict[Hashable, Any] = {}
    for state, shares in rule.items():
        if shares == {None: 1} or "probability" not in table:
            (choices[state],) = shares
            continue
        if None in shares:
            raise InputError(f"{table.name}: a probability of state {state!r} has no action")
        row = f"{table.name}: the row of state {state!r}"
        arrays.distribution(list(shares.values()), len(shares), row)
        choices[state] = shares
    if default is AS_LOGGED:
        return DeferringPolicy({s: AS_LOGGED if a is None else a for s, a in choices.items()})
    return choices if default is None else ByState(choices, default)


def _in_step_order(table: Table, policies: Mapping[Any, Any]) -> tuple[Any, ...]:
    first = 1 if min(policies) == 1 else 0
    steps = range(first, first + len(policies))
    for step in steps:
        if step not in policies:
            raise InputError(f"{table.name} has no rows for step {step}")
    return tuple(policies[step] for step in steps)


def as_policy(given: Any) -> Any:
    """A data frame with a column of actions is read as a policy file would be."""
    return read_policy(given) if "action" in getattr(given, "columns", ()) else given
