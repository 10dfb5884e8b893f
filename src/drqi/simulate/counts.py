"""Logs drawn as tables of counts, at a cost that does not grow with the number of transitions.

A table can be dealt out into its single rows afterwards. They have the law that they would have had
if drawn one by one, so a method that needs rows sees the same data as one that does not.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from drqi.core import arrays, labels, limits
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.linear import LinearMDP
from drqi.core.mdp import MDP
from drqi.simulate.draws import Lottery, Shares, multinomial
from drqi.simulate.sound import SoundLog


@dataclass(frozen=True, eq=False)
class Table:
    """Each distinct outcome by index, and how often it was drawn.

    terminated: None if no episode of the model can end.
    are_episodes: the outcomes at each step go on from those of the step before.
    """

    model: MDP | LinearMDP
    pairs: Ints
    rewards: Floats
    next_states: Ints
    counts: Ints
    terminated: Bools | None = None
    steps: Ints | None = None
    are_episodes: bool = False

    def log(self) -> SoundLog:
        return self._log(np.arange(len(self.counts)), counts=self.counts)

    def rows(self, rng: np.random.Generator) -> SoundLog:
        """One row for each transition: whole episodes, or else in a random order."""
        limits.check_sample(int(self.counts.sum()))
        entries = rng.permutation(np.repeat(np.arange(len(self.counts)), self.counts))
        if not self.are_episodes or self.steps is None:
            return self._log(entries)
        entries, episodes = self._linked(entries, self.steps, rng)
        is_last = np.append(np.diff(episodes) > 0, True)
        ended = False if self.terminated is None else self.terminated[entries]
        return self._log(entries, episodes=episodes, truncated=is_last & ~np.asarray(ended))

    def _linked(self, shuffled: Ints, steps: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """The outcomes of each step and state go at random to the episodes that are there."""
        states = self.pairs // self.model.n_actions
        entries = shuffled[np.lexsort((states[shuffled], steps[shuffled]))]
        by_step = np.split(entries, np.flatnonzero(np.diff(steps[entries])) + 1)
        owners = [rng.permutation(len(by_step[0]))]
        for taken in by_step[:-1]:
            goes_on = slice(None) if self.terminated is None else ~self.terminated[taken]
            reached = self.next_states[taken][goes_on]
            owners.append(owners[-1][goes_on][np.argsort(reached, kind="stable")])
        episodes = np.concatenate(owners)
        order = np.argsort(episodes, kind="stable")
        return entries[order], episodes[order]

    def _log(self, entries: Ints, **columns: Any) -> SoundLog:
        model, pairs = self.model, self.pairs[entries]
        states, actions = labels.as_array(model.state_space), labels.as_array(model.action_space)
        return SoundLog(
            states[pairs // model.n_actions],
            actions[pairs % model.n_actions],
            self.rewards[entries],
            states[self.next_states[entries]],
            terminated=None if self.terminated is None else self.terminated[entries],
            steps=None if self.steps is None else self.steps[entries],
            state_space=model.state_space,
            action_space=model.action_space,
            endings="truncated",
            autoreset=False,
            **columns,
        )


def endings(mdp: MDP) -> Bools:
    """For each outcome, whether it is marked as an ending or enters a state without actions."""
    stuck: Bools = (mdp.allowed.sum(axis=1) == 0)[mdp.outcomes.columns]
    return stuck if mdp.outcomes.ends is None else stuck | mdp.outcomes.ends


def may_end(model: MDP | LinearMDP) -> bool:
    if isinstance(model, LinearMDP):
        return False
    return bool(endings(model).any() or not model.allowed.any(axis=1).all())


def of_visits(model: MDP | LinearMDP, visits: Ints, rng: np.random.Generator) -> Table:
    """The outcomes of `visits` draws of each pair: (S * A,), or (steps, S * A) with an MDP."""
    if isinstance(model, LinearMDP):
        return _linear(model, visits, rng)
    outcomes = Shares(model.outcomes.indptr, model.outcomes.weights)
    table = _of_counts(model, [outcomes.split(step, rng) for step in np.atleast_2d(visits)])
    return table if visits.ndim == 2 else replace(table, steps=None)


def of_episodes(mdp: MDP, policy: Floats, episodes: int, rng: np.random.Generator) -> Table:
    """So many episodes of a (horizon, S, A) policy, which all move on together."""
    start = mdp.start * mdp.allowed.any(axis=1)
    if not start.any():
        raise InputError("no start state has an action, so there is nothing to log")
    outcomes, goes_on = Shares(mdp.outcomes.indptr, mdp.outcomes.weights), ~endings(mdp)
    here, counts = multinomial(episodes, start, rng), []
    for rule in policy:
        visits = Shares.dense(rule).split(here, rng)
        counts.append(outcomes.split(visits, rng))
        arrivals = np.bincount(mdp.outcomes.columns, counts[-1] * goes_on, mdp.n_states)
        here = arrivals.astype(np.int64)
    return replace(_of_counts(mdp, counts), are_episodes=True)


def _of_counts(mdp: MDP, by_step: list[Ints]) -> Table:
    """From a count for each step and each of the model's outcomes."""
    counts, outcomes = np.stack(by_step), mdp.outcomes
    steps, entries = np.nonzero(counts)
    pairs = arrays.entry_rows(outcomes.indptr)[entries]
    paid = mdp.pair_rewards[pairs] + (0 if outcomes.rewards is None else outcomes.rewards[entries])
    terminated = endings(mdp)[entries] if may_end(mdp) else None
    reached = outcomes.columns[entries].astype(np.int64)
    return Table(mdp, pairs, paid, reached, counts[steps, entries], terminated, steps)


def _linear(model: LinearMDP, visits: Ints, rng: np.random.Generator) -> Table:
    """Row by row if there are fewer rows than possible moves, which may be very many."""
    logged, size = np.flatnonzero(visits), int(visits.sum())
    n_moves = len(logged) * model.n_states
    if min(size, n_moves) > limits.MAX_OUTCOMES:
        raise InputError(
            f"{size:,} transitions of this linear model could show {min(size, n_moves):,} distinct "
            f"outcomes, and the limit is {limits.MAX_OUTCOMES:,}"
        )
    if size < n_moves:
        pairs = np.repeat(logged, visits[logged])
        parts = Lottery.dense(model.features).draws(pairs, rng.random(size)) % model.dimension
        reached = Lottery.dense(model.measures).draws(parts, rng.random(size)) % model.n_states
        moves, counts = np.unique(pairs * model.n_states + reached, return_counts=True)
        pairs, reached = np.divmod(moves, model.n_states)
    else:
        rows = model.features.reshape(-1, model.dimension)[logged] @ model.measures
        dense = Shares.dense(rows).split(visits[logged], rng).reshape(rows.shape)
        at, reached = np.nonzero(dense)
        pairs, counts = logged[at], dense[at, reached]
    return Table(model, pairs, model.rewards.ravel()[pairs], reached, counts)
