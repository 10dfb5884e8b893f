"""What a method is given: a log, and all that the user declared about it."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from drqi.core import arrays, policy
from drqi.core.arrays import Bools, Csr, Floats, Ints
from drqi.core.counts import ENDED, UNKNOWN, Counts
from drqi.core.errors import InputError
from drqi.core.labels import ByState, Index, Labels
from drqi.core.lazy import Lazy
from drqi.core.policy import Rules
from drqi.core.problem import Backend
from drqi.core.source import Source
from drqi.fast import backend as fast
from drqi.learn import contradictions
from drqi.learn.condensing import Condensed
from drqi.learn.ranges import Ranges
from drqi.learn.workings import PairIndex


@dataclass
class Seed:
    """The user's seed, or one that is drawn when a proof first needs a random split."""

    value: int | None = None

    def drawn(self) -> int:
        if self.value is None:
            self.value = secrets.randbits(48)
        return self.value


@dataclass(frozen=True, eq=False)
class Dataset:
    """A log and all that the user declared about it, checked and indexed.

    states, actions: the spaces. Every array has an entry for each label that is kept.
    declared: the two spaces were stated, and not merely collected from the log.
    independent: the number of draws of each pair did not depend on any outcome.
    stationary: with a horizon, whether all steps share one model.
    rewards: the known expected rewards, (S, A). support: the possible next states, (S * A, S).
    left_open: the pairs for which the declared support names no next state.
    remarks: warnings about the declarations.
    keeps_unknown: the method can use rows whose next state is unknown.
    stops_anywhere: logging may have been stopped by any rule.
    """

    source: Source
    states: Condensed
    actions: Condensed
    declared: bool
    ranges: Ranges
    delta: float
    independent: bool
    stationary: bool
    allowed: Bools
    rewards: Floats | None = None
    support: "Csr | None" = None
    start: Floats | None = None
    backend_name: str = "fast"
    iterations: int | None = None
    tol: float | None = None
    ties: str = "logged"
    seed: Seed = field(default_factory=Seed)
    remarks: tuple[str, ...] = ()
    keeps_unknown: bool = True
    stops_anywhere: bool = False
    left_open: Bools | None = None
    # Shared with the copies that `replace` makes, so that a large file is counted once.
    _splits: dict[tuple[int, bool], tuple[Counts, Counts]] = field(default_factory=dict, repr=False)

    @property
    def gamma(self) -> float:
        return self.ranges.gamma

    @property
    def horizon(self) -> int | None:
        return self.ranges.horizon

    @property
    def state_space(self) -> Labels:
        return self.states.kept

    @property
    def action_space(self) -> Labels:
        return self.actions.kept

    @property
    def n_states(self) -> int:
        return len(self.state_space)

    @property
    def n_actions(self) -> int:
        return len(self.action_space)

    @property
    def n_declared_pairs(self) -> int:
        """States times actions, with those that are not kept."""
        return len(self.states.declared) * len(self.actions.declared)

    @cached_property
    def pairs(self) -> PairIndex:
        return PairIndex(self.states, self.actions, self.declared)

    def by_state(self, steps: Iterable[Any], defaults: Iterable[Any]) -> Any:
        """Rows with an entry for each state, by label: one mapping, or with a horizon a tuple."""
        index, places = Index(self.states.declared), self.states.places
        if self.states.left_out:
            steps = (
                row[places] if isinstance(row, np.ndarray) else [row[at] for at in places.data]
                for row in steps
            )
        tables = [ByState.over(index, *step) for step in zip(steps, defaults, strict=True)]
        return tables[0] if self.horizon is None else tuple(tables)

    @property
    def is_myopic(self) -> bool:
        """Whether only the first reward counts, so that it does not matter what follows a row."""
        return self.ranges.is_myopic

    @property
    def estimates_start(self) -> bool:
        """Whether the start distribution comes from the log, and so costs a share of delta."""
        return self.start is None and self.source.has_episodes

    @property
    def backend(self) -> Backend:
        if self.backend_name == "fast":
            return fast
        from drqi.reference import backend  # CVXPY takes a second to import.

        return backend

    @property
    def logged(self) -> Counts:
        """The whole log in its own spaces, without steps."""
        return self.parts_as_logged(0, by_step=False)[1]

    @property
    def as_logged(self) -> Counts:
        """The same, counted by step if the model depends on the step."""
        return self.parts_as_logged(0, not self.stationary)[1]

    @cached_property
    def counted(self) -> Counts:
        """The whole log; counted by step if the model depends on the step."""
        return self.checked(self.as_logged)

    def parts_as_logged(self, rows: int, by_step: bool) -> tuple[Counts, Counts]:
        if (rows, by_step) not in self._splits:
            self._splits[rows, by_step] = self.source.split(rows, by_step=by_step)
        return self._splits[rows, by_step]

    def split(self, rows: int) -> tuple[Counts, Counts]:
        earlier, later = self.parts_as_logged(rows, not self.stationary)
        return self.checked(earlier), self.checked(later)

    def stages(self, counted: Counts) -> Sequence[Counts]:
        """The counts of each model to estimate: one in all, or one per step."""
        if self.stationary or self.horizon is None or counted.steps is None:
            return [counted]
        firsts = np.searchsorted(counted.steps, np.arange(self.horizon + 1))
        return Lazy(self.horizon, lambda step: counted.select(slice(*firsts[step : step + 2])))

    @property
    def may_end(self) -> bool:
        """Only declared knowledge, with a log that has no column for endings, rules them out."""
        is_declared = self.rewards is not None or self.support is not None
        return self.source.meaning.may_end or self.is_myopic or not is_declared

    @property
    def has_unknown(self) -> bool:
        """Whether the log leaves some next states unknown, and that matters."""
        return not self.is_myopic and bool((self.logged.next_states == UNKNOWN).any())

    def n_mean_events(self, pairs: Bools, counted: Counts) -> float:
        """The union bound over the means of these pairs at each step, and of the start."""
        return (self.horizon or 1) * self._n_events(pairs, counted, 1)

    def n_row_events(self, n_models: int) -> float:
        """The union bound over the rows of so many models, and over an estimated start."""
        if self.declared:
            return max(n_models * self._count(self.allowed) + self.estimates_start, 1)
        return n_models * self._n_events(self.allowed, self.counted, self.estimates_start)

    def _count(self, pairs: Bools) -> int:
        """How many declared pairs these stand for."""
        return int(
            np.einsum("...sa,s,a->...", pairs, self.states.weights, self.actions.weights).sum()
        )

    def _n_events(self, pairs: Bools, counted: Counts, more: int) -> float:
        if self.declared:
            return float(self._count(pairs) + more)
        # The log reveals which pairs exist, and the j-th to appear gets 1 / (j (j + 1)).
        found = float(np.count_nonzero(counted.visits) + more)
        return found * (found + 1)

    def check_rewards(self) -> None:
        are_linked = self.source.meaning.order == "trajectories" and not self.independent
        contradictions.check_rewards(self.source, self.ranges, are_linked=are_linked)

    @cached_property
    def unbounded(self) -> Bools:
        """For each pair, whether it can lead to a state that is not in the state space."""
        if self.left_open is None or self.declared:
            return np.full(self.allowed.size, not self.declared)
        return self.left_open

    def probabilities(self, steps: Sequence[Rules]) -> Floats:
        """A user's policy as a table."""
        states, actions = self.state_space, self.action_space
        steps = [self.states.kept_rules(step) for step in steps]
        given = steps[0] if len(steps) == 1 else steps
        weights = policy.probabilities(given, states, actions, self.horizon)
        if forbidden := arrays.first(
            (weights > 0) & ~self.allowed & self.allowed.any(1, keepdims=True)
        ):
            raise InputError(
                f"the policy uses action {actions[forbidden[-1]]!r} in state "
                f"{states[forbidden[-2]]!r}, where it is not allowed"
            )
        return np.asarray(weights * self.allowed)

    def generator(self) -> np.random.Generator:
        """Seeded by the log too: the same draws for every log would bias a split the same way."""
        return np.random.default_rng([self.seed.drawn(), int(self.logged.digest, 16)])

    def greedy(self, q: Floats, counted: Counts, slack: float = 0) -> Ints:
        """The best action of each state (and step), or -1 if none is allowed.

        Actions within `slack` of the best are tied. By default a tie goes to the action logged most
        often in that state, or in the whole log if the state has no rows; then to the lowest index.
        """
        stages, usual = self.stages(counted), self.preference(counted)
        chosen = np.empty(q.shape[:-1], dtype=np.int64)
        for step, table in enumerate(q if q.ndim == 3 else [q]):
            scores = np.where(self.allowed, table, -np.inf)
            best = scores.max(axis=-1, keepdims=True)
            rounding = 4 * np.spacing(np.abs(np.where(np.isfinite(best), best, 0)))
            tied = self.allowed & (scores >= best - slack - rounding)
            visits = stages[step % len(stages)].visits
            seen = visits.any(axis=-1, keepdims=True)
            rank = np.where(seen & (self.ties == "logged"), visits, usual)
            np.atleast_2d(chosen)[step] = np.where(tied, rank, -1).argmax(axis=-1)
        chosen[..., ~self.allowed.any(axis=1)] = -1
        return chosen

    def preference(self, counted: Counts) -> Ints:
        """How actions rank in a state without rows. It knows nothing of rows outside `counted`."""
        taken: Ints = counted.visits.sum(axis=0)
        return taken if self.ties == "logged" else np.minimum(taken + self.declared, 1)

    def checked(self, counted: Counts) -> Counts:
        """The counts in the dataset's spaces, unless they contradict a declaration."""
        counted = counted.within(self.state_space, self.action_space)
        counted = self.ranges.clipped(counted)
        is_unknown = counted.next_states == UNKNOWN
        if is_unknown.any() and self.is_myopic:
            counted = replace(counted, next_states=np.maximum(counted.next_states, ENDED)).merged()
        elif is_unknown.any() and not self.keeps_unknown:
            counted = counted.select(~is_unknown)
        if counted.steps is not None and self.horizon is not None:
            last = int(counted.steps.max(initial=0))
            if last >= self.horizon:
                raise InputError(f"the log has step {last}, past the horizon of {self.horizon}")
        if self.support is not None:
            moves = counted.select(counted.next_states >= 0)
            listed: Any = self.support[moves.pairs, moves.next_states] if len(moves.pairs) else []
            if outside := arrays.first(np.asarray(listed) == 0):
                (entry,) = outside
                raise InputError(
                    f"the log moves from state {self.state_space[moves.states[entry]]!r} to "
                    f"{self.state_space[moves.next_states[entry]]!r} under action "
                    f"{self.action_space[moves.actions[entry]]!r}, outside the declared support"
                )
        return counted
