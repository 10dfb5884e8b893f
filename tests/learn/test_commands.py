"""`drqi fit`, `drqi certify` and `drqi demo`, as a user runs them."""

import io
import json
import re
import sys
from importlib import metadata
from pathlib import Path

import pytest

from drqi.cli import main
from drqi.cli.output import confidence, down, up

RANGE = ("--gamma", 0.5, "--reward-range", 0, 1)
STORED = Path(__file__).with_name("fit_format_1.json")


@pytest.fixture
def log(tmp_path):
    rows = ["007,=wait,0,=2+2,0", "=2+2,go,1,007,1", "007,go,0,007,1"] * 300
    path = tmp_path / "log.csv"
    path.write_text("\n".join(["state,action,reward,next_state,terminated", *rows]))
    return path


def test_fit_states_its_bound_and_keeps_the_labels(cli, log):
    status, out, _ = cli("fit", log, *RANGE, "--json")
    result = json.loads(out)
    assert (status, result["policy"]) == (0, {"007": "=wait", "=2+2": "go"})
    assert 0.4 < result["lower_bound"] < 0.5
    text = cli("fit", log, *RANGE)[1]
    assert f"is at least {down(result['lower_bound'])}" in text
    assert "never seen, the policy takes action 'go'" in text


@pytest.mark.parametrize(
    ("output", "result", "policy"),
    [
        ("out", "out/result.json", "out/policy.csv"),
        ("a.b.json", "a.b.json", "a.b.policy.csv"),
        ("a.csv", "a.result.json", "a.csv"),
    ],
)
def test_certify_reads_what_fit_saves(cli, log, tmp_path, output, result, policy):
    assert cli("fit", log, *RANGE, "-o", tmp_path / output)[0] == 0
    saved = json.loads((tmp_path / result).read_text())
    assert (saved["format_version"], saved["settings"]["gamma"]) == (2, 0.5)
    for name in (result, policy):
        status, out, _ = cli("certify", log, tmp_path / name, *RANGE, "--json")
        found = json.loads(out)
        assert (status, found["data_hash"]) == (0, saved["data_hash"])
        assert 0.4 < found["lower_bound"] < 0.5 < found["upper_bound"]
        assert "judged on the later part" in " ".join(found["assumptions"])
    status, _, err = cli("certify", log, tmp_path / policy, *RANGE, "-o", tmp_path / result)
    assert (status, "would replace the input" in err) == (2, True)


def test_a_stored_result_still_opens_and_a_newer_one_is_refused(cli, log, tmp_path):
    status, out, _ = cli("certify", log, STORED, *RANGE, "--baseline", "logged")
    assert (status, "baseline: better" in out, "judged on the later part" in out) == (0, True, True)
    newer = tmp_path / "newer.json"
    newer.write_text(json.dumps(json.loads(STORED.read_text()) | {"format_version": 3}))
    status, _, err = cli("certify", log, newer, *RANGE)
    assert (status, "upgrade drqi" in err) == (2, True)


def test_declarations_come_from_files(cli, log, tmp_path):
    (allowed := tmp_path / "allowed.csv").write_text("state,action\n007,go\n")
    (start := tmp_path / "start.csv").write_text("state,probability\n=2+2,1\n")
    out = cli("fit", log, *RANGE, "--allowed", allowed, "--start-file", start, "--json")[1]
    assert json.loads(out)["policy"]["007"] == "go"
    assert json.loads(out)["lower_bound"] > 0.9


def test_bad_input_leaves_every_file_as_it_was(cli, log, tmp_path):
    before = log.read_bytes()
    for arguments, cause in [
        ((*RANGE, "-o", log), "would replace the input"),
        (("--gamma", 0.5, "--reward-range", 0, 0.5, "-o", tmp_path / "out"), "outside"),
        (("--gamma", 2, "--reward-range", 0, 1, "-o", tmp_path / "out"), "gamma"),
    ]:
        status, out, err = cli("fit", log, *arguments)
        assert (status, out, cause in err) == (2, "", True)
    assert (list(tmp_path.iterdir()), log.read_bytes()) == ([log], before)


def test_a_bound_at_the_floor_is_a_warning(cli, log):
    log.write_text("state,action,reward,next_state\n0,0,0,0\n")
    status, _, err = cli("fit", log, *RANGE)
    assert (status, "only the floor" in err) == (0, True)


def test_printed_bounds_are_rounded_outwards():
    assert (down(0.12349), down(-0.12341), up(0.12341), down(0.3)) == (
        ("0.1234", "-0.1235", "0.1235", "0.3")
    )
    assert (confidence(0.1), confidence(1e-7)) == (
        "With 90% confidence",
        "With 99.99999% confidence",
    )


def test_the_demo_shows_each_ball_below_its_true_value(cli):
    status, out, _ = cli("demo", "-n", 50_000)
    rows = re.findall(r"^(\w+) +(\S+) +(\S+) +(0\.5420) +(\S+) +[\d,]+x", out, re.MULTILINE)
    assert (status, len(rows)) == (0, 6)
    for _, bound, truth, optimum, difference in rows:
        assert float(bound) <= float(truth) <= float(optimum)
        assert float(difference) < 1e-8
    assert "H ^ v" in out or "H > v G" in out


def test_a_label_that_the_terminal_cannot_show_is_escaped(log, monkeypatch):
    log.write_text(log.read_text().replace("007", "é"), encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(log), *map(str, RANGE)])
    sys.stdout.flush()
    assert b"\\xe9" in sys.stdout.buffer.getvalue()


def test_the_version(cli):
    assert cli("--version")[:2] == (0, f"drqi {metadata.version('drqi')}\n")
