"""The cases that come from a folder of models, and those that read a file."""

import lzma

import pytest

from drqi.benchmarks import processes, queries, reading
from drqi.benchmarks.answers import WrongAnswer, values_of
from drqi.benchmarks.measuring import measure
from drqi.benchmarks.runs import read_run

# From state 0, the first action tosses a coin at a cost of 2 until it shows the goal. The second
# costs 7, and passes through a risky state with probability 0.75.
MODEL = """@type: MDP
@value_type: double
@parameters

@reward_models
cost
@nr_states
3
@nr_choices
4
@model
state 0 [0] init
	action 0 [2]
		0 : 0.5
		2 : 0.5
	action 1 [7]
		1 : 0.75
		2 : 0.25
state 1 [0] risky
	action 0 [0]
		2 : 1
state 2 [0] goal
	action 0 [0]
		2 : 1
"""
INTERVALS = MODEL.replace("double", "double-interval").replace(": 0.5", ": [0.25, 0.75]")
HEADER = "file,target,avoid,reward,agent,nature,horizon,answer"
ROWS = [
    "coin.drn.xz,goal,,cost,min,,,4",
    "coin.drn.xz,goal,,cost,max,,,7",
    "coin.drn.xz,goal,risky,,min,,,0.25",
    "coin.drn.xz,goal,,,max,,1,0.5",
    "loose.drn,goal,,cost,min,min,,2.6666667",
    "loose.drn,goal,,cost,min,max,,7",
    "loose.drn,goal,,cost,max,max,,8",
]


@pytest.fixture
def folder(tmp_path):
    def with_rows(*rows):
        (tmp_path / "coin.drn.xz").write_bytes(lzma.compress(MODEL.encode()))
        (tmp_path / "loose.drn").write_text(INTERVALS)
        (tmp_path / "answers.csv").write_text("\n".join((HEADER, *rows)))
        return tmp_path

    return with_rows


def test_each_question_is_timed_and_held_to_its_listed_answer(cli, folder):
    models = folder(*ROWS, "coin.drn.xz,goal,,,min,,1,0.250001")
    options = ("--models", models, "--case", "query/", "-o", models / "run.json")
    assert cli("bench", "run", *options)[0] == 1
    run = read_run(models / "run.json")
    assert list(run.failures) == ["query/coin/min/probability/goal/horizon=1"]
    assert len(run.records) == len(ROWS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("lost.drn,goal,,,max,,,1", "lost.drn is not a file"),
        ("loose.drn,goal,,,most,,,1", "agent must be one of min, max"),
        ("loose.drn,goal,,,max,worst,,1", "nature must be one of min, max"),
        ("loose.drn,goal,risky,cost,max,,,1", "avoid goes with a probability"),
        ("loose.drn,goal,,,max,,soon,1", "horizon must be a whole number"),
        ("loose.drn,goal,,,max,,,", "answer"),
        (ROWS[0], "an earlier row"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(cli, folder, row, message):
    status, _, err = cli("bench", "run", "--list", "--models", folder(ROWS[0], row))
    assert (status, message in err, "line 3" in err) == (2, True, True), err


def test_a_folder_without_a_listing_is_refused(cli, tmp_path):
    assert "has no answers.csv" in cli("bench", "run", "--models", tmp_path)[2]


def test_storm_is_asked_the_same_questions(folder, monkeypatch):
    pytest.importorskip("stormpy")
    monkeypatch.setattr(queries, "_PEERED_STATES", 0)
    for query in queries.listed(folder(*ROWS[:3])):
        peers = measure(queries.asking(query)).record.peers
        assert peers["storm-sound"].setting.startswith("sound")
        assert peers["storm-best"].difference <= 1e-6


@pytest.mark.parametrize("kind", reading.WRITERS)
def test_reading_is_held_to_the_model_that_was_written(kind):
    trial, other = (reading.random_file(kind, size) for size in (20, 21))
    trial.check(values_of(trial.run()))
    with pytest.raises(WrongAnswer):
        trial.check(values_of(other.run()))


def test_the_added_peak_leaves_out_the_preparation():
    peak = processes.added_peak("kept = b'x' * 30_000_000", "more = b'y' * 10_000_000")
    assert peak is None or 9e6 < peak < 15e6
