"""The ridge estimate of a linear MDP, and radii that hold its error. linear.md has the proofs.

With G = lambda I + sum phi phi', the estimate of a quantity y_i from logged values y is
G^-1 sum phi y. Its error is a bias of at most b_i max |y|, with b_i = lambda |G^-1 e_i|_1, plus
noise. Each function's bounds hold for all d coordinates at once, with probability 1 - `level`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from drqi.core.arrays import Floats, Ints

_BLOCK = 8192


class FeatureRows(NamedTuple):
    """Logged transitions: (n, d) features, the column of each next state, and how often."""

    features: Floats
    columns: Ints
    rewards: Floats
    counts: Ints


@dataclass(frozen=True, eq=False)
class Ridge:
    """centres: the estimates of the measures, (d, columns); signed, and not normalised.

    masses: the L1 norm of each centre. theta: the estimate of the reward weights.
    """

    gram: Floats
    inverse: Floats
    centres: Floats
    masses: Floats
    theta: Floats
    transitions: int
    regulariser: float

    @property
    def dimension(self) -> int:
        return len(self.gram)

    @property
    def bias(self) -> Floats:
        return np.asarray(self.regulariser * np.abs(self.inverse).sum(axis=1))


def ridge(batches: Iterable[FeatureRows], n_columns: int, regulariser: float = 1.0) -> Ridge:
    """The estimate from one or more batches, of which only one is held at a time."""
    stream = iter(batches)
    first = next(stream)
    dimension = first.features.shape[1]
    moment, paid = np.zeros((dimension, dimension)), np.zeros(dimension)
    centres, transitions = np.zeros((n_columns, dimension)), 0
    for rows in chain([first], stream):
        weighted = rows.features * rows.counts[:, None]
        moment += weighted.T @ rows.features
        paid += rows.rewards @ weighted
        transitions += int(rows.counts.sum())
        reached, group = np.unique(rows.columns, return_inverse=True)
        entries = (np.ones(len(group)), (group, np.arange(len(group))))
        adder = sparse.csr_array(entries, (len(reached), len(group)))
        centres[reached] += np.asarray(adder @ weighted)
    # By eigenvalues, so that rounding cannot make G singular when features are collinear.
    sizes, axes = np.linalg.eigh(moment)
    inverse = (axes / (regulariser + np.maximum(sizes, 0))) @ axes.T
    masses = np.zeros(dimension)
    for begin in range(0, n_columns, _BLOCK):
        block = centres[begin : begin + _BLOCK]
        block[:] = block @ inverse
        masses += np.abs(block).sum(axis=0)
    gram = moment + regulariser * np.eye(dimension)
    return Ridge(gram, inverse, centres.T, masses, inverse @ paid, transitions, regulariser)


def l1_radii(estimate: Ridge, level: float, *, independent: bool) -> Floats:
    """Form A: bounds on |centre_i - nu_i|_1, by a union over the 2^k sign patterns of k columns."""
    ln_events = estimate.centres.shape[1] * np.log(2) - np.log(level)
    return estimate.bias + 2 * _noise(estimate, ln_events, independent)


def least_l1_radii(estimate: Ridge) -> Floats:
    """The L1 distance from each centre to the nearest distribution."""
    positive = (estimate.masses + estimate.centres.sum(axis=1)) / 2
    return np.asarray(estimate.masses - positive + np.abs(1 - positive))


def value_radii(estimate: Ridge, level: float, *, independent: bool) -> Floats:
    """Form B: bounds on |(centre_i - nu_i) . V| for all V = max_a phi . w at once.

    They are for w in a fixed box of side 1 that holds 0, and scale with that side. The union runs
    over a grid of N^d points. Unless rows are independent, N and so the grid may depend on the
    outcomes, which a union over N pays for.
    """
    n = max(estimate.transitions, 1)
    ln_events = estimate.dimension * np.log(n) - np.log(level)
    ln_events += np.log(2) if independent else np.log(n * (n + 1.0))
    off_grid = (1 + estimate.masses) / (2 * n)
    return estimate.bias + _noise(estimate, ln_events, independent) + off_grid


def theta_lower_bound(
    estimate: Ridge, level: float, low: float, high: float, *, independent: bool, scale: float = 1
) -> Floats:
    """Lower bounds on the reward weights, if these and all rewards lie in [low, high]."""
    shrinkage = estimate.regulariser * estimate.inverse.sum(axis=1)
    # Adding this makes the ridge shrink towards `low`, so that the bias scales with high - low.
    centre = estimate.theta + low * shrinkage
    radii = estimate.bias + _noise(estimate, -np.log(level), independent)
    return np.asarray(np.clip(centre - scale * (high - low) * radii, low, high))


def start_radius(episodes: int, dimension: int, level: float) -> float:
    """How far the mean of V over first states may exceed its expectation; see `value_radii`."""
    ln_events = dimension * np.log(episodes) + np.log(episodes * (episodes + 1.0) / level)
    return float(np.sqrt(ln_events / (2 * episodes)) + 1 / episodes)


def _noise(estimate: Ridge, ln_events: float, independent: bool) -> Floats:
    """For logged values within a range of 1: one-sided, failing with probability exp(-ln_events).

    Independent rows: Hoeffding's inequality for each coordinate. Otherwise the self-normalised
    bound of Abbasi-Yadkori, Pal and Szepesvari, which covers all coordinates, signs and N at once.
    """
    inverse, regulariser = estimate.inverse, estimate.regulariser
    if independent:
        squares = np.maximum(np.diag(inverse) - regulariser * (inverse**2).sum(axis=1), 0)
        return np.asarray(np.sqrt(squares * (ln_events + np.log(estimate.dimension)) / 2))
    ln_volume = -np.linalg.slogdet(regulariser * inverse)[1]
    return np.asarray(np.sqrt(np.diag(inverse) * (2 * ln_events + ln_volume)) / 2)
