"""`fit`: a policy from a log, with a lower bound on its true value."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from drqi.confidence.budget import Budget
from drqi.core import arrays
from drqi.core.arrays import Csr, Floats
from drqi.core.errors import InputError, choose
from drqi.core.labels import ByPairs, ByStates, Space
from drqi.core.policy import Action, DeferringPolicy, labelled, one_hot
from drqi.core.source import Source
from drqi.io.results import Origin, with_origin
from drqi.learn import assumptions, deferring, results
from drqi.learn.advice import why_empty
from drqi.learn.checks.examination import Examination
from drqi.learn.checks.findings import Check, assumed_names, overruled
from drqi.learn.dataset import Dataset
from drqi.learn.declarations import Declarations, dataset_of
from drqi.learn.deferring import Deferring
from drqi.learn.methods import method_of, name_of, options_among
from drqi.learn.methods.likelihood import Learner
from drqi.learn.methods.linear_features import GivenFeatures
from drqi.learn.methods.method import Learned
from drqi.learn.results import Fit, Settings, States
from drqi.learn.shortfalls import Shortfall, shortfalls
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
    method: str | Learner = "likelihood",
    fallback: str | None = None,
    horizon: int | None = None,
    stationary: bool = True,
    sampling: str = "adaptive",
    stopping: str = "planned",
    states: Space | None = None,
    actions: Space | None = None,
    allowed: ByStates[Iterable[Hashable]] | None = None,
    rewards: ByPairs[float] | None = None,
    support: "ByPairs[Iterable[Hashable]] | Csr | None" = None,
    start: ByStates[float] | Hashable = None,
    backend: str = "fast",
    iterations: int | None = None,
    tol: float | None = None,
    ties: str = "logged",
    seed: int | None = None,
    assume: str | Iterable[str] = (),
    radius_scale: float | None = None,
    metric: ByPairs[float] | None = None,
    penalty_constant: float | None = None,
    split: bool | None = None,
    sigma: float | None = None,
    features: GivenFeatures | None = None,
    form: str | None = None,
    theta: ArrayLike | None = None,
) -> Fit:
    """Learn a policy whose true value is at least `lower_bound`, with probability 1 - delta.

    The result lists the assumptions under which that holds. Where nothing is proved, or the log
    refutes an assumption, the bound is None. Only `gamma` and a range are required; declaring more
    tightens the bound.

    Args:
        log: From `read_log`, `scan_log`, `sample` or `Log`.
        method: A method's name, or a function `learner(log, gamma, delta)` that returns a policy.
            The function sees the earlier part of the log, and is certified on the rest.
        fallback: "logged" lets the policy act as the logged behaviour does, wherever the data do
            not support a choice of its own. That behaviour must look only at the state.
        gamma: The discount, from 0 to 1.
        reward_range: The least and the greatest reward that could ever occur.
        return_range: The same for the discounted return from any step on. One range is required.
        delta: The chance that a bound may be wrong.
        horizon: Count only this many steps. The policy may then depend on the step.
        stationary: With a horizon, False gives each step a model of its own.
        sampling: "independent" if no outcome affected how often each pair was logged.
        stopping: "any" if logging may have been stopped because of what the log showed.
        states: All states that exist, as a number or as labels.
        actions: The same for the actions.
        allowed: (S, A) booleans, or `{state: actions}`.
        rewards: The known expected rewards, (S, A) or `{(state, action): reward}`.
        support: The possible next states, as a mask or `{(state, action): states}`.
        start: A state, `{state: probability}`, or S probabilities.
        backend: "fast", or "reference" for the CVXPY solvers.
        tol: The solver's accuracy; 1e-8 by default.
        seed: For a proof that needs a random split. By default it is drawn and recorded.
        assume: Checks to overrule, if the log refutes them.
        iterations: Stop after this many updates of Q, and not at convergence.
        ties: "logged" for the action logged most often, or "lowest" for the lowest index.
        radius_scale: For DRQI and LM-DRQI, multiplies the radii. There is then no bound.
        metric: For "wasserstein", (S, S) distances or `{(state, state): distance}`.
        penalty_constant: For the LCB methods. Only the default one gives a bound.
        split: For "vi-lcb", whether each sweep has a fold of the log to itself. For
            "vi-lcb-bernstein" and "drvi-lcb" with a horizon, True subsamples the log in two folds.
        sigma: For "drvi" and "drvi-lcb", the radius of the KL ball.
        features: For "lm-drqi", an (S, A, d) array, or a mapping or function of (state, action).
        form: For "lm-drqi", "A" or "B".
        theta: For "lm-drqi", the reward weights if they are known.

    Raises:
        InputError: The log can be read in two ways, or contradicts itself or a declaration.

    >>> import drqi
    >>> log = drqi.Log([0] * 400, [0, 1] * 200, [0.0, 1.0] * 200, [0] * 400, terminated=[1] * 400)
    >>> result = drqi.fit(log, gamma=0.9, reward_range=(0, 1))
    >>> result.policy[0], 0.8 < result.lower_bound < 1
    (1, True)
    """
    given, options = Declarations.among(locals()), options_among(locals())
    learner = method_of(method, options)
    choose(ties, "ties", ("logged", "lowest"))
    if iterations is not None:
        iterations = arrays.whole_number(iterations, "iterations")
        if horizon is not None:
            raise InputError("a horizon fixes the number of sweeps, so leave out iterations")
    if not learner.holds_out and (deferring.wanted(fallback) or stopping == "any"):
        raise InputError(
            f"{'stopping' if fallback is None else 'fallback'} does not apply to method "
            f"{name_of(method)}, only to likelihood and to a learner of your own"
        )
    plain = dataset_of(log, learner.declared(given, log))
    plain = replace(plain, iterations=iterations, ties=ties, keeps_unknown=learner.keeps_unknown)
    data = Deferring.of(plain) if deferring.wanted(fallback) else plain
    assumed, budget = assumed_names(assume, log.others), Budget(data.delta)
    learned = learner.learn(data, budget)
    checks: list[Check] = []
    if learned.lower_bound is not None and data.has_unknown and not learner.keeps_unknown:
        learned = replace(learned, lower_bound=None, assumptions=(_NEEDS_NEXT_STATES,))
    if learned.lower_bound is not None:
        values = None if learned.features is None else learned.values
        examination = Examination(plain, learned.features, values, learner.knows_rewards)
        checks = examination.checks()
        if isinstance(data, Deferring):
            checks.append(examination.behaviour(needs_markov=True))
        checks = overruled(checks, assumed)
    if any(check.status == "refuted" for check in checks):
        learned = replace(learned, lower_bound=None, assumptions=(assumptions.WITHHELD,))
    chosen = {"method": name_of(method), "iterations": iterations, "ties": ties}
    shown = {name: value if np.isscalar(value) else "declared" for name, value in options.items()}
    settings = cast(Settings, {**results.settings(data), **chosen, **shown})
    return _result(data, learned, checks, budget, settings, learner.holds_out)


def _result(
    data: Dataset,
    learned: Learned,
    checks: list[Check],
    budget: Budget,
    settings: Settings,
    holds_out: bool,
) -> Fit:
    policy, values = learned.by_label or _by_label(data, learned)
    is_users = learned.actions.ndim > learned.values.ndim
    omissions = assumptions.omissions(data, _weights(data, learned)) if is_users else ()
    weights = _weights(data, learned) if holds_out else None
    advice = () if learned.lower_bound is None else why_empty(data, weights, learned.lower_bound)
    q, pairs = learned.q, data.pairs
    if q is not None and isinstance(data, Deferring):
        q, pairs = np.ascontiguousarray(q[..., :-1]), data.plain.pairs
    fit = Fit(
        policy,
        values,
        learned.lower_bound,
        None if q is None else q_by_pair(pairs, q),
        learned.radii,
        learned.centres,
        assumptions=learned.assumptions,
        checks=tuple(checks),
        warnings=assumptions.warned(data, checks, (*advice, *omissions)),
        ledger=(),
        settings=settings,
        data_hash=data.logged.digest,
    )
    if learned.lower_bound is None:
        return fit
    data.ranges.check_bounds(learned.values)
    notes = assumptions.of_dataset(data, checks) + learned.assumptions
    fit = replace(fit, assumptions=notes, ledger=budget.ledger)
    if learned.by_label:
        return fit
    return replace(fit, _shortfalls=partial(_shortfalls, data, replace(learned, parts=None)))


def _by_label(data: Dataset, learned: Learned) -> tuple[States[Action], States[float]]:
    parts, names = learned.parts, [*data.action_space, None]
    seen = data.counted if parts is None else parts.earlier
    usual = names[data.preference(seen).argmax()]
    rules: list[list[Action]]
    if learned.actions.ndim == learned.values.ndim:
        rules = [[names[at] for at in step.tolist()] for step in np.atleast_2d(learned.actions)]
    else:
        tables = _weights(data, learned).reshape(-1, *data.allowed.shape)
        rules = [
            list(labelled(each, data.state_space, data.action_space).values()) for each in tables
        ]
        # Where a user's policy is silent, the bound holds whatever is done.
        anything = [names[at] for at in data.greedy(np.zeros(data.allowed.shape), seen)]
        rules = [[b if a is None else a for a, b in zip(r, anything, strict=True)] for r in rules]
    policy = data.by_state(rules, [usual] * len(rules))
    if isinstance(data, Deferring):
        is_by_step = data.horizon is not None
        policy = tuple(map(DeferringPolicy, policy)) if is_by_step else DeferringPolicy(policy)
    origin = Origin(data.logged.digest, data.seed.value)
    if parts is not None and parts.rows is not None:
        seen = data.parts_as_logged(parts.rows, not data.stationary)[0]
        origin = origin._replace(rows=parts.rows, rows_hash=seen.digest)
    elif data.source.ordered:
        origin = origin._replace(rows=len(data.source), rows_hash=data.logged.digest)
    floors = [data.ranges.floor(step) for step in range(len(rules))]
    values = data.by_state(np.atleast_2d(learned.values), floors)
    return with_origin(policy, origin), values


def _weights(data: Dataset, learned: Learned) -> Floats:
    if learned.actions.ndim > learned.values.ndim:
        return learned.actions.astype(np.float64)
    return one_hot(learned.actions.astype(np.int64), data.n_actions)


def _shortfalls(data: Dataset, learned: Learned) -> tuple[Shortfall, ...]:
    return shortfalls(data, _weights(data, learned), learned.values)
