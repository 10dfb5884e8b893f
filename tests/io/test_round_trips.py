"""What drqi writes, it reads back with the same labels, and no spreadsheet runs it."""

import csv

import pytest
from hypothesis import given, settings, strategies as st

import drqi
from drqi.core.labels import ByState, coded, plain
from drqi.io.logs import write_log
from drqi.io.policies import read_policy, write_policy
from drqi.io.tables.cells import read_label, spell_label
from drqi.io.tables.table import Table, write_table

FORMULAS = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", "\r=1", " =1"]
TEXTS = [
    "007",
    "8",
    "1.10",
    "3.0",
    "1e+05",
    "NA",
    "'=x",
    "'",
    "a,b",
    'a"b',
    "a\nb",
    "a ",
    "e\u0301",
]
LABELS = [*FORMULAS, *TEXTS, "(1, 2)", 7, -7, 2**70, 0.5, True, (1, "=a"), ((1, 2), False)]
SUFFIXES = ["csv", "tsv", "csv.gz", "parquet", "feather", "jsonl", "json"]

parts = st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text("'=-+ \t0.1e(,)")


@settings(max_examples=10 * settings().max_examples)
@given(parts | st.text() | st.tuples(parts, parts))
def test_any_label_survives_a_cell(label):
    assert repr(read_label(spell_label(plain(label)))) == repr(plain(label))


labels = (
    (parts | st.text(min_size=1) | st.booleans() | st.tuples(parts, parts)).filter(str).map(plain)
)
cells = st.tuples(labels, st.floats(allow_nan=False, allow_infinity=False), st.booleans())


@settings(max_examples=2 * settings().max_examples)
@given(
    st.lists(cells, min_size=1, unique_by=(lambda row: str(row[0]), lambda row: row[0])),
    st.sampled_from([*SUFFIXES, "arrows", "tsv.zst", "CSV.BZ2", "jsonl.xz"]),
)
def test_any_table_survives_a_file(tmp_path_factory, rows, suffix):
    path, (states, rewards, flags) = (
        tmp_path_factory.mktemp("t") / f"t.{suffix}",
        zip(*rows, strict=True),
    )
    write_table({"state": coded(states), "reward": rewards, "terminated": flags}, path)
    read = [
        row
        for block in Table(path, ["state", "reward", "terminated"]).blocks()
        for row in zip(
            block.labels("state").expanded(),
            block.numbers("reward").tolist(),
            block.flags("terminated").tolist(),
            strict=True,
        )
    ]
    assert read == rows
    assert [type(row[0]) for row in read] == list(map(type, states))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_log(suffix, tmp_path):
    size = len(LABELS)
    rewards = [1 / (at + 3) - 0.1 for at in range(size)]
    ended = [False] * (size - 1) + [True]
    log = drqi.Log(LABELS, LABELS[::-1], rewards, [*LABELS[1:], None], terminated=ended)
    write_log(log, tmp_path / f"log.{suffix}")
    read = drqi.read_log(tmp_path / f"log.{suffix}")
    assert repr(read.states.tolist()) == repr(LABELS)
    assert repr(read.actions.tolist()) == repr(LABELS[::-1])
    assert read.next_states.tolist() == [*LABELS[1:], None]
    assert (read.rewards.tolist(), read.terminated.tolist()) == (rewards, ended)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "policy",
    [
        ByState(dict(zip(LABELS, [None, *LABELS[1:]], strict=True)), "=wait"),
        (ByState({"7": "a"}, "b"), ByState({"7": "b"}, "a")),
        {0: {"a": 1 / 3, "b": 2 / 3}, 1: {"a": 1.0}},
    ],
)
def test_a_policy(policy, suffix, tmp_path):
    write_policy(policy, tmp_path / f"policy.{suffix}")
    assert repr(read_policy(tmp_path / f"policy.{suffix}")) == repr(policy)


def test_no_cell_is_a_formula_and_plain_labels_stay_plain(tmp_path):
    write_policy(dict.fromkeys([*FORMULAS, "007"], -1), tmp_path / "policy.csv")
    with open(tmp_path / "policy.csv", newline="") as file:
        rows = list(csv.reader(file))
    guarded = [["'" + formula, "-1"] for formula in FORMULAS]
    assert rows == [["state", "action"], *guarded, ["007", "-1"]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "policy.xlsx").write_text("old")
    with pytest.raises(drqi.InputError, match="drqi writes no"):
        write_policy({0: 1}, tmp_path / "policy.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
