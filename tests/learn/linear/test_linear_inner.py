"""The inner problems and the iteration: duals against primals, and against known answers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from tests import tolerances

import drqi
from drqi.confidence.linear import FeatureRows, ridge
from drqi.core.linear import FORMS, LinearProblem
from drqi.fast import linear as fast
from drqi.reference import linear as reference
from drqi.simulate.linear import random_linear_mdp

BACKENDS = pytest.mark.parametrize("backend", [fast, reference], ids=["fast", "reference"])
seeds = st.integers(0, 2**32)


def signed_centres(rng, d, k):
    """Like ridge estimates: some entries negative or 0, and sums on both sides of 1."""
    noise = rng.normal(0, 0.1, (d, k)) * rng.integers(2, size=(d, 1))
    return (rng.dirichlet(np.ones(k), d) + noise) * (rng.random((d, k)) < 0.85)


@pytest.mark.parametrize("form", FORMS)
@given(seeds, st.integers(1, 12), st.sampled_from([1e-3, 1, 1e6]), st.booleans())
def test_dual_equals_primal(form, seed, k, scale, ties):
    rng = np.random.default_rng(seed)
    v = scale * (rng.integers(-2, 3, k) if ties else rng.normal(size=k)).astype(float)
    centres = signed_centres(rng, 8, k)
    radii = np.array([0, 0.01, 0.1, 0.3, 0.6, 1, 1.9, 5]) * (scale if form == "B" else 1)
    gap = fast.inner(form, centres, radii, v) - reference.inner(form, centres, radii, v)
    assert np.abs(gap).max() <= tolerances.allowance(tolerances.HIGHS, v)


@BACKENDS
@pytest.mark.parametrize(
    ("form", "centre", "radius", "expected"),
    [
        ("A", [0.5, 0.5], 0.4, 0.3),  # L1 radius 0.4 moves the mass 0.2.
        ("A", [-0.1, 0.9], 0.6, 0.7),  # 0.2 buys (0.1, 0.9), and the rest moves 0.2.
        ("A", [0.6, 0.8], 0.0, 0.4),  # Empty, so raised to 0.4, which comes off the best state.
        ("A", [0.0, 0.0], 1.0, 0.0),
        ("B", [0.5, 0.5], 0.2, 0.3),
        ("B", [0.5, 0.5], 0.7, 0.0),
        ("B", [-0.5, 1.5], 0.2, 1.0),
    ],
)
def test_known_answers(backend, form, centre, radius, expected):
    found = backend.inner(form, np.array([centre]), np.array([radius]), np.array([0.0, 1.0]))
    assert found[0] == pytest.approx(expected, abs=tolerances.HIGHS)


def random_problem(seed, form, n_states=6, n_actions=3, may_end=False, has_unlisted=False):
    rng = np.random.default_rng(seed)
    model = random_linear_mdp(n_states, n_actions, 4, 0.8, seed)
    ending = rng.random((4, int(may_end))) / 3
    centres = np.hstack((model.measures * (1 - ending.sum(axis=1, keepdims=True)), ending))
    centres += rng.normal(0, 0.1 / n_states, centres.shape)
    return LinearProblem(
        form,
        model.features,
        rng.random((n_states, n_actions)) < 0.8,
        model.theta - rng.integers(2),
        model.gamma,
        np.pad(centres, ((0, 0), (0, int(has_unlisted)))),
        rng.random(4) * rng.choice([0.02, 0.6]),
        floor=-5.0,
        may_end=may_end,
        has_unlisted=has_unlisted,
    )


@pytest.mark.parametrize("form", FORMS)
@given(seeds, st.booleans(), st.booleans())
def test_iterates_agree(form, seed, may_end, has_unlisted):
    problem = random_problem(seed, form, may_end=may_end, has_unlisted=has_unlisted)
    found, expected = fast.iterate(problem, 4)[0], reference.iterate(problem, 4)[0]
    assert np.abs(found - expected).max() <= 4 * tolerances.allowance(tolerances.HIGHS, [-5, 5])


def plain_form_b(problem, sweeps):
    m = np.full(len(problem.theta), problem.floor)
    for _ in range(sweeps):
        w = problem.theta + problem.gamma * m
        q = np.where(problem.allowed, problem.features @ w, -np.inf)
        v = np.where(problem.allowed.any(axis=1), q.max(axis=1), 0)
        v = np.r_[v, [0] * problem.may_end, [min(w)] * problem.has_unlisted]
        m = np.maximum(m, np.clip(problem.centres @ v - problem.radii, v.min(), v.max()))
    return m


def slowly_mixing(seed, n_actions, has_unlisted):
    """Each feature mostly leads back to its own pure state, and ends at its own rate. So w keeps
    turning long after its steps have become small, and the mixed states change their actions."""
    rng = np.random.default_rng(seed)
    features = rng.dirichlet(np.ones(4), (1200, n_actions))
    features[:4] = np.eye(4)[:, None]
    moves, ending = 0.99 * np.eye(4, 1200) + 0.01 / 1200, rng.random((4, 1)) / 30
    centres = np.hstack((moves * (1 - ending), ending, np.zeros((4, int(has_unlisted)))))
    allowed = rng.random((1200, n_actions)) < 0.99
    theta, radii = rng.uniform(0.5, 1, 4), rng.random(4) / 10
    return LinearProblem("B", features, allowed, theta, 0.99, centres, radii, 0, True, has_unlisted)


def error_of_summaries(problem):
    return np.abs(fast.iterate(problem, 250)[0] - plain_form_b(problem, 250)).max()


@pytest.mark.parametrize("n_actions", [1, 3])
@pytest.mark.parametrize("has_unlisted", [False, True])
def test_summarising_states_changes_no_iterate(n_actions, has_unlisted):
    for seed in range(2):
        problem = slowly_mixing(seed, n_actions, has_unlisted)
        assert error_of_summaries(problem) <= tolerances.allowance(tolerances.MPMATH, [0, 100])


def test_a_summary_that_outlives_its_reach_is_caught(monkeypatch):
    summarise = fast._summarise
    monkeypatch.setattr(
        fast, "_summarise", lambda *given: (s := summarise(*given)) and replace(s, reach=np.inf)
    )
    assert error_of_summaries(slowly_mixing(0, 3, False)) > 1e-6


@pytest.mark.parametrize("n_actions", [1, 3])
def test_most_sweeps_of_form_b_skip_most_states(n_actions, monkeypatch):
    problem = random_problem(0, "B", 2000, n_actions, may_end=True)
    problem.allowed[:, 0] |= n_actions == 1  # A state without an action is never summarised.
    sizes, action_values = [], fast._action_values

    def counted(part, w):
        sizes.append(len(part.features))
        return action_values(part, w)

    monkeypatch.setattr(fast, "_action_values", counted)
    fast.iterate(problem, 200)
    assert sum(sizes) < 200 * 2000 / 4


def one_hot_problem(form, mdp, radii):
    features = np.eye(mdp.allowed.size).reshape(mdp.n_states, mdp.n_actions, -1)
    centres = mdp.transitions.toarray()
    return LinearProblem(
        form, features, mdp.allowed, mdp.rewards.ravel(), mdp.gamma, centres, radii
    )


@BACKENDS
def test_one_hot_features_give_the_tabular_operator(backend):
    mdp = random_linear_mdp(4, 2, 8, 0.9, seed=1).tabular()
    radii = np.linspace(0, 0.7, 8)
    q = mdp.rewards
    for _ in range(5):
        q = drqi.bellman(mdp, q.max(axis=1), drqi.TV(radii / 2))
    m, _ = backend.iterate(one_hot_problem("A", mdp, radii), 5)
    assert mdp.rewards.ravel() + 0.9 * m == pytest.approx(q.ravel(), abs=5 * tolerances.HIGHS)

    # Form B is the nominal operator less a penalty, and never below the worst state.
    q = mdp.rewards
    for _ in range(5):
        v = q.max(axis=1)
        penalised = drqi.bellman(mdp, v) - 0.9 * radii.reshape(4, 2)
        q = np.maximum(penalised, mdp.rewards + 0.9 * v.min())
    m, _ = backend.iterate(one_hot_problem("B", mdp, radii), 5)
    assert mdp.rewards.ravel() + 0.9 * m == pytest.approx(q.ravel(), abs=5 * tolerances.HIGHS)


def test_one_hot_form_a_converges_to_the_tabular_solution():
    mdp = random_linear_mdp(5, 3, 15, 0.9, seed=2).tabular()
    m, _ = fast.iterate(one_hot_problem("A", mdp, np.full(15, 0.3)), 1000, until=1e-11)
    found = (mdp.rewards + 0.9 * m.reshape(5, 3)).max(axis=1)
    assert found == pytest.approx(drqi.solve(mdp, drqi.TV(0.15), tol=1e-10).values, abs=1e-9)
    assert found != pytest.approx(drqi.solve(mdp, drqi.TV(0.3)).values, abs=1e-3)


@given(seeds)
def test_the_printed_set_lies_between_the_two_forms(seed):
    rng = np.random.default_rng(seed)
    features, centres = rng.dirichlet(np.ones(3), 6), rng.dirichlet(np.ones(6), 3)
    w, radii = rng.normal(size=3), rng.uniform(0.01, 0.3, 3)
    v, bound = features @ w, np.linalg.norm(w) * rng.uniform(1, 2)
    printed = reference.printed_inner(features, centres, radii, bound, v)
    inscribed = radii / (bound * np.linalg.norm(features, axis=1).max())
    slack = tolerances.allowance(tolerances.CLARABEL, v)
    assert (fast.inner("B", centres, radii, v) <= printed + slack).all()
    assert (printed <= fast.inner("A", centres, inscribed, v) + slack).all()


def test_each_form_equals_the_printed_set_where_their_shapes_agree():
    radii, slack = np.array([0.05]), 2 * tolerances.CLARABEL
    # Form B: w has the greatest norm and sums to 0, so its constraint is the binding one.
    centres, w = np.full((1, 3), 1 / 3), np.array([1.0, -1.0, 0.0])
    printed = reference.printed_inner(np.eye(3), centres, radii, np.sqrt(2), w)
    assert fast.inner("B", centres, radii, w) == pytest.approx(printed, abs=slack)
    # Form A: on two states, every ball is the same segment.
    centres, v = np.array([[0.4, 0.6]]), np.array([0.0, 1.0])
    printed = reference.printed_inner(np.eye(2), centres, radii, 2.0, v)
    assert fast.inner("A", centres, radii / np.sqrt(2), v) == pytest.approx(printed, abs=slack)


def test_an_empty_printed_set_is_an_error():
    with pytest.raises(drqi.SolverError):
        reference.printed_inner(
            np.eye(2), np.array([[-1.0, 2.0]]), np.array([0.01]), 1.0, np.arange(2.0)
        )


def test_form_b_is_no_contraction_but_its_running_maximum_converges():
    features = np.array([[1, 0], [0.5, 0.5], [0, 1]])
    rows = FeatureRows(features[:2], np.array([2, 0]), np.zeros(2), np.array([100, 100]))
    centres, theta, radii = ridge([rows], 3).centres, np.array([1.0, 0.0]), np.full(2, 0.01)

    def steps(limit):
        path = [np.zeros(2)]
        for _ in range(300):
            path.append(limit(centres @ features @ (theta + 0.9 * path[-1]) - radii))
        return np.abs(np.diff(path, axis=0)).max(axis=1)

    assert steps(lambda m: m)[-1] > 1e6
    assert steps(lambda m: np.clip(m, 0, 10))[-20:].min() > 0.1
    allowed = np.ones((3, 1), dtype=bool)
    problem = LinearProblem("B", features[:, None], allowed, theta, 0.9, centres, radii)
    m, sweeps = fast.iterate(problem, 1000, until=1e-12)
    assert sweeps < 1000
    assert 0 < m.max() <= 10


@pytest.mark.parametrize("side", [fast, reference])
def test_a_state_that_is_not_listed_may_be_worth_the_least_weight(side):
    # The one listed state pays 1/2 a step. The radius lets nature go where nothing is paid.
    features, centres = np.full((1, 1, 2), 0.5), np.array([[1.0, 0], [1.0, 0]])
    theta, radii, allowed = np.array([0.0, 1]), np.full(2, 9.0), np.ones((1, 1), dtype=bool)
    problem = LinearProblem("B", features, allowed, theta, 0.5, centres, radii, 0, False, True)
    assert side.iterate(problem, 3)[0] == pytest.approx([0, 0], abs=1e-9)
