"""Models and learners that the tests of settings and curves share."""

import numpy as np

import drqi


def riverswim(gamma=0.9, left=5, right=10_000):
    """Strehl and Littman's river: swimming left pays a little, and right a lot at the far end."""
    moves, rewards = np.zeros((6, 2, 6)), np.zeros((6, 2))
    for state in range(6):
        back, on = max(state - 1, 0), min(state + 1, 5)
        moves[state, 0, back] = 1
        np.add.at(moves[state, 1], [back, state, on], [0.1, 0.6, 0.3])
    rewards[0, 0], rewards[5, 1] = left, right
    return drqi.MDP(moves, rewards, gamma)


def counted(log):
    """N(s, a, s') of a table of counts or of single rows."""
    counts = np.zeros((len(log.state_space), len(log.action_space), len(log.state_space)))
    weights = 1 if log.counts is None else log.counts
    np.add.at(counts, (log.state_indices, log.action_indices, log.next_indices), weights)
    return counts


def most_logged(log, gamma, delta):
    return counted(log).sum(axis=2).argmax(axis=1)
