"""Code in the shapes that people write it."""

import sys
from types import SimpleNamespace

import cvxpy as cp
import pytest
from tests.testing import correct
from tests.testing.marks import some_deep
from tests.testing.shapes import PLAIN, SHAPE_BUGS, SHAPES, solver_for, tv_step

import drqi
from drqi.testing import check_solver, check_worst_case, engine
from drqi.testing.checks import level_of
from drqi.testing.inputs.variations import PROPERTIES

COIN = {"p": [0.5, 0.5], "v": [1, 0], "radius": 0.2}


@pytest.mark.parametrize("name", SHAPES)
def test_a_right_solver_of_each_shape_passes(name, verdict):
    some, options = ["ordinary", "zeros", "discounts", "random"], SHAPES[name]
    assert verdict("solver", solver_for(**options), "tv", some, **options) == "pass"


@pytest.mark.parametrize("name", some_deep(SHAPE_BUGS, ["the first row", "a step short"]))
def test_a_wrong_solver_of_each_shape_is_caught_and_named(name, finding):
    function, options, words = SHAPE_BUGS[name]
    found = finding(check_solver, function, "tv", max_states=3, **options)
    assert words in found.cause
    assert finding(check_solver, function, "tv", inputs=[found.input], **options).got == found.got


def test_a_step_with_rewards_by_transition_and_a_radius_for_each_pair(verdict):
    options = {"rewards": "transition", "radii": "per-pair"}
    assert verdict("bellman", tv_step, "tv", ["ordinary", "random"], **options) == "pass"


def test_a_policy_for_a_horizon_must_change_with_the_step(finding):
    # Investing pays in the first of two steps, and cashing in in the last.
    model = {"transitions": [[[0, 1], [1, 0]], [[0, 1], [0, 1]]], "rewards": [[0, 1], [5, 5]]}
    model |= {"gamma": 1, "radius": 0, "horizon": 2}
    options = {"horizon": True, "returns": "policy", "inputs": [model]}
    assert check_solver(lambda *_: [[0, 0], [1, 0]], "tv", **options).verdict == "pass"
    assert finding(check_solver, lambda *_: [1, 0], "tv", **options).got == pytest.approx(2)


def test_gamma_1_by_hand():
    # Nature keeps 0.7 of the mass in the state that costs 1, so it is left after 1 / 0.3 steps.
    model = {"transitions": [[[0.5, 0.5]], [[0, 1]]], "rewards": [[-1], [0]], "gamma": 1}
    options = {"terminal": True, "inputs": [model | {"radius": 0.2}]}
    assert check_solver(lambda *_: [-1 / 0.3, 0], "tv", **options).verdict == "pass"
    with pytest.raises(drqi.InputError, match="an end that nature cannot prevent"):
        check_solver(lambda *_: [0, 0], "tv", terminal=True, inputs=[model | {"radius": 0.5}])


@pytest.mark.deep
@pytest.mark.parametrize("name", ["kl", "interval"])
def test_the_fast_solver_passes_with_a_horizon(name, verdict):
    def solver(transitions, rewards, gamma, *rest):
        ball = drqi.KL(rest[0]) if name == "kl" else drqi.Interval(*rest[:2])
        values = drqi.solve(drqi.MDP(transitions, rewards, gamma), ball, horizon=rest[-1]).values
        return values[0]

    options = {"horizon": True, "rewards": "transition"}
    assert verdict("solver", solver, name, ["ordinary"], **options) == "pass"


@pytest.mark.parametrize("name", PLAIN)
def test_textbook_code_passes_on_the_ordinary_domain(name, deep):
    function, ball = PLAIN[name]
    for seed in range(100 if deep else 1):
        options = {"domain": "ordinary", "seed": seed, "effort": "default" if deep else "quick"}
        checks = ["random", *PROPERTIES] if seed or not deep else None
        report = engine.run(level_of("worst_case", ball, options), function, checks)
        assert report.verdict == "pass", report


@pytest.mark.parametrize("name", some_deep(PLAIN, ["tv by SciPy"]))
def test_textbook_code_is_called_fragile_and_not_wrong(name, failure):
    report = failure(check_worst_case, *PLAIN[name])
    assert report.ordinary == "right"
    assert not any(finding.is_ordinary for finding in report.findings)
    assert "is right on ordinary inputs, and fragile" in str(report)


class Tensor:
    """Like PyTorch's with `requires_grad`, it cannot be read until it is detached."""

    def __init__(self, data, requires_grad=True):
        self.data, self.requires_grad = data, requires_grad

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    def detach(self):
        return Tensor(self.data, requires_grad=False)

    def cpu(self):
        return self

    def numpy(self):
        assert not self.requires_grad
        return self.data


def test_tensors_go_in_and_come_out(monkeypatch, finding):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(asarray=Tensor))

    def function(p, v, radius):
        moved = correct.tv_distribution(p.data, v.data, radius)
        return Tensor(moved @ v.data), Tensor(moved)

    def in_place(p, v, radius):
        p.data[:] = correct.tv_distribution(p.data, v.data, radius)
        return Tensor(p.data @ v.data), p

    options = {"arrays": "torch", "returns": "both", "inputs": [COIN]}
    assert check_worst_case(function, "tv", **options).verdict == "pass"
    assert finding(check_worst_case, in_place, "tv", **options).kind == "modified input"


@pytest.mark.deep
def test_jax_arrays():
    jax = pytest.importorskip("jax")

    def function(p, v, radius):
        assert isinstance(p, jax.Array)
        return (jax.numpy.minimum(v[:, None], v) @ p - radius * (v - v.min())).max()

    options = {"arrays": "jax", "max_states": 3}
    with pytest.raises(drqi.InputError, match="JAX rounds to float32"):
        check_worst_case(function, "tv", **options)
    assert check_worst_case(function, "tv", dtype="float32", **options).verdict == "pass"


class Reach(drqi.Ball):
    """No probability moves by more than the radius."""

    def constraints(self, p, q, radius):
        return [cp.abs(p - q) <= radius]


def within_reach(p, v, radius):
    return correct.interval_distribution(p, v, (p - radius).clip(0), p + radius)


def test_a_ball_of_ones_own_stands_in_for_a_name(finding):
    level = level_of("worst_case", Reach, {"returns": "distribution"})
    report = engine.run(level, within_reach, ["ordinary"])
    assert report.verdict == "pass"
    assert "the expected answers are not proved" in str(report)
    tied = {"p": [0.5, 0.5], "v": [1, 1], "radius": 0.2}
    options = {"returns": "distribution", "inputs": [tied]}
    found = finding(check_worst_case, lambda p, v, radius: [1, 0], Reach, **options)
    assert found.kind == "infeasible"
    assert "import Reach" in found.snippet
    assert finding(check_worst_case, lambda p, v, r: 0.4, Reach, inputs=[COIN]).kind == "unsafe"
    with pytest.raises(drqi.InputError, match="only on domain='ordinary'"):
        check_worst_case(within_reach, Reach, domain="all")


@pytest.mark.deep
def test_a_fault_with_a_ball_of_ones_own_is_fitted(finding):
    found = finding(check_worst_case, lambda p, v, r: within_reach(p, v, r / 3) @ v, Reach)
    assert "0.3333 * radius" in found.cause
    solver = correct.solver_of(correct.bellman_of(lambda p, v, r: within_reach(p, v, r) @ v))
    assert check_solver(solver, Reach, returns="both", effort="quick").verdict == "pass"


def test_a_class_of_the_library_stands_for_its_name():
    report = check_worst_case(correct.tv_sorting, drqi.TV, inputs=[COIN])
    assert (report.subject, report.notes) == ("tv_sorting as tv worst case", ())
