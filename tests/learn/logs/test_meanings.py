"""What a table means. Each true value is worked out on paper, from the process that is logged."""

import json
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from tests.learn.logs.outcomes import COSTS, GAINS, fit, question, refuted, table, without

import drqi

STEPS = "episode step state action reward next_state terminated truncated"


def leaving(chance, reward, episodes=2000, limits=(np.inf,), seed=0):
    """One state, from which each step ends the episode by chance."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        length, limit = rng.geometric(chance) if chance else np.inf, rng.choice(limits)
        for step in range(int(min(length, limit))):
            rows.append((episode, step, 0, 0, reward, 0, step + 1 == length, step + 1 == limit))
    return table(STEPS, rows)


def worth(chance, reward, gamma):
    return reward / (1 - gamma * (1 - chance))


def just_below(bound, truth, slack=0.15):
    return truth - slack * abs(truth) <= bound <= truth + 1e-9


def stable_baselines(steps, copies=1):
    grid = {name: column[: len(column) // copies * copies] for name, column in steps.items()}
    grid = {name: column.reshape(copies, -1).T for name, column in grid.items()}
    return {
        "observations": grid["state"][..., None],
        "next_observations": grid["next_state"][..., None],
        "actions": grid["action"][..., None],
        "rewards": grid["reward"].astype(np.float32),
        "dones": (grid["terminated"] | grid["truncated"]).astype(np.float32),
        "timeouts": (grid["truncated"] & ~grid["terminated"]).astype(np.float32),
    }


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("chance", [0, 0.05])
def test_dones_include_timeouts(chance, copies):
    found = fit(stable_baselines(leaving(chance, -1, limits=[10]), copies), gamma=0.99, **COSTS)
    assert just_below(found.lower_bound, worth(chance, -1, 0.99), 0.2)


def test_terminals_do_not_include_timeouts():
    arrays = stable_baselines(leaving(0, -1, limits=[10]))
    arrays["terminals"] = arrays.pop("dones")
    assert fit(arrays, gamma=0.99, assume=["step", "history"], **COSTS).lower_bound > -15


def test_a_done_that_hides_an_ending_at_the_time_limit_is_not_trusted():
    steps = leaving(0.3, 1, limits=[2])
    steps["done"] = steps.pop("terminated") | steps["truncated"]
    found = fit(steps, gamma=0.9, **GAINS)
    assert just_below(found.lower_bound, worth(0.3, 1, 0.9))
    assert "step 1 is left out" in found.warnings[0]


@pytest.mark.parametrize("filled", [700, 1700])
def test_a_replay_buffer_is_read_from_its_oldest_row_to_its_newest(filled):
    states = np.arange(filled)[:, None] % 10 + np.array([0, 10])
    arrays = {"observations": states, "next_observations": states + 1, "actions": 0 * states}
    arrays |= {"rewards": np.arange(filled)[:, None] + 0 * states, "dones": states % 10 == 9}
    ring = {name: np.zeros((1005, 2), column.dtype) for name, column in arrays.items()}
    for name, column in arrays.items():
        ring[name][np.arange(filled) % 1005] = column
    log = drqi.read_log(SimpleNamespace(**ring, pos=filled % 1005, full=filled > 1005, n_envs=2))
    assert sorted(set(log.rewards)) == list(range(max(filled - 1005, 0), filled))
    assert np.flatnonzero(log.counted().starts).tolist() == [0, 10]
    assert not log.meaning.questions


@pytest.mark.parametrize("more", [{}, {"pscore": 1.0}])
def test_scope_rl_calls_the_time_limit_terminal(more):
    steps = leaving(0.02, -1, limits=[10])
    arrays = without(steps, "episode", "step", "next_state", "terminated", "truncated")
    arrays |= {"done": steps["terminated"], "terminal": steps["truncated"]}
    found = fit(pd.DataFrame(arrays | more), gamma=0.99, **COSTS)
    assert just_below(found.lower_bound, worth(0.02, -1, 0.99), 0.2)


def test_scope_rl_goes_on_stepping_after_an_ending():
    done = np.random.default_rng(0).random((3000, 10)) < 0.1
    paid = np.where(np.cumsum(done, axis=1) - done > 0, 0, -1)
    terminal = np.tile(np.arange(10) == 9, 3000)
    logged = {"step_per_trajectory": 10, "size": 30_000, "info": {}, "action_type": "discrete"}
    logged |= {"state": np.zeros((30_000, 1)), "action": np.zeros(30_000), "reward": paid.ravel()}
    found = fit(
        logged | {"done": done.ravel() | terminal, "terminal": terminal}, gamma=0.9, **COSTS
    )
    assert just_below(found.lower_bound, worth(0.1, -1, 0.9))


@pytest.mark.parametrize(
    "names", [("terminal", "done"), ("terminated", "terminals"), ("terminated", "done")]
)
def test_two_ending_columns_that_disagree_are_asked_about(names):
    steps = without(leaving(0.2, 1), "episode", "step", "truncated")
    ended = steps.pop("terminated")
    steps |= dict(zip(names, (ended, np.roll(ended, 1)), strict=True))
    asked = question(steps, gamma=0.9, **GAINS)
    assert all(word in asked for word in (*names, "disagree", "index", "--column terminated="))


@pytest.mark.parametrize("junk", [0, None])
def test_an_rlds_last_step_holds_only_an_observation(junk):
    rng, rows = np.random.default_rng(0), []
    for _ in range(3000):
        fall, length = rng.geometric(0.2), rng.integers(2, 5)
        for step in range(length):
            state, is_last = int(step >= fall), step == length - 1
            acted = (junk, junk) if is_last else ("go", 1 - state)
            rows.append((state, *acted, step == 0, is_last, False, 1.0))
    steps = table("observation action reward is_first is_last is_terminal discount", rows)
    found = fit({name: list(column) for name, column in steps.items()}, gamma=0.9, **GAINS)
    assert just_below(found.lower_bound, 1 / (1 - 0.72))
    assert found.settings["transitions"] == len(rows) - 3000


def test_an_rlds_terminal_flag_speaks_of_the_step_before():
    steps = [{"observation": 0, "action": 0, "reward": 1, "is_last": False, "is_terminal": False}]
    steps += [{"observation": 1, "action": 9, "reward": 7, "is_last": True, "is_terminal": True}]
    log = drqi.read_log([{"steps": steps}] * 3)
    assert (log.rewards.tolist(), log.terminated.all(), log.action_space) == ([1] * 3, True, (0,))


def test_tianshou_names():
    steps = leaving(0.2, 1, limits=[5])
    names = {"state": "obs", "action": "act", "reward": "rew", "next_state": "obs_next"}
    batch = {names.get(name, name): steps[name] for name in list(steps)[2:]}
    batch |= {"done": steps["terminated"] | steps["truncated"], "info": {}, "policy": {}}
    assert fit(batch, gamma=0.9, **GAINS).lower_bound == fit(steps, gamma=0.9, **GAINS).lower_bound


class Stays(gymnasium.Env):
    """State 0 leads to 1, which stays."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, first_reward=-1):
        self.first_reward = first_reward

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, self.state = -1 if self.state else self.first_reward, 1
        return 1, reward, False, False, {}


def stepped(copies, first_reward=-1, **options):
    """A vector environment, logged as it steps. The arrays are (steps, copies)."""
    makers = [lambda: gymnasium.wrappers.TimeLimit(Stays(first_reward), 5)] * copies
    env = gymnasium.vector.SyncVectorEnv(makers, **options)
    state, rows = env.reset()[0], []
    for _ in range(1200):
        reached, *outcome, _ = env.step(np.zeros(copies, int))
        rows.append((state, 0 * state, reached, *outcome))
        state = reached
    return table("state action next_state reward terminated truncated", rows)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("shape", ["grid", "flat", "ids", "one after the other"])
def test_the_filler_rows_of_an_autoreset_are_left_out(copies, shape):
    steps = stepped(copies)
    if shape == "ids":
        counted = np.cumsum(steps["truncated"], axis=0) - steps["truncated"]
        steps["episode"] = counted * copies + np.arange(copies)
    if shape != "grid":
        order = "F" if shape == "one after the other" else "C"
        steps = {name: column.ravel(order) for name, column in steps.items()}
    found = fit(steps, gamma=0.9, **COSTS)
    assert found.lower_bound == pytest.approx(-10)
    assert found.settings["transitions"] == 1000 * copies
    assert "filler rows of an autoreset are left out" in found.warnings[0]


def test_fillers_without_next_states_are_asked_about():
    steps = without({name: column.ravel() for name, column in stepped(1).items()}, "next_state")
    assert "autoreset=True" in question(steps, gamma=0.9, **COSTS)
    assert fit(steps, {"autoreset": True}, gamma=0.9, **COSTS).lower_bound == pytest.approx(-10)


@pytest.mark.skipif(not hasattr(gymnasium.vector, "AutoresetMode"), reason="needs Gymnasium 1.1")
@pytest.mark.parametrize("copies", [1, 3])
def test_a_reset_that_takes_no_step_is_caught(copies):
    found = fit(stepped(copies, first_reward=0, autoreset_mode="SameStep"), gamma=0.9, **COSTS)
    assert "autoreset" in refuted(found)["step"]


def padded():
    rows = []
    for episode, length in enumerate(np.random.default_rng(0).geometric(0.3, 1000).clip(max=8)):
        rows += [(episode, 0, 0, -int(t < length), 0, t + 1 >= length) for t in range(8)]
    return table("episode state action reward next_state terminated", rows)


def test_padding_is_refused_with_ids_and_withheld_without():
    assert "is terminated, but its episode goes on" in question(padded(), gamma=0.9, **COSTS)
    assert refuted(fit(without(padded(), "episode"), gamma=0.9, **COSTS))


def test_padding_in_a_state_of_its_own_does_not_pass_for_starts():
    steps = without(padded(), "episode")
    steps["state"] = steps["next_state"] = -steps["reward"]
    assert "starts" in refuted(fit(steps, gamma=0.9, **COSTS))["history"]


@pytest.mark.parametrize("lacking", [(), ("next_state",), ("episode",), ("step",)])
def test_episodes_of_unequal_lengths_without_a_flag_are_asked_about(lacking):
    steps = without(leaving(0.2, 1), "terminated", "truncated", *lacking)
    assert 'endings="terminated"' in question(steps, gamma=0.99, **GAINS)
    found = fit(steps, {"endings": "terminated"}, gamma=0.99, **GAINS)
    assert just_below(found.lower_bound, worth(0.2, 1, 0.99))


def test_episodes_of_one_length_without_a_flag_were_cut_off():
    steps = without(leaving(0, 1, limits=[30], episodes=500), "terminated", "truncated")
    assert just_below(fit(steps, gamma=0.9, **GAINS).lower_bound, 10)


@pytest.mark.parametrize(("name", "part"), [("customer", "episode"), ("churned", "terminated")])
def test_an_id_or_a_flag_by_another_name_is_asked_about(name, part):
    steps = leaving(0.2, 1)
    steps = without(steps, "episode", "step", "terminated", "truncated") | {name: steps[part]}
    assert f"--column {part}={name}" in question(steps, gamma=0.99, **GAINS)


def test_bare_rows_are_asked_about_unless_only_the_first_reward_counts():
    paid = np.random.default_rng(0).random(5000) < 0.3
    visits = {"state": [0] * 5000, "action": [0] * 5000, "reward": paid}
    assert "--endings" in question(visits, gamma=0.99, **GAINS)
    assert just_below(fit(visits, gamma=0, **GAINS).lower_bound, 0.3)
    assert just_below(fit(visits, {"endings": "terminated"}, gamma=0.99, **GAINS).lower_bound, 0.3)
    assert just_below(fit(visits, {"endings": "truncated"}, gamma=0.9, **GAINS).lower_bound, 3)


def test_the_last_step_before_a_time_limit_is_left_out_of_every_episode():
    steps = without(leaving(0.2, -1, limits=[3], episodes=6000), "next_state")
    found = fit(steps, gamma=0.99, **COSTS)
    assert just_below(found.lower_bound, worth(0.2, -1, 0.99))
    assert found.settings["transitions"] == (steps["step"] < 2).sum()


@pytest.mark.parametrize("method", ["likelihood", "tv", "kl", "interval", "vi-lcb"])
@pytest.mark.deep(but_one_in=2)
def test_unknown_next_states_count_at_the_floor(method):
    steps = without(leaving(0.2, -1, limits=range(1, 6), episodes=20_000), "next_state")
    bound = fit(steps, gamma=0.99, method=method, **COSTS).lower_bound
    assert bound is None if method == "vi-lcb" else bound <= worth(0.2, -1, 0.99)


def test_a_few_unknown_next_states_cost_little():
    steps = without(leaving(0.2, -1, limits=[1, 2, *[np.inf] * 400], episodes=8000), "next_state")
    found = drqi.certify(drqi.read_log(steps), {0: 0}, gamma=0.9, baseline="logged", **COSTS)
    assert just_below(found.lower_bound, worth(0.2, -1, 0.9))
    assert just_below(-found.upper_bound, worth(0.2, 1, 0.9))
    assert just_below(-found.baseline_upper_bound, worth(0.2, 1, 0.9))


def one_step(rewards, **more):
    zeros = np.zeros(len(rewards), int)
    steps = {"state": zeros, "action": zeros, "next_state": zeros, "terminated": zeros + 1}
    return steps | {"reward": np.asarray(rewards, float)} | more


@pytest.mark.parametrize("least", [0, 1])
def test_a_count_of_something_else_is_asked_about(least):
    rng = np.random.default_rng(0)
    buys = rng.random(4000) < 0.1
    visits = one_step(buys, count=least + buys * rng.integers(1, 9, 4000))
    assert "--column count=)" in question(visits, gamma=0, **GAINS)
    assert just_below(
        fit(visits, {"columns": {"count": []}}, gamma=0, **GAINS).lower_bound, 0.1, 0.3
    )


@pytest.mark.parametrize("name", ["n", "size", "freq", "weight", "count_star()", "Anzahl"])
def test_counts_by_another_name_are_asked_about(name):
    states = np.arange(200).repeat(2)
    grouped = one_step([0, 1] * 200, state=states, next_state=states, **{name: [995, 5] * 200})
    assert f"--column count={name}" in question(grouped, gamma=0, **GAINS)
    assert fit(grouped, {"columns": {"count": name}}, gamma=0, **GAINS).lower_bound <= 0.005


def test_a_weight_that_is_no_count_is_not_asked_about():
    rng = np.random.default_rng(0)
    visits = one_step(rng.random(2000) < 0.5, weight=rng.integers(50, 99, 2000))
    assert just_below(fit(visits, gamma=0, **GAINS).lower_bound, 0.5)


@pytest.mark.parametrize("lacking", [(), ("episode",)])
def test_missing_steps_are_refused(lacking):
    steps = pd.DataFrame(without(leaving(0, 1, limits=[20], episodes=200), *lacking))
    paid = steps[np.random.default_rng(0).random(len(steps)) < 0.6]
    assert "but index" in question(paid, gamma=0.9, **GAINS)


def test_repeated_steps_and_jumps_are_refused():
    steps = pd.DataFrame(leaving(0, 1, limits=[5], episodes=20))
    asked = question(steps.loc[steps.index.repeat(10)], gamma=0.9, **GAINS)
    assert "index 0: it is step 0, but index 1 is step 0" in asked
    steps.loc[7, "next_state"] = 1
    asked = question(steps, gamma=0.9, **GAINS)
    assert "index 7: its next state is 1, but index 8 is in state 0" in asked


def pilot_and_winners():
    """Forty fair coins are tried, and then only the five luckiest. The pilot has the high ids."""
    rng = np.random.default_rng(0)
    actions = rng.integers(40, size=4000)
    wins = rng.random(8000) < 0.5
    best = np.argsort(np.bincount(actions, wins[:4000]) / np.bincount(actions))[-5:]
    ids = np.roll(np.arange(8000), 4000)
    return one_step(wins, action=np.append(actions, rng.choice(best, 4000)), episode=ids)


def test_ids_and_rows_that_disagree_in_order_need_a_time():
    steps = pilot_and_winners()
    assert "--column time=" in question(steps, gamma=0, **GAINS)
    clean = fit(without(steps, "episode"), gamma=0, **GAINS).lower_bound
    times = pd.date_range("2024-06-11", periods=8000, freq="min")
    assert fit(steps | {"time": times}, gamma=0, **GAINS).lower_bound == clean <= 0.5
    shuffled = pd.DataFrame(steps | {"when": times.astype(str)}).sample(frac=1, random_state=0)
    assert fit(shuffled, {"columns": {"time": "when"}}, gamma=0, **GAINS).lower_bound == clean


def test_a_shuffled_or_sorted_file_with_ids_gives_the_clean_result():
    steps = pd.DataFrame(pilot_and_winners() | {"episode": np.arange(8000), "step": 0})
    clean = fit(steps, gamma=0, **GAINS).lower_bound
    assert fit(steps.sample(frac=1, random_state=0), gamma=0, **GAINS).lower_bound == clean
    assert fit(steps.sort_values("reward", kind="stable"), gamma=0, **GAINS).lower_bound == clean


@pytest.mark.parametrize("start", [0, None])
def test_a_constant_id_changes_nothing(start):
    steps = one_step(np.random.default_rng(0).random(4000) < 0.5, terminated=np.zeros(4000))
    plain = fit(steps, gamma=0.9, start=start, **GAINS).lower_bound
    assert (
        fit(steps | {"episode": [7] * 4000}, gamma=0.9, start=start, **GAINS).lower_bound == plain
    )
    assert just_below(plain, 5)


def test_copies_that_take_turns_without_next_states_are_asked_about():
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.integers(2, size=(1000, 6)), axis=0).ravel() % 7
    steps = without(one_step(states == 0, state=states, terminated=0 * states), "next_state")
    assert "6 environments took turns" in question(steps, gamma=0.9, **GAINS)


def test_an_observation_may_have_an_axis_of_length_one():
    states = np.arange(400) % 4
    steps = one_step(np.ones(400), state=states[:, None], action=states, next_state=states[:, None])
    policy = fit(steps, gamma=0, **GAINS).policy
    assert [policy[np.array([3])], policy[np.array([[2.0]])], policy[np.int8(1)]] == [3, 2, 1]


def test_a_policy_finds_a_state_as_pandas_reads_it(tmp_path):
    (tmp_path / "log.csv").write_text("x,y,action,reward\n4,1,go,0\n4,2-3,punt,0\n4,2-3,punt,0\n")
    log = drqi.read_log(tmp_path / "log.csv", columns={"state": ["x", "y"]})
    policy = drqi.fit(log, gamma=0, method="clone", **GAINS).policy
    assert (policy[4, "1"], policy["4", 1.0], policy[5, 1]) == ("go", "go", "punt")
    for no_state in (None, np.nan, (4, np.nan), 4, (4, 1, 0)):
        with pytest.raises(drqi.InputError):
            policy[no_state]


def test_inspect_invents_no_links_and_shows_the_question(cli, tmp_path):
    (tmp_path / "log.csv").write_text("state,action,reward\na,x,1\nb,x,0\na,y,1\n")
    report = json.loads(cli("inspect", tmp_path / "log.csv", "--json")[1])
    assert (report["order"], report["transitions"], report["suspicious"]) == ("unlinked", 3, [])
    status, _, err = cli("fit", tmp_path / "log.csv", "--gamma", 0.9, "--reward-range", 0, 1)
    assert (status, err) == (2, f"error: {report['questions'][0]}\n")
    settled = json.loads(
        cli("inspect", tmp_path / "log.csv", "--endings", "terminated", "--json")[1]
    )
    assert (settled["questions"], settled["episodes"]["terminated"]) == ([], 3)
