"""Figures 1 and 2 of Panaganti et al.: the loss on FrozenLake, with partial and full coverage.

Each log is learned from twice: as the paper's text describes, and as its authors' notebook does.

`fit` does not offer the notebook's conventions. There the goal is worth 1, and nothing marks a hole
as terminal: never logged as a source, it gets the uniform row of Eq. (6). The radius bounds the L1
distance, which halves it. Both LCB methods have tuned constants, and subtract their penalty once
per next state.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import sparse

from drqi import fast
from drqi.confidence import penalties
from drqi.confidence.sets import confidence_sets
from drqi.core.arrays import Floats, Ints
from drqi.core.balls import BALLS
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.core.problem import Problem
from drqi.core.sparse_rows import SparseRows
from drqi.experiments.experiment import Case, Experiment, Measurement, Panel, Settings
from drqi.fast.backend import bellman
from drqi.learn.fit import fit
from drqi.proofs_checks import learning_curve
from drqi.proofs_checks.learners import LABELS
from drqi.simulate import worlds
from drqi.simulate.sound import SoundLog

_METHODS = ("tv", "wasserstein", "kl", "chi2", "evi", "vi-lcb", "vi-lcb-bernstein", "clone")
_OPTIMUM = 0.542026  # At gamma 0.99. No policy is worth less than 0, so none loses more.
_GOAL_VALUE = 1.0
_LEAST_VALUE = -1.0
_MAX_SWEEPS = 5_000
_LARGEST_RADIUS = {"tv": 1.0, "wasserstein": 1.0, "kl": np.inf, "chi2": np.inf}


def cases(settings: Settings) -> list[Case]:
    return [(coverage, n) for coverage in ("partial", "full") for n in settings["sizes"]]


def run(settings: Settings, coverage: str, n: int, seed: int) -> list[Measurement]:
    lake, behaviour = _world(settings["gamma"])
    text = {
        f"text {name}": partial(_as_in_the_text, name, settings, lake, seed) for name in _METHODS
    }
    notebook = {
        f"notebook {name}": partial(as_in_the_notebook, name, settings["notebook"])
        for name in _METHODS
    }
    is_partial = coverage == "partial"
    curve = learning_curve(
        lake,
        behaviour if is_partial else None,
        [n],
        methods=text | notebook,
        seeds=[seed],
        delta=settings["delta"],
        mode="trajectories" if is_partial else "generative",
        certified=False,
        progress=False,
    )
    points = []
    for row in curve.table.to_pylist():
        convention, method = row["method"].split()
        points.append(Measurement(f"{convention}-{coverage}", method, n, row["loss"]))
    return points


@cache
def _world(gamma: float) -> tuple[MDP, Floats]:
    lake = worlds.frozenlake(gamma)
    return lake, worlds.paper_behaviour(lake, fast.solve(lake).policy)


def _counts(log: Log) -> Floats:
    """N(s, a, s'), which forgets the order of the rows and their endings."""
    shape = (len(log.state_space), len(log.action_space), len(log.state_space))
    moves = np.ravel_multi_index((log.state_indices, log.action_indices, log.next_indices), shape)
    return np.bincount(moves, log.counts, math.prod(shape)).reshape(shape).astype(np.float64)


def _as_in_the_text(
    method: str, settings: Settings, lake: MDP, seed: int, log: Log, gamma: float, delta: float
) -> Ints:
    """Known rewards, published radii and constants, and holes and a goal that are worth 0.

    Those states have no action, in place of an ending, so that each row has 16 outcomes.
    """
    counts = _counts(log)
    states, actions, reached = counts.nonzero()
    staying = lake.transitions[np.arange(lake.n_states) * lake.n_actions].diagonal() == 1
    result = fit(
        SoundLog(states, actions, np.zeros(len(states)), reached, counts=counts[counts > 0]),
        method=method,
        gamma=gamma,
        delta=delta,
        reward_range=(0, 1),
        rewards=lake.rewards,
        allowed=lake.allowed & ~staying[:, None],
        start=lake.start,
        sampling="independent",  # Not true of trajectories, but it gives the printed radius.
        ties=settings["ties"],
        seed=seed,
    )
    return np.array([action or 0 for action in np.asarray(result.policy)])


def as_in_the_notebook(method: str, settings: Settings, log: Log, gamma: float, _: float) -> Ints:
    """The last state is the goal. The notebook has a delta of its own."""
    counts, until = _counts(log), settings["until"]
    moving = counts[:-1]
    if method == "clone":
        return np.asarray(counts.sum(axis=-1).argmax(axis=1))
    if method in _LARGEST_RADIUS:
        robust = partial(bellman, _robust_problem(method, settings, gamma, moving))
        return _iterate(robust, np.zeros(len(moving)), until)
    padded = moving + ~moving.any(axis=-1, keepdims=True)
    model = padded / padded.sum(axis=-1, keepdims=True)
    penalised = partial(_penalised, model, gamma, _penalties(settings, gamma, counts)[method])
    return _iterate(penalised, np.ones(len(moving)), until)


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
    table = SparseRows.of(sparse.csr_array(counts.reshape(-1, width)))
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


_panel = partial(Panel, x_label="rows", y_label="loss", limits=(0, _OPTIMUM))

EXPERIMENT = Experiment(
    "frozenlake",
    "FrozenLake",
    settings={
        "seeds": 20,
        "sizes": [128, 320, 1024, 2048, 4096, 10_240, 32_000, 102_400, 320_000, 1_024_000],
        "gamma": 0.99,
        "delta": 0.05,
        # The behaviour policy favours the optimal action, so the default rule would clone it.
        "ties": "lowest",
        "notebook": {
            "delta": 0.9,
            "radius_scale": 0.5,
            "hoeffding": 1e-5,
            "bernstein": 1e-3,
            "until": 1e-3,
        },
    },
    quick={"seeds": 3, "sizes": [320, 4096, 32_000]},
    cases=cases,
    run=run,
    panels={
        "text-partial": _panel("The paper's text, partial coverage (Figure 1)"),
        "text-full": _panel("The paper's text, full coverage (Figure 2)"),
        "notebook-partial": _panel("The authors' notebook, partial coverage"),
        "notebook-full": _panel("The authors' notebook, full coverage"),
    },
    labels={method: LABELS[method] for method in _METHODS},
)
