"""A stream counts what a log in memory counts, wherever its batches happen to end."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import drqi
from drqi.core import limits
from drqi.io.logs import write_log
from drqi.io.tables import database

ARGUMENTS = {
    "state": "states",
    "action": "actions",
    "reward": "rewards",
    "next_state": "next_states",
    "episode": "episodes",
    "step": "steps",
    "count": "counts",
}
STATES = st.sampled_from([0, 7, "007", (1, "a")])
MOVES = st.tuples(st.sampled_from(["go", 2]), st.sampled_from([0.0, -1.5, 0.1]), STATES)
ENDINGS = st.sampled_from([(True, False), (False, True), (True, True), (False, False)])
EPISODES = st.lists(
    st.tuples(STATES, st.lists(MOVES, min_size=1, max_size=4), ENDINGS), min_size=1, max_size=5
)
MORE_EXAMPLES = settings(max_examples=3 * settings().max_examples)


def rows_of(episodes):
    rows = []
    for name, (state, moves, ending) in zip(["b", -1, 3, "03", 9], episodes, strict=False):
        for step, (action, reward, reached) in enumerate(moves):
            ended, cut = ending if step == len(moves) - 1 else (False, False)
            rows.append(
                {"state": state, "action": action, "reward": reward, "next_state": reached}
                | {"terminated": ended, "truncated": cut, "episode": name, "step": step}
                | {"count": 1 + 2 * (step % 2)}
            )
            state = reached
    return rows


def table_of(rows, without=()):
    return {name: [row[name] for row in rows] for name in rows[0] if name not in without}


def entries(counted):
    fields = ("states", "actions", "next_states", "rewards", "counts", "steps", "starts")
    arrays = [getattr(counted, name) for name in fields]
    return (
        counted.state_space,
        counted.action_space,
        [a if a is None else a.tolist() for a in arrays],
    )


def assert_alike(source, log, cut):
    for name in ("has_episodes", "ordered", "declared"):
        assert getattr(source, name) == getattr(log, name), name
    assert len(source) == len(log)
    assert [q.kind for q in source.meaning.questions if q.kind != "columns"] == [
        q.kind for q in log.meaning.questions
    ]
    for by_step in (False, True)[: 1 + (log.has_episodes or log.steps is not None)]:
        assert entries(source.counted(by_step=by_step)) == entries(log.counted(by_step=by_step))
        found, expected = (one.split(cut, by_step=by_step) for one in (source, log))
        assert list(map(entries, found)) == list(map(entries, expected))


@MORE_EXAMPLES
@given(EPISODES, st.sets(st.sampled_from(["episode", "step", "terminated"])), st.data())
def test_equals_the_log_made_from_arrays(episodes, without, data):
    rows = rows_of(episodes)
    if data.draw(st.booleans(), "shuffled"):
        rows = data.draw(st.permutations(rows))
    is_counts = data.draw(st.integers(0, 4), "counts") == 4
    table = table_of(rows, without | ({"episode"} if is_counts else {"count"}))
    log = drqi.Log(**{ARGUMENTS.get(name, name): column for name, column in table.items()})
    cut = data.draw(st.integers(0, len(rows)), "cut")
    with mock.patch.object(database, "BATCH_ROWS", data.draw(st.integers(1, 5), "batch")):
        assert_alike(drqi.scan_log(table), log, cut)
        assert_alike(drqi.read_log(table), log, cut)


@MORE_EXAMPLES
@given(EPISODES, st.integers(1, 5))
def test_next_states_follow_from_the_order(episodes, batch):
    rows = rows_of([*episodes[:4], (0, [("go", 0.0, 0)], (True, False))])
    lengths = Counter(row["episode"] for row in rows)
    for row in rows:
        if row["terminated"] or row["step"] + 1 == lengths[row["episode"]]:
            row["next_state"] = None
    with mock.patch.object(database, "BATCH_ROWS", batch):
        log = drqi.read_log(table_of(rows, ("next_state", "count")))
    read = Counter(zip(log.steps.tolist(), log.states, log.next_states, strict=True))
    written = Counter((row["step"], row["state"], row["next_state"]) for row in rows)
    left_out = written - read
    assert read <= written
    assert all(reached is None for _, _, reached in left_out)
    assert any("left out" in note or "not be used" in note for note in log.notes) == bool(left_out)


def test_a_file_of_many_batches(tmp_path):
    log = drqi.sample("FrozenLake-v1", 20_000, seed=1)
    write_log(log, tmp_path / "log.csv")
    with mock.patch.object(database, "BATCH_ROWS", 3_000):
        stream = drqi.scan_log(tmp_path / "log.csv", state_space=16, action_space=4)
        assert_alike(stream, log, 8_192)


def test_interleaved_episodes_are_split_in_the_order_of_their_ids():
    table = {"episode": ["e10", "e9"] * 2, "state": [2, 0, 3, 1], "next_state": [3, 1, 4, 4]}
    earlier, later = drqi.scan_log(table | {"action": [0] * 4, "reward": [0] * 4}).split(2)
    assert (earlier.states.tolist(), later.states.tolist()) == ([0, 1], [2, 3])
    assert (earlier.starts.tolist(), later.starts.tolist()) == ([1, 0, 0, 0, 0], [0, 0, 1, 0, 0])


def test_steps_may_start_at_one_and_a_late_start_is_no_start():
    table = {"episode": [0, 0, 1], "step": [1, 2, 5], "state": [0, 1, 2], "next_state": [1, 2, 0]}
    log = drqi.read_log(table | {"action": [0] * 3, "reward": [0] * 3})
    assert log.counted().starts.tolist() == [1, 0, 0]
    (note,) = log.notes
    assert "lack their first step" in note


def test_a_tally_agrees_with_plain_counting():
    rng = np.random.default_rng(0)
    rows = rng.integers(-2, 2, size=(500, 4))
    counted = drqi.Log(*rows.T, steps=np.abs(rows[:, 0]) * 2**52).counted(by_step=True)
    found = zip(
        counted.states - 2,
        counted.actions - 2,
        counted.rewards,
        counted.next_states - 2,
        strict=True,
    )
    assert dict(zip(found, counted.counts, strict=True)) == Counter(map(tuple, rows))
    assert (np.diff(counted.steps) >= 0).all()


@pytest.mark.parametrize(
    ("part", "values", "cause"),
    [
        ("state", np.linspace(0.1, 0.9, 3000), "states that are fractional numbers"),
        ("action", np.arange(3000), "actions, and the limit is 100"),
    ],
)
def test_a_continuous_column_is_refused_before_the_rest_is_read(part, values, cause, monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 1500)
    monkeypatch.setattr(limits, "MAX_ACTIONS", 100)
    table = dict.fromkeys(("state", "action", "reward", "next_state"), np.zeros(3000))
    with pytest.raises(drqi.InputError, match=f"at least 1,500 {cause}"):
        drqi.scan_log(table | {part: values})
    assert len(drqi.scan_log(table | {part: values}, tabular=False)) == 3000


def rewarded(rewards):
    table = dict.fromkeys(("state", "action", "next_state"), np.zeros(len(rewards), dtype=int))
    return drqi.scan_log(table | {"reward": rewards})


def test_too_many_distinct_outcomes_are_refused_while_counting(monkeypatch):
    monkeypatch.setattr(database, "BATCH_ROWS", 10)
    stream = rewarded(np.arange(100) / 7)
    monkeypatch.setattr(limits, "MAX_OUTCOMES", 25)
    with pytest.raises(drqi.InputError, match=r"at least 40 distinct outcomes.*round them"):
        stream.counted()


@pytest.mark.parametrize("unit", [1, 0.01, np.pi])
def test_continuous_rewards_are_refused_while_reading(unit, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OUTCOMES", 500_000)
    assert len(rewarded(np.arange(500_000) * unit)) == 500_000
    with pytest.raises(drqi.InputError, match="distinct outcomes"):
        rewarded(np.arange(700_000) * unit)
