"""Every wrong implementation is caught, and no right one is accused."""

import numpy as np
import pytest
from tests import tolerances
from tests.testing import correct
from tests.testing.marks import some_deep
from tests.testing.zoo import ZOO

import drqi
from drqi.core.balls import BALLS
from drqi.testing import check_worst_case, engine
from drqi.testing.checks import level_of
from drqi.testing.exact.balls import EXACT_BALLS
from drqi.testing.inputs.designed import ROWS
from drqi.testing.inputs.variations import PROPERTIES

COMMON = [name for name, ball in EXACT_BALLS.items() if ball.is_common]
FAMILIES = [
    *(
        pytest.param(name, {}, marks=[] if name in COMMON else pytest.mark.deep)
        for name in EXACT_BALLS
    ),
    ("wasserstein", {"metric": True}),
]
SHORTEST = {"one_donor": 4, "drops_tied_states": 3, "kl_scaled_by_an_impossible_state": 3}
SHORTEST["sorts_only_fifty_states"] = 64
RARELY_WRONG = [
    "kl_scaled_by_an_impossible_state",
    "calls_close_values_constant",
    "drops_tied_states",
    "rounds_tiny_radii_away",
]
QUICK = [name for name in ZOO if name not in RARELY_WRONG and ZOO[name].kind != "hang"][::3]


@pytest.mark.parametrize("name", some_deep(ZOO, QUICK))
def test_a_wrong_implementation_is_caught_shrunk_and_explained(name, finding, deep):
    function, ball, kind, cause, options = ZOO[name]
    if not deep:
        options = {"max_states": max(3, SHORTEST.get(name, 3))} | options
    found = finding(check_worst_case, function, ball, **options)
    assert found.kind == kind or kind in found.pattern
    assert cause in (found.cause or "")
    assert len(found.input["v"]) <= SHORTEST.get(name, 2)
    assert (
        finding(check_worst_case, function, ball, inputs=[found.input], **options).kind
        == found.kind
    )
    if found.expected is not None:
        is_high = found.got > found.expected[1]
        assert is_high == ((found.kind == "unsafe") != (options.get("sense") == "max"))


def test_a_factor_that_nobody_listed_is_fitted(finding):
    def function(p, v, radius):
        return correct.tv_sorting(p, v, 0.37 * radius)

    assert (
        finding(check_worst_case, function, "tv").cause
        == "acts as if the radius were 0.37 * radius"
    )


@pytest.mark.parametrize(
    ("ball", "function", "cause"),
    [
        ("weighted-tv", lambda p, v, r, w: correct.tv_sorting(p, v, r), "ignores the weights"),
        ("cvar", lambda p, v, r: correct.cvar_thresholds(p, v, 1 - r), "1 - radius"),
        pytest.param(
            "l2",
            lambda p, v, r: correct.l2_projection(p, v, r**0.5),
            "sqrt(radius)",
            marks=pytest.mark.deep,
        ),
        pytest.param("linf", correct.tv_sorting, "solves the TV ball", marks=pytest.mark.deep),
        pytest.param(
            "contamination",
            correct.on_support(correct.contamination_formula),
            "nominal support",
            marks=pytest.mark.deep,
        ),
    ],
)
def test_the_usual_mistake_with_a_rarer_ball_is_named(ball, function, cause, finding):
    assert cause in finding(check_worst_case, function, ball, max_states=5).cause


def test_no_known_formula_is_blamed_for_an_unknown_one(finding):
    found = finding(check_worst_case, lambda p, v, r: np.median(v) - np.sin(9 * r), "tv")
    assert found.cause is None


@pytest.mark.parametrize("ball", some_deep(EXACT_BALLS, COMMON))
def test_no_false_alarm(ball, deep):
    """The designed inputs are the same for every seed, so they run once."""
    for seed in range(100 if deep else 1):
        for function, _, options in (e for e in correct.INNER.values() if e[1] == ball):
            effort = "default" if deep else "quick"
            sizes = {} if deep else {"max_states": 17}
            level = level_of("worst_case", ball, options | sizes | {"effort": effort, "seed": seed})
            report = engine.run(level, function, ["random", *PROPERTIES] if seed else None)
            assert report.verdict == "pass", report


def ball_of(name, parameters, **options):
    if name == "weighted-tv":
        return drqi.TV(parameters[0], weights=parameters[1], **options)
    return (drqi.Interval if name == "interval" else BALLS[name])(*parameters, **options)


@pytest.mark.parametrize(("name", "options"), FAMILIES)
@pytest.mark.deep(but_one_in=3)
def test_fast_passes_at_the_precision_of_mpmath(name, options, verdict, deep):
    def function(p, v, *parameters):
        found = drqi.worst_case(p, v, ball_of(name, parameters))
        return found.value, found.distribution

    options = options | {"returns": "both", "tol": tolerances.MPMATH, "time_limit": 60}
    options |= {} if deep else {"max_states": 9 if "metric" in options else 64}
    some = [*ROWS] if "metric" not in options else ["zeros", "long_rows"]
    assert verdict("worst_case", function, name, some, **options) == "pass"


@pytest.mark.parametrize(("name", "options"), FAMILIES)
def test_fast_passes_for_batches_of_best_cases_on_the_support(name, options, verdict):
    def function(p, v, *parameters):
        return drqi.best_case(p, v, ball_of(name, parameters, support="nominal")).value

    options = options | {"batched": "radii", "sense": "max", "support": "nominal"}
    options |= {"tol": tolerances.MPMATH, "time_limit": 60}
    assert verdict("worst_case", function, name, ["zeros"], **options) == "pass"


@pytest.mark.parametrize(("name", "options"), FAMILIES)
def test_the_reference_passes(name, options, verdict):
    def function(p, v, *parameters):
        return drqi.reference.worst_case(p, v, ball_of(name, parameters)).value

    options = options | {"max_states": 64, "tol": tolerances.CLARABEL, "time_limit": 60}
    assert verdict("worst_case", function, name, ["negative_values"], **options) == "pass"


@pytest.mark.parametrize(("name", "options"), FAMILIES)
def test_the_fast_solver_passes(name, options, verdict):
    def solver(transitions, rewards, gamma, *parameters):
        found = drqi.solve(drqi.MDP(transitions, rewards, gamma), ball_of(name, parameters))
        return found.values, found.policy

    options = options | {"returns": "both", "tol": 1e-10, "atol": 1e-8}
    assert verdict("solver", solver, name, ["ordinary", "zeros", "radii"], **options) == "pass"


def in_float32(p, v, radius):
    assert p.dtype == v.dtype == np.float32
    return correct.tv_thresholds(p, v, np.float32(radius))


def for_batches(p, v, radius):
    radii = np.broadcast_to(radius, len(p))
    return [correct.tv_sorting(row, v, own) for row, own in zip(p, radii, strict=True)]


def on_a_line(p, v, radius, metric):
    places = np.arange(len(p))
    return correct.transport_dual(p, v, radius, np.abs(places[:, None] - places))


def outside(is_excluded):
    return lambda p, v, r: np.nan if is_excluded(p, v, r) else correct.tv_sorting(p, v, r)


@pytest.mark.parametrize(
    ("function", "ball", "base", "option"),
    [
        (correct.tv_distribution, "tv", {}, {"returns": "distribution"}),
        (lambda p, v, r: -correct.tv_sorting(p, -v, r), "tv", {}, {"sense": "max"}),
        (ZOO["l1_for_tv"].function, "tv", {}, {"norm": "l1"}),
        (ZOO["stays_on_support"].function, "tv", {}, {"support": "nominal"}),
        (in_float32, "tv", {}, {"dtype": "float32"}),
        (for_batches, "tv", {}, {"batched": "radii"}),
        (on_a_line, "wasserstein", {"metric": True}, {"metric": "line"}),
        (ZOO["slightly_high"].function, "tv", {}, {"tol": 2e-5}),
        (lambda p, v, r: correct.tv_sorting(p, v, r) + 1e-3, "tv", {}, {"atol": 2e-3}),
        (outside(lambda p, v, r: v.min() < 0), "tv", {}, {"nonnegative": True}),
        (outside(lambda p, v, r: p.min() == 0), "tv", {}, {"full_support": True}),
        (outside(lambda p, v, r: p[p > 0].min() < 1e-3), "tv", {}, {"min_probability": 1e-3}),
        (outside(lambda p, v, r: not 0.01 <= r <= 1), "tv", {}, {"radius_range": (0.01, 1)}),
        (outside(lambda p, v, r: len(p) < 3), "tv", {}, {"min_states": 3}),
        (outside(lambda p, v, r: np.ptp(p) > 0), "tv", {}, {"centre": "uniform"}),
        (outside(lambda p, v, r: np.abs(v).max() > 20), "tv", {}, {"domain": "ordinary"}),
    ],
    ids=lambda value: next(iter(value), "") if isinstance(value, dict) else "",
)
@pytest.mark.deep(but_one_in=3)
def test_an_option_turns_a_failure_into_a_pass(function, ball, base, option, effort):
    plain = level_of("worst_case", ball, base | {"max_states": 3})
    plain.explainer, plain.simpler = None, lambda given: ()  # Only the verdict is of interest.
    assert engine.run(plain, function, plain.designed_checks()).verdict == "fail"
    stated = level_of("worst_case", ball, base | option | {"max_states": 3, "effort": effort})
    assert engine.run(stated, function, [*stated.designed_checks(), "random"]).verdict == "pass"
