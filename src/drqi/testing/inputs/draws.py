"""Random rows, balls and models.

The checks draw from a seeded `Random`, so that a seed alone decides their inputs. The strategies
draw from the one that Hypothesis controls. The first of any choices is the plainest.
"""

from random import Random

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact.case import Case, ExactBall
from drqi.testing.inputs.designed import WEIGHTS, metric_of

_SHORT = 8  # Longer arrays come from a drawn seed: Hypothesis is slow to draw each entry.


def generator(source: Random) -> np.random.Generator:
    return np.random.default_rng(source.randint(0, 2**32))


def size(source: Random, least: int, most: int) -> int:
    is_long = source.randint(0, 15) == 7
    return source.randint(least, most if is_long else max(least, min(most, _SHORT)))


def distribution(source: Random, n_states: int, is_ordinary: bool = False) -> Floats:
    if is_ordinary:
        zeros = source.choice([0, 0, 0.3])
        weights = np.array(
            [source.randint(1, 20) * (source.random() >= zeros) for _ in range(n_states)]
        )
    elif n_states <= _SHORT:
        weights = np.array([_weight(source) for _ in range(n_states)])
    else:
        random, density = generator(source), source.choice([1, 0.5, 0.1])
        weights = random.random(n_states) ** 3 * (random.random(n_states) < density)
    if not weights.any():
        weights[0] = 1
    return np.asarray(weights / weights.sum())


def _weight(source: Random) -> float:
    tiny = source.choice([0, 1e-3, 1e-6, 1e-10])
    return source.choice([source.randint(0, 20), source.randint(1, 1000), tiny])


def values(source: Random, count: int, is_ordinary: bool = False) -> Floats:
    if is_ordinary:
        least, most, unit = source.choice([(0, 100, 100), (0, 100, 10), (0, 4, 1), (-50, 50, 10)])
        return np.array([source.randint(least, most) / unit for _ in range(count)])
    if count > _SHORT:
        return np.round(generator(source).normal(0, 3, count), source.choice([5, 0]))
    units = [source.choice([1, 10**5]) for _ in range(count)]
    return np.array([source.randint(-3 * unit, 3 * unit) / unit for unit in units])


def row(source: Random, n_states: int, is_ordinary: bool = False) -> tuple[Floats, Floats]:
    p, v = distribution(source, n_states, is_ordinary), values(source, n_states, is_ordinary)
    if is_ordinary:
        return p, v
    return p, source.choice([1, 1, 1, 1000, 0.01]) * (v + source.choice([0, 0, 0, 10, -100]))


def radius(source: Random, is_ordinary: bool = False) -> float:
    if is_ordinary:
        return source.randint(1, source.choice([30, 100])) / 100
    if source.randint(0, 1):
        return float(10 ** (source.randint(-90, 30) / 10))
    return source.randint(0, 1000) / 1000


def around(
    source: Random, ball: ExactBall, p: Floats, v: Floats, radii: Floats, has_metric: bool
) -> Case:
    """The rows with a ball of those radii. For a box, they set how far the uneven bounds lie."""
    case = Case(ball, p, v, radii)
    if ball.geometry.has_box:
        down, up = generator(source).integers(0, 5, (2, *p.shape)) * radii[:, None] / len(v)
        return case.but(
            lower=np.maximum(p - down, 0), upper=np.minimum(p + up, 1), radius=0 * radii
        )
    if ball.geometry.has_weights:
        return case.but(weights=generator(source).choice(WEIGHTS, len(v)))
    if not has_metric:
        return case
    order = generator(source).permutation(len(v))
    return case.but(metric=metric_of(len(v), source.randint(0, 3))[np.ix_(order, order)])


def model(
    source: Random, n_states: int, n_actions: int, is_ordinary: bool = False
) -> tuple[Floats, Floats, float]:
    """The rows of all pairs, (S, A) rewards, and a discount."""
    rows = [distribution(source, n_states, is_ordinary) for _ in range(n_states * n_actions)]
    rewards = values(source, len(rows), is_ordinary).reshape(n_states, n_actions)
    gammas = [0.5, 0.9, 0.8, 0.1, 0.95]
    return np.array(rows), rewards, source.choice(gammas if is_ordinary else [*gammas, 0.0])
