"""The small cases against the committed baseline: answers and counts, never times."""

from dataclasses import replace
from pathlib import Path

import pytest
from bench import planted, publish
from tests.depth import IS_DEEP

from drqi.benchmarks.answers import WrongAnswer, counts_of, summary, values_of
from drqi.benchmarks.cases import select
from drqi.benchmarks.comparing import answer_gap
from drqi.benchmarks.runs import read_run
from drqi.benchmarks.workloads import solve

ADVICE = "if this is intended, run `make bench bench-publish`"


@pytest.fixture(scope="module")
def baseline():
    return read_run(Path(publish.BASELINE))


def check(case, baseline):
    record, trial = baseline.records[case.name], case.prepare()
    assert trial.problem == record.problem, f"the input changed; {ADVICE}"
    result = trial.run()
    if IS_DEEP or "/tv/" in case.name:  # This solves the case again.
        trial.check(values_of(result))
    gap = answer_gap(summary(values_of(result)), record.answer)
    assert gap <= trial.tolerance + record.tolerance, "the answer changed"
    counts = counts_of(result)
    # Another processor rounds differently, which can cost a sweep or two.
    allowance = 1.2 + 2 / record.counts["sweeps"]
    for name, count in record.counts.items():
        assert counts[name] <= allowance * count, f"{name} rose from {count}; {ADVICE}"


def quick_cases():
    for case in select(quick=True):
        is_slow = ("uneven" in case.name or "/large/add-L" in case.name) and "/tv/" not in case.name
        yield pytest.param(case, id=case.name, marks=[pytest.mark.deep] if is_slow else [])


@pytest.mark.parametrize("case", quick_cases())
def test_answers_and_counts_match_the_baseline(case, baseline):
    check(case, baseline)


def twice_the_rows(workload):
    result = solve(workload)
    return replace(result, rows_evaluated=2 * result.rows_evaluated)


@pytest.mark.parametrize(
    ("solver", "message"),
    [(planted.wrong, "the proved one is"), (twice_the_rows, "rows_evaluated rose")],
)
def test_the_check_rejects_a_planted_fault(solver, message, baseline):
    (case,) = select(["random-1e3/tv/small/plain"], quick=True, solver=solver)
    with pytest.raises((AssertionError, WrongAnswer), match=message):
        check(case, baseline)


def test_the_published_figures_are_those_of_the_baseline(baseline):
    page = publish.PAGE.read_text(encoding="utf-8")
    assert all(f"<!-- {name} -->" in page for name in publish.SECTIONS)
    assert publish.filled(page, baseline) == page, (
        "run `make bench-publish RUN=bench/baseline.json`"
    )
