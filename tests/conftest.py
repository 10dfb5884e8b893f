import gc
import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from tests.depth import IS_DEEP, PROFILE

_COMMON = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=20, derandomize=True, **_COMMON)
settings.register_profile("deep", max_examples=500, derandomize=False, **_COMMON)
settings.load_profile(PROFILE)
# Numba, SymPy and CVXPY keep millions of objects, which each full collection walks.
gc.set_threshold(50_000, 20, 100)


def pytest_collection_modifyitems(items):
    cases = Counter()
    for item in () if IS_DEEP else items:
        if mark := item.get_closest_marker("deep"):
            stride, test = mark.kwargs.get("but_one_in"), (item.path, item.originalname)
            if stride is None or cases[test] % stride:
                item.add_marker(pytest.mark.skip("make test-deep runs this"))
            cases[test] += 1


@pytest.fixture
def craam2():
    """The folder of CRAAM2's example models, which are not part of this project."""
    if "CRAAM2_DATA" not in os.environ:
        pytest.skip("set CRAAM2_DATA to a folder with CRAAM2's example models")
    return Path(os.environ["CRAAM2_DATA"])


@pytest.fixture
def cli(capsys):
    """Run `drqi ARGS` in this process; gives (status, standard output, standard error)."""
    from drqi.cli import main

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        return (stop.value.code, *capsys.readouterr())

    return run
