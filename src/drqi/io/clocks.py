"""Which column is a log's time: the one that is mapped, one that is named so, or an index."""

from drqi.core.arrays import Floats
from drqi.core.errors import InputError
from drqi.core.meaning.terms import Clock, Question, column_option
from drqi.io.tables.blocks import Block
from drqi.io.tables.headers import ColumnNames, simplified
from drqi.io.tables.table import Table
from drqi.io.times import Times

# The finest come first.
_USUAL = (("timestamp",), ("datetime",), ("date", "time"), ("time",), ("date",))
# What a frame's index is called once it is saved, if it had no name.
_INDEX = ("index", "unnamed0", "indexlevel0")


class Clocks:
    """A mapped column must hold times. One that is only named so may be anything."""

    def __init__(self, table: Table, chosen: ColumnNames) -> None:
        self._is_declared = "time" in table
        self._candidates = [Times("time")] if self._is_declared else []
        self.questions: list[Question] = []
        unused = {simplified(table.reader.header[at]): at for at in table.unused}
        self._indexes: list[Times] = []
        if "time" in chosen or "count" in table:
            return
        for names in _USUAL:
            if set(names) <= set(unused):
                self._candidates.append(Times(table.include(*(unused[name] for name in names))))
        indexes = [unused[name] for name in _INDEX if name in unused]
        indexes += [0] if not table.reader.header[0] else []
        self._indexes = [Times(table.include(at)) for at in indexes]
        self._candidates += self._indexes

    def read(self, block: Block) -> dict[str, Floats]:
        """The first block decides among the candidates. Dates come before numbers."""
        if self._is_declared:
            return self._candidates[0].read(block)
        found, errors = {}, []
        for times in self._candidates:
            try:
                found[times] = times.read(block)
            except InputError as error:
                # A column of dates alone may be of anything.
                if (times.has_dates or times.seems_dated) and simplified(times.name) != "date":
                    errors.append(error)
        found = {t: read for t, read in found.items() if t.has_dates or t not in self._indexes}
        if errors and not any(times.has_dates for times in found):
            self._ask(errors[0])
        self._candidates = sorted(found, key=lambda times: not times.has_dates)[:1]
        return found[self._candidates[0]] if found else {}

    def settled(self) -> tuple[str, Clock] | None:
        """The key of the times among the rows, and what is known of them."""
        for times in self._candidates:
            try:
                return times.key(), times.clock(is_declared=self._is_declared)
            except InputError as error:
                if self._is_declared:
                    raise
                self._ask(error)
        return None

    def _ask(self, error: InputError) -> None:
        message = f"{error}. If the rows need no time, pass {column_option('time', None)}"
        self.questions.append(Question("time", message, "independent"))
