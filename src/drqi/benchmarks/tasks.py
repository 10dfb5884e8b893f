"""What a solver is given, and drqi's own solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from drqi.benchmarks.instances import instance
from drqi.core import balls
from drqi.core.arrays import Floats, entry_rows
from drqi.core.backend import FixedPoint
from drqi.core.lowering import problem_of
from drqi.core.mdp import MDP
from drqi.core.problem import Problem
from drqi.fast import backend

TOL = 1e-8


@dataclass(frozen=True, eq=False)
class Task:
    """Find the robust optimal values of `mdp`, each to within `tol`.

    ball: None for the ordinary problem.
    smoothing: None, or per row the share w of an add-L centre, (1 - w) p + w / S, that replaces
        the model's row p. An interval's bounds then become (1 - w) lower and
        min((1 - w) upper + 2 w / S, 1).
    """

    mdp: MDP
    ball: balls.Ball | None
    smoothing: Floats | None = None
    tol: float = TOL

    @cached_property
    def _problem(self) -> Problem:
        problem = problem_of(self.mdp, self.ball)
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


Solver: TypeAlias = Callable[[Task], Any]


def solve(task: Task) -> FixedPoint:
    """The work of `drqi.solve`, with its counts. Add-L centres come ready made, as in `fit`."""
    problem = problem_of(task.mdp, task.ball) if task.smoothing is None else task._problem
    return backend.fixed_point(problem, None, task.tol)


def bellman_residual(task: Task, values: Floats) -> float:
    best = backend.bellman(task._problem, values).max(axis=1)
    return float(np.abs(np.where(task.mdp.allowed.any(axis=1), best, 0) - values).max())


def make_task(model: str, ball: str, radius: str, centre: str, gamma: float) -> Task:
    mdp = instance(model, gamma)
    build, small, large = _BALLS[ball]
    # Add-1 estimates from between S and 20 S draws.
    smoothing = 1 / (2 + np.arange(mdp.table.n_rows) % 20) if centre == "add-L" else None
    return Task(mdp, build(mdp, large if radius == "large" else small), smoothing)


def _plain(kind: type[balls.Ball], mdp: MDP, radius: float) -> balls.Ball:
    return kind(radius)


def _interval(mdp: MDP, share: float) -> balls.Ball:
    upper = (1 + share) * mdp.transitions
    upper.data = np.minimum(upper.data, 1)
    return balls.Interval((1 - share) * mdp.transitions, upper)


def _on_a_line(mdp: MDP, radius: float) -> balls.Ball:
    places = np.linspace(0, 1, mdp.n_states)
    return balls.Wasserstein(radius, np.abs(places[:, None] - places))


# How to build each ball, then its small and its large radius.
_BALLS: dict[str, tuple[Callable[[MDP, float], balls.Ball | None], float, float]] = {
    "nominal": (lambda mdp, radius: None, 0, 0),
    "tv": (partial(_plain, balls.TV), 0.05, 0.5),
    "tv-support": (lambda mdp, radius: balls.TV(radius, support="nominal"), 0.05, 0.5),
    "wasserstein": (partial(_plain, balls.Wasserstein), 0.05, 0.5),
    "wasserstein-line": (_on_a_line, 0.001, 0.05),
    "kl": (partial(_plain, balls.KL), 0.05, 1),
    "chi2": (partial(_plain, balls.ChiSquare), 0.05, 5),
    "likelihood": (partial(_plain, balls.Likelihood), 0.05, 1),
    "interval": (_interval, 0.1, 0.9),
}
