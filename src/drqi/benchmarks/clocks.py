"""Clocks that time one call.

Processor time misses a solver that sleeps, or waits for a lock, a child process or a GPU. The wall
clock sees these, but also the time for which other programs hold the processor. Linux counts that
time for each thread, so it can be taken off.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_THREADS = Path("/proc/self/task")


@dataclass(frozen=True)
class Clock:
    name: str
    seconds: Callable[[Callable[[], object]], float]


def _elapsed(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _working_or_waiting(call: Callable[[], object]) -> float:
    from resource import RUSAGE_THREAD, getrusage

    before = _queued()
    waits, started = getrusage(RUSAGE_THREAD).ru_nvcsw, time.process_time()
    elapsed = _elapsed(call)
    working = time.process_time() - started
    if getrusage(RUSAGE_THREAD).ru_nvcsw == waits:  # It never gave up the processor by itself.
        return working
    queued = sum(seconds - before.get(thread, 0) for thread, seconds in _queued().items())
    return max(working, elapsed - queued)


def _queued() -> dict[str, float]:
    """For how long each thread has been ready to run while no processor was free."""
    found = {}
    for thread in _THREADS.iterdir():
        with suppress(OSError):  # The thread has just ended.
            found[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    return found


def _children_working(call: Callable[[], object]) -> float:
    from resource import RUSAGE_CHILDREN, getrusage

    before = getrusage(RUSAGE_CHILDREN)
    call()
    after = getrusage(RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


WALL = OWN_TIME = CHILD_TIME = Clock("wall", _elapsed)
if Path("/proc/self/schedstat").exists():
    OWN_TIME = Clock("processor and waiting", _working_or_waiting)
    CHILD_TIME = Clock("processor", _children_working)
