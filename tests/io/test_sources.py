"""Every kind of source, written by the library whose format it is."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import drqi
from drqi.core.counts import ENDED

COLUMNS = {
    "state": ["007", "b", "007"],
    "action": [1, 0, 1],
    "reward": [0.1, -2.0, 0.1],
    "next_state": ["b", None, "b"],
    "terminated": [False, True, False],
}
OUTCOMES = {("007", 1, 0.1, "b"): 2, ("b", 0, -2.0, None): 1}


def outcomes(source):
    counted = source.counted()
    states = [*counted.state_space, None]
    assert states[ENDED] is None
    rows = zip(counted.states, counted.actions, counted.rewards, counted.next_states, strict=True)
    keys = [(states[s], counted.action_space[a], r, states[t]) for s, a, r, t in rows]
    return dict(zip(keys, counted.counts.tolist(), strict=True))


WRITERS = {
    "log.csv": lambda frame, path: frame.to_csv(path),
    "log.tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "log.parquet": lambda frame, path: frame.astype({"state": "category"}).to_parquet(path),
    "log.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "log.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files_that_pandas_wrote(name, tmp_path):
    WRITERS[name](pd.DataFrame(COLUMNS), tmp_path / name)
    assert outcomes(drqi.read_log(tmp_path / name)) == OUTCOMES


@pytest.mark.parametrize(
    "kind", [dict, pd.DataFrame, pa.table, lambda given: pd.DataFrame(given).convert_dtypes()]
)
def test_tables_in_memory(kind):
    assert outcomes(drqi.read_log(kind(COLUMNS))) == OUTCOMES


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl"])
def test_lists_are_tuples(name, tmp_path):
    frame = pd.DataFrame({"state": [(1, 2)], "action": 0, "reward": 1, "next_state": [(1, 3)]})
    WRITERS["log.jsonl"](frame, tmp_path / name) if "json" in name else frame.to_parquet(
        tmp_path / name
    )
    assert outcomes(drqi.read_log(tmp_path / name)) == {((1, 2), 0, 1, (1, 3)): 1}


@pytest.mark.parametrize("kind", [pa.table, lambda given: pd.DataFrame(given, dtype="Int64")])
def test_large_integers_beside_gaps_keep_their_digits(kind):
    rows = {"state": [0, 0], "action": [0, 0], "reward": [0, 0], "terminated": [0, 1]}
    log = drqi.read_log(kind(rows | {"next_state": [2**60 + 1, None]}))
    assert log.state_space == (0, 2**60 + 1)


def test_a_json_key_that_appears_late_is_not_overlooked(tmp_path):
    row = {"state": 0, "action": 0, "reward": 0, "next_state": 0}
    lines = [json.dumps(row)] * 30_000 + [json.dumps(row | {"terminated": True})]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    with pytest.raises(drqi.InputError, match="row 1: terminated has no value"):
        drqi.read_log(tmp_path / "log.jsonl")


def test_several_columns_make_a_tuple(tmp_path):
    (tmp_path / "log.csv").write_text(
        "Sum,Ace,move,pay,sum2,ace2,end\n14,TRUE,hit,0,12,false,0\n12,False,hit,-1,,,1\n"
    )
    names = {"state": ["sum", "ace"], "next_state": ["sum2", "ace2"], "terminated": "end"}
    log = drqi.read_log(tmp_path / "log.csv", columns=names | {"action": "move", "reward": "pay"})
    assert repr(log.state_space) == "((12, False), (14, True))"
    assert outcomes(log) == {
        ((14, True), "hit", 0, (12, False)): 1,
        ((12, False), "hit", -1, None): 1,
    }


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"stat": "x"}, "no column 'stat' to map"),
        ({"terminated": "x"}, "has no column 'x'"),
        ({"reward": ["reward", "action"]}, "reward must be one column"),
        ({"state": ["state", "action"]}, "state has 2 columns, but next_state has 1"),
    ],
)
def test_a_wrong_mapping_is_refused(columns, cause):
    with pytest.raises(drqi.InputError, match=cause):
        drqi.read_log(COLUMNS, columns=columns | {"action": "action"})


def test_a_table_of_counts():
    log = drqi.read_log(COLUMNS | {"count": [5, 0, 2]})
    assert outcomes(log) == {("007", 1, 0.1, "b"): 7}
    assert (len(log), log.ordered, log.has_episodes) == (7, False, False)


@pytest.mark.parametrize("counts", [[1, -1, 1], [1, 0.5, 1]])
def test_counts_are_whole(counts):
    with pytest.raises(drqi.InputError, match=r"index 1: count .* not a whole number"):
        drqi.read_log(COLUMNS | {"count": counts})


def d4rl():
    """Three episodes: one that terminates, one of a terminal row, and one that times out."""
    return {
        "observations": np.array([[0], [1], [2], [3], [3], [3]], dtype=np.float32),
        "actions": np.zeros((6, 1), dtype=np.float32),
        "rewards": np.array([0, 5, 7, 1, 1, 1], dtype=np.float32),
        "terminals": np.array([0, 1, 1, 0, 0, 0], dtype=np.float32),
        "timeouts": np.array([0, 0, 0, 0, 0, 1], dtype=np.float32),
    }


def test_d4rl_arrays(tmp_path):
    np.savez(tmp_path / "log.npz", **d4rl())
    for log in (drqi.read_log(d4rl()), drqi.read_log(tmp_path / "log.npz")):
        expected = {(0, 0, 0, 1): 1, (1, 0, 5, None): 1, (2, 0, 7, None): 1, (3, 0, 1, 3): 2}
        assert outcomes(log) == expected
        assert log.counted().starts.tolist() == [1, 0, 1, 1]
        assert "1 of the rows could not be used" in log.notes[0]


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(drqi.InputError, match="'rewards' has 5 rows, but 'observations' has 6"):
        drqi.read_log(d4rl() | {"rewards": np.zeros(5)})


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"episode": [0, 1, 1]}, "no flag says how"),
        ({"step": [0, 1, 3]}, "index 1: it is step 1, but index 2 is step 3"),
        ({"count": [1, 1, 1]}, "needs the column 'next_state'"),
        ({"truncated": [1, 1, 1]}, "no row has a next state"),
    ],
)
def test_next_states_are_not_guessed(more, cause):
    rows = {"state": [0, 1, 2], "action": [0] * 3, "reward": [0] * 3} | more
    with pytest.raises(drqi.InputError, match=cause):
        drqi.fit(drqi.read_log(rows), gamma=0.5, reward_range=(0, 1))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1"])
def test_a_dataset_that_minari_wrote(name, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    import gymnasium
    from minari.data_collector import EpisodeBuffer

    env, rows, buffers = gymnasium.make(name, max_episode_steps=4), [], []
    env.action_space.seed(0)
    for seed in range(8):
        steps, seen = [], [env.reset(seed=seed)[0]]
        while not (steps and any(steps[-1][2:])):
            action = int(env.action_space.sample())
            state, reward, ended, cut, _ = env.step(action)
            rows.append((seen[-1], action, reward, state, ended, cut))
            steps.append((action, reward, ended, cut))
            seen.append(state)
        actions, rewards, ended, cut = map(list, zip(*steps, strict=True))
        if isinstance(state, tuple):
            seen = tuple(map(list, zip(*seen, strict=True)))
        buffers.append(
            EpisodeBuffer(
                observations=seen,
                actions=actions,
                rewards=rewards,
                terminations=ended,
                truncations=cut,
            )
        )
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset = minari.create_dataset_from_buffers("walk-v0", buffers, env=env)
    for source in (dataset, tmp_path / "walk-v0", tmp_path / "walk-v0/data/main_data.hdf5"):
        log = drqi.read_log(source)
        read = (
            log.states,
            log.actions,
            log.rewards,
            log.next_states,
            log.terminated,
            log.truncated,
        )
        assert list(zip(*read, strict=True)) == rows
        assert log.counted().starts.sum() == 8


def test_an_episode_without_its_last_observation_is_named():
    episode = SimpleNamespace(id=4, observations=[0, 1], actions=[0, 0], rewards=[0, 0])
    with pytest.raises(drqi.InputError, match="episode 4 has 2 observations for 2 actions"):
        drqi.read_log(SimpleNamespace(iterate_episodes=lambda: [episode]))
