"""Dividing a log into a part to choose with and a part that knows nothing of the choice."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from drqi.core.arrays import Floats
from drqi.core.counts import ENDED, Counts
from drqi.core.log import Log
from drqi.core.meaning.terms import Meaning
from drqi.core.rows import Rows
from drqi.core.source import Source
from drqi.learn.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Parts:
    """`expected` foresees the later part's visits, then its starts, without using its outcomes.

    `candidates` is how many divisions could have come about; delta is shared among them.
    `rows` is the length of the earlier part, unless it was drawn at random.
    """

    earlier: Counts
    later: Counts
    expected: Floats
    candidates: int
    assumptions: tuple[str, ...] = ()
    rows: int | None = None


def divide(data: Dataset, share: float) -> Parts | None:
    """About `share` of the log and the rest, or None for counts that have lost their order."""
    if data.independent:
        return _at_random(data, share)
    if not data.source.ordered:
        return None
    return after(data, cut(len(data.source), share), (1 - share) / share)


def cut(size: int, share: float) -> int:
    # The cut must not depend on later outcomes, yet the size of a log often does, a little. On a
    # grid of ratio sqrt(2), a size that is known to within that ratio leaves two possible cuts.
    return int(np.ceil(2 ** (np.round(2 * np.log2(share * size)) / 2)))


def after(data: Dataset, rows: int, ratio: float) -> Parts:
    """The first rows and the rest, which is expected to be `ratio` times as long."""
    earlier, later = data.split(rows)
    order = (
        f"The first {rows:,} rows are set apart from the rest, with the episodes in the order of "
        "their times, their ids or the rows. That order does not depend on what happened in them, "
        "and no episode's actions depended on a later episode."
        if data.source.has_episodes
        else f"The first {rows:,} rows are set apart from the rest, so the rows must be in the "
        "order in which they happened: not sorted, and not shuffled from trajectories."
    )
    size = (
        "Logging was not stopped because the outcomes looked good: the number of rows was settled "
        "beforehand, to within a factor of 1.4."
    )
    return Parts(earlier, later, _sizes(earlier) * ratio, 2, (order, size), rows)


def earlier_log(data: Dataset, parts: Parts | None) -> Log:
    """What a learner may see. Unless the spaces are declared, it names no label of a later row."""
    spaces = (data.state_space, data.action_space) if data.declared else None
    if parts is None or parts.rows is not None:
        return Log.of(data.source).beginning(None if parts is None else parts.rows, spaces)
    half, source = parts.earlier, data.source
    at = np.arange(len(half.counts))
    if source.ordered:
        at = data.generator().permutation(np.repeat(at, half.counts))
    drawn = Rows(
        {
            "row": np.arange(len(at)),
            "state": half.states[at],
            "action": half.actions[at],
            "reward": half.rewards[at],
            "next_state": np.maximum(half.next_states[at], -1),
            "terminated": half.next_states[at] == ENDED,
            "step": np.zeros_like(at) if half.steps is None else half.steps[at],
            **dict.fromkeys(("truncated", "opens", "start"), np.zeros(len(at), dtype=np.bool_)),
            **({} if source.ordered else {"count": half.counts}),
        }
    )
    order: Literal["unlinked", "counts"] = "unlinked" if source.ordered else "counts"
    meaning = Meaning([drawn], order, False, half.steps is not None, source.meaning.may_end)
    form = replace(source.form, parts=source.form.parts - {"episode"})
    whole = Source(data.state_space, data.action_space, data.declared, form, meaning, {})
    return Log.of(whole).beginning(None, spaces)


def _at_random(data: Dataset, share: float) -> Parts:
    whole, rng = data.counted, data.generator()
    taken = rng.binomial(whole.counts, share)
    earlier, later = (replace(whole, counts=n).select(n > 0) for n in (taken, whole.counts - taken))
    if whole.starts is None:
        return Parts(earlier, later, _sizes(later), 1)
    # The later visits would give away the later starts. Where each row is a start, they are equal.
    is_each_row = whole.starts.sum() == whole.counts.sum()
    starts = earlier.visits.sum(axis=1) if is_each_row else rng.binomial(whole.starts, share)
    earlier, later = replace(earlier, starts=starts), replace(later, starts=whole.starts - starts)
    return Parts(earlier, later, _sizes(earlier) * (1 - share) / share, 1)


def _sizes(counted: Counts) -> Floats:
    return np.append(
        counted.visits.ravel(), 0.0 if counted.starts is None else counted.starts.sum()
    )
