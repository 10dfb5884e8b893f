"""Finite menus of moves without a discount: end components, linear solves, best responses.

Nothing here is trusted. It proposes vectors, which `proof` then checks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from drqi.core.arrays import Bools, Columns, Csr, Floats, Ints, entry_rows, row_pointers
from drqi.core.sparse_rows import SparseRows

MOST_ROUNDS = 1000
TOO_LONG = "an episode can last too long for double precision"

# Larger systems try GMRES first, since factorising a well-mixed chain fills it in.
_ALWAYS_FACTORISED = 1000
# Values that are off by this share of their size are of no use.
_NOISE = 1e-6


class NoCandidate(Exception):
    """The search found nothing worth checking; the message says why."""


@dataclass(frozen=True, eq=False)
class Moves:
    """Distributions over next states, each open to one state, its owner.

    A row of `matrix` leaves out the mass that ends the episode. `ends` says that there is such
    mass, and `pays` that some outcome has a reward other than 0.
    """

    owners: Ints
    matrix: Csr
    rewards: Floats
    ends: Bools
    pays: Bools

    @classmethod
    def of(cls, table: SparseRows, pair_rewards: Floats) -> "Moves":
        """One move for each row s * A + a of a table whose weights are all positive."""
        size, rows = table.n_rows, entry_rows(table.indptr)
        paid = pair_rewards[rows] + (0 if table.rewards is None else table.rewards)
        ending = np.zeros(len(rows), bool) if table.ends is None else table.ends
        parts = (table.weights[~ending], table.columns[~ending], row_pointers(rows[~ending], size))
        return cls(
            np.arange(size) // (size // table.width),
            sparse.csr_array(parts, shape=(size, table.width)),
            np.bincount(rows, table.weights * paid, size).astype(np.float64),
            np.bincount(rows[ending], minlength=size) > 0,
            np.bincount(rows[paid != 0], minlength=size) > 0,
        )

    @classmethod
    def stops(cls, owners: Ints, width: int) -> "Moves":
        size = len(owners)
        nowhere: Csr = sparse.csr_array((size, width))
        return cls(owners, nowhere, np.zeros(size), np.ones(size, bool), np.zeros(size, bool))

    def take(self, rows: Ints | Bools) -> "Moves":
        kept = np.arange(len(self.owners))[rows]
        return Moves(
            self.owners[kept],
            self.matrix[kept],
            self.rewards[kept],
            self.ends[kept],
            self.pays[kept],
        )

    def joined(self, other: "Moves") -> "Moves":
        return Moves(
            np.concatenate((self.owners, other.owners)),
            sparse.csr_array(sparse.vstack((self.matrix, other.matrix), format="csr")),
            np.concatenate((self.rewards, other.rewards)),
            np.concatenate((self.ends, other.ends)),
            np.concatenate((self.pays, other.pays)),
        )

    def played(self, policy: Floats) -> "Moves":
        """One move for each state: the policy's mixture. A state without an action stops."""
        used = np.flatnonzero(policy)
        shape = (len(policy), policy.size)
        mixer: Csr = sparse.csr_array((policy.ravel()[used], (self.owners[used], used)), shape)
        return Moves(
            np.arange(len(policy)),
            mixer @ self.matrix,
            np.asarray(mixer @ self.rewards),
            (mixer @ self.ends.astype(np.float64) > 0) | ~policy.any(axis=1),
            mixer @ self.pays.astype(np.float64) > 0,
        )

    def mirrored(self) -> "Moves":
        return replace(self, rewards=-self.rewards)

    def worth(self, values: Floats) -> Floats:
        return np.asarray(self.rewards + self.matrix @ values)

    def reaching(self, targets: Bools) -> Bools:
        """The states from which some sequence of moves can lead to a target."""
        size, marked = len(targets), np.flatnonzero(targets)
        tails = np.concatenate((self.matrix.indices, np.full(len(marked), size)))
        heads = np.concatenate((self.owners[entry_rows(self.matrix.indptr)], marked))
        found = csgraph.breadth_first_order(_graph(tails, heads, size + 1), size)[0]
        return np.bincount(found, minlength=size + 1)[:size] > 0


def chain_values(chain: Moves, gamma: float) -> Floats:
    """The values of one move per state."""
    values = np.zeros(len(chain.owners))
    live = np.flatnonzero(chain.reaching(chain.rewards != 0))
    if len(live):
        system = sparse.eye_array(len(live), format="csr") - gamma * chain.matrix[live][:, live]
        values[live] = _solve(system, chain.rewards[live])
    return chain.worth(gamma * values)


def best_response(menu: Moves, bonus: float, slack: float) -> Floats:
    """The greatest total reward when each step earns `bonus`, unless it can be repeated for free.

    States that can visit each other for ever without a reward count as one, which may also stop.
    The search starts from the first move of each state.
    """
    blocks, free = _end_components(menu)
    size = int(blocks.max()) + 1
    merger: Csr = sparse.csr_array((np.ones(len(blocks)), (np.arange(len(blocks)), blocks)))
    rest = menu.take(~free)
    earns = rest.pays | (np.diff(rest.matrix.indptr) > 0)
    merged = replace(
        rest,
        owners=blocks[rest.owners],
        matrix=rest.matrix @ merger,
        rewards=rest.rewards + bonus * earns,
    )
    stops = Moves.stops(np.unique(blocks[menu.owners[free]]), size)
    return _policy_iteration(stops.joined(merged), slack)[blocks]


def _policy_iteration(menu: Moves, slack: float) -> Floats:
    _, firsts, counts = np.unique(menu.owners, return_index=True, return_counts=True)
    chosen, starts, total = firsts, np.cumsum(counts) - counts, -np.inf
    for _ in range(MOST_ROUNDS):
        chain = menu.take(chosen)
        if not chain.reaching(chain.ends).all():
            raise NoCandidate("play can go round a cycle whose rewards cancel or nearly cancel")
        values = chain_values(chain, 1)
        worth = menu.worth(values)
        best = np.lexsort((-worth, menu.owners))[starts]
        gains = worth[best] > worth[chosen] + slack
        if not gains.any():
            return values
        before, total = total, float(values.sum())
        if total < before - _NOISE * abs(before):  # In exact arithmetic every value rises.
            raise NoCandidate(TOO_LONG)
        chosen = np.where(gains, best, chosen)
    raise NoCandidate(f"policy iteration did not settle in {MOST_ROUNDS} rounds")


def _end_components(menu: Moves) -> tuple[Ints, Bools]:
    """Label the maximal end components without reward, and mark the moves inside them."""
    size, rows = menu.matrix.shape[1], entry_rows(menu.matrix.indptr)
    tails, heads = menu.owners[rows], menu.matrix.indices
    free = ~menu.ends & ~menu.pays
    while True:  # Each round drops a move, or is the last.
        kept = free[rows]
        rows, tails, heads = rows[kept], tails[kept], heads[kept]
        blocks = csgraph.connected_components(_graph(tails, heads, size), connection="strong")[1]
        leaving = rows[blocks[tails] != blocks[heads]]
        if not len(leaving):
            return blocks.astype(np.int64), free
        free[leaving] = False


def _graph(tails: Ints | Columns, heads: Ints | Columns, size: int) -> Csr:
    return sparse.csr_array((np.ones(len(tails)), (tails, heads)), shape=(size, size))


def _solve(system: Csr, right: Floats) -> Floats:
    if len(right) > _ALWAYS_FACTORISED:
        try:
            return _refined(system, right, lambda residual: _gmres(system, residual))
        except NoCandidate:
            pass
    try:
        factors = linalg.splu(system.tocsc())
    except RuntimeError as error:
        raise NoCandidate(TOO_LONG) from error
    return _refined(system, right, factors.solve)


def _gmres(system: Csr, right: Floats) -> Floats:
    solution, failed = linalg.gmres(system, right, rtol=1e-6, restart=50, maxiter=2)
    if failed:
        raise NoCandidate("GMRES stalled")
    return solution


def _refined(system: Csr, right: Floats, solve: Callable[[Floats], Floats]) -> Floats:
    solution = np.zeros(len(right))
    for _ in range(3):
        solution += solve(right - system @ solution)
        if not np.isfinite(solution).all():
            raise NoCandidate("the values overflow")
    return solution
