"""Simpler versions of a case, the boldest first, and what "simpler" means."""

from collections.abc import Iterator

import numpy as np

from drqi.core.arrays import Floats
from drqi.testing.exact.case import Case, line_metric

_ONE_BY_ONE = 12  # Longer arrays are simplified only as a whole.


def complexity(case: Case) -> tuple[float, ...]:
    """States, then rows, then the digits it takes to write the case, then its magnitude."""
    parts = [case.p, case.v, case.radius, case.lower, case.upper, case.rewards, [case.gamma]]
    parts.append(case.weights)
    numbers = np.concatenate([np.ravel(part) for part in parts if part is not None])
    distinct, counts = np.unique(numbers, return_counts=True)
    digits = counts @ [len(repr(number).removesuffix(".0")) for number in distinct.tolist()]
    is_odd = case.metric is not None and (case.metric != line_metric(case.n_states)).any()
    size = case.n_states, case.n_rows, case.horizon or 0, float(is_odd)
    return *size, int(digits), round(np.abs(numbers).sum(), 9)


def simpler(case: Case) -> Iterator[Case]:
    """Candidates, whose rows `domain.admit` has yet to normalise."""
    for kept in subsets(case.n_states):
        yield case.on_states(kept)
    yield from _fewer_rows(case)
    if case.metric is not None:
        yield case.but(metric=line_metric(case.n_states))
    if case.weights is not None:
        yield from (case.but(weights=w) for w in (case.weights**0, np.ceil(case.weights)))
    yield from (case.but(v=v) for v in plainer(case.v))
    yield from (case.but(p=p) for p in _rows(case.p))
    if case.lower is None:
        plain = [np.full(case.n_rows, radius) for radius in (0.0, 1.0, 0.1, 0.2, 0.5)]
        yield from (case.but(radius=radius) for radius in (*plain, *rounded(case.radius)))
    else:
        yield from (case.but(lower=lower) for lower in plainer(case.box[0]))
        yield from (case.but(upper=upper) for upper in plainer(case.box[1]))
    if case.rewards is not None:
        yield from (case.but(rewards=rewards) for rewards in plainer(case.rewards))
        yield from (case.but(gamma=gamma) for gamma in (0.5, 0.9, 0.99))
        yield from (case.but(horizon=steps) for steps in range(1, case.horizon or 0))
    if case.n_states <= _ONE_BY_ONE:
        for kept in subsets(case.n_states):
            yield from _reweighted(case.on_states(kept))


def _reweighted(case: Case) -> Iterator[Case]:
    """A failure may need other numbers to survive the loss of a state."""
    for radius in (0.1, 0.5, 1.0, 2.0) if case.lower is None else (0.0,):
        for v in (np.arange(case.n_states, dtype=np.float64), np.arange(case.n_states, 0.0, -1)):
            yield case.but(v=v, radius=np.full(case.n_rows, radius))


def subsets(size: int) -> Iterator[list[int]]:
    """All but a run of indices, with the runs halving in length."""
    length = size // 2
    while length:
        for start in range(0, size, length)[: 2 * _ONE_BY_ONE]:
            yield [index for index in range(size) if not start <= index < start + length]
        length //= 2


def _fewer_rows(case: Case) -> Iterator[Case]:
    if case.rewards is None:
        yield from map(case.take, subsets(case.n_rows))
        return
    yield from (case.on_pairs(range(case.n_states), kept) for kept in subsets(case.pairs[1]))


def rounded(numbers: Floats) -> Iterator[Floats]:
    for digits in (1, 2, 4):
        short = [float(f"{number:.{digits}g}") for number in numbers.flat]
        yield np.reshape(short, numbers.shape)


def plainer(values: Floats) -> Iterator[Floats]:
    yield np.zeros(values.shape)
    yield np.asarray(values > np.median(values), dtype=np.float64)
    yield np.asarray(values > values.min(), dtype=np.float64)
    yield np.unique(values, return_inverse=True)[1].reshape(values.shape).astype(np.float64)
    yield values - values.min()
    yield np.round(values)
    yield np.round(values / 10)
    yield from rounded(values)
    if values.size > _ONE_BY_ONE:
        return
    for index in range(values.size):
        for number in (0, 1, -1, np.trunc(values.flat[index] / 2)):
            changed = values.copy()
            changed.flat[index] = number
            yield changed


def _rows(p: Floats) -> Iterator[Floats]:
    n_states = p.shape[1]
    yield np.asarray(p == p.max(axis=1, keepdims=True), dtype=np.float64)
    yield np.ones(p.shape)
    for short in (*(np.round(p, digits) for digits in (1, 2, 3, 4)), *rounded(p)):
        is_largest = np.arange(n_states) == p.argmax(axis=1)[:, None]
        rest = np.round(1 - (short * ~is_largest).sum(axis=1, keepdims=True), 15)
        if (rest > 0).all():
            yield np.where(is_largest, rest, short)
