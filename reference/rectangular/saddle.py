"""The game in each state: minimise max over a of P(a).y(a), subject to sum D(P(a), q(a)) <= budget.

The multipliers of the maximum are the best policy; a given policy's mean takes the maximum's place.
Nothing that the solver reports is trusted. Its P, made feasible, bounds the value from above. Its
policy and its price of the budget bound the value from below, by weak duality. A state whose bounds
stay apart goes to `tangents`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cvxpy as cp
import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.errors import SolverError
from drqi.reference import nature
from drqi.reference.balls import SOLVERS, programme
from drqi.reference.rectangular import tangents
from drqi.reference.rows import EPS, OutcomeRows

# As shares of the range of a state's targets: a wider gap is tried again, or is a failure.
_NARROW, _USELESS = 1e-9, 1e-5
_STACKED_VARIABLES = 2_000
_LEAST_PRICE = 1e-30
# Where the solver stalls depends on the length of its steps.
_CONIC_TRIES = [programme.CLARABEL | {"max_step_fraction": step} for step in (0.99, 0.8, 0.5)]


@dataclass(frozen=True, eq=False)
class Saddle:
    """Per state, `policy` earns at least `lower`, and `probabilities` allow at most `upper`.

    `policy` has a number for each row, and `probabilities` one for each outcome.
    """

    lower: Floats
    upper: Floats
    policy: Floats
    probabilities: Floats


def solve(rows: OutcomeRows, y: Floats, budgets: Floats, policy: Floats | None) -> Saddle:
    """Each state has the same number of rows, of which those that cannot be played are empty."""
    n_states = len(budgets)
    states = np.arange(n_states).repeat(len(rows.sizes) // n_states)
    owners = states[rows.owners]
    low, high = np.full(n_states, np.inf), np.full(n_states, -np.inf)
    np.minimum.at(low, owners, y)
    np.maximum.at(high, owners, y)
    low, span = np.where(low <= high, low, 0), np.maximum(high - low, 0)
    unit = (y - low[owners]) / np.where(span > 0, span, 1)[owners]
    best = _unshared(rows, unit, budgets, policy)
    groups = np.bincount(owners, minlength=n_states).cumsum() // _STACKED_VARIABLES
    tries = _CONIC_TRIES if SOLVERS[rows.ball].is_conic else [programme.HIGHS]
    is_open = best.upper - best.lower > 1e-13
    for stacks, settings in [(groups, tries[0]), *((np.arange(n_states), s) for s in tries)]:
        for stack in np.unique(stacks[is_open]):
            _improve(
                best,
                rows,
                unit,
                budgets,
                policy,
                is_open & (stacks == stack),
                partial(_programme, settings),
            )
        is_open = best.upper - best.lower > _NARROW
    for state in np.flatnonzero(best.upper - best.lower > 10 * _NARROW):
        _improve(best, rows, unit, budgets, policy, np.arange(n_states) == state, _by_tangents)
    if not (gap := float((best.upper - best.lower).max())) <= _USELESS:
        raise SolverError(
            f"the reference could not solve a state of an s-rectangular {rows.ball.name} set: its "
            f"duality gap is {gap:.1e} of the range of the values"
        )
    margin = rows.rounding + 4 * EPS * len(rows.sizes) / n_states
    lower, upper = low + span * (best.lower - margin), low + span * (best.upper + margin)
    return Saddle(lower, upper, best.policy, best.probabilities)


def _unshared(rows: OutcomeRows, y: Floats, budgets: Floats, policy: Floats | None) -> Saddle:
    """Bounds that need no division of the budget. They meet where it is 0 or infinite."""
    shape = (len(budgets), len(rows.sizes) // len(budgets))
    is_free = rows.spread(np.isinf(budgets).repeat(shape[1])) > 0
    probabilities, (free, _) = (
        rows.centre.copy(),
        rows.take(np.isinf(rows.radius) & (rows.sizes > 0)),
    )
    probabilities[is_free] = nature.worst(free, y[is_free]).probabilities
    q = rows.total(probabilities * y).reshape(shape)
    least = np.where(budgets[:, None] == 0, q, rows.least(y).reshape(shape))
    if policy is not None:
        shares = policy.reshape(shape)
        return Saddle((shares * least).sum(1), (shares * q).sum(1), policy.copy(), probabilities)
    playable = (rows.sizes > 0).reshape(shape)
    safest = np.where(playable, least, -1).argmax(axis=1)
    shares = (np.arange(shape[1]) == safest[:, None]) * playable.astype(np.float64)
    return Saddle(least.max(axis=1), q.max(axis=1), shares.ravel(), probabilities)


def _improve(
    best: Saddle,
    rows: OutcomeRows,
    y: Floats,
    budgets: Floats,
    policy: Floats | None,
    wanted: Bools,
    method: Callable[[OutcomeRows, Floats, Ints, Floats, Floats | None], Saddle],
) -> None:
    """Solve the `wanted` states, and write into `best` each bound that is better."""
    n_actions = len(rows.sizes) // len(budgets)
    taken = wanted.repeat(n_actions) & (rows.sizes > 0)
    part, outcomes = rows.take(taken)
    states = np.unique(np.flatnonzero(taken) // n_actions, return_inverse=True)[1]
    shares = None if policy is None else policy[taken]
    with np.errstate(all="ignore"):
        found = method(part, y[outcomes], states, budgets[wanted], shares)
    higher, lower = found.lower > best.lower[wanted], found.upper < best.upper[wanted]
    best.lower[wanted] = np.fmax(best.lower[wanted], found.lower)
    best.upper[wanted] = np.fmin(best.upper[wanted], found.upper)
    best.policy[taken] = np.where(higher[states], found.policy, best.policy[taken])
    is_new = lower[states][part.owners]
    best.probabilities[outcomes] = np.where(
        is_new, found.probabilities, best.probabilities[outcomes]
    )


def _by_tangents(
    rows: OutcomeRows, y: Floats, states: Ints, budgets: Floats, policy: Floats | None
) -> Saddle:
    lower, upper, *choices = tangents.solve(rows, y, budgets.item(), policy, 2 * _NARROW)
    return Saddle(np.array([lower]), np.array([upper]), *choices)


def _programme(
    settings: dict[str, object],
    rows: OutcomeRows,
    y: Floats,
    states: Ints,
    budgets: Floats,
    policy: Floats | None,
) -> Saddle:
    """The programmes of several states, stacked. The result is NaN where the solver gave none."""
    divergence = SOLVERS[rows.ball].divergence
    assert divergence is not None
    by_row, by_state = (
        programme.sums(rows.owners, len(states)),
        programme.sums(states, len(budgets)),
    )
    # The divergence has a copy of P to itself, so that the multipliers of the copy are its slopes.
    p, copy = cp.Variable(len(y), nonneg=True), cp.Variable(len(y))
    q, level = by_row @ cp.multiply(y, p), cp.Variable(len(budgets))
    same, within = p == copy, by_state @ divergence.expression(rows, copy) <= budgets
    below, constraints = q <= level[states], [by_row @ p == 1, same, within]
    if policy is None:
        programme.minimise(cp.sum(level), [*constraints, below], settings)
        shares = np.maximum(programme.multiplier(below), 0)
        shares /= (by_state @ shares)[states]
    else:
        programme.minimise(policy @ q, constraints, settings)
        shares = policy

    found = programme.distribution(rows, p)
    spent = np.bincount(states, divergence.distance(rows, found))
    at_most = spent + 2 * rows.rounding * np.bincount(states) * (1 + spent)
    kept = rows.spread(np.minimum(budgets / at_most, 1)[states])
    feasible = kept * found + (1 - kept) * rows.centre
    reached = rows.total(feasible * y)
    upper = np.bincount(states, shares * reached).astype(np.float64)
    if policy is None:
        upper = np.maximum.reduceat(reached, np.flatnonzero(np.diff(states, prepend=-1)))

    price = np.maximum(programme.multiplier(within), _LEAST_PRICE)
    gains, slopes = rows.spread(shares) * y, programme.multiplier(same)
    lower = by_state @ divergence.priced(rows, price[states], gains, slopes)
    return Saddle(lower - price * budgets * (1 + 4 * EPS), upper, shares, feasible)
