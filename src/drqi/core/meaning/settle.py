"""From rows as they were written to transitions in order, or to questions about them.

Nothing here raises for a log that is unclear. The questions travel with it, so that `inspect` can
show them all, and `fit` and `certify` ask those that matter to their task.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from drqi.core.errors import InputError
from drqi.core.meaning import autoreset, endings, links, order
from drqi.core.meaning.terms import Form, Meaning, Question, column_option, option
from drqi.core.meaning.timing import Timing
from drqi.core.rows import Batches, Rows, Storage, head, mapped

_WORKING_COLUMNS = ("serial", "episode", "filler", "time", "lot", "since", "opening_row", "place")


@dataclass
class Arranged:
    """The rows in episodes, each with its `position`, before anything is concluded from them."""

    batches: Batches
    form: Form
    first_step: int = 0
    is_timed: bool = False
    as_written: Batches | None = None
    questions: list[Question] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def arrange(batches: Batches, form: Form, storage: Storage) -> Arranged:
    if "count" in form:
        if "next_state" not in form and form.endings != "terminated":
            raise InputError(
                f"{form.name} is a table of counts, so it needs the column 'next_state', or "
                f"{option('endings', 'terminated')} if each row is an episode. If its column count "
                f"counts something else, pass {column_option('count', None)}"
            )
        return Arranged(batches, form)
    timing = Timing(form, form.clock, storage) if form.clock else None
    if timing and "episode" not in form:
        batches = timing.of_rows(batches)
    found = Arranged(batches, form, order.first_step(batches, form))
    first = head(batches)
    lag = order.copies(first, form)
    if lag > 1:
        batches = order.with_neighbours(batches)
    has_fillers = autoreset.recognise(first, form, lag)
    if isinstance(has_fillers, Question):
        found.questions.append(has_fillers)
    elif has_fillers:
        batches = autoreset.marked(batches, lag)
        fillers = sum(int(rows["filler"].sum()) for rows in batches)
        found.notes.append(f"{fillers:,} filler rows of an autoreset are left out.")
    if "episode" in form:
        written = _real(batches)
        by_id = order.by_ids(written, form, storage)
        batches, found.as_written = (
            timing.of_episodes(by_id, written) if timing else (by_id, order.rival(by_id, written))
        )
    else:
        batches = _real(order.by_marks(batches, form, lag, found.first_step, storage))
        batches = timing.of_marked(batches) if timing else batches
        if lag > 1:
            found.notes.append(f"The rows are read as {lag:,} environments that take turns.")
    if timing:
        found.is_timed, found.questions = timing.is_used, timing.questions + found.questions
    if "episode" in form:
        found.questions += links.about_direction(batches, form, found.is_timed)
    if has_fillers is True:  # They were counted among the steps.
        found.form = replace(form, parts=form.parts - {"step"})
    unneeded = _WORKING_COLUMNS if "step" in found.form else (*_WORKING_COLUMNS, "step")
    found.batches = storage.keep(rows.without(*unneeded) for rows in order.positioned(batches))
    return found


def settle(arranged: Arranged, storage: Storage) -> Meaning:
    batches, form = arranged.batches, arranged.form
    if "count" in form:
        return _of_counts(batches, form)
    first, census = head(batches), endings.census(batches, arranged.first_step)
    found = links.breaks(batches, form)
    if "unsure" in form and census.terminated:
        batches = mapped(_doubting, batches)
    is_delimited = "episode" in form or form.has_flags or (census.episodes > 1 and not found)
    if form.endings == "terminated" and not is_delimited:
        return _of_single_rows(arranged, first)
    if found and "episode" not in form and "next_state" in form:
        return _without_episodes(arranged, batches, found[0])
    questions = [*arranged.questions, *(links.contradiction(each, form) for each in found)]
    questions += autoreset.doubts(first, form)
    notes = list(arranged.notes)
    if "step" in form and 2 * census.running > census.episodes:
        batches = mapped(lambda rows: rows.without("step"), batches)  # It counts the whole log.
    elif "step" in form:
        questions += endings.about_late_starts(census, form)
        notes += _on_steps(census)
    batches = mapped(lambda rows: _with_steps(rows, arranged.first_step), batches)
    unclear = endings.questions(census, form)
    if unclear and not form.has_flags and "next_state" not in form and census.episodes == 1:
        return Meaning(batches, "unlinked", False, "step" in form, True, (*questions, *unclear))
    if form.endings == "terminated":
        batches = endings.terminated_at_closes(batches)
        census = endings.census(batches)
    if "final" in form:
        batches = endings.without_final_observations(batches)
    elif "next_state" not in form:
        batches = endings.with_next_states(batches)
        if "episode" not in form and form.copies is None:
            questions += links.about_copies(first, form)
    if not unclear:
        batches, remarks = endings.without_unfinished(batches, census)
        notes += remarks
    if "next_state" not in form or form.endings == "terminated":
        batches = storage.keep(batches)
    if next(iter(batches), None) is None:
        raise InputError(f"{form.name} holds no transition: no row has a next state")
    return Meaning(
        batches,
        "trajectories",
        has_episodes=census.episodes > 1,
        has_steps="step" in form or "episode" in form or census.episodes > 1,
        may_end="terminated" in form or form.endings == "terminated" or bool(unclear),
        questions=(*questions, *unclear),
        notes=tuple(notes),
        as_written=arranged.as_written,
    )


def _real(batches: Batches) -> Batches:
    return mapped(lambda rows: rows.take(~rows["filler"]) if "filler" in rows else rows, batches)


def _doubting(rows: Rows) -> Rows:
    return rows.plus(next_state=np.where(rows["unsure"], -1, rows["next_state"]))


def _with_steps(rows: Rows, first_step: int) -> Rows:
    step = rows["step"] - first_step if "step" in rows else rows["position"]
    start = rows["opens"] & (step == 0)
    return rows.plus(step=step, start=start & rows["first"] if "first" in rows else start)


def _on_steps(census: endings.Census) -> Iterator[str]:
    if census.late and census.episodes > 1:
        yield f"{census.late:,} episodes lack their first step, and do not count as starts."


def _of_counts(batches: Batches, form: Form) -> Meaning:
    first_step = order.first_step(batches, form)

    def completed(rows: Rows) -> Rows:
        never = np.zeros(len(rows), dtype=np.bool_)
        step = rows["step"] - first_step if "step" in form else np.zeros(len(rows), dtype=np.int64)
        ended = rows["terminated"] | (form.endings == "terminated" and not form.has_flags)
        return rows.plus(opens=never, start=never, step=step, terminated=ended)

    may_end = "terminated" in form or form.endings == "terminated"
    return Meaning(mapped(completed, batches), "counts", False, "step" in form, may_end)


def _of_single_rows(arranged: Arranged, first: Rows) -> Meaning:
    """Each row is declared to be an episode of its own."""
    form = arranged.form
    questions = [question for question in arranged.questions if question.kind == "time"]
    if "next_state" in form and links.mostly_linked(first, form):
        message = (
            f"{form.at(first['row'][0])}: without ids, {option('endings', 'terminated')} makes "
            "each row an episode, but most rows lead to the following one. Name the episodes with "
            f"{column_option('episode')}, or add a column terminated"
        )
        questions.append(Question("endings", message, "myopic"))

    def completed(rows: Rows) -> Rows:
        always, zeros = np.ones(len(rows), dtype=np.bool_), np.zeros(len(rows), dtype=np.int64)
        return rows.plus(opens=always, start=always, terminated=always, step=zeros, position=zeros)

    batches = mapped(completed, arranged.batches)
    return Meaning(batches, "trajectories", True, True, True, tuple(questions))


def _without_episodes(arranged: Arranged, batches: Batches, found: links.Break) -> Meaning:
    """Rows that name their next states and do not all link up, so nothing shows the starts."""
    form, questions = arranged.form, list(arranged.questions)
    has_gaps = links.mostly_linked(head(arranged.batches), form)
    is_limit = has_gaps and found.kind == "jump" and links.breaks_at_a_time_limit(arranged.batches)
    if has_gaps and form.endings != "truncated" and not is_limit:
        questions.append(links.about_gaps(found, form))
    return Meaning(
        mapped(lambda rows: _with_steps(rows, arranged.first_step), batches),
        "gaps" if has_gaps else "unlinked",
        has_episodes=False,
        has_steps="step" in form,
        may_end="terminated" in form,
        questions=tuple(questions),
        notes=tuple(arranged.notes),
    )
