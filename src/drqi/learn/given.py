"""A policy that the user brings, matched to the labels of a log."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from drqi.core import labels
from drqi.core import policy as policies
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.io.policies import read_policy
from drqi.learn.task import Task


def by_label(policy: Any, horizon: int | None) -> list[dict[Hashable, Mapping[Hashable, float]]]:
    """{state: {action: probability}}, once or for each step."""
    is_table = "action" in getattr(policy, "columns", ())
    policy = read_policy(policy) if is_table else labels.with_its_index(policy)
    is_steps = isinstance(policy, Sequence) and len(policy) and isinstance(policy[0], Mapping)
    if isinstance(policy, Mapping):
        steps = [policy]
    elif is_steps:
        steps = list(policy)
    else:
        steps = [dict(enumerate(rows)) for rows in _array_steps(policy, horizon)]
    if len(steps) not in (1, horizon):
        raise InputError(f"the policy has {len(steps)} steps, so it needs that horizon")
    for state, choice in (entry for step in steps for entry in step.items()):
        if not isinstance(choice, Hashable | Mapping):
            raise InputError(
                f"the policy gives {choice!r} for state {state!r}: give one action, or "
                "{action: probability}"
            )
    return [
        {
            state: choice if isinstance(choice, Mapping) else {choice: 1.0}
            for state, choice in step.items()
            if choice is not None
        }
        for step in steps
    ]


def _array_steps(policy: Any, horizon: int | None) -> list[list[Any]]:
    table = np.asarray(policy)
    if table.dtype.kind not in "iufb" or not 1 <= table.ndim <= 3:
        raise InputError("a policy must be a mapping from states, or an array of numbers")
    if table.ndim == 1 or (table.ndim == 2 and horizon is not None and table.dtype.kind in "iu"):
        return [[a if a >= 0 else None for a in row] for row in np.atleast_2d(table).tolist()]
    steps = table.reshape(-1, *table.shape[-2:]).tolist()
    return [[dict(enumerate(row)) for row in step] for step in steps]


def probabilities(task: Task, steps: Sequence[Mapping[Hashable, Any]]) -> Floats:
    spaces = (task.state_space, task.action_space)
    given = steps[0] if len(steps) == 1 else steps
    weights = policies.probabilities(given, *spaces, task.horizon)
    acts = task.allowed.any(axis=1, keepdims=True)
    for *_, state, action in np.argwhere((weights > 0) & ~task.allowed & acts)[:1]:
        raise InputError(
            f"the policy uses action {spaces[1][action]!r} in state {spaces[0][state]!r}, where it "
            "is not allowed"
        )
    return np.asarray(weights * task.allowed)


def omissions(task: Task, policy: Floats) -> tuple[str, ...]:
    """Warnings that usually mean that the policy and the log spell their labels differently."""
    used = policy.reshape(-1, *task.allowed.shape).max(axis=0) > 0
    visits, found = task.tally.visits, []
    if len(silent := np.flatnonzero(visits.any(axis=1) & ~used.any(axis=1))):
        found.append(
            f"The policy gives no action for {len(silent):,} of the logged states, such as "
            f"{task.state_space[silent[0]]!r}. The bounds allow for any action there."
        )
    if len(unknown := np.flatnonzero(used.any(axis=0) & ~visits.any(axis=0))):
        found.append(f"The log never takes the policy's action {task.action_space[unknown[0]]!r}.")
    return tuple(found)
