"""The command line. Each command is the function `command` of the module with its name.

Command modules import numerical libraries inside their functions, which keeps `--help` quick.
"""

import io
import sys
from typing import Annotated

import typer

from drqi import __version__
from drqi.cli import (
    bench,
    certify,
    check,
    claims,
    curve,
    demo,
    fit,
    inspect,
    reproduce,
    sample,
    solve,
)
from drqi.cli.output import complain, showing_progress
from drqi.cli.signals import stoppable
from drqi.core.errors import InputError, SolverError

_COMMANDS = (demo, sample, solve, fit, certify, inspect, curve, reproduce, claims, check, bench)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"drqi {__version__}")
        raise typer.Exit


def _general_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Offline reinforcement learning with distributionally robust guarantees.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_general_options)
    for module in _COMMANDS:
        name, command = module.__name__.rpartition(".")[2], module.command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(args: list[str] | None = None) -> None:
    """Run a command. Exit status: 0 fine, 1 withheld or failed, 2 bad or unclear input."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not exist in the output's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with stoppable(), showing_progress():
            try:
                build_app()(args, prog_name="drqi")
            finally:
                sys.stdout.flush()
    except (InputError, MemoryError, OSError, SolverError) as error:
        complain(f"error: {_cause(error)}")
        sys.exit(1 if isinstance(error, MemoryError | SolverError) else 2)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this task"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
