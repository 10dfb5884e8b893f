"""Sets of inputs that a short phrase describes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from drqi.core.arrays import Bools, Floats

_COST_OF_A_CONDITION = 0.9
_CHANCE = 0.05  # How often failures that fall at random may seem to share a trait.
_LARGEST_TELLING, _LARGEST_OF_TWO = 0.85, 0.6  # Shares of the inputs.
_GAP = 2  # Errors count as larger than others if they are so many times as large.


class Region(NamedTuple):
    """`text` is empty for all inputs, and otherwise like "inputs with a negative value".

    floor: the largest error outside the region, where it holds only the large ones.
    """

    text: str
    holds: Bools
    n_conditions: int = 1
    floor: float = 0.0


class Traits:
    """Which of the inputs have which trait. Where two do equally well, the earlier is used."""

    def __init__(self, traits: Sequence[Mapping[str, object]], is_ordinary: Bools) -> None:
        self._names = list(traits[0])
        self._table = np.array([[bool(has[name]) for has in traits] for name in self._names])
        self._is_ordinary = is_ordinary

    def widest(self, worth: Floats, barred: Bools) -> tuple[float, Region]:
        """The region without a barred input whose inputs are worth most, and that worth."""
        everything = np.ones(len(worth), dtype=np.bool_)
        conditions = np.vstack((everything, self._is_ordinary, self._table, ~self._table))
        phrases = [f"{word} {name}" for word in ("with", "without") for name in self._names]
        costs = np.full(len(conditions), _COST_OF_A_CONDITION)
        costs[:2] = 1, np.sqrt(_COST_OF_A_CONDITION)
        table = conditions.astype(np.float64)
        scores = (table * worth) @ table.T * np.outer(costs, costs)
        scores[(table * barred) @ table.T > 0] = 0
        chosen = [int(index) for index in np.unravel_index(scores.argmax(), scores.shape)]
        named = [
            phrases[index - 2].replace("without more than", "with at most")
            for index in chosen
            if index > 1
        ]
        text = f"{'ordinary inputs' if 1 in chosen else 'inputs'} {' and '.join(named)}".strip()
        holds = conditions[chosen[0]] & conditions[chosen[1]]
        return scores.max(), Region(text if any(chosen) else "", holds, len(named))

    def narrowest(self, errors: Floats, counted: Bools, all_of_them: bool = False) -> Region | None:
        """A trait, or two, that all failures or the largest have, unless chance explains that.

        `errors` is 0 where nothing failed. Only the `counted` inputs are evidence, but any failure
        can contradict.
        """
        table, n_traits = self._table, len(self._table)
        first, second = np.triu_indices(n_traits, 1)
        regions = np.vstack((table, table[first] & table[second], table[first] | table[second]))
        is_pair = np.arange(len(regions)) >= n_traits
        failed = np.flatnonzero(errors)
        floors = (~regions[:, failed] * errors[failed]).max(axis=1, initial=0)
        n_large = (errors[failed] * counted[failed] > _GAP * floors[:, None]).sum(axis=1)
        sizes, n_inputs = regions[:, counted].sum(axis=1), counted.sum()
        ln_chance = _ln_falling(sizes, n_large) - _ln_falling(n_inputs, n_large)
        # A second trait, or a floor, must tell a good deal more to earn its place.
        scores = ln_chance * np.where(is_pair, 0.6, 1) * np.where(floors > 0, 0.75, 1)
        scores += np.log(np.where(is_pair, len(regions), n_traits) / _CHANCE)
        largest = np.where(is_pair, _LARGEST_OF_TWO, _LARGEST_TELLING) * n_inputs
        scores[(sizes > largest) | (all_of_them & (floors > 0))] = 0
        best = int(scores.argmin())
        if scores[best] >= 0:
            return None
        if not is_pair[best]:
            return Region(f"inputs with {self._names[best]}", regions[best], 1, floors[best])
        is_either, pair = divmod(best - n_traits, len(first))
        names = self._names[first[pair]], self._names[second[pair]]
        text = f"inputs with {(' or ' if is_either else ' and ').join(names)}"
        return Region(text, regions[best], 2, floors[best])

    def likeliest(self, failed: Bools, counted: Bools) -> Region | None:
        """The trait that most failures have and that goes clearly best with failing."""
        fails, table = failed[counted], self._table[:, counted]
        shared = (table & fails).sum(axis=1)
        overlap = shared / np.maximum((table | fails).sum(axis=1), 1)
        is_raised = shared * len(fails) >= 3 * table.sum(axis=1) * fails.sum()
        overlap[~is_raised | (shared < max(4, fails.sum() / 2))] = 0
        best = int(overlap.argmax())
        return (
            Region(f"inputs with {self._names[best]}", self._table[best]) if overlap.any() else None
        )


def _ln_falling(n: Any, k: Any) -> Any:
    """The logarithm of n (n - 1) ... (n - k + 1)."""
    return gammaln(n + 1) - gammaln(n - k + 1)
