"""LM-DRQI: robust Q-iteration for linear MDPs, with one confidence set for each feature.

Section 4 of Panaganti, Xu, Kalathil and Ghavamzadeh, "Bridging Distributionally Robust Learning and
Offline RL", in the two computable forms of docs/theory/linear.md, which also proves the bound.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from drqi.confidence.budget import Budget
from drqi.confidence.linear import start_radius
from drqi.core.arrays import Floats, Ints, first, frozen
from drqi.core.errors import InputError, SolverError, choose
from drqi.core.linear import FORMS, LinearBackend, name_pair, reward_weights
from drqi.core.source import Source
from drqi.fast import linear as fast
from drqi.io.results import Origin
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset
from drqi.learn.declarations import Declarations, sized, start_labels
from drqi.learn.methods.linear_features import (
    ByRule,
    Features,
    GivenFeatures,
    Greedy,
    LinearPolicy,
    labels_of,
)
from drqi.learn.methods.linear_model import LinearEstimate, Terms, estimate
from drqi.learn.methods.method import Learned, Method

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


@dataclass(frozen=True, eq=False)
class LmDrqi(Method):
    features: GivenFeatures | None = None
    form: str = "B"
    theta: ArrayLike | None = None
    radius_scale: float = 1

    @property
    def knows_rewards(self) -> bool:
        return self.theta is not None

    def declared(self, given: Declarations, log: Source) -> Declarations:
        if isinstance(self.features, np.ndarray) and self.features.ndim == 3:
            given = sized(given, log, self.features.shape)
        states, actions = labels_of(self.features)
        # Features speak of a start that was never logged, which is otherwise a typo.
        states += start_labels(given.start)
        return replace(given, more_states=states, more_actions=actions, tabular=False)

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        self._check(data)
        features = Features(self.features, data)
        plan = self._plan(data, features, budget)
        terms = plan.terms
        actions = data.greedy(plan.q, data.counted, terms.rounding)
        raw = np.where(actions >= 0, np.where(data.allowed, plan.q, -np.inf).max(axis=1), 0.0)
        values = np.where(actions >= 0, np.maximum(raw - terms.error, data.ranges.floor()), 0.0)
        by_label = _by_label(data, features, plan, actions, values)
        q = np.where(data.allowed, plan.q, -np.inf)
        learned = Learned(
            actions, values, q, by_label=by_label, radii=plan.radii, centres=plan.centres
        )
        if terms.doubts:
            return replace(learned, assumptions=terms.doubts)
        start = Start(data)
        bound = start.for_any_values(values, terms.level / 2)
        starts = data.counted.starts
        if data.estimates_start and starts is not None and starts.any():
            # The bound above pays for every state, and this one for every weight vector instead.
            radius = start_radius(int(starts.sum()), features.dimension, terms.level / 2)
            bound = max(
                bound, float(starts @ raw / starts.sum()) - terms.width * radius - terms.error
            )
        notes = (*terms.notes, start.assumption)
        return replace(learned, lower_bound=bound, assumptions=notes, features=features.of_pairs)

    def _check(self, data: Dataset) -> None:
        choose(self.form, "form", FORMS)
        is_function = callable(self.features)
        refusals = {
            "needs features: an (S, A, d) array, a mapping or a function of (state, action)": (
                self.features is None
            ),
            "needs gamma below 1 and no horizon": data.gamma == 1 or data.horizon is not None,
            "takes known rewards as theta, one weight per feature": data.rewards is not None,
            "cannot use a declared support": data.support is not None,
            "needs at least one allowed action": not data.allowed.any(),
            "form A pays for every state, so declare the states and actions, or use form B": (
                self.form == "A" and is_function and not data.declared
            ),
        }
        for reason, applies in refusals.items():
            if applies:
                raise InputError(f"lm-drqi {reason}")

    def _plan(self, data: Dataset, features: Features, budget: Budget) -> _Plan:
        """Does not keep the table of features, which is the largest array of the fit."""
        theta = None if self.theta is None else reward_weights(self.theta, features.dimension)
        model = estimate(data, features, budget, self.form, theta, self.radius_scale)
        problem = model.problem
        weights = frozen(problem.theta + data.gamma * _iterate(data, model))
        vectors = [weights] if theta is None else [weights, theta]
        scores = _scores(data, features, model, np.stack(vectors, axis=-1))
        if theta is not None:
            _check_rewards(data, scores[..., 1], model.terms.rounding)
        return _Plan(weights, scores[..., 0], model.terms, problem.radii, problem.centres)


def _iterate(data: Dataset, model: LinearEstimate) -> Floats:
    backend: LinearBackend = fast
    if data.backend_name == "reference":
        from drqi.reference import linear

        backend = linear
    if data.iterations is not None:
        # The first m already gives the first Q.
        return backend.iterate(model.problem, data.iterations - 1)[0]
    scale = model.terms.width or 1
    tol = _DEFAULT_TOL * scale if data.tol is None else data.tol
    until = tol * (1 - data.gamma)
    if data.tol is not None and until < np.spacing(scale):
        raise SolverError(f"rounding does not permit an accuracy of {tol:g}")
    limit = _PATIENCE * int(2 + np.log1p(scale / until) / (1 - data.gamma))
    m, sweeps = backend.iterate(model.problem, limit, until)
    if sweeps == limit:
        raise SolverError(
            f"lm-drqi was still improving after {limit:,} sweeps. Every iterate carries the "
            "guarantee, so set iterations or a larger tol"
        )
    return m


def _scores(data: Dataset, features: Features, model: LinearEstimate, vectors: Floats) -> Floats:
    """phi(s, a) . vectors for every pair, without storing the features that the model lacks."""
    scores = np.empty((*data.allowed.shape, vectors.shape[1]))
    for block in features.blocks(len(model.states)):
        scores[model.states[block]] = model.problem.features[block] @ vectors
    others = np.delete(np.arange(data.n_states), model.states)
    for block in features.blocks(len(others)):
        scores[others[block]] = features.of_states(others[block]) @ vectors
    return scores


def _check_rewards(data: Dataset, rewards: Floats, slack: float) -> None:
    low, high = data.ranges.reward
    is_outside = data.allowed & ((rewards < low - slack) | (rewards > high + slack))
    if outside := first(is_outside):
        state, action = outside
        raise InputError(
            f"theta gives {name_pair(data.state_space[state], data.action_space[action])} the "
            f"reward {rewards[state, action]:.10g}, outside the range of rewards, "
            f"[{low:g}, {high:g}]"
        )


def _by_label(
    data: Dataset, features: Features, plan: _Plan, actions: Ints, values: Floats
) -> tuple[LinearPolicy, ByRule[float]]:
    states, names, floor = data.state_space, [*data.action_space, None], data.ranges.floor()
    terms = plan.terms
    preference = data.counted.visits.sum(axis=0) * (data.ties == "logged")
    rule = Greedy(
        features, plan.weights, data.action_space, preference, terms.rounding, terms.error, floor
    )
    chosen = [names[action] for action in actions.tolist()]
    policy = LinearPolicy(states, chosen, plan.weights, rule.action, Origin(data.logged.digest))
    return policy, ByRule(states, values.tolist(), floor, rule.value)
