"""No digit, cell or row is lost or altered on the way in."""

import csv
import gzip
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st
from pyarrow import parquet

import drqi
from drqi.io.policies import read_policy, write_policy
from drqi.io.tables import database
from drqi.io.tables.table import Table

A, B = 2**62 + 1, 2**62 + 2
HEADER = "state,action,reward,next_state,terminated\n"


def labels(source):
    blocks = Table(source, ["state"]).blocks()
    return [label for b in blocks for label in b.labels("state", may_lack=True).expanded()]


def cells(path, names):
    """Each row's cells as they stand in the file."""
    batches = Table(path, names).reader.batches(range(len(names)))
    return [
        row for _, found in batches for row in zip(*(c.to_pylist() for c in found), strict=True)
    ]


class Stream:
    """A library that speaks only Arrow's C stream interface."""

    def __init__(self, data):
        self.__arrow_c_stream__ = data.__arrow_c_stream__


HASHED = pa.array([A, None, B])
GAPPED = {
    "record batch": pa.record_batch({"state": HASHED}),
    "array": {"state": HASHED},
    "dictionary": pa.table({"state": HASHED.dictionary_encode()}),
    "chunks": {"state": pa.chunked_array([HASHED[:1], HASHED[1:]])},
    "stream": {"state": Stream(pa.chunked_array([HASHED]))},
    "table as a stream": Stream(pa.table({"state": HASHED})),
    "categorical column": pd.DataFrame({"state": pd.Categorical.from_codes([0, -1, 1], [A, B])}),
    "categorical": {"state": pd.Categorical.from_codes([0, -1, 1], [A, B])},
    "nullable array": {"state": pd.array([A, None, B], dtype="UInt64")},
    "masked array": {"state": np.ma.array([A, 0, B], mask=[0, 1, 0])},
}


@pytest.mark.parametrize("kind", GAPPED)
def test_64_bit_labels_beside_a_gap(kind):
    assert labels(GAPPED[kind]) == [A, None, B]


def in_parquet(table, folder):
    parquet.write_table(table, folder / "table.parquet")
    return folder / "table.parquet"


WIDE = pa.decimal256(76, 38)
NESTED = [
    (pa.array([[A, None], [B, 1]]), [(A, None), (B, 1)]),
    (pa.array([{"x": A, "y": 1}, None, {"x": B, "y": 1}]), [(A, 1), None, (B, 1)]),
    (pa.array([Decimal(A), Decimal(B), Decimal(0)], WIDE), [A, B, 0]),
    (pa.array([[Decimal(A)], [Decimal(B)]], pa.list_(WIDE)), [(A,), (B,)]),
    (pa.array([{"x": Decimal(A)}], pa.struct({"x": WIDE})), [(A,)]),
]


@pytest.mark.parametrize(("column", "expected"), NESTED)
def test_decimals_lists_and_structs(column, expected, tmp_path):
    table = pa.table({"state": column})
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    for source in (table, table.to_batches()[0], frame, in_parquet(table, tmp_path)):
        assert repr(labels(source)) == repr(expected)


def test_a_decimal_reward_is_the_nearest_float(tmp_path):
    table = pa.table({"reward": pa.array([Decimal("0.1"), Decimal("0.7")], WIDE)})
    (block,) = Table(in_parquet(table, tmp_path), ["reward"]).blocks()
    assert block.numbers("reward").tolist() == [0.1, 0.7]


def test_a_label_that_has_lost_its_digits_is_refused(tmp_path):
    frame = pd.DataFrame({"state": [A, None, B]}, dtype=float)
    for source in (frame, in_parquet(pa.table(frame), tmp_path)):
        with pytest.raises(drqi.InputError, match="stored as a float"):
            labels(source)


@pytest.mark.parametrize("twin", ["Reward", "reward"])
def test_parquet_columns_of_one_name_are_refused(twin, tmp_path):
    path = in_parquet(pa.table([[0], [1]], names=["reward", twin]), tmp_path)
    with pytest.raises(drqi.InputError, match="more than once"):
        Table(path, ["reward"])


def test_parquet_columns_that_differ_by_case_can_be_named(tmp_path):
    path = in_parquet(pa.table({"reward": [0], "Reward": [1]}), tmp_path)
    (block,) = Table(path, ["reward"], columns={"reward": "Reward"}).blocks()
    assert block.numbers("reward").tolist() == [1]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,x,1,b,0,,7", "has 7 cells"),
        ('a,x,1,b,0, ,"",,7', "has 9 cells"),
        (",,,,,,,7", "has 8 cells"),
        ('"a"b,x,1,b,0', "a quote is not closed"),
        ('"a" "b",x,1,b,0', "a quote is not closed"),
    ],
)
def test_no_text_of_a_row_is_dropped(row, cause, tmp_path):
    (tmp_path / "log.csv").write_text(f"{HEADER}a,x,1,b,0\n{row}\n")
    with pytest.raises(drqi.InputError, match=f"line 3: .*{cause}"):
        drqi.read_log(tmp_path / "log.csv")


@pytest.mark.parametrize("pad", [" ", "  ", "     ", "\t"])
def test_spaces_around_a_quoted_cell(pad, tmp_path):
    rows = ['n,~"state"~', '1,~"a"', '~"2"~,~"b,  ""c"""~', '3,~"d,\n  ""e"', '4,5" nail']
    (tmp_path / "table.csv").write_text("\n".join(rows).replace("~", pad))
    assert labels(tmp_path / "table.csv") == ["a", 'b,  "c"', 'd,\n  "e', '5" nail']
    (tmp_path / "table.csv").write_text("\n".join(rows[:3]).replace("~", pad))
    assert labels(tmp_path / "table.csv") == ["a", 'b,  "c"']


@given(
    st.lists(st.tuples(st.text('a ,;"\n\r', max_size=4), st.text('a ,;"\n', max_size=4))),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(1, 4),
)
def test_what_python_writes_is_read_in_batches_of_any_size(tmp_path_factory, pairs, quoting, size):
    rows, text = [("1", *pair) for pair in pairs], io.StringIO()
    csv.writer(text, quoting=quoting).writerows([("x", "y", "z"), *rows])
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "BATCH_ROWS", size)
        assert cells(path, ["x", "y", "z"]) == rows


CONTENTS = {"csv": b"state\n7\n", "jsonl": b'{"state": 7}\n', "json": b'[{"state": 7}]'}


@pytest.mark.parametrize("suffix", CONTENTS)
@pytest.mark.parametrize("damage", ["checksum", "length", "no trailer"])
def test_a_damaged_gzip_file_is_refused(suffix, damage, tmp_path):
    content = bytearray(gzip.compress(CONTENTS[suffix]))
    if damage == "no trailer":
        del content[-8:]
    else:
        content[-8 if damage == "checksum" else -4] ^= 1
    (tmp_path / f"table.{suffix}.gz").write_bytes(content)
    with pytest.raises(drqi.InputError, match="cannot read"):
        labels(tmp_path / f"table.{suffix}.gz")


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "CSV.GZ", "jsonl", "jsonl.gz", "parquet"])
@pytest.mark.parametrize("name", ["a\\b[1]", "o?", "x=1/*", "{a,b}#%20", "it's"])
@pytest.mark.deep(but_one_in=7)
def test_any_name_is_one_file(name, suffix, tmp_path):
    for other in ("a/b1", "a/b[1]", "o1", "x=1/y"):
        write_policy({8: 0}, tmp_path / f"{other}.{suffix}")
    path = tmp_path / f"{name}.{suffix}"
    write_policy({7: 0}, path)
    assert path.read_bytes().startswith(b"\x1f\x8b") == suffix.lower().endswith("gz")
    assert read_policy(path) == {7: 0}


def test_json_keeps_long_integers(tmp_path):
    values = [A, 2**64 - 1, 10**30 + 1, None]
    (tmp_path / "table.json").write_text(json.dumps([{"state": value} for value in values]))
    assert labels(tmp_path / "table.json") == values


def test_a_doubt_is_a_python_warning():
    with pytest.warns(UserWarning, match="'Up' and 'up' are read as two different actions"):
        read_policy({"state": [0, 1], "action": ["Up", "up"]})
