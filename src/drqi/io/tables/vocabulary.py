"""The labels of a table, numbered as its blocks bring them."""

import re
import unicodedata
import warnings
from collections.abc import Hashable

import numpy as np

from drqi.core import labels, limits
from drqi.core.arrays import Ints
from drqi.core.errors import InputError
from drqi.core.labels import Coded, Labels
from drqi.io.tables.cells import read_number

_LOOKS_MISSING = re.compile(r"n/?a|nan|null|<na>|\\n|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)


class Vocabulary:
    """The states or the actions. Labels are the same if their text is."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.labels: list[Hashable] = []
        self.fractional = 0
        self._numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def number(self, column: Coded) -> Ints:
        """Each row's number, or -1 where it is blank."""
        numbers = [-1 if label is None else self._number(label) for label in column.labels]
        return np.array(numbers, dtype=np.int64)[column.codes]

    def as_first_spelled(self, column: Coded) -> list[Hashable]:
        """Each row's label, so that 7 and "7" are one key of a mapping."""
        return [None if at < 0 else self.labels[at] for at in self.number(column).tolist()]

    def space(self) -> tuple[Labels, Ints]:
        """The labels in order, and each number's index among them; that of -1 is -1."""
        if len(set(self.labels)) < len(self):
            raise InputError(
                f"the {self.kind}s mix True and False with 1 and 0: use one of the two"
            )
        ordered = labels.in_order(self.labels)
        return ordered, np.append(labels.find(self.labels, ordered), -1)

    def doubts(self) -> list[str]:
        """Warnings about labels that a person may not have meant as they are read."""
        found = [
            f"The {self.kind} {label!r} is read as a label like any other, not as a missing value."
            for label in self.labels
            if isinstance(label, str) and _LOOKS_MISSING.fullmatch(label)
        ]
        seen: dict[Hashable, Hashable] = {}
        for label in self.labels:
            if (twin := seen.setdefault(look(label), label)) is not label:
                return [*found, f"{twin!a} and {label!a} are read as two different {self.kind}s."]
        return found

    def warn(self, source: str) -> None:
        for doubt in self.doubts():
            warnings.warn(f"{source}: {doubt}", stacklevel=2)

    def _number(self, label: Hashable) -> int:
        number = self._numbers.setdefault(str(label), len(self.labels))
        if number == len(self.labels):
            self.labels.append(label)
            self.fractional += limits.is_fractional(label)
        return number


def look(label: Hashable) -> Hashable:
    """What is left of a label without letter case, spaces, a full stop and ways of spelling."""
    if isinstance(label, int | float) and not isinstance(label, bool):
        return label
    text = "".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).rstrip(".")
    if not text.isascii():  # Such as a space of no width, or a byte-order mark.
        text = "".join(sign for sign in text if unicodedata.category(sign) != "Cf")
    number = read_number(text)
    # Past this size, a float cannot tell two identifiers apart.
    return number if abs(number) < 2**53 else text
