"""Refusing a log with too many distinct outcomes, before they fill the memory."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drqi.core import limits
from drqi.core.arrays import Floats, scrambled


class RewardSample:
    """Tells while a log is being read that its continuous rewards will exceed the limit.

    It keeps the one value in 1,024 whose hash begins with ten zeros. At the limit, the margin of a
    tenth is over ten standard deviations of that estimate.
    """

    def __init__(self) -> None:
        self._kept: set[int] = set()

    def add(self, rewards: Floats) -> None:
        hashes = _hashes([rewards])
        self._kept.update(np.unique(hashes[hashes < 2**54]).tolist())
        limits.check_outcomes(int(0.9 * 1024 * len(self._kept)))


def check_outcomes(batches: Iterable[Sequence[NDArray[Any]]]) -> None:
    """Each batch is some columns. A row's hash takes a tenth of the memory that counting does."""
    held = bytearray()  # It grows in place, where joining arrays would hold them twice.
    for columns in batches:
        held += _hashes(columns).tobytes()
        if len(held) / 8 > 1.25 * limits.MAX_OUTCOMES:
            held = _distinct(held)
    _distinct(held)


def _hashes(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = scrambled(hashes ^ (column + 0.0).astype(np.float64).view(np.uint64))
    return hashes


def _distinct(held: bytearray) -> bytearray:
    """The distinct hashes, if they are within the limit."""
    hashes = np.frombuffer(held, np.uint64)
    hashes.sort()
    is_first = np.append(True, hashes[1:] != hashes[:-1])
    limits.check_outcomes(int(is_first.sum()))
    return bytearray(hashes[is_first].data)
