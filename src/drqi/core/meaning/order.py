"""Putting episodes one after the other, and marking the row that opens each."""

import hashlib
import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from drqi.core.arrays import Ints
from drqi.core.labels import Labels
from drqi.core.meaning.terms import Form
from drqi.core.rows import Batches, Computed, Delay, Rows, Storage, recomputed, with_following

_MOST_COPIES = 1024
_ROWS_TO_TRY = 4096
_LEAST_LINKS = 20
_DIGITS = 18  # As many as fit in 64 bits.


def copies(first: Rows, form: Form) -> int:
    """How many environments take turns: the least lag at which nearly all rows link up."""
    if form.copies is not None:
        return form.copies
    if not any(part in form for part in ("next_state", "step", "episode")):
        return 1
    rows = first.take(slice(_ROWS_TO_TRY))
    goes_on, broken = ~rows.stops, []
    for lag in range(1, min(_MOST_COPIES, len(rows) // 4) + 1):
        before, after = rows.take(slice(-lag)), rows.take(slice(lag, None))
        fails = np.zeros(len(before), dtype=np.bool_)
        if "next_state" in form:
            fails |= before["next_state"] != after["state"]
        if "step" in form:
            fails |= (after["step"] != before["step"] + 1) & (after["step"] != rows["step"].min())
        if "episode" in form:
            fails |= after["episode"] != before["episode"]
        broken.append(int((fails & goes_on[:-lag]).sum()))
        if not broken[-1]:
            break
    if not broken:
        return 1
    best = int(np.argmin(broken))
    # A few breaks are allowed, such as time limits that no flag marks.
    is_clear = 4 * broken[best] < broken[0] and goes_on.sum() >= _LEAST_LINKS
    return best + 1 if is_clear and (not broken[best] or broken[0] >= _LEAST_LINKS) else 1


@recomputed
def with_neighbours(batches: Batches) -> Iterator[Rows]:
    """Each row with the state and action of the row written before it, which is another copy's."""
    state, action = Delay(0), Delay(0)
    for rows in batches:
        yield rows.plus(neighbour=state(rows["state"]) * 1009 + action(rows["action"]))


def by_marks(batches: Batches, form: Form, lag: int, first: int, storage: Storage) -> Batches:
    """Without ids: an episode opens after a flag, at a first step, or where the source says."""

    def marked() -> Iterator[Rows]:
        stopped = Delay(True, lag)
        for rows in batches:
            closes = [rows[mark] for mark in ("filler", "last") if mark in rows]
            opens = stopped(np.logical_or.reduce([rows.stops, *closes]))
            if "first" in form:
                opens = opens | rows["first"]
            if "step" in form:
                opens = opens | (rows["step"] == first)
            yield rows.plus(opens=opens)

    if lag == 1:
        return Computed(marked)
    return storage.sort(_numbered_by_copy(Computed(marked), lag), ["episode"])


@recomputed
def _numbered_by_copy(batches: Batches, lag: int) -> Iterator[Rows]:
    """Each row's episode is named by the position at which it opened."""
    current, position = np.zeros(lag, dtype=np.int64), 0
    for rows in batches:
        offset = position % lag
        grid = np.zeros(-(-(offset + len(rows)) // lag) * lag, dtype=np.int64)
        inside = slice(offset, offset + len(rows))
        grid[inside] = np.where(rows["opens"], position + np.arange(len(rows)), 0)
        opened = np.maximum(np.maximum.accumulate(grid.reshape(-1, lag)), current)
        current, position = opened[-1], position + len(rows)
        yield rows.plus(episode=opened.ravel()[inside])


def by_ids(batches: Batches, form: Form, storage: Storage) -> Batches:
    """The episodes in the order of their ids, and each in that of its steps or else of its rows."""
    keys = ["serial", "episode", *(["step"] if "step" in form else [])]
    return opening(batches if rises(batches, keys) else storage.sort(batches, keys))


def first_step(batches: Batches, form: Form) -> int:
    """1 if the steps are numbered from 1, and else 0."""
    return int("step" in form and min(rows["step"].min() for rows in batches) == 1)


def rises(batches: Batches, keys: Sequence[str]) -> bool:
    """Whether the rows are sorted by these columns."""
    for rows, following in with_following(batches):
        holds = np.ones(len(rows), dtype=np.bool_)
        for key in reversed(keys):
            holds = np.where(rows[key] == following[key], holds, rows[key] < following[key])
        if not holds.all():
            return False
    return True


@recomputed
def opening(batches: Batches) -> Iterator[Rows]:
    is_first, previous = Delay(True), Delay(0)
    for rows in batches:
        opens = previous(rows["episode"]) != rows["episode"]
        yield rows.plus(opens=opens | is_first(np.zeros_like(opens)))


def rival(ordered: Batches, written: Batches) -> Batches | None:
    """The rows as written, if each episode's are in order, but the episodes in another one."""
    differs, last_opening = False, -1
    for rows, following in with_following(ordered):
        if (~following["opens"] & (following["row"] < rows["row"])).any():
            return None
        openings = np.append(last_opening, rows["row"][rows["opens"]])
        differs, last_opening = differs or bool((np.diff(openings) < 0).any()), openings[-1]
    return written if differs else None


def positioned(batches: Batches) -> Iterator[Rows]:
    """Each row with its `position` since its episode opened, from 0."""
    carried = -1
    for rows in batches:
        index: Ints = np.arange(len(rows))
        position = index - np.maximum.accumulate(np.where(rows["opens"], index, -1 - carried))
        carried = int(position[-1])
        yield rows.plus(position=position)


def sort_keys(ids: Labels) -> tuple[Ints, Ints]:
    """For each id, a number that sorts as its numbers do, and 64 bits that tell it from all others.

    >>> sort_keys(["run-10", "run-9", 3, (1, 0), (0, 11)])[0].tolist()
    [10, 9, 3, 1000000000, 11]
    """
    if all(type(label) is int and 0 <= label < 10**_DIGITS for label in ids):
        numbers = np.array(ids, dtype=np.int64)
        return numbers, numbers
    serials, keys = np.array([_sort_key(label) for label in ids], dtype=np.int64).T
    return serials, keys


def _sort_key(label: Hashable) -> tuple[int, int]:
    text = str(label)
    numbers = re.findall("[0-9]+", text)
    # Longer numbers, as in a date with a time of day, have a fixed width of their own.
    if numbers and max(map(len, numbers)) <= (width := _DIGITS // len(numbers)):
        numbers = [number.zfill(width) for number in numbers]
    serial = int("".join(numbers)[-_DIGITS:] or 0)
    if str(serial) == text:
        return serial, serial
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return serial, int.from_bytes(digest, signed=True)
