"""The whole-row bound: Lemma 3 of docs/theory/guarantees.md for each pair, so for every policy."""

import numpy as np

from drqi.reference.algorithms import balls
from drqi.reference.algorithms.iteration import Result, at, greedy, iterate
from drqi.reference.algorithms.lemmas import lemma_1, lemma_3, n_rows
from drqi.reference.algorithms.pairwise import policy_value
from drqi.reference.algorithms.setting import Data, Floats, Ints, Setting
from drqi.reference.algorithms.start import by_lemma_3, without_estimate


def printed(counts: Floats, r: Floats, gamma: float, delta: float, K: int) -> tuple[Ints, Floats]:
    """The policy and Q_K, from the counts (S, A, S) and known rewards in [0, 1].

    >>> printed(np.full((2, 1, 2), 500.0), np.array([[0.0], [1]]), 0.5, 0.05, 20)[1].round(3)
    array([[0.415],
           [1.415]])
    """
    q, radius = _sets(np.pad(counts, [(0, 0), (0, 0), (0, 2)]), delta / r.size)
    infimum, Q = balls.nature(balls.likelihood, q, radius), np.zeros(r.shape)
    for _ in range(K):
        Q = r + gamma * infimum(np.append(Q.max(axis=1), [0, 0]))  # Free mass is worth 0.
    return Q.argmax(axis=1), Q


def extended(setting: Setting, data: Data, delta: float, policy: Floats | None = None) -> Result:
    """The bound for `policy`, as probabilities by step, or for the policy that maximises it.

    >>> from drqi.reference.algorithms.setting import ENDED, tabulate
    >>> data = tabulate([(0, 0, 0, 1.0, 0, 900), (0, 0, 0, 0.0, ENDED, 100)], (1, 1, 1))
    >>> round(extended(Setting(np.ones((1, 1), bool), 0.5, (0, 1)), data, 0.05).lower_bound, 3)
    1.481
    """
    e = delta / n_rows(setting, data)
    if setting.rewards is None:
        e /= 2  # Half for the mean reward, and half for the next states.
        r = lemma_1(data.N, data.reward, setting.least_reward(), e)
    else:
        r = setting.rewards[None]
    q, radius = _sets(data.transitions, e)
    # Free mass goes to the floor, unless a support lists where it may go.
    possible = True if setting.support is None else setting.possible_outcomes()
    infimum = [balls.nature(balls.likelihood, q[h], radius[h], possible) for h in range(len(q))]

    def backup(h: int, V: Floats) -> Floats:
        return at(r, h) + setting.gamma * infimum[h % len(q)](V)

    def evaluate(policy: Floats) -> tuple[Floats, Floats]:
        return iterate(setting, backup, lambda h, Q: policy_value(setting, at(policy, h), Q, h))

    Q, V = iterate(setting, backup) if policy is None else evaluate(policy)
    actions = greedy(setting, Q, data.visits)
    if policy is None and setting.gamma == 1 and setting.horizon is None:
        _, V = evaluate(1.0 * (actions[..., None] == np.arange(Q.shape[-1])))  # It may wait.
    if setting.start is None and data.starts is not None:
        bound = by_lemma_3(data.starts, V[0], setting.floor(), e)
    else:
        bound = without_estimate(setting, data, V[0])
    return Result(actions, Q, V, bound, q, radius)


def _sets(counts: Floats, e: float) -> tuple[Floats, Floats]:
    q, radius = np.zeros(counts.shape), np.zeros(counts.shape[:-1])
    for pair in np.ndindex(radius.shape):
        q[pair], radius[pair] = lemma_3(counts[pair], e)
    return q, radius
