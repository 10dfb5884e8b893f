"""What users declare about a log, by label or as arrays, turned into arrays by index."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from drqi.core import arrays, labels, limits
from drqi.core.arrays import Bools, Csr, Floats, Ints
from drqi.core.balls import ground_metric
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.core.source import Source


def spaces(source: Source, states: Any, actions: Any, *tables: Any) -> tuple[Labels, Labels, bool]:
    """The two spaces, and whether both were declared.

    An (S, A) array among `tables` declares them too, since it is indexed by number.
    """
    for table in tables:
        shape = [] if table is None or isinstance(table, Mapping) else list(np.shape(table))
        if len(shape) == 2 and not source.declared:
            states = shape[0] if states is None else states
            actions = shape[1] if actions is None else actions
    return (
        source.state_space if states is None else labels.space(states, "states"),
        source.action_space if actions is None else labels.space(actions, "actions"),
        source.declared or (states is not None and actions is not None),
    )


def extended(space: Labels, more: Iterable[Any]) -> Labels:
    """The space with those of `more` that it lacks."""
    wanted = list({str(label): label for label in map(labels.plain, more)}.values())
    new = [label for label, at in zip(wanted, labels.find(wanted, space), strict=True) if at < 0]
    return labels.in_order([*space, *new]) if new else space


def allowed(given: Any, states: Labels, actions: Labels) -> Bools:
    """(S, A) booleans, or {state: actions}, where a state left out allows every action."""
    mask = np.ones((len(states), len(actions)), dtype=np.bool_)
    if isinstance(given, Mapping):
        mask[labels.indices(given, states, "state")] = False
        pairs = [(state, action) for state, listed in given.items() for action in listed]
        mask.flat[_rows(pairs, states, actions)] = True
    elif given is not None:
        mask = arrays.flags(_shaped(given, mask.shape, "allowed"), "allowed")
    return mask


def rewards(given: Any, states: Labels, actions: Labels, needed: Bools) -> Floats:
    """(S, A) expected rewards, or {(state, action): reward} for every allowed pair."""
    if not isinstance(given, Mapping):
        return _shaped(given, needed.shape, "rewards")
    table = np.full(needed.shape, np.nan)
    table.flat[_rows(given, states, actions)] = arrays.floats(list(given.values()), "rewards")
    for state, action in np.argwhere(np.isnan(table) & needed)[:1]:
        raise InputError(f"no reward is given for state {states[state]!r}, {actions[action]!r}")
    return np.where(np.isnan(table), 0.0, table)


def support(given: Any, states: Labels, actions: Labels) -> Csr:
    """A mask shaped like transitions, or {(state, action): next states}.

    A pair without any next state may lead anywhere.
    """
    shape = (len(states) * len(actions), len(states))
    if isinstance(given, Mapping):
        moves = [(pair, target) for pair, targets in given.items() for target in targets]
        rows = _rows([pair for pair, _ in moves], states, actions)
        columns = labels.indices([target for _, target in moves], states, "state")
        given = sparse.csr_array((np.ones(len(moves)), (rows, columns)), shape=shape)
    mask = arrays.csr(given, "support")
    if mask.shape != shape:
        raise InputError(f"support must have shape (S, A, S) or {shape}, not {np.shape(given)}")
    free = np.flatnonzero(np.diff(mask.indptr) == 0)
    if len(free) * len(states) > limits.MAX_OUTCOMES:
        raise InputError(f"the support leaves {len(free):,} pairs open, which is too many to list")
    anywhere = (np.repeat(free, len(states)), np.tile(np.arange(len(states)), len(free)))
    return arrays.csr(mask + sparse.csr_array((np.ones(len(anywhere[0])), anywhere), shape), "mask")


def start_labels(given: Any) -> list[Any]:
    """The states that a start names: one label, or the keys of {state: probability}."""
    if given is None or isinstance(given, list | np.ndarray):
        return []
    return list(given) if isinstance(given, Mapping) else [given]


def start(given: Any, states: Labels) -> Floats:
    """A state's label, {state: probability}, or a list or array of S probabilities."""
    if named := start_labels(given):
        shares = list(given.values()) if isinstance(given, Mapping) else [1.0]
        at = labels.indices(named, states, "start state")
        given = np.bincount(at, arrays.floats(shares, "start"), len(states))
    return arrays.distribution(given, len(states), "start")


def metric(given: Any, states: Labels) -> Floats:
    """(S, S) distances, or {(state, state): distance}, where one direction stands for both."""
    if isinstance(given, Mapping):
        origins, targets = (
            labels.indices(side, states, "state") for side in zip(*given, strict=True)
        )
        table = np.where(np.eye(len(states)), 0, np.nan)
        table[targets, origins] = table[origins, targets] = list(given.values())
        for origin, target in np.argwhere(np.isnan(table))[:1]:
            raise InputError(f"no distance from {states[origin]!r} to {states[target]!r} is given")
        given = table
    return ground_metric(_shaped(given, (len(states), len(states)), "metric"))


def _rows(pairs: Iterable[Any], states: Labels, actions: Labels) -> Ints:
    listed = list(pairs)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in listed):
        raise InputError("each key must be a (state, action) pair")
    state = labels.indices([pair[0] for pair in listed], states, "state")
    return state * len(actions) + labels.indices([pair[1] for pair in listed], actions, "action")


def _shaped(given: Any, shape: tuple[int, ...], name: str) -> Floats:
    array = arrays.floats(given, name)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    return array
