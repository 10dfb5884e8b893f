"""Sound logs are answered, and logs with the habits of real loggers get no false bound."""

import numpy as np
import pandas as pd
import pytest
from tests.depth import IS_DEEP
from tests.learn.logs import habits
from tests.learn.logs.worlds import World

import drqi

# The checks are the same for every method, and this one is the quickest.
QUICK = {"method": "tv", "iterations": 1}


def trajectories(rng):
    return World.drawn(rng).log(rng, 1500, rng.choice([5, 30, np.inf]), rng.choice([1, 4]))


def one_long_trajectory(rng):
    log = World.drawn(rng, rng.choice([1, 5, 100]), may_end=False).log(rng, 1500)
    return log[["state", "action", "reward", "next_state"]]


def a_collector_that_learns(rng):
    return World.drawn(rng, rng.choice([1, 5, 100])).log(rng, 1500, 20, learns=True)


def harmless_columns(rng):
    log = trajectories(rng)
    weather = rng.integers(3, size=len(log))
    # The weather is drawn afresh at each step, and now and then spoils the reward.
    spoiled = log.reward.where((weather > 0) | (rng.random(len(log)) < 0.3), log.reward.min())
    stamps = pd.date_range("2024-01-01", periods=len(log), freq="min")
    more = {"noise": rng.normal(size=len(log)), "clerk": log.episode % 7, "stamp": stamps}
    return log.assign(
        reward=spoiled, weather=weather, place="ward " + log.state.astype(str), **more
    )


def a_shuffled_file(rng):
    log = a_collector_that_learns(rng) if rng.random() < 0.5 else trajectories(rng)
    return log.sample(frac=1, random_state=rng)


def outcome(log, **arguments):
    """The fit, or None if the log is asked about or its bound is withheld."""
    try:
        found = drqi.fit(drqi.read_log(log.drop(columns="copy", errors="ignore")), **arguments)
    except drqi.InputError:
        return None
    return None if found.lower_bound is None else found


@pytest.mark.parametrize(
    "kind",
    [trajectories, one_long_trajectory, a_collector_that_learns, harmless_columns, a_shuffled_file],
)
@pytest.mark.deep(but_one_in=2)
def test_of_many_sound_logs_at_most_one_is_stopped(kind):
    logs = (kind(np.random.default_rng(seed)) for seed in range(200 if IS_DEEP else 25))
    stopped = [outcome(log, gamma=0.9, reward_range=(-1, 1), **QUICK) is None for log in logs]
    print(f"{kind.__name__}: {np.flatnonzero(stopped)} stopped")
    assert sum(stopped) <= 1


def test_a_collector_that_leaves_each_action_after_its_first_loss():
    """Each pair's rows are wins and then one loss, as if they were sorted."""
    for seed in range(20):
        runs = np.random.default_rng(seed).geometric(0.2, 1000)
        wins = ~np.isin(np.arange(runs.sum()), np.cumsum(runs) - 1)
        log = {"state": 0, "action": np.arange(1000).repeat(runs), "reward": wins, "terminated": 1}
        assert outcome(pd.DataFrame(log), gamma=0, reward_range=(0, 1), **QUICK)


def leaves_no_trace(chosen, log):
    """Some habits show only in the order of the rows, or in their steps."""
    lacks_steps = "step" not in log
    loses_order = habits.grouped in chosen or habits.shuffled in chosen
    has_copies = "copy" in log and log["copy"].any()
    if habits.drops_unpaid_steps in chosen:
        # Once copies no longer take turns, their rows look as if they were drawn singly.
        loses_order |= has_copies and "episode" not in log
        return lacks_steps and (loses_order or "next_state" not in log or log.state.nunique() == 1)
    if habits.rewards_come_a_step_late in chosen:
        # Once they are sorted apart, nothing shows whose row came before.
        loses_order |= has_copies and habits.best_episodes_last in chosen
    alters_rows = habits.rewards_come_a_step_late, habits.padding, habits.autoreset_in_the_same_step
    return loses_order and any(habit in chosen for habit in alters_rows)


def test_late_rewards_of_copies_that_only_their_ids_tell_apart():
    rng = np.random.default_rng(0)
    world = World(
        np.ones((1, 2, 1)), np.full((1, 2), 0.05), np.array([[0.9, 0.3]]), 0, np.ones(1), 0.9
    )
    log = world.log(rng, 3000, copies=3).drop(columns="step")
    assert outcome(log, **world.arguments)
    assert outcome(habits.rewards_come_a_step_late(log, rng, world), **world.arguments) is None


def test_gaps_in_trajectories_that_only_an_unused_column_tells_apart():
    rng = np.random.default_rng(0)
    world = World.drawn(rng, n_states=5)
    log = world.log(rng, 3000, copies=4)
    log = log.iloc[
        np.argsort(log.index + 30 * log["copy"] * np.sin(log.index / 200), kind="stable")
    ]
    log = log.drop(columns=["episode", "step"])
    assert not drqi.read_log(log).meaning.questions
    (question,) = drqi.read_log(habits.drops_unpaid_steps(log, rng, world)).meaning.questions
    assert "with the same 'copy'" in question.message


@pytest.mark.parametrize("part", range(4 if IS_DEEP else 1))
def test_the_habits_of_real_loggers_give_no_false_bound(part):
    false, answered, draws = [], 0, 1000 if IS_DEEP else 30
    for seed in range(part * draws, (part + 1) * draws):
        rng = np.random.default_rng(seed)
        world = World.drawn(rng)
        log = world.log(rng, 6000, rng.choice([4, 12, 40]), rng.choice([1, 1, 3]))
        picks = rng.choice(len(habits.HABITS), rng.integers(1, 4), replace=False)
        chosen = [habits.HABITS[pick] for pick in sorted(picks)]
        for habit in chosen:
            log = habit(log, rng, world)
        # At this delta, a bound that is too high is no accident.
        found = outcome(log, delta=1e-4, **world.arguments)
        answered += found is not None
        if (
            found
            and found.lower_bound > world.value(found.policy)
            and not leaves_no_trace(chosen, log)
        ):
            false.append((seed, [habit.__name__ for habit in chosen]))
    assert not false
    assert answered > draws / 4
