"""Results go to standard output, everything else to standard error. Users' text stays text."""

import logging
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drqi.learn.results import Certificate, Fit

_DIGITS = 4
_WIDTH = 100


def printable(text: object) -> str:
    """The text with control characters escaped, so that it cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def say(text: str = "") -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr)


class _Progress(logging.Handler):
    last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) != self.last:
            complain(message)
        self.last = message


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show what the library logs, such as compilation and the progress of a long solve,
    and its warnings.
    """
    logger, handler = logging.getLogger("drqi"), _Progress()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def print_json(document: Any) -> None:
    from drqi.io.results import as_json

    print(as_json(document))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(Text(printable(title)), overflow="fold") for title in header]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def down(bound: float) -> str:
    """A lower bound in few digits, rounded so that it stays one."""
    return _rounded(bound, ROUND_FLOOR)


def up(bound: float) -> str:
    return _rounded(bound, ROUND_CEILING)


def _rounded(bound: float, rounding: str) -> str:
    """The last two digits of a float are noise, as in 1 / (1 - 0.9)."""
    return f"{float(Context(_DIGITS, rounding).create_decimal(f'{bound:.15g}')) + 0.0:g}"


def confidence(delta: float) -> str:
    percent = 100 * (1 - Context().create_decimal(repr(delta)))
    return f"With {percent.normalize():f}% confidence"


def show_caveats(result: "Fit | Certificate") -> None:
    if result.shortfalls:
        say("\nMore data would help most here:")
        rows = [(s.state, s.action, f"{s.visits:,}", f"{s.share:.0%}") for s in result.shortfalls]
        print_table(("state", "action", "rows", "share of the bound's loss"), rows)
    if result.checks:
        say("\nChecks: " + ", ".join(f"{check.id} {check.status}" for check in result.checks) + ".")
    if result.is_withheld:
        _show_list("Refuted", (c.message for c in result.checks if c.status == "refuted"))
    if result.lower_bound is not None:
        _show_list("Assumptions", result.assumptions)
    elif not result.is_withheld:
        _show_list("Why", result.assumptions)


def _show_list(title: str, sentences: Iterable[str]) -> None:
    say(f"\n{title}:")
    for sentence in sentences:
        say(textwrap.fill(sentence, _WIDTH, initial_indent="- ", subsequent_indent="  "))
