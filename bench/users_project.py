"""Three solvers as a user might write them. The drill copies this file, and names a FAULT."""

import os
from functools import partial

import numpy as np
import pytest
from bench import planted

import drqi

FAULTS = {
    "": lambda solver, *args: solver(*args),
    "slow": planted.slowly,
    "sleepy": planted.sleepily,
    "wrong": partial(planted.wrongly, by=5e-6),
}


def iterate(mdp, expectations):
    values = np.zeros(mdp.n_states)
    while True:
        q = mdp.rewards + mdp.gamma * np.reshape(expectations(values), mdp.rewards.shape)
        before, values = values, q.max(axis=1)
        if np.abs(values - before).max() < 1e-6 * (1 - mdp.gamma):
            return values


def sparse_sweeps(mdp, ball):
    return iterate(mdp, lambda values: mdp.transitions @ values)


def python_loops(mdp, ball):
    rows = mdp.transitions.toarray().tolist()
    return iterate(mdp, lambda v: [sum(p * x for p, x in zip(r, v, strict=True)) for r in rows])


def dense_tv(mdp, ball):
    rows = mdp.transitions.toarray()

    def worst(values):
        order = np.argsort(-values)
        kept = np.diff(np.maximum(rows[:, order].cumsum(axis=1) - ball.radius, 0), prepend=0)
        return kept @ values[order] + ball.radius * values.min()

    return iterate(mdp, worst)


@pytest.mark.parametrize(
    ("solver", "states", "ball"),
    [(sparse_sweeps, 500, None), (python_loops, 10, None), (dense_tv, 100, drqi.TV(0.1))],
    ids=["sparse", "python", "dense"],
)
def test_speed(drqi_benchmark, solver, states, ball):
    rng = np.random.default_rng(0)
    weights = rng.random((states, 4, states))
    weights *= weights >= np.sort(weights)[..., -8:-7]
    mdp = drqi.MDP(weights / weights.sum(axis=2, keepdims=True), rng.random((states, 4)), 0.9)
    fault = FAULTS[os.environ["FAULT"]]
    drqi_benchmark(lambda mdp, ball: fault(solver, mdp, ball), mdp, ball)
