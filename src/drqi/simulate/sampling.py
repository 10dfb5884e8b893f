"""`sample`: a seeded log from a model or an environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drqi.core import arrays, limits, policy as policies, spaces, toy_text
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.errors import InputError, choose
from drqi.core.labels import Labels
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.simulate import environments
from drqi.simulate.counts import endings
from drqi.simulate.draws import Lottery, uniforms
from drqi.simulate.worlds import uniform_behaviour

_OPTIONS = {
    "trajectories": ("policy", "max_steps"),
    "independent": ("policy", "state_distribution"),
    "generative": (),
}


def sample(
    source: Any,
    n: int,
    *,
    policy: Any = None,
    mode: str = "trajectories",
    seed: int = 0,
    max_steps: int | None = None,
    state_distribution: ArrayLike | None = None,
) -> Log:
    """Collect a log of transitions from a model or an environment.

    An environment without a model, such as Blackjack, is stepped, and gives trajectories only.

    Args:
        source: An MDP, a Gymnasium environment or an environment's id.
        n: The number of transitions.
        policy: Anything that `evaluate` takes; uniform over the allowed actions by default.
        mode: "trajectories" gives episodes under the policy. With "independent", each transition
            draws its own state, and an action from the policy. "generative" takes the allowed
            pairs in turn, so that their counts differ by at most 1.
        seed: The same seed gives the same log.
        max_steps: Truncate an episode after this many steps. It is also truncated at the
            environment's time limit, and where the log ends.
        state_distribution: For "independent"; by default uniform on the states with an action.

    Examples:
        >>> sample("FrozenLake-v1", 1000, seed=0)
        Log(transitions=1000, states=16, actions=4)
    """
    choose(mode, "mode", _OPTIONS)
    options = {"policy": policy, "max_steps": max_steps, "state_distribution": state_distribution}
    for name, value in options.items():
        if value is not None and name not in _OPTIONS[mode]:
            raise InputError(f"{name} does not apply to mode {mode}")
    limits.check_sample(arrays.whole_number(n, "n"))
    rng = np.random.default_rng(arrays.whole_number(seed, "seed", 0))
    limit = len(policy) if policies.is_mapping_per_step(policy) else None
    limit = limit if max_steps is None else arrays.whole_number(max_steps, "max_steps")
    if not isinstance(source, MDP):
        with environments.opened(source, seed) as env:
            limit = min(filter(None, (limit, toy_text.time_limit(env))), default=None)
            if reason := environments.why_stepped(env):
                if mode != "trajectories":
                    name = toy_text.name_of(env)
                    raise InputError(f"{name} gives trajectories only, because {reason}")
                return _step_through(env, n, policy, limit, rng)
            source = toy_text.model_of(env, gamma=1)
    if not source.allowed.any():
        raise InputError("the model has no allowed action, so there is nothing to log")
    if mode == "trajectories":
        return _trajectories(source, n, _behaviour(source, policy, limit), limit, rng)
    if mode == "generative":
        pairs = np.resize(np.flatnonzero(source.allowed), n)
    else:
        states = _acting(source, state_distribution, "state_distribution")
        shares = states[:, None] * _behaviour(source, policy, None)[0]
        pairs = rng.choice(shares.size, n, p=shares.ravel())
    outcomes = Lottery(source.outcomes.indptr, source.outcomes.weights)
    return _log(source, outcomes.draws(pairs, rng.random(n)))


def _behaviour(mdp: MDP, policy: Any, max_steps: int | None) -> Floats:
    if policy is None:
        return uniform_behaviour(mdp)[None]
    weights = _by_step(policy, mdp.state_space, mdp.action_space, max_steps)
    for step in weights:
        policies.check_allowed(step, mdp.allowed, mdp.name_row)
    return weights * mdp.allowed


def _acting(mdp: MDP, given: ArrayLike | None, name: str) -> Floats:
    """The distribution, given that the state has an action: no other state leaves a row."""
    shares = 1.0 if given is None else arrays.distribution(given, mdp.n_states, name)
    weights = np.where(mdp.allowed.any(axis=1), shares, 0.0)
    if not weights.any():
        raise InputError(f"{name} has only states without an action, so there is nothing to log")
    return np.asarray(weights / weights.sum())


def _trajectories(
    mdp: MDP, n: int, weights: Floats, max_steps: int | None, rng: np.random.Generator
) -> Log:
    table, n_states, n_pairs, n_rules = mdp.outcomes, mdp.n_states, mdp.allowed.size, len(weights)
    begin = Lottery.dense(_acting(mdp, mdp.start, "the start distribution")).draw
    act, move = Lottery.dense(weights).draw, Lottery(table.indptr, table.weights).draw
    successor = np.where(endings(mdp), -1, table.columns).data
    uniform = uniforms(rng).__next__
    entries, is_last = np.empty(n, dtype=np.int64), np.zeros(n, dtype=np.bool_)
    state, step = begin(0, uniform()), 0
    for row in range(n):
        pair = act(step % n_rules * n_states + state, uniform()) % n_pairs
        entries[row] = entry = move(pair, uniform())
        state, step = successor[entry], step + 1
        if state < 0 or step == max_steps:
            is_last[row] = True
            state, step = begin(0, uniform()), 0
    is_last[-1] = True
    return _log(mdp, entries, is_last)


def _log(mdp: MDP, entries: Ints, is_last: Bools | None = None) -> Log:
    table = mdp.outcomes
    pairs, terminated = arrays.entry_rows(table.indptr)[entries], endings(mdp)[entries]
    paid = mdp.paid()[pairs] + (0 if table.rewards is None else table.rewards[entries])
    return _labelled(
        mdp.state_space,
        mdp.action_space,
        (pairs // mdp.n_actions, pairs % mdp.n_actions, paid, table.columns[entries]),
        terminated=terminated if endings(mdp).any() else None,
        truncated=None if is_last is None else is_last & ~terminated,
        episodes=None if is_last is None else np.cumsum(is_last) - is_last,
        endings="truncated",
    )


def _step_through(
    env: Any, n: int, policy: Any, max_steps: int | None, rng: np.random.Generator
) -> Log:
    """A log from `reset` and `step`. It declares the spaces, unless they are too large to list."""
    name, space = toy_text.name_of(env), env.observation_space
    actions = spaces.members(env.action_space, f"the actions of {name}")
    size = spaces.size(space, f"the observations of {name}")
    is_listed = size <= limits.MAX_STATES and size * len(actions) <= limits.MAX_PAIRS
    states = spaces.members(space, f"the observations of {name}") if is_listed else None
    if policy is None:
        choose_action = _uniform(len(actions), rng)
    elif states is None:
        raise InputError(f"{name} has {size:,} states, too many for any policy but the uniform one")
    else:
        choose_action = _following(_by_step(policy, states, actions, max_steps), states, rng)
    steps, met = environments.walk(env, n, states, actions, choose_action, max_steps, rng)
    ended = steps["terminated"]
    is_last = ended | steps["truncated"] | (np.arange(n) == n - 1)
    marks = {"truncated": is_last & ~ended, "episodes": np.cumsum(is_last) - is_last}
    moves = [steps[column] for column in ("state", "action", "reward", "next_state")]
    log = _labelled(met, actions, moves, terminated=ended, **marks)
    log.declared = is_listed
    return log


def _uniform(n_actions: int, rng: np.random.Generator) -> environments.Choice:
    uniform = uniforms(rng).__next__
    return lambda *_: int(uniform() * n_actions)


def _following(weights: Floats, states: Labels, rng: np.random.Generator) -> environments.Choice:
    choices, has_action = Lottery.dense(weights), weights.any(axis=-1).ravel()
    uniform, n_actions = uniforms(rng).__next__, weights.shape[-1]

    def choose_action(step: int, state: int) -> int:
        row = step % len(weights) * len(states) + state
        if not has_action[row]:
            raise InputError(f"the policy gives no action for state {states[state]!r}")
        return int(choices.draw(row, uniform()) % n_actions)

    return choose_action


def _labelled(states: Labels, actions: Labels, moves: Sequence[Any], **marks: Any) -> Log:
    """A log whose rows are indices already: looking up a label for each would take far longer."""
    at, taken, rewards, reached = moves
    sizes: dict[str, Any] = {"state_space": len(states), "action_space": len(actions)}
    log = Log(at, taken, rewards, reached, autoreset=False, **sizes, **marks)
    log.state_space, log.action_space = states, actions
    return log


def _by_step(policy: Any, states: Labels, actions: Labels, max_steps: int | None) -> Floats:
    """(steps, S, A) probabilities, with a single step if the policy does not depend on it."""
    weights = policies.probabilities(policy, states, actions, max_steps)
    if max_steps is None:
        return weights[None]
    is_repeated = weights.strides[0] == 0
    return weights[:1] if is_repeated else weights
