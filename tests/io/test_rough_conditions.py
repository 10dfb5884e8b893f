"""Signals, a full disk and a damaged cache end in a message or go on, and leave nothing behind."""

import errno
import os
import signal
import stat
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import cvxpy
import mpmath
import numba
import pytest

import drqi
from drqi.fast import compiling
from drqi.io.tables import database, writers
from drqi.io.tables.typed import Json
from drqi.reference import precise

resource = pytest.importorskip("resource", reason="needs a POSIX system")
SAMPLE = ("sample", "FrozenLake-v1", "-n", 2000, "-o")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    """Temporary files go there too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@contextmanager
def room_for(size):
    """No file of this process may grow past the size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def signalling(function, number, reaction):
    """The function, after which a signal arrives within a library that reacts in its own way."""

    def interrupted(*args, **kwargs):
        result = function(*args, **kwargs)
        with suppress(*[KeyboardInterrupt] if reaction != "raises" else []):
            signal.raise_signal(number)
        if reaction == "converts":
            raise RuntimeError("the query failed")
        for _ in range(3000):
            time.sleep(0.01)
        print("the signal was lost")
        return result

    return interrupted


@pytest.mark.parametrize("reaction", ["raises", "converts", "swallows"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_or_reading(number, reaction, cli, monkeypatch):
    assert cli(*SAMPLE, "log.jsonl")[0] == 0
    before, handler = everything(), signal.signal(number, signal.SIG_DFL)
    stopped = (128 + number, "", f"Stopped by {number.name}.\n")
    try:
        monkeypatch.setattr(writers, "_copy", signalling(writers._copy, number, reaction))
        assert cli(*SAMPLE, "new/log.csv.gz") == stopped
        monkeypatch.setattr(Json, "value", signalling(Json.value, number, reaction))
        assert cli("inspect", "log.jsonl") == stopped
    finally:
        assert signal.signal(number, handler) == signal.SIG_DFL
    assert everything() == before


@pytest.mark.deep
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("pattern", ["drqi-*", ".drqi-*"], ids=["reading", "writing"])
def test_a_signal_from_outside(pattern, number, cli, tmp_path):
    assert cli("sample", "FrozenLake-v1", "-n", 500_000, "-o", "log.jsonl")[0] == 0
    before = everything()
    command = "inspect log.jsonl" if pattern[0] != "." else "sample FrozenLake-v1 -n 500000 -o x.xz"
    with subprocess.Popen(
        [sys.executable, "-m", "drqi", *command.split()],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as run:
        while run.poll() is None and not any(tmp_path.glob(f"{pattern}/*")):
            time.sleep(0.01)
        run.send_signal(number)
        assert run.communicate(timeout=120)[1] == f"Stopped by {number.name}.\n"
    assert (run.returncode, everything()) == (128 + number, before)


def test_duckdb_passes_ctrl_c_on():
    with pytest.raises(KeyboardInterrupt), database.connect(drqi.InputError, 1):
        raise RuntimeError("Query interrupted")


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "feather"])
def test_a_full_disk_leaves_the_earlier_output(suffix, cli):
    assert cli("sample", "FrozenLake-v1", "-n", 5, "-o", f"log.{suffix}")[0] == 0
    before = everything()
    with room_for(3000):
        status, _, message = cli(*SAMPLE, f"log.{suffix}")
    assert (status, everything()) == (2, before)
    assert message.startswith(f"error: cannot write log.{suffix}: ")
    assert "too large" in message


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_full_disk_under_the_temporary_files(suffix, cli, monkeypatch):
    assert cli(*SAMPLE, f"log.{suffix}")[0] == 0
    before = everything()
    monkeypatch.setattr(database, "_BYTES_IN_MEMORY", 100)
    with room_for(3000):
        status, _, message = cli("inspect", f"log.{suffix}")
    assert (status, everything()) == (2, before)
    assert "set TMPDIR" in message


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("file/log.csv", "is not a folder"),
        ("x" * 300 + ".csv", os.strerror(errno.ENAMETOOLONG)),
        (".", "is a folder"),
        ("loop", "is not a regular file"),
        ("log.xlsx", "writes no .xlsx files"),
    ],
)
def test_a_bad_output_path(path, cause, cli):
    Path("file").write_text("mine")
    Path("loop").symlink_to("loop")
    status, _, message = cli(*SAMPLE, path)
    assert (status, cause in message, "Errno" in message) == (2, True, False)


def test_a_private_output_stays_private(cli):
    Path("log.csv").touch(0o600)
    assert cli(*SAMPLE, "log.csv")[0] == 0
    assert stat.S_IMODE(Path("log.csv").stat().st_mode) == 0o600


def twice(number):
    return 2 * number


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_a_damaged_cache_is_compiled_again(tmp_path, monkeypatch):
    def hits():
        compiled = compiling.kernel(twice)
        assert compiled(21) == 42
        return len(compiled.stats.cache_hits)

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    with room_for(100):
        assert hits() == 0
    assert not list(tmp_path.rglob("*.nb*"))
    assert (hits(), hits()) == (0, 1)
    (path,) = tmp_path.rglob("*.nb*")
    sound = path.read_bytes()
    for damaged in (b"", sound[:-100], sound[:2000] + bytes([sound[2000] ^ 1]) + sound[2001:]):
        path.write_bytes(damaged)
        assert (hits(), hits()) == (0, 1)


def test_an_unknown_status_of_the_solver_sends_the_row_to_mpmath(monkeypatch):
    def unknown(*_, **__):
        raise ValueError("Cannot unpack invalid solution: Solution(status=UNKNOWN)")

    monkeypatch.setattr(cvxpy.Problem, "solve", unknown)
    assert drqi.reference.worst_case([0.5, 0.5], [0, 1], drqi.TV(0.2)).value == pytest.approx(0.3)


def test_mpmath_in_threads_leaves_the_users_precision_alone():
    def worst(rarest):
        value = precise.worst_case([rarest, 0.5, 0.5], [0, 1, 2], drqi.KL(0.1)).value
        return value, mpmath.mp.dps

    rarest, interval = [1e-9, 1e-200] * 3, sys.getswitchinterval()
    expected = list(map(worst, rarest[:2])) * 3
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(worst, rarest)) == expected
    finally:
        sys.setswitchinterval(interval)
