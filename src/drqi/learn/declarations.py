"""What users declare about a log, by label or as arrays, checked and turned into a Dataset."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from drqi.core import arrays, labels, limits
from drqi.core.arrays import Csr, Floats
from drqi.core.axes import axes_of, check_order
from drqi.core.balls import ground_metric
from drqi.core.errors import InputError, choose
from drqi.core.labels import ByPairs, ByStates, Labels, Space, with_its_index
from drqi.core.policy import Rules
from drqi.core.source import Source
from drqi.io.declared import Distances
from drqi.io.tables.vocabulary import look
from drqi.learn import contradictions, pair_tables
from drqi.learn.condensing import Condensed, unusual_states
from drqi.learn.dataset import Dataset, Seed
from drqi.learn.ranges import Ranges

_MANY_PAIRS = 100_000  # Condensing takes one more pass over the log.


@dataclass(frozen=True)
class Declarations:
    """The arguments that `fit` and `certify` share.

    more_states, more_actions: labels that exist although the log may lack them.
    rules: each step of each policy that is to be judged.
    tabular: the method keeps a table of the pairs, so the limits on states and actions apply.
    may_condense: the method allows for labels that stand for many; see `Condensed`.
    """

    gamma: float
    reward_range: tuple[float, float] | None
    return_range: tuple[float, float] | None
    delta: float
    horizon: int | None
    stationary: bool
    sampling: str
    states: Space | None
    actions: Space | None
    allowed: ByStates[Iterable[Hashable]] | None
    rewards: ByPairs[float] | None
    support: "ByPairs[Iterable[Hashable]] | Csr | None"
    start: ByStates[float] | Hashable
    backend: str
    tol: float | None
    seed: int | None
    stopping: str = "planned"
    more_states: Sequence[Hashable] = ()
    more_actions: Sequence[Hashable] = ()
    rules: Sequence[Rules] = ()
    tabular: bool = True
    may_condense: bool = False

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Declarations":
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def __post_init__(self) -> None:
        if not 0 < self.delta < 1:
            raise InputError(f"delta must lie strictly between 0 and 1, not {self.delta}")
        if self.tol is not None and not self.tol > 0:
            raise InputError(f"tol must be positive, not {self.tol}")
        if self.stationary not in (True, False):
            raise InputError(f"stationary must be True or False, not {self.stationary!r}")
        for name, table in (("allowed", self.allowed), ("support", self.support)):
            for key, listed in table.items() if isinstance(table, Mapping) else ():
                if isinstance(listed, str) or not isinstance(listed, Iterable):
                    raise InputError(f"{name}[{key!r}] must be a list of labels, not {listed!r}")
        if not self.stationary and self.horizon is None:
            raise InputError("a model that depends on the step needs a horizon")
        choose(self.sampling, "sampling", ("adaptive", "independent"))
        choose(self.stopping, "stopping", ("planned", "any"))
        choose(self.backend, "backend", ("fast", "reference"))


def dataset_of(log: Source, given: Declarations) -> Dataset:
    if not isinstance(log, Source):
        raise InputError(f"log must come from drqi.read_log or drqi.Log, not be a {type(log)}")
    states, actions, declared = _spaces(log, given)
    tables = axes_of(allowed=given.allowed, rewards=given.rewards, support=given.support)
    check_order(tables, states, actions)
    if given.horizon is not None:
        horizon = arrays.whole_number(given.horizon, "horizon")
        limits.check_horizon(horizon, len(states) * len(actions))
    start = None if given.start is None else _start(with_its_index(given.start), states)
    spaces = Condensed.whole(states), Condensed.whole(actions)
    if declared and _is_worth_condensing(given, len(states) * len(actions)):
        spaces = _condensed(log, given, start, states, actions)
        states, actions = (space.kept for space in spaces)
        start = None if start is None else np.bincount(spaces[0].places, start).astype(np.float64)
    mask, reward_range = pair_tables.allowed(given.allowed, states, actions), given.reward_range
    known = (
        None if given.rewards is None else pair_tables.rewards(given.rewards, states, actions, mask)
    )
    if known is not None and reward_range is None and declared:
        reward_range = (known[mask].min(), known[mask].max())
    ranges = Ranges.of(given.gamma, given.horizon, reward_range, given.return_range)
    if known is not None and ((known < ranges.reward[0]) | (known > ranges.reward[1]))[mask].any():
        raise InputError(f"a known reward lies outside the range of rewards, {ranges.reward}")
    independent, remarks = given.sampling == "independent", []
    if independent and contradictions.is_trajectories(log):
        independent = False
        remarks.append(
            "The log consists of trajectories, in which each outcome decides which pair comes "
            "next. So sampling is not independent, and the bound is the one for trajectories."
        )
    contradictions.ask(log, myopic=ranges.is_myopic, independent=independent)
    support, left_open = pair_tables.support(given.support, states, actions)
    data = Dataset(
        log,
        *spaces,
        declared,
        ranges,
        float(given.delta),
        independent,
        given.stationary,
        mask,
        known,
        support,
        start,
        given.backend,
        tol=given.tol,
        seed=Seed(None if given.seed is None else arrays.whole_number(given.seed, "seed", 0)),
        remarks=tuple(remarks),
        left_open=left_open,
        stops_anywhere=given.stopping == "any",
    )
    if known is None:
        data.check_rewards()
    return data


def _spaces(log: Source, given: Declarations) -> tuple[Labels, Labels, bool]:
    """The two spaces, and whether both were declared."""
    tables: tuple[Any, ...] = (given.rewards, given.allowed)
    for table in tables:
        if not isinstance(table, Mapping) and np.ndim(table) == 2:
            given = sized(given, log, np.shape(table))
    most = (limits.MAX_STATES, limits.MAX_ACTIONS) if given.tabular else (limits.MAX_PAIRS,) * 2
    sizes = {"states": given.states, "actions": given.actions}
    for (name, size), limit in zip(sizes.items(), most, strict=True):
        if isinstance(size, Integral) and int(size) > limit:
            raise InputError(f"{size:,} {name} are declared, and the limit is {limit:,}")
    states = log.state_space if given.states is None else labels.space(given.states, "states")
    actions = log.action_space if given.actions is None else labels.space(given.actions, "actions")
    declared = log.declared or (given.states is not None and given.actions is not None)
    if not declared:
        named_states, named_actions = _named(given.allowed, given.rewards, given.support)
        states = _extended(states, [*given.more_states, *named_states], "state")
        actions = _extended(actions, [*given.more_actions, *named_actions], "action")
    if given.tabular:
        limits.check_spaces(states, actions)
    limits.check_count(len(states) * len(actions), limits.MAX_PAIRS, "state-action pairs")
    return states, actions, declared


def _is_worth_condensing(given: Declarations, pairs: int) -> bool:
    has_tables = any(table is not None for table in (given.allowed, given.rewards, given.support))
    return given.may_condense and not has_tables and pairs * (given.horizon or 1) >= _MANY_PAIRS


def _condensed(
    log: Source, given: Declarations, start: Floats | None, states: Labels, actions: Labels
) -> tuple[Condensed, Condensed]:
    logged_states, logged_actions = log.counted().within(states, actions).occurring
    named_states = [unusual_states(step, states) for step in given.rules]
    named_actions = labels.indices(given.more_actions, actions, "action")
    starts = np.flatnonzero(() if start is None else start)
    return (
        Condensed.around(states, np.concatenate((logged_states, *named_states, starts))),
        Condensed.around(actions, np.append(logged_actions, named_actions)),
    )


def sized(given: Declarations, log: Source, shape: tuple[int, ...]) -> Declarations:
    """An array whose first axes are (S, A) declares the spaces, since it is indexed by number."""
    if log.declared:
        return given
    return replace(
        given,
        states=shape[0] if given.states is None else given.states,
        actions=shape[1] if given.actions is None else given.actions,
    )


def _named(allowed: Any, rewards: Any, support: Any) -> tuple[list[Any], list[Any]]:
    """The states and actions that declarations by label mention."""
    pairs = [pair for table in (rewards, support) if isinstance(table, Mapping) for pair in table]
    if isinstance(allowed, Mapping):
        pairs += [(state, action) for state, listed in allowed.items() for action in listed]
    pairs = [pair for pair in pairs if isinstance(pair, tuple) and len(pair) == 2]
    targets = support.values() if isinstance(support, Mapping) else ()
    successors = [state for listed in targets for state in listed]
    states = [*(allowed if isinstance(allowed, Mapping) else ()), *successors]
    return states + [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _extended(space: Labels, more: Iterable[Any], kind: str) -> Labels:
    """The space with those of `more` that it lacks."""
    wanted = list({str(label): label for label in map(labels.plain, more)}.values())
    new = [label for label, at in zip(wanted, labels.find(wanted, space), strict=True) if at < 0]
    if not new:
        return space
    named, looks = set(map(str, wanted)), {look(label): label for label in new}
    for label in space:
        if (twin := looks.get(look(label))) is not None and str(label) not in named:
            raise InputError(
                f"the {kind} {twin!a} is named beside the log, which has {label!a}. Spell them "
                "alike or, if they differ, declare all states and actions"
            )
    return labels.in_order([*space, *new])


def start_labels(given: Any) -> list[Any]:
    """The states that a start names: one label, or the keys of {state: probability}."""
    if given is None or isinstance(given, list | np.ndarray):
        return []
    return list(given) if isinstance(given, Mapping) else [given]


def _start(given: Any, states: Labels) -> Floats:
    """A state's label, {state: probability}, or a list or array of S probabilities."""
    if named := start_labels(given):
        shares = list(given.values()) if isinstance(given, Mapping) else [1.0]
        at = labels.indices(named, states, "start state")
        given = np.bincount(at, arrays.floats(shares, "start"), len(states))
    return arrays.distribution(given, len(states), "start")


def metric(given: Any, states: Labels) -> Floats:
    """(S, S) distances, or {(state, state): distance}, where one direction stands for both."""
    if isinstance(given, Mapping):
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in given):
            raise InputError("each key of the metric must be a (state, state) pair")
        named, ends = labels.coded([state for pair in given for state in pair])
        given = Distances(named, ends[::2], ends[1::2], arrays.floats([*given.values()], "metric"))
    check_order(axes_of(metric=given), states)
    if isinstance(given, Distances):
        given = _square(given, states)
    return ground_metric(pair_tables.shaped(given, (len(states), len(states)), "metric"))


def _square(given: Distances, states: Labels) -> Floats:
    index = labels.indices(given.states, states, "state").astype(np.int32)
    origins, targets, size = index[given.origins], index[given.targets], len(states)
    # Too few distances are refused before the matrix takes its memory.
    origin = int(np.bincount(np.append(origins, targets), minlength=size).argmin())
    others = np.concatenate((targets[origins == origin], origins[targets == origin], [origin]))
    unmet = np.setdiff1d(np.arange(size), others)
    missing: tuple[int, ...] = (origin, unmet[0]) if len(unmet) else ()
    if not missing:
        table = np.full((size, size), np.nan)
        np.fill_diagonal(table, 0)
        table[targets, origins] = table[origins, targets] = given.values
        missing = arrays.first(np.isnan(table))
    if missing:
        origin, target = missing
        raise InputError(f"no distance from {states[origin]!r} to {states[target]!r} is given")
    return table
