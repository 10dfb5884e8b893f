"""From a log and its features to the problem that LM-DRQI iterates on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from drqi.confidence import linear as confidence
from drqi.confidence.budget import Budget
from drqi.confidence.linear import Ridge, Rows
from drqi.core.arrays import Floats, Ints
from drqi.core.linear import LinearProblem, reward_weights
from drqi.core.tally import ENDED
from drqi.learn.linear_features import Features
from drqi.learn.task import Task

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
class Model:
    """states: the task's index of each state that the problem lists."""

    problem: LinearProblem
    states: Ints
    terms: Terms


def estimate(task: Task, features: Features, budget: Budget) -> Model:
    form, known = task.options.get("form", "B"), task.options.get("theta")
    theta = None if known is None else reward_weights(known, features.dimension)
    may_end = theta is None or task.source.meaning.may_end or task.is_myopic
    states = _listed_states(task, form)
    table = features.of_states(states)
    n_columns = len(states) + may_end + (not task.declared)
    ridge = confidence.ridge(_batches(task, features, states), n_columns)
    level = budget.share("transitions, rewards and start").spend_on(
        1 + (theta is None) + task.estimates_start
    )
    # Known weights may lie outside the range of the rewards, which are only their averages.
    extremes = np.concatenate(([0], task.ranges.reward, [] if theta is None else theta))
    width = float(np.ptp(extremes)) / (1 - task.gamma)
    radii, theta = _pessimism(task, form, ridge, level, width, theta)
    problem = LinearProblem(
        form,
        table,
        task.allowed[states],
        theta,
        task.gamma,
        ridge.centres,
        radii,
        floor=float(extremes.min()) / (1 - task.gamma),
        may_end=may_end,
        has_unlisted=not task.declared,
    )
    inversion = np.finfo(np.float64).eps * np.linalg.cond(ridge.gram)
    rounding = width * max(_ARITHMETIC, float(np.finfo(table.dtype).eps), min(inversion, 1))
    # Per step: the slack of a tie, the error of Q, and that of each centre times V.
    error = rounding * (3 + float(ridge.masses.max())) / (1 - task.gamma)
    doubts, notes = _doubts(task, problem, ridge), _notes(task, problem)
    return Model(problem, states, Terms(width, level, rounding, error, doubts, notes))


def _listed_states(task: Task, form: str) -> Ints:
    """Without declared states, form B needs only those that the log moves to, and at least one."""
    if task.declared or form == "A":
        return np.arange(task.n_states)
    # A state without actions is worth 0, which may be less than the bound on unlisted states.
    is_listed = task.allowed.sum(axis=1) == 0
    is_listed[np.maximum(task.tally.next_states, 0)] = True
    return np.flatnonzero(is_listed)


def _batches(task: Task, features: Features, states: Ints) -> Iterator[Rows]:
    tally = task.tally
    usable = np.flatnonzero(task.allowed.ravel()[tally.pairs])
    for block in features.blocks(len(usable)):
        rows = tally.select(usable[block])
        pairs, group = np.unique(rows.pairs, return_inverse=True)
        phi = features.of_pairs(pairs // task.n_actions, pairs % task.n_actions)
        columns = np.searchsorted(states, rows.next_states)
        columns[rows.next_states == ENDED] = len(states)
        yield Rows(phi[group], columns, rows.rewards, rows.counts)


def _pessimism(
    task: Task, form: str, ridge: Ridge, level: float, width: float, theta: Floats | None
) -> tuple[Floats, Floats]:
    """The radii, and the reward weights or lower bounds on them."""
    scale, independent = task.options.get("radius_scale", 1), task.independent
    if form == "A":
        radii = confidence.l1_radii(ridge, level, independent=independent)
    else:
        radii = width * confidence.value_radii(ridge, level, independent=independent)
    if theta is None:
        low, high = task.ranges.reward
        theta = confidence.theta_lower_bound(
            ridge, level, low, high, independent=independent, scale=scale
        )
    return scale * radii, theta


def _doubts(task: Task, problem: LinearProblem, ridge: Ridge) -> tuple[str, ...]:
    is_scaled = task.options.get("radius_scale", 1) != 1
    doubts = ["The radius was scaled, so nothing is proved."] * is_scaled
    if problem.form == "B":
        return tuple(doubts)
    # A feature that was never logged has centre 0 and radius 1, which is just enough.
    is_empty = problem.radii < confidence.least_l1_radii(ridge) - _ARITHMETIC
    for feature in np.flatnonzero(is_empty)[:1]:
        cause = "" if is_scaled else " The log contradicts the features, so nothing is proved."
        doubts.append(
            f"No distribution lies within the radius of the estimate for feature {feature}, so "
            f"that radius was raised.{cause}"
        )
    return tuple(doubts)


def _notes(task: Task, problem: LinearProblem) -> tuple[str, ...]:
    notes = [
        f"The process is exactly linear in the {len(problem.theta)} features, which were chosen "
        "without looking at the log: each has its own distribution of next states and its own mean "
        "reward, and every pair mixes these by its features. The log can refute this, but cannot "
        "confirm it."
    ]
    if "theta" in task.options:
        notes.append("The expected rewards are features . theta; the logged rewards are not used.")
    else:
        notes.append("Each feature's own mean reward lies in the range of the rewards.")
    if not task.declared:
        named = "states and actions" if problem.form == "A" else "actions"
        notes.append(
            f"There are no {named} but those that the log or the features name. In a state that "
            "is not listed, the policy also takes the action with the greatest features . weights."
        )
    return tuple(notes)
