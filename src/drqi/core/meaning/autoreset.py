"""The filler rows of Gymnasium's vector environments.

By default such an environment spends the step after each ending on its reset. Logged as it steps,
that gives a row from the final observation to a start state, with reward 0 and no flag.
"""

from collections.abc import Iterator

import numpy as np

from drqi.core.meaning.terms import Form, Question
from drqi.core.rows import Batches, Delay, Rows, recomputed

_LEAST_TO_TELL = 3
_LEAST_TO_ASK = 8
_CHOICE = (
    "If such rows are the fillers of a vector environment's autoreset, pass autoreset=True "
    "(--autoreset) to leave them out. If they are real, pass autoreset=False (--no-autoreset)"
)


def recognise(first: Rows, form: Form, lag: int) -> bool | Question:
    """Whether the row after each ending is a filler, from the first rows as they were written."""
    if form.autoreset is not None:
        return form.autoreset
    endings = np.flatnonzero(first.stops[:-lag])
    after = first.take(endings + lag)
    if "next_state" not in form or len(after) < _LEAST_TO_TELL:
        return False
    if (
        after.stops | (after["reward"] != 0) | (after["state"] != first["next_state"][endings])
    ).any():
        return False
    starts = first["state"][:lag]
    is_at_start = np.isin(after["state"], starts).mean()
    leads_to_start = np.isin(after["next_state"], starts).mean()
    if leads_to_start == 1 and is_at_start < 0.9:
        return True
    # A real row makes a move that other rows make too.
    moves = first["state"].astype(np.int64) * (len(form.state_space) + 1) + first["next_state"]
    is_usual = np.isin(moves[endings + lag], np.delete(moves, endings + lag))
    if len(after) < _LEAST_TO_ASK or is_at_start >= 0.9 or is_usual.mean() > 0.9:
        return False
    return Question(
        "autoreset",
        f"{form.at(after['row'][0])}: like every row after an ending, it begins at the final "
        f"observation and pays 0. {_CHOICE}",
    )


@recomputed
def marked(batches: Batches, lag: int) -> Iterator[Rows]:
    stopped = Delay(False, lag)
    for rows in batches:
        yield rows.plus(filler=stopped(rows.stops) & (rows["reward"] == 0) & ~rows.stops)


def doubts(first: Rows, form: Form) -> list[Question]:
    """Fillers that `recognise` cannot see, since the rows were sorted or lack their next states.

    The rows are in the order of their episodes. The log's first row is real, so it shows a start.
    """
    later = np.flatnonzero(first["opens"][:-1])[1:]
    if form.autoreset is not None or len(later) < _LEAST_TO_ASK:
        return []
    opening, start = first.take(later), first["state"][0]
    is_idle = (opening["reward"] == 0) & ~first["opens"][later + 1]
    leads_to_start = is_idle & (first["state"][later + 1] == start)
    if leads_to_start.mean() < 0.8 or (opening["state"] == start).mean() > 0.5:
        return []
    row = opening["row"][leads_to_start & (opening["state"] != start)][0]
    message = (
        f"{form.at(row)}: like most episodes, this one begins with a row that pays 0 and leads "
        f"to state {form.state_space[start]!r}, where the first episode began. {_CHOICE}"
    )
    return [Question("autoreset", message)]
