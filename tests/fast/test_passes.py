"""A poor warm start leaves every answer right, so only a count of the passes can notice it.

Calls can be counted only while the kernels are uncompiled, which takes a process of its own.
"""

import json
import os
import subprocess
import sys
from functools import cache
from pkgutil import resolve_name
from unittest import mock

import numpy as np
import pytest

import drqi
from drqi.core.lowering import problem_of
from drqi.fast.operator import Operator
from drqi.simulate.worlds import random_mdp

# For each ball, the function that reads a row once.
PASSES = {
    "TV": "drqi.fast.balls.fill._probe",
    "ChiSquare": "drqi.fast.balls.chi2._active",
    "KL": "drqi.fast.balls.kl._measure",
    "Likelihood": "drqi.fast.balls.likelihood._measure",
}


def passes_per_row(ball, remembers):
    """In one sweep, near the fixed point."""
    problem = problem_of(random_mdp(14, 2, 12, 0.5, seed=0), getattr(drqi, ball)(0.6))
    operator, values = Operator(problem), np.zeros(14)
    for _ in range(12):
        values = operator.apply(values, every=True)
    with mock.patch(PASSES[ball], wraps=resolve_name(PASSES[ball])) as reading:
        (operator if remembers else Operator(problem)).apply(values, every=True)
    return reading.call_count / 28


@cache
def uncompiled():
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=settings))


@pytest.mark.parametrize("ball", PASSES)
def test_a_warm_search_reads_its_row_about_once_and_a_cold_one_does_not(ball):
    warm, cold = uncompiled()[ball]
    assert 1 <= warm < 1.5 < cold < 6


if __name__ == "__main__":
    print(json.dumps({b: [passes_per_row(b, True), passes_per_row(b, False)] for b in PASSES}))
