"""A table P counts only if `step` and `reset` follow it, and `step` gets the space's own types."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env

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


class Dice(gymnasium.Env):
    """It shows a random member of its space, and pays for an action that is a member of its own."""

    def __init__(self, observed, taken, table=None):
        self.observation_space, self.action_space = observed, taken
        if table is not None:
            self.P, self.initial_state_distrib = table, np.array([0.5, 0.5])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        ended = bool(self.np_random.random() < 0.2)
        return self.observation_space.sample(), float(action in self.action_space), ended, False, {}


class OldDice(Dice):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        np.random.seed(seed)
        return 0, {}

    def step(self, action):
        return np.random.randint(2), 1.0, np.random.random() < 0.2, False, {}


TWO, FROM_ONE = spaces.Discrete(2), spaces.Discrete(2, start=1)
PAIR = spaces.Tuple((spaces.Discrete(2), spaces.Discrete(3, start=-1)))
ONE_OF = spaces.OneOf((spaces.Discrete(2), spaces.MultiBinary(2)))
GRID = spaces.Box(-1, 1, (2,), np.int8)
DICE = {
    "from one": Dice(FROM_ONE, FROM_ONE, {s: {1: [(1, s, 1, 0)]} for s in (1, 2)}),
    "tuples": Dice(PAIR, PAIR, {(0, 0): {}}),
    "P is a matrix": Dice(TWO, TWO, np.eye(2)),
    "boxes": Dice(GRID, GRID),
    "one of": Dice(ONE_OF, ONE_OF),
    "nested": Dice(spaces.Dict(b=PAIR, a=GRID), spaces.Dict(z=FROM_ONE, y=spaces.MultiBinary(1))),
    "vast": Dice(spaces.MultiBinary(70), TWO),
    "global generator": OldDice(TWO, TWO),
}


@pytest.mark.parametrize("name", DICE)
def test_any_discrete_environment_is_sampled_and_the_seed_decides(name):
    check_env(DICE[name], skip_render_check=True)
    np.random.seed(5)
    logs = [drqi.sample(DICE[name], 100, seed=seed) for seed in (2**70, 2**70, 1)]
    first, again, other = ([*log.states, *log.actions, *log.terminated] for log in logs)
    assert first == again != other
    assert (logs[0].rewards.min(), logs[0].declared) == (1, name != "vast")
    assert np.random.random() == np.random.RandomState(5).random()


def test_the_seed_decides_a_random_lake(cli, tmp_path):
    for name in "ab":
        options = ("--env-option", "map_name=None", "-o", tmp_path / name)
        assert cli("sample", "FrozenLake-v1", "-n", 300, *options)[0] == 0
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
