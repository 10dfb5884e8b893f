"""Stand-ins with the attributes of other libraries' buffers, which the tests do not install."""

from types import SimpleNamespace

import numpy as np
import pytest

import drqi


def transitions(log):
    columns = (log.states, log.rewards, log.next_states, log.terminated)
    return list(zip(*(column.tolist() for column in columns), strict=True))


class D3rlpyBuffer(SimpleNamespace):
    transition_picker = None


def test_d3rlpy_episodes_have_no_final_observation():
    def episode(states, terminated):
        column = np.array(states)[:, None]
        return SimpleNamespace(
            observations=column, actions=0 * column, rewards=column / 10, terminated=terminated
        )

    log = drqi.read_log(D3rlpyBuffer(episodes=[episode([1, 2], True), episode([3, 4, 5], False)]))
    going = [(3, 0.3, 4, False), (4, 0.4, 5, False)]
    assert transitions(log) == [(1, 0.1, 2, False), (2, 0.2, None, True), *going]


class TianshouBuffer:
    """A full ring of four rows, whose oldest is in the middle of an episode."""

    maxsize, _save_obs_next, unfinished_index = 4, True, None
    states = np.array([6, 2, 3, 5])

    def __len__(self):
        return 4

    def sample_indices(self, size):
        return np.array([1, 2, 3, 0])

    def __getitem__(self, indices):
        obs = self.states[indices]
        flags = {"terminated": obs == 6, "truncated": obs == 3, "done": obs % 3 == 0}
        return {"obs": obs, "act": 0 * obs, "rew": 1.0 * obs, "obs_next": obs + 1} | flags


def test_a_tianshou_ring_is_unrolled_and_its_oldest_row_is_no_start():
    log = drqi.read_log(TianshouBuffer())
    assert transitions(log) == [(2, 2, 3, 0), (3, 3, 4, 0), (5, 5, 6, 0), (6, 6, 7, 1)]
    assert [log.state_space[at] for at in np.flatnonzero(log.counted().starts)] == [5]


def test_a_rollout_buffer_holds_rewards_that_were_never_paid():
    zeros = np.zeros((8, 1))
    arrays = dict.fromkeys(["observations", "actions", "rewards", "advantages"], zeros)
    with pytest.raises(drqi.InputError, match="RolloutBuffer"):
        drqi.read_log(SimpleNamespace(**arrays, pos=8, full=True, n_envs=1))
