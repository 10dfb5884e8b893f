"""What a solver is given, and drqi's own solver.

Changing one of the models makes its saved results incomparable.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from drqi.benchmarks import TOL
from drqi.core import balls
from drqi.core.arrays import Csr, Floats, Ints, entry_rows
from drqi.core.mdp import MDP
from drqi.core.objectives import lowered
from drqi.core.problem import FixedPoint, Problem
from drqi.core.rectangular import SRectangular
from drqi.fast import backend
from drqi.io import sepsis
from drqi.io.models import from_gymnasium
from drqi.simulate.worlds import frozenlake, random_mdp

_SEED = 0


@dataclass(frozen=True, eq=False)
class Workload:
    """Find the robust optimal values of `mdp`, each to within `tol`.

    ball: None for the ordinary problem.
    smoothing: None, or per row the share w of an add-L centre, (1 - w) p + w / S, that replaces
        the model's row p. An interval's bounds then become (1 - w) lower and
        min((1 - w) upper + 2 w / S, 1).
    """

    mdp: MDP
    ball: balls.Ball | SRectangular | None
    smoothing: Floats | None = None
    tol: float = TOL

    @cached_property
    def _problem(self) -> Problem:
        problem = lowered(self.mdp, self.ball).problem
        if self.smoothing is None:
            return problem
        sets, uniform = problem.sets, self.smoothing / self.mdp.n_states
        rows = entry_rows(sets.table.indptr)
        kept = (1 - self.smoothing)[rows]
        sets = replace(
            sets, table=replace(sets.table, weights=kept * sets.table.weights), open=True
        )
        if sets.lower is None or sets.upper is None:
            return replace(problem, sets=replace(sets, uniform=uniform))
        lower, upper = kept * sets.lower, np.minimum(kept * sets.upper + 2 * uniform[rows], 1)
        box = replace(sets, uniform=uniform, lower=lower, upper=upper, unlisted_upper=2 * uniform)
        return replace(problem, sets=box)


Solver: TypeAlias = Callable[[Workload], Any]


def solve(workload: Workload) -> FixedPoint:
    """The work of `drqi.solve`, with its counts. Add-L centres come ready made, as in `fit`."""
    is_plain = workload.smoothing is None
    problem = lowered(workload.mdp, workload.ball).problem if is_plain else workload._problem
    return backend.fixed_point(problem, None, workload.tol)


def bellman_residual(workload: Workload, values: Floats) -> float:
    best = backend.bellman(workload._problem, values).max(axis=1)
    return float(np.abs(np.where(workload.mdp.allowed.any(axis=1), best, 0) - values).max())


def make_workload(model: str, ball: str, radius: str, centre: str, gamma: float) -> Workload:
    mdp = instance(model, gamma)
    # Add-1 estimates from between S and 20 S draws.
    smoothing = 1 / (2 + np.arange(mdp.table.n_rows) % 20) if centre == "add-L" else None
    return Workload(mdp, _ball(mdp, ball, radius), smoothing)


def _ball(mdp: MDP, name: str, size: str) -> Any:
    """`name` is that of a special case or of a built-in ball, after "s-" or "weighted-" or both."""
    if name.startswith("s-"):
        return SRectangular(_ball(mdp, name.removeprefix("s-"), size))
    plain = name.removeprefix("weighted-")
    small, large = _RADII.get(plain, (0.05, 0.5))
    radius = large if size == "large" else small
    if name in _SPECIAL:
        return _SPECIAL[name](mdp, radius)
    kind = balls.BALLS[plain]
    if name != plain and issubclass(kind, balls.WeightedBall):
        return kind(radius, weights=np.random.default_rng(_SEED).uniform(0.5, 2, mdp.n_states))
    return kind(radius)


def _interval(mdp: MDP, share: float) -> balls.Ball:
    upper = (1 + share) * mdp.transitions
    upper.data = np.minimum(upper.data, 1)
    return balls.Interval((1 - share) * mdp.transitions, upper)


def _on_a_line(mdp: MDP, radius: float) -> balls.Ball:
    places = np.linspace(0, 1, mdp.n_states)
    return balls.Wasserstein(radius, np.abs(places[:, None] - places))


_SPECIAL: dict[str, Callable[[MDP, float], balls.Ball | None]] = {
    "nominal": lambda mdp, radius: None,
    "tv-support": lambda mdp, radius: balls.TV(radius, support="nominal"),
    "wasserstein-line": _on_a_line,
    "interval": _interval,
}
# The small and the large radius, where those of TV do not suit.
_RADII = {
    "wasserstein-line": (0.001, 0.05),
    "kl": (0.05, 1),
    "chi2": (0.05, 5),
    "likelihood": (0.05, 1),
    "interval": (0.1, 0.9),
    "l2": (0.02, 0.2),
    "linf": (0.005, 0.05),
}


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


def _taxi(gamma: float) -> MDP:
    """With one reward per pair, so that no rule for what nature's transitions pay plays a part."""
    taxi = from_gymnasium("Taxi", gamma)  # No version has an id in every Gymnasium.
    table = taxi.table
    assert table.ends is not None
    parts = (table.ends.astype(np.float64), table.columns, table.indptr)
    ends = sparse.csr_array(parts, shape=taxi.transitions.shape)
    return MDP(taxi.transitions, taxi.rewards, gamma, terminated=ends, start=taxi.start)


def _chain(size: int, gamma: float) -> MDP:
    """A walk that goes the chosen way with probability 0.9, and pays -1 a step until its end."""
    states = np.arange(size - 1).repeat(4)
    rows = 2 * states + np.tile([0, 0, 1, 1], size - 1)
    columns = np.maximum(states + np.tile([-1, 1], 2 * (size - 1)), 0)
    weights = np.tile([0.9, 0.1, 0.1, 0.9], size - 1)
    allowed = np.repeat(np.arange(size) < size - 1, 2).reshape(size, 2)
    moves = sparse.csr_array((weights, (rows, columns)), shape=(2 * size, size))
    return MDP(moves, -1.0 * allowed, gamma, allowed=allowed)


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
    "chain-1e4": partial(_chain, 10_000),
    "chain-1e5": partial(_chain, 100_000),
    "ring": _ring,
    "ties": _ties,
    "uneven": _uneven,
    "frozenlake": frozenlake,
    "taxi": _taxi,
    "sepsis": lambda gamma: sepsis.load(gamma)[0],
}
