"""A table P counts only if `step` and `reset` follow it, and `step` gets the space's own types."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv

import drqi


def charging(step):
    @functools.wraps(step)
    def charged(*args):
        state, reward, *rest = step(*args)
        return state, reward - 1, *rest

    return charged


class CostlyLake(FrozenLakeEnv):
    def step(self, action):
        return charging(super().step)(action)


def patched(env):
    env.step = charging(env.step)
    return env


class TimeLimit(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward - 1


@pytest.mark.parametrize(
    "make",
    [
        CostlyLake,
        lambda: patched(FrozenLakeEnv()),
        lambda: patched(gymnasium.make("FrozenLake-v1")),
        lambda: TimeLimit(FrozenLakeEnv()),
    ],
)
def test_a_changed_step_is_stepped_and_is_no_model(make):
    assert drqi.sample(make(), 200).rewards.min() == -1
    with pytest.raises(drqi.InputError, match="cannot be read as a model"):
        drqi.from_gymnasium(make(), 0.9)


def test_a_patched_class_is_no_model(monkeypatch):
    monkeypatch.setattr(FrozenLakeEnv, "step", charging(FrozenLakeEnv.step))
    with pytest.raises(drqi.InputError, match="its step replaces"):
        drqi.from_gymnasium("FrozenLake-v1", 0.9)


def test_a_subclass_that_only_sets_the_map_is_a_model():
    class Short(FrozenLakeEnv):
        def __init__(self):
            super().__init__(desc=["SFG"], is_slippery=False)

    assert drqi.solve(drqi.from_gymnasium(Short(), 0.9)).start_value == pytest.approx(0.9)


class Corridor(gymnasium.Env):
    """Action 1 advances with chance 0.9, and action 0 returns to the start. The end pays 0.7."""

    def __init__(self, chance=0.9, prize=0.7, start=0, ends=True, length=30):
        self.actual, self.last = (chance, np.float32(prize), start, ends), length - 1
        self.observation_space, self.action_space = spaces.Discrete(length), spaces.Discrete(2)
        self.initial_state_distrib = np.eye(length)[0]
        self.P = {
            s: {0: [(1, 0, 0, False)], 1: [(0.9, s + 1, 0, False), (0.1, s, 0, False)]}
            for s in range(length)
        }
        self.P[self.last][1] = [(1, 0, 0.7, True)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = self.actual[2]
        return self.at, {}

    def step(self, action):
        chance, prize, _, ends = self.actual
        if action == 1 and self.at == self.last:
            self.at = 0
            return 0, prize, ends, False, {}
        self.at = self.at + (self.np_random.random() < chance) if action == 1 else 0
        return self.at, 0, False, False, {}


def test_an_own_class_that_follows_its_table_is_a_model_and_is_left_alone():
    env = Corridor()
    value = drqi.solve(drqi.from_gymnasium(env, 0.9)).start_value
    assert value == pytest.approx(0.7 * (0.81 / 0.91) ** 29, abs=1e-6)
    assert not hasattr(env, "at")


@pytest.mark.parametrize("change", [{"chance": 0.7}, {"prize": 1}, {"start": 1}, {"ends": False}])
def test_an_own_class_that_departs_from_its_table_is_no_model(change):
    with pytest.raises(drqi.InputError, match=r"its (step|reset) .* against a chance of"):
        drqi.from_gymnasium(Corridor(**change), 0.9)


class Switches(gymnasium.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, space):
        self.action_space, self.got = space, []

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.got.append(action)
        return 0, -np.sum(action == 1) if isinstance(action, np.ndarray) else 0, False, False, {}


def types(value):
    if isinstance(value, dict):
        return {key: types(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(types, value))
    return type(value), np.shape(value), np.asarray(value).dtype


def test_a_multi_discrete_action_is_an_array():
    log = drqi.sample(Switches(spaces.MultiDiscrete([2, 3])), 100)
    assert log.rewards.tolist() == [-action.count(1) for action in log.actions]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(2, start=4),
        spaces.MultiDiscrete([2, 3], dtype=np.int8, start=[1, -1]),
        spaces.MultiDiscrete([[2, 2], [1, 3]]),
        spaces.Tuple([spaces.Discrete(2), spaces.Tuple([spaces.MultiDiscrete([2, 2])])]),
        spaces.Dict(y=spaces.MultiBinary(2), x=spaces.Discrete(3, start=5)),
    ],
)
def test_step_gets_what_the_space_samples(space):
    drqi.sample(env := Switches(space), 50)
    assert all(action in space and types(action) == types(space.sample()) for action in env.got)
