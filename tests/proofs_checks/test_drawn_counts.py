"""Tables of counts have the law of the rows that they stand for."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import stats

import drqi
from drqi.simulate import counts
from drqi.simulate.draws import Shares, multinomial
from drqi.simulate.linear import random_linear_mdp

ALPHA = 1e-4


def agrees(seen, chances):
    return stats.chisquare(seen, np.sum(seen) * np.array(chances)).pvalue > ALPHA


def test_a_split_is_multinomial_in_each_row():
    repeats, weights = 3000, np.array([0.5, 0, 0.2, 0.3, 1, 0])
    indptr = np.cumsum([0, *[4, 0, 2] * repeats])
    drawn = Shares(indptr, np.tile(weights, repeats)).split(
        np.tile([3, 0, 7], repeats), np.random.default_rng(0)
    )
    rows = drawn.reshape(repeats, 6)
    assert (rows[:, [1, 4, 5]] == [0, 7, 0]).all()
    seen = Counter(map(tuple, rows[:, [0, 2, 3]].tolist()))
    assert len(seen) == 10
    assert agrees(list(seen.values()), stats.multinomial.pmf(list(seen), 3, [0.5, 0.2, 0.3]))
    assert not agrees(list(seen.values()), stats.multinomial.pmf(list(seen), 3, [0.5, 0.25, 0.25]))


def test_rounding_gives_nothing_to_an_impossible_outcome():
    rng, weights = np.random.default_rng(0), np.append(np.full(1000, 1e-3), 0)
    for _ in range(5):
        assert multinomial(2**53, weights, rng)[-1] == 0
        assert Shares.dense(weights[None]).split([2**53], rng)[-1] == 0


def test_episodes_dealt_from_counts_have_the_law_of_whole_paths():
    rng = np.random.default_rng(0)
    moves, policy = rng.dirichlet([5] * 3, (3, 2)), rng.dirichlet([5] * 2, (2, 3))
    ends = np.broadcast_to(np.arange(3) == 2, moves.shape)
    mdp = drqi.MDP(moves, np.zeros((3, 2)), 1, terminated=ends, start=[0.3, 0.7, 0])
    log = counts.of_episodes(mdp, policy, 20_000, rng).rows(rng)
    paths = [[] for _ in range(20_000)]
    rows = zip(log.state_indices, log.action_indices, log.next_indices, strict=True)
    for episode, row in zip(log.episodes, rows, strict=True):
        paths[episode].append(row)
    chances = {}
    for s, a, t in product(range(2), range(2), range(3)):
        first = mdp.start[s] * policy[0, s, a] * moves[s, a, t]
        if t == 2:
            chances[((s, a, t),)] = first
            continue
        for b, u in product(range(2), range(3)):
            chances[(s, a, t), (t, b, u)] = first * policy[1, t, b] * moves[t, b, u]
    # The first half alone, so that episodes sorted by their start would be noticed.
    seen = Counter(map(tuple, paths[:10_000]))
    assert seen.keys() <= chances.keys()
    assert agrees([seen[path] for path in chances], list(chances.values()))


@pytest.mark.parametrize("each", [5, 500], ids=["row by row", "by multinomials"])
def test_a_linear_model_moves_as_its_table_does(each):
    model, rng = random_linear_mdp(6, 2, 3, 0.9, seed=0), np.random.default_rng(0)
    seen = np.zeros((12, 6))
    for _ in range(2000 // each):
        table = counts.of_visits(model, np.full(12, each), rng)
        seen[table.pairs, table.next_states] += table.counts
    assert agrees(seen.ravel(), (model.features @ model.measures).ravel() / 12)


def test_a_linear_model_with_too_many_moves_is_refused_quickly():
    model = random_linear_mdp(10_000, 2, 3, 0.9, seed=0)
    with pytest.raises(drqi.InputError, match="distinct outcomes"):
        counts.of_visits(model, np.full(20_000, 10**6), np.random.default_rng(0))
