"""One lower bound for a sum of values, from all of their pairs at once.

Bounding each pair by itself adds up the errors; betting on all of them with one purse adds up
their variances. Shift values so that none is negative, and let x_i be the true value of node i. A
row carries tickets, each of some node i and with a target y >= 0 whose mean is x_i. For stakes
b >= 0 that add up to less than 1 and were fixed before the row, the product over all rows of

    1 - sum of b + sum of b y / x_i

is a nonnegative martingale, and by Ville's inequality its logarithm F stays below log(1 / level).
Each y is a constant plus a positive combination of the x, so F is convex in u = log x. For any
price k > 0, the value mu = w.x then satisfies

    k log mu >= min over u of [F(u) + k log(w.exp(u))] - log(1 / level).

The minimum is bounded from below by a tangent plane, so an inexact search only loosens the bound.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from drqi.confidence.tickets import Bets, Nodes, summed
from drqi.core.arrays import Floats, Ints

_NEWTON_STEPS = 60
_LONGEST_STEP = 2.0
_PRICE_STEPS = 16
# The search ends within this share of the best bound, and within what so many nats would cost.
_GAP, _NATS = 1e-4, 0.01
_TILT = 1e-3  # The nats given up, in all, for a tangent that slopes the right way in each node.
_ROUNDING = 1e-9


def joint_lower_bound(bets: Bets, nodes: Nodes, ln_inverse: float, guess: Floats) -> float:
    """A lower bound on `nodes.weights @ x`. The positive guess at x only saves time."""
    # The tilt would drag down a node with next to no stake, and the search would chase it.
    tickets = bets.tickets
    staked = summed(tickets.owners, bets.counts[tickets.outcomes] * bets.stakes, len(nodes))
    is_backed = staked > _TILT / len(nodes)
    live = bets.paying(nodes, is_backed)
    if not nodes.weights[live].any():
        return 0.0
    # The other nodes could be worth 0, and can at worst have lost every stake.
    wealth = _Wealth(bets.among(live), nodes.among(live))
    price = -guess[live] @ wealth.bets.debts(wealth.nodes, guess[live])
    bound = np.exp(_best_over_prices(wealth, np.log(guess[live]), float(price), ln_inverse))
    return float(min(bound, nodes.weights @ nodes.tops))


def _best_over_prices(wealth: "_Wealth", u: Floats, price: float, budget: float) -> float:
    """The bound on log mu. Every price gives one, and the best is where F just meets the budget."""
    low, high, best, stride = 0.0, np.inf, -np.inf, 1.02
    price = max(price, _TILT)
    sides: dict[bool, tuple[float, float]] = {}
    for _ in range(_PRICE_STEPS):
        too_low = False
        if found := wealth.minimise(u, price):
            u, slope = found
            excess, ln_value = wealth.objective(u, 0) - budget, wealth.ln_value(u)
            tangent = excess + float(slope @ (np.log(wealth.nodes.tops) - u))
            best = max(best, float(ln_value + tangent / price - _ROUNDING))
            too_low = excess < 0
            sides[too_low] = (excess, ln_value + (tangent - excess) / price)
        # By convexity no price can beat the chord between the two sides.
        if len(sides) == 2:
            excesses, ln_values = np.transpose([sides[True], sides[False]])
            if np.interp(0, excesses, ln_values) < best + min(_GAP, _NATS / price):
                break
        low, high = (price, high) if too_low else (low, price)
        price = float(np.clip(np.sqrt(max(low, 1e-300) * high), price / stride, price * stride))
        stride = min(stride**3, 4)
    return best


class _Wealth:
    """F(u) + price log(weights.exp(u)), and Newton's method on it."""

    def __init__(self, bets: Bets, nodes: Nodes) -> None:
        self.bets, self.nodes = bets, nodes

    def ln_value(self, u: Floats) -> float:
        return float(np.log(self.nodes.weights @ np.exp(u)))

    def objective(self, u: Floats, price: float) -> float:
        x = np.exp(u)
        gains = self.bets.gains(x, self.nodes.by_state(x))
        return float(self.bets.counts @ np.log1p(gains) + price * self.ln_value(u))

    def minimise(self, u: Floats, price: float) -> tuple[Floats, Floats] | None:
        """A near-minimiser and its gradient, which is negative in every node; or None."""
        tilt, first = _TILT / len(u), self.ln_value(u)
        height = self.objective(u, price) + tilt * u.sum()
        for _ in range(_NEWTON_STEPS):
            slope, step = self._newton(u, price, tilt)
            if step is None:
                return u, slope
            step, before = step * min(1, _LONGEST_STEP / np.abs(step).max()), height
            for _ in range(30):
                height = self.objective(u + step, price) + tilt * (u + step).sum()
                if height <= before + _ROUNDING * (1 + abs(before)):
                    break
                step = step / 2
            u = u + step
            if self.ln_value(u) < first - 14:
                break  # The price exceeds what the stakes can carry, and there is no minimum.
        return None

    def _newton(self, u: Floats, price: float, tilt: float) -> tuple[Floats, Floats | None]:
        """The gradient, and the step toward a gradient of -tilt, or None once that is near."""
        bets, nodes, tickets, x = self.bets, self.nodes, self.bets.tickets, np.exp(u)
        v, size = nodes.by_state(x), len(u)
        # A ticket's part of its factor, and how that grows with the value of its successor.
        scales = bets.stakes / x[tickets.owners] / (1 + bets.gains(x, v))[tickets.outcomes]
        parts, growths = scales * tickets.targets(v), scales * tickets.discounts
        counts = bets.counts[tickets.outcomes]
        outflow = summed(tickets.owners, counts * parts, size)
        inflow = x * nodes.by_node(summed(tickets.successors, counts * growths, nodes.n_states))
        shares = nodes.weights * x / (nodes.weights @ x)
        slope = inflow - outflow + price * shares
        if (np.abs(slope + tilt) < tilt / 2).all():
            return slope, None

        n_outcomes, outcomes, owners = len(bets.counts), tickets.outcomes, tickets.owners
        links, links_t = _matrices(counts * growths, owners, tickets.successors, (size, len(v)))
        up, up_t = _matrices(growths, outcomes, tickets.successors, (n_outcomes, len(v)))
        down, down_t = _matrices(parts, outcomes, owners, (n_outcomes, size))
        diagonal = inflow + outflow + price * shares + tilt / 100

        def curvature(du: Floats) -> Floats:
            dv = nodes.by_state(x * du)
            change = bets.counts * (up @ dv - down @ du)  # Of each outcome's log factor.
            riding = np.asarray(links_t @ du + up_t @ change).reshape(-1)
            return np.asarray(
                diagonal * du
                - links @ dv
                + down_t @ change
                - x * nodes.by_node(riding)
                - price * shares * (shares @ du)
            )

        jacobi = LinearOperator((size, size), lambda du: du / diagonal, dtype=np.float64)
        hessian = LinearOperator((size, size), curvature, dtype=np.float64)
        return slope, cg(hessian, -slope - tilt, rtol=1e-3, maxiter=500, M=jacobi)[0]


def _matrices(
    entries: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]
) -> "tuple[sparse.coo_array[np.float64, tuple[int, int]], ...]":
    """A matrix and its transpose. They are used too few times to repay sorting their entries."""
    matrix = sparse.coo_array((entries, (rows, columns)), shape)
    return matrix, matrix.T
