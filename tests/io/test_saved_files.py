"""A file as people save it gives the clean file's log, or a message that names the cause."""

import gzip

import pytest

import drqi

HEADER = "state,action,reward,next_state,terminated"
ROWS = ["1,wait,0.5,2,0", "2,treat,-1200.25,3,1", "1,treat,2,1,0"]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = ([1, 2, 1], ["wait", "treat", "treat"], [0.5, -1200.25, 2], [2, 3, 1], [0, 1, 0])

SAME = {
    "clean": CLEAN,
    "no final newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("-1200.25", '"-1200,25"'),
    "thousands": EUROPEAN.replace("1200", "1.200"),
    "labels with decimal commas": EUROPEAN.replace(";2;0", ";2,0;0")
    .replace(";3;1", ";3,0;1")
    .replace(";1;0", ";1,0;0"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "header spelling": CLEAN.replace(HEADER, " State,ACTION ,Reward,Next State,terminated"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in [HEADER, *ROWS]),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title": 'Ward study, 2024\n5" of rain\n\n' + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "index column": "\n".join([f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))]),
    "words as flags": CLEAN.replace(",0\n", ",FALSE\n").replace("3,1\n", "3,TRUE\n"),
    "floats for integers": CLEAN.replace(",0\n", ",0.0\n").replace("3,1\n", "3.0,1.0\n"),
    "exponents": CLEAN.replace("\n2,", "\n2e+00,").replace("0.5", "5E-1"),
    "a note over two lines": "\n".join([f"{HEADER},note", *(f'{row},"a\nb"' for row in ROWS)]),
}

REFUSED = {
    "": "is empty",
    HEADER: "has no rows",
    CLEAN.replace("reward", "pay"): "no column 'reward'; its columns are 'state', 'action', 'pay'",
    CLEAN.replace("terminated", "STATE"): "the column 'state' more than once",
    "Title\n\n"
    + CLEAN.replace("\n2,", "\n\n,,\n2,").replace("-1200.25", "x"): "line 7: reward 'x'",
    CLEAN.replace("0.5", "NaN"): "line 2: reward 'NaN' is not a plain, finite number",
    CLEAN.replace("0.5", ""): "line 2: reward has no value",
    CLEAN.replace("0.5,2", "0.5,"): "line 2: next_state has no value",
    CLEAN.replace("3,1", "3,2"): "line 3: terminated '2' is neither true nor false",
    CLEAN.replace("0.5", "0,5"): "line 2: '1,wait,0,5,2,0' has 6 cells, but the header has 5",
    CLEAN + "1,wait,0": "line 5: '1,wait,0' has 3 cells",
    CLEAN + "# 1,wait": "line 5: '# 1,wait' has 2 cells",
    CLEAN + CLEAN: "line 5: reward 'reward'",
    CLEAN.replace("\n2,", '\n"2,'): "line 3: a quote is not closed",
    f'{HEADER},note\n{ROWS[0]},"a\n{ROWS[1]},b\n{ROWS[2]},"c\n': "line 2: a quote is not closed",
    f"{HEADER},note\n{ROWS[0]},\n,,,,,lost\n": "line 3: reward has no value",
    f"{ROWS[0]}\n{CLEAN}": "looks like a row, but stands above the header on line 2",
    CLEAN.replace("-1200.25", '"1,200"'): "line 3: '1,200' is ambiguous",
    EUROPEAN.replace("-1200,25", "1.200"): "line 3: '1.200' is ambiguous",
}


def contents(log):
    columns = (log.states, log.actions, log.rewards, log.next_states, log.terminated)
    return tuple(column.tolist() for column in columns)


def saved(folder, text, name="log.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("variant", SAME)
def test_gives_the_clean_files_log(variant, tmp_path):
    log = drqi.read_log(saved(tmp_path, SAME[variant]))
    assert contents(log) == EXPECTED
    assert log.notes == ()


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_names_the_place_and_the_cause(text, tmp_path):
    with pytest.raises(drqi.InputError) as refusal:
        drqi.read_log(saved(tmp_path, text))
    assert REFUSED[text] in str(refusal.value)
    assert "log.csv" in str(refusal.value)


def test_a_row_that_starts_like_a_comment_is_a_row(tmp_path):
    assert drqi.read_log(saved(tmp_path, CLEAN + "#4,wait,0,1,0")).states[-1] == "#4"


def test_a_grid_label_is_no_decimal_number(tmp_path):
    path = saved(tmp_path, "state;action;reward;next_state\n3,0;0;1;3,1\n3,1;0;1;3,0\n")
    assert drqi.read_log(path).state_space == ("3,0", "3,1")


@pytest.mark.parametrize("name", ["log*.csv", "log[1].csv", "lo?1.csv", "it's; --.csv", "state=9"])
def test_a_file_name_is_neither_a_pattern_nor_sql(name, tmp_path):
    saved(tmp_path, CLEAN.replace("wait", "other"), "log1.csv")
    assert contents(drqi.read_log(saved(tmp_path, CLEAN, name))) == EXPECTED


def test_a_column_name_is_not_sql(tmp_path):
    path = saved(tmp_path, CLEAN.replace("reward", '"x""; DROP TABLE t; --"'))
    assert contents(drqi.read_log(path, columns={"reward": 'x"; DROP TABLE t; --'})) == EXPECTED


def test_compressed(tmp_path):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert contents(drqi.read_log(tmp_path / "log.csv.gz")) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("log.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("log.csv", CLEAN.replace("wait", "caf\xe9").encode("cp1252"), "not UTF-8"),
        ("log.csv.gz", CLEAN.encode(), "cannot read"),
        ("log.parquet", CLEAN.encode(), "cannot read"),
        ("log.jsonl", b'{"state": 1}\n{"state', "cannot read"),
        ("log.npz", CLEAN.encode(), "cannot read"),
        ("log.xlsx", b"PK", "spreadsheet"),
        ("absent.csv", None, "does not exist as a local file"),
    ],
)
def test_an_unreadable_file_is_bad_input(name, content, cause, tmp_path, cli):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    status, out, err = cli("inspect", tmp_path / name)
    assert (status, out) == (2, "")
    assert cause in err
    assert name in err


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (CLEAN.replace("2,treat", "2,Treat"), "'Treat' and 'treat' are read as two different"),
        (CLEAN.replace("\n2,", "\n02,"), "'02' and 2 are read as two different states"),
        (CLEAN.replace("0.5,2", "0.5,NA"), "'NA' is read as a label"),
    ],
)
def test_warns_of_what_may_be_meant_otherwise(text, warning, tmp_path):
    (note,) = drqi.read_log(saved(tmp_path, text)).notes
    assert warning in note


def test_says_when_two_spellings_become_one_label(tmp_path):
    with pytest.warns(UserWarning, match=r"'1' and '1\.0' are read as one label"):
        log = drqi.read_log(saved(tmp_path, CLEAN + "1.0,wait,0,1,0\n'1.00,wait,0,1,0"))
    assert log.state_space == (1, 2, 3, "1.00")
