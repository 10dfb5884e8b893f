"""A set that holds a whole distribution, with no list of its outcomes. Lemma 3 of the manual.

Bet on each draw as the Chinese restaurant process does: on an outcome seen c times in t draws
c / (t + theta), and theta / (t + theta) on any new one. The first draw of an outcome only names it,
so the set speaks of the counts less 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, xlogy

from drqi.core.arrays import Floats, entry_rows, reduce_rows
from drqi.core.sparse_rows import SparseRows

_CONCENTRATIONS = 4.0 ** np.arange(10)
_WEIGHTS = 1 / (np.arange(1, 11) * np.arange(2, 12))
_ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class Revealed:
    """All P with KL(centre, P) <= radius. `centre` has a share for each entry of the counts.

    A row in which no outcome was drawn twice has centre 0 and an infinite radius.
    """

    centre: Floats
    radius: Floats


def revealed(counts: SparseRows, ln_inverse_level: float, draws: Floats) -> Revealed:
    """For each row, a set that holds the true law at all sample sizes, except at that level.

    `draws` is each row's number of draws. It may exceed the counts, by draws that nobody saw.
    """

    def by_row(terms: Floats) -> Floats:
        return reduce_rows(np.add, counts.indptr, terms)

    repeats = np.maximum(counts.weights - 1, 0)
    n = by_row(repeats)
    centre = repeats / np.maximum(n, 1)[entry_rows(counts.indptr)]
    radius, has_repeats = np.full(len(n), np.inf), n > 0
    kinds = by_row(np.sign(counts.weights))[has_repeats, None]
    total = draws[has_repeats, None] + _CONCENTRATIONS
    ln_novelty = kinds * np.log(_CONCENTRATIONS) + gammaln(_CONCENTRATIONS) + np.log(_WEIGHTS)
    ln_bets = (ln_novelty - (1 + _ROUNDING) * gammaln(total)).max(axis=1)
    ln_fit = by_row(xlogy(repeats, centre) - gammaln(repeats + 1))[has_repeats]
    radius[has_repeats] = (ln_inverse_level + ln_fit - ln_bets) / n[has_repeats]
    return Revealed(centre, radius)
