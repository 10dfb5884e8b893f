import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from tests.depth import IS_DEEP

import drqi
from drqi.core import progress
from drqi.proofs_checks import registry, report
from drqi.proofs_checks.claim import Judgement, ResultTable


@pytest.fixture
def remembered(monkeypatch, quick_results):
    """Every check answers with what it found in the quick run. The others are left out."""
    monkeypatch.setattr(registry, "CLAIMS", {})
    for name, result in quick_results.items():
        answer = replace(result.claim, check=lambda quick, found=result.finding: found)
        monkeypatch.setitem(registry.CLAIMS, name, answer)


def test_the_table_has_every_claim(cli, remembered):
    status, out, _ = cli("claims", "--quick")
    rows = {tuple(line.split()[:2]) for line in out.splitlines()}
    assert status == 0
    assert {(claim.id, claim.recorded) for claim in registry.CLAIMS.values()} <= rows


def test_json_is_strict_and_versioned(cli, remembered):
    status, out, _ = cli("claims", "--quick", "--json")
    document = json.loads(out, parse_constant=pytest.fail)
    assert (status, document["format_version"], document["quick"]) == (0, 1, True)
    verdicts = {claim["id"]: claim["verdict"] for claim in document["claims"]}
    assert verdicts == {name: claim.recorded for name, claim in registry.CLAIMS.items()}


@pytest.mark.parametrize("typed", ["eq-14", "Eq. (14)", "EQ14"])
def test_one_claim_comes_with_its_witness_and_its_repair(cli, typed):
    status, out, _ = cli("claims", typed, "--quick")
    assert status == 0
    assert re.search(r"Verdict: fails.*K = 1; left = 0.1101.*eq-14-repaired.*holds", out, re.S)


def test_a_changed_verdict_gives_status_1(cli, monkeypatch):
    claim = registry.CLAIMS["lemma-2"]
    monkeypatch.setitem(registry.CLAIMS, claim.id, replace(claim, recorded="vacuous"))
    status, out, err = cli("claims", claim.id, "--quick", "--json")
    assert (status, json.loads(out)["claims"][0]["verdict"]) == (1, "holds")
    assert "lemma-2: found holds, but vacuous is recorded" in err


def test_the_report_is_one_file_that_needs_no_other(cli, tmp_path, remembered):
    assert cli("claims", "theorem-3", "--quick", "-o", tmp_path / "new")[0] == 0
    (report,) = (tmp_path / "new").iterdir()
    page = report.read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert any(link.startswith("data:image/png;base64,") for link in links)
    assert any(link.startswith("data:application/pdf;base64,") for link in links)
    assert f"drqi {drqi.__version__}" in page
    assert all(link.startswith("data:") or f'id="{link[1:]}"' in page for link in links)


def test_each_row_can_be_read_alone(quick_results):
    for result in quick_results.values():
        found = result.finding
        assert len(re.findall(r"[a-z]{2,}", found.summary)) >= 5, found.summary
        if found.verdict in ("holds", "order-only"):
            # Violations of a bound whose constant was set to 1 say nothing against the claim.
            shown = [str(cell) for table in found.tables for row in table.rows for cell in row]
            assert not [cell for cell in shown if re.fullmatch(r"[1-9]\d* of \d+ runs", cell)]


def test_every_axis_has_numbers(quick_results):
    plots = [plot for result in quick_results.values() for plot in result.finding.plots]
    assert len(plots) > 15
    for plot in plots if IS_DEEP else plots[::4]:
        (axes,) = report.figure(plot, "").axes
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            assert sum(low <= tick <= high for tick in axis.get_majorticklocs()) >= 2, plot.title


def test_a_long_run_shows_progress(cli, monkeypatch, remembered):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN", 0)
    assert "checked 1 of 2 claims; next is eq-14-repaired" in cli("claims", "eq-14")[2]


def test_text_stays_text_in_the_report(cli, monkeypatch, tmp_path):
    tag = "<script>"
    finding = Judgement("holds", tag, {tag: tag}, [ResultTable(tag, [tag], [[tag]])])
    claim = replace(registry.CLAIMS["lemma-2"], statement=tag, check=lambda quick: finding)
    monkeypatch.setitem(registry.CLAIMS, claim.id, claim)
    cli("claims", claim.id, "-o", tmp_path)
    page = (tmp_path / "claims.html").read_text(encoding="utf-8")
    assert tag not in page
    assert "&lt;script&gt;" in page


def test_bad_input_is_refused_before_any_work(cli, tmp_path):
    status, out, err = cli("claims", "theorm-3", "-o", tmp_path / "new")
    assert (status, out, list(tmp_path.iterdir())) == (2, "", [])
    assert "theorem-3" in err
    (tmp_path / "file").write_text("kept")
    status, _, err = cli("claims", "-o", tmp_path / "file")
    assert (status, (tmp_path / "file").read_text()) == (2, "kept")
    assert "takes a folder" in err


def test_the_outputs_of_the_first_release_are_replaced_and_keep_their_fields(cli, tmp_path):
    stored = Path(__file__).with_name("stored")
    old_page = (stored / "claims_1.html").read_text(encoding="utf-8")
    (tmp_path / "claims.html").write_text(old_page, encoding="utf-8")
    status, out, _ = cli("claims", "eq-14", "--quick", "--json", "-o", tmp_path)
    new_page = (tmp_path / "claims.html").read_text(encoding="utf-8")
    assert status == 0
    assert new_page != old_page
    old, new = json.loads((stored / "claims_1.json").read_text()), json.loads(out)
    assert old["format_version"] == new["format_version"]
    for before, now in zip(old["claims"], new["claims"], strict=True):
        assert before.keys() <= now.keys()
        assert all(before[key] == now[key] for key in ("id", "verdict", "recorded", "repair"))
        assert (before["witness"] or {}).keys() == (now["witness"] or {}).keys()
