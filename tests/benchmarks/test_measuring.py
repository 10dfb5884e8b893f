"""The measuring code, on clocks that only the test moves."""

import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from drqi.benchmarks import clocks, peers, trials
from drqi.benchmarks.answers import Truth, WrongAnswer, prove, values_of
from drqi.benchmarks.cases import SolveCase
from drqi.benchmarks.measuring import Peer, TimedCall, measure
from drqi.benchmarks.workloads import Workload, _chain, solve
from drqi.core.errors import InputError, SolverError


class Machine:
    now, pace = 0.0, 1.0

    def job(self, seconds, answer=1.0):
        def run():
            self.now += seconds * self.pace
            return np.array([answer])

        return run

    def seconds(self, call):
        started = self.now
        call()
        return self.now - started

    def trial(self, **changes):
        clock = clocks.Clock("imagined", self.seconds)
        return replace(TimedCall(self.job(0.03), self.job(0.01), "", "", 0, clock=clock), **changes)


def test_the_ratio_is_immune_to_a_machine_that_slows_down():
    machine = Machine()

    def yardstick():
        machine.pace *= 1.5
        machine.job(0.01)()

    record = measure(machine.trial(yardstick=yardstick)).record
    assert (record.spread, record.clock) == (pytest.approx([3, 3]), "imagined")


def test_a_slow_peer_leaves_the_case_its_rounds():
    machine = Machine()
    slow = {"slow": lambda: Peer({"only": machine.job(30)}, 0)}
    beside = measure(machine.trial(peers=slow)).record
    assert beside.rounds == measure(machine.trial()).record.rounds > 1
    assert beside.peers["slow"].ratio == pytest.approx(0.001)


def test_a_peer_gets_its_fastest_setting_that_is_right():
    job = (machine := Machine()).job
    settings = {"default": job(0.06), "best": job(0.02), "wrong": job(0.01, 2.0), "slow": job(1)}
    seen = measure(machine.trial(peers={"peer": lambda: Peer(settings, 0.5)})).record.peers["peer"]
    assert (seen.setting, seen.ratio, seen.difference) == ("best", pytest.approx(1.5), 0)


def test_a_peer_that_disagrees_fails_the_case():
    machine = Machine()
    wrong = Peer({"only": machine.job(0.01, 1 + 1e-6)}, 1e-8)
    with pytest.raises(WrongAnswer, match="other differs by 1e-06"):
        measure(machine.trial(peers={"other": lambda: wrong}))


@pytest.mark.deep
def test_quantecon_is_tried_at_several_k_and_agrees_at_each():
    workload = SolveCase("frozenlake", "nominal").workload()
    peer = peers.SOLVERS["quantecon-best"][1](workload)
    assert {"k = 1", "k = 5", "k = 20", "k = 80"} <= peer.settings.keys()
    for run in peer.settings.values():
        np.testing.assert_allclose(run(), solve(workload).values, rtol=0, atol=peer.tolerance)


def test_the_sparse_solve_gives_the_chains_values():
    # Two steps from the end: v1 = -1 + v0 / 20, and v0 = -1 + v0 / 20 + 9 v1 / 20.
    first = -1.45 / (0.95 - 0.45 / 20)
    for run in peers.sparse_solve(Workload(_chain(3, 0.5), None)).settings.values():
        np.testing.assert_allclose(run(), [first, -1 + first / 20, 0])


def test_an_answer_that_goes_wrong_on_later_calls_is_caught():
    workload, calls = SolveCase("frozenlake", "nominal").workload(), []

    def drifting(task):
        calls.append(None)
        return solve(task).values + (len(calls) > 1)

    with pytest.raises(WrongAnswer, match="an error of 1"):
        measure(trials.solving(workload, drifting))


def test_libraries_get_one_thread_while_they_are_timed():
    machine, seen = Machine(), set()

    def yardstick():
        seen.update(pool["num_threads"] for pool in threadpool_info())
        machine.job(0.01)()

    with threadpool_limits(2):
        measure(machine.trial(yardstick=yardstick))
    assert seen == {1}


needs_linux = pytest.mark.skipif(clocks.OWN_TIME is clocks.WALL, reason="needs Linux's counters")


@needs_linux
@pytest.mark.parametrize(
    ("elapsed", "working", "queued", "waits", "expected"),
    [
        pytest.param(9, 2, 7, 0, 2, id="a busy machine"),
        pytest.param(9, 2, 0, 0, 2, id="a busy host of a virtual machine"),
        pytest.param(9, 2, 0, 1, 9, id="a sleep"),
        pytest.param(9, 2, 4, 1, 5, id="a sleep on a busy machine"),
        pytest.param(2, 4, 0, 1, 4, id="two threads"),
    ],
)
def test_what_counts_as_a_calls_own_time(monkeypatch, elapsed, working, queued, waits, expected):
    done = []
    counters = SimpleNamespace(
        perf_counter=lambda: elapsed * len(done), process_time=lambda: working * len(done)
    )
    monkeypatch.setattr(clocks, "time", counters)
    monkeypatch.setattr(clocks, "_queued", lambda: {"thread": 100 + queued * len(done)})
    usage = lambda _: SimpleNamespace(ru_nvcsw=waits * len(done))  # noqa: E731
    monkeypatch.setattr("resource.getrusage", usage)
    assert clocks.OWN_TIME.seconds(lambda: done.append(None)) == expected


def test_the_real_clock_sees_a_sleep():
    # Only a lower limit, and on the longest of a few, so that no load can fail it.
    assert max(clocks.OWN_TIME.seconds(lambda: time.sleep(0.02)) for _ in range(5)) > 0.01


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.05, np.inf], None),
        ([1.2, np.inf], "state 0 has the value 1.2"),
        ([np.nan, np.inf], "state 0 has the value nan"),
        ([1, 1e300], "state 1"),
        ([1, -np.inf], "state 1"),
        ([[1], [np.inf]], r"shape \(2, 1\)"),
        (([1, 2], "policy"), "one value for each state"),
        ({0: 1, 1: np.inf}, "not this dict"),
    ],
)
def test_values_are_held_to_the_truth(values, message):
    truth = Truth(np.array([1, np.inf]), np.full(2, 0.1))
    if message is None:
        truth.check(values_of(values))
    else:
        with pytest.raises(WrongAnswer, match=message):
            truth.check(values_of(values))


def test_the_proof_is_as_tight_as_rounding_permits_and_its_error_is_allowed_for():
    def solve_to(tol):
        if tol < 0.05:
            raise SolverError("rounding")
        return SimpleNamespace(values=np.zeros(1), error_bound=tol)

    assert prove(solve_to, tol=10).allowance == pytest.approx([10.1])
    assert prove(solve_to, tol=1).allowance == pytest.approx([1.1])
    with pytest.raises(InputError, match=r"cannot prove .* rounding"):
        prove(solve_to, tol=0.01)
