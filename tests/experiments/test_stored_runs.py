import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from tests.experiments.toy import TOY, run

from drqi import InputError
from drqi.experiments import report
from drqi.experiments.experiment import reproduce


@pytest.fixture
def serial(tmp_path):
    return reproduce(TOY, TOY.settings, tmp_path / "serial")


def counting(made, limit=None):
    """The toy experiment, noting each seed that it runs, and interrupted after `limit` runs."""

    def noted(settings, kind, size, seed):
        if len(made) == limit:
            raise KeyboardInterrupt
        made.append(seed)
        return run(settings, kind, size, seed)

    return replace(TOY, run=noted)


def test_every_run_has_a_seed_of_its_own(serial):
    assert len({run.seed for run in serial}) == len({p[0].y for p in serial.values()}) == 6


def test_a_run_does_not_depend_on_the_other_runs(serial, tmp_path):
    larger = reproduce(TOY, {**TOY.settings, "seeds": 4, "sizes": [5, 10, 1]}, tmp_path)
    assert serial.items() <= larger.items()


def test_an_interrupted_sweep_makes_only_the_missing_runs(serial, tmp_path, caplog):
    before, after = [], []
    with pytest.raises(KeyboardInterrupt):
        reproduce(counting(before, limit=4), TOY.settings, tmp_path)
    with caplog.at_level(logging.INFO, "drqi"):
        assert reproduce(counting(after), TOY.settings, tmp_path) == serial
    assert (len(before), before + after) == (4, [run.seed for run in serial])
    assert "4 of them already finished" in caplog.text
    assert "6 of 6 runs" in caplog.text


def test_runs_with_other_settings_are_neither_used_nor_lost(tmp_path):
    first = reproduce(TOY, TOY.settings, tmp_path)
    shifted = reproduce(TOY, {**TOY.settings, "mean": 100}, tmp_path)
    assert min(points[0].y for points in shifted.values()) > 90
    assert reproduce(counting([], limit=0), TOY.settings, tmp_path) == first


@pytest.mark.parametrize(
    ("text", "message"),
    [(json.dumps({"format_version": 99}), "format version 99"), ('{"format', "not a finished run")],
)
def test_a_record_that_cannot_be_read_is_refused_and_kept(tmp_path, text, message):
    reproduce(TOY, TOY.settings, tmp_path)
    record = next(tmp_path.glob("toy-runs/*/*.json"))
    record.write_text(text)
    with pytest.raises(InputError, match=message):
        reproduce(TOY, TOY.settings, tmp_path)
    assert record.read_text() == text


def test_a_sweep_of_the_first_release_is_resumed_and_its_settings_replaced(tmp_path):
    stored, settings = Path(__file__).with_name("stored"), {"seeds": 1, "sizes": [10], "mean": 0}
    fresh = reproduce(TOY, settings, tmp_path)
    shutil.copy(stored / "run_1.json", next(tmp_path.glob("toy-runs/*/*.json")))
    shutil.copy(stored / "settings_1.json", tmp_path / "toy.json")
    assert reproduce(counting([], limit=0), settings, tmp_path) == fresh
    report.check_outputs(TOY, tmp_path)
