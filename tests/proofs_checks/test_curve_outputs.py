"""A curve's figure and files, and `drqi curve`."""

import csv

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from tests.proofs_checks.models import riverswim

import drqi
from drqi.proofs_checks import figures, learning_curve
from drqi.proofs_checks.curve import check_output

MODEL = """state,action,next_state,probability,reward
s,safe,s,1,10
s,risky,s,0.5,0
s,risky,rich,0.5,0
rich,stay,rich,1,100
"""


@pytest.fixture(scope="module")
def curve():
    methods = {"DRQI": "tv", "=$mine_$": lambda *_: [0] * 6}
    bounds = ["theorem-3-repaired", "theorem-4"]
    return learning_curve(
        riverswim(), None, [1e9, 1e2], methods=methods, bounds=bounds, constant=2, seeds=3
    )


def test_the_loss_the_certified_loss_and_the_theorem_share_one_pair_of_axes(curve):
    axes = Figure().add_subplot()
    assert curve.plot(axes, methods=["DRQI"]) is axes
    lines = {line.get_label(): line.get_xydata() for line in axes.get_lines()}
    assert list(lines) == [
        *("DRQI", "DRQI, certified", "Theorem 3, repaired", "Theorem 4 (c = 2)"),
        "Greatest possible loss",
    ]
    rows = [row for row in curve.table.to_pylist() if row["method"] == "DRQI"]
    losses, bounds = (np.reshape([r[k] for r in rows], (2, 3)) for k in ("loss", "lower_bound"))
    assert pytest.approx(np.array([[1e2, 1e9], losses.mean(axis=1)])) == lines["DRQI"].T
    assert lines["DRQI, certified"][:, 1] == pytest.approx(curve.optimum - bounds.mean(axis=1))
    assert lines["Theorem 3, repaired"][::-1, 1] == pytest.approx(
        curve.bounds["theorem-3-repaired"]
    )
    heights = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert axes.get_ylim()[0] < 0 == heights.min() < heights.max() <= curve.optimum


def test_a_band_is_the_t_interval_within_the_possible_range():
    samples = [0.3, 0.1, 0.7, 0.4]
    expected = stats.ttest_1samp(samples, 0).confidence_interval(0.95)
    assert figures.estimate(samples, (-1, 1))[1:] == pytest.approx(tuple(expected))
    assert figures.estimate(samples, (0, 0.7))[1:] == (0, 0.7)


@pytest.mark.parametrize("ending", ["pdf", "png", "svg", "csv"])
def test_saving_replaces_only_its_own_files(curve, tmp_path, ending):
    path = tmp_path / f"curve.{ending}"
    curve.save(path)
    assert b"Type3" not in path.read_bytes()  # Publishers refuse those fonts.
    check_output(path)
    path.write_text("mine")
    with pytest.raises(drqi.InputError, match="will not overwrite"):
        curve.save(path)
    assert path.read_text() == "mine"


def test_the_table_as_csv_has_the_bounds_and_no_formula(curve, tmp_path):
    curve.save(tmp_path / "curve.csv")
    with (tmp_path / "curve.csv").open(newline="") as file:
        last = list(csv.DictReader(file))[-1]
    assert (last["method"], last["size"]) == ("'=$mine_$", "1000000000")
    assert float(last["theorem-4"]) == curve.bounds["theorem-4"][0]


def test_the_command_takes_a_model_file_and_a_learner_and_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.csv").write_text(MODEL)
    (tmp_path / "timid.py").write_text("def timid(log, gamma, delta):\n    return {'s': 'safe'}\n")
    command = ["curve", "model.csv", "--gamma", 0.5, "--start", "s", "-o", "out"]
    command += ["--workers", 1, "--seeds", 2]
    command += ["--method", "tv", "--method", "timid.py:timid", "--bound", "theorem-3-repaired"]
    status, table, _ = cli(*command, "-n", "1e12")
    # From s, taking the risk is worth 200/3 and playing safe 20.
    assert (status, table.split()[-6:-4], table.split()[-3]) == (
        0,
        ["1,000,000,000,000", "0"],
        "46.67",
    )
    assert {path.name for path in (tmp_path / "out").glob("*.*")} == {
        *("curve.pdf", "curve.png", "curve.csv")
    }
    status, _, progress = cli(*command, "-n", "1e12", "-n", 100)
    assert (status, "4 runs, 2 of them already finished" in progress) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["FrozenLake-v1", "--bound", "theorem-7"], "for linear MDPs"),
        (["FrozenLake-v1", "--method", "missing.py:learner"], "cannot load"),
        (["FrozenLake-v1", "--workers", 2, "--scheduler", "unused"], "--workers or --scheduler"),
        (["FrozenLake-v1", "--start", 3], "only to a file"),
        (["missing.csv"], "missing.csv"),
    ],
)
def test_the_command_refuses_before_it_writes(cli, tmp_path, arguments, message):
    status, _, error = cli("curve", *arguments, "--gamma", 0.9, "-o", tmp_path / "out")
    assert (status, message in error, (tmp_path / "out").exists()) == (2, True, False)
