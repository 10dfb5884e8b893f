"""Cases that need a new interpreter: start-up, and the memory of a whole process."""

import json
import os
import subprocess
import sys
import zlib
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory

from drqi.benchmarks import TOL
from drqi.benchmarks.clocks import CHILD_TIME
from drqi.benchmarks.measuring import TimedCall

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# A probe runs in a new interpreter, and may fill `answer`. Linux reports the peak memory; the
# portable ru_maxrss would include the parent's.
_PROBE = """
import atexit, json, os
answer = []

def peak():
    lines = open("/proc/self/status") if os.path.exists("/proc/self/status") else []
    peaks = (1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
    return next(peaks, None)

atexit.register(lambda: print(json.dumps([answer, peak()])))
"""


@dataclass(frozen=True)
class _Report:
    values: list[float]
    peak_bytes: int | None


def process(script: str, rounds: int, *, cold: bool = False) -> TimedCall:
    """A new interpreter; `cold` gives it an empty cache of compiled code."""
    return TimedCall(
        partial(_probe, script, cold),
        partial(_probe, "import numpy", False),
        "importing NumPy",
        f"{zlib.crc32(script.encode()):08x}",
        TOL,
        clock=CHILD_TIME,
        processes=rounds,
    )


def _probe(script: str, cold: bool) -> _Report:
    with TemporaryDirectory() as folder:
        settings = {**os.environ, **_ONE_THREAD, **({"NUMBA_CACHE_DIR": folder} if cold else {})}
        command = (sys.executable, "-c", _PROBE + script)
        done = subprocess.run(command, env=settings, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the process ended with status {done.returncode}: {done.stderr[-300:]}")
    return _Report(*json.loads(done.stdout.splitlines()[-1]))


def added_peak(preparation: str, script: str) -> int | None:
    """How far `script` raises a process's peak memory. This sees what `tracemalloc` does not."""
    report = _probe(f"{preparation}\nanswer.append(peak())\n{script}", False)
    return report.peak_bytes and report.peak_bytes - int(report.values[0])
