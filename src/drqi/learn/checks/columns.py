"""An unused column objects if it moves the outcome, and also goes with the action or persists.

One that moves only the outcome and is drawn afresh at each step is part of the noise.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.rows import Delay, Rows
from drqi.learn.checks import scores, suspects
from drqi.learn.checks.contest import Null, Round, Suspect
from drqi.learn.checks.scores import Scoring

_BINS = 8
_SHRINKAGE = 5
_PROPENSITY = re.compile(
    r"propens|p_?score|log_?p(rob|i)?\b|(act|behav|logg)\w*prob|^probs?$", re.I
)
_SURPRISE = 20  # In nats.


class Column:
    """A column, one piece of its cells, or a few columns taken as one.

    `sample` holds rows from all over the log, in order. They set the bins.
    """

    def __init__(self, name: str, keys: Sequence[str], sample: Rows) -> None:
        self.name, self.check, self.keys = name, f"column:{name}", keys
        values = self._read(sample)
        self._values = np.unique(values)
        self._edges = self._values
        if len(self._values) > _BINS:
            ranked = np.sort(values)
            self._edges = np.unique(ranked[np.arange(_BINS) * len(ranked) // _BINS])
        steps = np.diff(values)
        self.numbers_the_rows = len(values) > 2 and bool((steps > 0).all() or (steps < 0).all())
        self.is_worth_testing = len(self._values) > 1 and not self.numbers_the_rows
        self.has_few_values = len(self._values) <= _BINS
        self.is_propensity = bool(_PROPENSITY.search(name))
        self._recurs = _BINS < len(self._values) < len(values)
        self.repeated_row = _repeated_row(sample, values) if self._recurs else None

    def suspects(self) -> list[Suspect]:
        def bins(played: Round) -> Ints:
            return self._bins(played.rows)

        def exactly(played: Round) -> Ints:
            return self._levels(played.rows)

        found = [Suspect(self.check, "", bins), Suspect(self.check, "", bins, by_group=True)]
        if len(self._values) > _BINS:
            found.append(Suspect(self.check, "", exactly, n_levels=len(self._values)))
        return found + self.echoes("")

    def echoes(self, what: str) -> list[Suspect]:
        """For values that recur too seldom to be learned one by one, such as the ids of users."""
        if not self._recurs:
            return []
        recall = suspects.recalling(4 * len(self._values))

        def echo(played: Round) -> Ints:
            bits = self._read(played.rows).view(np.int64)
            return recall(played, bits ^ (bits >> 32))

        return [Suspect(self.check, what, echo)]

    def scoring(self, outcomes: Null) -> Scoring:
        """The column itself as scores: by rank, and by what each value does to the outcome."""
        ranks = np.linspace(0, 1, len(self._edges) + 1)
        found = [
            self._score(table, self._bins)
            for table in (ranks, np.random.default_rng(0).permutation(ranks))
        ]
        if len(self._values) > _BINS:
            found.append(self._score(self._effects(outcomes.rounds()), self._levels))
        return Scoring(found)

    def causes(self, is_ordered: bool) -> Iterator[list[Suspect]]:
        """What the column would depend on if it were not drawn afresh: its past, or the action."""
        if is_ordered:
            previous, again, persists = Delay(-1), Delay(-1), "persists from row to row"
            yield [
                Suspect(self.check, persists, lambda played: previous(self._bins(played.rows))),
                Suspect(self.check, persists, lambda played: again(self._bins(played.rows)), True),
            ]
        yield [
            Suspect(self.check, "goes with the action", lambda played: played.rows["action"], by)
            for by in (False, True)
        ]

    def _read(self, rows: Rows) -> Floats:
        # Weights without a common measure keep the combinations apart.
        return np.asarray(sum(rows[key] * np.pi**at for at, key in enumerate(self.keys)))

    def _bins(self, rows: Rows) -> Ints:
        return np.searchsorted(self._edges, self._read(rows), side="right")

    def _levels(self, rows: Rows) -> Ints:
        return np.minimum(np.searchsorted(self._values, self._read(rows)), len(self._values) - 1)

    def _effects(self, rounds: Iterable[Round]) -> Floats:
        """Each value's mean residual, in the score that it moves most, scaled to [0, 1]."""
        counts, totals = np.zeros(len(self._values)), np.zeros(1)
        for played in rounds:
            levels, size = self._levels(played.rows), len(self._values)
            residuals = (played.scores - played.means) * (played.seen > 0)[:, None]
            counts += np.bincount(levels, minlength=size)
            totals = totals + np.array([np.bincount(levels, each, size) for each in residuals.T])
        effects = totals / (counts + _SHRINKAGE)
        strongest = effects[np.argmax(effects**2 @ counts)]
        return np.asarray((strongest - strongest.min()) / (np.ptp(strongest) or 1))

    def _score(self, table: Floats, index: Callable[[Rows], Ints]) -> scores.Score:
        return self.name, lambda rows: table[index(rows)]


def _repeated_row(rows: Rows, ids: Floats) -> int | None:
    """A row that occurs twice, if each value that recurs is on equal rows, as after a join."""
    cells = np.column_stack([rows[name] for name in ("state", "action", "reward", "next_state")])
    order = np.argsort(ids, kind="stable")
    recurs = ids[order[1:]] == ids[order[:-1]]
    earlier, later = order[:-1][recurs], order[1:][recurs]
    if not 0 < len(later) < 0.95 * len(ids) or (cells[earlier] != cells[later]).any():
        return None
    counts = np.unique(cells, axis=0, return_counts=True)[1]
    chance = np.sum((counts / len(ids)) ** 2)
    # A column that is computed from the row has no more values than there are distinct rows.
    is_id = len(ids) - len(later) > len(counts)
    return (
        int(rows["row"][later[0]]) if is_id and -len(later) * np.log(chance) > _SURPRISE else None
    )
