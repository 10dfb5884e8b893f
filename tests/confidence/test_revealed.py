"""Lemma 3 by exact recursion, under a collector who stops as soon as the set misses the truth."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from scipy.special import rel_entr

from drqi.confidence.revealed import revealed
from drqi.core.sparse_rows import SparseRows
from drqi.reference.algorithms import lemmas

LEVEL, DRAWS = 0.3, 24


def chance_of_a_miss(truth, scale, unseen=0.0):
    """`unseen` is the share of the draws whose outcome nobody sees."""
    alive, missed = {(0,) * len(truth): 1.0}, 0.0
    for draws in range(1, DRAWS + 1):
        grown = Counter({counts: mass * unseen for counts, mass in alive.items() if unseen})
        for counts, mass in alive.items():
            for outcome, chance in enumerate(truth):
                more = tuple(count + (at == outcome) for at, count in enumerate(counts))
                grown[more] += mass * chance * (1 - unseen)
        table = SparseRows.of(sparse.csr_array(np.array(list(grown), dtype=float)))
        ball = revealed(table, -np.log(LEVEL), np.full(len(grown), float(draws)))
        terms = rel_entr(ball.centre, np.array(truth)[table.columns])
        rows = np.repeat(np.arange(len(grown)), np.diff(table.indptr))
        holds = np.bincount(rows, terms, len(grown)) <= scale * ball.radius
        alive = {counts: grown[counts] for counts, ok in zip(grown, holds, strict=True) if ok}
        missed += sum(grown.values()) - sum(alive.values())
        if not alive:
            break
    return missed


@pytest.mark.parametrize("truth", [(0.5, 0.5), (0.7, 0.2, 0.1), (0.25,) * 4])
def test_the_set_holds_at_every_size_and_a_tenth_of_its_radius_does_not(truth):
    assert chance_of_a_miss(truth, 1) <= LEVEL < chance_of_a_miss(truth, 0.1)


def test_draws_that_nobody_saw_only_widen_the_set():
    assert chance_of_a_miss((0.5, 0.5), 1, unseen=0.3) < chance_of_a_miss((0.5, 0.5), 1)


def test_the_radius_of_one_outcome_drawn_three_times():
    """At concentration 1 the stakes are 1, 1/2 and 2/3, and that bet has weight 1/2."""
    ball = revealed(
        SparseRows.of(sparse.csr_array([[3.0], [1.0]])), np.log(20), np.array([3.0, 1.0])
    )
    assert ball.radius == pytest.approx([np.log(20 * 6) / 2, np.inf])
    assert ball.centre.tolist() == [1, 0]


@pytest.mark.parametrize("counts", [[2, 1, 1], [5, 3] + [1] * 40, [2] * 300 + [1] * 3000])
def test_the_radius_is_the_manual_s_also_where_most_outcomes_are_new(counts):
    table = SparseRows.of(sparse.csr_array([np.array(counts, dtype=float)]))
    found = revealed(table, np.log(20), np.array([float(sum(counts))]))
    expected = lemmas.lemma_3(np.array([*counts, 0, 0], dtype=float), 0.05)[1]
    assert found.radius[0] == pytest.approx(expected, rel=1e-9)


def test_the_allowance_for_rounding_widens_the_ball(monkeypatch):
    table, draws = SparseRows.of(sparse.csr_array([[50.0, 50.0]])), np.array([100.0])
    before = revealed(table, 3.0, draws).radius
    monkeypatch.setattr("drqi.confidence.revealed._ROUNDING", 1e-3)
    assert revealed(table, 3.0, draws).radius > before
