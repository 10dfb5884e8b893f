"""What the operator and the back end report beside the values: errors, counts and refusals."""

import logging
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tests.fast.test_choice import VALUES, smoothed

import drqi
from drqi.core import progress
from drqi.core.lowering import problem_of
from drqi.fast import backend, threads
from drqi.fast.balls import ranks
from drqi.fast.operator import Operator
from drqi.reference import backend as reference
from drqi.simulate.worlds import random_mdp

MASK = np.array([[1, 1], [0, 1], [1, 0], [0, 0]], bool)


@pytest.mark.parametrize("extreme", [-1e295, 1e295, np.inf, -np.inf])
def test_values_that_could_overflow_are_refused(extreme):
    with pytest.raises(drqi.SolverError, match="too large"):
        backend.bellman(smoothed("tv", 0), np.array([0, 1, 2, extreme]))


def test_the_error_of_a_sweep_is_that_of_its_worst_block(monkeypatch):
    problem = replace(smoothed("tv"), pair_rewards=10.0 ** np.arange(8))
    whole = Operator(problem)
    monkeypatch.setattr(threads, "_MOST_PER_BLOCK", 5)
    in_blocks = Operator(problem)
    for operator in (whole, in_blocks):
        operator.apply(VALUES, every=True)
        assert operator.rows_evaluated == 8
    assert (in_blocks.state_error, in_blocks.row_error) == (whole.state_error, whole.row_error)
    assert whole.state_error >= np.spacing(1e7) / 2


@pytest.mark.parametrize("lanes", [1, 2, 3])
def test_each_block_runs_once_and_in_its_own_lane(lanes):
    found = threads.in_lanes(lambda block, lane: (block, lane), 6, lanes)
    assert found == [(block, block % lanes) for block in range(6)]


@pytest.mark.parametrize(("metric", "work"), [(None, 60), (1 - np.eye(10), 600)])
def test_a_ground_metric_counts_as_work_for_every_column(metric, work, monkeypatch):
    asked = []
    monkeypatch.setattr(threads, "thread_count", lambda work: asked.append(work) or 1)
    mdp = drqi.MDP(np.tile([0.5, 0.25, 0.25] + [0] * 7, (10, 2, 1)), np.zeros((10, 2)), 0.9)
    Operator(problem_of(mdp, drqi.Wasserstein(0.1, metric)))
    assert asked == [work]


@pytest.mark.parametrize(("cores", "expected"), [(3, 3), (None, 1)])
def test_cores_are_counted_where_the_system_has_no_affinity(cores, expected, monkeypatch):
    monkeypatch.delenv("DRQI_THREADS", raising=False)
    monkeypatch.delattr(threads.os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(threads.os, "cpu_count", lambda: cores)
    assert threads.thread_count(10**9) == expected


@pytest.mark.parametrize(
    ("change", "leaks"),
    [({}, False), ({"floor": 0}, True), ({"ceiling": 0}, True), ({"fixed_values": [0]}, True)],
)
def test_a_clip_or_a_fixed_value_keeps_constants_from_passing(change, leaks):
    assert Operator(replace(smoothed("tv"), **change)).leaks == leaks


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_skipped_row_keeps_a_true_upper_bound(scale):
    # With one state and a discount of 1/2, each Q is known exactly.
    rewards = scale * np.array([1.0, -0.1, -0.3, -0.7])
    operator = Operator(problem_of(drqi.MDP(np.ones((1, 4, 1)), [rewards], 0.5), None))
    for value in scale * np.cumsum(np.random.default_rng(0).random(60)):
        operator.apply(np.array([value]))
        exact = [Fraction(reward) + Fraction(value) / 2 for reward in rewards]
        assert all(q <= reach for q, reach in zip(exact, operator._reach, strict=True))
    assert operator.rows_evaluated == 4 + 59


def test_an_inherited_error_is_rounded_up():
    problem = smoothed("tv")
    for error in np.random.default_rng(0).random(20):
        assert backend._inherited(problem, error) >= Fraction(problem.gamma) * Fraction(error)


def test_no_sweep_returns_the_start():
    found = backend.iterate(replace(smoothed("tv"), allowed=MASK), None, VALUES, 0)
    assert (found.values.tolist(), found.error_bound, found.sweeps) == (VALUES.tolist(), 0, 0)
    assert found.q.tolist() == [[3, 3], [-np.inf, -2], [0.5, -np.inf], [-np.inf, -np.inf]]


def test_a_given_policy_comes_back_as_its_likeliest_action():
    policy = np.array([[0.2, 0.8], [0, 1], [1, 0], [0, 0]])
    found = backend.fixed_point(replace(smoothed("tv"), allowed=MASK), policy, None)
    assert found.actions.tolist() == [1, 1, 0, -1]


def test_a_step_gives_the_q_of_actions_that_cannot_win():
    problem = replace(smoothed("tv"), pair_rewards=np.tile([50.0, -50], 4))
    assert_allclose(backend.bellman(problem, VALUES), reference.bellman(problem, VALUES), atol=1e-9)


@pytest.mark.parametrize("order", ["abab", "aabb", "abba", "baaa"])
def test_each_stage_uses_its_own_problem(order, monkeypatch, caplog):
    problems = {"a": smoothed("nominal"), "b": smoothed("nominal", 0.9)}
    stages, values = [problems[name] for name in order], np.zeros(4)
    for stage in reversed(stages):
        moves = stage.sets.table.matrix().toarray() + stage.sets.uniform[:, None]
        q = (stage.pair_rewards + 0.9 * moves @ values).reshape(4, 2)
        values = q.max(axis=1)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN", 0)
    with caplog.at_level(logging.INFO, "drqi"):
        found = backend.backward(stages, None)
    assert_allclose(found.values[0], values, atol=1e-12)
    assert_allclose(found.q[0], q, atol=1e-12)
    reports = [line for line in caplog.messages if line.startswith("step")]
    assert reports == [f"step {step} of 4" for step in (1, 2, 3, 4)]


@pytest.mark.parametrize("support", ["simplex", "nominal"])
def test_the_discrete_wasserstein_dual_is_the_price_of_the_last_move(support):
    p, v = [0, 0.2, 0.3, 0.5], [1.0, 3, 4, 8]
    found = drqi.worst_case(p, v, drqi.Wasserstein(0.1, support=support))
    assert found.dual == (7 if support == "simplex" else 5)


def test_a_solve_counts_every_row_of_its_first_sweep():
    mdp = random_mdp(5, 3, 2, 0.9, seed=0)
    operator = Operator(problem_of(mdp, drqi.TV(0.1)))
    operator.apply(np.zeros(5))
    assert (operator.sweeps, operator.rows_evaluated) == (1, 15)


def test_a_policy_is_divided_by_its_own_sum():
    problem, policy = smoothed("tv"), np.tile([0.25, 0.75], (4, 1))
    expected = (policy * reference.bellman(problem, VALUES)).sum(axis=1)
    assert_allclose(Operator(problem).apply(VALUES, 2 * policy), expected, atol=1e-9)


def test_a_state_in_which_the_policy_does_not_act_is_worth_zero():
    mdp = drqi.MDP([[[0.5, 0.5]], [[1, 0]]], [[1], [7]], 0.9)
    point = backend.fixed_point(problem_of(mdp, None), np.array([[1.0], [0]]), None)
    assert_allclose(point.values, [1 / 0.55, 0], rtol=0, atol=point.error_bound)
    assert point.actions.tolist() == [0, -1]


@pytest.mark.parametrize("kind", ["tv", "likelihood"])
def test_where_the_cheapest_column_is_an_ending_nature_takes_the_next(kind):
    problem = smoothed(kind, 0)
    table = replace(problem.sets.table, ends=problem.sets.table.columns == VALUES.argmin())
    problem, values = replace(problem, sets=replace(problem.sets, table=table)), VALUES - 9
    assert_allclose(backend.bellman(problem, values), reference.bellman(problem, values), atol=1e-6)


def test_a_choice_has_room_for_its_rows_and_no_more():
    choice = Operator(smoothed("tv")).blank_choice(np.ones((4, 2)))
    assert np.diff(choice.slots).tolist() == [2 + 2] * 8  # Two listed outcomes, and two others.


def test_sums_over_many_columns_are_right_to_a_few_roundings():
    worth = np.sort(np.random.default_rng(0).random(20_000))
    exact = np.array([math.fsum([*[worth[k]] * k, *-worth[:k]]) for k in range(999, 20_000, 1000)])
    assert (np.abs(ranks.ranked(worth)[1, 999::1000] - exact) <= 2 * np.spacing(exact)).all()
    plain = np.cumsum(np.arange(1, 20_000) * np.diff(worth))[998::1000]
    assert (np.abs(plain - exact) > 2 * np.spacing(exact)).any()
