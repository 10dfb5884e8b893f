"""Nature's split against the best policy: it brings the best actions down to one level.

Along the lines that level has a closed form, and is never too high. The policy that is in
proportion to 1 / slope makes nature indifferent among those actions, and earns it.
"""

import numpy as np

from drqi.core.arrays import Floats
from drqi.fast.compiling import ROUNDOFF, helper, kernel
from drqi.fast.rectangular.splits import LEAST_SHARE, Split, fit


@kernel
def level_off(split: Split, enough: float, is_last: bool, shares: Floats) -> None:
    """One step of Newton's method for the level. `shares` is working memory."""
    n = len(shares)
    for s in range(len(split.budget)):
        if not split.pending[s]:
            continue
        budget, upper, safest = split.budget[s], -np.inf, 0
        for a in range(n):
            upper = max(upper, split.value[s, a] if split.radius[s, a] > 0 else split.nominal[s, a])
            safest = a if split.floor[s, a] > split.floor[s, safest] else safest
        level, total = _level(split, s, shares)
        earned = price = size = doubt = doubt_spent = 0.0
        for a in range(n):
            if split.slope[s, a] > 0:
                doubt_spent = max(doubt_spent, split.doubt[s, a] * split.radius[s, a])
            if shares[a] > 0:
                shares[a] /= total
                earned += shares[a] * split.height[s, a]
                size += shares[a] * abs(split.height[s, a])
                price = max(price, shares[a] * split.slope[s, a])
                doubt = max(doubt, shares[a] * split.doubt[s, a])
        rounding = 2 * (n + 4) * ROUNDOFF * (size + price * budget)
        earned = earned - price * budget - rounding if total > 0 else -np.inf
        if max(earned, split.floor[s, safest]) > split.lower[s]:
            is_mixed = earned > split.floor[s, safest]
            split.lower[s] = earned if is_mixed else split.floor[s, safest]
            for a in range(n):
                split.policy[s, a] = shares[a] if is_mixed else 1.0 * (a == safest)
        split.upper[s] = upper
        noise = rounding + doubt * budget if level >= split.floor[s, safest] else 0.0
        if is_last or upper - split.lower[s] <= enough + 4 * max(noise, doubt_spent):
            split.pending[s] = False
        else:
            _move_to(split, s, level, shares)


@helper
def _level(split: Split, s: int, shares: Floats) -> tuple[float, float]:
    """The level that the budget buys along the lines, and the sum of `shares`.

    Those are set in proportion to 1 / slope for the rows that are above the level, and else to 0.
    """
    for a in range(len(shares)):
        shares[a] = 1.0 * (split.radius[s, a] > 0 and split.slope[s, a] > 0)
    while True:
        flattest, origin = np.inf, 0.0
        for a in range(len(shares)):
            if shares[a] > 0 and split.slope[s, a] < flattest:
                flattest, origin = split.slope[s, a], split.height[s, a]
        total = above = 0.0
        for a in range(len(shares)):
            if shares[a] > 0:
                shares[a] = flattest / split.slope[s, a]
                total, above = total + shares[a], above + shares[a] * (split.height[s, a] - origin)
        if total == 0:
            return -np.inf, 0.0
        level, lowest = origin + (above - flattest * split.budget[s]) / total, -1
        for a in range(len(shares)):
            if shares[a] > 0 and (lowest < 0 or split.height[s, a] < split.height[s, lowest]):
                lowest = a
        if split.height[s, lowest] >= level or total == shares[lowest]:
            return level, total
        shares[lowest] = 0.0


@helper
def _move_to(split: Split, s: int, level: float, shares: Floats) -> None:
    """Give each row what it needs to come down to the level, by its line or else by a guess."""
    n, budget, radius = len(shares), split.budget[s], split.radius[s]
    is_binding, level, top, left = level >= split.lower[s], max(level, split.lower[s]), 0.0, budget
    for a in range(n):
        top = max(top, split.nominal[s, a] - level)
        left -= (split.height[s, a] - level) / split.slope[s, a] if shares[a] > 0 else 0.0
    for a in range(n):
        drop = split.nominal[s, a] - level
        if not drop > 0:
            radius[a] = 0.0
            continue
        # The guesses are right for a Q that falls with the root of the radius.
        needed = budget / n * (drop / top) ** 2
        if radius[a] > 0:
            done = split.nominal[s, a] - split.value[s, a]
            needed = radius[a] * (drop / max(done, 2 * drop)) ** 2
            if split.slope[s, a] > 0:
                # The level's rounding is left to the flat rows, to which it matters least.
                rest = shares[a] * left if is_binding else 0.0
                needed = max(needed, (split.height[s, a] - level) / split.slope[s, a] + rest)
        radius[a] = max(needed, LEAST_SHARE * budget)
    fit(radius, budget)
