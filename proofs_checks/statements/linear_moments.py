"""Assumption 1 and Lemmas 9, 11 and 12: what the second moments of the features allow."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import sympy

from drqi.core.arrays import Floats, Ints
from drqi.core.mdp import MDP
from drqi.proofs_checks import claim
from drqi.proofs_checks.claim import Judgement, ResultTable
from drqi.proofs_checks.judging import Instance, identities, inequality
from drqi.proofs_checks.linear_quantities import root_moment, sufficient_coverage

_MIXED = 3
_WITNESS = (np.array([[0.5, 0.5], [1, 0], [0, 1]]), np.array([1.0, 0, 0]), np.array([0, 50, 50]))


def _designs(count: int, one_hot: bool) -> Iterator[tuple[Floats, Floats, Ints]]:
    """Features for each action of one state, the policy's shares, and the logged counts.

    With `one_hot` the policy avoids the actions that mix features, as Assumption 1 demands.
    """
    if not one_hot:
        yield _WITNESS
    rng = np.random.default_rng(0)
    for _ in range(count):
        dimension = int(rng.integers(2, 6))
        features = np.vstack((rng.dirichlet(np.full(dimension, 0.5), _MIXED), np.eye(dimension)))
        policy = rng.dirichlet(np.ones(len(features))) * (rng.random(len(features)) < 0.4)
        first = _MIXED if one_hot else 0
        policy[:first] = 0
        policy[rng.integers(first, len(features))] += 0.1
        yield features, policy / policy.sum(), rng.integers(1, 200, len(features))


def check_widths(
    quick: bool, *, by_coordinate: bool, count: str, one_hot: bool = False
) -> Judgement:
    cases = []
    for features, policy, visits in _designs(30 if quick else 2000, one_hot):
        bandit = MDP(np.ones((1, len(policy), 1)), np.zeros((1, len(policy))), 0.5)
        given = (bandit, policy[None], visits[None] / visits.sum(), features[None])
        coverage = sufficient_coverage(*given, by_coordinate=by_coordinate)
        gram = np.eye(features.shape[1]) + features.T * visits @ features
        inverse, target = np.linalg.inv(gram / visits.sum()), root_moment(policy, features)
        widths = np.sqrt((features @ inverse * features).sum(axis=1))
        if by_coordinate:
            widths = features @ np.sqrt(np.diag(inverse))
        size = np.linalg.matrix_rank(target) if count == "rank" else target.any(axis=0).sum()
        inputs = {"phi": features.tolist(), "policy": policy.tolist(), "log": visits.tolist()}
        cases.append(Instance(float(policy @ widths), math.sqrt(size / coverage), inputs))
    return inequality(cases, "the policy's mean width", "the bound")


def check_cross_moment(quick: bool) -> Judgement:
    phi, x = np.array([0.5, 0.5]), np.array([1.0, -1.0])
    moment = np.outer(phi * [1, 0], phi * [0, 1])
    case = Instance(0, float(x @ moment @ x), {"phi": phi.tolist(), "x": x.tolist()})
    return inequality([case], "the least allowed", "x' Sigma^(1,2) x for the features (1/2, 1/2)")


def check_moment_spectra(quick: bool) -> Judgement:
    """A quadratic form sees only the symmetric part of its matrix."""
    m, (first, second) = sympy.Symbol("m", positive=True), (sympy.eye(2).col(i) for i in (0, 1))
    least = {
        name: sympy.Min(*((matrix + matrix.T) / 2).eigenvals())
        for name, matrix in (("own", m * first * first.T), ("cross", m * first * second.T))
    }
    return identities(
        {
            "least eigenvalue of Sigma^i": (least["own"], 0),
            "least eigenvalue of Sigma^(i,j), with m = E phi_i phi_j": (least["cross"], -m / 2),
        }
    )


def check_class(
    quick: bool, *, crossed: bool, dimensions: tuple[int, ...] = (2, 3, 4)
) -> Judgement:
    """Solve the hypothesis for the moments E phi_i phi_j, which sum to 1 as each phi does."""
    rows, steps = [], {}
    for size in dimensions:
        moments, unit = sympy.Matrix(size, size, sympy.symbols(f"m:{size**2}")), sympy.eye(size)
        parts = {
            (i, j): moments[i, j] * unit.col(i) * unit.row(j)
            for i, j in product(range(size), repeat=2)
        }
        equal = [parts[i, i] - parts[i if crossed else j, j] for i, j in parts]
        solutions = [
            solution
            for solution in sympy.linsolve([*sympy.flatten(equal), sum(moments) - 1], list(moments))
            # By Cauchy-Schwarz, the squares of d numbers that sum to 1 sum to at least 1/d.
            if not (size * sympy.Add(*solution[:: size + 1]) - 1).is_negative
        ]
        rows.append((size, len(solutions)))
        for solution in solutions:
            # Both conclusions follow if Sigma is d times the mean (or sum) of the Sigma^i.
            own = sum((parts[i, i] for i in range(size)), sympy.zeros(size))
            gap = (moments - own * (size if crossed else 1)).subs(
                zip(moments, solution, strict=True)
            )
            steps[f"d = {size}"] = (gap.norm(), 0)
    if steps:
        return identities(steps)
    table = ResultTable("Moments that meet the hypothesis", ("d", "solutions"), rows)
    return Judgement(
        "vacuous", f"no features meet the hypothesis for d in {dimensions}", {}, [table]
    )


_WIDTHS = "The policy's mean of sum_i phi_i sqrt(Lambda_N^-1(i, i)) is at most"
_ASSUMPTION_2 = "Assumption 2, with the greatest coverage that the log allows."
_SIMPLEX = "Features are nonnegative and sum to 1."

CLAIMS = [
    claim.tested(
        "lemma-9",
        f"{_WIDTHS} sqrt(rank(Sigma) / coverage).",
        f"Assumption 1, so the policy meets only one-hot features. {_ASSUMPTION_2}",
        partial(check_widths, by_coordinate=True, count="rank", one_hot=True),
        remark="Without Assumption 1 the rank must give way to a count: see lemma-9-repaired.",
    ),
    claim.tested(
        "lemma-9-repaired",
        f"{_WIDTHS} sqrt(k / coverage), where k is the number of features that the policy meets.",
        f"{_ASSUMPTION_2} Assumption 1 is not needed.",
        partial(check_widths, by_coordinate=True, count="coordinates"),
        source="Lemma 9, without Assumption 1",
    ),
    claim.tested(
        "table-2-reward-pessimism",
        "The policy's mean of |phi| in the norm of Lambda_N^-1 is at most sqrt(rank(Sigma) / "
        "coverage). With a penalty of d H / sqrt(N) in each of H steps, that gives the rate.",
        "Lambda_N >= I/N + coverage Sigma. The method itself is not part of this library.",
        partial(check_widths, by_coordinate=False, count="rank"),
    ),
    claim.tested(
        "assumption-1",
        "Every Sigma^(i,j) = E (phi_i e_i)(phi_j e_j)' is positive semidefinite.",
        f"{_SIMPLEX} The repair shows that the witness stands for all such features.",
        check_cross_moment,
        "restrictive",
        remark="The assumption forces one-hot features on every pair that the optimal policy "
        "visits. Lemma 9 and Theorems 2 and 7 therefore speak only of such models.",
    ),
    claim.symbolic(
        "assumption-1-repaired",
        "Each Sigma^i is positive semidefinite anyway, and for i != j, Sigma^(i,j) is so only if "
        "it is 0. The condition for i != j can be deleted: the repaired Lemma 9 does not use it.",
        _SIMPLEX,
        check_moment_spectra,
    ),
    claim.symbolic(
        "lemma-11",
        "Sufficient coverage of Sigma implies Assumption 2.",
        f"{_SIMPLEX} Sigma^i = Sigma^j for all i and j.",
        partial(check_class, crossed=False),
        "vacuous",
        remark="Sigma^i has only the entry (i, i), so for any d >= 2 the hypothesis makes all of "
        "them 0. Section 1.2's gain of sqrt(d) over Jin et al. rests on this lemma.",
    ),
    claim.symbolic(
        "lemma-12",
        "The two relative condition numbers are equal.",
        f"{_SIMPLEX} Sigma^i = Sigma^(i,j) for all i and j.",
        partial(check_class, crossed=True),
        "vacuous",
    ),
]
