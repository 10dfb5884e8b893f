"""The one test behind every check: can a suspect predict a score, once the group is known?

Under the null, a row's score v in [0, 1] has a mean m that depends only on its group, whatever
came before. A gambler who sees the suspect stakes w on the row, and guesses g for the score. Then

    (1 + w (v - g)) exp(w (g - m))

has a conditional mean of at most 1, so the product over all rows exceeds 1 / alpha with probability
at most alpha. This holds however the collector chose its actions, and on one long trajectory. The
unknown means enter only through each group's sum of stakes, its *debt*. The gambler repays debts
as the log goes on, and is charged for the rest at the least favourable mean that is plausible.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp

from drqi.confidence.radii import kl_interval
from drqi.core.arrays import Floats, Ints
from drqi.core.rows import Rows
from drqi.fast import betting

_MOST_SLOTS = 2**16
_SHOWN = ("row", "state", "action", "step")  # Of an example. A table may have thousands more.
_PLAUSIBLE = 1e-4  # The chance that any group's mean lies outside what it is charged at.
_SCHEDULED_STAKES = 0.9 / 2.0 ** np.arange(11)


class Round(NamedTuple):
    """A batch with its scores, (n, K), and what earlier rows say of each; see `betting.predict`."""

    rows: Rows
    done: int
    groups: Ints
    scores: Floats
    means: Floats
    variances: Floats
    seen: Floats
    coming: Floats
    signs: Ints


@dataclass(frozen=True, eq=False)
class Suspect:
    """`levels` is called on each round in turn, and may only use what is known before a score.

    what: the suspect in words. by_group: its effect may differ from group to group.
    eager: its levels are 0 and 1, and 1 is so rare that it is bet on from the first time.
    n_levels: about how many there are at most.
    early: without `levels`, the share of the rows that is compared with the rest.
    """

    check: str
    what: str
    levels: Callable[[Round], Ints] | None
    by_group: bool = False
    eager: bool = False
    n_levels: int = 2000
    early: float = 0.0


class Evidence(NamedTuple):
    """The log wealth won on one score, and a row that shows the effect, if one stands out."""

    suspect: Suspect
    score: str
    ln_wealth: float
    example: Rows | None = None


class Scores(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    def __call__(self, rows: Rows) -> Floats: ...


class Null(Protocol):
    """What is claimed of the scores' means. If `repays`, it is one unknown mean for each group."""

    size: int
    n_groups: int
    repays: bool
    scores: Scores

    def rounds(self) -> Iterable[Round]: ...

    def charge(self, stakes: Floats) -> Floats:
        """For each score, the most that the stakes times the true means can add up to."""


class Groups:
    """The null of a table: each group has its own mean. `group_of` gives -1 for a row to skip.

    Where small groups are skipped, nothing is staked on the first `warm_up` rows of the others.
    """

    repays = True

    def __init__(
        self,
        batches: Iterable[Rows],
        size: int,
        scores: Scores,
        group_of: Callable[[Rows], Ints],
        n_groups: int,
        warm_up: int = 0,
    ) -> None:
        self._batches, self._group_of = batches, group_of
        self.size, self.scores, self.n_groups, self.warm_up = size, scores, n_groups, warm_up

    def rounds(self) -> Iterable[Round]:
        self.visits = np.zeros(self.n_groups + 1)
        self._sums, squares = np.zeros((2, self.n_groups + 1, len(self.scores.names)))
        done = 0
        for rows in self._batches:
            groups, scores = self._group_of(rows), self.scores(rows)
            means, variances = np.empty((2, *scores.shape))
            seen, coming = np.empty((2, len(rows)))
            signs = np.empty(len(rows), dtype=np.int64)
            outputs = (means, variances, seen, coming, signs)
            betting.predict(
                groups, scores, done, self.size, self.visits, self._sums, squares, *outputs
            )
            yield Round(rows, done, groups, scores, *outputs)
            done += len(rows)

    def charge(self, stakes: Floats) -> Floats:
        return np.asarray(self.charges(stakes).sum(axis=0))

    def charges(self, debts: Floats) -> Floats:
        n = np.maximum(self.visits[:-1, None], 1)
        events = 4 * self._sums.size * np.sqrt(n + 1)  # Lemma 1, on both sides.
        low, high = kl_interval(self._sums[:-1] / n, np.log(events / _PLAUSIBLE) / n)
        return np.asarray(debts * np.where(debts > 0, high, low))


def contest(null: Null, suspects: Sequence[Suspect]) -> list[Evidence]:
    """One pass over the rows, with a gambler for each suspect."""
    if not null.scores.names or not null.size:
        return []
    gamblers: list[Learner | _Scheduled] = [
        Learner(null, suspect) if suspect.levels else _Scheduled(null, suspect)
        for suspect in suspects
    ]
    for played in null.rounds():
        for gambler in gamblers:
            gambler.play(played)
    return [finding for gambler in gamblers for finding in gambler.findings()]


def alarm(findings: Sequence[Evidence], level: float) -> Evidence | None:
    """The strongest finding, if the findings together refute the null at this level."""
    if not findings:
        return None
    ln_wealth = logsumexp([finding.ln_wealth for finding in findings]) - np.log(len(findings))
    return max(findings, key=lambda f: f.ln_wealth) if ln_wealth > -np.log(level) else None


class Learner:
    """Learns from earlier rows what each level of its suspect does to the scores."""

    def __init__(self, null: Null, suspect: Suspect) -> None:
        self._null, self._suspect = null, suspect
        width = len(null.scores.names)
        # Levels that share a slot only blur each other.
        cells = max(suspect.n_levels, null.n_groups * (16 if suspect.by_group else 1))
        slots = min(_MOST_SLOTS, 2 << min(cells, null.size).bit_length())
        self._table = np.zeros((slots, width, 3))
        self._debts, self._gains = np.zeros((null.n_groups, width)), np.zeros(width)
        self._stakes = np.zeros((0 if null.repays else null.size, width))
        self._clearest = np.zeros((width, 2))
        self._examples: dict[int, Rows] = {}

    def play(self, played: Round) -> None:
        suspect = self._suspect
        assert suspect.levels is not None
        self._clearest[:, 1] = -1
        betting.bet(
            played.groups,
            suspect.levels(played).astype(np.int64),
            suspect.by_group,
            suspect.eager,
            self._null.repays,
            played.scores,
            played.means,
            played.variances,
            played.seen,
            played.coming,
            self._table,
            self._debts,
            self._gains,
            self._stakes[played.done :],
            self._clearest,
        )
        for k in np.flatnonzero(self._clearest[:, 1] >= 0).tolist():
            shown = Rows({name: played.rows[name] for name in _SHOWN})
            self._examples[k] = shown.take(self._clearest[k, 1:].astype(np.int64))

    def findings(self) -> list[Evidence]:
        null = self._null
        won = self._gains - null.charge(self._debts if null.repays else self._stakes)
        return [
            Evidence(self._suspect, name, float(won[k]), self._examples.get(k))
            for k, name in enumerate(null.scores.names)
        ]


class _Scheduled:
    """Bets that later rows differ from earlier ones, which cannot be learned in time.

    The size and the sign of the stake are chosen afterwards, by a mixture, using
    log(1 + s x) >= s x - (-log(1 - s) - s) x^2 for x >= -1.
    """

    def __init__(self, null: Null, suspect: Suspect) -> None:
        assert isinstance(null, Groups)
        self._null, self._suspect = null, suspect
        self._debts = np.zeros(null.n_groups)
        self._totals, self._squares = np.zeros((2, null.n_groups, len(null.scores.names)))

    def play(self, played: Round) -> None:
        betting.bet_on_schedule(
            played.groups,
            played.scores,
            played.means,
            played.seen,
            played.coming,
            played.done,
            self._null.size,
            self._null.warm_up,
            self._suspect.early,
            self._debts,
            self._totals,
            self._squares,
        )

    def findings(self) -> list[Evidence]:
        debts, stakes = self._debts[:, None], _SCHEDULED_STAKES[:, None, None]
        cost = (-np.log1p(-stakes) - stakes) * self._squares
        won = np.concatenate(
            [stakes * (s * self._totals - self._null.charges(s * debts)) - cost for s in (1, -1)]
        )
        # All groups move the same way; or some move, each in its own way: one, a few, or half.
        together = logsumexp(won.sum(axis=1), axis=0) - np.log(len(won))
        each = logsumexp(won, axis=0) - np.log(len(won))
        shares = np.minimum(0.5, float(len(each)) ** np.array([-1, -0.5, 0]))
        apart = [np.logaddexp(np.log1p(-p), np.log(p) + each).sum(axis=0) for p in shares]
        ln_wealth = logsumexp([together, *apart], axis=0) - np.log(1 + len(apart))
        names = self._null.scores.names
        return [Evidence(self._suspect, n, float(e)) for n, e in zip(names, ln_wealth, strict=True)]
