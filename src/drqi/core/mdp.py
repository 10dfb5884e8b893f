"""A tabular Markov decision process, validated once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drqi.core import arrays, labels, layouts
from drqi.core.arrays import Bools, Csr, Floats, Ints, Matrix, frozen
from drqi.core.axes import axes_of, check_order
from drqi.core.balls import Interval
from drqi.core.errors import InputError
from drqi.core.sparse_rows import SparseRows


class MDP:
    """States, actions, transition probabilities, rewards and a discount.

    transitions: dense (S, A, S); dense or sparse (S * A, S) with row s * A + a; or a list with one
        sparse (S, S) matrix for each action.
    rewards: (S, A) for one per pair, where -inf marks an action as not allowed; or shaped like
        `transitions` for one per transition.
    terminated: shaped like `transitions`; true where the episode ends with that transition.
    allowed: (S, A) booleans. A state with no allowed action is terminal, and worth 0.
    start: the distribution of the first state; uniform by default.
    state_space, action_space: labels, in the order of the indices; 0, 1, ... by default.

    Attributes:
        labels: For each name that a model file gives to a set of states, their indices.
        reward_models: The (S, A) rewards that a model file has, by name.
        intervals: The bounds that a model file puts on the probabilities, as a ball; or None.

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
        axes = axes_of(transitions=transitions, rewards=rewards, terminated=terminated)
        transitions, rewards, terminated = map(layouts.by_pair, (transitions, rewards, terminated))
        n_states, n_actions = layouts.sizes(arrays.shape_of(transitions, "transitions"))
        self._name(
            n_states if state_space is None else state_space,
            n_actions if action_space is None else action_space,
        )
        if (self.n_states, self.n_actions) != (n_states, n_actions):
            raise InputError(f"the labels do not fit {n_states} states and {n_actions} actions")
        axes |= axes_of(allowed=allowed, start=start)
        check_order(axes, self.state_space, self.action_space)
        table = SparseRows.of(arrays.csr(transitions, "transitions"))
        table, pair_rewards = layouts.attach(table, rewards, terminated, n_actions)
        mask = np.ones((n_states, n_actions)) if allowed is None else allowed
        usable, is_barred = arrays.flags(mask, "allowed"), pair_rewards == -np.inf
        if usable.size == len(is_barred):
            usable &= ~is_barred.reshape(usable.shape)
        layouts.check(transitions, table, usable, self.name_row)
        self._store(table, np.where(is_barred, 0, pair_rewards), gamma, usable, start)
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
        self.labels: Mapping[str, Ints] = {}
        self.reward_models: Mapping[str, Floats] = {}
        self.intervals: Interval | None = None
        self._has_centre = True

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
        self._ending_rewards: Floats | None = None
        if table.rewards is not None:
            arrays.check_size(table.rewards, "rewards")
            least = arrays.reduce_rows(np.minimum, table.indptr, table.rewards)
            self._ending_rewards = _without_ending(table, least, allowed)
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
    def unlisted_rewards(self) -> Floats | None:
        """What a transition that a row does not list pays beyond `pair_rewards`; None for 0."""
        table, least = self.table, None
        if table.rewards is not None:
            least = arrays.reduce_rows(np.minimum, table.indptr, table.rewards)
        if self._ending_rewards is None:
            return least
        limit = self._ending_rewards - self.pair_rewards
        return np.minimum(limit, 0 if least is None else least)

    def paid(self, name: str | None = None) -> Floats:
        """`pair_rewards`, or those of one of the `reward_models`."""
        if name is None and len(self.reward_models) < 2:
            return self.pair_rewards
        if isinstance(name, str) and name in self.reward_models:
            return self.reward_models[name].ravel()
        known = ", ".join(map(repr, self.reward_models)) or "none with a name"
        wanted = "several reward models" if name is None else f"no reward model {name!r}"
        raise InputError(
            f"the model has {wanted}; it has {known}. Choose with reward= (--reward) in read_model "
            "or RewardUntil"
        )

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
        return row_name(self.state_space, self.action_space, row)

    def __repr__(self) -> str:
        return f"MDP(states={self.n_states}, actions={self.n_actions}, gamma={self.gamma})"


def row_name(states: labels.Labels, actions: labels.Labels, row: int) -> str:
    state, action = divmod(row, len(actions))
    return f"the row of state {states[state]!r}, action {actions[action]!r}"


def _without_ending(table: SparseRows, least: Floats, allowed: Bools) -> Floats | None:
    """By row, the most that a transition which nature adds may pay; None if that is `least`.

    What an action pays for ending the episode is not earned if nature keeps it going.
    """
    if table.ends is None:
        return None
    only_ends = arrays.reduce_rows(np.minimum, table.indptr, table.ends.astype(np.float64)) > 0
    by_state = np.where(allowed, least.reshape(allowed.shape), np.inf).min(axis=1)
    limit = np.where(only_ends, by_state.repeat(allowed.shape[1]), np.inf)
    return limit if (limit < least).any() else None
