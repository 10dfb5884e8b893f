"""From lower bounds for each state to one for the start of an episode."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from drqi.confidence.radii import likelihood_radius
from drqi.confidence.revealed import revealed
from drqi.confidence.sets import confidence_sets
from drqi.core.arrays import Floats, Ints
from drqi.core.balls import Interval, Likelihood, Wasserstein
from drqi.core.problem import Sets
from drqi.core.sparse_rows import SparseRows
from drqi.learn.bounds.pairwise import INNER_ERROR
from drqi.learn.dataset import Dataset


@dataclass(frozen=True)
class Start:
    """The start distribution: declared, estimated from the episodes, or unknown."""

    data: Dataset

    @property
    def assumption(self) -> str:
        if self.data.start is not None:
            return "Episodes start as declared."
        if self.data.estimates_start:
            return (
                "Each logged episode shows its first step, and new episodes start like the logged "
                "ones. The start distribution is estimated, and the bound pays for that."
            )
        if self._may_be_unlogged():
            return (
                "The log does not show where episodes begin, and falls into many separate runs, so "
                "the bound allows for a start that was never logged. Declare the start, or the "
                "states and actions, to tighten it."
            )
        return (
            "The log does not show where episodes begin, so the bound is for the worst of the "
            "states in which the log acts. Declare the start to tighten it."
        )

    def for_any_values(self, values: Floats, level: float) -> float:
        """DRQI's bound from `values`, which may depend on the data in any way."""
        starts = self.data.counted.starts
        if not self.data.estimates_start or not self.data.declared or starts is None:
            return self.for_whole_row(values, -float(np.log(level)))
        places = self.data.states.places  # These radii grow with the number of declared states.
        starts, values = starts[places], _first(values)[places]
        # The box is tighter for few start states, and total variation for many.
        candidates = [
            confidence_sets(ball, _row(starts), level / 2, delta=level, independent=False)
            for ball in (Interval, Wasserstein)
        ]
        return max(self._worst(sets, values, self.data.ranges.floor()) for sets in candidates)

    def for_whole_row(self, values: Floats, ln_inverse: float, upper: bool = False) -> float:
        """The same from a likelihood ball, which needs no list of the states."""
        starts = self.data.counted.starts
        if not self.data.estimates_start or starts is None:
            return self._without_estimate(values, upper)
        radius = revealed(_row(starts), ln_inverse, np.array([starts.sum() * 1.0])).radius
        return self._in_ball(values, np.maximum(starts - 1, 0), radius, upper)

    def for_fixed_values(
        self, values: Floats, starts: Ints | None, ln_inverse: float, upper: bool = False
    ) -> float:
        """The bound from `values` that bound a vector which does not depend on `starts`."""
        if not self.data.estimates_start or starts is None:
            return self._without_estimate(values, upper)
        return self._in_ball(values, starts, likelihood_radius([starts.sum()], ln_inverse), upper)

    def _in_ball(self, values: Floats, counts: Ints, radius: Floats, upper: bool) -> float:
        sign, ranges = (-1, self.data.ranges.negated()) if upper else (1, self.data.ranges)
        centre = counts if counts.any() else np.ones(len(counts))
        sets = Sets(Likelihood, _row(centre / centre.sum()), radius, open=True)
        return sign * self._worst(sets, sign * values, ranges.floor())

    def _without_estimate(self, values: Floats, upper: bool) -> float:
        data = self.data
        if data.start is not None:
            return float(data.start @ _first(values))
        candidates = _first(values)[data.counted.visits.any(axis=1)]
        if self._may_be_unlogged():
            candidates = np.append(candidates, (data.ranges.floor(), data.ranges.ceiling()))
        return float(candidates.max() if upper else candidates.min())

    def _may_be_unlogged(self) -> bool:
        """Whether the log seems to begin in many places once each, and so to have missed others.

        Some episode begins in each set of states that no other leads to.
        """
        counted = self.data.counted
        if self.data.declared:
            return False
        going = counted.select(counted.next_states >= 0)
        edges = (np.ones(len(going.states)), (going.states, going.next_states))
        graph = sparse.csr_array(edges, (counted.n_states, counted.n_states))
        n_parts, part = connected_components(graph, connection="strong")
        inside = part[going.states] == part[going.next_states]
        is_source = np.bincount(part[counted.states], minlength=n_parts) > 0
        is_source[part[going.next_states[~inside]]] = False
        staying = np.bincount(part[going.states[inside]], going.counts[inside], n_parts)
        leaving = np.bincount(part[counted.states], counted.counts, n_parts) - staying
        runs = np.maximum(leaving[is_source], 1)
        singles = np.count_nonzero(runs == 1)
        return bool(singles > 2 and singles > runs.sum() / 20)

    def _worst(self, sets: Sets, values: Floats, floor: float) -> float:
        targets = np.append(_first(values), floor)
        worst = float(self.data.backend.inner(sets, targets).value[0])
        return max(worst - INNER_ERROR * float(np.ptp(targets)), float(targets.min()))


def _first(values: Floats) -> Floats:
    return values if values.ndim == 1 else np.asarray(values[0])


def _row(weights: Floats | Ints) -> SparseRows:
    """One row, with a last column for the states that the log does not have."""
    return SparseRows.of(sparse.csr_array(np.append(weights, 0.0)[None]))
