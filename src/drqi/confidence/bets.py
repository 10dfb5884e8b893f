"""Stakes for the joint bound, from earlier rows. They affect its tightness, not its validity.

Were the later rows just like the earlier, the best stakes would be the multipliers of the worst
model whose likelihood ratio is within the level. In it as much is staked on each node as rides on
it in other nodes' targets, so errors in the unknown values cancel. The later rows differ, and each
node runs up a debt. So the stakes are planned anew for each batch, to repay that.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, splu

from drqi.confidence.tickets import Bets, Draws, Nodes, Tickets, summed
from drqi.core.arrays import Floats, Ints

GREATEST_STAKE = 0.97
_FIRST_ROUNDS = 10
_UNSEEN = 0.5  # Each pair is planned as if it will have so many rows whose targets are 0.
_TYPICAL = 0.3  # Each node is planned as if it has had so many rows with a typical target.
_LEAST_TERM = 0.12  # Debts are repaid over at least this share of the rows,
_MORE_VISITS = 4.0  # and over so many more visits than are expected.
_MOST_FACTORED = 300
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Seating:
    """Which nodes can have tickets on one row, and which are alike.

    places: nodes of different places cannot. pairs: nor can those of different pairs, but a node of
    pair -1 is on all rows of its place. kinds: nodes of one kind are expected to have like values.
    is_acyclic: successors come later in the order of the states.
    """

    places: Ints
    pairs: Ints
    kinds: Ints
    is_acyclic: bool

    def capped(self, stakes: Floats) -> Floats:
        """Scaled down, so that no row carries too much, whichever action it has."""
        is_everywhere, size = self.pairs < 0, len(stakes)
        own = summed(self.pairs + 1, stakes * ~is_everywhere, size + 1)[self.pairs + 1]
        shared, most = summed(self.places, stakes * is_everywhere, size), np.zeros(size)
        np.maximum.at(most, self.places, own)
        load = shared[self.places] + np.where(is_everywhere, most[self.places], own)
        return np.asarray(stakes * GREATEST_STAKE / np.maximum(load, GREATEST_STAKE))


class Progress(NamedTuple):
    """As shares of the rows that are planned for betting: those in the past, with those set apart;
    those of the next batch; and those that are sure to come.
    """

    past: float
    batch: float
    sure: float


class Planner:
    """Call `stakes` before each batch. `values` is then the worst model's guess at x."""

    def __init__(self, nodes: Nodes, seating: Seating, ln_inverse: float) -> None:
        self._nodes, self._seating, self._budget = nodes, seating, ln_inverse
        self.values, self._pulls = _TINY * nodes.tops, np.zeros(len(nodes))
        # What the log wealth is to lose for each unit of the value sought: in all, and so far.
        self._strength, self._placed = 0.0, 0.0

    def stakes(self, past: Draws, bets: Bets, progress: Progress) -> Floats:
        """For each node, from the past rows and the bets that were made on some of them."""
        nodes, tickets = self._nodes, past.tickets
        n = summed(tickets.owners, past.counts[tickets.outcomes], len(nodes))
        expected = (n + 0.5) / progress.past
        for _ in range(1 if self._strength else _FIRST_ROUNDS):
            model, spent = self._worst_model(past, n, progress.past)
            each = np.maximum(model.visits(nodes.weights), 0) / expected
            if self._strength:
                self._strength *= np.clip(self._budget / max(spent, _TINY), 0.1, 10) ** 0.25
                self._pulls = (self._pulls + self._strength * each) / 2
            elif nodes.weights @ self.values > 2 * _TINY * (nodes.weights @ nodes.tops):
                self._strength = self._as_if_normal(past, each, progress.past)
                self._pulls = self._strength * each
            else:
                return np.zeros(len(nodes))
        owed = model.visits(bets.debts(nodes, self.values) + self._placed * nodes.weights)
        term = max(progress.sure, 0) + max(_LEAST_TERM, progress.batch)
        slopes = self._strength * each + owed / (expected * term + _MORE_VISITS)
        self._placed += self._strength * progress.batch
        return self._seating.capped(np.maximum(slopes, 0) * self.values)

    def _worst_model(self, past: Draws, n: Floats, seen: float) -> tuple["_Model", float]:
        """Tilt the rows against their targets, and evaluate them. Also returns the nats spent."""
        nodes, tickets, kinds = self._nodes, past.tickets, self._seating.kinds
        won = self._pulls[tickets.owners] * tickets.targets(nodes.by_state(self.values))
        slopes = summed(tickets.outcomes, won, len(past.counts))
        slopes = _affordable(past, slopes, self._budget * seen, _UNSEEN * seen)
        kept = _normalising(past, slopes, _UNSEEN * seen)
        factors = kept[past.groups] + slopes
        law = (past.counts / factors)[tickets.outcomes] / (n + _TYPICAL)[tickets.owners]
        typical = np.bincount(kinds, n * self.values) / np.maximum(np.bincount(kinds, n), 1)
        paid = summed(tickets.owners, law * tickets.constants, len(nodes))
        model = _Model(nodes, tickets, law, self._seating.is_acyclic)
        values = model.values(paid + _TYPICAL / (n + _TYPICAL) * typical[kinds])
        self.values = np.clip(values, _TINY * nodes.tops, nodes.tops)
        return model, float(past.counts @ np.log(factors) / seen - _UNSEEN * (1 - kept).sum())

    def _as_if_normal(self, past: Draws, each: Floats, seen: float) -> float:
        """The best strength for a normal estimate, in which a node's draw has the weight `each`."""
        tickets, x = past.tickets, self.values
        errors = tickets.targets(self._nodes.by_state(x)) - x[tickets.owners]
        moved = summed(tickets.outcomes, each[tickets.owners] * errors, len(past.counts))
        variance = past.counts @ moved**2 / seen + 2 * self._budget * (each * x).max() ** 2
        return float(np.sqrt(2 * self._budget / variance))


def _affordable(past: Draws, slopes: Floats, nats: float, unseen: float) -> Floats:
    """Scaled down for each pair in which the unseen rows alone would take more than all the nats.

    Those rows end the episode. Over a long task a small chance of that takes the whole value, and
    the plans would swing between all and nothing.
    """
    size = int(past.groups.max(initial=-1)) + 1
    rows, pulled = (summed(past.groups, past.counts * part, size) for part in (1, slopes))
    most = nats + rows * nats / (nats + unseen)
    return np.asarray(slopes * (most / np.maximum(pulled, most))[past.groups])


def _normalising(past: Draws, slopes: Floats, unseen: float) -> Floats:
    """For each pair, the k at which its frequencies divided by k + slopes add up to 1."""
    groups, size = past.groups, int(past.groups.max(initial=-1)) + 1
    totals = summed(groups, past.counts, size) + unseen
    shares, spare = past.counts / totals[groups], unseen / totals
    kept = np.maximum(1 - summed(groups, shares * slopes, size), spare)
    for _ in range(5):  # Newton's method on the inverse of the sum, from below.
        inverse = 1 / (kept[groups] + slopes)
        mass = summed(groups, shares * inverse, size) + spare / kept
        kept += mass * (mass - 1) / (summed(groups, shares * inverse**2, size) + spare / kept**2)
    return kept


class _Model:
    """The Markov chain in which each ticket has the probability `law`. It is solved roughly."""

    def __init__(self, nodes: Nodes, tickets: Tickets, law: Floats, is_acyclic: bool) -> None:
        self._nodes, self._tickets, self._links = nodes, tickets, law * tickets.discounts
        size, diagonal = nodes.n_states, np.arange(nodes.n_states)
        origins = np.append(nodes.states[tickets.owners], diagonal)
        # A trace of discount keeps a loop that never ends from making the system singular.
        entries = np.append(
            -(1 - _TINY) * nodes.shares[tickets.owners] * self._links, np.ones(size)
        )
        cells = (origins, np.append(tickets.successors, diagonal))
        self._system = sparse.csc_array((entries, cells), (size, size))
        self._system.eliminate_zeros()  # Endings point to state 0, and would fill in the factors.
        self._factors: Any = None
        # The number of all states would let later rows choose the solver.
        if is_acyclic or np.count_nonzero(np.bincount(tickets.owners)) <= _MOST_FACTORED:
            self._factors = splu(self._system, permc_spec="NATURAL")

    def values(self, paid: Floats) -> Floats:
        """The total of `paid` from each node on."""
        onward = self._solve(self._nodes.by_state(paid), False)[self._tickets.successors]
        return paid + summed(self._tickets.owners, self._links * onward, len(paid))

    def visits(self, first: Floats) -> Floats:
        """The discounted visits to each node, after these first ones."""
        passed = self._links * first[self._tickets.owners]
        second = summed(self._tickets.successors, passed, self._nodes.n_states)
        return first + self._nodes.by_node(self._solve(second, True))

    def _solve(self, right: Floats, transposed: bool) -> Floats:
        if self._factors is not None:
            return np.asarray(self._factors.solve(right, "T" if transposed else "N"))
        system, scale = self._system.T if transposed else self._system, np.abs(right).max() or 1
        found = bicgstab(system, right / scale, x0=right / scale, rtol=1e-5, maxiter=200)[0]
        return np.asarray(scale * found if np.isfinite(found).all() else right)
