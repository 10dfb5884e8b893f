"""Each kind of case, made ready to run."""

import json
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from drqi.benchmarks import peers
from drqi.benchmarks.measuring import TimedCall, WrongAnswer
from drqi.benchmarks.workloads import TOL, Solver, Workload, bellman_residual, instance, solve
from drqi.core.arrays import Floats
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.fast import bellman
from drqi.fast.operator import Operator
from drqi.learn.fit import fit
from drqi.simulate.sampling import sample

# How far values move between warm sweeps, as a share of their range.
_STEP = 1e-4
_LOGGED_ROWS = 1_000_000

# A probe runs in a new interpreter, and may fill `answer`. Linux reports the peak memory; the
# portable ru_maxrss would include the parent's.
_PROBE = """
import atexit, json, os
answer = []

@atexit.register
def report():
    lines = open("/proc/self/status") if os.path.exists("/proc/self/status") else []
    peaks = (1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
    print(json.dumps([answer, next(peaks, None)]))
"""


@dataclass(frozen=True)
class _Report:
    values: list[float]
    peak_bytes: int | None


def threads(count: int) -> AbstractContextManager[object]:
    return patch.dict(os.environ, DRQI_THREADS=str(count))


def solving(workload: Workload, solver: Solver, rivals: Sequence[str] = ()) -> TimedCall:
    """`rivals` names peers; one whose library is missing is left out."""
    found = {name: peers.SOLVERS[name] for name in rivals}
    ready: dict[str, Callable[[], peers.Peer]] = {
        name: partial(set_up, workload)
        for name, (module, set_up) in found.items()
        if find_spec(module)
    }
    trial = _on(workload.mdp, partial(solver, workload))
    return replace(trial, check=partial(_check_fixed_point, workload), peers=ready)


def sweeping(workload: Workload) -> TimedCall:
    """A warm sweep of every row. The values differ from the last sweep's, as they do in a solve."""
    return replace(_warm_sweeps(workload, solve(workload).values), tolerance=2 * TOL)


def _warm_sweeps(workload: Workload, values: Floats) -> TimedCall:
    operator = Operator(workload._problem)
    nearby = values + _STEP * np.ptp(values) * np.sin(np.arange(len(values)))

    def run() -> Floats:
        operator.apply(nearby, every=True)
        return operator.apply(values, every=True)

    return replace(_on(workload.mdp, run), units=2)


def against_cvxpy(workload: Workload, *, warm: bool = False) -> TimedCall:
    """One Bellman step with one reward per pair: a public call, or a sweep as within a solve."""
    mdp = MDP(workload.mdp.transitions, workload.mdp.rewards, workload.mdp.gamma)
    workload, values = replace(workload, mdp=mdp), np.linspace(0, 1, mdp.n_states)
    rivals: dict[str, Callable[[], peers.Peer]] = {
        "cvxpy-stacked": partial(peers.stacked_cvxpy, workload, values),
        "cvxpy-per-pair": partial(peers.cvxpy_per_pair, workload, values),
    }
    if warm:
        return replace(_warm_sweeps(workload, values), peers=rivals)
    return replace(_on(mdp, lambda: bellman(mdp, values, workload.ball).max(axis=1)), peers=rivals)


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
        _on(workload.mdp, partial(on_threads, os.cpu_count() or 1)),
        yardstick=single,
        yardstick_name="one thread",
        check=check,
        clock=time.perf_counter,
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


def process(script: str, rounds: int, *, cold: bool = False) -> TimedCall:
    """A new interpreter, by the wall clock; `cold` gives it an empty cache of compiled code."""
    return TimedCall(
        partial(_probe, script, cold),
        partial(_probe, "import numpy", False),
        "importing NumPy",
        f"{zlib.crc32(script.encode()):08x}",
        TOL,
        clock=time.perf_counter,
        processes=rounds,
    )


def _probe(script: str, cold: bool) -> _Report:
    with TemporaryDirectory() as folder:
        settings = {**os.environ, **({"NUMBA_CACHE_DIR": folder} if cold else {})}
        command = (sys.executable, "-c", _PROBE + script)
        done = subprocess.run(command, env=settings, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the process ended with status {done.returncode}: {done.stderr[-300:]}")
    return _Report(*json.loads(done.stdout.splitlines()[-1]))


def _on(mdp: MDP, run: Callable[[], object]) -> TimedCall:
    # Sums to six digits, since the last bits of a random model may differ between processors.
    table = mdp.table
    sums = f"{np.square(table.weights).sum():.6g}/{mdp.rewards.sum():.6g}"
    digest = f"{zlib.crc32(table.columns.astype('<i4', copy=False).data):08x}/{sums}"
    return TimedCall(run, peers.mat_vec(mdp), "mat-vec", digest, TOL, len(table.columns))


def _check_fixed_point(workload: Workload, values: Floats) -> None:
    """Values within tol of the fixed point move by at most 2 tol in a Bellman step."""
    if values.shape != (workload.mdp.n_states,):
        raise WrongAnswer(f"the values have shape {values.shape}, not ({workload.mdp.n_states},)")
    residual = bellman_residual(workload, values)
    if not residual <= 2 * workload.tol:
        raise WrongAnswer(
            f"a Bellman step moves a value by {residual:.2g}, and tol is {workload.tol:g}"
        )
