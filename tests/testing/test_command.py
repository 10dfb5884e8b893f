"""`drqi check`, the JSON Lines protocol, and the test vectors."""

import json
import shlex
import shutil
import subprocess
import sys
from importlib.resources import files
from itertools import islice
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from tests.testing import correct

from drqi import testing
from drqi.testing import (
    Command,
    check_drqi,
    check_learner,
    check_lm_drqi,
    check_radius,
    check_worst_case,
    engine,
    vectors,
)
from drqi.testing.levels.coverage import RadiusLevel
from drqi.testing.outcomes import Outcome

EXAMPLES = Path(__file__).parents[2] / "examples" / "oracle"
STORED = Path(__file__).with_name("stored")
COIN = {"p": [0.5, 0.5], "v": [1, 0], "radius": 0.2}
ONE_ARM = {"transitions": [[[1]]], "rewards": [[1]], "counts": [[2]], "gamma": 0.5, "delta": 0.1}
FEW = ["--ball=tv", "--max-states=1", "--effort=quick"]
SHIPPED = json.loads(files("drqi.testing").joinpath("vectors.json").read_bytes())

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:Warning")


def program(body):
    """A program that runs `body` for each request."""
    code = f"import json, sys, time\nfor line in sys.stdin:\n request = json.loads(line); {body}"
    return Command(shlex.join([sys.executable, "-Su", "-c", code]))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("flags", "status", "words"), [([], 0, "pass"), (["-DL1"], 1, "matches L1")]
)
def test_the_c_example(flags, status, words, cli, tmp_path):
    binary = tmp_path / "my solver"
    subprocess.run(["cc", "-Wall", "-Werror", *flags, "-o", binary, EXAMPLES / "tv.c"], check=True)
    code, out, _ = cli(
        "check", "--command", shlex.quote(str(binary)), "--ball=tv", "--effort=quick"
    )
    assert code == status
    assert words in out


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("time.sleep(60)", "hang", "no answer"),
        (
            "sys.exit('out of luck')",
            "exception",
            "status 1 and no answer; its last words were 'out",
        ),
        ("print(json.dumps({'error': 'too hard'}))", "exception", "too hard"),
        ("print('hello')", "malformed", "'hello', not a JSON object"),
        ("print(0.3)", "malformed", '"value"'),
        ("sys.stdout.buffer.write(b'\\xff\\n')", "malformed", "not a JSON object"),
        ("print(json.dumps({'value': float('nan')}))", "not finite", "nan"),
        ("print(json.dumps({'value': None}))", "not finite", "nan"),
        ("print(json.dumps({'value': 0.4}))", "unsafe", "too high by 0.1"),
    ],
)
def test_a_program_that_misbehaves(body, kind, words, finding):
    limit = 0.05 if kind == "hang" else 10
    found = finding(check_worst_case, program(body), "tv", inputs=[COIN], time_limit=limit)
    assert found.kind == kind
    assert words in found.detail


def test_a_program_that_never_reads_cannot_block_the_oracle(finding):
    long = {"p": [1 / 20_000] * 20_000, "v": [0] * 20_000, "radius": 0}
    found = finding(check_worst_case, Command("sleep 60"), "tv", inputs=[long], time_limit=0.05)
    assert found.kind == "hang"


def test_the_request_is_as_documented():
    header = {"format_version": 1, "level": "worst_case", "ball": "tv"}
    request = header | {"sense": "max", "support": "simplex", "norm": "l1"} | COIN
    answer = {"distribution": [0.6, 0.4], "value": 0.6, "note": "ignored"}
    echo = program(f"assert request == {request}; print(json.dumps({answer}))")
    report = check_worst_case(echo, "tv", sense="max", norm="l1", returns="both", inputs=[COIN])
    assert report.verdict == "pass"


def test_programs_at_the_other_levels(finding):
    rule = program("print(json.dumps({'radius': 0.1 / sum(request['counts'])}))")
    assert finding(check_radius, rule, "tv", max_states=2).kind == "unsafe"
    answer = "{'policy': [0] * request['log']['n_states'], 'lower_bound': 11}"
    assert (
        finding(check_learner, program(f"print(json.dumps({answer}))"), inputs=[ONE_ARM]).kind
        == "unsafe"
    )


@pytest.mark.parametrize(
    ("check", "given", "answer", "sent"),
    [
        (
            check_drqi,
            {"counts": [[[2]]], "rewards": [[1]]},
            "request['rewards']",
            ["ball", "log", "rewards"],
        ),
        (
            check_lm_drqi,
            {"counts": [[[2]]], "features": [[[1]]], "theta": [1]},
            "[request['theta']]",
            ["form", "log", "features", "theta"],
        ),
    ],
)
def test_a_program_as_a_whole_algorithm(check, given, answer, sent, finding):
    keys = ["format_version", "level", *sent, "gamma", "delta", "iterations"]
    first_sweep = program(
        f"assert list(request) == {keys}; print(json.dumps({{'value': {answer}}}))"
    )
    given = given | {"gamma": 0.5, "delta": 0.1, "iterations": 1}
    assert check(first_sweep, inputs=[given]).verdict == "pass"
    assert finding(check, first_sweep, inputs=[given | {"iterations": 2}]).got == 1


def test_a_whole_algorithm_and_its_rule_on_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "halving.py").write_text("""
from tests.testing.wholes import algorithm_1, equation_9
def rule(counts, delta): return equation_9(counts.sum(axis=2), delta) / 2
def mine(*arguments): return algorithm_1(*arguments, radius=lambda *both: equation_9(*both) / 2)
""")
    call = ["check", tmp_path / "halving.py:mine", "--level=drqi", "--ball=tv", "--effort=quick"]
    status, out, _ = cli(*call, "--max-states=2", "--json")
    assert (status, json.loads(out)["findings"][0]["stage"]) == (1, "radius")
    assert cli(*call, "--max-states=2", "--radius", tmp_path / "halving.py:rule")[0] == 0


def test_what_is_undecided_does_not_exit_with_0(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(RadiusLevel, "judge", lambda *_: Outcome(is_decided=False))
    status, out, _ = cli("check", "math:hypot", "--level=radius", *FEW)
    assert (status, out[:12]) == (1, "inconclusive")


def test_a_slow_check_shows_progress(cli, monkeypatch):
    monkeypatch.setattr(engine, "_SECONDS_BETWEEN_NEWS", 0)
    least = program("print(json.dumps({'value': min(request['v'])}))")
    status, out, err = cli("check", "--command", least.line, *FEW)
    assert (status, "tried 2 inputs" in err, "tried" in out) == (0, True, False)


def test_no_shell_reads_the_command(cli, tmp_path):
    status, out, _ = cli("check", "--command", f"echo $HOME > {tmp_path}/made", *FEW)
    assert status == 1
    assert "$HOME >" in out.splitlines()[0]
    assert not list(tmp_path.iterdir())


def test_a_python_function(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "chatty.py").write_text("print('hi')\ndef mean(p, v, radius):\n    return p @ v\n")
    status, out, _ = cli(
        "check", "chatty:mean", "--ball", "kl", "--max-states", 2, "--effort=quick", "--json"
    )
    report = json.loads(out)
    assert (status, report["format_version"], report["verdict"]) == (1, 1, "fail")
    assert report["finding"]["cause"] == "returns the nominal mean"
    options = ["--ball", "kl", "--radius-range", 0, 0, "--effort", "quick", "--max-states", 3]
    status, out, _ = cli("check", tmp_path / "chatty.py:mean", *options)
    assert (status, out[:5]) == (0, "pass:")
    assert not (tmp_path / ".hypothesis").exists()


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "exactly one of"),
        (["math:sqrt", "--command", "true", "--ball", "tv"], "exactly one of"),
        (["math:sqrt"], "give --ball"),
        (["math:sqrt", "--ball", "l3"], "ball must be one of"),
        (["math:nothing", "--ball", "tv"], "cannot load math:nothing"),
        (["math:pi", "--ball", "tv"], "must be a function"),
        (["./solver", "--ball", "tv"], "use --command"),
        (["--command", "./missing", "--ball", "tv"], "a program that can be run"),
        (["--command", "'open", "--ball", "tv"], "cannot be split"),
        (["--command", "", "--ball", "tv"], "a program that can be run"),
        (["math:sqrt", "--ball", "tv", "--time-limit", "0"], "time_limit must lie"),
        (["math:sqrt", "--ball", "wasserstein", "--metric", "yes"], "--metric must be any or line"),
        (["math:sqrt", "--ball", "tv", "--level", "learner"], "takes no ball"),
    ],
)
def test_bad_input(args, message, cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    status, out, err = cli("check", *args)
    assert (status, out) == (2, "")
    assert message in err


def test_the_vectors_match_their_schema():
    schema = json.loads(files("drqi.testing").joinpath(vectors.SCHEMA).read_bytes())
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(SHIPPED)
    cases = SHIPPED["cases"]
    assert len({case["id"] for case in cases}) == len(cases) >= 1000
    assert {name for case in cases for name in case["catches"]} <= set(SHIPPED["mistakes"])
    assert not validator.is_valid(SHIPPED | {"cases": [], "format_version": 2})
    assert not validator.is_valid(SHIPPED | {"cases": [cases[0] | {"ball": "interval"}]})


def test_the_vectors_match_their_generator(cli, tmp_path, monkeypatch, deep):
    every, stride = list(vectors.cases()), 1 if deep else 11
    assert [name for name, _, _ in every] == [case["id"] for case in SHIPPED["cases"]]
    monkeypatch.setattr(vectors, "cases", lambda: islice(every, 0, None, stride))
    assert cli("check", "--write-vectors", tmp_path)[0] == 0
    written = json.loads((tmp_path / "vectors.json").read_bytes())
    assert (tmp_path / vectors.SCHEMA).exists()
    assert written["mistakes"].items() <= SHIPPED["mistakes"].items()
    for new, old in zip(written["cases"], SHIPPED["cases"][::stride], strict=True):
        # The last digit of a guess, and so of its enclosure, depends on the processor.
        near = pytest.approx(old["enclosure"], rel=1e-13, abs=1e-12 * np.ptp(old["v"]))
        assert new == old | {"enclosure": near}


def test_independent_code_agrees_with_the_vectors():
    solvers = {"tv": correct.tv_sorting, "wasserstein": correct.tv_sorting}
    solvers |= {"kl": correct.kl_dual, "chi2": correct.chi2_sorting}
    solvers |= {"likelihood": correct.likelihood_dual, "interval": correct.interval_sorting}
    solvers |= {ball: solve for solve, ball, _ in correct.INNER.values() if ball not in solvers}
    for case in SHIPPED["cases"]:
        p, sign = np.array(case["p"], float), -1 if case.get("sense") == "max" else 1
        kept = p > 0 if case.get("support") == "nominal" else p >= 0
        ball = [np.array(case[end], float)[kept] for end in ("lower", "upper") if end in case]
        ball = ball or [case["radius"]]
        ball += [np.array(case["metric"])[kept][:, kept]] if "metric" in case else []
        ball += [np.array(case["weights"])[kept]] if "weights" in case else []
        solve = correct.transport_dual if "metric" in case else solvers[case["ball"]]
        value = sign * solve(p[kept], sign * np.array(case["v"], float)[kept], *ball)
        margin = 1e-7 * np.ptp(case["v"]) + 1e-14 * abs(value)
        assert case["enclosure"] == pytest.approx([value, value], abs=margin, rel=0), case["id"]


def test_vectors_of_the_first_release_are_valid_unchanged_and_replaced(tmp_path, monkeypatch):
    stored = json.loads((STORED / "vectors_1.json").read_bytes())
    jsonschema.validate(
        stored, json.loads(files("drqi.testing").joinpath(vectors.SCHEMA).read_bytes())
    )
    shipped = {case["id"]: case for case in SHIPPED["cases"]}
    for case in stored["cases"]:
        assert case == shipped[case["id"]] | {"catches": case["catches"]}
    shutil.copy(STORED / "vectors_1.json", tmp_path / "vectors.json")
    monkeypatch.setattr(vectors, "cases", list)
    assert vectors.write_vectors(tmp_path) == 0


@pytest.mark.parametrize(
    "line", (STORED / "requests_1.jsonl").read_text().splitlines(), ids=range(5)
)
def test_each_level_sends_the_request_of_the_first_release(line, finding):
    request = json.loads(line)
    balls = [request["ball"]] if "ball" in request else []
    # These two levels make their requests from an input, and the others send the input itself.
    model = {"transitions": [[[1]]], "rewards": [[1]], "counts": [[2]]}
    given = request | {"radius": {"truth": [1], "draws": 2}, "learner": model}.get(
        request["level"], {}
    )
    echo = program(f"print(json.dumps({{'error': request == {request}}}))")
    found = finding(getattr(testing, f"check_{request['level']}"), echo, *balls, inputs=[given])
    assert "reported 'True'" in found.detail
