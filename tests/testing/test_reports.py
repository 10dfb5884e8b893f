"""What a user sees: reports, snippets, named tests, strategies and refusals."""

import importlib
import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from tests.testing import correct
from tests.testing.correct import tv_sorting
from tests.testing.wholes import counted, equation_9
from tests.testing.zoo import l1_for_tv

import drqi
from drqi.testing import (
    CheckFailed,
    check_bellman,
    check_drqi,
    check_learner,
    check_solver,
    check_worst_case,
    engine,
    parametrize_with_checks,
    strategies,
)
from drqi.testing.checks import level_of
from drqi.testing.inputs.designed import ROWS

ROOT = Path(__file__).parents[2]
COIN = {"p": [0.5, 0.5], "v": [1, 0], "radius": 0.2}
pytest_plugins = ["pytester"]


def test_the_report_reads_as_documented():
    with pytest.raises(AssertionError) as caught:
        check_worst_case(l1_for_tv, "tv")
    report = str(caught.value).partition("To reproduce")[0].replace("l1_for_tv", "worst_case")
    assert report in (ROOT / "docs/how-to/test-a-solver.md").read_text()


def scaled_radius(p, v, radius, factor):
    return tv_sorting(p, v, radius * factor)


def adapters():
    weights = np.array([0.25, 0.25])

    def nested(p, v, radius, share=weights.sum()):  # noqa: B008
        return correct.tv_sorting(p, v, radius * share)

    pair = [lambda p, v, r: tv_sorting(p, v, r), lambda p, v, r: nested(p, v, r) + 0 * weights[0]]
    return [l1_for_tv, nested, pair[1], partial(scaled_radius, factor=0.5)]


def test_snippets_repeat_the_failure_in_a_new_process(finding, tmp_path):
    options = {"inputs": [COIN], "radius_range": (0, np.inf), "tol": np.float64(1e-5)}
    scripts = [finding(check_worst_case, f, "tv", **options).snippet for f in adapters()]
    driver = f"""
for script in {scripts!r}:
    try:
        exec(script, {{}})
    except AssertionError as error:
        print(error.report.finding.kind, error.report.finding.got)
"""
    run = subprocess.run(
        [sys.executable, "-c", driver], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout == "unsafe 0.4\n" * len(scripts), run.stderr


def test_a_snippet_passes_once_the_function_is_mended(finding, monkeypatch):
    script = finding(check_worst_case, l1_for_tv, "tv", inputs=[COIN]).snippet
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(CheckFailed):
        exec(script, {})
    monkeypatch.setattr("tests.testing.zoo.l1_for_tv", tv_sorting)
    exec(script, {})


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("contraction", lambda p, v, r: 3 * tv_sorting(p, v, r)),
        ("monotonicity", lambda p, v, r: -tv_sorting(p, -v, r)),
        ("shift", lambda p, v, r: tv_sorting(p, np.maximum(v, 0), r)),
        ("scale", lambda p, v, r: tv_sorting(p, v, r) - 1),
        ("permutation", lambda p, v, r: v[0]),
    ],
)
def test_each_property_rejects_a_function_that_breaks_it(name, function):
    level = level_of("worst_case", "tv", {"max_states": 2, "seed": 0, "effort": "quick"})
    assert engine.run(level, function, [name]).finding.check == name
    assert engine.run(level, tv_sorting, [name]).verdict == "pass"


def test_the_seed_alone_decides_the_inputs(tmp_path, monkeypatch):
    def drawn(seed):
        level = level_of("worst_case", "tv", {})
        return [level.written(case) for case in level.inputs("random", 0.3, seed)]

    before = drawn(7)
    (tmp_path / "constants.py").write_text(f"NUMBERS = {list(range(101, 999, 7))}")
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("constants")
    assert drawn(7) == before != drawn(8)


def test_random_inputs_find_what_no_designed_one_does(finding):
    def wrong_for_six(p, v, radius):
        return tv_sorting(p, v, radius) + (6 <= len(p) <= 8)

    found = finding(check_worst_case, wrong_for_six, "tv", min_states=5, max_states=8)
    assert found.check not in ROWS
    assert len(found.input["p"]) == 6


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (lambda p, v, r: sys.exit(0), "exception"),
        (lambda p, v: 0.3, "exception"),
        (lambda p, v, r: -np.inf, "not finite"),
        (lambda p, v, r: "0.3", "malformed"),
        (lambda p, v, r: 0.3 + 0j, "malformed"),
        (lambda p, v, r: (0.3, p), "malformed"),
        (lambda p, v, r: p, "malformed"),
    ],
)
def test_any_misbehaviour_is_a_finding(function, kind, finding):
    assert finding(check_worst_case, function, "tv", inputs=[COIN]).kind == kind


def test_a_slow_first_call_is_no_hang():
    delays = [0.6]

    def compiles_once(p, v, radius):
        time.sleep(delays.pop() if delays else 0)
        return tv_sorting(p, v, radius)

    assert check_worst_case(compiles_once, "tv", inputs=[COIN], time_limit=0.5).verdict == "pass"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (partial(check_worst_case, tv_sorting, "l1"), "ball must be one of 'tv'"),
        (partial(check_worst_case, 3, "tv"), "must be a function"),
        (partial(check_worst_case, tv_sorting, "tv", tolerance=1), "no option tolerance"),
        (partial(check_worst_case, tv_sorting, "tv", tol=np.nan), "tol must lie between"),
        (
            partial(check_worst_case, tv_sorting, "kl", norm="l1"),
            "norm applies to the tv or weighted-tv ball",
        ),
        (partial(check_worst_case, tv_sorting, "tv", metric=True), "metric applies"),
        (partial(check_worst_case, tv_sorting, "wasserstein", metric=np.eye(2)), "metric must be"),
        (partial(check_worst_case, tv_sorting, "tv", radius_range=(1, 0)), "radius_range"),
        (partial(check_worst_case, tv_sorting, "tv", min_states=5, max_states=4), "max_states"),
        (partial(check_worst_case, tv_sorting, "tv", inputs=[{"p": [1]}]), "lacks 'v'"),
        (partial(check_worst_case, tv_sorting, "tv", inputs=[COIN | {"p": [1, 1]}]), "sums to 2"),
        (partial(check_worst_case, tv_sorting, "tv", inputs=COIN), "must be a list"),
        (partial(check_bellman, tv_sorting, "tv", batched=True), "no option batched"),
        (partial(check_solver, tv_sorting, "tv", returns="distribution"), "returns must be"),
        (partial(check_learner, tv_sorting, tol=0.1), "no option tol"),
        (partial(check_solver, tv_sorting, "tv", min_gamma=1), "needs horizon=True or terminal"),
        (partial(check_solver, tv_sorting, "interval", radii="per-pair"), "has bounds for each"),
        (partial(check_worst_case, tv_sorting, drqi.TV(0.1)), "pass the class TV"),
        (partial(check_worst_case, tv_sorting, drqi.Ball), "needs a method constraints"),
        (partial(check_drqi, tv_sorting, "likelihood"), "needs radius=rule"),
        (partial(check_drqi, tv_sorting, "interval"), "needs a ball with a radius"),
        (partial(check_drqi, tv_sorting, radius=0.1), "radius must be a function"),
        (partial(check_drqi, tv_sorting, radius=lambda n, delta: n), "must give shape"),
        (partial(check_drqi, tv_sorting, radius=lambda n, delta: -1), "the radius gave -1"),
        (partial(parametrize_with_checks, tv_sorting), "ball must be one of"),
    ],
)
def test_bad_options_are_refused(call, message):
    with pytest.raises(drqi.InputError, match=re.escape(message)):
        call()


def test_the_plugin_names_each_check_and_sets_effort_and_seed(pytester, monkeypatch):
    pytester.makepyfile("""
        from drqi.testing import parametrize_with_checks
        from tests.testing.zoo import clips_negative_values

        @parametrize_with_checks(clips_negative_values, "tv", max_states=2)
        def test_mine(check):
            report = check()
            assert (report.effort, report.seed) == ("quick", 7)
    """)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    before = dict(os.environ)
    options = ["--drqi-effort=quick", "--drqi-seed=7", "-v", "-k", "zeros or tv-negative"]
    result = pytester.runpytest(*options, "-p", "drqi.pytest_plugin")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*test_mine?tv-zeros? PASSED*", "*clipped at 0*"])
    assert os.environ.get("DRQI_SEED") == before.get("DRQI_SEED")


def test_the_plugin_is_registered_and_loads_nothing_heavy(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("drqi")
    code = "import sys, pytest; old = {*sys.modules}; import drqi.pytest_plugin; "
    code += "print(*sorted(m for m in {*sys.modules} - old if m not in sys.stdlib_module_names))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert loaded.split() == ["drqi", "drqi.pytest_plugin", "lazy_loader"]


def test_the_plugin_loads_without_the_names_that_pytest_7_added():
    code = "import pytest; del pytest.Parser, pytest.Config; import drqi.pytest_plugin"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_most_drawn_logs_tell_radii_apart():
    telling = []

    @settings(max_examples=40, derandomize=True)
    @given(strategies.logs())
    def count(log):
        assert 0 <= log.rewards.min() <= log.rewards.max() <= 1
        counts = counted(log, (len(log.state_space), len(log.action_space)))
        telling.append(equation_9(counts.sum(axis=2), 0.05).min() < 1)

    count()
    assert np.mean(telling) > 0.75


@given(strategies.mdps(reward_range=(2, 3)))
def test_drawn_rewards_keep_to_their_range(mdp):
    assert 2 <= mdp.rewards.min() <= mdp.rewards.max() <= 3


@given(st.data())
def test_drawn_logs_come_from_their_model(data):
    mdp = data.draw(strategies.mdps())
    log = data.draw(strategies.logs(mdp, max_rows=20))
    transitions = mdp.transitions.toarray().reshape(mdp.n_states, mdp.n_actions, -1)
    assert (transitions[log.states, log.actions, log.next_states] > 0).all()
    assert (log.rewards == mdp.rewards[log.states, log.actions]).all()
