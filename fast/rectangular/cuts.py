"""Nature's split against a given policy, by Kelley's cutting planes.

Each row keeps several lines, since the best split may lie at a kink between two of them.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.fast.compiling import ROUNDOFF, helper, kernel
from drqi.fast.rectangular.splits import LEAST_SHARE, Split, fit

# Each row remembers this many lines. The first is its floor.
LINES = 8


class Bundle(NamedTuple):
    """By state, action and line: c and s times the policy, and the round of the last use."""

    height: Floats
    slope: Floats
    used: Ints


@kernel
def cut(
    split: Split, bundle: Bundle, turn: int, enough: float, is_last: bool, at: Floats, lines: Ints
) -> None:
    """Add the new lines, and find the best split. `at` and `lines` are working memory."""
    n = len(at)
    for s in range(len(split.budget)):
        if not split.pending[s]:
            continue
        budget, policy, radius = split.budget[s], split.policy[s], split.radius[s]
        upper = size = doubt = 0.0
        for a in range(n):
            if policy[a] > 0:
                _remember(split, bundle, s, a, turn)
                upper += policy[a] * split.value[s, a]
                size += policy[a] * abs(split.value[s, a])
        price = _spend(bundle, s, policy, budget, at, lines)
        earned = spent = blur = 0.0
        for a in range(n):
            if policy[a] > 0:
                height = _height_at(bundle, s, a, lines[0, a], lines[1, a], price)
                earned, size, spent = earned + height, size + abs(height), spent + at[a]
                # A line that is steeper than the price counts only with a part.
                if split.slope[s, a] > 0:
                    part = min(policy[a], price / split.slope[s, a])
                    doubt = max(doubt, part * split.doubt[s, a])
                    blur += policy[a] * split.doubt[s, a] * radius[a]
                bundle.used[s, a, lines[0, a]] = bundle.used[s, a, lines[1, a]] = turn + 1
        rounding = (n + 8) * ROUNDOFF * (size + 2 * price * budget)
        split.lower[s] = max(split.lower[s], earned - price * budget - rounding)
        split.upper[s] = upper + rounding
        if is_last or upper - split.lower[s] <= enough + 4 * (rounding + doubt * budget + blur):
            split.pending[s] = False
            continue
        for a in range(n):
            if policy[a] > 0:
                # What the lines leave of the budget is spent too, since that cannot hurt nature.
                wanted = at[a] / spent * budget if at[a] > 0 else 0.0
                # A line says little near 0, so that is approached by steps that grow.
                nearer = radius[a] * min(1 / 16, radius[a] / budget)
                radius[a] = max(wanted if wanted > 0 else nearer, LEAST_SHARE * budget)
        fit(radius, budget)


@helper
def _remember(split: Split, bundle: Bundle, s: int, a: int, turn: int) -> None:
    """Put the row's new line in the place of the one that has been idle for longest."""
    share, oldest = split.policy[s, a], 1
    for k in range(LINES if turn == 0 else 0):
        bundle.height[s, a, k], bundle.slope[s, a, k] = share * split.floor[s, a], 0.0
        bundle.used[s, a, k] = 0
    for k in range(2, LINES):
        oldest = k if bundle.used[s, a, k] < bundle.used[s, a, oldest] else oldest
    bundle.height[s, a, oldest] = share * split.height[s, a]
    bundle.slope[s, a, oldest] = share * split.slope[s, a]
    bundle.used[s, a, oldest] = turn + 1


@helper
def _spend(bundle: Bundle, s: int, policy: Floats, left: float, at: Floats, lines: Ints) -> float:
    """Spend the budget on the steepest lines first, and return the slope at which it runs out.

    Each row ends `at` a radius, on the second of its `lines`, and came from the first.
    """
    height, slope = bundle.height[s], bundle.slope[s]
    for a in range(len(at)):
        first = 0
        for k in range(LINES if policy[a] > 0 else 0):
            first = k if height[a, k] > height[a, first] else first
        at[a], lines[0, a], lines[1, a] = 0.0, first, first
    while True:
        price, a = 0.0, 0
        for other in range(len(at)):
            if policy[other] > 0 and slope[other, lines[1, other]] > price:
                price, a = slope[other, lines[1, other]], other
        if price == 0:
            return 0.0
        current, following, kink = lines[1, a], 0, np.inf
        for k in range(LINES):
            if slope[a, k] < price:
                crossing = (height[a, current] - height[a, k]) / (price - slope[a, k])
                following, kink = (k, crossing) if crossing < kink else (following, kink)
        step = max(kink - at[a], 0.0)
        if step >= left:
            at[a] += left
            return price
        at[a], left, lines[0, a], lines[1, a] = at[a] + step, left - step, current, following


@helper
def _height_at(bundle: Bundle, s: int, a: int, steep: int, flat: int, price: float) -> float:
    """The c of the mixture of two lines, which is below f too, that has at most that slope."""
    height, slope = bundle.height[s, a], bundle.slope[s, a]
    if steep == flat:
        return float(height[flat])
    share = (price - slope[flat]) / (slope[steep] - slope[flat])
    return float(height[flat] + share * (height[steep] - height[flat]))
