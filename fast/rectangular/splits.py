"""How nature divides a state's budget among its actions, whatever the divergence.

Let f(a, x) be the worst Q of action a at radius x, which is convex and falls. A split x that keeps
to the budget bounds the state's value from above. A line c(a) - s(a) x below each f(a, .) bounds
from below what a policy pi earns:

    sum pi(a) f(a, x(a))  >=  sum pi(a) c(a) - budget max pi(a) s(a)

`levels` and `cuts` take the lines of the last split, renew both bounds, and propose the next split.
"""

from typing import NamedTuple

from drqi.core.arrays import Bools, Floats
from drqi.fast.compiling import ROUNDOFF, helper

# At radius 0 a slope may be infinite, so a row that matters keeps this share of the budget.
LEAST_SHARE = 1e-32


class Split(NamedTuple):
    """The search, by state and then action.

    radius: the split. Only the rows that have a part of it need the next five numbers.
    value: f at that radius.
    height, slope: c and s of a line below f.
    doubt: how much of the slope is a margin for rounding.
    floor: f at an infinite radius, or -inf.
    nominal: no less than f at radius 0, or -inf for an action that is not allowed.
    policy: it earns at least `lower`, and the split allows at most `upper`.
    pending: the states whose bounds are still too far apart.
    """

    budget: Floats
    radius: Floats
    value: Floats
    height: Floats
    slope: Floats
    doubt: Floats
    floor: Floats
    nominal: Floats
    policy: Floats
    lower: Floats
    upper: Floats
    pending: Bools


@helper
def fit(radius: Floats, budget: float) -> None:
    """Scale a split down until even its exact sum keeps to the budget."""
    total, parts = 0.0, 0
    for a in range(len(radius)):
        total, parts = total + radius[a], parts + (radius[a] > 0)
    most = budget * (1 - 2 * (parts + 2) * ROUNDOFF)
    for a in range(len(radius) if total > most else 0):
        radius[a] *= most / total
