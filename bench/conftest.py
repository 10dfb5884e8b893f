"""Collects the cases of the suite into one run, saves it, and prints the targets."""

from pathlib import Path

import pytest

from drqi.benchmarks.runs import check_output, new_run, write_run
from drqi.benchmarks.targets import HEADER, target_rows
from drqi.cli.output import print_table
from drqi.core.errors import InputError

_RUN = new_run()


def pytest_addoption(parser):
    parser.addoption("--save-run", type=Path, metavar="FILE", help="Save the run as JSON.")


def pytest_configure(config):
    if path := config.getoption("--save-run"):
        try:
            check_output(path)
        except InputError as error:
            raise pytest.UsageError(str(error)) from error


@pytest.fixture
def run():
    return _RUN


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if rows := target_rows(_RUN):
        terminalreporter.section("targets")
        print_table(HEADER, rows)
    path = config.getoption("--save-run")
    if path and (_RUN.records or _RUN.failures):
        write_run(_RUN, path)
        terminalreporter.write_line(f"saved {path}")
