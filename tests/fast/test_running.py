"""The kernels among threads and processes, on a read-only disk, and under Ctrl-C."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import drqi
from drqi.core import progress
from drqi.fast import compiling, threads
from drqi.simulate.worlds import random_mdp

MDP = random_mdp(60, 3, 5, 0.9, seed=0)
BALLS = [drqi.TV(0.1), drqi.KL(0.1), drqi.Wasserstein(0.1, 1 - np.eye(60))]


def values(ball):
    return drqi.solve(MDP, ball).values


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(threads, "_LEAST_PER_THREAD", 50)
    monkeypatch.setattr(threads, "_MOST_PER_BLOCK", 200)


@pytest.mark.parametrize("ball", BALLS, ids=lambda ball: ball.name)
@pytest.mark.parametrize("count", ["1", "2", "5"])
def test_any_number_of_threads_gives_the_same_bits(ball, count, monkeypatch, request):
    expected = drqi.solve(MDP, ball)
    request.getfixturevalue("small_blocks")
    monkeypatch.setenv("DRQI_THREADS", count)
    found = drqi.solve(MDP, ball)
    assert np.array_equal(found.values, expected.values)
    assert np.array_equal(found.policy, expected.policy)
    assert found.error_bound == expected.error_bound


@pytest.mark.parametrize(
    ("setting", "work", "expected"),
    [("3", 10**7, 3), (" 3 ", 10**7, 3), ("3", 500_000, 2), ("3", 499_999, 1), ("1", 10**7, 1)],
)
def test_threads_are_used_only_where_they_pay(setting, work, expected, monkeypatch):
    monkeypatch.setenv("DRQI_THREADS", setting)
    assert threads.thread_count(work) == expected


@pytest.mark.parametrize(("cores", "expected"), [(1, 1), (4, 4), (64, 8)])
def test_the_default_is_the_cores_up_to_eight(cores, expected, monkeypatch):
    monkeypatch.delenv("DRQI_THREADS", raising=False)
    monkeypatch.setattr(
        os, "sched_getaffinity", lambda process: range(cores * (process == 0)), raising=False
    )
    assert threads.thread_count(10**9) == expected


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5"])
def test_a_bad_number_of_threads_is_named(setting, monkeypatch):
    monkeypatch.setenv("DRQI_THREADS", setting)
    with pytest.raises(drqi.InputError, match="DRQI_THREADS"):
        drqi.solve(MDP)


def test_blocks_share_the_work_and_stay_short_enough_to_interrupt():
    million_each = np.arange(13) * 10**6
    assert threads.blocks(million_each, 2) == [(0, 3), (3, 6), (6, 9), (9, 12)]
    assert threads.blocks(million_each[:4], 1) == [(0, 3)]
    assert threads.blocks(million_each[:5], 1) == [(0, 2), (2, 4)]


@pytest.mark.usefixtures("small_blocks")
def test_callers_in_several_threads_do_not_disturb_each_other():
    expected = [values(ball) for ball in BALLS]
    with ThreadPoolExecutor(6) as pool:
        assert np.array_equal(list(pool.map(values, BALLS * 2)), expected * 2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.usefixtures("small_blocks")
def test_workers_forked_after_a_threaded_solve_can_solve():
    expected = [values(ball) for ball in BALLS]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert np.array_equal(pool.map_async(values, BALLS).get(120), expected)


def test_progress_is_reported_now_and_then(monkeypatch, caplog):
    clock = iter([100, 104, 105, 109, 111])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    reporter = progress.Progress()
    with caplog.at_level(logging.INFO, "drqi"):
        for sweep in range(4):
            reporter.report("sweep %d", sweep)
    assert caplog.messages == ["sweep 1", "sweep 3"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_a_long_solve_shows_progress_and_stops_at_ctrl_c():
    program = """
import logging, signal, numpy as np, drqi
from drqi.core.lowering import problem_of
from drqi.core import progress
from drqi.fast import backend
from drqi.simulate.worlds import random_mdp
signal.signal(signal.SIGINT, signal.default_int_handler)
logging.basicConfig(level="INFO")
progress._SECONDS_BETWEEN = 0.05
problem = problem_of(random_mdp(10_000, 2, 5, 0.9, 0), drqi.TV(0.1))
backend.iterate(problem, None, np.zeros(10_000), 10**12)
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            assert any("sweep" in line for line in run.stderr)
            run.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in run.communicate(timeout=120)[1]
            assert run.returncode == -signal.SIGINT
        finally:
            run.kill()


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    # A file where a folder is needed stops even root, whom permissions do not.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "doubling.py").write_text(
        "from drqi.fast.compiling import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )
    nowhere = str(tmp_path / "__pycache__" / "home")
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA")}
    program = "import logging, doubling; logging.basicConfig(level=20); print(doubling.twice(21))"
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=environment | {"HOME": nowhere, "XDG_CACHE_HOME": nowhere},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "42\n", done.stderr
    assert "compiling kernels: doubling" in done.stderr


def test_an_edit_of_a_callee_in_another_file_outdates_the_cache(tmp_path):
    (tmp_path / "balls").mkdir()
    digests = set()
    for text in ("", "edited = True"):
        (tmp_path / "balls" / "callee.py").write_text(text)
        digests.add(compiling.source_digest.__wrapped__(tmp_path))
    assert len(digests) == 2
