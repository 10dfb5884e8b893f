"""The fixture in a user's project. Its clock is replaced by one that the solver moves."""

import json
import subprocess
import sys

import pytest

from drqi.benchmarks import clocks
from drqi.benchmarks.runs import read_run

pytest_plugins = ["pytester"]

PROJECT = """
import numpy as np
import pytest
import drqi
from drqi.benchmarks import clocks

mdp = drqi.MDP([[[0.5, 0.5]], [[0.0, 1.0]]], [[1.0], [0.0]], gamma=0.5)
COST, ERROR, RADIUS, SKIP = {cost}, {error}, {radius}, {skip}

def solve(mdp, ball):
    clocks.spent += COST
    return [1 / (1 - 0.5 * (0.5 - ball.radius)) + ERROR, 0]

def ordinary(mdp, sweeps=3):
    return [sum(0.25**step for step in range(sweeps)), 0]

@pytest.mark.skipif(SKIP, reason="no longer supported")
def test_speed(drqi_benchmark):
    assert drqi_benchmark(solve, mdp, drqi.TV(RADIUS), tol=1e-6)[1] == 0
{more}
"""
NAME = "test_project.py::test_speed"
SAVE, COMPARE = "--drqi-save=run.json", "--drqi-compare=run.json"


@pytest.fixture
def project(pytester, monkeypatch):
    """Every timing takes a second, and more for what a solver adds to `clocks.spent`."""

    def seconds(call):
        clocks.spent = 1
        call()
        return clocks.spent

    monkeypatch.setattr(clocks, "spent", 0, raising=False)
    monkeypatch.setitem(vars(clocks.OWN_TIME), "seconds", seconds)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    # pytester forgets the modules that a run imports, and Numba's cannot be imported twice.
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", forget_the_project)
    monkeypatch.setattr("pytest_benchmark.plugin.get_cpu_info", dict)
    monkeypatch.setattr("pytest_benchmark.plugin.get_commit_info", lambda project: {})
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*options, plugins=("pytest_benchmark.plugin",), **changes):
        given = {"cost": 9, "error": 0, "radius": 0.1, "skip": False, "more": ""} | changes
        pytester.makepyfile(test_project=PROJECT.format(**given))
        quickly = ("--assert=plain", "-pno:unraisableexception", "-pno:cacheprovider", "--tb=short")
        loaded = [f"-p{name}" for name in ("drqi.pytest_plugin", *plugins)]
        result = pytester.runpytest(*loaded, *quickly, *options)
        return result.ret, result.stdout.str() + result.stderr.str()

    return run


def forget_the_project(snapshot):
    sys.modules.pop("test_project", None)


def test_later_runs_are_compared(project):
    assert project(SAVE)[0] == 0
    for changes, options, status, text in [
        ({"error": -9e-7}, (), 0, "same, 1.00 times the saved ratio"),
        ({"cost": 14}, (), 1, "SLOWER, 1.50 times"),
        ({"cost": 14}, ("--drqi-threshold=2",), 0, "same, 1.50 times"),
        ({"error": 2e-6}, (), 1, "wrong answer: state 0"),
        ({"skip": True}, (), 1, "DECLINED"),
        ({"radius": 0.2}, (), 4, "not comparable"),
    ]:
        found, out = project(COMPARE, *options, **changes)
        assert (found, text in out) == (status, True), out


def test_a_failed_run_does_not_replace_its_own_baseline(project, pytester, cli):
    def ratio():
        return read_run(pytester.path / "run.json").records[NAME].ratio

    project(SAVE)
    assert (project(SAVE, COMPARE, cost=19)[0], ratio()) == (1, 10)
    assert (project(SAVE, COMPARE, cost=4)[0], ratio()) == (0, 5)
    assert (project(SAVE, "-k", "nothing")[0], ratio()) == (5, 5)
    project("--drqi-save=later.json")
    assert cli("bench", "compare", "run.json", "later.json")[0] == 1


def test_pytest_benchmarks_json_carries_the_ratio(project, pytester):
    def entries(*options, **changes):
        project("--benchmark-json=out.json", *options, **changes)
        return json.loads((pytester.path / "out.json").read_text())["benchmarks"]

    (plain,), (scaled,) = entries(), entries("--drqi-ratios")
    assert plain["extra_info"]["ratio"] == scaled["extra_info"]["ratio"] == 10
    assert plain["extra_info"]["clock"] == clocks.OWN_TIME.name
    assert plain["stats"].keys() == scaled["stats"].keys()
    assert (scaled["stats"]["mean"], scaled["stats"]["ops"]) == (10, 0.1)
    assert plain["stats"]["mean"] < 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((SAVE, "--benchmark-disable"), "add --benchmark-enable"),
        ((SAVE, "--benchmark-skip"), "add --benchmark-only"),
        ((SAVE, "-pxdist.plugin", "-n1"), "add -n 0"),
        ((COMPARE,), "run.json"),
        (("--drqi-compare=test_project.py",), "is not a run"),
        (("--drqi-save=test_project.py",), "will not overwrite"),
        ((SAVE, "--drqi-threshold=0.2"), "at least 1"),
    ],
)
def test_a_run_that_could_not_be_tracked_is_refused(project, pytester, options, message):
    status, out = project(*options)
    assert (status, message in out, "passed" in out) == (4, True, False), out
    assert not (pytester.path / "run.json").exists()


@pytest.mark.parametrize(("error", "status"), [(0, 0), (1e-3, 1)])
def test_the_answer_is_checked_when_nothing_is_timed(project, error, status):
    assert project("--benchmark-disable", error=error)[0] == status


@pytest.mark.parametrize(("options", "status"), [((), 1), ((SAVE,), 4)])
def test_a_missing_pytest_benchmark_is_named(project, options, status):
    found, out = project(*options, plugins=())
    assert (found, "pip install pytest-benchmark" in out) == (status, True)


MORE = """
def test_no_ball(drqi_benchmark):
    drqi_benchmark(ordinary, mdp, tol=0.03)

def test_a_solver_that_wants_a_ball_gets_none(drqi_benchmark):
    drqi_benchmark(lambda mdp, ball: drqi.solve(mdp, ball), mdp)

def test_a_horizon(drqi_benchmark):
    drqi_benchmark(ordinary, mdp, horizon=3)

@pytest.mark.parametrize("error", [9e-4, 2e-3])
def test_a_rare_event(drqi_benchmark, error):
    rare = drqi.MDP([[[0, 1e-9, 1 - 1e-9]], [[0, 1, 0]], [[0, 0, 1]]], [[0]] * 3, gamma=1)
    try:
        solver = lambda mdp: [1e-9 * (1 + error), 1, 0]
        drqi_benchmark(solver, rare, rtol=1e-3, objective=drqi.Reach(1))
    except pytest.fail.Exception:
        assert error > 1e-3
    else:
        assert error < 1e-3

def test_another_folder(drqi_benchmark, monkeypatch, tmp_path):
    import os
    os.chdir(tmp_path)

@pytest.mark.parametrize(("args", "message"), [
    ((ordinary, mdp), "wrong answer"),
    ((lambda mdp: None, mdp), "returned None"),
    ((mdp, ordinary), "a function and a drqi.MDP"),
    ((lambda mdp: 1 / 0, mdp), "division by zero"),
])
def test_mistakes(drqi_benchmark, args, message):
    with pytest.raises((Exception, pytest.fail.Exception), match=message):
        drqi_benchmark(*args)

def test_twice(drqi_benchmark):
    drqi_benchmark(drqi.solve, mdp)
    with pytest.raises(drqi.InputError, match="parametrize"):
        drqi_benchmark(drqi.solve, mdp)
"""


def test_the_ways_of_calling_it(project, pytester):
    status, out = project(SAVE, more=MORE)
    run = read_run(pytester.path / "run.json")
    assert (status, len(run.records), len(run.failures), len(run.declined)) == (0, 6, 3, 1), out


def test_the_plugin_loads_nothing_heavy():
    code = "import sys, drqi.benchmarks.plugin; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
