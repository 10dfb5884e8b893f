"""One lower bound for a policy's value from all of its pairs at once.

Bounding each pair by itself adds up the errors; betting on all of them with one purse adds up
their variances. Shift values so that the floor is 0, and let x_i be the true value of node i, a
pair that the policy uses. A draw of node i has a target y >= 0 with mean x_i, so for stakes b_i in
[0, 1) that were fixed beforehand the product over all draws of

    1 - b_i + b_i y / x_i

is a nonnegative martingale. So is its mean over several stakes for each node, and by Ville's
inequality the logarithm F of that mean stays below log(1 / level). Each y is a constant plus a
positive combination of the x, so F is convex in u = log x. For any price k > 0, the value mu = w.x
then satisfies

    k log mu >= min over u of [F(u) + k log(w.exp(u))] - log(1 / level).

The minimum is bounded from below by a tangent plane, so an inexact search only loosens the bound.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from drqi.confidence.bets import Bets, Draws
from drqi.core.arrays import Floats

_NEWTON_STEPS = 60
_LONGEST_STEP = 2.0
_PRICE_STEPS = 16
_GAP = 2e-4
_TILT = 1e-3  # The nats given up, in all, for a tangent that slopes the right way in each node.
_ROUNDING = 1e-9


def joint_lower_bound(
    draws: Draws, bets: Bets, weights: Floats, top: float, ln_inverse_level: float
) -> float:
    """A lower bound on `weights @ x`, given that no x exceeds `top`."""
    live = draws.paying(bets.stakes.max(axis=0) > 0)
    if not weights[live].any():
        return 0.0
    # The other nodes could be worth 0, and can at worst have lost every stake.
    lost = _mixed(draws.by_node(draws.counts) * np.log1p(-bets.stakes))[~live].sum()
    budget = ln_inverse_level - float(lost)
    wealth = _Wealth(draws.among(live), bets.stakes[:, live], weights[live])
    u = np.log(np.maximum(bets.guess[live], 1e-12 * top))
    return min(float(np.exp(_best_over_prices(wealth, u, bets.price, budget, top))), top)


def _best_over_prices(
    wealth: "_Wealth", u: Floats, price: float, budget: float, top: float
) -> float:
    """The bound on log mu. Every price gives one, and the best is where F just meets the budget."""
    low, high, best = 0.0, np.inf, -np.inf
    sides: dict[bool, tuple[float, float]] = {}
    for _ in range(_PRICE_STEPS):
        too_low = False
        if found := wealth.minimise(u, price):
            u, slope = found
            excess, ln_value = wealth.objective(u, 0) - budget, np.log(wealth.weights @ np.exp(u))
            tangent = excess + slope @ (np.log(top) - u)
            best = max(best, float(ln_value + tangent / price - _ROUNDING))
            too_low = excess < 0
            sides[too_low] = (excess, ln_value + (tangent - excess) / price)
        # By convexity no price can beat the chord between the two sides.
        if len(sides) == 2:
            excesses, ln_values = np.transpose([sides[True], sides[False]])
            if np.interp(0, excesses, ln_values) < best + _GAP:
                break
        low, high = (price, high) if too_low else (low, price)
        price = float(np.clip(np.sqrt(max(low, 1e-300) * high), price / 1.6, price * 1.6))
    return best


def _mixed(ln_wealth: Floats) -> Floats:
    """Each node's log wealth, from that of its stakes."""
    return np.asarray(np.logaddexp.reduce(ln_wealth) - np.log(len(ln_wealth)))


class _Wealth:
    """F(u) + price log(weights.exp(u)), and Newton's method on it."""

    def __init__(self, draws: Draws, stakes: Floats, weights: Floats) -> None:
        self.draws, self.weights = draws, weights
        self.stakes = stakes[:, draws.owners]
        self.summing, self.backwards = draws.summing(draws.counts), draws.links.T

    def objective(self, u: Floats, price: float) -> float:
        x = np.exp(u)
        wealth = _mixed(self._by_stake(np.log1p(self.stakes * (self._ratios(x) - 1))))
        return float(wealth.sum() + price * np.log(self.weights @ x))

    def minimise(self, u: Floats, price: float) -> tuple[Floats, Floats] | None:
        """A near-minimiser and its gradient, which is negative in every node; or None."""
        tilt, first = _TILT / len(u), u
        for _ in range(_NEWTON_STEPS):
            slope, step = self._newton(u, price, tilt)
            if step is None:
                return u, slope
            before = self.objective(u, price) + tilt * u.sum()
            step = step * min(1, _LONGEST_STEP / np.abs(step).max())
            for _ in range(30):
                after = self.objective(u + step, price) + tilt * (u + step).sum()
                if after <= before + _ROUNDING * (1 + abs(before)):
                    break
                step = step / 2
            u = u + step
            if self.weights @ np.exp(u) < 1e-6 * (self.weights @ np.exp(first)):
                break  # The price exceeds what the stakes can carry, and there is no minimum.
        return None

    def _ratios(self, x: Floats) -> Floats:
        return self.draws.targets(x) / x[self.draws.owners]

    def _by_stake(self, terms: Floats) -> Floats:
        """For each stake and node, the sum of the terms over its draws."""
        return np.array([self.summing @ row for row in terms])

    def _newton(self, u: Floats, price: float, tilt: float) -> tuple[Floats, Floats | None]:
        """The gradient, and the step toward a gradient of -tilt, or None once that is near."""
        draws, x, owners = self.draws, np.exp(u), self.draws.owners
        ratios = self._ratios(x)
        factors = 1 + self.stakes * (ratios - 1)
        ln_wealth = self._by_stake(np.log(factors))
        posterior = np.exp(ln_wealth - np.logaddexp.reduce(ln_wealth))
        # An outcome's log factor changes by `scales` times `change(v)` along a direction v.
        scales = self.stakes / factors
        weighted = draws.counts * posterior[:, owners] * scales
        first, second = weighted.sum(axis=0), (weighted * scales).sum(axis=0)
        links, backwards, own = draws.links, self.backwards, x[owners]

        def change(v: Floats) -> Floats:
            return np.asarray(links @ (x * v) / own - ratios * v[owners])

        def gathered(terms: Floats) -> Floats:
            return np.asarray(x * (backwards @ (terms / own)) - draws.by_node(terms * ratios))

        shares = self.weights * x / (self.weights @ x)
        slope = gathered(first) + price * shares
        if (np.abs(slope + tilt) < tilt / 2).all():
            return slope, None
        inflow = x * (backwards @ (first / own))

        def curvature(v: Floats) -> Floats:
            moved = change(v)
            by_stake = self._by_stake(scales * moved)
            excess = by_stake - (posterior * by_stake).sum(axis=0)
            terms = (weighted * excess[:, owners]).sum(axis=0) - second * moved
            return np.asarray(
                gathered(terms - first * v[owners])
                + (inflow + tilt / 100) * v
                - draws.by_node(first * (moved + ratios * v[owners]))
                + price * shares * (v - shares @ v)
            )

        outflows = self._by_stake(scales * ratios)
        outflow = (posterior * outflows).sum(axis=0)
        hedged = (posterior * (outflows - outflow) ** 2).sum(axis=0)
        diagonal = inflow + outflow + hedged + price * shares + tilt / 100
        jacobi = LinearOperator((len(u), len(u)), lambda v: v / diagonal, dtype=np.float64)
        hessian = LinearOperator((len(u), len(u)), curvature, dtype=np.float64)
        return slope, cg(hessian, -slope - tilt, rtol=1e-3, maxiter=500, M=jacobi)[0]
