import json
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from drqi.benchmarks import measuring, peers, trials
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


@pytest.fixture(autouse=True)
def brief_timings(monkeypatch):
    monkeypatch.setattr(measuring, "_SECONDS_PER_CASE", 0)
    monkeypatch.setattr(measuring, "_SHORTEST_TIMING", 1e-4)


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
        ('"format_version": 1', '"format_version": 2', "upgrade drqi"),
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
    assert run("off.json", "--solver", "bench.planted:one_state_off") == 1
    assert "Bellman" in json.loads((tmp_path / "off.json").read_text())["failures"][CASE]
    assert run("shifted.json", "--solver", "bench.planted:shifted") == 0
    status, out, _ = cli("bench", "compare", tmp_path / "own.json", tmp_path / "shifted.json")
    assert (status, "ANSWER CHANGED" in out, "The solvers differ" in out) == (1, True, True)


def declines(workload):
    return None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--case", "no-such-case"), "no case matches"),
        (("--solver", "no_such_module:solve"), "no_such_module"),
        (("--case", CASE, "--solver", f"{__name__}:declines"), "None for every case"),
    ],
)
def test_bad_options_leave_no_file(cli, tmp_path, options, message):
    status, _, err = cli("bench", "run", "-o", tmp_path / "run.json", *options)
    assert (status, message in err, list(tmp_path.iterdir())) == (2, True, [])


def test_the_ratio_is_immune_to_a_machine_that_slows_down():
    now, pace = 0.0, 1.0

    def work(amount):
        nonlocal now
        now += amount * pace
        return [1.0]

    def yardstick():
        nonlocal pace
        pace *= 1.5
        work(0.001)

    trial = measuring.TimedCall(partial(work, 0.003), yardstick, "", "", 0, clock=lambda: now)
    assert measuring.measure(trial).spread == pytest.approx([3, 3])


def test_a_slow_peer_leaves_the_case_its_rounds():
    now = 0.0

    def work(amount):
        nonlocal now
        now += amount
        return np.ones(1)

    alone = measuring.TimedCall(
        partial(work, 0.02), partial(work, 0.01), "", "", 0, clock=lambda: now
    )
    slow = {"slow": lambda: peers.Peer(partial(work, 20), 0)}
    beside = measuring.measure(replace(alone, peers=slow))
    assert beside.rounds == measuring.measure(alone).rounds > 1
    assert beside.peers["slow"].ratio == pytest.approx(0.001)


def test_a_peer_that_disagrees_fails_the_case():
    workload = SolveCase("frozenlake", "nominal").workload()
    wrong = peers.Peer(lambda: solve(workload).values + 1e-6, 1e-8)
    with pytest.raises(measuring.WrongAnswer, match="other differs by 1e-06"):
        measuring.measure(replace(trials.solving(workload, solve), peers={"other": lambda: wrong}))


def test_smoothing_means_what_solvers_are_told():
    workload = SolveCase("frozenlake", "kl", centre="add-L").workload()
    mdp = type(workload.mdp)(workload.mdp.transitions, workload.mdp.rewards, 0.9)
    share = workload.smoothing[:, None]
    dense = type(mdp)((1 - share) * mdp.transitions.toarray() + share / 16, mdp.rewards, 0.9)
    sparse_values = solve(replace(workload, mdp=mdp)).values
    dense_values = solve(replace(workload, mdp=dense, smoothing=None)).values
    np.testing.assert_allclose(sparse_values, dense_values, rtol=0, atol=2 * workload.tol)


def test_targets_are_judged_in_their_own_direction():
    against = {"storm": PeerRecord(1 / 50, 0.0), "quantecon": PeerRecord(1.1, None)}
    names = (SolveCase("random-1e3", "interval").name, SolveCase("random-1e4", "tv").name)
    run = replace(new_run(), records=dict.fromkeys(names, replace(RECORD, peers=against)))
    rows = [row[1:] for row in target_rows(run)]
    assert rows == [("at most 1.2", "1.1", "yes"), ("at least 100", "50", "no")]


def test_plot(cli, saved, tmp_path):
    picture = tmp_path / "history.png"
    assert cli("bench", "plot", tmp_path, "-o", picture)[0] == 2
    saved("old", time=new_run().time - timedelta(days=3))
    saved("new", SLOWER, solver="$odd^$:name")
    assert cli("bench", "plot", tmp_path, "-o", picture)[0] == 0
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_a_run_of_the_first_release_opens_and_is_written_back_the_same(tmp_path):
    stored = Path(__file__).with_name("stored") / "run_1.json"
    run = read_run(stored)
    assert run.records["solve/taxi/tv/small/plain/0.99"].counts["sweeps"] == 98
    write_run(run, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(stored.read_bytes())
