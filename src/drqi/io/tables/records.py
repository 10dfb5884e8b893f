"""Lines of delimited text as records of cells.

Python's csv module takes the quotes after a space for part of the cell, and refuses a long cell
unless its limit is raised for the whole process.
"""

import re
from collections.abc import Iterable, Iterator

from drqi.core import limits

_INSIDE = re.compile(r'(?:[^"]++|"")*+')
_NOT_CLOSED = "a quote is not closed at the end of its cell"


class OpenQuote(ValueError):
    pass


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    r"""Each record's cells, and the number of its lines. An empty line has no cells.

    >>> list(records(['a, "b,""c" ,5" nail\n', '\n', '"d\n', 'e",\n'], ","))
    [(['a', 'b,"c', '5" nail'], 1), ([], 1), (['d\ne', ''], 2)]
    """
    mark, rest = re.escape(delimiter), iter(lines)
    spaces = rf"[^\S\r\n{mark}]*+"
    opening = re.compile(rf'{spaces}"|([^\r\n{mark}]*+)')
    closing = re.compile(rf'"{spaces}(?![^\r\n{mark}])')
    for line in rest:
        if '"' not in line:
            text = line.rstrip("\r\n")
            yield text.split(delimiter) if text else [], 1
            continue
        cells, length, at = [], 1, -1
        while at < 0 or line.startswith(delimiter, at):
            found = opening.match(line, at + 1)
            assert found  # The second alternative matches anywhere.
            cell, at = found[1], found.end()
            if cell is None:
                pieces, line, at = _quoted(line, at, rest)
                if not (closed := closing.match(line, at)):
                    raise OpenQuote(_NOT_CLOSED)
                cell, at = "".join(pieces).replace('""', '"'), closed.end()
                length += len(pieces) - 1
            cells.append(cell)
        yield cells, length


def _quoted(line: str, at: int, rest: Iterator[str]) -> tuple[list[str], str, int]:
    """A piece of the cell for each of its lines, the last line, and where the quote is in that."""
    pieces, size = [], 0
    while size <= limits.MAX_QUOTED_CHARACTERS:
        inside = _INSIDE.match(line, at)
        assert inside  # It matches the empty text too.
        pieces.append(inside[0])
        if inside.end() < len(line):
            return pieces, line, inside.end()
        line, at, size = next(rest, ""), 0, size + len(inside[0])
        if not line:
            raise OpenQuote(_NOT_CLOSED)
    raise OpenQuote(f"a quote is not closed within {limits.MAX_QUOTED_CHARACTERS:,} characters")
