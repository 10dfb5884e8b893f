"""The cases of `drqi bench run`, with pytest-benchmark driving the rounds."""

import pytest

from drqi.benchmarks.cases import select


@pytest.mark.parametrize("case", select(), ids=lambda case: case.name)
def test_case(case, drqi_benchmark):
    drqi_benchmark.run(case)
