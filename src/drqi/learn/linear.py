"""LM-DRQI: robust Q-iteration for linear MDPs, with one confidence set for each feature.

Section 4 of Panaganti, Xu, Kalathil and Ghavamzadeh, "Bridging Distributionally Robust Learning and
Offline RL", in the two computable forms of docs/linear.md, which also proves the bound.
"""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import cast

import numpy as np

from drqi.confidence.budget import Budget
from drqi.confidence.linear import start_radius
from drqi.core.arrays import Floats, Ints, frozen
from drqi.core.errors import InputError, SolverError
from drqi.core.linear import FORMS, LinearBackend, name_pair
from drqi.io.results import Origin
from drqi.learn.linear_features import Features
from drqi.learn.linear_model import Model, Terms, estimate
from drqi.learn.linear_policy import Computed, Greedy, LinearPolicy
from drqi.learn.setup import choose
from drqi.learn.start import Start
from drqi.learn.task import Learned, Task

_DEFAULT_TOL = 1e-8
# Form B is no contraction, so it gets this many times the sweeps that a contraction needs.
_PATIENCE = 20


@dataclass(frozen=True, eq=False)
class _Plan:
    """Q = phi . weights, of shape (S, A)."""

    weights: Floats
    q: Floats
    terms: Terms
    radii: Floats
    centres: Floats


def learn(task: Task, budget: Budget) -> Learned:
    _check(task)
    features = Features(task.options["features"], task)
    plan = _plan(task, features, budget)
    terms = plan.terms
    actions = task.greedy(plan.q, task.tally, terms.rounding)
    raw = np.where(actions >= 0, np.where(task.allowed, plan.q, -np.inf).max(axis=1), 0.0)
    values = np.where(actions >= 0, np.maximum(raw - terms.error, task.ranges.floor()), 0.0)
    by_label = _by_label(task, features, plan, actions, values)
    q = np.where(task.allowed, plan.q, -np.inf)
    learned = Learned(actions, values, q, by_label=by_label, radii=plan.radii, centres=plan.centres)
    if terms.doubts:
        return replace(learned, assumptions=terms.doubts)
    start = Start(task)
    bound = start.for_any_values(values, terms.level / 2)
    starts = task.tally.starts
    if task.estimates_start and starts is not None and starts.any():
        # The bound above pays for every state, and this one for every weight vector instead.
        radius = start_radius(int(starts.sum()), features.dimension, terms.level / 2)
        bound = max(bound, float(starts @ raw / starts.sum()) - terms.width * radius - terms.error)
    notes = (*terms.notes, start.assumption)
    return replace(learned, lower_bound=bound, assumptions=notes, features=features.of_pairs)


def _check(task: Task) -> None:
    form = task.options.get("form", "B")
    choose(form, "form", FORMS)
    is_function = callable(task.options.get("features"))
    refusals = {
        "needs features: an (S, A, d) array, a mapping or a function of (state, action)": (
            "features" not in task.options
        ),
        "needs gamma below 1 and no horizon": task.gamma == 1 or task.horizon is not None,
        "takes known rewards as theta, one weight per feature": task.rewards is not None,
        "cannot use a declared support": task.support is not None,
        "needs at least one allowed action": not task.allowed.any(),
        "form A pays for every state, so declare the states and actions, or use form B": (
            form == "A" and is_function and not task.declared
        ),
    }
    for reason, applies in refusals.items():
        if applies:
            raise InputError(f"lm-drqi {reason}")


def _plan(task: Task, features: Features, budget: Budget) -> _Plan:
    """Does not keep the table of features, which is the largest array of the fit."""
    model = estimate(task, features, budget)
    problem = model.problem
    weights = frozen(problem.theta + task.gamma * _iterate(task, model))
    is_known = "theta" in task.options
    scores = _scores(task, features, model, np.stack([weights] + [problem.theta] * is_known, -1))
    if is_known:
        _check_rewards(task, scores[..., 1], model.terms.rounding)
    return _Plan(weights, scores[..., 0], model.terms, problem.radii, problem.centres)


def _iterate(task: Task, model: Model) -> Floats:
    backend = cast(LinearBackend, import_module(f"drqi.{task.backend_name}.linear"))
    if task.iterations is not None:
        # The first m already gives the first Q.
        return backend.iterate(model.problem, task.iterations - 1)[0]
    scale = model.terms.width or 1
    tol = _DEFAULT_TOL * scale if task.tol is None else task.tol
    until = tol * (1 - task.gamma)
    if task.tol is not None and until < np.spacing(scale):
        raise SolverError(f"rounding does not permit an accuracy of {tol:g}")
    limit = _PATIENCE * int(2 + np.log1p(scale / until) / (1 - task.gamma))
    m, sweeps = backend.iterate(model.problem, limit, until)
    if sweeps == limit:
        raise SolverError(
            f"lm-drqi was still improving after {limit:,} sweeps. Every iterate carries the "
            "guarantee, so set iterations or a larger tol"
        )
    return m


def _scores(task: Task, features: Features, model: Model, vectors: Floats) -> Floats:
    """phi(s, a) . vectors for every pair, without storing the features that the model lacks."""
    scores = np.empty((*task.allowed.shape, vectors.shape[1]))
    for block in features.blocks(len(model.states)):
        scores[model.states[block]] = model.problem.features[block] @ vectors
    others = np.delete(np.arange(task.n_states), model.states)
    for block in features.blocks(len(others)):
        scores[others[block]] = features.of_states(others[block]) @ vectors
    return scores


def _check_rewards(task: Task, rewards: Floats, slack: float) -> None:
    low, high = task.ranges.reward
    is_outside = task.allowed & ((rewards < low - slack) | (rewards > high + slack))
    for state, action in np.argwhere(is_outside)[:1]:
        raise InputError(
            f"theta gives {name_pair(task.state_space[state], task.action_space[action])} the "
            f"reward {rewards[state, action]:.10g}, outside the range of rewards, "
            f"[{low:g}, {high:g}]"
        )


def _by_label(
    task: Task, features: Features, plan: _Plan, actions: Ints, values: Floats
) -> tuple[LinearPolicy, Computed[float]]:
    states, names, floor = task.state_space, [*task.action_space, None], task.ranges.floor()
    terms = plan.terms
    preference = task.tally.visits.sum(axis=0) * (task.ties == "logged")
    rule = Greedy(
        features, plan.weights, task.action_space, preference, terms.rounding, terms.error, floor
    )
    chosen = [names[action] for action in actions.tolist()]
    policy = LinearPolicy(states, chosen, plan.weights, rule.action, Origin(task.logged.digest))
    return policy, Computed(states, values.tolist(), floor, rule.value)
