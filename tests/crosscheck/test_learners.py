"""`drqi.fit` against the reference algorithms, for every method and kind of declaration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from tests.crosscheck.logs import JOINT_KINDS, KINDS, draw, generator
from tests.crosscheck.twins import BALLS, check_on_drawn_logs, compare_fits, quick

import drqi
from drqi.fast import lcb
from drqi.learn.methods import replay
from drqi.reference.algorithms import lm_drqi

ROWS = 2000
# The published penalties put every value of so few rows at the floor.
TUNED = {"vi-lcb": 0.2, "vi-lcb-bernstein": 1, "drvi-lcb": 0.02}
VARIANTS = {
    **{name: (name, {}) for name in ("likelihood", *BALLS, "vi-lcb-bernstein", "drvi-lcb")},
    "lm-drqi A": ("lm-drqi", {"form": "A"}),
    "lm-drqi B": ("lm-drqi", {"form": "B"}),
    "vi-lcb": ("vi-lcb", {"split": True}),
    "vi-lcb unsplit": ("vi-lcb", {"split": False}),
}
PENALISED = [variant for variant, (method, _) in VARIANTS.items() if method in TUNED]


def is_offered(variant, kind):
    is_endless = kind.gamma == 1 and not kind.horizon
    if variant.startswith("lm-drqi"):
        is_listed = kind.spaces or variant == "lm-drqi B"
        return is_listed and not (kind.horizon or is_endless or "support" in kind.declares)
    return not (variant in PENALISED and is_endless) and not (variant == "vi-lcb" and kind.horizon)


def pairs(variants, names=KINDS):
    offered = [(v, name) for v in variants for name in names if is_offered(v, KINDS[name])]
    return pytest.mark.parametrize(("variant", "name"), offered)


def comparing(variant, kind, rows=None, S=None, published=False, **more):
    method, own = VARIANTS.get(variant, (variant, {}))
    if method in TUNED and not published:
        own = own | {"penalty_constant": TUNED[method]}
    if rows is None:
        # Enough rows for the radii to matter. Form B's are far wider than the others.
        if method == "lm-drqi" and (kind.pays != "always" or not kind.endings):
            kind = replace(kind, layout="counts")  # Here the values lie close together.
        rows = 10**6 if kind.layout == "counts" and method == "lm-drqi" else ROWS
        if variant == "lm-drqi B":
            rows *= 20
        elif not kind.spaces:
            rows *= 3

    def compare(seed):
        case = draw(kind, generator(seed, variant, kind), rows, S)
        return compare_fits(case, method, **own, **more)

    return compare


@pairs(VARIANTS)
@pytest.mark.deep(but_one_in=2)
def test_each_method_with_each_declaration(variant, name):
    check_on_drawn_logs(comparing(variant, KINDS[name]))


DISCOUNTED_OR_FINITE = {
    name: kind for name, kind in (KINDS | JOINT_KINDS).items() if kind.gamma < 1 or kind.horizon
}
FINITE = {name: kind for name, kind in DISCOUNTED_OR_FINITE.items() if kind.horizon}
SUBSAMPLED = [(method, name) for method in ("vi-lcb-bernstein", "drvi-lcb") for name in FINITE]


def enough(kind, rows):
    """More where episodes have one step, or only their first step pays."""
    return rows * (3 if kind.longest == 1 or kind.pays == "first step" else 1)


@pytest.fixture
def short_batches(monkeypatch):
    """So that what is carried from one batch of rows to the next matters."""
    monkeypatch.setattr("drqi.core.rows.BATCH_ROWS", 700)
    monkeypatch.setattr(replay, "BATCH_ROWS", 700)


@pytest.mark.usefixtures("short_batches")
@pytest.mark.parametrize(
    "name",
    quick(
        DISCOUNTED_OR_FINITE,
        *("paper", "counts", "horizon, allowed", "undeclared horizon", "undeclared by step"),
    ),
)
def test_q_learning(name):
    kind = DISCOUNTED_OR_FINITE[name]
    check_on_drawn_logs(comparing("lcb-q", kind, enough(kind, ROWS)))


def test_a_row_that_meets_a_value_which_it_has_raised_is_noticed(monkeypatch):
    def last_step_first(moves, gains, rates, gamma, span, *rest, original=lcb.q_learning):
        for row, step in product(range(len(gains)), reversed(range(span))):
            steps, *others, gain, rate = (each[row : row + 1] for each in (*moves, gains, rates))
            original((steps + step, *others), gain, rate, gamma, 1, *rest)

    compare = comparing("lcb-q", KINDS["horizon"], rows=200, penalty_constant=0.1)
    assert not compare(0).differences
    monkeypatch.setattr(lcb, "q_learning", last_step_first)
    assert "values" in compare(0).differences


def test_q_learning_stays_under_the_ceiling():
    kind = JOINT_KINDS["horizon, narrow returns"]
    check_on_drawn_logs(comparing("lcb-q", kind, rows=300, penalty_constant=0))


def test_q_learning_with_one_event_in_14_left_out_is_noticed():
    differences = comparing("lcb-q", KINDS["plain"], fault=14 / 13)(0).differences
    assert {"values", "lower_bound"} <= differences.keys()


@pytest.mark.parametrize(
    ("method", "name"),
    quick(SUBSAMPLED, ("vi-lcb-bernstein", "by step"), ("drvi-lcb", "horizon")),
)
def test_subsampling(method, name, monkeypatch):
    monkeypatch.setattr("drqi.core.rows.BATCH_ROWS", 7000)
    # A pair keeps no row until it has some 500, and the published penalty asks for far more.
    kind, published = replace(FINITE[name], actions=1), method == "vi-lcb-bernstein"
    rows = enough(kind, 50_000 if published else 10_000)
    check_on_drawn_logs(comparing(method, kind, rows, S=3, published=published, split=True))


@pytest.mark.parametrize("name", quick(JOINT_KINDS, "horizon, rewards"))
def test_the_default_method_with_further_declarations(name):
    check_on_drawn_logs(comparing("likelihood", JOINT_KINDS[name]))


@pytest.mark.parametrize("name", quick(KINDS | JOINT_KINDS, "rewards", "counts", "by step"))
def test_the_default_method_with_a_fallback(name):
    check_on_drawn_logs(comparing("likelihood", (KINDS | JOINT_KINDS)[name], fallback="logged"))


@pytest.mark.parametrize("name", quick(["plain", "counts", "by step", "undeclared"], "plain"))
def test_a_fallback_where_some_pairs_have_too_few_rows(name):
    compare = comparing("likelihood", KINDS[name], rows=200, S=3, fallback="logged")
    check_on_drawn_logs(compare, least_share=0)


@pytest.mark.parametrize("name", quick(["plain", "start", "no start", "horizon"], "plain"))
def test_the_default_method_with_any_stopping(name):
    check_on_drawn_logs(comparing("likelihood", KINDS[name], stopping="any"))


@pairs(PENALISED, ["paper", "both signs", "allowed", "by step, independent", "undeclared"])
def test_the_published_penalties_and_their_bounds(variant, name):
    # Bernstein's bound needs a gamma of at least 1/2.
    kind = replace(KINDS[name], layout="counts", gamma=0.5)
    check_on_drawn_logs(comparing(variant, kind, 10**8, published=True))


@pytest.mark.parametrize(
    ("variant", "gamma", "rows"),
    [("vi-lcb unsplit", 0.2, 400_000), ("vi-lcb-bernstein", 0.5, 10**5)],
)
def test_a_published_penalty_with_an_estimated_start(variant, gamma, rows):
    kind = replace(KINDS["independent"], gamma=gamma, declares=("rewards",))
    check_on_drawn_logs(comparing(variant, kind, rows, S=2, published=True))


@pairs([variant for variant in VARIANTS if variant != "likelihood"], ["both signs"])
def test_a_few_iterations(variant, name):
    check_on_drawn_logs(comparing(variant, KINDS[name], iterations=2))


@pytest.mark.parametrize("name", ["plain", "support", "undeclared"])
def test_a_ground_metric(name):
    places = np.array([0, 0.3, 1.5])
    metric = np.abs(places[:, None] - places)
    check_on_drawn_logs(comparing("wasserstein", KINDS[name], S=3, metric=metric))


@pytest.mark.parametrize("name", ["both signs", "by step", "undiscounted"])
def test_drvi_without_a_penalty(name):
    check_on_drawn_logs(comparing("drvi", KINDS[name]))


def test_so_many_start_states_that_the_features_bound_them_better(monkeypatch):
    # Without its tabular bound, the reference agrees only if the other one decides in the product.
    monkeypatch.setattr(lm_drqi, "start_bound", lambda *arguments: -np.inf)
    kind = replace(KINDS["plain"], spaces=False)
    check_on_drawn_logs(comparing("lm-drqi B", kind, 6000, S=300), least_share=0)


@pairs(VARIANTS, ["both signs", "undeclared"])
def test_a_log_so_short_that_the_radii_are_capped(variant, name):
    check_on_drawn_logs(comparing(variant, KINDS[name], rows=60, S=2), least_share=0)


@pairs(VARIANTS, ["plain"])
def test_one_event_in_14_left_out_of_a_union_is_noticed(variant, name):
    differences = comparing(variant, KINDS[name], fault=14 / 13)(0).differences
    assert "values" in differences
    assert "lower_bound" in differences or variant in PENALISED


@pairs(["vi-lcb", "vi-lcb unsplit", "vi-lcb-bernstein"], ["paper"])
def test_a_published_bound_that_spends_twice_its_level_is_noticed(variant, name):
    compare = comparing(
        variant, replace(KINDS[name], layout="counts", gamma=0.5), 10**8, published=True, fault=2
    )
    assert "lower_bound" in compare(0).differences


@pytest.mark.parametrize("method", ["tv", "likelihood"])
def test_trajectories_cannot_be_declared_independent(method):
    case = draw(KINDS["plain"], generator(0), ROWS)
    assert not compare_fits(case, method, sampling="independent").differences


def test_only_pairs_that_the_product_refuses_are_left_out():
    for kind in KINDS.values():
        for variant in (v for v in VARIANTS if not is_offered(v, kind)):
            with pytest.raises(drqi.InputError):
                comparing(variant, kind, rows=200)(0)


def _reusing_the_first_fold(folds, *rest, original=lcb.fold_iteration):
    dealt = list(folds)
    return original(dealt[:1] * len(dealt), *rest)


def _halving_the_variance(problem, penalty, *rest, original=lcb.variance_iteration):
    return original(problem, lambda variance: penalty(variance / 2), *rest)


@pytest.mark.parametrize(
    ("variant", "function", "wrong"),
    [
        ("vi-lcb", "fold_iteration", _reusing_the_first_fold),
        ("vi-lcb-bernstein", "variance_iteration", _halving_the_variance),
    ],
)
def test_a_wrong_loop_is_noticed(variant, function, wrong, monkeypatch):
    monkeypatch.setattr(lcb, function, wrong)
    assert "values" in comparing(variant, KINDS["plain"])(0).differences
