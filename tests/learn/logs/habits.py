"""What real loggers do to an honest log. A habit that needs a lost column changes nothing."""

import numpy as np
import pandas as pd

FLAGS = ["terminated", "truncated"]


def has(log, *names):
    return all(name in log for name in names)


def stops(log):
    return log.terminated | log.truncated


def done_includes_time_limits(log, rng, world):
    return log.assign(done=stops(log)).drop(columns=FLAGS) if has(log, *FLAGS) else log


def done_beside_truncated(log, rng, world):
    return log.assign(done=stops(log)).drop(columns="terminated") if has(log, *FLAGS) else log


def stable_baselines(log, rng, world):
    if not has(log, *FLAGS):
        return log
    return log.assign(dones=stops(log), timeouts=log.truncated & ~log.terminated).drop(
        columns=FLAGS
    )


def scope_rl(log, rng, world):
    return log.rename(columns={"terminated": "done", "truncated": "terminal"})


def autoreset_in_the_next_step(log, rng, world):
    if not has(log, *FLAGS, "next_state", "episode", "copy"):
        return log
    previous = log.groupby("copy").shift(1)
    after = stops(log).groupby(log["copy"]).shift(1, fill_value=False)
    fillers = log[after].assign(state=previous.next_state[after].astype(int), reward=0)
    fillers = fillers.assign(next_state=log.state[after], terminated=False, truncated=False)
    log = pd.concat([fillers, log]).sort_index(kind="stable")
    turns = log.groupby("copy").cumcount()
    log = log.iloc[np.lexsort((log["copy"], turns))].reset_index(drop=True)
    log = log[log.groupby("copy").cumcount() < log["copy"].value_counts().min()]
    return log.assign(step=log.groupby("episode").cumcount()) if has(log, "step") else log


def autoreset_in_the_same_step(log, rng, world):
    if not has(log, *FLAGS, "next_state", "copy"):
        return log
    following = log.groupby("copy").state.shift(-1).fillna(log.next_state).astype(int)
    return log.assign(next_state=log.next_state.where(~stops(log), following))


def padding(log, rng, world):
    if not has(log, *FLAGS, "episode", "step"):
        return log
    log = log.sort_values(["episode", "step"])
    last = log[log.terminated]
    pads = last.loc[last.index.repeat(np.maximum(log.step.max() - last.step, 0).clip(upper=12))]
    pads = pads.assign(step=pads.step + 1 + pads.groupby(level=0).cumcount())
    zeros = dict.fromkeys({"state", "action", "reward", "next_state"} & set(log), 0)
    return pd.concat([log, pads.assign(**zeros)]).sort_values(
        ["episode", "step"], ignore_index=True
    )


def sorted_by(*names):
    def habit(log, rng, world):
        return log.sort_values([name for name in names if name in log], kind="stable")

    habit.__name__ = f"sorted by {names}"
    return habit


def best_episodes_last(log, rng, world):
    if not has(log, "episode"):
        return log
    return log.iloc[np.argsort(log.groupby("episode").reward.transform("sum"), kind="stable")]


def shuffled(log, rng, world):
    return log.sample(frac=1, random_state=rng)


def grouped(log, rng, world):
    kept = log.drop(columns=["copy", "episode", "step"], errors="ignore")
    if has(log, "count") or has(log, "n"):
        return log
    return kept.groupby(list(kept)).size().reset_index(name=rng.choice(["count", "n"]))


def drops_unpaid_steps(log, rng, world):
    return log[(log.reward > world.low) | (rng.random(len(log)) < 0.5)]


def repeats_rows(log, rng, world):
    return log.iloc[np.arange(len(log)).repeat(rng.integers(2, 6))]


def is_there_twice(log, rng, world):
    return pd.concat([log, log], ignore_index=True)


def lacks(*names):
    def habit(log, rng, world):
        return log.drop(columns=list(names), errors="ignore")

    habit.__name__ = f"lacks {names}"
    return habit


def rewards_come_a_step_late(log, rng, world):
    return log.assign(reward=log.reward.shift(1, fill_value=world.low))


# These come first, since they are done while the log is written.
WHILE_LOGGING = [
    autoreset_in_the_next_step,
    autoreset_in_the_same_step,
    rewards_come_a_step_late,
    padding,
    done_includes_time_limits,
    done_beside_truncated,
    stable_baselines,
    scope_rl,
]
AFTERWARDS = [
    drops_unpaid_steps,
    repeats_rows,
    is_there_twice,
    best_episodes_last,
    sorted_by("reward"),
    sorted_by("state", "action", "reward"),
    shuffled,
    grouped,
    lacks("next_state"),
    lacks("episode"),
    lacks("step"),
    lacks("episode", "step"),
    lacks("truncated"),
    lacks("terminated", "truncated"),
]
HABITS = WHILE_LOGGING + AFTERWARDS
