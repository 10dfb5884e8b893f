"""Certificates for the expected total reward. episodic.md proves that each is sufficient.

U is an upper bound if every usable action has Q(s, a; U) < U(s), or else U(s) >= 0 and nature can
keep every target at most U(s). L is a lower bound for a policy if in every state Q(s; L) > L(s),
or else L(s) <= 0 and no possible target is below L(s).
"""

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.core.problem import Problem
from drqi.fast.compiling import ROUNDOFF
from drqi.fast.episodic.moves import Moves
from drqi.fast.episodic.support import can_cap, must_reach
from drqi.fast.operator import Operator


def above(problem: Problem, policy: Floats | None, upper: Floats) -> Bools:
    """The states where `upper` meets its condition. If all do, no policy earns more."""
    used = problem.allowed if policy is None else policy > 0
    tied = used & ~(_drift(problem, policy, upper) < 0)
    capped = can_cap(problem, upper, upper, tied.ravel()).reshape(tied.shape)
    return np.where(_needs_sign(used, tied), (upper >= 0) & (capped == tied).all(axis=1), True)


def below(problem: Problem, policy: Floats, lower: Floats) -> Bools:
    """The states where `lower` meets its condition. If all do, the policy earns no less."""
    used = policy > 0
    tied = used & ~(_drift(problem, policy, lower) > 0)
    held = must_reach(problem, lower, lower, tied.ravel()).reshape(tied.shape)
    return np.where(_needs_sign(used, tied), (lower <= 0) & (held == tied).all(axis=1), True)


def endless_gain(problem: Problem, policy: Floats, potential: Floats, moves: Moves) -> Bools:
    """States from which `policy` earns without limit, whatever nature does.

    They form a set that play cannot leave, and on which every step gains against `potential`.
    `moves`, nature's likely replies, only speeds up the search for that set.
    """
    used = policy > 0
    return _trap(problem, used, _drift(problem, policy, potential) > 0, moves, 1)


def endless_loss(
    problem: Problem, policy: Floats | None, potential: Floats, moves: Moves, error: float
) -> Bools:
    """States from which nature's `moves` make every policy, or the given one, lose without limit.

    `error` bounds the rounding in the worth of a move.
    """
    used = problem.allowed if policy is None else policy > 0
    q = moves.worth(potential).reshape(used.shape)
    return _trap(problem, used, _sure_sign(q, error, policy, potential) < 0, moves, -1)


def _drift(problem: Problem, policy: Floats | None, values: Floats) -> Floats:
    operator = Operator(problem)
    operator.apply(values, every=True)
    q = np.where(problem.allowed, operator.q_table(), 0)
    return _sure_sign(q, operator.row_error, policy, values)


def _sure_sign(q: Floats, error: float, policy: Floats | None, values: Floats) -> Floats:
    """The sign of Q - V, or of its mean under `policy`; 0 where rounding leaves it open."""
    if policy is not None:
        error += mixing_error(policy, float(np.abs(q[policy > 0]).max(initial=0)))
        q = (policy * q).sum(axis=1, keepdims=True)
    change = q - values[:, None]
    return np.where(np.abs(change) > 1.01 * error, np.sign(change), 0)


def mixing_error(policy: Floats, size: float) -> float:
    """The rounding in a policy's mean of numbers up to `size`, and in the sum of its weights."""
    return 2 * ROUNDOFF * size * int(np.count_nonzero(policy, axis=1).max())


def _needs_sign(used: Bools, tied: Bools) -> Bools:
    """Where play may stay for ever, or has ended, the bound must admit a total of 0."""
    return np.asarray(tied.any(axis=1) | ~used.any(axis=1))


def _trap(problem: Problem, used: Bools, drifting: Bools, moves: Moves, sign: int) -> Bools:
    """The largest set of states whose used actions all drift and all stay inside the set."""
    leaks = (used & (~drifting | moves.ends.reshape(used.shape))).any(axis=1) | ~used.any(axis=1)
    # With a value of `sign` inside and 0 elsewhere, a target equal to `sign` means staying.
    stays = must_reach if sign > 0 else can_cap
    taken, unpaid = moves.take(used.ravel()), problem.unpaid()
    while True:  # Each round drops a state, or is the last.
        inside = ~taken.reaching(np.asarray(leaks))
        if not inside.any():
            return inside
        marks, rows = sign * inside.astype(np.float64), used & inside[:, None]
        staying = stays(unpaid, marks, marks, rows.ravel()).reshape(rows.shape)
        escapes = (rows & ~staying).any(axis=1)
        if not escapes.any():
            return inside
        leaks = ~inside | escapes
