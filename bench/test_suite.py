"""The cases of `drqi bench run`, with pytest-benchmark driving the rounds."""

import pytest

from drqi.benchmarks.cases import run_case, select


@pytest.mark.parametrize("case", select(), ids=lambda case: case.name)
def test_case(case, run, benchmark):
    def drive(target, setup, rounds):
        benchmark.pedantic(target, setup=setup, rounds=rounds)

    outcome = run_case(case, run, drive)
    assert case.name in run.records, outcome
