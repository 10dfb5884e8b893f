"""Balls of a norm of P - q. With u = v - min v, weak duality gives

l2            q.z - r |z - mean z|                                    for any z <= u
weighted tv   E_q min(u, x h + min (u + x h)) - r x,  with h = w / 2   for x >= 0
"""

from abc import abstractmethod
from fractions import Fraction

import numpy as np

from drqi.core import balls
from drqi.core.arrays import Floats
from drqi.testing.exact import rational
from drqi.testing.exact.case import Candidate, Case, ExactBall, Line, Shareable
from drqi.testing.exact.divergences import MASS
from drqi.testing.exact.geometries import Point, best_member, excesses
from drqi.testing.exact.rational import ZERO, Bounds, dot, rationals, total


class _Norm(Shareable):
    """The ball in which the sum of weight |P - q|^power is at most radius^power."""

    power: int

    @abstractmethod
    def weights(self, row: Case) -> Floats: ...

    @abstractmethod
    def dual(
        self, row: Case, q: list[Fraction], u: list[Fraction], guess: Candidate, x: Fraction
    ) -> Line:
        """A line below the least mean of u. Both lists have the reachable states."""

    def line(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Line:
        q, u = rational.normalised(row.p[0][row.reachable]), excesses(signed, row.reachable)
        return self.dual(row, q, u, guess, dual)

    def bounds(self, row: Case, signed: Floats, guess: Candidate, dual: Fraction) -> Bounds:
        reach = row.reachable
        q, u = rational.normalised(row.p[0][reach]), excesses(signed, reach)
        points, weights = [Point(dot(q, u), ZERO)], rationals(self.weights(row)[reach])
        kept = np.where(np.isfinite(guess.distribution), guess.distribution.clip(0), 0)[reach]
        if kept.any():
            other = rational.normalised(kept)
            moves = (abs(x - y) ** self.power for x, y in zip(other, q, strict=True))
            points.append(Point(dot(other, u), dot(weights, moves)))
        radius, (height, slope) = Fraction(row.radius[0]), self.dual(row, q, u, guess, dual)
        return height - slope * radius, best_member(points, radius**self.power)

    def distance(self, row: Case, other: Floats) -> float:
        return float(
            (self.weights(row) @ np.abs(other - row.p[0]) ** self.power) ** (1 / self.power)
        )

    def excludes(self, row: Case, other: Floats, slack: float) -> bool:
        pairs = zip(rationals(other), rational.normalised(row.p[0]), strict=True)
        moves = (max(abs(x - y) - Fraction(slack), ZERO) ** self.power for x, y in pairs)
        return dot(rationals(self.weights(row)), moves) > Fraction(row.radius[0]) ** self.power


class Euclidean(_Norm):
    """A guess has one end: z where it is below w, and infinity elsewhere."""

    power = 2

    def weights(self, row: Case) -> Floats:
        return np.ones(row.n_states)

    def guess(self, row: Case, q: Floats, w: Floats) -> Candidate:
        kept, radius = row.reachable, min(row.radius[0], 2)
        while True:
            lift, mean = q[~kept].sum() / kept.sum(), w[kept].mean()
            even, slope = np.where(kept, q + lift, 0), np.where(kept, w - mean, 0)
            length = np.linalg.norm(slope)
            step = np.sqrt(max(radius**2 - ((even - q) ** 2).sum(), 0)) / length if length else 0
            p = even - step * slope
            if p.min() >= 0:
                cut = mean + (q + lift) / step if step else np.full(len(q), mean)
                return Candidate(p, 0.0, (np.where(kept, np.inf, cut),))
            kept = kept & (p >= 0)

    def dual(
        self, row: Case, q: list[Fraction], u: list[Fraction], guess: Candidate, x: Fraction
    ) -> Line:
        z, spread = u, max(u)
        for cuts in guess.ends:
            pairs = zip(z, cuts[row.reachable].tolist(), strict=True)
            z = [min(y, spread * Fraction(cut)) if 0 <= cut < 1 else y for y, cut in pairs]
        squares = (dot(z, z) - total(z) ** 2 / len(z)) / spread**2
        return Line(dot(q, z), spread * rational.sqrt_above(squares))


class WeightedTV(_Norm):
    has_weights = True
    power = 1

    def weights(self, row: Case) -> Floats:
        assert row.weights is not None
        return row.weights / 2

    def guess(self, row: Case, q: Floats, w: Floats) -> Candidate:
        """The best plans at two prices of distance close in on the edge, and are then mixed."""
        tolls, radius = self.weights(row), row.radius[0]

        def plan(price: float) -> tuple[Floats, float]:
            target = np.where(row.reachable, w + price * tolls, np.inf).argmin()
            moved = q * (w > w[target] + price * (tolls + tolls[target]))
            change = moved.sum() * (np.arange(len(q)) == target) - moved
            return change, float(tolls @ np.abs(change))

        (near, least), (far, most) = (0 * q, 0.0), plan(0)
        if most <= radius:
            return Candidate(q + far, 0.0)
        while True:
            price = float((near - far) @ w / (most - least))
            change, distance = plan(price)
            if not least < distance < most:
                return Candidate(q + near + (far - near) * (radius - least) / (most - least), price)
            if distance <= radius:
                near, least = change, distance
            else:
                far, most = change, distance

    def dual(
        self, row: Case, q: list[Fraction], u: list[Fraction], guess: Candidate, x: Fraction
    ) -> Line:
        tolls = [x * toll for toll in rationals(self.weights(row)[row.reachable])]
        entry = min(y + toll for y, toll in zip(u, tolls, strict=True))
        costs = (min(y, entry + toll) for y, toll in zip(u, tolls, strict=True))
        return Line(dot(q, costs), x)


BALLS = (
    ExactBall("weighted-tv", "weighted TV", balls.TV, True, WeightedTV(), ("norm",), MASS),
    ExactBall("l2", "L2", balls.L2, True, Euclidean()),
)
