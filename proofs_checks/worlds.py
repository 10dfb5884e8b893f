"""The models on which bounds meet measured loss, each with the distribution of its logged pairs.

All are in the paper's form: rewards in [0, 1] are known for each pair, and no episode ends.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

import drqi
from drqi.core.arrays import Floats
from drqi.core.linear import LinearMDP
from drqi.core.mdp import MDP
from drqi.proofs_checks.quantities import Model, logged_law
from drqi.simulate import worlds
from drqi.simulate.linear import random_linear_mdp


@dataclass(frozen=True, eq=False)
class World:
    """With a `sigma`, values are worst cases over that KL radius."""

    model: Model
    pairs: Floats
    sigma: float | None = None

    @property
    def horizon(self) -> float:
        return 1 / (1 - self.model.gamma)


@dataclass(frozen=True)
class Size:
    """The free parameters of a hard model. `shift` is how thinly the optimal pairs are logged."""

    samples: int = 10**12
    states: int = 32
    shift: float = 128
    horizon: float = 5
    delta: float = 0.05
    sigma: float | None = None

    @property
    def gamma(self) -> float:
        return 1 - 1 / self.horizon


def _with_paper_behaviour(model: Model) -> World:
    best = drqi.solve(model.tabular() if isinstance(model, LinearMDP) else model).policy
    return World(model, logged_law(model, worlds.paper_behaviour(model, best)))


@cache
def frozenlake() -> World:
    """Holes and the goal absorb, instead of ending the episode."""
    lake = worlds.frozenlake(0.99)
    return _with_paper_behaviour(MDP(lake.transitions, lake.rewards, 0.99, start=lake.start))


@cache
def random() -> World:
    return _with_paper_behaviour(worlds.random_mdp(12, 3, 4, 0.9, seed=0))


@cache
def linear() -> World:
    return _with_paper_behaviour(random_linear_mdp(20, 3, 4, 0.9, seed=0))


def lifetimes(gamma: float, deaths: Floats, start: Floats | None = None) -> MDP:
    """Each state but the last pays 1 and stays, or falls into the last with `deaths[s, a]`."""
    alive = np.arange(len(deaths))
    rows = np.zeros((len(deaths) + 1, 2, len(deaths) + 1))
    rows[alive, :, alive], rows[alive, :, -1], rows[-1, :, -1] = 1 - deaths, deaths, 1
    rewards = np.vstack((np.ones(deaths.shape), [0, 0]))
    first = np.full(len(deaths), 1 / len(deaths)) if start is None else start
    return MDP(rows, rewards, gamma, start=np.append(first, 0))


def hard(size: Size, gap: float) -> World:
    """Action 1 is a little more deadly than action 0, and is logged far more often."""
    death = 1 / size.horizon
    mdp = lifetimes(size.gamma, np.tile([death, death + gap], (size.states - 1, 1)))
    alive = 1 / (1 + size.gamma)  # The occupancy of all living states under action 0.
    pairs = np.tile([alive / size.shift, 1 - 1 / size.shift], (size.states, 1)) / (size.states - 1)
    pairs[-1] = (1 - alive) / size.shift, 0
    return World(mdp, pairs, size.sigma)


def hard_linear(size: Size, gap: float) -> World:
    """The choice of `hard`, in state 0 alone. Action 0 mixes many features that are logged apart.

    State 1 is death, and mixes features of its own. The others show one feature of each kind.
    """
    many, death = size.states - 2, 1 / size.horizon
    unit = np.eye(2 * many + 1)
    living, dead = unit[:many], unit[many:-1]
    first = [[living.mean(axis=0), unit[-1]], [dead.mean(axis=0)] * 2]
    features = np.concatenate((first, np.stack((living, dead), axis=1)))
    deaths = np.array([death] * many + [1] * many + [death + gap])
    measures = np.pad(np.stack((1 - deaths, deaths), axis=1), ((0, 0), (0, many)))
    theta = 1 - dead.sum(axis=0)
    start = np.eye(size.states)[0]
    pairs = np.full((size.states, 2), 1 / (2 * many * size.shift))
    pairs[:2] = [[0, 1 - 1 / size.shift], [0, 0]]
    return World(LinearMDP(features, measures, theta, size.gamma, start=start), pairs)


def one_hot(world: World) -> World:
    """The same model as a linear MDP with one feature for each pair."""
    features = np.eye(world.pairs.size).reshape(*world.pairs.shape, -1)
    mdp = world.model
    assert isinstance(mdp, MDP)
    measures, theta = mdp.transitions.toarray(), mdp.rewards.ravel()
    return World(LinearMDP(features, measures, theta, mdp.gamma, start=mdp.start), world.pairs)


@cache
def delayed(sweeps: int) -> World:
    """Action 0 pays a little now. Action 1 pays 1 for ever, but after `sweeps` steps."""
    gamma, states = 0.1, sweeps + 2
    following = np.minimum(np.arange(states) + 1, sweeps).repeat(2).reshape(states, 2)
    following[0, 0] = following[-1] = states - 1
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[sweeps] = gamma**sweeps / 100, 1
    mdp = MDP(np.eye(states)[following], rewards, gamma, start=np.eye(states)[0])
    uniform = np.full((states, 2), 1 / (2 * states))
    return one_hot(World(mdp, uniform))
