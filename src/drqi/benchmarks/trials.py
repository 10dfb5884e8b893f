"""Each kind of case, made ready to run."""

import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec

import numpy as np

from drqi import fast
from drqi.benchmarks import TOL, peers
from drqi.benchmarks.answers import Truth, WrongAnswer, prove
from drqi.benchmarks.clocks import WALL
from drqi.benchmarks.measuring import Peer, TimedCall, threads
from drqi.benchmarks.workloads import Solver, Workload, bellman_residual, instance, solve
from drqi.core.arrays import Floats
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.fast.operator import Operator
from drqi.learn.fit import fit
from drqi.simulate.sampling import sample

# How far values move between warm sweeps, as a share of their range.
_STEP = 1e-4
_LOGGED_ROWS = 1_000_000


def solving(workload: Workload, solver: Solver, rivals: Sequence[str] = ()) -> TimedCall:
    """`rivals` names peers; one whose library is missing is left out."""
    found = {name: peers.SOLVERS[name] for name in rivals}
    ready: dict[str, Callable[[], Peer]] = {
        name: partial(set_up, workload)
        for name, (module, set_up) in found.items()
        if find_spec(module)
    }
    truth = cache(partial(_truth, workload))  # A declined case needs none.
    return replace(
        on(workload.mdp, partial(solver, workload)),
        tolerance=workload.tol,
        check=lambda values: truth().check(values),
        peers=ready,
    )


def _truth(workload: Workload) -> Truth:
    truth = prove(lambda tol: solve(replace(workload, tol=tol)), tol=workload.tol)
    # drqi's solver is held to its own proof, so that proof gets a check from other code.
    if not (residual := bellman_residual(workload, truth.values)) <= 2 * workload.tol:
        raise WrongAnswer(f"a Bellman step moves drqi's proved values by {residual:.2g}")
    return truth


def sweeping(workload: Workload) -> TimedCall:
    """A warm sweep of every row. The values differ from the last sweep's, as they do in a solve."""
    return replace(_warm_sweeps(workload, solve(workload).values), tolerance=2 * TOL)


def _warm_sweeps(workload: Workload, values: Floats) -> TimedCall:
    operator = Operator(workload._problem)
    nearby = values + _STEP * np.ptp(values) * np.sin(np.arange(len(values)))

    def run() -> Floats:
        operator.apply(nearby, every=True)
        return operator.apply(values, every=True)

    return replace(on(workload.mdp, run), units=2)


def against_cvxpy(workload: Workload, *, warm: bool = False) -> TimedCall:
    """One Bellman step with one reward per pair: a public call, or a sweep as within a solve."""
    mdp = MDP(workload.mdp.transitions, workload.mdp.rewards, workload.mdp.gamma)
    workload, values = replace(workload, mdp=mdp), np.linspace(0, 1, mdp.n_states)
    rivals: dict[str, Callable[[], Peer]] = {
        "cvxpy-stacked": partial(peers.stacked_cvxpy, workload, values),
        "cvxpy-per-pair": partial(peers.cvxpy_per_pair, workload, values),
    }
    if warm:
        return replace(_warm_sweeps(workload, values), peers=rivals)
    return replace(
        on(mdp, lambda: fast.bellman(mdp, values, workload.ball).max(axis=1)), peers=rivals
    )


def threading(workload: Workload) -> TimedCall:
    """A solve on all cores against the same on one, by the wall clock."""

    def on_threads(count: int) -> Floats:
        with threads(count):
            return solve(workload).values

    single = partial(on_threads, 1)
    expected = single()

    def check(values: Floats) -> None:
        if not np.array_equal(values, expected):
            raise WrongAnswer("the values depend on the number of threads")

    return replace(
        on(workload.mdp, partial(on_threads, os.cpu_count() or 1)),
        yardstick=single,
        yardstick_name="one thread",
        check=check,
        clock=WALL,
    )


def fitting(model: str, method: str) -> TimedCall:
    """From columns in memory to a policy and its bound."""
    mdp = instance(model, 0.99)
    log = sample(mdp, _LOGGED_ROWS, seed=0, max_steps=100)
    columns = (log.state_indices, log.action_indices, log.rewards, log.next_indices)

    def run() -> list[float | None]:
        # A new log each time, since a log remembers its counts.
        fresh = Log(*columns, terminated=log.terminated, truncated=log.truncated)
        return [fit(fresh, gamma=mdp.gamma, reward_range=(0, 1), method=method).lower_bound]

    def count_rows() -> object:
        pairs = log.state_indices * mdp.n_actions + log.action_indices
        return np.unique(pairs * (mdp.n_states + 1) + log.next_indices, return_counts=True)

    digest = f"{zlib.crc32(log.next_indices.astype('<i8').data):08x}"
    return TimedCall(run, count_rows, "counting the rows", digest, 10 * TOL)


def on(mdp: MDP, run: Callable[[], object]) -> TimedCall:
    """A call whose yardstick is a mat-vec of the model."""
    # Sums to six digits, since the last bits of a random model may differ between processors.
    table = mdp.table
    sums = f"{np.square(table.weights).sum():.6g}/{mdp.rewards.sum():.6g}"
    digest = f"{zlib.crc32(table.columns.astype('<i4', copy=False).data):08x}/{sums}"
    return TimedCall(run, peers.mat_vec(mdp), "mat-vec", digest, TOL, len(table.columns))
