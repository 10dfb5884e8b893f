"""Each format gives the clean file's table, or is refused by its name."""

import datetime
import gzip
import pickle

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset, feather, parquet

import drqi
from drqi.io.policies import read_policy
from drqi.io.tables.cells import read_label, read_quantity
from drqi.io.tables.table import Table

ROWS = [
    ["state", "action", "reward", "next_state", "terminated"],
    ["café", 1, 0.5, "007", False],
    ["007", 0, -1.234, None, True],
    ["café", 1, 2, 3, False],
]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0]).replace({"next_state": {3: "3"}})
EXPECTED = [["café", "007", "café"], [1, 0, 1], [0.5, -1.234, 2], ["007", "None", "3"], [0, 1, 0]]


def contents(source, **reading):
    log = drqi.read_log(source, **reading)
    columns = (log.states, log.actions, log.rewards, log.next_states.astype(str), log.terminated)
    return [column.tolist() for column in columns]


def workbook(folder, hidden=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def changed(row, column, cell):
    rows = [list(each) for each in ROWS]
    rows[row][column] = cell
    return rows


def arrow_stream(frame, path):
    with pa.ipc.new_stream(path, pa.table(frame).schema) as writer:
        writer.write_table(pa.table(frame), 2)


WRITERS = {
    "log.xlsx": pd.DataFrame.to_excel,
    "log.feather": pd.DataFrame.to_feather,
    "log.arrow": arrow_stream,
    "log.ipc": lambda frame, path: feather.write_feather(frame, path, chunksize=1),
    "log.parquet.gzip": lambda frame, path: frame.to_parquet(path, compression="gzip"),
    "log.csv.bz2": pd.DataFrame.to_csv,
    "log.CSV.XZ": pd.DataFrame.to_csv,
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_that_other_libraries_wrote(name, tmp_path):
    WRITERS[name](FRAME, tmp_path / name)
    assert contents(tmp_path / name) == EXPECTED
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with pytest.raises(drqi.InputError, match="cannot read"):
        contents(tmp_path / name)


def test_lazy_frames():
    import dask.dataframe

    assert contents(duckdb.from_arrow(pa.table(FRAME))) == EXPECTED
    assert contents(dataset.dataset(pa.table(FRAME))) == EXPECTED
    assert contents(dask.dataframe.from_pandas(FRAME, npartitions=2)) == EXPECTED
    assert contents(type("LazyFrame", (), {"collect": lambda _: pa.table(FRAME)})()) == EXPECTED


def test_a_lazy_frame_of_polars():
    polars = pytest.importorskip("polars")
    assert contents(polars.from_pandas(FRAME).lazy()) == EXPECTED


@pytest.mark.parametrize(
    "sheets",
    [
        {"log": [["Ward study"], [], *ROWS[:2], [], [" "], *ROWS[2:]]},
        {"log": [[], *([None, None, *row] for row in ROWS)]},
        {"notes": [["state", "meaning"], ["café", "at rest"]], "log": ROWS},
        {"old": changed(1, 2, 9), "log": ROWS, "hidden": ["old"]},
        {"log": changed(1, 2, " 50 % ")},
        {"log": changed(1, 1, "1")},
        {"log": changed(2, 4, "yes")},
    ],
)
def test_a_workbook_as_people_keep_it(sheets, tmp_path):
    assert contents(workbook(tmp_path, **sheets)) == EXPECTED


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({}, "is empty"),
        ({"May": ROWS, "June": ROWS}, "the sheets 'May' and 'June' all seem to have the columns"),
        ({"log": changed(0, 2, "pay")}, "no column 'reward'; its columns are 'state'"),
        ({"log": [[], *changed(2, 2, "#DIV/0!")]}, "sheet 'log', row 4: reward has no value"),
        ({"log": changed(1, 2, datetime.date(2024, 1, 3))}, "row 2: .* type a fraction as =1/3"),
        ({"log": changed(3, 0, 1234567890123456)}, "row 4: state .* loses the last digits"),
        ({"log": [ROWS[1], *ROWS]}, "looks like a row, but stands above the header on row 2"),
        ({"log": [*ROWS, ["Total", None, 1.266]]}, "row 5: action has no value"),
    ],
)
def test_a_workbook_is_refused_with_the_cause(sheets, cause, tmp_path):
    with pytest.raises(drqi.InputError, match=cause):
        contents(workbook(tmp_path, **sheets))


def test_a_model_and_a_policy_in_one_workbook(tmp_path):
    model = [["state", "action", "next_state", "probability", "reward"]]
    model += [["a", "go", target, "1/3", "30%"] for target in "abc"]
    path = workbook(tmp_path, model=model, policy=[["State", "Move"], ["a", "go"]])
    assert drqi.read_model(path, 0.9).rewards[0, 0] == pytest.approx(0.3)
    assert read_policy(path, columns={"action": "move"}) == {"a": "go"}


@pytest.mark.parametrize(
    ("shares", "is_read"),
    [("0.333333 " * 3, True), ("1/3 " * 3, True), ("50% 1/4 .25", True), ("0.3333 " * 3, False)],
)
def test_probabilities_as_people_type_them(shares, is_read, tmp_path, cli):
    rows = [f"s,go,{at},{share},3\n" for at, share in enumerate(shares.split())]
    path = tmp_path / "model.csv"
    path.write_text("state,action,next_state,probability,reward\n" + "".join(rows))
    if is_read:
        assert drqi.read_model(path, 0.9).rewards.max() == pytest.approx(3, abs=1e-12)
    else:
        assert "fractions such as 1/3" in cli("solve", path, "--gamma", 0.9)[2]


@pytest.mark.parametrize("text", ["1/0", "1/2/3", "%", "5%%", "1.5/2", "nan%", "1e999%", "1/-2"])
def test_what_only_looks_like_a_fraction(text):
    assert read_quantity(text) != read_quantity(text)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("log.csv.zip", FRAME.to_csv, "is a ZIP archive"),
        ("log.pkl", FRAME.to_pickle, "is a pickle"),
        ("log.json", FRAME.to_json, 'orient="records"'),
        ("split.json", lambda path: FRAME.to_json(path, orient="split"), 'orient="records"'),
        ("parts", lambda path: parquet.write_to_dataset(pa.table(FRAME), path), "Parquet parts"),
        ("model.tra", lambda path: path.write_text("2 2 2\n"), "PRISM's explicit"),
        ("log.csv", lambda path: path.write_bytes(gzip.compress(b"a")), "compressed with gzip"),
        ("log.dat", lambda path: path.write_bytes(pickle.dumps(ROWS)), "a pickle"),
        ("log.txt", FRAME.to_parquet, "a Parquet file"),
    ],
)
def test_other_formats_are_refused_by_their_names(name, write, cause, tmp_path):
    write(tmp_path / name)
    for read in (drqi.read_log, read_policy, lambda path: drqi.read_model(path, 0.9)):
        with pytest.raises(drqi.InputError, match=cause):
            read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("name", ["log.txt", "log.jsonl"])
def test_an_encoding_is_named_and_never_guessed(name, encoding, tmp_path, cli):
    as_json = FRAME.to_json(orient="records", lines=True, force_ascii=False)
    text = as_json if "json" in name else FRAME.to_csv(sep="\t")
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert "--encoding" in cli("inspect", tmp_path / name)[2]
    assert "'café'" in cli("inspect", tmp_path / name, "--encoding", encoding)[1]
    assert contents(tmp_path / name, encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "cause"), [("cp1252", "would garble"), ("excel", "no enc"), ("hex", "no enc")]
)
def test_a_wrong_encoding(encoding, cause, tmp_path):
    FRAME.to_csv(tmp_path / "log.csv")
    with pytest.raises(drqi.InputError, match=cause):
        contents(tmp_path / "log.csv", encoding=encoding)


@pytest.mark.parametrize("suffix", ["csv.bz2", "csv.xz", "CSV.GZ", "feather", "arrows"])
def test_a_sample_is_read_and_replaced(suffix, tmp_path, cli):
    path = tmp_path / f"log.{suffix}"
    for rows in (30, 40):
        assert cli("sample", "FrozenLake-v1", "-n", rows, "-o", path)[0] == 0
        assert len(drqi.read_log(path)) == rows
    assert "csv" not in suffix.lower() or len(pd.read_csv(path)) == 40


@pytest.mark.parametrize("option", ["reward=pay, net", 'reward="pay, net"'])
def test_a_name_with_a_comma(option, tmp_path, cli):
    FRAME.rename(columns={"reward": "pay, net"}).to_csv(tmp_path / "log.csv")
    assert "reward from 'pay, net'" in cli("inspect", tmp_path / "log.csv", "--column", option)[1]


def test_long_cells(tmp_path):
    FRAME.assign(note=['"a",\n' * 28_000, "b" * 140_000, ""]).to_csv(tmp_path / "log.csv")
    assert contents(tmp_path / "log.csv") == EXPECTED
    # In quadratic time, this would take days.
    label = "1" * 3_000_000 + "x"
    assert (read_label(label), str(read_quantity(label))) == (label, "nan")


@pytest.mark.parametrize("suffix", ["csv", pytest.param("jsonl", marks=pytest.mark.deep)])
def test_five_thousand_columns(suffix, tmp_path):
    frame = pd.DataFrame([range(5001)] * 2).add_prefix("a rather long name ").assign(state=[0, 1])
    path = tmp_path / f"wide.{suffix}"
    frame.to_csv(path) if suffix == "csv" else frame.to_json(path, orient="records", lines=True)
    (block,) = Table(path, ["state"], others=True).blocks()
    assert block.numbers("a rather long name 5000").tolist() == [5000, 5000]


@pytest.mark.parametrize("depth", [33, 1000, 100_000])
@pytest.mark.parametrize("form", ["{}", '[{{"state": {}, "action": 0}}]'])
def test_nested_brackets(form, depth, tmp_path):
    (tmp_path / "policy.json").write_text(form.format("[" * depth + "]" * depth))
    with pytest.raises(drqi.InputError, match=r"nested|no column"):
        read_policy(tmp_path / "policy.json")
