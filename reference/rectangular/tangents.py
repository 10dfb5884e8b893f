"""One state that the conic solver cannot do, from the worst case f(a, x) of each action alone.

mpmath gives f at any radius x. It is convex in x, so three close points give a line below it. A
linear programme over the lines proposes a split of the budget, at which the next lines are drawn.
Its multipliers mix the lines, and any mixture proves a lower bound.
"""

from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Floats
from drqi.reference import nature
from drqi.reference.balls import programme
from drqi.reference.rows import EPS, OutcomeRows

_SPACING = 2.0**-16
_MOST_ROUNDS = 60
# The error of one value, for targets in [0, 1].
_ERROR = 2 * EPS


class Bounds(NamedTuple):
    """`policy` earns at least `lower`, and `probabilities` allow at most `upper`."""

    lower: float
    upper: float
    policy: Floats
    probabilities: Floats


def solve(rows: OutcomeRows, y: Floats, budget: float, policy: Floats | None, gap: float) -> Bounds:
    """The rows are the state's playable actions. A split is written in shares of the budget."""
    n_actions = len(rows.sizes)

    def worst(split: Floats) -> nature.Reply:
        return nature.worst(replace(rows, radius=budget * split), y, accuracy=0)

    heights, slopes = [worst(np.full(n_actions, np.inf)).value - _ERROR], [np.zeros(n_actions)]
    split = least = np.full(n_actions, 1 / n_actions)
    best = Bounds(-np.inf, np.inf, split, rows.centre)
    for _ in range(_MOST_ROUNDS):
        split = split / (split.sum() * (1 + 2 * (n_actions + 2) * EPS))
        before, reply, after = (worst(split * (1 + side * _SPACING)) for side in (-1, 0, 1))
        upper = float(reply.value.max() if policy is None else policy @ reply.value)
        if upper < best.upper:
            best = best._replace(upper=upper, probabilities=reply.probabilities)
        # The chord to the left is too steep only on the left, and by no more than f bends there.
        fall = np.maximum(before.value - reply.value, 0) + 4 * _ERROR
        bend = np.abs(before.value + after.value - 2 * reply.value)
        slopes.append(fall / (_SPACING * split))
        heights.append(reply.value + (fall - 8 * _ERROR) / _SPACING - bend - 16 * _ERROR)
        lower, shares, wanted = _along_lines(np.array(heights), np.array(slopes), policy)
        if lower > best.lower:
            best = best._replace(lower=lower, policy=shares)
        if best.upper - best.lower <= gap or np.isnan(wanted).any():
            break
        # At 0 the slope may be infinite, so that is approached in steps.
        split = np.maximum(wanted, least / 100)
        least = np.minimum(least, split)
    return best


def _along_lines(
    heights: Floats, slopes: Floats, policy: Floats | None
) -> tuple[float, Floats, Floats]:
    """What a policy earns at least, that policy, and the best split. A row of lines is a round."""
    n_rounds, n_actions = heights.shape
    split, q = cp.Variable(n_actions, nonneg=True), cp.Variable(n_actions)
    owners = np.tile(np.arange(n_actions), n_rounds)
    above = heights.ravel() - cp.multiply(slopes.ravel(), split[owners]) <= q[owners]
    goal = cp.max(q) if policy is None else policy @ q
    programme.minimise(goal, [above, cp.sum(split) <= 1], programme.HIGHS)

    mixture = np.maximum(programme.multiplier(above), 0).reshape(heights.shape)
    mixture[0] += np.finfo(np.float64).tiny  # An action without a multiplier rests on its floor.
    shares = mixture.sum(axis=0) / mixture.sum() if policy is None else policy
    mixture *= shares / mixture.sum(axis=0)
    earned, price = (mixture * heights).sum(), (mixture * slopes).sum(axis=0).max()
    rounding = 4 * (heights.size + 2) * EPS * ((mixture * np.abs(heights)).sum() + price)
    return float(earned - price - rounding), shares, programme.optimum(split)
