"""A model as a table with one row for each outcome."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from drqi.core import limits
from drqi.core.arrays import SUM_TOLERANCE, Bools, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.labels import Labels
from drqi.io.tables import cells
from drqi.io.tables.blocks import Block
from drqi.io.tables.headers import ColumnNames, is_named
from drqi.io.tables.table import Table
from drqi.io.tables.vocabulary import Vocabulary

_REQUIRED = ("state", "action", "next_state")
_SHARES = ("probability", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """A model's outcomes by index, in any order. It has probabilities, bounds on them, or both."""

    state_space: Labels
    action_space: Labels
    states: Ints
    actions: Ints
    next_states: Ints
    rewards: Floats
    probabilities: Floats | None
    bounds: tuple[Floats, Floats] | None
    terminated: Bools | None = None


def read(source: Any, columns: ColumnNames, encoding: str | None) -> tuple[str, Outcomes]:
    """The table's name for messages, and its outcomes."""
    table = _opened(source, columns, encoding)
    states, actions, models = Vocabulary("state"), Vocabulary("action"), Vocabulary("model")
    parts, unused = [], _Unused(table, columns)
    for block in table.blocks():
        if "idoutcome" in table and models.number(block.labels("idoutcome")).any():
            raise InputError(
                f"{table.name} holds several models, told apart by idoutcome: keep one"
            )
        part: dict[str, Any] = _shares(table, block)
        part["ended"], part["row"] = block.flags("terminated"), block.rows
        part["state"] = states.number(block.labels("state"))
        targets = states.number(block.labels("next_state", may_lack=part["ended"]))
        part["action"] = actions.number(block.labels("action"))
        if len(states) * len(actions) > limits.MAX_PAIRS:
            raise InputError(f"{table.name} has more than {limits.MAX_PAIRS:,} state-action pairs")
        part["next_state"] = np.where(targets < 0, part["state"], targets)
        is_paid = "reward" in table
        part["reward"] = block.numbers("reward") if is_paid else np.zeros(len(block.rows))
        parts.append(part)
        unused.see(block, part.get("probability"))
    found: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    unused.ask()
    if "terminated" in table:
        _check_endings(table, found, states)
    (state_space, state), (action_space, action) = states.space(), actions.space()
    states.warn(table.name)
    actions.warn(table.name)
    return table.name, Outcomes(
        state_space,
        action_space,
        state[found["state"]],
        action[found["action"]],
        state[found["next_state"]],
        found["reward"],
        found.get("probability"),
        (found["lower"], found["upper"]) if "lower" in found else None,
        found["ended"],
    )


def _opened(source: Any, columns: ColumnNames, encoding: str | None) -> Table:
    paid, unpaid = (("reward",), ()) if columns.get("reward") != [] else ((), ("reward",))

    def needing(*shares: str) -> Table:
        optional = (*(name for name in _SHARES if name not in shares), "terminated", "idoutcome")
        required = (*_REQUIRED, *paid, *shares)
        return Table(source, required, (*optional, *unpaid), columns=columns, encoding=encoding)

    table = needing()
    needed = _SHARES[1:] if "lower" in table or "upper" in table else _SHARES[:1]
    return table if all(name in table for name in needed) else needing(*needed)


def _shares(table: Table, block: Block) -> dict[str, Floats]:
    found = {name: block.probabilities(name) for name in _SHARES if name in table}
    if "lower" in found:
        block.require(found["lower"] <= found["upper"], "lower", "is above the upper bound")
        block.require(found["upper"] <= 1 + SUM_TOLERANCE, "upper", "is above 1")
    if len(found) == len(_SHARES):
        between = np.clip(found["probability"], found["lower"], found["upper"])
        is_inside = np.abs(between - found["probability"]) <= SUM_TOLERANCE
        block.require(is_inside, "probability", "is not between lower and upper")
    return found


def _check_endings(table: Table, found: dict[str, Any], states: Vocabulary) -> None:
    """A table that flags its endings has no others, so a state without rows is likely misspelt."""
    has_rows = np.bincount(found["state"], minlength=len(states)) > 0
    occurs = found["upper" if "upper" in found else "probability"] > 0
    stray = occurs & ~found["ended"] & ~has_rows[found["next_state"]]
    if stray.any():
        at = stray.argmax()
        raise table.fault(
            found["row"][at],
            f"the move to {states.labels[found['next_state'][at]]!r} is not flagged as terminated, "
            "but that state has no rows. Correct its name, give it rows, or flag the move",
        )


class _Unused:
    """The columns that play no part, but so far look like endings or like bounds."""

    def __init__(self, table: Table, columns: ColumnNames) -> None:
        self._table = table
        unsettled = {
            p: p not in table and p not in columns for p in ("terminated", "lower", "upper")
        }
        unused = [at for at in table.unused if not is_named(table.reader.header[at], "reward")]
        self._like = {part: set(unused if is_open else ()) for part, is_open in unsettled.items()}
        self._varies: set[tuple[str, int]] = set()
        for at in set().union(*self._like.values()):
            table.include(at)

    def see(self, block: Block, shares: Floats | None) -> None:
        for part, suspects in self._like.items():
            read = cells.read_flag if part == "terminated" else cells.read_quantity
            for at in list(suspects):
                column = block.distinct(at)
                values = np.array([read(str(cell)) for cell in column.labels])[column.codes]
                if part == "terminated":
                    is_blank = np.array([cell in (None, "") for cell in column.labels])
                    fits, varies = np.isin(values, (0, 1)) | is_blank[column.codes], values == 1
                else:
                    low, high = (0, shares) if part == "lower" else (shares, 1)
                    fits, varies = (low <= values) & (values <= high), values != shares
                if not fits.all():
                    suspects.remove(at)
                elif varies.any():
                    self._varies.add((part, at))

    def ask(self) -> None:
        name, header = self._table.name, self._table.reader.header
        flags, lows, highs = (
            [header[at] for at in sorted(suspects) if (part, at) in self._varies]
            for part, suspects in self._like.items()
        )
        if lows and highs:
            raise InputError(
                f"{name} has the unused columns {lows[0]!r} and {highs[0]!r}, which enclose every "
                f"probability. If they are its bounds, pass --column lower={lows[0]} --column "
                f"upper={highs[0]}; if not, --column lower= (in Python, columns={{'lower': []}})"
            )
        if flags:
            raise InputError(
                f"{name} has the unused column {flags[0]!r} of flags. If it marks the moves that "
                f"end an episode, pass --column terminated={flags[0]}; if not, --column "
                "terminated= (in Python, columns={'terminated': []})"
            )
