"""s-rectangular sets, under the checks of the other sets and against answers that are known."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from tests import tolerances
from tests.crosscheck.test_hard_rows import RADII, ROWS, line_metric
from tests.crosscheck.test_models import check
from tests.depth import IS_DEEP
from tests.generators import (
    WEIGHTED,
    ModelCase,
    assert_rejected,
    ball_of,
    fewer,
    model_cases,
    row_cases,
)
from tests.properties import test_operator as properties
from tests.testing.marks import some_deep

import drqi
from drqi.core.balls import BALLS
from drqi.reference import precise
from drqi.reference.rectangular import saddle
from drqi.simulate.worlds import random_mdp

each_divergence = pytest.mark.parametrize(
    "name", [*(name for name in BALLS if BALLS[name].is_shareable), WEIGHTED]
)
each_side = pytest.mark.parametrize("side", [drqi.fast, drqi.reference], ids=["fast", "reference"])


@dataclass(frozen=True)
class SharedCase(ModelCase):
    """A state's budget is the radius of its first action."""

    @property
    def ball(self):
        alone = replace(ModelCase(**vars(self)), radius=self.radius[:, 0]).ball
        return alone and drqi.SRectangular(alone)

    def by_pair(self, share=1):
        radius = np.broadcast_to(share * self.radius[:, :1], self.radius.shape)
        return ModelCase(**vars(self) | {"radius": radius})


def shared_cases(name, **options):
    return model_cases(name, **options).map(lambda case: SharedCase(**vars(case)))


@each_divergence
@fewer(10)
@given(st.data())
def test_the_back_ends_agree(name, data):
    horizon = data.draw(st.sampled_from([None, 2]))
    case = data.draw(shared_cases(name, gammas=(1, 0.9) if horizon else (0.9, 0.5, 0.99, 0)))
    check(
        drqi.fast,
        case,
        horizon=horizon,
        nature=data.draw(st.sampled_from(["worst"] * 3 + ["best"])),
    )


def lies_between_the_pairs_own_values(solver, case):
    """Nature can give each action an equal part of the budget, and none more than all of it."""
    found = case.run(solver)
    for sign, share in ((1, 1), (-1, 1 / case.radius.shape[1]), (-1, 0)):
        other = case.by_pair(share).run(drqi.fast)
        slack = found.error_bound + other.error_bound
        assert (sign * (found.values - other.values) >= -slack).all()


def the_policy_earns_the_values(solver, case):
    found = solver.solve(case.mdp, case.ball)
    properties.assert_same(drqi.evaluate(case.mdp, found.policy, case.ball), found)


@each_divergence
@fewer(5)
@given(st.data())
def test_every_property(name, data):
    case = data.draw(shared_cases(name))
    for holds in (*properties.WRONG_FOR, *WRONG_FOR):
        holds(drqi.fast, case)


def solving(solve):
    return SimpleNamespace(solve=solve, evaluate=drqi.evaluate)


def likeliest(mdp, ball):
    right = drqi.solve(mdp, ball)
    return replace(right, policy=np.where(right.policy.any(1), right.policy.argmax(1), -1))


WRONG_FOR = {
    lies_between_the_pairs_own_values: solving(lambda mdp, ball: drqi.solve(mdp)),
    the_policy_earns_the_values: solving(likeliest),
}


@pytest.mark.parametrize("holds", WRONG_FOR)
def test_each_property_rejects_a_wrong_solver(holds):
    assert_rejected(lambda case: holds(WRONG_FOR[holds], case), shared_cases("tv"))


@each_divergence
@fewer(2)
@given(st.data())
def test_copies_of_a_hard_row_share_the_budget_equally(name, data):
    case, copies = data.draw(row_cases(name, extreme=True)), data.draw(st.integers(1, 3))
    p, radius, size = case.p[0], case.radius[0], len(case.v)
    support = case.support if isinstance(case.support, str) else case.support[0]
    ball = ball_of(name, p, radius, support, case.metric)
    mdp = drqi.MDP(np.tile(p, (size, copies, 1)), np.zeros((size, copies)), gamma=1)
    part = ball_of(name, p, radius / copies, support, case.metric)
    expected = precise.worst_case(p, case.v, part).value
    asked = {"ball": drqi.SRectangular(ball), "horizon": 1, "final_values": case.v}
    uniform = np.full((size, copies), 1 / copies)
    for found in (drqi.solve(mdp, **asked), drqi.evaluate(mdp, uniform, **asked)):
        assert np.abs(found.values - expected).max() <= found.error_bound
        assert found.error_bound <= 1e-11 * np.abs(case.v).max() + tolerances.allowance(0, case.v)


def check_hard_rows(solver, name, row, radius):
    """The hard row is one action, beside its mirror image and an even one."""
    p, v = (np.array(part, dtype=float) for part in ROWS[row])
    p = np.array([p, p[::-1], np.ones(4)])
    p /= p.sum(axis=1, keepdims=True)
    # Each action's targets have the same mean, so that nature must attend to them all.
    targets, allowed = v - (p @ (v - v.min()))[:, None], np.outer(np.eye(4)[0], np.ones(3))
    mdp = drqi.MDP(np.tile(p, (4, 1, 1)), np.tile(targets, (4, 1, 1)), 0, allowed=allowed)
    ball = drqi.SRectangular(ball_of(name, p, radius, "nominal", line_metric(4)))
    for run in (
        lambda side: side.solve(mdp, ball, horizon=1),
        lambda side: side.evaluate(mdp, allowed * [0.5, 0.3, 0.2], ball, horizon=1),
    ):
        found, expected = run(solver), run(drqi.reference)
        properties.assert_same(found, expected)
        assert found.error_bound <= 1e-11 * np.abs(targets).max()
        assert expected.error_bound <= 1e-7 * np.ptp(targets) + 1e-14 * np.abs(targets).max()


@each_divergence
@pytest.mark.parametrize("row", some_deep(ROWS, ["rare maximum"]))
def test_hard_rows(name, row):
    for radius in RADII if IS_DEEP else [0.05]:
        check_hard_rows(drqi.fast, name, row, radius)


def test_hard_rows_reject_a_radius_that_is_slightly_wrong():
    def wider(mdp, ball, **options):
        ball = drqi.SRectangular(drqi.ChiSquare(1.0001 * ball.radius))
        return drqi.solve(mdp, ball, **options)

    with pytest.raises(AssertionError):
        check_hard_rows(solving(wider), "chi2", "rare maximum", 0.05)


def one_choice():
    """A state with the rows and targets of a test in CRAAM2, whose moves all end the episode."""
    p, targets = np.zeros((2, 4, 3, 4))
    p[:] = [[0.3, 0.2, 0.1, 0.4], [0.3, 0.6, 0.1, 0], [0.1, 0.3, 0.6, 0]]
    targets[:] = [[3, 2, 4, 1], [3, 1.3, 4, 0], [6, 0.3, 4.5, 0]]
    return drqi.MDP(p, targets, gamma=0)


@each_side
@pytest.mark.parametrize(("radius", "value"), [(0.25, 2.19), (0.5, 1.849438202), (1, 1.459767687)])
def test_answers_of_a_linear_programme(side, radius, value):
    mdp, ball = one_choice(), drqi.SRectangular(drqi.TV(radius, support="nominal"))
    found = side.solve(mdp, ball)
    assert found.values == pytest.approx(value, abs=1e-9)
    q = np.tile(np.minimum([2.1, 2.08, 3.39], value), (4, 1))
    assert found.q == pytest.approx(q, abs=1e-9)
    assert side.bellman(mdp, np.zeros(4), ball) == pytest.approx(q, abs=1e-9)


def test_the_reference_finds_them_without_its_programme_too(monkeypatch):
    def failing(settings, rows, y, states, budgets, policy):
        nothing = np.full(len(budgets), np.nan)
        return saddle.Saddle(nothing, nothing, states * np.nan, y * np.nan)

    monkeypatch.setattr(saddle, "_programme", failing)
    found = drqi.reference.solve(one_choice(), drqi.SRectangular(drqi.TV(0.5, support="nominal")))
    assert np.abs(found.values - 1.849438202).max() <= found.error_bound + 1e-9 < 1e-7


@each_side
def test_nature_replies_to_a_given_policy(side):
    ball = drqi.SRectangular(drqi.TV(0.25, support="nominal"))
    found = side.evaluate(one_choice(), np.tile([0.5, 0, 0.5], (4, 1)), ball)
    assert found.q[0] == pytest.approx([2.1, 2.08, 3.39 - 0.1 * 5.7 - 0.15 * 4.2])
    assert found.values == pytest.approx((2.1 + 2.19) / 2)


@each_side
def test_reaching_a_target_within_a_horizon(side):
    coins = drqi.MDP(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), gamma=1)
    ball = drqi.SRectangular(drqi.TV(0.2))
    for minimize, misses in ((False, 0.6), (True, 0.4)):
        found = side.solve(coins, ball, horizon=3, objective=drqi.Reach(1, minimize=minimize))
        assert found.values[0] == pytest.approx([1 - misses**3, 1])
        assert found.policy[0] == pytest.approx(np.array([[0.5, 0.5], [0, 0]]))


@pytest.mark.parametrize("name", some_deep(["kl", "chi2", "likelihood", "l2"], ["kl"]))
def test_a_policy_that_mixes_many_actions(name):
    mdp, uniform = random_mdp(4, 40, 4, 0.9, seed=0), np.full((4, 40), 1 / 40)
    asked = {"ball": drqi.SRectangular(BALLS[name](0.4)), "horizon": 2}
    found = drqi.evaluate(mdp, uniform, tol=1e-10, **asked)
    properties.assert_same(found, drqi.reference.evaluate(mdp, uniform, **asked))


def test_a_discount_near_one_costs_no_more_accuracy_than_with_a_ball():
    mdp = random_mdp(20, 1, 5, 1 - 1e-5, seed=0)
    found = drqi.solve(mdp, drqi.SRectangular(drqi.TV(0.1)), tol=1e-7)
    properties.assert_same(found, drqi.solve(mdp, drqi.TV(0.1), tol=1e-7))


def test_a_long_chain_with_a_discount_near_one():
    size, gamma = 60, 0.9999
    p = np.zeros((size, 2, size))
    for move in (-1, 1):
        p[np.arange(size), :, (np.arange(size) + move).clip(0, size - 1)] += 0.5 + 0.2 * move
    mdp = drqi.MDP(p, np.eye(size)[[-1, -1]].T, gamma=gamma)
    found = drqi.solve(mdp, drqi.SRectangular(drqi.KL(0.1)), tol=1e-5)
    properties.assert_same(found, drqi.solve(mdp, drqi.KL(0.05), tol=1e-5))
    assert found.sweeps < 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mdp: drqi.SRectangular(drqi.Wasserstein(0.1)), "a ball among tv, "),
        (lambda mdp: drqi.SRectangular(0.1), "a ball among"),
        (lambda mdp: drqi.solve(mdp, drqi.SRectangular(drqi.TV(np.ones((4, 3))))), "each state"),
        (
            lambda mdp: drqi.solve(mdp, drqi.SRectangular(drqi.TV(1)), objective=drqi.Reach(0)),
            "needs a horizon",
        ),
        (lambda mdp: drqi.worst_case([1], [1], drqi.SRectangular(drqi.TV(1))), "use bellman"),
    ],
)
def test_what_is_not_supported_is_refused(call, message):
    with pytest.raises(drqi.InputError, match=message):
        call(one_choice())


@each_divergence
def test_every_search_ends_where_actions_can_reach_one_floor(name):
    """The budgets range from next to none to more than nature can spend."""
    rng, size = np.random.default_rng(0), 400
    p = np.zeros((size, 3, size))
    p[..., :3] = rng.dirichlet(np.ones(3), (size, 3))
    radius = np.append([1e-200, 1e-70, 1e-60], 10 ** rng.uniform(-1, 1.5, size - 3))
    ball = drqi.SRectangular(ball_of(name, p, radius, "nominal", np.eye(size)))
    mdp, final = drqi.MDP(p, np.zeros((size, 3)), gamma=1), np.arange(size) % 3
    found = drqi.solve(mdp, ball, horizon=2, final_values=final)
    assert found.error_bound < 1e-10
    earned = drqi.evaluate(mdp, found.policy, ball, horizon=2, final_values=final)
    assert earned.error_bound < 1e-10
    properties.assert_same(found, earned)


def test_a_large_common_reward_does_not_stall_the_solver():
    moves, pay = [[[0.5, 0.5], [0.2, 0.8]], [[0.8, 0.2], [1, 0]]], np.array([[0, 2], [0, 0]])
    shared = drqi.SRectangular(drqi.KL(0.5))
    plain, raised = (drqi.solve(drqi.MDP(moves, pay + c, 0.9999), shared) for c in (0, 1e4))
    assert raised.sweeps < 100
    gap = np.abs(raised.values - 1e4 / (1 - 0.9999) - plain.values).max()
    assert gap <= raised.error_bound + plain.error_bound < 1e-5
