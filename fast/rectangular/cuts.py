"""Nature's split against a given policy, by Kelley's cutting planes.

Each row keeps all its lines. With only the latest few, a search among many actions forgets where
it has been, and stalls.
"""

from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.fast.compiling import ROUNDOFF, helper, kernel
from drqi.fast.rectangular.splits import LEAST_SHARE, Split, fit

_GROWTH = 2.0


class Bundle(NamedTuple):
    """For some `states` and each action, so many `lines`: their c and s times the policy.

    They are the upper envelope, steepest first, and the last is flat. A row's next radius is at
    most its `reach`, or else a few rows would take the whole budget, and the others learn nothing.
    """

    states: Ints
    lines: Ints
    reach: Floats
    height: Floats
    slope: Floats


def empty_bundle(pending: Bools, n_actions: int) -> Bundle:
    shape = (int(pending.sum()), n_actions)
    return Bundle(
        np.flatnonzero(pending),
        np.zeros(shape, np.int64),
        np.zeros(shape),
        *np.empty((2, *shape, 4)),
    )


def with_room(bundle: Bundle, pending: Bools) -> Bundle:
    """The lines of the states that are still pending, with room for one more in each row."""
    room = bundle.height.shape[2]
    if bundle.lines.max() < room:
        return bundle
    kept = pending[bundle.states]
    wider = (
        np.pad(part[kept], ((0, 0), (0, 0), (0, room))) for part in (bundle.height, bundle.slope)
    )
    return Bundle(bundle.states[kept], bundle.lines[kept], bundle.reach[kept], *wider)


@kernel
def cut(split: Split, bundle: Bundle, enough: float, is_last: bool, at: Floats) -> None:
    """Add the new lines, and find the best split. `at` is working memory."""
    n = len(at)
    for place in range(len(bundle.states)):
        s = bundle.states[place]
        if not split.pending[s]:
            continue
        budget, policy, radius = split.budget[s], split.policy[s], split.radius[s]
        count, heights, slopes = bundle.lines[place], bundle.height[place], bundle.slope[place]
        reach = bundle.reach[place]
        upper = size = doubt = 0.0
        for a in range(n):
            if policy[a] > 0:
                if count[a] == 0:
                    count[a], heights[a, 0], slopes[a, 0] = 1, policy[a] * split.floor[s, a], 0.0
                line = policy[a] * split.height[s, a], policy[a] * split.slope[s, a]
                count[a] = _insert(heights[a], slopes[a], count[a], *line)
                reach[a] = max(reach[a], _GROWTH * radius[a], budget / n)
                upper += policy[a] * split.value[s, a]
                size += policy[a] * abs(split.value[s, a])
        price = _spend(count, heights, slopes, budget, reach[:0], at)
        earned = blur = 0.0
        for a in range(n):
            if policy[a] > 0:
                height = _height_at(heights[a], slopes[a], price)
                earned, size = earned + height, size + abs(height)
                # A line that is steeper than the price counts only with a part.
                if split.slope[s, a] > 0:
                    part = min(policy[a], price / split.slope[s, a])
                    doubt = max(doubt, part * split.doubt[s, a])
                    blur += policy[a] * split.doubt[s, a] * radius[a]
        rounding = (n + 8) * ROUNDOFF * (size + 2 * price * budget)
        split.lower[s] = max(split.lower[s], earned - price * budget - rounding)
        split.upper[s] = upper + rounding
        if is_last or upper - split.lower[s] <= enough + 4 * (rounding + doubt * budget + blur):
            split.pending[s] = False
            continue
        _spend(count, heights, slopes, budget, reach, at)
        spent = 0.0
        for a in range(n):
            spent += at[a] if policy[a] > 0 else 0.0
        for a in range(n):
            if policy[a] > 0:
                # What the lines leave of the budget is spent too, since that cannot hurt nature.
                wanted = at[a] / spent * budget if at[a] > 0 else 0.0
                # A line says little near 0, so that is approached by steps that grow.
                nearer = radius[a] * min(1 / 16, radius[a] / budget)
                radius[a] = max(wanted if wanted > 0 else nearer, LEAST_SHARE * budget)
        fit(radius, budget)


@helper
def _insert(height: Floats, slope: Floats, count: int, new_height: float, new_slope: float) -> int:
    """Add a line to a row's envelope, drop those that it hides, and return how many are left."""
    k = count
    while k and slope[k - 1] < new_slope:
        height[k], slope[k], k = height[k - 1], slope[k - 1], k - 1
    height[k], slope[k], kept = new_height, new_slope, 0
    for k in range(count + 1):
        if kept and slope[k] == slope[kept - 1] and height[k] <= height[kept - 1]:
            continue
        while kept and _kink(height, slope, kept - 1, k) <= _start(height, slope, kept - 1):
            kept -= 1
        height[kept], slope[kept], kept = height[k], slope[k], kept + 1
    return kept


@helper
def _kink(height: Floats, slope: Floats, steep: int, flat: int) -> float:
    return float((height[steep] - height[flat]) / (slope[steep] - slope[flat]))


@helper
def _start(height: Floats, slope: Floats, line: int) -> float:
    """The radius from which this line is the highest."""
    return _kink(height, slope, line - 1, line) if line else 0.0


@helper
def _line_at(slope: Floats, price: float) -> int:
    """The first line that is no steeper than the price."""
    line = 0
    while slope[line] > price:
        line += 1
    return line


@helper
def _spend(
    count: Ints, heights: Floats, slopes: Floats, budget: float, reach: Floats, at: Floats
) -> float:
    """The least price at which the budget pays for all steeper lines.

    Each row ends `at` a radius, which is within its `reach` unless that is empty.
    """
    low, high, price = 0.0, np.inf, 0.0
    while True:
        spent, flatter, steeper = 0.0, 0.0, np.inf
        for a in range(len(at)):
            if count[a]:
                line = _line_at(slopes[a], price)
                at[a] = min(_start(heights[a], slopes[a], line), reach[a] if len(reach) else np.inf)
                spent, flatter = spent + at[a], max(flatter, slopes[a, line])
                steeper = min(steeper, slopes[a, line - 1]) if line else steeper
        if low == high:
            break
        low, high = (low, flatter) if spent <= budget else (steeper, high)
        middle = np.sqrt(low) * np.sqrt(high) if high < np.inf else np.finfo(np.float64).max
        price = middle if low <= middle < high else low
    for a in range(len(at) if price > 0 else 0):
        line = _line_at(slopes[a], price) if count[a] else -1
        if line >= 0 and slopes[a, line] == price:
            end = min(_start(heights[a], slopes[a], line + 1), reach[a] if len(reach) else np.inf)
            step = min(end - at[a], budget - spent)
            at[a], spent = at[a] + step, spent + step
    return price


@helper
def _height_at(height: Floats, slope: Floats, price: float) -> float:
    """The c of the mixture of two lines, which is below f too, that has at most that slope."""
    flat = _line_at(slope, price)
    if flat == 0:
        return float(height[0])
    share = (price - slope[flat]) / (slope[flat - 1] - slope[flat])
    return float(height[flat] + share * (height[flat - 1] - height[flat]))
