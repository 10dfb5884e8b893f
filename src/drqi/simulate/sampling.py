"""`sample`: a seeded log from a model or an environment."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drqi.core import arrays, policy as policies, toy_text
from drqi.core.arrays import Bools, Floats, Ints
from drqi.core.errors import InputError
from drqi.core.log import Log
from drqi.core.mdp import MDP
from drqi.simulate import behaviour
from drqi.simulate.draws import Lottery, uniforms
from drqi.simulate.stepping import step_through
from drqi.simulate.worlds import uniform_behaviour

MAX_ROWS = 20_000_000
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
    """A log of `n` rows from an MDP, a Gymnasium environment or an environment's id.

    mode "trajectories": episodes under `policy`. One is truncated after `max_steps`, at the
        environment's time limit, or where the log ends.
    mode "independent": each row draws a state from `state_distribution` (by default uniformly from
        those that have an action), and an action from `policy`.
    mode "generative": the allowed pairs in turn, so that their counts differ by at most 1.

    policy: anything that `evaluate` takes; uniform over the allowed actions by default.
    An environment without a model, such as Blackjack, is stepped, and gives trajectories only.

    >>> sample("FrozenLake-v1", 1000, seed=0)
    Log(transitions=1000, states=16, actions=4)
    """
    _check(mode, policy=policy, max_steps=max_steps, state_distribution=state_distribution)
    if arrays.whole_number(n, "n") > MAX_ROWS:
        raise InputError(f"a sample is held in memory, so n is at most {MAX_ROWS:,}, not {n:,}")
    rng = np.random.default_rng(arrays.whole_number(seed, "seed", 0))
    limit = behaviour.own_horizon(policy)
    limit = limit if max_steps is None else arrays.whole_number(max_steps, "max_steps")
    if not isinstance(source, MDP):
        with toy_text.opened(source) as env:
            limit = min(filter(None, (limit, toy_text.time_limit(env))), default=None)
            if reason := toy_text.why_no_model(env):
                if mode != "trajectories":
                    name = toy_text.name_of(env)
                    raise InputError(f"{name} gives trajectories only, because {reason}")
                return step_through(env, n, policy, limit, rng)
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


def _check(mode: str, **options: Any) -> None:
    if mode not in _OPTIONS:
        raise InputError(f"mode must be one of {', '.join(_OPTIONS)}, not {mode!r}")
    for name, value in options.items():
        if value is not None and name not in _OPTIONS[mode]:
            raise InputError(f"{name} does not apply to mode {mode}")


def _behaviour(mdp: MDP, policy: Any, max_steps: int | None) -> Floats:
    if policy is None:
        return uniform_behaviour(mdp)[None]
    weights = behaviour.by_step(policy, mdp.state_space, mdp.action_space, max_steps)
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


def _endings(mdp: MDP) -> Bools:
    """For each outcome, whether it is marked as an ending or enters a state without actions."""
    stuck: Bools = (mdp.allowed.sum(axis=1) == 0)[mdp.outcomes.columns]
    return stuck if mdp.outcomes.ends is None else stuck | mdp.outcomes.ends


def _trajectories(
    mdp: MDP, n: int, weights: Floats, max_steps: int | None, rng: np.random.Generator
) -> Log:
    table, n_states, n_pairs, n_rules = mdp.outcomes, mdp.n_states, mdp.allowed.size, len(weights)
    begin = Lottery.dense(_acting(mdp, mdp.start, "the start distribution")).draw
    act, move = Lottery.dense(weights).draw, Lottery(table.indptr, table.weights).draw
    successor = np.where(_endings(mdp), -1, table.columns).data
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
    pairs, terminated = arrays.entry_rows(table.indptr)[entries], _endings(mdp)[entries]
    log = Log(
        pairs // mdp.n_actions,
        pairs % mdp.n_actions,
        mdp.pair_rewards[pairs] + (0 if table.rewards is None else table.rewards[entries]),
        table.columns[entries],
        terminated=terminated if _endings(mdp).any() else None,
        truncated=None if is_last is None else is_last & ~terminated,
        episodes=None if is_last is None else np.cumsum(is_last) - is_last,
        state_space=mdp.n_states,
        action_space=mdp.n_actions,
        endings="truncated",
        autoreset=False,
    )
    # The rows are indices already, and looking up a label for each would take far longer.
    log.state_space, log.action_space = mdp.state_space, mdp.action_space
    return log
