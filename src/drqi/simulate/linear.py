"""Random linear MDPs, their logs and their exact values, in memory proportional to S A d."""

from typing import Any

import numpy as np

from drqi.core import arrays, limits, policy as policies
from drqi.core.arrays import Floats, Ints
from drqi.core.errors import InputError
from drqi.core.linear import LinearMDP, name_pair
from drqi.core.log import Log
from drqi.simulate.draws import Lottery, uniforms

_OWN_SHARE = 0.2


def random_linear_mdp(
    n_states: int, n_actions: int, dimension: int, gamma: float, seed: int
) -> LinearMDP:
    """A random linear MDP with `dimension` features, whose reward weights theta lie in [0, 1].

    States fall into d kinds with similar features, and each measure favours a few kinds. Without
    kinds, the measures would average over many unrelated states and agree, so that the best
    immediate reward would be optimal. The kinds and theta depend on the seed but not on S, which
    keeps the problem equally hard as S grows.

    The model has `features` (S, A, d), `measures` (d, S), `theta` (d,) and a uniform `start`.

    Examples:
        >>> random_linear_mdp(100, 3, 5, gamma=0.9, seed=0).features.shape
        (100, 3, 5)
    """
    sizes = {"n_states": n_states, "n_actions": n_actions, "dimension": dimension}
    for name, size in sizes.items():
        arrays.whole_number(size, name)
    limits.check_features(int(n_states) * int(n_actions) * int(dimension))
    rng = np.random.default_rng(seed)
    n_kinds = min(dimension, n_states)
    theta, peaked = rng.random(dimension), np.full(dimension, 1 / dimension)
    typical = rng.dirichlet(peaked, (n_kinds, n_actions))
    favoured = rng.dirichlet(np.full(n_kinds, 1 / n_kinds), dimension)
    kinds = np.arange(n_states) % n_kinds
    features = _OWN_SHARE * rng.dirichlet(peaked, (n_states, n_actions))
    features += ((1 - _OWN_SHARE) * typical)[kinds]
    within = rng.exponential(size=n_states)
    measures = favoured[:, kinds] * within / np.bincount(kinds, within)[kinds]
    return LinearMDP(features, measures, theta, gamma)


def sample_linear(
    model: LinearMDP,
    n: int,
    *,
    policy: Any = None,
    mode: str = "independent",
    seed: int = 0,
    max_steps: int | None = None,
) -> Log:
    """Collect a log of transitions from a linear MDP, without forming its transition matrix.

    Args:
        model: The linear MDP.
        n: The number of transitions.
        policy: Action indices, (S,), or probabilities, (S, A); uniform by default.
        mode: "independent" draws each state uniformly, and "trajectories" walks from the start.
        seed: The same seed gives the same log.
        max_steps: The length of a trajectory; by default the log is a single one.

    Examples:
        >>> sample_linear(random_linear_mdp(10, 3, 2, gamma=0.9, seed=0), 500)
        Log(transitions=500, states=10, actions=3)
    """
    if mode not in ("independent", "trajectories"):
        raise InputError(f"mode must be independent or trajectories, not {mode!r}")
    if max_steps is not None and mode == "independent":
        raise InputError("max_steps does not apply to mode independent")
    size = arrays.whole_number(n, "n")
    limits.check_sample(size)
    rng = np.random.default_rng(arrays.whole_number(seed, "seed", 0))
    shape = (model.n_states, model.n_actions)
    weights = np.full(shape, 1 / model.n_actions) if policy is None else _weights(model, policy)
    episodes = truncated = None
    if mode == "independent":
        pairs = rng.choice(weights.size, size, p=weights.ravel() / model.n_states)
        parts = Lottery.dense(model.features).draws(pairs, rng.random(size)) % model.dimension
        reached = Lottery.dense(model.measures).draws(parts, rng.random(size)) % model.n_states
    else:
        length = size if max_steps is None else arrays.whole_number(max_steps, "max_steps")
        pairs, reached = _walk(model, weights, size, length, rng)
        episodes = np.arange(size) // length
        truncated = np.append(np.diff(episodes), 1)
    return Log(
        pairs // model.n_actions,
        pairs % model.n_actions,
        (model.features @ model.theta).ravel()[pairs],
        reached,
        truncated=truncated,
        episodes=episodes,
        state_space=model.n_states,
        action_space=model.n_actions,
        endings="truncated",
    )


def true_values(model: LinearMDP, policy: Any = None) -> Floats:
    """The exact value of each state under a policy; by default under an optimal one.

    A policy is action indices, (S,), or probabilities, (S, A).

    Examples:
        >>> true_values(random_linear_mdp(10, 3, 2, gamma=0.9, seed=0)).shape
        (10,)
    """
    if policy is not None:
        return _evaluate(model, _weights(model, policy))
    values = np.full(model.n_states, model.theta.min() / (1 - model.gamma))
    while True:
        q = model.features @ (model.theta + model.gamma * model.measures @ values)
        improved = _evaluate(model, policies.one_hot(q.argmax(axis=1), model.n_actions))
        if improved.sum() <= values.sum():
            return improved
        values = improved


def _weights(model: LinearMDP, policy: Any) -> Floats:
    weights = policies.probabilities(policy, range(model.n_states), range(model.n_actions), None)
    allowed = np.ones(weights.shape, dtype=np.bool_)
    policies.check_allowed(weights, allowed, lambda row: name_pair(*divmod(row, model.n_actions)))
    return weights


def _evaluate(model: LinearMDP, weights: Floats) -> Floats:
    """V = F w for the policy's mean features F, where w = theta + gamma nu F w."""
    mean = np.einsum("sa,sad->sd", weights, model.features)
    system = np.eye(model.dimension) - model.gamma * model.measures @ mean
    return np.asarray(mean @ np.linalg.solve(system, model.theta))


def _walk(
    model: LinearMDP, weights: Floats, n: int, length: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    begin, act, mix, move = (
        Lottery.dense(rows).draw for rows in (model.start, weights, model.features, model.measures)
    )
    uniform = uniforms(rng).__next__
    pairs, reached, state = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64), 0
    for row in range(n):
        if row % length == 0:
            state = begin(0, uniform())
        pairs[row] = pair = act(state, uniform())
        part = mix(pair, uniform()) % model.dimension
        reached[row] = state = move(part, uniform()) % model.n_states
    return pairs, reached
