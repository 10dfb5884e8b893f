"""The oracle on operators and solvers whose actions share a radius."""

from fractions import Fraction
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import linprog
from tests.testing.marks import some_deep

import drqi
from drqi.testing import CheckFailed, check_bellman, check_solver
from drqi.testing.exact import planning, rectangular
from drqi.testing.exact.balls import EXACT_BALLS, SHAREABLE
from drqi.testing.exact.case import Case
from drqi.testing.levels.operators import BellmanLevel

SHARED = {"rectangular": "s", "effort": "quick", "max_states": 3}


def by_linear_programme(transitions, rewards, gamma, v, radius, weights=1):
    """Variables: the level, then the mass added to each outcome, then the mass taken from it."""
    values, (_, n_actions, size) = [], transitions.shape
    by_action = np.kron(np.eye(n_actions), np.ones(size))
    column, gains = np.ones((n_actions, 1)), gamma * by_action * np.tile(v, n_actions)
    for q, paid in zip(transitions, rewards, strict=True):
        spent = np.append(0, np.resize(weights, 2 * q.size) / 2)
        found = linprog(
            np.eye(len(spent))[0],
            np.vstack((np.hstack((-column, gains, -gains)), spent)),
            np.append(-paid - gamma * q @ v, radius),
            np.hstack((0 * column, by_action, -by_action)),
            np.zeros(n_actions),
            [(None, None), *[(0, None)] * q.size, *((0, mass) for mass in q.ravel())],
        )
        values.append(found.fun)
    return values


@pytest.mark.parametrize("name", some_deep(["tv", "weighted-tv"], ["weighted-tv"]))
def test_a_linear_programme_passes(name):
    assert check_bellman(by_linear_programme, name, domain="ordinary", **SHARED).verdict == "pass"


def by_cones(transitions, rewards, gamma, v, radius, power=1):
    values = []
    for q, paid in zip(transitions, rewards, strict=True):
        p = cp.Variable(q.shape, nonneg=True)
        within = cp.sum(cp.norm(p - q, 2, axis=1) ** power) <= radius**power
        goal = cp.Minimize(cp.max(paid + gamma * p @ v))
        values.append(cp.Problem(goal, [cp.sum(p, axis=1) == 1, within]).solve(cp.CLARABEL))
    return values


@pytest.mark.deep
def test_summed_norms_pass_and_summed_squares_do_not():
    assert check_bellman(by_cones, "l2", domain="ordinary", **SHARED).verdict == "pass"
    with pytest.raises(CheckFailed):
        check_bellman(partial(by_cones, power=2), "l2", domain="ordinary", **SHARED)


def cause_for(operator, name, **options):
    with pytest.raises(CheckFailed) as failure:
        check_bellman(operator, name, domain="ordinary", **SHARED | options)
    return failure.value.report.finding.cause


def library(ball):
    def step(transitions, rewards, gamma, v, radius, *_):
        mdp = drqi.MDP(transitions, rewards, gamma)
        return drqi.bellman(mdp, v, drqi.SRectangular(ball(radius))).max(axis=1)

    return step


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("tv", {"rectangular": "sa"}, "pass rectangular='s'"),
        pytest.param("weighted-tv", {}, "ignores the weights", marks=pytest.mark.deep),
    ],
)
def test_a_plain_shared_operator_is_told_what_it_solves(name, options, cause):
    assert cause in cause_for(library(drqi.TV), name, **options)


@pytest.mark.deep
def test_reversed_arguments_are_named():
    assert "KL arguments reversed" in cause_for(library(drqi.Likelihood), "kl")


def of_three_actions(transitions, rewards, gamma, v, radius):
    best = np.argsort(rewards + gamma * transitions @ v)[:, -3:]
    kept = np.arange(len(v))[:, None], best
    return library(drqi.TV)(transitions[kept], rewards[kept], gamma, v, radius)


@pytest.mark.parametrize("wrong", [of_three_actions, library(lambda r: drqi.TV(min(r, 1)))])
def test_many_actions_and_a_radius_above_1_are_always_tried(wrong):
    level = BellmanLevel("tv", {"rectangular": "s", "domain": "ordinary"})
    inputs = list(map(level.written, level.inputs("many_actions", 1, 0)))
    assert check_bellman(library(drqi.TV), "tv", rectangular="s", inputs=inputs).verdict == "pass"
    with pytest.raises(CheckFailed):
        check_bellman(wrong, "tv", rectangular="s", inputs=inputs)


def solver(ball_of, read=lambda found: found.values):
    def solve(transitions, rewards, gamma, radius, horizon=None):
        mdp = drqi.MDP(transitions, rewards, gamma)
        return read(drqi.solve(mdp, ball_of(radius, rewards.shape[1]), horizon=horizon))

    return solve


@pytest.mark.deep
@pytest.mark.parametrize("name", SHAREABLE)
@pytest.mark.parametrize("support", ["simplex", "nominal"])
def test_the_library_passes(name, support):
    def solve(transitions, rewards, gamma, radius, weights=None, horizon=None):
        ball = drqi.SRectangular(EXACT_BALLS[name].built(radius, weights, support=support))
        found = drqi.solve(drqi.MDP(transitions, rewards, gamma), ball, horizon=horizon)
        return found.values[0] if horizon else found.values, found.policy

    if support == "simplex":
        report = check_solver(solve, name, returns="both", **SHARED)
    else:
        options = {"horizon": True, "rewards": "transition", "support": support}
        report = check_solver(
            lambda *a: solve(*a[:-1], horizon=a[-1]), name, returns="both", **options, **SHARED
        )
    assert report.verdict == "pass"


def test_solving_each_pair_alone_is_named():
    def alone(transitions, rewards, gamma, v, radius):
        return rewards + gamma * drqi.worst_case(transitions, v, drqi.TV(radius)).value

    with pytest.raises(CheckFailed, match="solves each pair alone"):
        check_bellman(alone, "tv", domain="ordinary", **SHARED)


@pytest.mark.deep
@pytest.mark.parametrize(
    ("ball_of", "cause"),
    [
        (lambda r, n: drqi.TV(r), "solves each pair alone"),
        (lambda r, n: drqi.TV(r / n), "an equal part"),
        (lambda r, n: drqi.SRectangular(drqi.TV(r * n)), "mean"),
        (lambda r, n: drqi.SRectangular(drqi.TV(r / 2)), "L1"),
    ],
)
def test_mistakes_are_named(ball_of, cause):
    with pytest.raises(CheckFailed) as failure:
        check_solver(solver(ball_of), "tv", domain="ordinary", **SHARED)
    assert cause in failure.value.report.finding.cause


def test_a_random_policy_passes_where_a_deterministic_one_is_rejected():
    right = solver(lambda r, _: drqi.SRectangular(drqi.TV(r)), lambda s: (s.values, s.policy))
    pure = solver(
        lambda r, _: drqi.SRectangular(drqi.TV(r)), lambda s: (s.values, s.policy.argmax(axis=1))
    )
    coins = {"transitions": np.full((2, 2, 2), 0.5), "rewards": [[0, 0], [1, 1]]}
    inputs = [coins | {"gamma": 0.5, "radius": 0.2}]
    report = check_solver(right, "tv", returns="both", rectangular="s", inputs=inputs)
    assert report.verdict == "pass"
    with pytest.raises(CheckFailed, match="does not earn them; the policy is deterministic"):
        check_solver(pure, "tv", returns="both", rectangular="s", inputs=inputs)
    with pytest.raises(CheckFailed, match="only a random one"):
        check_solver(lambda *a: pure(*a)[1], "tv", returns="policy", rectangular="s", inputs=inputs)


@pytest.mark.parametrize("name", SHAREABLE)
def test_a_wrong_guess_only_widens_the_bounds(name, monkeypatch):
    rng = np.random.default_rng(0)
    p, v = rng.dirichlet(np.ones(3), 9), np.array([0.0, 1, 3])
    model = Case(
        EXACT_BALLS[name], p, v, np.full(9, 0.4), rewards=np.zeros((3, 3)), gamma=0.5, shared=True
    )
    if model.ball.geometry.has_weights:
        model = model.but(weights=np.array([2, 0.5, 1]))
    right = planning.step_bounds(model)
    assert all(0 <= high - low < Fraction(1e-10) for low, high in right)
    for excess in (0.99, 0.99, 2):
        split, policy = rng.dirichlet(np.ones(3), (2, 3))
        guess = (None, 0.4 * excess * split, policy)
        monkeypatch.setattr(rectangular, "guessed_step", lambda *_, guess=guess: guess)
        for (low, high), (least, most) in zip(planning.step_bounds(model), right, strict=True):
            assert low <= most
            assert least <= high


@pytest.mark.parametrize(
    ("ball", "options"), [("interval", {}), ("tv", {"radii": "per-pair"}), ("tv", {"sense": "max"})]
)
def test_what_cannot_be_shared_is_refused(ball, options):
    with pytest.raises(drqi.InputError, match="rectangular='s'"):
        check_bellman(by_linear_programme, ball, rectangular="s", **options)
