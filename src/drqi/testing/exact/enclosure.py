"""Proved bounds on min P.v over a ball, and proofs that a distribution lies outside one.

A member of the ball bounds the minimum above, and a dual point below. The ball's geometry guesses
both in floating point, and verifies them exactly.
"""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact.case import Candidate, Case
from drqi.testing.exact.rational import ZERO, Bounds


def guess(row: Case) -> Candidate:
    """The optimum in floating point, with the reachable values mapped to span [0, 1]."""
    reach, q = row.reachable, row.p[0] / row.p[0].sum()
    signed = row.sign * row.v
    least, most = signed[reach].min(), signed[reach].max()
    if least == most:
        return Candidate(q, 0.0)
    with np.errstate(all="ignore"):
        w = np.where(reach, (signed - least) / (most - least), 2.0)
        return row.ball.geometry.guess(row, q, w)


def estimate(row: Case) -> float:
    """The row's optimal value, unverified."""
    base = row.v[row.reachable].min()
    return float(base + guess(row).distribution @ (row.v - base))


@lru_cache(maxsize=20_000)
def enclose(row: Case) -> Bounds:
    """Bounds on the optimal value of a case with one row."""
    return verify(row, guess(row))


def verify(row: Case, guess: Candidate) -> Bounds:
    """The bounds that `guess` proves. They hold however wrong it is."""
    signed = np.where(row.reachable, row.sign * row.v, np.inf)
    least = Fraction(signed.min())
    spread = Fraction(signed[row.reachable].max()) - least
    dual = spread * Fraction(guess.dual) if 0 < guess.dual < np.inf else ZERO
    low, high = row.ball.geometry.bounds(row, signed, guess, dual) if spread else (ZERO, ZERO)
    low, high = least + max(low, ZERO), least + high
    return (-high, -low) if row.maximise else (low, high)


def is_outside(row: Case, other: Floats, slack: float) -> bool:
    """Is it proved that each member of the ball differs from `other` by over `slack` somewhere?"""
    if (other[~row.reachable] > slack).any():
        return True
    return row.ball.geometry.excludes(row, other, slack)
