"""A command replaces its own earlier output, and no other file."""

import gzip
import io
import json
from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure
from tests.testing.marks import some_deep

from drqi.benchmarks import cases, runs
from drqi.experiments import experiment
from drqi.proofs_checks import registry
from drqi.testing import vectors

MODEL = "state,action,next_state,probability,reward\n007,=go,7,1,0.1\n7,1,007,1,-2\n"
SAMPLED = "episode,state,action,reward,next_state,terminated,truncated\n"
SAMPLED += "0,0,1,0.0,4,false,false\n0,4,2,0.0,5,true,false\n"
RECORD = runs.Record(1.0, 1.0, [1.0, 1.0], "loop", 3, "abc", 1, [0.0], 0.0, {}, None, {})


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(suffix, inches=(6.4, 4.8), dpi=100):
    Figure(figsize=inches).savefig(content := io.BytesIO(), format=suffix, dpi=dpi)
    return content.getvalue()


def assert_kept(cli, path, content, *args):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    status, out, err = cli(*args)
    assert (status, out) == (2, "")
    assert f"{path.name} exists and is not" in err
    assert "choose another path, or remove the file" in err
    assert path.read_bytes() == content


USERS = pd.read_csv(io.StringIO(SAMPLED))
NOT_SAMPLED = [
    ("log.csv", b"my notes"),
    ("log.csv", b"\xff\xfe"),
    ("log.csv", MODEL.encode()),
    ("log.csv", USERS.to_csv(index=False).encode()),
    ("log.csv", SAMPLED.replace("\n0,", "\n17,").encode()),
    ("log.csv", SAMPLED.replace("\n", ",note\n").encode()),
    ("log.csv.gz", gzip.compress(MODEL.encode())),
    ("log.parquet", USERS.to_parquet()),
    ("log.jsonl", "\n".join(map(json.dumps, USERS.to_dict("records"))).encode()),
]


@pytest.mark.parametrize(("name", "content"), NOT_SAMPLED, ids=range(len(NOT_SAMPLED)))
def test_sample_keeps_a_users_file(cli, tmp_path, name, content):
    assert_kept(cli, tmp_path / name, content, "sample", "FrozenLake-v1", "-n", 5, "-o", name)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "csv.gz", "jsonl.zst", "json", "parquet"])
@pytest.mark.deep(but_one_in=3)
def test_sample_replaces_any_sample(cli, tmp_path, suffix):
    (tmp_path / "model.csv").write_text(MODEL)
    path, seen = tmp_path / f"log.{suffix}", set()
    path.touch()
    for args in (
        ["FrozenLake-v1", "-n", 50],
        ["Blackjack-v1", "-n", 50],
        ["model.csv", "-n", 1, "--mode", "generative"],
        ["model.csv", "-n", 1, "--mode", "independent", "--seed", 1],
        ["model.csv", "-n", 50],
        ["Taxi", "-n", 50, "--mode", "independent"],
    ):
        status, _, err = cli("sample", *args, "-o", path)
        assert status == 0, err
        seen.add(path.read_bytes())
    assert len(seen) >= 5


def test_sample_replaces_a_log_of_the_first_release(cli, tmp_path):
    (tmp_path / "log.csv").write_text(SAMPLED)
    assert cli("sample", "FrozenLake-v1", "-n", 5, "-o", "log.csv")[0] == 0
    assert len(pd.read_csv("log.csv")) == 5


def test_a_path_through_a_file_is_refused(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "notes is not a folder" in cli("sample", "Taxi", "-n", 5, "-o", "notes/log.csv")[2]


FIT = json.dumps({"format_version": 1, "kind": "fit"}).encode()
OTHERS = [
    ("run.json", FIT, ["bench", "run", "--quick", "-o", "run.json"]),
    ("bench.png", picture("png"), ["bench", "plot", "."]),
    ("a.svg", picture("svg"), ["bench", "plot", ".", "-o", "a.svg"]),
    ("a.pdf", picture("pdf"), ["bench", "plot", ".", "-o", "a.pdf"]),
    ("claims.html", b"<title>My claims</title>", ["claims", "--quick", "-o", "."]),
    ("gambler.png", picture("png"), ["reproduce", "gambler", "-o", "."]),
    ("gambler.csv", MODEL.encode(), ["reproduce", "gambler", "-o", "."]),
    ("gambler.json", FIT, ["reproduce", "gambler", "-o", "."]),
    ("vectors.json", b"[[1, 2]]", ["check", "--write-vectors", "."]),
    ("vectors.schema.json", b'{"title": "mine"}', ["check", "--write-vectors", "."]),
]


@pytest.mark.parametrize(("name", "content", "args"), OTHERS, ids=[case[0] for case in OTHERS])
def test_a_users_file_stops_a_command_before_its_work(
    cli, tmp_path, monkeypatch, name, content, args
):
    def work(*args):
        pytest.fail("the work began")

    for module, function in ((cases, "run_case"), (experiment, "reproduce"), (vectors, "cases")):
        monkeypatch.setattr(module, function, work)
    monkeypatch.setattr(registry, "run", lambda *args: map(work, [0]))
    assert_kept(cli, tmp_path / name, content, *args)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("suffix", some_deep(["png", "svg", "pdf"], ["png"]))
def test_bench_replaces_its_run_and_its_picture(cli, tmp_path, suffix):
    path = tmp_path / f"plot.{suffix}"
    path.write_bytes(picture(suffix, (12.8, 3.4)))  # Two panels, as the first release drew them.
    for panels in (4, 1, 3):
        records = {f"group{at}/case": RECORD for at in range(panels)}
        runs.write_run(replace(runs.new_run(), records=records), tmp_path / "run.json")
        before = path.read_bytes()
        assert cli("bench", "plot", ".", "-o", path)[0] == 0
        assert path.read_bytes() != before


def test_claims_and_vectors_replace_their_outputs(cli, monkeypatch):
    monkeypatch.setattr(vectors, "cases", list)
    monkeypatch.setattr(registry, "run", lambda *args: [])
    for args in 2 * (["check", "--write-vectors", "."], ["claims", "--json", "-o", "."]):
        assert cli(*args)[0] == 0
