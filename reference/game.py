"""The robust Bellman operator, as a game in which the agent picks a row and nature an outcome."""

from dataclasses import dataclass

import numpy as np

from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.problem import Problem
from drqi.reference import nature
from drqi.reference.rows import EPS, OutcomeRows, per_outcome, written_out

END = -1


@dataclass(frozen=True, eq=False)
class Game:
    """An outcome's target is `paid` + gamma V(`successors`), and V(END) is 0.

    `floor` and `ceiling` clip each row's Q. `scale` bounds the terms that make up a payment.
    `terminal` is the value of each state without actions, which the moves to it pay.
    """

    rows: OutcomeRows
    paid: Floats
    successors: Ints
    allowed: Bools
    gamma: float
    floor: Floats
    ceiling: Floats
    optimistic: bool
    scale: float
    terminal: Floats

    @classmethod
    def of(cls, problem: Problem) -> "Game":
        table = problem.sets.table
        rows, entries = written_out(problem.sets, problem.allowed.ravel())
        ends = per_outcome(entries, rows.owners, table.ends) > 0
        terminal = np.zeros(problem.n_states)
        if problem.terminal_values is not None:
            is_given = ~problem.allowed.any(axis=1) & np.isfinite(problem.terminal_values)
            terminal = np.where(is_given, problem.terminal_values, 0)
        fixed = np.concatenate((terminal, problem.fixed_values))
        is_last = (
            ends | np.append(terminal != 0, np.ones(len(problem.fixed_values), bool))[rows.columns]
        )
        terms = np.array(
            [
                rows.spread(problem.pair_rewards),
                per_outcome(entries, rows.owners, table.rewards, problem.unlisted_rewards),
                np.where(ends, 0, problem.gamma * fixed[rows.columns]),
            ]
        )
        return cls(
            rows,
            terms.sum(axis=0),
            np.where(is_last, END, rows.columns),
            problem.allowed,
            problem.gamma,
            np.full(table.n_rows, float(problem.floor)),
            np.full(table.n_rows, float(problem.ceiling)),
            problem.optimistic,
            float(np.abs(terms).sum(axis=0).max(initial=0)),
            terminal,
        )

    def used(self, policy: Floats | None) -> Bools:
        """The rows that a policy plays; without one, all that may be played."""
        return (self.allowed if policy is None else policy > 0).ravel()

    def targets(self, values: Floats) -> Floats:
        return np.asarray(self.paid + self.gamma * np.append(values, 0.0)[self.successors])

    def rounding(self, values: Floats) -> float:
        """A bound on the rounding error of one step from `values`."""
        share = self.rows.rounding + EPS * int(self.allowed.shape[1])
        return share * (self.scale + float(np.abs(values).max()))

    def q(self, expectations: Floats) -> Floats:
        clipped = np.clip(expectations, self.floor, self.ceiling)
        return np.where(self.allowed, clipped.reshape(self.allowed.shape), -np.inf)

    def state_values(self, q: Floats, policy: Floats | None) -> Floats:
        if policy is None:
            return np.where(self.allowed.any(axis=1), q.max(axis=1), 0.0)
        return np.asarray((policy * np.where(policy > 0, q, 0)).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Sweep:
    """Nature's distributions, and each row's expected target before clipping, within `error`."""

    expectations: Floats
    probabilities: Floats
    error: float


def sweep(game: Game, values: Floats, wanted: Bools, accuracy: float = np.inf) -> Sweep:
    """Solve the inner problem of the `wanted` rows. The others get zeros."""
    sign = -1 if game.optimistic else 1
    rows, outcomes = game.rows.take(wanted)
    reply = nature.worst(rows, sign * game.targets(values)[outcomes], accuracy)
    expectations, probabilities = np.zeros(len(wanted)), np.zeros(len(outcomes))
    expectations[wanted], probabilities[outcomes] = sign * reply.value, reply.probabilities
    error = float(reply.gap.max(initial=0)) + game.rounding(values)
    return Sweep(expectations, probabilities, error)
