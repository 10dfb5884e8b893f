"""Timing a case in turns with its yardstick and its peers, so that all meet the same machine."""

import gc
import math
import os
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from drqi.benchmarks.answers import WrongAnswer, counts_of, summary, values_of
from drqi.benchmarks.clocks import OWN_TIME, Clock
from drqi.benchmarks.runs import PeerRecord, Record
from drqi.core.arrays import Floats

_SHORTEST_TIMING = 0.01
_SECONDS_PER_PEER = 2.0
_MOST_ROUNDS = 41
# The fewest rounds, for a round that takes less than so many seconds.
_FEWEST_ROUNDS = {0.5: 7, 2.0: 5, math.inf: 3}
# A peer's fastest few settings are timed again if they are within this factor of the best.
_FINALISTS, _FINAL_ROUNDS, _CLOSE = 3, 2, 1.3

# Called with (target, setup, rounds), it runs setup and then target in each round.
Driver: TypeAlias = Callable[[Callable[[], object], Callable[[], None], int], object]


def _largest_difference(theirs: Floats, ours: Floats) -> float:
    return float(np.abs(theirs - ours).max())


@dataclass(frozen=True)
class Peer:
    """Another solver. The fastest of its `settings` that gives a right answer is the one timed.

    tolerance: how far its answer may be from ours; None if it solves another problem.
    """

    settings: dict[str, Callable[[], Any]]
    tolerance: float | None
    difference: Callable[[Any, Floats], float] = _largest_difference


@dataclass(frozen=True)
class TimedCall:
    """A case that is ready to run.

    run: gives values, or an object with `values` and perhaps counts; None declines the case.
    check: raises WrongAnswer. units: how many of the things measured one call does.
    processes: the number of rounds, if `run` starts a process, which reports its own `peak_bytes`.
    budget: the seconds that the rounds may take, once there are the fewest of them.
    peak: measures the memory of one call, in place of `tracemalloc`.
    """

    run: Callable[[], Any]
    yardstick: Callable[[], object]
    yardstick_name: str
    problem: str
    tolerance: float
    nonzeros: int = 0
    check: Callable[[Floats], None] = lambda values: None
    peers: dict[str, Callable[[], Peer]] = field(default_factory=dict)
    units: int = 1
    clock: Clock = OWN_TIME
    processes: int = 0
    budget: float = 0.5
    peak: Callable[[], int | None] | None = None


@dataclass(frozen=True)
class Measurement:
    """`ratios` has time / yardstick for each round; `result` is what the last call returned."""

    record: Record
    ratios: list[float]
    result: Any


@dataclass
class _Stopwatch:
    """Repeats a short call until the clock can resolve it."""

    call: Callable[[], Any]
    clock: Clock
    repeats: int = 1
    result: Any = None
    times: list[float] = field(default_factory=list)

    def __call__(self) -> None:
        self.times.append(max(self.clock.seconds(self._repeat), 1e-9) / self.repeats)

    def _repeat(self) -> None:
        for _ in range(self.repeats):
            self.result = self.call()

    def calibrate(self) -> float:
        """Choose the repeats, forget the times so far, and return the length of a round."""
        while len(self.times) < 2:  # The first call may compile or fill caches.
            self()
        while self.times[-1] * self.repeats < _SHORTEST_TIMING:
            self.repeats *= 2
            self()
        length = self.times[-1] * self.repeats
        self.times.clear()
        return length


def in_turns(target: Callable[[], object], setup: Callable[[], None], rounds: int) -> None:
    for _ in range(rounds):
        setup()
        target()


def threads(count: int) -> AbstractContextManager[object]:
    return patch.dict(os.environ, DRQI_THREADS=str(count))


@contextmanager
def _undisturbed() -> Iterator[None]:
    """One thread, no garbage collector, and no tracing by a coverage tool."""
    tracer, collects = sys.gettrace(), gc.isenabled()
    with threads(1), threadpool_limits(1):
        sys.settrace(None)
        gc.disable()
        try:
            yield
        finally:
            sys.settrace(tracer)
            if collects:
                gc.enable()


def measure(trial: TimedCall, drive: Driver = in_turns) -> Measurement | None:
    """None if the solver declines the trial."""
    own, yardstick = _Stopwatch(trial.run, trial.clock), _Stopwatch(trial.yardstick, trial.clock)
    rivals: dict[str, tuple[str, float | None, _Stopwatch]] = {}
    if trial.processes:
        with threads(1):
            drive(own, yardstick, trial.processes)
        rounds, peak = trial.processes, own.result.peak_bytes
    else:
        own()  # It may load libraries, whose threads can be limited only afterwards.
        if own.result is None:
            return None
        trial.check(first := values_of(own.result))
        peers = {name: set_up() for name, set_up in trial.peers.items()}
        with _undisturbed():
            peak = trial.peak() if trial.peak else _peak_bytes(trial.run)
            rivals = {name: _tuned(name, peer, first, trial.clock) for name, peer in peers.items()}
            watches = [watch for *_, watch in rivals.values()]
            rounds = _take_turns(own, yardstick, watches, trial.budget, drive)
    trial.check(values := values_of(own.result))
    # A driver may add a round under a profiler.
    times = np.array(own.times[:rounds]) / trial.units
    ratios = times / yardstick.times[:rounds]
    low, ratio, high = np.quantile(ratios, (0.25, 0.5, 0.75)).tolist()
    record = Record(
        seconds=float(np.median(times)),
        ratio=ratio,
        spread=[low, high],
        yardstick=trial.yardstick_name,
        clock=trial.clock.name,
        rounds=rounds,
        problem=trial.problem,
        nonzeros=trial.nonzeros,
        answer=summary(values),
        tolerance=trial.tolerance,
        counts=counts_of(own.result),
        peak_bytes=peak,
        peers={
            name: PeerRecord(
                float(np.median(times[: len(watch.times)] / watch.times[:rounds])),
                difference,
                setting,
            )
            for name, (setting, difference, watch) in rivals.items()
        },
    )
    return Measurement(record, ratios.tolist(), own.result)


def _peak_bytes(call: Callable[[], object]) -> int:
    """The most memory that the call holds beyond its input."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _tuned(
    name: str, peer: Peer, ours: Floats, clock: Clock
) -> tuple[str, float | None, _Stopwatch]:
    """The peer's best setting, how far its answer is from ours, and its calibrated stopwatch."""
    watches = {setting: _Stopwatch(call, clock) for setting, call in peer.settings.items()}
    next(iter(watches.values()))()  # The first call may compile.
    for watch in watches.values():
        watch()
    right, differences = list(watches), {}
    if peer.tolerance is not None:
        differences = {key: peer.difference(watch.result, ours) for key, watch in watches.items()}
        right = [setting for setting in watches if differences[setting] <= peer.tolerance]
        if not right:
            least = min(differences.values())
            raise WrongAnswer(f"{name} differs by {least:.2g}, more than {peer.tolerance:.2g}")
    finalists = sorted(right, key=lambda setting: min(watches[setting].times))[:_FINALISTS]
    least = min(watches[finalists[0]].times)
    finalists = [setting for setting in finalists if min(watches[setting].times) <= _CLOSE * least]
    if len(finalists) > 1:
        for setting in finalists * _FINAL_ROUNDS:
            watches[setting]()
    best = min(finalists, key=lambda setting: min(watches[setting].times))
    watches[best].calibrate()
    return best, differences.get(best), watches[best]


def _take_turns(
    own: _Stopwatch, yardstick: _Stopwatch, peers: list[_Stopwatch], budget: float, drive: Driver
) -> int:
    """Fill the stopwatches, and return the number of rounds."""
    length = own.calibrate() + yardstick.calibrate()
    fewest = next(rounds for limit, rounds in _FEWEST_ROUNDS.items() if length < limit)
    rounds = max(fewest, min(_MOST_ROUNDS, int(budget / length)))
    # A driver may time its target too, so that is always a single call.
    target, before = (own, [yardstick]) if own.repeats == 1 else (own.call, [yardstick, own])

    def setup() -> None:
        gc.collect(0)
        # A slow peer drops out, since it must not cost the rounds that show the case's noise.
        for peer in peers:
            if sum(peer.times) * peer.repeats < _SECONDS_PER_PEER:
                peer()
        for watch in before:
            watch()

    drive(target, setup, rounds)
    return rounds
