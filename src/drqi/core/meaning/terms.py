"""What the settling of a log starts from, and what it arrives at."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.core.rows import Batches

ENDINGS = ("terminated", "truncated")


@dataclass(frozen=True)
class Question:
    """Why a log cannot be used as it stands, with the option that settles it.

    It does not arise in a task for which `unless` holds: "myopic" if only the first reward counts,
    "independent" if the rows are declared to be drawn singly.
    """

    kind: str
    message: str
    unless: Literal["myopic", "independent"] | None = None


@dataclass(frozen=True)
class Clock:
    """A column that may say when each row happened.

    is_declared: the user mapped it.
    is_calendar: it holds dates or Unix times, so it is no duration.
    is_local: it holds dates without a zone, in seconds.
    """

    name: str
    is_declared: bool
    is_calendar: bool
    is_local: bool

    @property
    def is_time(self) -> bool:
        return self.is_declared or self.is_calendar


@dataclass(frozen=True)
class Form:
    """What is known of some rows before they are read.

    The rows have the columns row, state, action, reward, next_state (-1 where there is none),
    terminated and truncated. `parts` says which of the last three the source has, and which of
    these the rows have as well:

    count, step: as the source gives them.
    serial, episode: the two sort keys of an id.
    first, last: the source marks the row as that of an episode, without saying how it ended.
    final: the row holds only its episode's last observation, as in RLDS.
    unsure: the row met a time limit, and the flags do not say whether it also ended.

    copies: how many environments take turns in the rows, if the source says so.
    places: where a person finds some rows.
    clock: what is known of the rows' column `time`, if they have one.
    rows_go_forward: the user says that each episode's rows are written in their order.
    """

    name: str
    parts: frozenset[str]
    state_space: Labels
    places: Callable[[Sequence[int]], list[str]]
    endings: str | None = None
    autoreset: bool | None = None
    copies: int | None = None
    clock: Clock | None = None
    rows_go_forward: bool = False

    def __post_init__(self) -> None:
        if self.endings not in (None, *ENDINGS):
            raise InputError(f"endings must be terminated or truncated, not {self.endings!r}")
        if self.autoreset not in (None, True, False):
            raise InputError(f"autoreset must be True or False, not {self.autoreset!r}")

    def __contains__(self, part: str) -> bool:
        return part in self.parts

    @property
    def has_flags(self) -> bool:
        return "terminated" in self or "truncated" in self

    def at(self, row: int) -> str:
        return f"{self.name}, {self.places([int(row)])[0]}"


@dataclass(frozen=True, eq=False)
class Meaning:
    """A log's transitions in the order in which they are taken to have happened.

    Each row has a `step`, and says whether it `opens` an episode and whether it counts as a
    `start`. A row that is not terminated and has next state -1 led nobody knows where.

    order: "trajectories" if each row leads to the next one of its episode, "gaps" if most do,
        "unlinked" for rows that were drawn singly or shuffled, and "counts".
    has_episodes: there are several, and it is known where each begins.
    has_steps: `step` is the position in the episode, and not merely in a run of rows.
    may_end: the log has a way to say that an episode ended.
    as_written: the rows in the source's order, if that could be the true one in place of the ids'.
    """

    batches: Batches
    order: Literal["trajectories", "gaps", "unlinked", "counts"]
    has_episodes: bool
    has_steps: bool
    may_end: bool
    questions: tuple[Question, ...] = ()
    notes: tuple[str, ...] = ()
    as_written: Batches | None = None


def option(name: str, value: str) -> str:
    """An option of the reader, for Python and for the command line."""
    return f'{name}="{value}" (--{name} {value})'


def column_option(part: str, name: str | None = "NAME") -> str:
    """The mapping of a column; None ignores it."""
    if name is None:
        return f'columns={{"{part}": []}} (--column {part}=)'
    return f'columns={{"{part}": "{name}"}} (--column {part}={name})'
