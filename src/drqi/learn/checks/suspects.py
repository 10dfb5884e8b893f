"""What an outcome must not depend on. Each list serves one contest, as suspects keep a memory."""

from collections.abc import Callable

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.rows import Delay
from drqi.fast import betting
from drqi.learn.checks.contest import Round, Suspect

_STRETCHES = 16
_MOST_MEMORIES = 2**21
_PLACE = "the place in the log"


def of_step() -> list[Suspect]:
    longest = [-1]

    def is_at_limit(played: Round) -> Ints:
        """Whether the episode is as long as the longest one that has closed."""
        steps = played.rows["step"]
        closed = np.maximum.accumulate(np.append(longest, np.where(played.rows.stops, steps, -1)))
        longest[0] = closed[-1]
        return np.asarray(steps == closed[:-1])

    def roughly(played: Round) -> Ints:
        steps = played.rows["step"]
        return np.where(steps < 4, steps, 1 + np.frexp(steps)[1])

    return [
        Suspect("step", "the step", lambda played: played.rows["step"]),
        Suspect("step", "the step", roughly, by_group=True),
        Suspect("step", "the step", is_at_limit, eager=True),
    ]


def of_place(size: int) -> Suspect:
    def stretch(played: Round) -> Ints:
        return np.arange(played.done, played.done + len(played.rows)) * _STRETCHES // size

    return Suspect("drift", _PLACE, stretch)


def on_schedule(early: float = 0.45) -> Suspect:
    return Suspect("drift", _PLACE, None, early=early)


def of_history(size: int, values: Floats) -> list[Suspect]:
    previous_pair, previous_pair_again, previous_value = Delay(-1), Delay(-1), Delay(0.0)
    luck_so_far, context = np.zeros(8), np.zeros(1, dtype=np.int64)
    previous_signs, echo = Delay(0), recalling(size)
    spread = values.std() or 1.0

    def pairs(played: Round) -> Ints:
        rows = played.rows
        return np.asarray(
            (rows["state"].astype(np.int64) * 10_007 + rows["action"]) * 2 + rows.stops
        )

    def trend(played: Round) -> Ints:
        """How much better the state is than the one before it, and how that row turned out."""
        now = values[played.rows["state"]]
        rise = np.clip(np.rint(2 * (now - previous_value(now)) / spread), -3, 3).astype(np.int64)
        rise[played.rows["opens"]] = 4
        return np.asarray(rise + 8 * previous_signs(played.signs))

    def luck(played: Round) -> Ints:
        levels, opens = np.empty_like(played.signs), played.rows["opens"].astype(np.int64)
        betting.luck(opens, played.seen, played.scores, played.means, luck_so_far, levels)
        return levels

    def replay(played: Round) -> Ints:
        contexts = np.empty_like(played.signs)
        marks = pairs(played) + (played.rows["reward"].view(np.int64) >> 24)
        betting.summarise(marks, context, contexts)
        return echo(played, contexts + played.groups)

    last_time = recalling(min(size, 2**16))
    before, earlier = "the previous state and action", "how earlier steps turned out"
    return [
        Suspect("history", before, lambda played: previous_pair(pairs(played))),
        Suspect("history", before, lambda played: previous_pair_again(pairs(played)), True),
        Suspect("history", "how the previous row turned out", trend),
        Suspect("history", earlier, luck),
        Suspect("history", "how the same pair last turned out", lambda p: last_time(p, p.groups)),
        Suspect("history", "what followed the same run of rows before", replay),
    ]


def of_neighbour() -> Suspect:
    what = "the row written before it, which is another environment's"
    return Suspect("history", what, lambda played: played.rows["neighbour"])


def of_repeated_rows() -> list[Suspect]:
    """Padding: an episode of one row that pays nothing, and then the same again."""
    previous, before_that = Delay(-1), Delay(-1)

    def follows_twins(played: Round) -> Ints:
        rows = played.rows
        idle = np.where(rows["terminated"] & (rows["reward"] == 0), rows["state"], -1)
        last = previous(idle)
        return np.asarray((last >= 0) & (last == before_that(last)))

    return [Suspect("history", "whether the episodes before it were alike", follows_twins)]


def recalling(size: int) -> Callable[[Round, Ints], Ints]:
    """For each row, how the last row with the same context turned out."""
    memory = np.zeros((min(_MOST_MEMORIES, 1 << size.bit_length()), 2), dtype=np.int64)

    def recall(played: Round, contexts: Ints) -> Ints:
        found = np.empty_like(played.signs)
        betting.recall(contexts, played.signs, memory, found)
        return found

    return recall
