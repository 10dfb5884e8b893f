"""Tables as SQL and pandas leave them, each beside the sound table that it came from."""

import numpy as np
import pandas as pd
import pytest
from tests.learn.logs.outcomes import GAINS, fit, question, refuted
from tests.learn.logs.worlds import World

import drqi

ROWS = 8000
BANDIT, SINGLE = {"gamma": 0} | GAINS, {"endings": "terminated"}
WORLD = World.drawn(np.random.default_rng(4), 3)
STEPS = WORLD.log(np.random.default_rng(0), ROWS).drop(columns=["copy", "truncated"])


def is_answered(table, reading=None):
    found = fit(table, reading, **WORLD.arguments)
    return found.lower_bound <= WORLD.value(found.policy)


def test_dropna_after_a_shift_removes_every_ending():
    shifted = STEPS.assign(next_state=STEPS.groupby("episode").state.shift(-1))
    assert is_answered(shifted)
    assert "dropna" in question(shifted.dropna(), **WORLD.arguments)


def test_a_shift_leaves_the_next_state_of_a_cut_row_blank():
    steps = WORLD.log(np.random.default_rng(0), ROWS, 4).drop(columns="copy")
    blank = steps.assign(next_state=steps.groupby("episode").state.shift(-1))
    bounds = [
        fit(t, **WORLD.arguments).lower_bound for t in (blank, blank.drop(columns="next_state"))
    ]
    assert bounds[0] == bounds[1] is not None


@pytest.mark.parametrize("name", ["user_id", "sessionId", "Patient"])
def test_rows_of_other_subjects_are_not_linked_up(name):
    bare = STEPS.drop(columns="next_state").rename(columns={"episode": name})
    mixed = bare.sample(frac=1, random_state=0)
    assert repr(name) in question(mixed, **WORLD.arguments)
    assert is_answered(bare)
    assert is_answered(mixed, {"columns": {"episode": name}})


@pytest.mark.parametrize("name", ["timestamp", "created_at", "turn"])
def test_the_newest_row_first(name):
    steps = STEPS[["episode", "state", "action", "reward"]].assign(**{name: STEPS.index})
    assert "goes back" in question(steps[::-1], SINGLE, **WORLD.arguments)
    timed = SINGLE | {"columns": {"time": name}}
    bounds = [fit(t, timed, **WORLD.arguments).lower_bound for t in (steps, steps[::-1])]
    assert bounds[0] == bounds[1] is not None


def test_subjects_who_were_lost_did_not_end():
    steps = STEPS[STEPS.step <= np.random.default_rng(0).geometric(0.3, ROWS)[STEPS.episode]]
    done = ~steps.episode.duplicated(keep="last")
    steps = steps.assign(done=done, next_state=steps.next_state.mask(steps.terminated, 9))
    marked = steps.assign(censored=done & ~steps.terminated).drop(columns="terminated")
    assert "'censored'" in question(marked, **WORLD.arguments)
    assert "lost subject" in question(steps.drop(columns="terminated"), **WORLD.arguments)
    assert is_answered(marked, {"columns": {"truncated": "censored"}})


def test_a_flag_that_says_the_opposite():
    steps = STEPS.assign(not_done=~STEPS.terminated).drop(columns="terminated")
    assert "negation" in question(steps, **WORLD.arguments)


def visits(is_frail, rng, steers=True):
    """The action does nothing. Frail subjects do worse and, if that steers, are seldom treated."""
    treated = rng.random(ROWS) < np.where(is_frail & steers, 0.1, 0.9)
    recovered = rng.random(ROWS) < np.where(is_frail, 0.2, 0.8)
    return pd.DataFrame({"state": 0, "action": treated * 1, "reward": recovered * 1})


def hidden_in(kind, rng, steers):
    is_frail, noise = rng.random(ROWS) < 0.5, rng.random(ROWS)
    users = rng.integers(ROWS // 4, size=ROWS)
    is_frail = is_frail[users] if kind == "user" else is_frail
    table = visits(is_frail, rng, steers)
    chance = np.where(is_frail & steers, 0.1, 0.9)
    hours = 24 * rng.integers(300, size=ROWS) + 12 * (noise + is_frail)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, unit="h").round("s")
    columns = {
        "user": users,
        "propensity": np.where(table.action, chance, 1 - chance),
        "income": [f"${amount:,.2f}" for amount in 6e4 - 4e4 * is_frail + 9e3 * noise],
        "record": [{"frail": bool(flag), "id": at} for at, flag in enumerate(is_frail)],
        "features": [[level, float(flag)] for flag, level in zip(is_frail, noise, strict=True)],
        "stamp": times,
        "local": times.strftime("%m/%d/%Y %H:%M"),
        "episode": [f"{'ICU' if flag else 'WARD'}-{at}" for at, flag in enumerate(is_frail)],
    }
    if kind == "index":
        return table.set_index(pd.Index(is_frail, name="index"))
    if kind == "pair":
        return table.assign(pair=noise < 0.5, other=(noise < 0.5) ^ is_frail)
    return table.assign(**{kind: columns[kind]})


SHAPES = "user propensity income record features stamp local episode index pair"


@pytest.mark.parametrize("kind", SHAPES.split())
@pytest.mark.deep(but_one_in=3)
def test_a_confounder_is_found_in_any_shape(kind):
    confounded, sound = (hidden_in(kind, np.random.default_rng(0), on) for on in (True, False))
    assert f"column:{kind}" in refuted(fit(confounded, SINGLE, **BANDIT))
    plain = sound[["state", "action", "reward"]].reset_index(drop=True)
    held = [drqi.fit(drqi.read_log(each, **SINGLE), **BANDIT) for each in (sound, plain)]
    assert held[0].lower_bound == held[1].lower_bound > 0


def clicks(rng, chances=0.3):
    won = rng.random(ROWS) < chances
    return pd.DataFrame({"state": 0, "action": rng.integers(2, size=ROWS), "reward": won * 1})


def test_a_join_repeats_the_rows_that_paid():
    table = clicks(np.random.default_rng(0)).assign(impression=range(ROWS))
    joined = pd.concat([table, table[table.reward > 0]]).sample(frac=1, random_state=0)
    assert "more than once" in refuted(fit(joined, SINGLE, **BANDIT))["column:impression"]
    assert fit(table.sample(frac=1, random_state=0), SINGLE, **BANDIT).lower_bound < 0.3


@pytest.mark.parametrize(("name", "mark"), [("sample_weight", 5), ("samplingRate", 0.2)])
def test_rows_that_were_thinned_out_by_their_outcome(name, mark):
    table = clicks(np.random.default_rng(0))
    kept = table[(table.reward > 0) | (table.index % 5 == 0)]
    weighted = kept.assign(**{name: np.where(kept.reward, 1, mark)})
    assert "thinned out" in question(weighted, SINGLE, **BANDIT)
    assert fit(table.assign(**{name: table.action + 1}), SINGLE, **BANDIT).lower_bound < 0.3


@pytest.mark.parametrize("digits", [4, 17])
def test_means_are_not_taken_for_rewards_without_noise(digits):
    table = clicks(np.random.default_rng(0))
    means = table.groupby(["state", "action"]).reward.agg(reward="mean", count="size").round(digits)
    assert "mean" in question(means, SINGLE, **BANDIT)
    assert fit(table.value_counts().reset_index(), SINGLE, **BANDIT).lower_bound < 0.3


@pytest.mark.parametrize("last", [400, 900])
def test_a_change_near_the_end_of_the_log(last):
    chances = np.where(np.arange(ROWS) < ROWS - last, 0.35, 0.1)
    assert "drift" in refuted(fit(clicks(np.random.default_rng(0), chances), SINGLE, **BANDIT))


def test_a_list_is_no_choice_of_action():
    with pytest.raises(drqi.InputError, match="action: probability"):
        drqi.certify(drqi.read_log(STEPS), {0: [0.5, 0.5]}, **WORLD.arguments)
