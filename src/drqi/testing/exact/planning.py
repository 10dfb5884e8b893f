"""Proved bounds on a Bellman step, on the values over a horizon, and on a fixed point.

The operator T is monotone, and adding c to V adds gamma c to T V. So for any V, the fixed point
lies between V + min(T V - V) / (1 - gamma) and V + max(T V - V) / (1 - gamma). With a terminal
state, gamma times the greatest chance of going on takes the place of gamma.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact import enclosure, rational, rectangular
from drqi.testing.exact.case import Case
from drqi.testing.exact.enclosure import enclose
from drqi.testing.exact.rational import ZERO, Bounds

Rule = tuple[tuple[float, ...], ...]  # (S, A) probabilities
Policy = tuple[Rule, ...]  # One rule, or with a horizon one for each step.

_MOST_ROUNDS = 50
_TWO_ROUNDINGS = 2 * float(np.finfo(np.float64).eps)


def faced(model: Case) -> list[Case]:
    """Each pair's row with the values that nature weighs: v, or the reward plus gamma v."""
    if model.pay.ndim == 2:
        return model.rows()
    targets = (model.pay + model.gamma * model.v).reshape(model.p.shape)
    return [row.but(v=v) for row, v in zip(model.rows(), targets, strict=True)]


def rough_step(model: Case, inner: Callable[[Case], float] = enclosure.estimate) -> Floats:
    """Q(s, a) after one step from `model.v`, unverified."""
    if model.shared:
        return rectangular.guessed_step(model)[0]
    means = np.reshape([inner(row) for row in faced(model)], model.pairs)
    return model.pay + model.gamma * means if model.pay.ndim == 2 else means


def _payments(model: Case) -> tuple[list[Bounds], Fraction]:
    """A pair's Q is its payment, plus a factor times the mean of the values that it faces."""
    if model.pay.ndim == 2:
        return [(x, x) for x in rational.rationals(model.pay.ravel())], Fraction(model.gamma)
    # The targets were rounded, and a mean moves no further than they did.
    slip = Fraction(_TWO_ROUNDINGS * (np.abs(model.pay).max() + np.abs(model.v).max()))
    return [(-slip, slip)] * model.n_rows, Fraction(1)


def action_bounds(model: Case) -> list[list[Bounds]]:
    """Q(s, a) after one step from `model.v`, with each pair at its own radius."""
    paid, factor = _payments(model)
    ends = zip(paid, map(enclose, faced(model)), strict=True)
    flat = [(least + factor * low, most + factor * high) for (least, most), (low, high) in ends]
    n_actions = model.pairs[1]
    return [flat[start : start + n_actions] for start in range(0, len(flat), n_actions)]


def step_bounds(model: Case, rule: Rule | None = None) -> list[Bounds]:
    """V(s) after one step from `model.v`, under the best policy or under the rule."""
    alone = state_bounds(action_bounds(model), rule)
    if not model.shared:
        return alone
    _, splits, policy = rectangular.guessed_step(model, None if rule is None else np.array(rule))
    n_actions = model.pairs[1]
    budgets = model.radius[::n_actions].tolist()
    divided = model.but(radius=np.concatenate(list(map(rectangular.within, budgets, splits))))
    rows, (paid, factor), bounds = faced(divided), _payments(model), []
    for state, (_, high) in enumerate(state_bounds(action_bounds(divided), rule)):
        own, low = slice(state * n_actions, (state + 1) * n_actions), alone[state][0]
        shares = policy[state].clip(0) if rule is None else np.array(rule[state])
        if low < high and np.count_nonzero(shares) > 1:
            earned = rectangular.lower_bound(rows[own], paid[own], factor, shares, budgets[state])
            low = max(low, earned)
        bounds.append((low, high))
    return bounds


def state_bounds(q: list[list[Bounds]], rule: Rule | None = None) -> list[Bounds]:
    """V(s) under the best action, or under the rule."""
    ends = [tuple(zip(*actions, strict=True)) for actions in q]
    if rule is None:
        return [(max(lows), max(highs)) for lows, highs in ends]
    shares = [rational.normalised(np.array(weights)) for weights in rule]
    return [
        (rational.dot(share, lows), rational.dot(share, highs))
        for share, (lows, highs) in zip(shares, ends, strict=True)
    ]


def modulus(model: Case) -> Fraction:
    """The rate at which the operator contracts."""
    if not model.terminal:
        return Fraction(model.gamma)
    goes_on = np.arange(model.n_states) < model.n_states - 1
    rows = model.but(v=goes_on.astype(np.float64), maximise=True).rows()
    return Fraction(model.gamma) * max(enclose(row)[1] for row in rows)


def duration(model: Case) -> float:
    """The most that a reward of 1 at every step can add up to."""
    if model.horizon is None:
        return float(1 / (1 - modulus(model)))
    return sum(model.gamma**step for step in range(model.horizon))


@lru_cache(maxsize=2_000)
def value_bounds(model: Case, policy: Policy | None = None) -> list[Bounds]:
    """The optimal values, or a policy's. With a horizon, those of step 0."""
    rule = None if policy is None else policy[0]
    if model.horizon is not None:
        values, below, above = _second_values(model, policy)
        return [(low + below, high + above) for low, high in step_bounds(model.but(v=values), rule)]
    if model.shared:
        guess = rectangular.guessed_values(model, None if rule is None else np.array(rule))
    elif rule is None:
        guess = _optimum(model)
    else:
        guess = _evaluated(model, np.array(rule), np.zeros(model.n_states))
    below, above = _residuals(step_bounds(model.but(v=guess), rule), guess)
    if model.terminal:  # Its value does not move with the others, so only the signs carry over.
        below, above = min(below, ZERO), max(above, ZERO)
    steps = 1 / (1 - modulus(model))
    return [(value + steps * below, value + steps * above) for value in rational.rationals(guess)]


@lru_cache(maxsize=2_000)
def first_action_bounds(model: Case, policy: Policy | None = None) -> list[list[Bounds]]:
    """Q at step 0."""
    values, below, above = _second_values(model, policy)
    q = action_bounds(model.but(v=values))
    return [[(low + below, high + above) for low, high in actions] for actions in q]


def _second_values(model: Case, policy: Policy | None) -> tuple[Floats, Fraction, Fraction]:
    """V at step 1 by backward induction from 0, and bounds on gamma times its error."""
    assert model.horizon is not None
    gamma, values, below, above = Fraction(model.gamma), np.zeros(model.n_states), ZERO, ZERO
    for step in reversed(range(1, model.horizon)):
        bounds = step_bounds(model.but(v=values), None if policy is None else policy[step])
        values = np.array([float(low) for low, _ in bounds])
        least, most = _residuals(bounds, values)
        below, above = (gamma * Fraction(x) for x in rational.outward(below + least, above + most))
    return values, below, above


def _residuals(bounds: list[Bounds], values: Floats) -> Bounds:
    ends = list(zip(bounds, rational.rationals(values), strict=True))
    return min(low - x for (low, _), x in ends), max(high - x for (_, high), x in ends)


def _noise(model: Case) -> float:
    """The relative error of a guess, below which nothing is gained by going on."""
    return 1e-14 if model.ball.geometry.is_proved else 1e-9


def _evaluated(model: Case, weights: Floats, values: Floats) -> Floats:
    """Nature's policy iteration against a fixed policy."""
    n_states, n_actions = model.pairs
    weights = weights / weights.sum(axis=1, keepdims=True)
    paid = model.pay.reshape(model.n_rows, -1)
    for _ in range(_MOST_ROUNDS):
        chain, rewards = np.zeros((n_states, n_states)), np.zeros(n_states)
        rows = faced(model.but(v=values))
        for pair in np.flatnonzero(weights).tolist():
            moved = weights.flat[pair] * enclosure.guess(rows[pair]).distribution
            chain[pair // n_actions] += moved
            rewards[pair // n_actions] += (moved * paid[pair]).sum()
        if model.terminal:
            chain[:, -1] = 0
        last = values
        values = np.linalg.solve(np.eye(n_states) - model.gamma * chain, rewards).astype(np.float64)
        if last.any() and np.abs(values - last).max() <= 100 * _noise(model) * np.abs(values).max():
            break
    return values


def _optimum(model: Case) -> Floats:
    actions, values = np.zeros(model.n_states, dtype=np.int64), np.zeros(model.n_states)
    for round_number in range(_MOST_ROUNDS):
        q = rough_step(model.but(v=values))
        gains = q.max(axis=1) - q[np.arange(len(q)), actions]
        improves = gains > _noise(model) * np.abs(q).max()
        if round_number and not improves.any():
            break
        actions = np.where(improves, q.argmax(axis=1), actions)
        values = _evaluated(model, np.eye(model.pairs[1])[actions], values)
    return values
