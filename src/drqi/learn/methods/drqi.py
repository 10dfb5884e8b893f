"""DRQI: robust Q-iteration over confidence sets that hold the whole of each row.

Algorithm 1 of Panaganti, Xu, Kalathil and Ghavamzadeh, "Bridging Distributionally Robust Learning
and Offline RL". When every set holds its true row, the robust value of any policy is at most its
true value, so the policy may be chosen from the same data.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from drqi.confidence import radii
from drqi.confidence.budget import Budget
from drqi.confidence.radii import mean_lower_bound
from drqi.confidence.sets import confidence_sets, scaled
from drqi.core.arrays import Floats
from drqi.core.balls import Ball
from drqi.core.counts import ENDED, UNKNOWN, Counts
from drqi.core.labels import ByPairs
from drqi.core.lazy import Lazy
from drqi.core.problem import Problem
from drqi.core.source import Source
from drqi.core.sparse_rows import SparseRows
from drqi.learn import declarations
from drqi.learn.bounds import planning
from drqi.learn.bounds.start import Start
from drqi.learn.dataset import Dataset
from drqi.learn.declarations import Declarations
from drqi.learn.methods.method import Learned, Method
from drqi.learn.workings import sets_by_pair


@dataclass(frozen=True, eq=False)
class Drqi(Method):
    keeps_unknown = True
    ball: type[Ball]
    radius_scale: float = 1

    def declared(self, given: Declarations, log: Source) -> Declarations:
        # Only while its sets hold everything is a state without rows worth the floor.
        return super().declared(given, log) if self.radius_scale == 1 else given

    def learn(self, data: Dataset, budget: Budget) -> Learned:
        stages = data.stages(data.counted)
        level = budget.share("rows and start").spend_on(data.n_row_events(len(stages)))
        models = [self._robust_model(data, counted, level) for counted in stages]
        problems = Lazy(data.horizon or 1, lambda at: _at_step(data, models[at % len(models)], at))
        radii, centres = sets_by_pair(data.pairs, [model.sets for model in models], data.horizon)
        learned = Learned(
            *planning.plan(data, problems, data.counted), radii=radii, centres=centres
        )
        if self.radius_scale != 1:
            return replace(learned, assumptions=("The radius was scaled, so nothing is proved.",))
        start = Start(data)
        bound = start.for_any_values(learned.values, level)
        return replace(learned, lower_bound=bound, assumptions=(start.assumption,))

    def _robust_model(self, data: Dataset, counted: Counts, level: float) -> Problem:
        """The columns are the states, then the ending, then those of states never seen."""
        extra = int(data.may_end) + int(data.unbounded.any()) + data.states.left_out
        if data.rewards is None:
            level /= 2
            rewards = _reward_bounds(data, counted, level)
        else:
            rewards = data.rewards.ravel()
        known = counted.select(counted.next_states != UNKNOWN)
        needs_no_list = data.unbounded | data.has_unknown
        sets = confidence_sets(
            self.ball,
            _counts(data, known, data.n_states + extra),
            level,
            delta=data.delta,
            independent=data.independent,
            open=data.support is None,
            metric=self._metric(data, extra),
            unlisted_draws=counted.visits.ravel() * 1.0 * needs_no_list,
        )
        if self.radius_scale != 1:
            sets = scaled(sets, self.radius_scale)
        return Problem(sets, data.allowed, data.gamma, rewards, fixed_values=np.zeros(extra))

    def _metric(self, data: Dataset, extra: int) -> Floats | None:
        return None


@dataclass(frozen=True, eq=False)
class WassersteinDrqi(Drqi):
    metric: ByPairs[float] | None = None

    def declared(self, given: Declarations, log: Source) -> Declarations:
        return super().declared(given, log) if self.metric is None else given

    def _metric(self, data: Dataset, extra: int) -> Floats | None:
        """The user's metric, with the extra columns at its diameter from everything else."""
        if self.metric is None:
            return None
        given = declarations.metric(self.metric, data.state_space)
        metric = np.pad(given, (0, extra), constant_values=given.max() or 1)
        np.fill_diagonal(metric, 0)
        return metric


def _at_step(data: Dataset, model: Problem, step: int) -> Problem:
    fixed = np.full(len(model.fixed_values), data.ranges.floor(step + 1))
    fixed[: int(data.may_end)] = 0
    floor = -np.inf if data.ranges.returns is None else data.ranges.floor(step)
    return replace(model, fixed_values=fixed, floor=floor)


def _counts(data: Dataset, counted: Counts, width: int) -> SparseRows:
    columns = np.where(counted.next_states == ENDED, data.n_states, counted.next_states)
    entries = (counted.counts.astype(np.float64), (counted.pairs, columns))
    table = SparseRows.of(sparse.csr_array(entries, shape=(data.allowed.size, width)))
    if data.support is None:
        return table
    rows, successors = data.support.nonzero()
    endings = np.arange(data.allowed.size if data.may_end else 0) * width + data.n_states
    unseen = np.flatnonzero(data.unbounded) * width + width - 1
    moves = rows.astype(np.int64) * width + successors
    return table.listing(np.concatenate((moves, endings, unseen)))


def _reward_bounds(data: Dataset, counted: Counts, level: float) -> Floats:
    n = counted.visits.ravel().astype(np.float64)
    means = np.bincount(counted.pairs, counted.rewards * counted.counts, len(n)) / np.maximum(n, 1)
    levels = np.full(len(n), level) if data.independent else radii.any_time(level, n)
    return mean_lower_bound(means, n, levels, *data.ranges.reward)
