"""pytest options for `drqi.testing`. Every pytest run loads this, so it imports no more of drqi."""

from __future__ import annotations  # pytest 6 does not export the annotated classes.

import pytest

pytest_plugins = ["drqi.benchmarks.plugin"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("drqi", "checks of drqi.testing")
    group.addoption(
        "--drqi-effort",
        choices=("quick", "default", "deep"),
        help="How many random inputs each check draws.",
    )
    group.addoption("--drqi-seed", type=int, metavar="N", help="The seed of those inputs.")


def pytest_configure(config: pytest.Config) -> None:
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    if (config.getoption("drqi_seed") or 0) < 0:
        raise pytest.UsageError("--drqi-seed cannot be negative")
    for option in ("drqi_effort", "drqi_seed"):
        if config.getoption(option) is not None:
            patch.setenv(option.upper(), str(config.getoption(option)))
