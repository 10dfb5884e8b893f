"""From a log and its features to the problem that LM-DRQI iterates on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from drqi.confidence import linear as confidence
from drqi.confidence.budget import Budget
from drqi.confidence.linear import FeatureRows, Ridge
from drqi.core.arrays import Floats, Ints
from drqi.core.counts import ENDED
from drqi.core.linear import LinearProblem
from drqi.learn.dataset import Dataset
from drqi.learn.methods.linear_features import Features

# The accuracy of the less accurate back end, as a share of the range of the values.
_ARITHMETIC = 1e-10


@dataclass(frozen=True)
class Terms:
    """What a bound from the problem must pay and state.

    width: the side of a box, fixed before the data, that holds 0 and every weight vector.
    level: the share of delta that each of transitions, rewards and start may use.
    rounding: how far a computed Q may be from the exact one. error: what that costs a value.
    doubts: why nothing is proved, if so. notes: what the bound assumes otherwise.
    """

    width: float
    level: float
    rounding: float
    error: float
    doubts: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class LinearEstimate:
    """states: the dataset's index of each state that the problem lists."""

    problem: LinearProblem
    states: Ints
    terms: Terms


def estimate(
    data: Dataset, features: Features, budget: Budget, form: str, known: Floats | None, scale: float
) -> LinearEstimate:
    """`known` are the reward weights, if given, and `scale` multiplies the radii."""
    theta = known
    may_end = theta is None or data.source.meaning.may_end or data.is_myopic
    states = _listed_states(data, form)
    table = features.of_states(states)
    n_columns = len(states) + may_end + (not data.declared)
    ridge = confidence.ridge(_batches(data, features, states), n_columns)
    level = budget.share("transitions, rewards and start").spend_on(
        1 + (theta is None) + data.estimates_start
    )
    # Known weights may lie outside the range of the rewards, which are only their averages.
    extremes = np.concatenate(([0], data.ranges.reward, [] if theta is None else theta))
    width = float(np.ptp(extremes)) / (1 - data.gamma)
    radii, theta = _pessimism(data, form, ridge, level, width, theta, scale)
    problem = LinearProblem(
        form,
        table,
        data.allowed[states],
        theta,
        data.gamma,
        ridge.centres,
        radii,
        floor=float(extremes.min()) / (1 - data.gamma),
        may_end=may_end,
        has_unlisted=not data.declared,
    )
    inversion = np.finfo(np.float64).eps * np.linalg.cond(ridge.gram)
    rounding = width * max(_ARITHMETIC, float(np.finfo(table.dtype).eps), min(inversion, 1))
    # Per step: the slack of a tie, the error of Q, and that of each centre times V.
    error = rounding * (3 + float(ridge.masses.max())) / (1 - data.gamma)
    doubts, notes = _doubts(problem, ridge, scale != 1), _notes(data, problem, known is not None)
    return LinearEstimate(problem, states, Terms(width, level, rounding, error, doubts, notes))


def _listed_states(data: Dataset, form: str) -> Ints:
    """Without declared states, form B needs only those that the log moves to, and at least one."""
    if data.declared or form == "A":
        return np.arange(data.n_states)
    # A state without actions is worth 0, which may be less than the bound on unlisted states.
    is_listed = data.allowed.sum(axis=1) == 0
    is_listed[np.maximum(data.counted.next_states, 0)] = True
    return np.flatnonzero(is_listed)


def _batches(data: Dataset, features: Features, states: Ints) -> Iterator[FeatureRows]:
    counted = data.counted
    usable = np.flatnonzero(data.allowed.ravel()[counted.pairs])
    for block in features.blocks(len(usable)):
        rows = counted.select(usable[block])
        pairs, group = np.unique(rows.pairs, return_inverse=True)
        phi = features.of_pairs(pairs // data.n_actions, pairs % data.n_actions)
        columns = np.searchsorted(states, rows.next_states)
        columns[rows.next_states == ENDED] = len(states)
        yield FeatureRows(phi[group], columns, rows.rewards, rows.counts)


def _pessimism(
    data: Dataset,
    form: str,
    ridge: Ridge,
    level: float,
    width: float,
    theta: Floats | None,
    scale: float,
) -> tuple[Floats, Floats]:
    """The radii, and the reward weights or lower bounds on them."""
    independent = data.independent
    if form == "A":
        radii = confidence.l1_radii(ridge, level, independent=independent)
    else:
        radii = width * confidence.value_radii(ridge, level, independent=independent)
    if theta is None:
        low, high = data.ranges.reward
        theta = confidence.theta_lower_bound(
            ridge, level, low, high, independent=independent, scale=scale
        )
    return scale * radii, theta


def _doubts(problem: LinearProblem, ridge: Ridge, is_scaled: bool) -> tuple[str, ...]:
    doubts = ["The radius was scaled, so nothing is proved."] if is_scaled else []
    if problem.form == "B":
        return tuple(doubts)
    # A feature that was never logged has centre 0 and radius 1, which is just enough.
    is_empty = problem.radii < confidence.least_l1_radii(ridge) - _ARITHMETIC
    if is_empty.any():
        feature = is_empty.argmax()
        cause = "" if is_scaled else " The log contradicts the features, so nothing is proved."
        doubts.append(
            f"No distribution lies within the radius of the estimate for feature {feature}, so "
            f"that radius was raised.{cause}"
        )
    return tuple(doubts)


def _notes(data: Dataset, problem: LinearProblem, knows_theta: bool) -> tuple[str, ...]:
    notes = [
        f"The process is exactly linear in the {len(problem.theta)} features, which were chosen "
        "without looking at the log: each has its own distribution of next states and its own mean "
        "reward, and every pair mixes these by its features. The log can refute this, but cannot "
        "confirm it."
    ]
    if knows_theta:
        notes.append("The expected rewards are features . theta; the logged rewards are not used.")
    else:
        notes.append("Each feature's own mean reward lies in the range of the rewards.")
    if not data.declared:
        named = "states and actions" if problem.form == "A" else "actions"
        notes.append(
            f"There are no {named} but those that the log or the features name. In a state that "
            "is not listed, the policy also takes the action with the greatest features . weights."
        )
    return tuple(notes)
