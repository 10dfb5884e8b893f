"""An upper bound on the value of the behaviour that made the log."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core import labels
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.counts import ENDED, Counts
from drqi.core.policy import one_hot
from drqi.learn import deferring
from drqi.learn.bounds import pairwise
from drqi.learn.bounds.policy_bound import independent
from drqi.learn.dataset import Dataset
from drqi.learn.deferring import Deferring

# Past this share of the whole range, cut tails make the returns a poor bound.
_LONG_TAILS = 0.05
_BY_RETURNS = (
    "The logged behaviour stayed the same from episode to episode. It is judged by the returns of "
    "its episodes, with the best possible future after each one that was cut off."
)


class _Episodes(NamedTuple):
    """Of those with a start: the first state, the return so far, and the discount of the rest."""

    starts: Ints
    returns: Floats
    tails: Floats

    def take(self, which: slice | Bools) -> "_Episodes":
        return _Episodes(self.starts[which], self.returns[which], self.tails[which])


class LoggedBehaviour:
    """It is judged by its returns, and as a Markov chain where those say too little.

    shares_rewards: it is judged by the same rewards as the policies.
    """

    def __init__(self, data: Dataset) -> None:
        data = data.plain if isinstance(data, Deferring) else data
        self._task, self._known, self.notes = data, data.rewards, []
        # With a mean in place of the reward, a target need not lie in the range of returns. And the
        # behaviour may take an action that is not allowed, whose reward need not be declared.
        if data.rewards is not None and (data.ranges.returns is not None or not data.allowed.all()):
            self._known = None
            data.check_rewards()
            self.notes.append("The logged behaviour alone is judged by the logged rewards.")
        self.shares_rewards = self._known is data.rewards
        self._chain = Deferring.of(data if self.shares_rewards else replace(data, rewards=None))
        self.has_returns = data.source.has_episodes and not data.independent

    def upper_bound(self, budget: Budget, is_markov: bool) -> float:
        if not self.has_returns:
            return self._as_a_chain(budget.share("as a chain"))
        bound, is_poor = self._by_returns(budget.share("by its returns", 0.5))
        if is_poor and is_markov:
            bound = min(bound, self._as_a_chain(budget.share("as a chain", 0.5)))
        return bound

    def _by_returns(self, budget: Budget) -> tuple[float, bool]:
        """The bound, and whether tails or a declared start leave much of it to the ceiling."""
        data, ceiling = self._task, self._task.ranges.ceiling()
        width = ceiling - data.ranges.floor()
        parts, tails = [], 0.0
        for episodes in self._episodes():
            groups = episodes.starts * (data.start is not None)
            best = np.minimum(episodes.returns + episodes.tails, ceiling)
            parts.append(_as_counts(data, groups, _rounded_up(best, ceiling)))
            tails += episodes.tails.sum()
        fields = ("states", "rewards", "counts")
        counted = _as_counts(
            data, *(np.concatenate([getattr(p, f) for p in parts]) for f in fields)
        )
        weights = one_hot(np.array(0), data.n_states) if data.start is None else data.start
        if data.start is not None:
            weights = weights * data.allowed.any(axis=1)  # Elsewhere an episode is worth 0.
        ln_inverse = budget.spend(np.log(max(int(np.count_nonzero(weights)), 1)))
        bounds = pairwise.mean_bounds(data, counted, ceiling, ln_inverse, upper=True)
        self.notes.append(_BY_RETURNS)
        has_tails = tails > _LONG_TAILS * width * counted.counts.sum()
        is_scattered = np.count_nonzero(weights) > 1 or weights @ counted.visits[:, 0] < 100
        return float(weights @ bounds), bool(has_tails or is_scattered)

    def _episodes(self) -> Iterator[_Episodes]:
        data, source = self._task, self._task.source
        states = labels.find(source.state_space, data.state_space)
        actions = labels.find(source.action_space, data.action_space)
        horizon = np.inf if data.horizon is None else data.horizon
        # The episode that is still open at the end of a batch.
        held = _Episodes(np.full(1, -1), np.zeros(1), np.zeros(1))
        for rows in source.batches():
            paid = np.clip(rows["reward"], *data.ranges.reward)
            if self._known is not None:
                paid = self._known[states[rows["state"]], actions[rows["action"]]]
            steps, opens = rows["step"], np.flatnonzero(rows["opens"])
            terms = np.append(held.returns, data.gamma**steps * paid * (steps < horizon))
            closes = np.append(opens, len(rows)) - 1
            tails = self._tails(steps[closes] + 1) * ~rows["terminated"][closes]
            found = _Episodes(
                np.append(held.starts, np.where(rows["start"], states[rows["state"]], -1)[opens]),
                np.add.reduceat(terms, np.append(0, opens + 1)),
                np.where(closes < 0, held.tails, tails),
            )
            held = found.take(slice(-1, None))
            yield found.take(np.append(found.starts[:-1] >= 0, False))
        yield held.take(held.starts >= 0)

    def _tails(self, lengths: Ints) -> Floats:
        """The most that the rest of an episode can add, after so many steps."""
        ranges = self._task.ranges
        if ranges.horizon is None:
            return np.asarray(ranges.gamma**lengths * max(ranges.ceiling(), 0))
        distinct, places = np.unique(np.minimum(lengths, ranges.horizon), return_inverse=True)
        best = [ranges.gamma**step * max(ranges.ceiling(step), 0) for step in distinct.tolist()]
        return np.array(best)[places]

    def _as_a_chain(self, budget: Budget) -> float:
        data = self._chain
        counted = data.counted.select(data.counted.actions == data.n_actions - 1)
        chain = independent(data, data.as_logged_policy, counted)
        self.notes += [deferring.ASSUMPTION, *(chain.parts.assumptions if chain.parts else ())]
        return chain.bounds(data, budget, upper=True).start


def _as_counts(data: Dataset, starts: Ints, returns: Floats, counts: Ints | None = None) -> Counts:
    """Each episode as one row of a single action."""
    ones = np.ones(len(starts), dtype=np.int64)
    counts = ones if counts is None else counts
    return Counts(
        data.state_space, range(1), starts, 0 * ones, ENDED * ones, returns, counts
    ).merged()


def _rounded_up(returns: Floats, ceiling: float) -> Floats:
    """To 16 binary digits, so that a long log has few distinct ones."""
    fraction, exponent = np.frexp(returns)
    return np.asarray(np.minimum(np.ldexp(np.ceil(np.ldexp(fraction, 16)), exponent - 16), ceiling))
