"""Datasets that Minari wrote: whole, with their spaces, and without running what they name."""

import json
import shutil
import sys
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

import drqi
from drqi.io.tables.table import Table

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
formats = pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
STATES, ACTIONS = spaces.Discrete(50_000), spaces.Discrete(3, start=-1)


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def recorded(data_format, lengths, space=STATES, observations=None):
        """In step t the state is t, and the reward is the episode's number."""
        buffers = [
            minari.data_collector.EpisodeBuffer(
                observations=np.arange(n + 1) if observations is None else observations,
                actions=np.zeros(n, dtype=np.int64),
                rewards=np.full(n, float(number)),
                terminations=np.arange(n) == n - 1,
                truncations=np.zeros(n, dtype=bool),
            )
            for number, n in enumerate(lengths)
        ]
        dataset = minari.create_dataset_from_buffers(
            "walk-v0",
            buffers,
            observation_space=space,
            action_space=ACTIONS,
            data_format=data_format,
        )
        return dataset, tmp_path / "walk-v0"

    return recorded


def edit(folder, **changes):
    """Change the metadata. None removes a field."""
    path = folder / "data" / "metadata.json"
    fields = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in fields.items() if value is not None}))


def states(source):
    blocks = Table(source, ["state"]).blocks()
    return [label for block in blocks for label in block.labels("state").expanded()]


@formats
def test_long_episodes_are_read_whole(record, data_format):
    for source in record(data_format, [40_000, 40_000]):
        log = drqi.read_log(source)
        assert log.states.tolist() == 2 * list(range(40_000))
        assert log.rewards.tolist() == [0] * 40_000 + [1] * 40_000


def test_pieces_of_an_episode_in_the_wrong_order_are_refused(record):
    _, folder = record("arrow", [5])
    path = folder / "data" / "0" / "part-0.arrow"
    (batch,) = pa.ipc.open_file(path.read_bytes()).read_all().to_batches()
    with pa.ipc.new_file(path, batch.schema) as file:
        file.write_batch(batch[4:])
        file.write_batch(batch[:4])
    with pytest.raises(drqi.InputError, match="out of order"):
        states(folder)


@formats
def test_an_episode_that_the_metadata_does_not_count(record, data_format):
    _, folder = record(data_format, [2, 3])
    edit(folder, total_episodes=1)
    assert states(folder) == states(minari.load_dataset("walk-v0")) == [0, 1, 0, 1, 2]
    edit(folder, total_steps=2)
    with pytest.raises(drqi.InputError, match=r"has 5 steps, but .* total_steps is 2"):
        states(folder)


@formats
def test_a_filtered_dataset_gives_its_own_episodes(record, data_format):
    dataset, _ = record(data_format, [2, 3, 1])
    assert states(dataset.filter_episodes(lambda episode: episode.id == 1)) == [0, 1, 2]


def test_a_missing_episode_is_refused(record):
    _, folder = record("arrow", [2, 3])
    shutil.rmtree(folder / "data" / "1")
    with pytest.raises(drqi.InputError, match="total_steps is 5"):
        states(folder)


@formats
def test_a_truncated_file_is_refused(record, data_format):
    _, folder = record(data_format, [2, 3])
    path = max(folder.rglob(f"*.{data_format}"))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(drqi.InputError, match="damaged"):
        states(folder)


TWO = spaces.Discrete(2)
SPACES = [
    (spaces.Discrete(3, start=5), np.array([6, 5]), 6, [5, 6, 7]),
    (spaces.MultiDiscrete([2, 3]), np.array([[1, 2], [0, 0]]), (1, 2), product([0, 1], [0, 1, 2])),
    (spaces.MultiDiscrete([2]), np.array([[1], [0]]), 1, [0, 1]),
    (
        spaces.Tuple([TWO, spaces.MultiDiscrete([2], start=[7])]),
        (np.array([1, 0]), np.array([[8], [7]])),
        (1, (8,)),
        product([0, 1], [(7,), (8,)]),
    ),
    (
        spaces.Dict(y=TWO, x=spaces.Discrete(3)),
        {"y": np.array([1, 0]), "x": np.array([2, 0])},
        (2, 1),
        product([0, 1, 2], [0, 1]),
    ),
]


@formats
@pytest.mark.parametrize(
    ("space", "seen", "first", "members"), [(*case[:3], list(case[3])) for case in SPACES]
)
def test_finite_spaces_are_declared(record, data_format, space, seen, first, members):
    for source in record(data_format, [1], space, seen):
        assert list(map(list, Table(source, ["state"]).reader.spaces)) == [members, [-1, 0, 1]]
        assert states(source) == [first]


@pytest.mark.parametrize(
    ("space", "seen", "first"),
    [
        (spaces.Box(0, 9, (1,)), np.array([[3.0], [4.0]], dtype=np.float32), 3),
        (spaces.Discrete(2**62), np.array([2**61 + 1, 0]), 2**61 + 1),
        (spaces.Text(3), ["ab", "c"], "ab"),
    ],
)
@formats
def test_other_spaces_are_not_declared(record, data_format, space, seen, first):
    _, folder = record(data_format, [1], space, seen)
    assert Table(folder, ["state"]).reader.spaces is None
    assert states(folder) == [first]


@formats
@pytest.mark.parametrize("missing", ["observation_space", "action_space"])
def test_the_entry_point_is_never_imported(record, data_format, missing, tmp_path, monkeypatch):
    _, folder = record(data_format, [2])
    (tmp_path / "named_by_the_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    spec = EnvSpec("Walk-v0", entry_point="named_by_the_file:make").to_json()
    edit(folder, env_spec=spec, **{missing: None})
    assert states(folder) == [0, 1]
    assert "named_by_the_file" not in sys.modules
