"""drqi's solver with a fault planted in it, for `drqi bench run --solver`."""

import time

from drqi.benchmarks.workloads import solve


def slow(workload):
    """One and a half times the processor time."""
    started = time.process_time()
    result = solve(workload)
    deadline = started + 1.5 * (time.process_time() - started)
    while time.process_time() < deadline:
        pass
    return result


def shifted(workload):
    """Too high by so little that a Bellman step cannot tell: only a comparison can."""
    return solve(workload).values + 5 * workload.tol


def one_state_off(workload):
    """Wrong at a state that the saved summary may miss."""
    values = solve(workload).values.copy()
    values[1] += 10 * workload.tol
    return values
