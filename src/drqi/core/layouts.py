"""The forms in which a model's arrays may be given, and hints for the usual mistakes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from drqi.core import arrays
from drqi.core.arrays import Bools, Floats
from drqi.core.errors import InputError
from drqi.core.sparse_rows import SparseRows

_ACTIONS_FIRST = "; this looks like (A, S, S), so pass np.swapaxes(transitions, 0, 1)"
_ACTIONS_LAST = "; this looks like (S, S, A), so transpose it: pass np.swapaxes(transitions, 1, 2)"


def sizes(shape: tuple[int, ...]) -> tuple[int, int]:
    if 0 not in shape:
        if len(shape) == 3 and shape[0] == shape[2]:
            return shape[0], shape[1]
        if len(shape) == 2 and shape[0] % shape[1] == 0:
            return shape[1], shape[0] // shape[1]
    hint = ""
    if len(shape) == 3 and shape[1] == shape[2]:
        hint = _ACTIONS_FIRST
    elif len(shape) == 3 and shape[0] == shape[1]:
        hint = _ACTIONS_LAST
    raise InputError(f"transitions must have layout (S, A, S) or (S * A, S), not {shape}{hint}")


def by_pair(given: Any) -> Any:
    """One sparse matrix for each action as one with row s * A + a. Anything else as it is."""
    is_list = isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.object_
    if not (is_list and len(given) and all(map(arrays.is_sparse, given))):
        return given
    if len(shapes := {matrix.shape for matrix in given}) > 1 or len(set(given[0].shape)) > 1:
        raise InputError(f"the actions' matrices must all be (S, S), not {sorted(shapes)}")
    rows = np.arange(len(given) * given[0].shape[0]).reshape(len(given), -1).T.ravel()
    return sparse.csr_array(sparse.vstack(list(given)))[rows]


def check(
    transitions: Any, table: SparseRows, allowed: Bools, name_row: Callable[[int], str]
) -> None:
    """Name the two usual reasons for a row that does not sum to 1."""
    if allowed.size != table.n_rows:
        return
    sums = arrays.reduce_rows(np.add, table.indptr, table.weights)
    if np.allclose(sums[allowed.ravel()], 1):
        return
    shape = np.shape(transitions)
    if len(shape) == 3 and len(set(shape)) == 1 and np.allclose(np.sum(transitions, axis=1), 1):
        raise InputError(f"the rows of transitions do not sum to 1{_ACTIONS_LAST}")
    if (empty := allowed.ravel() & (sums == 0)).any():
        raise InputError(
            f"{name_row(int(empty.argmax()))} sums to 0, not 1. If the state lacks that action, or "
            "is terminal, say so in `allowed`, as with allowed=transitions.any(axis=2)"
        )


def attach(
    table: SparseRows, rewards: Any, terminated: Any, n_actions: int
) -> tuple[SparseRows, Floats]:
    """The table with its per-transition data, and the rewards that are per pair."""
    n_states = table.width
    per_transition = {(n_states, n_actions, n_states), (table.n_rows, n_states)}
    shape = arrays.shape_of(rewards, "rewards")
    paid = np.zeros(table.n_rows)
    pays = ends = None
    if shape in {(n_states, n_actions), (table.n_rows,)}:
        dense = rewards.toarray() if arrays.is_sparse(rewards) else rewards
        paid = arrays.floats(dense, "rewards", allow_inf=True)
        arrays.floats(np.where(paid == -np.inf, 0, paid), "rewards")
        paid = paid.ravel()
    elif shape in per_transition:
        pays = arrays.csr(rewards, "rewards")
        # A dense array states what every transition pays, the impossible ones included.
        if arrays.is_sparse(rewards):
            table = table.covering(pays)
        else:
            table = table.listing(np.arange(table.n_rows * n_states))
    else:
        raise InputError(
            f"rewards must have shape {(n_states, n_actions)} or that of transitions, not {shape}"
        )
    if terminated is not None:
        if arrays.shape_of(terminated, "terminated") not in per_transition:
            raise InputError("terminated must have the shape of transitions")
        ends = arrays.csr(terminated, "terminated")
        table = table.covering(ends)
    ended = None if ends is None or not ends.nnz else arrays.flags(table.read(ends), "terminated")
    return replace(table, rewards=None if pays is None else table.read(pays), ends=ended), paid
