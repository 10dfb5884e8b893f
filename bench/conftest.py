"""Makes the session a run of drqi's own cases, and prints the targets."""

from pathlib import Path

import pytest

from drqi.benchmarks.plugin import tracker_of
from drqi.benchmarks.runs import OWN_SOLVER
from drqi.benchmarks.targets import HEADER, target_rows
from drqi.cli.output import print_table


def pytest_addoption(parser):
    parser.addoption("--models", type=Path, metavar="FOLDER", help="As for `drqi bench run`.")


def pytest_configure(config):
    tracker_of(config).run.solver = OWN_SOLVER


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if rows := target_rows(tracker_of(config).run):
        terminalreporter.section("targets")
        print_table(HEADER, rows)
