"""The reference trusts no solver: it checks each answer, and raises rather than guess."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from tests import tolerances
from tests.generators import RowCase, costs, distributions, each_ball, every_ball

import drqi
from drqi.core import lowering, progress
from drqi.core.arrays import csr
from drqi.core.sparse_rows import SparseRows
from drqi.reference import nature, precise
from drqi.reference.balls import SOLVERS, programme
from drqi.reference.rows import written_out


def usual_case(name):
    rng = np.random.default_rng(0)
    p, v = distributions(rng, (12, 6)), rng.normal(size=6)
    p[:, :2] += 0.1
    radius = np.geomspace(tolerances.CLARABEL_LEAST_RADIUS, 1, 12)
    return RowCase(name, p / p.sum(axis=1, keepdims=True), v, radius, "simplex", costs(rng, 6))


def by_cvxpy(case):
    used = np.ones(len(case.p), dtype=bool)
    sets = lowering.sets_of(SparseRows.of(csr(case.p, "p")), case.ball, str, used)
    rows, _ = written_out(sets, used)
    return nature.by_cvxpy(rows, case.v[rows.columns]), SOLVERS[sets.ball].gap * np.ptp(case.v)


@every_ball
def test_cvxpy_solves_usual_rows_by_itself(name):
    case = usual_case(name)
    reply, limit = by_cvxpy(case)
    assert reply.gap.max() <= limit
    assert (np.abs(reply.value - precise.worst_case(*case.arguments).value) <= reply.gap).all()


@each_ball
@pytest.mark.parametrize("noise", [1e-4, np.nan])
def test_a_bad_answer_from_cvxpy_is_caught(name, noise, monkeypatch):
    case, rng, optimum = usual_case(name), np.random.default_rng(1), programme.optimum
    right = precise.worst_case(*case.arguments).value
    monkeypatch.setattr(
        programme, "optimum", lambda x: optimum(x) + noise * rng.normal(size=x.size)
    )
    reply, limit = by_cvxpy(case)
    assert not (reply.gap <= limit).all()
    assert not (np.abs(reply.value - right) > reply.gap).any()
    found = drqi.reference.worst_case(*case.arguments).value
    np.testing.assert_allclose(found, right, rtol=0, atol=limit)


@each_ball
def test_a_bad_answer_from_mpmath_is_an_error(name, monkeypatch):
    case = usual_case(name)
    solvers = SOLVERS[type(case.ball)]
    solver = solvers.precise

    def timid(row):
        right = solver(row)
        mixed = [p + (q - p) / 10**15 for p, q in zip(right.probabilities, row.q, strict=True)]
        return replace(right, probabilities=mixed)

    monkeypatch.setitem(SOLVERS, type(case.ball), replace(solvers, precise=timid))
    with pytest.raises(drqi.SolverError, match="duality gap"):
        precise.worst_case(*case.arguments)


@pytest.mark.parametrize("name", ["kl", "chi2", "likelihood"])
def test_the_duals_of_all_three_solvers_agree(name):
    case = replace(usual_case(name), radius=np.full(12, 0.02))
    expected = precise.worst_case(*case.arguments).dual
    # A smooth dual is flat at its optimum, so it has half the digits of the value.
    for solver, share in ((drqi.fast, tolerances.MPMATH), (drqi.reference, tolerances.CLARABEL)):
        found = solver.worst_case(*case.arguments).dual
        np.testing.assert_allclose(found, expected, rtol=10 * share**0.5)


def test_a_model_too_large_to_write_out_is_refused():
    ring = drqi.MDP(sparse.eye_array(5000), np.zeros((5000, 1)), 0.9)
    with pytest.raises(drqi.InputError, match="use the fast back end"):
        drqi.reference.solve(ring, drqi.TV(0.1))


def test_a_long_solve_shows_its_progress(monkeypatch, caplog):
    mdp = drqi.MDP(np.full((2, 1, 2), 0.5), np.eye(2, 1), 0.5)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN", 0)
    with caplog.at_level(logging.INFO, "drqi"):
        drqi.reference.solve(mdp, drqi.TV(0.1))
    assert "reference: solved 2 of 2 rows" in caplog.messages
    assert any(line.startswith("reference: sweep") for line in caplog.messages)
