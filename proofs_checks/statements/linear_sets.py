"""Eqs. (11) and (12), and a step of Proposition 5: the uncertainty set of a linear MDP."""

import math
from functools import partial

import numpy as np
from scipy.optimize import linprog

import drqi
from drqi.core.arrays import Floats
from drqi.core.mdp import MDP
from drqi.proofs_checks import claim
from drqi.proofs_checks.claim import Judgement
from drqi.proofs_checks.judging import Instance, equality, inequality


def check_weights(quick: bool, *, power: float) -> Judgement:
    """The optimal Q has the weights theta + gamma nu V*; the bound is H d^power."""
    models = [(np.eye(2)[:, None], np.eye(2), np.ones(2), 0.5)]
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 6, (10 if quick else 300) if power else 0):
        features, measures = rng.dirichlet(np.ones(size), (5, 2)), rng.dirichlet(np.ones(5), size)
        models.append((features, measures, rng.random(size) ** 0.1, rng.uniform(0.1, 0.95)))
    cases = []
    for features, measures, theta, gamma in models:
        best = drqi.solve(MDP(features @ measures, features @ theta, gamma))
        weights = theta + gamma * measures @ (best.values - best.error_bound)
        inputs = {"gamma": gamma, "theta": theta.tolist(), "weights": weights.tolist()}
        bound = len(theta) ** power / (1 - gamma)
        cases.append(Instance(float(np.linalg.norm(weights)), bound, inputs))
    return inequality(cases, "the norm of the optimal weights", "the class's limit")


def check_nonempty(quick: bool) -> Judgement:
    """No distribution gives V a mean above max V, so an estimate that does is that far from all."""
    features, samples, horizon, delta = np.array([[1, 0], [0.5, 0.5]]), 10**12, 2, 0.05
    counts = np.eye(2) * samples / 2  # Each state was only seen to stay where it is.
    inverse = np.linalg.inv(np.eye(2) + features.T @ counts @ features)
    estimate = (inverse @ features.T @ counts)[1]
    values = features @ np.array([-1, 1]) * horizon / math.sqrt(2)
    radius = 100 * math.log(samples * 2 * horizon / delta) * horizon * math.sqrt(2 * inverse[1, 1])
    inputs = {"phi": features.tolist(), "N": samples, "c_1": 100, "estimate": estimate.tolist()}
    case = Instance(float(estimate @ values - values.max()), radius, inputs)
    return inequality([case], "the distance to the nearest distribution", "the radius")


def _least_in_l1_balls(
    centres: Floats, costs: Floats, radii: Floats | None, distance_cost: float = 0
) -> float:
    """Minimise over one distribution per centre, as a single linear programme."""
    count, size = centres.shape
    same, sums = np.eye(centres.size), np.kron(np.eye(count), np.ones(size))
    # The variables are the distributions, then their excess over the centres, then their deficit.
    solved = linprog(
        np.concatenate((costs.ravel(), np.full(2 * centres.size, distance_cost))),
        None if radii is None else np.hstack((0 * sums, sums, sums)),
        radii,
        np.block([[same, -same, same], [sums, 0 * sums, 0 * sums]]),
        np.concatenate((centres.ravel(), np.ones(count))),
    )
    return float(solved.fun or 0)


def check_least_radius(quick: bool) -> Judgement:
    cases = []
    rng = np.random.default_rng(0)
    for _ in range(15 if quick else 500):
        signed = rng.normal(0.2, 0.3, (1, rng.integers(2, 8)))
        stated = np.maximum(-signed, 0).sum() + abs(1 - np.maximum(signed, 0).sum())
        distance = _least_in_l1_balls(signed, 0 * signed, None, distance_cost=1)
        cases.append(Instance(distance, float(stated), {"estimate": signed[0].tolist()}))
    return equality(cases, "the distance to the nearest distribution", "z + |1 - M|")


def check_separable(quick: bool, *, shift: float = 0) -> Judgement:
    """`shift` lets features be negative."""
    cases = []
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 5, 15 if quick else 500):
        phi = rng.dirichlet(np.ones(size)) * (1 + size * shift) - shift
        measures, values = rng.dirichlet(np.ones(5), size), rng.random(5)
        radii = rng.random(size) / 2
        joint = _least_in_l1_balls(measures, np.outer(phi, values), 2 * radii)
        separate = phi @ drqi.worst_case(measures, values, drqi.TV(radii)).value
        cases.append(Instance(joint, float(separate), {"phi": phi.tolist(), "V": values.tolist()}))
    return equality(cases, "the joint minimum", "the sum of the separate ones")


def check_bilinear(quick: bool, *, same: bool) -> Judgement:
    triples = [(np.array([[2.0, 1], [1, 2]]), *np.eye(2))]
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 6, (100 if quick else 5000) * same):
        root = rng.normal(size=(size, size))
        triples.append((root @ root.T, *rng.normal(size=(2, size))))
    cases = []
    for matrix, x, other in triples:
        y = x if same else other
        inputs = {"A": matrix.tolist(), "x": x.tolist(), "y": y.tolist()}
        bound = float(np.linalg.norm(matrix, 2) * x @ y)
        cases.append(Instance(float(x @ matrix @ y), bound, inputs))
    return inequality(cases, "the form x'Ay", "its bound |A| x'y")


_LINEAR = "A linear MDP with features in the simplex and theta in [0, 1]^d."

CLAIMS = [
    claim.tested(
        "eq-11",
        "The class of values, with weights of norm at most H, holds the optimal value, as "
        "Theorem 7 needs.",
        f"{_LINEAR} The witness has two absorbing states that pay 1.",
        partial(check_weights, power=0),
        "gap",
        source="Eq. (11), as used in Eq. (24)",
        remark="The paper does not state this, but Eq. (24) needs the robust value in the "
        "class. In the witness that is the optimal value, and the features are one-hot. A wider "
        "class must clip its values to [0, H], which Proposition 5 uses.",
    ),
    claim.tested(
        "eq-11-repaired",
        "The optimal value has weights of norm at most sqrt(d) H.",
        _LINEAR,
        partial(check_weights, power=0.5),
    ),
    claim.tested(
        "eq-11-empty",
        "Some distribution is within the radius of each estimated measure, so that the algorithm "
        "is defined on every log.",
        "The ridge estimate is signed. The witness is a log of probability at most 2^(-N/2).",
        check_nonempty,
        "unstated-hypothesis",
        source="The empirical set, below Eq. (20)",
        remark="On the event of Proposition 5 no set is empty, so no theorem is affected. An "
        "implementation must still decide what to do on other logs.",
    ),
    claim.tested(
        "eq-11-empty-repaired",
        "An L1 ball around a signed estimate holds a distribution exactly if its radius is at "
        "least z + |1 - M|, to which it can be raised.",
        "z is the estimate's negative mass, and M its positive mass.",
        check_least_radius,
    ),
    claim.tested(
        "eq-12",
        "The worst case over the product of the d sets is sum_i phi_i times the worst case over "
        "set i.",
        "Features are nonnegative. The sets tried are those of the class of all V in [0, 1].",
        check_separable,
    ),
    claim.tested(
        "proposition-5-norm",
        "x'Ay <= |A| x'y for all x and y.",
        "A is positive definite, and |A| its greatest eigenvalue.",
        partial(check_bilinear, same=False),
        "misprint",
        source="Proposition 5, step (g)",
        remark="The step uses only x = y.",
    ),
    claim.tested(
        "proposition-5-norm-repaired",
        "x'Ax <= |A| x'x, which is all that the step uses.",
        "A is positive definite.",
        partial(check_bilinear, same=True),
        source="Proposition 5, step (g), repaired",
    ),
]
