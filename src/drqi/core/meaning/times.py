"""How a column of times runs along a log's rows and episodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import scrambled
from drqi.core.rows import Batches, Rows, recomputed, with_following

# More rows or episodes than this, and than a hundredth of all, did not happen at once.
_MOST_AT_ONCE = 10


class Course(NamedTuple):
    """How the time moves from rows to the following ones of their episodes."""

    rows: int
    links: int
    forward: int
    back: int
    first_back: int
    furthest_back: float


def course(batches: Batches) -> Course:
    size = count = forward = back = 0
    first_back, furthest = -1, 0.0
    for rows, following in with_following(batches):
        goes_on = ~following["opens"]
        moves = (following["time"] - rows["time"])[goes_on]
        if first_back < 0 and (moves < 0).any():
            first_back = int(rows["row"][goes_on][np.argmax(moves < 0)])
        size, count = size + len(rows), count + len(moves)
        forward, back = forward + int((moves > 0).sum()), back + int((moves < 0).sum())
        furthest = max(furthest, -moves.min(initial=0))
    return Course(size, count, forward, back, first_back, furthest)


def as_one_episode(rows: Rows) -> Rows:
    return rows.plus(opens=np.zeros(len(rows), dtype=np.bool_))


def separates_neighbours(timed: Batches, size: int) -> bool:
    """Whether a row, other than the file's last, now leads to another one than it did."""
    for rows, following in with_following(timed):
        has_moved = (following["row"] != rows["row"] + 1) & (rows["row"] < size - 1)
        if (has_moved & ~following["opens"]).any():
            return True
    return False


def with_lots(rows: Rows, by: str = "row") -> Rows:
    """A number for each row that bears no relation to its place."""
    return rows.plus(lot=scrambled(rows[by].astype(np.uint64)).view(np.int64))


@recomputed
def stamped(ordered: Batches) -> Iterator[Rows]:
    """Each row with the time and the number of its episode's first row, and its own place."""
    carried, done = {"time": 0.0, "row": 0}, 0
    for rows in ordered:
        episode = np.cumsum(rows["opens"])
        first = {
            key: np.append(at, rows[key][rows["opens"]])[episode] for key, at in carried.items()
        }
        carried = {key: column[-1] for key, column in first.items()}
        place = done + np.arange(len(rows))
        done += len(rows)
        yield rows.plus(since=first["time"], opening_row=first["row"], place=place)


def start_together(stamped: Batches) -> bool:
    """Whether episodes overlap and begin within a few steps, as if each had a clock of its own.

    A first time may then be how long the first step took, which can depend on its outcome.
    """
    size = episodes = 0
    starts, spans, least, greatest = 0.0, 0.0, np.inf, -np.inf
    for rows, following in with_following(stamped):
        closing = rows.take(following["opens"])
        size, episodes = size + len(rows), episodes + len(closing)
        starts += closing["since"].sum()
        spans += (closing["time"] - closing["since"]).sum()
        least, greatest = min(least, rows["time"].min()), max(greatest, rows["time"].max())
    return spans > greatest - least and starts / episodes - least <= 3 * spans / (size - episodes)


def crowd(timed: Batches) -> tuple[int, int] | None:
    """A row of the largest group that shares a time, and the group's size, if that is too large."""
    size = run = largest = row = 0
    previous = np.nan
    for rows in timed:
        times, firsts, counts = np.unique(rows["time"], return_index=True, return_counts=True)
        counts[0] += run if times[0] == previous else 0
        if counts.max() > largest:
            largest, row = int(counts.max()), int(rows["row"][firsts[counts.argmax()]])
        size, run, previous = size + len(rows), int(counts[-1]), times[-1]
    return (row, largest) if largest > max(_MOST_AT_ONCE, size / 100) else None
