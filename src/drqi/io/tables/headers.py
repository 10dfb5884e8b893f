"""Which of a table's columns plays which part."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

from drqi.core.errors import InputError
from drqi.core.meaning.terms import column_option

ColumnNames: TypeAlias = Mapping[str, str | Sequence[str]]

# The names that CRAAM, Gym and the libraries of offline RL use. Ours come first where both occur.
_OTHER_NAMES = {
    "state": ("states", "observation", "observations", "obs", "idstatefrom", "idstate"),
    "action": ("actions", "act", "idaction"),
    "reward": ("rewards", "rew"),
    "next_state": (
        *("next_states", "next_observation", "next_observations", "next_obs", "obs_next"),
        *("state_next", "new_state", "new_obs", "idstateto"),
    ),
    "terminated": ("terminal", "terminals", "terminations", "is_terminal", "done", "dones"),
    "truncated": ("timeout", "timeouts", "truncations"),
    "episode": ("episodes", "episode_id"),
    "step": ("steps",),
    "count": ("counts",),
    "value": ("weight",),
    "probability": ("probabilities", "prob"),
}
HEADER_LINES = 100  # The header is looked for among so many.
_ONE_COLUMN = (
    f". A text table needs a header within its first {HEADER_LINES} lines, with a comma, a "
    "semicolon, a tab, a bar or one space between the names. JSON and DRN need their suffixes"
)
_MAY_BE_SEVERAL = ("state", "next_state", "action", "episode", "time")


@lru_cache(2**14)
def simplified(name: str) -> str:
    """The name without letter case, spaces and punctuation: "Next State" is next_state."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


@dataclass(frozen=True)
class Layout:
    """The standard columns of one kind of table, and the names that a user chose for some."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    chosen: ColumnNames = field(default_factory=dict)
    may_be_mapped: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.chosen, Mapping):
            raise InputError(f"columns must be like {{'state': 'ward'}}, not {self.chosen!r}")
        for part in self.chosen:
            if part not in self.parts:
                raise InputError(f"there is no column {part!r} to map: {', '.join(self.parts)}")

    @property
    def parts(self) -> list[str]:
        return [*self.required, *self.optional]

    def score(self, header: Sequence[str]) -> int:
        """How many of the expected names the header has."""
        expected = [
            name
            for part in self.parts
            for name in (self._chosen(part, header) if part in self.chosen else _usual(part))
        ]
        return len(set(map(simplified, expected)) & set(map(simplified, header)))

    def fits(self, header: Sequence[str]) -> bool:
        """Whether the header has every required column."""
        return all(
            Layout([part], chosen={p: n for p, n in self.chosen.items() if p == part}).score(header)
            for part in self.required
        )

    def match(self, header: Sequence[str], source: str) -> dict[str, list[int]]:
        """The positions in the header of each part that it has."""
        found = {}
        for part in self.chosen:
            names = self._chosen(part, header)
            if len(names) > 1 and part not in _MAY_BE_SEVERAL:
                raise InputError(f"{part} must be one column, not {self.chosen[part]!r}")
            found[part] = [_named(name, header, source) for name in names]
        free = {
            at: name for at, name in enumerate(header) if all(at not in f for f in found.values())
        }
        for part in self.parts:
            if part not in found:
                matches = (_alike(name, free, source) for name in _usual(part))
                found[part] = next(filter(None, matches), [])
            if not found[part] and part in self.required:
                if part in self.chosen or _alike(part, dict(enumerate(header)), source):
                    raise InputError(
                        f"the mapping of columns leaves none for {part}, which is needed"
                    )
                advice = f". Map it with {column_option(part)}" if self.may_be_mapped else ""
                if len(header) == 1:
                    advice = _ONE_COLUMN
                raise InputError(f"{source} has no column {part!r}; {_listing(header)}{advice}")
        return {part: found[part] for part in self.parts if found[part]}

    def _chosen(self, part: str, header: Sequence[str]) -> list[str]:
        given = self.chosen[part]
        names = [str(name) for name in given] if isinstance(given, list | tuple) else [str(given)]
        if len(names) < 2 or set(map(simplified, names)) <= set(map(simplified, header)):
            return names
        # A command splits names at commas, and here the comma may be part of one.
        whole = simplified(",".join(names))
        return [name for name in header if "," in name and simplified(name) == whole][:1] or names


def check_title(above: Sequence[Sequence[str]], header: Sequence[str], name: str, at: str) -> None:
    """What stands above the header, which is `at` some place, must not be a row of the table."""
    for cells in above:
        if sum(map(bool, cells)) >= max(2, sum(map(bool, header))):
            raise InputError(
                f"{name}: {','.join(cells)[:80]!r} looks like a row, but stands above the header "
                f"on {at}. Move it or remove it"
            )
    if any(map(any, above)):
        title = "%s: the header is on %s, and what is above it is taken as a title"
        logging.getLogger("drqi").info(title, name, at)


def is_named(name: str, part: str) -> bool:
    return simplified(name) in map(simplified, _usual(part))


def _usual(part: str) -> tuple[str, ...]:
    return (part, *_OTHER_NAMES.get(part, ()))


def _named(name: str, header: Sequence[str], source: str) -> int:
    if header.count(name) == 1:
        return header.index(name)
    if found := _alike(name, dict(enumerate(header)), source):
        return found[0]
    raise InputError(f"{source} has no column {name!r}; {_listing(header)}")


def _alike(name: str, header: Mapping[int, str], source: str) -> list[int]:
    found = [at for at, other in header.items() if simplified(other) == simplified(name)]
    if len(found) > 1:
        twins = " and ".join(repr(header[at]) for at in found)
        raise InputError(f"{source} has the column {name!r} more than once: {twins}")
    return found


def _listing(header: Sequence[str]) -> str:
    names = ", ".join(repr(name[:40]) for name in header[:20])
    if len(header) > 20:
        names += ", ..."
    return f"its columns are {names}" if header else "it has no named columns"
