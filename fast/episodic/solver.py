"""The values of a model, each between two proved bounds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from drqi.core import accuracy
from drqi.core.arrays import Floats
from drqi.core.balls import Nominal
from drqi.core.errors import SolverError
from drqi.core.problem import FixedPoint, Problem
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.episodic import infinite, search
from drqi.fast.episodic.game import Game
from drqi.fast.episodic.search import Enclosure
from drqi.fast.menus import solver
from drqi.fast.menus.menu import Discount, Moves
from drqi.fast.menus.solver import Unsolved
from drqi.fast.menus.steps import BOTH, FINEST, Plan

# Without a `tol`, a gap above this share of the values is a failed search, not rounding.
_WIDEST_GAP, _WIDEST_UNPROVED_GAP = 1e-6, 1e-4
# The share of `rtol` that each step is first allowed to give away.
_SLACK = 1e-6


def fixed_point(
    problem: Problem, policy: Floats | None, tol: float | None, rtol: float | None
) -> FixedPoint:
    """Both `values` and the worst-case total of `actions` are within `errors` of the truth.

    The result may miss the accuracy asked for, if rounding does not permit it.
    """
    if not problem.is_model:
        raise SolverError("with gamma = 1 only the values of a model have a proved fixed point")
    terminal = np.zeros(problem.n_states)
    if problem.terminal_values is not None:
        terminal = np.where(problem.acting, 0, problem.terminal_values)
    point = None
    if problem.sets.ball is Nominal:
        # Most models need far less care than the finest, and the error shows if this one does.
        for slack in (FINEST,) if rtol is None else (min(rtol, 1e-6) * _SLACK, FINEST):
            point = _without_nature(problem, policy, terminal, max(slack, FINEST))
            if point is not None and point.meets(tol, rtol):
                return point
    point = point or _against_nature(problem, policy, terminal, tol, rtol)
    if tol is None and rtol is None:
        widest = _WIDEST_UNPROVED_GAP if problem.sets.constraints else _WIDEST_GAP
        if point.error_bound > max(widest * accuracy.largest(point.values), _floor(problem)):
            raise SolverError(
                f"with gamma = 1 only an error of {point.error_bound:.2g} can be proved: pass a "
                "horizon, a discount or, if that error will do, a tol that allows it"
            )
    return point


def _floor(problem: Problem) -> float:
    """An error that is acceptable even if rewards cancel, so that all values are near 0."""
    rewards = problem.sets.table.rewards
    largest = accuracy.largest(problem.pair_rewards)
    return 1e-8 * min(1.0, largest + (0 if rewards is None else accuracy.largest(rewards))) + 1e-150


def _without_nature(
    problem: Problem, policy: Floats | None, terminal: Floats, slack: float
) -> FixedPoint | None:
    """None if some value is not finite, or is out of reach: the general search then says why."""
    moves = Moves.of(problem.sets.table, problem.pair_rewards, problem.allowed, policy)
    discount = Discount(problem.gamma, 1 - problem.gamma)
    with suppress(Unsolved):
        found = solver.solve(
            moves, terminal, Plan(BOTH, slack=slack), discount=discount, endless=problem.endless
        )
        if problem.endless or np.isfinite(found.upper[:, 0]).all():
            actions = np.append(moves.rows, 0)[found.choice]
            actions -= np.arange(0, problem.allowed.size, problem.n_actions)
            enclosure = Enclosure(found.lower, found.upper, actions)
            return _point(problem, policy, enclosure, 1, len(moves.rows))
    return None


def _against_nature(
    problem: Problem, policy: Floats | None, terminal: Floats, tol: float | None, rtol: float | None
) -> FixedPoint:
    """The first enclosure that is accurate enough, or else the narrowest."""
    game, played, known = Game(problem), policy, None
    if problem.endless:
        known = infinite.settled(game, policy, terminal)
        game = Game(replace(problem, allowed=known.allowed), np.append(known.is_lost, True))
        played = None if policy is None else policy * known.allowed
        terminal = np.where(known.is_lost, 0, terminal)
    points, obstacles = [], []
    for found in search.enclosures(game, played, terminal):
        if isinstance(found, Unsolved):
            obstacles.append(found)
            continue
        if known is not None:
            found.lower[known.is_lost, 0] = found.upper[known.is_lost, 0] = problem.endless
            np.copyto(found.actions, known.actions, where=known.is_lost | known.is_free)
        point = _point(problem, policy, found, game.operator.sweeps, game.operator.rows_evaluated)
        if point.meets(tol, rtol):
            return point
        points.append(point)
    if not points:
        raise SolverError(
            f"no bound on the total reward can be proved: {obstacles[0]}; pass a discount or a "
            "horizon"
        )
    return min(points, key=lambda point: point.error_bound)


def _point(
    problem: Problem, policy: Floats | None, found: Enclosure, sweeps: int, rows: int
) -> FixedPoint:
    low, high = found.lower[:, 0], found.upper[:, 0]
    values = 0.5 * (low + high)
    with np.errstate(invalid="ignore"):
        # The second floats of the bounds are within a rounding of the first.
        errors = (high - low) * (1 + 8 * ROUNDOFF) + 4 * ROUNDOFF * np.abs(values)
    values[np.abs(values) <= 0.5 * errors] = 0
    errors[np.isinf(values) | ~problem.acting] = 0
    actions = np.where(problem.acting, found.actions if policy is None else policy.argmax(1), -1)
    return FixedPoint(values, actions, float(errors.max()), sweeps, rows, errors)


def errors_by_step(stages: Sequence[Problem], policy: Floats | None, values: Floats) -> Floats:
    """A bound on the error of each of `values`, whose last step is exact, that shrinks with it."""
    errors, bounds = np.zeros((len(stages), values.shape[1])), {1: values[-1], -1: values[-1]}
    for step in reversed(range(len(stages))):
        if step == len(stages) - 1 or stages[step] is not stages[step + 1]:
            game = Game(stages[step])
        for side, later in bounds.items():
            q = game.bound_on_q(later, side)
            if policy is None:
                bound = np.where(game.problem.allowed, q, -np.inf).max(axis=1)
            else:
                bound = (policy[step] * q).sum(axis=1)
            bounds[side] = np.where(game.problem.acting, bound, values[step])
        errors[step] = np.maximum(bounds[1] - values[step], values[step] - bounds[-1])
    return errors * (1 + 4 * ROUNDOFF)
