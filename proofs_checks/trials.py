"""Running `drqi.fit` on drawn counts, and measuring what its policy loses."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import drqi
from drqi.core.arrays import Floats, Ints
from drqi.proofs_checks import worlds
from drqi.proofs_checks.bounds import Setting
from drqi.proofs_checks.linear_quantities import (
    relative_condition_number,
    root_moment,
    sufficient_coverage,
)
from drqi.proofs_checks.quantities import (
    concentrability,
    least_probability,
    occupancy,
    robust_concentrability,
)
from drqi.proofs_checks.worlds import Size, World

DELTA = 0.05
LINEAR = "lm-drqi"

_LEAST_GAP, _GREATEST_GAP = 1e-6, 0.5
_BISECTIONS = 10
_FOOLED_SHARE = 0.9
_PILOT_SEED = 10**9


@dataclass(frozen=True, eq=False)
class Runs:
    """For each seed, the policy's loss and the lower bound that `fit` gave for its value."""

    world: World
    samples: int
    losses: Floats
    lower_bounds: Floats


def learn(
    method: str, world: World, counts: Ints, delta: float = DELTA, iterations: int | None = None
) -> tuple[Ints, float | None]:
    """The policy and its certificate, with all declared that the paper takes as known."""
    mdp = world.mdp
    states, actions, next_states = logged = np.nonzero(counts)
    log = drqi.Log(
        states,
        actions,
        mdp.rewards[states, actions],
        next_states,
        counts=counts[logged],
        state_space=mdp.n_states,
        action_space=mdp.n_actions,
    )
    known: dict[str, Any] = {"rewards": mdp.rewards, "sigma": world.sigma}
    if method == LINEAR:
        known = {"features": world.features, "theta": world.theta, "form": "B"}
    fit = drqi.fit(
        log,
        gamma=mdp.gamma,
        reward_range=(0, 1),
        delta=delta,
        method=method,
        sampling="independent",
        start=mdp.start,
        iterations=iterations,
        seed=0,
        **known,
    )
    return np.array([fit.policy[state] for state in range(mdp.n_states)]), fit.lower_bound


@cache
def runs(
    method: str,
    world: World,
    samples: int,
    seeds: int,
    delta: float = DELTA,
    iterations: int | None = None,
) -> Runs:
    fits = [learn(method, world, world.counts(samples, s), delta, iterations) for s in range(seeds)]
    losses = world.optimum - np.array([world.value(actions) for actions, _ in fits])
    return Runs(world, samples, losses, np.array([bound for _, bound in fits], dtype=np.float64))


def base_size(method: str) -> Size:
    """Large enough for lower-order terms to have faded. A linear model has two features a state."""
    return Size(states=12) if method == LINEAR else Size()


def _hard(method: str, size: Size, gap: float) -> World:
    return (worlds.hard_linear if method == LINEAR else worlds.hard)(size, gap)


@cache
def _widest_gap(method: str, size: Size) -> float:
    fooled, noticed = _LEAST_GAP, _GREATEST_GAP
    for step in range(_BISECTIONS):
        gap = math.sqrt(fooled * noticed)
        world = _hard(method, size, gap)
        counts = world.counts(size.samples, _PILOT_SEED + step)
        if world.mdp.start @ learn(method, world, counts, size.delta)[0] >= _FOOLED_SHARE:
            fooled = gap
        else:
            noticed = gap
    return fooled


@cache
def hardest(method: str, size: Size) -> World:
    """The hard model with about the widest gap at which `method` still takes the worse action.

    The gap is searched for on logs of its own, not computed from a bound, so that the exponents of
    the loss are measured and not built in.
    """
    return _hard(method, size, _widest_gap(method, size))


@cache
def shrinking(method: str, samples: int) -> World:
    """The hardest model of the base size, with its gap scaled by 1 / sqrt(N) to `samples`."""
    base = base_size(method)
    gap = _widest_gap(method, base) * math.sqrt(base.samples / samples)
    return _hard(method, base, min(gap, _GREATEST_GAP))


def families(method: str, samples: int) -> dict[str, World]:
    tabular = {"FrozenLake": worlds.frozenlake(), "random": worlds.random()}
    shared = {"linear": worlds.linear(), "hard": shrinking(method, samples)}
    return shared if method == LINEAR else tabular | shared


@cache
def setting(bound: str, world: World, delta: float = DELTA) -> Setting:
    """The coefficients that `bound` names, with 1 for a constant that its source leaves open."""
    mdp, best, pairs = world.mdp, world.best, world.pairs
    known: dict[str, Any] = {"states": mdp.n_states, "actions": mdp.n_actions, "constant": 1}
    if bound.startswith(("theorem-2", "theorem-7", "corollary-1")) and world.features is not None:
        known |= _linear_coefficients(world, world.features, bound.startswith("corollary-1"))
    elif world.sigma is not None:
        known["concentrability"] = robust_concentrability(mdp, best, pairs, drqi.KL(world.sigma))
        known |= {"sigma": world.sigma, "least_probability": least_probability(mdp, best)}
    else:
        clipped = bound in ("vi-lcb-bernstein", "minimax-clipped")
        known["concentrability"] = concentrability(mdp, best, pairs, clipped=clipped)
    return Setting(gamma=mdp.gamma, delta=delta, **known)


def _linear_coefficients(world: World, features: Floats, rank_of_data: bool) -> dict[str, Any]:
    given = (world.mdp, world.best, world.pairs, features)
    target = root_moment(occupancy(world.mdp, world.best), features)
    ranked = root_moment(world.pairs, features) if rank_of_data else target
    return {
        "dimension": features.shape[-1],
        "rank": int(np.linalg.matrix_rank(ranked)),
        "coordinates": int(target.any(axis=0).sum()),
        "coverage": sufficient_coverage(*given, by_coordinate=True),
        "concentrability": relative_condition_number(*given, by_coordinate=True),
    }
