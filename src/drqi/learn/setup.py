"""From the arguments that `fit` and `certify` share to a checked Task."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from drqi.core import arrays, limits
from drqi.core.errors import InputError
from drqi.core.labels import with_its_index
from drqi.core.source import Source
from drqi.learn import contradictions, knowledge
from drqi.learn.ranges import Ranges
from drqi.learn.task import Seed, Task


def make_task(
    log: Source,
    *,
    gamma: float,
    reward_range: Any,
    return_range: Any,
    delta: float,
    horizon: int | None,
    stationary: bool,
    sampling: str,
    states: Any,
    actions: Any,
    allowed: Any,
    rewards: Any,
    support: Any,
    start: Any,
    backend: str,
    tol: float | None,
    seed: int | None,
    more_states: Iterable[Any] = (),
    more_actions: Iterable[Any] = (),
    tabular: bool = True,
) -> Task:
    if not isinstance(log, Source):
        raise InputError(f"log must come from drqi.read_log or drqi.Log, not be a {type(log)}")
    if not 0 < delta < 1:
        raise InputError(f"delta must lie strictly between 0 and 1, not {delta}")
    if tol is not None and not tol > 0:
        raise InputError(f"tol must be positive, not {tol}")
    if stationary not in (True, False):
        raise InputError(f"stationary must be True or False, not {stationary!r}")
    for name, table in (("allowed", allowed), ("support", support)):
        for key, listed in table.items() if isinstance(table, Mapping) else ():
            if isinstance(listed, str) or not isinstance(listed, Iterable):
                raise InputError(f"{name}[{key!r}] must be a list of labels, not {listed!r}")
    if not stationary and horizon is None:
        raise InputError("a model that depends on the step needs a horizon")
    choose(sampling, "sampling", ("adaptive", "independent"))
    choose(backend, "backend", ("fast", "reference"))
    state_space, action_space, declared = knowledge.spaces(log, states, actions, rewards, allowed)
    most = (limits.MAX_STATES, limits.MAX_ACTIONS) if tabular else (limits.MAX_PAIRS,) * 2
    for name, given, limit in zip(("states", "actions"), (states, actions), most, strict=True):
        if isinstance(given, Integral) and int(given) > limit:
            raise InputError(f"{given:,} {name} are declared, and the limit is {limit:,}")
    if not declared:
        named_states, named_actions = _named(allowed, rewards, support)
        state_space = knowledge.extended(state_space, [*more_states, *named_states])
        action_space = knowledge.extended(action_space, [*more_actions, *named_actions])
    if tabular:
        limits.check_spaces(state_space, action_space)
    limits.check_count(len(state_space) * len(action_space), limits.MAX_PAIRS, "state-action pairs")
    mask = knowledge.allowed(allowed, state_space, action_space)
    known = None if rewards is None else knowledge.rewards(rewards, state_space, action_space, mask)
    if known is not None and reward_range is None and declared:
        reward_range = (known[mask].min(), known[mask].max())
    ranges = Ranges.of(gamma, horizon, reward_range, return_range)
    if known is not None and ((known < ranges.reward[0]) | (known > ranges.reward[1]))[mask].any():
        raise InputError(f"a known reward lies outside the range of rewards, {ranges.reward}")
    independent, remarks = sampling == "independent", []
    if independent and contradictions.is_trajectories(log):
        independent = False
        remarks.append(
            "The log consists of trajectories, in which each outcome decides which pair comes "
            "next. So sampling is not independent, and the bound is the one for trajectories."
        )
    contradictions.ask(log, myopic=ranges.is_myopic, independent=independent)
    task = Task(
        log,
        state_space,
        action_space,
        declared,
        ranges,
        float(delta),
        independent,
        stationary,
        mask,
        known,
        None if support is None else knowledge.support(support, state_space, action_space),
        None if start is None else knowledge.start(with_its_index(start), state_space),
        backend,
        tol=tol,
        seed=Seed(None if seed is None else arrays.whole_number(seed, "seed", 0)),
        remarks=tuple(remarks),
    )
    if known is None:
        task.check_rewards()
    return task


def choose(value: str, name: str, choices: Iterable[str]) -> None:
    if value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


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
