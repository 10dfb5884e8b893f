"""Inputs designed to sit where implementations go wrong, in named groups."""

import math
from collections.abc import Sequence
from itertools import product
from random import Random
from typing import Any

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact.case import Case, ExactBall, line_metric

Row = tuple[Sequence[float], Sequence[float], float]

_HALVES, _THREE, _FOUR = (0.5, 0.5), (0.2, 0.5, 0.3), (0.4, 0.3, 0.1, 0.2)
_ORDINARY = [(_HALVES, (1, 0)), (_THREE, (3, 1, 2)), (_FOUR, (1, 2, 5, 4))]


def _crossed(rows: Sequence[tuple[Any, Any]], radii: Sequence[float]) -> list[Row]:
    return [(p, v, radius) for (p, v), radius in product(rows, radii)]


def random_row(source: Random, n_states: int, zeros: float = 0.0) -> tuple[Floats, Floats]:
    """A row with short decimals. Only `random()` is used, which Python keeps across versions."""
    weights = [int(1 + 99 * source.random() ** 2) for _ in range(n_states)]
    kept = np.array([weight * (source.random() >= zeros) for weight in weights])
    kept[int(source.random() * n_states)] += 1
    whole = 100 if n_states < 8 else 100_000
    counts = kept * whole // kept.sum()
    counts[counts.argmax()] += whole - counts.sum()
    return counts / whole, np.array([int(1000 * source.random()) / 100 for _ in range(n_states)])


def _long_rows() -> list[Row]:
    source = Random(1)
    shapes = [(9, 0.3, 0), (17, 0.05, 0.3), (33, 0.9, 0), (64, 0.1, 0), (64, 0.8, 0.5)]
    shapes += [(130, 0.4, 0.1), (300, 0.2, 0)]
    rows = [(random_row(source, size, zeros), radius) for size, radius, zeros in shapes]
    return [(p.tolist(), v.tolist(), radius) for (p, v), radius in rows]


ROWS: dict[str, list[Row]] = {
    "ordinary": [
        *_crossed(_ORDINARY, [0.2, 0.05, 0.5, 0.7]),
        *_crossed([((0.9, 0.1), (0, 1)), ((0.1, 0.9), (2, 7))], [0.5, 0.02]),
        *_crossed([((9 / 28, 18 / 28, 1 / 28), (0.3, 0.1, 0.8))], [0.1]),
        *_crossed(
            [((0.1, 0.3, 0.2, 0.25, 0.15), v) for v in ((1, 2, 4, 8, 9), (9, 8, 4, 2, 1))], [0.4]
        ),
        *_crossed([((0.9, 0.1), (0, 1)), ((0.05, 0.15, 0.8), (4, 6, 5))], [1]),
    ],
    "constant": [
        *_crossed([((1,), (3,)), ((1,), (0,)), (_HALVES, (0, 0)), (_THREE, (2, 2, 2))], [0.2, 0]),
        *_crossed([(_HALVES, (-10, -10)), ((1,), (-3,)), (_THREE, (2, 2, 2))], [0.3, 2]),
        *_crossed([(_FOUR, (0, 0, 0, 0)), ((0, 1), (1, 1))], [0.1, 1]),
    ],
    "ties": _crossed(
        [
            (_THREE, (1, 1, 4)),
            (_THREE, (4, 1, 4)),
            (_FOUR, (5, 2, 2, 1)),
            ((0.25,) * 4, (1, 0, 1, 0)),
            ((0.1, 0.2, 0.3, 0.15, 0.25), (3, 3, 3, 1, 1)),
        ],
        [0.1, 0.45, 1.3],
    ),
    "zeros": _crossed(
        [
            ((0, 1), (0, 1)),
            ((1, 0), (0, 1)),
            ((0, 0.5, 0.5), (0, 100, 101)),
            ((0.5, 0.5, 0), (1, 2, 900)),
            ((0.3, 0, 0.7, 0), (2, 1, 5, 3)),
            ((0.6, 0, 0.4), (1, 3, 7)),
        ],
        [0.2, 0.5, math.log(2), 3],
    )
    + _crossed([((0, 1), (0, 1)), ((0, 0.4, 0.6), (1, 9, 10))], [1, 0.1]),
    "tiny_probabilities": _crossed(
        [((tiny, 0.5, 0.5 - tiny), (0, 1, 2)) for tiny in (1e-5, 1e-9, 1e-12, 1e-30, 1e-300)]
        + [((0.999999, 1e-6), (0, 1))],
        [0.1, 5, 100],
    ),
    "small_radii": _crossed(_ORDINARY, [0, 1e-12, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3]),
    "large_radii": _crossed([*_ORDINARY, ((0.01, 0.99), (1, 2))], [1, 1.5, 4, 20, 1e3, 1e6]),
    "negative_values": _crossed(
        [
            (_HALVES, (-1, -2)),
            (_THREE, (-3, 1, 2)),
            (_FOUR, (-1, -2, -5, -4)),
            (_THREE, (0, -1, 6)),
        ],
        [0.2, 0.6],
    ),
    "magnitudes": _crossed(
        [
            (_THREE, (3e4, 1e4, 2e4)),
            (_THREE, (3e8, 1e8, 2e8)),
            (_THREE, (3e-4, 1e-4, 2e-4)),
            (_THREE, (10003, 10001, 10002)),
            (_THREE, (-9997, -9999, -9998)),
            (_FOUR, (1, 2, 1e4, 3)),
            (_FOUR, (1, 1.0001, 5, 4)),
        ],
        [0.05, 0.6],
    ),
    "long_rows": _long_rows(),
}


WEIGHTS = (2.0, 0.5, 1.0, 4.0, 0.25, 1.5, 3.0)


def metric_of(n_states: int, kind: int) -> Floats:
    """One of several true metrics, with distances that are exact in binary."""
    line = line_metric(n_states)
    places = np.arange(n_states)
    plane = np.stack((places * 7 % 5, places * 3 % 4 + 4 * (places // 20)), axis=1)
    metrics = (
        line,
        np.abs(plane[:, None] - plane).sum(axis=2) / 4,
        np.minimum(line, n_states - line) * 2,
        np.minimum(line, 2) / 2,
    )
    return np.asarray(metrics[kind % len(metrics)], dtype=np.float64)


def case_of(ball: ExactBall, p: Any, v: Any, radius: Any, metric: int | None = None) -> Case:
    """Rows as a case. For an interval, the radius sets how far the uneven bounds lie from p."""
    rows = np.atleast_2d(np.array(p, dtype=np.float64))
    radii = np.full(len(rows), np.minimum(radius, ball.largest_radius), dtype=np.float64)
    case = Case(ball, rows, np.array(v, dtype=np.float64), radii)
    if ball.geometry.has_weights:
        return case.but(weights=np.resize(WEIGHTS, case.n_states))
    if not ball.geometry.has_box:
        return case if metric is None else case.but(metric=metric_of(case.n_states, metric))
    reach = radii[:, None] * min(1, 4 / case.n_states)
    down, up = (np.resize(shares, case.n_states) for shares in ((1, 0.25, 0.5), (0.5, 1, 2, 0)))
    lower = np.clip(np.round(rows - reach * down, 13), 0, rows)
    upper = np.clip(np.round(rows + reach * up, 13), rows, 1)
    return case.but(lower=lower, upper=upper, radius=0 * radii)


def _model(transitions: Any, rewards: Any, gamma: float, radius: float) -> tuple[Any, ...]:
    paid = np.array(rewards, dtype=np.float64)
    return np.reshape(transitions, (paid.size, len(paid))), paid, gamma, radius


def _random_model(n_states: int, n_actions: int, gamma: float, radius: float) -> tuple[Any, ...]:
    source = Random(n_states)
    rows = [random_row(source, n_states, 1 - 3 / n_states) for _ in range(n_states * n_actions)]
    rewards = np.reshape([v[0] for _, v in rows], (n_states, n_actions))
    return _model([p for p, _ in rows], rewards, gamma, radius)


_MIXING = [[(0.5, 0.5), (0.9, 0.1)], [(0.2, 0.8), (0.6, 0.4)]]
# Playing on is better than cashing in only while the ball is small.
_RISKY = [[(0, 0.9, 0.1), (0, 0, 1)], [(0.1, 0.8, 0.1)] * 2, [(0, 0, 1)] * 2]
_RISKY_PAY = [[1, 20], [6, 6], [0, 0]]
# Nearly equal actions, so that a shared radius goes to all of them. The last is the best.
_SEVEN = [(low / 20, 1 - low / 20) for low in (2, 1, 3, 2, 1, 3, 2)]
_SEVEN_PAY = np.round(np.array([[0], [2]]) + np.arange(7) / 50, 2)

MODELS: dict[str, list[tuple[Any, ...]]] = {
    "ordinary": [
        _model(_MIXING, [[1, 0], [2, 3]], 0.9, 0.2),
        _model(_MIXING, [[4, 5], [1, 0.5]], 0.5, 0.05),
        _random_model(3, 2, 0.8, 0.1),
        _random_model(4, 3, 0.7, 0.3),
    ],
    "constant": [
        _model([1], [[1]], 0.5, 0.2),
        _model([1, 1], [[-1, -2]], 0.9, 0.2),
        _model(_MIXING, [[0, 0], [0, 0]], 0.9, 0.2),
    ],
    "ties": [_model([[(0.5, 0.5)] * 2, [(0.2, 0.8)] * 2], [[1, 1], [2, 2]], 0.8, 0.1)],
    "many_actions": [_model([_SEVEN] * 2, _SEVEN_PAY, 0.8, radius) for radius in (0.7, 2.5)],
    "zeros": [_model(_RISKY, _RISKY_PAY, 0.9, radius) for radius in (0.01, 0.3)],
    "radii": [_model(_MIXING, [[1, 0], [2, 3]], 0.8, radius) for radius in (0, 1e-5, 1, 50)],
    "negative_values": [_model(_MIXING, [[-1, -4], [-2, -3]], 0.8, 0.2)],
    "discounts": [
        _model(_MIXING, [[1, 0], [2, 3]], 0, 0.2),
        _model([(0.99, 0.01), (0.02, 0.98)], [[1], [0]], 0.99, 0.001),
        _model([1], [[1]], 0.999, 0.2),
        _model(_MIXING, [[1, 0], [2, 3]], 0.99, 0.05),
    ],
    "long_rows": [_random_model(12, 2, 0.6, 0.2), _random_model(120, 1, 0.3, 0.1)],
}
