"""`drqi.certify` against the reference, for every origin of a policy and kind of declaration."""

import pytest
from tests.crosscheck.logs import KINDS, draw, generator
from tests.crosscheck.twins import check_on_drawn_logs, compare_certificates

ROWS = 2000
NUMBERS = {
    "lower_bound",
    "lower_values",
    "upper_bound",
    "optimum_upper_bound",
    "loss_upper_bound",
    "baseline_upper_bound",
}
CALLS = [("independent", None), ("held-out", "logged"), ("any", None)]
WITH_BASELINES = [("independent", "policy"), ("held-out", "logged"), ("any", "policy")]


def comparing(name, origin, baseline, rows=ROWS, S=None, **more):
    def compare(seed):
        rng = generator(seed, name, origin)
        case = draw(KINDS[name], rng, rows, S)
        more.setdefault("stochastic", origin == "independent")
        return compare_certificates(case, rng, origin, baseline, **more)

    return compare


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(("origin", "baseline"), CALLS)
def test_each_origin_with_each_declaration(name, origin, baseline):
    check_on_drawn_logs(comparing(name, origin, baseline))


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
