"""Declarations with an entry for each pair, by label or as arrays, checked and indexed."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from drqi.core import arrays, labels, limits
from drqi.core.arrays import Bools, Csr, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.labels import Labels


def allowed(given: Any, states: Labels, actions: Labels) -> Bools:
    """(S, A) booleans, or {state: actions}, where a state left out allows every action."""
    mask = np.ones((len(states), len(actions)), dtype=np.bool_)
    if isinstance(given, Mapping):
        mask[labels.indices(given, states, "state")] = False
        pairs = [(state, action) for state, listed in given.items() for action in listed]
        mask.flat[_rows(pairs, states, actions)] = True
    elif given is not None:
        mask = arrays.flags(shaped(given, mask.shape, "allowed"), "allowed")
    return mask


def rewards(given: Any, states: Labels, actions: Labels, needed: Bools) -> Floats:
    """(S, A) expected rewards, or {(state, action): reward} for every allowed pair."""
    if not isinstance(given, Mapping):
        return shaped(given, needed.shape, "rewards")
    table = np.full(needed.shape, np.nan)
    table.flat[_rows(given, states, actions)] = arrays.floats(list(given.values()), "rewards")
    if missing := arrays.first(np.isnan(table) & needed):
        state, action = missing
        raise InputError(f"no reward is given for state {states[state]!r}, {actions[action]!r}")
    return np.where(np.isnan(table), 0.0, table)


def support(given: Any, states: Labels, actions: Labels) -> "tuple[Csr | None, Bools | None]":
    """A mask shaped like transitions, or {(state, action): next states}.

    Also which pairs have no next state in it, and so may lead anywhere.
    """
    if given is None:
        return None, None
    shape = (len(states) * len(actions), len(states))
    if isinstance(given, Mapping):
        moves = [(pair, target) for pair, targets in given.items() for target in targets]
        rows = _rows([pair for pair, _ in moves], states, actions)
        columns = labels.indices([target for _, target in moves], states, "state")
        given = sparse.csr_array((np.ones(len(moves)), (rows, columns)), shape=shape)
    mask = arrays.csr(given, "support")
    if mask.shape != shape:
        raise InputError(f"support must have shape (S, A, S) or {shape}, not {np.shape(given)}")
    is_open = np.diff(mask.indptr) == 0
    free = np.flatnonzero(is_open)
    if len(free) * len(states) > limits.MAX_OUTCOMES:
        raise InputError(
            f"the support leaves {len(free):,} pairs open to {len(states):,} states, and the limit "
            f"is {limits.MAX_OUTCOMES:,} such moves: give those pairs a support too"
        )
    anywhere = (np.repeat(free, len(states)), np.tile(np.arange(len(states)), len(free)))
    filled = mask + sparse.csr_array((np.ones(len(anywhere[0])), anywhere), shape)
    return arrays.csr(filled, "mask"), is_open


def _rows(pairs: Iterable[Any], states: Labels, actions: Labels) -> Ints:
    listed = list(pairs)
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in listed):
        raise InputError("each key must be a (state, action) pair")
    state = labels.indices([pair[0] for pair in listed], states, "state")
    return state * len(actions) + labels.indices([pair[1] for pair in listed], actions, "action")


def shaped(given: Any, shape: tuple[int, ...], name: str) -> Floats:
    array = arrays.floats(given, name)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")
    return array
