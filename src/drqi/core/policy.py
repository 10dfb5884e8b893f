"""The forms in which users write a policy, and the table of probabilities that they mean."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np

from drqi.core import arrays, labels
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.labels import ByState, ByStates, Labels
from drqi.core.source import Source

# An action's label, or {action: probability}.
Action: TypeAlias = Hashable | Mapping[Hashable, float]
Policy: TypeAlias = ByStates[Action] | Sequence[Mapping[Any, Action]]
Rules: TypeAlias = dict[Hashable, dict[Hashable, float]]
LOGGED = "logged"


class _Fallback(StrEnum):
    AS_LOGGED = "as logged"

    def __repr__(self) -> str:
        return "drqi.AS_LOGGED"


# In the place of an action: the choice is left to the behaviour that made the log.
AS_LOGGED = _Fallback.AS_LOGGED


class DeferringPolicy(ByState[Any]):
    """It lists the states in which it chooses, and gives AS_LOGGED for all others.

    `deferred` has those of them that are known.

    >>> policy = DeferringPolicy({"worn": "service", "good": AS_LOGGED})
    >>> dict(policy), policy.deferred, policy["good"]
    ({'worn': 'service'}, ('good',), drqi.AS_LOGGED)
    """

    def __init__(self, choices: Mapping[Hashable, Any]) -> None:
        chosen = {s: a for s, a in choices.items() if a is not AS_LOGGED and a is not None}
        super().__init__(chosen, AS_LOGGED)
        self.deferred = tuple(state for state, action in choices.items() if action is AS_LOGGED)

    def __repr__(self) -> str:
        return f"DeferringPolicy({dict(self)!r}, deferred={self.deferred!r})"


def defers(policy: Any) -> bool:
    """Whether it says that it leaves some choices to the logged behaviour."""
    steps = policy if is_mapping_per_step(policy) else [policy]
    return any(
        getattr(step, "default", None) is AS_LOGGED or any(a is AS_LOGGED for a in step.values())
        for step in steps
        if isinstance(step, Mapping)
    )


def probabilities(policy: Any, states: Labels, actions: Labels, horizon: int | None) -> Floats:
    """(S, A) probabilities, or (horizon, S, A). A row of zeros means that no action was given.

    A policy is S action indices, (S, A) probabilities, or a mapping from a state's label to an
    action's label or to a mapping from those to probabilities. With a horizon it may also be a
    sequence of these, one per step.
    """
    policy = labels.with_its_index(policy)
    if defers(policy):
        raise InputError(
            "the policy acts as logged in the states that it does not list, which only a log can "
            "judge. Use certify, or fill in the logged behaviour's probabilities there"
        )
    if horizon is None:
        return _stationary(policy, states, actions)
    if not _by_step(policy, len(states), len(actions), horizon):
        return np.broadcast_to(
            _stationary(policy, states, actions), (horizon, len(states), len(actions))
        )
    if len(policy) != horizon:
        raise InputError(f"the policy has {len(policy)} steps, but the horizon is {horizon}")
    return np.stack([_stationary(step, states, actions) for step in policy])


def check_allowed(weights: Floats, allowed: Bools, name_row: Callable[[int], str]) -> None:
    """Require an allowed action wherever there is one, in (S, A) probabilities."""
    acts = allowed.sum(axis=1) > 0
    forbidden = (weights > 0) & ~allowed & acts[:, None]
    if forbidden.any():
        raise InputError(f"the policy uses {name_row(int(forbidden.argmax()))}: it is not allowed")
    silent = acts & (weights.sum(axis=1) == 0)
    if silent.any():
        row = int((allowed & silent[:, None]).argmax())
        raise InputError(f"the policy gives no action for a state that has one: {name_row(row)}")


def one_hot(actions: Ints, n_actions: int) -> Floats:
    return np.asarray(actions[..., None] == np.arange(n_actions), dtype=np.float64)


def _by_step(policy: Any, n_states: int, n_actions: int, horizon: int) -> bool:
    if isinstance(policy, Mapping):
        return False
    if is_mapping_per_step(policy):
        return True
    shape = arrays.shape_of(policy, "policy")
    if shape == (horizon, n_states) == (n_states, n_actions):
        return bool(np.asarray(policy).dtype.kind in "iu")  # Floats are probabilities.
    return len(shape) == 3 or (len(shape) == 2 and shape != (n_states, n_actions))


def _stationary(policy: Any, states: Labels, actions: Labels) -> Floats:
    shape = (len(states), len(actions))
    if isinstance(policy, Mapping):
        weights = _from_mapping(policy, states, actions)
    else:
        weights = arrays.floats(policy, "policy")
    if weights.shape == shape[:1]:
        unknown = ~np.isin(weights, np.arange(-1, len(actions)))
        if unknown.any():
            raise InputError(f"the policy holds {weights[unknown][0]:g}, which is no action index")
        return one_hot(weights.astype(np.int64), len(actions))
    if weights.shape != shape:
        raise InputError(f"a policy must have shape {shape[:1]} or {shape}, not {weights.shape}")
    return arrays.normalised(
        np.arange(0, weights.size + 1, len(actions)),
        weights.ravel(),
        lambda state: f"the policy of state {states[state]!r}",
        np.abs(weights).sum(axis=1) > 0,
    ).reshape(shape)


def _from_mapping(policy: Mapping[Any, Any], states: Labels, actions: Labels) -> Floats:
    rows = labels.indices(policy, states, "state")
    choices = dict(zip(rows.tolist(), policy.values(), strict=True))
    if isinstance(policy, ByState):
        choices = dict.fromkeys(range(len(states)), policy.default) | choices
    entries = [
        (row, action, share)
        for row, choice in choices.items()
        if choice is not None
        for action, share in (choice.items() if isinstance(choice, Mapping) else [(choice, 1)])
    ]
    weights = np.zeros((len(states), len(actions)))
    if entries:
        at, chosen, shares = zip(*entries, strict=True)
        columns = labels.indices(chosen, actions, "action")
        np.add.at(weights, (list(at), columns), arrays.floats(shares, "policy"))
    return weights


def by_label(policy: Any, horizon: int | None, by_position: Source | None = None) -> list[Rules]:
    """Once, or for each step. An array holds labels, or else positions in a log's spaces."""
    policy = labels.with_its_index(policy)
    if isinstance(policy, Mapping):
        steps = [policy]
    elif is_mapping_per_step(policy):
        steps = list(policy)
    else:
        steps = [dict(enumerate(rows)) for rows in _array_steps(policy, horizon)]
        if by_position is not None:
            spaces = (by_position.state_space, by_position.action_space)
            table = probabilities(policy, *spaces, horizon if len(steps) > 1 else None)
            steps = [labelled(step, *spaces) for step in table.reshape(-1, *table.shape[-2:])]
    if len(steps) not in (1, horizon):
        raise InputError(f"the policy has {len(steps)} steps, so it needs that horizon")
    return [
        {
            labels.plain(state): _shares(state, choice)
            for state, choice in step.items()
            if choice is not None and choice is not AS_LOGGED
        }
        for step in steps
    ]


def goes_by_position(
    policy: Any, states: Labels, actions: Labels, horizon: int | None, *, declared: bool
) -> bool:
    """Whether a learner's answer is an array in the order of the spaces, and not one by number.

    Numbered labels leave both open. It then takes an entry for each state, and spaces that are
    `declared` or that those entries cannot cover by number.
    """
    policy = labels.with_its_index(policy)
    if isinstance(policy, Mapping) or is_mapping_per_step(policy):
        return False
    if not all(isinstance(label, int) for label in (*states, *actions)):
        return True
    size = len(_array_steps(policy, horizon)[0])
    return size == len(states) and (declared or set(states) != set(range(size)))


def labelled(weights: Floats, states: Labels, actions: Labels) -> dict[Hashable, Action]:
    """(S, A) probabilities by label: a sure action as itself, and None where there is none."""
    found: dict[Hashable, Action] = {}
    for state, row in zip(states, weights.tolist(), strict=True):
        shares = {action: share for action, share in zip(actions, row, strict=True) if share}
        found[state] = shares if len(shares) > 1 else next(iter(shares), None)
    return found


def _shares(state: Hashable, choice: Any) -> dict[Hashable, float]:
    if isinstance(choice, Mapping):
        return {labels.plain(action): share for action, share in choice.items()}
    if getattr(choice, "size", None) == 1:  # As a network's `predict` gives it.
        choice = choice.item()
    if not isinstance(choice, Hashable):
        raise InputError(
            f"the policy gives {choice!r} for state {state!r}: give one action, or "
            "{action: probability}"
        )
    return {labels.plain(choice): 1.0}


def is_mapping_per_step(policy: Any) -> bool:
    return isinstance(policy, Sequence) and len(policy) > 0 and isinstance(policy[0], Mapping)


def _array_steps(policy: Any, horizon: int | None) -> list[list[Any]]:
    table = np.asarray(policy)
    if table.dtype.kind not in "iufb" or not 1 <= table.ndim <= 3:
        raise InputError("a policy must be a mapping from states, or an array of numbers")
    if table.ndim == 1 or (table.ndim == 2 and horizon is not None and table.dtype.kind in "iu"):
        return [[a if a >= 0 else None for a in row] for row in np.atleast_2d(table).tolist()]
    steps = table.reshape(-1, *table.shape[-2:]).tolist()
    return [[dict(enumerate(row)) for row in step] for step in steps]
