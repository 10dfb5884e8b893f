"""`fit`: a policy from a log, with a lower bound on its true value."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from drqi.confidence.budget import Budget
from drqi.core import arrays
from drqi.core.errors import InputError
from drqi.core.policy import one_hot
from drqi.core.source import Source
from drqi.io.results import Origin, with_origin
from drqi.learn import assumptions, knowledge, results
from drqi.learn.checks.examination import Examination
from drqi.learn.checks.findings import Check, assumed_names, overruled
from drqi.learn.linear_features import labels_of
from drqi.learn.methods import METHODS
from drqi.learn.results import Fit
from drqi.learn.setup import choose, make_task
from drqi.learn.shortfalls import Shortfall, shortfalls
from drqi.learn.task import Learned, Task
from drqi.learn.workings import q_by_pair

_NEEDS_NEXT_STATES = (
    "This method leaves out the rows whose next state is unknown, so nothing is proved. Record "
    "next_state, or use the default method."
)


def fit(
    log: Source,
    *,
    gamma: float,
    reward_range: tuple[float, float] | None = None,
    return_range: tuple[float, float] | None = None,
    delta: float = 0.05,
    method: str = "likelihood",
    horizon: int | None = None,
    stationary: bool = True,
    sampling: str = "adaptive",
    states: int | Iterable[Any] | None = None,
    actions: int | Iterable[Any] | None = None,
    allowed: Any = None,
    rewards: Any = None,
    support: Any = None,
    start: Any = None,
    backend: str = "fast",
    iterations: int | None = None,
    tol: float | None = None,
    ties: str = "logged",
    seed: int | None = None,
    assume: str | Iterable[str] = (),
    radius_scale: float | None = None,
    metric: Any = None,
    penalty_constant: float | None = None,
    split: bool | None = None,
    sigma: float | None = None,
    features: Any | Callable[[Any, Any], Any] = None,
    form: str | None = None,
    theta: Any = None,
) -> Fit:
    """Learn a policy whose true value is at least `lower_bound`, with probability 1 - delta.

    The result lists the assumptions under which that holds; where nothing is proved, the bound is
    None. Only `gamma` and one of the two ranges are required. Declaring more tightens the bound:

    states, actions: all that exist, as a number or as labels.
    allowed: (S, A) booleans, or {state: actions}.
    rewards: the known expected rewards, (S, A) or {(state, action): reward}.
    support: the possible next states, as a mask or {(state, action): states}.
    start: a state, {state: probability}, or S probabilities.
    sampling: "independent" if the number of rows of each pair did not depend on any outcome.

    If the log refutes an assumption, the bound is None and `checks` says why. `assume` names checks
    to overrule. A proof that needs a random split draws its `seed`, unless one is given.

    With a `horizon` the policy depends on the step, and unless `stationary` so does the model.
    `iterations` stops after that many updates of Q instead of at convergence. `ties` is "logged"
    (the action logged most often) or "lowest" (the lowest index). The arguments from `radius_scale`
    on belong to single methods.

    >>> import drqi
    >>> log = drqi.Log([0] * 400, [0, 1] * 200, [0.0, 1.0] * 200, [0] * 400, terminated=[1] * 400)
    >>> result = drqi.fit(log, gamma=0.9, reward_range=(0, 1))
    >>> result.policy[0], 0.8 < result.lower_bound < 1
    (1, True)
    """
    choose(method, "method", METHODS)
    choose(ties, "ties", ("logged", "lowest"))
    options = _options(
        method,
        radius_scale=None if radius_scale == 1 else radius_scale,
        metric=metric,
        penalty_constant=penalty_constant,
        split=split,
        sigma=sigma,
        features=features,
        form=form,
        theta=theta,
    )
    if iterations is not None:
        iterations = arrays.whole_number(iterations, "iterations")
        if horizon is not None:
            raise InputError("a horizon fixes the number of sweeps, so leave out iterations")
    if isinstance(features, np.ndarray) and features.ndim == 3 and not log.declared:
        states = features.shape[0] if states is None else states
        actions = features.shape[1] if actions is None else actions
    more_states, more_actions = labels_of(features)
    if features is not None:  # They speak of a start never logged, which is otherwise a typo.
        more_states += knowledge.start_labels(start)
    task = make_task(
        log,
        gamma=gamma,
        reward_range=reward_range,
        return_range=return_range,
        delta=delta,
        horizon=horizon,
        stationary=stationary,
        sampling=sampling,
        states=states,
        actions=actions,
        allowed=allowed,
        rewards=rewards,
        support=support,
        start=start,
        backend=backend,
        tol=tol,
        seed=seed,
        more_states=more_states,
        more_actions=more_actions,
        tabular=features is None,
    )
    assumed, entry = assumed_names(assume, log.others), METHODS[method]
    task = replace(
        task, iterations=iterations, ties=ties, options=options, keeps_unknown=entry.keeps_unknown
    )
    budget = Budget(task.delta)
    learned = entry.learn(task, budget)
    checks: list[Check] = []
    if learned.lower_bound is not None and task.has_unknown and not entry.keeps_unknown:
        learned = replace(learned, lower_bound=None, assumptions=(_NEEDS_NEXT_STATES,))
    if learned.lower_bound is not None:
        values = None if learned.features is None else learned.values
        checks = overruled(Examination(task, learned.features, values).checks(), assumed)
    if any(check.status == "refuted" for check in checks):
        learned = replace(learned, lower_bound=None, assumptions=(assumptions.WITHHELD,))
    return _result(task, method, learned, checks, budget)


def _result(task: Task, method: str, learned: Learned, checks: list[Check], budget: Budget) -> Fit:
    policy, values = learned.by_label or _by_label(task, learned)
    chosen = {"method": method, "iterations": task.iterations, "ties": task.ties}
    options = {k: v if np.isscalar(v) else "declared" for k, v in task.options.items()}
    fit = Fit(
        policy,
        values,
        learned.lower_bound,
        None if learned.q is None else q_by_pair(task.pairs, learned.q),
        learned.radii,
        learned.centres,
        assumptions=learned.assumptions,
        checks=tuple(checks),
        warnings=assumptions.warned(task, checks, learned.lower_bound),
        ledger=(),
        settings=results.settings(task) | chosen | options,
        data_hash=task.logged.digest,
    )
    if learned.lower_bound is None:
        return fit
    task.ranges.check_bounds(learned.values)
    notes = assumptions.of_task(task, checks) + learned.assumptions
    fit = replace(fit, assumptions=notes, ledger=budget.ledger)
    return (
        fit if learned.by_label else replace(fit, _shortfalls=partial(_shortfalls, task, learned))
    )


def _by_label(task: Task, learned: Learned) -> tuple[Any, Any]:
    parts, names = learned.parts, [*task.action_space, None]
    usual = int(task.preference(task.tally if parts is None else parts.earlier).argmax())
    rules = [[names[action] for action in step] for step in np.atleast_2d(learned.actions).tolist()]
    policy = results.by_state(task, rules, [names[usual]] * len(rules))
    origin = Origin(task.logged.digest, task.seed.value)
    if parts is not None and parts.rows is not None:
        seen = task.parts_as_logged(parts.rows, not task.stationary)[0]
        origin = origin._replace(rows=parts.rows, rows_hash=seen.digest)
    elif task.source.ordered:
        origin = origin._replace(rows=len(task.source), rows_hash=task.logged.digest)
    floors = [task.ranges.floor(step) for step in range(len(rules))]
    values = results.by_state(task, np.atleast_2d(learned.values).tolist(), floors)
    return with_origin(policy, origin), values


def _shortfalls(task: Task, learned: Learned) -> tuple[Shortfall, ...]:
    return shortfalls(task, one_hot(learned.actions, task.n_actions), learned.values)


def _options(method: str, **given: Any) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if value is not None}
    for name, value in options.items():
        if name not in METHODS[method].options:
            users = ", ".join(key for key, entry in METHODS.items() if name in entry.options)
            raise InputError(f"{name} does not apply to method {method}, only to {users}")
        if name in ("radius_scale", "penalty_constant", "sigma"):
            number = arrays.floats(value, name)
            if number.ndim or number < 0:
                raise InputError(f"{name} must be one number that is not negative, not {value!r}")
    return options
