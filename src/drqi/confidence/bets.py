"""Stakes for the joint bound, from earlier data. They affect its tightness, not its validity.

Were the later data just like the earlier, the best stakes would be the multipliers of the worst
model whose likelihood ratio is within the level. In it each node's total stake is the share of the
value that flows through the node, so errors in the nodes' values cancel. The later data differ, so
each node also hedges with a smaller and a larger stake.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import gmres

from drqi.core.arrays import Bools, Csr, Floats, Ints

_GREATEST_STAKE = 0.8
_GREATEST_HEDGE = 0.95
_HEDGES = (-1.2, 0.0, 1.2)  # In units of a node's spread.
_WIDEST_SPREAD = 1.5
_ROUNDS = 40
_SETTLED = 0.003
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Draws:
    """Outcome j was drawn `counts[j]` times from node `owners[j]`.

    Given the nodes' values x, its target is `constants[j] + (links @ x)[j]`. Nothing is negative.
    """

    owners: Ints
    counts: Floats
    constants: Floats
    links: Csr

    @property
    def n_nodes(self) -> int:
        return self.links.shape[1]

    def targets(self, x: Floats) -> Floats:
        return np.asarray(self.constants + self.links @ x)

    def by_node(self, terms: Floats) -> Floats:
        """The sum of each node's terms."""
        return np.bincount(self.owners, terms, self.n_nodes).astype(np.float64)

    def summing(self, factors: Floats) -> Csr:
        """The matrix that multiplies by `factors` and then sums by node."""
        size = len(self.owners)
        return sparse.csr_array((factors, (self.owners, np.arange(size))), (self.n_nodes, size))

    def among(self, nodes: Bools) -> "Draws":
        """The draws of these nodes, renumbered, with all other nodes worth 0."""
        kept = nodes[self.owners]
        links = self.links[np.flatnonzero(kept)][:, np.flatnonzero(nodes)]
        owners = (np.cumsum(nodes) - 1)[self.owners[kept]]
        return Draws(owners, self.counts[kept], self.constants[kept], links)

    def paying(self, among: Bools) -> Bools:
        """The nodes from which drawn outcomes lead, within `among`, to a positive constant."""
        size, inside, links = self.n_nodes, among[self.owners], self.links.tocoo()
        follows = inside[links.row] & (links.data > 0)
        paid = self.owners[inside & (self.constants > 0)]
        origins = np.concatenate((links.col[follows], np.full(len(paid), size)))
        targets = np.concatenate((self.owners[links.row[follows]], paid))
        graph = sparse.csr_array((np.ones(len(origins)), (origins, targets)), (size + 1, size + 1))
        return np.isin(np.arange(size), breadth_first_order(graph, size, return_predecessors=False))


@dataclass(frozen=True, eq=False)
class Bets:
    """Each node's purse is spread evenly over its column of `stakes`.

    The guesses at the best price and at the nodes' values only speed up the search.
    """

    stakes: Floats
    price: float
    guess: Floats


def choose_bets(earlier: Draws, weights: Floats, expected: Floats, ln_inverse: float) -> Bets:
    """`expected` foresees the number of draws that each node will get."""
    live = earlier.paying(expected > 0)
    stakes, guess = np.zeros((len(_HEDGES), len(live))), np.zeros(len(live))
    if not weights[live].any():
        return Bets(stakes, 1.0, guess)
    draws, expected = earlier.among(live), expected[live]
    central, guess[live], price = _worst_model(draws, weights[live], expected, ln_inverse)
    spread = _spread(draws, central, guess[live], expected)
    factors = np.exp(np.outer(_HEDGES, spread))
    stakes[:, live] = np.minimum(central * factors / factors.mean(axis=0), _GREATEST_HEDGE)
    return Bets(stakes, price, guess)


def _worst_model(
    draws: Draws, weights: Floats, expected: Floats, budget: float
) -> tuple[Floats, Floats, float]:
    """Its stakes, values and price, by damped turns of tilting the rows and evaluating them."""
    n = draws.by_node(draws.counts)
    shares = draws.counts / n[draws.owners]
    law, stakes, strength, pull = shares, np.zeros(len(n)), 0.0, np.zeros(len(n))
    x, visits = np.zeros(len(n)), np.zeros(len(n))
    for _ in range(_ROUNDS):
        summing = draws.summing(law)
        onward = summing @ draws.links
        x = _total(onward, np.asarray(summing @ draws.constants), x)
        visits = _total(onward.T, weights, visits)
        targets = draws.targets(x)
        if strength:
            spent = expected @ draws.by_node(shares * np.log(shares / law))
            strength *= np.clip(budget / max(float(spent), _TINY), 0.1, 10) ** 0.25
            pull = np.sqrt(pull * strength * visits / expected)
        else:
            noise = (visits * x) ** 2 @ (_variance(draws, x) / expected)
            strength = float(np.sqrt(2 * budget / max(float(noise), _TINY)))
            pull = strength * visits / expected
        before, slopes = stakes, pull[draws.owners] * targets
        stakes = _normalising(draws, shares, slopes)
        law = shares / (1 - stakes[draws.owners] + slopes)
        if expected @ np.abs(stakes - before) <= _SETTLED * (expected @ stakes):
            break
    return stakes, x, float(strength * (weights @ x))


def _total(onward: "Csr | sparse.csc_array[np.float64]", first: Floats, guess: Floats) -> Floats:
    """first + onward @ first + ..., roughly; a slight discount keeps it finite."""
    system = sparse.eye_array(len(first)) - (1 - 1e-9) * onward
    solution = gmres(system, first, x0=guess, rtol=1e-6, restart=50, maxiter=4)[0]
    return np.asarray(np.maximum(solution, np.maximum(first, 1e-12 * first.max())))


def _normalising(draws: Draws, shares: Floats, slopes: Floats) -> Floats:
    """The stake b at which shares / (1 - b + slopes) sums to 1, or the greatest stake."""
    stakes = np.minimum(draws.by_node(shares * slopes), _GREATEST_STAKE)
    for _ in range(5):  # Newton's method, from above on a convex function.
        inverse = 1 / (1 - stakes[draws.owners] + slopes)
        step = (draws.by_node(shares * inverse) - 1) / draws.by_node(shares * inverse**2)
        stakes = np.clip(stakes - step, 0, _GREATEST_STAKE)
    return stakes


def _variance(draws: Draws, x: Floats) -> Floats:
    """Of a target divided by its mean, as if one more draw had had target 0."""
    targets, n = draws.targets(x), draws.by_node(draws.counts)
    ratios = targets / (draws.by_node(draws.counts * targets) / n)[draws.owners]
    return (draws.by_node(draws.counts * (ratios - 1) ** 2) + 1) / (n + 1)


def _spread(draws: Draws, stakes: Floats, x: Floats, expected: Floats) -> Floats:
    """How far to hedge, in log stake: it weighs the regret against a likely error in the flow."""
    error = 1 / expected + 1 / draws.by_node(draws.counts)
    regret = np.maximum(stakes**2 * expected * _variance(draws, x), _TINY)
    return np.asarray(np.minimum((error / regret) ** 0.25, _WIDEST_SPREAD))
