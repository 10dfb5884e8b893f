"""Certificates for a lower and an upper bound. docs/theory/episodic.md proves each sufficient.

U is an upper bound if every usable action has Q(s, a; U) < U(s), or else nature can keep every
target at most U(s), and never ending is worth no more than U(s). A lower bound for a policy is the
mirror image. `side` is 1 for an upper bound, and -1 for a lower one.
"""

import numpy as np

from drqi.core.arrays import Bools, Floats
from drqi.fast.episodic.game import Game, Look


def holds(game: Game, look: Look, values: Floats, policy: Floats | None, side: int) -> Bools:
    """The states at which `values`, which `look` saw, meet the condition for a bound."""
    problem, used = game.problem, used_rows(game, policy)
    may_stay = (side * values[:, :1] >= side * problem.endless) | (problem.gamma < 1)
    is_level = game.is_level(look, side).reshape(used.shape) & may_stay
    return np.asarray((drifts(look, policy, -side, used.shape) | is_level | ~used).all(axis=1))


def used_rows(game: Game, policy: Floats | None) -> Bools:
    return game.problem.allowed if policy is None else policy > 0


def drifts(look: Look, policy: Floats | None, side: int, shape: tuple[int, ...]) -> Bools:
    """Where Q - V, or its mean under the policy, surely has the sign of `side`."""
    least = (side * look.gain - 1.01 * look.error).reshape(shape)
    return np.asarray((least if policy is None else (policy * least).sum(axis=1)[:, None]) > 0)
