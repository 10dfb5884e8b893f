"""Show that the tracking raises each alarm it should, and no other.

Usage, from the top of the repository: python bench/drill.py [TEXT ...], to pick cases by name.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from drqi.benchmarks import THRESHOLD
from drqi.benchmarks.runs import compare, read_run

CASES = ["random-1e3/*/small/plain/0.99", "taxi/kl", "random-1e4/tv/small"]
# Each run's solver, and the verdict that must come of it.
RUNS = [
    *[(None, None)] * 5,
    ("bench.planted:slow", "SLOWER"),
    ("bench.planted:shifted", "ANSWER CHANGED"),
    ("bench.planted:one_state_off", "FAILED"),
]


def drqi_bench(*args):
    command = [sys.executable, "-m", "drqi", "bench", *map(str, args)]
    return subprocess.run(command, capture_output=True, check=False).returncode


def main(folder, patterns):
    cases = [f"--case={pattern}" for pattern in patterns]
    first = folder / "first.json"
    if drqi_bench("run", "-o", first, *cases):
        sys.exit("the first run failed; `drqi bench run` shows why")
    passed = True
    for number, (solver, verdict) in enumerate(RUNS):
        later = folder / f"{number}.json"
        drqi_bench("run", "-o", later, *cases, *([f"--solver={solver}"] if solver else []))
        status = drqi_bench("compare", first, later)
        found = compare(read_run(first), read_run(later), THRESHOLD)
        moves = [change.new.ratio / change.old.ratio for change in found.changes if change.new]
        is_right = status == bool(verdict) and (
            not verdict or any(alarm.verdict == verdict for alarm in found.alarms)
        )
        passed &= is_right
        print(
            f"{'ok' if is_right else 'WRONG':5} {solver or 'unchanged':28} exit {status}, "
            f"{len(found.alarms)} alarms in {len(found.changes)} cases"
            + (f", ratios moved {min(moves):.2f}x to {max(moves):.2f}x" if moves else ""),
            flush=True,
        )
        if not verdict:
            for alarm in found.alarms:
                print(f"      {alarm.case}: {alarm.verdict}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:] or CASES)
