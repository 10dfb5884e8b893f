"""Known models: from a Gymnasium environment, or from a table with one row per outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from drqi.core import arrays, labels, limits, toy_text
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.core.mdp import MDP
from drqi.io.tables.headers import ColumnNames
from drqi.io.tables.table import Table
from drqi.io.tables.vocabulary import Vocabulary

_REQUIRED = ("state", "action", "next_state", "probability", "reward")


def from_gymnasium(env: Any, gamma: float) -> MDP:
    """The exact model of a Gymnasium environment or its id, from its transition table `P`.

    Rewards and termination belong to the transition, and a next state listed twice adds up. A time
    limit is no part of the model: pass it as `horizon` when solving.

    Raises:
        InputError: The table is missing, or does not tell the whole story. `sample` can still log
            such an environment.

    Examples:
        >>> from_gymnasium("FrozenLake-v1", gamma=0.99)
        MDP(states=16, actions=4, gamma=0.99)
    """
    with toy_text.opened(env) as environment:
        return toy_text.model_of(environment, gamma)


def read_model(
    source: Any, gamma: float, *, columns: ColumnNames | None = None, start: Any = None
) -> MDP:
    """An MDP from a table with one row for each outcome of a state-action pair.

    The columns are state, action, next_state, probability and reward, or CRAAM's names for them,
    and optionally terminated. Rows with the same next state add up, a pair without rows is not
    allowed, and a state without rows is terminal.

    Args:
        source: A file, a data frame or a mapping of arrays.
        gamma: The discount, from 0 to 1.
        columns: The source's own name for a column, or several names for a tuple.
        start: A state, `{state: probability}` or a list of probabilities; uniform by default.

    Examples:
        >>> rows = dict(state=["a"], action=["stay"], next_state=["a"], probability=[1], reward=[2])
        >>> read_model(rows, gamma=0.5)
        MDP(states=1, actions=1, gamma=0.5)
    """
    gamma = arrays.discount(gamma)
    table = Table(source, _REQUIRED, ("terminated", "idoutcome"), columns=columns or {})
    states, actions = Vocabulary("state"), Vocabulary("action")
    parts, models = [], Vocabulary("model")
    for block in table.blocks():
        if "idoutcome" in table and models.number(block.labels("idoutcome")).any():
            raise InputError(
                f"{table.name} holds several models, told apart by idoutcome: keep one"
            )
        ended, shares = block.flags("terminated"), block.probabilities("probability")
        origins = states.number(block.labels("state"))
        targets = states.number(block.labels("next_state", may_lack=ended))
        taken = actions.number(block.labels("action"))
        if len(states) * len(actions) > limits.MAX_PAIRS:
            raise InputError(f"{table.name} has more than {limits.MAX_PAIRS:,} state-action pairs")
        targets = np.where(targets < 0, origins, targets)
        parts.append((origins, taken, targets, shares, block.numbers("reward"), ended))
    origins, taken, targets, shares, rewards, ended = map(np.concatenate, zip(*parts, strict=True))
    (state_space, state), (action_space, action) = states.space(), actions.space()
    states.warn(table.name)
    actions.warn(table.name)
    try:
        return MDP._from_outcomes(
            state_space,
            action_space,
            states=state[origins],
            actions=action[taken],
            next_states=state[targets],
            probabilities=shares,
            rewards=rewards,
            terminated=ended,
            gamma=gamma,
            start=_start(start, state_space),
        )
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from error


def _start(given: Any, states: Labels) -> Any:
    if given is None or isinstance(given, list | np.ndarray):
        return given
    shares = given if isinstance(given, Mapping) else {given: 1.0}
    at = labels.indices(shares, states, "start state")
    return np.bincount(at, arrays.floats(list(shares.values()), "start"), len(states))
