"""Runs checks until one fails, then shrinks the input and explains the failure."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, Generic

from drqi.core.errors import InputError
from drqi.testing import snippet
from drqi.testing.findings import Fault, Finding, Outcome, Report
from drqi.testing.levels.level import EFFORTS, Input, Level, Trial, effort_and_seed
from drqi.testing.runners import Command, Forked, InThread, Piped, Runner

# Each of the two searches that follow a failure ends at the first of these limits.
_SEARCH_SECONDS = 20
_SEARCH_HANGS = 15


def run(level: Level[Any], function: Any, checks: Sequence[str] | None = None) -> Report:
    """All the level's checks, or the named ones."""
    effort, seed = effort_and_seed(level.options)
    name = getattr(function, "line", None) or getattr(function, "__name__", type(function).__name__)
    subject = f"{name} as {' '.join([level.ball, level.name.replace('_', ' ')]).strip()}"
    plan: dict[str, Iterable[Trial[Any]]]
    if level.options.inputs is None:
        plan = {key: level.trials(key, EFFORTS[effort], seed) for key in checks or level.checks()}
    else:
        plan = {"inputs": [Trial((given,)) for given in _read_inputs(level, level.options.inputs)]}
    counts, undecided = dict.fromkeys(plan, 0), 0
    with closing(_runner(level, function)) as runner:
        search = _Search(level, runner)
        for check, trials in plan.items():
            for trial in trials:
                counts[check] += len(trial.inputs)
                failure, is_decided = search.attempt(trial)
                undecided += not is_decided
                if failure is not None:
                    finding = search.explain(check, failure, function)
                    ran = {check: count for check, count in counts.items() if count}
                    return Report(subject, "fail", effort, seed, ran, undecided, finding)
    is_shown = not undecided and any(counts.values())
    return Report(subject, "pass" if is_shown else "inconclusive", effort, seed, counts, undecided)


def _read_inputs(level: Level[Input], inputs: Sequence[Mapping[str, Any]]) -> list[Input]:
    if not isinstance(inputs, Sequence) or not inputs:
        raise InputError("inputs must be a list of at least one mapping, as a report prints it")
    try:
        return [level.read(data) for data in inputs]
    except KeyError as error:
        raise InputError(f"an entry of inputs lacks {error}") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"an entry of inputs does not fit: {error}") from error


def _runner(level: Level[Any], function: Any) -> Runner:
    options = level.options
    limit = options.time_limit or level.time_limit
    if isinstance(function, Command):
        header = {"level": level.name} | ({"ball": level.ball} if level.ball else {})
        shared = [name for name in ("sense", "support", "norm") if name in level.accepts]
        return Piped(function, header | {n: getattr(options, n) for n in shared}, level.keys, limit)
    if not callable(function):
        raise InputError(f"the code to check must be a function or a Command, not {function!r}")
    return (Forked if options.isolate else InThread)(function, limit)


class _Search(Generic[Input]):
    def __init__(self, level: Level[Input], runner: Runner) -> None:
        self._level, self._runner = level, runner
        self._deadline, self._hangs = 0.0, 0

    def attempt(self, trial: Trial[Input]) -> tuple[tuple[Input, Outcome] | None, bool]:
        """The input that failed, if any, and whether the trial could be decided."""
        results = [(given, self._judge(given)) for given in trial.inputs]
        if trial.obeys is not None and trial.obeys(results[0][1], results[1][1]):
            return None, True
        # Where a law is broken, the enclosures tell which of the two answers is at fault.
        failures = [result for result in results if result[1].fault]
        if failures:
            return failures[0], True
        return None, trial.obeys is None and results[0][1].is_decided

    def explain(self, check: str, failure: tuple[Input, Outcome], function: Any) -> Finding:
        level, cause, pattern = self._level, None, None
        if level.options.inputs is None:
            probes = self._probe(_kind(failure[1]) == "hang")
            if _kind(failure[1]) == "conservative":  # It must not hide an unsafe answer elsewhere.
                failure = next((probe for probe in probes if _kind(probe[1]) == "unsafe"), failure)
            failure = self._shrink(failure)
            cause, pattern = level.diagnose(failure, probes)
        given, fault = level.written(failure[0]), failure[1].fault
        assert fault is not None
        stated = {k: v for k, v in level.given.items() if k not in ("inputs", "effort", "seed")}
        arguments = [repr(level.ball)] if level.ball else []
        arguments += [f"{name}={snippet.literal(value) or value}" for name, value in stated.items()]
        script = snippet.script(function, f"check_{level.name}", arguments, given)
        facts = fault.kind, fault.detail, given, fault.expected, fault.got
        return Finding(check, *facts, fault.cause or cause, pattern, script)

    def _judge(self, given: Input) -> Outcome:
        try:
            return self._level.judge(given, self._runner)
        except Fault as fault:
            self._hangs += fault.kind == "hang"
            return Outcome(fault)

    def _begin(self) -> None:
        self._runner.is_hurried = True
        self._deadline, self._hangs = time.monotonic() + _SEARCH_SECONDS, 0

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline and self._hangs < _SEARCH_HANGS

    def _probe(self, count_hangs: bool) -> list[tuple[Input, Outcome]]:
        self._begin()
        probes = [(given, self._judge(given)) for given in self._level.probes() if self._has_time()]
        # A hurried call that timed out proves little, unless hanging is what the code does.
        return [probe for probe in probes if count_hangs or _kind(probe[1]) != "hang"]

    def _shrink(self, failure: tuple[Input, Outcome]) -> tuple[Input, Outcome]:
        self._begin()
        smallest, kind = failure, _kind(failure[1])
        while (step := self._simpler(smallest[0], kind)) is not None:
            smallest = step
        self._runner.is_hurried = False
        if smallest is failure:
            return failure
        again = self._judge(smallest[0])
        return (smallest[0], again) if _kind(again) == kind else failure

    def _simpler(self, given: Input, kind: str | None) -> tuple[Input, Outcome] | None:
        for candidate in self._level.simpler(given):
            if not self._has_time():
                break
            outcome = self._judge(candidate)
            if _kind(outcome) == kind:
                return candidate, outcome
        return None


def _kind(outcome: Outcome) -> str | None:
    return outcome.fault.kind if outcome.fault else None
