"""Whether each row leads to the following one, and the ways in which it can fail to."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.meaning.terms import Form, Question, column_option, option
from drqi.core.rows import Batches, Rows, head, with_following

_MOST_COPIES = 64
_ROWS_TO_TRY = 2**14
_SURPRISE = 6  # In standard deviations.


class _Sign(NamedTuple):
    """A way in which a row and the following one of its episode can disagree."""

    needs: str
    shows: Callable[[Rows, Rows], Bools]
    sentence: str
    advice: str


_SIGNS = {
    "continues-after-end": _Sign(
        "episode",
        lambda row, _: row["terminated"],
        "it is terminated, but its episode goes on at {following}",
        "Put the oldest row first, and remove rows that are padding, repeats or the fillers of an "
        "autoreset. If the ids name something that has many episodes, ignore them with "
        f"{column_option('episode', None)}",
    ),
    "step-gap": _Sign(
        "step",
        lambda row, following: following["step"] != row["step"] + 1,
        "it is step {step}, but {following} is step {following_step}",
        "Rows are missing or repeated, and a bound needs each step once. If that column is a time "
        f"and no count of steps, map it with {column_option('time')}",
    ),
    "jump": _Sign(
        "next_state",
        lambda row, following: (row["next_state"] != following["state"]) & ~row["terminated"],
        "its next state is {next_state!r}, but {following} is in state {state!r}",
        "Rows are missing, repeated or out of order, and a bound needs each step once. If a column "
        f"gives their order, map it with {column_option('step')} or {column_option('time')}",
    ),
}


class Break(NamedTuple):
    """How often rows disagree in one way, and the first of them, each with the row after it."""

    kind: str
    rows: int
    examples: list[tuple[Rows, Rows]]


def breaks(batches: Batches, form: Form, examples: int = 1) -> list[Break]:
    signs = {kind: sign for kind, sign in _SIGNS.items() if sign.needs in form}
    counts: Counter[str] = Counter()
    shown: dict[str, list[tuple[Rows, Rows]]] = {kind: [] for kind in signs}
    for rows, following in with_following(batches):
        for kind, sign in signs.items():
            found = np.flatnonzero(sign.shows(rows, following) & ~following["opens"])
            counts[kind] += len(found)
            for at in found[: examples - len(shown[kind]), None]:
                shown[kind].append((rows.take(at), following.take(at)))
    return [Break(kind, counts[kind], shown[kind]) for kind in signs if counts[kind]]


def described(found: Break, form: Form) -> list[tuple[int, str, str]]:
    """Each example's row, its place, and what is wrong with it."""
    places = form.places([int(rows["row"][0]) for pair in found.examples for rows in pair])
    states, told = [*form.state_space, None], []
    for at, (row, following) in enumerate(found.examples):
        steps = (row["step"][0], following["step"][0]) if "step" in form else (None, None)
        problem = _SIGNS[found.kind].sentence.format(
            next_state=states[row["next_state"][0]],
            state=states[following["state"][0]],
            following=places[2 * at + 1],
            step=steps[0],
            following_step=steps[1],
        )
        told.append((int(row["row"][0]), places[2 * at], problem))
    return told


def _shown(found: Break, form: Form) -> str:
    _, place, problem = described(found, form)[0]
    others = f" ({found.rows:,} rows are like this)" if found.rows > 1 else ""
    return f"{form.name}, {place}: {problem}{others}"


def contradiction(found: Break, form: Form) -> Question:
    return Question(found.kind, f"{_shown(found, form)}. {_SIGNS[found.kind].advice}")


def about_gaps(found: Break, form: Form) -> Question:
    """For rows without ids, most of which do lead to the following one."""
    return Question(
        found.kind,
        f"{_shown(found, form)}, although most rows lead to the following one. If rows were left "
        "out, repeated or sorted, a bound needs each step once and in order. If episodes end "
        "there, mark them as terminated. If the recording only stopped there, pass "
        f"{option('endings', 'truncated')}",
        "independent",
    )


def about_direction(episodes: Batches, form: Form, is_timed: bool) -> list[Question]:
    """Where only the file orders an episode's rows, it must not be reversed or shuffled."""
    if "step" in form or "next_state" in form or form.rows_go_forward:
        return []
    rows = head(episodes)
    goes_on, places = ~rows["opens"][1:], rows["row"]
    closes_with_a_flag = (goes_on & rows.stops[1:] & np.append(~goes_on[1:], True)).any()
    if not goes_on.any() or closes_with_a_flag:
        return []
    if is_timed and np.diff(rows["time"])[goes_on].any():
        return []
    openings = places[rows["opens"]]
    is_scattered = np.median(np.diff(places)[goes_on]) > 1
    if len(openings) > 1 and np.corrcoef(openings, np.arange(len(openings)))[0, 1] < -0.9:
        disorder = "the newest episode comes first"
    elif is_timed and is_scattered and (np.diff(rows["time"][places.argsort()]) < 0).any():
        disorder = "the rows are not in the order of time"
    else:
        return []
    message = (
        f"{form.at(places[goes_on.argmax()])}: {disorder}, and nothing says which row of this "
        f"episode came first. Put the oldest row first, or map {column_option('step')}. If each "
        f"episode's rows are in order, pass {column_option('step', None)}"
    )
    return [Question("direction", message)]


def mostly_linked(first: Rows, form: Form) -> bool:
    """Whether rows lead to the following one far more often than shuffled rows would."""
    is_telling = ~first.stops[:-1]
    if "step" not in form:  # A row that stays put also links up in a sorted file.
        is_telling &= first["next_state"][:-1] != first["state"][:-1]
    at = np.flatnonzero(is_telling)

    def links(following: Ints) -> int:
        holds = first["next_state"][at] == first["state"][following]
        if "step" in form:
            holds &= first["step"][at] + 1 == first["step"][following]
        return int(holds.sum())

    chance = links(np.random.default_rng(0).integers(len(first), size=len(at)))
    excess = links(at + 1) - chance
    return bool(excess > _SURPRISE * np.sqrt(chance + 1) and 4 * excess > len(at) - chance)


def breaks_at_a_time_limit(batches: Batches) -> bool:
    """Whether rows jump only after a fixed number of steps, which no outcome decided."""
    period = count = 0
    for rows, following in with_following(batches):
        jumps = (rows["next_state"] != following["state"]) & ~following["opens"]
        period = int(np.gcd.reduce(np.append(rows["position"][jumps] + 1, period)))
        count += int(jumps.sum())
    # By chance, all of n numbers are multiples of a period once in period ** (n - 1) times.
    return period > 2 and (count - 1) * np.log(period) > np.log(1000)


def about_copies(first: Rows, form: Form) -> list[Question]:
    """Without next states: whether a row says more about a later row than about the next one."""
    rows = first.take(slice(_ROWS_TO_TRY))
    lags = range(1, min(_MOST_COPIES, len(rows) // 20) + 1)
    if len(lags) < 2:
        return []
    states = np.unique(rows["state"], return_inverse=True)[1]
    pairs = (states * (rows["action"].max() + 1) + rows["action"]) * 2 + rows.stops
    size = len(rows) - lags[-1]

    def surprise(lag: int) -> Floats:
        moves = pairs[:size] * len(rows) + states[lag : lag + size]
        _, move, counts = np.unique(moves, return_inverse=True, return_counts=True)
        return np.asarray(-np.log(counts[move]))

    totals = [surprise(lag).sum() for lag in lags]
    best = lags[int(np.argmin(totals))]
    gains = surprise(1) - surprise(best)
    if gains.sum() <= _SURPRISE * np.sqrt((gains**2).sum()):
        return []
    message = (
        f"{form.at(rows['row'][0])}: there is no next_state, and a row says more about the "
        f"state {best} rows on than about the following one, as if {best} environments took "
        f"turns. Add a column next_state, or name the episodes with {column_option('episode')}"
    )
    return [Question("copies", message, "myopic")]
