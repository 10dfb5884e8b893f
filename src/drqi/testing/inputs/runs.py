"""Inputs for a whole algorithm: logs designed so that each of its terms changes the result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.log import Log
from drqi.testing.inputs import draws, shrinking


@dataclass(frozen=True, eq=False)
class Run:
    """`weights` are the (S, A) rewards, or with `features` theta. `seed` orders the log's rows."""

    counts: Ints
    weights: Floats
    gamma: float
    delta: float
    iterations: int
    features: Floats | None = None
    seed: int = 0

    @property
    def n_states(self) -> int:
        return len(self.counts)

    @property
    def visits(self) -> Ints:
        return np.asarray(self.counts.sum(axis=2))

    @property
    def rewards(self) -> Floats:
        return self.weights if self.features is None else self.features @ self.weights

    def but(self, **changes: Any) -> "Run":
        return replace(self, **changes)

    def log(self) -> Log:
        cells = np.repeat(np.arange(self.counts.size), self.counts.ravel())
        order = np.random.default_rng(self.seed).permutation(cells)
        states, actions, arrivals = np.unravel_index(order, self.counts.shape)
        n_states, n_actions, paid = *self.counts.shape[:2], self.rewards[states, actions]
        return Log(states, actions, paid, arrivals, state_space=n_states, action_space=n_actions)

    def on(self, states: Any, actions: Any) -> "Run":
        pairs = np.ix_(states, actions)
        counts = self.counts[pairs][:, :, states]
        if self.features is None:
            return self.but(counts=counts, weights=self.weights[pairs])
        return self.but(counts=counts, features=self.features[pairs])


def tabular(
    source: Random, shape: tuple[int, int], visits: list[int], delta: float, iterations: int
) -> Run:
    """The pairs get these numbers of rows in turn. The states differ in value, and none has 0."""
    random, (n_states, _) = draws.generator(source), shape
    sizes = random.permutation(np.resize(visits, shape).ravel())
    rows = [random.multinomial(n, draws.distribution(source, n_states, True)) for n in sizes]
    best = random.permutation(np.linspace(0.15, 1, n_states))[:, None]
    rewards = best * random.permuted(np.tile(np.linspace(1, 0.3, shape[1]), (n_states, 1)), axis=1)
    gamma = source.choice([0.9, 0.8, 0.5, 0.7])
    return Run(np.reshape(rows, (*shape, n_states)), rewards.round(2), gamma, delta, iterations)


_ORDINARY_VISITS = [400, 90, 1000, 150, 250]
# For `tabular`. Eq. (9) takes max(S, 2 log(2 S A / delta)): S wins in the group `many_states`.
TABULAR = {
    "ordinary": [
        ((4, 2), _ORDINARY_VISITS, 0.05, 2),
        ((2, 1), [200, 500], 0.1, 2),
        ((3, 2), _ORDINARY_VISITS, 0.1, 2),
        ((5, 3), _ORDINARY_VISITS, 0.05, 3),
        ((3, 3), _ORDINARY_VISITS, 0.01, 4),
    ],
    "unseen_pairs": [
        ((4, 2), [0, 300, 800], 0.05, 2),
        ((2, 2), [0, 300, 200, 500], 0.1, 2),
        ((3, 2), [0, 0, 500], 0.1, 3),
        ((5, 1), [400, 0, 100], 0.05, 4),
    ],
    "few_rows": [
        ((4, 2), [1, 2, 5, 30, 60, 300], 0.1, 2),
        ((3, 2), [1, 20, 40], 0.3, 3),
        ((2, 2), [3, 25, 50, 15], 0.3, 2),
    ],
    "many_states": [
        ((16, 1), [150, 400], 0.3, 2),
        ((20, 2), [200, 100], 0.3, 2),
        ((14, 1), [300, 120], 0.5, 3),
        ((24, 1), [250], 0.2, 2),
    ],
    "small_delta": [((3, 2), [500, 1500], 1e-6, 2), ((4, 1), [300, 900], 1e-3, 3)],
    "sweeps": [((3, 2), _ORDINARY_VISITS, 0.1, sweeps) for sweeps in (1, 1, 3, 6, 25)],
}


def drawn_tabular(source: Random, sizes: tuple[int, int]) -> Run:
    shape = source.randint(*sizes), source.randint(1, 3)
    visits = [source.randint(60, 600) for _ in range(5)] + source.choice([[], [], [], [0], [7]])
    return tabular(source, shape, visits, source.choice([0.05, 0.1, 0.01]), source.randint(2, 5))


def linear(
    source: Random, shape: tuple[int, int], visits: list[int], delta: float, iterations: int
) -> Run:
    """The visits are for each feature. Each state leans to one feature, so the states differ."""
    random, (n_states, _), d = draws.generator(source), shape, len(visits)
    leaning = np.eye(d)[np.arange(n_states) % d][:, None]
    features = leaning + random.choice([0, 0, 0.25], (*shape, 1)) * (
        np.eye(d)[random.integers(d, size=shape)] - leaning
    )
    laws = random.dirichlet(np.full(n_states, 3), d)
    shares = np.array(visits) / (leaning.sum(axis=(0, 1)).clip(1) * shape[1])
    sizes = np.broadcast_to(np.ceil(leaning @ shares).astype(np.int64), shape)
    theta = random.permutation(np.linspace(0.1, 1, d)).round(2)
    gamma = source.choice([0.5, 0.3, 0.6])
    return Run(
        random.multinomial(sizes, features @ laws), theta, gamma, delta, iterations, features
    )


# For `linear`. Form B's radius is below the spread of the values only after thousands of rows.
LINEAR = {
    "ordinary": [
        ((4, 2), [6000, 3000], 0.05, 2),
        ((2, 1), [4000, 6000], 0.1, 2),
        ((3, 2), [5000, 7000, 4000], 0.1, 2),
        ((6, 2), [8000, 5000, 6000], 0.05, 3),
    ],
    "rare_features": [
        ((4, 2), [6000, 5000, 0], 0.05, 2),
        ((3, 1), [5000, 8, 5000], 0.1, 3),
        ((4, 1), [40, 6000], 0.1, 2),
    ],
    "few_rows": [
        ((3, 2), [150, 300], 0.3, 2),
        ((2, 1), [60, 90], 0.3, 3),
        ((4, 2), [4, 9], 0.1, 3),
    ],
    "many_states": [((20, 1), [6000, 6000], 0.1, 2)],
    "small_delta": [((4, 1), [8000, 8000], 1e-6, 2)],
    "sweeps": [((3, 2), [4000, 4000], 0.1, sweeps) for sweeps in (1, 1, 3, 6, 25)],
}


def drawn_linear(source: Random, sizes: tuple[int, int]) -> Run:
    shape = source.randint(*sizes), source.randint(1, 2)
    visits = [
        source.randint(3000, 7000) for _ in range(source.randint(2, max(2, min(shape[0], 3))))
    ]
    return linear(source, shape, visits, source.choice([0.05, 0.1, 0.01]), source.randint(2, 5))


def complexity(run: Run) -> tuple[float, ...]:
    numbers = np.concatenate([run.counts.ravel(), run.weights.ravel(), [run.gamma, run.delta]])
    digits = sum(len(f"{number:g}".strip("0.")) for number in numbers.tolist())
    return run.counts.size, run.iterations, digits, run.counts.sum()


def simpler(run: Run) -> Iterator[Run]:
    """Candidates, the boldest first."""
    n_states, n_actions = run.counts.shape[:2]
    yield from (run.on(kept, range(n_actions)) for kept in shrinking.subsets(n_states))
    yield from (run.on(range(n_states), kept) for kept in shrinking.subsets(n_actions))
    for sweeps in (1, 2, run.iterations // 2, run.iterations - 1):
        yield run.but(iterations=max(sweeps, 1))
    for counts in (*shrinking.rounded(run.counts.astype(np.float64)), run.counts // 10):
        yield run.but(counts=counts.astype(np.int64))
    for weights in shrinking.plainer(run.weights):
        if weights.min() >= 0 and weights.max() <= 1:
            yield run.but(weights=weights)
    yield run.but(gamma=0.5)
    yield run.but(delta=0.1)
