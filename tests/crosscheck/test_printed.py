"""Each algorithm as printed against `drqi.fit`, in the setting of its source."""

from dataclasses import replace

import numpy as np
import pytest
from tests.crosscheck import choices
from tests.crosscheck.logs import KINDS, draw, generator
from tests.crosscheck.twins import SIGMA, Comparison, check_on_drawn_logs

import drqi
from drqi.reference.algorithms import (
    drqi as algorithm_1,
    drvi_lcb,
    lm_drqi,
    pairwise,
    vi_lcb,
    vi_lcb_bernstein,
    whole_row,
)

S, K, ENOUGH = 3, 3, 9  # After ENOUGH updates, what is left of the error is below 1e-8.
ROWS = KINDS["paper"]
COUNTS = replace(ROWS, layout="counts")
ADAPTIVE = replace(COUNTS, independent=False)
BY_STEP = replace(COUNTS, gamma=1, horizon=2, stationary=False)


def rows(case):
    return zip(case.rows["s"], case.rows["a"], case.rows["s_next"], strict=True)


def counts(data):
    return data.transitions[..., :S]


def known(case):
    return case.setting.rewards, case.setting.gamma, case.delta


def q_of(case, options, **own):
    return np.array(drqi.fit(case.log, **options, **own).q)


def by_drqi(case, options, ball):
    found = q_of(case, options, method=ball, iterations=K)
    return found, algorithm_1.printed(rows(case), *known(case), K, ball)[1]


def by_lm_drqi(case, options, form):
    own = {"features": case.phi, "theta": case.theta, "form": form, "iterations": K}
    found = q_of(case, options | {"rewards": None}, method="lm-drqi", **own)
    return found, lm_drqi.printed(rows(case), case.phi, case.theta, *known(case)[1:], K, form)[1]


def by_vi_lcb(case, options, _):
    with choices.recording(case) as seen:
        found = drqi.fit(case.log, **options, method="vi-lcb", seed=0).values
    folds = np.array([counts(fold)[0] for fold in seen.folds])
    return [found[s] for s in range(S)], vi_lcb.printed(folds, *known(case))[1]


def by_bernstein(case, options, _):
    N = counts(case.data())
    if case.kind.horizon:
        found = q_of(case, options, method="vi-lcb-bernstein")
        return found, vi_lcb_bernstein.printed_finite(N, case.setting.rewards, case.delta)[1]
    found = q_of(case, options, method="vi-lcb-bernstein", iterations=K)
    return found, vi_lcb_bernstein.printed(N[0], *known(case), K)[1]


def by_drvi_lcb(case, options, _):
    found = q_of(case, options, method="drvi-lcb", sigma=SIGMA, iterations=K)
    return found, drvi_lcb.printed(counts(case.data())[0], *known(case), SIGMA, K)[1]


def by_whole_rows(case, options, _):
    return q_of(case, options), whole_row.printed(counts(case.data())[0], *known(case), ENOUGH)[1]


def by_pairs(case, options, _):
    found = drqi.certify(case.log, [0] * S, learned_here=False, **options).lower_values
    r, gamma, delta = known(case)
    expected = pairwise.printed(counts(case.data())[0, :, 0], r[:, 0], gamma, delta / 2, ENOUGH)
    return [found[s] for s in range(S)], expected


each_algorithm = pytest.mark.parametrize(
    ("run", "variant", "kind", "size"),
    [
        *((by_drqi, ball, ROWS, 1000) for ball in ("tv", "wasserstein", "kl", "chi2")),
        (by_lm_drqi, "A", ROWS, 1000),
        # With one action the values lie far enough apart for form B's wide radii.
        (by_lm_drqi, "B", replace(ROWS, actions=1), 30_000),
        (by_vi_lcb, "", COUNTS, 10**8),
        (by_bernstein, "infinite", COUNTS, 10**5),
        (by_bernstein, "finite", BY_STEP, 10**5),
        (by_drvi_lcb, "", COUNTS, 10**6),
        (by_whole_rows, "", ADAPTIVE, 1000),
        (by_pairs, "", ADAPTIVE, 1000),
    ],
)


def compare(run, variant, kind, size, seed, fault=1):
    case = draw(kind, generator(seed, variant, kind), size, S)
    found, expected = run(case, case.options | {"delta": fault * case.delta}, variant)
    result = Comparison(1)
    result.add("q", found, expected)
    return result


@each_algorithm
def test_the_printed_algorithm_and_that_twice_the_level_is_noticed(run, variant, kind, size):
    def both(seed):
        result = compare(run, variant, kind, size, seed)
        result.radii_matter = bool(compare(run, variant, kind, size, seed, fault=2).differences)
        return result

    check_on_drawn_logs(both)
