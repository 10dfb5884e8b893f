"""Lemmas 7, 8 and 10 and Proposition 5: how fast ridge regression learns a linear MDP.

The models have one action, so the class of values is {F w : |w| <= H} for the feature matrix F,
and a supremum over it is a norm that can be computed exactly. H cancels, except in the logarithm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from drqi.core.arrays import Floats
from drqi.proofs_checks import claim
from drqi.proofs_checks.claim import Judgement
from drqi.proofs_checks.judging import open_constant
from drqi.proofs_checks.linear_quantities import largest_quotient, root_moment

_DELTA, _HORIZON, _STATES = 0.05, 10, 40


@dataclass(frozen=True, eq=False)
class _Regression:
    """One log. `inverse` is that of Lambda_N, and `error` is (true - estimated measures) F."""

    samples: int
    features: Floats
    shares: Floats
    inverse: Floats
    noise: Floats
    error: Floats

    @property
    def dimension(self) -> int:
        return int(self.features.shape[1])

    @property
    def leverages(self) -> Floats:
        return np.asarray((self.features @ self.inverse * self.features).sum(axis=1))

    @property
    def ranks(self) -> float:
        return self.dimension * (self.dimension + math.log(1 / _DELTA))

    def radius(self, inside: float) -> float:
        return math.log(inside * self.samples / _DELTA) * math.sqrt(self.dimension / self.samples)


@cache
def _regression(samples: int, dimension: int, seed: int) -> _Regression:
    rng = np.random.default_rng([samples, dimension, seed])
    features = rng.dirichlet(np.full(dimension, 0.2), _STATES)
    measures = rng.dirichlet(np.full(_STATES, 0.2), dimension)
    shares, rows = rng.dirichlet(np.ones(_STATES)), features @ measures
    visits = rng.multinomial(samples, shares)
    counts = rng.multinomial(visits, rows)
    gram = np.eye(dimension) + features.T * visits @ features
    inverse = np.asarray(np.linalg.inv(gram / samples), dtype=np.float64)
    noise = features.T @ (visits[:, None] * rows - counts) @ features
    error = (measures - inverse @ features.T @ counts / samples) @ features
    return _Regression(samples, features, shares, inverse, noise, error)


def _uniform_noise(log: _Regression) -> float:
    summed = math.sqrt(np.linalg.norm(log.noise.T @ log.inverse @ log.noise, 2))
    by_pair = np.linalg.norm(log.features @ log.error, axis=1) / np.sqrt(log.leverages)
    return max(summed / (log.samples * log.radius(_HORIZON)), float(by_pair.max()) / log.radius(1))


def _mean_leverage(log: _Regression) -> float:
    return math.sqrt(log.shares @ log.leverages / log.ranks)


def _coordinate_widths(log: _Regression) -> float:
    """The policy visits the states evenly."""
    widths = log.features.mean(axis=0) @ np.sqrt(np.diag(log.inverse))
    target = np.diag(np.sqrt(log.dimension * (log.features**2).mean(axis=0)))
    condition = largest_quotient(target, root_moment(log.shares, log.features))
    return float(widths / math.sqrt(condition * log.ranks))


def _measure_errors(log: _Regression) -> float:
    errors = np.linalg.norm(log.error, axis=1) / np.sqrt(np.diag(log.inverse))
    return float(errors.max() / log.radius(log.dimension * _HORIZON))


def check_constant(
    quick: bool, *, needed: Callable[[_Regression], float], extra_power: float = 0
) -> Judgement:
    """`extra_power` makes the bound fall faster in N than is stated."""

    def least(samples: int, dimension: int) -> float:
        logs = [_regression(samples, dimension, seed) for seed in range(20 if quick else 400)]
        return float(np.quantile([needed(log) for log in logs], 1 - _DELTA) * samples**extra_power)

    return open_constant(
        {
            "N": {10**power: least(10**power, 4) for power in (3, 6, 9, 12)},
            "d": {dimension: least(10**6, dimension) for dimension in (2, 4, 8, 16)},
        }
    )


_STATEMENTS = {
    "lemma-7": (
        "Over all V in the class and in the norm of Lambda_N^-1, the regression's noise is of the "
        "order sqrt(d N) H log(N H/delta), and a row's error |phi| sqrt(d/N) H log(N/delta).",
        _uniform_noise,
    ),
    "lemma-8": (
        "The data's mean of phi' Lambda_N^-1 phi is at most c^2 r (r + log(c/delta)), where r is "
        "the rank of Lambda.",
        _mean_leverage,
    ),
    "lemma-10": (
        "The policy's mean of sum_i phi_i sqrt(Lambda_N^-1(i, i)) is at most "
        "c sqrt(C+ r (r + log(c/delta))), where C+ is the relative condition number by coordinate.",
        _coordinate_widths,
    ),
    "proposition-5": (
        "Each true measure is within Eq. (13), c log(N d H/delta) H sqrt(d Lambda_N^-1(i, i) / N), "
        "of its estimate, over all V in the class.",
        _measure_errors,
    ),
}

CLAIMS = [
    claim.simulated(
        claim_id,
        statement,
        "With probability 1 - delta, for lambda = 1. Random linear models with one action, where "
        "the supremum over the class is exact.",
        partial(check_constant, needed=needed),
        "order-only",
    )
    for claim_id, (statement, needed) in _STATEMENTS.items()
]
