"""DRQI: robust Q-iteration over confidence sets that hold the whole of each row.

Algorithm 1 of Panaganti, Xu, Kalathil and Ghavamzadeh, "Bridging Distributionally Robust Learning
and Offline RL". When every set holds its true row, the robust value of any policy is at most its
true value, so the policy may be chosen from the same data.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from drqi.confidence import radii
from drqi.confidence.budget import Budget
from drqi.confidence.rewards import mean_lower_bound
from drqi.confidence.sets import confidence_sets, scaled
from drqi.core.arrays import Floats
from drqi.core.balls import BALLS
from drqi.core.problem import Problem
from drqi.core.table import Table
from drqi.core.tally import ENDED, UNKNOWN, Tally
from drqi.learn import iteration, knowledge
from drqi.learn.start import Start
from drqi.learn.task import Learned, Task
from drqi.learn.workings import sets_by_pair


def learn(kind: str, task: Task, budget: Budget) -> Learned:
    stages = task.stages(task.tally)
    level = budget.share("rows and start").spend_on(task.n_row_events(len(stages)))
    models = [_robust_model(kind, task, tally, level) for tally in stages]
    problems = [
        _at_step(task, models[step % len(models)], step) for step in range(task.horizon or 1)
    ]
    radii, centres = sets_by_pair(task.pairs, [model.sets for model in models], task.horizon)
    learned = Learned(*iteration.plan(task, problems, task.tally), radii=radii, centres=centres)
    if task.options.get("radius_scale", 1) != 1:
        return replace(learned, assumptions=("The radius was scaled, so nothing is proved.",))
    start = Start(task)
    bound = start.for_any_values(learned.values, level)
    return replace(learned, lower_bound=bound, assumptions=(start.assumption,))


def _robust_model(kind: str, task: Task, tally: Tally, level: float) -> Problem:
    """The columns are the states, then the ending, then one for the states never seen."""
    extra = int(task.may_end) + int(task.unbounded.any())
    if task.rewards is None:
        level /= 2
        rewards = _reward_bounds(task, tally, level)
    else:
        rewards = task.rewards.ravel()
    known = tally.select(tally.next_states != UNKNOWN)
    needs_no_list = task.unbounded | task.has_unknown
    sets = confidence_sets(
        BALLS[kind],
        _counts(task, known, task.n_states + extra),
        level,
        delta=task.delta,
        independent=task.independent,
        open=task.support is None,
        metric=_metric(task, extra),
        unlisted_draws=tally.visits.ravel() * 1.0 * needs_no_list,
    )
    if (scale := task.options.get("radius_scale", 1)) != 1:
        sets = scaled(sets, scale)
    return Problem(sets, task.allowed, task.gamma, rewards, fixed_values=np.zeros(extra))


def _at_step(task: Task, model: Problem, step: int) -> Problem:
    fixed = np.full(len(model.fixed_values), task.ranges.floor(step + 1))
    fixed[: int(task.may_end)] = 0
    floor = -np.inf if task.ranges.returns is None else task.ranges.floor(step)
    return replace(model, fixed_values=fixed, floor=floor)


def _counts(task: Task, tally: Tally, width: int) -> Table:
    columns = np.where(tally.next_states == ENDED, task.n_states, tally.next_states)
    entries = (tally.counts.astype(np.float64), (tally.pairs, columns))
    table = Table.of(sparse.csr_array(entries, shape=(task.allowed.size, width)))
    if task.support is None:
        return table
    rows, successors = task.support.nonzero()
    endings = np.arange(task.allowed.size if task.may_end else 0) * width + task.n_states
    unseen = np.flatnonzero(task.unbounded) * width + width - 1
    moves = rows.astype(np.int64) * width + successors
    return table.listing(np.concatenate((moves, endings, unseen)))


def _reward_bounds(task: Task, tally: Tally, level: float) -> Floats:
    n = tally.visits.ravel().astype(np.float64)
    means = np.bincount(tally.pairs, tally.rewards * tally.counts, len(n)) / np.maximum(n, 1)
    levels = np.full(len(n), level) if task.independent else radii.any_time(level, n)
    return mean_lower_bound(means, n, levels, *task.ranges.reward)


def _metric(task: Task, extra: int) -> Floats | None:
    """The user's metric, with the extra columns at its diameter from everything else."""
    if "metric" not in task.options:
        return None
    given = knowledge.metric(task.options["metric"], task.state_space)
    metric = np.pad(given, (0, extra), constant_values=given.max() or 1)
    np.fill_diagonal(metric, 0)
    return metric
