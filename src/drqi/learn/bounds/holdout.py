"""Dividing a log into a part to choose with and a part that knows nothing of the choice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from drqi.confidence import lengths
from drqi.core.arrays import Floats
from drqi.core.counts import ENDED, Counts
from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.core.meaning.terms import Meaning
from drqi.core.rows import Rows
from drqi.core.source import Source
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring

# From a planned number of rows to the share of them that is set apart.
Share: TypeAlias = Callable[[float], float]
_SETTLED = (
    "Logging was not stopped because the outcomes looked good: the number of rows was settled "
    f"beforehand, to within a factor of {lengths.WINDOW}{{}}. If it may have been, declare "
    'stopping="any" (--stopping any).'
)


@dataclass(frozen=True, eq=False)
class Parts:
    """The earlier rows, and the later ones, which are also to be had in batches.

    seen, coming: the planned numbers of their rows. stretch: the most by which the log's length
    can differ from the plan, as a factor. weight: this division's share of the level.
    batches: from shares of `coming`, which rise from 0, to the rows between them.
    rows: the length of the earlier part, unless it was drawn at random.
    inherited: the part of the weight that pays for the plan of a shorter log, if the cut is its.
    """

    earlier: Counts
    later: Counts
    seen: float
    coming: float
    stretch: float
    weight: float
    batches: Callable[[Floats], Iterator[Counts]]
    assumptions: tuple[str, ...] = ()
    rows: int | None = None
    inherited: float = 1.0


def divide(data: Dataset, share: Share) -> Parts | None:
    """About that share of the log and the rest, or None for counts that have lost their order."""
    if isinstance(data, Deferring):
        parts = divide(data.plain, share)
        return None if parts is None else doubled(data, parts)
    if data.independent:
        if data.stops_anywhere:
            raise InputError(
                'with stopping="any" the outcomes may have decided how often a pair was logged, '
                'so leave out sampling="independent"'
            )
        return _at_random(data, share(len(data.source)))
    if not data.source.ordered:
        return None
    plans = range(lengths.plan_for(len(data.source)) + 1)
    cuts = [int(np.ceil(share(rows) * rows)) for rows in map(lengths.length, plans)]
    if data.stops_anywhere:
        return _after(data, cuts[-1], lengths.ANY_STOP, ())
    foretold = _foretold(data.source, cuts)
    if foretold is None:
        return _after(data, cuts[-1], 1 / 2, (_SETTLED.format(""),))
    note = _SETTLED.format(", or that of the episodes exactly")
    return _after(data, cuts[-1], lengths.weight(foretold), (note,))


def continued(data: Dataset, rows: int) -> Parts:
    """After the cut of a shorter log, whose length had to be settled too."""
    if data.stops_anywhere:
        # The outcomes may even decide whether the log grew, so such cases get very little.
        inherited = lengths.ANY_STOP**2
        return replace(_after(data, rows, lengths.ANY_STOP * inherited, ()), inherited=inherited)
    note = _SETTLED.format(", for the fit and again for this log")
    return replace(_after(data, rows, 1 / 4, (note,)), inherited=1 / 2)


def doubled(data: Deferring, parts: Parts) -> Parts:
    """A division of the plain dataset as one of this."""
    return replace(
        parts,
        earlier=data.doubled(parts.earlier),
        later=data.doubled(parts.later),
        batches=lambda shares: map(data.doubled, parts.batches(shares)),
    )


def _foretold(source: Source, cuts: list[int]) -> list[float] | None:
    """For each cut, the number of episodes times the mean length of those that ended before it.

    None unless the log may be a fixed number of episodes, with lengths that its outcomes decided.
    """
    if not source.has_episodes:
        return None
    begun, latest = np.zeros(len(cuts), np.int64), np.zeros(len(cuts), np.int64)
    done, n_episodes, last, longest, some_end, last_ends = 0, 0, 0, 0, False, False
    for rows in source.batches():
        firsts = done + np.flatnonzero(rows["opens"])
        before = firsts.searchsorted(cuts)
        begun += before
        latest = np.where(before > 0, np.append(firsts, 0)[before - 1], latest)
        longest = max(longest, np.diff(firsts, prepend=last).max(initial=0))
        done, n_episodes, last = (
            done + len(rows),
            n_episodes + len(firsts),
            firsts.max(initial=last),
        )
        some_end |= bool(rows["terminated"].any())
        last_ends = bool(rows["terminated"][-1])
    is_whole = last_ends or done - last >= longest  # Or else it was cut short of any time limit.
    if n_episodes < lengths.LEAST_EPISODES or not (some_end and is_whole):
        return None
    return list(np.where(begun > 1, n_episodes * latest / np.maximum(begun - 1, 1), np.inf))


def _after(data: Dataset, rows: int, weight: float, notes: tuple[str, ...]) -> Parts:
    """The first rows and the rest."""
    planned = lengths.length(lengths.plan_for(len(data.source)))
    coming = max(planned - rows, planned / 8)

    def batches(shares: Floats) -> Iterator[Counts]:
        edges = [rows + round(share * coming) for share in shares.tolist()]
        return map(data.checked, data.source.pieces(edges, by_step=not data.stationary))

    order = (
        f"The first {rows:,} rows are set apart from the rest, with the episodes in the order of "
        "their times, their ids or the rows. That order does not depend on what happened in them, "
        "and no episode's actions depended on a later episode."
        if data.source.has_episodes
        else f"The first {rows:,} rows are set apart from the rest, so the rows must be in the "
        "order in which they happened: not sorted, and not shuffled from trajectories."
    )
    stretch = lengths.length(1) ** 0.5
    return Parts(*data.split(rows), rows, coming, stretch, weight, batches, (order, *notes), rows)


def earlier_log(data: Dataset, parts: Parts | None) -> Log:
    """What a learner may see. Unless the spaces are declared, it names no label of a later row."""
    data = data.plain if isinstance(data, Deferring) else data
    spaces = (data.state_space, data.action_space) if data.declared else None
    if parts is None or parts.rows is not None:
        return Log.of(data.source).beginning(None if parts is None else parts.rows, spaces)
    half, source = parts.earlier.select(parts.earlier.actions < data.n_actions), data.source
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
    earlier, later = _drawn(data.counted, share, data.generator())

    def batches(shares: Floats) -> Iterator[Counts]:
        rest, (rng,) = later, data.generator().spawn(1)
        for begin, end in pairwise(shares.tolist()):
            batch, rest = _drawn(rest, min((end - begin) / (1 - begin), 1), rng)
            yield batch

    size = len(data.source)
    return Parts(earlier, later, share * size, (1 - share) * size, 1, 1, batches)


def _drawn(whole: Counts, share: float, rng: np.random.Generator) -> tuple[Counts, Counts]:
    """Each row goes to the first of the two with this chance."""
    taken = rng.binomial(whole.counts, share)
    first, rest = (replace(whole, counts=n).select(n > 0) for n in (taken, whole.counts - taken))
    if whole.starts is None:
        return first, rest
    # The visits would give away the starts. Where each row is a start, they are equal.
    is_each_row = whole.starts.sum() == whole.counts.sum()
    starts = first.visits.sum(axis=1) if is_each_row else rng.binomial(whole.starts, share)
    return replace(first, starts=starts), replace(rest, starts=whole.starts - starts)
