"""Each limit in the manual's table: input at it works, and input past it is refused at once.

`make test` tries both sides of a lowered limit. The deep tests try the real one in a process of its
own, under a cap on memory and processor time.
"""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from tests.limits.attempts import LIMITS

import drqi
from drqi.core.rows import Computed, Rows
from drqi.learn.checks import samples

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_row_of_the_table_is_tried_at_its_limit():
    page = (ROOT / "docs/reference/limits.md").read_text("utf-8").partition("\n## ")[0]
    rows = [line.split("|")[2:4] for line in page.splitlines() if line.startswith("| ")][1:]
    spelled = {2**53: "2^53", 1e100: "1e100"}
    matches = np.array(
        [
            [
                what.strip().startswith(limit.row)
                and size.strip() == spelled.get(limit.value, f"{limit.value:,}")
                for what, size in rows
            ]
            for limit in LIMITS.values()
        ]
    )
    assert not [
        row for row, is_tried in zip(rows, matches.any(axis=0), strict=True) if not is_tried
    ]
    assert matches.any(axis=1).all()


@pytest.mark.parametrize("name", [name for name, limit in LIMITS.items() if limit.lowered])
def test_both_sides_of_a_lowered_limit(name, monkeypatch):
    limit = LIMITS[name]
    monkeypatch.setattr(f"drqi.{limit.constant}", limit.lowered)
    limit.attempt(limit.lowered)
    with pytest.raises(drqi.InputError, match=r"limit|at most|more than|within|between"):
        limit.attempt(limit.lowered + 1)


@pytest.mark.parametrize("command", [["fit"], ["certify", "policy.csv"]])
def test_a_vast_horizon_is_refused_before_any_work(command, cli):
    Path("log.csv").write_text("state,action,reward,terminated\n0,0,1,1\n")
    Path("policy.csv").write_text("state,action\n0,0\n")
    options = ("--gamma", 1, "--reward-range", 0, 1, "--horizon", 10**9)
    status, _, message = cli(command[0], "log.csv", *command[1:], *options)
    assert (status, "the limit is 100,000" in message) == (2, True)


PROGRAM = """
import resource, sys, warnings
from tests.limits import attempts
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
# Reserved addresses count here too, so this only stops a runaway. The test reads the real peak.
resource.setrlimit(resource.RLIMIT_DATA, (int(({gigabytes} + 2) * 2**30),) * 2)
try:
    {call}
    outcome = "works"
except attempts.drqi.InputError:
    outcome = "refused"
used = resource.getrusage(resource.RUSAGE_SELF)
print(outcome, round(used.ru_utime + used.ru_stime, 1), round(used.ru_maxrss / 2**20, 2))
"""


def outcome(call, seconds, gigabytes):
    program = f"import sys; sys.path.append({str(ROOT)!r})" + PROGRAM.format(**locals())
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    word, seconds, peak = done.stdout.split()[-3:]
    print(call, word, seconds, peak)
    assert float(peak) <= gigabytes
    return word


@pytest.mark.deep
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
@pytest.mark.parametrize("side", ["above", "below"])
@pytest.mark.parametrize("name", LIMITS)
def test_the_real_limit(name, side):
    limit = LIMITS[name]
    above = max(limit.value + 1, int(np.nextafter(limit.value, np.inf)))
    call = f"attempts.LIMITS[{name!r}].attempt({above if side == 'above' else limit.value})"
    if side == "below":
        assert outcome(call, 900, limit.gigabytes) == "works"
    else:
        assert outcome(call, 15, 0.7) == "refused"


@pytest.mark.deep
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
@pytest.mark.parametrize(
    ("call", "seconds", "gigabytes"),
    [
        ("long_horizon('likelihood')", 900, 2.5),
        ("long_horizon('evi')", 900, 2.5),
        ("with_unused_columns(4_000_000, 16)", 120, 0.8),
        ("with_unused_columns(1000, 5000)", 120, 1),
        ("metric_file(3000)", 60, 1),
    ],
)
def test_memory_follows_the_outcomes_and_the_result(call, seconds, gigabytes):
    assert outcome(f"attempts.{call}", seconds, gigabytes) == "works"


def test_a_sample_of_the_rows_does_not_hold_on_to_the_others():
    batches = Computed(lambda: (Rows({"row": np.arange(100_000)}) for _ in range(50)))
    tracemalloc.start()
    assert 500 < len(samples.stretches(batches, 1000)) < 2000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 800_000
