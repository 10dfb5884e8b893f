"""A tabular Markov decision process, validated once."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drqi.core import arrays, labels
from drqi.core.arrays import Bools, Csr, Floats, Ints, Matrix, frozen
from drqi.core.errors import InputError
from drqi.core.sparse_rows import SparseRows


class MDP:
    """States, actions, transition probabilities, rewards and a discount.

    transitions: dense (S, A, S), or dense or sparse (S * A, S) with row s * A + a.
    rewards: (S, A) for one per pair, or shaped like `transitions` for one per transition.
    terminated: shaped like `transitions`; true where the episode ends with that transition.
    allowed: (S, A) booleans. A state with no allowed action is terminal, and worth 0.
    start: the distribution of the first state; uniform by default.
    state_space, action_space: labels, in the order of the indices; 0, 1, ... by default.

    >>> MDP([[[1.0]]], [[1.0]], gamma=0.5)
    MDP(states=1, actions=1, gamma=0.5)
    """

    def __init__(
        self,
        transitions: Matrix,
        rewards: Matrix,
        gamma: float,
        *,
        terminated: "Matrix | None" = None,
        allowed: ArrayLike | None = None,
        start: ArrayLike | None = None,
        state_space: Iterable[Any] | None = None,
        action_space: Iterable[Any] | None = None,
    ) -> None:
        n_states, n_actions = _sizes(arrays.shape_of(transitions, "transitions"))
        self._name(
            n_states if state_space is None else state_space,
            n_actions if action_space is None else action_space,
        )
        if (self.n_states, self.n_actions) != (n_states, n_actions):
            raise InputError(f"the labels do not fit {n_states} states and {n_actions} actions")
        table = SparseRows.of(arrays.csr(transitions, "transitions"))
        table, pair_rewards = _attach(table, rewards, terminated, n_actions)
        mask = np.ones((n_states, n_actions)) if allowed is None else allowed
        self._store(table, pair_rewards, gamma, arrays.flags(mask, "allowed"), start)
        self.table = self.outcomes

    @classmethod
    def _from_outcomes(
        cls,
        state_space: int | Iterable[Any],
        action_space: int | Iterable[Any],
        *,
        states: Ints,
        actions: Ints,
        next_states: Ints,
        probabilities: Floats,
        rewards: Floats,
        terminated: Bools | None = None,
        gamma: float,
        start: ArrayLike | None = None,
    ) -> "MDP":
        """From a list of outcomes, by index and in any order. Unlisted pairs are not allowed."""
        mdp = cls.__new__(cls)
        mdp._name(state_space, action_space)
        pairs = states * mdp.n_actions + actions
        order = np.lexsort((next_states, pairs))
        table = SparseRows(
            arrays.row_pointers(pairs[order], mdp.n_states * mdp.n_actions),
            next_states[order].astype(np.int32),
            arrays.floats(probabilities, "probability")[order],
            mdp.n_states,
            arrays.floats(rewards, "reward")[order],
            terminated[order] if terminated is not None and terminated.any() else None,
        )
        allowed = (np.diff(table.indptr) > 0).reshape(mdp.n_states, mdp.n_actions)
        mdp._store(table, np.zeros(table.n_rows), gamma, allowed, start)
        mdp.table = mdp.outcomes.merged()
        return mdp

    def _name(self, states: int | Iterable[Any], actions: int | Iterable[Any]) -> None:
        self.state_space = labels.space(states, "state_space")
        self.action_space = labels.space(actions, "action_space")
        self.n_states, self.n_actions = len(self.state_space), len(self.action_space)

    def _store(
        self, table: SparseRows, paid: Floats, gamma: float, allowed: Bools, start: ArrayLike | None
    ) -> None:
        if allowed.shape != (self.n_states, self.n_actions):
            raise InputError(f"allowed must have shape (S, A), not {allowed.shape}")
        self.gamma = arrays.discount(gamma)
        self.allowed = frozen(allowed)
        first = np.full(self.n_states, 1 / self.n_states) if start is None else start
        self.start = frozen(arrays.distribution(first, self.n_states, "start"))
        table = table.select(np.repeat(allowed.ravel(), np.diff(table.indptr)))
        weights = arrays.normalised(table.indptr, table.weights, self.name_row, allowed.ravel())
        table = replace(table, weights=weights)
        arrays.check_size(paid, "rewards")
        if table.rewards is not None:
            arrays.check_size(table.rewards, "rewards")
            least = arrays.reduce_rows(np.minimum, table.indptr, table.rewards)
            if np.array_equal(least, arrays.reduce_rows(np.maximum, table.indptr, table.rewards)):
                table, paid = replace(table, rewards=None), least
        # Samplers draw from `outcomes`. Solvers read `table`, where repeated next states are one.
        self.outcomes = table
        self.pair_rewards = frozen(paid)

    @cached_property
    def transitions(self) -> Csr:
        """The probabilities, as a sparse (S * A, S) matrix."""
        return self.table.matrix()

    @cached_property
    def rewards(self) -> Floats:
        """The expected reward of each pair, (S, A)."""
        table, mean = self.table, self.pair_rewards
        if table.rewards is not None:
            mean = mean + arrays.reduce_rows(np.add, table.indptr, table.weights * table.rewards)
        return frozen(mean.reshape(self.n_states, self.n_actions))

    @cached_property
    def _averages_rewards(self) -> bool:
        """Whether `table` has one entry for outcomes that pay differently."""
        listed = self.outcomes
        if listed.rewards is None or self.table is listed:
            return False
        transitions = 2 * listed.keys() + (0 if listed.ends is None else listed.ends)
        occurs = listed.weights > 0
        order = np.argsort(transitions[occurs], kind="stable")
        same = np.diff(transitions[occurs][order]) == 0
        return bool(np.diff(listed.rewards[occurs][order])[same].any())

    def name_row(self, row: int) -> str:
        state, action = divmod(row, self.n_actions)
        return f"the row of state {self.state_space[state]!r}, action {self.action_space[action]!r}"

    def __repr__(self) -> str:
        return f"MDP(states={self.n_states}, actions={self.n_actions}, gamma={self.gamma})"


def _sizes(shape: tuple[int, ...]) -> tuple[int, int]:
    if 0 not in shape:
        if len(shape) == 3 and shape[0] == shape[2]:
            return shape[0], shape[1]
        if len(shape) == 2 and shape[0] % shape[1] == 0:
            return shape[1], shape[0] // shape[1]
    swapped = len(shape) == 3 and shape[1] == shape[2]
    hint = "; this looks like (A, S, S), so pass np.swapaxes(transitions, 0, 1)" if swapped else ""
    raise InputError(f"transitions must have layout (S, A, S) or (S * A, S), not {shape}{hint}")


def _attach(
    table: SparseRows, rewards: Any, terminated: Any, n_actions: int
) -> tuple[SparseRows, Floats]:
    """The table with its per-transition data, and the rewards that are per pair."""
    n_states = table.width
    per_transition = {(n_states, n_actions, n_states), (table.n_rows, n_states)}
    shape = arrays.shape_of(rewards, "rewards")
    paid = np.zeros(table.n_rows)
    pays = ends = None
    if shape in {(n_states, n_actions), (table.n_rows,)}:
        paid = arrays.csr(rewards, "rewards").toarray().ravel()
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
