"""Resuming a curve, and making it in other processes or on a Dask cluster."""

import os
import threading
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import drqi
from drqi.proofs_checks import learning_curve, sweep
from drqi.proofs_checks.fingerprint import fingerprint
from drqi.simulate.linear import random_linear_mdp

MODEL = random_linear_mdp(10, 3, 3, 0.9, seed=0)
RUNS = 6


def curve(before=lambda: None, **options):
    """Its learner calls `before`, and then takes the most logged actions."""

    def learner(log, gamma, delta):
        before()
        visits = np.zeros((10, 3))
        np.add.at(visits, (log.state_indices, log.action_indices), log.counts)
        return visits.argmax(axis=1)

    options = {"sizes": [100, 1e12], "seeds": 3, "certified": False} | options
    return learning_curve(MODEL, None, methods=learner, **options).table.to_pylist()


def on_call(number, folder, act):
    """A function that acts on that call, counted in a file, so that all processes agree."""

    def before():
        with Path(folder, "calls").open("a") as file:
            file.write(".")
        if Path(folder, "calls").stat().st_size == number:
            act()

    return before


def impatient(time):
    return import_module("dask").config.set({"distributed.comm.timeouts.connect": time})


def interrupt():
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def local():
    rows = curve()
    assert len({row["loss"] for row in rows}) == RUNS
    return rows


@pytest.fixture
def start():
    """Starts a cluster of one worker with one thread, in this process by default."""
    distributed = pytest.importorskip("distributed")
    place = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    sizes = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    return partial(distributed.LocalCluster, **place, **sizes, silence_logs=50)


def test_an_interrupted_curve_makes_only_the_missing_runs(local, tmp_path, capsys):
    before = on_call(5, tmp_path, interrupt)
    with pytest.raises(KeyboardInterrupt):
        curve(before, folder=tmp_path)
    assert curve(before, folder=tmp_path) == local
    assert (tmp_path / "calls").stat().st_size == RUNS + 1
    assert "6 runs, 4 of them already finished" in capsys.readouterr().err


def test_only_a_long_curve_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(sweep, "_QUIET_SECONDS", 1e9)
    curve()
    monkeypatch.setattr(sweep, "_QUIET_SECONDS", 0)
    curve(progress=False)
    assert capsys.readouterr().err == ""
    curve()
    assert "3 of 6 runs" in capsys.readouterr().err


def test_runs_are_not_resumed_once_an_input_has_changed(tmp_path):
    def loss(action, model=MODEL, **options):
        methods = {"mine": lambda *_: [action] * 10}
        options |= {"seeds": 1, "certified": False, "folder": tmp_path}
        return learning_curve(model, None, [10], methods=methods, **options).table["loss"][0]

    other = random_linear_mdp(10, 3, 3, 0.9, seed=1)
    assert len({loss(0), loss(1), loss(0, other), loss(0, horizon=2), loss(0)}) == 4
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    "source",
    [
        "def f(): return {}",
        "def f(rate={}): return rate",
        "RATE = {}\ndef f(): return [RATE for _ in 'a']",
        "OPTIONS = dict(rate={})\ndef f(): return OPTIONS",
        "def g(): return {}\ndef f(): return g() + f()",
        "import numpy\nTABLE = numpy.arange({})\ndef f(): return numpy.sum(TABLE)",
        "import functools\nf = functools.partial(max, {})",
        "class F:\n def __call__(self): return {}\nf = F()",
        "class F:\n def __call__(self): return self.rate\nf = F()\nf.rate = {}",
        "class F:\n def go(self): return self.step()\n def step(self): return {}\nf = F().go",
        "class F:\n def step(self): return {}\ndef f(): return F().step()",
        "import threading\nLOCK = threading.Lock()\ndef f():\n with LOCK: return {}",
    ],
)
def test_a_fingerprint_changes_with_the_learner_and_only_then(source):
    def of(number):
        names = {"__name__": "script"}
        exec(source.format(number), names)
        return fingerprint(names["f"])

    assert of(1) == of(1) != of(2)


def test_a_cluster_with_one_thread_makes_the_runs_and_gives_the_local_numbers(local, start):
    here = threading.get_ident()

    def elsewhere():
        assert threading.get_ident() != here

    with start() as running, running.get_client() as client:
        assert curve(elsewhere, scheduler=running.scheduler_address) == local
        assert curve(elsewhere, scheduler=client) == local
        with pytest.raises(ZeroDivisionError):
            curve(lambda: 1 / 0, scheduler=client)
        assert client.status == "running"


@pytest.mark.deep
def test_a_worker_killed_half_way_changes_no_number(local, start, tmp_path):
    with start(processes=True) as running:
        dying = on_call(4, tmp_path, partial(os._exit, 1))
        assert curve(dying, scheduler=running.scheduler_address) == local
    assert (tmp_path / "calls").stat().st_size > RUNS


@pytest.mark.deep
def test_a_run_that_kills_every_worker_gets_a_message(start, tmp_path):
    with start(processes=True) as running, pytest.raises(drqi.SolverError, match="each worker"):
        curve(partial(os._exit, 1), seeds=1, scheduler=running.scheduler_address, folder=tmp_path)


@pytest.mark.deep
def test_two_processes_give_the_local_numbers_or_say_that_one_died(local):
    assert curve(workers=2) == local
    with pytest.raises(drqi.SolverError, match="worker process died"):
        curve(partial(os._exit, 1), workers=2)


def test_a_worker_that_cannot_load_the_work_gets_a_message(start):
    class Unloadable:
        def __call__(self):
            pass

        def __reduce__(self):
            return import_module, ("absent_module",)

    with start() as running, pytest.raises(drqi.SolverError, match=r"absent_module.*needs drqi"):
        curve(Unloadable(), scheduler=running.scheduler_address)


def test_a_cluster_without_workers_says_how_to_start_one(local, start, tmp_path):
    with start(n_workers=0) as running, running.get_client() as client:
        advice = f"`dask worker {running.scheduler_address}`. 0 of 6 runs are kept"
        with impatient("0.3s"), pytest.raises(drqi.SolverError, match=advice):
            curve(scheduler=client, folder=tmp_path)
        running.scale(1)
        assert curve(scheduler=client, folder=tmp_path) == local


@pytest.mark.deep
def test_a_lost_scheduler_gets_a_message_and_the_same_call_resumes(local, start, tmp_path):
    before = on_call(4, tmp_path, partial(import_module("time").sleep, 1))
    with impatient("1s"), start() as running:

        def stop_once_some_are_kept():
            while not list(tmp_path.glob("*/*.json")):
                threading.Event().wait(0.01)
            running.sync(running.scheduler.close)

        stopper = threading.Thread(target=stop_once_some_are_kept, daemon=True)
        stopper.start()
        with pytest.raises(drqi.SolverError, match=r"was lost\. [1-5] of 6 runs are kept"):
            curve(before, scheduler=running.scheduler_address, folder=tmp_path)
        stopper.join()
    assert curve(before, folder=tmp_path) == local
