"""The ambiguity sets: all P in the simplex with D(P, q) <= radius around a centre q.

A radius is one number or one per row, and may be infinite. `support` says where nature may put
mass: "simplex" (anywhere), "nominal" (where q is positive), or a boolean mask shaped like q.
"""

from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from drqi.core.arrays import Csr, Floats, Matrix, csr, floats, frozen
from drqi.core.axes import axes_of
from drqi.core.errors import InputError

if TYPE_CHECKING:
    import cvxpy as cp

Support: TypeAlias = 'Literal["simplex", "nominal"] | Matrix'

# Within these limits a ratio of weights times a value cannot overflow.
_WEIGHTS = (1e-50, 1e50)


class Ball:
    """The distributions within a radius of a centre. For a ball of your own, write `constraints`.

    >>> import cvxpy as cp
    >>> import drqi
    >>> class Hellinger(drqi.Ball):
    ...     def constraints(self, p, q, radius):
    ...         return [np.sqrt(q) @ cp.sqrt(p) >= 1 - radius]
    >>> round(drqi.worst_case([0.5, 0.5], [0, 1], Hellinger(0.01)).value, 5)
    0.36034

    Attributes:
        name: What the oracle and the benchmarks call a built-in ball.
        leaves_support: False for a ball that cannot put mass where the centre has none.
        largest_radius: 1 for a ball whose radius is a share.
        counts_outcomes: True for a ball that changes when an outcome is split in two.
        is_shareable: True for a ball that `SRectangular` takes.
    """

    name: str = ""
    leaves_support: ClassVar[bool] = True
    largest_radius: ClassVar[float] = np.inf
    counts_outcomes: ClassVar[bool] = False
    is_shareable: ClassVar[bool] = False

    def __init__(self, radius: ArrayLike, *, support: Support = "simplex") -> None:
        if isinstance(support, str) and support not in ("simplex", "nominal"):
            raise InputError(f"support must be 'simplex', 'nominal' or a mask, not {support!r}")
        self.support: str | Csr = support if isinstance(support, str) else csr(support, "support")
        self.radius = frozen(floats(radius, "radius", allow_inf=True))
        self._axes = axes_of(radius=radius, support=support)
        if (self.radius < 0).any():
            raise InputError(f"a radius cannot be negative, and one is {self.radius.min():g}")
        if (self.radius > self.largest_radius).any():
            raise InputError(
                f"the radius of {type(self).__name__} is a share from 0 to "
                f"{self.largest_radius:g}, and one is {self.radius.max():g}"
            )

    def constraints(self, p: "cp.Variable", q: Floats, radius: float) -> "list[cp.Constraint]":
        """CVXPY constraints that hold where `p` is within the radius of the centre `q`.

        `p` is already on the simplex. Both list the outcomes that nature may use, in the order of
        their states; with the default support that is every state.
        """
        raise InputError(f"{type(self).__name__} needs a method constraints(self, p, q, radius)")

    def __repr__(self) -> str:
        support = repr(self.support) if isinstance(self.support, str) else "<mask>"
        return f"{type(self).__name__}({self.radius}, support={support})"


class Nominal(Ball):
    """The centre alone, which is what a problem without a ball has."""

    leaves_support = False


class WeightedBall(Ball):
    """A ball whose distance may weigh the outcomes."""

    def __init__(
        self, radius: ArrayLike, *, weights: "Matrix | None" = None, support: Support = "simplex"
    ) -> None:
        super().__init__(radius, support=support)
        self.weights = None if weights is None else csr(weights, "weights")
        self._axes |= axes_of(weights=weights)
        stated = np.zeros(0) if self.weights is None else self.weights.data
        if len(odd := stated[(stated != 0) & ((stated < _WEIGHTS[0]) | (stated > _WEIGHTS[1]))]):
            raise InputError(
                f"weights must lie between {_WEIGHTS[0]:g} and {_WEIGHTS[1]:g}, not at {odd[0]:g}"
            )
        if weights is not None:
            self.name = f"weighted-{self.name}"

    def __repr__(self) -> str:
        plain = super().__repr__()
        return plain if self.weights is None else f"{plain[:-1]}, weights=<array>)"


class TV(WeightedBall):
    """Total variation: D = sum w |P - q| / 2. Without `weights` w, that is half the L1 distance.

    `weights` has one number for each next state, or is shaped like the rows. It must be positive
    wherever nature may put mass.
    """

    name = "tv"
    is_shareable = True


class Wasserstein(Ball):
    """D = the least cost of moving q to P, where `metric[i, j]` is the cost from state i to j.

    Without a metric every move costs 1, which is total variation. An infinite cost forbids a move.
    """

    name = "wasserstein"

    def __init__(
        self, radius: ArrayLike, metric: ArrayLike | None = None, *, support: Support = "simplex"
    ) -> None:
        super().__init__(radius, support=support)
        self.metric = None if metric is None else ground_metric(metric, allow_inf=True)
        self._axes |= axes_of(metric=metric)


class KL(Ball):
    """Kullback-Leibler: D = sum P log(P / q). P stays on the support of q."""

    name = "kl"
    leaves_support = False
    is_shareable = True


class ChiSquare(Ball):
    """Chi-square: D = sum (P - q)^2 / q. P stays on the support of q."""

    name = "chi2"
    leaves_support = False
    is_shareable = True


class Likelihood(Ball):
    """KL with its arguments exchanged: D = sum q log(q / P). P may leave the support of q."""

    name = "likelihood"
    is_shareable = True


class L2(Ball):
    """The Euclidean distance: D = sqrt(sum (P - q)^2). The radius is not squared."""

    name = "l2"
    counts_outcomes = True
    is_shareable = True


class LInf(Ball):
    """D = max |P - q|: each probability may move by the radius."""

    name = "linf"
    counts_outcomes = True


class CVaR(Ball):
    """All P <= q / (1 - radius). The worst case is the mean of the worst share 1 - radius of q.

    The radius is at most 1, and P stays on the support of q.
    """

    name = "cvar"
    leaves_support = False
    largest_radius = 1


class Contamination(Ball):
    """All P = (1 - radius) q + radius R, for any distribution R. The radius is at most 1."""

    name = "contamination"
    largest_radius = 1


class Interval(Ball):
    """All distributions with lower <= P <= upper. Both are shaped like the rows, or like one."""

    name = "interval"

    def __init__(self, lower: Matrix, upper: Matrix, *, support: Support = "simplex") -> None:
        super().__init__(0, support=support)
        self.lower = csr(lower, "lower")
        self.upper = csr(upper, "upper")
        self._axes |= axes_of(lower=lower, upper=upper)
        if self.lower.shape != self.upper.shape:
            raise InputError(f"lower has shape {self.lower.shape}, upper {self.upper.shape}")
        if (self.lower.data < 0).any() or ((self.upper - self.lower).data < 0).any():
            raise InputError("an interval needs 0 <= lower <= upper in every entry")
        np.minimum(self.upper.data, 1, out=self.upper.data)
        self._totals: tuple[Floats, Floats] = self.lower.sum(axis=1), self.upper.sum(axis=1)

    def __repr__(self) -> str:
        return f"Interval(<bounds of shape {self.lower.shape}>)"


BALLS: dict[str, type[Ball]] = {
    ball.name: ball
    for ball in (*WeightedBall.__subclasses__(), *Ball.__subclasses__())
    if ball.name
}


def solved_as(ball: Ball) -> type[Ball]:
    """The built-in ball that this is, or `Ball` if it is known only by its constraints."""
    if type(ball).constraints is not Ball.constraints:
        return Ball
    return next((known for known in BALLS.values() if isinstance(ball, known)), Ball)


def ground_metric(metric: Any, *, allow_inf: bool = False) -> Floats:
    cost = floats(metric, "metric", allow_inf=allow_inf)
    if cost.ndim != 2 or cost.shape[0] != cost.shape[1]:
        raise InputError(f"metric must be a square matrix, not of shape {cost.shape}")
    # Distances that were computed from inner products miss 0 by rounding.
    rounding = 1e-12 * cost.max(initial=0, where=cost < np.inf)
    if (cost < -rounding).any() or (np.diagonal(cost) > rounding).any():
        raise InputError("metric must be non-negative, with zeros on its diagonal")
    np.fill_diagonal(cost, 0)
    return frozen(np.maximum(cost, 0, out=cost))
