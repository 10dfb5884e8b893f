"""The command, and one run of each experiment against what is known of its result."""

import csv
import json
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import drqi
from drqi.experiments import named, report
from drqi.experiments.experiment import Measurement, SeededRun
from drqi.experiments.frozenlake import as_in_the_notebook
from drqi.simulate.worlds import frozenlake

LAKE_OPTIMUM = 0.542025932


def measured(name, kind, size, **changes):
    experiment = named(name)
    settings = {**experiment.settings, **experiment.quick, **changes}
    points = experiment.run(settings, kind, size, 0)
    assert {point.panel for point in points} <= set(experiment.panels)
    return {(point.panel, point.method, point.x): point.y for point in points}


@pytest.mark.deep
def test_the_command_writes_a_figure_the_runs_and_the_settings(cli, tmp_path):
    command = ("reproduce", "gambler", "--quick", "--workers", 1, "-o", tmp_path / "new")
    status, table, _ = cli(*command)
    assert status == 0
    assert imread(tmp_path / "new" / "gambler.png").std() > 0
    record = json.loads((tmp_path / "new" / "gambler.json").read_text())
    assert (record["format_version"], record["settings"]["seeds"]) == (1, 2)
    with (tmp_path / "new" / "gambler.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    losses = [float(row["y"]) for row in rows if (row["method"], row["x"]) == ("drvi", "100")]
    assert len(set(losses)) == 2
    assert f"{np.mean(losses):.4f}" in table
    assert (tmp_path / "new" / "gambler.pdf").read_bytes().startswith(b"%PDF")
    status, again, progress = cli(*command, "--method", "drvi")
    assert (status, "drvi-lcb" in table, "drvi-lcb" in again) == (0, True, False)
    assert f"{np.mean(losses):.4f}" in again
    assert "drvi, sigma 0.2" in again
    assert "8 runs, 8 of them already finished" in progress


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["taxi"], "frozenlake, gambler, linear, sepsis"),
        (["gambler", "--workers", 2, "--scheduler", "unused"], "--workers or --scheduler"),
        (["gambler", "--method", "tv"], "--method must be one of 'drvi'"),
        (["gambler", "--workers", 0], "--workers"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(cli, tmp_path, arguments, message):
    status, _, error = cli("reproduce", *arguments, "-o", tmp_path / "out")
    assert (status, message in error, (tmp_path / "out").exists()) == (2, True, False)


def test_an_output_that_is_a_file_is_refused_and_kept(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    status, _, error = cli("reproduce", "gambler", "--quick", "-o", tmp_path / "notes")
    assert (status, "notes" in error, (tmp_path / "notes").read_text()) == (2, True, "mine")


def test_it_replaces_the_figure_of_the_first_release(tmp_path):
    experiment = replace(named("gambler"), panels={"loss": named("gambler").panels["loss"]})
    Figure(figsize=(11.4, 4.0)).savefig(tmp_path / "gambler.png", dpi=90)
    results = {SeededRun("loss", 1, 0): [Measurement("loss", "drvi", 1, 0.5)]}
    report.write(experiment, {"seeds": 1}, results, tmp_path)
    assert imread(tmp_path / "gambler.png").shape[1] == 2280


def test_the_frozenlake_figure_names_its_methods_and_keeps_its_bands_possible():
    experiment = named("frozenlake")
    results = {
        SeededRun("partial", n, seed): [
            Measurement(panel, method, n, loss)
            for panel in experiment.panels
            for method in ("tv", "evi")
        ]
        for n in (100, 1000)
        for seed, loss in enumerate((0, LAKE_OPTIMUM, LAKE_OPTIMUM))
    }
    figure = report.figure(experiment, {"seeds": 3}, results, ["tv"])
    assert [text.get_text() for text in figure.legends[0].texts] == ["DRQI (TV)"]
    assert drqi.__version__ in figure.get_supxlabel()
    for axes in figure.axes:
        heights = axes.collections[0].get_paths()[0].vertices[:, 1]
        assert (heights.min(), heights.max()) == pytest.approx((0, LAKE_OPTIMUM), abs=1e-6)


def test_evi_fails_on_frozenlake_only_when_holes_lead_anywhere():
    loss = measured("frozenlake", "partial", 32_000)
    assert loss["text-partial", "evi", 32_000] < 0.1 < 0.3 < loss["notebook-partial", "evi", 32_000]
    assert loss["text-partial", "clone", 32_000] == pytest.approx(0, abs=1e-7)
    # With the published constant nothing rises above 0, and always going left never wins.
    assert loss["text-partial", "vi-lcb", 32_000] == pytest.approx(LAKE_OPTIMUM, abs=1e-7)


def test_the_notebooks_methods_are_optimal_with_endless_data():
    lake, settings = frozenlake(0.99), named("frozenlake").settings["notebook"]
    counts = np.round(lake.transitions.toarray() * 3e13).reshape(16, 4, 16)
    states, actions, reached = counts.nonzero()
    log = drqi.Log(states, actions, 0 * states, reached, counts=counts[counts > 0])
    policies = {
        method: as_in_the_notebook(method, settings, log, 0.99, 0.05)
        for method in named("frozenlake").labels
    }
    values = {
        method: drqi.evaluate(lake, policy).start_value for method, policy in policies.items()
    }
    assert values.pop("clone") == pytest.approx(0, abs=1e-7)
    assert values == pytest.approx(dict.fromkeys(values, LAKE_OPTIMUM), abs=1e-7)
    assert len(values) == 7


def test_the_gamblers_loss_vanishes_with_endless_data():
    loss = measured("gambler", "loss", 10**12, goal=8, horizon=6)
    assert list(loss.values()) == pytest.approx([0, 0, 0], abs=1e-5)
    assert min(measured("gambler", "loss", 5, goal=8, horizon=6).values()) > 1e-3


def test_a_winning_rate_is_exact():
    # With a goal of 2 there is one balance and one stake.
    rates = measured("gambler", "winning", 100, goal=2, horizon=3)
    assert list(rates.values()) == pytest.approx([heads for _, _, heads in rates])


def test_the_linear_bound_is_below_the_value_and_tightens():
    found = measured("linear", "rows", 2, states=10, rows_tried=[100, 100_000])
    for method in ("lm-drqi, form A", "lm-drqi, form B"):
        gap = found["gap-rows", method, 100_000]
        assert -1e-9 < found["loss-rows", method, 100_000] < gap < found["gap-rows", method, 100]


@pytest.mark.skipif(not find_spec("icu_sepsis"), reason="needs the extra sepsis")
@pytest.mark.deep
def test_sepsis_sets_each_claim_against_the_true_value():
    found = measured("sepsis", "trajectories", 3000, methods=["likelihood", "evi"])
    found = {(panel, method): y for (panel, method, _), y in found.items()}
    assert found["value", "(clinicians)"] == pytest.approx(0.722, abs=1e-3)
    assert found["value", "(optimal policy)"] == pytest.approx(0.801, abs=1e-3)
    assert 0 <= found["bound", "likelihood"] < found["value", "likelihood"]
    assert found["estimate", "evi"] > found["value", "(optimal policy)"]
