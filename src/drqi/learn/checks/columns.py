"""An unused column objects if it moves the outcome, and also goes with the action or persists.

One that moves only the outcome and is drawn afresh at each step is part of the noise.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from drqi.core.arrays import Floats, Ints
from drqi.core.rows import Delay, Rows
from drqi.learn.checks import scores
from drqi.learn.checks.contest import Null, Round, Suspect
from drqi.learn.checks.scores import Scoring

_BINS = 8
_SHRINKAGE = 5


class Column:
    """`sample` holds rows from all over the log, in order. They set the bins."""

    def __init__(self, name: str, key: str, sample: Rows) -> None:
        self.name, self.check, self._key = name, f"column:{name}", key
        values = sample[key]
        self._values = np.unique(values)
        self._edges = self._values
        if len(self._values) > _BINS:
            ranked = np.sort(values)
            self._edges = np.unique(ranked[np.arange(_BINS) * len(ranked) // _BINS])
        steps = np.diff(values)
        self.numbers_the_rows = len(values) > 2 and bool((steps > 0).all() or (steps < 0).all())
        self.is_constant = len(self._values) == 1

    def suspects(self) -> list[Suspect]:
        def bins(played: Round) -> Ints:
            return self._bins(played.rows)

        def exactly(played: Round) -> Ints:
            return self._levels(played.rows)

        found = [Suspect(self.check, "", bins), Suspect(self.check, "", bins, by_group=True)]
        if len(self._values) > _BINS:
            found.append(Suspect(self.check, "", exactly, n_levels=len(self._values)))
        return found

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

    def _bins(self, rows: Rows) -> Ints:
        return np.searchsorted(self._edges, rows[self._key], side="right")

    def _levels(self, rows: Rows) -> Ints:
        return np.minimum(np.searchsorted(self._values, rows[self._key]), len(self._values) - 1)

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
