"""Show that the tracking raises each alarm it should, and no other.

Usage, from the top of the repository: python bench/drill.py [fixture] [command]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from drqi.benchmarks import THRESHOLD
from drqi.benchmarks.comparing import compare
from drqi.benchmarks.runs import read_run

HERE = Path(__file__).resolve().parent
CASES = ["random-1e3/nominal/0.99", "random-1e3/*/small/plain/0.95", "taxi/kl"]
# Each run's fault, and the verdict that it must give in every case that it touches.
RUNS = [*[(None, None)] * 5, ("slow", "SLOWER"), ("sleepy", "SLOWER"), ("wrong", "FAILED")]


def python(*args, **options):
    command = [sys.executable, "-m", *map(str, args)]
    return subprocess.run(command, capture_output=True, check=False, **options).returncode


def by_fixture(fault, output, baseline):
    """A user's project, away from this repository and its configuration."""
    project = output.parent
    (project / "test_speed.py").write_bytes((HERE / "users_project.py").read_bytes())
    (project / "bench").mkdir(exist_ok=True)
    (project / "bench/planted.py").write_bytes((HERE / "planted.py").read_bytes())
    options = [f"--drqi-save={output}", *([f"--drqi-compare={baseline}"] if baseline else [])]
    return python("pytest", *options, cwd=project, env=os.environ | {"FAULT": fault or ""})


def by_command(fault, output, baseline):
    options = [f"--case={case}" for case in CASES]
    options += [f"--solver=bench.planted:{fault}"] if fault else []
    status = python("drqi", "bench", "run", "-o", output, *options)
    return python("drqi", "bench", "compare", baseline, output) if baseline else status


def drill(way, folder):
    first = folder / "first.json"
    if way(None, first, None):
        sys.exit(f"the first run {way.__name__} failed")
    passed = True
    for number, (fault, verdict) in enumerate(RUNS):
        later = folder / f"{number}.json"
        status = way(fault, later, first)
        changes = compare(read_run(first), read_run(later), THRESHOLD)
        alarms = [change.verdict for change in changes if change.is_alarm]
        expected = [verdict] * len(changes) if verdict else []
        is_right = (status, alarms) == (bool(verdict), expected)
        passed &= is_right
        moves = [f"{change.new.ratio / change.old.ratio:.2f}" for change in changes if change.new]
        print(
            f"{'ok' if is_right else 'WRONG':5} {way.__name__:10} {fault or 'unchanged':9} "
            f"exit {status}, {len(alarms)} alarms in {len(changes)} cases",
            *(["; change in ratio:", *moves] if moves else []),
            flush=True,
        )
    return passed


if __name__ == "__main__":
    ways = {"fixture": by_fixture, "command": by_command}
    results = []
    for name in sys.argv[1:] or ways:
        with TemporaryDirectory() as scratch:
            results.append(drill(ways[name], Path(scratch)))
    sys.exit(not all(results))
