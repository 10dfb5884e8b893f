"""A log as learners see it, whether it is held in memory or read as a stream."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drqi.core import distinct, limits
from drqi.core.arrays import Ints
from drqi.core.counts import ENDED, UNKNOWN, Counts
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.core.meaning.terms import Form, Meaning
from drqi.core.rows import Rows


@dataclass(eq=False, repr=False)
class Source:
    """Transitions in order, which are counted batch by batch.

    declared: both spaces were stated, and not merely collected from the rows.
    others: for each of the source's unused columns, the column of the rows that holds it.
    """

    state_space: Labels
    action_space: Labels
    declared: bool
    form: Form
    meaning: Meaning
    others: Mapping[str, str]

    def __len__(self) -> int:
        """The number of transitions."""
        return self._transitions

    def __repr__(self) -> str:
        sizes = f"states={len(self.state_space)}, actions={len(self.action_space)}"
        return f"{type(self).__name__}(transitions={len(self)}, {sizes})"

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know of how the rows were read, such as any that were left out."""
        return self.meaning.notes

    @property
    def ordered(self) -> bool:
        """False for a table of counts, which has lost the order of events."""
        return self.meaning.order != "counts"

    @property
    def has_episodes(self) -> bool:
        return self.meaning.has_episodes

    def batches(self) -> Iterator[Rows]:
        return iter(self.meaning.batches)

    def counted(self, *, by_step: bool = False) -> Counts:
        return self.split(0, by_step=by_step)[1]

    def split(self, rows: int, *, by_step: bool = False) -> tuple[Counts, Counts]:
        """The first `rows` rows, and the rest."""
        earlier, later = self.pieces((0, rows, sys.maxsize), by_step=by_step)
        return earlier, later

    def pieces(self, edges: Sequence[int], *, by_step: bool = False) -> Iterator[Counts]:
        """The rows from each edge to the next, counted in one pass."""
        if by_step and not self.meaning.has_steps:
            raise InputError("a model that depends on the step needs episodes or a step column")
        batches, done, is_checked = self.batches(), 0, False
        rows = next(batches)
        for begin, end in pairwise(edges):
            parts: list[Counts] = []
            while True:
                inside = rows.take(slice(max(begin - done, 0), max(end - done, 0)))
                parts.append(self._count(inside, by_step))
                sizes = [len(part.counts) for part in parts]
                if not is_checked and sum(sizes) > limits.MAX_OUTCOMES // 10:
                    distinct.check_outcomes(self._outcomes(by_step))
                    is_checked = True
                # Adding up only when the new parts outweigh the old keeps the work linear.
                if sum(sizes) >= min(2 * sizes[0], limits.MAX_OUTCOMES + sizes[0] // 10):
                    parts[:] = [added(parts)]
                if done + len(rows) >= end or (following := next(batches, None)) is None:
                    break
                rows, done = following, done + len(rows)
            yield added(parts)

    def _outcomes(self, by_step: bool) -> Iterator[list[NDArray[Any]]]:
        for batch in self.batches():
            rows = batch.take(batch["count"] > 0) if "count" in batch else batch
            step = [rows["step"]] if by_step else []
            yield [*step, rows["state"], rows["action"], next_states(rows), rows["reward"]]

    def _count(self, rows: Rows, by_step: bool = False) -> Counts:
        states = rows["state"].astype(np.int64)
        starts = None
        if self.has_episodes:
            starts = np.bincount(states[rows["start"]], minlength=len(self.state_space))
        return Counts(
            self.state_space,
            self.action_space,
            states,
            rows["action"].astype(np.int64),
            next_states(rows),
            rows["reward"],
            rows["count"] if "count" in rows else np.ones(len(rows), dtype=np.int64),
            rows["step"] if by_step else None,
            starts,
        ).merged()

    @cached_property
    def _transitions(self) -> int:
        if self.ordered:
            return sum(map(len, self.batches()))
        total = sum(sum(rows["count"].tolist()) for rows in self.batches())
        limits.check_count(
            total, limits.MAX_TRANSITIONS, "transitions", "Check the column of counts"
        )
        return int(total)


def next_states(rows: Rows) -> Ints:
    """As `Counts` has them."""
    reached = np.where(rows["next_state"] < 0, UNKNOWN, rows["next_state"])
    return np.where(rows["terminated"], ENDED, reached).astype(np.int64)


def added(parts: list[Counts]) -> Counts:
    """The sum of the parts. It empties the list, so that large parts are freed before sorting."""
    filled = [part for part in parts if len(part.counts)] or parts[:1]
    total = filled[0]
    parts.clear()
    if len(filled) > 1:
        fields: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in filled])
            for name in ("states", "actions", "next_states", "rewards", "counts", "steps")
            if getattr(total, name) is not None
        }
        if total.starts is not None:
            fields["starts"] = np.sum([np.asarray(part.starts) for part in filled], axis=0)
        filled.clear()
        total = replace(total, **fields).merged()
    return total
