"""Small MDPs with exact values, and honest logs of them. Nothing here uses drqi."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

COLUMNS = ["copy", "episode", "step", "state", "action", "reward", "next_state"]


@dataclass
class World:
    """A step pays `low` + 1 with its pair's chance, and otherwise `low`. Then it ends, or moves."""

    moves: np.ndarray
    endings: np.ndarray
    chances: np.ndarray
    low: float
    start: np.ndarray
    gamma: float

    @classmethod
    def drawn(cls, rng, n_states=None, may_end=True):
        n_states, n_actions = n_states or rng.integers(1, 6), rng.integers(1, 4)
        moves = rng.dirichlet(np.full(n_states, 0.4), (n_states, n_actions))
        endings = may_end * rng.choice([0.05, 0.3]) * rng.random((n_states, n_actions))
        start = np.eye(n_states)[0] if rng.random() < 0.5 else rng.dirichlet(np.ones(n_states))
        chances = rng.random((n_states, n_actions))
        return cls(moves, endings, chances, rng.choice([-1, 0]), start, rng.choice([0.8, 0.95]))

    @property
    def arguments(self):
        return {"gamma": self.gamma, "reward_range": (self.low, self.low + 1)}

    def value(self, policy):
        states = np.arange(len(self.start))
        chosen = states, [policy[state] for state in states]
        onward = self.gamma * (1 - self.endings[chosen])[:, None] * self.moves[chosen]
        paid = self.low + self.chances[chosen]
        return self.start @ np.linalg.solve(np.eye(len(states)) - onward, paid)

    def log(self, rng, rows, limit=np.inf, copies=1, learns=False):
        """Copies take turns. A collector that learns is greedy for the mean reward so far."""
        n_states, n_actions = self.chances.shape
        wins, tries = np.ones((n_states, n_actions)), np.ones((n_states, n_actions))
        moves, start = self.moves.cumsum(axis=2), self.start.cumsum()
        places, episodes, logged = [None] * copies, 0, []
        for row, draws in enumerate(rng.random((rows, 6)).tolist()):
            if places[row % copies] is None:
                places[row % copies] = episodes, 0, min(start.searchsorted(draws[0]), n_states - 1)
                episodes += 1
            episode, step, state = places[row % copies]
            action = int(draws[1] * n_actions)
            if learns and draws[2] > 0.05:
                action = int((wins[state] / tries[state]).argmax())
            won, ended = (
                draws[3] < self.chances[state, action],
                draws[4] < self.endings[state, action],
            )
            wins[state, action] += won
            tries[state, action] += 1
            reached, cut = (
                min(moves[state, action].searchsorted(draws[5]), n_states - 1),
                step + 1 == limit,
            )
            logged.append(
                (row % copies, episode, step, state, action, self.low + won, reached, ended, cut)
            )
            places[row % copies] = None if ended or cut else (episode, step + 1, reached)
        return pd.DataFrame(logged, columns=[*COLUMNS, "terminated", "truncated"])
