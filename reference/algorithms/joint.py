"""The joint bound: Theorem 2 of joint.md, for the sum of some chains' values.

The theorem, at its best kappa, is the dual of this convex programme in u = log x:

    minimise log(w . x)  subject to  F(x) <= log(1/e).
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, minimize

from drqi.reference.algorithms.plans import Split
from drqi.reference.algorithms.setting import Data, Floats, Ints, Setting
from drqi.reference.algorithms.tickets import Chain, Draws, Network

# Deals the later rows into batches, each with a stake for every node, for a bound that may fail
# with e. A batch's stakes may depend only on the rows before it.
Stakes = Callable[[Network, Split, float], Sequence[tuple[Data, Floats]]]


def printed(draws: Draws, b: Floats, w: Floats, e: float) -> float:
    """A lower bound on w . x, if draw d put the stake b[d, i] on its ticket for node i.

    >>> N, c = np.array([50.0, 50.0]), np.array([[0.0], [1.0]])
    >>> coin = Draws(N, np.ones((2, 1), bool), c, np.zeros((2, 1, 1)))
    >>> round(printed(coin, np.full((2, 1), 0.2), np.ones(1), 0.05), 3)
    0.379
    """
    # A node is worth 0, and loses its stakes, unless staked tickets lead from it to a constant.
    live = np.zeros(len(w), dtype=bool)
    for _ in w:
        live[:] = ((b > 0) & (draws.c + draws.M @ live > 0)).any(axis=0)
    if not w @ live > 0:
        return 0.0
    # F is divided by the total stake, which puts it on the scale of the objective.
    kept, total = 1 - b.sum(axis=1), draws.N @ b.sum(axis=1)
    N, limit = draws.N / total, np.log(1 / e) / total
    b, c, M, w = b[:, live], draws.c[:, live], draws.M[:, live][..., live], w[live]

    def F(u: Floats) -> Floats:
        x = np.exp(u)
        return np.array([N @ np.log(kept + (b * (c + M @ x) / x).sum(axis=1))])

    def gradient(u: Floats) -> Floats:
        x = np.exp(u)
        paid, riding = b * (c + M @ x) / x, np.einsum("di,dik->dk", b / x, M) * x
        return np.array([N / (kept + paid.sum(axis=1)) @ (riding - paid)])

    def objective(u: Floats) -> float:
        return float(np.log(w @ np.exp(u)))

    u: Floats = np.log(_plug_in(draws)[0][live])
    found = minimize(
        objective,
        u,
        method="SLSQP",
        jac="3-point",
        bounds=Bounds(u - 30, u + 30),  # Only so that no trial step overflows.
        constraints=NonlinearConstraint(F, -np.inf, limit, gradient),
        tol=1e-10,
        options={"maxiter": 1000},
    )
    # Within rounding of the answer, the line search may find no way down.
    has_stalled = found.status == 8 and abs(F(found.x)[0] - limit) < 1e-7
    if not (found.success or has_stalled):
        raise ArithmeticError(f"the joint bound was not solved: {found.message}")
    return float(w @ np.exp(found.x))


def normal_stakes(network: Network, split: Split, e: float) -> list[tuple[Data, Floats]]:
    """One batch, with the stakes that would be best if the estimate of w . x were normal."""
    past = network.draws(split.earlier)
    x, inverse = _plug_in(past)
    # What one ticket weighs in the estimate, and so what error each draw adds to it.
    weight = (network.w @ inverse) / np.maximum(split.ratio * past.N @ past.has, 1)
    errors = (past.has * (past.c + past.M @ x - x)) @ weight
    variance = max(split.ratio * past.N @ errors**2, 1e-300)
    b = x * weight * np.sqrt(2 * np.log(1 / e) / variance)
    tickets = network.has_ticket(_possible_rows(network))
    heaviest = (tickets * (tickets @ b)[:, None]).max(axis=0)  # of the rows that each node is on
    return [(split.later, b * 0.9 / np.maximum(heaviest, 0.9))]


def extended(
    setting: Setting,
    split: Split,
    chains: Sequence[Chain],
    level: float,
    stakes: Stakes = normal_stakes,
) -> float:
    """A lower bound on the sum of the chains' values at the start, from the later rows."""
    network, e = Network(setting, chains, split.earlier), split.weight * level
    if len(network.nodes) == 0:
        return network.offset
    batches = stakes(network, split, e)
    tickets = network.has_ticket(_possible_rows(network))
    if not all((b >= 0).all() and (tickets @ b < 1).all() for _, b in batches):
        raise ValueError("stakes must not be negative, and no row may carry 1 or more")
    if (sum(batch.transitions for batch, _ in batches) > split.later.transitions).any():
        raise ValueError("the batches must consist of later rows, each at most once")
    parts = [network.draws(batch) for batch, _ in batches]
    if not parts:
        return network.offset
    b = np.concatenate([part.has * b for part, (_, b) in zip(parts, batches, strict=True)])
    columns = zip(*((part.N, part.has, part.c, part.M) for part in parts), strict=True)
    return network.offset + printed(Draws(*map(np.concatenate, columns)), b, network.w, e)


def _possible_rows(network: Network) -> Ints:
    """Every (h, s, a) that a draw could have, whether or not one did. State S is the start."""
    S, A = network.setting.allowed.shape
    return np.array(list(np.ndindex(network.setting.steps, S + 1, A)))


def _plug_in(draws: Draws) -> tuple[Floats, Floats]:
    """The value of each node in the draws' own model, and its discounted visits to the others."""
    q = draws.N[:, None] * draws.has / np.maximum(draws.N @ draws.has, 1)
    # A trace of discount keeps a loop that never ends from making the matrix singular.
    moves = (1 - 1e-9) * np.einsum("di,dik->ik", q, draws.M)
    inverse = np.linalg.inv(np.eye(len(moves)) - moves).clip(0)
    return inverse @ (q * draws.c).sum(axis=0), inverse
