"""Tables that could be read in silence, but not as their authors meant."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import drqi
from drqi.io import declared
from drqi.io.tables import database

BANDIT = {"gamma": 0, "reward_range": (0, 1)}
LOG = drqi.Log(["low"] * 4, ["wait", "treat"] * 2, [0, 1] * 2, ["low"] * 4, terminated=[1] * 4)
PAIRS = {"state": ["low", "low"], "action": ["wait", "treat"]}


@pytest.mark.parametrize("flags", [[1, 0], ["yes", "no"], [True, None], [1, 1]])
def test_flags_beside_allowed_pairs_are_asked_about(flags):
    with pytest.raises(drqi.InputError, match="'forbidden' of flags"):
        declared.read_allowed(PAIRS | {"forbidden": flags})


def test_flags_that_begin_in_a_later_block_are_asked_about(monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 1)
    with pytest.raises(drqi.InputError, match="'forbidden' of flags"):
        declared.read_allowed(PAIRS | {"forbidden": [None, True]})


@pytest.mark.parametrize("more", [{"note": ["no", "costly"]}, {"reward": [0, 1], "done": [1, 0]}])
def test_other_columns_beside_allowed_pairs_are_let_be(more):
    assert declared.read_allowed(PAIRS | more) == {"low": ["wait", "treat"]}


@pytest.mark.parametrize(
    "call",
    [
        lambda: drqi.fit(LOG, allowed={"Low": ["wait"]}, **BANDIT),
        lambda: drqi.fit(LOG, allowed={"low": ["Wait "]}, **BANDIT),
        lambda: drqi.fit(LOG, support={("LOW", "wait"): ["LOW"]}, **BANDIT),
        lambda: drqi.certify(LOG, {"Low": "wait"}, **BANDIT),
    ],
)
def test_a_logged_label_in_another_spelling_is_refused(call):
    with pytest.raises(drqi.InputError, match="Spell them alike"):
        call()


def test_labels_that_look_alike_may_both_be_named():
    fit = drqi.fit(LOG, allowed={"low": ["wait"], "Low": ["treat"]}, **BANDIT)
    assert dict(fit.policy) == {"low": "wait", "Low": "treat"}


def model_with_a_formula(path, sheet, is_computed):
    """The reward 3 - 3 in a workbook whose second sheet is the model."""
    book = openpyxl.Workbook()
    model = book.create_sheet()
    for row in (["state", "action", "next_state", "probability", "reward"], [0, 0, 0, 1, 0]):
        model.append(row)
    book.worksheets[sheet]["E2"] = "=3-3"
    book.calculation.fullCalcOnLoad = not is_computed
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>0</v>", content))
    return path


def test_a_formula_that_was_never_computed_is_not_0(tmp_path):
    with pytest.raises(drqi.InputError, match="E2 has never been computed"):
        drqi.read_model(model_with_a_formula(tmp_path / "m.xlsx", 1, False), 0.5)
    for sheet, is_computed in ((1, True), (0, False)):
        path = model_with_a_formula(tmp_path / "m.xlsx", sheet, is_computed)
        assert drqi.read_model(path, 0.5).rewards.item() == 0


@pytest.mark.parametrize("row", ["s,a,1,1,{}", "s,a,{},1,1"])
def test_ditto_marks_swallow_no_rows(row, tmp_path):
    header = row.replace("s,a", "state,action").replace("1,1", "reward,done").format("note")
    (tmp_path / "log.csv").write_text("\n".join([header, *map(row.format, 'x"xx"x')]))
    with pytest.raises(drqi.InputError, match="lines 3 to 6: each looks like a row"):
        drqi.read_log(tmp_path / "log.csv")


def test_series_in_different_orders_are_refused_and_shifted_ones_are_not():
    walk = pd.Series([0, 1, 2, 0])
    table = {"state": walk[:-1], "action": walk[:-1], "reward": walk[:-1], "next_state": walk[1:]}
    assert drqi.read_log(table).next_states.tolist() == [1, 2, 0]
    with pytest.raises(drqi.InputError, match="different orders"):
        drqi.read_log(table | {"reward": walk[:-1][::-1]})


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_infinities_in_an_unused_column_are_checked_like_any_value():
    is_ill = np.random.default_rng(0).random(2000) < 0.5
    table = {"state": 0 * is_ill, "action": 1 * is_ill, "reward": 1 * is_ill, "done": is_ill | True}
    table["action"][::3] = 0
    log = drqi.read_log(table | {"odds": np.where(is_ill, np.inf, -np.inf)})
    assert [c.id for c in drqi.fit(log, **BANDIT).checks if c.status == "refuted"][
        -1
    ] == "column:odds"


@pytest.mark.parametrize("header", [False, ["state", "action", "reward (EUR)"]])
def test_a_table_that_goes_on_in_another_sheet_is_refused(header, tmp_path):
    rows = pd.DataFrame(PAIRS | {"reward": [0, 0.5]})
    with pd.ExcelWriter(tmp_path / "log.xlsx", engine="openpyxl") as book:
        rows.to_excel(book, sheet_name="log", index=False)
        rows.to_excel(book, sheet_name="more", index=False, header=header)
        rows.iloc[:, ::-1].to_excel(book, sheet_name="other", index=False, header=False)
    with pytest.raises(drqi.InputError, match="the sheets 'log' and 'more' all seem"):
        drqi.read_log(tmp_path / "log.xlsx")


ROWS = pd.DataFrame(PAIRS | {"reward": [0, 1], "terminated": 1})


@pytest.mark.parametrize(
    "source",
    [
        ROWS.assign(state=ROWS.state.map(str.encode)),
        dict(ROWS) | {"state": np.array(PAIRS["state"], "S")},
        ROWS.to_records(index=False),
        list(ROWS.itertuples(index=False)),
    ],
    ids=["bytes", "array of bytes", "records", "named tuples"],
)
def test_other_containers_hold_the_same_labels(source):
    assert drqi.read_log(source).states.tolist() == PAIRS["state"]


@pytest.mark.parametrize("hidden", ["\u200b", "\ufeff", "\u00ad"])
def test_a_character_that_nobody_sees_is_pointed_out(hidden):
    log = drqi.read_log(ROWS.assign(state=["low", f"{hidden}low"]))
    assert "two different states" in " ".join(log.notes)


@pytest.mark.parametrize("last", [np.inf, (3, np.inf)])
def test_the_edge_of_a_last_bin_can_be_saved(last, tmp_path):
    fit = drqi.fit(drqi.read_log(dict(ROWS) | {"state": [last, last]}), method="evi", **BANDIT)
    fit.save(tmp_path / "fit.json")
    assert drqi.load(tmp_path / "fit.json").policy[last] == "treat"


def test_a_table_of_one_column_is_told_what_separates_cells(tmp_path):
    ROWS.to_csv(tmp_path / "log.csv", sep="~", index=False)
    with pytest.raises(drqi.InputError, match="a comma, a semicolon"):
        drqi.read_log(tmp_path / "log.csv")


def test_a_count_that_a_float_would_round_is_refused():
    with pytest.raises(drqi.InputError, match="is not a whole number from 0 to"):
        drqi.read_log(ROWS[:1].assign(next_state="low", count=str(2**53 + 1)))
