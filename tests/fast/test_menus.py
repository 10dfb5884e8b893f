"""The solver for ordinary MDPs: its bounds against exact fractions, and each way of solving."""

import os
import subprocess
import sys
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse import csgraph, linalg

import drqi
from drqi.fast.menus import bounds, graph, precise, solver, steps
from drqi.fast.menus.menu import Discount, Moves, menu_of
from drqi.simulate.worlds import random_mdp


def moves_of(mdp):
    return Moves.of(mdp.table, mdp.pair_rewards, mdp.allowed, None)


def exact_values(p, rewards):
    """Gauss-Jordan on one policy's rows, each divided by its exact sum. The last state ends."""
    size = len(p)
    rows = [[Fraction(x) / sum(map(Fraction, row)) for x in row[:size]] for row in p]
    rows = [
        [(i == j) - x for j, x in enumerate(row)] + [Fraction(rewards[i])]
        for i, row in enumerate(rows)
    ]
    for k in range(size):
        rows[k] = [x / rows[k][k] for x in rows[k]]
        for i in set(range(size)) - {k}:
            rows[i] = [x - rows[i][k] * y for x, y in zip(rows[i], rows[k], strict=True)]
    return [row[-1] for row in rows]


def check_bounds(seed, rarest, narrowed=0.0):
    rng = np.random.default_rng(seed)
    p = rng.random((5, 2, 5)) * (rng.random((5, 2, 5)) < 0.5) * rarest ** rng.random((5, 2, 5))
    p[range(4), :, range(1, 5)] += rarest ** rng.random((4, 2))
    p[:, :, 0] += 1
    rewards, allowed = rng.normal(size=(5, 2)), np.arange(10).reshape(5, 2) < 8
    mdp = drqi.MDP(p / p.sum(axis=2, keepdims=True), rewards, 1, allowed=allowed)
    p, found = mdp.transitions.toarray().reshape(5, 2, 5), drqi.solve(mdp)
    worth = {
        a: exact_values(p[range(4), a], rewards[range(4), a]) for a in product((0, 1), repeat=4)
    }
    for expected in (np.max(list(worth.values()), axis=0), worth[tuple(found.policy[:4])]):
        for value, error, exact in zip(found.values, found.errors, expected, strict=False):
            assert abs(Fraction(value) - exact) <= error * (1 - narrowed) <= 1e-9 * abs(exact)


@pytest.mark.parametrize("rarest", [1, 1e-5, 1e-12, 1e-60])
@pytest.mark.parametrize("seed", range(5))
def test_each_bound_covers_the_exact_value_however_long_play_lasts(seed, rarest):
    check_bounds(seed, rarest)


@pytest.mark.deep
@pytest.mark.parametrize("rarest", [1, 1e-3, 1e-5, 1e-8, 1e-12, 1e-60])
def test_many_more_bounds_cover_the_exact_value(rarest):
    for seed in range(5, 40):
        check_bounds(seed, rarest)


def test_a_bound_without_its_rounding_is_rejected():
    with pytest.raises(AssertionError):
        check_bounds(0, 1, narrowed=0.9999)


def test_components_are_those_of_scipy_and_come_in_order():
    mdp = random_mdp(300, 1, 2, 1, seed=0)
    order, starts = graph.components(menu_of(moves_of(mdp), Discount()))
    ours = np.empty(300, int)
    ours[order[:300]] = np.arange(len(starts) - 1).repeat(np.diff(starts))
    count, theirs = csgraph.connected_components(mdp.transitions, connection="strong")
    assert 1 < count == len(starts) - 1 == len(set(zip(ours, theirs, strict=True))) < 300
    tails, heads = mdp.transitions.nonzero()
    assert (ours[heads] <= ours[tails]).all()


def grid(side):
    """A random walk that is paid for each step until it enters the first cell."""
    line = sparse.diags_array([np.ones(side - 1)] * 2, offsets=[-1, 1])
    moves = sparse.csr_array(sparse.kronsum(line, line))
    allowed = np.arange(side**2)[:, None] > 0
    return drqi.MDP(moves / moves.sum(axis=1)[:, None], np.ones((side**2, 1)), 1, allowed=allowed)


def well_mixed(size):
    mdp = random_mdp(size, 1, 8, 1, seed=0)
    return drqi.MDP(mdp.transitions, mdp.rewards, 1, allowed=np.arange(size)[:, None] > 0)


@pytest.mark.parametrize("mdp", [grid(50), well_mixed(500)], ids=["eliminated", "iterated"])
@pytest.mark.parametrize("is_renumbered", [False, True])
def test_a_large_component_matches_a_sparse_solve(mdp, is_renumbered, monkeypatch):
    monkeypatch.setattr(solver, "_CACHED", 0 if is_renumbered else 10**9)
    monkeypatch.delattr(precise, "enclose")
    system = (sparse.eye_array(mdp.n_states) - mdp.transitions)[1:, 1:]
    expected = linalg.spsolve(system.tocsc(), mdp.rewards[1:, 0])
    np.testing.assert_allclose(drqi.solve(mdp, rtol=1e-10).values[1:], expected, rtol=1e-9)


def test_a_wide_slack_that_misses_rtol_is_narrowed(monkeypatch):
    slacks, enclose = [], bounds.enclose
    monkeypatch.setattr(bounds, "enclose", lambda *a: slacks.append(a[5].slack) or enclose(*a))
    # Two states swap, and leave once in a billion steps.
    p = [[[0, 1, 0]], [[1 - 1e-9, 0, 1e-9]], [[0, 0, 1]]]
    found = drqi.solve(drqi.MDP(p, np.zeros((3, 1)), 1), objective=drqi.Reach(2), rtol=1e-6)
    assert found.values == pytest.approx(1, rel=1e-6)
    assert slacks[0] > slacks[-1] == steps.FINEST


def test_inside_an_end_component_the_policy_takes_the_quickest_way():
    # Both actions walk along a line for free, the first mostly backwards. The far end pays.
    p = np.zeros((31, 2, 31))
    for state, (action, ahead) in product(range(29), enumerate((0.1, 0.9))):
        p[state, action, [max(state - 1, 0), state + 1]] = 1 - ahead, ahead
    p[29:, 0, 28] = p[29:, 1, 30] = 1
    found = drqi.solve(drqi.MDP(p, np.zeros((31, 2)), 1), objective=drqi.Reach(30))
    assert found.policy.tolist() == [1] * 30 + [-1]


@pytest.mark.deep
def test_the_kernels_also_run_as_plain_python():
    script = "from tests.fast.test_menus import check_bounds; check_bounds(0, 1e-5)"
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )
