import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from drqi.benchmarks import peers
from drqi.benchmarks.cases import SolveCase
from drqi.benchmarks.runs import PeerRecord, Record, new_run, read_run, write_run
from drqi.benchmarks.targets import target_rows
from drqi.benchmarks.workloads import solve

CASE = "solve/random-1e3/tv/small/plain/0.95"
RECORD = Record(
    seconds=0.01,
    ratio=20.0,
    spread=[19.0, 21.0],
    yardstick="mat-vec",
    rounds=5,
    problem="digest",
    nonzeros=100,
    answer=[1.0, 2.0],
    tolerance=1e-8,
    counts={"sweeps": 10},
    peak_bytes=1000,
    peers={},
)
SLOWER = replace(RECORD, seconds=0.015, ratio=30.0, spread=[28.5, 31.5])


@pytest.fixture
def saved(tmp_path):
    def save(name, record=RECORD, **changes):
        path = tmp_path / f"{name}.json"
        write_run(replace(new_run(), **{"records": {CASE: record}, **changes}), path)
        return path

    return save


@pytest.mark.parametrize(
    ("record", "status", "text"),
    [
        (RECORD, 0, "same"),
        (SLOWER, 1, "SLOWER"),
        (replace(SLOWER, spread=[20.0, 40.0]), 0, "noisy"),
        (replace(RECORD, seconds=0.03), 0, "same"),  # A busy machine slows the yardstick too.
        (replace(RECORD, ratio=10.0, spread=[9.0, 11.0]), 0, "faster"),
        (replace(RECORD, answer=[1.0, 2 + 1e-8]), 0, "same"),
        (replace(RECORD, answer=[1.0, 2 + 3e-8]), 1, "ANSWER CHANGED"),
        (replace(RECORD, answer=[1.0]), 1, "ANSWER CHANGED"),
        (replace(RECORD, tolerance=1e-4, answer=[1.0, 2.00001]), 0, "tol 1e-08 -> 0.0001"),
        (replace(RECORD, counts={"sweeps": 12}), 0, "sweeps 10 -> 12"),
        (replace(RECORD, peak_bytes=5_000_000), 0, "memory 0 -> 5 MB"),
    ],
)
def test_compare(cli, saved, record, status, text):
    found, out, _ = cli("bench", "compare", saved("old"), saved("new", record))
    assert (found, text in out) == (status, True)


def test_a_case_that_now_fails_is_an_alarm(cli, saved):
    new = saved("new", records={}, failures={CASE: "it \x1b[2J broke"})
    status, out, _ = cli("bench", "compare", saved("old"), new)
    assert (status, "FAILED" in out, "\x1b" in out) == (1, True, False)


@pytest.mark.parametrize(("record", "status"), [(replace(RECORD, seconds=1.0), 0), (SLOWER, 1)])
def test_another_machine_has_its_ratios_compared_and_its_times_flagged(cli, saved, record, status):
    new = saved("new", record, machine={"cpu": "another"})
    found, out, _ = cli("bench", "compare", saved("old"), new)
    assert (found, "Absolute times are not comparable" in out) == (status, True)


@pytest.mark.parametrize("records", [{"other": RECORD}, {CASE: replace(SLOWER, problem="new")}])
def test_runs_with_nothing_in_common_are_not_comparable(cli, saved, records):
    status, _, err = cli("bench", "compare", saved("old"), saved("new", records=records))
    assert (status, "not comparable" in err) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 2', '"format_version": 3', "upgrade drqi"),
        ('"records"', '"results"', "no field 'records'"),
        ('"ratio": 20.0', '"ratio": NaN', "not a positive number"),
        ('"ratio": 20.0', '"ratio": "fast"', "not a run"),
        ("}", "", "not a run"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(cli, saved, old, new, message):
    path = saved("new")
    path.write_text(path.read_text().replace(old, new))
    status, _, err = cli("bench", "compare", saved("old"), path)
    assert (status, message in err, path.name in err) == (2, True, True)


def test_another_solver_is_run_and_tracked(cli, tmp_path):
    def run(name, *options):
        return cli("bench", "run", "--case", CASE, "-o", tmp_path / name, *options)[0]

    assert run("own.json") == 0
    record = read_run(tmp_path / "own.json").records[CASE]
    assert record.counts.keys() == {"sweeps", "rows_evaluated"}
    assert record.peak_bytes > 8 * 1000
    assert run("off.json", "--solver", "bench.planted:wrong") == 1
    assert "state 1 has" in json.loads((tmp_path / "off.json").read_text())["failures"][CASE]
    status, out, _ = cli("bench", "compare", tmp_path / "own.json", tmp_path / "off.json")
    assert (status, "FAILED" in out, "The solvers differ" in out) == (1, True, True)


def stops_early(task):
    """It stops when a sweep moves less than tol, which is 99 tol from the answer."""
    mdp, values = task.mdp, solve(task).values - 200 * task.tol
    while True:
        q = mdp.rewards + mdp.gamma * (mdp.transitions @ values).reshape(mdp.rewards.shape)
        before, values = values, q.max(axis=1)
        if np.abs(values - before).max() < task.tol:
            return values


def test_a_small_last_step_does_not_pass_for_a_small_error(cli, monkeypatch):
    monkeypatch.setattr(peers, "SOLVERS", dict.fromkeys(peers.SOLVERS, ("not_installed", None)))
    options = ("--case", "ties/nominal", "--solver", f"{__name__}:stops_early")
    status, out, _ = cli("bench", "run", *options)
    assert (status, "FAILED" in out, "e-07, where 1e-08" in out) == (1, True, True)


def in_float32(task):
    return solve(task).values.astype(np.float32)


def test_float32_passes_at_the_users_tolerance(cli):
    options = ("bench", "run", "--case", CASE, "--solver", f"{__name__}:in_float32")
    status, out, _ = cli(*options)
    assert (status, "may need a larger tol" in out) == (1, True)
    assert cli(*options, "--tol", 1e-4)[0] == 0


def only_tv(task):
    return solve(task) if task.ball.name == "tv" else None


def test_declining_a_case_is_an_alarm_only_if_the_baseline_answered_it(cli, saved, tmp_path):
    new, other = tmp_path / "new.json", CASE.replace("tv", "kl")
    options = ("--case", CASE, "--case", other, "--solver", f"{__name__}:only_tv")
    assert cli("bench", "run", *options, "-o", new)[0] == 0
    assert cli("bench", "compare", new, new)[0] == 0
    status, out, _ = cli("bench", "compare", saved("old", records={other: RECORD}), new)
    assert (status, "DECLINED" in out) == (1, True)


def declines(workload):
    return None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--case", "no-such-case"), "no case matches"),
        (("--tol", "nan"), "tol must be a positive number"),
        (("--solver", "no_such_module:solve"), "no_such_module"),
        (("--case", CASE, "--solver", f"{__name__}:declines"), "None for every case"),
    ],
)
def test_bad_options_leave_no_file(cli, tmp_path, options, message):
    status, _, err = cli("bench", "run", "-o", tmp_path / "run.json", *options)
    assert (status, message in err, list(tmp_path.iterdir())) == (2, True, [])


def test_smoothing_means_what_solvers_are_told():
    workload = SolveCase("frozenlake", "kl", centre="add-L").workload()
    mdp = type(workload.mdp)(workload.mdp.transitions, workload.mdp.rewards, 0.9)
    share = workload.smoothing[:, None]
    dense = type(mdp)((1 - share) * mdp.transitions.toarray() + share / 16, mdp.rewards, 0.9)
    sparse_values = solve(replace(workload, mdp=mdp)).values
    dense_values = solve(replace(workload, mdp=dense, smoothing=None)).values
    np.testing.assert_allclose(sparse_values, dense_values, rtol=0, atol=2 * workload.tol)


def test_targets_are_judged_in_their_own_direction():
    def beside(peer, ratio):
        return replace(RECORD, peers={peer: PeerRecord(ratio, 0.0)})

    records = {
        "query/a": beside("storm-best", 0.16),
        "query/b": beside("storm-best", 9),
        "query/small": RECORD,
        SolveCase("random-1e4", "tv").name: beside("quantecon-best", 1.1),
        SolveCase("random-1e4", "kl").name: beside("quantecon", 1.1),
        "sweep/frozenlake/tv": beside("cvxpy-per-pair", 1 / 50),
    }
    assert [row[1:] for row in target_rows(replace(new_run(), records=records))] == [
        ("at most 1.5", "1.2", "yes"),
        ("at most 5", "9", "no"),
        ("at most 1.5", "1.1", "yes"),
        ("at least 10,000", "50", "no"),
    ]


def test_plot(cli, saved, tmp_path):
    picture = tmp_path / "history.png"
    assert cli("bench", "plot", tmp_path, "-o", picture)[0] == 2
    saved("old", time=new_run().time - timedelta(days=3))
    saved("new", SLOWER, solver="$odd^$:name")
    assert cli("bench", "plot", tmp_path, "-o", picture)[0] == 0
    assert picture.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_opens_whole_and_compares_with_a_new_one(cli, tmp_path, version):
    stored, again = Path(__file__).with_name("stored") / f"run_{version}.json", tmp_path / "a.json"
    write_run(read_run(stored), again)
    before, after = (json.loads(path.read_bytes()) for path in (stored, again))
    if version == 1:
        assert (after["format_version"], after.pop("declined")) == (2, [])
        assert [record.pop("clock") for record in after["records"].values()] == ["processor"]
    assert after | {"format_version": version} == before
    assert cli("bench", "run", "--case", "taxi/tv", "-o", again)[0] == 0
    status, out, _ = cli("bench", "compare", stored, again, "--threshold", 1e6)
    assert (status, " same " in out, "The clocks differ" in out) == (0, True, version == 1)


def test_the_first_releases_wall_clock_cases_are_known_as_such(saved):
    path = saved("old", records={"process/import": RECORD, CASE: RECORD})
    path.write_text(path.read_text().replace('"format_version": 2', '"format_version": 1'))
    assert [record.clock for record in read_run(path).records.values()] == ["wall", "processor"]
