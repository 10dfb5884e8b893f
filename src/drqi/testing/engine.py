"""Runs every input, shrinks the worst failures, and reports each distinct fault."""

import logging
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import compress
from typing import Any, Generic, Literal

from drqi.testing import snippet
from drqi.testing.diagnosis.faults import Diagnosis, diagnose
from drqi.testing.levels.level import Level
from drqi.testing.options import EFFORTS
from drqi.testing.outcomes import WRONG_NUMBER, Fault, Input, Outcome, Probe
from drqi.testing.report import Finding, Report
from drqi.testing.runners.runner import Reply, Runner

_SECONDS = 20  # For the inputs that remain after the first failure, and again for shrinking.
_SHRINKING_CALLS = 600
_NEARLY_AS_BAD = 0.9
_SECONDS_BETWEEN_NEWS = 5


def run(level: Level[Any], function: Any, checks: Sequence[str] | None = None) -> Report:
    """All the level's checks, or the named ones."""
    effort, seed = level.options.effort_and_seed()
    plan = level.plan(checks, EFFORTS[effort], seed)
    with closing(level.runner(function)) as runner:
        search = _Search(level, runner)
        search.try_all(plan)
        tried = list(search.probes)
        findings = search.findings(function, is_partial=checks is not None)
    undecided = sum(not probe.outcome.is_decided for probe in tried)
    notes = level.notes([probe.outcome for probe in tried])
    if len(tried) < len(plan):
        notes.append(f"{len(plan) - len(tried)} inputs were not tried, so there may be more faults")
    verdict: Literal["pass", "fail", "inconclusive"] = "pass"
    if findings or undecided or not tried:
        verdict = "fail" if findings else "inconclusive"
    name = getattr(function, "line", None) or getattr(function, "__name__", type(function).__name__)
    counts = dict(Counter(str(probe.check) for probe in tried))
    ordinary = search.standing() if level.has_domain and level.options.inputs is None else None
    facts = effort, seed, counts, undecided, tuple(findings), ordinary, tuple(notes)
    return Report(f"{name} as {level.subject}", verdict, *facts)


class _Search(Generic[Input]):
    def __init__(self, level: Level[Input], runner: Runner) -> None:
        self._level, self._runner = level, runner
        self.probes: list[Probe[Input]] = []
        self._deadline, self._last_call = math.inf, math.inf
        self._skipped_ordinary = False
        self._hurried_hangs: set[int] = set()  # The ids of their outcomes.
        self._news = time.monotonic()

    def try_all(self, plan: Sequence[tuple[str | None, Input]]) -> None:
        """Ordinary inputs come first, so that a fault elsewhere leaves them all tried."""
        for check, given in sorted(plan, key=lambda entry: not self._level.is_ordinary(entry[1])):
            if not self._may_go_on():
                self._skipped_ordinary |= self._level.is_ordinary(given)
            elif (fault := self._try(check, given).outcome.fault) is not None:
                if self._level.is_statistical and fault.expected is not None:
                    return  # Proving the same of more inputs would take thousands of calls.
                if self._deadline == math.inf:
                    self._start_budget()

    def standing(self) -> Literal["right", "wrong"] | None:
        if any(probe.is_serious for probe in self.probes):
            return "wrong"
        ordinary = [probe for probe in self.probes if probe.is_ordinary]
        is_decided = all(probe.outcome.is_decided for probe in ordinary)
        return "right" if ordinary and is_decided and not self._skipped_ordinary else None

    def findings(self, function: Any, is_partial: bool) -> list[Finding]:
        failures = [probe for probe in self.probes if probe.outcome.fault]
        if not failures:
            return []
        explainer = None
        if self._level.options.inputs is None:
            explainer = self._level.explainer
            if is_partial and explainer is not None:
                own = {probe.check for probe in self.probes}
                others = [check for check in self._level.designed_checks() if check not in own]
                self.try_all([(None, given) for _, given in self._level.plan(others, 1, 0)])
            self._start_budget(_SHRINKING_CALLS)
            kinds: dict[object, Probe[Input]] = {}
            for probe in sorted(failures, key=_rank):
                kinds.setdefault(probe.signature, probe)
            for probe in kinds.values():
                self._shrink(probe)
        shown = [
            (self._example(diagnosis), diagnosis)
            for diagnosis in diagnose(self.probes, explainer, self._ask)
            if any(probe.check for probe in compress(self.probes, diagnosis.members))
        ]
        shown.sort(key=lambda entry: _rank(entry[0]))
        return [self._finding(probe, diagnosis, function) for probe, diagnosis in shown]

    def _try(self, check: str | None, given: Input, is_planned: bool = True) -> Probe[Input]:
        replies: list[Reply] = []

        def call(arguments: Mapping[str, Any]) -> Any:
            replies.append(self._runner(arguments))
            return replies[-1].answer

        outcome = _judged(self._level, given, call)
        is_ordinary = self._level.is_ordinary(given)
        is_serious = is_ordinary and outcome.fault is not None
        if is_serious and replies and self._level.lenient is not None:
            mild = _judged(self._level.lenient, given, lambda _: replies[0].answer)
            is_serious = mild.fault is not None
        changed = next((reply.changed for reply in replies if reply.changed), None)
        if changed and not is_serious and (is_ordinary or not outcome.fault):
            outcome = Outcome(Fault("modified input", f"it changed its argument {changed}"))
            is_serious = is_ordinary
        if outcome.fault and outcome.fault.kind == "hang":
            if self._runner.is_hurried:
                self._hurried_hangs.add(id(outcome))
            self._runner.is_hurried = True
        self.probes.append(Probe(check, given, outcome, is_ordinary, is_serious, is_planned))
        if time.monotonic() - self._news >= _SECONDS_BETWEEN_NEWS:
            self._news = time.monotonic()
            logging.getLogger("drqi").info("tried %d inputs", len(self.probes))
        return self.probes[-1]

    def _start_budget(self, calls: float = math.inf) -> None:
        self._deadline, self._last_call = time.monotonic() + _SECONDS, self._runner.calls + calls

    def _may_go_on(self) -> bool:
        has_budget = time.monotonic() < self._deadline and self._runner.calls < self._last_call
        return has_budget and self._runner.can_go_on()

    def _ask(self, given: Input) -> Outcome:
        """The outcome of the nearest input in the domain, for an experiment of the diagnosis."""
        admitted = self._level.admit(given)
        if admitted is None or not self._runner.can_go_on():
            return Outcome()
        return _judged(self._level, admitted, lambda arguments: self._runner(arguments).answer)

    def _shrink(self, worst: Probe[Input]) -> None:
        smallest = worst
        while (step := self._simpler(smallest, worst)) is not None:
            smallest = step
        if id(smallest.outcome) in self._hurried_hangs and self._runner.can_go_on():
            self._runner.is_hurried = False  # A hurried call that timed out proves little.
            self._try(smallest.check, smallest.given, is_planned=False)
            self._runner.is_hurried = True

    def _simpler(self, now: Probe[Input], worst: Probe[Input]) -> Probe[Input] | None:
        for given in self._level.simpler(now.given):
            if not self._may_go_on():
                break
            if worst.is_serious and not self._level.is_ordinary(given):
                continue
            probe = self._try(worst.check, given, is_planned=False)
            if probe.signature == worst.signature and _is_as_bad(probe, worst):
                return probe
        return None

    def _example(self, diagnosis: Diagnosis) -> Probe[Input]:
        """The simplest of the members that are nearly as bad as the worst."""
        members = [probe for probe in compress(self.probes, diagnosis.members) if probe.check]
        members = [m for m in members if id(m.outcome) not in self._hurried_hangs] or members
        worst = min(members, key=_rank)
        bad = (probe for probe in members if _is_as_bad(probe, worst))
        return min(bad, key=lambda probe: self._level.complexity(probe.given))

    def _finding(self, probe: Probe[Input], diagnosis: Diagnosis, function: Any) -> Finding:
        level, fault = self._level, probe.outcome.fault
        assert fault is not None
        given = level.written(probe.given)
        stated = {k: v for k, v in level.given.items() if k not in ("inputs", "effort", "seed")}
        script = snippet.script(function, f"check_{level.name}", level.stated_ball, stated, given)
        facts = fault.kind, fault.detail, given, fault.expected, fault.got
        texts = diagnosis.cause, diagnosis.pattern, script
        return Finding(str(probe.check), *facts, *texts, probe.is_serious, diagnosis.stage)


def _judged(level: Level[Input], given: Input, call: Any) -> Outcome:
    try:
        return level.judge(given, call)
    except Fault as fault:
        return Outcome(fault.with_traceback(None))


def _rank(probe: Probe[Any]) -> tuple[bool, bool, float]:
    """Ordinary inputs come first, then wrong numbers, then large errors."""
    fault = probe.outcome.fault
    is_number = fault is not None and fault.kind in WRONG_NUMBER
    return not probe.is_serious, not is_number, -probe.outcome.error


def _is_as_bad(probe: Probe[Any], worst: Probe[Any]) -> bool:
    is_large = probe.outcome.error >= _NEARLY_AS_BAD * worst.outcome.error
    return is_large and probe.is_serious >= worst.is_serious
