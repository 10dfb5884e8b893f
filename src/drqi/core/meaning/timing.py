"""Ordering rows and episodes by their times, as far as the times and the rows support that.

A bound is proved on the later rows for a policy from the earlier ones, and without next states a
row leads to the following one. So no order is made up: what the times leave open is a question.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np

from drqi.core.arrays import Bools
from drqi.core.meaning import links, order, times
from drqi.core.meaning.terms import Clock, Form, Question, column_option
from drqi.core.rows import (
    Batches,
    Rows,
    Storage,
    head,
    mapped,
    with_following,
)

_HOUR = 3600
_IDS = ["serial", "episode"]
_LEAST_EVIDENCE = 20
_IGNORE = f"If the order does not come from that column, pass {column_option('time', None)}"


@dataclass
class Timing:
    """`is_used` says whether the log's order came from its clock."""

    form: Form
    clock: Clock
    storage: Storage
    is_used: bool = False
    questions: list[Question] = field(default_factory=list)
    _moves_episodes: bool = False

    def of_rows(self, written: Batches) -> Batches:
        """For a log without ids, which is one stream of rows."""
        if order.rises(written, ["time"]):
            self.is_used = self.clock.is_time
            return written
        # The file's order is not that of time, so it may be that of the outcomes: it breaks no tie.
        timed = self.storage.sort(mapped(times.with_lots, written), ["time", "lot"])
        before, after = self._marked(written), self._marked(timed)
        stream = times.course(mapped(times.as_one_episode, written))
        course, gain = times.course(before), self._gain(before, after)
        leads_on = course.links > 0 and self._leads_on(written, timed)
        if gain < 0 and not course.back:
            self.is_used = self._moves_episodes = self.clock.is_time
            return written
        if gain < 0 or order.copies(head(written), self.form) > 1:
            if self.clock.is_declared or (
                self.clock.is_calendar
                and gain < 0
                and self._breaks(before) + self._late_starts(before) >= _enough(course.rows)
            ):
                self._ask_about_overlap(stream.first_back)
            return written
        if not self.clock.is_time and not gain:
            if not leads_on:
                self._ask_if_it_is_one(stream.first_back)
            return written
        self.is_used = True
        if not gain:
            self._ask_about_summer_time(stream, leads_on)
            if leads_on and not course.back and times.separates_neighbours(after, course.rows):
                self._ask_about_overlap(stream.first_back)
        if leads_on:
            self._ask_about_ties(after)
        self._ask_if_coarse(timed, "rows")
        return timed

    def of_marked(self, marked: Batches) -> Batches:
        """The result of `of_rows`, once it is known which rows open an episode."""
        if not self._moves_episodes:
            return marked
        stamped = mapped(partial(times.with_lots, by="opening_row"), times.stamped(marked))
        if order.rises(stamped, ["since"]):
            return marked
        self._ask_if_coarse(self._starts(stamped), "episodes")
        self._ask_about_summer_time(
            times.course(mapped(times.as_one_episode, marked)), leads_on=False
        )
        return self.storage.sort(stamped, ["since", "lot", "place"])

    def of_episodes(self, by_id: Batches, written: Batches) -> tuple[Batches, Batches | None]:
        """The rows of `order.by_ids` in the order of time, and their `order.rival` if any."""
        ordered = self._within_episodes(by_id)
        if ordered is None:
            return by_id, order.rival(by_id, written)
        stamped = times.stamped(ordered)
        if not self.clock.is_calendar and times.start_together(stamped):
            return ordered, order.rival(ordered, written)
        starts = self._starts(stamped)
        follows_rows = order.rises(starts, ["row"])
        is_coarse = times.crowd(starts) is not None
        if order.rises(stamped, ["since"]):
            return ordered, order.rival(ordered, written) if is_coarse else None
        if not follows_rows:
            self._ask_if_coarse(starts, "episodes")
            as_written = mapped(times.as_one_episode, self.storage.sort(starts, []))
            self._ask_about_summer_time(times.course(as_written), leads_on=False)
        ties = ["opening_row"] if is_coarse and follows_rows else _IDS
        return self.storage.sort(stamped, ["since", *ties, "place"]), None

    def _within_episodes(self, by_id: Batches) -> Batches | None:
        """None if the column is not taken for the time."""
        course = times.course(by_id)
        if "step" in self.form and 20 * course.back > course.links:
            if self.clock.is_declared:
                cause = "goes back at the next step, as it does at many"
                self._ask(course.first_back, f"{cause}. {_IGNORE}")
            return None
        if "step" in self.form or not course.back:
            keeps_rising = not course.back and course.forward >= _enough(course.rows)
            self.is_used = self.clock.is_time or keeps_rising
            return by_id if self.is_used else None
        timed = order.opening(self.storage.sort(by_id, [*_IDS, "time"]))
        gain = self._gain(by_id, timed)
        if not self.clock.is_declared and gain < (0 if self.clock.is_calendar else 1):
            return None
        self.is_used = True
        if gain < 1:
            self._ask_about_summer_time(course, leads_on=True)
        self._ask_about_ties(timed)
        return timed

    def _starts(self, episodes: Batches) -> Batches:
        return self.storage.sort(mapped(lambda rows: rows.take(rows["opens"]), episodes), ["time"])

    def _marked(self, batches: Batches) -> Batches:
        first_step = order.first_step(batches, self.form)
        return order.by_marks(batches, self.form, 1, first_step, self.storage)

    def _gain(self, written: Batches, timed: Batches) -> int:
        """1 if the rows link up only in the order of time, -1 if far better as written, else 0."""
        if "next_state" not in self.form and "step" not in self.form:
            return 0
        before, after = self._breaks(written), self._breaks(timed)
        before += max(self._late_starts(written) - self._late_starts(timed), 0)
        if 2 * before < after:
            return -1
        return int(not after and before >= _enough(sum(map(len, written))))

    def _breaks(self, episodes: Batches) -> int:
        return sum(found.rows for found in links.breaks(episodes, self.form))

    def _late_starts(self, episodes: Batches) -> int:
        """A file that is sorted by its flags shows no other trace of the episodes that it tore."""
        if "step" not in self.form:
            return 0
        first = order.first_step(episodes, self.form)
        return sum(int((rows["step"][rows["opens"]] != first).sum()) for rows in episodes)

    def _leads_on(self, written: Batches, timed: Batches) -> bool:
        """Whether rows are steps of trajectories, and not drawn singly."""
        if self.form.endings == "terminated" and not self.form.has_flags:
            return "step" in self.form
        if "next_state" not in self.form:
            return True
        return any(links.mostly_linked(head(each), self.form) for each in (written, timed))

    def _ask_about_ties(self, timed: Batches) -> None:
        def is_open(rows: Rows, following: Rows) -> Bools:
            names = ("state", "action", "reward", "next_state", "terminated", "truncated")
            differ = np.logical_or.reduce([rows[name] != following[name] for name in names])
            # Without ids, a row that seems to open an episode may belong before the ending.
            are_linked = ~following["opens"] | ("episode" not in self.form)
            return np.asarray((rows["time"] == following["time"]) & are_linked & differ)

        for rows, following in with_following(timed):
            if (found := is_open(rows, following)).any():
                (other,) = self.form.places([int(following["row"][found.argmax()])])
                cause = (
                    f"is the same as at {other}, and the rows are not in the order of time, so "
                    f"nothing says which came first. Give finer times, or {column_option('step')}"
                )
                # Even if only the first reward counts, it matters which row is the first.
                has_starts = "episode" in self.form or self.form.has_flags
                self._ask(rows["row"][found.argmax()], cause, None if has_starts else "myopic")
                return

    def _ask_if_coarse(self, timed: Batches, what: str) -> None:
        if crowd := times.crowd(timed):
            cause = (
                f"is the same for {crowd[1]:,} {what}, and nothing else gives their order. Give "
                "finer times, or put the rows in the order in which they happened"
            )
            self._ask(crowd[0], f"{cause}. {_IGNORE}", "independent")

    def _ask_about_summer_time(self, course: times.Course, leads_on: bool) -> None:
        """Rows that are drawn singly may well be written some seconds out of turn."""
        least = 0 if leads_on else _HOUR / 2
        is_rare = 4 * course.back <= course.links
        if self.clock.is_local and is_rare and least < course.furthest_back <= _HOUR:
            cause = (
                "goes back by up to an hour after this row, as when summer time ends. Give the "
                "times in UTC or with their offsets, or sort the rows by them if they are right"
            )
            self._ask(course.first_back, f"{cause}. {_IGNORE}", "independent")

    def _ask_about_overlap(self, row: int) -> None:
        cause = (
            "goes back after this row, but to sort by it would tear apart rows that follow one "
            "another as written. If episodes overlap in time, name them with "
            f"{column_option('episode')}"
        )
        self._ask(row, f"{cause}. {_IGNORE}")

    def _ask_if_it_is_one(self, row: int) -> None:
        cause = (
            "goes back after this row. If it says when rows happened, map it with "
            f"{column_option('time', self.clock.name)}. If it is a duration, pass "
            f"{column_option('time', None)}"
        )
        self._ask(row, cause, "independent")

    def _ask(
        self, row: int, cause: str, unless: Literal["myopic", "independent"] | None = None
    ) -> None:
        message = f"{self.form.at(row)}: {self.clock.name!r} {cause}"
        self.questions.append(Question("time", message, unless))


def _enough(rows: int) -> int:
    return min(_LEAST_EVIDENCE, 1 + rows // 10)
