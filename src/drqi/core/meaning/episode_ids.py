"""The order of episodes. It comes from their ids, since a file may be sorted by its outcomes."""

import hashlib
import re
from collections.abc import Hashable

import numpy as np

from drqi.core.arrays import Ints
from drqi.core.labels import Labels

_DIGITS = 18  # As many as fit in 64 bits.


def sort_keys(ids: Labels) -> tuple[Ints, Ints]:
    """For each id, the number that its digits spell, and 64 bits that tell it from all others.

    >>> sort_keys(["run-10", "run-9", 3])[0].tolist()
    [10, 9, 3]
    """
    if all(type(label) is int and 0 <= label < 10**_DIGITS for label in ids):
        numbers = np.array(ids, dtype=np.int64)
        return numbers, numbers
    serials, keys = np.array([_sort_key(label) for label in ids], dtype=np.int64).T
    return serials, keys


def _sort_key(label: Hashable) -> tuple[int, int]:
    text = str(label)
    serial = int(re.sub("[^0-9]", "", text)[-_DIGITS:] or 0)
    if str(serial) == text:
        return serial, serial
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return serial, int.from_bytes(digest, signed=True)
