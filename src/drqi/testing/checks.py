"""The public checks. Each returns a report, or raises `CheckFailed` with one."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from drqi.core.errors import InputError, choose
from drqi.testing import engine
from drqi.testing.findings import CheckFailed, Report
from drqi.testing.levels.coverage import RadiusLevel
from drqi.testing.levels.inner import WorstCaseLevel
from drqi.testing.levels.learners import LearnerLevel
from drqi.testing.levels.level import Level
from drqi.testing.levels.operators import BellmanLevel, SolverLevel
from drqi.testing.runners import Command

if TYPE_CHECKING:
    import pytest

Code: TypeAlias = Callable[..., Any] | Command

_LEVELS: dict[str, Callable[[str | None, Mapping[str, Any]], Level[Any]]] = {
    level.name: level
    for level in (WorstCaseLevel, BellmanLevel, SolverLevel, RadiusLevel, LearnerLevel)
}


def check_worst_case(function: Code, ball: str, **options: Any) -> Report:
    """Check `function(p, v, radius)`, the least mean of `v` over the ball around `p`.

    For an interval the call is `function(p, v, lower, upper)`.

    Args:
        function: The code to check, or a `Command`.
        ball: "tv", "wasserstein", "kl", "chi2", "likelihood" or "interval".
        **options: What the function computes, how exactly and where. Every check takes those
            from `effort` on.

    Other Parameters:
        returns (str): "value", "distribution", or "both" for (value, distribution).
        sense (str): "min" or "max".
        norm (str): "tv", or "l1" for a radius twice as large.
        support (str): "simplex", or "nominal" where nature keeps to the support of p.
        metric (bool | str): True passes a cost matrix after the radius; with "line" it is |i - j|.
        batched (bool | str): True passes several rows and one radius, "radii" one radius for each.
        dtype (str): "float64" or "float32".
        tol (float): The error allowed, as a share of the range of v; 1e-6, or 1e-3 in float32.
        atol (float): An absolute error allowed on top.
        nonnegative (bool): Only v >= 0.
        full_support (bool): Only p > 0.
        min_probability (float): The least positive entry of p.
        radius_range (tuple): The least and the greatest radius.
        min_states (int): The shortest row.
        max_states (int): The longest row.
        effort (str): "quick", "default" or "deep".
        seed (int): For the random inputs.
        time_limit (float): Seconds for one call.
        isolate (bool): Call in a child process, which survives crashes and hangs in compiled code.
        inputs (list): Check only these, each a mapping as a report prints it.

    Raises:
        CheckFailed: The function is proved wrong on some input.

    Examples:
        >>> def nominal_mean(p, v, radius):
        ...     return p @ v
        >>> try:
        ...     check_worst_case(nominal_mean, "tv")
        ... except CheckFailed as error:
        ...     print(error.report.finding.kind, "|", error.report.finding.cause)
        unsafe | returns the nominal mean
    """
    __tracebackhide__ = True
    return _assert(WorstCaseLevel(ball, options), function)


def check_bellman(function: Code, ball: str, **options: Any) -> Report:
    """Check `function(transitions, rewards, gamma, v, radius)`, one robust Bellman step.

    Args:
        function: Gets arrays of shape (S, A, S), (S, A) and (S,). Returns Q, (S, A), or V, (S,).
        ball: As for `check_worst_case`.
        **options: Those of `check_worst_case` without `returns` and `batched`, and `max_gamma`.

    Examples:
        >>> def step(transitions, rewards, gamma, v, radius):
        ...     return rewards + gamma * transitions @ v
        >>> check_bellman(step, "tv", radius_range=(0, 0), max_states=2, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(BellmanLevel(ball, options), function)


def check_solver(function: Code, ball: str, **options: Any) -> Report:
    """Check `function(transitions, rewards, gamma, radius)`, the optimal robust values.

    Args:
        function: Gets arrays of shape (S, A, S) and (S, A), and returns V, (S,).
        ball: As for `check_worst_case`.
        **options: Those of `check_bellman`, with `tol` as a share of range(rewards) / (1 - gamma).
            `returns` is "value", "policy", or "both" for (values, policy). A policy is judged by
            its value.

    Examples:
        >>> def one_state(transitions, rewards, gamma, radius):
        ...     return rewards.max(axis=1) / (1 - gamma)
        >>> check_solver(one_state, "kl", max_states=1, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(SolverLevel(ball, options), function)


def check_radius(function: Code, ball: str, **options: Any) -> Report:
    """Check that the ball of `function(counts, delta)` misses the truth at most delta of the time.

    Args:
        function: Returns a radius around counts / n, the tuple (centre, radius), or for an
            interval (lower, upper).
        ball: As for `check_worst_case`.
        **options: `norm`, `metric`, `min_states`, `max_states` and `min_draws`.

    Examples:
        >>> check_radius(lambda counts, delta: 1.0, "tv", max_states=2, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(RadiusLevel(ball, options), function)


def check_learner(function: Code, **options: Any) -> Report:
    """Check that the bound of `function(log, gamma, delta)` is too high at most delta of the time.

    The `drqi.Log` has independent rows, declared spaces and rewards in [0, 1].

    Args:
        function: Returns (policy, lower_bound), or an object with those attributes. The bound is
            on the value of state 0.
        **options: `min_states`, `max_states` and `max_gamma`. With `random_rewards=False` a pair
            always pays the same.

    Examples:
        >>> check_learner(lambda log, gamma, delta: ([0], 0), max_states=1, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(LearnerLevel(None, options), function)


def parametrize_with_checks(
    function: Code, ball: str | None = None, *, level: str = "worst_case", **options: Any
) -> "pytest.MarkDecorator":
    """A pytest decorator that makes one named test of each check.

    Args:
        function: The code to check, or a `Command`.
        ball: As for `check_worst_case`; None for a learner.
        level: "worst_case", "bellman", "solver", "radius" or "learner".
        **options: Those of that level's check.

    Examples:
        >>> @parametrize_with_checks(lambda p, v, radius: p @ v, "tv")
        ... def test_my_function(check):
        ...     check()
    """
    import pytest

    chosen = level_of(level, ball, options)
    names = chosen.checks() if chosen.options.inputs is None else ["inputs"]
    checks = [partial(_assert, chosen, function, [name]) for name in names]
    return pytest.mark.parametrize("check", checks, ids=[f"{ball or level}-{n}" for n in names])


def level_of(name: str, ball: str | None, options: Mapping[str, Any]) -> Level[Any]:
    choose(name, "level", _LEVELS, repr)
    if name == "learner" and ball is not None:
        raise InputError("a learner is checked against true values, so it takes no ball")
    return _LEVELS[name](ball, options)


def _assert(level: Level[Any], function: Code, checks: Sequence[str] | None = None) -> Report:
    __tracebackhide__ = True
    report = engine.run(level, function, checks)
    if report.verdict == "fail":
        raise CheckFailed(report)
    if report.verdict == "inconclusive":
        warnings.warn(str(report), stacklevel=3)
    return report
