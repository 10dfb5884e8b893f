"""The columns that mark where episodes end, and what they mean together.

Libraries disagree. Gymnasium's `terminated` and `truncated`, and D4RL's `terminals` and `timeouts`,
each mean one thing. Stable-Baselines3's `dones` and Tianshou's `done` include time limits. In
SCOPE-RL `terminal` is the time limit. In RLDS an `is_last` step holds only an observation.
"""

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from drqi.core.arrays import Bools
from drqi.core.meaning.terms import Question, column_option
from drqi.core.rows import Batches, Rows, head
from drqi.io.tables.headers import ColumnNames, simplified
from drqi.io.tables.table import Table

Rule: TypeAlias = Callable[[Rows], Bools]

_NAMES = {
    "ended": ("terminated", "terminal", "terminals", "termination", "terminations", "isterminal"),
    "cut": ("truncated", "truncation", "truncations", "timeout", "timeouts", "timelimittruncated"),
    "done": ("done", "dones", "isdone"),
    "last": ("islast", "episodeterminals"),
    "first": ("isfirst", "episodestart", "episodestarts"),
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names}
# Stable-Baselines3 sets these only on a row that did not also terminate.
_ONLY_CUT = ("timeouts", "timelimittruncated")


class Flags:
    """A table's columns of flags. `names` has the source's name for each key of the rows."""

    def __init__(self, table: Table, chosen: ColumnNames) -> None:
        self._table, self._is_chosen = table, "terminated" in chosen
        self._keys: dict[str, list[str]] = {role: [] for role in _NAMES}
        self.names: dict[str, str] = {}
        self.questions: list[Question] = []
        candidates = list(table.unused)
        for part, role in (("terminated", "ended"), ("truncated", "cut")):
            for at in table.parts.pop(part, ()):
                if part in chosen:
                    self._add(role, at)
                else:
                    candidates.append(at)
        for at in sorted(candidates):
            role = _ROLES.get(simplified(table.reader.header[at]), "")
            if role in ("ended", "done") and self._is_chosen:
                # The user has said what ends an episode, so this one can only close it.
                role = "last" if self._keys["ended"] else ""
            if role and not (role == "cut" and "truncated" in chosen):
                self._add(role, at)

    @property
    def final(self) -> str | None:
        """The key that marks rows which hold only an observation."""
        keys = [key for key in self._keys["last"] if self._is_named(key, "islast")]
        return keys[0] if keys and "next_state" not in self._table else None

    def by_part(self) -> dict[str, list[str]]:
        keys = self._keys
        parts = {
            "terminated": keys["ended"] + keys["done"],
            "truncated": keys["cut"],
            "episode": keys["first"] + keys["last"],
        }
        return {part: [self.names[key] for key in keys] for part, keys in parts.items() if keys}

    def rules(self, batches: Batches) -> dict[str, Rule]:
        """How to compute each flag that the table implies; see `Form` for their names."""
        for role in ("ended", "cut", "done", "first"):
            for twin in self._keys[role][1:]:
                self._require_equal(batches, self._keys[role][0], twin)
        ended, cut, done, first = (
            next(iter(self._keys[role]), None) for role in ("ended", "cut", "done", "first")
        )
        if ended and done and not cut and self._marks_time_limits(batches, ended, done):
            ended, cut = None, ended
        found = {
            name: _any([key]) for name, key in (("first", first), ("final", self.final)) if key
        }
        if ended:
            return found | self._beside_endings(batches, ended, cut, done)
        if self._keys["last"]:
            found["last"] = _any(self._keys["last"])
        if cut:
            found["truncated"] = _any([cut])
        if done and cut and not _first(batches, lambda rows: rows[cut] & ~rows[done]):
            found["terminated"] = lambda rows: rows[done] & ~rows[cut]
            if not self._is_named(cut, *_ONLY_CUT):
                found["unsure"] = _any([cut])
        elif done:
            found["terminated"] = _any([done])
        return found

    def about_done(self, rows: Rows, has_steps: bool) -> list[Question]:
        """Whether `done` also marks rows that were cut off. With steps, a check finds a limit."""
        if not self._keys["done"] or self._keys["ended"] or self._keys["cut"]:
            return []
        # Where the next state decides whether a row is done, the clock does not.
        going = rows["next_state"][~rows["terminated"] & (rows["next_state"] >= 0)]
        is_doubtful = rows["terminated"] & np.isin(rows["next_state"], going)
        is_final = rows["terminated"] & ~is_doubtful
        # A rare state may be entered only by a row that is done, by chance.
        has_final_states = np.bincount(rows["next_state"][is_final] + 1).max(initial=0) > 20
        if not is_doubtful.any() or (has_steps and not has_final_states):
            return []
        name, row = self.names[self._keys["done"][0]], int(rows["row"][is_doubtful.argmax()])
        message = (
            f"{self._table.name}, {self._table.reader.places([row])[0]}: {name!r} may mark a time "
            "limit or a lost subject here, since other rows go on from the same next state. If it "
            f"marks only real endings, confirm that with {column_option('terminated', name)}. "
            "Otherwise give terminated and truncated apart"
        )
        return [Question("flags", message, "myopic")]

    def _beside_endings(
        self, batches: Batches, ended: str, cut: str | None, done: str | None
    ) -> dict[str, Rule]:
        """One column marks real endings, so whatever else closes an episode cuts it off."""
        if done:
            explained = _any([ended, cut or done])
            self._require(
                batches,
                ended,
                done,
                lambda rows: (rows[ended] & ~rows[done]) | (rows[done] & ~explained(rows)),
            )
        found = {"terminated": _any([ended])}
        closes = _any([*filter(None, [done]), *self._keys["last"]])
        if cut or done or self._keys["last"]:
            cuts = _any([cut] if cut else [])
            found["truncated"] = lambda rows: cuts(rows) | (closes(rows) & ~rows[ended])
        return found

    def _marks_time_limits(self, batches: Batches, terminal: str, done: str) -> bool:
        """Whether `terminal` has SCOPE-RL's meaning. The time limit comes at a fixed step."""
        if not self._is_named(terminal, "terminal", "terminals"):
            return False
        rows = head(batches)
        stops, differ = rows[terminal] | rows[done], rows[terminal] != rows[done]
        if "pscore" in self._table.others or (differ.any() and _is_regular(rows[terminal], stops)):
            return True
        if not _is_regular(differ, stops):
            self._require_equal(batches, terminal, done)
        return False

    def _require_equal(self, batches: Batches, one: str, other: str) -> None:
        self._require(batches, one, other, lambda rows: np.asarray(rows[one] != rows[other]))

    def _require(self, batches: Batches, one: str, other: str, disagree: Rule) -> None:
        if not self.questions and (row := _first(batches, disagree)):
            message = (
                f"{self._table.name}, {self._table.reader.places(row)[0]}: the columns "
                f"{self.names[one]!r} and {self.names[other]!r} disagree. Say which marks a real "
                f"ending, with {column_option('terminated')}, and which a time limit, with "
                f"{column_option('truncated')}"
            )
            self.questions.append(Question("flags", message))

    def _add(self, role: str, at: int) -> None:
        key = self._table.include(at)
        self._keys[role].append(key)
        self.names[key] = self._table.reader.header[at]

    def _is_named(self, key: str, *names: str) -> bool:
        return simplified(self.names[key]) in names


def _any(keys: list[str]) -> Rule:
    def rule(rows: Rows) -> Bools:
        return reduce(np.logical_or, (rows[key] for key in keys), np.zeros(len(rows), np.bool_))

    return rule


def _is_regular(marked: Bools, stops: Bools) -> bool:
    """Whether the marked rows are evenly spaced, or each closes an episode of greatest length."""
    if marked.sum() < 3:
        return False
    closing = np.flatnonzero(stops)
    lengths = np.diff(closing, prepend=-1)
    spacing = np.diff(np.flatnonzero(marked), prepend=-1)
    return bool((lengths[marked[closing]] == lengths.max()).all() or np.ptp(spacing) == 0)


def _first(batches: Batches, test: Rule) -> list[int]:
    """The first row that passes the test, if any does."""
    for rows in batches:
        if (hits := test(rows)).any():
            return [int(rows["row"][hits.argmax()])]
    return []
