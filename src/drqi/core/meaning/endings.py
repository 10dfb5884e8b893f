"""How episodes ended, and where rows led if the source does not say."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from drqi.core.arrays import Bools
from drqi.core.meaning.terms import Form, Question, column_option, option
from drqi.core.rows import Batches, Computed, Rows, recomputed, with_following

_FEW_EPISODES = 16  # As many as a vector environment may leave unfinished.


@dataclass
class Census:
    """The episodes of a log by length, for each way to close.

    late: how many lack their first step. running: how many go on counting the last one's steps.
    """

    terminated: Counter[int] = field(default_factory=Counter)
    truncated: Counter[int] = field(default_factory=Counter)
    unmarked: Counter[int] = field(default_factory=Counter)
    is_last_unmarked: bool = False
    last_length: int = 0
    first_unmarked_row: int = -1
    late: int = 0
    first_late_row: int = -1
    running: int = 0

    @property
    def lengths(self) -> Counter[int]:
        return self.terminated + self.truncated + self.unmarked

    @property
    def episodes(self) -> int:
        return self.lengths.total()


def census(batches: Batches, first_step: int = 0) -> Census:
    found = Census()
    for rows, following in with_following(batches):
        closes = np.flatnonzero(following["opens"])
        ended, stopped = rows["terminated"][closes], rows.stops[closes]
        lengths = rows["position"][closes] + 1
        kinds = (found.terminated, ended), (found.truncated, stopped & ~ended)
        for counter, is_kind in (*kinds, (found.unmarked, ~stopped)):
            values, counts = np.unique(lengths[is_kind], return_counts=True)
            counter.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))
        if found.first_unmarked_row < 0 and not stopped.all():
            found.first_unmarked_row = int(rows["row"][closes[~stopped][0]])
        if len(closes):
            found.is_last_unmarked, found.last_length = not stopped[-1], int(lengths[-1])
        if "step" in rows:
            late = rows["row"][rows["opens"] & (rows["step"] != first_step)]
            if len(late) and not found.late:
                found.first_late_row = int(late[0])
            found.late += len(late)
            found.running += int((following["step"][closes] == rows["step"][closes] + 1).sum())
    return found


def questions(found: Census, form: Form) -> list[Question]:
    """Whether episodes that close without a flag ended, or were cut off."""
    if form.endings is not None:
        return []
    choice = (
        f"Pass {option('endings', 'terminated')} if nothing followed, or "
        f"{option('endings', 'truncated')} if the recording only stopped. If a column says which, "
        f"map it with {column_option('terminated')}"
    )
    if not form.has_flags and "next_state" not in form and found.episodes == 1:
        message = (
            f"{form.at(found.first_unmarked_row)}: nothing says what follows a row. Pass "
            f"{option('endings', 'terminated')} if each row is an episode of its own, or "
            f"{option('endings', 'truncated')} if the log is one trajectory. Otherwise add the "
            "columns next_state and terminated, or map them with columns (--column)"
        )
        return [Question("endings", message, "myopic")]
    # The last episode may simply have met the end of the log.
    unmarked = found.unmarked - Counter([found.last_length] if found.is_last_unmarked else [])
    longest = max(found.lengths)
    if not unmarked or (list(unmarked) == [longest] and longest > 1):
        return []
    if "terminated" in form:
        # Many such episodes are usual only beside real endings, and without a flag of their own.
        are_many = unmarked.total() > max(_FEW_EPISODES, found.episodes / 5)
        if not are_many or (found.terminated and not found.truncated):
            return []
    message = (
        f"{form.at(found.first_unmarked_row)}: an episode closes here, and no flag says how. "
        f"{found.unmarked.total():,} episodes do, with lengths from {min(found.unmarked):,} to "
        f"{max(found.unmarked):,}. If their last rows were dropped, as by dropna after a shift, "
        f"put those back. {choice}"
    )
    return [Question("endings", message, "myopic")]


def about_late_starts(found: Census, form: Form) -> list[Question]:
    if found.episodes == 1 or 2 * found.late <= found.episodes:
        return []
    message = (
        f"{form.at(found.first_late_row)}: an episode opens here without its first step, as "
        f"{found.late:,} of {found.episodes:,} do. If rows were left out, a bound needs them. If "
        f"the column of steps is a time, map it with {column_option('time')}"
    )
    return [Question("late-start", message)]


@recomputed
def terminated_at_closes(batches: Batches) -> Iterator[Rows]:
    for rows, following in with_following(batches):
        yield rows.plus(terminated=rows["terminated"] | (following["opens"] & ~rows.stops))


@recomputed
def without_final_observations(batches: Batches) -> Iterator[Rows]:
    """RLDS: the last step holds no action, and its flag speaks of the step before it."""
    for rows, following in with_following(batches):
        is_last = following["final"] & ~following["opens"]
        yield rows.plus(
            next_state=np.where(following["opens"], -1, following["state"]),
            terminated=is_last & following["terminated"],
            truncated=is_last & ~following["terminated"],
        ).take(~rows["final"])


@recomputed
def with_next_states(batches: Batches) -> Iterator[Rows]:
    for rows, following in with_following(batches):
        is_unknown = following["opens"] | rows["terminated"]
        yield rows.plus(next_state=np.where(is_unknown, -1, following["state"]))


def without_unfinished(batches: Batches, found: Census) -> tuple[Batches, list[str]]:
    """Leave out rows with an unknown next state, but only by rules that ignore their outcome.

    A terminated row needs no next state. So to drop just the rows that lack one would make
    endings look more frequent than they are. What no rule covers stays, and counts at its worst.
    """
    unknown: Counter[int] = Counter()
    size = last_row = 0
    for rows in batches:
        steps, counts = np.unique(rows["step"][_is_unknown(rows)], return_counts=True)
        unknown.update(dict(zip(steps.tolist(), counts.tolist(), strict=True)))
        size, last_row = size + len(rows), rows["row"][-1]
    if not unknown:
        return batches, []
    limit = max(int(rows["step"].max()) for rows in batches)
    has_limit = limit > 0 and unknown[limit] > 1

    def is_left_out(rows: Rows) -> Bools:
        if not found.terminated:
            return _is_unknown(rows)
        # A bound that holds at every length also holds one row earlier.
        is_last = _is_unknown(rows) & (rows["row"] == last_row)
        return np.asarray(is_last | (has_limit & (rows["step"] == limit)))

    def kept() -> Iterator[Rows]:
        for rows, following in with_following(batches):
            is_cut = is_left_out(following) & ~following["opens"]
            yield rows.plus(truncated=rows["truncated"] | is_cut).take(~is_left_out(rows))

    remaining = Computed(kept)
    sizes = np.array([(len(rows), _is_unknown(rows).sum()) for rows in remaining]).reshape(-1, 2)
    left_out, doubtful = size - int(sizes[:, 0].sum()), int(sizes[:, 1].sum())
    notes = []
    if found.terminated and has_limit:
        notes.append(
            f"The log does not show where episodes stood at their time limit, so step {limit} is "
            f"left out of every episode, whatever its outcome: {left_out:,} rows in all."
        )
    elif left_out:
        notes.append(
            f"{left_out:,} of the rows could not be used: each is the last of its episode and is "
            "not terminated, so its next state is unknown."
        )
    if doubtful:
        notes.append(
            f"{doubtful:,} rows close an episode without ending it, and have no next state. What "
            "follows them counts at its worst; a column next_state would tighten the bounds."
        )
    return remaining, notes


def _is_unknown(rows: Rows) -> Bools:
    return np.asarray((rows["next_state"] < 0) & ~rows["terminated"])
