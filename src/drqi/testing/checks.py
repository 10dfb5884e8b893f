"""The public checks. Each returns a report that says "pass", or raises with one."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

from drqi.core.balls import Ball
from drqi.core.errors import choose
from drqi.testing import engine
from drqi.testing.levels.coverage import RadiusLevel
from drqi.testing.levels.inner import WorstCaseLevel
from drqi.testing.levels.learners import LearnerLevel
from drqi.testing.levels.level import Level
from drqi.testing.levels.operators import BellmanLevel, SolverLevel
from drqi.testing.levels.whole import DrqiLevel, LinearLevel
from drqi.testing.options import (
    AnyOptions,
    BellmanOptions,
    DrqiOptions,
    LearnerOptions,
    LinearOptions,
    RadiusOptions,
    SolverOptions,
    WorstCaseOptions,
)
from drqi.testing.report import CheckFailed, CheckUndecided, Report
from drqi.testing.runners.programs import Command

if TYPE_CHECKING:
    import pytest

Code: TypeAlias = Callable[..., Any] | Command
BallKind: TypeAlias = str | type[Ball]
LevelName: TypeAlias = Literal[
    "worst_case", "bellman", "solver", "radius", "learner", "drqi", "lm_drqi"
]

LEVELS: dict[str, type[Level[Any]]] = {
    "worst_case": WorstCaseLevel,
    "bellman": BellmanLevel,
    "solver": SolverLevel,
    "radius": RadiusLevel,
    "learner": LearnerLevel,
    "drqi": DrqiLevel,
    "lm_drqi": LinearLevel,
}


def check_worst_case(function: Code, ball: BallKind, **options: Unpack[WorstCaseOptions]) -> Report:
    """Check `function(p, v, radius)`, the least mean of `v` over the ball around `p`.

    For an interval the call is `function(p, v, lower, upper)`.

    Args:
        function: The code to check, or a `Command`.
        ball: The name of a built-in ball, such as "tv", "weighted-tv" or "kl", or a subclass of
            `drqi.Ball`. A wrong name lists them all.
        **options: What the function computes, how exactly and where. Every check takes those
            from `arrays` on.

    Other Parameters:
        domain (str): "all", or "ordinary" for no extreme inputs and a tolerance of 1e-4.
        returns (str): "value", "distribution", or "both" for (value, distribution).
        sense (str): "min" or "max".
        norm (str): "tv", or "l1" for a radius twice as large.
        support (str): "simplex", or "nominal" where nature keeps to the support of p.
        metric (bool | str): True passes a cost matrix after the radius; with "line" it is |i - j|.
        batched (bool | str): True passes several rows and one radius, "radii" one radius for each.
        centre (str): "any", or "uniform" where p is always uniform.
        dtype (str): "float64" or "float32".
        tol (float): The error allowed, as a share of the range of v; 1e-6, or 1e-3 in float32.
        atol (float): An absolute error allowed on top.
        nonnegative (bool): Only v >= 0.
        full_support (bool): Only p > 0.
        min_probability (float): The least positive entry of p.
        radius_range (tuple): The least and the greatest radius.
        min_states (int): The shortest row.
        max_states (int): The longest row.
        arrays (str): The library of the arguments: "numpy", "torch" or "jax".
        effort (str): "quick", "default" or "deep".
        seed (int): For the random inputs.
        time_limit (float): Seconds for one call.
        isolate (bool): Call in a child process, which survives crashes and hangs in compiled code.
        inputs (list): Check only these, each a mapping as a report prints it.

    Raises:
        CheckFailed: The function is proved wrong on some input.
        CheckUndecided: No fault was proved, but some input could not be shown right.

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


def check_bellman(function: Code, ball: BallKind, **options: Unpack[BellmanOptions]) -> Report:
    """Check `function(transitions, rewards, gamma, v, radius)`, one robust Bellman step.

    Args:
        function: Gets arrays of shape (S, A, S), (S, A) and (S,). Returns Q, (S, A), or V, (S,).
        ball: As for `check_worst_case`.
        **options: Those of `check_worst_case` without `returns`, `batched` and `centre`, and these.

    Other Parameters:
        rewards (str): "pair" for (S, A), "transition" for (S, A, S), "state" or "next-state" for
            (S,), or "state-to-state" for (S, S).
        radii (str): "shared" for one radius, or "per-pair" for an (S, A) array.
        rectangular (str): "sa", or "s" where the actions of a state share the radius. Of a Q, only
            each state's maximum is then judged.
        terminal (bool): The last state ends the episode, and is worth 0. Gamma may then be 1.
        min_gamma (float): The least discount.
        max_gamma (float): The largest discount.

    Examples:
        >>> def step(transitions, rewards, gamma, v, radius):
        ...     return rewards + gamma * transitions @ v
        >>> check_bellman(step, "tv", radius_range=(0, 0), max_states=2, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(BellmanLevel(ball, options), function)


def check_solver(function: Code, ball: BallKind, **options: Unpack[SolverOptions]) -> Report:
    """Check `function(transitions, rewards, gamma, radius)`, the optimal robust values.

    Args:
        function: Gets arrays of shape (S, A, S) and (S, A), and returns V, (S,).
        ball: As for `check_worst_case`.
        **options: Those of `check_bellman`, with `tol` as a share of range(rewards) / (1 - gamma).
            `returns` is "value", "policy", or "both" for (values, policy). A policy is judged by
            its value. With `horizon=True` the number of steps is the last argument, gamma may be
            1, and the values are those of step 0.

    Examples:
        >>> def one_state(transitions, rewards, gamma, radius):
        ...     return rewards.max(axis=1) / (1 - gamma)
        >>> check_solver(one_state, "kl", max_states=1, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(SolverLevel(ball, options), function)


def check_radius(function: Code, ball: BallKind, **options: Unpack[RadiusOptions]) -> Report:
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


def check_learner(function: Code, **options: Unpack[LearnerOptions]) -> Report:
    """Check that the bound of `function(log, gamma, delta)` is too high at most delta of the time.

    The `drqi.Log` has independent rows, declared spaces and rewards in [0, 1].

    Args:
        function: Returns (policy, lower_bound), or an object with those attributes. The bound is
            on the value of state 0. If it returns a policy alone, that is judged by its loss.
        **options: `min_states`, `max_states` and `max_gamma`. With `random_rewards=False` a pair
            always pays the same. `max_loss` is the share of the range of values that a policy
            without a bound may lose on a plentiful log.

    Examples:
        >>> check_learner(lambda log, gamma, delta: ([0], 0), max_states=1, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(LearnerLevel(None, options), function)


def check_drqi(function: Code, ball: BallKind = "tv", **options: Unpack[DrqiOptions]) -> Report:
    """Check `function(log, rewards, gamma, delta, iterations)`, the paper's Algorithm 1.

    A failure names the stage that differs: counts, centre, radius, inner problem, start values or
    number of sweeps.

    Args:
        function: Gets a `drqi.Log` of independent rows without endings, and the known (S, A)
            rewards in [0, 1]. Returns Q, (S, A), after that many sweeps from 0.
        ball: As for `check_worst_case`, but not "interval".
        **options: `radius` is a rule `(counts, delta)` from (S, A, S) counts to (S, A) radii, in
            place of Eq. (9) or drqi's own. Also `tol`, `atol`, `dtype`, `min_states` and
            `max_states`.

    Examples:
        >>> def one_state(log, rewards, gamma, delta, iterations):
        ...     return rewards + rewards.max() * sum(gamma**k for k in range(1, iterations))
        >>> check_drqi(one_state, "tv", max_states=1, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(DrqiLevel(ball, options), function)


def check_lm_drqi(function: Code, **options: Unpack[LinearOptions]) -> Report:
    """Check `function(log, features, theta, gamma, delta, iterations)`, LM-DRQI.

    Args:
        function: Gets a log as for `check_drqi`, (S, A, d) features, and the known reward weights
            in [0, 1]. Returns Q, (S, A), after that many sweeps from 0.
        **options: `form` is "B" or "A". `radius` is a rule `(gram, centres, n_rows, gamma, delta)`
            that gives the d radii, in place of drqi's own. The others are those of `check_drqi`.

    Examples:
        >>> def one_state(log, features, theta, gamma, delta, iterations):
        ...     rewards = features @ theta
        ...     return rewards + rewards.max() * sum(gamma**k for k in range(1, iterations))
        >>> check_lm_drqi(one_state, max_states=1, effort="quick").verdict
        'pass'
    """
    __tracebackhide__ = True
    return _assert(LinearLevel(None, options), function)


def parametrize_with_checks(
    function: Code,
    ball: BallKind | None = None,
    *,
    level: LevelName = "worst_case",
    **options: Unpack[AnyOptions],
) -> "pytest.MarkDecorator":
    """A pytest decorator that makes one named test of each check.

    Args:
        function: The code to check, or a `Command`.
        ball: As for `check_worst_case`; None for a learner and for LM-DRQI.
        level: "worst_case", "bellman", "solver", "radius", "learner", "drqi" or "lm_drqi".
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
    label = chosen.ball.name if chosen.has_ball else level
    return pytest.mark.parametrize("check", checks, ids=[f"{label}-{name}" for name in names])


def level_of(name: str, ball: object, options: Mapping[str, Any]) -> Level[Any]:
    choose(name, "level", LEVELS, repr)
    return LEVELS[name](ball, options)


def _assert(level: Level[Any], function: Code, checks: Sequence[str] | None = None) -> Report:
    __tracebackhide__ = True
    report = engine.run(level, function, checks)
    if report.verdict == "fail":
        raise CheckFailed(report)
    if report.verdict == "inconclusive":
        raise CheckUndecided(report)
    return report
