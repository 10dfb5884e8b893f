"""Code that hangs or crashes does no harm, and leaves nothing behind."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from tests.testing.zoo import l1_for_tv

from drqi.testing import check_worst_case

COIN = {"p": [0.5, 0.5], "v": [1, 0], "radius": 0.2}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:Warning")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def soon(is_done, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.02)
    return is_done()


def sleeper(pids):
    """A shell that notes its own id and that of its child, and waits."""
    return f"sleep 600 & echo $$ $! >> {shlex.quote(str(pids))}; wait"


def test_a_busy_loop_is_stopped(finding):
    def spins(p, v, radius):
        while True:
            pass

    before = set(threading.enumerate())
    assert finding(check_worst_case, spins, "tv", inputs=[COIN], time_limit=0.02).kind == "hang"
    assert soon(lambda: set(threading.enumerate()) <= before)


def test_code_that_cannot_be_stopped_costs_one_thread_and_hides_nothing(failure):
    release = threading.Event()

    def blocks(p, v, radius):
        if radius == 0:
            release.wait()
        return l1_for_tv(p, v, radius)

    before, inputs = set(threading.enumerate()), [COIN | {"radius": 0}] * 3 + [COIN]
    for _ in range(2):
        report = failure(check_worst_case, blocks, "tv", inputs=inputs, time_limit=0.3)
        assert [finding.kind for finding in report.findings] == ["unsafe", "hang"]
        assert len(set(threading.enumerate()) - before) == 1
    release.set()


@on_linux
@pytest.mark.parametrize("isolate", [False, True])
def test_a_hang_leaves_no_process(isolate, finding, tmp_path):
    def waits(p, v, radius):
        subprocess.Popen(sleeper(tmp_path / "pids"), shell=True).wait()

    bystander, options = subprocess.Popen(["sleep", "600"]), {"isolate": isolate, "time_limit": 0.3}
    assert finding(check_worst_case, waits, "tv", inputs=[COIN] * 3, **options).kind == "hang"
    assert soon(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())), 5)
    assert bystander.poll() is None
    bystander.kill()


@on_linux
@pytest.mark.parametrize(
    ("target", "ending"),
    [
        ("function", signal.SIGTERM),
        pytest.param("program", signal.SIGTERM, marks=pytest.mark.deep),
        pytest.param("function", signal.SIGKILL, marks=pytest.mark.deep),
        pytest.param("program", signal.SIGKILL, marks=pytest.mark.deep),
    ],
)
def test_a_signal_to_the_command_ends_its_children(target, ending, tmp_path):
    pids = tmp_path / "pids"
    (tmp_path / "waiting.py").write_text(f"import os\ndef f(*_): os.system({sleeper(pids)!r})")
    code = {
        "function": ["waiting:f"],
        "program": ["--command", shlex.join(["sh", "-c", sleeper(pids)])],
    }
    words = [sys.executable, "-m", "drqi", "check", *code[target], "--ball=tv", "--effort=quick"]
    with subprocess.Popen(words, cwd=tmp_path) as command:
        assert soon(lambda: pids.exists() and pids.read_text())
        command.send_signal(ending)
    assert soon(lambda: not any(map(is_running, pids.read_text().split())), 5)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda p, v, r: ctypes.PyDLL(None).sleep(60), "hang"),  # It keeps the interpreter's lock.
        (lambda p, v, r: os._exit(3), "exception"),
        (lambda p, v, r: v.sort() or 0.3, "modified input"),
        (lambda p, v, r: (x for x in p), "malformed"),
        (l1_for_tv, "unsafe"),
    ],
)
def test_isolated_code_can_do_no_harm(function, kind, finding):
    options = {"inputs": [COIN], "isolate": True, "time_limit": 0.1 if kind == "hang" else 10}
    assert finding(check_worst_case, function, "tv", **options).kind == kind
