"""`fit` gives the same on both back ends. test_learners.py checks what that answer should be."""

import numpy as np
import pytest
from tests import tolerances
from tests.crosscheck.logs import KINDS, draw, generator
from tests.generators import FAMILIES, METRIC

import drqi
from drqi.learn.methods import METHODS

# Each side rounds its values down by up to twice its tolerance, 1e-8, and then solves one more row.
TOLERANCE = 4e-8 + 2 * tolerances.CLARABEL * 5


@pytest.mark.parametrize(
    ("method", "kind"),
    [
        *((ball, "plain") for ball in FAMILIES if ball in (*METHODS, METRIC)),
        ("likelihood", "horizon"),
        ("likelihood", "undiscounted"),
        ("tv", "undiscounted"),
        ("kl", "support"),
    ],
)
def test_the_back_ends_agree(method, kind):
    case = draw(KINDS[kind], generator(0, method, kind), 2000, S=3)
    options = case.options | {"method": method}
    if method == METRIC:
        places = np.arange(3) / 4
        options |= {"method": "wasserstein", "metric": np.abs(places[:, None] - places)}
    found, expected = (drqi.fit(case.log, backend=b, **options) for b in ("fast", "reference"))
    assert found.lower_bound > 0.05
    assert found.lower_bound == pytest.approx(expected.lower_bound, abs=TOLERANCE)
    assert found.policy == expected.policy
    mine, theirs = (fit.values[0] if kind == "horizon" else fit.values for fit in (found, expected))
    assert dict(mine) == pytest.approx(dict(theirs), abs=TOLERANCE)
