"""Known models: from a Gymnasium environment, a DRN file, or a table with one row per outcome."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from drqi.core import arrays, intervals, labels, toy_text
from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.core.mdp import MDP, row_name
from drqi.io import drn, model_tables
from drqi.io.model_tables import Outcomes
from drqi.io.tables import files
from drqi.io.tables.blocks import Block
from drqi.io.tables.headers import ColumnNames
from drqi.io.tables.table import Table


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
    source: Any,
    gamma: float,
    *,
    columns: ColumnNames | None = None,
    start: Any = None,
    reward: str | None = None,
    encoding: str | None = None,
) -> MDP:
    """An MDP from one of Storm's DRN files, or from a table with one row for each outcome.

    A table's columns are state, action, next_state, probability and reward, or CRAAM's names for
    them, and optionally terminated. Bounds on the probability, in the columns lower and upper,
    become `mdp.intervals`; the probability may then be left out. Rows with the same next state add
    up, a pair without rows is not allowed, and a state without rows is terminal.

    Args:
        source: A file, a data frame or a mapping of arrays.
        gamma: The discount, from 0 to 1.
        columns: The table's own name for a column, or several names for a tuple. An empty list says
            that it has no such column.
        start: A state, `{state: probability}` or a list of probabilities. By default it is uniform,
            over the states labelled init if there are any.
        reward: Which of a DRN file's reward models to keep, if not all.
        encoding: That of a text file, if it is not UTF-8.

    Examples:
        >>> rows = dict(state=["a"], action=["stay"], next_state=["a"], probability=[1], reward=[2])
        >>> read_model(rows, gamma=0.5)
        MDP(states=1, actions=1, gamma=0.5)
    """
    gamma = arrays.discount(gamma)
    if isinstance(source, str | PathLike) and files.suffix(Path(source)) == ".drn":
        if any((columns or {}).values()):
            raise InputError(f"{source} is a DRN file, which has no columns to map")
        found = drn.read(Path(source), encoding)
        with _naming(source):
            return _from_drn(found, gamma, start, reward)
    table, outcomes = model_tables.read(source, columns or {}, encoding)
    with _naming(table):
        mdp = _model(outcomes, gamma, start)
        mdp.paid(reward)
        return mdp


def read_values(source: Any, mdp: MDP, encoding: str | None = None) -> Floats:
    """A number for each state, from a table of state and value. States left out get 0."""
    table = Table(source, ("state", "value"), encoding=encoding)
    found: dict[Any, float] = {}
    for row, state, value in table.records(state=Block.labels, value=Block.numbers):
        if found.setdefault(state, value) != value:
            raise table.fault(row, f"the state {state!r} has two values")
    values = np.zeros(mdp.n_states)
    with _naming(table.name):
        values[labels.indices(found, mdp.state_space, "state")] = list(found.values())
    return values


@contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _from_drn(found: drn.Drn, gamma: float, start: Any, reward: str | None) -> MDP:
    shape = (found.n_states, int(found.positions.max(initial=0)) + 1)
    if start is None and "init" in found.labels:
        start = np.bincount(found.labels["init"], minlength=shape[0]) / len(found.labels["init"])
    is_exact = np.array_equal(found.lower, found.upper)
    outcomes = Outcomes(
        range(shape[0]),
        range(shape[1]),
        found.states[found.choices],
        found.positions[found.choices],
        found.next_states,
        np.zeros(len(found.choices)),
        probabilities=found.lower if is_exact else None,
        bounds=None if is_exact else (found.lower, found.upper),
    )
    mdp, models = _model(outcomes, gamma, start), {}
    for name, paid in found.rewards.items():
        models[name] = np.zeros(shape)
        models[name][found.states, found.positions] = arrays.check_size(paid, "rewards")
    mdp.labels, mdp.reward_models = found.labels, models
    if reward is not None:
        mdp.reward_models = {reward: mdp.paid(reward).reshape(shape)}
    if len(mdp.reward_models) == 1:
        mdp.pair_rewards = arrays.frozen(next(iter(mdp.reward_models.values())).ravel())
    return mdp


def _model(outcomes: Outcomes, gamma: float, start: Any) -> MDP:
    states, actions, shares = outcomes.state_space, outcomes.action_space, outcomes.probabilities
    ball = None
    if outcomes.bounds is not None:
        rows = outcomes.states * len(actions) + outcomes.actions
        name_row = partial(row_name, states, actions)
        lower, between, upper = intervals.fitted(rows, *outcomes.bounds, name_row)
        shape = (len(states) * len(actions), len(states))
        ball = intervals.ball_of(rows, outcomes.next_states, lower, upper, shape)
        shares = between if shares is None else shares
    assert shares is not None
    mdp = MDP._from_outcomes(
        states,
        actions,
        states=outcomes.states,
        actions=outcomes.actions,
        next_states=outcomes.next_states,
        probabilities=shares,
        rewards=outcomes.rewards,
        terminated=outcomes.terminated,
        gamma=gamma,
        start=_start(start, states),
    )
    if ball is not None and mdp._averages_rewards:
        raise InputError(
            "a transition is listed with several rewards, whose mean is unknown if their "
            "probabilities are intervals: give each reward a next state of its own"
        )
    mdp.intervals, mdp._has_centre = ball, outcomes.probabilities is not None
    return mdp


def _start(given: Any, states: Labels) -> Any:
    if given is None or isinstance(given, list | np.ndarray):
        return given
    shares = given if isinstance(given, Mapping) else {given: 1.0}
    at = labels.indices(shares, states, "start state")
    return np.bincount(at, arrays.floats(list(shares.values()), "start"), len(states))
