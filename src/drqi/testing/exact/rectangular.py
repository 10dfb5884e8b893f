"""Proved bounds on a Bellman step in which the actions of a state share its radius.

Let f(a, x) be the worst Q of action a at radius x. A split x of the radius bounds the value from
above. From below, let each action have a line c(a) - s(a) x under f(a, .), with pi(a) s(a) <= mu.
Then the policy pi earns at least sum pi(a) c(a) - mu radius.

The library's solver guesses the split and the policy. It is not trusted: both bounds are worked out
here in exact arithmetic, so a wrong guess can only widen them.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.lowering import problem_of
from drqi.core.mdp import MDP
from drqi.core.problem import Problem
from drqi.testing.exact import enclosure, rational
from drqi.testing.exact.case import Case, Line, Shareable
from drqi.testing.exact.rational import ZERO, Bounds

# Lines are drawn on both sides of the guessed radius, which may be at a kink, or a little off.
_AROUND = (1 - 1e-2, 1 - 1e-6, 1 + 1e-6, 1 + 1e-2)


def guessed_step(model: Case, rule: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """After one step from `model.v`: Q under nature's reply, the split, and the policy."""
    from drqi.fast.rectangular.operator import SharedOperator

    operator = SharedOperator(_problem(model), rule)
    return operator.q_table(operator.apply(model.v)), operator.radius, operator.policy


def guessed_values(model: Case, rule: Floats | None) -> Floats:
    """The fixed point, as nearly as rounding permits."""
    from drqi.fast.rectangular.solver import fixed_point

    return fixed_point(_problem(model), rule, 1e-300, None).values


def _problem(model: Case) -> Problem:
    shape = (*model.pairs, model.n_states)
    allowed = np.ones(model.pairs, np.bool_)
    allowed[-1] = not model.terminal
    # A reward is stated for every next state, so each is listed, with a mass of 0 if need be.
    support = model.p > 0 if model.nominal else np.ones(model.p.shape, np.bool_)
    p = model.p / model.p.sum(axis=1, keepdims=True)
    mdp = MDP(p.reshape(shape), model.pay, model.gamma, allowed=allowed)
    alone = problem_of(mdp, model.ball.built(model.radius, model.weights, support=support))
    return replace(alone, budgets=model.radius[:: model.pairs[1]].copy())


def within(budget: float, split: Floats) -> Floats:
    """The split, if its exact sum keeps to the budget; otherwise no part of it."""
    is_fair = (split >= 0).all() and rational.total(rational.rationals(split)) <= Fraction(budget)
    return split if is_fair else np.zeros(len(split))


def lines_under(row: Case) -> list[Line]:
    """Lines in the radius that are below the row's least mean, and near it at its own radius."""
    geometry = row.ball.geometry
    assert isinstance(geometry, Shareable)
    signed = np.where(row.reachable, row.v, np.inf)
    least = Fraction(signed.min())
    spread = Fraction(signed[row.reachable].max()) - least
    lines = [Line(least, ZERO)]
    for factor in _AROUND if spread else ():
        near = row.but(radius=factor * row.radius)
        guess = enclosure.guess(near)
        dual = spread * Fraction(guess.dual) if 0 < guess.dual < np.inf else ZERO
        height, slope = geometry.line(near, signed, guess, dual)
        # Rounded towards a lower line, to keep the fractions short.
        low = rational.outward(least + height, least + height)[0]
        lines.append(Line(Fraction(low), Fraction(rational.outward(slope, slope)[1])))
    return lines


def least_earned(lines: Sequence[Sequence[Line]], budget: Fraction) -> Fraction:
    """A bound below the sum, over any split, of functions that each lie above their lines."""

    def height(own: Sequence[Line], price: Fraction) -> Fraction:
        """The highest mixture of two lines that is no steeper than the price."""
        flat = [line for line in own if line.slope <= price]
        steep = [line for line in own if line.slope > price]
        mixed = [
            a.height + (b.height - a.height) * (price - a.slope) / (b.slope - a.slope)
            for a, b in product(flat, steep)
        ]
        return max([line.height for line in flat] + mixed)

    prices = {line.slope for own in lines for line in own}
    return max(rational.total(height(own, mu) for own in lines) - mu * budget for mu in prices)


def lower_bound(
    rows: Sequence[Case], paid: Sequence[Bounds], factor: Fraction, shares: Floats, budget: float
) -> Fraction:
    """The least that the shares earn. A row's Q is `paid` plus `factor` times its mean."""
    lines = [
        [Line(share * (low + factor * c), share * factor * s) for c, s in lines_under(row)]
        for row, (low, _), share in zip(rows, paid, rational.normalised(shares), strict=True)
        if share
    ]
    return least_earned(lines, Fraction(budget))
