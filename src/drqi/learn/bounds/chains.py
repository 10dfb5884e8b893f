"""Policies as the nodes of the joint bound, and rows as its tickets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drqi.confidence.bets import Seating
from drqi.confidence.tickets import Draws, Tickets
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.counts import ENDED, UNKNOWN, Counts
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring

_START, _NO_KEY = -2, -1


class Chain(NamedTuple):
    """`sign` times the value of a policy, which is (S, A) or (horizon, S, A).

    Where its probabilities add up to less than 1, the rest is taken at its worst.
    """

    policy: Floats
    sign: int = 1


class Layout:
    """Numbers the states and the nodes of some chains, and finds the tickets of a row.

    A chain's first state is an estimated start. Then come, for each step, the `listed` states of
    the log and one for an unknown next state. Nodes are sorted by their keys, and a node has a
    ticket on each row with its key.
    """

    def __init__(self, data: Dataset, chains: Sequence[Chain]) -> None:
        self._data, self.signs = data, np.array([chain.sign for chain in chains])
        self._logged = data.plain.n_actions if isinstance(data, Deferring) else data.n_actions
        self.listed, self.n_steps = _occurring(data), data.horizon or 1
        self._width = len(self.listed) + 1
        self._size = 1 + self.n_steps * self._width
        self.n_states = len(chains) * self._size

        tables = [c.policy.reshape(-1, *data.allowed.shape)[:, self.listed] for c in chains]
        cells = [np.nonzero(table) for table in tables]
        chain = np.repeat(np.arange(len(chains)), [len(each[0]) for each in cells])
        step, rank, action = np.concatenate(cells, axis=1)
        shares = np.concatenate([table[at] for table, at in zip(tables, cells, strict=True)])
        keys, states = self._key(step, self.listed[rank], action), self._state(chain, step, rank)
        if data.start is not None:
            weights = shares * data.start[self.listed[rank]] * (step == 0)
        else:
            ones = np.ones(len(chains))
            weights, shares = np.append(0 * shares, ones), np.append(shares, ones)
            keys = np.append(keys, np.full(len(chains), _START))
            states = np.append(states, np.arange(len(chains)) * self._size)
        order = np.argsort(keys, kind="stable")
        self.keys, self.states = keys[order], states[order]
        self.shares, self.weights = shares[order], weights[order]

    def seating(self) -> Seating:
        places, actions = np.divmod(self.keys, self._logged + 1)
        is_logged = (actions == self._logged) & (self.keys != _START)
        pairs = np.where(is_logged, -1, np.unique(self.keys, return_inverse=True)[1])
        chain, cell = np.divmod(self.states, self._size)
        kinds = chain * self.n_steps + np.maximum(cell - 1, 0) // self._width
        places = np.unique(places, return_inverse=True)[1]
        return Seating(places, pairs, kinds, self._data.horizon is not None)

    def by_state(self, start: Floats, listed: Floats, unknown: Floats) -> Floats:
        """From arrays by chain; by chain, step and listed state; and by chain and step."""
        steps = np.concatenate((listed, unknown[..., None]), axis=2).reshape(len(start), -1)
        return np.column_stack((start, steps)).ravel()

    def at_start(self, by_state: Floats) -> float:
        """The sum over the chains, at the start."""
        table, start = by_state.reshape(-1, self._size), self._data.start
        firsts = table[:, 0] if start is None else table[:, 1 : self._width] @ start[self.listed]
        return float(firsts.sum())

    def outcomes(self, counted: Counts) -> Counts:
        """The rows that carry a ticket, each once. Actions that no node has count as one."""
        data = self._data
        if data.rewards is not None:
            counted = replace(counted, rewards=data.rewards.ravel()[counted.pairs])
        own, logged = self._keys_of(counted)
        has_own, has_logged = (self._spans(keys)[1] > 0 for keys in (own, logged))
        actions = np.where(has_own, counted.actions, self._logged)
        renamed = replace(counted, action_space=range(self._logged + 1), actions=actions)
        return renamed.select((has_own | has_logged) & (counted.actions != self._logged)).merged()

    def n_tickets(self, outcomes: Counts) -> int:
        return int(self._spans(np.concatenate(self._keys_of(outcomes)))[1].sum())

    def draws(self, outcomes: Counts) -> Draws:
        """The outcomes and then the starts, with the signed rewards as their tickets' constants."""
        data, starts = self._data, outcomes.starts
        if data.start is not None or starts is None:
            starts = np.zeros(0, dtype=np.int64)
        firsts, (own, logged) = np.flatnonzero(starts), self._keys_of(outcomes)
        own = np.append(own, np.full(len(firsts), _START))
        begins, lengths = self._spans(np.append(own, logged))
        at = np.repeat(np.append(np.arange(len(own)), np.arange(len(logged))), lengths)
        owners = np.arange(len(at)) + np.repeat(begins + lengths - np.cumsum(lengths), lengths)

        chain, cell = np.divmod(self.states[owners], self._size)
        step = np.where(cell == 0, 0, (cell - 1) // self._width + (data.horizon is not None))
        reached = np.append(outcomes.next_states, firsts)[at]
        rank = np.where(reached == UNKNOWN, len(self.listed), self.listed.searchsorted(reached))
        goes_on = (reached != ENDED) & (step < self.n_steps)
        tickets = Tickets(
            at,
            owners,
            self.signs[chain] * np.append(outcomes.rewards, np.zeros(len(firsts)))[at],
            goes_on * np.where(cell == 0, 1.0, data.gamma),
            goes_on * self._state(chain, step, rank),
        )
        counts = np.append(outcomes.counts, starts[firsts]).astype(np.float64)
        return Draws(counts, np.cumsum(np.diff(own, prepend=_START - 1) != 0) - 1, tickets)

    def is_unknown(self, states: Ints) -> Bools:
        cell = states % self._size
        return np.asarray((cell > 0) & (cell % self._width == 0))

    def _state(self, chain: Ints, step: Ints, rank: Ints) -> Ints:
        return chain * self._size + 1 + step * self._width + rank

    def _key(self, steps: Ints | None, states: Ints, actions: Ints | int) -> Ints:
        if steps is not None and not self._data.stationary:
            states = steps * self._data.n_states + states
        return np.asarray(states * (self._logged + 1) + actions)

    def _keys_of(self, rows: Counts) -> tuple[Ints, Ints]:
        """That of each row's own pair, and that of acting as logged if it is another."""
        logged = self._key(rows.steps, rows.states, self._logged)
        own = self._key(rows.steps, rows.states, rows.actions)
        return own, np.where(own == logged, _NO_KEY, logged)

    def _spans(self, keys: Ints) -> tuple[Ints, Ints]:
        """The first node with each key, and how many have it."""
        begins = self.keys.searchsorted(keys)
        return begins, self.keys.searchsorted(keys, "right") - begins


def _occurring(data: Dataset) -> Ints:
    """No stake depends on the other states, so leaving them out uses nothing of later rows."""
    counted, occurs = data.counted, np.zeros(data.n_states, dtype=np.bool_)
    occurs[counted.states] = occurs[counted.next_states[counted.next_states >= 0]] = True
    return np.flatnonzero(occurs if data.start is None else occurs | (data.start > 0))
