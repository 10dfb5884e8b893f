"""Faults to plant in a solver, and drqi's solver with each for `drqi bench run --solver`."""

import time
from functools import partial

import numpy as np

from drqi.benchmarks.workloads import solve


def slowly(solver, *args):
    """One and a half times the processor time."""
    started = time.process_time()
    result = solver(*args)
    deadline = started + 1.5 * (time.process_time() - started)
    while time.process_time() < deadline:
        pass
    return result


def sleepily(solver, *args):
    """The same processor time, and then a sleep as long."""
    started = time.process_time()
    result = solver(*args)
    time.sleep(time.process_time() - started)
    return result


def wrongly(solver, *args, by):
    """Wrong at one state, which a saved summary would miss."""
    result = solver(*args)
    values = np.array(getattr(result, "values", result))
    values[1] += by
    return values


slow = partial(slowly, solve)
sleepy = partial(sleepily, solve)
wrong = partial(wrongly, solve, by=5e-8)
