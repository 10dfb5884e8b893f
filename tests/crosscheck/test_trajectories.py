"""The printed algorithms that read whole episodes, against `drqi.fit`."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from tests.crosscheck.logs import KINDS, draw, generator

import drqi
from drqi.learn.methods import subsampling
from drqi.reference.algorithms import lcb_q, subsampling as algorithm_3

H, S = 2, 2
PAPER = replace(KINDS["by step"], gamma=1, declares=("rewards", "start"), endings=False)


def episodes_of(case):
    return np.column_stack([case.rows[name] for name in ("s", "a", "s_next")]).reshape(-1, H, 3)


def test_q_learning_keeps_the_action_that_last_raised_the_value():
    case = draw(PAPER, generator(0), 1000, S)
    found = drqi.fit(case.log, method="lcb-q", penalty_constant=0.1, **case.options)
    policy, V = lcb_q.printed(
        episodes_of(case),
        case.setting.rewards,
        H,
        lambda n: 0.1 * lcb_q.penalty(n, H, H, H * S * 2, case.delta / 2),
    )
    assert V.min() > 0
    assert_allclose(np.array(found.values), V)
    assert_array_equal(np.array(found.policy), policy)


def test_with_one_action_the_subsample_is_as_large_as_printed(monkeypatch):
    case, taken = draw(replace(PAPER, actions=1), generator(0), 8000, S), []
    whole = subsampling.subsample
    monkeypatch.setattr(subsampling, "subsample", lambda d: taken.append(whole(d)) or taken[0])
    drqi.fit(case.log, method="vi-lcb-bernstein", split=True, penalty_constant=1, **case.options)
    # The source keeps rows of the first half, and the product of the second.
    counts = algorithm_3.printed(episodes_of(case)[::-1], (H, S, 1), case.delta, generator(0))
    assert counts.any()
    assert_array_equal([stage.visits for stage in taken[0].stages], counts.sum(axis=-1))
