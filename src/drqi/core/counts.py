"""A log reduced to counts: all that a learner reads."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from drqi.core import labels
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.labels import Labels

ENDED = -1
UNKNOWN = -2


@dataclass(frozen=True, eq=False)
class Counts:
    """Distinct outcomes and how often each was logged, by index into the two spaces.

    Entries are sorted by step, state, action, next state and reward. `next_states` is ENDED where
    the episode terminated, and UNKNOWN where the log does not say what followed. `steps` is None
    unless asked for. `starts` counts the episodes that began in each state, and is None where the
    log does not show where episodes begin.
    """

    state_space: Labels
    action_space: Labels
    states: Ints
    actions: Ints
    next_states: Ints
    rewards: Floats
    counts: Ints
    steps: Ints | None = None
    starts: Ints | None = None

    @property
    def n_states(self) -> int:
        return len(self.state_space)

    @property
    def n_actions(self) -> int:
        return len(self.action_space)

    @cached_property
    def pairs(self) -> Ints:
        """Each entry's row, s * A + a."""
        return self.states * self.n_actions + self.actions

    @property
    def moves(self) -> Ints:
        """A number for each entry's pair and next state, which rises with both."""
        return self.pairs * (self.n_states - UNKNOWN) + (self.next_states - UNKNOWN)

    @cached_property
    def visits(self) -> Ints:
        """N(s, a), of shape (S, A)."""
        totals = np.bincount(self.pairs, self.counts, self.n_states * self.n_actions)
        return totals.astype(np.int64).reshape(self.n_states, self.n_actions)

    @cached_property
    def occurring(self) -> tuple[Ints, Ints]:
        """The states and the actions that the entries or the starts mention."""
        starts = np.flatnonzero(() if self.starts is None else self.starts)
        states = np.concatenate((self.states, self.next_states[self.next_states >= 0], starts))
        return np.flatnonzero(np.bincount(states)), np.flatnonzero(np.bincount(self.actions))

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the counts. It ignores the order of labels, and those that never occur."""
        used = np.unique(np.append(self.states, self.next_states[self.next_states >= 0]))
        states, state_ranks = _by_text(self.state_space, used)
        actions, action_ranks = _by_text(self.action_space, np.unique(self.actions))
        renamed = replace(
            self,
            states=state_ranks[self.states],
            actions=action_ranks[self.actions],
            next_states=state_ranks[self.next_states],
            steps=None,
        ).merged()
        rewards = (renamed.rewards + 0.0).astype("<f8")
        digest = hashlib.sha256(repr((states, actions)).encode() + rewards.tobytes())
        for column in (renamed.states, renamed.actions, renamed.next_states, renamed.counts):
            digest.update(column.astype("<i8").tobytes())
        return digest.hexdigest()

    def select(self, keep: Bools | Ints | slice) -> "Counts":
        return replace(
            self,
            states=self.states[keep],
            actions=self.actions[keep],
            next_states=self.next_states[keep],
            rewards=self.rewards[keep],
            counts=self.counts[keep],
            steps=None if self.steps is None else self.steps[keep],
        )

    def merged(self) -> "Counts":
        """Sorted, with equal entries added up and entries of count 0 removed."""
        keys = self._sort_keys()
        order = np.argsort(keys[0]) if len(keys) == 1 else np.lexsort(keys[::-1])
        order = order[self.counts[order] > 0]
        first = np.arange(len(order)) == 0
        for key in keys:
            first[1:] |= np.diff(key[order]) != 0
        counts = np.add.reduceat(self.counts[order], np.flatnonzero(first))
        return replace(self.select(order[first]), counts=counts)

    def _sort_keys(self) -> list[Ints]:
        """Most significant first. One key sorts several times faster, so it is used if it fits."""
        keys = [self.moves, np.unique(self.rewards, return_inverse=True)[1]]
        if self.steps is not None:
            keys.insert(0, self.steps)
        sizes = [int(key.max(initial=0)) + 1 for key in keys]
        return [np.ravel_multi_index(keys, sizes)] if math.prod(sizes) < 2**63 else keys

    def within(self, state_space: Labels, action_space: Labels) -> "Counts":
        """The same counts, indexed into spaces that hold at least the labels that occur."""
        if (state_space, action_space) == (self.state_space, self.action_space):
            return self
        state = _indices(self.state_space, self.occurring[0], state_space, "state")
        action = _indices(self.action_space, self.occurring[1], action_space, "action")
        starts = None
        if self.starts is not None:
            starts = np.bincount(state, self.starts, len(state_space)).astype(np.int64)
        return replace(
            self,
            state_space=state_space,
            action_space=action_space,
            states=state[self.states],
            actions=action[self.actions],
            next_states=np.append(state, (UNKNOWN, ENDED))[self.next_states],
            starts=starts,
        ).merged()


def _indices(space: Labels, used: Ints, target: Labels, kind: str) -> Ints:
    """Each used label's index in the target, and 0 for the others."""
    found = np.zeros(len(space), dtype=np.int64)
    found[used] = labels.indices([space[at] for at in used.tolist()], target, f"{kind} in the log,")
    return found


def _by_text(space: Labels, used: Ints) -> tuple[list[str], Ints]:
    """The used labels as sorted text, and each index's place among them. Negative ones stay."""
    texts = {str(space[index]): index for index in used.tolist()}
    names, ranks = sorted(texts), np.append(np.zeros(len(space), np.int64), (UNKNOWN, ENDED))
    ranks[[texts[name] for name in names]] = np.arange(len(names))
    return names, ranks
