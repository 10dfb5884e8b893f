"""Timing a case in turns with its yardstick and its peers, so that all meet the same machine."""

import gc
import math
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from drqi.benchmarks.peers import Peer
from drqi.benchmarks.runs import PeerRecord, Record
from drqi.core.arrays import Floats

_COUNTS = ("sweeps", "rows_evaluated")
_SAMPLED_STATES = 8
_SHORTEST_TIMING = 0.01
_SECONDS_PER_CASE = 0.5
_SECONDS_PER_PEER = 3.0
_MOST_ROUNDS = 15
# The fewest rounds, for a round that takes less than so many seconds.
_FEWEST_ROUNDS = {0.5: 7, 2.0: 5, math.inf: 3}

Clock: TypeAlias = Callable[[], float]
# Called with (target, setup, rounds), it runs setup and then target in each round.
Driver: TypeAlias = Callable[[Callable[[], object], Callable[[], None], int], object]


class WrongAnswer(Exception):
    """A case's answer contradicts the Bellman equation or a peer."""


@dataclass(frozen=True)
class TimedCall:
    """A case that is ready to run.

    run: gives values, or an object with `values` and perhaps counts; None declines the case.
    check: raises WrongAnswer. units: how many of the things measured one call does.
    processes: the number of rounds, if `run` starts a process, which reports its own `peak_bytes`.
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
    clock: Clock = time.process_time
    processes: int = 0


@dataclass
class _Stopwatch:
    """Repeats a short call until the clock can resolve it."""

    call: Callable[[], Any]
    clock: Clock
    repeats: int = 1
    result: Any = None
    times: list[float] = field(default_factory=list)

    def __call__(self) -> None:
        started = self.clock()
        for _ in range(self.repeats):
            self.result = self.call()
        self.times.append(max(self.clock() - started, 1e-9) / self.repeats)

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


def measure(trial: TimedCall, drive: Driver = in_turns) -> Record | None:
    """The trial's record, or None if its solver declines it."""
    own, yardstick = _Stopwatch(trial.run, trial.clock), _Stopwatch(trial.yardstick, trial.clock)
    if not trial.processes:
        own()
        if own.result is None:
            return None
        trial.check(values_of(own.result))
    peers = {name: set_up() for name, set_up in trial.peers.items()}
    watches = {name: _Stopwatch(peer.run, trial.clock) for name, peer in peers.items()}
    if trial.processes:
        drive(own, yardstick, trial.processes)
        peak = own.result.peak_bytes
    else:
        peak = _time_in_process(own, yardstick, list(watches.values()), drive)
    values, times = values_of(own.result), np.array(own.times) / trial.units
    trial.check(values)
    low, ratio, high = np.quantile(times / yardstick.times, (0.25, 0.5, 0.75)).tolist()
    return Record(
        seconds=float(np.median(times)),
        ratio=ratio,
        spread=[low, high],
        yardstick=trial.yardstick_name,
        rounds=len(times),
        problem=trial.problem,
        nonzeros=trial.nonzeros,
        answer=summary(values),
        tolerance=trial.tolerance,
        counts=counts_of(own.result),
        peak_bytes=peak,
        peers={
            name: PeerRecord(
                float(np.median(times[: len(watch.times)] / watch.times)),
                _difference(name, watch.result, values, peers[name].tolerance),
            )
            for name, watch in watches.items()
        },
    )


def values_of(result: Any) -> Floats:
    values = np.asarray(getattr(result, "values", result), dtype=np.float64)
    if not np.isfinite(values).all():
        raise WrongAnswer("the values hold NaN or infinity")
    return values


def counts_of(result: Any) -> dict[str, int]:
    return {name: int(getattr(result, name)) for name in _COUNTS if hasattr(result, name)}


def summary(values: Floats) -> list[float]:
    """A few numbers, none of which moves further than the values do."""
    if len(values) <= _SAMPLED_STATES:
        return list(values.tolist())
    sampled = values[np.arange(_SAMPLED_STATES) * len(values) // _SAMPLED_STATES]
    return [float(number) for number in (values.min(), values.mean(), values.max(), *sampled)]


def _difference(name: str, theirs: Floats, ours: Floats, tolerance: float | None) -> float | None:
    if tolerance is None:
        return None
    difference = float(np.abs(theirs - ours).max())
    if not difference <= tolerance:
        raise WrongAnswer(f"{name} differs by {difference:.2g}, more than {tolerance:.2g}")
    return difference


def _time_in_process(
    own: _Stopwatch, yardstick: _Stopwatch, peers: list[_Stopwatch], drive: Driver
) -> int:
    """Fill the stopwatches, and return the most memory that one call held beyond its input."""
    tracemalloc.start()
    try:
        own()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    for peer in peers:
        peer.calibrate()
    length = own.calibrate() + yardstick.calibrate()
    fewest = next(rounds for limit, rounds in _FEWEST_ROUNDS.items() if length < limit)
    rounds = max(fewest, min(_MOST_ROUNDS, int(_SECONDS_PER_CASE / length)))
    # A driver may time its target too, so that is always a single call.
    target, before = (own, [yardstick]) if own.repeats == 1 else (own.call, [yardstick, own])

    def setup() -> None:
        # A slow peer drops out, since it must not cost the rounds that show the case's noise.
        for peer in peers:
            if sum(peer.times) * peer.repeats < _SECONDS_PER_PEER:
                peer()
        for watch in before:
            watch()

    gc.disable()
    try:
        drive(target, setup, rounds)
    finally:
        gc.enable()
    return peak
