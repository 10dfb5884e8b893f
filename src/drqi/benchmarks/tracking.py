"""A pytest session as one run: measuring each test, comparing it, and saving the whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import pytest

from drqi.benchmarks import comparing, runs, users
from drqi.benchmarks.answers import WrongAnswer, values_of
from drqi.benchmarks.cases import Benchmark, enter
from drqi.benchmarks.targets import figure
from drqi.core.balls import Ball
from drqi.core.errors import InputError
from drqi.core.mdp import MDP


class Tracker:
    """The hooks of a session that uses the fixture or its options."""

    def __init__(self, config: pytest.Config) -> None:
        self.run = runs.new_run(runs.TESTED_SOLVER)
        self.threshold: float = config.getoption("--drqi-threshold")
        self.ratios: dict[str, list[float]] = {}
        self._lines: list[str] = []
        # Tests may change the working folder.
        self._source, self._destination = (
            path and Path(config.invocation_params.dir, path.expanduser()).resolve()
            for path in map(config.getoption, ("--drqi-compare", "--drqi-save"))
        )
        try:
            comparing.check_threshold(self.threshold)
            self.baseline = runs.read_run(self._source) if self._source else None
            if self._destination:
                runs.check_output(self._destination)
        except (InputError, OSError) as error:
            raise pytest.UsageError(str(error)) from None

    def attached_to(self, benchmark: Any) -> SolverBenchmark:
        return SolverBenchmark(self, benchmark)

    def change(self, name: str, record: runs.Record) -> comparing.Change | None:
        if self.baseline is None or name not in self.baseline.records:
            return None
        return comparing.change_of(name, self.baseline.records[name], record, self.threshold)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        was_measured = self.baseline is not None and report.nodeid in self.baseline.records
        if report.skipped and was_measured and report.nodeid not in self.run.failures:
            self.run.declined.append(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_benchmark_update_json(self, config: pytest.Config, output_json: Any) -> None:
        if not config.getoption("--drqi-ratios"):
            return
        statistics = import_module("pytest_benchmark.stats")
        for entry in output_json["benchmarks"]:
            if entry["fullname"] in self.ratios:
                stats = statistics.Stats()
                for ratio in self.ratios[entry["fullname"]]:
                    stats.update(ratio)
                in_yardsticks = {**stats.as_dict(), "data": stats.data, "iterations": 1}
                entry["stats"] = {key: in_yardsticks[key] for key in entry["stats"]}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.config.getoption("--collect-only"):
            return
        status = pytest.ExitCode.OK
        try:
            has_alarm = self._compare()
            status = pytest.ExitCode.TESTS_FAILED if has_alarm else status
        except InputError as error:
            self._lines.append(f"ERROR: {error}")
            status = pytest.ExitCode.USAGE_ERROR
        session.exitstatus = session.exitstatus or status
        try:
            self._save(is_clean=not session.exitstatus)
        except (InputError, OSError) as error:
            self._lines.append(f"ERROR: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _compare(self) -> bool:
        """Report on each test, and say whether any raises an alarm."""
        if self.baseline is None:
            self._lines += [f"{name}: {_speed(seen)}" for name, seen in self.run.records.items()]
            return False
        changes = comparing.compare(self.baseline, self.run, self.threshold)
        self._lines += [f"{change.case}: {_verdict(change)}" for change in changes]
        self._lines += comparing.caveats(self.baseline, self.run)
        # A case that FAILED has failed its own test, unless that was expected to.
        return any(change.is_alarm and change.verdict != "FAILED" for change in changes)

    def _save(self, *, is_clean: bool) -> None:
        if self._destination is None:
            return
        if not self.run.records and not self.run.failures:
            raise InputError(
                f"drqi_benchmark measured nothing, so {self._destination} is not saved"
            )
        if self._destination == self._source and not is_clean:
            self._lines.append(
                f"kept {self._destination}: a failed run does not replace its baseline"
            )
            return
        runs.write_run(self.run, self._destination)
        self._lines.append(f"saved {self._destination}")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("drqi_benchmark")
        for line in self._lines:
            terminalreporter.write_line(line)


@dataclass(frozen=True)
class SolverBenchmark:
    """What the fixture `drqi_benchmark` gives a test."""

    tracker: Tracker
    benchmark: Any

    def __call__(
        self,
        solver: Callable[..., Any],
        mdp: MDP,
        ball: Ball | None = None,
        *,
        tol: float | None = None,
        rtol: float | None = None,
        **question: Any,
    ) -> Any:
        """Hold `solver(mdp, ball)` to the proved values, time it, and return what it returned.

        tol: how far each value may be from the exact one; 1e-6 if there is no `rtol`.
        rtol: the same as a share of the value. With both, each value must meet one.
        question: further arguments of `drqi.solve`, such as `horizon`, that say what is solved.
        """
        __tracebackhide__ = True
        given = {name: size for name, size in (("tol", tol), ("rtol", rtol)) if size is not None}
        trial = users.solving(solver, mdp, ball, given or {"tol": 1e-6}, question)
        return self.run(Benchmark(self.benchmark.fullname, lambda: trial))

    def run(self, case: Benchmark) -> Any:
        __tracebackhide__ = True
        if self.benchmark.stats is not None:
            raise InputError("drqi_benchmark times one solver in a test; parametrize it for more")
        try:
            if self.benchmark.disabled:
                trial = case.prepare()
                trial.check(values_of(result := self.benchmark(trial.run)))
                return result
            found = enter(case, self.tracker.run, self._drive)
        except WrongAnswer as error:
            self.benchmark.has_error = True  # This keeps a wrong solver's time out of the JSON.
            raise pytest.fail.Exception(f"wrong answer: {error}", pytrace=False) from None
        if found is None:
            pytest.fail("the solver returned None in place of its values", pytrace=False)
        record = found.record
        self.tracker.ratios[self.benchmark.fullname] = found.ratios
        self.benchmark.extra_info.update(
            ratio=record.ratio, spread=record.spread, yardstick=record.yardstick, clock=record.clock
        )
        change = self.tracker.change(case.name, record)
        if change is not None and change.is_alarm:
            pytest.fail(_verdict(change), pytrace=False)
        return found.result

    def _drive(self, target: Callable[[], object], setup: Callable[[], None], rounds: int) -> None:
        self.benchmark.pedantic(target, setup=setup, rounds=rounds)


def _speed(record: runs.Record) -> str:
    return f"{figure(1000 * record.seconds)} ms, {figure(record.ratio)} x {record.yardstick}"


def _verdict(change: comparing.Change) -> str:
    text = change.verdict
    if change.old is not None and change.new is not None:
        factor = change.new.ratio / change.old.ratio
        text += f", {factor:.2f} times the saved ratio ({_speed(change.new)})"
    return f"{text}; {change.detail}" if change.detail else text
