"""Bellman operators, solvers, radius rules and learners."""

import numpy as np
import pytest
from tests.testing import correct
from tests.testing.correct import (
    hoeffding_penalty,
    learner_of,
    solver_of,
    subset_radius,
    tv_bellman,
    tv_solver,
)
from tests.testing.marks import some_deep

import drqi
from drqi.confidence import radii
from drqi.core.sparse_rows import SparseRows
from drqi.testing import (
    CheckUndecided,
    check_bellman,
    check_learner,
    check_radius,
    check_solver,
    engine,
)
from drqi.testing.checks import level_of
from drqi.testing.levels.rates import judge_rate


def in_place(transitions, rewards, gamma, v, radius):
    v = v.copy()
    for state in range(len(v)):
        v[state] = tv_bellman(transitions, rewards, gamma, v, radius)[state].max()
    return v


@pytest.mark.parametrize(
    ("function", "kind", "cause"),
    [
        (lambda P, R, g, v, r: tv_bellman(P, R, g, v, r / 2), "unsafe", "matches L1"),
        (lambda P, R, g, v, r: R + g * P @ v, "unsafe", "nominal mean"),
        (lambda P, R, g, v, r: tv_bellman(P, R, 1, v, r), "unsafe", "discount is missing"),
        (lambda P, R, g, v, r: tv_bellman(P, g * R, g, v, r), "unsafe", "reward is discounted"),
        (lambda *model: tv_bellman(*model).min(axis=1), "conservative", "worst action"),
        (in_place, "unsafe", "in place"),
        (lambda *model: tv_bellman(*model).ravel(), "malformed", ""),
    ],
)
def test_a_wrong_bellman_operator_is_caught(function, kind, cause, finding):
    found = finding(check_bellman, function, "tv", max_states=2)
    assert found.kind == kind or kind in found.pattern
    assert cause in (found.cause or "")
    assert len(found.input["v"]) <= 2
    assert finding(check_bellman, function, "tv", inputs=[found.input]).kind == found.kind


@pytest.mark.parametrize("name", [name for name in correct.INNER if "LP" not in name][::2])
def test_a_correct_bellman_operator_passes(name, verdict):
    inner, ball, options = correct.INNER[name]
    some = ["ordinary", "zeros", "contraction", "permutation"]
    assert verdict("bellman", correct.bellman_of(inner), ball, some, **options) == "pass"


def capped(transitions, rewards, gamma, radius):
    v = np.zeros(len(rewards))
    for _ in range(250):
        v = tv_bellman(transitions, rewards, gamma, v, radius).max(axis=1)
    return v


def with_the_nominal_policy(transitions, rewards, gamma, radius):
    return tv_solver(transitions, rewards, gamma, radius)[0], tv_solver(
        transitions, rewards, gamma, 0
    )[1]


@pytest.mark.parametrize(
    ("function", "returns", "kind", "cause"),
    [
        (lambda P, R, g, r: tv_solver(P, R, g, r / 2), "both", "unsafe", "matches L1"),
        pytest.param(
            capped, "value", "conservative", "stops after 250 sweeps", marks=pytest.mark.deep
        ),
        (with_the_nominal_policy, "both", "suboptimal", "policy is not greedy"),
        (lambda P, R, g, r: R.argmax(axis=1), "policy", "suboptimal", ""),
        (lambda P, R, g, r: R.argmax(axis=1) + 9, "policy", "malformed", ""),
    ],
)
def test_a_wrong_solver_is_caught(function, returns, kind, cause, finding):
    found = finding(check_solver, function, "tv", returns=returns, max_states=3)
    assert found.kind == kind
    assert cause in (found.cause or "")
    assert finding(check_solver, function, "tv", returns=returns, inputs=[found.input]).kind == kind


def test_any_way_of_breaking_ties_passes(effort):
    def mixes_the_best_actions(transitions, rewards, gamma, radius):
        values, _ = tv_solver(transitions, rewards, gamma, radius)
        q = tv_bellman(transitions, rewards, gamma, values, radius)
        best = q == q.max(axis=1, keepdims=True)
        return values, best / best.sum(axis=1, keepdims=True)

    report = check_solver(mixes_the_best_actions, "tv", returns="both", effort=effort)
    assert report.verdict == "pass"


def test_an_optimistic_solver_passes(effort):
    solver = solver_of(lambda P, R, g, v, r: -tv_bellman(P, -R, g, -v, r))
    options = {"returns": "both", "sense": "max", "max_states": 3, "effort": effort}
    assert check_solver(solver, "tv", **options).verdict == "pass"


def normal_box(counts, delta):
    share = counts / counts.sum()
    half = 1.96 * np.sqrt(share * (1 - share) / counts.sum())
    return share - half, share + half


def forgets_the_union(counts, delta):
    return np.sqrt(np.log(2 / delta) / (2 * counts.sum()))


@pytest.mark.parametrize(
    ("function", "ball", "options", "cause"),
    [
        (subset_radius, "tv", {"norm": "l1"}, ""),
        (forgets_the_union, "tv", {}, ""),
        (lambda counts, delta: subset_radius(counts, 0.5), "tv", {}, ""),
        (lambda c, delta, metric: 1 / c.sum(), "wasserstein", {"metric": True}, ""),
        (correct.types_radius, "kl", {}, "an outcome not yet seen"),
        (lambda c, delta: ((c + 1) / (c + 1).sum(), 1 / c.sum()), "chi2", {}, ""),
        (lambda c, delta: np.log(c.sum()) / c.sum(), "likelihood", {}, "the radius is 0"),
        (normal_box, "interval", {}, ""),
    ],
)
def test_a_radius_that_does_not_cover_is_caught(function, ball, options, cause, finding):
    found = finding(check_radius, function, ball, **options)
    assert found.kind == "unsafe"
    assert found.got > found.input["delta"]
    assert cause in (found.cause or "")
    assert finding(check_radius, function, ball, inputs=[found.input], **options).got == found.got


def test_coverage_is_computed_exactly(finding):
    # Four tosses of a fair coin are more than 0.3 from a half only when they all agree.
    case = {"truth": [0.5, 0.5], "draws": 4, "delta": 0.124}
    assert finding(check_radius, lambda counts, delta: 0.3, "tv", inputs=[case]).got == 1 / 8
    assert check_radius(lambda counts, delta: 0.3, "tv", inputs=[case | {"delta": 0.125}])


def own_kl_radius(counts, delta):
    seen = np.flatnonzero(counts)
    table = SparseRows(np.array([0, len(seen)]), seen, counts[seen].astype(float), len(counts))
    return (counts + 1) / (counts + 1).sum(), radii.kl_radius(table, len(counts), delta)


@pytest.mark.parametrize(
    ("function", "ball", "options"),
    [
        (lambda c, delta: radii.tv_radius(c.sum(), len(c), delta), "tv", {}),
        (lambda c, delta, m: m.max() * subset_radius(c, delta), "wasserstein", {"metric": True}),
        (own_kl_radius, "kl", {}),
        (lambda counts, delta: np.inf, "chi2", {}),
        (correct.types_radius, "likelihood", {}),
        (correct.binomial_box, "interval", {}),
    ],
)
def test_a_valid_radius_passes(function, ball, options, verdict):
    some = ["few_draws", "rare_outcomes", "scale"]
    assert verdict("radius", function, ball, some, **options) == "pass"


def one_action_at_a_time(visits, gamma, delta):
    if len(visits) > 1:
        return hoeffding_penalty(visits, gamma, delta)
    return np.sqrt(np.log(1 / delta) / (2 * visits))


def trusts_the_transitions(visits, gamma, delta):
    return np.sqrt(np.log(visits.size / delta) / (2 * visits))


def trusts_the_rewards(visits, gamma, delta):
    return hoeffding_penalty(visits, gamma, delta) * (len(visits) > 1)


@pytest.mark.parametrize(
    "learner",
    [
        learner_of(lambda visits, gamma, delta: 0),
        pytest.param(learner_of(one_action_at_a_time), marks=pytest.mark.deep),
        pytest.param(learner_of(trusts_the_transitions), marks=pytest.mark.deep),
        pytest.param(learner_of(trusts_the_rewards), marks=pytest.mark.deep),
        pytest.param(learner_of(hoeffding_penalty, unseen=0.5), marks=pytest.mark.deep),
    ],
    ids=["plug-in", "no union", "transitions", "rewards", "unseen actions"],
)
def test_a_learner_that_overstates_is_caught(learner, finding):
    found = finding(check_learner, learner)
    assert found.kind == "unsafe"
    assert finding(check_learner, learner, inputs=[found.input]).got == found.got > 0.1


@pytest.mark.parametrize(
    ("penalty", "options"),
    [(hoeffding_penalty, {}), (trusts_the_rewards, {"random_rewards": False})],
)
def test_a_pessimistic_learner_passes(penalty, options, verdict):
    some = ["many_rows", "random", "permutation", "shift"]
    assert verdict("learner", learner_of(penalty), None, some, **options) == "pass"


@pytest.mark.parametrize("method", some_deep(["likelihood", "tv"], ["likelihood"]))
def test_fit_passes(method, verdict):
    def learner(log, gamma, delta):
        return drqi.fit(log, gamma=gamma, delta=delta, reward_range=(0, 1), start=0, method=method)

    assert verdict("learner", learner, None, ["unseen_actions"], time_limit=60) == "pass"


@pytest.mark.parametrize(
    ("rate", "verdict"), [(0.1, "pass"), (0.102, "pass"), (0.115, "undecided"), (0.15, "fail")]
)
def test_a_rate_fails_only_when_it_is_proved_too_high(rate, verdict):
    events = iter(np.diff(np.ceil(rate * np.arange(10_000))) > 0)
    outcome = judge_rate(lambda: next(events), 0.1, 30, lambda: ("unsafe", "it happened"))
    assert (bool(outcome.fault), outcome.is_decided) == (verdict == "fail", verdict != "undecided")


ONE_ARM = {"transitions": [[[1]]], "rewards": [[1]], "counts": [[1]], "gamma": 0.5, "delta": 0.1}


def boasting(rate):
    calls = iter(np.diff(np.ceil(rate * np.arange(10**4))) > 0)
    return lambda log, gamma, delta: ([0] * len(log.state_space), 1000 * next(calls))


def test_more_draws_decide_a_rate_of_one_and_a_half_delta(finding):
    found = finding(check_learner, boasting(0.6), inputs=[ONE_ARM | {"delta": 0.4}])
    assert found.got == pytest.approx(0.6, abs=0.01)


@pytest.mark.deep
def test_a_learner_that_boasts_at_random_is_caught(finding):
    random = np.random.default_rng(0)

    def learner(log, gamma, delta):
        return [0] * len(log.state_space), 1000 * (random.random() < 1.5 * delta)

    assert finding(check_learner, learner).kind == "unsafe"


@pytest.mark.deep
def test_a_rate_that_stays_undecided_is_no_pass():
    with pytest.raises(CheckUndecided, match="1 could not be decided"):
        check_learner(boasting(0.115), inputs=[ONE_ARM])


def first_action(log, gamma, delta):
    return [0] * len(log.state_space)


def on_clear_choices(learner):
    level = level_of("learner", None, {"max_states": 1})
    level.simpler = lambda given: ()
    return engine.run(level, learner, ["clear_choices"])


def test_a_valid_learner_that_says_nothing_is_shown_as_uninformative():
    report = on_clear_choices(lambda *arguments: (first_action(*arguments), 0))
    assert report.verdict == "pass"
    assert "uninformative: its bound is never above 0" in str(report)
    assert "its policy still loses 0.8 of the range" in str(report)
    assert "uninformative" not in str(on_clear_choices(learner_of(hoeffding_penalty)))


@pytest.mark.parametrize(
    "shaped", [list, lambda actions: actions.item, lambda a: dict(enumerate(a))]
)
def test_a_policy_without_a_bound_is_judged_by_its_loss(shaped):
    def good(log, gamma, delta):
        return shaped(learner_of(hoeffding_penalty)(log, gamma, delta)[0])

    assert on_clear_choices(good).verdict == "pass"


def test_a_policy_that_ignores_the_log_fails():
    assert on_clear_choices(first_action).finding.kind == "suboptimal"


def test_two_actions_are_not_taken_for_a_policy_and_a_bound():
    two_states = {"transitions": [[[1, 0]] * 2, [[0, 1]] * 2], "rewards": [[0, 0], [0, 0]]}
    world = ONE_ARM | two_states | {"counts": [[1, 1], [1, 1]]}
    assert check_learner(lambda log, gamma, delta: (0, 1), inputs=[world]).verdict == "pass"


def test_a_learner_only_gets_rewards_from_0_to_1_and_always_a_plentiful_log():
    level = level_of("learner", None, {"min_states": 4})
    worlds = [world for _, world in level.plan(None, 10, 0)]
    assert all(0 <= world.rewards.min() <= world.rewards.max() <= 1 for world in worlds)
    assert all(np.allclose(world.transitions.sum(axis=2), 1) for world in worlds)
    assert any(world.counts.min() >= 2000 for world in worlds)
