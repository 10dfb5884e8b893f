"""The pytest fixture `drqi_benchmark` and its options.

Every pytest run loads this, whatever its version and with or without pytest-benchmark, so the rest
of drqi is imported only when the fixture or an option is used.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from drqi.benchmarks import THRESHOLD

if TYPE_CHECKING:
    from drqi.benchmarks.tracking import SolverBenchmark, Tracker

_TRACKER = "drqi-tracker"
_MISSING = "needs pytest-benchmark: pip install pytest-benchmark"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("drqi-benchmark", "tracking with the fixture drqi_benchmark")
    group.addoption("--drqi-save", type=Path, metavar="FILE", help="Save the run as JSON.")
    group.addoption(
        "--drqi-compare",
        type=Path,
        metavar="FILE",
        help="Fail each test that is slower than in this saved run.",
    )
    group.addoption(
        "--drqi-threshold",
        type=float,
        default=THRESHOLD,
        metavar="FACTOR",
        help="The factor beyond the noise that counts as slower (default %(default)s).",
    )
    group.addoption(
        "--drqi-ratios",
        action="store_true",
        help="Write the statistics in pytest-benchmark's JSON in yardsticks, not in seconds.",
    )


def pytest_configure(config: pytest.Config) -> None:
    for option in ("--drqi-save", "--drqi-compare"):
        if config.getoption(option) is not None:
            if obstacle := _obstacle(config):
                raise pytest.UsageError(f"{option} {obstacle}")
            tracker_of(config)


def _obstacle(config: pytest.Config) -> str | None:
    """Why this run could time nothing."""
    options = vars(config.option)
    if "benchmark_disable" not in options:
        return _MISSING
    if options["benchmark_disable"] and not options["benchmark_enable"]:
        return "needs timings, which --benchmark-disable turns off; add --benchmark-enable"
    if options["benchmark_skip"] and not options["benchmark_only"]:
        return "needs timings, which --benchmark-skip turns off; add --benchmark-only"
    if options.get("dist", "no") != "no":
        return "needs timings, which pytest-benchmark does not take under xdist; add -n 0"
    return None


def tracker_of(config: pytest.Config) -> Tracker:
    from drqi.benchmarks.tracking import Tracker

    tracker: Tracker | None = config.pluginmanager.get_plugin(_TRACKER)
    if tracker is None:
        tracker = Tracker(config)
        config.pluginmanager.register(tracker, _TRACKER)
    return tracker


@pytest.fixture(scope="session")
def _drqi_tracker(pytestconfig: pytest.Config) -> Tracker:
    """Set up before `benchmark` is looked for, so that its absence is explained."""
    if not hasattr(pytestconfig.option, "benchmark_disable"):
        pytest.fail(f"the fixture drqi_benchmark {_MISSING}", pytrace=False)
    return tracker_of(pytestconfig)


@pytest.fixture
def drqi_benchmark(_drqi_tracker: Tracker, benchmark: Any) -> SolverBenchmark:
    """drqi_benchmark(solve, mdp, ball, tol=1e-6) checks a solver's values, and times it."""
    return _drqi_tracker.attached_to(benchmark)
