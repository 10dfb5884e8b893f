"""`drqi.certify` against the reference, for every origin of a policy and kind of declaration."""

import pytest
from tests.crosscheck.logs import JOINT_KINDS, KINDS, draw, generator
from tests.crosscheck.twins import check_on_drawn_logs, compare_certificates, quick

ROWS = 2000
NUMBERS = {
    "lower_bound",
    "lower_values",
    "upper_bound",
    "optimum_upper_bound",
    "loss_upper_bound",
    "baseline_upper_bound",
    "gain_lower_bound",
}
ALL_KINDS = KINDS | JOINT_KINDS
ORIGINS = ("independent", "held-out", "any")
CALLS = [("independent", None), ("held-out", "logged"), ("any", None)]
WITH_BASELINES = [("independent", "policy"), ("held-out", "logged"), ("any", "policy")]


def comparing(name, origin, baseline, rows=ROWS, S=None, **more):
    def compare(seed):
        rng = generator(seed, name, origin)
        case = draw(ALL_KINDS[name], rng, rows, S)
        more.setdefault("stochastic", origin == "independent")
        return compare_certificates(case, rng, origin, baseline, **more)

    return compare


def each(calls, names, *chosen):
    """Each call with each kind of log. Outside the deep profile, only the chosen ones."""
    cases = [(*call, name) for call in calls for name in names]
    return pytest.mark.parametrize(("origin", "baseline", "name"), quick(cases, *chosen))


# In the quick profile the kinds take turns with the origins.
@each(CALLS, ALL_KINDS, *((*CALLS[i % 3], name) for i, name in enumerate(ALL_KINDS)))
def test_each_origin_with_each_declaration(origin, baseline, name):
    check_on_drawn_logs(comparing(name, origin, baseline))


@each(
    [(origin, baseline) for origin in ORIGINS for baseline in ("policy", "logged")],
    ["plain", "rewards", "independent", "by step", "rewards, narrow returns", "undeclared"],
    ("held-out", "policy", "independent"),
    ("any", "policy", "by step"),
    ("any", "logged", "rewards"),
)
def test_the_gain(origin, baseline, name):
    check_on_drawn_logs(comparing(name, origin, baseline, stochastic=False))


@each(
    WITH_BASELINES,
    [*JOINT_KINDS, "plain", "paper", "counts", "horizon", "by step", "allowed", "undeclared"],
    ("independent", "policy", "rewards, narrow returns"),
    ("held-out", "logged", "plain"),
    ("any", "policy", "horizon"),
)
def test_a_fallback(origin, baseline, name):
    check_on_drawn_logs(comparing(name, origin, baseline, fallback="logged"))


@each(
    [(origin, "policy") for origin in ORIGINS], ["rewards", "support"], ("any", "policy", "support")
)
def test_a_fallback_of_the_baseline_alone(origin, baseline, name):
    check_on_drawn_logs(comparing(name, origin, baseline, fallback="baseline"))


@each(WITH_BASELINES, ["plain", "horizon"], ("any", "policy", "plain"))
def test_any_stopping(origin, baseline, name):
    check_on_drawn_logs(comparing(name, origin, baseline, stopping="any"))


@pytest.mark.parametrize(
    ("learned_from", "stopping"),
    quick([(n, s) for n in (800, 2200) for s in ("planned", "any")], (800, "planned")),
)
def test_a_log_that_has_grown(learned_from, stopping):
    """The baseline's cut lies between the cuts of the two shorter logs."""
    more = {"learned_from": learned_from, "stopping": stopping}
    check_on_drawn_logs(comparing("plain", "held-out", "policy", **more))


@pytest.mark.parametrize("name", ["plain", "undeclared horizon"])
@pytest.mark.parametrize("origin", ["independent", "any"])
def test_a_baseline_policy_of_the_same_origin(name, origin):
    # This also gives each origin the kind of policy that it lacks above.
    check_on_drawn_logs(comparing(name, origin, "policy", stochastic=origin == "any"))


@pytest.mark.parametrize(("origin", "baseline"), CALLS)
def test_a_log_so_short_that_the_radii_are_capped(origin, baseline):
    check_on_drawn_logs(comparing("both signs", origin, baseline, rows=60, S=2), least_share=0)


@pytest.mark.parametrize(("origin", "baseline"), WITH_BASELINES)
def test_twice_the_level_is_noticed_in_every_number(origin, baseline):
    assert set(comparing("plain", origin, baseline, fault=2)(0).differences) == NUMBERS


@pytest.mark.parametrize(("origin", "baseline"), WITH_BASELINES)
def test_one_event_in_14_left_out_of_a_union_is_noticed_in_every_number(origin, baseline):
    assert set(comparing("horizon", origin, baseline, fault=14 / 13)(0).differences) == NUMBERS
