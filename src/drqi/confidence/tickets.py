"""The nodes, draws and bets of the joint bound. `drqi.confidence.joint` explains them."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from drqi.core.arrays import Bools, Floats, Ints


def summed(index: Ints, terms: Floats, size: int) -> Floats:
    """For each index below `size`, the sum of its terms."""
    return np.bincount(index, terms, size).astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Node i has an unknown value x_i in [0, tops[i]], and the value sought is `weights @ x`.

    A node is an action in a state. `shares` are the policy's probabilities, so that a state is
    worth the sum of share * x over its nodes.
    """

    states: Ints
    shares: Floats
    n_states: int
    weights: Floats
    tops: Floats

    def __len__(self) -> int:
        return len(self.states)

    def by_state(self, x: Floats) -> Floats:
        return summed(self.states, self.shares * x, self.n_states)

    def by_node(self, of_states: Floats) -> Floats:
        """The transpose of `by_state`."""
        return self.shares * of_states[self.states]

    def among(self, kept: Bools) -> "Nodes":
        return Nodes(
            self.states[kept], self.shares[kept], self.n_states, self.weights[kept], self.tops[kept]
        )


@dataclass(frozen=True, eq=False)
class Tickets:
    """Ticket k comes with the outcome `outcomes[k]`, and belongs to the node `owners[k]`.

    If the states are worth v, its target is constants + discounts * v[successors]. Nothing is
    negative.
    """

    outcomes: Ints
    owners: Ints
    constants: Floats
    discounts: Floats
    successors: Ints

    def __len__(self) -> int:
        return len(self.owners)

    def targets(self, v: Floats) -> Floats:
        return self.constants + self.discounts * v[self.successors]

    def take(self, kept: Bools) -> "Tickets":
        return Tickets(*(getattr(self, field.name)[kept] for field in fields(self)))


class Draws(NamedTuple):
    """How often each outcome was drawn. Outcomes of one group are those of one pair."""

    counts: Floats
    groups: Ints
    tickets: Tickets


@dataclass(frozen=True, eq=False)
class Bets:
    """Outcome j was drawn `counts[j]` times while these `stakes` lay on its tickets.

    A draw loses the share `staked[j]` of the wealth, and each ticket pays stake * target / x.
    """

    counts: Floats
    staked: Floats
    tickets: Tickets
    stakes: Floats

    @classmethod
    def on(cls, draws: Draws, stakes: Floats) -> "Bets":
        """`stakes` has one entry for each node."""
        tickets = draws.tickets.take(stakes[draws.tickets.owners] > 0)
        placed = stakes[tickets.owners]
        staked = summed(tickets.outcomes, placed, len(draws.counts))
        return cls(draws.counts, staked, tickets, placed)

    def __add__(self, later: "Bets") -> "Bets":
        shifted = replace(later.tickets, outcomes=later.tickets.outcomes + len(self.counts))
        names = [field.name for field in fields(Tickets)]
        return Bets(
            np.append(self.counts, later.counts),
            np.append(self.staked, later.staked),
            Tickets(*(np.append(getattr(self.tickets, n), getattr(shifted, n)) for n in names)),
            np.append(self.stakes, later.stakes),
        )

    def gains(self, x: Floats, v: Floats) -> Floats:
        """What each outcome adds to a wealth of 1, if the nodes are worth x and the states v."""
        tickets = self.tickets
        won = self.stakes * tickets.targets(v) / x[tickets.owners]
        return summed(tickets.outcomes, won, len(self.counts)) - self.staked

    def debts(self, nodes: Nodes, x: Floats) -> Floats:
        """The gradient of the log wealth in x: what rides on a node, less what is staked on it."""
        tickets, v = self.tickets, nodes.by_state(x)
        slopes = (self.counts / (1 + self.gains(x, v)))[tickets.outcomes] * self.stakes
        slopes /= x[tickets.owners]
        riding = summed(tickets.successors, slopes * tickets.discounts, nodes.n_states)
        own = summed(tickets.owners, slopes * tickets.targets(v), len(x)) / x
        return nodes.by_node(riding) - own

    def paying(self, nodes: Nodes, counted: Bools) -> Bools:
        """The nodes from which the tickets of `counted` ones lead to a positive constant."""
        tickets, size = self.tickets.take(counted[self.tickets.owners]), len(nodes)
        goes_on, root = tickets.discounts > 0, size + nodes.n_states
        paid = tickets.owners[tickets.constants > 0]
        origins = (np.full(len(paid), root), np.arange(size), size + tickets.successors[goes_on])
        ends = (paid, size + nodes.states, tickets.owners[goes_on])
        edges = (np.concatenate(origins), np.concatenate(ends))
        graph = sparse.csr_array((np.ones(len(edges[0])), edges), (root + 1, root + 1))
        return np.isin(np.arange(size), breadth_first_order(graph, root, return_predecessors=False))

    def among(self, kept: Bools) -> "Bets":
        """The bets of these nodes, renumbered. Every other stake is lost."""
        inside = kept[self.tickets.owners]
        tickets = self.tickets.take(inside)
        renumbered = replace(tickets, owners=(np.cumsum(kept) - 1)[tickets.owners])
        return Bets(self.counts, self.staked, renumbered, self.stakes[inside])
