"""What the text of one cell means, and how a label is written so that it means itself."""

import ast
import math
import re
import unicodedata
import warnings
from collections.abc import Hashable
from decimal import Context, Decimal
from typing import Any

from drqi.core.labels import plain

# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,399})(\.0+)?")
# As R and spreadsheets write 100000.
_EXPONENT = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+(0[0-9]|1[0-4])")
_FRACTION = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-[0-9]+)?")
_NUMBER = re.compile(r"[-+]?([0-9]++\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_THOUSANDS = re.compile(
    r"[-+]?[1-9][0-9]{0,2}(?P<mark>[,. '])[0-9]{3}((?P=mark)[0-9]{3})*((?!(?P=mark))[.,][0-9]+)?"
)
_RATIO = re.compile(r"([-+]?[0-9]{1,300}) */ *(?=0*[1-9])([0-9]{1,300})")
_TRUTH_VALUES = ("True", "False")
_FLAGS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}


def read_label(cell: str) -> Hashable:
    """The label that a cell of a text file stands for; None if it is blank.

    >>> [read_label(cell) for cell in ("7", "7.0", "007", " a ", "(1, 'b')", "'=x", "'tis", "")]
    [7, 7, '007', 'a', (1, 'b'), '=x', "'tis", None]
    """
    # Two shortcuts for the commonest cells, since a column of ids may have millions.
    if cell.isdigit() and cell.isascii() and cell[0] != "0" and len(cell) < 100:
        return int(cell)
    if cell[:1].isalpha() and cell.isascii() and cell.strip() not in _TRUTH_VALUES:
        return cell.strip()
    if cell.startswith("'") and _needs_guard(cell.lstrip("'")):
        return cell[1:]
    text = unicodedata.normalize("NFC", cell.strip())
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _EXPONENT.fullmatch(text) or (_FRACTION.fullmatch(text) and repr(float(text)) == text):
        return plain(float(text))
    if text in _TRUTH_VALUES or text.startswith("("):
        return _literal(text)
    return text or None


def spell_label(label: Hashable) -> str | None:
    """The cell that `read_label` turns into this label, and that no spreadsheet runs.

    >>> [spell_label(label) for label in (-7, "7", "007", "=1+1", (1, "b"))]
    ['-7', "'7", '007', "'=1+1", "(1, 'b')"]
    """
    if label is None:
        return None
    text = str(label)
    is_text = not isinstance(label, int | float | tuple)
    return "'" + text if is_text and _needs_guard(text.lstrip("'")) else text


def _needs_guard(text: str) -> bool:
    return text.startswith(_FORMULA_STARTS) or read_label(text) != text


def _literal(text: str) -> Hashable:
    """The value that prints as exactly this text, or else the text."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python's, about text that is no code.
            value = plain(ast.literal_eval(text))
        hash(value)
        return value if str(value) == text else text
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        return text


def read_number(value: Any) -> float:
    """The number in a cell, with either decimal mark; NaN if there is none."""
    if isinstance(value, str):
        value = _ungrouped(value).replace(",", ".")
        if not _NUMBER.fullmatch(value):
            return math.nan
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def read_quantity(value: Any) -> float:
    """The number, fraction or percentage in a cell; NaN if there is none.

    >>> [read_quantity(cell) for cell in ("0,5", "1/4", "-3 / 2", "1.1%", "50 %", "1/0")]
    [0.5, 0.25, -1.5, 0.011, 0.5, nan]
    """
    if not isinstance(value, str):
        return read_number(value)
    text = _ungrouped(value)
    if ratio := _RATIO.fullmatch(text):
        return int(ratio[1]) / int(ratio[2])
    if text.endswith("%") and math.isfinite(percent := read_number(text[:-1])):
        # Moving the point gives the float that the plain number would; dividing may miss it.
        return float(Decimal(repr(percent)).scaleb(-2, Context()))
    return read_number(value)


def read_flag(value: Any) -> float:
    """1 for true and 0 for false; anything else means that the cell is no flag."""
    return _FLAGS.get(str(value).strip().lower(), read_number(value))


def decimal_mark(text: str) -> tuple[str, bool]:
    """A number's decimal mark, if any, and whether it could separate thousands as well.

    >>> [decimal_mark(text) for text in ("0,5", "1,234", "1,234.567", "1,234,567")]
    [(',', False), (',', True), ('.', False), ('', False)]
    """
    text = _ungrouped(text.strip().removesuffix("%"))
    mark = next((mark for mark in ",." if mark in text), "")
    return mark, bool(_GROUPED.fullmatch(text))


def _ungrouped(text: str) -> str:
    """The number without the marks that can only be there to separate thousands."""
    text = text.strip().replace("\u2212", "-").replace("\u00a0", " ").replace("\u202f", " ")
    if not _GROUPED.fullmatch(text) and (grouped := _THOUSANDS.fullmatch(text)):
        return text.replace(grouped["mark"], "")
    return text
