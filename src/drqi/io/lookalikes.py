"""Columns that may play a part in a log other than the one that their name gives them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.meaning.links import mostly_linked
from drqi.core.meaning.terms import Form, Meaning, Question, column_option, option
from drqi.core.rows import Rows, head
from drqi.io.dates import are_calendar_times
from drqi.io.tables.headers import ColumnNames, simplified

_COUNT = re.compile(r"n|nn|0|len|size|num|cnt|total|times|visits|occurrences|multiplicity")
_COUNT_WITHIN = re.compile(r"\b(count|counts|freq|frequency|weights?|n|num|number)\b")
_ENDING = re.compile(
    r"\b(end|ends|ended|ending|over|last|final|dead|died|death|left|exit|exited|lost|won)\b"
    r"|termin|trunc|done|finish|churn|closed|absorb|complete|resolved|cancel|stop|reset"
)
_NEXT = re.compile(r"next|prime|\b(new|to|after|successor)\b")
_INVERTED = re.compile(r"^(not|non|no) ?(done|termin|end|final|last)")
_CENSORING = re.compile(r"censor|follow ?up|drop ?out|withdr")
_SAMPLING = re.compile(r"sampl|\b(weights?|wt|w|ipw|keep|kept)\b")
_SUBJECT = re.compile(r"id\b|\b(user|session|customer|patient|player|run|game|env)\b|traj")
_TIME = re.compile(r"time|date|\b(ts|t|at|when|day|week|month|turn|round|tick|frame|seq|order)\b")
_OUTCOME = ("state", "action", "reward", "next_state", "terminated")
_FEW_VALUES = 50
_ROWS_TO_LINK = 4096


def questions(
    first: Rows, form: Form, meaning: Meaning, others: Mapping[str, str], chosen: ColumnNames
) -> Iterator[Question]:
    """`first` are the first rows as they were written; `others` names their unused columns."""
    unused = {name: first[key] for name, key in others.items()}
    if "count" not in chosen:
        yield from _about_weights(first, form, unused)
    if "count" not in chosen and "count" in form:
        yield from _about_the_count(first, form)
        yield from _about_means(first, form)
    elif "count" not in chosen and (meaning.order != "trajectories" or "episode" not in form):
        yield from _about_counts_by_other_names(first, form, unused)
    if "next_state" not in form and "next_state" not in chosen and "episode" not in form:
        for name, values in unused.items():
            if _NEXT.search(_words(name)) and _distinct(values) <= 2 * len(form.state_space):
                claim = f"there is no next_state, and the column {name!r} is not used"
                yield _question(form, first, 0, claim, "next_state", name)
    if "next_state" not in form and meaning.order == "trajectories":
        for question in _about_neighbours(head(meaning.batches), form, others, chosen):
            # Even if only the first reward counts, it matters which row is the first.
            yield replace(question, unless=None) if meaning.has_episodes else question
    if "next_state" in form and meaning.order == "unlinked" and "episode" not in chosen:
        yield from _about_streams(first.take(slice(_ROWS_TO_LINK)), form, others)
    is_open, ended = "truncated" not in form and "truncated" not in chosen, first["terminated"]
    for name, values in unused.items():
        if is_open and _CENSORING.search(_words(name)) and _distinct(values[ended]) > 1:
            claim = "some endings may only be where the recording stopped"
            claim += f", and {name!r} is not used"
            yield _question(form, first, int(ended.argmax()), claim, "truncated", name)
    if "terminated" in form or form.endings is not None or "terminated" in chosen:
        return
    for name, values in unused.items():
        if _INVERTED.search(_words(name)) and _distinct(values) == 2:
            message = (
                f"{form.at(first['row'][values.argmin()])}: no column says that an episode ends, "
                f"and {name!r} seems to say the opposite. Add its negation as a column terminated. "
                f"If nothing ends, pass {column_option('terminated', None)}"
            )
            yield Question("columns", message, "myopic")
        elif _ENDING.search(_words(name)) and _distinct(values) == 2:
            claim = f"no column says that an episode ends, and {name!r} is not used"
            changes = values != values[0]
            yield _question(form, first, int(changes.argmax()), claim, "terminated", name)
        elif not meaning.has_episodes and (row := _end_of_a_group(values)) is not None:
            message = (
                f"{form.at(first['row'][row])}: no column marks episodes, but here {name!r} "
                "changes for good, as an id would. If it is one, map it with "
                f"{column_option('episode', name)}. If nothing ends, "
                f"pass {option('endings', 'truncated')}"
            )
            yield Question("columns", message, "myopic")


def _about_neighbours(
    rows: Rows, form: Form, others: Mapping[str, str], chosen: ColumnNames
) -> Iterator[Question]:
    """Each row is taken to lead to the following one, which an id or a time may contradict."""
    goes_on = ~rows["opens"][1:]
    for name, key in others.items():
        values, words = rows[key], _words(name)
        if _SUBJECT.search(words) and "episode" not in form and 2 < _distinct(values) < len(rows):
            part, breaks = "episode", goes_on & (values[1:] != values[:-1])
        elif "step" not in form and "time" not in form and _is_like_a_time(words, values):
            part, breaks = "time", goes_on & (values[1:] < values[:-1])
        else:
            continue
        if part not in chosen and breaks.sum() > goes_on.sum() / 20:
            claim = (
                f"there is no next_state, so this row is taken to lead to the following one, but "
                f"{name!r} {'goes back' if part == 'time' else 'changes'} between them"
            )
            yield _question(form, rows, int(breaks.argmax()), claim, part, name)


def _is_like_a_time(words: str, values: Floats) -> bool:
    """By its name, or as dates and Unix times are."""
    return bool(_TIME.search(words)) or are_calendar_times(values.min(), values.max())


def _about_streams(rows: Rows, form: Form, others: Mapping[str, str]) -> Iterator[Question]:
    """Rows that seem to be drawn singly may be trajectories side by side, with gaps in them."""
    moves = Rows(
        {part: rows[part] for part in (*_OUTCOME, "truncated", "row", "step") if part in rows}
    )
    lots = np.random.default_rng(0).random(len(rows))
    for name, key in others.items():
        values = rows[key]
        if not 1 < _distinct(values) <= _FEW_VALUES:
            continue
        order = np.argsort(values, kind="stable")
        grouped, mixed = moves.take(order), moves.take(np.lexsort((lots, values)))
        goes_on = (np.diff(values[order]) == 0) & ~grouped.stops[:-1]
        gaps = goes_on & (grouped["next_state"][:-1] != grouped["state"][1:])
        if gaps.any() and mostly_linked(grouped, form) and not mostly_linked(mixed, form):
            message = (
                f"{form.at(grouped['row'][gaps.argmax()])}: most rows lead to the following one "
                f"with the same {name!r}, but this one does not. If rows were left out, a bound "
                f"needs them all. If none were, pass {column_option('episode', None)}"
            )
            yield Question("columns", message, "independent")
            return


def _about_weights(first: Rows, form: Form, unused: Mapping[str, Floats]) -> Iterator[Question]:
    """A weight that the outcome decides is the trace of rows that were kept by their outcome."""
    for name, values in unused.items():
        if not _SAMPLING.search(_words(name)) or not 1 < _distinct(values) <= _FEW_VALUES:
            continue
        rows = first.plus(weight=values)
        outcomes, pairs = (_distinct(_numbered(rows, list(by))) for by in (_OUTCOME, _OUTCOME[:2]))
        follows_outcome = _distinct(_numbered(rows, [*_OUTCOME, "weight"])) == outcomes < len(rows)
        if follows_outcome and _distinct(_numbered(rows, [*_OUTCOME[:2], "weight"])) > pairs:
            message = (
                f"{form.at(first['row'][values.argmax()])}: {name!r} follows from the outcome, as "
                "if rows of some outcomes were thinned out. A bound needs them all. If none were, "
                f"pass {column_option('count', None)}"
            )
            yield Question("columns", message)


def _about_means(first: Rows, form: Form) -> Iterator[Question]:
    """A mean hides the noise of the rewards. It looks like a sum over a count, or is rounded."""

    def are_whole(numbers: Floats) -> bool:
        return bool(np.allclose(numbers, np.rint(numbers), rtol=1e-14, atol=0))

    rewards, counts = first["reward"], first["count"]
    moves = _numbered(first, ["state", "action", "next_state", "terminated"])
    is_ragged = _distinct(rewards) > len(first) / 2 and not are_whole(100 * rewards)
    is_mean = are_whole(100 * rewards * counts) or are_whole(1e6 * rewards)
    if counts.max() > 1 and _distinct(moves) == len(first) and is_ragged and is_mean:
        message = (
            f"{form.at(first['row'][counts.argmax()])}: the reward looks like a mean over the "
            "counted rows, which hides their noise. Group by the reward too. If each of those rows "
            f"paid exactly this, confirm that with {column_option('count', 'count')}"
        )
        yield Question("columns", message)


def _about_the_count(first: Rows, form: Form) -> Iterator[Question]:
    """A table of counts lists each row that occurred, once."""
    places = _numbered(first, [*_OUTCOME, "truncated", *(["step"] if "step" in form else [])])
    is_repeat = np.ones(len(first), dtype=np.bool_)
    is_repeat[np.unique(places, return_index=True)[1]] = False
    signs = {
        "its count is 0": first["count"] == 0,
        "it repeats an earlier row": is_repeat,
        "it has both an episode and a count": np.full(len(first), "episode" in form),
    }
    for sign, shows in signs.items():
        if shows.any():
            message = (
                f"{form.at(first['row'][shows.argmax()])}: {sign}, which is unusual in a table of "
                f"counts. If the column says how often the row occurred, confirm that with "
                f"{column_option('count', 'count')}. If it counts something else, pass "
                f"{column_option('count', None)}"
            )
            yield Question("columns", message)
            return


def _about_counts_by_other_names(
    first: Rows, form: Form, unused: Mapping[str, Floats]
) -> Iterator[Question]:
    """A grouped table has no row twice, although its rewards repeat."""
    moves = _distinct(_numbered(first, ["state", "action", "next_state", "terminated"]))
    rewards_repeat = 2 * _distinct(first["reward"]) <= len(first)
    if not unused or not (rewards_repeat or moves == len(first) or len(first) < _FEW_VALUES):
        return
    keys = [*_OUTCOME, *(["step"] if "step" in form else [])]
    is_grouped = _distinct(_numbered(first, keys)) == len(first)
    groups = {name: values for name, values in unused.items() if _distinct(values) <= _FEW_VALUES}
    for name, values in unused.items():
        is_named = _COUNT.fullmatch(simplified(name)) or _COUNT_WITHIN.search(_words(name))
        if not (values >= 0).all() or _distinct(values) == 1:
            continue
        if is_named:
            by = {f"by {other}": column for other, column in groups.items() if other != name}
            fits = _distinct(_numbered(first.plus(**by), [*keys, *by])) == len(first)
            fits = fits and (is_grouped or _is_sorted_by_any(first.plus(**by), ["state", *by]))
        else:
            is_index = len(first) > 2 and (np.diff(values) > 0).all()
            is_whole = ((values == np.floor(values)) & (values > 0)).all() and not _TIME.search(
                _words(name)
            )
            fits = (
                is_grouped and is_whole and not is_index and _is_sorted_by_any(first, _OUTCOME[:2])
            )
        if fits:
            claim = (
                f"no row occurs twice, as in a grouped table, and the column {name!r} is not used"
            )
            yield _question(form, first, int(values.argmax()), claim, "count", name)
            return


def _question(form: Form, rows: Rows, at: int, claim: str, part: str, name: str) -> Question:
    message = (
        f"{form.at(rows['row'][at])}: {claim}. If it is the {part} column, map it with "
        f"{column_option(part, name)}. If there is none, pass {column_option(part, None)}"
    )
    return Question("columns", message, None if part == "count" else "myopic")


def _end_of_a_group(values: Floats) -> int | None:
    """Where the first run of equal values ends, if the runs look like episodes that ended."""
    ends = np.flatnonzero(values[1:] != values[:-1])
    lengths = np.diff(ends, prepend=-1)
    is_id = len(ends) > 2 and _distinct(values) == len(ends) + 1 and not np.isnan(values).any()
    return int(ends[0]) if is_id and np.ptp(lengths[1:]) > 0 and lengths.mean() > 1.1 else None


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _distinct(values: Floats | Ints) -> int:
    return len(np.unique(values))


def _numbered(rows: Rows, names: list[str]) -> Ints:
    """Equal numbers for rows that agree in these columns."""
    numbers = np.zeros(len(rows), dtype=np.int64)
    for name in names:
        codes = np.unique(rows[name], return_inverse=True)[1]
        numbers = np.unique(numbers * len(rows) + codes, return_inverse=True)[1]
    return numbers


def _is_sorted_by_any(rows: Rows, names: list[str] | tuple[str, ...]) -> bool:
    """Whether equal values of one of these columns stand together."""
    return any(
        np.count_nonzero(rows[name][1:] != rows[name][:-1]) < _distinct(rows[name])
        for name in names
    )
