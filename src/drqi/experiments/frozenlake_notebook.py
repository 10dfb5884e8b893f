"""The conventions of the notebook behind Panaganti et al.'s figures, which `fit` does not offer.

The goal is worth 1, and nothing marks a hole as terminal: never logged as a source, it gets the
uniform row of Eq. (6). The radius bounds the L1 distance, which halves it. Both LCB methods have
tuned constants, and subtract their penalty once per next state.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from drqi.confidence import penalties
from drqi.confidence.sets import confidence_sets
from drqi.core.arrays import Floats, Ints
from drqi.core.balls import BALLS
from drqi.core.problem import Problem
from drqi.core.table import Table
from drqi.experiments.experiment import Settings
from drqi.fast.backend import bellman

_GOAL_VALUE = 1.0
_LEAST_VALUE = -1.0
_MAX_SWEEPS = 5_000
_LARGEST_RADIUS = {"tv": 1.0, "wasserstein": 1.0, "kl": np.inf, "chi2": np.inf}


def policies(settings: Settings, gamma: float, counts: Floats) -> Iterator[tuple[str, Ints]]:
    """Each method's policy from (S, A, S) counts, whose last state is the goal."""
    moving, until = counts[:-1], settings["until"]
    for kind in _LARGEST_RADIUS:
        robust = partial(bellman, _robust_problem(kind, settings, gamma, moving))
        yield kind, _iterate(robust, np.zeros(len(moving)), until)
    padded = moving + ~moving.any(axis=-1, keepdims=True)
    model = padded / padded.sum(axis=-1, keepdims=True)
    for method, penalty in _penalties(settings, gamma, counts).items():
        penalised = partial(_penalised, model, gamma, penalty)
        yield method, _iterate(penalised, np.ones(len(moving)), until)
    yield "clone", counts.sum(axis=-1).argmax(axis=1)


def _iterate(backup: Callable[[Floats], Floats], values: Floats, until: float) -> Ints:
    """A state whose value falls to -1 stays there, and keeps the action that it last had."""
    actions = np.zeros(len(values), dtype=np.int64)
    for _ in range(_MAX_SWEEPS):
        q = backup(values).round(12)  # So that ties go to the lowest index, and not to rounding.
        actions = np.where(q.max(axis=1) > _LEAST_VALUE, q.argmax(axis=1), actions)
        before, values = values, np.maximum(q.max(axis=1), _LEAST_VALUE)
        if np.linalg.norm(values - before) < until:
            break
    return np.append(actions, 0)


def _robust_problem(kind: str, settings: Settings, gamma: float, counts: Floats) -> Problem:
    shape, width = counts.shape[:2], counts.shape[2]
    table = Table.of(sparse.csr_array(counts.reshape(-1, width)))
    level = settings["delta"] / (width * shape[1])
    sets = confidence_sets(BALLS[kind], table, level, delta=settings["delta"], independent=True)
    radius = settings["radius_scale"] * np.minimum(sets.radius, _LARGEST_RADIUS[kind])
    return Problem(
        replace(sets, radius=radius),
        np.ones(shape, dtype=np.bool_),
        gamma,
        np.zeros(table.n_rows),
        fixed_values=np.array([_GOAL_VALUE]),
    )


def _penalties(
    settings: Settings, gamma: float, counts: Floats
) -> dict[str, Callable[[Floats], Floats]]:
    """For each method, its penalty as a function of each pair's variance."""
    rows, steps, delta = int(counts.sum()), 1 / (1 - gamma), settings["delta"]
    n, sweeps = counts[:-1].sum(axis=-1), penalties.hoeffding_sweeps(rows, steps)
    level = penalties.hoeffding_level(settings["hoeffding"], sweeps, counts[..., 0].size, delta)
    hoeffding, constant = penalties.hoeffding(n, level, steps), settings["bernstein"]
    return {
        "evi": np.zeros_like,
        "vi-lcb": lambda _: hoeffding,
        "vi-lcb-bernstein": lambda v: penalties.bernstein(
            v, n, constant, rows, steps, steps, delta
        ),
    }


def _penalised(
    model: Floats, gamma: float, penalty: Callable[[Floats], Floats], values: Floats
) -> Floats:
    worth = np.append(values, _GOAL_VALUE)
    mean = model @ worth
    return np.asarray(
        gamma * mean - len(worth) * penalty(np.maximum(model @ worth**2 - mean**2, 0))
    )
