"""The choices that affect only tightness, taken from the product so that both sides use the same.

This is the only place where the cross-checks reach into the product's modules.
"""

from contextlib import contextmanager
from unittest import mock

import numpy as np
from scipy import sparse

from drqi.confidence.bets import Draws, choose_bets
from drqi.learn.bounds import holdout
from drqi.learn.methods import vi_lcb


def stakes(earlier, expected, e):
    """The product's stakes, for the reference's own reading of the earlier rows."""
    drawn = earlier.N > 0
    links = sparse.csr_array(earlier.M[drawn])
    draws = Draws(drawn.nonzero()[0], earlier.N[drawn], earlier.c[drawn], links)
    return choose_bets(draws, earlier.w, expected, np.log(1 / e)).stakes.T


@contextmanager
def random_splits(case):
    """Record the product's splits as {share: (earlier, later)}, and its folds under "folds"."""
    seen, divide, folds = {}, holdout.divide, vi_lcb.folds

    def columns(counted):
        return counted.states, counted.actions, counted.rewards, counted.next_states, counted.steps

    def data(counted):
        return case.count(*columns(counted), counted.counts, counted.starts)

    def dividing(task, share):
        parts = divide(task, share)
        if parts is not None:
            assert (parts.earlier.visits + parts.later.visits == task.counted.visits).all()
            seen[share] = data(parts.earlier), data(parts.later)
        return parts

    def folding(rest, count, least, rng):
        # The product skips pairs that are too rare to matter. The reference gets them all.
        with mock.patch.object(vi_lcb, "folds", folds):
            dealt = list(folds(rest, count, 0, rng))
        taken = (*columns(rest)[:4], 0 * rest.counts, -rest.counts)
        first = case.count(*map(np.append, case.rows.values(), taken), None)
        seen["folds"] = [first, *map(data, dealt)]
        return (kept for fold in dealt for kept in folds(fold, 1, least, rng))

    with (
        mock.patch.object(holdout, "divide", dividing),
        mock.patch.object(vi_lcb, "folds", folding),
    ):
        yield seen
