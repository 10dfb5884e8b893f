"""The models of the suite. Changing one makes its saved results incomparable."""

import copy
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from drqi.core.arrays import Csr, Floats, Ints, entry_rows
from drqi.core.mdp import MDP
from drqi.io import sepsis
from drqi.io.environments import from_gymnasium
from drqi.simulate.worlds import frozenlake, random_mdp

_SEED = 0


def instance(name: str, gamma: float) -> MDP:
    mdp = copy.copy(_built(name))
    mdp.gamma = gamma
    return mdp


@lru_cache(maxsize=1)  # One at a time: the largest takes half a gigabyte.
def _built(name: str) -> MDP:
    return _BUILDERS[name](gamma=0.99)


def _ring(gamma: float, size: int = 10_000, actions: int = 4, reach: int = 10) -> MDP:
    """Five successors within `reach` places, so that values travel slowly."""
    rng = np.random.default_rng(_SEED)
    steps = rng.random((size * actions, 2 * reach + 1)).argsort(axis=1)[:, :5] - reach
    columns = (np.arange(size).repeat(actions)[:, None] + steps) % size
    rows = _random_rows(rng, np.full(size * actions, 5), columns.ravel(), size)
    return MDP(rows, rng.random((size, actions)), gamma)


def _ties(gamma: float, size: int = 1000, actions: int = 10) -> MDP:
    """A state's actions differ by a millionth, so that few can be ruled out early."""
    rng = np.random.default_rng(_SEED)
    base = random_mdp(size, 1, 20, gamma, _SEED)
    rows = base.transitions[np.arange(size).repeat(actions)]
    weights = rows.data * (1 + 1e-6 * rng.random(rows.nnz))
    rewards = base.rewards + 1e-6 * rng.random((size, actions))
    return MDP(_normalised(weights, rows.indices, rows.indptr, size), rewards, gamma)


def _uneven(gamma: float, size: int = 2000, actions: int = 5) -> MDP:
    """Half of the rows have at most three entries, and a few have most of the states."""
    rng = np.random.default_rng(_SEED)
    lengths = np.minimum(2 / (1 - rng.random(size * actions)), 2 * size).astype(np.int64)
    rows = _random_rows(rng, lengths, rng.integers(size, size=int(lengths.sum())), size)
    return MDP(rows, rng.random((size, actions)), gamma)


def _random_rows(rng: np.random.Generator, lengths: Ints, columns: Ints, width: int) -> Csr:
    indptr = np.concatenate(([0], np.cumsum(lengths)))
    return _normalised(rng.exponential(size=len(columns)), columns, indptr, width)


def _normalised(weights: Floats, columns: NDArray[Any], indptr: NDArray[Any], width: int) -> Csr:
    rows = entry_rows(indptr)
    parts = (weights / np.bincount(rows, weights)[rows], columns, indptr)
    return sparse.csr_array(parts, shape=(len(indptr) - 1, width))


_BUILDERS: dict[str, Callable[..., MDP]] = {
    "random-1e3": partial(random_mdp, 1000, 10, 20, seed=_SEED),
    "random-1e4": partial(random_mdp, 10_000, 10, 20, seed=_SEED),
    "sparse-1e4": partial(random_mdp, 10_000, 4, 10, seed=_SEED),
    "sparse-1e5": partial(random_mdp, 100_000, 4, 10, seed=_SEED),
    "sparse-1e6": partial(random_mdp, 1_000_000, 4, 10, seed=_SEED),
    "dense": partial(random_mdp, 500, 5, 500, seed=_SEED),
    "ring": _ring,
    "ties": _ties,
    "uneven": _uneven,
    "frozenlake": frozenlake,
    "taxi": partial(from_gymnasium, "Taxi"),  # No version has an id in every Gymnasium.
    "sepsis": lambda gamma: sepsis.load(gamma)[0],
}
