"""Bounds and their caveats in plain sentences."""

import textwrap
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING

from drqi.cli.output import print_table, say

if TYPE_CHECKING:
    from drqi.learn.results import Certificate, Fit

_DIGITS = 4
_WIDTH = 100


def down(bound: float) -> str:
    """A lower bound in few digits, rounded so that it stays one."""
    return _rounded(bound, ROUND_FLOOR)


def up(bound: float) -> str:
    return _rounded(bound, ROUND_CEILING)


def _rounded(bound: float, rounding: str) -> str:
    return f"{float(Context(_DIGITS, rounding).create_decimal(repr(float(bound)))) + 0.0:g}"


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
