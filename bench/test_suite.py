"""The cases of `drqi bench run`, with pytest-benchmark driving the rounds."""

from drqi.benchmarks.cases import select


def pytest_generate_tests(metafunc):
    cases = select(models=metafunc.config.getoption("--models"))
    metafunc.parametrize("case", cases, ids=lambda case: case.name)


def test_case(case, drqi_benchmark):
    drqi_benchmark.run(case)
