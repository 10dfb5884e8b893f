"""A table's cells as rows of numbers, in which states and actions are those of a Vocabulary."""

import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drqi.core import limits
from drqi.core.arrays import Floats
from drqi.core.labels import Coded
from drqi.core.meaning.episode_ids import sort_keys
from drqi.core.rows import Rows
from drqi.io import measures
from drqi.io.flags import Flags
from drqi.io.tables import Table
from drqi.io.vocabulary import Vocabulary

# The key of what the ids hold besides digits, such as the ward in "ICU-17".
STEM = "stem"


class _DistinctRewards:
    """Tells early, and in little memory, that continuous rewards will exceed the limit.

    It keeps the one value in 1,024 whose hash begins with ten zeros. At the limit, the margin of a
    tenth is over ten standard deviations of that estimate. The exact check comes with the counting.
    """

    def __init__(self) -> None:
        self._sample: set[int] = set()

    def at_least(self, more: Floats) -> int:
        bits = more.copy().view(np.uint64)
        for _ in range(2):
            bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        self._sample.update(np.unique(bits[bits < 2**54]).tolist())
        return int(0.9 * 1024 * len(self._sample))


def encode(
    table: Table,
    states: Vocabulary,
    actions: Vocabulary,
    flags: Flags,
    others: Sequence[str],
    tabular: bool,
) -> Iterator[Rows]:
    """The table's rows. If `tabular`, spaces past the limits are refused as soon as they show."""
    rewards, composite, has_stems = _DistinctRewards(), list[str](), False
    for number, block in enumerate(table.blocks()):
        if number == 0:
            composite = [key for key in others if measures.is_composite(block, key)]
            has_stems = "episode" in table and 1 < len(set(_stems(block.labels("episode")))) < 50
        columns: dict[str, NDArray[Any]] = {"row": block.rows.astype(np.int64)}
        # Whatever stands beside a final observation means nothing, and may be blank.
        acts = (
            ~block.flags(flags.final) if flags.final else np.ones(len(block.rows), dtype=np.bool_)
        )
        acting = block if acts.all() else block.select(acts)
        columns["reward"] = np.zeros(len(acts))
        columns["action"], columns["next_state"] = np.full((2, len(acts)), -1, dtype=np.int32)
        if acts.any():
            columns["reward"][acts] = acting.numbers("reward")
            columns["action"][acts] = actions.number(acting.labels("action"))
        limits.check_outcomes(rewards.at_least(columns["reward"]))
        columns |= {key: block.flags(key) for key in flags.names}
        columns["state"] = states.number(block.labels("state")).astype(np.int32)
        if "next_state" in table:
            columns["next_state"][:] = states.number(block.labels("next_state", may_lack=True))
        if tabular:
            limits.check_fractional(states.fractional, "state")
            limits.check_fractional(actions.fractional, "action")
            limits.check_sizes(len(states), len(actions))
        if "episode" in table:
            ids = block.labels("episode")
            # Two numbers stand for an id, since there may be too many ids to keep a list.
            columns["serial"], columns["episode"] = (k[ids.codes] for k in sort_keys(ids.labels))
            if has_stems:
                columns[STEM] = _stems(ids)[ids.codes]
        columns |= {part: block.naturals(part) for part in ("step", "count") if part in table}
        if "time" in table:
            columns["time"] = measures.times(block, "time")
        for key in composite:
            columns |= {f"{key}.{at}": each for at, each in enumerate(measures.pieces(block, key))}
        yield Rows(columns | {key: measures.measures(block, key) for key in others})


def _stems(ids: Coded) -> Floats:
    texts = (re.sub("[0-9-]", "", label) if isinstance(label, str) else "" for label in ids.labels)
    return np.array([zlib.crc32(text.encode()) for text in texts], dtype=np.float64)
