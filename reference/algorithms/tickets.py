"""Chains, nodes, bases and tickets, as in the section of joint.md that has this name.

Arrays by state have S + 3 columns here: the states, the start, UNKNOWN and ENDED.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drqi.reference.algorithms import logged
from drqi.reference.algorithms.setting import Bools, Data, Floats, Ints, Setting

ROUNDS = 2000


@dataclass(frozen=True)
class Chain:
    """A policy (h, S, A), and which of its pairs have nodes. An action A is acting as logged."""

    policy: Floats
    nodes: Bools
    sign: int = 1


@dataclass(frozen=True)
class Draws:
    """Draw d occurred N[d] times. If has[d, i], its ticket for node i is c[d, i] + M[d, i] . x."""

    N: Floats
    has: Bools
    c: Floats
    M: Floats


class Network:
    """The nodes of some chains. Their values at the start add up to at least offset + w . x.

    Node i is (chain, step, state, action) = nodes[i]. An estimated start is action 0 of state S.
    """

    def __init__(self, setting: Setting, chains: Sequence[Chain], earlier: Data) -> None:
        self.setting, self.by_step = setting, len(earlier.N) > 1
        S, A = setting.allowed.shape
        nodes = [(k, *pair) for k, chain in enumerate(chains) for pair in np.argwhere(chain.nodes)]
        if setting.start is None:
            nodes += [(k, 0, S, 0) for k in range(len(chains))]
        self.nodes = np.array(nodes, dtype=int).reshape(-1, 4)
        self.signs = np.array([chain.sign for chain in chains])

        # State s of chain k is worth at least base[k, h, s] + pi[k, h, s] . x at step h.
        shape = len(chains), setting.steps + 1, S + 3
        self.least, margins = np.zeros((2, *shape))
        self.pi = np.zeros((*shape, len(nodes)))
        for i, (k, h, s, a) in enumerate(nodes):
            self.pi[k, h, s, i] = 1 if s == S else chains[k].policy[h, s, a]
        if any(chain.policy.shape[-1] > A for chain in chains):
            setting = logged.with_action(setting)
        for k, chain in enumerate(chains):
            signed = setting if chain.sign > 0 else setting.negated()
            for h in range(setting.steps):
                self.least[k, h] = _least_targets(signed, h, chain.nodes[h].any(axis=1))
                margins[k, h] = _margins(setting, h)
        self.base = self.least.copy()
        self._lower(earlier, margins)

        start = np.eye(S + 3)[S] if setting.start is None else np.pad(setting.start, (0, 3))
        self.offset = float((self.base[:, 0] @ start).sum())
        self.w = start @ self.pi[:, 0].sum(axis=0)

    def has_ticket(self, rows: Ints) -> Bools:
        """Which of the rows (h, s, a) have a ticket for which node."""
        (h, s, a), (_, step, state, action) = rows.T[..., None], self.nodes.T
        as_logged = action == self.setting.allowed.shape[1]
        same_law = (s == state) & ((a == action) | as_logged)
        return np.asarray(same_law & (h == step) if self.by_step else same_law)

    def draws(self, data: Data) -> Draws:
        """The distinct draws of some rows, with no negative constant left."""
        found, _ = self._read(data)
        k, h, s, _ = self.nodes.T
        negative = found.c < 0
        c = np.where(negative, self.least[k, h, s] - self.base[k, h, s], found.c)
        return Draws(found.N, found.has, c * found.has, found.M * ~negative[..., None])

    def _read(self, data: Data) -> tuple[Draws, Bools]:
        """The draws with each c as it comes, and which tickets go on to a known state."""
        setting, S = self.setting, len(self.setting.allowed)
        h, s, a, j = np.nonzero(data.N)
        r = data.reward[j] if setting.rewards is None else setting.rewards[s, a]
        rows = list(zip(h, s, a, r, data.next_state[j], data.N[h, s, a, j], strict=True))
        if data.starts is not None:
            rows += [(0, S, 0, 0, first, n) for first, n in enumerate(data.starts) if n > 0]
        table = np.array(rows).reshape(-1, 6)
        has = self.has_ticket(table[:, :3].astype(int))
        r, s_next, N = table[:, 3, None], table[:, 4, None].astype(int), table[:, 5]

        k, h, s, _ = self.nodes.T
        gamma = np.where(s == S, 1, setting.gamma)
        h_next = np.where(s == S, 0, h + (setting.horizon is not None))
        c = self.signs[k] * r + gamma * self.base[k, h_next, s_next] - self.base[k, h, s]
        c[np.abs(c) < 1e-12] = 0  # The least reward gives exactly 0, but for rounding.
        M = (has * gamma)[..., None] * self.pi[k, h_next, s_next]
        return Draws(N, has, c, M), (s_next >= 0) & (h_next < setting.steps) & (gamma > 0)

    def _lower(self, earlier: Data, margins: Floats) -> None:
        """Lower the bases of all states at once, until no earlier ticket that goes on has c < 0."""
        for _ in range(ROUNDS):
            past, goes_on = self._read(earlier)
            d, i = np.nonzero(past.has & (past.c < 0) & goes_on)
            if len(d) == 0:
                return
            states = tuple(self.nodes[i, :3].T)
            np.minimum.at(self.base, states, self.base[states] + past.c[d, i] - margins[states])


def _least_targets(setting: Setting, h: int, has_nodes: Bools) -> Floats:
    floor, acts = setting.floor(h), setting.allowed.any(axis=1)
    least = floor
    if setting.rewards is not None:
        least_reward = setting.rewards[setting.allowed].min()
        least = min(floor, least_reward + setting.gamma * min(setting.floor(h + 1), 0))
    states = np.where(has_nodes, least, np.where(acts, floor, 0))
    return np.append(states, [least if acts.all() else min(least, 0), min(floor, 0), 0])


def _margins(setting: Setting, h: int) -> Floats:
    floor, ceiling, S = setting.floor(h), setting.ceiling(h), len(setting.allowed)
    widths = np.full(S + 3, ceiling - floor)
    if not setting.allowed.any(axis=1).all():
        widths[S] = max(ceiling, 0) - min(floor, 0)
    return np.asarray((1 - setting.gamma) * widths / 50)
