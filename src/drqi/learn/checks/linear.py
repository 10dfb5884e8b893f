"""The null of a linear model: a score's mean is the row's features times unknown weights.

A table is the case of one-hot features. Here the debt is a vector, the sum of the stakes times the
features, and it is charged at the worst weights in a confidence ellipsoid.
"""

from collections.abc import Iterator

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.rows import Rows
from drqi.learn.checks.contest import Round, Scores, Suspect

MOST_ENTRIES = 2**23
_PLAUSIBLE = 1e-4
_DIRECTIONS = 6
_BINS = 12


class Linear:
    """The rows are few enough to hold their features, (n, d)."""

    repays = False
    n_groups = 1

    def __init__(self, rows: Rows, features: Floats, scores: Scores) -> None:
        self.size, self.scores = len(rows), scores
        self._rows, self._features, self._observed = rows, features, scores(rows)
        gram = features.T @ features + np.eye(features.shape[1])
        self._inverse = np.linalg.inv(gram)
        self._weights = self._inverse @ (features.T @ self._observed)
        # The self-normalised bound of Abbasi-Yadkori, Pal and Szepesvari, and the ridge's bias.
        noise = np.sqrt(2 * np.log(1 / _PLAUSIBLE) + np.linalg.slogdet(gram)[1]) / 2
        self._radius = noise + np.maximum(np.linalg.norm(self._weights, axis=0), np.sqrt(len(gram)))

    def rounds(self) -> Iterator[Round]:
        means = np.clip(self._features @ self._weights, 0, 1)
        residuals = self._observed - means
        variances = np.tile((residuals**2).mean(axis=0), (self.size, 1))
        signs = (np.sign(residuals).astype(np.int64) % 3) @ 3 ** np.arange(residuals.shape[1])
        groups, plenty = np.zeros(self.size, dtype=np.int64), np.full(self.size, float(self.size))
        yield Round(self._rows, 0, groups, self._observed, means, variances, plenty, plenty, signs)

    def charge(self, stakes: Floats) -> Floats:
        debts = self._features.T @ stakes
        lengths = np.sqrt(np.maximum((debts * (self._inverse @ debts)).sum(axis=0), 0))
        return np.asarray((debts * self._weights).sum(axis=0) + self._radius * lengths)

    def suspects(self) -> list[Suspect]:
        """Ways to pool pairs that are alike, within which residuals must cancel."""
        states, actions = self._rows["state"].astype(np.int64), self._rows["action"]
        centred = self._features - self._features.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :_DIRECTIONS]
        projections = self._features @ np.hstack((axes, self._weights))
        by_action = actions.max() + 1
        pools = [states * by_action + actions, _binned(states) * by_action + actions]
        pools += [_binned(projection) for projection in projections.T]
        return [_fixed(levels) for levels in pools]


def _fixed(levels: Ints) -> Suspect:
    return Suspect("linearity", "", lambda _: levels, n_levels=int(levels.max()) + 1)


def _binned(values: Floats | Ints) -> Ints:
    return np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)
